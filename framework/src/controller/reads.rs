//! Reading the controller's caches through its context.

use std::sync::Arc;

use super::{
    Context, Error, Key,
    declared::{Cache, undeclared},
};
use crate::{
    object::{Object, ObjectKey},
    store::Store,
};

impl<Q: Key> Context<Q> {
    /// Reads an object from the cache, without a request. Returns `None` if the object does not exist, or does not
    /// match the watch's selectors.
    ///
    /// Reading an object does not make its changes reconcile this key. If the reconcile's result depends on the object,
    /// use [`follow`](Self::follow).
    ///
    /// # Errors
    /// - The controller has not declared the type `K`.
    /// - The key is outside the namespaces or the name that the controller watches, so a miss would prove nothing.
    /// - The key lacks a namespace for a namespaced kind, or has one for a cluster-scoped kind.
    /// - The object cannot be decoded as a `K`.
    pub fn get<K: Object>(&self, key: &ObjectKey) -> Result<Option<Arc<K>>, Error> {
        self.read(key, "reads", |_| true, |_| {})
    }

    /// Reads an object as [`get`](Self::get) does, and reconciles this key again when that object is created, changed
    /// or deleted. The object need not exist yet.
    ///
    /// Call it in every reconcile. The subscription ends when a reconcile of this key finishes without having renewed
    /// it. So if a spec is changed to name another ConfigMap, the first one no longer causes reconciles.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::ConfigMap;
    /// use trimtab::prelude::*;
    ///
    /// fn colour(ctx: &Context, namespace: &str) -> Result<Option<String>, Error> {
    ///     let settings = ctx.follow::<ConfigMap>(&ObjectKey::namespaced(namespace, "settings"))?;
    ///     Ok(settings.and_then(|settings| settings.data.as_ref()?.get("colour").cloned()))
    /// }
    /// ```
    ///
    /// # Errors
    /// Those of `get`. It is also an error if `K` is not declared with [`follows`](super::Controller::follows), `owns`
    /// or `marks`.
    pub fn follow<K: Object>(&self, key: &ObjectKey) -> Result<Option<Arc<K>>, Error> {
        self.read(key, "follows", |cache| cache.role.wakes_followers(), |cache| self.subscribe(cache, key))
    }

    /// Returns the whole cache of type `K`, to list its objects or to use its indexes. If the controller has declared
    /// the type more than once, this is the cache of the first declaration.
    ///
    /// # Errors
    /// If the controller has no decoded cache of `K`. A type that it only `owns` or `follows` may be cached
    /// [packed](crate::Packed), so declare such a type with [`reads`](super::Controller::reads) too.
    pub fn store<K: Object>(&self) -> Result<Store<K>, Error> {
        self.core.caches.iter().find_map(Cache::store).ok_or_else(|| undeclared::<K>("reads"))
    }

    pub(super) fn subscribe(&self, cache: &Cache, object: &ObjectKey) {
        self.core.memory.follow(&self.key, (cache.position, object.clone()));
    }

    /// A type can be declared with several scopes, and the object may be in any that covers its key.
    fn read<K: Object>(
        &self,
        key: &ObjectKey,
        call: &str,
        is_usable: impl Fn(&Cache) -> bool,
        before_reading: impl Fn(&Cache),
    ) -> Result<Option<Arc<K>>, Error> {
        let usable = self.core.caches.iter().filter(|cache| is_usable(cache));
        let declared = usable.filter_map(|cache| Some((cache, cache.objects::<K>()?)));
        let (covering, others): (Vec<_>, Vec<_>) = declared.partition(|(cache, _)| cache.covers(key));
        if covering.is_empty() {
            return Err(others.first().map_or_else(|| undeclared::<K>(call), |(cache, _)| cache.does_not_cover(key)));
        }
        covering.iter().for_each(|(cache, _)| before_reading(cache));
        Ok(covering.iter().find_map(|(_, store)| store.get(key).transpose()).transpose()?)
    }
}
