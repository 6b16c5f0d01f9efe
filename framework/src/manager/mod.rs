//! The manager, which runs informers, controllers and tasks as one program, and serves its probes, metrics and
//! inspector.
//!
//! It starts the HTTP servers, then the caches, and once those have synced, the tasks and controllers. On shutdown the
//! controllers and tasks stop first, so a reconcile that is finishing still has its caches, and its events are still
//! sent.
//!
//! Most programs need only `manager::main`, from the feature `cli`, which adds flags, logging and leader election. To
//! embed controllers in a program of your own, create a [`Manager`] yourself:
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::Namespace;
//! use trimtab::{
//!     ObjectKey,
//!     controller::{Action, Context, Controller},
//!     manager::{Manager, Settings},
//! };
//!
//! #[tokio::main]
//! async fn main() -> Result<(), trimtab::manager::Error> {
//!     let mut settings = Settings::default();
//!     settings.probe_address = Some(([0, 0, 0, 0], 8081).into());
//!     let mut manager = Manager::connect(settings).await?;
//!
//!     let namespaces = manager.informer::<Namespace>();
//!     manager.add(Controller::new("greeter", &namespaces).reconcile(|key: ObjectKey, _: Context| async move {
//!         println!("hello, {key}");
//!         Ok(Action::done())
//!     }));
//!     manager.run_until_signal().await
//! }
//! ```

#[cfg(feature = "cli")]
pub mod cli;
mod election;
mod error;
mod lifecycle;
mod operator;
mod probes;
mod server;
mod signal;
mod stage;
mod startup;
mod takeover;
#[cfg(test)]
pub(crate) mod tests;
#[cfg(feature = "webhooks")]
mod webhooks;

use std::{fmt, net::SocketAddr, sync::OnceLock, time::Duration};

use prometheus::Registry;
use tokio_util::sync::CancellationToken;

use crate::{
    client::{self, Client, Fence},
    condition::{self, Condition, READY},
    controller::{self, Built, Environment},
    events::{self, Recorder},
    informer::{self, Factory, SharedInformer, Watch},
    leader::{self, Elector},
    object::{Object, Typed},
    reflector, status, workqueue,
};
#[cfg(feature = "cli")]
pub use cli::program::{main, main_with};
pub use error::{Error, TaskError};
pub use operator::Operator;
use probes::Checks;
use server::Listener;
pub use signal::stop_on_signal;
use stage::Task;

/// The options of a [`Manager`]. Start from `Settings::default()`, and set the fields that you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// How [`Manager::connect`] finds and talks to the API server.
    pub client: client::Settings,
    /// How the informers list and watch.
    pub reflector: reflector::Settings,
    /// The address that serves `/metrics`. Default: `None`, which turns it off. `[::]` falls back to `0.0.0.0` on a
    /// host without IPv6.
    pub metrics_address: Option<SocketAddr>,
    /// The address that serves `/healthz` and `/readyz`. Default: `None`, which turns them off. They are served from a
    /// thread of their own, so busy reconcilers cannot make a probe time out.
    pub probe_address: Option<SocketAddr>,
    /// The address that serves the inspector, a read-only web page for debugging the controllers. Default: `None`,
    /// which turns it off. The inspector has no login, so this must be a loopback address.
    pub inspect_address: Option<SocketAddr>,
    /// How long the manager may take at startup to reach the API server and sync the caches. After that, it fails with
    /// [`Error::NotSynced`]. Default: 2 minutes.
    pub sync_timeout: Duration,
    /// How long running reconciles and tasks may take to finish on shutdown. After that they are dropped, and the
    /// manager returns [`Error::GracePeriod`]. Default: 30 s.
    pub grace_period: Duration,
    /// Turns on leader election, so that only one of several replicas runs controllers and writes. Default: `None`,
    /// with which every replica does.
    pub leader_election: Option<leader::Settings>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            client: client::Settings::default(),
            reflector: reflector::Settings::default(),
            metrics_address: None,
            probe_address: None,
            inspect_address: None,
            sync_timeout: Duration::from_secs(120),
            grace_period: Duration::from_secs(30),
            leader_election: None,
        }
    }
}

/// Runs controllers and tasks, and owns what they share: the client, the informers, the metrics registry and the event
/// recorder.
///
/// Create one with [`connect`](Self::connect), [`add`](Self::add) the controllers, and call
/// [`run_until_signal`](Self::run_until_signal). The [module's documentation](crate::manager) has an example.
pub struct Manager {
    settings: Settings,
    environment: Environment,
    first_clash: OnceLock<informer::Error>,
    event_sink: events::Sink,
    elector: Option<Elector>,
    metrics_listener: Option<Listener>,
    probe_listener: Option<Listener>,
    inspect_listener: Option<Listener>,
    liveness: Checks,
    readiness: Checks,
    controllers: Vec<Built>,
    leader_tasks: Vec<Task>,
    replica_tasks: Vec<Task>,
    /// These start before the caches and stop last.
    webhook_tasks: Vec<Task>,
    /// Whether `/readyz` waits for the caches.
    caches_gate_readiness: bool,
}

impl Manager {
    /// Creates a manager for the cluster of your kubeconfig, or else of the pod's service account. It opens the ports
    /// in `settings`, but sends no request until it runs.
    ///
    /// # Errors
    /// [`Error::Connect`] if there is no usable kubeconfig or service account, and otherwise the errors of
    /// [`new`](Self::new).
    pub async fn connect(settings: Settings) -> Result<Self, Error> {
        Self::new(Client::connect(settings.client.clone()).await?, settings)
    }

    /// Creates a manager that uses an existing client, and opens the ports in `settings`. `settings.client` is ignored.
    ///
    /// # Errors
    /// - [`Error::Bind`] if a port cannot be opened, or the inspector's address is not on loopback.
    /// - [`Error::Leader`] if the leader election settings are invalid.
    pub fn new(client: Client, settings: Settings) -> Result<Self, Error> {
        let registry = Registry::new();
        let client = client.metered(client::Metrics::new(&registry)?);
        let (mut elector, mut fence) = (None, None);
        if let Some(election) = settings.leader_election.clone() {
            election.check()?;
            let metrics = leader::Metrics::new(&registry, &election.lease_name)?;
            elector = Some(Elector::new(&client, election, fence.insert(Fence::default()).clone(), metrics));
        }
        let (events, event_sink) = events::channel(client.clone().fenced(fence.as_ref().map(Fence::for_events)));
        let client = client.fenced(fence);
        let informers = Factory::new(client.clone(), settings.reflector.clone());
        informers.register_metrics(&registry)?;
        let environment = Environment {
            decoded: Vec::new(),
            client,
            events,
            metrics: controller::Metrics::new(&registry)?,
            queue_metrics: workqueue::Metrics::new(&registry)?,
            signals: controller::Signals::default(),
            inspected: settings.inspect_address.map(|_| Default::default()),
            resources: Default::default(),
            informers,
            registry,
        };
        let on_loopback = |address| Listener::bind_loopback("the inspector", address);
        Ok(Self {
            inspect_listener: settings.inspect_address.map(on_loopback).transpose()?,
            metrics_listener: settings.metrics_address.map(|address| Listener::bind("metrics", address)).transpose()?,
            probe_listener: settings.probe_address.map(|address| Listener::bind("probes", address)).transpose()?,
            settings,
            environment,
            first_clash: OnceLock::new(),
            event_sink,
            elector,
            liveness: Checks::new("healthz"),
            readiness: Checks::new("readyz"),
            controllers: Vec::new(),
            leader_tasks: Vec::new(),
            replica_tasks: Vec::new(),
            webhook_tasks: Vec::new(),
            caches_gate_readiness: true,
        })
    }

    /// Returns the shared informer for all objects of type `K`, and creates it on the first call. Its store is empty
    /// until the manager runs.
    ///
    /// If the same objects are already cached with a transform, [`run`](Self::run) fails with [`Error::Informer`].
    pub fn informer<K: Typed>(&self) -> SharedInformer<K> {
        let (informer, clash) = self.informers().get_or_make(Watch::new());
        if let Some(clash) = clash {
            let _ = self.first_clash.set(clash);
        }
        informer
    }

    /// Returns the shared informer for `watch`, and creates it on the first call. Use it for a narrower scope, a
    /// transform, or a kind that is known only at run time.
    ///
    /// # Errors
    /// If an informer for the same kind, scope and type exists with a different transform.
    pub fn informer_for<K: Object>(&self, watch: Watch<K>) -> Result<SharedInformer<K>, informer::Error> {
        self.informers().informer_for(watch)
    }

    /// Returns the informer factory. Clone it if you need to create informers while the manager runs.
    pub fn informers(&self) -> &Factory {
        &self.environment.informers
    }

    /// Returns the manager's client. With leader election, its writes fail unless this replica is the leader.
    ///
    /// In a reconciler, use [`Context::api`](controller::Context::api) instead. Only then does the next reconcile wait
    /// for the caches to show your writes.
    pub fn client(&self) -> &Client {
        &self.environment.client
    }

    /// Returns the Prometheus registry that `/metrics` serves. Register your own metrics in it.
    pub fn registry(&self) -> &Registry {
        &self.environment.registry
    }

    /// Lists the resources of `informer` in the inspector, and counts them in the metric `trimtab_resources`, by the
    /// state of their `Ready` condition. `reconcile_object` does this for you, so it is needed only for a controller
    /// that reconciles by key.
    ///
    /// `controller` is the name of the controller that reconciles them. `conditions` returns the conditions in a
    /// resource's status, or `None` if it has no status.
    ///
    /// # Errors
    /// If this kind is already counted for this controller.
    pub fn count_resources<K: Object>(
        &self,
        controller: &str,
        informer: &SharedInformer<K>,
        conditions: fn(&K) -> Option<&[Condition]>,
    ) -> prometheus::Result<()> {
        let ready = move |resource: &K| condition::find(conditions(resource)?, READY).cloned();
        self.environment.count(status::Resources::new(controller, informer.kind(), informer.store(), ready))
    }

    /// Returns a recorder for Kubernetes events that names `name` as their source, for use in a task. A reconciler gets
    /// one from its context.
    pub fn recorder(&self, name: &str) -> Recorder {
        self.environment.events.recorder(name)
    }

    /// Returns the address that serves metrics, or `None` if they are off. If the configured port was 0, this has the
    /// port that the system chose.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_listener.as_ref().map(Listener::address)
    }

    /// Returns the address that serves the probes, or `None` if they are off. If the configured port was 0, this has
    /// the port that the system chose.
    pub fn probe_address(&self) -> Option<SocketAddr> {
        self.probe_listener.as_ref().map(Listener::address)
    }

    /// Returns the address that serves the inspector, or `None` if it is off. If the configured port was 0, this has
    /// the port that the system chose.
    pub fn inspect_address(&self) -> Option<SocketAddr> {
        self.inspect_listener.as_ref().map(Listener::address)
    }

    /// Adds a controller, which starts when the manager runs. If two controllers have the same name, [`run`](Self::run)
    /// fails with [`Error::DuplicateController`].
    pub fn add(&mut self, controller: Built) {
        self.controllers.push(controller);
    }

    /// Adds a background task that runs only on the leader, like a controller-runtime `Runnable`. It starts once the
    /// caches have synced. Without leader election, it runs on every replica.
    ///
    /// The task is given a token that is cancelled on shutdown, and must then return within the grace period. If it
    /// returns `Ok` earlier, it is not restarted. If it returns an error or panics, the manager stops with
    /// [`Error::Task`].
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use trimtab::manager::Manager;
    ///
    /// fn add_report(manager: &mut Manager) {
    ///     manager.add_task("report", |stop| async move {
    ///         while stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(3600))).await.is_some() {
    ///             tracing::info!("sending the hourly report");
    ///         }
    ///         Ok(())
    ///     });
    /// }
    /// ```
    ///
    /// Controllers pause while the Lease cannot be renewed, but a task cannot be paused. So a manager that has such a
    /// task stops when it cannot renew its Lease in time.
    pub fn add_task<F>(&mut self, name: &str, task: impl FnOnce(CancellationToken) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), TaskError>> + Send + 'static,
    {
        self.leader_tasks.push(Task::new(name, task));
    }

    /// Like [`add_task`](Self::add_task), for a task that runs on every replica, whether or not it is the leader.
    ///
    /// It starts after the caches have synced, and before the controllers and the leader's tasks. On shutdown, the
    /// leader's tasks are asked to stop only after it has ended.
    pub fn add_replica_task<F>(&mut self, name: &str, task: impl FnOnce(CancellationToken) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), TaskError>> + Send + 'static,
    {
        self.replica_tasks.push(Task::new(name, task));
    }

    /// Adds a check to `/readyz`, beside the built-in check `caches`. It is also served alone, at `/readyz/NAME`.
    ///
    /// `check` is called for each probe, and must not block. If it returns an error, the probe gets status 500. The
    /// error's text is logged at debug level, and is not sent to the caller. If several checks have the same name, all
    /// must pass.
    pub fn add_readiness_check(&mut self, name: &str, check: impl Fn() -> Result<(), String> + Send + Sync + 'static) {
        self.readiness.add(name, check);
    }

    /// Adds a check to `/healthz`, beside the built-in check `ping`. It works as
    /// [`add_readiness_check`](Self::add_readiness_check) describes.
    ///
    /// The kubelet restarts a container that fails its liveness probe, so the check should not depend on the API
    /// server.
    pub fn add_liveness_check(&mut self, name: &str, check: impl Fn() -> Result<(), String> + Send + Sync + 'static) {
        self.liveness.add(name, check);
    }
}

#[cfg(feature = "testenv")]
impl Manager {
    /// The controllers, which appear here when the manager starts to run.
    pub(crate) fn inspect(&mut self) -> crate::inspector::Controllers {
        self.environment.inspected.get_or_insert_default().clone()
    }

    /// Tells whether the webhooks, if there are any, have a certificate that is published. `/readyz` loses that check.
    pub(crate) fn take_webhook_readiness(&mut self) -> impl Fn() -> bool + Send + use<> {
        self.readiness.take("webhooks")
    }

    /// What a unit test needs of a manager that never runs.
    pub(crate) fn into_parts(self) -> (Environment, events::Sink) {
        (self.environment, self.event_sink)
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manager").field("controllers", &self.controllers).finish_non_exhaustive()
    }
}
