//! One change, from its PUT to the end of its work request. No step here waits: each says when the next is due.

use std::time::Duration;

use tokio::time::Instant;

use super::memory::{Flight, Memory, Stage};
use super::report::{Problem, Reason};
use crate::oci::{Balancer, Remedy, Update, WorkState};

const MAX_SENDS: u32 = 8;
const FIRST_POLL: Duration = Duration::from_millis(250);
const SLOWEST_POLL: Duration = Duration::from_secs(5);
/// After this, the set itself is asked what became of the change.
const DEADLINE: Duration = Duration::from_secs(300);

impl Memory {
    /// Takes up the wait for a work request that an earlier run of the operator made.
    pub(super) fn resume(&mut self, set: &str, balancer: &Balancer, work_request: &str) {
        if self.flight.is_none() && !self.known_requests.iter().any(|known| known == work_request) {
            self.known_requests.push(work_request.into());
            let (stage, now) = (Stage::Accepted { work_request: work_request.into() }, Instant::now());
            let (set, balancer) = (set.into(), balancer.clone());
            self.flight = Some(Flight { set, balancer, stage, had_instances: false, since: now, due: now });
        }
    }

    /// Sends a change, and returns whether OCI may have taken it. `sends` counts earlier attempts at the same one.
    pub(super) async fn send(&mut self, name: &str, balancer: &Balancer, update: Update, sends: u32) -> bool {
        let (answer, had_instances) = (balancer.put_set(&update).await, update.added_target_ids());
        let (set, now) = (self.sets.entry(name.into()).or_default(), Instant::now());
        set.held = None;
        let (stage, due) = match answer {
            Ok(Some(work_request)) => {
                tracing::info!(set = name, work_request, "OCI accepted the new backends");
                set.refused_etag = None;
                self.known_requests.push(work_request.clone());
                (Stage::Accepted { work_request }, now + FIRST_POLL)
            }
            // With nothing to poll, only the set and the balancer can tell how the change is doing.
            Ok(None) => {
                self.seems_idle = false;
                set.not_before = Some(now + SLOWEST_POLL);
                return true;
            }
            Err(error) => {
                tracing::warn!(set = name, request = error.request_id(), "cannot write the backends: {error}");
                let problem = Problem::of_oci(Reason::WriteFailed, &error);
                self.seems_idle &= error.remedy() == Remedy::Report && sends == 0;
                match error.remedy() {
                    Remedy::Report if error.status() == Some(400) => set.rejected(problem, had_instances),
                    Remedy::Report => set.fail(problem),
                    Remedy::StartOver | Remedy::Resend => set.hiccup(problem, error.retry_after()),
                }
                if let (Some(412), Some((_, refusals))) = (error.status(), &mut set.refused_etag) {
                    *refusals += 1;
                }
                if error.remedy() != Remedy::Resend || sends + 1 >= MAX_SENDS {
                    return false;
                }
                (Stage::Unanswered(update, sends + 1), set.not_before.take().unwrap_or(now))
            }
        };
        self.flight =
            Some(Flight { set: name.into(), balancer: balancer.clone(), stage, had_instances, since: now, due });
        true
    }

    /// Takes the next step of the change under way, if one is due.
    pub(super) async fn advance(&mut self) {
        let Some(mut flight) = self.flight.take_if(|flight| flight.due <= Instant::now()) else { return };
        let work_request = match &flight.stage {
            Stage::Accepted { work_request } => work_request,
            Stage::Unanswered(update, sends) => {
                // A set that no registrar names any more is not ours to write.
                if self.sets.contains_key(&flight.set) {
                    self.send(&flight.set, &flight.balancer, update.clone(), *sends).await;
                }
                return;
            }
        };
        let state = flight.balancer.work_request(work_request).await;
        let set = self.sets.entry(flight.set.clone()).or_default();
        let asked = match state {
            Ok(WorkState::Succeeded) => return (set.was_applied, self.seems_idle) = (true, true),
            Ok(WorkState::Failed(text)) => {
                tracing::warn!(set = flight.set, work_request, "the work request failed: {text}");
                let problem = Problem::new(Reason::WriteFailed, format!("the work request failed: {text}"));
                return set.rejected(problem, flight.had_instances);
            }
            Ok(WorkState::Running { retry_after }) => retry_after,
            Err(error) => {
                tracing::debug!(work_request, "cannot read the work request: {error}");
                error.retry_after()
            }
        };
        let age = flight.since.elapsed();
        if age < DEADLINE {
            let own = (age / 4).clamp(FIRST_POLL, SLOWEST_POLL);
            flight.due = Instant::now() + asked.unwrap_or(own).clamp(own, Duration::from_secs(30));
            self.flight = Some(flight);
        } else {
            self.seems_idle = false;
        }
    }
}
