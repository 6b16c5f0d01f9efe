//! Writes statuses that stay small, change seldom, and that Flux and Argo CD read correctly.
//!
//! ```
//! use jiff::Timestamp;
//! use k8s_openapi::api::policy::v1::PodDisruptionBudget as Backup;
//! use trimtab::condition::{self, READY, Wanted};
//! use trimtab::controller::{Context, Error};
//!
//! async fn report(ctx: &Context, backup: &Backup) -> Result<(), Error> {
//!     let mut status = backup.status.clone().unwrap_or_default();
//!     let ready = Wanted::new(READY, false, "BucketMissing", "the bucket does not exist");
//!     condition::set(status.conditions.get_or_insert_default(), ready, Timestamp::now());
//!     ctx.status(ctx.api(), backup, backup.status.as_ref(), &status).write().await?;
//!     Ok(())
//! }
//! ```
//!
//! That call:
//! - sends nothing if the stored status says the same;
//! - writes at most once a second, and queues the key for the time at which a status that has to wait is due;
//! - reads the object and tries again after a lost race, unless its spec has changed;
//! - keeps every stored condition that the new status does not change, so other writers' conditions stay;
//! - cuts a condition's message at 2 KiB, and each list at 128 KiB;
//! - sets the conditions `Reconciling` and `Stalled` from the [`Health`] that `Ready` shows;
//! - records an event when `Ready` changes its reason.

mod health;
mod merge;
mod metrics;
mod resources;
mod writer;

use crate::condition::Condition;
pub use health::{Health, NOT_OBSERVED, with_unobserved_default};
pub(crate) use metrics::register;
pub(crate) use resources::{Resource, Resources, State};
pub(crate) use writer::LastWrites;
pub use writer::{StatusUpdate, Written};

// The doc comments are also the descriptions in the CRD, which `kubectl explain` shows.
/// What the operator last saw of this resource.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation that this status describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// `Ready` is true when all is as the spec asks. Otherwise its reason and message say why not.
    #[serde(default)]
    pub conditions: Vec<Condition>,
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
    use super::*;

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
