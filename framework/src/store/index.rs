use std::{fmt, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{NAMESPACE_INDEX, Slot, State, Store};
use crate::object::{Object, ObjectKey};

/// Looks up a store's objects by a computed value, such as a Pod's node. [`Store::add_index`] creates one.
///
/// The index is updated together with the store, and clones share it. Results are in no particular order, and are empty
/// if no object has the value. Undecodable objects are in no index.
pub struct Index<K> {
    store: Store<K>,
    position: usize,
}

impl<K: Object> Index<K> {
    pub(super) fn new(store: &Store<K>, position: usize) -> Self {
        Self { store: store.clone(), position }
    }

    /// Returns the objects that are indexed under `value`.
    pub fn objects(&self, value: &str) -> Vec<Arc<K>> {
        self.read(|state, table| state.objects(table.slots_of(value)))
    }

    /// Returns the keys of the objects that are indexed under `value`.
    pub fn keys(&self, value: &str) -> Vec<ObjectKey> {
        self.read(|state, table| {
            table.slots_of(value).filter_map(|slot| Some(state.entries.at(slot)?.0.clone())).collect()
        })
    }

    /// Returns the number of objects that are indexed under `value`.
    pub fn count(&self, value: &str) -> usize {
        self.read(|_, table| table.slots.get(value).map_or(0, HashSet::len))
    }

    /// Returns whether any object is indexed under `value`.
    pub fn contains(&self, value: &str) -> bool {
        self.count(value) > 0
    }

    /// Returns each value under which at least one object is indexed.
    pub fn values(&self) -> Vec<String> {
        self.read(|_, table| table.slots.keys().cloned().collect())
    }

    /// Returns the stored objects that share at least one index value with `object`, each once.
    ///
    /// For example, in an index of Pods by node, it returns all Pods on the same node as `object`. `object` need not be
    /// in the store. If it is, and has a value, the result includes it.
    pub fn related(&self, object: &K) -> Vec<Arc<K>> {
        self.read(|state, table| {
            let values = (table.values)(object);
            let slots: HashSet<_> = values.iter().flat_map(|value| table.slots_of(value)).collect();
            state.objects(slots.into_iter())
        })
    }

    fn read<T>(&self, read: impl FnOnce(&State<K>, &Table<K>) -> T) -> T {
        let state = self.store.state.read();
        read(&state, &state.tables[self.position])
    }
}

impl<K> Clone for Index<K> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), position: self.position }
    }
}

impl<K: Object> fmt::Debug for Index<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Index").field(&self.read(|_, table| table.name.clone())).finish()
    }
}

impl<K> State<K> {
    fn objects(&self, slots: impl Iterator<Item = Slot>) -> Vec<Arc<K>> {
        slots.filter_map(|slot| self.entries.at(slot)?.1.object().cloned()).collect()
    }
}

type Values<K> = Box<dyn Fn(&K) -> Vec<String> + Send + Sync>;

/// The content of one index.
pub(super) struct Table<K> {
    name: String,
    values: Values<K>,
    /// Whether the values follow from the key, so that an update cannot change them.
    fixed_by_key: bool,
    /// No set is empty, so churn leaves nothing behind.
    slots: HashMap<String, HashSet<Slot>>,
}

/// An object's values in one index, before and after a write.
pub(super) struct Change {
    old: Vec<String>,
    new: Vec<String>,
}

impl<K: Object> Table<K> {
    pub(super) fn new(name: &str, values: impl Fn(&K) -> Vec<String> + Send + Sync + 'static) -> Self {
        Self { name: name.into(), values: Box::new(values), fixed_by_key: false, slots: HashMap::default() }
    }

    pub(super) fn by_namespace() -> Self {
        let values = |object: &K| object.namespace().map(String::from).into_iter().collect();
        Self { fixed_by_key: true, ..Self::new(NAMESPACE_INDEX, values) }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// What replacing `old` by `new` does to this index, if anything. Only this runs the user's function.
    pub(super) fn change(&self, old: Option<&Arc<K>>, new: Option<&Arc<K>>) -> Option<Change> {
        if self.fixed_by_key && old.is_some() && new.is_some() {
            return None;
        }
        let [old, new] = [old, new].map(|object| object.map(|object| (self.values)(object)).unwrap_or_default());
        (old != new).then_some(Change { old, new })
    }

    pub(super) fn apply(&mut self, slot: Slot, Change { old, new }: Change) {
        for value in old {
            if let Some(slots) = self.slots.get_mut(&value) {
                slots.remove(&slot);
                if slots.is_empty() {
                    self.slots.remove(&value);
                }
            }
        }
        for value in new {
            self.slots.entry(value).or_default().insert(slot);
        }
    }

    fn slots_of(&self, value: &str) -> impl Iterator<Item = Slot> {
        self.slots.get(value).into_iter().flatten().copied()
    }
}
