//! Slots in the order of their deadlines.

use std::collections::{BTreeMap, VecDeque};

use super::Slot;

/// One timer: its deadline, its number and its slot, from the high bits to the low. So one comparison orders two
/// timers, and four fit a cache line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Timer(u128);

impl Timer {
    const NONE: Self = Self(u128::MAX);

    #[inline]
    pub(super) fn new(at: u64, number: u32, slot: Slot) -> Self {
        let slot = u32::try_from(slot).expect("a queue holds fewer than 2^32 keys");
        Self(u128::from(at) << 64 | u128::from(number) << 32 | u128::from(slot))
    }

    #[inline]
    pub(super) fn at(self) -> u64 {
        (self.0 >> 64) as u64
    }

    /// Its deadline, in steps of about a millisecond.
    #[inline]
    fn tick(self) -> u64 {
        self.at() >> 20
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

/// At most one live timer per slot.
///
/// Only the earliest timers are kept in order, and are few enough for the processor's cache. The rest wait
/// unsorted, by millisecond. Taking one from the middle would need a search, so a cancelled timer stays for a
/// while. But it is never on top, and the cancelled never outnumber the live.
#[derive(Default)]
pub(super) struct Schedule {
    /// The timers of the earliest tick, in order. It is empty only if `later` is.
    soon: VecDeque<Timer>,
    later: BTreeMap<u64, Vec<Timer>>,
    earliest: u64,
    /// The live timers, or `Timer::NONE`.
    by_slot: Vec<Timer>,
    live: usize,
    cancelled: usize,
}

impl Schedule {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.live == 0
    }

    pub(super) fn len(&self) -> usize {
        self.live
    }

    /// The first slot, and others that are near the front. Finding exactly the next ones could mean reading all.
    pub(super) fn front(&self, limit: usize) -> impl Iterator<Item = Slot> {
        let near = self.soon.iter().chain(self.later.values().flatten()).take(1024).copied();
        let mut live: Vec<_> = near.filter(|timer| self.by_slot[timer.slot()] == *timer).collect();
        live.sort_unstable();
        live.into_iter().take(limit).map(Timer::slot)
    }

    #[inline]
    pub(super) fn first(&self) -> Option<Timer> {
        self.soon.front().copied()
    }

    #[inline]
    pub(super) fn of(&self, slot: Slot) -> Option<Timer> {
        self.by_slot.get(slot).copied().filter(|timer| *timer != Timer::NONE)
    }

    #[inline]
    pub(super) fn set(&mut self, timer: Timer) {
        let slot = timer.slot();
        self.remove(slot);
        if self.by_slot.len() <= slot {
            self.by_slot.resize(slot + 1, Timer::NONE);
        }
        self.by_slot[slot] = timer;
        self.live += 1;
        if self.soon.is_empty() {
            self.earliest = timer.tick();
        } else if timer.tick() < self.earliest {
            self.later.insert(self.earliest, std::mem::take(&mut self.soon).into());
            self.earliest = timer.tick();
        }
        if timer.tick() == self.earliest {
            self.soon.insert(self.soon.partition_point(|&other| other < timer), timer);
        } else {
            self.later.entry(timer.tick()).or_default().push(timer);
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, slot: Slot) {
        // The first timer is the one that fires, and it is known without a look at `by_slot`, which would miss the cache.
        let is_first = self.first().is_some_and(|first| first.slot() == slot);
        if is_first || self.of(slot).is_some() {
            self.by_slot[slot] = Timer::NONE;
            self.live -= 1;
            if is_first {
                self.soon.pop_front();
            } else {
                self.cancelled += 1;
            }
            self.tidy();
        }
    }

    fn tidy(&mut self) {
        let is_live = |&timer: &Timer| self.by_slot[timer.slot()] == timer;
        if self.cancelled > self.live {
            self.soon.retain(is_live);
            self.later.values_mut().for_each(|timers| timers.retain(is_live));
            self.later.retain(|_, timers| !timers.is_empty());
            self.cancelled = 0;
        }
        loop {
            match self.soon.front() {
                Some(first) if self.cancelled == 0 || is_live(first) => return,
                Some(_) => {
                    self.soon.pop_front();
                    self.cancelled -= 1;
                }
                None => {
                    let Some((tick, mut timers)) = self.later.pop_first() else { return };
                    timers.sort_unstable();
                    (self.earliest, self.soon) = (tick, timers.into());
                }
            }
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
            schedule.set(Timer::new(u64::from(5000 - number) << (number % 30), number, 1));
            assert!(
                schedule.soon.len() + schedule.later.values().map(|timers| timers.len().max(1)).sum::<usize>() <= 4
            );
        }
        schedule.remove(1);
        schedule.remove(0);
        assert!(schedule.soon.is_empty() && schedule.later.is_empty());
    }

    #[test]
    fn first_is_always_the_earliest_live_timer() {
        let (mut rng, mut schedule, mut model) = (fastrand::Rng::with_seed(1), Schedule::default(), BTreeMap::new());
        for number in 0..20_000 {
            let (step, any) = (rng.u8(..4), rng.usize(..40));
            let slot = schedule.first().filter(|_| step == 0).map_or(any, Timer::slot);
            if step < 2 {
                schedule.remove(slot);
                model.remove(&slot);
            } else {
                let timer = Timer::new(rng.u64(..8 << 20), number, slot);
                schedule.set(timer);
                model.insert(slot, timer);
            }
            assert!(schedule.first() == model.values().min().copied(), "step {number}");
        }
    }
}
