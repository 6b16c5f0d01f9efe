//! The queue of changes between a reflector and its store.
//!
//! It keeps every change of each key, in order. It also detects missed deletions: given a new list,
//! [`replace`](DeltaFifo::replace) queues a [tombstone](Delta::Tombstone) for each known object that is no longer in
//! it.
//!
//! A [`SharedInformer`](crate::informer::SharedInformer) has this built in, so a controller never uses it directly.
//!
//! ```
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use trimtab::{delta_fifo::{Delta, DeltaFifo}, store::Writer};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let writer = Writer::<ConfigMap>::new();
//! let fifo = DeltaFifo::new(writer.store());
//! let mut settings = ConfigMap::default();
//! settings.metadata.name = Some("settings".into());
//!
//! fifo.push(Delta::Added(settings.into())).await;
//! fifo.replace([], "7");
//!
//! let batch = fifo.pop(|batch| batch).await;
//! assert!(matches!(batch.keys[0].newest(), Delta::Tombstone(_)));
//! # }
//! ```

mod delta;
#[cfg(test)]
mod tests;

use std::{fmt, hash::BuildHasher, mem, pin::pin, sync::Arc};

use foldhash::{HashSet, fast::RandomState};
use hashbrown::{HashTable, hash_table};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    object::{Entry, Object, ObjectKey},
    store::Store,
};
pub use delta::{Batch, Delta, Deltas};

/// How many deltas may wait before [`DeltaFifo::push`] waits too.
pub(crate) const CAPACITY: usize = 2000;

/// A queue of changes that wait to be applied to a store. Clones share the same queue.
pub struct DeltaFifo<K> {
    shared: Arc<Shared<K>>,
}

// The lock order is `state`, then the store's lock.
struct Shared<K> {
    state: Mutex<State<K>>,
    store: Store<K>,
    /// The part of the store that this queue feeds, when several queues feed one store.
    namespace: Option<String>,
    filled: Notify,
    drained: Notify,
}

struct State<K> {
    line: Vec<Deltas<K>>,
    /// Where each key of `line` stands. The keys themselves are only in `line`.
    places: HashTable<usize>,
    hasher: RandomState,
    deltas: usize,
    version: Option<String>,
    first_list: FirstList,
    list: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum FirstList {
    Awaited,
    Queued,
    Consumed,
}

impl<K: Object> DeltaFifo<K> {
    /// Creates an empty queue.
    ///
    /// The queue only reads `store`, to learn which objects are known. The caller of [`pop`](Self::pop) must apply each
    /// batch to that same store.
    pub fn new(store: Store<K>) -> Self {
        Self::for_namespace(store, None)
    }

    pub(crate) fn for_namespace(store: Store<K>, namespace: Option<String>) -> Self {
        let state = Mutex::new(State {
            line: Vec::new(),
            places: HashTable::new(),
            hasher: RandomState::default(),
            deltas: 0,
            version: None,
            first_list: FirstList::Awaited,
            list: None,
        });
        Self { shared: Arc::new(Shared { state, store, namespace, filled: Notify::new(), drained: Notify::new() }) }
    }

    /// Queues one delta from a watch.
    ///
    /// While 2,000 or more deltas are queued, it waits for a [`pop`](Self::pop). That pauses the watch, and loses no
    /// event.
    ///
    /// The deletion of a key that is neither queued nor stored is dropped, and only advances the resourceVersion.
    pub async fn push(&self, delta: Delta<K>) {
        while self.len() >= CAPACITY {
            let drained = pin!(self.shared.drained.notified());
            if self.len() >= CAPACITY {
                drained.await;
            }
        }
        let key = delta.entry().key();
        // The other deltas repeat some earlier state, whose version says nothing of how far the server is.
        let is_news = matches!(delta, Delta::Added(_) | Delta::Updated(_) | Delta::Deleted(_));
        self.change(|state| {
            if is_news && let Some(version) = delta.entry().stamp().version() {
                version.clone_into(state.version.get_or_insert_default());
            }
            if !delta.is_deletion() || state.holds(&key) || self.shared.store.contains(&key) {
                state.append(key, delta);
            }
        });
    }

    /// Records a watch bookmark: the server has reached this resourceVersion with no further changes. The next batch
    /// carries the version, even if it has no deltas.
    pub fn bookmark(&self, resource_version: impl Into<String>) {
        self.change(|state| state.version = Some(resource_version.into()));
    }

    /// Queues a complete list that was read at `resource_version`. It never waits, however full the queue is.
    ///
    /// Each listed object gets a [`Delta::Replaced`]. Each key that is stored or queued, but not listed, gets a
    /// [`Delta::Tombstone`].
    pub fn replace(&self, list: impl IntoIterator<Item = Entry<K>>, resource_version: impl Into<String>) {
        self.replace_numbered(list.into_iter().collect(), resource_version.into(), 0, false);
    }

    /// As [`replace`](Self::replace), for the reflector's list of this number. With `forget`, every known object first
    /// gets a tombstone, so that each listed one counts as new.
    pub(crate) fn replace_numbered(&self, list: Vec<Entry<K>>, resource_version: String, number: u64, forget: bool) {
        self.change(|state| {
            if forget {
                for (key, entry) in self.missing_from(&[], state) {
                    state.append(key, Delta::Tombstone(entry));
                }
            }
            let gone = self.missing_from(&list, state);
            state.line.reserve(list.len());
            state.places.reserve(list.len(), |&at| state.hasher.hash_one(state.line[at].key()));
            for entry in list {
                state.append(entry.key(), Delta::Replaced(entry));
            }
            for (key, entry) in gone {
                state.append(key, Delta::Tombstone(entry));
            }
            (state.version, state.list) = (Some(resource_version), Some(number));
            if state.first_list == FirstList::Awaited {
                state.first_list = FirstList::Queued;
            }
        });
    }

    /// Queues a [`Delta::Sync`] for each stored object that has no delta queued. It sends no request.
    pub fn resync(&self) {
        self.change(|state| {
            self.shared.store.with_entries(|stored| {
                for (key, entry) in stored.iter() {
                    if self.feeds(key) && !state.holds(key) {
                        state.append(key.clone(), Delta::Sync(entry.clone()));
                    }
                }
            });
        });
    }

    /// Waits until a delta or a new resourceVersion is queued, passes everything queued to `apply`, and returns its
    /// result. Dropping the future loses nothing.
    ///
    /// `apply` runs under the queue's lock, so it must not call the queue. Write the batch to the store inside `apply`.
    /// If you wrote it afterwards, a concurrent [`replace`](Self::replace) could find an object in neither the queue
    /// nor the store, and miss its deletion.
    pub async fn pop<T>(&self, apply: impl FnOnce(Batch<K>) -> T) -> T {
        loop {
            {
                let mut state = self.shared.state.lock();
                if state.has_batch() {
                    let result = apply(state.take());
                    drop(state);
                    self.shared.drained.notify_waiters();
                    return result;
                }
            }
            self.shared.filled.notified().await;
        }
    }

    /// Returns whether the first list has been popped. Once true, it stays true.
    pub fn has_synced(&self) -> bool {
        self.shared.state.lock().first_list == FirstList::Consumed
    }

    /// Returns the number of queued deltas. A key with several deltas counts several times.
    pub fn len(&self) -> usize {
        self.shared.state.lock().deltas
    }

    /// Returns whether no delta is queued.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn store(&self) -> &Store<K> {
        &self.shared.store
    }

    fn change(&self, change: impl FnOnce(&mut State<K>)) {
        let mut state = self.shared.state.lock();
        let had_batch = state.has_batch();
        change(&mut state);
        drop(state);
        if !had_batch {
            self.shared.filled.notify_one();
        }
    }

    /// The newest known state of each key that is queued or stored, but not in `list`.
    fn missing_from(&self, list: &[Entry<K>], state: &State<K>) -> Vec<(ObjectKey, Entry<K>)> {
        self.shared.store.with_entries(|stored| {
            if stored.is_empty() && state.line.is_empty() {
                return Vec::new();
            }
            let listed: HashSet<_> = list.iter().map(Entry::key).collect();
            let queued = state.line.iter().map(|deltas| (deltas.key(), deltas.newest().entry()));
            let stored = stored.iter().filter(|(key, _)| self.feeds(key) && !state.holds(key));
            let missing = queued.chain(stored).filter(|(key, _)| !listed.contains(*key));
            missing.map(|(key, entry)| (key.clone(), entry.clone())).collect()
        })
    }

    fn feeds(&self, key: &ObjectKey) -> bool {
        self.shared.namespace.as_deref().is_none_or(|namespace| key.namespace() == Some(namespace))
    }
}

impl<K> State<K> {
    fn holds(&self, key: &ObjectKey) -> bool {
        self.places.find(self.hasher.hash_one(key), |&at| self.line[at].key() == key).is_some()
    }

    fn append(&mut self, key: ObjectKey, delta: Delta<K>) {
        let Self { line, places, hasher, .. } = self;
        match places.entry(hasher.hash_one(&key), |&at| *line[at].key() == key, |&at| hasher.hash_one(line[at].key())) {
            hash_table::Entry::Occupied(place) => self.deltas += usize::from(line[*place.get()].push(delta)),
            hash_table::Entry::Vacant(place) => {
                place.insert(line.len());
                line.push(Deltas::new(key, delta));
                self.deltas += 1;
            }
        }
    }

    fn has_batch(&self) -> bool {
        !self.line.is_empty() || self.version.is_some()
    }

    fn take(&mut self) -> Batch<K> {
        let initial = self.first_list == FirstList::Queued;
        if initial {
            self.first_list = FirstList::Consumed;
        }
        self.deltas = 0;
        // A list leaves a table as large as the store, and clearing that for every event would be slow.
        if self.places.capacity() > 128 {
            self.places = HashTable::new();
        }
        self.places.clear();
        Batch {
            keys: mem::take(&mut self.line),
            resource_version: self.version.take(),
            initial,
            list: self.list.take(),
        }
    }
}

impl<K> Clone for DeltaFifo<K> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared) }
    }
}

impl<K: Object> fmt::Debug for DeltaFifo<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeltaFifo").field("len", &self.len()).field("has_synced", &self.has_synced()).finish()
    }
}
