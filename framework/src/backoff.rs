//! Exponential backoff: a delay that doubles after each failure.
//!
//! [`Exponential`] computes the delay, and has no state and no jitter. The framework's own retry loops add jitter to
//! it, so that processes that failed together do not all retry at the same moment.
//!
//! ```
//! use std::time::Duration;
//! use trimtab::backoff::Exponential;
//!
//! let steps = Exponential::new(Duration::from_secs(1), Duration::from_secs(30));
//! assert_eq!(steps.delay(3), Duration::from_secs(8));
//! assert_eq!(steps.delay(u32::MAX), Duration::from_secs(30));
//! ```

use std::time::Duration;

use tokio::time::Instant;

/// A delay that starts at a base and doubles after each failure, up to a maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exponential {
    base: Duration,
    cap: Duration,
}

impl Exponential {
    /// Creates a backoff whose first delay is `base` and whose maximum delay is `cap`.
    ///
    /// If `base` is greater than `cap`, every delay is `cap`. If `base` is zero, every delay is zero.
    pub const fn new(base: Duration, cap: Duration) -> Self {
        Self { base, cap }
    }

    /// Returns the delay after failure number `n`, where the first failure is 0.
    ///
    /// That is `base` × 2ⁿ, or `cap` if that is less. No value of `n` overflows.
    pub fn delay(&self, n: u32) -> Duration {
        let nanos = self.base.as_nanos().saturating_mul(1u128.checked_shl(n).unwrap_or(u128::MAX));
        Duration::from_nanos_u128(nanos.min(self.cap.as_nanos()))
    }
}

/// The state of one retry loop. It reads tokio's clock, so it works in paused time.
#[derive(Clone, Debug)]
pub(crate) struct Backoff {
    steps: Exponential,
    reset_after: Duration,
    failures: u32,
    /// When the failures so far stop counting. `None` is never.
    resets_at: Option<Instant>,
}

impl Backoff {
    /// Starts at the first of `steps`.
    pub(crate) fn new(steps: Exponential) -> Self {
        Self { steps, reset_after: Duration::MAX, failures: 0, resets_at: None }
    }

    /// Starts over once `calm` has passed since the end of the last delay.
    #[must_use]
    pub(crate) fn reset_after(mut self, calm: Duration) -> Self {
        self.reset_after = calm;
        self
    }

    /// Counts a failure and returns how long to wait: between one and two times the current step.
    pub(crate) fn next_delay(&mut self) -> Duration {
        let now = Instant::now();
        if self.resets_at.is_some_and(|at| at <= now) {
            self.reset();
        }
        let step = self.steps.delay(self.failures);
        let delay = step.saturating_add(Duration::from_nanos_u128(fastrand::u128(..=step.as_nanos())));
        self.failures = self.failures.saturating_add(1);
        self.resets_at = now.checked_add(delay.saturating_add(self.reset_after));
        delay
    }

    /// Starts over at the first step.
    pub(crate) fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const STEPS: Exponential = Exponential::new(SECOND, Duration::from_secs(30));

    #[test]
    fn delay_doubles_up_to_the_cap() {
        assert_eq!([0, 1, 2, 3, 4, 5, 6].map(|n| STEPS.delay(n).as_secs()), [1, 2, 4, 8, 16, 30, 30]);
    }

    #[test]
    fn no_count_or_duration_overflows() {
        for n in [94, 127, 128, u32::MAX] {
            assert_eq!(STEPS.delay(n), 30 * SECOND);
            assert_eq!(Exponential::new(Duration::from_nanos(1), Duration::MAX).delay(n), Duration::MAX);
            assert_eq!(Exponential::new(Duration::ZERO, SECOND).delay(n), Duration::ZERO);
        }
        assert_eq!(Backoff::new(Exponential::new(Duration::MAX, Duration::MAX)).next_delay(), Duration::MAX);
    }

    #[test]
    fn jitter_spreads_over_one_to_two_steps() {
        fastrand::seed(1);
        let delays: Vec<_> = (0..200).map(|_| Backoff::new(STEPS).next_delay().as_secs_f64()).collect();
        assert!(delays.iter().all(|delay| (1.0..=2.0).contains(delay)));
        assert!(delays.iter().any(|&delay| delay < 1.1) && delays.iter().any(|&delay| delay > 1.9));
    }

    #[tokio::test(start_paused = true)]
    async fn only_calm_after_the_delay_starts_over() {
        let mut backoff = Backoff::new(STEPS).reset_after(10 * SECOND);
        for n in 0..8 {
            let delay = backoff.next_delay();
            assert!(delay >= STEPS.delay(n));
            tokio::time::advance(delay + 9 * SECOND).await;
        }
        tokio::time::advance(SECOND).await;
        assert!(backoff.next_delay() <= 2 * SECOND);
    }

    #[test]
    fn reset_starts_over() {
        let mut backoff = Backoff::new(STEPS);
        for _ in 0..5 {
            backoff.next_delay();
        }
        backoff.reset();
        assert!(backoff.next_delay() <= 2 * SECOND);
    }
}
