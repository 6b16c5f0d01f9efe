//! Which Package a cached object belongs to.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;
use trimtab::Object;

use super::views::OutputView;
use crate::package::spec::PackageView;
use crate::package::spec::output::{GENERATION_LABEL, Output, PACKAGE_LABEL};

/// Whether `package` may write over `existing`: it is the Package's, with one of its two marks lost at most, or an
/// earlier Package of that name left it.
pub(crate) fn may_take(package: &PackageView, output: Output, existing: &OutputView) -> bool {
    let is_labelled = existing.label(PACKAGE_LABEL) == Some(package.name());
    let is_marked = match references(existing).find(|owner| is_package(owner)) {
        Some(owner) => owner.name == package.name(),
        None => is_labelled && is_unowned(existing),
    };
    is_marked && (!is_login_policy(output, existing) || existing.label("uds/for") == Some("network"))
}

/// Whether `package` may delete `existing`. That takes both marks, or both labels on an object that has no owner at
/// all, which is how a restore leaves it.
pub(crate) fn may_prune(package: &PackageView, output: Output, existing: &OutputView) -> bool {
    let is_restored = is_unowned(existing) && existing.label(GENERATION_LABEL).is_some();
    existing.label(PACKAGE_LABEL) == Some(package.name())
        && (is_restored || references(existing).any(|owner| is_package(owner) && owner.name == package.name()))
        && !is_login_policy(output, existing)
}

/// UDS Core's policies that demand a login have the same label and owner, and pruning one would open its pods.
fn is_login_policy(output: Output, existing: &OutputView) -> bool {
    output == Output::AuthorizationPolicy && spec_of(existing).get("action").is_some_and(|action| action != "ALLOW")
}

pub(crate) fn spec_of(existing: &OutputView) -> Value {
    existing.spec.as_ref().and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
}

pub(crate) fn is_unowned(object: &OutputView) -> bool {
    references(object).next().is_none()
}

fn references(object: &OutputView) -> impl Iterator<Item = &OwnerReference> {
    object.metadata().owner_references.iter().flatten()
}

pub(crate) fn is_package(owner: &OwnerReference) -> bool {
    owner.kind == "Package" && owner.api_version.starts_with("uds.dev/")
}
