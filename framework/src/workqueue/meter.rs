//! A queue's statistics: plain numbers under its lock, which cost no atomic operation and no label lookup.

use std::time::Duration;

use super::Slot;
use super::clock::Nanos;

/// The histograms' upper bounds in nanoseconds: the powers of ten from 10 ns to 1000 s.
pub(super) const BOUNDS: [u64; 12] = {
    let mut bounds = [10; 12];
    let mut i = 1;
    while i < bounds.len() {
        bounds[i] = bounds[i - 1] * 10;
        i += 1;
    }
    bounds
};

#[derive(Clone, Copy, Default)]
pub(super) struct Histogram {
    /// Not cumulative. The last counts what exceeds every bound.
    pub(super) counts: [u64; BOUNDS.len() + 1],
    pub(super) sum: Duration,
}

impl Histogram {
    fn observe(&mut self, time: Duration) {
        let nanos = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        self.counts[BOUNDS.iter().take_while(|&&bound| bound < nanos).count()] += 1;
        self.sum = self.sum.saturating_add(time);
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) adds: u64,
    pub(super) retries: u64,
    pub(super) time_in_line: Histogram,
    pub(super) time_held: Histogram,
}

/// What one scrape sees of one queue.
pub(super) struct Reading {
    pub(super) totals: Totals,
    /// Keys in line, by priority.
    pub(super) depths: Vec<(i32, usize)>,
    /// How long each held key has been held.
    pub(super) ages: Vec<Duration>,
}

#[derive(Default)]
pub(super) struct Meter {
    pub(super) totals: Totals,
    /// By slot: when the key joined the line, or, if it is held, when it left it.
    since: Vec<Nanos>,
}

impl Meter {
    pub(super) fn joined_line(&mut self, slot: Slot, at: Nanos) {
        if self.since.len() <= slot {
            self.since.resize(slot + 1, at);
        }
        self.since[slot] = at;
    }

    pub(super) fn taken(&mut self, slot: Slot, now: Nanos) {
        self.totals.time_in_line.observe(self.age(slot, now));
        self.since[slot] = now;
    }

    pub(super) fn done(&mut self, slot: Slot, now: Nanos) {
        self.totals.time_held.observe(self.age(slot, now));
    }

    pub(super) fn since(&self, slot: Slot) -> Nanos {
        self.since[slot]
    }

    pub(super) fn age(&self, slot: Slot, now: Nanos) -> Duration {
        Duration::from_nanos(now.saturating_sub(self.since[slot]))
    }
}
