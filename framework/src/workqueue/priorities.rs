//! The order of the queued keys: the highest priority goes first, but the lower ones age, so that they cannot starve.

use std::collections::BTreeMap;

use super::entries::Slot;
use super::groups::GroupId;
use super::round_robin::{Position, RoundRobin};

/// How many turns in a row may go past a lower priority.
const PATIENCE: u32 = 7;

#[derive(Default)]
pub(super) struct Priorities {
    /// None of these is empty.
    levels: BTreeMap<i32, RoundRobin>,
    /// For how many turns a lower priority has been passed over.
    age: u32,
    /// The priority that last had a turn for its age. The one below it is next.
    last_aged: Option<i32>,
}

impl Priorities {
    pub(super) fn is_empty(&self) -> bool {
        self.levels.is_empty()
    }

    pub(super) fn push(&mut self, priority: i32, group: GroupId, slot: Slot) -> Position {
        self.levels.entry(priority).or_default().push(group, slot)
    }

    /// Takes the key whose turn it is, among the groups that `may_go`.
    pub(super) fn pop(&mut self, may_go: impl Fn(GroupId) -> bool) -> Option<Slot> {
        if self.age >= PATIENCE
            && let Some((priority, slot)) = self.pop_aged(&may_go)
        {
            (self.age, self.last_aged) = (0, Some(priority));
            return Some(slot);
        }
        let (priority, slot) = self.pop_highest(i32::MAX, &may_go)?;
        let has_passed_over = self.levels.first_key_value().is_some_and(|(lowest, _)| *lowest < priority);
        self.age = if has_passed_over { self.age.saturating_add(1) } else { 0 };
        Some(slot)
    }

    /// Goes down through the priorities below the highest, one at each call, and then starts again.
    fn pop_aged(&mut self, may_go: &impl Fn(GroupId) -> bool) -> Option<(i32, Slot)> {
        let below_highest = self.levels.last_key_value()?.0.checked_sub(1)?;
        let below_last = self.last_aged.and_then(|last| last.checked_sub(1));
        let further_down = below_last.and_then(|limit| self.pop_highest(limit.min(below_highest), may_go));
        further_down.or_else(|| self.pop_highest(below_highest, may_go))
    }

    fn pop_highest(&mut self, limit: i32, may_go: &impl Fn(GroupId) -> bool) -> Option<(i32, Slot)> {
        let mut levels = self.levels.range_mut(..=limit).rev();
        let (priority, slot, left) =
            levels.find_map(|(priority, level)| Some((*priority, level.pop(may_go)?, level.len())))?;
        if left == 0 {
            self.levels.remove(&priority);
        }
        Some((priority, slot))
    }

    pub(super) fn remove(&mut self, priority: i32, group: GroupId, position: Position) {
        let Some(level) = self.levels.get_mut(&priority) else { return };
        level.remove(group, position);
        if level.len() == 0 {
            self.levels.remove(&priority);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.levels.values().map(RoundRobin::len).sum()
    }

    /// The number of keys at each priority.
    pub(super) fn depths(&self) -> impl Iterator<Item = (i32, usize)> {
        self.levels.iter().map(|(priority, level)| (*priority, level.len()))
    }

    /// The [lanes](RoundRobin::lanes) of all priorities, so a group can come more than once.
    pub(super) fn lanes(&self) -> impl Iterator<Item = (GroupId, usize, Slot)> {
        self.levels.values().flat_map(RoundRobin::lanes)
    }

    /// The keys, from the highest priority down.
    pub(super) fn iter(&self) -> impl Iterator<Item = Slot> {
        self.levels.values().rev().flat_map(RoundRobin::iter)
    }
}
