//! The caches that a controller has declared, and what it may do with each.

use std::{
    any::{Any, type_name},
    sync::Arc,
};

use super::{Error, children::Policy};
use crate::{
    informer::{AnyInformer, SharedInformer},
    object::{Object, ObjectKey, Undecodable},
    rbac::Verb,
    store::Store,
    wire::Packed,
};

/// How a controller uses a kind.
#[derive(Clone)]
pub(super) enum Role {
    /// The kind that it reconciles.
    Primary,
    /// It only reads the kind.
    Read,
    /// Reconciles subscribe to single objects.
    Followed,
    /// It writes objects of the kind as children.
    Owned(Arc<Policy>),
    /// It puts labels and annotations on objects that are not its own.
    Marked,
}

impl Role {
    /// Whoever writes also needs `get`, to read the object again after a lost race.
    pub(super) fn verbs(&self) -> &'static [Verb] {
        use Verb::{Create, Delete, Get, List, Patch, Watch};
        match self {
            Self::Read | Self::Followed => &[List, Watch],
            Self::Primary => &[Get, List, Watch],
            Self::Marked => &[Get, List, Watch, Patch],
            Self::Owned(policy) if policy.needs_delete() => &[Get, List, Watch, Create, Patch, Delete],
            Self::Owned(_) => &[Get, List, Watch, Create, Patch],
        }
    }

    /// How the inspector says it, as in "owned by database".
    pub(super) fn participle(&self) -> &'static str {
        match self {
            Self::Primary => "reconciled",
            Self::Read => "watched",
            Self::Followed => "followed",
            Self::Owned(_) => "owned",
            Self::Marked => "marked",
        }
    }

    pub(super) fn wakes_followers(&self) -> bool {
        matches!(self, Self::Followed | Self::Owned(_) | Self::Marked)
    }
}

/// One declared cache.
pub(super) struct Cache {
    /// Its place among the controller's caches.
    pub(super) position: usize,
    pub(super) informer: Arc<dyn AnyInformer>,
    pub(super) role: Role,
}

impl Cache {
    /// Its store, if it holds objects of type `K`.
    pub(super) fn store<K: Object>(&self) -> Option<Store<K>> {
        (&*self.informer as &dyn Any).downcast_ref().map(SharedInformer::store)
    }

    /// Its objects, if they are of type `K`, decoded or packed.
    pub(super) fn objects<K: Object>(&self) -> Option<Objects<K>> {
        self.store().map(Objects::Decoded).or_else(|| self.store().map(Objects::Packed))
    }

    /// Whether an object with this key could be in it. If not, a miss would prove nothing.
    pub(super) fn covers(&self, key: &ObjectKey) -> bool {
        self.informer.kind().is_namespaced() == key.namespace().is_some() && self.informer.scope().covers(key)
    }

    pub(super) fn does_not_cover(&self, key: &ObjectKey) -> Error {
        let (kind, scope) = (self.informer.kind(), self.informer.scope());
        Error::msg(match (kind.is_namespaced(), key.namespace()) {
            (true, None) => format!("{} {key} needs a namespace", kind.kind()),
            (false, Some(_)) => format!("{} {key} is cluster-scoped, and so has no namespace", kind.kind()),
            _ => format!("{} {key} is outside the scope that the controller watches ({scope})", kind.kind()),
        })
    }
}

pub(super) enum Objects<K> {
    Decoded(Store<K>),
    Packed(Store<Packed<K>>),
}

impl<K: Object> Objects<K> {
    pub(super) fn get(&self, key: &ObjectKey) -> Result<Option<Arc<K>>, Undecodable> {
        match self {
            Self::Decoded(store) => store.get(key),
            Self::Packed(store) => store.get(key)?.map(|packed| packed.unpack().map(Arc::new)).transpose(),
        }
    }
}

/// The error for a type that is used without the builder's method `call`.
pub(super) fn undeclared<K>(call: &str) -> Error {
    // Drops the module paths, also inside generic arguments.
    let name: String = type_name::<K>().split_inclusive('<').filter_map(|part| part.rsplit("::").next()).collect();
    Error::msg(format!("the controller has not declared {name}: add `.{call}(Watch::<{name}>::new())` to it"))
}
