//! One backend set's turn in a pass: read it if need be, compare, and send the wanted list.

use std::hash::BuildHasher;
use std::time::Duration;

use tokio::time::Instant;
use trimtab::controller::Context;
use trimtab::events::Reference;

use super::access::Access;
use super::memory::{Memory, SetMemory};
use super::{RegistrarReconciler, calls};
use crate::lb_registrar::oci::{Backend, BackendSet, BalancerKind, Remedy};
use crate::lb_registrar::plan::problem::{Problem, Reason};
use crate::lb_registrar::plan::{self, Wanted, exclusion};
use crate::lb_registrar::spec::{RegistrarView, SetSpec};
use crate::lb_registrar::status::SetReadiness;

/// A pod that moves is two changes, and the first alone might empty the set.
const GATHER: Duration = Duration::from_millis(500);
/// The least time between two writes to one set, however quick their work requests are.
const SPACING: Duration = Duration::from_millis(1500);
/// Network load balancers may not honour their own etags.
const ETAG_REJECTIONS: u32 = 3;

pub(crate) struct Turn<'a> {
    pub reconciler: &'a RegistrarReconciler,
    pub ctx: &'a Context<String>,
    pub registrar: &'a RegistrarView,
    pub target: &'a SetSpec,
    pub access: &'a Access,
    pub memory: &'a mut Memory,
    pub warnings: Vec<String>,
    /// When the set next needs a pass, events aside.
    pub due: Option<Instant>,
}

impl Turn<'_> {
    pub(crate) async fn take(&mut self) -> SetReadiness {
        let readiness = self.steps().await.unwrap_or_else(|readiness| readiness);
        let warning = self.set().abandoned_port.map(health_check_warning);
        self.warnings.extend(warning);
        readiness
    }

    /// An `Err` is not a failure. It is the result of a turn that ended early, so that `?` can return it.
    async fn steps(&mut self) -> Result<SetReadiness, SetReadiness> {
        let period = self.reconciler.drift_period;
        let mut fresh = None;
        let ipv6 = match self.set().read {
            Some((ipv6, at)) if at.elapsed() < period => ipv6,
            _ => fresh.insert(self.read().await?).is_ipv6(),
        };
        self.due = self.set().read.map(|(_, at)| at + period);

        let pods = self.reconciler.caches.pods_for(&self.ctx.client(), self.target).await.map_err(|error| {
            self.due = Some(Instant::now() + Duration::from_secs(5));
            self.set().new_failure = Some(format!("cannot list pods: {error}"));
            SetReadiness::Not(Problem::new(
                Reason::Held,
                format!("the backends stay as they are: cannot list pods: {error}"),
            ))
        })?;
        let wanted = plan::wanted(&self.reconciler.caches, self.target, &pods, ipv6).map_err(SetReadiness::Not)?;
        self.check_exclusion(&wanted)?;
        self.warnings.clone_from(&wanted.warnings);
        let backends = &wanted.backends;
        self.set().abandoned_port.take_if(|port| backends.first().is_some_and(|backend| backend.port == *port));
        let digest = self.reconciler.hasher.hash_one(backends);

        // Until the work request ends, the set may show either list.
        if self.memory.pending_update.as_ref().is_some_and(|pending_update| pending_update.set == self.target.set) {
            return Err(self.waiting("OCI is applying a change"));
        }
        if self.set().held == Some(digest) || fresh.as_ref().is_some_and(|set| set.holds(backends)) {
            self.set().in_sync(digest);
            return Ok(SetReadiness::InSync(backends.len()));
        }
        if self.memory.pending_update.is_some() {
            self.set().differs_since.get_or_insert_with(Instant::now);
            return Err(self.waiting("the balancer is applying a change to another set"));
        }
        let set = match fresh {
            Some(set) => set,
            None => {
                let set = self.set();
                // Once a write has landed, it is looked at without delay.
                if !(set.was_applied && set.sent.is_some_and(|(sent, _)| sent == digest)) {
                    self.gather(digest)?;
                }
                self.read().await?
            }
        };
        if set.is_ipv6() != ipv6 {
            return Err(self.until(Instant::now(), "the set's IP version has changed"));
        }
        if set.holds(backends) {
            self.set().in_sync(digest);
            return Ok(SetReadiness::InSync(backends.len()));
        }
        // The set may have changed since the first check, which saw an earlier read.
        self.check_exclusion(&wanted)?;
        self.write(&set, backends, digest).await
    }

    fn check_exclusion(&mut self, wanted: &Wanted) -> Result<(), SetReadiness> {
        let reconciler = self.reconciler;
        exclusion::check(&reconciler.caches, wanted, &self.set().members).map_err(|problem| {
            self.warnings.clear();
            self.set().differs_since = None;
            SetReadiness::Not(problem)
        })
    }

    /// Lets a burst of changes end before the set is read for writing.
    fn gather(&mut self, digest: u64) -> Result<(), SetReadiness> {
        let (now, set) = (Instant::now(), self.set());
        let is_new = set.sent.is_some_and(|(sent, _)| sent != digest);
        // What was rejected is no longer what we would send.
        if is_new && set.problem.as_ref().is_some_and(|problem| problem.reason == Reason::WriteFailed) {
            set.not_before = set.not_before.min(set.sent.map(|(_, at)| at + Duration::from_secs(5)));
        }
        let gathered = *set.differs_since.get_or_insert(now) + GATHER;
        let start = set.sent.map_or(gathered, |(_, at)| gathered.max(at + SPACING));
        if start > now { Err(self.until(start, "the backends are about to be sent")) } else { Ok(()) }
    }

    async fn read(&mut self) -> Result<BackendSet, SetReadiness> {
        if let Some(time) = self.set().not_before.filter(|time| *time > Instant::now()) {
            return Err(self.until(time, "waiting to try again"));
        }
        let answer = calls::get_set(&self.ctx.client(), &self.access.balancer, &self.target.set).await;
        let (registrar, name) = (self.registrar, &self.target.set);
        let memory = self.memory.sets.entry(name.clone()).or_default();
        let error = match answer {
            Ok(set) => {
                // Only the status remembers across a restart that the backends once had that port.
                let was_warned_of = |port| {
                    let warning = format!("set {name}: {}", health_check_warning(port));
                    registrar.status.as_ref().is_some_and(|status| status.warnings.contains(&warning))
                };
                memory.abandoned_port =
                    set.health_check_port().filter(|port| memory.abandoned_port == Some(*port) || was_warned_of(*port));

                (memory.read, memory.held) = (Some((set.is_ipv6(), Instant::now())), None);
                memory.members = set.members();
                memory.problem.take_if(|problem| problem.reason == Reason::ReadFailed);
                return Ok(set);
            }
            Err(error) => error,
        };
        let problem = Problem::of_oci(Reason::ReadFailed, &error);
        if error.remedy() == Remedy::Report {
            memory.fail(problem)
        } else {
            memory.transient_failure(problem, error.retry_after())
        }
        let time = memory.not_before.unwrap_or_else(Instant::now);
        Err(self.until(time, "waiting to try again"))
    }

    async fn write(
        &mut self,
        set: &BackendSet,
        backends: &[Backend],
        digest: u64,
    ) -> Result<SetReadiness, SetReadiness> {
        let memory = self.set();
        let waited = memory.differs_since.get_or_insert_with(Instant::now).elapsed();
        if std::mem::take(&mut memory.was_applied) && memory.sent.is_some_and(|(sent, _)| sent == digest) {
            memory.transient_failure(
                Problem::new(Reason::WriteFailed, "the change has ended, but the set has other backends"),
                None,
            );
            return Err(self.retry("the set does not show the change yet"));
        }
        // A classic balancer may queue a second change where a network one rejects it.
        if !self.memory.seems_idle && calls::is_busy(&self.ctx.client(), &self.access.balancer).await.unwrap_or(false) {
            let (memory, why) = (self.set(), "the balancer is busy with another change");
            memory.not_before =
                Some(Instant::now() + (waited / 4).clamp(Duration::from_secs(1), Duration::from_secs(30)));
            memory.problem.get_or_insert_with(|| Problem::new(Reason::Progressing, why));
            return Err(self.retry(why));
        }
        self.set().problem.take_if(|problem| problem.reason == Reason::Progressing);

        let is_network = self.registrar.rules.as_ref().is_ok_and(|rules| rules.ocid.kind() == BalancerKind::Network);
        let (memory, etag) = (self.set(), set.etag().unwrap_or_default());
        memory.rejected_etag.take_if(|(rejected, _)| rejected != etag);
        let (_, rejections) = memory.rejected_etag.get_or_insert_with(|| (etag.into(), 0));
        let update = set.update(backends, !memory.without_instances, !(is_network && *rejections >= ETAG_REJECTIONS));
        memory.sent = Some((digest, Instant::now()));
        memory.members.clear();
        let is_dropped =
            |port: &u16| set.ports().contains(port) && backends.first().is_some_and(|backend| backend.port != *port);
        if let Some(port) = set.health_check_port().filter(is_dropped) {
            memory.abandoned_port = Some(port);
        }

        if !self.memory.send(&self.ctx.client(), &self.target.set, &self.access.balancer, update, 0).await {
            return Err(self.retry("waiting to try again"));
        }
        self.set().differs_since = None;
        let (resource, object) = (Reference::to(self.registrar), format!("backend set {}", self.target.set));
        tracing::info!(%resource, verb = "update", object, changed = "backends", "wrote");
        if self.set().was_in_sync.take() == Some(digest) {
            self.ctx.record_repair(resource, &object);
        }
        let reason = if self.target.filter().is_some() { "EndpointsChanged" } else { "PhaseChange" };
        let note =
            format!("Sent the backends of set {}: {} in place of {}", self.target.set, backends.len(), set.len());
        self.ctx.recorder().normal(self.registrar, reason, "Register", note);
        Err(if self.memory.pending_update.is_some() {
            self.waiting("OCI is applying a change")
        } else {
            self.retry("OCI is applying a change")
        })
    }

    fn retry(&mut self, why: &str) -> SetReadiness {
        let time = self.set().not_before.unwrap_or_else(Instant::now);
        self.until(time, why)
    }

    fn until(&mut self, time: Instant, why: &str) -> SetReadiness {
        self.due = Some(time);
        self.waiting(why)
    }

    /// A failure stays on show while it is being retried.
    fn waiting(&mut self, why: &str) -> SetReadiness {
        let is_pending =
            self.memory.pending_update.as_ref().is_some_and(|pending_update| pending_update.set == self.target.set);
        let set = self.set();
        match &set.problem {
            Some(problem) => SetReadiness::Not(problem.clone()),
            None if set.differs_since.is_none() && !is_pending && (set.held.is_some() || set.read.is_none()) => {
                SetReadiness::Unknown
            }
            None => SetReadiness::Not(Problem::new(Reason::Progressing, why)),
        }
    }

    fn set(&mut self) -> &mut SetMemory {
        self.memory.sets.entry(self.target.set.clone()).or_default()
    }
}

fn health_check_warning(port: u16) -> String {
    format!("the health check still uses port {port}, which the backends have left")
}
