//! A queue of keys that need work: deduplicating, delaying, rate-limited and ordered by priority.
//!
//! A key is *dirty* when it needs a run, and *held* while a worker has its [`Item`]. Two rules follow:
//!
//! - However often a dirty key is added, it runs once.
//! - No two workers hold the same key. A key added while it is held runs once more, afterwards.
//!
//! ```text
//!  add_after ────────> timer ───────────────┐
//!  add_rate_limited ─> timer ─> permit ─────┤
//!  add ─────────────────────────────────────┴─> line ── get ─> held ── drop ─> gone
//!                                                ^───── if added meanwhile ─┘
//! ```
//!
//! The queue knows nothing of Kubernetes, and starts no task. Under its lock it compares, clones and drops keys, and
//! drops the cause of a run that will not start. None of those may call the queue, or it hangs.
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
//! # Coming from client-go
//!
//! | client-go | Here |
//! |---|---|
//! | `Done(key)` | Dropping the [`Item`]. |
//! | `Add` leaves the key's timer armed, for a second run. | `add` cancels the timer. |
//! | A delayed or rate-limited add of a dirty key causes a second run. | It is merged into the first. |
//! | Timers with one deadline fire in no set order. | They fire in the order in which they were set. |
//! | `Get` empties the line after `ShutDown`. | It returns `None` at once. Runs that have not begun are dropped. |
//! | A key's delay doubles to 1,000 s. | It doubles to 5 minutes. |
//! | The bucket is booked when a key fails. | It is asked when the retry comes due. |
//! | Each rate limiter counts failures. | The queue counts, and a [`RateLimiter`] is a formula. |

mod add;
mod bucket;
mod clock;
mod entries;
mod inspect;
mod item;
pub mod limiter;
mod line;
mod lock;
mod meter;
mod metrics;
mod queue;
mod schedule;
mod state;
#[cfg(test)]
mod tests;
mod timers;
mod waiters;

pub use add::Add;
pub use bucket::Bucket;
pub(crate) use bucket::TokenBucket;
pub(crate) use inspect::{Awaits, NextRun};
pub use item::Item;
pub use limiter::{ExponentialLimiter, FastSlowLimiter, MaxOfLimiter, MaxWaitLimiter, RateLimiter};
pub use metrics::{Metrics, QueueMetrics};
pub use queue::{Settings, WorkQueue};

/// Where a key's entry lives. A key is hashed once, when it is added; from then on every part names it by its slot.
type Slot = usize;
