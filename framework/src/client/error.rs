use std::{path::PathBuf, time::Duration};

use kube_core::Status;

use crate::{object::Undecodable, wire::Malformed};

/// The error of a request to the API server.
///
/// To check for one case, use a method such as [`is_conflict`](Self::is_conflict). To decide how to handle any failed
/// write, use [`class`](Self::class).
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server responded with an error status. A response from a proxy is converted to a `Status` too.
    #[error("the API server answered {}: {}", .0.code, .0.message)]
    Api(Box<Status>),
    /// No connection could be made, so nothing was sent.
    #[error("cannot connect to the API server: {0}")]
    Connect(String),
    /// The connection broke. A write may or may not have been applied.
    #[error("the connection to the API server failed: {0}")]
    Transport(String),
    /// The request timed out after this long. A write may or may not have been applied.
    #[error("the API server did not answer within {0:?}")]
    Timeout(Duration),
    /// The response was a 404, but the API server did not confirm that the object or its kind is missing. A gateway in
    /// front of the API server responds like this while it has no route. Retry, and do not treat the object as deleted.
    #[error("got a 404 that the API server does not confirm, as from a gateway without a route: {0}")]
    StrayNotFound(String),
    /// The credentials could not be renewed, so nothing was sent.
    #[error("cannot get credentials for the API server: {0}")]
    Credentials(String),
    /// The response is not valid for the request, or is too large. A write may or may not have been applied.
    #[error("cannot read the API server's reply: {0}")]
    Malformed(String),
    /// The object in the response does not fit the Rust type. If it is the response to a write, the write has been
    /// applied.
    #[error(transparent)]
    Undecodable(#[from] Undecodable),
    /// This replica is not the leader, so the write was not sent.
    #[error("this replica does not lead, and so writes nothing")]
    NotLeader,
    /// An update was not sent, because it would have erased stored fields that the Rust value does not have. See
    /// [`Api::update`](super::Api::update).
    #[error(
        "cannot update {0}: that would erase fields that its Rust type lacks, or that a cache's transform dropped. \
         Use `patch` for this change"
    )]
    WouldErase(String),
    /// The request is invalid and was not sent, for example because the key of a namespaced object has no namespace.
    #[error("cannot make the request: {0}")]
    Request(String),
}

/// The category of a failed write, which says how to handle it. [`Error::class`] returns it.
///
/// [`Context::converge`](crate::controller::Context::converge) handles each class for you.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Class {
    /// A conflict (409): the object has changed since it was read. Read it again, and recompute the change.
    Conflict,
    /// Not found (404): the object, its namespace or its kind does not exist. Recompute the change without it. This is
    /// unrelated to the HTTP status `410 Gone`.
    NotFound,
    /// Already exists (409): a create found an object with that name. Read that object, and recompute the change.
    AlreadyExists,
    /// The namespace is being deleted, and accepts no new objects. There is no need to retry.
    NamespaceTerminating,
    /// Validation, admission, a quota or RBAC rejected the write. A quick retry is unlikely to help, so report the
    /// error at once and retry slowly.
    ///
    /// [`Error::Request`], [`Error::WouldErase`] and [`Error::Undecodable`] are in this class too.
    Rejected,
    /// The write was not applied, because the server is unreachable or busy (408, 429), or the credentials failed
    /// (401). Retry, and report the error if it persists.
    Unavailable,
    /// The write may or may not have been applied, as after a timeout, a broken connection or a 5xx. Wait until the
    /// cache shows which, and then handle it like `Unavailable`.
    OutcomeUnknown,
    /// This replica is not the leader. Leave the work to the leader.
    NotLeader,
}

impl Error {
    /// Returns the category of this error, assuming that the request was a write.
    pub fn class(&self) -> Class {
        match self {
            Self::Api(status) => match status.code {
                _ if self.has_cause("NamespaceTerminating") => Class::NamespaceTerminating,
                _ if status.is_already_exists() => Class::AlreadyExists,
                404 => Class::NotFound,
                409 => Class::Conflict,
                401 | 408 | 429 => Class::Unavailable,
                // A gateway may have given up waiting for the API server, or the API server for etcd.
                500.. => Class::OutcomeUnknown,
                _ => Class::Rejected,
            },
            Self::Connect(_) | Self::StrayNotFound(_) | Self::Credentials(_) => Class::Unavailable,
            Self::Transport(_) | Self::Timeout(_) | Self::Malformed(_) => Class::OutcomeUnknown,
            Self::NotLeader => Class::NotLeader,
            Self::Undecodable(_) | Self::WouldErase(_) | Self::Request(_) => Class::Rejected,
        }
    }

    /// Returns the server's `Status` for [`Error::Api`], and `None` for every other variant.
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Api(status) => Some(status),
            _ => None,
        }
    }

    /// Returns the HTTP status code for [`Error::Api`], and `None` for every other variant.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Returns whether the object, its namespace or its kind does not exist (404). It is false for
    /// [`Error::StrayNotFound`].
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Returns whether the object has changed since it was read, or a precondition failed (409). It is false for
    /// [already exists](Self::is_already_exists), which has the same code.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409) && !self.is_already_exists()
    }

    /// Returns whether a create failed because an object with that name exists.
    pub fn is_already_exists(&self) -> bool {
        self.status().is_some_and(Status::is_already_exists)
    }

    /// Returns whether the status has a cause with this reason in `details.causes`, such as `NamespaceTerminating`.
    pub fn has_cause(&self, reason: &str) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        details.is_some_and(|details| details.causes.iter().any(|cause| cause.reason == reason))
    }

    /// Returns whether the API server did not respond. That is true for `Connect`, `Transport`, `Timeout` and
    /// `StrayNotFound`.
    pub fn is_transport(&self) -> bool {
        matches!(self, Self::Connect(_) | Self::Transport(_) | Self::Timeout(_) | Self::StrayNotFound(_))
    }

    /// A quota's 403 has no reason or cause of its own, so only its text tells it from a policy's.
    pub(crate) fn exceeds_quota(&self) -> bool {
        self.status().is_some_and(|status| status.code == 403 && status.message.contains(super::redact::QUOTA))
    }

    /// Returns whether RBAC denied the request.
    ///
    /// Admission, quotas and terminating namespaces also cause a 403, and only the text of the message tells them
    /// apart. So use this to word an error message, and not to decide what to do.
    pub fn lacks_permission(&self) -> bool {
        self.status().is_some_and(|status| {
            status.code == 403 && status.message.contains("forbidden: User \"") && status.message.contains("\" cannot ")
        })
    }

    /// Returns how long the server asked the client to wait, in the `Retry-After` header or in the status. Returns
    /// `None` if it did not ask, or asked for zero seconds.
    pub fn retry_after(&self) -> Option<Duration> {
        let seconds = self.status()?.details.as_ref()?.retry_after_seconds;
        (seconds > 0).then(|| Duration::from_secs(seconds.into()))
    }

    /// Whether the server no longer remembers the resourceVersion or the continue token.
    pub(crate) fn is_expired(&self) -> bool {
        self.status().is_some_and(|status| status.code == 410 || matches!(&*status.reason, "Expired" | "Gone"))
    }

    /// Whether the server has not reached the resourceVersion that was asked for.
    pub(crate) fn is_version_too_large(&self) -> bool {
        self.has_cause("ResourceVersionTooLarge")
            || self.status().is_some_and(|status| {
                let causes = status.details.iter().flat_map(|details| &details.causes).map(|cause| &cause.message);
                causes.chain([&status.message]).any(|message| message.contains("Too large resource version"))
            })
    }

    /// What someone who runs the program can do about it, if that is the same for every request.
    pub(crate) fn advice(&self) -> Option<&'static str> {
        match self {
            Self::Connect(cause) if cause.contains("certificate") => {
                Some("Check the cluster's certificate authority and server name in the kubeconfig")
            }
            Self::Connect(_) | Self::Timeout(_) => {
                Some("Check that the cluster is running, and that the kubeconfig's server and proxy are right")
            }
            Self::StrayNotFound(_) => Some("Check the kubeconfig's server, and any gateway in front of the cluster"),
            Self::Credentials(_) => Some("Check the user's token file or exec plugin in the kubeconfig"),
            Self::Api(status) if status.code == 401 => {
                Some("The credentials are wrong or have expired: log in again, or fix the user in the kubeconfig")
            }
            _ => None,
        }
    }

    pub(super) fn request(error: impl std::error::Error) -> Self {
        Self::Request(error.to_string())
    }

    pub(super) fn from_kube(error: kube_client::Error) -> Self {
        let is_connect = |cause: &(dyn std::error::Error + 'static)| {
            cause.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect)
                || cause.downcast_ref().map(std::io::Error::kind) == Some(std::io::ErrorKind::ConnectionRefused)
        };
        match error {
            kube_client::Error::Api(status) => Self::Api(status),
            kube_client::Error::Auth(error) => Self::Credentials(auth_failure(&error)),
            error => match causes(&error).find_map(|cause| cause.downcast_ref()) {
                Some(auth) => Self::Credentials(auth_failure(auth)),
                None if causes(&error).any(is_connect) => Self::Connect(root_cause(&error)),
                None => Self::Transport(root_cause(&error)),
            },
        }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self::Api(Box::new(status))
    }
}

impl From<Malformed> for Error {
    fn from(error: Malformed) -> Self {
        Self::Malformed(error.to_string())
    }
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// The layers in between only say that they failed too.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// kube-client's own message for a failed plugin repeats its environment and output, which hold secrets.
pub(super) fn auth_failure(error: &kube_client::client::AuthError) -> String {
    use kube_client::client::AuthError;
    match error {
        AuthError::AuthExecRun { out, .. } => {
            let status = out.status;
            let complaint = String::from_utf8_lossy(&out.stderr);
            let complaint = complaint.lines().rfind(|line| !line.trim().is_empty());
            format!(
                "the exec plugin failed ({status}){}",
                complaint.map(|line| format!(": {line}")).unwrap_or_default()
            )
        }
        AuthError::AuthExecParse(_) => "the exec plugin did not print an ExecCredential".into(),
        AuthError::AuthExec(cause) => cause.clone(),
        other => other.to_string(),
    }
}

/// The error of creating a [`Client`](super::Client). Each message names the cause and suggests a fix.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// No kubeconfig was found, and the program is not running in a pod. It is also returned in a pod if a context was
    /// requested.
    #[error(
        "found no kubeconfig (looked for {searched}), and this is not a pod. \
         Name one with --kubeconfig or the KUBECONFIG variable"
    )]
    #[non_exhaustive]
    NoConfig {
        /// The paths that were tried.
        searched: String,
    },
    /// A kubeconfig file cannot be read or parsed.
    #[error("cannot read the kubeconfig {}: {cause}. Fix that file, or name another", path.display())]
    #[non_exhaustive]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The kubeconfig has no context of the name that was asked for, or none is selected.
    #[error("{0}. Choose one with --context or `kubectl config use-context`")]
    Context(String),
    /// The context's cluster, certificates or proxy are unusable.
    #[error("cannot use the kubeconfig: {0}. Check that entry with `kubectl config view --minify`")]
    Unusable(String),
    /// The user's credentials cannot be loaded.
    #[error(
        "cannot get credentials for the API server: {0}. Check the user's token file or exec plugin in the kubeconfig"
    )]
    Credentials(String),
    /// The pod's service account cannot be read.
    #[error(
        "cannot use the pod's service account: {0}. Set automountServiceAccountToken to true, or name a kubeconfig"
    )]
    InCluster(String),
    /// [`Settings::user_agent`](super::Settings::user_agent) is not a valid header value.
    #[error("the user agent is not a valid header value. Use printable ASCII")]
    UserAgent,
}
