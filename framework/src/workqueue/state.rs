//! The queue's rules, as a state machine with no locking and no waiting.

use std::borrow::Borrow;
use std::iter;
use std::ops::Range;
use std::task::Waker;
use std::time::Duration;

use arrayvec::ArrayVec;
use tokio::time::Instant;

use super::add::{Add, When};
use super::clock::{Clock, Nanos, Now, after};
use super::entries::{Digest, Entries, Entry, Run};
use super::inspect::{Awaits, NextRun, Sample};
use super::line::Line;
use super::meter::{Meter, Reading};
use super::timers::{Purpose, Timers};
use super::waiters::{Ticket, Waiters};
use super::{Bucket, RateLimiter, Slot};

/// How many timers that are due together fire together.
const VOLLEY: usize = 64;

/// All that the queue's one lock protects.
///
/// - A slot is in `line` exactly if its run is dirty and it is not held.
/// - A slot is in `timers` exactly if it has a run that is not dirty.
pub(super) struct State<K, C> {
    entries: Entries<K, C>,
    line: Line,
    timers: Timers,
    /// No run in `timers` has a higher priority.
    highest_timed: i32,
    clock: Clock,
    waiters: Waiters,
    held: usize,
    shut_down: bool,
    limiter: Box<dyn RateLimiter<K>>,
    meter: Option<Box<Meter>>,
}

/// A key that has been handed out. Its slot stays valid until `done`.
pub(super) type Taken<K, C> = (Slot, K, Run<C>);

impl<K: Eq + Clone + 'static, C> State<K, C> {
    pub(super) fn new(limiter: Box<dyn RateLimiter<K>>, bucket: Option<Bucket>, metered: bool) -> Self {
        Self {
            entries: Entries::new(),
            line: Line::default(),
            timers: Timers::new(bucket.map(Into::into)),
            highest_timed: i32::MIN,
            clock: Clock::start(),
            waiters: Waiters::default(),
            held: 0,
            shut_down: false,
            limiter,
            meter: metered.then(Box::default),
        }
    }

    /// `own` makes a key to keep, and is called only for one that is new.
    #[inline]
    pub(super) fn add<Q: Borrow<K>>(&mut self, digest: Digest, key: Q, own: impl FnOnce(Q) -> K, add: Add<C>) {
        if self.shut_down {
            return;
        }
        let slot = self.entries.find_or_insert(digest, key, own);
        match (&self.entries[slot].next_run, add.when) {
            // The two usual cases are cut short. `merge` would do the same.
            (Some(run), When::Now) if run.dirty && run.priority >= add.priority => {}
            (None, When::Now) if self.timers.is_empty() => {
                self.entries[slot].next_run = Some(Run { cause: add.cause, priority: add.priority, dirty: false });
                self.mark_dirty(slot, &mut Now::default());
            }
            _ => self.merge(slot, add),
        }
    }

    /// Merges an add into the key's next run.
    #[inline(never)]
    fn merge(&mut self, slot: Slot, Add { cause, priority, when }: Add<C>) {
        let delay = self.delay(slot, when);
        if self.entries[slot].next_run.as_ref().is_some_and(|run| run.dirty && run.priority >= priority) {
            return;
        }

        // Timers that are due go first, as if they had fired on time.
        let now = &mut Now::default();
        self.fire_timers(now);
        let timer = delay.map(|(delay, purpose)| (after(self.clock.read(now), delay), purpose));
        if timer.is_some() {
            self.highest_timed = if self.timers.is_empty() { priority } else { priority.max(self.highest_timed) };
        }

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
        self.take_at(&mut Now::default(), K::clone)
    }

    /// `copy` sees the key while that is still in line, so a panic in it strands nothing.
    #[inline]
    pub(super) fn take_at<T>(&mut self, now: &mut Now, copy: impl FnOnce(&K) -> T) -> Option<Taken<T, C>> {
        if self.timer_may_overtake() {
            self.fire_timers(now);
        }
        let key = copy(self.entries.key(self.line.first()?)?);
        let slot = self.line.pop()?;
        let entry = &mut self.entries[slot];
        let run = entry.next_run.take()?;
        entry.held = true;
        self.held += 1;
        if let Some(meter) = &mut self.meter {
            meter.taken(slot, self.clock.read(now));
        }
        Some((slot, key, run))
    }

    pub(super) fn forget(&mut self, digest: Digest, key: &K) {
        if let Some(slot) = self.entries.find(digest, key) {
            self.entries[slot].failures = 0;
            self.entries.remove_if_idle(slot);
        }
    }

    pub(super) fn failures(&self, digest: Digest, key: &K) -> u32 {
        self.entries.find(digest, key).map_or(0, |slot| self.entries[slot].failures)
    }

    /// How long an add has to wait, if at all. Counts its failure.
    #[inline]
    fn delay(&mut self, slot: Slot, when: When) -> Option<(Duration, Purpose)> {
        let mut retry = |new_failures| {
            let entry = &mut self.entries[slot];
            entry.failures = entry.failures.saturating_add(new_failures).max(1);
            let earlier = entry.failures - 1;
            Some((self.limiter.delay(self.entries.key(slot)?, earlier), Purpose::Retry))
        };
        let delay = match when {
            When::Now => return None,
            When::After(delay) => (delay, Purpose::Delay),
            When::Retry => retry(1)?,
            When::RetryAgain => retry(0)?,
        };
        if let Some(meter) = &mut self.meter {
            meter.totals.retries += 1;
        }
        Some(delay)
    }
}

impl<K, C> State<K, C> {
    #[inline(always)]
    pub(super) fn done(&mut self, slot: Slot, now: &mut Now) {
        if let Some(meter) = &mut self.meter {
            meter.done(slot, self.clock.read(now));
        }
        if self.entries[slot].next_run.is_some() {
            self.fire_timers(now);
        }
        self.held -= 1;
        let entry = &mut self.entries[slot];
        entry.held = false;
        match entry.next_run {
            Some(Run { dirty: true, priority, .. }) => self.join_line(slot, priority, now),
            _ => self.entries.remove_if_idle(slot),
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
        for slot in 0..self.entries.end() {
            self.entries[slot].next_run = None;
            self.entries.remove_if_idle(slot);
        }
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
        let (ticket, alarm) = self.waiters.park(waker, self.timers.next_due());
        (ticket, alarm.map(|at| self.clock.instant(at)))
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
        let held = (0..self.entries.end()).filter(|&slot| self.entries[slot].held).take(self.held);
        let ages = held.map(|slot| meter.age(slot, self.clock.read(now))).collect();
        Some(Reading { totals: meter.totals, depths: self.line.depths().collect(), ages })
    }

    /// Whether the next key might be one whose timer is due. If not, firing can wait, which saves reading the clock. A
    /// retry never waits, since the bucket counts from the moment that it is asked.
    #[inline]
    fn timer_may_overtake(&self) -> bool {
        let outranks_line = || self.line.highest().is_none_or(|priority| priority < self.highest_timed);
        !self.timers.schedule(Purpose::Retry).is_empty() || (!self.timers.is_empty() && outranks_line())
    }

    #[inline]
    fn fire_timers(&mut self, now: &mut Now) {
        if !self.timers.is_empty()
            && let Some(due) = self.timers.next_due()
            && due <= self.clock.read(now)
        {
            self.fire_timers_due(self.clock.read(now));
        }
    }

    #[inline(never)]
    fn fire_timers_due(&mut self, now: Nanos) {
        loop {
            let volley: ArrayVec<_, VOLLEY> = iter::from_fn(|| self.timers.pop_due(now)).take(VOLLEY).collect();
            self.entries.preload(volley.iter().map(|&(slot, _)| slot));
            for &(slot, due) in &volley {
                self.mark_dirty(slot, &mut due.into());
            }
            if !volley.is_full() {
                return;
            }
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
            meter.joined_line(slot, self.clock.read(now));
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
            keys: slots.filter_map(|slot| self.entries.key(slot).cloned()).collect(),
        }
    }

    pub(super) fn next_run(&mut self, digest: Digest, key: &K) -> Option<NextRun<C>> {
        self.fire_timers(&mut Now::default());
        let slot = self.entries.find(digest, key)?;
        let Entry { next_run: Some(run), held, .. } = &self.entries[slot] else { return None };
        let awaits = match self.timers.deadline(slot) {
            Some((at, Purpose::Retry)) => Awaits::Retry(self.clock.instant(at)),
            Some((at, Purpose::Delay)) => Awaits::Delay(self.clock.instant(at)),
            None if *held => Awaits::Release,
            None => Awaits::Worker { since: self.meter.as_ref().map(|meter| self.clock.instant(meter.since(slot))) },
        };
        Some(NextRun { cause: run.cause.clone(), priority: run.priority, awaits })
    }

    pub(super) fn keys_in(&self, slots: Range<Slot>) -> Option<Vec<K>> {
        let any_left = slots.start < self.entries.end();
        any_left.then(|| slots.filter_map(|slot| self.entries.key(slot).cloned()).collect())
    }
}

#[cfg(test)]
impl<K, C> State<K, C> {
    /// How many keys the queue remembers.
    pub(super) fn keys(&self) -> usize {
        self.entries.len()
    }
}
