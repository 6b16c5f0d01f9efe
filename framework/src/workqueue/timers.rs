//! The keys that wait for a deadline, and the retries that then wait for a permit.

use super::clock::{Nanos, after};
use super::schedule::{Schedule, Timer};
use super::{Slot, TokenBucket};

/// What a timer is for.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Delay,
    Retry,
}

/// Delays and retries are kept apart, because the bucket may hold up only retries. A key can be in both schedules; the
/// first to fire cancels the other, so it acts as one timer.
pub(super) struct Timers {
    delays: Schedule,
    /// A due retry stays here until it has a permit. So retries get permits in order, and a cancelled one uses none.
    retries: Schedule,
    bucket: Option<TokenBucket>,
    /// When the bucket, at its last refusal, said that it would have a permit.
    next_permit: Nanos,
    /// Numbers the timers, which orders those with the same deadline. It may wrap, since nothing else depends on it.
    armed: u32,
}

impl Timers {
    pub(super) fn new(bucket: Option<TokenBucket>) -> Self {
        let (delays, retries) = Default::default();
        Self { delays, retries, bucket, next_permit: 0, armed: 0 }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.delays.is_empty() && self.retries.is_empty()
    }

    /// Sets the slot's timer, unless it has an earlier one. Returns whether `at` beats every deadline that it had.
    #[inline]
    pub(super) fn arm(&mut self, slot: Slot, at: Nanos, purpose: Purpose) -> bool {
        self.armed = self.armed.wrapping_add(1);
        let timer = Timer::new(at, self.armed, slot);
        let (own, other) = match purpose {
            Purpose::Delay => (&mut self.delays, &self.retries),
            Purpose::Retry => (&mut self.retries, &self.delays),
        };
        if own.of(slot).is_some_and(|old| old < timer) {
            return false;
        }
        own.set(timer);
        other.of(slot).is_none_or(|old| timer < old)
    }

    #[inline]
    pub(super) fn cancel(&mut self, slot: Slot) {
        self.delays.remove(slot);
        self.retries.remove(slot);
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(None);
    }

    /// The earliest time at which a timer might fire.
    #[inline]
    pub(super) fn next_due(&self) -> Option<Nanos> {
        self.next().map(|(timer, _)| timer.at())
    }

    #[inline]
    pub(super) fn schedule(&self, purpose: Purpose) -> &Schedule {
        match purpose {
            Purpose::Delay => &self.delays,
            Purpose::Retry => &self.retries,
        }
    }

    /// The slot's earliest deadline.
    pub(super) fn deadline(&self, slot: Slot) -> Option<(Nanos, Purpose)> {
        let of = |purpose| Some((self.schedule(purpose).of(slot)?.at(), purpose));
        [Purpose::Retry, Purpose::Delay].into_iter().filter_map(of).min_by_key(|(at, _)| *at)
    }

    /// Takes the next slot whose wait is over, with the time at which it ended.
    #[inline]
    pub(super) fn pop_due(&mut self, now: Nanos) -> Option<(Slot, Nanos)> {
        loop {
            let (timer, purpose) = self.next().filter(|(timer, _)| timer.at() <= now)?;
            if let (Purpose::Retry, Some(bucket)) = (purpose, &self.bucket)
                && let Err(wait) = bucket.try_take()
            {
                self.next_permit = after(now, wait);
                continue;
            }
            self.cancel(timer.slot());
            return Some((timer.slot(), timer.at()));
        }
    }

    #[inline]
    fn next(&self) -> Option<(Timer, Purpose)> {
        let delay = self.delays.first().map(|timer| (timer, Purpose::Delay));
        let retry = self.retries.first().map(|timer| (timer.not_before(self.next_permit), Purpose::Retry));
        match (delay, retry) {
            (Some(delay), Some(retry)) => Some(if delay.0 < retry.0 { delay } else { retry }),
            _ => delay.or(retry),
        }
    }
}
