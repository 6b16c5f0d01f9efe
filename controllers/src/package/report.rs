//! A Package's status, and the schedule of its retries. No I/O.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use trimtab::Object;
use trimtab::condition::{self, Wanted};
use trimtab::status::clip;

use super::api::{MeshMode, NotActedOn, PackageStatus, Phase};
use super::pass::Work;
use super::view::PackageView;

pub(super) const READY: &str = "Ready";
const FULLY_APPLIED: &str = "FullyApplied";
const MAX_MESSAGE: usize = 1024;
/// The failure that turns `Retrying` into `Failed`.
const LAST_FAILURE: u32 = 5;
const WAIT_WHEN_FAILED: Duration = Duration::from_secs(300);

/// The failures of one generation of a Package so far.
#[derive(Clone, Debug)]
pub(super) struct Failures {
    generation: i64,
    count: u32,
    message: String,
    pub due: Instant,
}

impl Failures {
    /// Notes one more. Events cause passes too, but only a failure after its wait counts.
    pub(super) fn after(known: Option<&Self>, package: &PackageView, message: String, now: Instant) -> Self {
        let generation = package.generation();
        let count = match known.filter(|known| known.generation == generation) {
            Some(known) if now < known.due => return known.clone(),
            Some(known) => LAST_FAILURE.min(known.count + 1),
            // After a restart the stored count goes on.
            None => match package.status.as_ref().filter(|_| has_seen(package)) {
                Some(PackageStatus { phase: Some(Phase::Failed), .. }) => LAST_FAILURE,
                Some(status) => status.retry_attempt.clamp(1, 4) as u32,
                None => 1,
            },
        };
        let wait = if count < LAST_FAILURE { Duration::from_secs(3_u64.pow(count)) } else { WAIT_WHEN_FAILED };
        Self { generation, count, message, due: now + wait }
    }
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
    (status.sso_clients, status.authservice_clients, status.monitors, status.probes) = Default::default();
    let reason = match phase {
        Phase::Ready => "ReconciliationComplete".into(),
        other => format!("{other:?}"),
    };
    let ready = Wanted::new(READY, phase == Phase::Ready, reason, clip(message, MAX_MESSAGE));
    condition::set(&mut status.conditions, ready.generation(package.generation()), now);
    (status.phase, status.retry_attempt) = (Some(phase), 0);
    if matches!(phase, Phase::Ready | Phase::Failed) {
        status.observed_generation = Some(package.generation());
    }
    status
}

/// The status after a pass. `holdups` are those of the namespace's pod restarts.
pub(super) fn status(
    package: &PackageView,
    work: &Work,
    mode: MeshMode,
    failures: Option<&Failures>,
    holdups: &[String],
    now: Timestamp,
) -> PackageStatus {
    let mut status = match (&work.invalid, failures, &work.waiting) {
        (Some(error), ..) => in_phase(package, Phase::Failed, &error.to_string(), now),
        (_, Some(Failures { count: LAST_FAILURE, message, .. }), _) => in_phase(package, Phase::Failed, message, now),
        (_, Some(Failures { count, message, .. }), _) => {
            PackageStatus { retry_attempt: (*count).into(), ..in_phase(package, Phase::Retrying, message, now) }
        }
        (.., Some(why)) => in_phase(package, Phase::Retrying, why, now),
        _ => in_phase(package, Phase::Ready, "every object is as declared", now),
    };
    if failures.is_none() {
        status.network_policy_count = work.network_policies as i64;
        status.authorization_policy_count = work.authorization_policies as i64;
    }
    let fully_applied = if work.invalid.is_some() {
        status.not_acted_on.clear();
        Wanted::new(FULLY_APPLIED, false, "Invalid", "the objects of the last valid spec stay as they are")
    } else {
        if failures.is_none() {
            (status.endpoints, status.mesh_mode) = (work.endpoints.clone(), Some(mode));
        }
        let holdup = |reason: &String| NotActedOn { field: "spec.network.serviceMesh".into(), reason: reason.clone() };
        status.not_acted_on = work.not_acted_on.iter().cloned().chain(holdups.iter().map(holdup)).collect();
        match status.not_acted_on.len() {
            0 => Wanted::new(FULLY_APPLIED, true, "FullyApplied", "nothing is ignored or withheld"),
            _ => Wanted::new(FULLY_APPLIED, false, "NotActedOn", summary(&status.not_acted_on)),
        }
    };
    condition::set(&mut status.conditions, fully_applied.generation(package.generation()), now);
    status
}

pub(super) fn summary(not_acted_on: &[NotActedOn]) -> String {
    let entries: Vec<_> = not_acted_on.iter().map(|it| format!("{}: {}", it.field, it.reason)).collect();
    clip(&entries.join("; "), MAX_MESSAGE)
}

pub(super) fn removal_failed(package: &PackageView, failures: &Failures, now: Timestamp) -> PackageStatus {
    in_phase(package, Phase::RemovalFailed, &failures.message, now)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn package(generation: i64, status: Value) -> PackageView {
        let metadata = json!({"namespace": "a", "name": "p", "generation": generation});
        serde_json::from_str(&json!({"metadata": metadata, "status": status}).to_string()).unwrap()
    }

    #[test]
    fn failures_wait_three_times_as_long_and_then_five_minutes() {
        let (package, mut now, mut known) = (package(1, Value::Null), Instant::now(), None);
        let (retrying, failed) = (Some(Phase::Retrying), Some(Phase::Failed));
        for expected in [
            (retrying, 1, 3),
            (retrying, 2, 9),
            (retrying, 3, 27),
            (retrying, 4, 81),
            (failed, 0, 300),
            (failed, 0, 300),
        ] {
            let failures = Failures::after(known.as_ref(), &package, "no".into(), now);
            let early = Failures::after(Some(&failures), &package, "other words".into(), now + Duration::from_secs(1));
            let status =
                status(&package, &Work::default(), MeshMode::Sidecar, Some(&early), &[], Timestamp::UNIX_EPOCH);
            assert_eq!((status.phase, status.retry_attempt, (early.due - now).as_secs()), expected);
            assert_eq!((status.observed_generation.is_some(), &*early.message), (expected.0 == failed, "no"));
            (now, known) = (failures.due, Some(failures));
        }
    }

    #[test]
    fn count_survives_a_restart_but_not_an_edit() {
        let stored = json!({"phase": "Retrying", "retryAttempt": 3, "observedGeneration": 1});
        let count = |generation| {
            Failures::after(None, &package(generation, stored.clone()), String::new(), Instant::now()).count
        };
        assert_eq!((count(1), count(2)), (3, 1));
    }
}
