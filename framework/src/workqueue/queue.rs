//! The queue's public face: the lock around its [`State`], and the waiting.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::state::{Processing, State};
use super::{Add, Bucket, ExponentialLimiter, GroupBy, QueueMetrics, RateLimiter};

/// The retry delays, fairness and metrics of a [`WorkQueue`]. Start from the default, and set the fields that you need:
///
/// ```
/// use trimtab::{ObjectKey, workqueue::{Settings, WorkQueue}};
///
/// let mut settings = Settings::<ObjectKey>::default();
/// settings.group_by = Some(ObjectKey::namespace);
/// settings.workers = 4;
/// let queue: WorkQueue<ObjectKey> = WorkQueue::with_settings(settings);
///
/// for key in ["dev/a", "dev/b", "qat/c"] {
///     queue.add(key.into());
/// }
/// // The namespaces take turns.
/// let order = std::iter::from_fn(|| Some(queue.try_get()?.key().to_string()));
/// assert_eq!(Vec::from_iter(order), ["dev/a", "qat/c", "dev/b"]);
/// ```
#[non_exhaustive]
pub struct Settings<K> {
    /// Chooses each key's delay after a failure. Default: a delay that doubles from 5 ms to 5 minutes.
    pub limiter: Box<dyn RateLimiter<K>>,
    /// The rate limit on the retries of all keys together. Other adds are not limited. `None` turns the limit off.
    /// Default: 10 a second, with a burst of 100.
    pub bucket: Option<Bucket>,
    /// Puts the keys into groups, which [share the workers fairly](super#fairness). Default: no groups.
    pub group_by: Option<GroupBy<K>>,
    /// The number of workers that you run. The queue starts none itself, and uses the number only to compute each
    /// group's share. Default: 1.
    pub workers: usize,
    /// Where the queue reports its metrics. Default: no metrics.
    pub metrics: Option<QueueMetrics>,
}

impl<K> Default for Settings<K> {
    fn default() -> Self {
        let (limiter, bucket) = (Box::new(ExponentialLimiter::default()), Some(Bucket::default()));
        Self { limiter, bucket, group_by: None, workers: 1, metrics: None }
    }
}

/// A work queue that deduplicates, delays and rate-limits keys of type `K`. Clones share the same queue.
///
/// `C` is the type of the *cause*: an optional value that tells the worker why the key was added. See [`Add`].
///
/// The [module's documentation](super) has the rules and an example.
pub struct WorkQueue<K, C = ()> {
    pub(super) shared: Arc<Shared<K, C>>,
}

pub(super) struct Shared<K, C> {
    locked: Mutex<Locked<K, C>>,
    /// Idle workers line up here, and only the first of them watches the queue and its timers. When it leaves, with a
    /// key or because it is cancelled, the next takes over. So no wake-up can be lost.
    idle_workers: tokio::sync::Mutex<()>,
    /// Wakes that first worker.
    has_news: Notify,
    /// Ends the waits of `shut_down_with_drain`.
    drain_over: Notify,
}

struct Locked<K, C> {
    state: State<K, C>,
    watcher: Option<Watcher>,
}

/// The first idle worker, while it sleeps.
struct Watcher {
    alarm: Option<Instant>,
}

impl<K: Hash + Eq + Clone + 'static, C> Shared<K, C> {
    /// Changes the state, and wakes a worker if the new state needs one. Every change goes through here.
    fn change<T>(&self, change: impl FnOnce(&mut State<K, C>) -> T) -> T {
        let mut locked = self.locked.lock();
        let Locked { state, watcher } = &mut *locked;
        let result = change(state);
        let has_news = |watcher: &mut Watcher| {
            let would_oversleep = state.timers.next_due().is_some_and(|due| watcher.alarm.is_none_or(|at| due < at));
            !state.queue.is_empty() || would_oversleep || state.is_shut_down
        };
        let must_wake = watcher.take_if(has_news).is_some();
        drop(locked);
        if must_wake {
            self.has_news.notify_one();
        }
        result
    }

    /// Reads the state as of now, with the timers that are due fired.
    pub(super) fn look<T>(&self, look: impl FnOnce(&State<K, C>) -> T) -> T {
        self.change(|state| {
            state.fire_timers();
            look(state)
        })
    }
}

impl<K, C> WorkQueue<K, C>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    C: Send + 'static,
{
    /// Creates an empty queue with the default [`Settings`].
    pub fn new() -> Self {
        Self::with_settings(Settings::default())
    }

    /// Creates an empty queue with the given settings. This does not need a tokio runtime.
    pub fn with_settings(settings: Settings<K>) -> Self {
        let metrics = settings.metrics.clone();
        let locked = Mutex::new(Locked { state: State::new(settings), watcher: None });
        let (idle_workers, has_news, drain_over) = Default::default();
        let shared = Arc::new(Shared { locked, idle_workers, has_news, drain_over });
        metrics.into_iter().for_each(|metrics| metrics.attach(&shared));
        Self { shared }
    }

    /// Adds `key` at priority 0, and cancels any delay or backoff that it is waiting for.
    ///
    /// - If the key is already queued, it keeps its place and is handed out once. If it is queued at a negative
    ///   priority, it moves up to 0.
    /// - If the key is being processed, it is queued when its [`Item`] is dropped.
    /// - If the queue is shut down, nothing happens.
    ///
    /// The key's failure count is not changed.
    pub fn add(&self, key: K)
    where
        C: Default,
    {
        self.add_with(key, Add::new(C::default()));
    }

    /// Adds `key` after `delay`. A delay of zero is the same as [`add`](Self::add).
    ///
    /// A key is never postponed. If it is already waiting, the earlier deadline is used and the later one is dropped.
    /// If it is already dirty, no timer is set. So for a periodic reconcile, call this again each time that the key is
    /// processed.
    pub fn add_after(&self, key: K, delay: Duration)
    where
        C: Default,
    {
        self.add_with(key, Add::new(C::default()).after(delay));
    }

    /// Counts a failure of `key`, and adds it after a backoff.
    ///
    /// The key first waits for the delay that [`Settings::limiter`] chooses, and then for a permit from
    /// [`Settings::bucket`]. Any add that is due sooner ends the wait. If the key is already dirty, the failure is
    /// counted but the key is not delayed.
    ///
    /// The queue remembers the count until you call [`forget`](Self::forget), so call that for a key that you give up
    /// on too.
    pub fn add_rate_limited(&self, key: K)
    where
        C: Default,
    {
        self.add_with(key, Add::new(C::default()).rate_limited());
    }

    /// Adds `key` with the cause, priority and delay in `add`. The rules of [`add`](Self::add) and
    /// [`add_after`](Self::add_after) apply.
    ///
    /// If this raises the priority of a queued key, the key moves to the back of its new priority.
    pub fn add_with(&self, key: K, add: Add<C>) {
        self.shared.change(|state| state.add(key, add));
    }

    /// Resets the failure count of `key`, so that its next backoff starts from the shortest delay. It does not remove
    /// the key from the queue or cancel its timer. For an unknown key it does nothing.
    ///
    /// Call this after a success, and before you drop the [`Item`]. If the key still has failures when its item is
    /// dropped, the queue treats that reconcile as failed: it earns no permits, and its group counts as
    /// [troubled](super#fairness).
    pub fn forget(&self, key: &K) {
        self.shared.change(|state| state.forget(key));
    }

    /// Returns the number of failures of `key` since it was last [forgotten](Self::forget), or 0 for an unknown key.
    pub fn num_requeues(&self, key: &K) -> u32 {
        self.shared.look(|state| state.entries.find(key).map_or(0, |slot| state.entries[slot].failures))
    }

    /// Waits for the next key, and marks it as processing until the returned [`Item`] is dropped.
    ///
    /// Returns `None` once the queue is shut down, even if keys were still queued.
    ///
    /// It is safe to cancel, as in `tokio::select!`: dropping the future loses neither a key nor another worker's
    /// wake-up.
    ///
    /// # Panics
    /// If it has to wait for a delayed key outside a tokio runtime with timers enabled.
    pub async fn get(&self) -> Option<Item<K, C>> {
        // A worker that always finds a key must still let other tasks run.
        tokio::task::coop::consume_budget().await;
        if let Some(item) = self.try_get() {
            return Some(item);
        }
        let _first_idle_worker = self.shared.idle_workers.lock().await;
        loop {
            // One turn at the lock, so that no add can slip in between the look and the sleep.
            let alarm = {
                let Locked { state, watcher } = &mut *self.shared.locked.lock();
                let found = state.get();
                if found.is_some() || state.is_shut_down {
                    *watcher = None;
                    return found.map(|found| self.item(found));
                }
                watcher.insert(Watcher { alarm: state.timers.next_due() }).alarm
            };
            match alarm {
                Some(alarm) => drop(timeout_at(alarm, self.shared.has_news.notified()).await),
                None => self.shared.has_news.notified().await,
            }
        }
    }

    /// Like [`get`](Self::get), but does not wait.
    ///
    /// Returns `None` if no key is queued, if every queued key belongs to a group that already has its share of the
    /// workers, or if the queue is shut down.
    pub fn try_get(&self) -> Option<Item<K, C>> {
        self.shared.change(State::get).map(|found| self.item(found))
    }

    fn item(&self, processing: Processing<K, C>) -> Item<K, C> {
        Item { shared: self.shared.clone(), processing }
    }

    /// Returns the number of keys that are waiting for a worker. Keys that are processing, delayed or in backoff are
    /// not counted.
    pub fn len(&self) -> usize {
        self.shared.look(|state| state.queue.len())
    }

    /// Returns whether no key is waiting for a worker. Keys may still be processing, delayed or in backoff.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Shuts the queue down, without waiting for the keys that are processing.
    ///
    /// All queued and delayed keys are dropped, later adds are ignored, and every [`get`](Self::get) returns `None`.
    /// Any [`shut_down_with_drain`](Self::shut_down_with_drain) that is waiting returns. A queue cannot be restarted.
    pub fn shut_down(&self) {
        self.shared.change(State::shut_down);
        self.shared.drain_over.notify_waiters();
    }

    /// Shuts the queue down, and waits until every [`Item`] that was handed out has been dropped.
    ///
    /// Keys that were still queued are dropped, as with [`shut_down`](Self::shut_down). Do not call this while you hold
    /// an item yourself, or it waits for ever.
    pub async fn shut_down_with_drain(&self) {
        // Made first, so that it hears of a last item that is dropped right after the check.
        let drain_over = self.shared.drain_over.notified();
        self.shared.change(State::shut_down);
        if self.shared.look(|state| state.groups.processing > 0) {
            drain_over.await;
        }
    }

    /// Returns whether the queue has been shut down. Keys may still be processing.
    pub fn is_shut_down(&self) -> bool {
        self.shared.look(|state| state.is_shut_down)
    }
}

/// A key that a worker is processing. No other worker gets the same key until this is dropped.
///
/// Dropping it is client-go's `Done`, so the key is released even if the worker panics or is cancelled. Dropping it
/// does not retry the key: after a failure, call [`WorkQueue::add_rate_limited`].
#[must_use = "dropping an item marks its key as done"]
pub struct Item<K: Hash + Eq + Clone + 'static, C = ()> {
    shared: Arc<Shared<K, C>>,
    processing: Processing<K, C>,
}

impl<K: Hash + Eq + Clone + 'static, C> Item<K, C> {
    /// Returns the key to process.
    pub fn key(&self) -> &K {
        &self.processing.key
    }

    /// Returns why the key was added. [`Add::new`] says which cause is kept when several adds merge.
    pub fn cause(&self) -> &C {
        &self.processing.request.cause
    }

    /// Returns the highest priority among the adds that were merged into this item.
    pub fn priority(&self) -> i32 {
        self.processing.request.priority
    }

    /// How long the key was queued. That is zero in a queue with neither metrics nor groups.
    pub(crate) fn waited(&self) -> Duration {
        self.processing.waited
    }
}

impl<K: Hash + Eq + Clone + 'static, C> Drop for Item<K, C> {
    fn drop(&mut self) {
        let is_drained = self.shared.change(|state| {
            state.done(&self.processing);
            state.is_shut_down && state.groups.processing == 0
        });
        if is_drained {
            self.shared.drain_over.notify_waiters();
        }
    }
}

impl<K, C> Default for WorkQueue<K, C>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    C: Send + 'static,
{
    fn default() -> Self {
        Self::new()
    }
}

impl<K, C> Clone for WorkQueue<K, C> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone() }
    }
}

impl<K, C> fmt::Debug for WorkQueue<K, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkQueue").finish_non_exhaustive()
    }
}

impl<K> fmt::Debug for Settings<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("bucket", &self.bucket).field("metrics", &self.metrics).finish_non_exhaustive()
    }
}

impl<K: Hash + Eq + Clone + fmt::Debug + 'static, C: fmt::Debug> fmt::Debug for Item<K, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, cause, priority) = (self.key(), self.cause(), self.priority());
        f.debug_struct("Item").field("key", key).field("cause", cause).field("priority", &priority).finish()
    }
}
