//! The controller's three kinds of work, and the two that concern a whole sync.

mod sources;
mod target;
pub(super) mod tracker;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use trimtab::condition::{self, READY};
use trimtab::controller::{Action, Context, Error, Reconciler};
use trimtab::status::{Health, Written};
use trimtab::store::Store;
use trimtab::write::Fault;
use trimtab::{Object, ObjectKey};

use self::target::TargetReconcile;
use self::tracker::{Readiness, StatusTracker};
use super::caches::Caches;
use super::caches::digest::Digested;
use super::content::Synced;
use super::family::Family;
use super::plan::finding::{Finding, Reason};
use super::plan::{self, Survey};
use super::spec::SyncView;
use super::status;
use crate::brake::REMOVAL_HELD;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// Find a sync's targets, queue those whose inputs changed, and look after its finalizer.
    Survey(Family, ObjectKey),
    /// Make one target right, whichever syncs are concerned.
    Target(Family, ObjectKey),
    /// Write a sync's status.
    Status(Family, ObjectKey),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Survey(family, sync) => f.write_str(&family.full_name(sync)),
            Self::Target(family, target) => write!(f, "{}/{target}", family.noun()),
            Self::Status(family, sync) => write!(f, "{}/status", family.full_name(sync)),
        }
    }
}

pub(crate) struct SyncReconciler<K> {
    pub caches: Arc<Caches>,
    /// Spares a read of each copy that is right. An entry counts only at the version that `caches` has.
    pub digests: Store<Digested<K>>,
    pub tracker: Arc<Mutex<StatusTracker>>,
}

impl<K: Synced> Reconciler<Key> for SyncReconciler<K> {
    async fn reconcile(&self, key: Key, ctx: Context<Key>) -> Result<Action, Error> {
        match &key {
            Key::Survey(_, sync) => self.survey(sync, &ctx).await,
            Key::Target(_, target) => TargetReconcile::new(self, &ctx, target).reconcile().await,
            Key::Status(_, sync) => self.write_status(sync, &ctx).await,
        }
    }
}

impl<K: Synced> SyncReconciler<K> {
    async fn survey(&self, key: &ObjectKey, ctx: &Context<Key>) -> Result<Action, Error> {
        let Some(sync) = self.caches.sync(key) else {
            // Other syncs may wait for its targets, and for the copies that it left behind.
            self.caches.forget(key);
            let targets = self.tracker.lock().close(key);
            fan_out(ctx, K::FAMILY, targets.into_iter().chain(self.caches.copies_of(key)));
            return Ok(Action::done());
        };
        let api = ctx.api_of::<SyncView>(K::FAMILY.kind_of(key));
        let mut failure = None;
        if sync.rule.is_ok() && !sync.is_deleting() {
            match ctx.add_finalizer(api.clone(), sync.clone(), K::FAMILY.finalizer()).await {
                Ok(Some(_)) => {}
                Ok(None) => return Ok(Action::done()),
                Err(error) if error.is_reportable() => failure = Some(error),
                Err(error) => return Err(error.into()),
            }
        }
        let (mut survey, memory) = plan::survey(&self.caches, &sync);
        if memory.is_crowded_out {
            ctx.enqueue_after(Key::Survey(K::FAMILY, key.clone()), Duration::from_secs(30));
        }
        self.caches.remember(key, memory);
        if let Some(failure) = &failure {
            let finding =
                |reason| Finding::new(reason, "", "", &format!("cannot add the finalizer: {}", failure.detail()));
            match failure.fault() {
                // To wait for a finalizer that someone keeps removing would stop every repair.
                Fault::Contested => survey.findings.push(finding(Reason::Progressing)),
                _ => survey = survey.held_up_by(finding(Reason::WriteFailed)),
            }
        }
        self.enter(&sync, survey, ctx);
        if sync.is_deleting() && self.tracker.lock().is_clear(key) {
            ctx.remove_finalizer(api, &*sync, K::FAMILY.finalizer()).await?;
        }
        failure.map_or(Ok(Action::done()), |failure| Err(failure.into()))
    }

    fn enter(&self, sync: &Arc<SyncView>, survey: Survey, ctx: &Context<Key>) {
        let due = self.tracker.lock().open(sync, survey);
        fan_out(ctx, K::FAMILY, due);
        ctx.enqueue_with_priority(Key::Status(K::FAMILY, sync.key()), 0);
    }

    async fn write_status(&self, key: &ObjectKey, ctx: &Context<Key>) -> Result<Action, Error> {
        let Some(sync) = self.caches.sync(key) else { return Ok(Action::done()) };
        let readiness = self.tracker.lock().readiness(&sync);
        let tally = match readiness {
            Readiness::Known(tally) if !sync.is_deleting() || tally.pending || tally.failed > 0 => tally,
            Readiness::Known(_) | Readiness::Unknown => return Ok(Action::done()),
            Readiness::AskAgainIn(wait) => return Ok(Action::requeue_after(wait)),
        };
        let wanted = status::status(&sync, self.caches.tenant(&sync).is_some(), tally, Timestamp::now());
        let update = ctx.status(ctx.api_of(K::FAMILY.kind_of(key)), &*sync, sync.status.as_ref(), &wanted);
        let is_held = condition::find(&wanted.conditions, READY).is_some_and(|ready| ready.reason == REMOVAL_HELD);
        let written = if is_held { update.health(Health::Stalled) } else { update }.write().await?;
        if matches!(written, Written::Stored(_) | Written::Unchanged) && condition::is_true(&wanted.conditions, READY) {
            self.tracker.lock().saw_ready(&sync);
        }
        Ok(Action::done())
    }
}

/// Queues targets at a priority that falls by one each time their number doubles. Repairs and small syncs then go
/// ahead of all but the first few targets of a large one.
fn fan_out(ctx: &Context<Key>, family: Family, targets: impl IntoIterator<Item = ObjectKey>) {
    for (position, target) in targets.into_iter().enumerate() {
        ctx.enqueue_with_priority(Key::Target(family, target), ctx.priority() - (position / 8 + 1).ilog2() as i32);
    }
}
