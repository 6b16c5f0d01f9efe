//! The JSON that the inspector serves. `page/api.js` has the same types.

use std::{collections::BTreeMap, ops::Not};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer, ser::Error};
use tokio::time::Instant;

/// A moment on the monotonic clock, which is written as the time of day.
#[derive(Clone, Copy)]
pub(crate) struct Time(pub(crate) Instant);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (now, today) = (Instant::now(), Timestamp::now());
        let time = if self.0 < now { today.checked_sub(now - self.0) } else { today.checked_add(self.0 - now) };
        serializer.collect_str(&format_args!("{:.3}", time.map_err(S::Error::custom)?))
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Phase {
    Syncing,
    Standby,
    CatchingUp,
    Running,
    Stopping,
}

#[derive(Serialize)]
pub(super) struct Pipeline {
    pub(super) now: Time,
    pub(super) phase: Phase,
    pub(super) reason: Option<String>,
    pub(super) informers: Vec<Informer>,
    pub(super) controllers: Vec<Controller>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Informer {
    pub(super) kind: String,
    pub(super) resource: String,
    pub(super) scope: String,
    pub(super) form: &'static str,
    /// What each controller does with it, as in `owned by database`.
    pub(super) purposes: Vec<String>,
    pub(super) synced: bool,
    pub(super) served: bool,
    pub(super) stale: bool,
    /// Whether its problem is that the API server does not answer, or cannot serve it.
    pub(super) unavailable: bool,
    pub(super) problem: Option<String>,
    pub(super) objects: usize,
    pub(super) events: u64,
    pub(super) backlog: usize,
    pub(super) relists: u64,
    pub(super) silence_seconds: f64,
    pub(super) undecodable: usize,
    pub(super) undecodable_keys: Vec<Undecodable>,
}

#[derive(Serialize)]
pub(super) struct Undecodable {
    pub(super) key: String,
    pub(super) reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Controller {
    pub(crate) name: String,
    /// Positions in the pipeline's list.
    pub(crate) informers: Vec<usize>,
    pub(crate) workers: usize,
    pub(crate) adds: u64,
    #[serde(flatten)]
    pub(crate) totals: Totals,
    pub(crate) counts: Counts,
    /// How many keys' last reconcile failed.
    pub(crate) failing: usize,
    /// How many reconciles have been running for over a minute.
    pub(crate) overdue: usize,
    pub(crate) waiting_groups: usize,
    /// The waiting groups with the most keys.
    pub(crate) groups: Vec<Group>,
    pub(crate) keys: Vec<Key>,
}

#[derive(Serialize)]
pub(crate) struct Group {
    /// `None` for the keys that have no group.
    pub(crate) name: Option<String>,
    pub(crate) waiting: usize,
    pub(crate) running: usize,
    /// Whether it gets fewer workers, because its reconciles fail or are slow.
    pub(crate) limited: bool,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Totals {
    pub(super) runs: u64,
    pub(super) failures: u64,
    pub(super) writes: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Counts {
    pub(crate) running: usize,
    pub(crate) parked: usize,
    pub(crate) waiting: usize,
    pub(crate) backing_off: usize,
    pub(crate) scheduled: usize,
    pub(crate) given_up: usize,
}

#[derive(Serialize)]
pub(super) struct Resources {
    pub(super) now: Time,
    /// These count every resource, whatever was searched for.
    pub(super) kinds: Vec<KindSummary>,
    pub(super) total: usize,
    pub(super) resources: Vec<Resource>,
}

#[derive(Serialize)]
pub(super) struct KindSummary {
    pub(super) kind: String,
    pub(super) counts: BTreeMap<ResourceState, usize>,
}

/// The gravest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum ResourceState {
    NotReady,
    Deleting,
    Progressing,
    Pending,
    Paused,
    Ready,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resource {
    pub(super) name: String,
    pub(super) controller: String,
    pub(super) state: ResourceState,
    pub(super) reason: Option<String>,
    pub(super) message: Option<String>,
    pub(super) since: Option<Timestamp>,
    pub(super) failing_keys: usize,
    /// One of those keys.
    pub(super) failing: Option<Key>,
}

#[derive(Serialize)]
pub(super) struct Keys {
    pub(super) now: Time,
    pub(super) total: usize,
    pub(super) keys: Vec<Key>,
}

#[derive(Serialize)]
pub(crate) struct Key {
    pub(crate) controller: String,
    pub(crate) key: String,
    #[serde(flatten)]
    pub(crate) state: State,
    pub(crate) failures: u32,
    /// The resources that it works for.
    pub(crate) resources: Vec<String>,
    /// The newest first.
    pub(crate) runs: Vec<Reconcile>,
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub(crate) enum State {
    Running { since: Time, cause: String, again: bool },
    Parked { since: Time, cause: String, reason: String },
    Waiting { since: Option<Time>, cause: String, priority: i32 },
    BackingOff { until: Time },
    Scheduled { until: Time, cause: String },
    GivenUp,
    Idle,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reconcile {
    #[serde(serialize_with = "as_in_the_log")]
    pub(super) id: u32,
    pub(crate) started: Time,
    pub(super) cause: String,
    pub(super) wait_seconds: f64,
    pub(super) parked_seconds: f64,
    pub(super) seconds: f64,
    pub(super) write_count: u64,
    pub(super) call_count: u64,
    pub(super) writes: Vec<Write>,
    #[serde(flatten)]
    pub(super) outcome: Outcome,
}

fn as_in_the_log<S: Serializer>(id: &u32, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{id:08x}"))
}

#[derive(Clone, Serialize)]
#[serde(tag = "result", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Outcome {
    Done,
    Requeued { after_seconds: f64 },
    Failed { error: String, terminal: bool },
}

#[derive(Clone, Serialize)]
pub(super) struct Write {
    pub(super) verb: &'static str,
    /// Whether it is a call to another system than the API server.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) outside: bool,
    pub(super) object: String,
    pub(super) error: Option<String>,
}
