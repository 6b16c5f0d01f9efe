//! A ConfigMapSync or ConfigMapCopy as the controller caches it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::value::RawValue;
use trimtab::validation::{FieldError, decode};
use trimtab::{Kind, ObjectKey, Typed};

use super::api::{ConfigMapCopy, ConfigMapSync, DeletionPolicy, SyncStatus};
use super::rule::Rule;
use crate::view::view_of;

/// A view of either kind. A key with a namespace is a ConfigMapSync's, and one without is a ConfigMapCopy's.
///
/// The spec is checked once, at decoding, and no spec or status makes decoding fail.
#[derive(Debug, Deserialize)]
#[serde(from = "Stored")]
pub(super) struct SyncObject {
    metadata: ObjectMeta,
    pub rule: Result<Rule, FieldError>,
    /// Known even if the rule is invalid, since such a sync can still be deleted.
    pub deletion_policy: DeletionPolicy,
    pub status: Option<SyncStatus>,
}

#[derive(Deserialize)]
struct Stored {
    metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl From<Stored> for SyncObject {
    fn from(Stored { metadata, spec, status }: Stored) -> Self {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Policy {
            #[serde(default)]
            deletion_policy: DeletionPolicy,
        }

        let spec = spec.as_deref().map_or("{}", RawValue::get);
        let rule = match metadata.namespace.as_deref() {
            Some(namespace) => decode("spec", spec).and_then(|spec| Rule::of_sync(namespace, &spec)),
            None => decode("spec", spec).and_then(|spec| Rule::of_copy(&spec)),
        };
        // A policy that we cannot read deletes nothing.
        let deletion_policy = decode("spec", spec).map_or(DeletionPolicy::Retain, |it: Policy| it.deletion_policy);
        let status = status.and_then(|status| serde_json::from_str(status.get()).ok());
        Self { metadata, rule, deletion_policy, status }
    }
}

view_of!(SyncObject, Self);

pub(super) fn kind_of(sync: &ObjectKey) -> Kind {
    match sync.namespace() {
        Some(_) => ConfigMapSync::api_kind(),
        None => ConfigMapCopy::api_kind(),
    }
}

/// How marks and messages name a sync: `ConfigMapSync/namespace/name` or `ConfigMapCopy/name`.
pub(super) fn full_name(sync: &ObjectKey) -> String {
    let kind = if sync.namespace().is_some() { "ConfigMapSync" } else { "ConfigMapCopy" };
    format!("{kind}/{sync}")
}

/// The inverse of [`full_name`].
pub(super) fn parse_full_name(text: &str) -> Option<ObjectKey> {
    let key = ObjectKey::from(text.split_once('/')?.1);
    (full_name(&key) == text).then_some(key)
}
