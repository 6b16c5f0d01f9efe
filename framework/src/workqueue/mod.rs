//! A queue of keys that need work. It deduplicates, delays and rate-limits them, and hands them out fairly.
//!
//! A key is *dirty* when it needs a reconcile, and *processing* while a worker has its [`Item`]. Two rules follow:
//!
//! - However often a dirty key is added, it is handed out once.
//! - No two workers process the same key. A key that is added while it is processing is handed out once more, when
//!   its worker is done.
//!
//! ```text
//!  add_after ────────> timer ───────────────┐
//!  add_rate_limited ─> timer ─> permit ─────┤
//!  add ─────────────────────────────────────┴─> queued ── get ─> processing ── done ─> gone
//!                                                 ^────── if added meanwhile ──┘
//! ```
//!
//! The queue knows nothing of Kubernetes, and starts no task. It hashes, clones and drops keys, and drops causes, while
//! it holds its lock. So those implementations must not call the queue, or they deadlock. To learn how the queue works,
//! read `state.rs`, which holds the logic of add, get and done.
//!
//! ```
//! use trimtab::workqueue::WorkQueue;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let queue: WorkQueue<&str> = WorkQueue::new();
//! queue.add("dev/settings");
//! queue.add("dev/settings");
//! assert_eq!(queue.len(), 1);
//!
//! while let Some(item) = queue.get().await {
//!     let key = *item.key();
//!     let failed = queue.num_requeues(&key) < 2;
//!     if failed {
//!         queue.add_rate_limited(key); // comes back after 5 ms, then after 10 ms
//!     } else {
//!         queue.forget(&key);
//!         queue.shut_down();
//!     }
//! }
//! # }
//! ```
//!
//! # Fairness
//!
//! With [`Settings::group_by`], each key belongs to a *group*, such as its namespace. A group with very many keys, or
//! with failing or slow reconciles, then cannot starve the other groups. Without groups, keys of one priority are
//! handed out first in, first out.
//!
//! - Within a priority, groups take turns.
//! - With or without groups, low priorities cannot starve: every eighth turn goes to one of the lower priorities that
//!   have keys waiting.
//! - With more than two workers, one group never occupies all of them.
//! - A group is *troubled* once one of its reconciles fails or takes over a second. It recovers at its first quick
//!   success after 30 seconds without either. While other keys wait, the troubled groups together occupy at most half
//!   of the workers. With more than two workers, they never occupy all of them.
//! - When retries wait for the [`Bucket`], groups take turns at its permits.
//!
//! So if a key is the *n*-th of its group at its priority, and *g* groups have keys there, it is handed out within
//! *n* × *g* turns of that priority. The highest priority has at least 7 of every 8 turns.
//!
//! # Coming from client-go
//!
//! | client-go | Here |
//! |---|---|
//! | `Done(key)` | Dropping the [`Item`]. |
//! | `Add` leaves the key's timer armed, for a second reconcile. | `add` cancels the timer. |
//! | A delayed or rate-limited add of a dirty key causes a second reconcile. | It is merged into the first. |
//! | Timers with one deadline fire in no set order. | They fire in the order in which they were set. |
//! | `Get` empties the queue after `ShutDown`. | It returns `None` at once. Queued keys are dropped. |
//! | A key's delay doubles to 1,000 s. | It doubles to 5 minutes. |
//! | The bucket is booked when a key fails. | It is asked when the retry comes due, and successes refill it. |
//! | Each rate limiter counts failures. | The queue counts, and a [`RateLimiter`] is a formula. |

mod add;
mod bucket;
mod entries;
mod groups;
mod inspect;
mod limiter;
mod metrics;
mod priorities;
mod queue;
mod round_robin;
mod state;
#[cfg(test)]
mod tests;
mod timers;

pub use add::Add;
pub use bucket::Bucket;
pub(crate) use bucket::TokenBucket;
pub use groups::GroupBy;
pub(crate) use inspect::{Awaits, NextReconcile};
pub use limiter::{ExponentialLimiter, RateLimiter};
pub use metrics::{Metrics, QueueMetrics};
pub use queue::{Item, Settings, WorkQueue};
