//! The order in which a manager starts and stops things.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Error, Manager, probes, server, signal::Interrupts, stage::Stage, startup::Startup};

/// In the order in which they stop.
struct Stages {
    replica: Stage,
    leader: Stage,
    caches: Stage,
    servers: Stage,
    events: Stage,
}

type Workers = Vec<(String, BoxFuture<'static, ()>)>;

impl Manager {
    /// Runs until SIGINT or SIGTERM, and then stops as [`run`](Self::run) does.
    ///
    /// # Errors
    /// As `run`. A second signal drops everything at once, and gives [`Error::Interrupted`].
    pub async fn run_until_signal(self) -> Result<(), Error> {
        let mut interrupts = Interrupts::listen().map_err(Error::Signal)?;
        let stop = CancellationToken::new();
        let twice = async {
            interrupts.next().await;
            stop.cancel();
            interrupts.next().await;
        };
        tokio::select! {
            result = self.run(stop.clone()) => result,
            () = twice => Err(Error::Interrupted),
        }
    }

    /// Runs until `stop`. Then no new run starts, and those under way have the grace period to finish.
    /// When this returns, every task of the manager has ended.
    ///
    /// Once the caches have synced, no outage of the API server ends it.
    ///
    /// # Errors
    /// If a controller is set up wrongly, the caches do not sync in time, a task fails, or the grace period is overrun.
    pub async fn run(mut self, stop: CancellationToken) -> Result<(), Error> {
        let (startup, workers) = self.prepare_controllers()?;
        let Self { settings, environment, registry, informers, event_sink, liveness, mut readiness, .. } = self;
        let mut stages = Stages {
            replica: Stage::default(),
            leader: Stage::with_signals(environment.signals.clone()),
            caches: Stage::default(),
            servers: Stage::default(),
            events: Stage::default(),
        };

        let checked = Arc::clone(&startup);
        readiness.add("caches", move || checked.check());
        let routes = [server::metrics_routes(registry), probes::routes(liveness, readiness)];
        for (listener, routes) in [self.metrics_listener, self.probe_listener].into_iter().zip(routes) {
            if let Some(listener) = listener {
                stages.servers.spawn("the HTTP server", listener.serve(routes, stages.servers.stop_token()));
            }
        }
        stages.events.spawn("the event recorder", event_sink.run(stages.events.stop_token()).map(Ok));

        let running = async {
            let syncing = async {
                startup.reach_server().await;
                stages.caches.spawn("an informer", informers.run(stages.caches.stop_token()).map(Ok));
                tokio::select! {
                    biased;
                    error = stages.failure() => Err(error),
                    () = startup.wait_synced() => Ok(()),
                }
            };
            timeout(settings.sync_timeout, syncing).await.unwrap_or(Ok(()))?;
            startup.check().map_err(|cause| Error::NotSynced { waited: settings.sync_timeout, cause })?;
            tracing::info!("the caches have synced");

            self.replica_tasks.into_iter().for_each(|task| stages.replica.start(task));
            self.leader_tasks.into_iter().for_each(|task| stages.leader.start(task));
            for (name, workers) in workers {
                stages.leader.spawn(&format!("controller {name}"), workers.map(Ok));
            }
            Err(stages.failure().await)
        };
        let ran: Result<(), Error> = stop.run_until_cancelled(running).await.unwrap_or(Ok(()));

        tracing::info!("stopping");
        let stopped = stages.stop(settings.grace_period).await;
        ran.and(stopped)
    }

    /// Subscribes each controller to its informers, so that keys collect while the caches fill.
    fn prepare_controllers(&mut self) -> Result<(Arc<Startup>, Workers), Error> {
        if let Some(clash) = self.first_clash.take() {
            return Err(clash.into());
        }
        let mut names = HashSet::new();
        if let Some(second) = self.controllers.iter().find(|controller| !names.insert(&controller.name)) {
            return Err(Error::DuplicateController(second.name.clone()));
        }
        let (mut sources, mut workers) = (Vec::new(), Vec::new());
        for controller in self.controllers.drain(..) {
            let name = controller.name;
            let prepared = (controller.prepare)(&self.environment);
            let prepared = prepared.map_err(|source| Error::Setup { name: name.clone(), source })?;
            sources.extend(prepared.sources);
            workers.push((name, prepared.workers));
        }
        Ok((Arc::new(Startup::new(self.environment.client.clone(), self.informers.clone(), sources)), workers))
    }
}

impl Stages {
    fn all(&mut self) -> [&mut Stage; 5] {
        [&mut self.replica, &mut self.leader, &mut self.caches, &mut self.servers, &mut self.events]
    }

    async fn failure(&mut self) -> Error {
        futures_util::future::select_all(self.all().map(|stage| Box::pin(stage.failure()))).await.0
    }

    async fn stop(mut self, grace_period: Duration) -> Result<(), Error> {
        let mut errors = Vec::new();
        let work = async {
            self.replica.stop(&mut errors).await;
            self.leader.stop(&mut errors).await;
        };
        if timeout(grace_period, work).await.is_err() {
            let mut names = [self.replica.abort(), self.leader.abort()].concat();
            names.sort();
            errors.push(Error::GracePeriod { names: names.join(", "), allowed: grace_period });
        }
        for stage in self.all() {
            stage.stop(&mut errors).await;
        }
        errors.into_iter().next().map_or(Ok(()), Err)
    }
}
