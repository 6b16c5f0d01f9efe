//! The keys that wait for a deadline, and the retries that then wait for a permit.

use std::collections::BTreeMap;

use tokio::time::Instant;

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
    next_permit: Option<Instant>,
    /// How many timers were ever armed, which orders those with the same deadline.
    armed: u64,
}

impl Timers {
    pub(super) fn new(bucket: Option<TokenBucket>) -> Self {
        Self { delays: Schedule::default(), retries: Schedule::default(), bucket, next_permit: None, armed: 0 }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.delays.order.is_empty() && self.retries.order.is_empty()
    }

    /// Sets the slot's timer, unless it has an earlier one. Returns whether `at` beats every deadline that it had.
    pub(super) fn arm(&mut self, slot: Slot, at: Instant, purpose: Purpose) -> bool {
        self.armed += 1;
        let due = Due { at, number: self.armed };
        let (own, other) = match purpose {
            Purpose::Delay => (&mut self.delays, &self.retries),
            Purpose::Retry => (&mut self.retries, &self.delays),
        };
        if own.due(slot).is_some_and(|old| old < due) {
            return false;
        }
        own.set(slot, due);
        other.due(slot).is_none_or(|old| due < old)
    }

    pub(super) fn cancel(&mut self, slot: Slot) {
        self.delays.remove(slot);
        self.retries.remove(slot);
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(None);
    }

    /// The earliest time at which a timer might fire.
    pub(super) fn next_due(&self) -> Option<Instant> {
        self.next().map(|(due, ..)| due.at)
    }

    /// Takes the next slot whose wait is over, with the time at which it ended.
    pub(super) fn pop_due(&mut self, now: Instant) -> Option<(Slot, Instant)> {
        loop {
            let (due, slot, purpose) = self.next().filter(|(due, ..)| due.at <= now)?;
            if let (Purpose::Retry, Some(bucket)) = (purpose, &self.bucket)
                && let Err(wait) = bucket.try_take()
            {
                self.next_permit = Some(now + wait);
                continue;
            }
            self.cancel(slot);
            return Some((slot, due.at));
        }
    }

    fn next(&self) -> Option<(Due, Slot, Purpose)> {
        let delay = self.delays.first().map(|(due, slot)| (due, slot, Purpose::Delay));
        let retry = self.retries.first().map(|(due, slot)| {
            let at = self.next_permit.map_or(due.at, |permit| permit.max(due.at));
            (Due { at, ..due }, slot, Purpose::Retry)
        });
        match (delay, retry) {
            (Some(delay), Some(retry)) => Some(if delay.0 < retry.0 { delay } else { retry }),
            _ => delay.or(retry),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Due {
    at: Instant,
    number: u64,
}

/// Slots by deadline. Unlike a heap, a tree lets a cancelled timer go at once, so they cannot pile up.
#[derive(Default)]
struct Schedule {
    order: BTreeMap<Due, Slot>,
    /// The inverse of `order`.
    by_slot: Vec<Option<Due>>,
}

impl Schedule {
    fn first(&self) -> Option<(Due, Slot)> {
        self.order.first_key_value().map(|(&due, &slot)| (due, slot))
    }

    fn due(&self, slot: Slot) -> Option<Due> {
        *self.by_slot.get(slot)?
    }

    fn set(&mut self, slot: Slot, due: Due) {
        self.remove(slot);
        if self.by_slot.len() <= slot {
            self.by_slot.resize(slot + 1, None);
        }
        self.by_slot[slot] = Some(due);
        self.order.insert(due, slot);
    }

    fn remove(&mut self, slot: Slot) {
        let Some(due) = self.by_slot.get_mut(slot).and_then(Option::take) else { return };
        // A timer that fires is the first, which needs no search.
        if let Some(first) = self.order.first_entry().filter(|first| *first.key() == due) {
            first.remove();
        } else {
            self.order.remove(&due);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn replaced_and_cancelled_timers_do_not_pile_up() {
        let mut timers = Timers::new(None);
        let now = Instant::now();
        for seconds in (1..100).rev() {
            timers.arm(7, now + Duration::from_secs(seconds), Purpose::Delay);
            timers.arm(7, now + Duration::from_secs(seconds), Purpose::Retry);
        }
        assert_eq!((timers.delays.order.len(), timers.retries.order.len()), (1, 1));
        timers.cancel(7);
        assert!(timers.is_empty());
    }
}
