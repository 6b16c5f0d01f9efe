//! One first-in, first-out lane for each group. The groups take turns.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::entries::Slot;
use super::groups::GroupId;

/// Numbers the keys in the order of their arrival, so that one can be found again in its lane.
pub(super) type Position = u64;

#[derive(Default)]
pub(super) struct RoundRobin {
    /// Each group that has a lane, once. The first has the next turn.
    turns: VecDeque<GroupId>,
    /// None of these is empty.
    lanes: HashMap<GroupId, VecDeque<(Position, Slot)>>,
    arrivals: Position,
    len: usize,
}

impl RoundRobin {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn push(&mut self, group: GroupId, slot: Slot) -> Position {
        self.arrivals += 1;
        self.len += 1;
        let lane = self.lanes.entry(group).or_insert_with(|| {
            self.turns.push_back(group);
            VecDeque::new()
        });
        lane.push_back((self.arrivals, slot));
        self.arrivals
    }

    /// Takes the first key of the first group that `may_go`. That group then goes to the back.
    pub(super) fn pop(&mut self, may_go: impl Fn(GroupId) -> bool) -> Option<Slot> {
        let turn = self.turns.iter().position(|group| may_go(*group))?;
        let group = self.turns.remove(turn)?;
        let lane = self.lanes.get_mut(&group)?;
        let (_, slot) = lane.pop_front()?;
        self.len -= 1;
        if lane.is_empty() {
            self.lanes.remove(&group);
        } else {
            self.turns.push_back(group);
        }
        Some(slot)
    }

    pub(super) fn remove(&mut self, group: GroupId, position: Position) {
        let Some(lane) = self.lanes.get_mut(&group) else { return };
        if let Ok(index) = lane.binary_search_by_key(&position, |(position, _)| *position) {
            lane.remove(index);
            self.len -= 1;
        }
        if lane.is_empty() {
            self.lanes.remove(&group);
            self.turns.retain(|other| *other != group);
        }
    }

    /// Each group's number of keys, and the first of them.
    pub(super) fn lanes(&self) -> impl Iterator<Item = (GroupId, usize, Slot)> {
        self.lanes.iter().filter_map(|(group, lane)| Some((*group, lane.len(), lane.front()?.1)))
    }

    /// The keys, group by group.
    pub(super) fn iter(&self) -> impl Iterator<Item = Slot> {
        self.turns.iter().flat_map(|group| &self.lanes[group]).map(|(_, slot)| *slot)
    }
}
