use std::{io, net::SocketAddr, time::Duration};

use crate::{client::ConnectError, controller::SetupError};

/// The error that a manager's task or an operator's setup function returns. `?` converts any error into it.
pub type TaskError = Box<dyn std::error::Error + Send + Sync>;

/// Why a manager could not start, or why it stopped. Each message is written for the person who runs the program.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no usable kubeconfig or service account.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// A port cannot be opened.
    #[error("cannot serve {what} on {address}: {cause}. Choose another address, or stop what is using this one")]
    #[non_exhaustive]
    Bind {
        /// `metrics`, `probes`, `webhooks` or `the inspector`.
        what: &'static str,
        /// The address that was asked for.
        address: SocketAddr,
        /// What the system said, or why the address is not allowed.
        cause: io::Error,
    },
    /// The same objects are cached twice with different transforms, or an informer stopped before it had synced.
    #[error(transparent)]
    Informer(#[from] crate::informer::Error),
    /// The leader election settings are invalid, or this replica has lost the Lease.
    #[error(transparent)]
    Leader(#[from] crate::leader::Error),
    /// A metric with the same name is already registered.
    #[error("cannot register the metrics")]
    Metrics(#[from] prometheus::Error),
    /// Two controllers have this name.
    #[error("two controllers are named {0:?}. Their metrics and logs need different names")]
    DuplicateController(String),
    /// A controller's declarations have a mistake.
    #[error("cannot set up controller {name}")]
    #[non_exhaustive]
    Setup {
        /// The controller.
        name: String,
        /// The mistake.
        source: SetupError,
    },
    /// The API server could not be reached, or the caches did not sync, within the [sync
    /// timeout](super::Settings::sync_timeout).
    #[error("not ready after {waited:?}: {cause}")]
    #[non_exhaustive]
    NotSynced {
        /// The time allowed.
        waited: Duration,
        /// Why the API server cannot be reached, or each kind that has not synced and its last error.
        cause: String,
    },
    /// A task failed or panicked.
    #[error("{name} failed")]
    #[non_exhaustive]
    Task {
        /// The task.
        name: String,
        /// Its error.
        source: TaskError,
    },
    /// A reconcile or a task did not finish within the grace period, and was dropped.
    #[error("{names} did not stop within {allowed:?}, and had to be aborted")]
    #[non_exhaustive]
    GracePeriod {
        /// The controllers and tasks that were still running.
        names: String,
        /// The grace period.
        allowed: Duration,
    },
    /// A second signal arrived during the shutdown.
    #[error("stopped at once by a second signal")]
    Interrupted,
    /// The signal handlers cannot be installed.
    #[error("cannot listen for signals")]
    Signal(#[source] io::Error),
}
