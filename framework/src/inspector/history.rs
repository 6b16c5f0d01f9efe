//! The recent reconciles of one controller's keys. When it is full, the key reconciled longest ago is forgotten. Failing
//! keys go last, since they are the ones that people look for.

use std::{collections::BTreeMap, fmt::Display, hash::Hash, sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use slab::Slab;
use tokio::time::Instant;

use super::{
    Journal, clip,
    journal::RESOURCES_PER_KEY,
    report::{Outcome, Reconcile, Time, Totals, Write},
};

const MAX_KEYS: usize = 150_000;
const MAX_BYTES: usize = 64 << 20;
const RECONCILES_PER_KEY: usize = 10;
/// How many records a scan reads before it lets the workers have the lock.
const RECORDS_AT_ONCE: usize = 32;

pub(crate) struct History<Q> {
    state: Mutex<State<Q>>,
    max_keys: usize,
    max_bytes: usize,
}

struct State<Q> {
    /// A record keeps its slot, so a scan that lets go of the lock misses none.
    records: Slab<Record<Q>>,
    slots: HashMap<Q, usize>,
    ages: Ages,
    bytes: usize,
    running: HashMap<Q, Arc<Journal>>,
    totals: Totals,
}

/// The slots, by how their last reconcile ended and then by its number.
#[derive(Default)]
struct Ages {
    succeeded: BTreeMap<u64, usize>,
    retried: BTreeMap<u64, usize>,
    given_up: BTreeMap<u64, usize>,
}

impl Ages {
    fn holding<Q>(&mut self, record: &Record<Q>) -> &mut BTreeMap<u64, usize> {
        match record.error() {
            None => &mut self.succeeded,
            Some(_) if record.has_given_up() => &mut self.given_up,
            Some(_) => &mut self.retried,
        }
    }

    fn pop_least_wanted(&mut self) -> Option<usize> {
        let mut in_order = [&mut self.succeeded, &mut self.retried, &mut self.given_up].into_iter();
        in_order.find_map(BTreeMap::pop_first).map(|(_, slot)| slot)
    }
}

pub(crate) struct Record<Q> {
    pub(crate) key: Q,
    /// The newest first.
    pub(crate) runs: Vec<Reconcile>,
    /// What any of its reconciles has worked for, also one that is forgotten. The latest first.
    pub(crate) resources: Vec<Arc<str>>,
    /// How many of those are from the last reconcile that named any.
    latest: usize,
    last_reconcile: u64,
    parked_since: Option<Instant>,
    bytes: usize,
}

impl<Q> Record<Q> {
    fn new(key: Q) -> Self {
        Self {
            key,
            runs: Vec::new(),
            resources: Vec::new(),
            latest: 0,
            last_reconcile: 0,
            parked_since: None,
            bytes: 0,
        }
    }

    /// The error of its last reconcile, if that failed.
    pub(crate) fn error(&self) -> Option<&str> {
        if let Outcome::Failed { error, .. } = &self.runs.first()?.outcome { Some(error) } else { None }
    }

    pub(crate) fn has_given_up(&self) -> bool {
        self.runs.first().is_some_and(|last| matches!(last.outcome, Outcome::Failed { terminal: true, .. }))
    }

    /// The resources that a failure concerns. One that the key worked for earlier may be perfectly well.
    pub(crate) fn latest_resources(&self) -> &[Arc<str>] {
        &self.resources[..self.latest]
    }

    /// What a search reads: its present error, and the causes and writes of its reconciles.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        let failure = self.error().into_iter().flat_map(|error| ["failed failing", error]);
        let causes = self.runs.iter().map(|reconcile| &*reconcile.cause);
        let objects = self.runs.iter().flat_map(|reconcile| &reconcile.writes).map(|write| &*write.object);
        failure.chain(causes).chain(objects)
    }

    fn add(&mut self, reconcile: Reconcile, mut resources: Vec<Arc<str>>) {
        self.runs.truncate(RECONCILES_PER_KEY - 1);
        self.runs.reserve_exact(1);
        self.runs.insert(0, reconcile);
        if resources.is_empty() {
            return;
        }
        self.latest = resources.len();
        self.resources.retain(|earlier| !resources.contains(earlier));
        resources.append(&mut self.resources);
        resources.truncate(RESOURCES_PER_KEY);
        resources.shrink_to_fit();
        self.resources = resources;
    }

    fn own_bytes(&self) -> usize {
        let write =
            |write: &Write| size_of::<Write>() + write.object.len() + write.error.as_ref().map_or(0, String::len);
        let reconcile = |reconcile: &Reconcile| {
            let error = if let Outcome::Failed { error, .. } = &reconcile.outcome { error.len() } else { 0 };
            size_of::<Reconcile>() + reconcile.cause.len() + error + reconcile.writes.iter().map(write).sum::<usize>()
        };
        // An `Arc<str>` has two counts before its text.
        let resource = |name: &Arc<str>| size_of::<(Arc<str>, [usize; 2])>() + name.len();
        self.runs.iter().map(reconcile).chain(self.resources.iter().map(resource)).sum()
    }
}

impl<Q: Hash + Eq + Clone + Display> History<Q> {
    pub(crate) fn new() -> Self {
        Self::with_limits(MAX_KEYS, MAX_BYTES)
    }

    pub(super) fn with_limits(max_keys: usize, max_bytes: usize) -> Self {
        let (records, slots, ages, bytes, running, totals) = Default::default();
        Self { state: Mutex::new(State { records, slots, ages, bytes, running, totals }), max_keys, max_bytes }
    }

    /// Notes that the key's turn came, but that it has to wait for its last reconcile's writes.
    pub(crate) fn park(&self, key: &Q) {
        let state = &mut *self.state.lock();
        if let Some(&slot) = state.slots.get(key) {
            state.records[slot].parked_since.get_or_insert_with(Instant::now);
        }
    }

    pub(crate) fn begin(&self, key: &Q, cause: &dyn Display, waited: Duration) -> Arc<Journal> {
        let journal = Arc::new(Journal::new(clip(&cause.to_string()), waited));
        self.state.lock().running.insert(key.clone(), Arc::clone(&journal));
        journal
    }

    pub(crate) fn end(&self, key: &Q, journal: &Journal, outcome: Outcome) {
        let work = journal.take_work();
        // The key is kept twice, and its text stands for what it owns.
        let key_bytes = size_of::<(Record<Q>, Q, [usize; 3])>() + 2 * key.to_string().len();

        let state = &mut *self.state.lock();
        state.running.remove(key);
        state.totals.runs += 1;
        state.totals.writes += work.write_count;
        state.totals.failures += u64::from(matches!(outcome, Outcome::Failed { .. }));

        let slot = *state.slots.entry(key.clone()).or_insert_with(|| state.records.insert(Record::new(key.clone())));
        let record = &mut state.records[slot];
        state.ages.holding(record).remove(&record.last_reconcile);
        state.bytes -= record.bytes;

        let parked = record.parked_since.take().map(|since| (journal.started - since).saturating_sub(journal.waited));
        let reconcile = Reconcile {
            id: journal.id,
            started: Time(journal.started),
            cause: journal.cause.clone(),
            wait_seconds: journal.waited.as_secs_f64(),
            parked_seconds: parked.unwrap_or_default().as_secs_f64(),
            seconds: journal.started.elapsed().as_secs_f64(),
            write_count: work.write_count,
            call_count: work.call_count,
            writes: work.writes,
            outcome,
        };
        record.add(reconcile, work.resources);
        (record.last_reconcile, record.bytes) = (state.totals.runs, key_bytes + record.own_bytes());
        state.ages.holding(record).insert(record.last_reconcile, slot);
        state.bytes += record.bytes;

        while (state.records.len() > self.max_keys || state.bytes > self.max_bytes)
            && let Some(slot) = state.ages.pop_least_wanted()
        {
            let record = state.records.remove(slot);
            state.slots.remove(&record.key);
            state.bytes -= record.bytes;
        }
    }

    pub(crate) fn totals(&self) -> Totals {
        self.state.lock().totals
    }

    /// When the key's reconcile began, and why, if it is in one.
    pub(crate) fn current(&self, key: &Q) -> Option<(Instant, String)> {
        self.state.lock().running.get(key).map(|journal| (journal.started, journal.cause.clone()))
    }

    /// The key's resources, with all of its reconciles if `in_full`, and else with the last, less its list of writes.
    pub(crate) fn of(&self, key: &Q, in_full: bool) -> (Vec<Arc<str>>, Vec<Reconcile>) {
        let state = self.state.lock();
        let Some(record) = state.slots.get(key).map(|&slot| &state.records[slot]) else { return Default::default() };
        let runs = match &record.runs[..] {
            [last, ..] if !in_full => vec![Reconcile { writes: Vec::new(), ..last.clone() }],
            runs => runs.to_vec(),
        };
        (record.resources.clone(), runs)
    }

    /// How many keys are in a reconcile, and those that have been for longest.
    pub(crate) fn running(&self, limit: usize) -> (usize, Vec<Q>) {
        let mut keys: Vec<_> =
            self.state.lock().running.iter().map(|(key, reconcile)| (reconcile.started, key.clone())).collect();
        keys.sort_by_key(|(started, _)| *started);
        (keys.len(), keys.into_iter().take(limit).map(|(_, key)| key).collect())
    }

    pub(crate) fn running_longer_than(&self, limit: Duration) -> usize {
        self.state.lock().running.values().filter(|reconcile| reconcile.started.elapsed() > limit).count()
    }

    /// How many keys' last reconcile failed.
    pub(crate) fn failing(&self) -> usize {
        let Ages { retried, given_up, .. } = &self.state.lock().ages;
        retried.len() + given_up.len()
    }

    /// How many keys failed for good, and those that did last.
    pub(crate) fn given_up(&self, limit: usize) -> (usize, Vec<Q>) {
        let State { records, ages, .. } = &*self.state.lock();
        let keys = ages.given_up.values().rev().take(limit).map(|&slot| records[slot].key.clone());
        (ages.given_up.len(), keys.collect())
    }

    pub(crate) fn has_given_up(&self, key: &Q) -> bool {
        let state = self.state.lock();
        state.slots.get(key).is_some_and(|&slot| state.records[slot].has_given_up())
    }

    /// `visit` is called with the lock held, so it must not use the history.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&Record<Q>)) {
        let slots = self.state.lock().records.capacity();
        for start in (0..slots).step_by(RECORDS_AT_ONCE) {
            let records = &self.state.lock().records;
            (start..start + RECORDS_AT_ONCE).filter_map(|slot| records.get(slot)).for_each(&mut visit);
        }
    }

    /// As [`for_each`](Self::for_each), for the keys whose last reconcile failed, each with that error.
    pub(crate) fn for_each_failing(&self, mut visit: impl FnMut(&Record<Q>, &str)) {
        if self.failing() > 0 {
            self.for_each(|record| record.error().into_iter().for_each(|error| visit(record, error)));
        }
    }
}
