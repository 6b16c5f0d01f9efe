use std::{
    fmt,
    hash::Hash,
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Cause, Error, Key, workers::Core, write_log::WriteLog};
use crate::{
    client::{Api, Client, Observer},
    events::{Recorder, Reference},
    finalizer::Finalizer,
    object::{Kind, Metadata, Object, ObjectKey, Typed},
    status::StatusUpdate,
    workqueue::Add,
    write::{Converge, Failure, Write},
};

/// A reconciler's access to the caches, the API server and the work queue. Each reconcile gets its own.
///
/// | To | Call |
/// |---|---|
/// | Read from the caches | [`get`](Self::get), [`follow`](Self::follow), [`store`](Self::store) |
/// | Create and update an owner's children | [`apply`](Self::apply), [`apply_all`](Self::apply_all), [`create_once`](Self::create_once) |
/// | Label or annotate objects that you do not own | [`mark_all`](Context::mark_all) |
/// | Write any other object, or a status | [`converge`](Self::converge), [`status`](Self::status) |
/// | Send a single request | [`api`](Self::api) |
/// | Record an event | [`recorder`](Self::recorder) |
///
/// Send all writes through the context, and not through a client of your own. Caches lag behind the API server, so a
/// reconcile could otherwise miss an object that the previous one created, and create it again. The context records
/// each write, and the key's next reconcile waits until the controller's caches show it. The same holds for a write
/// whose response was lost, and for a `get` from the API server that returned a newer object than the cache had.
pub struct Context<Q = ObjectKey> {
    pub(super) core: Arc<Core<Q>>,
    pub(super) key: Q,
    /// The key as text, which the causes of all the keys that it queues share.
    pub(super) key_text: OnceLock<Arc<str>>,
    pub(super) writes: Arc<WriteLog>,
    pub(super) cause: Cause,
    pub(super) priority: i32,
}

impl<Q: Key> Context<Q> {
    /// Returns a client for objects of type `K`. Its reads go to the API server, and not to the cache.
    ///
    /// The kind need not be declared. Add the permissions for your requests with
    /// [`Controller::allow`](super::Controller::allow).
    pub fn api<K: Typed>(&self) -> Api<K> {
        self.client().api()
    }

    /// Like [`api`](Self::api), for a kind that is known only at run time.
    pub fn api_of<K: Object>(&self, kind: Kind) -> Api<K> {
        self.client().api_of(kind)
    }

    /// Returns the client behind [`api`](Self::api). Its writes are recorded in the same way.
    pub fn client(&self) -> Client {
        self.core.client.observed(Arc::clone(&self.writes) as _)
    }

    /// Prepares to bring the object at `key` to its desired state. Nothing is sent until you call [`Converge::run`].
    /// The [`write`](mod@crate::write) module has an example. For a child, [`apply`](Self::apply) is simpler.
    ///
    /// `inputs` is everything that the desired state depends on apart from the object itself, such as its owner's UID
    /// and generation. While the inputs stay the same, a failed write waits for its backoff, and many writes in a row
    /// are throttled as a conflict with another writer. When the inputs change, the next write is sent at once.
    pub fn converge<'a, K: Object>(&'a self, api: Api<K>, key: &'a ObjectKey, inputs: impl Hash) -> Converge<'a, K> {
        Converge::new(&self.core.write_side, api, key, inputs)
    }

    /// Prepares to change the status of `object` from `stored`, which is its status in the cache, to `wanted`. Nothing
    /// is sent until you call [`StatusUpdate::write`].
    ///
    /// The [`status`](crate::status) module has the rules and an example. An
    /// [`ObjectReconciler`](super::ObjectReconciler) does not need this for its own object.
    ///
    /// # Panics
    /// If either status cannot be serialised as JSON.
    pub fn status<'a, K: Object, S: Serialize>(
        &'a self,
        api: Api<K>,
        object: &'a K,
        stored: Option<&S>,
        wanted: &S,
    ) -> StatusUpdate<'a, K> {
        self.writes.works_for(api.kind(), &object.key());
        StatusUpdate {
            side: &self.core.write_side,
            last_writes: &self.core.status_writes,
            requeue_after: Box::new(|wait| self.writes.defer(wait)),
            api,
            object,
            known: json!(stored),
            wanted: json!(wanted),
            options: Default::default(),
        }
    }

    /// Adds `finalizer` to `object` if it is missing, and returns the stored object. Unlike [`Finalizer::add`], it has
    /// the backoff and the repair throttle of [`converge`](Self::converge).
    ///
    /// Returns `None` if the object is gone, is being deleted, or has a newer spec than `object`. End the reconcile in
    /// that case: the watch event for that change queues the key again.
    ///
    /// # Errors
    /// If the write fails, or if another writer keeps removing the finalizer.
    pub async fn add_finalizer<K: Object>(
        &self,
        api: Api<K>,
        object: Arc<K>,
        finalizer: Finalizer,
    ) -> Result<Option<Arc<K>>, Failure> {
        let (key, resource) = (K::key(&object), Reference::of(api.kind(), &*object));
        let spec = (K::uid(&object).to_owned(), K::generation(&object));
        let is_current = |seen: &K| seen.uid() == spec.0 && seen.generation() == spec.1 && !seen.is_deleting();
        let plan = |seen: Option<&K>| {
            let seen = seen.filter(|seen| is_current(seen))?;
            Some(set_finalizers(seen, finalizer.added(seen)?)?.for_resource(resource.clone()))
        };
        let converged = self.converge(api, &key, (&spec, finalizer.name())).run(Some(object), plan).await?;
        Ok(converged.object.filter(|stored| is_current(stored)))
    }

    /// Removes `finalizer` from `object`. Unlike [`Finalizer::remove`], it has the backoff and the repair throttle of
    /// [`converge`](Self::converge). It succeeds if the finalizer or the object is already gone.
    ///
    /// # Errors
    /// If the write fails, or if the finalizer is still there afterwards.
    pub async fn remove_finalizer<K: Object>(
        &self,
        api: Api<K>,
        object: &K,
        finalizer: Finalizer,
    ) -> Result<(), Failure> {
        let (key, resource) = (object.key(), Reference::of(api.kind(), object));
        let plan = |seen: Option<&Metadata>| {
            let seen = seen.filter(|seen| seen.uid() == object.uid())?;
            Some(set_finalizers(seen, finalizer.removed(seen)?)?.for_resource(resource.clone()))
        };
        // The metadata alone, so that it works for an object that cannot be decoded.
        let converge = self.converge(self.api_of(api.kind().clone()), &key, (object.uid(), finalizer.name()));
        converge.run(Some(Arc::new(object.metadata().clone().into())), plan).await.map(drop)
    }

    /// Reports that you have corrected drift outside the cluster, as [`Write::repairing`] does for an object.
    ///
    /// `resource` gets a `Repaired` event with the note "Restored `what`", and `trimtab_repairs_total` goes up by one.
    pub fn record_repair(&self, resource: Reference, what: &str) {
        self.core.write_side.record_repair(resource, None, what);
    }

    /// Returns the recorder for Kubernetes events, which names this controller as their source.
    pub fn recorder(&self) -> &Recorder {
        &self.core.write_side.recorder
    }

    /// Returns why this key was queued. Use it only for logging: several events can be merged into one reconcile, and
    /// this is just the first of them.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    /// Returns the priority at which this key was queued. Unless you chose another, that is 0 after a change, and
    /// [`LOW_PRIORITY`](super::LOW_PRIORITY) after an initial list or a resync.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// Queues a key of this controller, at the current reconcile's priority. A key that is already waiting in the queue
    /// is not added twice.
    pub fn enqueue(&self, key: Q) {
        self.enqueue_with_priority(key, self.priority);
    }

    /// Queues a key of this controller at `priority`. Higher priorities are reconciled first.
    pub fn enqueue_with_priority(&self, key: Q, priority: i32) {
        let by = Arc::clone(self.key_text.get_or_init(|| self.key.to_string().into()));
        self.core.queue.add_with(key, Add::new(Cause::Enqueued { by }).priority(priority));
    }

    /// Queues a key of this controller after `delay`, at priority 0. If the key is already scheduled, the earlier of
    /// the two times is used.
    pub fn enqueue_after(&self, key: Q, delay: Duration) {
        self.core.queue.add_with(key, Add::new(Cause::Timer).after(delay));
    }

    /// Turns a panic or the controller's timeout into an error, while there is still time to report it.
    pub(super) async fn guarded<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.core.guarded(work, Duration::ZERO).await
    }

    /// Returns a token that is cancelled when the manager begins to shut down. A long reconcile can use it to end
    /// early.
    ///
    /// The reconcile then has the [grace period](crate::manager::Settings::grace_period) to finish, and is dropped
    /// after that.
    pub fn stopping(&self) -> &CancellationToken {
        &self.core.stopping
    }
}

fn set_finalizers(object: &impl Object, finalizers: Vec<String>) -> Option<Write> {
    let state = |finalizers: &[String]| json!({"metadata": {"finalizers": finalizers}});
    Write::patch(&state(object.metadata().finalizers.as_deref().unwrap_or_default()), &state(&finalizers))
}

impl<Q> fmt::Debug for Context<Q> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("cause", &self.cause).field("priority", &self.priority).finish()
    }
}
