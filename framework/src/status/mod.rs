//! Writes statuses that stay small, change seldom, and that Flux and Argo CD read correctly.
//!
//! An [`ObjectReconciler`](crate::controller::ObjectReconciler) has its status written for it, and needs only the type
//! [`Status`]. Any other reconciler calls [`Context::status`](crate::controller::Context::status):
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
//! Either way, the write:
//! - is skipped if the stored status is already the same;
//! - happens at most once a second for each object. If it has to wait, the key is queued for when it is due;
//! - is retried on the latest object after a conflict, unless the spec has changed;
//! - keeps every stored condition that the new status does not change, so other writers' conditions stay;
//! - truncates a condition's message at 2 KiB, and drops the items beyond 128 KiB of each top-level list;
//! - sets the conditions `Reconciling` and `Stalled` from the `Ready` condition, as [`Health`] describes;
//! - records an event when the reason of `Ready` changes, unless the resource is only progressing.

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

/// Keeps the smallest few of any number of items, sorted and without duplicates. Use it for a bounded list in a status,
/// such as the first 10 namespaces that failed.
///
/// The result does not depend on the order in which items are added, so an unchanged cluster gives an unchanged status.
#[derive(Clone, Debug)]
pub struct Sample<T> {
    limit: usize,
    sorted: Vec<T>,
}

impl<T: Ord> Sample<T> {
    /// Creates an empty sample that keeps at most `limit` items.
    pub fn new(limit: usize) -> Self {
        Self { limit, sorted: Vec::new() }
    }

    /// Adds `item`, unless an equal one is already there. If the sample then exceeds its limit, the largest item is
    /// dropped.
    pub fn push(&mut self, item: T) {
        if let Err(place) = self.sorted.binary_search(&item) {
            self.sorted.insert(place, item);
            self.sorted.truncate(self.limit);
        }
    }

    /// Returns the items that were kept, smallest first.
    pub fn into_vec(self) -> Vec<T> {
        self.sorted
    }
}

impl<T: Ord> Extend<T> for Sample<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item));
    }
}

/// Shortens `message` to one line of at most `limit` bytes, for use in a status.
///
/// Control characters, such as newlines, become spaces. A message that is too long is cut between two characters and
/// ends in `...`. Bytes are counted as the API server stores them, in JSON, where `"` takes two and `<` takes six.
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
