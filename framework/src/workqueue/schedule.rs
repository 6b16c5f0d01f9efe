//! Slots in the order of their deadlines.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Slot;

/// One timer: its deadline, its number and its slot, from the high bits to the low. So one comparison orders two
/// timers, and four fit a cache line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Timer(u128);

impl Timer {
    #[inline]
    pub(super) fn new(at: u64, number: u32, slot: Slot) -> Self {
        let slot = u32::try_from(slot).expect("a queue holds fewer than 2^32 keys");
        Self(u128::from(at) << 64 | u128::from(number) << 32 | u128::from(slot))
    }

    #[inline]
    pub(super) fn at(self) -> u64 {
        (self.0 >> 64) as u64
    }

    #[inline]
    pub(super) fn slot(self) -> Slot {
        self.0 as u32 as Slot
    }

    #[inline]
    pub(super) fn not_before(self, at: u64) -> Self {
        Self::new(self.at().max(at), (self.0 >> 32) as u32, self.slot())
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
    by_slot: Vec<Option<Timer>>,
    live: usize,
}

impl Schedule {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.live == 0
    }

    #[inline]
    pub(super) fn first(&self) -> Option<Timer> {
        self.heap.peek().map(|&Reverse(timer)| timer)
    }

    #[inline]
    pub(super) fn of(&self, slot: Slot) -> Option<Timer> {
        *self.by_slot.get(slot)?
    }

    #[inline]
    pub(super) fn set(&mut self, timer: Timer) {
        let slot = timer.slot();
        self.remove(slot);
        if self.by_slot.len() <= slot {
            self.by_slot.resize(slot + 1, None);
        }
        self.by_slot[slot] = Some(timer);
        self.live += 1;
        self.heap.push(Reverse(timer));
    }

    #[inline]
    pub(super) fn remove(&mut self, slot: Slot) {
        if self.by_slot.get_mut(slot).and_then(Option::take).is_some() {
            self.live -= 1;
            self.discard_cancelled();
        }
    }

    fn discard_cancelled(&mut self) {
        let is_live = |&Reverse(timer): &Reverse<Timer>| self.by_slot[timer.slot()] == Some(timer);
        if self.heap.len() > 2 * self.live {
            self.heap.retain(is_live);
        }
        while self.heap.len() > self.live && !self.heap.peek().is_some_and(is_live) {
            self.heap.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaced_and_cancelled_timers_do_not_pile_up() {
        let mut schedule = Schedule::default();
        schedule.set(Timer::new(0, 0, 0));
        for number in 1..1000 {
            schedule.set(Timer::new((5000 - number).into(), number, 1));
            assert!(schedule.heap.len() <= 4);
        }
        schedule.remove(1);
        schedule.remove(0);
        assert!(schedule.heap.is_empty());
    }
}
