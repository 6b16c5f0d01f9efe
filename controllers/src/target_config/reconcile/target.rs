//! The reconcile of one target: plan, write the difference, and tell the tracker how that went.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::quality::FixedState;
use jiff::Timestamp;
use trimtab::ObjectKey;
use trimtab::controller::{Action, Context, Error};
use trimtab::write::{Converge, Failure, Fault, Write};

use super::tracker::{Snapshot, TargetReport};
use super::{ConfigReconciler, Key};
use crate::orphans::OWNER_MISSING;
use crate::target_config::plan::record::Unusable;
use crate::target_config::plan::{Part, Plan, Restraint, is_unaffected_by, plan};
use crate::target_config::spec::Config;
use crate::target_config::spec::item::{ANNOTATION, Item, TargetState};
use crate::target_config::spec::target_kind::TargetKind;
use crate::target_config::status::{Finding, Reason};

/// Gathers the news of many targets into one reconcile of their config.
const GATHER: Duration = Duration::from_millis(100);

/// The writes to one target, and what is known of it after them.
struct TargetWrites<'a, T> {
    ctx: &'a Context<Key>,
    key: &'a ObjectKey,
    snapshot: &'a Snapshot,
    target: Option<Arc<T>>,
    /// For the target's latest known state. `None` if it is gone or skipped.
    plan: Option<Result<Plan<'a>, serde_json::Error>>,
    /// Each with the config whose share failed, or `None` if it concerns all.
    failures: Vec<(Option<Arc<str>>, Failure)>,
}

impl<T: TargetKind> ConfigReconciler<T> {
    pub(super) async fn target(&self, key: &ObjectKey, ctx: &Context<Key>) -> Result<Action, Error> {
        let mut snapshot = {
            // Without a row, the target would miss a change of configs during this reconcile, and then keep every later
            // tally from being complete.
            let mut tracker = self.current_tracker(ctx);
            tracker.expect(key.clone());
            tracker.snapshot()
        };
        // One that cannot be decoded holds up no config. Its record stays, and counts once it can be.
        let cached = self.targets.get(key).inspect_err(|_| self.settle(key, &snapshot, Some(Vec::new()), ctx));
        let cached = cached.map_err(Error::terminal)?;
        if self.carry_over(key, cached.as_deref(), ctx).is_some() {
            return Ok(Action::done());
        }
        self.admit(key, cached.as_deref(), &mut snapshot, ctx);
        let settle = |reports| self.settle(key, &snapshot, reports, ctx);

        let mut writes =
            TargetWrites { ctx, key, snapshot: &snapshot, target: cached, plan: None, failures: Vec::new() };
        writes.send_all().await;
        let converge = writes.converge(None);
        let TargetWrites { target, plan, failures, .. } = writes;
        let Some(plan) = plan.transpose().inspect_err(|_| settle(Some(Vec::new())))? else {
            self.orphans.note(key.name(), false);
            settle(None);
            return Ok(Action::done());
        };
        if self.orphans.note(key.name(), !plan.missing_owners.is_empty())
            && let Some(target) = &target
        {
            let owners = Vec::from_iter(plan.missing_owners.iter().map(String::as_str)).join(", ");
            let note =
                format!("It keeps the items of configs that do not exist, until they are created again: {owners}");
            ctx.recorder().warning(&**target, OWNER_MISSING, "Reconcile", note);
        }

        let is_contested = |failure: &Failure| matches!(failure.fault(), Fault::Contested);
        let is_all_contested = failures.iter().any(|(share, failure)| share.is_none() && is_contested(failure));
        let wanted = plan.parts.iter().flat_map(Part::wanted_items);
        let contested: Vec<_> = wanted.filter(|item| is_all_contested || converge.contested(item).is_some()).collect();
        let newer_record = match plan.unusable {
            Some(Unusable::Newer(version)) => {
                Some(format!("its {ANNOTATION} has version {version}; upgrade the operator to manage it"))
            }
            _ => None,
        };
        let error_of = |part: &Part<'_>| {
            let mut own =
                failures.iter().filter(|(share, _)| share.as_ref().is_none_or(|name| *name == part.config.name));
            let reportable = own.find(|(_, failure)| failure.is_reportable() && !is_contested(failure));
            newer_record.clone().or_else(|| Some(reportable?.1.detail()))
        };
        // A failure that may pass by itself leaves the status as it is, unless the target has yet to be counted.
        let may_pass = failures.iter().any(|(_, failure)| !failure.is_reportable());
        if !(may_pass && self.tracker.lock().has_counted(key, &snapshot)) {
            settle(Some(plan.parts.iter().map(|part| report(key, part, error_of(part), &contested)).collect()));
            if failures.is_empty() && contested.is_empty() && plan.is_at_rest() {
                self.tracker.lock().set_at_rest(key, hash_of(&plan.wanted));
            }
        }

        let next_look = |item: &&Item| {
            let contested = converge.contested(item)?;
            Some(contested.wait.filter(|_| plan.repairs.contains(item)).unwrap_or(contested.ends_in))
        };
        let next_look = contested.iter().filter_map(next_look).min();
        match (failures.into_iter().map(|(_, failure)| failure).min_by_key(Failure::retry_in), newer_record, next_look)
        {
            (Some(failure), ..) => {
                next_look.into_iter().for_each(|wait| ctx.enqueue_after(Key::Target(key.clone()), wait));
                Err(failure.into())
            }
            (_, Some(newer_record), _) => Err(Error::terminal(newer_record)),
            (.., Some(wait)) => Err(Error::msg(contested_message(contested[0])).retry_after(wait)),
            // The finalizer's event queues every target as part of a sweep, and a repair must not wait behind those.
            _ if !plan.repairs.is_empty() && waits_for_finalizer(&plan) => Ok(Action::requeue_after(GATHER)),
            _ => Ok(Action::done()),
        }
    }

    /// Every change of a config queues every target. This spares those that it does not concern a new plan.
    fn carry_over(&self, key: &ObjectKey, target: Option<&T>, ctx: &Context<Key>) -> Option<()> {
        let live = target.filter(|target| !target.is_skipped())?.state().ok()?;
        let state = hash_of(&live);
        let touched = self.tracker.lock().carry_over(key, state, |config| is_unaffected_by(config, &live))?;
        touched.into_iter().for_each(|config| ctx.enqueue_after(Key::Config(config), GATHER));
        Some(())
    }

    /// Has the target counted before a config with a limit takes it on, and marks the configs that then may.
    fn admit(&self, key: &ObjectKey, target: Option<&T>, snapshot: &mut Snapshot, ctx: &Context<Key>) {
        let target =
            target.filter(|target| !target.is_skipped() && snapshot.configs.iter().any(Config::needs_admission));
        let Some(live) = target.and_then(|target| target.state().ok()) else { return };
        let configs = snapshot.configs.clone();
        let plan = plan(&configs, &live, T::keeper, Timestamp::now());
        let waiting = || plan.parts.iter().filter(|part| part.waits_for_admission()).map(|part| &part.config.name);
        if waiting().next().is_none() {
            return;
        }
        if !self.tracker.lock().has_matched(key, snapshot, waiting()) {
            self.settle(key, snapshot, Some(plan.parts.iter().map(|part| report(key, part, None, &[])).collect()), ctx);
        }
        let tracker = self.tracker.lock();
        for config in Arc::make_mut(&mut snapshot.configs) {
            config.is_admitted = waiting().any(|name| *name == config.name) && tracker.admits(&config.name);
        }
    }

    fn settle(&self, key: &ObjectKey, snapshot: &Snapshot, reports: Option<Vec<TargetReport>>, ctx: &Context<Key>) {
        let touched = self.tracker.lock().settle(key, snapshot, reports);
        for config in touched {
            ctx.enqueue_after(Key::Config(config), GATHER);
        }
    }
}

impl<'a, T: TargetKind> TargetWrites<'a, T> {
    /// Sends the changes of all configs in one request. If the server will not have that, each config's share goes by
    /// itself, so that one bad value stops no other config.
    async fn send_all(&mut self) {
        let Err(failure) = self.send(None).await else { return };
        let writers = self.plan.iter().flatten().flat_map(Plan::writers);
        let writers = Vec::from_iter(writers.map(|part| part.config.name.clone()));
        if !failure.is_permanent() || writers.len() < 2 {
            return self.failures.push((None, failure));
        }
        for config in writers {
            if let Err(failure) = self.send(Some(&config)).await {
                self.failures.push((Some(config), failure));
            }
        }
    }

    /// Writes the share of one config, or with `None` everything.
    async fn send(&mut self, share: Option<&str>) -> Result<(), Failure> {
        let (converge, configs) = (self.converge(share), &self.snapshot.configs);
        let mut had_unreadable_record = false;
        let converged = converge.run(self.target.clone(), |target| {
            self.plan = None;
            let live = target.filter(|target| !target.is_skipped())?.state();
            let live = live.map_err(|error| self.plan = Some(Err(error))).ok()?;
            let plan = plan(configs, &live, T::keeper, Timestamp::now());
            had_unreadable_record |= plan.unusable == Some(Unusable::Unreadable);
            let write = write_for(&converge, &plan, &live, share);
            self.plan = Some(Ok(plan));
            write
        });
        let converged = converged.await?;
        if let Some(stored) = converged.object.as_deref().filter(|_| converged.wrote && had_unreadable_record) {
            let note = format!("{ANNOTATION} could not be read, so the present values now count as the earlier ones");
            self.ctx.recorder().warning(stored, "RecordRebuilt", "Update", note);
        }
        self.target = converged.object;
        Ok(())
    }

    fn converge(&self, share: Option<&str>) -> Converge<'a, T> {
        self.ctx.converge(self.ctx.api(), self.key, (self.snapshot.epoch, share))
    }
}

fn hash_of(state: &TargetState) -> u64 {
    FixedState::default().hash_one(state)
}

/// A matching config that has no finalizer yet is waited for. The event of that write brings the next reconcile.
fn waits_for_finalizer(plan: &Plan<'_>) -> bool {
    plan.parts.iter().any(|part| part.matches && part.config.active_rule().is_some() && !part.config.has_finalizer)
}

/// The write that carries out `plan`, or one config's `share` of it, less the repairs that the throttle holds back.
fn write_for<T: TargetKind>(
    converge: &Converge<'_, T>,
    plan: &Plan<'_>,
    live: &TargetState,
    share: Option<&str>,
) -> Option<Write> {
    if plan.wanted == *live || waits_for_finalizer(plan) {
        return None;
    }
    let now = Timestamp::now();
    let mut wanted = share.map_or_else(|| plan.wanted.clone(), |config| plan.share_of(config, live, now));
    let must_wait = |item: &&Item| converge.contested(item).is_some_and(|contested| contested.wait.is_some());
    let repairs = plan.repairs.iter().filter(|item| wanted.get(item) != live.get(item));
    let (throttled, repairs): (Vec<_>, Vec<_>) = repairs.partition(must_wait);
    throttled.into_iter().for_each(|item| wanted.set(item, live.get(item), now));

    let mut write = repairs.iter().fold(Write::patch(&live.to_json(), &wanted.to_json())?, Write::throttled_as);
    for part in plan.writers().filter(|part| share.is_none_or(|config| *part.config.name == *config)) {
        let is_repair = part.wanted_items().any(|item| repairs.contains(&item));
        write = write.repairing(part.config.reference::<T>(), is_repair);
    }
    Some(write)
}

/// `part` is of the plan for the target's latest state, so what it has outstanding has not been written.
fn report(target: &ObjectKey, part: &Part<'_>, error: Option<String>, contested: &[&Item]) -> TargetReport {
    let Part { config, matches, restraint, conflict, outstanding, recorded: (before, after) } = part;
    let finding = |reason, item: &Item, message: &str| Finding::new(reason, target.name(), item, message);
    let mut findings = Vec::new();
    if let Some(Restraint::Ambiguous(pattern)) = restraint {
        findings.push(finding(Reason::AmbiguousPattern, &Item::Label(pattern.key().into()), &pattern.ambiguity()));
    }
    if let (Some(error), Some(item), false) = (error, outstanding, config.is_frozen()) {
        findings.push(finding(Reason::WriteFailed, item, &error));
    }
    if let Some((item, winner)) = conflict {
        findings.push(finding(Reason::Conflict, item, &format!("{item} is decided by {winner}")));
    }
    if let Some(item) = part.wanted_items().find(|item| contested.contains(item)) {
        findings.push(finding(Reason::Contested, item, &contested_message(item)));
    }
    let (is_removal, is_addition) = (part.waits_for_removal(), part.waits_for_admission());
    TargetReport {
        config: config.name.clone(),
        matches: *matches,
        pending: outstanding.is_some() || is_removal || is_addition,
        recorded: *before || *after,
        is_removal,
        is_addition,
        findings: findings.into(),
    }
}

fn contested_message(item: &Item) -> String {
    format!("something keeps changing {item}; repairs are slowed")
}
