//! The reconcile of one target. Only this writes copies, and the queue never hands out one target twice at once.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use trimtab::client::{self, Class};
use trimtab::controller::{Action, Cause, Context, Error};
use trimtab::write::{Converge, Failure, Fault, Write};
use trimtab::{Object, ObjectKey};

use super::tracker::{TargetOutcome, Token};
use super::{Key, SyncReconciler};
use crate::sync::api::DeletionPolicy;
use crate::sync::caches::metadata::SyncedMeta;
use crate::sync::content::Synced;
use crate::sync::plan::copy::{self, Blueprint};
use crate::sync::plan::finding::{Finding, Reason};
use crate::sync::plan::{self, Claim, Decision, Step};
use crate::sync::spec::SyncView;

/// When to plan again if a survey, or the cache of another object, was behind. An event normally comes long before.
const REPLAN_DELAY: Duration = Duration::from_secs(1);
const NO_FINALIZER: &str = "the sync that wants this target cannot get its finalizer";

/// Why a target is not as it should be.
enum Halt {
    /// A cache or a survey is behind.
    Lagging,
    NamespaceTerminating,
    BeingDeleted,
    NoFinalizer,
    /// The source has none of the keys that the sync names.
    NothingToCopy(String),
    /// The sync adopts existing objects, but not this one.
    NotAdopted(&'static str),
    Unreadable(client::Error),
    Failed(Failure),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        match failure.fault() {
            Fault::PremiseFailed => Self::Lagging,
            _ if failure.class() == Some(Class::NamespaceTerminating) => Self::NamespaceTerminating,
            _ => Self::Failed(failure),
        }
    }
}

/// The write that is needed, if any.
type Planned = Result<Option<(Write, Purpose)>, Halt>;

struct Purpose {
    sync: ObjectKey,
    /// If the write adopts an object: the keys that it loses.
    dropped_keys: Option<Vec<String>>,
}

pub(crate) struct TargetReconcile<'a, K> {
    reconciler: &'a SyncReconciler<K>,
    ctx: &'a Context<Key>,
    target: &'a ObjectKey,
    tokens: Vec<Token>,
}

impl<'a, K: Synced> TargetReconcile<'a, K> {
    pub(crate) fn new(reconciler: &'a SyncReconciler<K>, ctx: &'a Context<Key>, target: &'a ObjectKey) -> Self {
        let tokens = reconciler.tracker.lock().tokens(target);
        Self { reconciler, ctx, target, tokens }
    }

    pub(crate) async fn reconcile(self) -> Result<Action, Error> {
        let cached = self.reconciler.caches.object(self.target);
        let mut decision = self.decide(cached.as_deref());
        let result = self.make_right(cached.as_deref(), &mut decision).await;
        self.settle(&decision, &result);
        match result {
            Ok(()) | Err(Halt::NamespaceTerminating | Halt::BeingDeleted) => Ok(Action::done()),
            Err(Halt::NothingToCopy(_) | Halt::NotAdopted(_)) => Ok(Action::done()),
            Err(Halt::Lagging) => Ok(Action::requeue_after(REPLAN_DELAY)),
            Err(Halt::NoFinalizer) => Err(Error::msg(NO_FINALIZER)),
            Err(Halt::Unreadable(error)) => Err(error.into()),
            Err(Halt::Failed(failure)) => Err(failure.into()),
        }
    }

    /// `decision` follows what is learnt about the target.
    async fn make_right(&self, cached: Option<&SyncedMeta>, decision: &mut Decision) -> Result<(), Halt> {
        // A sync that leaves may drop its finalizer next, so it must not overlook a copy that the cache lacks.
        let someone_leaves = self.tokens.iter().any(|token| token.source.is_none());
        self.load_source(decision).await?;
        if !someone_leaves && self.cache_shows_it_right(decision, cached) {
            return Ok(self.converge("fill").already_right()?);
        }
        let mut live = None;
        if someone_leaves || cached.is_some() {
            live = self.ctx.api::<K>().get(self.target).await.map_err(Halt::Unreadable)?.map(Arc::new);
            *decision = self.decide(live.as_deref());
            self.load_source(decision).await?;
        }

        let result = self.write("fill", live.clone(), decision, Self::plan).await;
        let will_fail_again = match &result {
            Err(Halt::Failed(failure)) => failure.is_permanent(),
            other => matches!(other, Err(Halt::NoFinalizer | Halt::NothingToCopy(_))),
        };
        // A successor that cannot write must not keep the owner's copy in place, nor the owner with it.
        if will_fail_again && matches!(decision.step, Step::Fill(_)) && decision.leaver.is_some() {
            self.write("release", live, decision, Self::plan_release).await?;
            decision.grounds = None;
        }
        result
    }

    /// Converges the target with `plan`, deciding again for each state of the target that it is given.
    async fn write(
        &self,
        purpose: &str,
        live: Option<Arc<K>>,
        decision: &mut Decision,
        plan: fn(&Self, &Decision, Option<&K>) -> Planned,
    ) -> Result<(), Halt> {
        let (mut halt, mut planned) = (None, None);
        let plan = |existing: Option<&K>| {
            *decision = self.decide(existing);
            halt = None;
            let (write, purpose) = plan(self, decision, existing).map_err(|error| halt = Some(error)).ok()??;
            planned = Some(purpose);
            Some(decision.premises(&self.reconciler.caches).into_iter().fold(write, Write::provided))
        };
        let converged = self.converge(purpose).run(live, plan).await?;
        if let Some(Purpose { sync, dropped_keys }) = planned.filter(|_| converged.wrote) {
            if let Some(token) = self.token(&sync) {
                self.reconciler.tracker.lock().wrote(self.target, token, Timestamp::now());
                self.ctx.enqueue_with_priority(Key::Status(K::FAMILY, sync.clone()), 0);
            }
            if let Some((copy, dropped_keys)) = converged.object.zip(dropped_keys) {
                self.report_adoption(&copy, &sync, &dropped_keys);
            }
        }
        halt.map_or(Ok(()), Err)
    }

    /// The event is about the copy, since events about one sync would be merged or throttled.
    fn report_adoption(&self, copy: &K, sync: &ObjectKey, dropped_keys: &[String]) {
        let note = format!("adopted by {}", K::FAMILY.full_name(sync));
        tracing::info!(?dropped_keys, "{note}");
        match dropped_keys.join(", ").as_str() {
            "" => self.ctx.recorder().normal(copy, "Adopted", "Adopt", note),
            keys => {
                self.ctx.recorder().warning(copy, "Adopted", "Adopt", format!("{note}, which dropped the keys {keys}"))
            }
        }
    }

    fn converge(&self, purpose: &str) -> Converge<'a, K> {
        let inputs: Vec<_> = self.tokens.iter().map(Token::inputs).collect();
        self.ctx.converge(self.ctx.api(), self.target, (purpose, inputs))
    }

    fn decide(&self, existing: Option<&impl Object>) -> Decision {
        plan::decide(&self.reconciler.caches, self.target, existing)
    }

    /// The write that carries out `decision`, and the sync that it is for.
    fn plan(&self, decision: &Decision, existing: Option<&K>) -> Planned {
        let Step::Fill(claim) = &decision.step else { return self.plan_release(decision, existing) };
        let (blueprint, token) = self.blueprint(claim)?;
        if existing.is_some_and(Object::is_deleting) {
            return Err(Halt::BeingDeleted);
        }
        let adopted = existing.zip(claim.adopts);
        if let Some(obstacle) = adopted.and_then(|(other, policy)| blueprint.obstacle_to_adopting(other, policy)) {
            return Err(Halt::NotAdopted(obstacle));
        }
        let Some(change) = blueprint.write_over(existing) else { return Ok(None) };
        let write = change.into_write(existing).repairing(K::FAMILY.reference(&*claim.sync), token.served);
        let dropped_keys = adopted.map(|(other, _)| blueprint.dropped_keys(other));
        Ok(Some((write, Purpose { sync: claim.sync.key(), dropped_keys })))
    }

    fn plan_release(&self, decision: &Decision, copy: Option<&K>) -> Planned {
        let Some((owner, copy)) = decision.leaver.as_deref().zip(copy) else { return Ok(None) };
        if self.token(&owner.key()).is_none() {
            // A copy that turned up from elsewhere, such as a backup. A survey gives it a place in the status.
            self.ctx.enqueue(Key::Survey(K::FAMILY, owner.key()));
            return Err(Halt::Lagging);
        }
        let write = match owner.deletion_policy {
            DeletionPolicy::Delete => Write::delete(copy),
            DeletionPolicy::Retain => Write::update(copy, &copy::retained(copy.clone())),
        };
        Ok(Some((write.for_resource(K::FAMILY.reference(owner)), Purpose { sync: owner.key(), dropped_keys: None })))
    }

    /// Saves a read of the target, since only a digest of its content is cached.
    fn cache_shows_it_right(&self, decision: &Decision, cached: Option<&SyncedMeta>) -> bool {
        let Step::Fill(claim) = &decision.step else { return matches!(decision.step, Step::Leave) };
        let digested = self.reconciler.digests.get(self.target).ok().flatten();
        cached.zip(digested).is_some_and(|(cached, digested)| {
            (cached.uid(), cached.resource_version()) == (digested.uid(), digested.resource_version())
                && !digested.is_deleting()
                && self.blueprint(claim).is_ok_and(|(blueprint, _)| blueprint.is_met_by(&digested))
        })
    }

    async fn load_source(&self, decision: &Decision) -> Result<(), Halt> {
        let Step::Fill(claim) = &decision.step else { return Ok(()) };
        let Some(version) = self.token(&claim.sync.key()).and_then(|token| token.source.as_ref()) else {
            return Ok(());
        };
        version.load(&self.ctx.api::<K>()).await.map_err(Halt::Unreadable)
    }

    fn blueprint(&self, Claim { sync, source, .. }: &Claim) -> Result<(Blueprint<'_>, &Token), Halt> {
        let (caches, sync): (_, &SyncView) = (&self.reconciler.caches, sync);
        if self.reconciler.tracker.lock().has_finalizer_error(&sync.key()) {
            return Err(Halt::NoFinalizer);
        }
        // Only a survey hands out tokens, and only once the finalizer is stored.
        let token = self.token(&sync.key()).filter(|token| token.generation == sync.generation());
        let token = token.ok_or(Halt::Lagging)?;
        let version = token.source.as_ref().filter(|version| version.key == *source).ok_or(Halt::Lagging)?;
        // The content may be newer than the cache that allowed copying it.
        let (source, rule) = (version.content().zip(sync.rule.as_ref().ok()))
            .filter(|(source, rule)| plan::takes(caches, sync, rule, &source.meta))
            .ok_or(Halt::Lagging)?;
        if rule.selection.finds_nothing_in(&source.content) {
            return Err(Halt::NothingToCopy(copy::missing_keys(rule, source).unwrap_or_default()));
        }
        Ok((Blueprint::new(&sync.key(), rule, caches.tenant(sync).is_none(), source, self.target), token))
    }

    fn token(&self, sync: &ObjectKey) -> Option<&Token> {
        self.tokens.iter().find(|token| token.sync == *sync)
    }

    fn settle(&self, decision: &Decision, result: &Result<(), Halt>) {
        for token in &self.tokens {
            let Some(outcome) = self.outcome(token, decision, result) else { continue };
            let mut tracker = self.reconciler.tracker.lock();
            let (changed, is_clear) = (tracker.settle(self.target, token, outcome), tracker.is_clear(&token.sync));
            drop(tracker);
            if changed {
                let next = if is_clear { Key::Survey } else { Key::Status };
                self.ctx.enqueue_with_priority(next(K::FAMILY, token.sync.clone()), 0);
            }
        }
    }

    /// `None` leaves the slot as it is: a retry or a newer survey is on its way.
    fn outcome(&self, token: &Token, decision: &Decision, result: &Result<(), Halt>) -> Option<TargetOutcome> {
        let trouble = |(reason, message): (Reason, String)| {
            let namespace = self.target.namespace().unwrap_or_default();
            TargetOutcome::Trouble(Finding::new(reason, namespace, self.target.name(), &message))
        };
        let filler = if let Step::Fill(claim) = &decision.step { Some(claim.sync.key()) } else { None };
        let problem = result.as_ref().err().and_then(|halt| self.problem(halt));
        if token.source.is_none() {
            return match result {
                Ok(()) | Err(Halt::NamespaceTerminating | Halt::BeingDeleted) => Some(TargetOutcome::Void),
                Err(_) if filler.is_none() => problem.map(trouble),
                // Another sync's troubles are not this one's business, unless they keep its copy in place.
                Err(_) if decision.grounds.is_none() => problem.map(|_| TargetOutcome::Void),
                Err(_) => problem.map(|(reason, _)| {
                    trouble((reason, "the sync that waits for this target cannot take it over".into()))
                }),
            };
        }
        if let Some((_, message)) = decision.conflicts.iter().find(|(sync, _)| *sync == token.sync) {
            return Some(trouble((Reason::Conflict, message.clone())));
        }
        match result {
            _ if filler.as_ref() != Some(&token.sync) => None,
            Ok(()) => Some(match missing_keys(decision, token) {
                Some(message) => trouble((Reason::KeyMissing, message)),
                None => TargetOutcome::InSync,
            }),
            Err(Halt::NamespaceTerminating) => Some(TargetOutcome::Void),
            Err(_) => problem.map(trouble),
        }
    }

    /// What the status should say about `halt`, if anything.
    fn problem(&self, halt: &Halt) -> Option<(Reason, String)> {
        match halt {
            Halt::Lagging | Halt::NamespaceTerminating => None,
            Halt::BeingDeleted => {
                Some((Reason::Progressing, "the copy is being deleted, and waits for a finalizer".into()))
            }
            Halt::NoFinalizer => Some((Reason::WriteFailed, NO_FINALIZER.into())),
            Halt::NothingToCopy(message) => Some((Reason::KeyMissing, message.clone())),
            Halt::NotAdopted(obstacle) => Some((
                Reason::Conflict,
                format!("the {} that is in the way is not adopted: {obstacle}", K::FAMILY.noun()),
            )),
            Halt::Unreadable(error) => (error.class() == Class::Rejected || *self.ctx.cause() == Cause::Retry)
                .then(|| (Reason::WriteFailed, format!("cannot read the target or its source: {error}"))),
            Halt::Failed(failure) if matches!(failure.fault(), Fault::Contested) => {
                Some((Reason::Progressing, failure.detail()))
            }
            Halt::Failed(failure) => failure.is_reportable().then(|| (Reason::WriteFailed, failure.detail())),
        }
    }
}

fn missing_keys(decision: &Decision, token: &Token) -> Option<String> {
    let Step::Fill(claim) = &decision.step else { return None };
    copy::missing_keys(claim.sync.active_rule()?, token.source.as_ref()?.content()?)
}
