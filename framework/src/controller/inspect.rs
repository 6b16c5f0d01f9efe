//! A controller as the inspector sees it: its queue, its parked keys and its history, put together on request.

use std::{collections::BTreeMap, fmt::Write, sync::Arc};

use foldhash::HashSet;

use super::{Key, workers::Core};
use crate::{
    informer::AnyInformer,
    inspector::{
        History, Inspected, clip,
        report::{self, Counts, State, Time},
    },
    workqueue::{Awaits, NextRun},
};

/// How many slots a search copies at one turn of a lock.
const CHUNK: usize = 1024;

pub(super) struct Inspection<Q> {
    pub(super) core: Arc<Core<Q>>,
    pub(super) history: Arc<History<Q>>,
    pub(super) workers: usize,
}

impl<Q: Key> Inspection<Q> {
    /// With all of its runs if `in_full`, and else with the outline of the last.
    fn describe(&self, key: &Q, in_full: bool) -> report::Key {
        report::Key {
            controller: self.core.name.clone(),
            key: clip(&key.to_string()),
            state: self.state(key),
            failures: self.core.queue.num_requeues(key),
            runs: self.history.runs(key, in_full),
        }
    }

    fn state(&self, key: &Q) -> State {
        let next = self.core.queue.next_run(key);
        if let Some((since, cause)) = self.history.current(key) {
            let again = next.is_some_and(|next| matches!(next.awaits, Awaits::Release));
            return State::Running { since: Time(since), cause, again };
        }
        if let Some((cause, awaits, until)) = self.core.own_writes.parking(key) {
            return State::Parked { cause: clip(&cause.to_string()), awaits: clip(&awaits), until: Time(until) };
        }
        let Some(NextRun { cause, priority, awaits }) = next else { return State::Idle };
        let cause = clip(&cause.to_string());
        match awaits {
            Awaits::Worker { since } => State::Waiting { since: since.map(Time), cause, priority },
            Awaits::Release => State::Waiting { since: None, cause, priority },
            Awaits::Retry(until) => State::BackingOff { until: Time(until) },
            Awaits::Delay(until) => State::Scheduled { until: Time(until), cause },
        }
    }

    /// Every key that is queued or remembered, some of them twice.
    fn keys(&self) -> impl Iterator<Item = Q> {
        let chunks = || (0..).map(|number| number * CHUNK..(number + 1) * CHUNK);
        let queued = chunks().map_while(|slots| self.core.queue.keys_in(slots));
        queued.chain(chunks().map_while(|slots| self.history.keys_in(slots))).flatten()
    }
}

impl<Q: Key> Inspected for Inspection<Q> {
    fn informers(&self) -> &[Arc<dyn AnyInformer>] {
        self.core.own_writes.caches()
    }

    fn overview(&self, limit: usize) -> report::Controller {
        let queue = self.core.queue.sample(limit);
        let (running, mut keys) = self.history.running(limit);
        let (parked, parked_keys) = self.core.own_writes.parked(limit);
        keys.extend(parked_keys.into_iter().chain(queue.keys));
        let mut seen = HashSet::default();
        report::Controller {
            name: self.core.name.clone(),
            informers: Vec::new(),
            workers: self.workers,
            adds: queue.adds,
            totals: self.history.totals(),
            counts: Counts {
                running,
                parked,
                waiting: queue.in_line,
                backing_off: queue.retries,
                scheduled: queue.delays,
            },
            keys: keys.iter().filter(|key| seen.insert(*key)).map(|key| self.describe(key, false)).collect(),
        }
    }

    fn latest(&self, limit: usize) -> (usize, Vec<report::Key>) {
        let (remembered, keys) = self.history.latest(limit);
        (remembered, keys.iter().map(|key| self.describe(key, false)).collect())
    }

    fn search(&self, wanted: &str, limit: usize) -> (usize, Vec<report::Key>) {
        let (wanted, mut text) = (wanted.to_ascii_lowercase(), String::new());
        let (mut found, mut shortest) = (HashSet::default(), BTreeMap::new());
        for key in self.keys() {
            text.clear();
            let _ = write!(text, "{key}");
            text.make_ascii_lowercase();
            if text.contains(&wanted) && found.insert(key.clone()) {
                shortest.insert((text.len(), text.clone(), found.len()), key);
                if shortest.len() > limit {
                    shortest.pop_last();
                }
            }
        }
        let in_full = |length| length == wanted.len() || found.len() == 1;
        (found.len(), shortest.iter().map(|((length, _, _), key)| self.describe(key, in_full(*length))).collect())
    }
}
