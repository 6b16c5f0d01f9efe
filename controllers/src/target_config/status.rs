//! From a tally to a status. No I/O and no clock.

use jiff::Timestamp;
use tokio::time::Instant;
use trimtab::condition::{self, READY, Wanted};
use trimtab::status::clip;
use trimtab::{ObjectKey, Typed};

use super::api::{APPLIED, AppliedSelector, NodeConfigStatus, Problem};
use super::spec::Config;
use super::spec::item::Item;
use super::spec::rule::Rule;
use super::spec::target_kind::TargetKind;
use crate::brake::{self, Hold, Impact};

pub(super) const MAX_PROBLEMS: usize = 10;
const MAX_MESSAGE: usize = 256;
/// An error may quote a long key twice before it gives the cause. An invalid config has no problems beside it.
const MAX_ERROR: usize = 1024;
/// With this, a status with ten problems stays under 8 KiB however long their names are.
const MAX_KEY: usize = 128;

/// The reasons of `Ready`, gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason {
    Invalid,
    Paused,
    RemovalHeld,
    TooManyMatches,
    AmbiguousPattern,
    WriteFailed,
    Conflict,
    Contested,
    Progressing,
    NoMatches,
    InSync,
}

impl Reason {
    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Invalid => condition::INVALID,
            Self::Paused => condition::PAUSED,
            Self::RemovalHeld => brake::REMOVAL_HELD,
            Self::TooManyMatches => brake::TOO_MANY_MATCHES,
            Self::AmbiguousPattern => "AmbiguousPattern",
            Self::WriteFailed => "WriteFailed",
            Self::Conflict => "Conflict",
            Self::Contested => "Contested",
            Self::Progressing => condition::PROGRESSING,
            Self::NoMatches => "NoMatches",
            Self::InSync => "InSync",
        }
    }
}

/// A problem at one target. The gravest sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Finding {
    pub reason: Reason,
    target: String,
    key: String,
    message: String,
}

impl Finding {
    pub(crate) fn new(reason: Reason, target: &str, item: &Item, message: &str) -> Self {
        Self { reason, target: target.into(), key: clip(item.key(), MAX_KEY), message: clip(message, MAX_MESSAGE) }
    }
}

/// The first reason that fits, and its message.
pub(super) fn verdict<T: TargetKind>(
    Tally { config, counts, findings, hold, complete, .. }: &Tally,
) -> (Reason, String) {
    let Counts { matched, in_sync, pending, .. } = counts;
    let targets = format!("{}s", T::api_kind().kind());
    match (&config.rule, findings.first()) {
        (Err(error), _) if !config.deleting => (Reason::Invalid, clip(&error.to_string(), MAX_ERROR)),
        (Ok(rule), _) if rule.paused && !config.deleting => {
            (Reason::Paused, format!("nothing is changed while spec.paused is set; matching {targets}: {matched}"))
        }
        _ if let Some(why) = &config.finalizer_error => (Reason::WriteFailed, clip(why, MAX_MESSAGE)),
        _ if let Some(hold @ Hold::Removals { .. }) = hold => (Reason::RemovalHeld, explain::<T>(config, *hold)),
        _ if let Some(hold) = hold => (Reason::TooManyMatches, explain::<T>(config, *hold)),
        // Until all targets are counted, the brake may still have something more serious to report.
        (_, Some(Finding { reason, target, message, .. }))
            if *complete || config.brake.allows_removals() || config.deleting =>
        {
            (*reason, clip(&format!("{target}: {message}"), MAX_MESSAGE))
        }
        _ if config.deleting => (Reason::Progressing, format!("releasing its items from the {targets}")),
        _ if !complete || *pending > 0 => (Reason::Progressing, format!("{targets} in sync so far: {in_sync}")),
        _ if *matched == 0 => (Reason::NoMatches, format!("the selector matches no {targets}")),
        _ => (Reason::InSync, format!("{in_sync} of {matched} {targets} are in sync")),
    }
}

impl Counts {
    pub(super) fn impact(&self, matches_too_much: bool) -> Impact {
        Impact {
            matches_something: self.matched > 0,
            has_unmatched_selector: false,
            matches_too_much,
            holdings: self.recorded,
            removals: self.removals,
        }
    }
}

pub(super) fn explain<T: TargetKind>(config: &Config, hold: Hold) -> String {
    let things = format!("its items from {}s", T::api_kind().kind());
    config.brake.explain(hold, &things, &T::Config::api_kind(), &ObjectKey::cluster(&config.name))
}

/// The status to store, or `None` while the stored one must stay.
pub(crate) fn status<T: TargetKind>(tally: &Tally, now: Timestamp) -> Option<NodeConfigStatus> {
    let Tally { config, counts, findings, complete, .. } = tally;
    let (reason, message) = verdict::<T>(tally);
    let mut status = config.status.as_deref().cloned().unwrap_or_default();

    // Until every target has its record, only factotum's status tells which items it set. A config that is stuck
    // before then says why, but keeps the fields by which that status is recognised and read.
    let is_migrating = config.inherited_status().is_some() && (config.is_frozen() || !complete || counts.pending > 0);
    if is_migrating && reason > Reason::WriteFailed {
        return None;
    }
    if !is_migrating {
        status.common.observed_generation = Some(config.generation);
        if let Ok(rule) = &config.rule {
            repeat::<T>(rule, &mut status);
        }
    }
    status.common.accepted_spec = config.brake.accepted_spec();
    status.common.applied_priority = config.defended_priority();
    if T::HAS_TAINTS {
        status.applied_selector.get_or_insert_default();
    }

    let common = &mut status.common;
    [common.matched, common.in_sync, common.conflicted, common.failed] =
        [counts.matched, counts.in_sync, counts.conflicted, counts.failed].map(|count| count as i64);
    let problem =
        |Finding { reason, target, key, message }| Problem { target, key, reason: reason.as_str().into(), message };
    common.problems = findings.iter().cloned().map(problem).collect();
    common.problems.sort();

    let is_ready = reason >= Reason::NoMatches;
    let coarse = format!("{}{}", T::Config::api_kind().kind(), if is_ready { "Ready" } else { "Error" });
    for (type_, reason) in [(APPLIED, &*coarse), (READY, reason.as_str())] {
        let wanted = Wanted::new(type_, is_ready, reason, &message).generation(config.generation);
        condition::set(&mut common.conditions, wanted, now);
    }
    Some(status)
}

fn repeat<T: TargetKind>(rule: &Rule, status: &mut NodeConfigStatus) {
    let set = |is_of_kind: fn(&Item) -> bool| {
        let items = rule.items.iter().filter(|(item, _)| is_of_kind(item));
        items.filter_map(|(item, value)| Some((item.key().to_owned(), value.clone()?))).collect()
    };
    status.common.applied_labels = set(|item| matches!(item, Item::Label(_)));
    status.common.applied_annotations = set(|item| matches!(item, Item::Annotation(_)));
    if T::HAS_TAINTS {
        status.applied_taints.clone_from(&rule.taints);
        status.applied_selector = Some(AppliedSelector { node_selector: rule.selector.patterns() });
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    pub matched: usize,
    pub in_sync: usize,
    pub conflicted: usize,
    pub failed: usize,
    pub pending: usize,
    pub recorded: usize,
    /// The targets that wait for the brake, to lose items or to get their first.
    pub removals: usize,
    pub additions: usize,
}

/// All that a config's status is made from.
pub(crate) struct Tally {
    pub config: Config,
    pub counts: Counts,
    /// The gravest findings, at most [`MAX_PROBLEMS`] of them.
    pub findings: Vec<Finding>,
    pub hold: Option<Hold>,
    /// Whether every target has been planned since the config changed.
    pub complete: bool,
    pub changed: Instant,
}
