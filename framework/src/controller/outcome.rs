//! How a run ends.

use std::{fmt, time::Duration};

use crate::client;

/// What follows a run that succeeded. Either way the key's count of failures starts again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Action {
    pub(super) after: Option<Duration>,
    pub(super) priority: Option<i32>,
}

impl Action {
    /// Nothing, until the next event.
    pub const fn done() -> Self {
        Self { after: None, priority: None }
    }

    /// Another run after this long, or sooner if an event comes.
    pub const fn requeue_after(delay: Duration) -> Self {
        Self { after: Some(delay), priority: None }
    }

    /// The priority of that run, in place of this one's.
    pub const fn priority(self, priority: i32) -> Self {
        Self { priority: Some(priority), ..self }
    }
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a run failed. `?` makes one from any error. The key is retried with backoff, unless the error is terminal.
pub struct Error {
    cause: Cause,
    terminal: bool,
}

impl Error {
    /// A failure that is worth retrying, from text or any boxed error.
    pub fn msg(cause: impl Into<Cause>) -> Self {
        Self { cause: cause.into(), terminal: false }
    }

    /// A failure that no retry can mend. It is logged and counted, and only a new event runs the key again.
    pub fn terminal(cause: impl Into<Cause>) -> Self {
        Self { cause: cause.into(), terminal: true }
    }

    /// Whether it is not retried.
    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// The error inside, if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.cause.downcast_ref()
    }

    /// Whether the run only lost a race, which is the normal cost of reading from a cache.
    pub(super) fn is_race(&self) -> bool {
        self.causes().filter_map(|cause| cause.downcast_ref()).any(|error: &client::Error| error.code() == Some(409))
    }

    fn causes(&self) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
        let first: &(dyn std::error::Error + 'static) = &*self.cause;
        std::iter::successors(Some(first), |cause| cause.source())
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Error {
    fn from(cause: E) -> Self {
        Self::msg(cause)
    }
}

/// Writes the whole chain of causes.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        self.causes().skip(1).try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error").field("cause", &self.cause).field("terminal", &self.terminal).finish()
    }
}
