//! One change, from its PUT to the end of its work request. No step here waits: each says when the next is due.

use std::time::Duration;

use tokio::time::Instant;
use trimtab::client::Client;

use super::calls;
use super::memory::{Memory, PendingUpdate, Stage};
use crate::lb_registrar::oci::{Balancer, Remedy, Update, WorkState};
use crate::lb_registrar::plan::problem::{Problem, Reason};

const MAX_SENDS: u32 = 8;
const FIRST_POLL: Duration = Duration::from_millis(250);
const SLOWEST_POLL: Duration = Duration::from_secs(5);
/// After this, the set itself is asked what became of the change.
const DEADLINE: Duration = Duration::from_secs(300);

impl Memory {
    /// Takes up the wait for a change that an earlier operator process made, or may have made.
    pub(super) fn resume(&mut self, set: &str, balancer: &Balancer, work_request: Option<&str>) {
        let stage = match work_request {
            Some(id) => Stage::Accepted { work_request: id.into() },
            None => Stage::Untracked { was_accepted: false },
        };
        let (set, balancer, now) = (set.into(), balancer.clone(), Instant::now());
        self.pending_update.get_or_insert(PendingUpdate {
            set,
            balancer,
            stage,
            had_instances: false,
            since: now,
            due: now,
        });
    }

    /// Sends a change, and returns whether OCI may have taken it. `sends` counts earlier attempts at the same one.
    pub(crate) async fn send(
        &mut self,
        client: &Client,
        name: &str,
        balancer: &Balancer,
        update: Update,
        sends: u32,
    ) -> bool {
        // Another replica may be leading by now, and writing a newer list.
        if !client.may_write() {
            self.sets.entry(name.into()).or_default().not_before = Some(Instant::now() + SLOWEST_POLL);
            return false;
        }
        let (answer, had_instances) =
            (calls::put_set(client, balancer, name, &update).await, update.added_target_ids());
        let (set, now) = (self.sets.entry(name.into()).or_default(), Instant::now());
        set.held = None;
        let (stage, due) = match answer {
            Ok(Some(work_request)) => {
                tracing::debug!(set = name, work_request, "OCI accepted the new backends");
                set.rejected_etag = None;
                (Stage::Accepted { work_request }, now + FIRST_POLL)
            }
            Ok(None) => (Stage::Untracked { was_accepted: true }, now + FIRST_POLL),
            Err(error) => {
                let problem = Problem::of_oci(Reason::WriteFailed, &error);
                // A conflict of any code may mean that somebody else's change is under way.
                self.seems_idle &= error.remedy() == Remedy::Report && error.status() != Some(409) && sends == 0;
                match error.remedy() {
                    Remedy::Report if error.status() == Some(400) => set.rejected(problem, had_instances),
                    Remedy::Report => set.fail(problem),
                    Remedy::StartOver | Remedy::Resend => set.transient_failure(problem, error.retry_after()),
                }
                if let (Some(412), Some((_, rejections))) = (error.status(), &mut set.rejected_etag) {
                    *rejections += 1;
                }
                if error.remedy() == Remedy::Resend && sends + 1 < MAX_SENDS {
                    (Stage::Unanswered(update, sends + 1), set.not_before.take().unwrap_or(now))
                } else if sends > 0 {
                    // An earlier attempt may have got through.
                    (Stage::Untracked { was_accepted: false }, now + FIRST_POLL)
                } else {
                    return false;
                }
            }
        };
        self.pending_update =
            Some(PendingUpdate { set: name.into(), balancer: balancer.clone(), stage, had_instances, since: now, due });
        true
    }

    /// Takes the next step of the change under way, if one is due.
    pub(crate) async fn advance(&mut self, client: &Client) {
        let Some(mut pending_update) =
            self.pending_update.take_if(|pending_update| pending_update.due <= Instant::now())
        else {
            return;
        };
        let asked = match &pending_update.stage {
            Stage::Unanswered(update, sends) => {
                // A set that no registrar names any more is not ours to write.
                if self.sets.contains_key(&pending_update.set) {
                    self.send(client, &pending_update.set, &pending_update.balancer, update.clone(), *sends).await;
                }
                return;
            }
            Stage::Untracked { was_accepted } => match calls::is_busy(client, &pending_update.balancer).await {
                Ok(true) => None,
                Err(error) if error.remedy() != Remedy::Report => error.retry_after(),
                Ok(false) | Err(_) => return self.ended_unseen(&pending_update.set, *was_accepted),
            },
            Stage::Accepted { work_request } => {
                match calls::work_request(client, &pending_update.balancer, work_request).await {
                    Ok(WorkState::Running { retry_after }) => retry_after,
                    Ok(WorkState::Succeeded) => {
                        self.seems_idle = true;
                        self.sets.entry(pending_update.set).or_default().was_applied = true;
                        return;
                    }
                    Ok(WorkState::Failed(text)) => {
                        let problem = Problem::new(Reason::WriteFailed, format!("the work request failed: {text}"));
                        return self
                            .sets
                            .entry(pending_update.set)
                            .or_default()
                            .rejected(problem, pending_update.had_instances);
                    }
                    Err(error) => {
                        tracing::debug!(work_request, "cannot read the work request: {error}");
                        // One that has expired, or that the IAM policy hides, will never be seen to end.
                        if error.remedy() == Remedy::Report
                            && matches!(calls::is_busy(client, &pending_update.balancer).await, Ok(false))
                        {
                            return self.ended_unseen(&pending_update.set, true);
                        }
                        error.retry_after()
                    }
                }
            }
        };
        let age = pending_update.since.elapsed();
        if age < DEADLINE {
            let own = (age / 4).clamp(FIRST_POLL, SLOWEST_POLL);
            pending_update.due = Instant::now() + asked.unwrap_or(own).clamp(own, Duration::from_secs(30));
            self.pending_update = Some(pending_update);
        } else {
            self.seems_idle = false;
        }
    }

    /// A change is over, and only the sets can tell what became of it.
    fn ended_unseen(&mut self, name: &str, was_accepted: bool) {
        self.seems_idle = false;
        for (other, set) in &mut self.sets {
            set.read = None;
            set.was_applied |= was_accepted && other == name;
        }
    }
}
