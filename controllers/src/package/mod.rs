//! UDS [`Package`]s: default-deny network policies, the traffic that a team lists, its Istio routes, and the mesh.
//!
//! `plan` turns one Package into objects. `pass` compares those with what exists, for a whole namespace, and `enrol`
//! does the same for the namespace's labels. All three are pure; `reconcile` makes the writes.

mod api;
#[cfg(test)]
mod arbitrary;
mod cluster;
mod constraint;
mod enrol;
#[cfg(test)]
mod evaluator;
#[cfg(test)]
mod fixture;
mod http;
mod name;
mod object;
mod observed;
mod output;
mod pass;
mod plan;
mod policy;
mod preview;
mod reconcile;
mod remote;
mod report;
mod restart;
mod route;
mod rules;
mod settings;
mod spec;
mod view;
mod watches;
mod write;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

pub use self::api::{MeshMode, NotActedOn, Package, PackageSpec, PackageStatus, Phase, UnknownMeshMode};
pub(crate) use self::preview::preview;
pub use self::settings::Settings;
pub(crate) use self::watches::register;

pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    vec![api::crd()]
}
