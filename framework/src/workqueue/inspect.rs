//! What a queue tells the inspector. It is all read on request, so add, get and done keep no record for it.

use std::{cmp::Reverse, hash::Hash};

use foldhash::HashMap;
use tokio::time::Instant;

use super::WorkQueue;

/// How many keys are in each part of the queue, and a few of them.
pub(crate) struct Sample<K> {
    pub(crate) adds: u64,
    pub(crate) queued: usize,
    pub(crate) retries: usize,
    pub(crate) delays: usize,
    /// The first of the retries, of the queued keys, and of the delays.
    pub(crate) keys: Vec<K>,
}

/// A group that has queued keys.
pub(crate) struct WaitingGroup {
    /// `None` for the keys that have no group.
    pub(crate) name: Option<String>,
    pub(crate) waiting: usize,
    pub(crate) processing: usize,
    pub(crate) is_troubled: bool,
}

/// The reconcile that a key has ahead.
pub(crate) struct NextReconcile<C> {
    pub(crate) cause: C,
    pub(crate) priority: i32,
    pub(crate) awaits: Awaits,
}

/// What stands between a key and its next reconcile.
pub(crate) enum Awaits {
    /// A free worker. Only a queue with metrics or groups knows since when.
    Worker { since: Option<Instant> },
    /// The worker that is processing it.
    Done,
    /// The end of its backoff, and then a permit.
    Retry(Instant),
    /// The end of a delay.
    Delay(Instant),
}

impl<K: Hash + Eq + Clone + 'static, C: Clone> WorkQueue<K, C> {
    /// The counts, and up to `limit` keys for each of them.
    pub(crate) fn sample(&self, limit: usize) -> Sample<K> {
        self.shared.look(|state| {
            let timers = &state.timers;
            let retries = timers.without_permit.iter().chain(timers.backoffs.in_order.values().copied()).take(limit);
            let delays = timers.delays.in_order.values().copied().take(limit);
            let slots = retries.chain(state.queue.iter().take(limit)).chain(delays);
            Sample {
                adds: state.meter.as_ref().map_or(0, |meter| meter.adds.get()),
                queued: state.queue.len(),
                retries: timers.backoffs.by_slot.len(),
                delays: timers.delays.by_slot.len(),
                keys: slots.map(|slot| state.entries[slot].key.clone()).collect(),
            }
        })
    }

    /// How many groups have queued keys, and up to `limit` of those with the most.
    pub(crate) fn waiting_groups(&self, limit: usize) -> (usize, Vec<WaitingGroup>) {
        self.shared.look(|state| {
            let mut sizes = HashMap::default();
            for (group, len, slot) in state.queue.lanes() {
                sizes.entry(group).or_insert((0, slot)).0 += len;
            }
            let mut sizes = Vec::from_iter(sizes);
            let (total, rank) = (sizes.len(), |&(group, (len, _)): &(_, (usize, _))| (Reverse(len), group));
            // The queue is locked, so no more is sorted than is shown.
            if total > limit {
                sizes.select_nth_unstable_by_key(limit, rank);
                sizes.truncate(limit);
            }
            sizes.sort_unstable_by_key(rank);
            let largest = sizes.iter().map(|&(id, (waiting, slot))| {
                let group = id.and_then(|id| state.groups.known.get(&id));
                WaitingGroup {
                    name: state.groups.name_of(&state.entries[slot].key).map(String::from),
                    waiting,
                    processing: group.map_or(0, |group| group.processing),
                    is_troubled: group.is_some_and(|group| group.troubled_until.is_some()),
                }
            });
            (total, largest.collect())
        })
    }

    pub(crate) fn next_reconcile(&self, key: &K) -> Option<NextReconcile<C>> {
        self.shared.look(|state| {
            let slot = state.entries.find(key)?;
            let (entry, timers) = (&state.entries[slot], &state.timers);
            let awaits = match (timers.backoffs.by_slot.get(&slot), timers.delays.by_slot.get(&slot)) {
                (Some(retry), delay) if delay.is_none_or(|delay| retry < delay) => Awaits::Retry(retry.0),
                (_, Some(delay)) => Awaits::Delay(delay.0),
                _ if entry.processing => Awaits::Done,
                _ => Awaits::Worker { since: entry.since },
            };
            let request = entry.request.as_ref()?;
            Some(NextReconcile { cause: request.cause.clone(), priority: request.priority, awaits })
        })
    }

    /// Whether any key is queued or processing, and when each timer ends.
    #[cfg(feature = "testenv")]
    pub(crate) fn work_ahead(&self) -> (bool, Vec<Instant>) {
        self.shared.look(|state| {
            let is_busy = !state.queue.is_empty() || state.entries.iter().any(|(_, entry)| entry.processing);
            let deadlines = state.timers.delays.by_slot.values().chain(state.timers.backoffs.by_slot.values());
            (is_busy, deadlines.map(|(at, _)| *at).collect())
        })
    }

    /// Every key that the queue knows.
    pub(crate) fn keys(&self) -> Vec<K> {
        self.shared.look(|state| state.entries.iter().map(|(_, entry)| entry.key.clone()).collect())
    }
}
