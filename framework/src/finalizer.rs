//! Keeps an object from vanishing until what was made for it is cleaned up.
//!
//! A controller that is down when an object goes never hears of it. With a finalizer the object waits, marked as
//! deleting, until the controller is back and lets it go.
//!
//! ```
//! use std::sync::Arc;
//!
//! use k8s_openapi::api::core::v1::Service;
//! use trimtab::{Object, client::{Api, Error}, finalizer::Finalizer};
//!
//! const DNS_RECORD: Finalizer = Finalizer::new("example.com/dns-record");
//!
//! async fn reconcile(api: &Api<Service>, service: Arc<Service>) -> Result<(), Error> {
//!     if service.is_deleting() {
//!         // Delete the record here. This may run twice.
//!         return DNS_RECORD.remove(api, service).await;
//!     }
//!     let Some(service) = DNS_RECORD.add(api, service).await? else { return Ok(()) };
//!     // Only now create the record.
//!     Ok(())
//! }
//! ```

use std::sync::Arc;

use serde_json::json;

use crate::{
    client::{Api, CONFLICT_RETRIES, Error, Patch},
    object::Object,
};

/// One controller's finalizer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finalizer(&'static str);

impl Finalizer {
    /// A finalizer of this name, which should have the form `domain/purpose`.
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// Its name.
    pub const fn name(&self) -> &'static str {
        self.0
    }

    /// Whether the object carries it.
    pub fn is_on(&self, object: &impl Object) -> bool {
        object.metadata().finalizers.iter().flatten().any(|name| name == self.0)
    }

    /// Makes sure that the finalizer is stored, and returns the object as it then is. Carry on with that one in the
    /// same run: a predicate may hide the event that this write causes.
    ///
    /// Returns `None` if the object is deleting or gone, and nothing more should be made for it.
    ///
    /// # Errors
    /// If the write fails, or keeps losing to other writers.
    pub async fn add<K: Object>(&self, api: &Api<K>, object: Arc<K>) -> Result<Option<Arc<K>>, Error> {
        let object = edit(api, object, |object| {
            let with_ours = || [names(object), vec![self.0.into()]].concat();
            (!object.is_deleting() && !self.is_on(object)).then(with_ours)
        });
        Ok(object.await?.filter(|object| !K::is_deleting(object)))
    }

    /// Takes the finalizer off, and leaves every other. Call it once the cleanup has succeeded.
    ///
    /// # Errors
    /// If the write fails, or keeps losing to other writers. An object that is gone is no error.
    pub async fn remove<K: Object>(&self, api: &Api<K>, object: Arc<K>) -> Result<(), Error> {
        let others = |object: &K| names(object).into_iter().filter(|name| name != self.0).collect();
        edit(api, object, |object| self.is_on(object).then(|| others(object))).await.map(drop)
    }
}

fn names(object: &impl Object) -> Vec<String> {
    object.metadata().finalizers.clone().unwrap_or_default()
}

/// Stores the list that `wanted` gives, if any. The patch names the version that the list was made from, so that
/// another's change in between is never overwritten.
async fn edit<K: Object>(
    api: &Api<K>,
    mut object: Arc<K>,
    wanted: impl Fn(&K) -> Option<Vec<String>>,
) -> Result<Option<Arc<K>>, Error> {
    let mut retries_left = CONFLICT_RETRIES;
    while let Some(finalizers) = wanted(&object) {
        let (key, version) = (K::key(&object), K::resource_version(&object));
        let patch = Patch::merge(json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}}));
        match api.patch(&key, patch).await {
            Ok(stored) => return Ok(Some(Arc::new(stored))),
            Err(error) if error.is_not_found() => return Ok(None),
            Err(error) if error.is_conflict() && retries_left > 0 => retries_left -= 1,
            Err(error) => return Err(error),
        }
        match api.get(&key).await? {
            Some(fresh) if fresh.uid() == K::uid(&object) => object = Arc::new(fresh),
            _ => return Ok(None),
        }
    }
    Ok(Some(object))
}
