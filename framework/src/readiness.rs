//! Checks whether a workload has finished rolling out its current spec.

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::Job,
    core::v1::{PersistentVolumeClaim, Pod},
};

use crate::{
    condition::{self, Condition, READY},
    object::Object,
};

/// Tells whether an object is ready for its *current* spec.
///
/// Just after an edit, a Deployment's status still describes the old spec, with every replica ready. So for a
/// Deployment, StatefulSet or DaemonSet, the status counts only if its `observedGeneration` is the object's generation.
///
/// | Kind | Is ready when |
/// |---|---|
/// | Deployment | All desired replicas are updated and available, and no old ones remain |
/// | StatefulSet | All desired replicas are ready, and those that its update strategy covers are updated |
/// | DaemonSet | Its pod is updated and available on every Node that should run it |
/// | Job | It has completed. A Job that has failed is never ready |
/// | Pod | Its `Ready` condition is true |
/// | PersistentVolumeClaim | It is bound |
///
/// An object that is being deleted is never ready. For a custom resource, use [`by_conditions`].
///
/// ```
/// use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
/// use trimtab::prelude::*;
///
/// async fn roll_out(ctx: &Context, owner: &Service, wanted: Deployment) -> Result<Outcome, Error> {
///     let stored = ctx.apply(owner, wanted).await?;
///     Ok(Outcome::ready_if(stored.is_ready(), "the Deployment is rolling out"))
/// }
/// ```
pub trait Readiness {
    /// Returns whether the object is ready. It is false for an object that has no status yet.
    fn is_ready(&self) -> bool;
}

/// Returns whether a custom resource is ready: `conditions` has a true `Ready` condition whose `observedGeneration` is
/// the object's generation, and the object is not being deleted.
///
/// It is always false for a kind whose controller sets no `observedGeneration` in its conditions. Use
/// [`condition::is_true`] for those.
pub fn by_conditions(object: &impl Object, conditions: &[Condition]) -> bool {
    condition::find(conditions, READY)
        .is_some_and(|ready| ready.status == "True" && is_current(object, ready.observed_generation))
}

fn is_current(object: &impl Object, observed_generation: Option<i64>) -> bool {
    !object.is_deleting() && observed_generation == Some(object.generation())
}

impl Readiness for Deployment {
    fn is_ready(&self) -> bool {
        let (Some(spec), Some(status)) = (&self.spec, &self.status) else { return false };
        let counts = [status.replicas, status.updated_replicas, status.available_replicas];
        is_current(self, status.observed_generation)
            && counts.map(Option::unwrap_or_default) == [spec.replicas.unwrap_or(1); 3]
    }
}

impl Readiness for StatefulSet {
    fn is_ready(&self) -> bool {
        let (Some(spec), Some(status)) = (&self.spec, &self.status) else { return false };
        let (wanted, strategy) = (spec.replicas.unwrap_or(1), spec.update_strategy.as_ref());
        // The pods below a partition are not meant to be updated, and with `OnDelete` none is.
        let exempt = match strategy.and_then(|strategy| strategy.type_.as_deref()) {
            Some("OnDelete") => wanted,
            _ => strategy.and_then(|strategy| strategy.rolling_update.as_ref()?.partition).unwrap_or(0),
        };
        is_current(self, status.observed_generation)
            && [status.replicas, status.ready_replicas.unwrap_or(0)] == [wanted; 2]
            && status.updated_replicas.unwrap_or(0) >= wanted - exempt
    }
}

impl Readiness for DaemonSet {
    fn is_ready(&self) -> bool {
        let Some(status) = &self.status else { return false };
        let counts = [status.updated_number_scheduled, status.number_available].map(Option::unwrap_or_default);
        is_current(self, status.observed_generation) && counts == [status.desired_number_scheduled; 2]
    }
}

/// A Job is ready once it is complete.
impl Readiness for Job {
    fn is_ready(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| status.conditions.iter().flatten());
        !self.is_deleting() && conditions.any(|condition| condition.type_ == "Complete" && condition.status == "True")
    }
}

impl Readiness for Pod {
    fn is_ready(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| status.conditions.iter().flatten());
        !self.is_deleting() && conditions.any(|condition| condition.type_ == READY && condition.status == "True")
    }
}

/// A claim is ready once it is bound.
impl Readiness for PersistentVolumeClaim {
    fn is_ready(&self) -> bool {
        !self.is_deleting() && self.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Bound"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn workload_is_ready_only_when_its_latest_spec_is_rolled_out_and_it_is_not_being_deleted() {
        let readiness = |change: Value| {
            let status = json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2});
            let mut workload = json!({"metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": status});
            json_patch::merge(&mut workload, &change);
            [
                from_value::<Deployment>(workload.clone()).unwrap().is_ready(),
                from_value::<StatefulSet>(workload).unwrap().is_ready(),
            ]
        };
        assert_eq!(readiness(json!({})), [true; 2]);
        for change in [
            json!({"metadata": {"generation": 3}}),
            json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
            json!({"status": {"updatedReplicas": 1}}),
            json!({"status": {"replicas": 3}}),
            json!({"status": {"readyReplicas": null, "availableReplicas": null}}),
            json!({"status": null}),
        ] {
            assert_eq!(readiness(change.clone()), [false; 2], "{change}");
        }
        let canary =
            json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}, "status": {"updatedReplicas": 1}});
        assert_eq!(readiness(canary), [false, true]);
    }
}
