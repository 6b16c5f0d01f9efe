//! The state of each resource of a kind, for the metric `trimtab_resources` and for the inspector. Both read the cache
//! when they are asked, so no reconcile keeps a count, and a standby reports the same as the leader.

use std::sync::Arc;

use jiff::Timestamp;

use super::Health;
use crate::condition::Condition;
use crate::object::{Entry, Kind, Object, ObjectKey};
use crate::store::Store;

/// One controller's resources of one kind.
#[derive(Clone)]
pub(crate) struct Resources {
    pub(crate) controller: String,
    pub(crate) kind: Kind,
    for_each: Arc<dyn Fn(Visitor<'_>) + Send + Sync>,
}

type Visitor<'a> = &'a mut dyn FnMut(Resource);

impl Resources {
    /// `ready` finds a resource's `Ready` condition.
    pub(crate) fn new<K: Object>(
        controller: &str,
        kind: &Kind,
        store: Store<K>,
        ready: impl Fn(&K) -> Option<Condition> + Send + Sync + 'static,
    ) -> Self {
        let for_each =
            move |visit: Visitor<'_>| store.entries().iter().for_each(|entry| visit(Resource::of(entry, &ready)));
        Self { controller: controller.into(), kind: kind.clone(), for_each: Arc::new(for_each) }
    }

    pub(crate) fn for_each(&self, visit: Visitor<'_>) {
        (self.for_each)(visit);
    }
}

pub(crate) struct Resource {
    pub(crate) key: ObjectKey,
    pub(crate) state: State,
    /// `None` if no controller has reported on this generation.
    pub(crate) verdict: Option<Verdict>,
}

/// What the `Ready` condition says, or why the resource cannot be decoded.
pub(crate) struct Verdict {
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// `Ready` is true.
    Ready,
    /// `Ready` is false, or the resource cannot be decoded.
    NotReady,
    /// There is no `Ready` condition for this generation yet.
    Pending,
    /// `Ready` has the reason `Paused`.
    Paused,
    /// Its deletion has begun.
    Deleting,
}

impl Resource {
    fn of<K: Object>(entry: &Entry<K>, ready: impl Fn(&K) -> Option<Condition>) -> Self {
        let (state, verdict) = match entry {
            Entry::Undecodable(object) => {
                let verdict = Verdict { reason: "Undecodable".into(), message: object.reason().into(), since: None };
                (State::NotReady, Some(verdict))
            }
            Entry::Object(object) => {
                let ready = ready(object).filter(|ready| ready.observed_generation == Some(K::generation(object)));
                let state = match ready.as_ref().map(Health::of) {
                    None => State::Pending,
                    Some(Health::Paused) => State::Paused,
                    Some(Health::Ready) => State::Ready,
                    Some(_) => State::NotReady,
                };
                let verdict = ready.map(|Condition { reason, message, last_transition_time, .. }| Verdict {
                    reason,
                    message,
                    since: Some(last_transition_time.0),
                });
                (state, verdict)
            }
        };
        let state = if entry.metadata().deletion_timestamp.is_some() { State::Deleting } else { state };
        Self { key: entry.key(), state, verdict }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::policy::v1::PodDisruptionBudget as Sample;
    use serde_json::{Value, json};

    use super::*;
    use crate::condition::{self, READY};
    use crate::object::Undecodable;

    fn state_of(entry: Entry<Sample>) -> State {
        let ready = |sample: &Sample| condition::find(sample.status.as_ref()?.conditions.as_deref()?, READY).cloned();
        Resource::of(&entry, ready).state
    }

    #[test]
    fn only_a_ready_condition_of_this_generation_counts_and_deletion_comes_first() {
        let deleted = json!("2026-01-01T00:00:00Z");
        for (deleted, type_, judged, status, reason, expected) in [
            (Value::Null, "Ready", json!(2), "True", "InSync", State::Ready),
            (Value::Null, "Ready", json!(2), "False", "Conflict", State::NotReady),
            (Value::Null, "Ready", json!(2), "False", "Paused", State::Paused),
            (Value::Null, "Ready", json!(1), "True", "InSync", State::Pending),
            (Value::Null, "Ready", Value::Null, "True", "InSync", State::Pending),
            (Value::Null, "Applied", json!(2), "True", "InSync", State::Pending),
            (deleted, "Ready", json!(2), "True", "InSync", State::Deleting),
        ] {
            let condition = json!({"type": type_, "status": status, "reason": reason, "observedGeneration": judged,
                "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
            let object = json!({"metadata": {"generation": 2, "deletionTimestamp": deleted},
                "status": {"conditions": [condition]}});
            assert_eq!(state_of(serde_json::from_value::<Sample>(object).unwrap().into()), expected, "{condition}");
        }
        assert_eq!(state_of(Sample::default().into()), State::Pending);
        assert_eq!(state_of(Entry::Undecodable(Undecodable::new(Default::default(), "too deep"))), State::NotReady);
    }
}
