//! Finalizers, which keep a deleted object in the API server until its controller has cleaned up.
//!
//! A controller that is down when an object is deleted never sees the deletion. With a finalizer, the object only gets
//! a `deletionTimestamp`, and stays until the controller removes the finalizer.
//!
//! An [`ObjectReconciler`](crate::controller::ObjectReconciler) only names its finalizer, and the framework adds and
//! removes it. Other code follows this pattern:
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
    client::{Api, Error, Patch},
    object::Object,
};

/// The name of one controller's finalizer, with methods to add it to an object and remove it. Both need the permissions
/// [`rbac::FINALIZER`](crate::rbac::FINALIZER).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finalizer(&'static str);

impl Finalizer {
    /// Creates a finalizer. `name` should have the form `domain/purpose`, such as `example.com/dns-record`.
    ///
    /// Keep the name from one release to the next. Nothing removes a finalizer under its old name, so objects that have
    /// it could not be deleted.
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// Returns the name, as it appears in `metadata.finalizers`.
    pub const fn name(&self) -> &'static str {
        self.0
    }

    /// Returns whether `object` has this finalizer.
    pub fn is_on(&self, object: &impl Object) -> bool {
        object.metadata().finalizers.iter().flatten().any(|name| name == self.0)
    }

    /// Adds the finalizer if it is missing, and returns the stored object. Continue the same reconcile with that
    /// object, because a predicate may filter out the event that this write causes.
    ///
    /// Returns `None` if the object is being deleted or is gone. Create nothing for it in that case.
    ///
    /// In a reconciler, prefer [`Context::add_finalizer`](crate::controller::Context::add_finalizer), which also backs
    /// off if the write keeps failing or being undone.
    ///
    /// # Errors
    /// If the write fails, or still conflicts with other writers after 5 retries.
    pub async fn add<K: Object>(&self, api: &Api<K>, object: Arc<K>) -> Result<Option<Arc<K>>, Error> {
        Ok(edit(api, object, |object| self.added(object)).await?.filter(|object| !K::is_deleting(object)))
    }

    /// Removes this finalizer and keeps all others. Call it once the cleanup has succeeded. It succeeds if the
    /// finalizer or the object is already gone.
    ///
    /// In a reconciler, prefer [`Context::remove_finalizer`](crate::controller::Context::remove_finalizer).
    ///
    /// # Errors
    /// If the write fails, or still conflicts with other writers after 5 retries.
    pub async fn remove<K: Object>(&self, api: &Api<K>, object: Arc<K>) -> Result<(), Error> {
        edit(api, object, |object| self.removed(object)).await.map(drop)
    }

    /// The object's finalizers with this one, if it needs adding.
    pub(crate) fn added(&self, object: &impl Object) -> Option<Vec<String>> {
        (!object.is_deleting() && !self.is_on(object)).then(|| names(object).chain([self.0.into()]).collect())
    }

    /// The object's finalizers without this one, if it needs removing.
    pub(crate) fn removed(&self, object: &impl Object) -> Option<Vec<String>> {
        self.is_on(object).then(|| names(object).filter(|name| name != self.0).collect())
    }
}

fn names(object: &impl Object) -> impl Iterator<Item = String> {
    object.metadata().finalizers.iter().flatten().cloned()
}

/// Stores the list that `wanted` gives, if any. The patch names the version that the list was made from, so that
/// another's change in between is never overwritten.
async fn edit<K: Object>(
    api: &Api<K>,
    object: Arc<K>,
    wanted: impl Fn(&K) -> Option<Vec<String>>,
) -> Result<Option<Arc<K>>, Error> {
    let (key, uid) = (&K::key(&object), K::uid(&object).to_owned());
    let attempt = |seen: Option<Arc<K>>| {
        let seen = seen.filter(|seen| K::uid(seen) == uid);
        let patch = seen.as_deref().and_then(|seen| {
            Some(json!({"metadata": {"resourceVersion": seen.resource_version(), "finalizers": wanted(seen)?}}))
        });
        async move {
            match patch {
                Some(patch) => Ok(Some(Arc::new(api.patch(key, Patch::merge(patch)).await?))),
                None => Ok(seen),
            }
        }
    };
    api.retry_races(key, Some(object), attempt).await
}
