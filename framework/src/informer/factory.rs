use std::{
    any::{Any, TypeId},
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use dashmap::DashMap;
use prometheus::Registry;
use tokio::{sync::Notify, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{AnyInformer, Error, SharedInformer, Watch, metrics::Collector};
use crate::{
    client::Client,
    object::{Kind, Object},
    reflector,
};

/// Creates informers and shares them, like client-go's `SharedInformerFactory`. Clones share the same informers.
///
/// Two requests get the same informer if they have the same kind, scope and Rust type, and agree on
/// [`optional`](Watch::optional) and [`if_permitted`](Watch::if_permitted). A [`Manager`](crate::manager::Manager) has
/// its own factory, so you need one only in a program without a manager:
///
/// ```
/// use k8s_openapi::api::core::v1::{Node, Pod};
/// use tokio_util::sync::CancellationToken;
/// use trimtab::{client::Client, informer::{Error, Factory, Watch}};
///
/// async fn count(client: Client, stop: CancellationToken) -> Result<(), Error> {
///     let factory = Factory::new(client, Default::default());
///     let pods = factory.informer_for(Watch::<Pod>::new())?;
///     let nodes = factory.informer_for(Watch::<Node>::new())?;
///     tokio::spawn(factory.run(stop));
///
///     pods.wait_synced().await?;
///     nodes.wait_synced().await?;
///     println!("{} Pods on {} Nodes", pods.store().len(), nodes.store().len());
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Factory {
    client: Client,
    reflector: reflector::Settings,
    made: Arc<Informers>,
    grown: Arc<Notify>,
    closed: Arc<AtomicBool>,
}

pub(super) type Informers = DashMap<Identity, Made>;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub(super) kind: Kind,
    pub(super) scope: String,
    pub(super) type_name: &'static str,
    type_id: TypeId,
    optional: bool,
    optional_permission: bool,
}

pub(super) struct Made {
    pub(super) informer: Arc<dyn AnyInformer>,
    /// The transform's name, and whether `managedFields` stays.
    trimming: (Option<&'static str>, bool),
    started: bool,
}

impl Factory {
    /// Creates a factory with no informers. They will use the `reflector` settings, unless their watch
    /// [has its own](Watch::reflector).
    pub fn new(client: Client, reflector: reflector::Settings) -> Self {
        Self { client, reflector, made: Arc::default(), grown: Arc::default(), closed: Arc::default() }
    }

    /// Returns the informer for `watch`, and creates it if there is none. If the factory is running, a new informer
    /// starts at once.
    ///
    /// # Errors
    /// [`Error::TransformClash`] if the existing informer has a transform of another name, or differs in whether it has
    /// a transform or keeps `managedFields`.
    pub fn informer_for<K: Object>(&self, watch: Watch<K>) -> Result<SharedInformer<K>, Error> {
        let (informer, clash) = self.get_or_make(watch);
        clash.map_or(Ok(informer), Err)
    }

    /// Registers the `trimtab_informer_*` metrics with `registry`. They also cover informers that are created later.
    ///
    /// # Errors
    /// If the registry already has these metrics.
    pub fn register_metrics(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(Collector::new(Arc::downgrade(&self.made))?))
    }

    /// Returns whether every informer created so far has synced. It is true if there are none.
    pub fn has_synced(&self) -> bool {
        self.made.iter().all(|made| made.informer.has_synced())
    }

    /// Runs all informers, including those that are created later, until `stop` is cancelled.
    ///
    /// A factory runs only once. An informer that is created after it has stopped never starts, and waiting for it
    /// returns [`Error::Stopped`].
    ///
    /// # Panics
    /// If an index function panics. The other informers are stopped first.
    pub async fn run(self, stop: CancellationToken) {
        let closing = self.close_on_drop();
        let stop = stop.child_token();
        let mut running = JoinSet::new();
        let mut crash = None;
        while crash.is_none() && !stop.is_cancelled() {
            for mut made in self.made.iter_mut().filter(|made| !made.started) {
                made.started = true;
                running.spawn(made.informer.run(stop.clone()));
            }
            tokio::select! {
                () = self.grown.notified() => {}
                () = stop.cancelled() => {}
                Some(Err(error)) = running.join_next() => crash = Some(error),
            }
        }
        stop.cancel();
        while let Some(result) = running.join_next().await {
            crash = crash.or(result.err());
        }
        closing.close().await;
        if let Some(panic) = crash.and_then(|crash| crash.try_into_panic().ok()) {
            std::panic::resume_unwind(panic);
        }
    }

    pub(crate) fn close_on_drop(&self) -> CloseOnDrop {
        CloseOnDrop(self.clone())
    }

    pub(crate) fn caches<K: Object>(&self) -> bool {
        self.made.iter().any(|made| made.key().type_id == TypeId::of::<K>())
    }

    pub(crate) fn all(&self) -> Vec<Arc<dyn AnyInformer>> {
        self.made.iter().map(|made| Arc::clone(&made.informer)).collect()
    }

    /// The informer, and an error too if it does not trim objects as `watch` asks.
    pub(crate) fn get_or_make<K: Object>(&self, mut watch: Watch<K>) -> (SharedInformer<K>, Option<Error>) {
        let trimming = (watch.transform.as_ref().map(|(name, _)| *name), watch.keep_managed_fields);
        let identity = Identity {
            kind: watch.kind.clone(),
            scope: watch.scope.to_string(),
            type_name: std::any::type_name::<K>(),
            type_id: TypeId::of::<K>(),
            optional: watch.optional,
            optional_permission: watch.optional_permission,
        };
        let made = self.made.entry(identity).or_insert_with(|| {
            watch.reflector.get_or_insert_with(|| self.reflector.clone());
            Made { informer: Arc::new(SharedInformer::new(&self.client, watch)), trimming, started: false }
        });
        self.grown.notify_one();
        if self.closed.load(SeqCst) {
            made.informer.close();
        }
        let informer: &dyn Any = &*made.informer;
        let informer = informer.downcast_ref::<SharedInformer<K>>().expect("the identity includes the type");
        (informer.clone(), (made.trimming != trimming).then(|| Error::TransformClash(informer.kind().clone())))
    }
}

/// Marks a factory's informers as stopped, so that neither a handler nor a waiter is left on one that never ran.
pub(crate) struct CloseOnDrop(Factory);

impl CloseOnDrop {
    /// As dropping it, and waits for the handlers to end.
    pub(crate) async fn close(self) {
        let factory = self.0.clone();
        drop(self);
        for informer in factory.all() {
            informer.closed().await;
        }
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        // Set first: an informer that the loop misses then sees it.
        self.0.closed.store(true, SeqCst);
        self.0.all().iter().for_each(|informer| informer.close());
    }
}

impl fmt::Debug for Factory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Factory").field("informers", &self.made.len()).finish()
    }
}
