//! The options of one add.

use std::time::Duration;

/// The options of one [`WorkQueue::add_with`](super::WorkQueue::add_with): a cause, a priority and a delay.
///
/// [`after`](Self::after), [`rate_limited`](Self::rate_limited) and [`rate_limited_again`](Self::rate_limited_again)
/// replace each other, so only the last one called has an effect.
///
/// Several adds of one key merge into one item. Here the second add cancels the timer of the first:
///
/// ```
/// use std::time::Duration;
/// use trimtab::workqueue::{Add, WorkQueue};
///
/// let queue = WorkQueue::new();
/// queue.add_with("dev/settings", Add::new("hourly check").priority(-100).after(Duration::from_secs(3600)));
/// queue.add_with("dev/settings", Add::new("edited"));
///
/// let item = queue.try_get().unwrap();
/// assert_eq!((*item.cause(), item.priority()), ("edited", 0));
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Add<C> {
    pub(super) cause: C,
    pub(super) priority: i32,
    pub(super) when: When,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum When {
    Now,
    After(Duration),
    AfterFailure(Duration),
    Retry { is_new_failure: bool },
}

impl When {
    pub(super) fn is_retry(self) -> bool {
        matches!(self, Self::Retry { .. })
    }
}

impl<C> Add<C> {
    /// Creates options that add the key at once, at priority 0. The worker reads `cause` from
    /// [`Item::cause`](super::Item::cause).
    ///
    /// When adds merge, the item gets the cause of the add that is due first. The other cause is dropped under the
    /// queue's lock, so its `Drop` must not call the queue.
    pub fn new(cause: C) -> Self {
        Self { cause, priority: 0, when: When::Now }
    }

    /// Sets the priority. Default: 0.
    ///
    /// Higher priorities are handed out first, but lower ones [cannot starve](super#fairness). When adds merge, the
    /// item gets the highest of their priorities.
    pub fn priority(mut self, priority: i32) -> Self {
        self.priority = priority;
        self
    }

    /// Adds the key after `delay`, like [`WorkQueue::add_after`](super::WorkQueue::add_after). A delay of zero adds it
    /// at once.
    pub fn after(mut self, delay: Duration) -> Self {
        self.when = if delay.is_zero() { When::Now } else { When::After(delay) };
        self
    }

    /// As [`after`](Self::after), for a key that has failed and chooses its own delay. It counts as failing until it is
    /// forgotten, but needs no permit.
    pub(crate) fn after_failure(mut self, delay: Duration) -> Self {
        self.when = When::AfterFailure(delay);
        self
    }

    /// Counts a failure and adds the key after its backoff, like
    /// [`WorkQueue::add_rate_limited`](super::WorkQueue::add_rate_limited).
    pub fn rate_limited(mut self) -> Self {
        self.when = When::Retry { is_new_failure: true };
        self
    }

    /// Like [`rate_limited`](Self::rate_limited), but does not increase the key's failure count, so the previous delay
    /// is repeated. If the key has no failures yet, this counts as its first.
    ///
    /// Use it when a reconcile that an event started during a backoff fails too. If such failures were counted, a burst
    /// of events during a short outage would push the delay to its maximum.
    pub fn rate_limited_again(mut self) -> Self {
        self.when = When::Retry { is_new_failure: false };
        self
    }
}
