//! The order in which a manager starts and stops things.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::{
    FutureExt, Stream,
    future::{BoxFuture, join},
};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{
    Error, Manager,
    election::{Election, Work},
    probes, server, signal,
    stage::Stage,
    startup::Startup,
    takeover::Takeover,
};
use crate::{
    controller::{Built, Subscription},
    inspector::{Inspector, report::Phase},
};

/// In the order in which they stop.
struct Stages {
    controllers: Stage,
    replica: Stage,
    leader: Stage,
    caches: Stage,
    servers: Stage,
    election: Stage,
    events: Stage,
    webhooks: Stage,
}

type Workers = Vec<(String, BoxFuture<'static, ()>)>;

impl Manager {
    /// Runs the manager until SIGINT or SIGTERM, and then shuts down as [`run`](Self::run) does.
    ///
    /// # Errors
    /// - Those of `run`.
    /// - [`Error::Interrupted`] if a second signal arrives during the shutdown. Everything is then dropped at once.
    /// - [`Error::Signal`] if the signal handlers cannot be installed.
    pub async fn run_until_signal(self) -> Result<(), Error> {
        self.run_until_interrupted(signal::listen().map_err(Error::Signal)?).await
    }

    pub(super) async fn run_until_interrupted(
        self,
        signals: impl Stream<Item = &'static str> + Unpin,
    ) -> Result<(), Error> {
        let stop = CancellationToken::new();
        tokio::select! {
            result = self.run(stop.clone()) => result,
            () = signal::until_second(signals, &stop) => Err(Error::Interrupted),
        }
    }

    /// Runs the manager until `stop` is cancelled or something fails.
    ///
    /// It then starts no new reconcile, and gives running reconciles and tasks the [grace
    /// period](super::Settings::grace_period) to finish. When this returns, all of the manager's tasks have ended.
    ///
    /// Once the caches have synced, the manager survives an outage of the API server. The exceptions are a leader whose
    /// Lease is taken or deleted meanwhile, and a leader that has [tasks](Self::add_task) and cannot renew it.
    ///
    /// # Errors
    /// - [`Error::Setup`], [`Error::DuplicateController`] or [`Error::Informer`] if the controllers are declared
    ///   wrongly.
    /// - [`Error::NotSynced`] if the API server cannot be reached, or the caches do not sync, in time.
    /// - [`Error::Task`] if a task fails or panics.
    /// - [`Error::Leader`] if this replica loses the Lease or gives it up.
    /// - [`Error::GracePeriod`] if a reconcile or a task does not finish in time.
    pub async fn run(mut self, stop: CancellationToken) -> Result<(), Error> {
        // Informers that never get to run have handlers and waiters too.
        let informers = self.informers().close_on_drop();
        let mut subscriptions = Vec::new();
        let workers = self.prepare_controllers(&mut subscriptions);
        let startup = Arc::new(Startup::new(self.environment.client.clone(), self.informers().clone(), subscriptions));
        let result = match workers {
            Ok(workers) => self.run_stages(&startup, workers, stop).await,
            Err(error) => Err(error),
        };
        startup.unsubscribe().await;
        informers.close().await;
        result
    }

    async fn run_stages(self, startup: &Arc<Startup>, workers: Workers, stop: CancellationToken) -> Result<(), Error> {
        let Self { settings, environment, event_sink, liveness, mut readiness, .. } = self;
        let (registry, informers) = (environment.registry, environment.informers);
        let mut stages = Stages {
            controllers: Stage::with_signals(environment.signals.clone()),
            replica: Stage::default(),
            leader: Stage::default(),
            caches: Stage::default(),
            servers: Stage::default(),
            election: Stage::default(),
            events: Stage::default(),
            webhooks: Stage::default(),
        };

        self.webhook_tasks.into_iter().for_each(|task| stages.webhooks.start(task));
        if self.caches_gate_readiness {
            let checked = Arc::clone(startup);
            readiness.add("caches", move || checked.check());
        }
        if let Some(listener) = self.metrics_listener {
            let serving = listener.serve(server::metrics_routes(registry), stages.servers.stop_token());
            stages.servers.spawn("the metrics server", serving);
        }
        if let Some(listener) = self.probe_listener {
            let serving = listener.serve(probes::routes(liveness, readiness), stages.servers.stop_token());
            stages.servers.spawn_on_own_thread("the probe server", serving);
        }
        if let Some((listener, controllers)) = self.inspect_listener.zip(environment.inspected) {
            let (asked, controllers) = (Arc::clone(startup), controllers.lock().clone());
            let (resources, phase) = (environment.resources.into_inner(), Box::new(move || asked.phase()));
            let inspector = Inspector { informers: informers.clone(), controllers, resources, phase };
            stages.servers.spawn("the inspector", listener.serve(inspector.routes(), stages.servers.stop_token()));
        }
        stages.events.spawn("the event recorder", event_sink.run(stages.events.stop_token()).map(Ok));

        let signals = [stages.controllers.signals(), stages.leader.signals()];
        let work = Work { signals, can_pause: self.leader_tasks.is_empty() };
        let election = self.elector.map(|elector| Election::start(elector, work, &mut stages.election));

        let running = async {
            let syncing = async {
                startup.reach_server().await;
                if let Some(election) = &election {
                    election.first_look().await;
                }
                stages.caches.spawn("an informer", informers.run(stages.caches.stop_token()).map(Ok));
                Ok(stages.unless_failed(startup.wait_synced()).await??)
            };
            let waited = settings.sync_timeout;
            let too_late = |_| startup.check().map_err(|cause| Error::NotSynced { waited, cause });
            timeout(waited, syncing).await.unwrap_or_else(too_late)?;
            tracing::info!("the caches have synced");

            self.replica_tasks.into_iter().for_each(|task| stages.replica.start(task));
            let takeover = match election {
                Some(election) => Some(stages.take_over(election, startup).await?),
                None => None,
            };
            for (name, workers) in workers {
                stages.controllers.spawn(&format!("controller {name}"), workers.map(Ok));
            }
            if let Some(takeover) = takeover {
                stages.unless_failed(takeover.all_are_fresh()).await?;
            }
            startup.enter(Phase::Running);
            self.leader_tasks.into_iter().for_each(|task| stages.leader.start(task));
            Err(stages.failure().await)
        };
        let ran: Result<(), Error> = tokio::select! {
            // Caches that sync in the instant of the stop must start nothing.
            biased;
            () = stop.cancelled() => Ok(()),
            ran = running => ran,
        };

        tracing::info!("stopping");
        startup.enter(Phase::Stopping);
        let stopped = stages.stop(settings.grace_period).await;
        match ran {
            // An informer that panics tells its waiters first, and its task has the cause.
            Err(Error::Informer(_)) => stopped.and(ran),
            _ => ran.and(stopped),
        }
    }

    /// Subscribes each controller to its informers, so that keys collect while the caches fill. A candidate in an
    /// election does that only on winning: nothing empties a standby's queues, so they would keep every key ever seen.
    fn prepare_controllers(&mut self, subscriptions: &mut Vec<Subscription>) -> Result<Workers, Error> {
        if let Some(clash) = self.first_clash.take() {
            return Err(clash.into());
        }
        let mut names = HashSet::new();
        if let Some(second) = self.controllers.iter().find(|controller| !names.insert(&controller.name)) {
            return Err(Error::DuplicateController(second.name.clone()));
        }
        self.environment.decoded = self.controllers.iter().flat_map(|controller| controller.decoded.clone()).collect();
        let prepare = |Built { name, prepare, .. }| {
            let failed = |source| Error::Setup { name: name.clone(), source };
            let workers = prepare(&self.environment, subscriptions).map_err(failed)?.workers;
            if self.elector.is_none() {
                subscriptions.iter().try_for_each(Subscription::start).map_err(|error| failed(error.into()))?;
            }
            Ok((name, workers))
        };
        self.controllers.drain(..).map(prepare).collect()
    }
}

impl Stages {
    fn all(&mut self) -> [&mut Stage; 8] {
        [
            &mut self.controllers,
            &mut self.replica,
            &mut self.leader,
            &mut self.caches,
            &mut self.servers,
            &mut self.election,
            &mut self.events,
            &mut self.webhooks,
        ]
    }

    async fn failure(&mut self) -> Error {
        futures_util::future::select_all(self.all().map(|stage| Box::pin(stage.failure()))).await.0
    }

    async fn unless_failed<T>(&mut self, step: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            biased;
            error = self.failure() => Err(error),
            outcome = step => Ok(outcome),
        }
    }

    /// Stands by until this replica leads, and returns when its controllers may start.
    async fn take_over(&mut self, election: Election, startup: &Startup) -> Result<Takeover, Error> {
        startup.enter(Phase::Standby);
        let takeover = startup.begin_takeover(self.unless_failed(election.win()).await?);
        let supervising = self.caches.stop_token().run_until_cancelled_owned(takeover.clone().supervise());
        self.caches.spawn("the takeover", supervising.map(|stuck| stuck.map_or(Ok(()), |error| Err(error.into()))));
        self.unless_failed(takeover.undeclared_are_fresh()).await?;
        self.unless_failed(startup.subscribe()).await??;
        Ok(takeover)
    }

    async fn stop(mut self, grace_period: Duration) -> Result<(), Error> {
        // Controllers are told at once: no reconcile may start while a task takes its time.
        let work = join(self.controllers.stop(), async {
            self.replica.stop().await;
            self.leader.stop().await;
        });
        let mut overrun = None;
        if timeout(grace_period, work).await.is_err() {
            let mut names = [self.controllers.abort(), self.replica.abort(), self.leader.abort()].concat();
            names.sort();
            overrun = Some(Error::GracePeriod { names: names.join(", "), allowed: grace_period });
        }
        for stage in self.all() {
            stage.stop().await;
        }
        self.all().into_iter().find_map(|stage| stage.failed_to_stop.take()).or(overrun).map_or(Ok(()), Err)
    }
}
