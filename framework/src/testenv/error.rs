use std::path::PathBuf;
use std::{fmt, io};

const BY_HAND: &str = "or set KUBEBUILDER_ASSETS to a folder that holds etcd and kube-apiserver";

/// An error from the test environment, or a bug that [`explore`](super::explore()) found.
///
/// `Debug` prints the same text as `Display`, so that the message of a failed `unwrap` is readable.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// `KUBEBUILDER_ASSETS` names a folder that lacks a program.
    #[error("KUBEBUILDER_ASSETS is {}, which holds no executable {program}; correct the variable, or unset it to have the control plane installed", folder.display())]
    Assets {
        /// The variable's value.
        folder: PathBuf,
        /// What is missing.
        program: &'static str,
    },
    /// The programs were not found, and every way to install them failed.
    #[error("cannot install etcd and kube-apiserver:\n- {}\nFix that, {BY_HAND}.", failures.join("\n- "))]
    Install {
        /// What went wrong with each way.
        failures: Vec<String>,
    },
    /// A program exited early, or did not become ready in time.
    #[error("{program} {what}; its log ends:\n{log}")]
    Process {
        /// The program's path.
        program: String,
        /// What went wrong, such as its exit status.
        what: String,
        /// The last lines it wrote.
        log: String,
    },
    /// The API server rejected a request or did not act on it, or an operator or a scenario could not be run.
    #[error("cannot {action}: {reason}")]
    Request {
        /// What was attempted.
        action: String,
        /// Why it failed.
        reason: String,
    },
    /// [`explore`](super::explore()) found a run in which the operator misbehaves.
    #[error("{0}")]
    Found(Box<super::Finding>),
    /// A file, socket or process could not be created.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was attempted.
        action: String,
        /// The operating system's error.
        cause: io::Error,
    },
}

impl Error {
    /// For `map_err`.
    pub(super) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }

    /// For `map_err`.
    pub(super) fn request<E: fmt::Display>(action: impl Into<String>) -> impl FnOnce(E) -> Self {
        |reason| Self::Request { action: action.into(), reason: reason.to_string() }
    }
}

/// Tests `unwrap` this error, and a log's tail is unreadable as one escaped string.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
