//! The queue's rules, as a state machine with no locking and no waiting.

use std::borrow::Cow;
use std::ops::Range;
use std::task::Waker;
use std::time::Duration;

use hashbrown::HashTable;
use slab::Slab;
use tokio::time::Instant;

use super::add::{Add, When};
use super::inspect::{Awaits, NextRun, Sample};
use super::line::Line;
use super::meter::{Meter, Reading};
use super::timers::{Purpose, Timers};
use super::waiters::{Ticket, Waiters};
use super::{Bucket, RateLimiter, Slot};

/// Longer delays are cut to this, so that a deadline always fits an `Instant`.
const LONGEST_DELAY: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

/// All that the queue's one lock protects.
///
/// - A key has an entry only while it has a run ahead, is held, or has failures.
/// - A slot is in `line` exactly if its run is dirty and it is not held.
/// - A slot is in `timers` exactly if it has a run that is not dirty.
pub(super) struct State<K, C> {
    entries: Slab<Entry<K, C>>,
    /// Finds a key's entry.
    slots: HashTable<Slot>,
    line: Line,
    timers: Timers,
    waiters: Waiters,
    held: usize,
    shut_down: bool,
    limiter: Box<dyn RateLimiter<K>>,
    meter: Option<Box<Meter>>,
}

struct Entry<K, C> {
    key: K,
    hash: u64,
    next_run: Option<Run<C>>,
    held: bool,
    failures: u32,
}

/// What all the adds since a key was last taken amount to.
pub(super) struct Run<C> {
    pub(super) cause: C,
    pub(super) priority: i32,
    /// False while the run waits for a timer.
    dirty: bool,
}

/// A key that has been handed out. Its slot stays valid until `done`.
pub(super) type Taken<K, C> = (Slot, K, Run<C>);

/// The time of one operation. The clock is read at most once, and only if a timer or the meter asks.
#[derive(Default)]
pub(super) struct Now(Option<Instant>);

impl Now {
    #[inline]
    fn get(&mut self) -> Instant {
        *self.0.get_or_insert_with(Instant::now)
    }
}

impl<K: Eq + Clone + 'static, C> State<K, C> {
    pub(super) fn new(limiter: Box<dyn RateLimiter<K>>, bucket: Option<Bucket>, metered: bool) -> Self {
        Self {
            entries: Slab::new(),
            slots: HashTable::new(),
            line: Line::default(),
            timers: Timers::new(bucket.map(Into::into)),
            waiters: Waiters::default(),
            held: 0,
            shut_down: false,
            limiter,
            meter: metered.then(Box::default),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, hash: u64, key: Cow<'_, K>, add: Add<C>) {
        if self.shut_down {
            return;
        }
        let slot = self.find(hash, &key).unwrap_or_else(|| self.insert(hash, key.into_owned()));
        let Add { cause, priority, when } = add;
        let delay = self.delay(slot, when);
        if self.entries[slot].next_run.as_ref().is_some_and(|run| run.dirty && run.priority >= priority) {
            return;
        }

        // Timers that are due go first, as if they had fired on time.
        let now = &mut Now::default();
        self.fire_timers(now);
        let timer = delay.map(|(delay, purpose)| (now.get() + delay.min(LONGEST_DELAY), purpose));

        let entry = &mut self.entries[slot];
        match &mut entry.next_run {
            None => {
                entry.next_run = Some(Run { cause, priority, dirty: false });
                if let Some((at, purpose)) = timer {
                    self.timers.arm(slot, at, purpose);
                } else {
                    self.mark_dirty(slot, now);
                }
            }
            Some(run) if run.dirty => {
                if priority > run.priority && !entry.held {
                    self.line.remove(slot, run.priority);
                    self.line.push(slot, priority);
                }
                run.priority = run.priority.max(priority);
            }
            Some(run) => {
                run.priority = run.priority.max(priority);
                if let Some((at, purpose)) = timer {
                    if self.timers.arm(slot, at, purpose) {
                        run.cause = cause;
                    }
                } else {
                    run.cause = cause;
                    self.timers.cancel(slot);
                    self.mark_dirty(slot, now);
                }
            }
        }
    }

    /// Hands out the key whose turn it is.
    #[inline]
    pub(super) fn take(&mut self) -> Option<Taken<K, C>> {
        self.take_at(&mut Now::default())
    }

    #[inline]
    pub(super) fn take_at(&mut self, now: &mut Now) -> Option<Taken<K, C>> {
        self.fire_timers(now);
        let slot = self.line.pop()?;
        let entry = &mut self.entries[slot];
        let run = entry.next_run.take()?;
        let key = entry.key.clone();
        entry.held = true;
        self.held += 1;
        if let Some(meter) = &mut self.meter {
            meter.taken(slot, now.get());
        }
        Some((slot, key, run))
    }

    pub(super) fn forget(&mut self, hash: u64, key: &K) {
        if let Some(slot) = self.find(hash, key) {
            self.entries[slot].failures = 0;
            self.remove_if_idle(slot);
        }
    }

    pub(super) fn failures(&self, hash: u64, key: &K) -> u32 {
        self.find(hash, key).map_or(0, |slot| self.entries[slot].failures)
    }

    #[inline]
    fn find(&self, hash: u64, key: &K) -> Option<Slot> {
        self.slots.find(hash, |&slot| self.entries[slot].key == *key).copied()
    }

    #[inline]
    fn insert(&mut self, hash: u64, key: K) -> Slot {
        let slot = self.entries.insert(Entry { key, hash, next_run: None, held: false, failures: 0 });
        self.slots.insert_unique(hash, slot, |&slot| self.entries[slot].hash);
        slot
    }

    /// How long an add has to wait, if at all. Counts its failure.
    #[inline]
    fn delay(&mut self, slot: Slot, when: When) -> Option<(Duration, Purpose)> {
        let mut retry = |new_failures| {
            let entry = &mut self.entries[slot];
            entry.failures = entry.failures.saturating_add(new_failures).max(1);
            (self.limiter.delay(&entry.key, entry.failures - 1), Purpose::Retry)
        };
        let delay = match when {
            When::Now => return None,
            When::After(delay) => (delay, Purpose::Delay),
            When::Retry => retry(1),
            When::RetryAgain => retry(0),
        };
        if let Some(meter) = &mut self.meter {
            meter.totals.retries += 1;
        }
        Some(delay)
    }
}

impl<K, C> State<K, C> {
    #[inline]
    pub(super) fn done(&mut self, slot: Slot, now: &mut Now) {
        if let Some(meter) = &mut self.meter {
            meter.done(slot, now.get());
        }
        if self.entries[slot].next_run.is_some() {
            self.fire_timers(now);
        }
        self.held -= 1;
        let entry = &mut self.entries[slot];
        entry.held = false;
        match entry.next_run {
            Some(Run { dirty: true, priority, .. }) => self.join_line(slot, priority, now),
            _ => self.remove_if_idle(slot),
        }
    }

    pub(super) fn len(&mut self) -> usize {
        self.fire_timers(&mut Now::default());
        self.line.len()
    }

    /// Drops every run that has not started, and returns the calls to wake.
    pub(super) fn shut_down(&mut self) -> Vec<Waker> {
        self.shut_down = true;
        self.line = Line::default();
        self.timers.clear();
        self.entries.retain(|_, entry| {
            entry.next_run = None;
            !entry.is_idle()
        });
        self.slots.retain(|&mut slot| self.entries.contains(slot));
        self.waiters.wake_all()
    }

    pub(super) fn is_shut_down(&self) -> bool {
        self.shut_down
    }

    pub(super) fn is_drained(&self) -> bool {
        self.shut_down && self.held == 0
    }

    /// See [`Waiters::park`].
    pub(super) fn park(&mut self, waker: &Waker) -> (Ticket, Option<Instant>) {
        self.waiters.park(waker, self.timers.next_due())
    }

    pub(super) fn unpark(&mut self, ticket: Ticket) {
        self.waiters.leave(ticket);
    }

    /// See [`Waiters::wake_one`].
    #[inline]
    pub(super) fn wake_one(&mut self) -> Option<Waker> {
        if !self.waiters.any_parked() {
            return None;
        }
        self.waiters.wake_one(self.line.len(), || self.timers.next_due())
    }

    pub(super) fn reading(&mut self) -> Option<Reading> {
        let now = &mut Now::default();
        self.fire_timers(now);
        let meter = self.meter.as_ref()?;
        let held = self.entries.iter().filter(|(_, entry)| entry.held).take(self.held);
        let ages = held.map(|(slot, _)| meter.age(slot, now.get())).collect();
        Some(Reading { totals: meter.totals, depths: self.line.depths().collect(), ages })
    }

    #[inline]
    fn fire_timers(&mut self, now: &mut Now) {
        if self.timers.is_empty() {
            return;
        }
        while let Some((slot, due)) = self.timers.pop_due(now.get()) {
            self.mark_dirty(slot, &mut Now(Some(due)));
        }
    }

    #[inline]
    fn mark_dirty(&mut self, slot: Slot, now: &mut Now) {
        let Entry { next_run: Some(run), held, .. } = &mut self.entries[slot] else { return };
        run.dirty = true;
        if let Some(meter) = &mut self.meter {
            meter.totals.adds += 1;
        }
        if !*held {
            let priority = run.priority;
            self.join_line(slot, priority, now);
        }
    }

    #[inline]
    fn join_line(&mut self, slot: Slot, priority: i32, now: &mut Now) {
        self.line.push(slot, priority);
        if let Some(meter) = &mut self.meter {
            meter.joined_line(slot, now.get());
        }
    }

    #[inline]
    fn remove_if_idle(&mut self, slot: Slot) {
        if self.entries[slot].is_idle() {
            let entry = self.entries.remove(slot);
            if let Ok(found) = self.slots.find_entry(entry.hash, |&other| other == slot) {
                found.remove();
            }
        }
    }
}

/// For the inspector.
impl<K: Eq + Clone + 'static, C: Clone> State<K, C> {
    /// As `take`, with the time that the key was in line, which is what the meter has just added to its sum.
    pub(super) fn take_timed(&mut self) -> Option<(Taken<K, C>, Duration)> {
        let sum = |state: &Self| state.meter.as_ref().map_or(Duration::ZERO, |meter| meter.totals.time_in_line.sum);
        let before = sum(self);
        Some((self.take()?, sum(self) - before))
    }

    pub(super) fn sample(&mut self, limit: usize) -> Sample<K> {
        let in_line = self.len();
        let (retries, delays) = (self.timers.schedule(Purpose::Retry), self.timers.schedule(Purpose::Delay));
        let slots = retries.front(limit).chain(self.line.iter().take(limit)).chain(delays.front(limit));
        Sample {
            adds: self.meter.as_ref().map_or(0, |meter| meter.totals.adds),
            in_line,
            retries: retries.len(),
            delays: delays.len(),
            keys: slots.map(|slot| self.entries[slot].key.clone()).collect(),
        }
    }

    pub(super) fn next_run(&mut self, hash: u64, key: &K) -> Option<NextRun<C>> {
        self.fire_timers(&mut Now::default());
        let slot = self.find(hash, key)?;
        let Entry { next_run: Some(run), held, .. } = &self.entries[slot] else { return None };
        let awaits = match self.timers.deadline(slot) {
            Some((at, Purpose::Retry)) => Awaits::Retry(at),
            Some((at, Purpose::Delay)) => Awaits::Delay(at),
            None if *held => Awaits::Release,
            None => Awaits::Worker { since: self.meter.as_ref().map(|meter| meter.since(slot)) },
        };
        Some(NextRun { cause: run.cause.clone(), priority: run.priority, awaits })
    }

    pub(super) fn keys_in(&self, slots: Range<Slot>) -> Option<Vec<K>> {
        let any_left = slots.start < self.entries.capacity();
        any_left.then(|| slots.filter_map(|slot| Some(self.entries.get(slot)?.key.clone())).collect())
    }
}

impl<K, C> Entry<K, C> {
    fn is_idle(&self) -> bool {
        self.next_run.is_none() && !self.held && self.failures == 0
    }
}

#[cfg(test)]
impl<K, C> State<K, C> {
    /// How many keys the queue remembers.
    pub(super) fn keys(&self) -> usize {
        assert_eq!(self.entries.len(), self.slots.len());
        self.entries.len()
    }
}
