//! Runs informers, controllers and tasks as one program, and serves its probes, metrics and inspector.
//!
//! It starts the servers, then the caches, and once those have synced the tasks and controllers. It stops them in
//! the reverse order, so a reconcile that is finishing still has its caches, and its events are still sent.
//!
//! Most programs need only `manager::main`, from the feature `cli`, which adds flags, logs and an election. To embed
//! controllers in a program of your own, make a [`Manager`] yourself:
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

/// How a manager connects, what it serves, and how patient it is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// How [`Manager::connect`] reaches the cluster.
    pub client: client::Settings,
    /// How informers list.
    pub reflector: reflector::Settings,
    /// Where to serve `/metrics`. Nowhere by default. `[::]` falls back to `0.0.0.0` where there is no IPv6.
    pub metrics_address: Option<SocketAddr>,
    /// Where to serve `/healthz` and `/readyz`, from a thread of their own. Default: nowhere.
    pub probe_address: Option<SocketAddr>,
    /// Where to serve the inspector, a read-only web page of the informers, the queues and each key's recent
    /// reconciles.
    /// Nowhere by default. It has no login, so the address must be on loopback.
    pub inspect_address: Option<SocketAddr>,
    /// How long the caches may take to sync before the manager fails: 2 minutes.
    pub sync_timeout: Duration,
    /// How long reconciles and tasks may take to finish once the manager stops: 30 s.
    pub grace_period: Duration,
    /// Holds an election, so that of several replicas only one runs controllers and writes. Off by default.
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

/// Owns what controllers share, and their lifetimes.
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
    /// Finds the cluster as `kubectl` does, and opens the ports. It sends no request yet.
    ///
    /// # Errors
    /// If there is no usable kubeconfig, or a port cannot be opened.
    pub async fn connect(settings: Settings) -> Result<Self, Error> {
        Self::new(Client::connect(settings.client.clone()).await?, settings)
    }

    /// A manager on a client that you made. `settings.client` is not read.
    ///
    /// # Errors
    /// If a port cannot be opened, the inspector's is not on loopback, or the election's settings contradict each
    /// other.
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

    /// The shared informer for every object of type `K`. If that is cached with a transform, [`run`](Self::run) fails.
    pub fn informer<K: Typed>(&self) -> SharedInformer<K> {
        let (informer, clash) = self.informers().get_or_make(Watch::new());
        if let Some(clash) = clash {
            let _ = self.first_clash.set(clash);
        }
        informer
    }

    /// The shared informer for a narrower scope, a transform or a kind known only at run time.
    ///
    /// # Errors
    /// If one exists for this kind, scope and type, but with another transform.
    pub fn informer_for<K: Object>(&self, watch: Watch<K>) -> Result<SharedInformer<K>, informer::Error> {
        self.informers().informer_for(watch)
    }

    /// The factory behind [`informer`](Self::informer). A clone of it can make informers while the manager runs.
    pub fn informers(&self) -> &Factory {
        &self.environment.informers
    }

    /// The client. Inside a reconciler use the context's, which remembers its writes. With an election,
    /// its writes fail unless this replica leads.
    pub fn client(&self) -> &Client {
        &self.environment.client
    }

    /// The registry that `/metrics` serves. Register your own metrics in it.
    pub fn registry(&self) -> &Registry {
        &self.environment.registry
    }

    /// Lists the resources of `informer` in the inspector, and counts them in the metric `trimtab_resources`, by the
    /// state that their `Ready` condition shows. `conditions` finds the conditions in a resource's status.
    ///
    /// `controller` is the name of the controller that reconciles them. One that is built with
    /// [`reconcile_object`](controller::Controller::reconcile_object) needs no such call.
    ///
    /// # Errors
    /// If this controller's resources of this kind are counted already.
    pub fn count_resources<K: Object>(
        &self,
        controller: &str,
        informer: &SharedInformer<K>,
        conditions: fn(&K) -> Option<&[Condition]>,
    ) -> prometheus::Result<()> {
        let ready = move |resource: &K| condition::find(conditions(resource)?, READY).cloned();
        self.environment.count(status::Resources::new(controller, informer.kind(), informer.store(), ready))
    }

    /// Records Kubernetes events in this name. Each controller's context has a recorder already.
    pub fn recorder(&self, name: &str) -> Recorder {
        self.environment.events.recorder(name)
    }

    /// Where metrics are served, with the real port if the setting's was 0.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_listener.as_ref().map(Listener::address)
    }

    /// Where probes are served, with the real port if the setting's was 0.
    pub fn probe_address(&self) -> Option<SocketAddr> {
        self.probe_listener.as_ref().map(Listener::address)
    }

    /// Where the inspector is served, with the real port if the setting's was 0.
    pub fn inspect_address(&self) -> Option<SocketAddr> {
        self.inspect_listener.as_ref().map(Listener::address)
    }

    /// Adds a controller. Its name must be unique, which [`run`](Self::run) checks.
    pub fn add(&mut self, controller: Built) {
        self.controllers.push(controller);
    }

    /// Adds a task that acts on the cluster, and so runs only on the leader.
    ///
    /// It should return soon after its token is cancelled. It may return earlier; an error stops the manager.
    /// A task cannot be paused as controllers can, so a manager that has one stops when it cannot renew its Lease.
    pub fn add_task<F>(&mut self, name: &str, task: impl FnOnce(CancellationToken) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), TaskError>> + Send + 'static,
    {
        self.leader_tasks.push(Task::new(name, task));
    }

    /// As [`add_task`](Self::add_task), for one that is safe to run on every replica at once. It starts before the
    /// other tasks and the controllers, and has ended before the other tasks are asked to.
    pub fn add_replica_task<F>(&mut self, name: &str, task: impl FnOnce(CancellationToken) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), TaskError>> + Send + 'static,
    {
        self.replica_tasks.push(Task::new(name, task));
    }

    /// Adds a check to `/readyz`, beside `caches`. A failure's reason is logged, and not served.
    pub fn add_readiness_check(&mut self, name: &str, check: impl Fn() -> Result<(), String> + Send + Sync + 'static) {
        self.readiness.add(name, check);
    }

    /// Adds a check to `/healthz`, beside `ping`. Failing it has the pod restarted, so it should not depend on the
    /// API server.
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
