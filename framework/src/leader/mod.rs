//! Leader election on a Lease, so that only one of several replicas runs its controllers.
//!
//! The other replicas stand by: they keep their caches synced, report ready, and write nothing. `manager::main` turns
//! the election on by default. If you create the manager yourself, give it [`Settings`]:
//!
//! ```
//! let mut settings = trimtab::manager::Settings::default();
//! settings.leader_election = Some(trimtab::leader::Settings::new("backup-operator"));
//! ```
//!
//! The election does not depend on synchronised clocks. A standby takes over a Lease once it has seen it unchanged for
//! the lease duration, 15 s by default. The leader stops writing sooner than that: when its last renewal is older than
//! the renew deadline plus one retry period, 12 s by default. A write that was already sent may still be applied later,
//! because the API server has no fencing.
//!
//! A leader that cannot renew in time drops its running reconciles, and keeps trying to reach the API server. If the
//! Lease still names it then, no other replica has led, and it resumes. Otherwise its manager stops with an [`Error`].
//! A manager that has [tasks](crate::manager::Manager::add_task) stops without trying to resume.

mod elector;
mod metrics;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(crate) use elector::{Elector, Predecessor};
pub(crate) use metrics::Metrics;

/// The options of a leader election. Start from [`Settings::new`], and set the fields that you need.
///
/// `lease_duration` must be longer than `renew_deadline`, which must be longer than 1.2 times `retry_period`. Otherwise
/// creating the manager fails with [`Error::Settings`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The name of the Lease. All replicas must use the same name.
    pub lease_name: String,
    /// The namespace of the Lease. Default: the pod's namespace. Outside a pod, it is `install_namespace` if that
    /// exists, and else the namespace of the kubeconfig's context.
    pub namespace: Option<String>,
    /// The namespace that the program is normally installed in. Default: `None`.
    ///
    /// It is used only outside a pod, and only if `namespace` is not set. A copy that you start on a workstation then
    /// finds the installed program's Lease, and stands by instead of competing with it.
    pub install_namespace: Option<String>,
    /// This replica's name in the Lease, which must differ from every other replica's. Default: the host name and a
    /// random UUID.
    pub identity: String,
    /// How long a standby waits before it takes over from a leader that has stopped renewing. It is stored in whole
    /// seconds, rounded up. Default: 15 s.
    pub lease_duration: Duration,
    /// How long the leader keeps retrying a renewal before it stops acting as the leader. Default: 10 s.
    pub renew_deadline: Duration,
    /// How often the leader renews the Lease. Standbys check it about twice as often. Default: 2 s.
    pub retry_period: Duration,
    /// Whether to release the Lease on shutdown, so that a standby need not wait for it to expire. Default: `true`.
    pub release: bool,
}

impl Settings {
    /// Returns the default settings for the Lease `lease_name`.
    pub fn new(lease_name: impl Into<String>) -> Self {
        Self {
            lease_name: lease_name.into(),
            namespace: None,
            install_namespace: None,
            identity: format!("{}_{}", rustix::system::uname().nodename().to_string_lossy(), random_uuid()),
            lease_duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
            release: true,
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let problem = if self.identity.is_empty() || self.lease_name.is_empty() {
            "the identity and the Lease's name must not be empty"
        } else if self.retry_period.is_zero() {
            "the retry period must be above zero"
        } else if self.lease_duration <= self.renew_deadline {
            "the lease duration must be longer than the renew deadline"
        } else if self.renew_deadline.as_secs_f64() <= 1.2 * self.retry_period.as_secs_f64() {
            "the renew deadline must be longer than 1.2 retry periods"
        } else if self.lease_duration.as_secs() >= i32::MAX as u64 {
            "the lease duration is too long for a Lease"
        } else {
            return Ok(());
        };
        Err(Error::Settings(problem))
    }
}

/// Why the election could not start, or why this replica is no longer the leader.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings are invalid. The text says which rule they break.
    #[error("cannot hold a leader election: {0}")]
    Settings(&'static str),
    /// Another replica holds the Lease. This is its identity.
    #[error("lost the lease to {0}")]
    TakenOver(String),
    /// No renewal succeeded before the deadline. The text is the last failure.
    #[error("lost the lease, which could not be renewed in time: {0}")]
    NotRenewed(String),
    /// This replica gave up the Lease, because for a minute no controller could run: each was waiting for a cache that
    /// is behind the API server. Another replica may do better.
    #[error("gave up the lease, because no controller can run: {0}")]
    CachesStale(String),
}

fn random_uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..) & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
