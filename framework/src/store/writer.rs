use std::{fmt, sync::Arc};

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;

use super::{Entries, State, Store, Table};
use crate::object::{Entry, Object, ObjectKey};

/// Fills a [`Store`].
pub struct Writer<K> {
    store: Store<K>,
}

impl<K: Object> Writer<K> {
    /// Makes an empty store.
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

    /// The reading side.
    pub fn store(&self) -> Store<K> {
        self.store.clone()
    }

    /// Makes any number of changes that readers see all at once. `change` must not read through a [`Store`].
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

/// The changes of one [`Writer::write`].
pub struct Transaction<'a, K> {
    state: &'a mut State<K>,
}

impl<K: Object> Transaction<'_, K> {
    /// What is stored under a key, with this transaction's changes so far.
    pub fn get(&self, key: &ObjectKey) -> Option<&Entry<K>> {
        self.state.entries.get(key)
    }

    /// Adds or replaces an object, and returns the one before it.
    pub fn upsert(&mut self, key: ObjectKey, entry: Entry<K>) -> Option<Entry<K>> {
        let State { entries, undecodable, tables, .. } = &mut *self.state;
        let (slot, old) = entries.insert(key, entry);
        let new = entries.at(slot).and_then(|(_, entry)| entry.object());
        for table in tables {
            table.update(slot, old.as_ref().and_then(Entry::object), new);
        }
        if new.is_none() {
            undecodable.insert(slot);
        } else if let Some(Entry::Undecodable(_)) = old {
            undecodable.remove(&slot);
        }
        old
    }

    /// Removes an object, and returns it if there was one.
    pub fn remove(&mut self, key: &ObjectKey) -> Option<Entry<K>> {
        let (slot, old) = self.state.entries.remove(key)?;
        for table in &mut self.state.tables {
            table.update(slot, old.object(), None);
        }
        self.state.undecodable.remove(&slot);
        Some(old)
    }

    /// Makes room for this many more objects.
    pub(crate) fn reserve(&mut self, more: usize) {
        self.state.entries.reserve(more);
    }

    /// Records the server's version that the store now shows.
    pub fn set_resource_version(&mut self, version: impl Into<String>) {
        self.state.version = Some(version.into());
    }

    pub(crate) fn set_namespace_version(&mut self, namespace: &str, version: &str) {
        self.state.namespace_versions.insert(namespace.into(), version.into());
    }
}
