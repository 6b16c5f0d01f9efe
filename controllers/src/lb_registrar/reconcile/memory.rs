//! What is remembered of one balancer between passes. Losing it costs only a read of each set.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;
use trimtab::backoff::Exponential;

use crate::lb_registrar::oci::{Balancer, Member, Update};
use crate::lb_registrar::plan::problem::{Problem, Reason};

/// For what usually passes: a busy balancer, a stale etag, a lost connection.
const QUICK: Exponential = Exponential::new(Duration::from_millis(500), Duration::from_secs(30));
/// For what needs a person.
const SLOW: Exponential = Exponential::new(Duration::from_secs(10), Duration::from_secs(90));
/// A failure that usually passes is shown once it has happened this often in a row.
const PATIENCE: u32 = 3;

#[derive(Default)]
pub(crate) struct Memory {
    pub sets: HashMap<String, SetMemory>,
    /// A balancer takes one change at a time, whichever set or registrar it is for.
    pub pending_update: Option<PendingUpdate>,
    /// Whether we have reason to think that no change of anyone's is under way.
    pub seems_idle: bool,
}

#[derive(Default)]
pub(crate) struct SetMemory {
    pub basis: String,
    /// Whether the set is for IPv6, and when it was last read.
    pub read: Option<(bool, Instant)>,
    /// What its backends pointed at then. Empty once a write may have changed that.
    pub members: Vec<Member>,
    /// The digest of the wanted backends that it held then.
    pub held: Option<u64>,
    /// The digest of those that were last sent, and when.
    pub sent: Option<(u64, Instant)>,
    /// Whether OCI says that it applied those.
    pub was_applied: bool,
    /// Since when other backends than those held have been wanted.
    pub differs_since: Option<Instant>,
    /// What to show until the set is in sync again.
    pub problem: Option<Problem>,
    /// A failure that has not yet failed a reconcile.
    pub new_failure: Option<String>,
    /// The digest of the backends that it last was in sync with. To send those again is a repair.
    pub was_in_sync: Option<u64>,
    pub not_before: Option<Instant>,
    pub failures: u32,
    /// An etag that was rejected, and how often.
    pub rejected_etag: Option<(String, u32)>,
    /// Whether the next write leaves out the instance ids, because one with them was rejected.
    pub without_instances: bool,
    /// A port that the backends have left, and that the health check still uses.
    pub abandoned_port: Option<u16>,
}

impl SetMemory {
    pub(super) fn transient_failure(&mut self, problem: Problem, at_least: Option<Duration>) {
        self.new_failure = Some(problem.message.clone());
        self.wait(QUICK.delay(self.failures).max(at_least.unwrap_or_default().min(Duration::from_secs(300))));
        if self.failures >= PATIENCE {
            self.problem = Some(problem);
        }
    }

    pub(super) fn fail(&mut self, problem: Problem) {
        self.new_failure = Some(problem.message.clone());
        self.wait(SLOW.delay(self.failures));
        self.problem = Some(problem);
    }

    /// A write was rejected for what it held. Instance ids are a known cause, so one attempt is made without them.
    pub(crate) fn rejected(&mut self, problem: Problem, had_instances: bool) {
        self.without_instances = had_instances;
        if had_instances { self.new_failure = Some(problem.message) } else { self.fail(problem) }
    }

    /// What fails this reconcile: a new failure, or else the one whose backoff has not ended.
    pub(super) fn take_failure(&mut self) -> Option<String> {
        let wait = self.not_before.and_then(|time| time.checked_duration_since(Instant::now()));
        let is_failure = |problem: &&Problem| matches!(problem.reason, Reason::ReadFailed | Reason::WriteFailed);
        let earlier = self.problem.as_ref().filter(is_failure).filter(|_| wait.is_some());
        let failure = self.new_failure.take().or_else(|| earlier.map(|problem| problem.message.clone()))?;
        // The reconciles in between only look for a new key.
        let next = wait.map(|wait| format!("; OCI is asked again in {:.0} s", wait.as_secs_f64().ceil()));
        Some(failure + &next.unwrap_or_default())
    }

    pub(super) fn in_sync(&mut self, digest: u64) {
        let Self { basis, read, members, sent, abandoned_port, new_failure, .. } = std::mem::take(self);
        let (held, was_in_sync) = (Some(digest), Some(digest));
        *self = Self { basis, read, members, sent, abandoned_port, new_failure, held, was_in_sync, ..Self::default() };
    }

    /// The jitter keeps balancers that failed together from trying again together.
    fn wait(&mut self, delay: Duration) {
        self.failures = self.failures.saturating_add(1);
        self.not_before = Some(Instant::now() + delay.mul_f64(1.0 + fastrand::f64() / 4.0));
    }
}

/// A change that OCI may be making.
pub(crate) struct PendingUpdate {
    pub set: String,
    /// It outlives the registrar that it came from, if need be.
    pub balancer: Balancer,
    pub stage: Stage,
    pub had_instances: bool,
    pub since: Instant,
    pub due: Instant,
}

pub(crate) enum Stage {
    /// No answer came, so the same bytes and token are sent again. Holds the number of attempts so far.
    Unanswered(Update, u32),
    Accepted {
        work_request: String,
    },
    /// There is no work request to ask about, so the change counts as under way for as long as the balancer is busy.
    Untracked {
        was_accepted: bool,
    },
}

impl PendingUpdate {
    pub(crate) fn work_request(&self) -> Option<&str> {
        if let Stage::Accepted { work_request } = &self.stage { Some(work_request) } else { None }
    }
}
