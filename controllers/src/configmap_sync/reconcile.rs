//! The controller's three kinds of work, and the two that concern a whole sync.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use trimtab::contest::Contests;
use trimtab::controller::{Action, Context, Error, Reconciler};
use trimtab::events::{Event, Reference};
use trimtab::finalizer::Finalizer;
use trimtab::status::Pace;
use trimtab::store::Store;
use trimtab::{Object, ObjectKey, condition};

use super::api::SyncStatus;
use super::cluster::Cluster;
use super::digest::Digested;
use super::ledger::{Ledger, Standing};
use super::plan::{self, Survey};
use super::report::{self, Finding, READY, Reason};
use super::sync::{SyncObject, full_name, kind_of};
use super::target::TargetRun;

pub(super) const FINALIZER: Finalizer = Finalizer::new("trimtab.dev/configmap-sync");
const STATUS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// Find a sync's targets, queue those whose inputs changed, and look after its finalizer.
    Survey(ObjectKey),
    /// Make one target right, whichever syncs are concerned.
    Target(ObjectKey),
    /// Write a sync's status.
    Status(ObjectKey),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Survey(sync) => f.write_str(&full_name(sync)),
            Self::Target(target) => write!(f, "ConfigMap/{target}"),
            Self::Status(sync) => write!(f, "{}/status", full_name(sync)),
        }
    }
}

pub(super) struct SyncReconciler {
    pub cluster: Arc<Cluster>,
    /// Spares a read of each copy that is right. An entry counts only at the version that `cluster` has.
    pub digests: Store<Digested>,
    pub ledger: Arc<Mutex<Ledger>>,
    pub contests: Contests<ObjectKey>,
    pace: Pace<ObjectKey>,
}

impl Reconciler<Key> for SyncReconciler {
    async fn reconcile(&self, key: Key, ctx: Context<Key>) -> Result<Action, Error> {
        match &key {
            Key::Survey(sync) => self.survey(sync, &ctx).await,
            Key::Target(target) => TargetRun::new(self, &ctx, target).run().await,
            Key::Status(sync) => self.write_status(sync, &ctx).await,
        }
    }
}

impl SyncReconciler {
    pub(super) fn new(cluster: Arc<Cluster>, digests: Store<Digested>, ledger: Arc<Mutex<Ledger>>) -> Self {
        Self { cluster, digests, ledger, contests: Contests::new(), pace: Pace::new(STATUS_INTERVAL) }
    }

    async fn survey(&self, key: &ObjectKey, ctx: &Context<Key>) -> Result<Action, Error> {
        let Some(mut sync) = self.cluster.sync(key).map_err(Error::terminal)? else {
            // Other syncs may wait for its targets, and for the copies that it left behind.
            let targets = self.ledger.lock().close(key);
            fan_out(ctx, targets.into_iter().chain(self.cluster.copies_of(key)));
            return Ok(Action::done());
        };
        let api = ctx.api_of::<SyncObject>(kind_of(key));
        if sync.rule.is_ok() && !sync.is_deleting() {
            match FINALIZER.add(&api, sync.clone()).await {
                Ok(Some(stored)) if stored.generation() == sync.generation() => sync = stored,
                // The cache is behind, and its next event brings another survey.
                Ok(_) => return Ok(Action::done()),
                Err(error) if error.is_transport() => return Err(error.into()),
                Err(error) => {
                    let finding =
                        Finding::new(Reason::WriteFailed, "", "", &format!("cannot add the finalizer: {error}"));
                    self.enter(&sync, Survey { findings: vec![finding], ..Survey::default() }, ctx);
                    return Err(error.into());
                }
            }
        }
        self.enter(&sync, plan::survey(&self.cluster, &sync), ctx);
        if sync.is_deleting() && self.ledger.lock().is_clear(key) {
            FINALIZER.remove(&api, sync).await?;
        }
        Ok(Action::done())
    }

    fn enter(&self, sync: &SyncObject, survey: Survey, ctx: &Context<Key>) {
        let due = self.ledger.lock().open(sync, survey);
        fan_out(ctx, due);
        ctx.enqueue_at(Key::Status(sync.key()), 0);
    }

    async fn write_status(&self, key: &ObjectKey, ctx: &Context<Key>) -> Result<Action, Error> {
        let Ok(Some(sync)) = self.cluster.sync(key) else { return Ok(Action::done()) };
        let standing = self.ledger.lock().standing(&sync);
        let tally = match standing {
            Standing::Known(tally) if !sync.is_deleting() || tally.pending || tally.failed > 0 => tally,
            Standing::Known(_) | Standing::Unknown => return Ok(Action::done()),
            Standing::AskAgainIn(wait) => return Ok(Action::requeue_after(wait)),
        };
        let wanted = report::status(&sync, self.cluster.tenant(&sync).is_some(), tally, Timestamp::now());
        if sync.status.as_ref() != Some(&wanted) {
            if let Some(wait) = self.pace.wait(key) {
                return Ok(Action::requeue_after(wait));
            }
            match ctx.api_of::<SyncObject>(kind_of(key)).set_status(&*sync, sync.status.as_ref(), &wanted).await {
                // The change that the cache has yet to see brings another run.
                Err(error) if error.is_conflict() || error.is_not_found() => return Ok(Action::done()),
                result => result?,
            };
            self.pace.wrote(key.clone());
            announce(&sync, &wanted, ctx);
        }
        if condition::is_true(&wanted.conditions, READY) {
            self.ledger.lock().saw_ready(&sync);
        }
        Ok(Action::done())
    }
}

/// Queues targets at a priority that falls by one each time their number doubles. Repairs and small syncs then go
/// ahead of all but the first few targets of a large one.
fn fan_out(ctx: &Context<Key>, targets: impl IntoIterator<Item = ObjectKey>) {
    for (position, target) in targets.into_iter().enumerate() {
        ctx.enqueue_at(Key::Target(target), ctx.priority() - (position / 8 + 1).ilog2() as i32);
    }
}

/// Records an event if `written` gives `Ready` another reason than the stored status of `sync` did.
fn announce(sync: &SyncObject, written: &SyncStatus, ctx: &Context<Key>) {
    let before = sync.status.as_ref().and_then(|status| condition::find(&status.conditions, READY));
    let Some(ready) = condition::find(&written.conditions, READY) else { return };
    if before.is_some_and(|before| before.reason == ready.reason) || ready.reason == "Progressing" {
        return;
    }
    let event = if ready.status == "True" { Event::normal } else { Event::warning };
    ctx.recorder().record(event(Reference::of(&kind_of(&sync.key()), sync), &ready.reason, "Sync", &ready.message));
}
