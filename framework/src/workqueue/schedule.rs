//! Slots in the order of their deadlines.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use super::Slot;

/// A deadline in the high half and the timer's number in the low half, so that one comparison orders two timers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Due(u128);

impl Due {
    #[inline]
    pub(super) fn new(at: u64, number: u64) -> Self {
        Self(u128::from(at) << 64 | u128::from(number))
    }

    #[inline]
    pub(super) fn at(self) -> u64 {
        (self.0 >> 64) as u64
    }

    #[inline]
    pub(super) fn not_before(self, at: u64) -> Self {
        Self::new(self.at().max(at), self.0 as u64)
    }
}

/// A heap with at most one live timer per slot.
///
/// A heap cannot give up an element from its middle, so a cancelled timer stays in it for a while. But it is never on
/// top, and the cancelled never outnumber the live.
#[derive(Default)]
pub(super) struct Schedule {
    heap: BinaryHeap<Reverse<Timer>>,
    /// The live timers.
    by_slot: Vec<Option<Due>>,
    live: usize,
}

impl Schedule {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.live == 0
    }

    #[inline]
    pub(super) fn first(&self) -> Option<(Due, Slot)> {
        self.heap.peek().map(|Reverse(timer)| (timer.due, timer.slot))
    }

    #[inline]
    pub(super) fn due(&self, slot: Slot) -> Option<Due> {
        *self.by_slot.get(slot)?
    }

    #[inline]
    pub(super) fn set(&mut self, slot: Slot, due: Due) {
        self.remove(slot);
        if self.by_slot.len() <= slot {
            self.by_slot.resize(slot + 1, None);
        }
        self.by_slot[slot] = Some(due);
        self.live += 1;
        self.heap.push(Reverse(Timer { due, slot }));
    }

    #[inline]
    pub(super) fn remove(&mut self, slot: Slot) {
        if self.by_slot.get_mut(slot).and_then(Option::take).is_some() {
            self.live -= 1;
            self.discard_cancelled();
        }
    }

    fn discard_cancelled(&mut self) {
        let is_live = |Reverse(timer): &Reverse<Timer>| self.by_slot[timer.slot] == Some(timer.due);
        if self.heap.len() > 2 * self.live {
            self.heap.retain(is_live);
        }
        while self.heap.len() > self.live && !self.heap.peek().is_some_and(is_live) {
            self.heap.pop();
        }
    }
}

/// Ordered by `due` alone, which no two timers share.
#[derive(PartialEq, Eq)]
struct Timer {
    due: Due,
    slot: Slot,
}

impl Ord for Timer {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.due.cmp(&other.due)
    }
}

impl PartialOrd for Timer {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaced_and_cancelled_timers_do_not_pile_up() {
        let mut schedule = Schedule::default();
        schedule.set(0, Due::new(0, 0));
        for number in 1..1000 {
            schedule.set(1, Due::new(5000 - number, number));
            assert!(schedule.heap.len() <= 4);
        }
        schedule.remove(1);
        schedule.remove(0);
        assert!(schedule.heap.is_empty());
    }
}
