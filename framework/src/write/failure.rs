//! Why an object could not be made right.

use std::fmt;
use std::time::Duration;

use crate::client::{self, Class};

/// A failure that usually passes by itself belongs in a status once it has happened this often in a row.
const PATIENCE: u32 = 3;

/// The error of [`Converge::run`](super::Converge::run): the object is not in its desired state, or will not stay in
/// it.
///
/// Return it from the reconcile with `?`, and the key is retried at the right time. If you write the status yourself,
/// first put the failure there if it [is reportable](Self::is_reportable).
#[derive(Clone, Debug)]
pub struct Failure {
    pub(super) fault: Fault,
    pub(super) verb: &'static str,
    /// The object's kind and key.
    pub(super) object: String,
    pub(super) attempts: u32,
    pub(super) wait: Option<Duration>,
    pub(super) is_new: bool,
}

/// The cause of a [`Failure`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fault {
    /// A request failed. The error's [class](client::Error::class) says in what way.
    Request(client::Error),
    /// The server stored something other than what was sent, usually because of a mutating webhook.
    Altered,
    /// Another writer keeps undoing the write, so the [repair throttle](super::Contested) applies. The object may be
    /// correct at this moment, but is unlikely to stay so.
    Contested,
    /// The server did not confirm one of the write's [premises](super::Premise), so nothing was sent.
    PremiseFailed,
}

impl Failure {
    /// Returns the cause of the failure.
    pub fn fault(&self) -> &Fault {
        &self.fault
    }

    /// Returns the class of the error for a [`Fault::Request`], and `None` for any other fault.
    pub fn class(&self) -> Option<Class> {
        if let Fault::Request(error) = &self.fault { Some(error.class()) } else { None }
    }

    /// Returns whether the same write is expected to fail again. That is true if the server rejected or altered it, and
    /// false for a transient failure such as a timeout.
    pub fn is_permanent(&self) -> bool {
        matches!(self.fault, Fault::Altered) || self.class() == Some(Class::Rejected)
    }

    /// Returns whether the failure should be shown in the resource's status.
    ///
    /// A [permanent](Self::is_permanent) failure or a contested object is reportable at once. A conflict, a timeout, a
    /// 429 or a 5xx is reportable only from the third time in a row, so that a short outage does not cost every
    /// resource two status writes. [`Fault::PremiseFailed`] never is.
    pub fn is_reportable(&self) -> bool {
        self.is_permanent() || matches!(self.fault, Fault::Contested) || self.attempts >= PATIENCE
    }

    /// Returns how many times in a row this write has failed. It is 0 for a contested object, an outdated cache, or a
    /// replica that is not the leader.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Returns whether the write failed in this very call. It is false if this repeats an earlier failure whose backoff
    /// has not ended, and for a contested object or an outdated cache.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Returns how long to wait before converging the object again. It is `None` for an outdated cache, and on a
    /// replica that is not the leader.
    pub fn retry_in(&self) -> Option<Duration> {
        self.wait
    }

    /// Returns the error's message without the object's name. For a rejection, that is the API server's own message.
    pub fn detail(&self) -> String {
        match &self.fault {
            Fault::Request(error) => error.status().map_or_else(|| error.to_string(), |status| status.message.clone()),
            Fault::Altered => "the server stores it altered; check mutating admission".into(),
            Fault::Contested => "another writer keeps changing it, so its repairs are slowed".into(),
            Fault::PremiseFailed => "the cache that this rests on is out of date".into(),
        }
    }

    /// Whether it is the normal cost of reading from a cache.
    pub(crate) fn is_race(&self) -> bool {
        matches!(self.fault, Fault::PremiseFailed)
            || matches!(self.class(), Some(Class::Conflict | Class::AlreadyExists))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verb, object, .. } = self;
        match &self.fault {
            Fault::Request(error) => write!(f, "cannot {verb} {object}: {error}"),
            Fault::PremiseFailed => write!(f, "cannot {verb} {object}: {}", self.detail()),
            Fault::Altered | Fault::Contested => write!(f, "{object}: {}", self.detail()),
        }
    }
}

impl std::error::Error for Failure {}
