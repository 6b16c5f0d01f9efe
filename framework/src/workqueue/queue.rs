//! The queue's public face: the lock around its [`State`], and the waiting.

use std::convert::identity;
use std::future::poll_fn;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::Duration;
use std::{fmt, mem};

use foldhash::fast::RandomState;
use tokio::sync::Notify;
use tokio::task::coop;
use tokio::time::{Instant, sleep_until};

use super::entries::Digest;
use super::inspect::{NextRun, Sample};
use super::lock::Lock;
use super::meter::Reading;
use super::metrics::Source;
use super::state::{State, Taken};
use super::waiters::Ticket;
use super::{Add, Bucket, ExponentialLimiter, Item, QueueMetrics, RateLimiter};

/// How a [`WorkQueue`] paces retries, and where it reports.
#[non_exhaustive]
pub struct Settings<K> {
    /// Each key's delay after a failure. By default it doubles from 5 ms to 5 minutes.
    pub limiter: Box<dyn RateLimiter<K>>,
    /// The limit on all retries together, which never holds up other adds. By default 10 a second, in bursts of 100.
    pub bucket: Option<Bucket>,
    /// None by default, which saves three readings of the clock per run.
    pub metrics: Option<QueueMetrics>,
}

impl<K> Default for Settings<K> {
    fn default() -> Self {
        Self { limiter: Box::new(ExponentialLimiter::default()), bucket: Some(Bucket::default()), metrics: None }
    }
}

impl<K> fmt::Debug for Settings<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("bucket", &self.bucket).field("metrics", &self.metrics).finish_non_exhaustive()
    }
}

/// A queue of keys `K`, each with the cause `C` of its next run. Clones share the queue.
///
/// The [module's documentation](super) has the rules and an example.
pub struct WorkQueue<K, C = ()> {
    shared: Arc<Shared<K, C>>,
}

pub(super) struct Shared<K, C> {
    state: Lock<State<K, C>>,
    /// Outside the lock, so that keys are hashed before it is taken.
    hasher: RandomState,
    /// Ends the waits of `shut_down_with_drain`.
    pub(super) drain_over: Notify,
}

impl<K, C> Shared<K, C> {
    /// Changes the state, then wakes a worker if the new state needs one. Every change goes through here, so none can
    /// forget to.
    #[inline]
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State<K, C>) -> T) -> T {
        let on_panic = WakeOnDrop(self);
        let mut state = self.state.lock();
        let result = change(&mut state);
        mem::forget(on_panic);
        let waker = state.wake_one();
        drop(state);
        if let Some(waker) = waker {
            waker.wake();
        }
        result
    }
}

/// A worker that panics in a key's `clone` leaves the key in line, and has used up the wake-up that came with it.
struct WakeOnDrop<'a, K, C>(&'a Shared<K, C>);

impl<K, C> Drop for WakeOnDrop<'_, K, C> {
    #[cold]
    fn drop(&mut self) {
        let waker = self.0.state.lock().wake_one();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

impl<K: Eq + Clone + 'static, C> Shared<K, C> {
    pub(super) fn wait(&self) -> impl Future<Output = Option<Taken<K, C>>> {
        self.wait_for(State::take)
    }

    async fn wait_for<T>(&self, take: impl Fn(&mut State<K, C>) -> Option<T> + Copy) -> Option<T> {
        let mut wait = Wait { shared: self, ticket: None };
        let mut alarm = pin!(None);
        poll_fn(|cx| {
            // A worker that always finds a key must still let other tasks run.
            let budget = ready!(coop::poll_proceed(cx));
            loop {
                match wait.take_or_park(cx.waker(), take) {
                    Turn::Over(taken) => {
                        budget.made_progress();
                        return Poll::Ready(taken);
                    }
                    Turn::Parked { alarm_at } => alarm.set(alarm_at.map(sleep_until)),
                }
                match alarm.as_mut().as_pin_mut() {
                    Some(alarm) => ready!(alarm.poll(cx)),
                    None => return Poll::Pending,
                }
            }
        })
        .await
    }
}

impl<K: Send, C: Send> Source for Shared<K, C> {
    fn read(&self) -> Option<Reading> {
        self.change(State::reading)
    }
}

impl<K, C> WorkQueue<K, C>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    C: Send + 'static,
{
    /// An empty queue with the default [`Settings`].
    pub fn new() -> Self {
        Self::with_settings(Settings::default())
    }

    /// An empty queue. Only [`get`](Self::get) needs a tokio runtime.
    pub fn with_settings(settings: Settings<K>) -> Self {
        let Settings { limiter, bucket, metrics } = settings;
        let shared = Arc::new(Shared {
            state: Lock::new(State::new(limiter, bucket, metrics.is_some())),
            hasher: RandomState::default(),
            drain_over: Notify::new(),
        });
        if let Some(metrics) = metrics {
            metrics.attach(Arc::<Shared<K, C>>::downgrade(&shared));
        }
        Self { shared }
    }

    /// Marks `key` dirty and cancels its timer. A key that is dirty already keeps its place.
    pub fn add(&self, key: K)
    where
        C: Default,
    {
        self.add_with(key, Add::new(C::default()));
    }

    /// As [`add`](Self::add), but clones the key only if the queue does not know it.
    #[inline]
    pub fn add_ref(&self, key: &K)
    where
        C: Default,
    {
        let digest = self.digest(key);
        self.shared.change(|state| state.add(digest, key, K::clone, Add::new(C::default())));
    }

    /// Adds `key` after `delay`. The earliest of a key's deadlines wins, and a dirty key is not postponed.
    pub fn add_after(&self, key: K, delay: Duration)
    where
        C: Default,
    {
        self.add_with(key, Add::new(C::default()).after(delay));
    }

    /// Counts a failure of `key`, and adds it once the [limiter and the bucket](Settings) allow.
    ///
    /// The count takes memory until [`forget`](Self::forget) is called.
    pub fn add_rate_limited(&self, key: K)
    where
        C: Default,
    {
        self.add_with(key, Add::new(C::default()).rate_limited());
    }

    /// Adds `key` with a cause, a priority or a delay. If that raises the priority of a key in line, it moves to the
    /// back of its new level.
    #[inline]
    pub fn add_with(&self, key: K, add: Add<C>) {
        let digest = self.digest(&key);
        self.shared.change(|state| state.add(digest, key, identity, add));
    }

    /// Clears the failures of `key`. It keeps its place in line, or its timer.
    pub fn forget(&self, key: &K) {
        let digest = self.digest(key);
        self.shared.change(|state| state.forget(digest, key));
    }

    /// The failures of `key` since it was last [forgotten](Self::forget).
    pub fn num_requeues(&self, key: &K) -> u32 {
        let digest = self.digest(key);
        self.shared.state.lock().failures(digest, key)
    }

    /// Waits for a key. Returns `None` once the queue is shut down.
    ///
    /// It is safe to cancel: dropping the future loses neither a key nor another worker's wake-up.
    pub async fn get(&self) -> Option<Item<K, C>> {
        self.shared.wait().await.map(|taken| self.item(taken))
    }

    /// Takes a key if one is in line.
    pub fn try_get(&self) -> Option<Item<K, C>> {
        self.shared.change(State::take).map(|taken| self.item(taken))
    }

    /// The number of keys in line. Held and delayed keys do not count.
    pub fn len(&self) -> usize {
        self.shared.change(State::len)
    }

    /// Whether no key is in line.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Drops all waiting and delayed keys, ignores later adds, and makes every [`get`](Self::get) return `None`.
    ///
    /// It also ends the wait of any [`shut_down_with_drain`](Self::shut_down_with_drain).
    pub fn shut_down(&self) {
        self.shared.change(State::shut_down).into_iter().for_each(Waker::wake);
        self.shared.drain_over.notify_waiters();
    }

    /// Shuts down, then waits until no key is held.
    pub async fn shut_down_with_drain(&self) {
        // Made first, so that it hears of a last item that is dropped right after the check.
        let drain_over = self.shared.drain_over.notified();
        let (wakers, drained) = self.shared.change(|state| (state.shut_down(), state.is_drained()));
        wakers.into_iter().for_each(Waker::wake);
        if !drained {
            drain_over.await;
        }
    }

    /// Whether the queue was shut down.
    pub fn is_shut_down(&self) -> bool {
        self.shared.state.lock().is_shut_down()
    }

    #[inline]
    fn digest(&self, key: &K) -> Digest {
        Digest::new(self.shared.hasher.hash_one(key))
    }

    fn item(&self, taken: Taken<K, C>) -> Item<K, C> {
        Item::new(self.shared.clone(), taken)
    }
}

/// For the inspector. No call holds the lock for longer as the queue grows.
impl<K, C> WorkQueue<K, C>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    C: Clone + Send + 'static,
{
    /// As [`get`](Self::get), with the time that the key was in line. That is zero in a queue without metrics.
    pub(crate) async fn get_timed(&self) -> Option<(Item<K, C>, Duration)> {
        self.shared.wait_for(State::take_timed).await.map(|(taken, waited)| (self.item(taken), waited))
    }

    /// The counts, and up to `limit` keys for each of them.
    pub(crate) fn sample(&self, limit: usize) -> Sample<K> {
        self.shared.change(|state| state.sample(limit))
    }

    pub(crate) fn next_run(&self, key: &K) -> Option<NextRun<C>> {
        let digest = self.digest(key);
        self.shared.change(|state| state.next_run(digest, key))
    }

    /// The keys in these slots, or `None` past the last slot. A key keeps its slot for as long as the queue knows it.
    pub(crate) fn keys_in(&self, slots: Range<usize>) -> Option<Vec<K>> {
        self.shared.state.lock().keys_in(slots)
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

/// One call to `get`. Dropping it gives up its place among the waiters.
struct Wait<'a, K, C> {
    shared: &'a Shared<K, C>,
    ticket: Option<Ticket>,
}

enum Turn<T> {
    /// With a key, or without one after a shutdown.
    Over(Option<T>),
    Parked {
        alarm_at: Option<Instant>,
    },
}

impl<K: Eq + Clone + 'static, C> Wait<'_, K, C> {
    /// Looks and parks under one lock, so that neither an add nor a shutdown can slip in between.
    #[inline]
    fn take_or_park<T>(&mut self, waker: &Waker, take: impl Fn(&mut State<K, C>) -> Option<T>) -> Turn<T> {
        self.shared.change(|state| {
            if let Some(ticket) = self.ticket.take() {
                state.unpark(ticket);
            }
            let taken = take(state);
            if taken.is_some() || state.is_shut_down() {
                return Turn::Over(taken);
            }
            let (ticket, alarm_at) = state.park(waker);
            self.ticket = Some(ticket);
            Turn::Parked { alarm_at }
        })
    }
}

impl<K, C> Drop for Wait<'_, K, C> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.shared.change(|state| state.unpark(ticket));
        }
    }
}

#[cfg(test)]
impl<K, C> WorkQueue<K, C> {
    pub(super) fn keys(&self) -> usize {
        self.shared.state.lock().keys()
    }
}
