//! The informer's tasks: a reflector and a consumer for each lane, and the resync timer.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use futures_util::future::BoxFuture;
use tokio::{task::JoinSet, time::sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Shared, SharedInformer, Watch, apply::apply};
use crate::{
    delta_fifo::{Batch, DeltaFifo},
    object::Object,
    reflector::{Health, ListWatch, Reflector},
    store::Store,
};

/// One watch, and the queue through which it feeds its part of the store.
pub(super) struct Lane<K> {
    namespace: Option<String>,
    fifo: DeltaFifo<K>,
    reflector: BoxFuture<'static, ()>,
    pub(super) health: Health,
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
        let reflector = Reflector::new(name, source, fifo.clone())
            .settings(watch.reflector.clone().unwrap_or_default())
            .shared_transform(watch.transform.as_ref().map(|(_, transform)| Arc::clone(transform)));
        Self {
            namespace,
            fifo,
            health: reflector.health(),
            reflector: Box::pin(reflector.run(CancellationToken::new())),
        }
    }
}

impl<K: Object> SharedInformer<K> {
    /// Lists, watches and serves the handlers until `stop`. The store stays readable afterwards.
    ///
    /// An informer runs once: any further call only waits for `stop`.
    ///
    /// # Panics
    /// If an index function does.
    pub async fn run(self, stop: CancellationToken) {
        let Some(lanes) = self.shared.lanes.lock().take() else { return stop.cancelled_owned().await };
        let stopped = MarkStopped(&self.shared);
        let fifos: Vec<_> = lanes.iter().map(|lane| lane.fifo.clone()).collect();
        if lanes.is_empty() {
            self.shared.mark_synced();
        }
        let unsynced = Arc::new(AtomicUsize::new(lanes.len()));
        let mut tasks = JoinSet::new();
        for lane in lanes {
            tasks.spawn(lane.reflector);
            tasks.spawn(Arc::clone(&self.shared).consume(lane.fifo, lane.namespace, Arc::clone(&unsynced)));
        }
        let crash = tokio::select! {
            () = stop.cancelled() => None,
            () = self.shared.resync(&fifos) => None,
            Some(Err(crash)) = tasks.join_next() => crash.try_into_panic().ok(),
        };
        tasks.shutdown().await;
        drop(stopped);
        self.shared.handlers.stopped().await;
        if let Some(panic) = crash {
            std::panic::resume_unwind(panic);
        }
    }
}

impl<K: Object> Shared<K> {
    async fn consume(self: Arc<Self>, fifo: DeltaFifo<K>, namespace: Option<String>, unsynced: Arc<AtomicUsize>) {
        loop {
            let was_first_list = fifo.pop(|batch| self.apply(batch, namespace.as_deref())).await;
            if was_first_list && unsynced.fetch_sub(1, Ordering::AcqRel) == 1 {
                self.mark_synced();
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// One write for the whole batch, so the store only ever shows a state that the server had. Handlers are told
    /// within it: whatever they then read waits for the write to end.
    fn apply(&self, batch: Batch<K>, namespace: Option<&str>) -> bool {
        let changes = self.writer.write(|store| {
            let changes = apply(store, batch.keys, batch.initial);
            if let Some(version) = batch.resource_version {
                if let Some(namespace) = namespace {
                    store.set_namespace_version(namespace, &version);
                }
                store.set_resource_version(version);
            }
            self.handlers.deliver(&changes);
            changes
        });
        // Freeing the old objects is slow, and readers need not wait for it.
        drop(changes);
        batch.initial
    }

    async fn resync(&self, fifos: &[DeltaFifo<K>]) {
        loop {
            let Some(due) = self.handlers.next_resync() else {
                self.handlers.added.notified().await;
                continue;
            };
            tokio::select! {
                () = self.handlers.added.notified() => {}
                () = sleep_until(due) => {
                    self.handlers.begin_resync();
                    fifos.iter().for_each(DeltaFifo::resync);
                }
            }
        }
    }

    fn mark_synced(&self) {
        self.progress.send_modify(|progress| progress.synced = true);
        self.handlers.informer_synced();
    }
}

/// Releases every waiter, also when the `run` future is dropped.
struct MarkStopped<'a, K: Object>(&'a Shared<K>);

impl<K: Object> Drop for MarkStopped<'_, K> {
    fn drop(&mut self) {
        self.0.handlers.stop();
        self.0.progress.send_modify(|progress| progress.stopped = true);
    }
}
