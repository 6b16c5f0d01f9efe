//! An in-memory cache of objects, with lookup by key and by index.
//!
//! A [`Store`] is the read side and a [`Writer`] is the write side. An informer never hands out its writer, so its
//! store holds only what the API server sent. Create a writer yourself only for a test, or for a pipeline of your own.
//!
//! ```
//! use k8s_openapi::api::core::v1::Pod;
//! use trimtab::{Object, store::Writer};
//!
//! let writer = Writer::<Pod>::new();
//! let pods = writer.store();
//! let by_node = pods.add_index("node", |pod| pod.spec.iter().filter_map(|spec| spec.node_name.clone()).collect())?;
//!
//! let pod: Pod = serde_json::from_value(serde_json::json!({
//!     "metadata": {"namespace": "dev", "name": "web"},
//!     "spec": {"nodeName": "worker-1", "containers": []},
//! }))?;
//! writer.write(|tx| tx.upsert(pod.key(), pod.into()));
//!
//! assert!(pods.get(&"dev/web".into())?.is_some());
//! assert_eq!(by_node.keys("worker-1"), ["dev/web".into()]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod entries;
mod index;
#[cfg(test)]
mod tests;
mod writer;

use std::{fmt, sync::Arc};

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;

use crate::object::{Entry, Object, ObjectKey, Undecodable};
use entries::{Entries, Slot};
pub use index::Index;
use index::{Change, Table};
pub use writer::{Transaction, Writer};

/// The name of the index by namespace, which every store has. [`Store::in_namespace`] uses it.
pub const NAMESPACE_INDEX: &str = "namespace";

/// An error from adding an index or looking one up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// [`Store::index`] found no index with this name.
    #[error("the store has no index named {0:?}")]
    UnknownIndex(String),
    /// [`Store::add_index`] was given a name that is already in use.
    #[error("the store already has an index named {0:?}")]
    DuplicateIndex(String),
}

/// Read access to a cache of objects. Clones share the same cache.
///
/// No method sends a request. A store can lag behind the API server, and holds only the objects in its informer's
/// [`Scope`](crate::Scope). Each call sees one consistent state, but the store can change between two calls. Objects
/// are returned as `Arc`s, which hold no lock. Lists are in no particular order.
///
/// An object that does not fit the type `K` is kept as an [`Undecodable`], so that it is not mistaken for a deleted
/// one. Each method says whether it includes those.
pub struct Store<K> {
    state: Arc<RwLock<State<K>>>,
}

struct State<K> {
    entries: Entries<K>,
    /// Exactly the slots whose entry is undecodable. Those are in no index.
    undecodable: HashSet<Slot>,
    /// The namespace index comes first. Tables are never removed, so an [`Index`] can hold a position.
    tables: Vec<Table<K>>,
    version: Option<String>,
    /// For a store that is fed by one watch per namespace: how far each has come.
    namespace_versions: HashMap<String, String>,
}

impl<K: Object> Store<K> {
    /// Looks up one object by its key. Returns `Ok(None)` if it is not in the cache.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::Pod;
    /// use trimtab::{Object, store::Store};
    ///
    /// fn describe(pods: &Store<Pod>) -> String {
    ///     match pods.get(&"dev/web".into()) {
    ///         Ok(Some(pod)) => format!("it has the UID {}", pod.uid()),
    ///         Ok(None) => "it does not exist, or the cache has not seen it yet".into(),
    ///         Err(undecodable) => format!("it exists, but cannot be read: {}", undecodable.reason()),
    ///     }
    /// }
    /// ```
    ///
    /// # Errors
    /// If the object exists but could not be decoded. Never treat this as a deletion.
    pub fn get(&self, key: &ObjectKey) -> Result<Option<Arc<K>>, Undecodable> {
        self.entry(key).map(Entry::into_result).transpose()
    }

    /// Looks up one object by its key, whether or not it could be decoded. Returns `None` if it is not in the cache.
    pub fn entry(&self, key: &ObjectKey) -> Option<Entry<K>> {
        self.state.read().entries.get(key).cloned()
    }

    /// Returns whether the cache has an object with this key, whether or not it could be decoded.
    pub fn contains(&self, key: &ObjectKey) -> bool {
        self.state.read().entries.get(key).is_some()
    }

    /// Returns all objects that could be decoded.
    ///
    /// Undecodable objects are left out although they exist. Before you delete something because its source is missing
    /// from this list, check [`undecodable`](Self::undecodable), or use [`entries`](Self::entries) instead.
    pub fn list(&self) -> Vec<Arc<K>> {
        self.state.read().entries.values().filter_map(Entry::object).cloned().collect()
    }

    /// Returns all objects, including the undecodable ones.
    pub fn entries(&self) -> Vec<Entry<K>> {
        self.state.read().entries.values().cloned().collect()
    }

    /// Returns the keys of all objects, including the undecodable ones.
    pub fn keys(&self) -> Vec<ObjectKey> {
        self.state.read().entries.iter().map(|(key, _)| key.clone()).collect()
    }

    /// Returns the objects that could not be decoded.
    pub fn undecodable(&self) -> Vec<Undecodable> {
        self.undecodable_up_to(usize::MAX)
    }

    pub(crate) fn undecodable_up_to(&self, limit: usize) -> Vec<Undecodable> {
        let state = self.state.read();
        let slots = state.undecodable.iter().take(limit);
        slots.filter_map(|&slot| state.entries.at(slot)?.1.clone().into_result().err()).collect()
    }

    /// Returns the objects in one namespace, without scanning the others. As in [`list`](Self::list), undecodable
    /// objects are left out.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        Index::new(self, 0).objects(namespace)
    }

    /// Returns the number of objects, including the undecodable ones.
    pub fn len(&self) -> usize {
        self.state.read().entries.len()
    }

    /// Returns whether the cache has no objects, not even undecodable ones.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the resourceVersion of the last list, watch event or bookmark that the informer applied.
    ///
    /// It is `None` before the first list, and an empty string while an [optional](crate::informer::Watch::optional)
    /// kind is not installed. If the informer watches several namespaces, it comes from whichever watch delivered last,
    /// and the others may be behind it.
    pub fn resource_version(&self) -> Option<String> {
        self.state.read().version.clone()
    }

    /// How fresh a read of this key is. It differs from [`resource_version`](Self::resource_version) only in a store
    /// of several namespaces, whose watches advance apart.
    pub(crate) fn resource_version_for(&self, key: &ObjectKey) -> Option<String> {
        let state = self.state.read();
        match key.namespace() {
            Some(namespace) if !state.namespace_versions.is_empty() => state.namespace_versions.get(namespace).cloned(),
            _ => state.version.clone(),
        }
    }

    /// Adds an index, fills it from the objects already stored, and returns it. You can add one while the informer
    /// runs, but you cannot remove one. The [module's documentation](self) has an example.
    ///
    /// `values` returns the strings under which an object is found: none, one or several. It is called again when the
    /// object is replaced or removed, so its result must depend on the object alone. It runs under the store's lock, so
    /// it must not read the store.
    ///
    /// If `values` panics during a later write, that object's write has no effect and the panic reaches the writer. In
    /// an informer, that ends [`run`](crate::informer::SharedInformer::run).
    ///
    /// # Errors
    /// [`Error::DuplicateIndex`] if the store already has an index with this name.
    pub fn add_index(
        &self,
        name: &str,
        values: impl Fn(&K) -> Vec<String> + Send + Sync + 'static,
    ) -> Result<Index<K>, Error> {
        let mut state = self.state.write();
        if state.tables.iter().any(|table| table.name() == name) {
            return Err(Error::DuplicateIndex(name.into()));
        }
        let mut table = Table::new(name, values);
        for (slot, entry) in state.entries.by_slot() {
            if let Some(change) = table.change(None, entry.object()) {
                table.apply(slot, change);
            }
        }
        state.tables.push(table);
        Ok(Index::new(self, state.tables.len() - 1))
    }

    /// Returns the index that was added under `name`.
    ///
    /// # Errors
    /// [`Error::UnknownIndex`] if there is none.
    pub fn index(&self, name: &str) -> Result<Index<K>, Error> {
        let position = self.state.read().tables.iter().position(|table| table.name() == name);
        position.map(|position| Index::new(self, position)).ok_or_else(|| Error::UnknownIndex(name.into()))
    }

    /// Runs `read` while no write can happen.
    pub(crate) fn with_entries<T>(&self, read: impl FnOnce(&Entries<K>) -> T) -> T {
        read(&self.state.read().entries)
    }

    pub(crate) fn undecodable_len(&self) -> usize {
        self.state.read().undecodable.len()
    }
}

impl<K> Clone for Store<K> {
    fn clone(&self) -> Self {
        Self { state: Arc::clone(&self.state) }
    }
}

impl<K: Object> fmt::Debug for Store<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("len", &self.len()).field("version", &self.resource_version()).finish()
    }
}
