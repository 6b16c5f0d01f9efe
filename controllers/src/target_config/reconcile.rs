//! The controller's two kinds of work, and the one that concerns a config: its finalizer and its status.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use trimtab::contest::Contests;
use trimtab::controller::{Action, Cause, Context, Error, Reconciler};
use trimtab::events::{Event, Reference};
use trimtab::status::Pace;
use trimtab::store::Store;
use trimtab::{Metadata, ObjectKey, Typed, condition};

use super::api::NodeConfigStatus;
use super::config::{Config, ConfigView, FINALIZER};
use super::flavor::Target;
use super::item::Item;
use super::ledger::{Ledger, Tally};
use super::report::{self, READY, Reason};

const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// Work that ends within this time is never reported as `Progressing`.
const PATIENCE: Duration = Duration::from_secs(1);
/// Configs go before targets, which may be waiting for their finalizers.
pub(super) const CONFIG_PRIORITY: i32 = 1;
/// A pass over all targets goes after any repair.
pub(super) const SWEEP_PRIORITY: i32 = -10;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// Look after a config's finalizer and status.
    Config(Arc<str>),
    /// Make one target right, from all configs together.
    Target(ObjectKey),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Config(name) => write!(f, "config/{name}"),
            Self::Target(target) => write!(f, "target/{target}"),
        }
    }
}

pub(super) struct Engine<T> {
    configs: Store<ConfigView<T>>,
    pub targets: Store<T>,
    pub ledger: Arc<Mutex<Ledger>>,
    pub contests: Contests<(ObjectKey, Item)>,
    pace: Pace<Arc<str>>,
}

impl<T: Target> Reconciler<Key> for Engine<T> {
    async fn reconcile(&self, key: Key, ctx: Context<Key>) -> Result<Action, Error> {
        match &key {
            Key::Config(name) => self.config(name, &ctx).await,
            Key::Target(target) => self.target(target, &ctx).await,
        }
    }
}

impl<T: Target> Engine<T> {
    pub(super) fn new(configs: Store<ConfigView<T>>, targets: Store<T>, ledger: Arc<Mutex<Ledger>>) -> Self {
        Self { configs, targets, ledger, contests: Contests::new(), pace: Pace::new(STATUS_INTERVAL) }
    }

    async fn config(&self, name: &Arc<str>, ctx: &Context<Key>) -> Result<Action, Error> {
        let Some(entry) = self.configs.entry(&ObjectKey::cluster(name)) else { return Ok(Action::done()) };
        let (config, object) = (Config::of(&entry), Arc::new(Metadata::from(entry.metadata().clone())));
        let api = ctx.api_of::<Metadata>(T::Config::api_kind());

        let mut refusal = None;
        if config.active_rule().is_some() && !config.has_finalizer {
            match FINALIZER.add(&api, object.clone()).await {
                // The event of this write brings the next run.
                Ok(_) => return Ok(Action::done()),
                Err(error) if error.is_transport() || error.is_conflict() => return Err(error.into()),
                // One hiccup of the server must not cost every target a second write.
                Err(error) if error.code().is_some_and(|code| code >= 429) && *ctx.cause() != Cause::Retry => {
                    return Err(error.into());
                }
                Err(error) => {
                    self.bar(name, format!("cannot add the finalizer: {error}"), ctx);
                    refusal = Some(error);
                }
            }
        }

        // The store is ahead of the ledger until the event has been handled, which brings another run.
        let version = |it: &Config| (it.uid.clone(), it.generation, it.deleting, it.has_finalizer);
        let tally = self.ledger.lock().tally(name).filter(|tally| version(&tally.config) == version(&config));
        let Some(mut tally) = tally else { return refusal.map_or(Ok(Action::done()), |error| Err(error.into())) };
        if config.deleting && tally.complete && tally.counts.recorded == 0 {
            FINALIZER.remove(&api, object).await?;
            return Ok(Action::done());
        }
        tally.config.status = config.status;
        let action = self.write_status(&object, &tally, ctx).await?;
        refusal.map_or(Ok(action), |error| Err(error.into()))
    }

    /// Lets the targets go on without a config that they would otherwise wait for.
    fn bar(&self, name: &str, why: String, ctx: &Context<Key>) {
        let mut ledger = self.ledger.lock();
        if ledger.bar(name, why) {
            ledger.targets().into_iter().for_each(|target| ctx.enqueue_at(Key::Target(target), SWEEP_PRIORITY));
        }
    }

    async fn write_status(&self, object: &Metadata, tally: &Tally, ctx: &Context<Key>) -> Result<Action, Error> {
        let (config, stored) = (&tally.config, tally.config.status.as_deref());
        let (reason, _) = report::verdict::<T>(tally);
        if reason != Reason::Invalid && (!tally.complete || reason == Reason::Progressing) {
            // Targets that are merely being checked, as after a restart, leave the stored status standing.
            let is_current = stored.is_some_and(|it| it.common.observed_generation == Some(config.generation));
            if is_current && !tally.complete && ready_reason(stored) != Some(&Reason::Progressing.name()) {
                return Ok(Action::done());
            }
            if let Some(rest) = PATIENCE.checked_sub(tally.changed.elapsed()).filter(|rest| !rest.is_zero()) {
                return Ok(Action::requeue_after(rest));
            }
        }
        let Some(wanted) = report::status::<T>(tally, Timestamp::now()).filter(|wanted| Some(wanted) != stored) else {
            return Ok(Action::done());
        };
        if let Some(wait) = self.pace.wait(&config.name) {
            return Ok(Action::requeue_after(wait));
        }
        let kind = T::Config::api_kind();
        match ctx.api_of::<Metadata>(kind.clone()).set_status(object, stored, &wanted).await {
            // The change that the cache has yet to see brings another run.
            Err(error) if error.is_conflict() || error.is_not_found() => return Ok(Action::done()),
            result => result?,
        };
        self.pace.wrote(config.name.clone());

        let ready = condition::find(&wanted.common.conditions, READY);
        if let Some(ready) =
            ready.filter(|it| reason != Reason::Progressing && ready_reason(stored) != Some(&it.reason))
        {
            let event = if reason == Reason::Paused || ready.status == "True" { Event::normal } else { Event::warning };
            ctx.recorder().record(event(Reference::of(&kind, object), &ready.reason, "Apply", &ready.message));
        }
        Ok(Action::done())
    }
}

fn ready_reason(status: Option<&NodeConfigStatus>) -> Option<&String> {
    Some(&condition::find(&status?.common.conditions, READY)?.reason)
}
