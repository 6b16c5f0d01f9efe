use crate::object::{Entry, ObjectKey};

/// One change to an object, with the object's state.
#[derive(Debug)]
pub enum Delta<K> {
    /// A watch reported that the object was created, or entered the watch's scope.
    Added(Entry<K>),
    /// A watch reported that the object changed.
    Updated(Entry<K>),
    /// A watch reported that the object was deleted, or left the watch's scope. This is its final state.
    Deleted(Entry<K>),
    /// The object was in a list. It may be new, changed or unchanged.
    Replaced(Entry<K>),
    /// The object was missing from a list, so its deletion was missed. This is the last known state, which may not be
    /// the final one. client-go calls this `DeletedFinalStateUnknown`.
    Tombstone(Entry<K>),
    /// A resync repeats the stored state. The object has not changed.
    Sync(Entry<K>),
}

impl<K> Delta<K> {
    /// Returns the state of the object that the delta carries.
    pub fn entry(&self) -> &Entry<K> {
        match self {
            Self::Added(entry)
            | Self::Updated(entry)
            | Self::Deleted(entry)
            | Self::Replaced(entry)
            | Self::Tombstone(entry)
            | Self::Sync(entry) => entry,
        }
    }

    /// Returns whether this is [`Deleted`](Self::Deleted) or [`Tombstone`](Self::Tombstone).
    pub fn is_deletion(&self) -> bool {
        matches!(self, Self::Deleted(_) | Self::Tombstone(_))
    }
}

/// The deltas of one key since the last pop. It is never empty, and iterates from the oldest to the newest.
///
/// Every delta is kept, except that two deletions in a row are merged into one.
#[derive(Debug)]
pub struct Deltas<K> {
    key: ObjectKey,
    // Apart from `newest`, so that the usual single delta allocates nothing.
    older: Vec<Delta<K>>,
    newest: Delta<K>,
}

impl<K> Deltas<K> {
    pub(super) fn new(key: ObjectKey, delta: Delta<K>) -> Self {
        Self { key, older: Vec::new(), newest: delta }
    }

    /// Returns the key of the object.
    pub fn key(&self) -> &ObjectKey {
        &self.key
    }

    /// Returns the most recent delta.
    pub fn newest(&self) -> &Delta<K> {
        &self.newest
    }

    /// Appends a delta, and says whether that made the list longer. Only two deletions in a row merge.
    pub(super) fn push(&mut self, delta: Delta<K>) -> bool {
        if !(self.newest.is_deletion() && delta.is_deletion()) {
            self.older.push(std::mem::replace(&mut self.newest, delta));
            return true;
        }
        // A deletion that was seen knows the final state, so it stays.
        if matches!(self.newest, Delta::Tombstone(_)) {
            self.newest = delta;
        }
        false
    }
}

impl<K> IntoIterator for Deltas<K> {
    type Item = Delta<K>;
    type IntoIter = std::iter::Chain<std::vec::IntoIter<Delta<K>>, std::iter::Once<Delta<K>>>;

    fn into_iter(self) -> Self::IntoIter {
        self.older.into_iter().chain(std::iter::once(self.newest))
    }
}

/// Everything that was queued when [`DeltaFifo::pop`](super::DeltaFifo::pop) was called.
///
/// Apply it to the store in one write, so that readers never see half of a list.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch<K> {
    /// The deltas of each key, in the order in which the keys first arrived.
    pub keys: Vec<Deltas<K>>,
    /// The newest resourceVersion, or `None` if none has arrived since the last pop. After a bookmark, a batch can have
    /// a resourceVersion and no keys.
    pub resource_version: Option<String>,
    /// Whether the batch contains the first list. This is true for exactly one batch.
    pub initial: bool,
    /// The reflector's number for the latest list that the batch holds.
    pub(crate) list: Option<u64>,
}
