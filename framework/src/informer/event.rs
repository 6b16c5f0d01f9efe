use std::sync::Arc;

use crate::object::{Entry, Object, ObjectKey};

/// A change to an informer's store, as passed to its handlers.
///
/// If an object is deleted and created again under the same name, handlers get `Deleted` and then `Added`, never
/// `Updated`. That holds even if the informer missed the deletion.
#[derive(Debug)]
pub enum Event<K> {
    /// The object was created, entered the informer's scope, or was in the first list.
    Added {
        /// The object.
        object: Entry<K>,
        /// Whether the object was in the first list, or was already in the store when this handler was added.
        initial: bool,
    },
    /// The object changed, or a [resync](super::HandlerSettings::resync) repeats it. Both states have the same UID.
    Updated {
        /// The previous state that this handler was given.
        old: Entry<K>,
        /// The new state.
        new: Entry<K>,
    },
    /// The object was deleted, or left the informer's scope.
    Deleted {
        /// Its last known state.
        object: Entry<K>,
        /// Whether the informer missed the deletion and noticed it later. `object` may then not be the final state.
        /// client-go calls this `DeletedFinalStateUnknown`.
        tombstone: bool,
    },
}

impl<K: Object> Event<K> {
    /// Returns the object's key.
    pub fn key(&self) -> ObjectKey {
        self.latest().key()
    }

    /// Returns the newest state in the event. For a deletion, that is the last known state.
    pub fn latest(&self) -> &Entry<K> {
        match self {
            Self::Added { object, .. } | Self::Updated { new: object, .. } | Self::Deleted { object, .. } => object,
        }
    }

    /// Returns the state before the event, or `None` for `Added`.
    pub fn before(&self) -> Option<&Entry<K>> {
        match self {
            Self::Added { .. } => None,
            Self::Updated { old: object, .. } | Self::Deleted { object, .. } => Some(object),
        }
    }

    /// Returns the state after the event, or `None` for `Deleted`.
    pub fn after(&self) -> Option<&Entry<K>> {
        (!matches!(self, Self::Deleted { .. })).then(|| self.latest())
    }

    /// Returns the states in the event: the old and then the new one for `Updated`, and the only one otherwise.
    pub fn entries(&self) -> impl Iterator<Item = &Entry<K>> {
        self.before().into_iter().chain(self.after())
    }

    /// Like [`entries`](Self::entries), but leaves out the states that could not be decoded.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<K>> {
        self.entries().filter_map(Entry::object)
    }

    /// Returns whether this is an `Added` for an object that already existed when the informer or the handler started.
    pub fn is_initial(&self) -> bool {
        matches!(self, Self::Added { initial: true, .. })
    }

    /// Returns whether this is an `Updated` whose two states have the same resourceVersion, as in a periodic resync.
    pub fn is_resync(&self) -> bool {
        matches!(self, Self::Updated { old, new } if old.stamp().is_same(new.stamp()))
    }
}

impl<K> Clone for Event<K> {
    fn clone(&self) -> Self {
        match self {
            Self::Added { object, initial } => Self::Added { object: object.clone(), initial: *initial },
            Self::Updated { old, new } => Self::Updated { old: old.clone(), new: new.clone() },
            Self::Deleted { object, tombstone } => Self::Deleted { object: object.clone(), tombstone: *tombstone },
        }
    }
}
