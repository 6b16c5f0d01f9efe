//! The informer's tasks: a reflector and a consumer for each lane, and the resync timer.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{task::JoinSet, time::sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Shared, SharedInformer, Watch, apply::apply};
use crate::{
    delta_fifo::{Batch, DeltaFifo},
    object::Object,
    reflector::{Diagnostics, ListWatch, Reflector},
    store::Store,
};

/// One watch, and the queue through which it feeds its part of the store.
pub(super) struct Lane<K> {
    namespace: Option<String>,
    fifo: DeltaFifo<K>,
    reflector: BoxFuture<'static, ()>,
    pub(super) diagnostics: Diagnostics,
}

impl<K: Object> Lane<K> {
    pub(super) fn new(
        watch: &Watch<K>,
        source: impl ListWatch<K>,
        namespace: Option<String>,
        store: &Store<K>,
    ) -> Self {
        let name =
            namespace.as_ref().map_or_else(|| watch.kind.to_string(), |name| format!("{} in {name}", watch.kind));
        let fifo = DeltaFifo::for_namespace(store.clone(), namespace.clone());
        let mut settings = watch.reflector.clone().unwrap_or_default();
        settings.optional |= watch.optional;
        settings.optional_permission |= watch.optional_permission;
        let reflector = Reflector::new(name, source, fifo.clone())
            .settings(settings)
            .shared_transform(watch.transform.as_ref().map(|(_, transform)| Arc::clone(transform)));
        Self {
            namespace,
            fifo,
            diagnostics: reflector.diagnostics(),
            reflector: Box::pin(reflector.run(CancellationToken::new())),
        }
    }
}

impl<K: Object> SharedInformer<K> {
    /// Lists and watches the kind, and delivers events to the handlers, until `stop` is cancelled or the future is
    /// dropped. Failed requests are retried, and never end it.
    ///
    /// Stopping cancels any handler call in progress. The store stays readable, but is no longer updated.
    ///
    /// An informer runs only once. A second call, on any clone, just waits for its own `stop`.
    ///
    /// # Panics
    /// If an index function panics. A panic in a [transform](Watch::transform) only makes that object undecodable.
    pub async fn run(self, stop: CancellationToken) {
        let Some(lanes) = self.shared.lanes.lock().take() else { return stop.cancelled_owned().await };
        let closing = CloseOnDrop(&self.shared);
        if lanes.is_empty() {
            self.shared.mark_synced();
        }
        let unsynced = Arc::new(AtomicUsize::new(lanes.len()));
        let (mut tasks, mut consumers) = (JoinSet::new(), Vec::new());
        for Lane { namespace, fifo, reflector, diagnostics } in lanes {
            let (shared, unsynced) = (Arc::clone(&self.shared), Arc::clone(&unsynced));
            let consumer = Arc::new(Consumer { shared, fifo, namespace, diagnostics, unsynced });
            tasks.spawn(reflector);
            tasks.spawn(Arc::clone(&consumer).run());
            consumers.push(consumer);
        }
        tasks.spawn(Arc::clone(&self.shared).resync(consumers));
        let crash = tokio::select! {
            () = stop.cancelled() => None,
            Some(Err(crash)) = tasks.join_next() => crash.try_into_panic().ok(),
        };
        tasks.shutdown().await;
        drop(closing);
        self.shared.handlers.stopped().await;
        if let Some(panic) = crash {
            std::panic::resume_unwind(panic);
        }
    }
}

/// Takes batches from one lane's queue.
struct Consumer<K> {
    shared: Arc<Shared<K>>,
    fifo: DeltaFifo<K>,
    namespace: Option<String>,
    diagnostics: Diagnostics,
    /// How many of the informer's lanes still lack their first list.
    unsynced: Arc<AtomicUsize>,
}

impl<K: Object> Consumer<K> {
    async fn run(self: Arc<Self>) {
        loop {
            self.next_batch().await;
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn next_batch(&self) {
        let was_first_list = self.fifo.pop(|batch| self.shared.apply(batch, self)).await;
        if was_first_list && self.unsynced.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.shared.mark_synced();
        }
    }

    /// The repeats are delivered when this returns. Left in the queue, they could go to the handlers that the next
    /// resync is for.
    fn resync(&self) {
        self.fifo.resync();
        self.next_batch().now_or_never();
    }
}

impl<K: Object> Shared<K> {
    /// One write for the whole batch, so the store only ever shows a state that the server had. Handlers are told
    /// within it: whatever they then read waits for the write to end.
    fn apply(&self, batch: Batch<K>, lane: &Consumer<K>) -> bool {
        let served = batch.resource_version.as_ref().map(|version| !version.is_empty());
        let changes = self.writer.write(|store| {
            let changes = apply(store, batch.keys, batch.initial);
            if let Some(version) = batch.resource_version {
                if let Some(namespace) = &lane.namespace {
                    store.set_namespace_version(namespace, &version);
                }
                store.set_resource_version(version);
            }
            if let Some(served) = served.filter(|served| *served != *self.served.borrow()) {
                self.served.send_replace(served);
            }
            if let Some(number) = batch.list {
                lane.diagnostics.freshness().list_applied(number);
            }
            self.handlers.deliver(&changes);
            changes
        });
        self.events.fetch_add(changes.events.len() as u64, Ordering::Relaxed);
        // Freeing the old objects is slow, and readers need not wait for it.
        drop(changes);
        batch.initial
    }

    async fn resync(self: Arc<Self>, consumers: Vec<Arc<Consumer<K>>>) {
        loop {
            let Some(due) = self.handlers.next_resync() else {
                self.handlers.added.notified().await;
                continue;
            };
            tokio::select! {
                () = self.handlers.added.notified() => {}
                () = sleep_until(due) => {
                    self.handlers.begin_resync();
                    consumers.iter().for_each(|consumer| consumer.resync());
                }
            }
        }
    }

    fn mark_synced(&self) {
        self.progress.send_modify(|progress| progress.synced = true);
        self.handlers.informer_synced();
    }

    /// Interrupts the handlers and fails every wait. An informer that has not started never will.
    pub(super) fn close(&self) {
        let _unstarted = self.lanes.lock().take();
        self.handlers.stop();
        self.progress.send_modify(|progress| progress.stopped = true);
    }
}

/// Releases every waiter, also when the `run` future is dropped.
struct CloseOnDrop<'a, K: Object>(&'a Shared<K>);

impl<K: Object> Drop for CloseOnDrop<'_, K> {
    fn drop(&mut self) {
        self.0.close();
    }
}
