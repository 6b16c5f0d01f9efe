//! The keys that a worker may take now: highest priority first, then first come, first served.

use std::collections::BTreeMap;
use std::{iter, mem};

use super::Slot;

/// One doubly linked list of slots per priority, so that a key whose priority rises can leave from the middle.
#[derive(Default)]
pub(super) struct Line {
    /// The highest priority, whose level is `top`. Most adds and all takes go there, and need no search.
    highest: i32,
    /// It is empty only if `lower` is.
    top: Level,
    /// None of these is empty.
    lower: BTreeMap<i32, Level>,
    /// By slot. A link means nothing while its slot is not in line.
    links: Vec<Link>,
    len: usize,
}

/// `first` and `last` mean nothing while `len` is 0.
#[derive(Default)]
struct Level {
    first: Slot,
    last: Slot,
    len: usize,
}

/// `previous` means nothing in a level's first slot, nor `next` in its last.
#[derive(Clone, Copy, Default)]
struct Link {
    previous: Slot,
    next: Slot,
}

impl Line {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The slot whose turn it is.
    #[inline]
    pub(super) fn first(&self) -> Option<Slot> {
        (self.len > 0).then_some(self.top.first)
    }

    /// The priority of the slot whose turn it is.
    #[inline]
    pub(super) fn highest(&self) -> Option<i32> {
        (self.len > 0).then_some(self.highest)
    }

    /// The number of keys at each priority.
    pub(super) fn depths(&self) -> impl Iterator<Item = (i32, usize)> {
        self.levels().map(|(&priority, level)| (priority, level.len))
    }

    /// The slots, in the order of their turns.
    pub(super) fn iter(&self) -> impl Iterator<Item = Slot> {
        let from = |first| iter::successors(Some(first), |&slot| self.links.get(slot).map(|link: &Link| link.next));
        self.levels().rev().flat_map(move |(_, level)| from(level.first).take(level.len))
    }

    /// Puts a slot that is not in line at the back of its level.
    #[inline]
    pub(super) fn push(&mut self, slot: Slot, priority: i32) {
        if priority == self.highest && slot < self.links.len() {
            self.top.push(slot, &mut self.links);
        } else {
            self.push_anywhere(slot, priority);
        }
        self.len += 1;
    }

    fn push_anywhere(&mut self, slot: Slot, priority: i32) {
        if self.links.len() <= slot {
            self.links.resize(slot + 1, Link::default());
        }
        if self.len == 0 {
            self.highest = priority;
        } else if priority > self.highest {
            self.lower.insert(mem::replace(&mut self.highest, priority), mem::take(&mut self.top));
        }
        let level = if priority == self.highest { &mut self.top } else { self.lower.entry(priority).or_default() };
        level.push(slot, &mut self.links);
    }

    /// Takes the slot whose turn it is.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<Slot> {
        self.len = self.len.checked_sub(1)?;
        let slot = self.top.first;
        self.top.first = self.links[slot].next;
        self.top.len -= 1;
        self.refill_top();
        Some(slot)
    }

    /// Takes out a slot that is in line at `priority`.
    pub(super) fn remove(&mut self, slot: Slot, priority: i32) {
        self.len -= 1;
        if priority == self.highest {
            self.top.remove(slot, &mut self.links);
            self.refill_top();
        } else if let Some(level) = self.lower.get_mut(&priority) {
            level.remove(slot, &mut self.links);
            if level.len == 0 {
                self.lower.remove(&priority);
            }
        }
    }

    #[inline]
    fn refill_top(&mut self) {
        if self.top.len == 0
            && let Some(next) = self.lower.pop_last()
        {
            (self.highest, self.top) = next;
        }
    }

    /// From the lowest priority to the highest.
    fn levels(&self) -> impl DoubleEndedIterator<Item = (&i32, &Level)> {
        self.lower.iter().chain([(&self.highest, &self.top)])
    }
}

impl Level {
    #[inline]
    fn push(&mut self, slot: Slot, links: &mut [Link]) {
        if self.len == 0 {
            self.first = slot;
        } else {
            links[self.last].next = slot;
            links[slot].previous = self.last;
        }
        self.last = slot;
        self.len += 1;
    }

    fn remove(&mut self, slot: Slot, links: &mut [Link]) {
        let Link { previous, next } = links[slot];
        if slot == self.first {
            self.first = next;
        } else if slot == self.last {
            self.last = previous;
        } else {
            links[previous].next = next;
            links[next].previous = previous;
        }
        self.len -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unused_priorities_leave_no_levels_behind() {
        let mut line = Line::default();
        for priority in 0..100 {
            line.push(0, priority);
            assert_eq!(line.pop(), Some(0));
        }
        line.push(1, -1);
        for priority in 0..100 {
            line.push(0, priority);
            line.remove(0, priority);
        }
        assert_eq!(line.depths().collect::<Vec<_>>(), [(-1, 1)]);
    }
}
