//! What happens to each object between the decoder and the queue.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use kube_core::ObjectMeta;

use super::Diagnostics;
use crate::{
    delta_fifo::DeltaFifo,
    object::{Entry, Object, Stamp, Undecodable},
    wire::Decoded,
};

pub(crate) type Transform<K> = Arc<dyn Fn(&mut K) + Send + Sync>;

pub(super) struct Intake<K> {
    pub(super) fifo: DeltaFifo<K>,
    pub(super) transform: Option<Transform<K>>,
    pub(super) diagnostics: Diagnostics,
    /// Whether the server's versions have gone back since the last list. An equal version then proves nothing.
    pub(super) restored: bool,
}

impl<K: Object> Intake<K> {
    pub(super) fn admit(&self, decoded: Decoded<K>) -> Entry<K> {
        match decoded.and_then(|object| self.transformed(object)) {
            Ok(object) => object.into(),
            Err(undecodable) => {
                self.diagnostics.failed_to_decode();
                tracing::warn!(kind = self.diagnostics.name(), "{undecodable}");
                Entry::Undecodable(undecodable)
            }
        }
    }

    /// For an object of a list. One that has not changed is shared with the store, so that a relist does not hold
    /// everything twice.
    pub(super) fn admit_listed(&self, decoded: Decoded<K>) -> Entry<K> {
        let stamp = decoded.as_ref().map_or_else(|undecodable| undecodable.metadata().into(), Stamp::of);
        let key = || decoded.as_ref().map_or_else(Undecodable::key, K::key);
        let store = self.fifo.store();
        let stored = if store.is_empty() || self.restored { None } else { store.entry(&key()) };
        stored.filter(|stored| stored.stamp().is_same(stamp)).unwrap_or_else(|| self.admit(decoded))
    }

    pub(super) fn replace(&mut self, list: Vec<Entry<K>>, version: &str) {
        tracing::debug!(kind = self.diagnostics.name(), objects = list.len(), version, "listed");
        self.queue_list(list, version);
        self.diagnostics.listed();
        self.diagnostics.heard();
    }

    pub(super) fn kind_is_absent(&mut self) {
        self.queue_list(Vec::new(), "");
        self.diagnostics.absent();
    }

    fn queue_list(&mut self, list: Vec<Entry<K>>, version: &str) {
        let number = self.diagnostics.freshness().list_completed();
        self.fifo.replace_numbered(list, version.into(), number, std::mem::take(&mut self.restored));
    }

    fn transformed(&self, mut object: K) -> Decoded<K> {
        let Some(transform) = &self.transform else { return Ok(object) };
        let ObjectMeta { name, namespace, uid, resource_version, .. } = object.metadata();
        let identity = (name.clone(), namespace.clone(), uid.clone(), resource_version.clone());
        let outcome = catch_unwind(AssertUnwindSafe(|| transform(&mut object)));
        let metadata = object.metadata_mut();
        (metadata.name, metadata.namespace, metadata.uid, metadata.resource_version) = identity;
        match outcome {
            Ok(()) => Ok(object),
            Err(_) => Err(Undecodable::new(std::mem::take(metadata), "the transform panicked")),
        }
    }
}
