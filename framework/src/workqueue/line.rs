//! The keys that a worker may take now: highest priority first, then first come, first served.

use std::collections::BTreeMap;
use std::collections::btree_map::{Entry, OccupiedEntry};

use super::Slot;

/// One doubly linked list of slots per priority, so that a key whose priority rises can leave from the middle.
#[derive(Default)]
pub(super) struct Line {
    /// No level is empty, unless it is the only one. Keeping that one saves rebuilding it for each key of a queue whose
    /// workers keep up.
    levels: BTreeMap<i32, Level>,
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

    /// The number of keys at each priority.
    pub(super) fn depths(&self) -> impl Iterator<Item = (i32, usize)> {
        self.levels.iter().map(|(&priority, level)| (priority, level.len))
    }

    /// The slots, in the order of their turns.
    pub(super) fn iter(&self) -> impl Iterator<Item = Slot> {
        let from =
            |first| std::iter::successors(Some(first), |&slot| self.links.get(slot).map(|link: &Link| link.next));
        self.levels.values().rev().flat_map(move |level| from(level.first).take(level.len))
    }

    /// Puts a slot that is not in line at the back of its level.
    #[inline]
    pub(super) fn push(&mut self, slot: Slot, priority: i32) {
        if self.links.len() <= slot {
            self.links.resize(slot + 1, Link::default());
        }
        let level = match self.levels.get_mut(&priority) {
            Some(level) => level,
            None => {
                if self.len == 0 {
                    self.levels.pop_first();
                }
                self.levels.entry(priority).or_default()
            }
        };
        if level.len == 0 {
            level.first = slot;
        } else {
            self.links[level.last].next = slot;
            self.links[slot].previous = level.last;
        }
        level.last = slot;
        level.len += 1;
        self.len += 1;
    }

    /// Takes the slot whose turn it is.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<Slot> {
        self.len = self.len.checked_sub(1)?;
        let level = self.levels.last_entry()?;
        let slot = level.get().first;
        unlink(level, &mut self.links, slot, self.len);
        Some(slot)
    }

    /// Takes out a slot that is in line at `priority`.
    pub(super) fn remove(&mut self, slot: Slot, priority: i32) {
        if let Entry::Occupied(level) = self.levels.entry(priority) {
            self.len -= 1;
            unlink(level, &mut self.links, slot, self.len);
        }
    }
}

#[inline]
fn unlink(mut entry: OccupiedEntry<'_, i32, Level>, links: &mut [Link], slot: Slot, left_in_line: usize) {
    let Link { previous, next } = links[slot];
    let level = entry.get_mut();
    if slot == level.first {
        level.first = next;
    } else if slot == level.last {
        level.last = previous;
    } else {
        links[previous].next = next;
        links[next].previous = previous;
    }
    level.len -= 1;
    if level.len == 0 && left_in_line > 0 {
        entry.remove();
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
