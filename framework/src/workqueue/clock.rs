//! The queue's time: nanoseconds since it was made, which add and compare faster than instants.

use std::time::Duration;

use tokio::time::Instant;

pub(super) type Nanos = u64;

/// Longer delays are cut to this, so that a deadline always fits an `Instant`.
const LONGEST_DELAY: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

pub(super) struct Clock {
    origin: Instant,
}

/// The time of one operation. The clock is read at most once, and only if a timer or the meter asks.
#[derive(Default)]
pub(super) struct Now(Option<Nanos>);

impl Clock {
    pub(super) fn start() -> Self {
        Self { origin: Instant::now() }
    }

    #[inline]
    pub(super) fn read(&self, now: &mut Now) -> Nanos {
        *now.0.get_or_insert_with(|| self.origin.elapsed().as_nanos() as Nanos)
    }

    pub(super) fn instant(&self, at: Nanos) -> Instant {
        self.origin + Duration::from_nanos(at)
    }
}

impl From<Nanos> for Now {
    #[inline]
    fn from(at: Nanos) -> Self {
        Self(Some(at))
    }
}

#[inline]
pub(super) fn after(at: Nanos, delay: Duration) -> Nanos {
    at + delay.min(LONGEST_DELAY).as_nanos() as Nanos
}
