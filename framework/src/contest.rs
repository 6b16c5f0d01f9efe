//! Slows the repairs of something that another party keeps undoing.
//!
//! Two controllers that disagree about a field would rewrite it as fast as the server answers. After 20 repairs within
//! 10 seconds an item is *contested*, and is repaired once in 5 seconds until a minute passes without a repair.
//!
//! ```
//! use trimtab::contest::Contests;
//!
//! let contests = Contests::new();
//! while contests.wait(&"label").is_none() {
//!     // Put the label back, then:
//!     contests.repaired("label");
//! }
//! // Now `wait` gives the delay for `Action::requeue_after`. Other items are not slowed.
//! assert!(contests.contested_for(&"label").is_some());
//! assert_eq!(contests.wait(&"taint"), None);
//! ```

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const BURST: usize = 20;
const WINDOW: Duration = Duration::from_secs(10);
const SLOWED: Duration = Duration::from_secs(5);
const QUIET: Duration = Duration::from_secs(60);

/// The recent repairs of each item. Items that stay quiet are forgotten, so a deleted one needs no cleanup.
#[derive(Debug)]
pub struct Contests<K> {
    state: Mutex<State<K>>,
}

#[derive(Debug)]
struct State<K> {
    items: HashMap<K, History>,
    swept: Instant,
}

#[derive(Debug, Default)]
struct History {
    /// The repairs within `WINDOW` of the latest, oldest first.
    repairs: VecDeque<Instant>,
    contested: bool,
}

impl History {
    /// What is left of `span`, counted from the latest repair.
    fn remaining(&self, span: Duration) -> Option<Duration> {
        span.checked_sub(self.repairs.back()?.elapsed()).filter(|rest| !rest.is_zero())
    }
}

impl<K: Hash + Eq> Contests<K> {
    /// Starts with no item contested.
    pub fn new() -> Self {
        Self { state: Mutex::new(State { items: HashMap::new(), swept: Instant::now() }) }
    }

    /// How long the next repair of `item` has to wait, if at all.
    pub fn wait(&self, item: &K) -> Option<Duration> {
        self.remaining(item, SLOWED)
    }

    /// If `item` is contested, how long it stays so without a further repair.
    pub fn contested_for(&self, item: &K) -> Option<Duration> {
        self.remaining(item, QUIET)
    }

    /// Notes that `item` has just been repaired. A write that follows a change of what is wanted is no repair.
    pub fn repaired(&self, item: K) {
        let mut state = self.state.lock();
        let now = Instant::now();
        if now - state.swept >= QUIET {
            state.items.retain(|_, history| history.remaining(QUIET).is_some());
            state.swept = now;
        }
        let history = state.items.entry(item).or_default();
        history.contested &= history.remaining(QUIET).is_some();
        history.repairs.retain(|&at| now - at <= WINDOW);
        history.repairs.push_back(now);
        history.contested |= history.repairs.len() >= BURST;
    }

    fn remaining(&self, item: &K, span: Duration) -> Option<Duration> {
        self.state.lock().items.get(item).filter(|history| history.contested)?.remaining(span)
    }
}

impl<K: Hash + Eq> Default for Contests<K> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn contested(item: u32) -> Contests<u32> {
        let contests = Contests::new();
        for _ in 0..20 {
            assert_eq!(contests.wait(&item), None);
            contests.repaired(item);
        }
        contests
    }

    #[tokio::test(start_paused = true)]
    async fn twenty_quick_repairs_slow_that_item_to_one_in_five_seconds() {
        let contests = contested(1);
        for _ in 0..30 {
            assert_eq!((contests.wait(&1), contests.wait(&2)), (Some(Duration::from_secs(5)), None));
            advance(Duration::from_secs(5)).await;
            assert_eq!(contests.wait(&1), None);
            contests.repaired(1);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn repairs_spread_over_time_are_never_slowed() {
        let contests = Contests::new();
        for _ in 0..100 {
            contests.repaired(1);
            assert_eq!(contests.wait(&1), None);
            advance(Duration::from_millis(600)).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn quiet_minute_ends_a_contest_and_frees_its_memory() {
        let contests = contested(1);
        contests.repaired(2);
        advance(Duration::from_secs(59)).await;
        assert_eq!(contests.contested_for(&1), Some(Duration::from_secs(1)));
        advance(Duration::from_secs(1)).await;
        assert_eq!(contests.contested_for(&1), None);
        contests.repaired(1);
        assert_eq!(contests.wait(&1), None);
        assert_eq!(contests.state.lock().items.len(), 1);
    }
}
