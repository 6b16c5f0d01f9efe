//! How long a key waits after a failure.
//!
//! The queue counts each key's failures, so a limiter is only a formula and keeps no state.
//!
//! ```
//! use std::time::Duration;
//! use trimtab::workqueue::{FastSlowLimiter, Settings, WorkQueue};
//!
//! let mut settings = Settings::default();
//! settings.limiter = Box::new(FastSlowLimiter::new(Duration::from_millis(50), Duration::from_secs(60), 3));
//! let queue: WorkQueue<String> = WorkQueue::with_settings(settings);
//! ```

use std::fmt;
use std::time::Duration;

use crate::backoff::Exponential;

/// Chooses the delay before a retry.
pub trait RateLimiter<K>: Send + Sync + 'static {
    /// The delay after the `n`-th failure of `key`, counted from 0.
    ///
    /// This runs under the queue's lock: it must be quick, and must not call the queue.
    fn delay(&self, key: &K, n: u32) -> Duration;
}

/// Doubles the delay with each failure. The default runs from 5 ms to 5 minutes.
#[derive(Clone, Copy, Debug)]
pub struct ExponentialLimiter(Exponential);

impl ExponentialLimiter {
    /// Starts at `base` and never exceeds `cap`.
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

/// Retries quickly a few times, and slowly from then on.
#[derive(Clone, Copy, Debug)]
pub struct FastSlowLimiter {
    fast: Duration,
    slow: Duration,
    fast_failures: u32,
}

impl FastSlowLimiter {
    /// Waits `fast` after each of the first `fast_failures` failures, and `slow` after later ones.
    pub const fn new(fast: Duration, slow: Duration, fast_failures: u32) -> Self {
        Self { fast, slow, fast_failures }
    }
}

impl<K> RateLimiter<K> for FastSlowLimiter {
    fn delay(&self, _: &K, n: u32) -> Duration {
        if n < self.fast_failures { self.fast } else { self.slow }
    }
}

/// Asks several limiters and takes the longest delay.
pub struct MaxOfLimiter<K>(Vec<Box<dyn RateLimiter<K>>>);

impl<K> MaxOfLimiter<K> {
    /// Combines `members`. With none, the delay is zero.
    pub fn new(members: Vec<Box<dyn RateLimiter<K>>>) -> Self {
        Self(members)
    }
}

impl<K: 'static> RateLimiter<K> for MaxOfLimiter<K> {
    fn delay(&self, key: &K, n: u32) -> Duration {
        self.0.iter().map(|member| member.delay(key, n)).max().unwrap_or_default()
    }
}

impl<K> fmt::Debug for MaxOfLimiter<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MaxOfLimiter").field("members", &self.0.len()).finish()
    }
}

/// Caps the delay of another limiter.
#[derive(Clone, Copy, Debug)]
pub struct MaxWaitLimiter<L> {
    inner: L,
    cap: Duration,
}

impl<L> MaxWaitLimiter<L> {
    /// Waits as long as `inner` says, but no longer than `cap`.
    pub const fn new(inner: L, cap: Duration) -> Self {
        Self { inner, cap }
    }
}

impl<K, L: RateLimiter<K>> RateLimiter<K> for MaxWaitLimiter<L> {
    fn delay(&self, key: &K, n: u32) -> Duration {
        self.inner.delay(key, n).min(self.cap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn millis(limiter: impl RateLimiter<()>) -> [u128; 5] {
        [0, 1, 2, 3, u32::MAX].map(|n| limiter.delay(&(), n).as_millis())
    }

    #[test]
    fn default_doubles_from_five_milliseconds_to_five_minutes() {
        assert_eq!(millis(ExponentialLimiter::default()), [5, 10, 20, 40, 300_000]);
    }

    #[test]
    fn fast_slow_turns_slow_after_its_fast_failures() {
        assert_eq!(millis(FastSlowLimiter::new(MS, 90 * MS, 2)), [1, 1, 90, 90, 90]);
    }

    #[test]
    fn max_of_takes_the_longest_delay() {
        let fast_slow = FastSlowLimiter::new(8 * MS, 30 * MS, 2);
        let both = MaxOfLimiter::new(vec![Box::new(ExponentialLimiter::default()), Box::new(fast_slow)]);
        assert_eq!(millis(both), [8, 10, 30, 40, 300_000]);
        assert_eq!(millis(MaxOfLimiter::new(Vec::new())), [0; 5]);
    }

    #[test]
    fn max_wait_caps_another_limiter() {
        assert_eq!(millis(MaxWaitLimiter::new(ExponentialLimiter::default(), 15 * MS)), [5, 10, 15, 15, 15]);
    }
}
