//! One life of the operator. It has a thread and a runtime to itself, so a crash ends every task that it has spawned.

use std::{future::ready, sync::Arc, thread, time::Duration};

use kube_core::ObjectMeta;
use serde::Deserialize;
use tokio::{
    runtime::{self, Handle},
    sync::oneshot,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    ClusterState, MakeOperator,
    cluster::Cluster,
    gate::{Gate, Life},
    state::key_of,
};
use crate::{
    informer::{AnyInformer, Factory},
    inspector::{Activity, Controllers},
    manager,
    testenv::{Error, Interceptor, Login, eventually},
};

pub(super) struct Instance {
    pub(super) interceptor: Interceptor,
    pipeline: Pipeline,
    crashed: CancellationToken,
    /// Says how the manager ended, once its runtime is gone.
    ended: oneshot::Receiver<Result<(), Error>>,
    _running: DropGuard,
}

#[derive(Clone)]
struct Pipeline {
    runtime: Handle,
    informers: Factory,
    controllers: Controllers,
}

impl Instance {
    /// Returns when the caches have synced, the controllers run, and the webhooks are served.
    pub(super) async fn start(
        operator: &MakeOperator,
        cluster: &Arc<Cluster>,
        gate: &Arc<Gate>,
    ) -> Result<Self, Error> {
        let (gate, life) = (Arc::clone(gate), Life::default());
        let (crashed, ending) = (life.crashed.clone(), life.ended.clone().drop_guard());
        let running = crashed.clone().drop_guard();
        let rule = move |call| Arc::clone(&gate).pass(call, life.clone());
        let interceptor = Interceptor::start(cluster.deployed.login(), rule).await?;

        let ((report_start, started), (report_end, ended)) = (oneshot::channel(), oneshot::channel());
        let work = live(Arc::clone(operator), Arc::clone(cluster), interceptor.login().clone(), report_start);
        let work = crashed.clone().run_until_cancelled_owned(work);
        thread::spawn(move || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build();
            let outcome = runtime.map_err(Error::io("start a runtime")).map(|runtime| runtime.block_on(work));
            drop(ending);
            let _ = report_end.send(outcome.and_then(|ended| ended.unwrap_or(Ok(()))));
        });
        match started.await {
            Ok(pipeline) => Ok(Self { interceptor, pipeline, crashed, ended, _running: running }),
            Err(_) => Err(outcome(ended.await).err().unwrap_or_else(|| stopped("it ended at once"))),
        }
    }

    pub(super) fn has_crashed(&self) -> bool {
        self.crashed.is_cancelled()
    }

    /// Ends it as a crash would, and waits until it is gone. The error is the manager's, if that had ended by itself.
    pub(super) async fn kill(&mut self) -> Result<(), Error> {
        self.crashed.cancel();
        outcome((&mut self.ended).await)
    }

    /// What its controllers are doing, or `None` if it has ended. With a `state`, it also counts as busy while a cache
    /// other than that of the resource `held` does not show that state yet.
    pub(super) async fn activity(&self, state: Option<ClusterState>, held: Option<&str>) -> Option<Activity> {
        let (pipeline, held) = (self.pipeline.clone(), held.map(String::from));
        // The runtime has one thread. While this task runs, no event is half-way from a cache to a queue.
        self.pipeline.runtime.spawn(async move { pipeline.activity(state.as_ref(), held.as_deref()) }).await.ok()
    }
}

async fn live(
    operator: MakeOperator,
    cluster: Arc<Cluster>,
    login: Login,
    report_start: oneshot::Sender<Pipeline>,
) -> Result<(), Error> {
    let mut settings = manager::Settings::default();
    // A pause before a relist spares a busy server, and would be most of a run's time here.
    settings.reflector.max_backoff = Duration::from_millis(10);
    let mut manager = cluster.deployed.manager(operator(), &login, settings).await?;
    let (informers, controllers) = (manager.informers().clone(), manager.inspect());
    let pipeline = Pipeline { runtime: Handle::current(), informers, controllers };
    let are_webhooks_ready = manager.take_webhook_readiness();
    manager.add_task("report the start", |_| async move {
        // A step that calls a webhook holds the gate, so the writes that publish the certificate have to come first.
        eventually("the webhooks' certificate", move || ready(are_webhooks_ready().then_some(()))).await;
        report_start.send(pipeline).or(Ok(()))
    });
    let ended = manager.run(CancellationToken::new()).await;
    ended.map_err(|error| stopped(&crate::controller::Error::from(error).to_string()))
}

fn outcome(ended: Result<Result<(), Error>, oneshot::error::RecvError>) -> Result<(), Error> {
    ended.unwrap_or_else(|_| Err(stopped("it panicked")))
}

pub(super) fn stopped(reason: &str) -> Error {
    Error::request("run the operator")(reason)
}

impl Pipeline {
    fn activity(&self, state: Option<&ClusterState>, held: Option<&str>) -> Activity {
        let mut sum = Activity::default();
        for activity in self.controllers.lock().iter().map(|controller| controller.activity()) {
            sum.is_busy |= activity.is_busy;
            sum.awaits_own_write |= activity.awaits_own_write;
            sum.failing.extend(activity.failing);
            sum.timers.extend(activity.timers);
        }
        for informer in self.informers.all() {
            let is_behind = |state| held != Some(informer.kind().plural()) && !shows(&*informer, state);
            let has_backlog = informer.stats().handlers.iter().any(|handler| handler.backlog > 0);
            sum.is_busy = sum.is_busy || has_backlog || informer.is_stale() || state.is_some_and(is_behind);
        }
        sum
    }
}

/// Whether the cache holds the objects of `state` that are in its scope, at their versions, and no others.
fn shows(informer: &dyn AnyInformer, state: &ClusterState) -> bool {
    let Some(objects) = state.list(informer.kind()) else { return true };
    let mut count = 0;
    for object in objects {
        let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
        // Only a field selector reads the JSON.
        let json = informer.scope().field_selector().map(|_| object.to_string()).unwrap_or_default();
        if informer.scope().matches(&metadata, json.as_bytes()) {
            count += 1;
            if !informer.holds(&key_of(object), &|cached| cached.is_same((&metadata).into())) {
                return false;
            }
        }
    }
    informer.stats().objects == count
}
