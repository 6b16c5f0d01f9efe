//! Turns what one reconcile learns from the server into expectations of the controller's caches.

use std::{fmt::Display, sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::expectation::{Expectation, Expected};
use crate::{
    client::{Attempt, Effect, Error, Observer, Stored},
    informer::AnyInformer,
    inspector::Journal,
    object::{Kind, ObjectKey, version_number},
};

pub(super) type Caches = Arc<[Arc<dyn AnyInformer>]>;

pub(super) struct WriteLog {
    caches: Caches,
    notes: Mutex<Notes>,
    journal: Option<Arc<Journal>>,
}

#[derive(Default)]
struct Notes {
    writes: usize,
    /// The writes that have no known effect yet, once for each cache of their kind.
    unsettled: Vec<Unsettled>,
    expectations: Vec<Expectation>,
    /// For each object that a write took out of a cache's scope, the expectation of that write.
    left_scope: Vec<Expectation>,
    /// When a write that has been put off is due.
    deferred: Option<Duration>,
}

struct Unsettled {
    write: usize,
    /// The cache's version when the write was sent.
    version_before: Option<u64>,
    unknown: Expectation,
}

impl WriteLog {
    pub(super) fn new(caches: &Caches, journal: Option<Arc<Journal>>) -> Self {
        Self { caches: Arc::clone(caches), notes: Mutex::default(), journal }
    }

    pub(super) fn defer(&self, wait: Duration) {
        let deferred = &mut self.notes.lock().deferred;
        *deferred = Some(deferred.map_or(wait, |earlier| earlier.min(wait)));
    }

    /// When the key has to be reconciled again for a write that has been put off.
    pub(super) fn deferred(&self) -> Option<Duration> {
        self.notes.lock().deferred
    }

    /// All expectations, in order. A write that is still unsettled when the reconcile ends has an unknown outcome.
    pub(super) fn finish(&self) -> Vec<Expectation> {
        let Notes { mut expectations, unsettled, .. } = std::mem::take(&mut *self.notes.lock());
        let unknown = unsettled.into_iter().map(|write| write.unknown);
        expectations.extend(unknown.map(|unknown| unknown.ended(&unknown.key, unknown.state.clone())));
        expectations
    }

    fn caches_of(&self, kind: &Kind) -> impl Iterator<Item = &Arc<dyn AnyInformer>> {
        self.caches.iter().filter(|cache| cache.kind().same_resource(kind))
    }
}

impl Observer for WriteLog {
    fn sending(&self, kind: &Kind, attempt: Attempt<'_>) -> usize {
        let mut notes = self.notes.lock();
        notes.writes += 1;
        let (write, key) = (notes.writes, ObjectKey::new(attempt.namespace, attempt.name));
        notes.unsettled.extend(self.caches_of(kind).filter_map(|cache| {
            let unknown = Expectation::new(cache, &key, Expected::Unknown { is_prefix: attempt.is_prefix })?;
            Some(Unsettled { write, version_before: cache.version_for(&key), unknown })
        }));
        write
    }

    fn settled(&self, write: usize, effect: Effect<'_>) {
        let Notes { unsettled, expectations, left_scope, .. } = &mut *self.notes.lock();
        for sent in unsettled.extract_if(.., |sent| sent.write == write) {
            match effect {
                Effect::Stored(stored) => sent.expect_stored(stored, expectations, left_scope),
                Effect::Deleted(metadata) => {
                    expectations.push(sent.unknown.ended(&sent.unknown.key, Expected::Deleting(metadata.uid.clone())));
                }
                Effect::None => {}
            }
        }
    }

    fn attempted(&self, kind: &Kind, attempt: Attempt<'_>, error: Option<&Error>) {
        if let Some(journal) = &self.journal {
            journal.attempted(kind, attempt, error);
        }
    }

    fn called(&self, verb: &'static str, object: &dyn Display, error: Option<&dyn Display>) {
        if let Some(journal) = &self.journal {
            journal.called(verb, object, error);
        }
    }

    fn works_for(&self, kind: &Kind, key: &ObjectKey) {
        if let Some(journal) = &self.journal {
            journal.works_for(kind, key);
        }
    }

    /// A reconcile that read past its cache has acted on a newer state, as one that wrote has.
    fn read(&self, kind: &Kind, key: &ObjectKey, found: Option<Stored<'_>>) {
        for cache in self.caches_of(kind) {
            let state = match found {
                Some(stored) if hears_of(&**cache, key, stored) => {
                    version_number(stored.metadata).map(|version| Expected::Version { exact: version, past: version })
                }
                Some(_) => None,
                None => cache.uid_of(key).map(Expected::Gone),
            };
            let expectation = state.and_then(|state| Expectation::new(cache, key, state));
            self.notes.lock().expectations.extend(expectation.filter(|expectation| !expectation.is_met()));
        }
    }
}

impl Unsettled {
    fn expect_stored(
        &self,
        stored: Stored<'_>,
        expectations: &mut Vec<Expectation>,
        left_scope: &mut Vec<Expectation>,
    ) {
        let (cache, metadata, key) = (&self.unknown.cache, stored.metadata, ObjectKey::from(stored.metadata));
        let is_same_object = |earlier: &Expectation| Arc::ptr_eq(&earlier.cache, cache) && earlier.key == key;
        if cache.scope().matches(metadata, stored.json) {
            left_scope.retain(|earlier| !is_same_object(earlier));
        } else {
            // The watch tells of the write that takes an object out of its scope, and of no later one.
            let was_in_scope = cache.holds(&key, &|_| true) || expectations.iter().any(is_same_object);
            if !was_in_scope || left_scope.iter().any(is_same_object) {
                return;
            }
            left_scope.push(self.unknown.ended(&key, self.unknown.state.clone()));
        }
        if let Some(written) = version_number(metadata) {
            // The cache has to move. After a restore of etcd, it can be past this version without showing the write.
            let past = self.version_before.map_or(written, |before| written.max(before.saturating_add(1)));
            expectations.push(self.unknown.ended(&key, Expected::Version { exact: written, past }));
        }
        // Taking off the last finalizer deletes the object, and the reply keeps the version from before.
        let is_released = metadata.deletion_timestamp.is_some()
            && metadata.finalizers.as_ref().is_none_or(Vec::is_empty)
            && metadata.deletion_grace_period_seconds == Some(0);
        if is_released {
            expectations.push(self.unknown.ended(&key, Expected::Gone(metadata.uid.clone())));
        }
    }
}

/// A cache that neither has the object nor will get it hears nothing of this state.
fn hears_of(cache: &dyn AnyInformer, key: &ObjectKey, stored: Stored<'_>) -> bool {
    cache.holds(key, &|_| true) || cache.scope().matches(stored.metadata, stored.json)
}
