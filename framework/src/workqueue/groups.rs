//! How many workers each group may hold.

use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

/// A reconcile that takes longer, or fails, marks its group as troubled.
const SLOW: Duration = Duration::from_secs(1);
/// How long the mark lasts. One quick success must not end it, since the group's other keys may still hang.
const RECOVERY: Duration = Duration::from_secs(30);

/// A function that returns the group of a key, such as its namespace. See [Fairness](super#fairness).
///
/// It must always return the same group for the same key. It runs under the queue's lock, so it must not call the
/// queue.
///
/// The keys for which it returns `None` take their turns as one group, but may occupy any number of workers.
pub type GroupBy<K> = fn(&K) -> Option<&str>;

/// The hash of a group's name, which saves storing the name. Two groups with one hash would merely share their turns.
pub(super) type GroupId = Option<NonZeroU64>;

pub(super) struct Groups<K> {
    group_by: Option<GroupBy<K>>,
    workers: usize,
    /// A group is here only while one of its keys has an entry.
    pub(super) known: HashMap<NonZeroU64, Group>,
    /// The keys that are processing, in all groups or in none.
    pub(super) processing: usize,
    /// Those of them whose group is troubled.
    troubled_processing: usize,
}

#[derive(Default)]
pub(super) struct Group {
    keys: usize,
    pub(super) processing: usize,
    /// The first quick success after this time ends the mark.
    pub(super) troubled_until: Option<Instant>,
}

impl<K> Groups<K> {
    pub(super) fn new(group_by: Option<GroupBy<K>>, workers: usize) -> Self {
        Self { group_by, workers, known: HashMap::default(), processing: 0, troubled_processing: 0 }
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.group_by.is_some()
    }

    pub(super) fn name_of<'a>(&self, key: &'a K) -> Option<&'a str> {
        self.group_by?(key)
    }

    /// Counts a key that has got an entry.
    pub(super) fn join(&mut self, key: &K) -> GroupId {
        let id = NonZeroU64::new(self.known.hasher().hash_one(self.group_by?(key)?))?;
        self.known.entry(id).or_default().keys += 1;
        Some(id)
    }

    pub(super) fn leave(&mut self, id: GroupId) {
        let Some((id, group)) = id.and_then(|id| Some((id, self.known.get_mut(&id)?))) else { return };
        group.keys -= 1;
        if group.keys == 0 {
            self.known.remove(&id);
        }
    }

    /// Whether the group may have one more worker, even if others want it too.
    pub(super) fn is_within_share(&self, id: GroupId) -> bool {
        self.may_start(id, (self.workers / 2).max(1))
    }

    /// Whether the group may have one more worker that nobody else wants.
    pub(super) fn may_take_idle_worker(&self, id: GroupId) -> bool {
        self.may_start(id, self.all_but_one())
    }

    fn may_start(&self, id: GroupId, limit_if_troubled: usize) -> bool {
        let Some(group) = id.and_then(|id| self.known.get(&id)) else { return true };
        group.processing < self.all_but_one()
            && (group.troubled_until.is_none() || self.troubled_processing < limit_if_troubled)
    }

    /// A reconcile cannot be interrupted, so one worker is kept free for whoever comes next. That would cost a pool
    /// of one or two workers too much.
    fn all_but_one(&self) -> usize {
        if self.workers > 2 { self.workers - 1 } else { usize::MAX }
    }

    pub(super) fn start(&mut self, id: GroupId) {
        self.processing += 1;
        let Some(group) = id.and_then(|id| self.known.get_mut(&id)) else { return };
        group.processing += 1;
        self.troubled_processing += usize::from(group.troubled_until.is_some());
    }

    pub(super) fn finish(&mut self, id: GroupId, took: Duration, has_failed: bool) {
        self.processing -= 1;
        let Some(group) = id.and_then(|id| self.known.get_mut(&id)) else { return };
        if group.troubled_until.is_some() {
            self.troubled_processing -= group.processing;
        }
        group.processing -= 1;
        group.troubled_until = match has_failed || took > SLOW {
            true => Some(Instant::now() + RECOVERY),
            false => group.troubled_until.filter(|until| Instant::now() < *until),
        };
        if group.troubled_until.is_some() {
            self.troubled_processing += group.processing;
        }
    }
}
