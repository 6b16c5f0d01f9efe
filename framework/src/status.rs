//! Keeps the status of an object with many targets small, and its writes few.
//!
//! ```
//! use std::time::Duration;
//! use trimtab::status::{self, Pace, Sample};
//!
//! let mut problems = Sample::new(2);
//! problems.extend(["node-c", "node-a", "node-b"].map(|node| (node, status::clip("the server refused", 13))));
//! assert_eq!(problems.into_vec(), [("node-a", "the server...".into()), ("node-b", "the server...".into())]);
//!
//! let pace = Pace::new(Duration::from_secs(1));
//! assert_eq!(pace.wait(&"config"), None);
//! pace.wrote("config");
//! assert!(pace.wait(&"config").is_some()); // return `Action::requeue_after` with this
//! ```

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Spaces out the status writes of each object. It remembers only recent writes, so a deleted object needs no cleanup.
#[derive(Debug)]
pub struct Pace<K> {
    interval: Duration,
    recent: Mutex<Recent<K>>,
}

#[derive(Debug)]
struct Recent<K> {
    latest: HashMap<K, Instant>,
    oldest_first: VecDeque<(Instant, K)>,
}

impl<K: Hash + Eq + Clone> Pace<K> {
    /// Allows each key one write per `interval`.
    pub fn new(interval: Duration) -> Self {
        Self { interval, recent: Mutex::new(Recent { latest: HashMap::new(), oldest_first: VecDeque::new() }) }
    }

    /// How long the next write for `key` has to wait, if at all.
    pub fn wait(&self, key: &K) -> Option<Duration> {
        let elapsed = self.recent.lock().latest.get(key)?.elapsed();
        self.interval.checked_sub(elapsed).filter(|rest| !rest.is_zero())
    }

    /// Notes that the status of `key` has just been written.
    pub fn wrote(&self, key: K) {
        let recent = &mut *self.recent.lock();
        let now = Instant::now();
        while let Some((at, old)) = recent.oldest_first.pop_front_if(|(at, _)| now - *at >= self.interval) {
            if recent.latest.get(&old) == Some(&at) {
                recent.latest.remove(&old);
            }
        }
        recent.latest.insert(key.clone(), now);
        recent.oldest_first.push_back((now, key));
    }
}

/// The smallest few of any number of items, sorted and distinct.
///
/// The result does not depend on the order in which items come, so an unchanged cluster gives an unchanged status.
#[derive(Clone, Debug)]
pub struct Sample<T> {
    limit: usize,
    sorted: Vec<T>,
}

impl<T: Ord> Sample<T> {
    /// A sample of at most `limit` items.
    pub fn new(limit: usize) -> Self {
        Self { limit, sorted: Vec::new() }
    }

    /// Offers an item.
    pub fn push(&mut self, item: T) {
        if let Err(place) = self.sorted.binary_search(&item) {
            self.sorted.insert(place, item);
            self.sorted.truncate(self.limit);
        }
    }

    /// The items kept, smallest first.
    pub fn into_vec(self) -> Vec<T> {
        self.sorted
    }
}

impl<T: Ord> Extend<T> for Sample<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item));
    }
}

/// Makes `message` one line of at most `limit` bytes, cut between characters and ending in `...` if it was longer.
///
/// Bytes are counted as the API server stores them, in JSON, where `"` takes two and `<` takes six.
pub fn clip(message: &str, limit: usize) -> String {
    let stored_size = |c: char| match c {
        '"' | '\\' => 2,
        '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => 6,
        _ => c.len_utf8(),
    };
    let line = || message.chars().map(|c| if c.is_control() { ' ' } else { c });
    if line().map(stored_size).sum::<usize>() <= limit {
        return line().collect();
    }
    let ellipsis = &"..."[..limit.min(3)];
    let mut used = ellipsis.len();
    let fitting = line().take_while(|&c| {
        used += stored_size(c);
        used <= limit
    });
    fitting.chain(ellipsis.chars()).collect()
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_key_waits_out_its_own_interval() {
        let pace = Pace::new(Duration::from_secs(1));
        pace.wrote("a");
        advance(Duration::from_millis(400)).await;
        assert_eq!((pace.wait(&"a"), pace.wait(&"b")), (Some(Duration::from_millis(600)), None));
        advance(Duration::from_millis(600)).await;
        assert_eq!(pace.wait(&"a"), None);
    }

    #[tokio::test(start_paused = true)]
    async fn pace_forgets_old_writes_only() {
        let pace = Pace::new(Duration::from_secs(1));
        (0..100).for_each(|key| pace.wrote(key));
        advance(Duration::from_millis(500)).await;
        pace.wrote(7);
        advance(Duration::from_millis(500)).await;
        pace.wrote(100);
        assert_eq!(pace.wait(&7), Some(Duration::from_millis(500)));
        assert_eq!(pace.recent.lock().latest.len(), 2);
    }

    #[test]
    fn sample_is_the_same_in_any_order() {
        for items in [[5, 1, 4, 1, 2], [1, 1, 2, 4, 5], [5, 4, 2, 1, 1]] {
            let mut sample = Sample::new(3);
            sample.extend(items);
            assert_eq!(sample.into_vec(), [1, 2, 4]);
        }
    }

    #[test]
    fn clip_cuts_between_characters_and_counts_escapes() {
        assert_eq!(clip("two\nlines", 9), "two lines");
        assert_eq!(clip("ééééé", 8), "éé...");
        assert_eq!(clip("\"\"\"\"\"", 8), "\"\"...");
        assert_eq!(clip("<<", 9), "<...");
        assert_eq!(clip("abc", 2), "..");
    }
}
