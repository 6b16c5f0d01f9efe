//! The repair throttle: slows the writes of something that another party keeps undoing.

use std::hash::Hash;
use std::time::Duration;

use tokio::time::Instant;

use super::recent::{Recent, time_until};

/// A key that needs more writes than this, without ever being [`QUIET`], is contested.
const BURST: u32 = 20;
/// The time between two writes for a contested key.
const SLOWED: Duration = Duration::from_secs(5);
/// A key's writes are forgotten once it has needed none for this long. A fight over thousands of objects takes many
/// seconds to come back to each.
const QUIET: Duration = Duration::from_secs(60);

/// The state of the repair throttle for an object, or a part of one, that another writer keeps changing.
///
/// The throttle keeps two controllers that disagree from flooding the API server. An object is *contested* once it has
/// been written more than 20 times for the same inputs, with less than a minute between writes. It is then written at
/// most once every 5 seconds, until it has needed no write for a minute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contested {
    /// The time until the next write is allowed, or `None` if it is allowed now.
    pub wait: Option<Duration>,
    /// The time until it is no longer contested, provided that it needs no further write.
    pub ends_in: Duration,
}

#[derive(Default)]
pub(crate) struct RepairThrottle(Recent<Burst>);

#[derive(Clone, Copy)]
struct Burst {
    writes: u32,
    latest: Instant,
}

impl RepairThrottle {
    pub(crate) fn contested(&self, key: impl Hash) -> Option<Contested> {
        let Burst { latest, .. } = self.0.get(key).filter(|burst| burst.writes > BURST)?;
        Some(Contested { wait: time_until(latest + SLOWED), ends_in: time_until(latest + QUIET)? })
    }

    pub(crate) fn count_write(&self, key: impl Hash) {
        let writes = self.0.get(&key).map_or(1, |burst| burst.writes.saturating_add(1));
        self.0.insert(key, Burst { writes, latest: Instant::now() }, QUIET);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    async fn contested_after_writes_every(interval: Duration) -> RepairThrottle {
        let throttle = RepairThrottle::default();
        for _ in 0..=20 {
            advance(interval).await;
            assert_eq!(throttle.contested("fought"), None);
            throttle.count_write("fought");
        }
        throttle
    }

    #[tokio::test(start_paused = true)]
    async fn over_twenty_writes_in_a_row_slow_that_key_alone_to_one_in_five_seconds() {
        for interval in [Duration::ZERO, Duration::from_secs(59)] {
            let throttle = contested_after_writes_every(interval).await;
            for _ in 0..30 {
                assert_eq!(throttle.contested("fought").unwrap().wait, Some(Duration::from_secs(5)));
                advance(Duration::from_secs(5)).await;
                assert_eq!(throttle.contested("fought").unwrap().wait, None);
                throttle.count_write("fought");
            }
            assert_eq!(throttle.contested("calm"), None);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn writes_with_pauses_between_them_are_never_slowed() {
        let throttle = RepairThrottle::default();
        for _ in 0..100 {
            throttle.count_write("key");
            assert_eq!(throttle.contested("key"), None);
            advance(Duration::from_secs(60)).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn quiet_minute_ends_it() {
        let throttle = contested_after_writes_every(Duration::ZERO).await;
        advance(Duration::from_secs(59)).await;
        assert_eq!(throttle.contested("fought").unwrap().ends_in, Duration::from_secs(1));
        advance(Duration::from_secs(1)).await;
        throttle.count_write("fought");
        assert_eq!(throttle.contested("fought"), None);
    }
}
