//! The controller's two kinds of work, and the one that concerns a config: its finalizer and its status.

mod target;
pub(super) mod tracker;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use trimtab::condition::{self, READY};
use trimtab::controller::{Action, Context, Error, Reconciler};
use trimtab::status::Health;
use trimtab::store::Store;
use trimtab::{Object, ObjectKey, Typed};

use self::tracker::StatusTracker;
use super::spec::target_kind::TargetKind;
use super::spec::{Config, ConfigView, FINALIZER};
use super::status::{self, Reason, Tally};
use crate::orphans::Orphans;

/// Work that ends within this time is never reported as `Progressing`.
const PATIENCE: Duration = Duration::from_secs(1);
/// Configs go before targets, which may be waiting for their finalizers.
pub(super) const CONFIG_PRIORITY: i32 = 1;
/// A pass over all targets goes after any repair.
const SWEEP_PRIORITY: i32 = -10;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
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

pub(crate) struct ConfigReconciler<T: TargetKind> {
    configs: Store<ConfigView<T>>,
    pub targets: Store<T>,
    pub tracker: Mutex<StatusTracker>,
    pub orphans: Orphans,
    /// The states of the configs that the tracker has.
    entered: Mutex<HashMap<ObjectKey, Arc<ConfigView<T>>>>,
}

impl<T: TargetKind> Reconciler<Key> for ConfigReconciler<T> {
    async fn reconcile(&self, key: Key, ctx: Context<Key>) -> Result<Action, Error> {
        match &key {
            Key::Config(name) => self.config(name, &ctx).await,
            Key::Target(target) => self.target(target, &ctx).await,
        }
    }
}

impl<T: TargetKind> ConfigReconciler<T> {
    pub(crate) fn new(configs: Store<ConfigView<T>>, targets: Store<T>, orphans: Orphans) -> Self {
        Self { configs, targets, orphans, tracker: Mutex::default(), entered: Mutex::default() }
    }

    /// The tracker, with the configs as the cache has them now. Any config can change which others match, so after a
    /// change every target is queued.
    fn current_tracker(&self, ctx: &Context<Key>) -> MutexGuard<'_, StatusTracker> {
        let (mut tracker, mut entered) = (self.tracker.lock(), self.entered.lock());
        let mut earlier = std::mem::take(&mut *entered);
        let mut has_changed = false;
        for entry in self.configs.entries() {
            let (key, config) = (entry.key(), ConfigView::of(&entry));
            let old = earlier.remove(&key);
            if old.as_ref().is_none_or(|old| !Arc::ptr_eq(old, &config)) {
                let mut next = Config::of(&config);
                // The status may not have caught up with the last edit.
                if let Some(known) = tracker.config(key.name()).filter(|known| known.uid == next.uid) {
                    next.applied_priority = known.defended_priority();
                    next.brake = next.brake.after(&known.brake);
                }
                if old.is_some_and(|old| entry.object().is_some() && !old.has_same_spec(&config)) {
                    tracker.remove_config(key.name());
                }
                has_changed |= tracker.put_config(next);
            }
            entered.insert(key, config);
        }
        earlier.keys().for_each(|gone| tracker.remove_config(gone.name()));
        if has_changed || !earlier.is_empty() {
            self.sweep(&mut tracker, ctx);
        }
        tracker
    }

    fn sweep(&self, tracker: &mut StatusTracker, ctx: &Context<Key>) {
        self.targets.keys().into_iter().for_each(|target| tracker.expect(target));
        tracker.targets().into_iter().for_each(|target| ctx.enqueue_with_priority(Key::Target(target), SWEEP_PRIORITY));
    }

    async fn config(&self, name: &str, ctx: &Context<Key>) -> Result<Action, Error> {
        let (config, mut tally) = {
            let tracker = self.current_tracker(ctx);
            let config = self.entered.lock().get(&ObjectKey::cluster(name)).cloned();
            let Some(found) = config.zip(tracker.tally(name)) else { return Ok(Action::done()) };
            for target in tracker.released_targets(name) {
                ctx.enqueue_with_priority(Key::Target(target), SWEEP_PRIORITY);
            }
            found
        };
        let api = ctx.api_of(T::Config::api_kind());
        if config.is_deleting() && tally.complete && tally.counts.recorded == 0 {
            ctx.remove_finalizer(api, &*config, FINALIZER).await?;
            return Ok(Action::done());
        }
        // A frozen config can hold items too, if it has the name of a missing owner.
        let holds_items = !config.is_deleting() && tally.counts.recorded > 0;
        if Config::of(&config).active_rule().is_none() && !holds_items {
            return self.write_status(&config, &tally, ctx).await;
        }
        let failure = match ctx.add_finalizer(api, config.clone(), FINALIZER).await {
            Ok(Some(_)) if tally.config.has_finalizer => return self.write_status(&config, &tally, ctx).await,
            // The event of the change brings the next reconcile.
            Ok(_) => return Ok(Action::done()),
            Err(failure) => failure,
        };
        if failure.is_reportable() {
            let why =
                tally.config.finalizer_error.insert(format!("cannot add the finalizer: {}", failure.detail())).clone();
            self.go_on_without(name, why, ctx);
            let _ = self.write_status(&config, &tally, ctx).await?;
        }
        Err(failure.into())
    }

    /// Lets the targets go on without a config whose finalizer they would otherwise wait for.
    fn go_on_without(&self, name: &str, why: String, ctx: &Context<Key>) {
        let mut tracker = self.tracker.lock();
        if tracker.set_finalizer_error(name, why) {
            self.sweep(&mut tracker, ctx);
        }
    }

    async fn write_status(&self, config: &ConfigView<T>, tally: &Tally, ctx: &Context<Key>) -> Result<Action, Error> {
        let stored = config.status.as_deref();
        let (reason, _) = status::verdict::<T>(tally);
        // A hold is final once it is reported. Until then, a target that was applied with the edit can still end it.
        if reason != Reason::Invalid
            && (!tally.complete || [Reason::Progressing, Reason::RemovalHeld].contains(&reason))
        {
            // Targets that are merely being checked, as after a restart, leave the stored status as it is.
            let current = stored.filter(|status| status.common.observed_generation == Some(config.generation()));
            let ready = current.and_then(|status| condition::find(&status.common.conditions, READY));
            if !tally.complete && ready.is_some_and(|ready| ready.reason != condition::PROGRESSING) {
                return Ok(Action::done());
            }
            if let Some(rest) = PATIENCE.checked_sub(tally.changed.elapsed()).filter(|rest| !rest.is_zero()) {
                ctx.enqueue_after(Key::Config(tally.config.name.clone()), rest);
                return Ok(Action::done());
            }
        }
        if let Some(wanted) = status::status::<T>(tally, Timestamp::now()) {
            let update = ctx.status(ctx.api_of(T::Config::api_kind()), config, stored, &wanted);
            if reason == Reason::RemovalHeld { update.health(Health::Stalled) } else { update }.write().await?;
        }
        Ok(Action::done())
    }
}
