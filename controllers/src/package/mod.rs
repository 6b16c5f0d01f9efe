//! UDS Packages: default-deny network policies, the traffic that a team lists, and its Istio routes.

#![allow(dead_code, reason = "no controller uses the plan yet")]

mod api;
mod constraint;
mod http;
mod name;
mod output;
mod plan;
mod policy;
mod remote;
mod route;
mod rules;
mod settings;
mod spec;
mod view;

pub use self::api::{MeshMode, NotActedOn, Package, PackageSpec, PackageStatus, Phase, UnknownMeshMode};
pub use self::settings::Settings;
