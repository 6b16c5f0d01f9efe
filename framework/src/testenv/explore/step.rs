//! One step of a scenario: what someone other than the operator does to the cluster.

use http::Method;
use serde_json::Value;

use super::{ClusterState, state::name_of};
use crate::testenv::admin::Admin;

#[derive(Clone)]
pub(super) struct Step {
    pub(super) name: String,
    pub(super) action: Action,
    pub(super) objects: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Apply,
    Patch,
    PatchStatus,
    Delete,
}

impl Action {
    pub(super) fn send(self, admin: &Admin, object: &Value) -> Result<(), String> {
        let path = admin.path_of(object)?;
        let sent = match self {
            Self::Apply => admin.apply(&path, object),
            Self::Patch => admin.merge(&path, object),
            Self::PatchStatus => admin.merge(&format!("{path}/status"), object),
            // Some kinds would orphan their children by default.
            Self::Delete => admin.send(Method::DELETE, &format!("{path}?propagationPolicy=Background"), String::new()),
        };
        sent.map(drop).map_err(|reason| format!("{}: {reason}", name_of(object)))
    }
}

impl Step {
    /// Whether it means the same if the operator has not yet answered the step before it. That is so if it changes only
    /// objects that exist, or makes again what `earlier` steps made. It is not so if it completes a Job that the operator
    /// has still to create, or applies to an object that waits for a finalizer.
    pub(super) fn can_follow_at_once(&self, earlier: &[Step], now: &ClusterState) -> bool {
        let applied = earlier.iter().filter(|step| step.action == Action::Apply).flat_map(|step| &step.objects);
        self.objects.iter().all(|object| match now.find(object) {
            Some(stored) => stored["metadata"]["deletionTimestamp"].is_null(),
            None => self.action == Action::Apply && applied.clone().any(|made| name_of(made) == name_of(object)),
        })
    }
}
