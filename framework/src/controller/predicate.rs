//! Predicates, which filter a source's events before they queue any key.
//!
//! Pass one to [`Watch::filtered`](crate::informer::Watch::filtered). It has no effect on what is cached.
//!
//! ```
//! use k8s_openapi::api::apps::v1::Deployment;
//! use trimtab::controller::predicate::{self, Predicate};
//!
//! let spec_or_labels: Predicate<Deployment> = predicate::generation_changed().or(predicate::labels_changed());
//! ```
//!
//! The functions in this module filter only updates. They pass every add and delete, and reject resyncs. They also pass
//! an update if the old or the new object cannot be decoded, since there is then nothing to compare.

use std::{fmt, ops::Not};

use kube_core::ObjectMeta;

use crate::{
    informer::Event,
    object::{Entry, Object, annotations_of, labels_of},
};

type Test<K> = Box<dyn Fn(&Event<K>) -> bool + Send + Sync>;

/// A filter that decides whether an event may queue keys. Combine predicates with [`and`](Self::and), [`or`](Self::or)
/// and `!`.
pub struct Predicate<K>(Test<K>);

impl<K: Object> Predicate<K> {
    /// Creates a predicate that passes the events for which `test` returns true. `test` sees every event, including
    /// adds, deletes and resyncs. To filter only updates, use [`changed`].
    pub fn new(test: impl Fn(&Event<K>) -> bool + Send + Sync + 'static) -> Self {
        Self(Box::new(test))
    }

    /// Returns whether `event` passes the filter.
    pub fn passes(&self, event: &Event<K>) -> bool {
        (self.0)(event)
    }

    /// Returns a predicate that passes an event only if both pass it.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self::new(move |event| self.passes(event) && other.passes(event))
    }

    /// Returns a predicate that passes an event if either passes it.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self::new(move |event| self.passes(event) || other.passes(event))
    }
}

impl<K: Object> Not for Predicate<K> {
    type Output = Self;

    fn not(self) -> Self {
        Self::new(move |event| !self.passes(event))
    }
}

impl<K> fmt::Debug for Predicate<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Predicate")
    }
}

/// Passes an update that changes `metadata.generation`, which means that the spec has changed, or that starts a
/// deletion.
///
/// For most kinds, a change to the status, labels or annotations leaves the generation alone, and is rejected. Kinds
/// such as Secret and ConfigMap have no generation, so all of their updates pass.
pub fn generation_changed<K: Object>() -> Predicate<K> {
    metadata_changed(|old, new| {
        let differs = match new.generation {
            Some(_) => old.generation != new.generation,
            None => old.resource_version != new.resource_version,
        };
        differs || old.deletion_timestamp.is_some() != new.deletion_timestamp.is_some()
    })
}

/// Passes an update that adds, changes or removes a label.
pub fn labels_changed<K: Object>() -> Predicate<K> {
    metadata_changed(|old, new| labels_of(old) != labels_of(new))
}

/// Passes an update that adds, changes or removes an annotation.
pub fn annotations_changed<K: Object>() -> Predicate<K> {
    metadata_changed(|old, new| annotations_of(old) != annotations_of(new))
}

/// Passes an update if `differs(old, new)` returns true. In a resync, `old` and `new` are the same object.
pub fn changed<K: Object>(differs: impl Fn(&K, &K) -> bool + Send + Sync + 'static) -> Predicate<K> {
    Predicate::new(move |event| match event {
        Event::Updated { old: Entry::Object(old), new: Entry::Object(new) } => differs(old, new),
        _ => !event.is_resync(),
    })
}

fn metadata_changed<K: Object>(differs: fn(&ObjectMeta, &ObjectMeta) -> bool) -> Predicate<K> {
    changed(move |old: &K, new: &K| differs(old.metadata(), new.metadata()))
}
