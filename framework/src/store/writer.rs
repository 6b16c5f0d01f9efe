use std::{fmt, sync::Arc};

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;

use super::{Change, Entries, Slot, State, Store, Table};
use crate::object::{Entry, Object, ObjectKey};

/// Write access to a [`Store`]. An informer has its own, so you need one only to fill a store by hand.
pub struct Writer<K> {
    store: Store<K>,
}

impl<K: Object> Writer<K> {
    /// Creates an empty store, which has only the index by namespace.
    pub fn new() -> Self {
        let state = State {
            entries: Entries::new(),
            undecodable: HashSet::default(),
            tables: vec![Table::by_namespace()],
            version: None,
            namespace_versions: HashMap::default(),
        };
        Self { store: Store { state: Arc::new(RwLock::new(state)) } }
    }

    /// Returns read access to the store. It sees all later writes.
    pub fn store(&self) -> Store<K> {
        self.store.clone()
    }

    /// Calls `change` with the store locked, and returns its result. Readers see all of its changes at once.
    ///
    /// `change` must read through the [`Transaction`]. Reading through a [`Store`] or an index would deadlock. There is
    /// no rollback: if `change` panics, the changes that it has made so far stay.
    pub fn write<T>(&self, change: impl FnOnce(&mut Transaction<'_, K>) -> T) -> T {
        change(&mut Transaction { state: &mut self.store.state.write() })
    }
}

impl<K: Object> Default for Writer<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Object> fmt::Debug for Writer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Writer").field(&self.store).finish()
    }
}

/// Exclusive access to a store during one [`Writer::write`].
pub struct Transaction<'a, K> {
    state: &'a mut State<K>,
}

impl<K: Object> Transaction<'_, K> {
    /// Returns the entry under `key`, including this transaction's changes so far, or `None` if there is none.
    pub fn get(&self, key: &ObjectKey) -> Option<&Entry<K>> {
        self.state.entries.get(key)
    }

    /// Inserts or replaces an object, and updates the indexes. Returns the previous entry, or `None` if the key is new.
    ///
    /// `key` must be the object's own key. Neither that nor the resourceVersion is checked.
    pub fn upsert(&mut self, key: ObjectKey, entry: Entry<K>) -> Option<Entry<K>> {
        let (changes, decodable) = (self.index_changes(&key, entry.object()), entry.object().is_some());
        let (slot, old) = self.state.entries.insert(key, entry);
        self.reindex(slot, changes);
        if !decodable {
            self.state.undecodable.insert(slot);
        } else if let Some(Entry::Undecodable(_)) = old {
            self.state.undecodable.remove(&slot);
        }
        old
    }

    /// Removes an object from the store and its indexes. Returns it, or `None` if it was not stored.
    pub fn remove(&mut self, key: &ObjectKey) -> Option<Entry<K>> {
        let changes = self.index_changes(key, None);
        let (slot, old) = self.state.entries.remove(key)?;
        self.reindex(slot, changes);
        self.state.undecodable.remove(&slot);
        Some(old)
    }

    /// Runs every index's function before anything is changed, so that a panic in one leaves the store whole.
    fn index_changes(&self, key: &ObjectKey, new: Option<&Arc<K>>) -> Vec<(usize, Change)> {
        let old = self.get(key).and_then(Entry::object);
        let tables = self.state.tables.iter().enumerate();
        tables.filter_map(|(at, table)| Some((at, table.change(old, new)?))).collect()
    }

    fn reindex(&mut self, slot: Slot, changes: Vec<(usize, Change)>) {
        for (at, change) in changes {
            self.state.tables[at].apply(slot, change);
        }
    }

    /// Makes room for this many more objects.
    pub(crate) fn reserve(&mut self, more: usize) {
        self.state.entries.reserve(more);
    }

    /// Records the server's version that the store now shows.
    pub(crate) fn set_resource_version(&mut self, version: impl Into<String>) {
        self.state.version = Some(version.into());
    }

    pub(crate) fn set_namespace_version(&mut self, namespace: &str, version: &str) {
        self.state.namespace_versions.insert(namespace.into(), version.into());
    }
}
