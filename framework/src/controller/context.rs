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

/// What one reconcile works with.
///
/// | To | Call |
/// |---|---|
/// | Read from the caches | [`get`](Self::get), [`follow`](Self::follow), [`store`](Self::store) |
/// | Keep an owner's children | [`apply`](Self::apply), [`apply_all`](Self::apply_all), [`create_once`](Self::create_once) |
/// | Label or annotate others' objects | [`mark_all`](Context::mark_all) |
/// | Write any object by a plan of your own | [`converge`](Self::converge), [`status`](Self::status) |
/// | Send a single request | [`api`](Self::api) |
///
/// Write through it. The caches lag behind the server, so the context notes each write, and the key's next reconcile
/// waits until the controller's informers show it. That holds for a write whose reply was lost too, and for a `get`
/// that was ahead of the cache. A reconcile therefore never redoes what the last one did.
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
    /// Reads and writes objects of type `K` on the server.
    pub fn api<K: Typed>(&self) -> Api<K> {
        self.client().api()
    }

    /// Reads and writes a kind that is known only at run time.
    pub fn api_of<K: Object>(&self, kind: Kind) -> Api<K> {
        self.client().api_of(kind)
    }

    /// The client behind [`api`](Self::api).
    pub fn client(&self) -> Client {
        self.core.client.observed(Arc::clone(&self.writes) as _)
    }

    /// Starts making the object at `key` right. See [`write`](mod@crate::write) for an example.
    ///
    /// `inputs` is whatever the plan depends on besides that object, such as its owner's UID and generation. While they
    /// stay the same, many writes to the object mean a fight, and a write that failed will fail again. When they change,
    /// the next write is sent at once.
    pub fn converge<'a, K: Object>(&'a self, api: Api<K>, key: &'a ObjectKey, inputs: impl Hash) -> Converge<'a, K> {
        Converge::new(&self.core.write_side, api, key, inputs)
    }

    /// Starts replacing `stored`, the status of `object`, with `wanted`. See [`status`](crate::status) for an example.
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

    /// As [`Finalizer::add`], with the backoff and the repair throttle of [`converge`](Self::converge).
    ///
    /// Returns `None` if the object is gone, is being deleted, or has a newer spec. Its event then brings the next
    /// reconcile, so do no more for it in this one.
    ///
    /// # Errors
    /// If the finalizer cannot be stored, or if another party keeps removing it.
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

    /// As [`Finalizer::remove`], with the backoff and the repair throttle of [`converge`](Self::converge).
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

    /// Reports the repair of something outside the cluster, as [`Write::repairing`] does for an object. It records the
    /// event `Repaired` with the note "Restored `what`", and counts in `trimtab_repairs_total`.
    pub fn record_repair(&self, resource: Reference, what: &str) {
        self.core.write_side.record_repair(resource, None, what);
    }

    /// Records Kubernetes events in the controller's name.
    pub fn recorder(&self) -> &Recorder {
        &self.core.write_side.recorder
    }

    /// Why this reconcile was queued.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    /// The priority at which it was queued.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// Queues another key of this controller, at this reconcile's priority.
    pub fn enqueue(&self, key: Q) {
        self.enqueue_at(key, self.priority);
    }

    /// Queues another key of this controller. Higher priorities run first.
    pub fn enqueue_at(&self, key: Q, priority: i32) {
        let by = Arc::clone(self.key_text.get_or_init(|| self.key.to_string().into()));
        self.core.queue.add_with(key, Add::new(Cause::Enqueued { by }).priority(priority));
    }

    /// Queues another key of this controller after a delay, at the default priority. The earliest time asked for wins.
    pub fn enqueue_after(&self, key: Q, delay: Duration) {
        self.core.queue.add_with(key, Add::new(Cause::Timer).after(delay));
    }

    /// Turns a panic or the controller's timeout into an error, while there is still time to report it.
    pub(super) async fn guarded<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.core.guarded(work, Duration::ZERO).await
    }

    /// Is cancelled when the manager begins to stop. The reconcile then has the grace period to finish.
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
