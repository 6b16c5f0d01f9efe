use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use tokio::task::coop;

use super::Slot;
use super::clock::Now;
use super::entries::Run;
use super::queue::Shared;
use super::state::{State, Taken};

/// A worker's hold on a key. Nobody else gets the key until this is dropped, which is client-go's `Done`, so neither a
/// panic nor a cancellation can strand it.
#[must_use = "dropping an item ends its run"]
pub struct Item<K, C = ()> {
    shared: Arc<Shared<K, C>>,
    /// `None` while `advance` waits, and once it has found the queue shut down.
    slot: Option<Slot>,
    key: K,
    run: Run<C>,
}

impl<K, C> Item<K, C> {
    pub(super) fn new(shared: Arc<Shared<K, C>>, (slot, key, run): Taken<K, C>) -> Self {
        Self { shared, slot: Some(slot), key, run }
    }

    /// The key to work on.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// Why it was queued. See [`Add::new`](super::Add::new).
    pub fn cause(&self) -> &C {
        &self.run.cause
    }

    /// The highest priority among the adds that led to this run.
    pub fn priority(&self) -> i32 {
        self.run.priority
    }
}

impl<K: Eq + Clone + 'static, C> Item<K, C> {
    /// Ends this run and takes the next key in its place: the same as dropping the item and calling
    /// [`get`](super::WorkQueue::get), but with one turn at the queue's lock where a key is in line.
    ///
    /// `false` means that the queue has shut down. After that, or if the call is cancelled while it waits, the item
    /// still names its last key but no longer holds it, and is only fit to be dropped or advanced.
    #[inline]
    pub async fn advance(&mut self) -> bool {
        // A worker that always finds a key must still let other tasks run, and holds no key meanwhile.
        let may_go_on = poll_fn(|cx| Poll::Ready(coop::poll_proceed(cx).map(|budget| budget.made_progress()))).await;
        let next = self.shared.finish(self.slot.take(), |state, now| {
            may_go_on.is_ready().then(|| state.take_at(now, |key| self.key.clone_from(key)))?
        });
        if let Some((slot, (), run)) = next {
            (self.slot, self.run) = (Some(slot), run);
        } else if let Some((slot, key, run)) = self.shared.wait().await {
            (self.slot, self.key, self.run) = (Some(slot), key, run);
        }
        self.slot.is_some()
    }
}

impl<K, C> Shared<K, C> {
    /// Ends the run in `slot`, if any, and does `then` before the lock is let go.
    #[inline]
    fn finish<T>(&self, slot: Option<Slot>, then: impl FnOnce(&mut State<K, C>, &mut Now) -> Option<T>) -> Option<T> {
        let slot = slot?;
        let (next, drained) = self.change(|state| {
            let now = &mut Now::default();
            state.done(slot, now);
            (then(state, now), state.is_drained())
        });
        if drained {
            self.drain_over.notify_waiters();
        }
        next
    }
}

impl<K, C> Drop for Item<K, C> {
    #[inline]
    fn drop(&mut self) {
        self.shared.finish(self.slot, |_, _| None::<()>);
    }
}

impl<K: fmt::Debug, C: fmt::Debug> fmt::Debug for Item<K, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, cause, priority) = (self.key(), self.cause(), self.priority());
        f.debug_struct("Item").field("key", key).field("cause", cause).field("priority", &priority).finish()
    }
}
