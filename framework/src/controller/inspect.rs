//! A controller as the inspector sees it: its queue, its parked keys and its history, put together on request.

use std::{iter, sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};

use super::{Key, workers::Core};
use crate::{
    informer::AnyInformer,
    inspector::{
        Describe, Failures, History, Inspected, KeyFilter, Match, Matcher, clip,
        report::{self, Counts, State, Time},
        resource_name,
    },
    workqueue::{Awaits, NextReconcile},
};

/// A key is often parked for some milliseconds, while a watch delivers its write. For longer than this it is trouble.
const LONG_PARKED: Duration = Duration::from_secs(1);
/// A reconcile that takes longer counts as trouble, although it has not failed.
const LONG_RUNNING: Duration = Duration::from_secs(60);

pub(super) struct Inspection<Q> {
    pub(super) core: Arc<Core<Q>>,
    pub(super) history: Arc<History<Q>>,
    pub(super) workers: usize,
}

impl<Q: Key> Inspection<Q> {
    /// With all of its reconciles if `in_full`, and else with the outline of the last.
    fn describe(&self, key: &Q, in_full: bool) -> report::Key {
        let (resources, runs) = self.history.of(key, in_full);
        report::Key {
            controller: self.core.name.clone(),
            key: clip(&key.to_string()),
            state: self.state(key),
            failures: self.core.queue.num_requeues(key),
            resources: self.resources_of(key, &resources).iter().map(|name| clip(name)).collect(),
            runs,
        }
    }

    fn describe_later(&self, key: Q) -> Describe<'_> {
        Box::new(move |in_full| self.describe(&key, in_full))
    }

    /// The resource that the key names, if it is that sort of key, and those that its reconciles have worked for.
    fn resources_of(&self, key: &Q, worked_for: &[Arc<str>]) -> Vec<Arc<str>> {
        let own = self.core.primary.as_ref().map(|kind| resource_name(kind, key));
        own.filter(|own| !worked_for.contains(own)).into_iter().chain(worked_for.iter().cloned()).collect()
    }

    fn state(&self, key: &Q) -> State {
        let next = self.core.queue.next_reconcile(key);
        if let Some((since, cause)) = self.history.current(key) {
            let again = next.is_some_and(|next| matches!(next.awaits, Awaits::Done));
            return State::Running { since: Time(since), cause, again };
        }
        if let Some((cause, reason, since)) = self.core.parking.explain(key) {
            return State::Parked { cause: clip(&cause.to_string()), reason: clip(&reason), since: Time(since) };
        }
        let Some(NextReconcile { cause, priority, awaits }) = next else {
            return if self.history.has_given_up(key) { State::GivenUp } else { State::Idle };
        };
        let cause = clip(&cause.to_string());
        match awaits {
            Awaits::Worker { since } => State::Waiting { since: since.map(Time), cause, priority },
            Awaits::Done => State::Waiting { since: None, cause, priority },
            Awaits::Retry(until) => State::BackingOff { until: Time(until) },
            Awaits::Delay(until) => State::Scheduled { until: Time(until), cause },
        }
    }

    /// The keys with a reconcile ahead or under way that could pass the filter. Some may have no history yet.
    fn active_keys(&self, filter: KeyFilter) -> HashSet<Q> {
        let parked = || self.core.parking.parked(usize::MAX).1.into_iter();
        match filter {
            KeyFilter::Failing | KeyFilter::GivenUp => HashSet::default(),
            KeyFilter::Trouble | KeyFilter::Parked | KeyFilter::Running => {
                parked().chain(self.history.running(usize::MAX).1).collect()
            }
            _ => parked().chain(self.core.queue.keys()).collect(),
        }
    }

    fn passes(&self, filter: KeyFilter, key: &Q, is_failing: bool) -> bool {
        match filter {
            KeyFilter::All => true,
            KeyFilter::Failing => is_failing,
            KeyFilter::Trouble => is_failing || is_held_up(&self.state(key)),
            KeyFilter::BackingOff => matches!(self.state(key), State::BackingOff { .. }),
            KeyFilter::GivenUp => matches!(self.state(key), State::GivenUp),
            KeyFilter::Parked => matches!(self.state(key), State::Parked { .. }),
            KeyFilter::Waiting => matches!(self.state(key), State::Waiting { .. }),
            KeyFilter::Running => matches!(self.state(key), State::Running { .. }),
            KeyFilter::Scheduled => matches!(self.state(key), State::Scheduled { .. }),
        }
    }
}

fn is_held_up(state: &State) -> bool {
    match state {
        State::Parked { since, .. } => since.0.elapsed() > LONG_PARKED,
        State::Running { since, .. } => since.0.elapsed() > LONG_RUNNING,
        _ => false,
    }
}

impl<Q: Key> Inspected for Inspection<Q> {
    fn name(&self) -> &str {
        &self.core.name
    }

    fn informers(&self) -> Vec<(Arc<dyn AnyInformer>, &'static str)> {
        self.core.caches.iter().map(|cache| (Arc::clone(&cache.informer), cache.role.participle())).collect()
    }

    fn overview(&self, limit: usize) -> report::Controller {
        let queue = self.core.queue.sample(limit);
        let (running, mut keys) = self.history.running(limit);
        let overdue = self.history.running_longer_than(LONG_RUNNING);
        let (parked, parked_keys) = self.core.parking.parked(limit);
        let (given_up, given_up_keys) = self.history.given_up(limit);
        keys.extend(parked_keys.into_iter().chain(given_up_keys).chain(queue.keys));
        let (waiting_groups, groups) = self.core.queue.waiting_groups(limit);
        let groups = groups.into_iter().map(|group| report::Group {
            name: group.name.as_deref().map(clip),
            waiting: group.waiting,
            running: group.processing,
            limited: group.is_troubled,
        });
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
                waiting: queue.queued,
                backing_off: queue.retries,
                scheduled: queue.delays,
                given_up,
            },
            failing: self.history.failing(),
            overdue,
            waiting_groups,
            groups: groups.collect(),
            keys: keys.iter().filter(|key| seen.insert(*key)).map(|key| self.describe(key, false)).collect(),
        }
    }

    fn search(&self, matcher: &mut Matcher, filter: KeyFilter) -> Vec<Match<'_>> {
        // With nothing to look for, the list is of the latest reconciles.
        let is_latest = matcher.is_empty() && filter == KeyFilter::All;
        let mut active = if is_latest { HashSet::default() } else { self.active_keys(filter) };
        let mut found = Vec::new();
        self.history.for_each(|record| {
            let is_candidate = active.remove(&record.key) || filter == KeyFilter::All || record.error().is_some();
            if is_candidate {
                let fit = matcher.test(&record.key, &self.resources_of(&record.key, &record.resources), record.texts());
                let reconciled = record.runs.first().map(|last| last.started.0);
                found.extend(fit.map(|fit| (record.key.clone(), fit, record.error().is_some(), reconciled)));
            }
        });
        for key in active {
            let fit = matcher.test(&key, &self.resources_of(&key, &[]), iter::empty::<&str>());
            found.extend(fit.map(|fit| (key, fit, false, None)));
        }
        // A key's state needs the history's lock, so it is looked up after the scan.
        found.retain(|(key, _, is_failing, _)| self.passes(filter, key, *is_failing));
        let matches = found.into_iter().map(|(key, fit, is_failing, reconciled)| Match {
            name: key.to_string(),
            fit,
            is_failing,
            reconciled,
            describe: self.describe_later(key),
        });
        matches.collect()
    }

    fn failures(&self) -> HashMap<Arc<str>, Failures<'_>> {
        let mut failures = HashMap::default();
        self.history.for_each_failing(|record, _| {
            for resource in self.resources_of(&record.key, record.latest_resources()) {
                let new = || Failures { count: 0, first: self.describe_later(record.key.clone()) };
                failures.entry(resource).or_insert_with(new).count += 1;
            }
        });
        failures
    }

    #[cfg(feature = "testenv")]
    fn activity(&self) -> crate::inspector::Activity {
        let ((is_busy, timers), mut failing) = (self.core.queue.work_ahead(), Vec::new());
        self.history.for_each_failing(|record, error| {
            if !record.has_given_up() {
                failing.push(format!("{} of the controller {}: {error}", record.key, self.core.name));
            }
        });
        crate::inspector::Activity { is_busy, failing, timers, awaits_own_write: self.core.parking.len() > 0 }
    }
}
