//! `trimtab_resources`: how many resources of a kind are in each state. The cache is read when scraped, so that no
//! reconcile keeps a count, and a standby reports the same as the leader.

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntGaugeVec, Opts, Registry};
use trimtab::condition::{self, Condition};
use trimtab::store::Store;
use trimtab::{Entry, Kind, Object};

use crate::ControllerName;

const STATES: [&str; 5] = ["ready", "not_ready", "pending", "paused", "deleting"];

/// The conditions in a resource's status, if it has one.
type Conditions<K> = fn(&K) -> Option<&[Condition]>;

pub(crate) fn register<K: Object>(
    registry: &Registry,
    controller: ControllerName,
    kind: &Kind,
    store: Store<K>,
    conditions: Conditions<K>,
) -> prometheus::Result<()> {
    let options = Opts::new("trimtab_resources", "Resources by the state that their status reports.")
        .const_label("controller", controller.as_str())
        .const_label("kind", kind.kind());
    let described = IntGaugeVec::new(options.clone(), &["state"])?;
    registry.register(Box::new(Census { options, described, store, conditions }))
}

struct Census<K> {
    options: Opts,
    described: IntGaugeVec,
    store: Store<K>,
    conditions: Conditions<K>,
}

impl<K: Object> Collector for Census<K> {
    fn desc(&self) -> Vec<&Desc> {
        self.described.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        // Gauges of its own, since scrapes can overlap.
        let Ok(gauges) = IntGaugeVec::new(self.options.clone(), &["state"]) else { return Vec::new() };
        let found = Vec::from_iter(self.store.entries().iter().map(|entry| state(entry, self.conditions)));
        for state in STATES {
            gauges.with_label_values(&[state]).set(found.iter().filter(|it| **it == state).count() as i64);
        }
        gauges.collect()
    }
}

fn state<K: Object>(entry: &Entry<K>, conditions: Conditions<K>) -> &'static str {
    if entry.metadata().deletion_timestamp.is_some() {
        return "deleting";
    }
    let Some(object) = entry.object() else { return "not_ready" };
    let ready = conditions(object).and_then(|conditions| condition::find(conditions, "Ready"));
    match ready.filter(|ready| ready.observed_generation == Some(object.generation())) {
        None => "pending",
        Some(ready) if ready.reason == "Paused" => "paused",
        Some(ready) if ready.status == "True" => "ready",
        Some(_) => "not_ready",
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::policy::v1::PodDisruptionBudget as Sample;
    use serde_json::{Value, json};
    use trimtab::object::Undecodable;

    use super::*;

    fn state_of(entry: Entry<Sample>) -> &'static str {
        state(&entry, |it| it.status.as_ref()?.conditions.as_deref())
    }

    #[test]
    fn only_a_ready_condition_of_this_generation_counts_and_deletion_comes_first() {
        let deleted = json!("2026-01-01T00:00:00Z");
        for (deleted, type_, judged, status, reason, expected) in [
            (Value::Null, "Ready", json!(2), "True", "InSync", "ready"),
            (Value::Null, "Ready", json!(2), "False", "Conflict", "not_ready"),
            (Value::Null, "Ready", json!(2), "False", "Paused", "paused"),
            (Value::Null, "Ready", json!(1), "True", "InSync", "pending"),
            (Value::Null, "Ready", Value::Null, "True", "InSync", "pending"),
            (Value::Null, "Applied", json!(2), "True", "InSync", "pending"),
            (deleted, "Ready", json!(2), "True", "InSync", "deleting"),
        ] {
            let condition = json!({"type": type_, "status": status, "reason": reason, "observedGeneration": judged,
                "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
            let object = json!({"metadata": {"generation": 2, "deletionTimestamp": deleted},
                "status": {"conditions": [condition]}});
            assert_eq!(state_of(serde_json::from_value::<Sample>(object).unwrap().into()), expected, "{condition}");
        }
        assert_eq!(state_of(Sample::default().into()), "pending");
        assert_eq!(state_of(Entry::Undecodable(Undecodable::new(Default::default(), "too deep"))), "not_ready");
    }
}
