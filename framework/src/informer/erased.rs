//! Informers of different types, side by side.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::Ordering::{Relaxed, SeqCst},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use kube_core::ObjectMeta;
use tokio_util::sync::CancellationToken;

use super::{Error, SharedInformer};
use crate::{
    object::{Kind, Object, ObjectKey, Scope, Stamp, Undecodable},
    reflector::{Diagnostics, Freshness, WatchError},
};

pub(crate) trait AnyInformer: Any + Send + Sync {
    fn kind(&self) -> &Kind;
    fn scope(&self) -> &Scope;
    /// Is equal for clones of one informer, and for no others.
    fn id(&self) -> usize;
    /// How much of each object is cached, in words.
    fn form(&self) -> &'static str;
    fn has_synced(&self) -> bool;
    fn is_served(&self) -> bool;
    fn wait_synced(&self) -> BoxFuture<'_, Result<(), Error>>;
    fn last_error(&self) -> Option<WatchError>;
    fn run(&self, stop: CancellationToken) -> BoxFuture<'static, ()>;
    /// Marks it as stopped, whether or not it ever ran.
    fn close(&self);
    /// Waits until it is closed and its handlers have ended.
    fn closed(&self) -> BoxFuture<'_, ()>;
    /// Whether the key is cached, with a UID and a version that pass `test`. A packed object stays undecoded.
    fn holds(&self, key: &ObjectKey, test: &dyn Fn(Stamp<'_>) -> bool) -> bool;
    fn metadata_of(&self, key: &ObjectKey) -> Option<ObjectMeta>;
    /// The keys that have `value` in the index of this name, and none if there is no such index.
    fn keys_in(&self, index: &str, value: &str) -> Vec<ObjectKey>;
    /// Stores those of `objects` that its watch would show, for a test in which it never runs.
    #[cfg(feature = "testenv")]
    fn fill(&self, objects: &[serde_json::Value]);
    /// The UID of the cached object, if there is one.
    fn uid_of(&self, key: &ObjectKey) -> Option<Option<String>>;
    /// How far the watch that covers the key has come, if its versions are numbers.
    fn version_for(&self, key: &ObjectKey) -> Option<u64>;
    /// `None` if no watch covers the key's namespace.
    fn freshness_for(&self, key: &ObjectKey) -> Option<&Freshness>;
    /// Whether controllers that read it must wait.
    fn is_stale(&self) -> bool;
    fn why_stale(&self) -> Option<String>;
    /// While this is set the cache counts as stale, although it may be right.
    fn set_unconfirmed(&self, unconfirmed: bool);
    fn undecodable(&self, limit: usize) -> Vec<Undecodable>;
    fn stats(&self) -> Stats;

    /// The informer's last failure, or what it is waiting for.
    fn why_not_synced(&self) -> String {
        let waiting = || format!("the first list of {} is not complete", self.kind());
        self.last_error().map_or_else(waiting, |failure| failure.to_string())
    }
}

pub(crate) struct Stats {
    pub(crate) objects: usize,
    pub(crate) undecodable: usize,
    pub(crate) events: u64,
    pub(crate) relists: u64,
    pub(crate) decode_failures: u64,
    /// The longest of its reflectors'.
    pub(crate) silence: Duration,
    pub(crate) handlers: Vec<HandlerStats>,
}

pub(crate) struct HandlerStats {
    pub(crate) name: String,
    pub(crate) backlog: usize,
    pub(crate) panics: u64,
}

impl<K: Object> AnyInformer for SharedInformer<K> {
    fn kind(&self) -> &Kind {
        self.kind()
    }

    fn scope(&self) -> &Scope {
        self.scope()
    }

    fn id(&self) -> usize {
        Arc::as_ptr(&self.shared).addr()
    }

    fn form(&self) -> &'static str {
        match (K::metadata_only(), K::IS_PACKED, K::IS_WHOLE) {
            (true, ..) => "metadata",
            (_, true, _) => "packed objects",
            (.., true) => "whole objects",
            _ => "selected fields",
        }
    }

    fn has_synced(&self) -> bool {
        self.has_synced()
    }

    fn is_served(&self) -> bool {
        self.is_served()
    }

    fn wait_synced(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.wait_synced())
    }

    fn last_error(&self) -> Option<WatchError> {
        self.last_error()
    }

    fn run(&self, stop: CancellationToken) -> BoxFuture<'static, ()> {
        Box::pin(Self::run(self.clone(), stop))
    }

    fn close(&self) {
        self.shared.close();
    }

    fn closed(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.shared.handlers.stopped())
    }

    fn holds(&self, key: &ObjectKey, test: &dyn Fn(Stamp<'_>) -> bool) -> bool {
        self.shared.store.entry(key).is_some_and(|entry| test(entry.stamp()))
    }

    fn metadata_of(&self, key: &ObjectKey) -> Option<ObjectMeta> {
        self.shared.store.entry(key).map(|entry| entry.metadata().clone())
    }

    fn keys_in(&self, index: &str, value: &str) -> Vec<ObjectKey> {
        self.shared.store.index(index).map(|index| index.keys(value)).unwrap_or_default()
    }

    #[cfg(feature = "testenv")]
    fn fill(&self, objects: &[serde_json::Value]) {
        use crate::{object::Entry, wire::Decoder};
        let is_of_kind = |object: &&serde_json::Value| {
            object["apiVersion"] == self.kind().api_version() && object["kind"] == self.kind().kind()
        };
        for json in objects.iter().filter(is_of_kind).map(|object| object.to_string().into_bytes()) {
            let Ok(decoded) = Decoder::<K>::new(false).decode(&mut json.clone()) else { continue };
            let entry = decoded.map_or_else(Entry::Undecodable, Entry::from);
            if self.scope().matches(entry.metadata(), &json) {
                self.shared.writer.write(|store| store.upsert(entry.key(), entry));
            }
        }
        self.shared.served.send_replace(true);
    }

    fn uid_of(&self, key: &ObjectKey) -> Option<Option<String>> {
        self.shared.store.entry(key).map(|entry| entry.metadata().uid.clone())
    }

    fn version_for(&self, key: &ObjectKey) -> Option<u64> {
        self.shared.store.resource_version_for(key)?.parse().ok()
    }

    fn freshness_for(&self, key: &ObjectKey) -> Option<&Freshness> {
        let covers = |namespace: &Option<String>| namespace.is_none() || namespace.as_deref() == key.namespace();
        self.shared.namespaces.iter().position(covers).map(|lane| self.shared.diagnostics[lane].freshness())
    }

    fn is_stale(&self) -> bool {
        self.shared.unconfirmed.load(SeqCst)
            || self.shared.diagnostics.iter().any(|diagnostics| diagnostics.freshness().is_stale())
    }

    fn why_stale(&self) -> Option<String> {
        let unconfirmed = || format!("the new leader's cache of {} may be behind the server", self.kind());
        let stale = self.shared.diagnostics.iter().find_map(|diagnostics| diagnostics.freshness().why_stale());
        stale.or_else(|| self.shared.unconfirmed.load(SeqCst).then(unconfirmed))
    }

    fn set_unconfirmed(&self, unconfirmed: bool) {
        self.shared.unconfirmed.store(unconfirmed, SeqCst);
    }

    fn undecodable(&self, limit: usize) -> Vec<Undecodable> {
        self.shared.store.undecodable_up_to(limit)
    }

    fn stats(&self) -> Stats {
        let shared = &self.shared;
        Stats {
            objects: shared.store.len(),
            undecodable: shared.store.undecodable_len(),
            events: shared.events.load(Relaxed),
            relists: shared.diagnostics.iter().map(|diagnostics| diagnostics.lists().saturating_sub(1)).sum(),
            decode_failures: shared.diagnostics.iter().map(Diagnostics::decode_failures).sum(),
            silence: shared.diagnostics.iter().map(Diagnostics::silence).max().unwrap_or_default(),
            handlers: shared.handlers.stats(),
        }
    }
}
