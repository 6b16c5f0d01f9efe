//! The worker pool: take a key, run the reconciler, and decide what becomes of the key.

use std::{any::Any, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, join_all, join3},
    stream::BoxStream,
};
use parking_lot::Mutex;
use prometheus::Registry;
use tokio::{task::JoinSet, time::Instant};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::{
    Action, Cause, Context, Controller, Error, Key, Metrics, Reconciler, SetupError, Subscription, declared::Cache,
    inspect::Inspection, memory::Memory, metrics::Series, parking::Parking, source::KindFeed, write_log::WriteLog,
};
use crate::{
    client::{self, Client},
    events::Events,
    informer::{Factory, HandlerSettings},
    inspector::{Controllers, History, Journal, report::Outcome},
    object::Kind,
    status::{self, LastWrites, Resources},
    workqueue::{self, Add, Item, WorkQueue},
    write::WriteSide,
};

/// How often in a row a key may lose a race before that is logged as a failure. By default that takes about a second.
const QUIET_RACES: u32 = 8;

/// What a controller gets from its manager.
pub(crate) struct Environment {
    pub(crate) client: Client,
    pub(crate) informers: Factory,
    /// The types that some controller needs decoded in its cache, and that none therefore packs.
    pub(crate) decoded: Vec<std::any::TypeId>,
    pub(crate) registry: Registry,
    pub(crate) events: Events,
    pub(crate) metrics: Metrics,
    pub(crate) queue_metrics: workqueue::Metrics,
    pub(crate) signals: Signals,
    /// Collects the controllers, if the inspector is on.
    pub(crate) inspected: Option<Controllers>,
    pub(crate) resources: Mutex<Vec<Resources>>,
}

impl Environment {
    /// Puts the resources into the metrics and the inspector.
    pub(crate) fn count(&self, resources: Resources) -> prometheus::Result<()> {
        status::register(&self.registry, resources.clone())?;
        self.resources.lock().push(resources);
        Ok(())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Signals {
    /// Start nothing new.
    pub(crate) stop: CancellationToken,
    /// Drop whatever still runs.
    pub(crate) abort: CancellationToken,
}

/// What a controller's handlers, workers and contexts share.
pub(super) struct Core<Q> {
    pub(super) name: String,
    /// The kind that its keys name.
    pub(super) primary: Option<Kind>,
    pub(super) caches: Vec<Cache>,
    pub(super) memory: Memory<Q>,
    timeout: Duration,
    overtime: Duration,
    series: Series,
    history: Option<Arc<History<Q>>>,
    pub(super) queue: WorkQueue<Q, Cause>,
    pub(super) parking: Parking<Q>,
    pub(super) client: Client,
    pub(super) write_side: WriteSide,
    pub(super) status_writes: LastWrites,
    pub(super) stopping: CancellationToken,
}

/// A controller that has its caches, and has not started.
pub(crate) struct Prepared {
    pub(crate) workers: BoxFuture<'static, ()>,
    /// Reconciles one key in their place. `None` if the key is not of the controller's type.
    #[cfg(feature = "testenv")]
    pub(crate) once: Once,
}

#[cfg(feature = "testenv")]
type Once = Box<dyn FnOnce(Box<dyn Any + Send>) -> BoxFuture<'static, Option<Result<Action, Error>>> + Send>;

pub(super) fn prepare<Q: Key>(
    controller: Controller<Q>,
    reconciler: Arc<impl Reconciler<Q>>,
    environment: &Environment,
    subscriptions: &mut Vec<Subscription>,
) -> Result<Prepared, SetupError> {
    let Controller { name, feeds, kind_feeds, streams, workers, timeout, overtime, resync, mut queue, .. } = controller;
    let connected = feeds.into_iter().enumerate().map(|(position, feed)| feed(environment, position));
    let (caches, handlers): (Vec<_>, Vec<_>) = connected.collect::<Result<_, _>>()?;
    if let Some(resources) = controller.resources.zip(caches.first()).and_then(|(find, primary)| find(primary)) {
        environment.count(resources).map_err(|error| SetupError::Metrics(error.to_string()))?;
    }
    queue.workers = workers;
    queue.metrics = Some(environment.queue_metrics.queue(&name));
    let series = environment.metrics.series(&name, workers);
    let informers = caches.iter().map(|cache| Arc::clone(&cache.informer)).collect();
    let core = Arc::new(Core {
        queue: WorkQueue::with_settings(queue),
        parking: Parking::new(informers, environment.client.clone(), series.parking.clone()),
        client: environment.client.for_controller(&name),
        write_side: WriteSide::new(environment.events.recorder(&name), series.repairs.clone()),
        status_writes: LastWrites::default(),
        stopping: environment.signals.stop.child_token(),
        history: environment.inspected.is_some().then(|| Arc::new(History::new())),
        primary: controller.kind,
        memory: Memory::new(),
        caches,
        name,
        timeout,
        overtime,
        series,
    });
    if let Some((inspected, history)) = environment.inspected.as_ref().zip(core.history.clone()) {
        inspected.lock().push(Arc::new(Inspection { core: Arc::clone(&core), history, workers }));
    }
    for (cache, subscribe) in core.caches.iter().zip(handlers) {
        let settings = HandlerSettings { resync, ..core.name.as_str().into() };
        let (name, core) = (core.name.clone(), Arc::clone(&core));
        subscriptions.push(Subscription::new(
            name,
            Arc::clone(&cache.informer),
            Box::new(move || subscribe(settings, core)),
        ));
    }
    Ok(Prepared {
        #[cfg(feature = "testenv")]
        once: {
            let (core, reconciler) = (Arc::clone(&core), Arc::clone(&reconciler));
            Box::new(|key| {
                Box::pin(async move {
                    core.queue.add_with(*key.downcast().ok()?, Add::new(Cause::External));
                    Some(core.run_once(&*reconciler, &core.queue.get().await?, None).await)
                })
            })
        },
        workers: Box::pin(core.run(reconciler, workers, kind_feeds, streams, environment.signals.clone())),
    })
}

impl<Q: Key> Core<Q> {
    /// A panic outside the reconciler, as in a limiter, is passed on: a pool that lost its workers would idle unseen.
    async fn run(
        self: Arc<Self>,
        reconciler: Arc<impl Reconciler<Q>>,
        workers: usize,
        kind_feeds: Vec<KindFeed<Q>>,
        streams: Vec<BoxStream<'static, Q>>,
        signals: Signals,
    ) {
        tracing::info!(controller = self.name, workers, "starting");
        let kinds = join_all(kind_feeds.into_iter().map(|feed| feed.follow(Arc::clone(&self))));
        let outside = join_all(streams.into_iter().map(|keys| self.wake_on(keys)));
        let background = join3(self.parking.sweep(&self.queue), kinds, outside);
        let mut pool = JoinSet::new();
        for _ in 0..workers {
            pool.spawn(Arc::clone(&self).work(Arc::clone(&reconciler), signals.stop.clone()));
        }
        let crash = tokio::select! {
            _ = signals.stop.run_until_cancelled(background) => None,
            Some(Err(crash)) = pool.join_next() => crash.try_into_panic().ok(),
        };
        self.queue.shut_down();
        if let Some(panic) = crash {
            pool.shutdown().await;
            std::panic::resume_unwind(panic);
        }
        signals.abort.run_until_cancelled(async { while pool.join_next().await.is_some() {} }).await;
        pool.shutdown().await;
    }

    async fn wake_on(&self, mut keys: BoxStream<'static, Q>) {
        while let Some(key) = keys.next().await {
            self.queue.add_with(key, Add::new(Cause::External));
            // A stream that is always ready must not starve the rest of this task.
            tokio::task::coop::consume_budget().await;
        }
        tracing::warn!(controller = self.name, "a stream of outside events has ended, and wakes nothing more");
    }

    async fn work(self: Arc<Self>, reconciler: Arc<impl Reconciler<Q>>, stop: CancellationToken) {
        // Dropping the item, at the end of each turn, marks its key as done.
        while let Some(item) = self.queue.get().await.filter(|_| !stop.is_cancelled()) {
            let (key, history) = (item.key(), self.history.as_deref());
            if !self.parking.admit(key, item.cause(), item.priority(), &stop).await {
                history.inspect(|history| history.park(key));
                continue;
            }
            let journal = history.map(|history| history.begin(key, item.cause(), item.waited()));
            let span = self.span(&item, || journal.as_ref().map_or_else(|| fastrand::u32(..), |journal| journal.id));
            let result = self.run_once(&*reconciler, &item, journal.clone()).instrument(span).await;
            if let Some((history, journal)) = history.zip(journal) {
                let outcome = match result {
                    Ok(Action { after: None, .. }) => Outcome::Done,
                    Ok(Action { after: Some(delay), .. }) => Outcome::Requeued { after_seconds: delay.as_secs_f64() },
                    Err(error) => journal.failure(&error, error.is_terminal()),
                };
                history.end(key, &journal, outcome);
            }
        }
    }

    fn span(&self, item: &Item<Q, Cause>, id: impl Fn() -> u32) -> Span {
        tracing::info_span!(
            "reconcile",
            controller = self.name,
            key = %item.key(),
            cause = %item.cause(),
            run = %format_args!("{:08x}", id()),
        )
    }

    /// Reconciles the key and decides what becomes of it. The result is only for the record.
    async fn run_once(
        self: &Arc<Self>,
        reconciler: &impl Reconciler<Q>,
        item: &Item<Q, Cause>,
        journal: Option<Arc<Journal>>,
    ) -> Result<Action, Error> {
        let writes = Arc::new(WriteLog::new(self.parking.caches(), journal));
        let (cause, priority) = (item.cause().clone(), item.priority());
        let (core, key, key_text) = (Arc::clone(self), item.key().clone(), Default::default());
        let context = Context { core, key, key_text, writes: Arc::clone(&writes), cause, priority };

        let started = Instant::now();
        self.series.active_workers.inc();
        let reconcile = async { reconciler.reconcile(item.key().clone(), context).await };
        let result = self.guarded(reconcile, self.overtime).await;
        self.series.active_workers.dec();
        self.series.seconds.observe(started.elapsed().as_secs_f64());

        if let Some(wait) = writes.deferred() {
            self.queue.add_with(item.key().clone(), Add::new(Cause::Timer).after(wait));
        }
        self.memory.end_reconcile(item.key(), result.is_err());
        self.parking.remember(item.key(), writes.finish());
        result.inspect(|action| self.succeeded(item, *action)).inspect_err(|error| self.failed(item, error))
    }

    /// Turns a panic, a timeout or the lapse of the Lease into an error. The reconcile has been dropped when this returns.
    pub(super) async fn guarded<T>(
        &self,
        run: impl Future<Output = Result<T, Error>>,
        overtime: Duration,
    ) -> Result<T, Error> {
        let run = AssertUnwindSafe(run).catch_unwind();
        let outcome = tokio::select! {
            biased;
            outcome = run => outcome,
            () = self.client.fenced_out() => return Err(client::Error::NotLeader.into()),
            // In a block of its own, so that a reconcile that never waits sets no timer.
            () = async { tokio::time::sleep(self.timeout.saturating_add(overtime)).await } => {
                self.series.timeouts.inc();
                return Err(Error::msg(format!("the reconcile took longer than {:?}", self.timeout)));
            }
        };
        outcome.unwrap_or_else(|panic| {
            self.series.panics.inc();
            Err(Error::msg(format!("the reconciler panicked: {}", panic_message(&*panic))))
        })
    }

    fn succeeded(&self, item: &Item<Q, Cause>, action: Action) {
        tracing::debug!(requeue_after = ?action.after, "done");
        self.queue.forget(item.key());
        let Some(delay) = action.after else { return self.series.succeeded.inc() };
        let counter = if delay.is_zero() { &self.series.requeued } else { &self.series.requeued_after };
        counter.inc();
        let add = Add::new(Cause::Timer).priority(action.priority.unwrap_or(item.priority()));
        self.queue.add_with(item.key().clone(), add.after(delay));
    }

    fn failed(&self, item: &Item<Q, Cause>, error: &Error) {
        self.series.failed.inc();
        self.series.errors.inc();
        if error.is_terminal() {
            tracing::error!(%error, "failed, and will not be retried");
            self.series.terminal_errors.inc();
            return self.queue.forget(item.key());
        }
        if error.is_race() && self.queue.num_requeues(item.key()) < QUIET_RACES {
            tracing::debug!(%error, "lost a race, and will be retried");
        } else {
            tracing::warn!(%error, "failed, and will be retried");
        }
        let add = Add::new(Cause::Retry).priority(item.priority());
        let add = match error.delay() {
            Some(delay) => add.after_failure(delay),
            None if *item.cause() == Cause::Retry => add.rate_limited(),
            // A burst of events during a short outage must not push the delay to its cap.
            None => add.rate_limited_again(),
        };
        self.queue.add_with(item.key().clone(), add);
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
