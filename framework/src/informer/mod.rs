//! Informers: one watch and one cache for a kind, shared by all the code that needs it.
//!
//! A [`SharedInformer`] lists and watches a kind, keeps the objects in a [`Store`], and calls its event handlers after
//! each change. A [`Watch`] describes what to cache. In an operator, the [`Manager`](crate::manager::Manager) creates
//! and runs the informers for you. To use one without a manager:
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::Pod;
//! use trimtab::{Scope, informer::{SharedInformer, Watch}};
//!
//! # async fn example(client: trimtab::client::Client) -> Result<(), trimtab::informer::Error> {
//! let pods = SharedInformer::new(&client, Watch::<Pod>::new().scope(Scope::namespace("dev")));
//! pods.add_handler("printer", |event| async move { println!("{} changed", event.key()) })?;
//! tokio::spawn(pods.clone().run(Default::default()));
//!
//! pods.wait_synced().await?;
//! println!("{} pods", pods.store().len());
//! # Ok(()) }
//! ```

mod apply;
mod backlog;
mod catch_up;
mod erased;
mod event;
mod factory;
mod handler;
mod metrics;
mod run;
#[cfg(test)]
pub(crate) mod tests;
mod watch;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64},
    },
};

use parking_lot::Mutex;
use tokio::sync::watch::Sender;

use crate::{
    client::Client,
    object::{Kind, Object, Scope},
    reflector::{ApiSource, Diagnostics, ListWatch, WatchError},
    store::{Store, Writer},
};
pub(crate) use catch_up::catch_up;
pub(crate) use erased::AnyInformer;
pub use event::Event;
pub use factory::Factory;
use handler::Handlers;
pub use handler::{HandlerSettings, Registration};
use run::Lane;
pub use watch::Watch;

/// An error from an informer or a [`Factory`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The informer has stopped, or the handler that was waited for has been removed.
    #[error("the informer for {0} has stopped")]
    Stopped(Kind),
    /// A factory already has an informer for this kind, scope and Rust type, but with a different
    /// [transform](Watch::transform) or a different choice of [`keep_managed_fields`](Watch::keep_managed_fields).
    #[error("{0} is already cached in this scope and type with another transform. Share it, or cache a view")]
    TransformClash(Kind),
}

#[derive(Clone, Copy, Debug, Default)]
struct Progress {
    synced: bool,
    stopped: bool,
}

/// Keeps a [`Store`] up to date with the API server, and calls event handlers after each change. Clones share the same
/// informer.
///
/// Failed lists and watches are retried with backoff until the informer is stopped. [`last_error`](Self::last_error)
/// reports them. The [module's documentation](self) has an example.
pub struct SharedInformer<K> {
    shared: Arc<Shared<K>>,
}

// The lock order is a lane's queue, the store, then `handlers`.
struct Shared<K> {
    kind: Kind,
    scope: Scope,
    writer: Writer<K>,
    store: Store<K>,
    /// One for each namespace that is watched apart. `run` takes them.
    lanes: Mutex<Option<Vec<Lane<K>>>>,
    /// The namespace and the diagnostics of each lane.
    namespaces: Vec<Option<String>>,
    diagnostics: Vec<Diagnostics>,
    /// Whether a new leader has yet to compare the cache with the server.
    unconfirmed: AtomicBool,
    handlers: Handlers<K>,
    progress: Sender<Progress>,
    served: Sender<bool>,
    /// How many changes the store has had.
    events: AtomicU64,
}

impl<K: Object> SharedInformer<K> {
    /// Creates an informer for the objects that `watch` describes. It sends no request until [`run`](Self::run) is
    /// called.
    ///
    /// Each call creates a separate watch and cache. To share them, clone the informer or use a [`Factory`].
    pub fn new(client: &Client, watch: Watch<K>) -> Self {
        let (kind, scope, keep) = (watch.kind.clone(), watch.scope.clone(), watch.keep_managed_fields);
        if let Some((_, transform)) = &watch.transform {
            client.transforms.add(&kind, transform);
        }
        Self::from_sources(watch, |namespace| {
            ApiSource::new(client, &kind, namespace, &scope).keep_managed_fields(keep)
        })
    }

    /// Creates an informer that reads from your own [`ListWatch`], such as a fake in a test.
    ///
    /// `source` is called once for each namespace of the watch's scope. It is called once with `None` if the scope
    /// covers all namespaces, or if the kind is cluster-scoped. The scope's selectors are not applied to what a source
    /// returns.
    pub fn from_sources<S: ListWatch<K>>(watch: Watch<K>, mut source: impl FnMut(Option<&str>) -> S) -> Self {
        let writer = Writer::new();
        let store = writer.store();
        let namespaces = watch.scope.request_namespaces(&watch.kind).into_iter();
        let lanes: Vec<_> =
            namespaces.map(|namespace| Lane::new(&watch, source(namespace.as_deref()), namespace, &store)).collect();
        let shared = Shared {
            diagnostics: lanes.iter().map(|lane| lane.diagnostics.clone()).collect(),
            namespaces: watch.scope.request_namespaces(&watch.kind),
            unconfirmed: AtomicBool::new(false),
            handlers: Handlers::new(watch.kind.clone()),
            lanes: Mutex::new(Some(lanes)),
            progress: Sender::default(),
            served: Sender::default(),
            events: AtomicU64::new(0),
            kind: watch.kind,
            scope: watch.scope,
            writer,
            store,
        };
        Self { shared: Arc::new(shared) }
    }

    /// Returns the cache. Reading it sends no request, and does not start the informer.
    ///
    /// Until the informer [has synced](Self::has_synced), the cache is empty, or holds only some of the scope's
    /// namespaces.
    pub fn store(&self) -> Store<K> {
        self.shared.store.clone()
    }

    /// Returns the kind that is watched.
    pub fn kind(&self) -> &Kind {
        &self.shared.kind
    }

    /// Returns the namespaces and selectors of the watch.
    pub fn scope(&self) -> &Scope {
        &self.shared.scope
    }

    /// Returns whether the first list is in the store, for every namespace of the scope.
    ///
    /// Once true, it stays true, even while the watch is failing. Handlers may still be working through that list: see
    /// [`Registration::has_synced`].
    pub fn has_synced(&self) -> bool {
        self.shared.progress.borrow().synced
    }

    /// Waits until [`has_synced`](Self::has_synced) is true.
    ///
    /// There is no timeout. If the list keeps failing, as when a permission is missing, this keeps waiting, and
    /// [`last_error`](Self::last_error) says why.
    ///
    /// # Errors
    /// [`Error::Stopped`] if the informer stops before it has synced.
    pub async fn wait_synced(&self) -> Result<(), Error> {
        wait_synced(&self.shared.progress, self.kind()).await
    }

    /// Returns whether the API server serves the kind, and the store has a list of it.
    ///
    /// It is false before the first list. After that, it is false only while the kind of an [optional](Watch::optional)
    /// watch is absent. Use it to tell "not installed" from "installed, with no objects".
    pub fn is_served(&self) -> bool {
        *self.shared.served.borrow()
    }

    pub(crate) fn served_changes(&self) -> tokio::sync::watch::Receiver<bool> {
        self.shared.served.subscribe()
    }

    /// Returns the latest failure to list or watch. Returns `None` if there has been none, or if a watch has opened
    /// since.
    pub fn last_error(&self) -> Option<WatchError> {
        self.shared.diagnostics.iter().find_map(Diagnostics::last_error)
    }

    /// Registers an event handler, before or after the informer has started. `settings` is a [`HandlerSettings`], or
    /// just a name for logs and metrics.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::Pod;
    /// use trimtab::informer::{Error, Event, SharedInformer};
    ///
    /// async fn print_changes(pods: &SharedInformer<Pod>) -> Result<(), Error> {
    ///     let registration = pods.add_handler("printer", |event| async move {
    ///         match &event {
    ///             Event::Added { .. } => println!("{} was added", event.key()),
    ///             Event::Updated { .. } if event.is_resync() => {}
    ///             Event::Updated { .. } => println!("{} was updated", event.key()),
    ///             Event::Deleted { .. } => println!("{} was deleted", event.key()),
    ///         }
    ///     })?;
    ///     // Returns when the handler has seen every Pod that already existed.
    ///     registration.wait_synced().await
    /// }
    /// ```
    ///
    /// - The handler first gets an [`Event::Added`] for each object that is already in the store.
    /// - It runs on its own task, and gets one event at a time. The events of one key arrive in order.
    /// - When it is called, the store already shows that change or a later one.
    /// - A slow handler delays neither the store nor other handlers. If it falls far behind, its events are
    ///   [merged](HandlerSettings::backlog_limit).
    /// - If it panics, the panic is logged, that event is not retried, and the handler gets the next one.
    ///
    /// # Errors
    /// [`Error::Stopped`] if the informer has stopped.
    ///
    /// # Panics
    /// If it is called outside a tokio runtime.
    pub fn add_handler<F: Future<Output = ()> + Send + 'static>(
        &self,
        settings: impl Into<HandlerSettings>,
        handler: impl FnMut(Event<K>) -> F + Send + 'static,
    ) -> Result<Registration, Error> {
        // With the store held still, nothing can fall between the snapshot and the subscription.
        self.shared.store.with_entries(|stored| self.shared.handlers.add(settings.into(), stored.values(), handler))
    }
}

async fn wait_synced(progress: &Sender<Progress>, kind: &Kind) -> Result<(), Error> {
    match progress.subscribe().wait_for(|progress| progress.synced || progress.stopped).await {
        Ok(progress) if progress.synced => Ok(()),
        _ => Err(Error::Stopped(kind.clone())),
    }
}

impl<K> Clone for SharedInformer<K> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared) }
    }
}

impl<K> fmt::Debug for SharedInformer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedInformer({}, {})", self.shared.kind, self.shared.scope)
    }
}
