//! Handlers: each has a backlog that the informer fills and a task that empties it.

use std::{
    fmt,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::join};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch::Sender},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Error, Event, Progress, apply::Changes, backlog::Backlog, erased::HandlerStats};
use crate::object::{Entry, Kind, Object};

const DEFAULT_RESYNC: Duration = Duration::from_secs(10 * 60 * 60);
const MIN_RESYNC: Duration = Duration::from_secs(1);

/// The options of one event handler. Start with `HandlerSettings::from("name")`, and set the fields that you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HandlerSettings {
    /// The handler's name in logs and metrics.
    pub name: String,
    /// The resync period: how often the handler gets an [`Event::Updated`] for every cached object, changed or not. A
    /// resync reads the cache, and sends no request.
    ///
    /// Zero turns resyncs off, and any other period under 1 s is raised to 1 s. Default: `None`, which means a random
    /// period between 9 and 11 hours.
    pub resync: Option<Duration>,
    /// The number of events that may wait for the handler before further events are merged by key. Default: 10,000.
    ///
    /// Merging bounds the memory that a stuck handler takes. The handler then misses intermediate states, but still
    /// gets each key's latest state, and learns that a key was deleted.
    pub backlog_limit: usize,
}

impl From<&str> for HandlerSettings {
    fn from(name: &str) -> Self {
        Self { name: name.into(), resync: None, backlog_limit: 10_000 }
    }
}

/// A handle on an event handler, from [`add_handler`](super::SharedInformer::add_handler).
///
/// Dropping it does not remove the handler. Call [`remove`](Self::remove) for that.
#[derive(Clone)]
pub struct Registration(Arc<Signals>);

struct Signals {
    name: String,
    kind: Kind,
    progress: Sender<Progress>,
    removed: CancellationToken,
    filled: Notify,
    panics: AtomicU64,
}

impl Registration {
    /// Returns whether the informer has synced, and this handler has processed all of its [initial](Event::is_initial)
    /// events. Once true, it stays true.
    pub fn has_synced(&self) -> bool {
        self.0.progress.borrow().synced
    }

    /// Waits until [`has_synced`](Self::has_synced) is true. There is no timeout.
    ///
    /// # Errors
    /// [`Error::Stopped`] if the informer stops, or the handler is removed, before that.
    pub async fn wait_synced(&self) -> Result<(), Error> {
        super::wait_synced(&self.0.progress, &self.0.kind).await
    }

    /// Removes the handler, and discards the events that wait for it. Removing it again does nothing.
    ///
    /// A call of the handler that is in progress continues. To wait for its end, use [`finished`](Self::finished).
    pub fn remove(&self) {
        self.0.removed.cancel();
    }

    /// Waits until the handler has been removed or its informer has stopped, and its last call has ended.
    pub async fn finished(&self) {
        let _ = self.0.progress.subscribe().wait_for(|progress| progress.stopped).await;
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Registration({} on {})", self.0.name, self.0.kind)
    }
}

/// All handlers of one informer.
pub(super) struct Handlers<K> {
    kind: Kind,
    list: Mutex<List<K>>,
    /// Jittered for each informer, so that they do not all resync together.
    default_resync: Duration,
    pub(super) added: Notify,
    stop: CancellationToken,
    tasks: TaskTracker,
}

struct List<K> {
    listeners: Vec<Listener<K>>,
    informer_synced: bool,
}

struct Listener<K> {
    signals: Arc<Signals>,
    inbox: Arc<Mutex<Inbox<K>>>,
    resync_period: Duration,
    next_resync: Option<Instant>,
    /// Whether the latest resync was for this handler.
    resyncing: bool,
}

struct Inbox<K> {
    backlog: Backlog<K>,
    /// The informer has synced, so no further initial add will come.
    has_all_initial: bool,
}

impl<K: Object> Handlers<K> {
    pub(super) fn new(kind: Kind) -> Self {
        Self {
            kind,
            list: Mutex::new(List { listeners: Vec::new(), informer_synced: false }),
            default_resync: DEFAULT_RESYNC.mul_f64(0.9 + 0.2 * fastrand::f64()),
            added: Notify::new(),
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    pub(super) fn add<'a, F: Future<Output = ()> + Send + 'static>(
        &self,
        settings: HandlerSettings,
        stored: impl Iterator<Item = &'a Entry<K>>,
        handler: impl FnMut(Event<K>) -> F + Send + 'static,
    ) -> Result<Registration, Error> {
        let mut list = self.list.lock();
        if self.stop.is_cancelled() {
            return Err(Error::Stopped(self.kind.clone()));
        }
        let mut backlog = Backlog::new(settings.backlog_limit);
        stored.for_each(|entry| backlog.push(Event::Added { object: entry.clone(), initial: true }));
        let inbox = Arc::new(Mutex::new(Inbox { backlog, has_all_initial: list.informer_synced }));
        let signals = Arc::new(Signals {
            name: settings.name,
            kind: self.kind.clone(),
            progress: Sender::default(),
            removed: CancellationToken::new(),
            filled: Notify::new(),
            panics: AtomicU64::new(0),
        });
        let (serving, stop) = (serve(Arc::clone(&signals), Arc::clone(&inbox), handler), self.stop.clone());
        let (ended, emptied) = (Arc::clone(&signals), Arc::clone(&inbox));
        self.tasks.spawn(async move {
            // Beside the handler and not after it, since its running call may never end.
            let emptying = async {
                ended.removed.cancelled().await;
                let _dropped_outside_the_lock = std::mem::replace(&mut emptied.lock().backlog, Backlog::new(0));
            };
            stop.run_until_cancelled(join(serving, emptying)).await;
            ended.progress.send_modify(|progress| progress.stopped = true);
        });

        let period = settings.resync.unwrap_or(self.default_resync);
        let resync_period = period.max(MIN_RESYNC);
        let next_resync = Instant::now().checked_add(resync_period).filter(|_| !period.is_zero());
        let registration = Registration(Arc::clone(&signals));
        list.listeners.push(Listener { signals, inbox, resync_period, next_resync, resyncing: false });
        self.added.notify_one();
        Ok(registration)
    }

    pub(super) fn deliver(&self, changes: &Changes<K>) {
        for listener in &self.live().listeners {
            let repeats = if listener.resyncing { &changes.repeats[..] } else { &[] };
            if !(repeats.is_empty() && changes.events.is_empty()) {
                let mut inbox = listener.inbox.lock();
                repeats.iter().chain(&changes.events).for_each(|event| inbox.backlog.push(event.clone()));
                drop(inbox);
                listener.signals.filled.notify_one();
            }
        }
    }

    pub(super) fn informer_synced(&self) {
        let mut list = self.live();
        list.informer_synced = true;
        for listener in &list.listeners {
            listener.inbox.lock().has_all_initial = true;
            listener.signals.filled.notify_one();
        }
    }

    pub(super) fn next_resync(&self) -> Option<Instant> {
        self.live().listeners.iter().filter_map(|listener| listener.next_resync).min()
    }

    /// Makes the coming resync one for the handlers that are due.
    pub(super) fn begin_resync(&self) {
        let now = Instant::now();
        for listener in &mut self.live().listeners {
            listener.resyncing = listener.next_resync.is_some_and(|due| due <= now);
            if listener.resyncing {
                listener.next_resync = now.checked_add(listener.resync_period);
            }
        }
    }

    pub(super) fn stats(&self) -> Vec<HandlerStats> {
        let stats = |listener: &Listener<K>| HandlerStats {
            name: listener.signals.name.clone(),
            backlog: listener.inbox.lock().backlog.len(),
            panics: listener.signals.panics.load(Relaxed),
        };
        self.live().listeners.iter().map(stats).collect()
    }

    /// Interrupts every handler, and refuses new ones.
    pub(super) fn stop(&self) {
        let mut list = self.list.lock();
        self.stop.cancel();
        self.tasks.close();
        list.listeners.clear();
    }

    pub(super) async fn stopped(&self) {
        self.tasks.wait().await;
    }

    fn live(&self) -> parking_lot::MutexGuard<'_, List<K>> {
        let mut list = self.list.lock();
        list.listeners.retain(|listener| !listener.signals.removed.is_cancelled());
        list
    }
}

impl<K> Drop for Handlers<K> {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

async fn serve<K: Object, F: Future<Output = ()>>(
    signals: Arc<Signals>,
    inbox: Arc<Mutex<Inbox<K>>>,
    mut handler: impl FnMut(Event<K>) -> F,
) {
    let mut synced = false;
    while !signals.removed.is_cancelled() {
        let (event, caught_up) = {
            let mut inbox = inbox.lock();
            let caught_up = inbox.has_all_initial && !inbox.backlog.has_initial();
            (inbox.backlog.pop(), caught_up)
        };
        if caught_up && !std::mem::replace(&mut synced, true) {
            signals.progress.send_modify(|progress| progress.synced = true);
        }
        let Some(event) = event else {
            signals.removed.run_until_cancelled(signals.filled.notified()).await;
            continue;
        };
        if AssertUnwindSafe(async { handler(event).await }).catch_unwind().await.is_err() {
            signals.panics.fetch_add(1, Relaxed);
            tracing::error!(handler = signals.name, kind = %signals.kind, "an event handler panicked");
        }
        // A handler that never waits would otherwise keep the thread for its whole backlog.
        tokio::task::coop::consume_budget().await;
    }
}
