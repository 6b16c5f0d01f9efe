//! How a reconcile ends.

use std::{any::Any, fmt, time::Duration};

use crate::{
    client::{self, Class},
    write::Failure,
};

/// What to do after a successful reconcile, like controller-runtime's `Result`. Any action resets the key's backoff.
/// The default is [`done`](Self::done).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Action {
    pub(super) after: Option<Duration>,
    pub(super) priority: Option<i32>,
}

impl Action {
    /// Does not requeue the key. It is reconciled again on the next event or resync.
    pub const fn done() -> Self {
        Self { after: None, priority: None }
    }

    /// Reconciles the key again after `delay`. With a delay of zero, it is queued at once.
    ///
    /// If an event arrives first, the key is reconciled then and the timer is cancelled. So to poll, return this from
    /// every reconcile.
    pub const fn requeue_after(delay: Duration) -> Self {
        Self { after: Some(delay), priority: None }
    }

    /// Sets the priority of the requeue. Higher priorities are reconciled first. Default: the priority of the current
    /// reconcile. It has no effect on [`done`](Self::done).
    pub const fn priority(self, priority: i32) -> Self {
        Self { priority: Some(priority), ..self }
    }
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The error of a failed reconcile. `?` converts any error into it, including an `anyhow::Error`.
///
/// The error is logged and counted, and the key is retried with [backoff](super::Controller::backoff).
/// [`terminal`](Self::terminal) and [`retry_after`](Self::retry_after) change that:
///
/// ```
/// use std::time::Duration;
///
/// use trimtab::prelude::*;
///
/// fn check(port: &str, is_throttled: bool) -> Result<u16, Error> {
///     // Only an edit of the spec can fix this, so do not retry.
///     let port = port.parse::<u16>().map_err(Error::terminal)?;
///     if is_throttled {
///         let error = Error::msg("the cloud API is throttling requests").reason("Throttled");
///         return Err(error.retry_after(Duration::from_secs(30)));
///     }
///     Ok(port)
/// }
/// ```
///
/// Its `Display` text includes the whole chain of causes.
pub struct Error {
    cause: Cause,
    terminal: bool,
    delay: Option<Duration>,
    reason: Option<&'static str>,
}

impl Error {
    /// Creates an error that is retried with backoff, from a message or from another error.
    pub fn msg(cause: impl Into<Cause>) -> Self {
        Self { cause: cause.into(), terminal: false, delay: None, reason: None }
    }

    /// Creates an error that is not retried, like controller-runtime's `TerminalError`. Use it when a retry cannot
    /// help, as with an invalid spec.
    ///
    /// It is still logged and counted. The key is reconciled again on the next event or resync.
    pub fn terminal(cause: impl Into<Cause>) -> Self {
        Self { terminal: true, ..Self::msg(cause) }
    }

    /// Retries after `delay` instead of the controller's backoff, or sooner if an event arrives. It has no effect on a
    /// terminal error.
    ///
    /// Unlike with [`Action::requeue_after`], the reconcile counts as failed in the log, the metrics and the inspector.
    #[must_use]
    pub fn retry_after(self, delay: Duration) -> Self {
        Self { delay: Some(delay), ..self }
    }

    /// Sets the reason that [`reconcile_object`](super::Controller::reconcile_object) writes to the `Ready` condition.
    /// It should be one CamelCase word.
    ///
    /// Default: `Invalid` for a terminal error, `CleanupFailed` for any other error from `cleanup`, and otherwise
    /// `ReconcileFailed`.
    #[must_use]
    pub fn reason(self, reason: &'static str) -> Self {
        Self { reason: Some(reason), ..self }
    }

    pub(super) fn own_reason(&self) -> Option<&'static str> {
        self.reason
    }

    /// Whether it belongs in a status, as all does but a lost race and a write that has failed only briefly.
    pub(super) fn is_reportable(&self) -> bool {
        let class = self.find::<client::Error>().map(client::Error::class);
        !matches!(class, Some(Class::Conflict | Class::NotLeader)) && self.find().is_none_or(Failure::is_reportable)
    }

    /// The first that belongs in a status, or else the first.
    pub(super) fn most_telling(errors: Vec<Self>) -> Option<Self> {
        errors.into_iter().min_by_key(|error| !error.is_reportable())
    }

    /// Returns whether the error was created with [`terminal`](Self::terminal), and so is not retried.
    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// Returns the wrapped error if it is an `E`, such as a [`NameTaken`](super::NameTaken) or a [`Failure`]. It does
    /// not search that error's own causes.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.cause.downcast_ref()
    }

    /// The delay that it asks for. A write that has just failed asks for none: the controller's backoff also limits the
    /// retries of all keys together. If that retry comes too early, it asks for the rest of its wait then.
    pub(super) fn delay(&self) -> Option<Duration> {
        self.delay.or_else(|| self.find::<Failure>().filter(|failure| !failure.is_new())?.retry_in())
    }

    /// Whether the reconcile only lost a race, which is the normal cost of reading from a cache.
    pub(super) fn is_race(&self) -> bool {
        self.find::<client::Error>().is_some_and(|error| error.code() == Some(409))
            || self.find::<Failure>().is_some_and(Failure::is_race)
    }

    fn find<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.causes().find_map(|cause| cause.downcast_ref())
    }

    fn causes(&self) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
        let first: &(dyn std::error::Error + 'static) = &*self.cause;
        std::iter::successors(Some(first), |cause| cause.source())
    }
}

impl<E: Into<Cause> + 'static> From<E> for Error {
    fn from(cause: E) -> Self {
        // anyhow's own conversion hides the type inside, by which a lost race is told from a failure.
        let mut cause = Some(cause);
        let from_anyhow = (&mut cause as &mut dyn Any).downcast_mut::<Option<anyhow::Error>>().and_then(Option::take);
        let unwrapped = from_anyhow.map(anyhow::Error::reallocate_into_boxed_dyn_error_without_backtrace);
        Self::msg(unwrapped.or(cause.map(Into::into)).expect("the cause is in one of the two"))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn error_keeps_its_class_through_anyhow_with_or_without_context() {
        let inner = || anyhow::Error::from(client::Error::NotLeader);
        assert!(!Error::from(inner()).is_reportable() && !Error::from(inner().context("writing")).is_reportable());
        assert!(Error::from(anyhow::anyhow!("the cloud failed")).is_reportable());
    }
}
