//! A token bucket: `governor`, on tokio's clock.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use tokio::time::Instant;

/// The rate and the burst of a token bucket. Default: 10 permits a second, with a burst of 100.
///
/// As [`Settings::bucket`](super::Settings::bucket), it limits the retries of all keys of a queue together. Each retry
/// takes one permit, and each retry that succeeds earns two. So retries stay at this rate while a server is down, and
/// speed up as soon as it is back.
///
/// As a client's [`request_limit`](crate::client::Settings::request_limit), it limits requests, and successes earn
/// nothing.
///
/// The value only describes the limit. Two queues that are given the same `Bucket` do not share permits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket {
    per_second: NonZeroU32,
    burst: NonZeroU32,
}

impl Bucket {
    /// Describes a bucket that holds up to `burst` permits, starts full, and gains `per_second` permits each second.
    pub const fn new(per_second: NonZeroU32, burst: NonZeroU32) -> Self {
        Self { per_second, burst }
    }
}

impl Default for Bucket {
    fn default() -> Self {
        const { Self::new(NonZeroU32::new(10).unwrap(), NonZeroU32::new(100).unwrap()) }
    }
}

/// Hands out permits. A request that fails books nothing.
pub(crate) struct TokenBucket(RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<Duration>>);

impl TokenBucket {
    /// Starts with `burst` permits and gains one each `period`.
    pub(crate) fn new(period: Duration, burst: NonZeroU32) -> Self {
        let quota = Quota::with_period(period).unwrap_or(Quota::per_second(NonZeroU32::MAX)).allow_burst(burst);
        Self(RateLimiter::direct_with_clock(quota, TokioClock(Instant::now())))
    }

    /// Takes a permit, or tells how long it is until the next one.
    pub(crate) fn try_take(&self) -> Result<(), Duration> {
        self.0.check().map_err(|denial| denial.wait_time_from(self.0.clock().now()))
    }

    /// Waits for a permit. `governor`'s own `until_ready` would sleep in real time.
    pub(crate) async fn take(&self) {
        while let Err(wait) = self.try_take() {
            tokio::time::sleep(wait).await;
        }
    }
}

impl From<Bucket> for TokenBucket {
    fn from(bucket: Bucket) -> Self {
        Self::new(Duration::from_secs(1) / bucket.per_second.get(), bucket.burst)
    }
}

/// The permits for one queue's retries.
pub(super) struct Permits {
    bucket: TokenBucket,
    /// When the bucket has said that it will have a permit again.
    refill_at: Instant,
    earned: u32,
    burst: u32,
}

impl Permits {
    pub(super) fn new(bucket: Bucket) -> Self {
        Self { bucket: bucket.into(), refill_at: Instant::now(), earned: 0, burst: bucket.burst.get() }
    }

    pub(super) fn try_take(&mut self, now: Instant) -> bool {
        if self.earned > 0 {
            self.earned -= 1;
            return true;
        }
        self.refill_at <= now && self.bucket.try_take().map_err(|wait| self.refill_at = now + wait).is_ok()
    }

    /// When there might next be a permit.
    pub(super) fn next_at(&self) -> Instant {
        if self.earned > 0 { Instant::now() } else { self.refill_at }
    }

    /// One permit replaces that of the retry. The second lets the rate grow, even beside a group that keeps failing.
    pub(super) fn reward_success(&mut self) {
        self.earned = self.earned.saturating_add(2).min(self.burst);
    }
}

/// The time since a bucket was made, as tokio sees it, so that buckets work in paused time.
struct TokioClock(Instant);

impl Clock for TokioClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}
