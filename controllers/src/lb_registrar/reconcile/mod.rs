//! One pass over a balancer: the change under way, each of its sets, then each of its registrars' status.

pub(super) mod access;
mod calls;
pub(super) mod memory;
mod pending_update;
mod set;

use std::hash::RandomState;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use trimtab::controller::{Action, Context, Error, Reconciler};
use trimtab::status::Written;
use trimtab::{Object, client};

use self::access::{Access, Keys};
use self::memory::{Memory, SetMemory};
use self::set::Turn;
use super::api::LBRegistrarStatus;
use super::caches::{Caches, rival};
use super::plan::problem::{Problem, Reason};
use super::spec::RegistrarView;
use super::status::{self, Findings, SetReadiness};

/// Secrets are not watched, so one that is missing or wrong is read again this often.
const KEY_RETRY: Duration = Duration::from_secs(10);
/// How long a pass may go on once the operator is stopping. The next leader waits for it, and OCI may not answer.
const LAST_CALL: Duration = Duration::from_secs(1);

/// The key is the balancer's OCID, so the queue itself keeps two registrars from writing to one balancer at once.
pub(crate) struct RegistrarReconciler {
    pub caches: Arc<Caches>,
    pub keys: Keys,
    pub drift_period: Duration,
    pub memory: DashMap<String, Memory>,
    pub hasher: RandomState,
}

impl Reconciler<String> for RegistrarReconciler {
    async fn reconcile(&self, balancer: String, ctx: Context<String>) -> Result<Action, Error> {
        let registrars = self.caches.registrars_of(&balancer);
        let accesses = self.keys.open(&ctx.client(), &registrars).await?;
        let mut memory = self.memory.remove(&balancer).map(|(_, memory)| memory).unwrap_or_default();
        let (findings, mut times) = tokio::select! {
            passed = self.pass(&registrars, &accesses, &mut memory, &ctx) => passed,
            // Whoever comes next reads the sets and waits for a busy balancer, as after a crash.
            () = async { ctx.stopping().cancelled().await; sleep(LAST_CALL).await } => return Ok(Action::done()),
        };
        times.extend(memory.pending_update.as_ref().map(|pending_update| pending_update.due));
        let of_sets =
            memory.sets.iter_mut().filter_map(|(name, set)| Some(format!("set {name}: {}", set.take_failure()?)));
        let key_problems = accesses.iter().filter_map(|access| access.as_ref().err());
        let of_keys = key_problems.filter(|problem| problem.reason == Reason::KeyUnavailable);
        let failures: Vec<_> = of_sets.chain(of_keys.map(|problem| problem.message.clone())).collect();
        if !registrars.is_empty() || memory.pending_update.is_some() {
            self.memory.insert(balancer.clone(), memory);
        }

        let mut written = Ok(());
        for (registrar, findings) in registrars.iter().zip(&findings) {
            written = written.and(self.write_status(registrar, findings, &ctx).await);
        }
        let soonest = times.into_iter().min().map(|time| time.saturating_duration_since(Instant::now()));
        match (written, soonest) {
            (Err(error), soonest) => {
                // The retry's backoff must not put off a step that is due sooner.
                soonest.into_iter().for_each(|wait| ctx.enqueue_after(balancer.clone(), wait));
                Err(error.into())
            }
            (Ok(()), Some(wait)) if !failures.is_empty() => Err(Error::msg(failures.join("; ")).retry_after(wait)),
            (Ok(()), None) if !failures.is_empty() => Err(Error::msg(failures.join("; "))),
            (Ok(()), soonest) => Ok(soonest.map_or(Action::done(), |wait| Action::requeue_after(wait).priority(0))),
        }
    }
}

impl RegistrarReconciler {
    /// Returns each registrar's findings, and the times at which another pass is needed.
    async fn pass(
        &self,
        registrars: &[Arc<RegistrarView>],
        accesses: &[Result<Access, Problem>],
        memory: &mut Memory,
        ctx: &Context<String>,
    ) -> (Vec<Findings>, Vec<Instant>) {
        let (mut findings, mut turns, mut times) = (Vec::new(), Vec::new(), Vec::new());
        for (position, (registrar, access)) in registrars.iter().zip(accesses).enumerate() {
            let warnings = registrar.rules.iter().flat_map(|rules| rules.warnings.clone()).collect();
            let mut found = Findings { problem: access.as_ref().err().cloned(), sets: Vec::new(), warnings };
            for (index, target) in registrar.targets().iter().enumerate() {
                let rival = rival(registrars, registrar, &target.set);
                let conflict =
                    rival.map(|name| Problem::new(Reason::Conflict, format!("the older LBRegistrar {name} has it")));
                found.sets.push((target.set.clone(), conflict.map_or(SetReadiness::Unknown, SetReadiness::Not), None));
                turns.extend(access.iter().filter(|_| rival.is_none()).map(|access| (position, index, target, access)));
            }
            findings.push(found);
        }

        memory.sets.retain(|name, _| turns.iter().any(|(.., target, _)| target.set == *name));
        let mut unfinished = Vec::new();
        for (.., target, access) in &turns {
            if !memory.sets.contains_key(&target.set) {
                let changes = registrars.iter().filter_map(|registrar| unfinished_change(registrar, &target.set));
                unfinished.extend(changes.map(|work_request| (work_request, &target.set, &access.balancer)));
            }
            let set = memory.sets.entry(target.set.clone()).or_default();
            if set.basis != access.basis {
                *set = SetMemory { basis: access.basis.clone(), ..SetMemory::default() };
            }
            // The key that it began with may have been replaced since.
            if let Some(pending_update) =
                memory.pending_update.as_mut().filter(|pending_update| pending_update.set == target.set)
            {
                pending_update.balancer = access.balancer.clone();
            }
        }
        if let Some((work_request, set, balancer)) = unfinished.into_iter().max_by_key(|(id, ..)| id.is_some()) {
            memory.resume(set, balancer, work_request);
        }
        memory.advance(&ctx.client()).await;

        // The set that has waited longest goes first, so that a restless one starves no other.
        turns.sort_by_key(|(.., target, _)| memory.sets.get(&target.set).and_then(|set| set.sent).map(|(_, at)| at));
        for (position, index, target, access) in turns {
            let registrar = &registrars[position];
            let mut turn =
                Turn { reconciler: self, ctx, registrar, target, access, memory, warnings: Vec::new(), due: None };
            let readiness = turn.take().await;
            let Turn { warnings, due, .. } = turn;
            let pending_update =
                memory.pending_update.as_ref().filter(|pending_update| pending_update.set == target.set);
            let found = &mut findings[position];
            found.sets[index] = (
                target.set.clone(),
                readiness,
                pending_update.and_then(|update| update.work_request()).map(String::from),
            );
            found.warnings.extend(warnings.iter().map(|warning| format!("set {}: {warning}", target.set)));
            times.extend(due);
        }
        for found in &mut findings {
            found.warnings.sort();
            let may_be_the_key =
                |problem: &Problem| matches!(problem.reason, Reason::KeyUnavailable | Reason::ReadFailed);
            let of_sets = found.sets.iter().filter_map(|(_, readiness, _)| {
                if let SetReadiness::Not(problem) = readiness { Some(problem) } else { None }
            });
            times.extend(found.problem.iter().chain(of_sets).any(may_be_the_key).then(|| Instant::now() + KEY_RETRY));
        }
        (findings, times)
    }

    async fn write_status(
        &self,
        registrar: &RegistrarView,
        findings: &Findings,
        ctx: &Context<String>,
    ) -> Result<(), client::Error> {
        let (stored, wanted) = (registrar.status.as_ref(), status::status(registrar, findings, Timestamp::now()));
        // A new work request's id is stored at once, as a restart would otherwise not know of it.
        let known_ids: Vec<_> = stored.into_iter().flat_map(work_requests).collect();
        let is_urgent = work_requests(&wanted).any(|id| !known_ids.contains(&id));
        let update = ctx.status(ctx.api(), registrar, stored, &wanted).urgent(is_urgent).warn_as("Failed");
        let is_new = |warning| stored.is_none_or(|stored| !stored.warnings.contains(warning));
        if matches!(update.write().await?, Written::Stored(_)) && wanted.warnings.iter().any(is_new) {
            ctx.recorder().warning(registrar, "Caution", "Register", wanted.warnings.join("; "));
        }
        Ok(())
    }
}

fn work_requests(status: &LBRegistrarStatus) -> impl Iterator<Item = &String> {
    status.backend_sets.iter().filter_map(|set| set.work_request_id.as_ref())
}

/// `Some` if the stored status says that a change to `set` may be under way, with its work request if that is known.
fn unfinished_change<'a>(registrar: &'a RegistrarView, set: &str) -> Option<Option<&'a str>> {
    let status = registrar.status.as_ref()?;
    let set = status.backend_sets.iter().find(|stored| stored.name == set)?;
    let was_writing = matches!(Reason::named(&set.reason), Reason::Progressing | Reason::WriteFailed);
    // A work request that was stored under an earlier spec may belong to another balancer.
    let is_current = status.observed_generation == Some(registrar.generation());
    (was_writing || set.work_request_id.is_some()).then(|| set.work_request_id.as_deref().filter(|_| is_current))
}
