//! A Package's status, and the schedule of its retries. No I/O.

use std::time::Duration;

use jiff::Timestamp;
use trimtab::Object;
use trimtab::condition::{self, READY, Wanted};
use trimtab::status::{Health, clip};
use trimtab::write::Failure;

use super::api::{MeshMode, NotActedOn, PackageStatus, Phase};
use super::plan::pass::Work;
use super::spec::PackageView;
use super::spec::output::Output;

const FULLY_APPLIED: &str = "FullyApplied";
const MAX_MESSAGE: usize = 1024;
/// The limits of the status's lists. A status that outgrew etcd's limit could never be written.
const MAX_NOT_ACTED_ON: usize = 50;
const MAX_NAMES: usize = 100;
/// The attempt that turns `Retrying` into `Failed`.
const LAST_ATTEMPT: u32 = 5;

/// How long a write waits after it has been rejected this often: 3, 9, 27 and 81 seconds, and then 5 minutes.
pub(super) fn retry_delay(attempts: u32) -> Duration {
    Duration::from_secs(if attempts < LAST_ATTEMPT { 3_u64.pow(attempts) } else { 300 })
}

/// What keeps a Package from being Ready, other than its spec.
pub(crate) struct Trouble {
    pub message: String,
    /// How often in a row a write has been rejected. A failure that passes by itself does not count.
    pub rejections: u32,
    /// Whether this only repeats a rejection of an earlier pass.
    pub is_old_news: bool,
}

impl Trouble {
    pub(crate) fn new(message: String) -> Self {
        Self { message, rejections: 0, is_old_news: false }
    }

    /// The first of the failures that has been rejected most often, if any belongs in a status.
    pub(super) fn gravest(subject: &str, failures: &[Failure]) -> Option<Self> {
        let rejections = |failure: &Failure| if failure.is_permanent() { failure.attempts() } else { 0 };
        let reportable = failures.iter().filter(|failure| failure.is_reportable());
        let failure = reportable.rev().max_by_key(|failure| rejections(failure))?;
        let is_old_news = failure.is_permanent() && !failure.is_new();
        Some(Self { message: format!("{subject}{failure}"), rejections: rejections(failure), is_old_news })
    }

    /// The number of rejections and the message to show. The stored count never goes down within a generation, and the
    /// stored message stays until the next attempt. So a restart or a second operator changes neither.
    fn shown<'a>(&'a self, package: &'a PackageView) -> (u32, &'a str) {
        let stored = package.status.as_ref().filter(|_| has_seen(package));
        let counted = stored.map_or(0, |status| match status.phase {
            Some(Phase::Failed | Phase::RemovalFailed) => LAST_ATTEMPT,
            _ => status.retry_attempt.clamp(0, i64::from(LAST_ATTEMPT) - 1) as u32,
        });
        let ready = stored.and_then(|status| condition::find(&status.conditions, READY));
        let kept = ready.filter(|_| self.is_old_news && counted >= self.rejections.min(LAST_ATTEMPT));
        (counted.max(self.rejections), kept.map_or(&self.message, |ready| &ready.message))
    }
}

pub(super) fn health(status: &PackageStatus, needs_edit: bool) -> Health {
    match status.phase {
        _ if needs_edit => Health::Stalled,
        Some(Phase::Ready) => Health::Ready,
        None | Some(Phase::Pending | Phase::Removing) => Health::Progressing,
        Some(Phase::Degraded | Phase::Retrying | Phase::Failed | Phase::RemovalFailed) => Health::Failing,
    }
}

/// Whether someone who has just applied or deleted the Package is waiting for its next status.
pub(super) fn is_awaited(package: &PackageView) -> bool {
    !has_seen(package) || matches!(phase(package), Some(Phase::Pending | Phase::Removing))
}

pub(super) fn is_removing(package: &PackageView) -> bool {
    matches!(phase(package), Some(Phase::Removing | Phase::RemovalFailed))
}

fn phase(package: &PackageView) -> Option<Phase> {
    package.status.as_ref()?.phase
}

/// Whether the stored status is about this generation, whatever its phase.
pub(super) fn has_seen(package: &PackageView) -> bool {
    package.status.as_ref().is_some_and(|status| {
        let judged = condition::find(&status.conditions, READY).and_then(|ready| ready.observed_generation);
        judged.max(status.observed_generation) == Some(package.generation())
    })
}

/// The stored status in another phase.
pub(super) fn in_phase(package: &PackageView, phase: Phase, message: &str, now: Timestamp) -> PackageStatus {
    let mut status = package.status.clone().unwrap_or_default();
    // What UDS Core listed here before a hand-over is no longer kept up.
    (status.sso_clients, status.authservice_clients, status.probes) = Default::default();
    if let Ok(rules) = &package.rules {
        status.last_valid_spec.clone_from(&rules.stored);
    }
    let ready = Wanted::new(READY, phase == Phase::Ready, phase.reason(), clip(message, MAX_MESSAGE));
    condition::set(&mut status.conditions, ready.generation(package.generation()), now);
    (status.phase, status.retry_attempt) = (Some(phase), 0);
    if matches!(phase, Phase::Ready | Phase::Degraded | Phase::Failed) {
        status.observed_generation = Some(package.generation());
    }
    status
}

/// The status after a pass. `holdups` are those of the namespace's pod restarts.
pub(crate) fn status(
    package: &PackageView,
    work: &Work,
    mode: MeshMode,
    trouble: Option<&Trouble>,
    holdups: &[String],
    now: Timestamp,
) -> PackageStatus {
    let withheld = Vec::from_iter(work.not_acted_on.iter().filter(|entry| entry.withheld).cloned());
    let mut status = match (&work.invalid, trouble.map(|trouble| trouble.shown(package)), &work.waiting) {
        (Some(error), ..) => {
            // A spec can be valid by itself, and yet past a limit of its namespace.
            let last_valid_spec = package.status.as_ref().and_then(|status| status.last_valid_spec.clone());
            PackageStatus { last_valid_spec, ..in_phase(package, Phase::Failed, &error.to_string(), now) }
        }
        (_, Some((LAST_ATTEMPT.., message)), _) => in_phase(package, Phase::Failed, message, now),
        (_, Some((rejections, message)), _) => {
            PackageStatus { retry_attempt: rejections.into(), ..in_phase(package, Phase::Retrying, message, now) }
        }
        (.., Some(why)) => in_phase(package, Phase::Retrying, why, now),
        _ if !withheld.is_empty() => in_phase(package, Phase::Degraded, &summary(&withheld), now),
        _ => in_phase(package, Phase::Ready, "every object is as declared", now),
    };
    status.network_policy_count = work.count(Output::NetworkPolicy) as i64;
    status.authorization_policy_count = work.count(Output::AuthorizationPolicy) as i64;
    status.not_acted_on.clear();
    if work.has_rules {
        if trouble.is_none() {
            let first = |names: &[String]| names.iter().take(MAX_NAMES).cloned().collect();
            (status.endpoints, status.monitors, status.mesh_mode) =
                (first(&work.endpoints), first(&work.monitors), Some(mode));
        }
        let holdups = holdups.iter().map(|reason| NotActedOn::ignored("spec.network.serviceMesh", reason));
        status.not_acted_on = bounded(work.not_acted_on.iter().cloned().chain(holdups).collect());
    }
    let fully_applied = match (&work.invalid, &status.not_acted_on[..]) {
        (Some(_), _) => Wanted::new(FULLY_APPLIED, false, "Invalid", what_is_in_force(work, trouble)),
        (None, []) => Wanted::new(FULLY_APPLIED, true, "FullyApplied", "nothing is ignored or withheld"),
        (None, entries) => Wanted::new(FULLY_APPLIED, false, "NotActedOn", summary(entries)),
    };
    condition::set(&mut status.conditions, fully_applied.generation(package.generation()), now);
    status
}

/// For an invalid Package.
fn what_is_in_force(work: &Work, trouble: Option<&Trouble>) -> String {
    let in_force = match (work.has_rules, work.fingerprints.is_empty()) {
        (true, _) => "the last valid spec stays in force",
        (false, false) => "no valid spec is stored, so the existing objects stay as they are",
        (false, true) => "nothing is written until the spec is valid",
    };
    match trouble {
        Some(trouble) => clip(&format!("{in_force}, but a write fails: {}", trouble.message), MAX_MESSAGE),
        None => in_force.into(),
    }
}

/// Of too many entries, those that are withheld are listed first, and the last says how many are left out.
fn bounded(mut entries: Vec<NotActedOn>) -> Vec<NotActedOn> {
    if entries.len() > MAX_NOT_ACTED_ON {
        entries.sort_by_key(|entry| !entry.withheld);
        let left_out = entries.split_off(MAX_NOT_ACTED_ON - 1).len();
        entries.push(NotActedOn::ignored("spec", format_args!("{left_out} more entries; trimtab plan lists them all")));
    }
    for entry in &mut entries {
        (entry.field, entry.reason) = (clip(&entry.field, MAX_MESSAGE), clip(&entry.reason, MAX_MESSAGE));
    }
    entries
}

pub(super) fn summary(not_acted_on: &[NotActedOn]) -> String {
    let entries: Vec<_> = not_acted_on.iter().map(|entry| format!("{}: {}", entry.field, entry.reason)).collect();
    clip(&entries.join("; "), MAX_MESSAGE)
}

pub(super) fn removal_failed(package: &PackageView, trouble: &Trouble, now: Timestamp) -> PackageStatus {
    in_phase(package, Phase::RemovalFailed, trouble.shown(package).1, now)
}
