//! What a queue tells the inspector. It is all read on request, so adds and takes keep no record for it.

use tokio::time::Instant;

/// How many keys are in each part of the queue, and a few of them.
pub(crate) struct Sample<K> {
    pub(crate) adds: u64,
    pub(crate) in_line: usize,
    pub(crate) retries: usize,
    pub(crate) delays: usize,
    /// Some of the first retries, of the first in line, and of the first delays.
    pub(crate) keys: Vec<K>,
}

/// The run that a key has ahead.
pub(crate) struct NextRun<C> {
    pub(crate) cause: C,
    pub(crate) priority: i32,
    pub(crate) awaits: Awaits,
}

/// What stands between a key and its next run.
pub(crate) enum Awaits {
    /// A free worker. Only a queue with metrics knows since when.
    Worker { since: Option<Instant> },
    /// The end of the run that holds it.
    Release,
    /// The end of its backoff, and then a permit.
    Retry(Instant),
    /// The end of a delay.
    Delay(Instant),
}
