//! How long a key waits after a failure.

use std::time::Duration;

use crate::backoff::Exponential;

/// Chooses how long a key waits before it is retried. Set one as [`Settings::limiter`](super::Settings::limiter).
///
/// The queue counts each key's failures, so a limiter is only a formula and keeps no state.
///
/// ```
/// use std::time::Duration;
/// use trimtab::workqueue::{RateLimiter, Settings, WorkQueue};
///
/// /// Retries quickly three times, and once a minute from then on.
/// struct FastThenSlow;
///
/// impl<K> RateLimiter<K> for FastThenSlow {
///     fn delay(&self, _: &K, n: u32) -> Duration {
///         if n < 3 { Duration::from_millis(50) } else { Duration::from_secs(60) }
///     }
/// }
///
/// let mut settings = Settings::default();
/// settings.limiter = Box::new(FastThenSlow);
/// let queue: WorkQueue<String> = WorkQueue::with_settings(settings);
/// ```
pub trait RateLimiter<K>: Send + Sync + 'static {
    /// Returns the delay after failure number `n` of `key`. The first failure is 0, and
    /// [`forget`](super::WorkQueue::forget) restarts the count.
    ///
    /// This runs under the queue's lock: it must be quick, and must not call the queue.
    fn delay(&self, key: &K, n: u32) -> Duration;
}

/// A [`RateLimiter`] that doubles a key's delay with each failure, without jitter. Default: from 5 ms to 5 minutes.
#[derive(Clone, Copy, Debug)]
pub struct ExponentialLimiter(Exponential);

impl ExponentialLimiter {
    /// Creates a limiter whose first delay is `base` and whose maximum delay is `cap`.
    pub const fn new(base: Duration, cap: Duration) -> Self {
        Self(Exponential::new(base, cap))
    }
}

impl Default for ExponentialLimiter {
    fn default() -> Self {
        Self::new(Duration::from_millis(5), Duration::from_secs(300))
    }
}

impl<K> RateLimiter<K> for ExponentialLimiter {
    fn delay(&self, _: &K, n: u32) -> Duration {
        self.0.delay(n)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(limiter: impl RateLimiter<()>) -> [u128; 5] {
        [0, 1, 2, 3, u32::MAX].map(|n| limiter.delay(&(), n).as_millis())
    }

    #[test]
    fn default_doubles_from_five_milliseconds_to_five_minutes() {
        assert_eq!(millis(ExponentialLimiter::default()), [5, 10, 20, 40, 300_000]);
    }
}
