//! Makes one object right: plan, write, and look at what became of the write.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::recent::time_until;
use super::request::{Verb, hash_of};
use super::{Contested, Failure, Fault, Write, WriteSide};
use crate::backoff::Exponential;
use crate::client::{Api, Class, Error, summary};
use crate::events::{Event, Reference};
use crate::object::{Object, ObjectKey};

const BACKOFF: Exponential = Exponential::new(Duration::from_millis(100), Duration::from_secs(30));
/// After a failure, a write of other keys may well succeed, and waits no longer than this.
const ANOTHER_WRITE: Duration = Duration::from_secs(1);
/// How long a failure is remembered after its backoff has ended, so that the next one counts on.
const MEMORY: Duration = Duration::from_secs(600);

/// Brings one object to its desired state. Get one from [`Context::converge`](crate::controller::Context::converge),
/// and call [`run`](Self::run).
#[must_use = "nothing is written until `run` is called"]
pub struct Converge<'a, K> {
    side: &'a WriteSide,
    api: Api<K>,
    key: &'a ObjectKey,
    inputs: u64,
    backoff: fn(u32) -> Duration,
}

/// The result of a successful [`Converge::run`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Converged<K> {
    /// The object's latest known state, or `None` if it does not exist or has just been deleted.
    pub object: Option<Arc<K>>,
    /// Whether a write was needed to reach that state.
    pub wrote: bool,
}

/// An object's last write, which failed.
#[derive(Clone)]
pub(super) struct FailedWrite {
    /// Tells that write from a different one to the same object.
    fingerprint: u64,
    failure: Failure,
    at: Instant,
    wait: Duration,
}

impl<'a, K: Object> Converge<'a, K> {
    pub(crate) fn new(side: &'a WriteSide, api: Api<K>, key: &'a ObjectKey, inputs: impl Hash) -> Self {
        Self { side, api, key, inputs: hash_of(inputs), backoff: |attempts| BACKOFF.delay(attempts - 1) }
    }

    /// Sets the delay before a rejected or altered write is sent again. `backoff` is given the number of failed
    /// attempts so far, starting at 1.
    ///
    /// Default: 100 ms, doubling up to 30 s. Transient failures, such as timeouts, always use the default.
    pub fn backoff(self, backoff: fn(u32) -> Duration) -> Self {
        Self { backoff, ..self }
    }

    /// Returns the state of the repair throttle for `part`, a value that writes pass to [`Write::throttled_as`].
    /// Returns `None` if that part is not contested.
    pub fn contested(&self, part: impl Hash) -> Option<Contested> {
        self.side.throttle.contested(self.memory_key(hash_of(part)))
    }

    /// Calls `plan` with `cached`, and sends the write that it returns, if any.
    ///
    /// `plan` is given the object, or `None` if that does not exist. It must not write to the cluster itself, because
    /// it can be called several times: again with the API server's state after a conflict, and again with the response
    /// after any write except a delete. That last call only checks that the write was stored as sent, and causes no
    /// second write.
    ///
    /// # Errors
    /// A [`Failure`], whose [`fault`](Failure::fault) is one of these:
    ///
    /// - [`Fault::Request`] if a request failed.
    /// - [`Fault::Altered`] if the server stored something other than what was sent.
    /// - [`Fault::Contested`] if another writer keeps changing the object, even if this write succeeded.
    /// - [`Fault::PremiseFailed`] if the server did not confirm one of the write's premises.
    ///
    /// While a failed write waits for its backoff, `run` sends nothing and returns the earlier failure again.
    pub async fn run(
        &self,
        cached: Option<Arc<K>>,
        mut plan: impl FnMut(Option<&K>) -> Option<Write>,
    ) -> Result<Converged<K>, Failure> {
        let (mut planned, mut is_cached) = (None, true);
        let attempt = |existing: Option<Arc<K>>| {
            planned = plan(existing.as_deref()).map(Arc::new);
            self.attempt(existing, planned.clone(), std::mem::take(&mut is_cached))
        };
        let result = self.api.retry_races(self.key, cached, attempt).await;
        let object = result.map_err(|error| self.remember(planned.as_deref(), Fault::Request(error)))??;

        if let Some(write) = &planned {
            // Planned before this write is counted, which could make the plan leave a contested part out.
            let next = object.as_deref().and_then(|stored| plan(Some(stored)));
            self.throttle_keys(write).for_each(|key| self.side.throttle.count_write(key));
            if let Some(next) = next.filter(|next| write.was_altered(next)) {
                return Err(self.remember(Some(&next), Fault::Altered));
            }
            if !object.as_deref().is_some_and(|stored| write.left_unchanged(stored)) {
                self.announce_repair(write, object.as_deref());
            }
        }
        self.already_right().map(|()| Converged { object, wrote: planned.is_some() })
    }

    /// Reports that the object needs no write. Call it instead of [`run`](Self::run) if you know that without a plan.
    /// It clears the backoff of any earlier failed write.
    ///
    /// # Errors
    /// [`Fault::Contested`] if the object is still contested.
    pub fn already_right(&self) -> Result<(), Failure> {
        self.side.failures.remove(self.memory_key(self.inputs));
        match self.side.throttle.contested(self.memory_key(self.inputs)) {
            Some(contested) => Err(self.failure(None, Fault::Contested, Some(contested.ends_in))),
            None => Ok(()),
        }
    }

    /// Returns the object's state afterwards. The outer error is that of a request, and the inner one says why none was
    /// sent.
    async fn attempt(
        &self,
        existing: Option<Arc<K>>,
        write: Option<Arc<Write>>,
        is_cached: bool,
    ) -> Result<Result<Option<Arc<K>>, Failure>, Error> {
        let Some(write) = write.as_deref() else { return Ok(Ok(existing)) };
        for (resource, _) in &write.resources {
            self.api.client().works_for(resource.kind(), &resource.key());
        }
        if let Some(failure) = self.must_wait(write) {
            return Ok(Err(failure));
        }
        if write.verb == Verb::Update && is_cached && self.api.has_transform() {
            return Err(Error::WouldErase(self.name()));
        }
        for premise in write.all_premises()? {
            if !premise.holds(self.api.client()).await? {
                return Ok(Err(self.failure(Some(write), Fault::PremiseFailed, None)));
            }
        }
        let existing = existing.as_deref();
        let stored = write.send(&self.api, self.key, existing, || self.announce_recreation(write, existing)).await?;
        Ok(Ok(stored.map(Arc::new)))
    }

    /// Why the write may not be sent yet: it has failed a moment ago, or it is throttled.
    fn must_wait(&self, write: &Write) -> Option<Failure> {
        if let Some(failed) = self.side.failures.get(self.memory_key(self.inputs)) {
            let is_same = failed.fingerprint == fingerprint(Some(write));
            if let Some(wait) =
                time_until(failed.at + if is_same { failed.wait } else { failed.wait.min(ANOTHER_WRITE) })
            {
                return Some(Failure { wait: Some(wait), is_new: false, ..failed.failure });
            }
        }
        let wait = self.throttle_keys(write).filter_map(|key| self.side.throttle.contested(key)?.wait).max()?;
        Some(self.failure(Some(write), Fault::Contested, Some(wait)))
    }

    /// Starts or lengthens the backoff of a write that has failed.
    fn remember(&self, write: Option<&Write>, fault: Fault) -> Failure {
        let mut failure = Failure { is_new: true, ..self.failure(write, fault, None) };
        if failure.class() == Some(Class::NotLeader) {
            return failure;
        }
        let earlier =
            self.last_failure(write).filter(|earlier| earlier.failure.is_permanent() == failure.is_permanent());
        failure.attempts = earlier.map_or(1, |earlier| earlier.failure.attempts.saturating_add(1));
        let wait = match failure.is_permanent() {
            true => (self.backoff)(failure.attempts),
            false => BACKOFF.delay(failure.attempts - 1),
        };
        failure.wait = Some(wait);
        let failed =
            FailedWrite { fingerprint: fingerprint(write), failure: failure.clone(), at: Instant::now(), wait };
        self.side.failures.insert(self.memory_key(self.inputs), failed, wait + MEMORY);
        failure
    }

    fn announce_repair(&self, write: &Write, stored: Option<&K>) {
        let related = stored.map(|stored| Reference::of(self.api.kind(), stored));
        let keys = if write.changed.is_empty() { String::new() } else { format!(": {}", summary(&write.changed)) };
        for (resource, _) in write.resources.iter().filter(|(_, is_repair)| *is_repair) {
            self.side.record_repair(resource.clone(), related.clone(), &format!("{}{keys}", self.name()));
        }
    }

    fn announce_recreation(&self, write: &Write, old: Option<&K>) {
        let related = old.map(|old| Reference::of(self.api.kind(), old));
        for (resource, _) in &write.resources {
            let note = format!("Replacing {}, which cannot be changed in place", self.name());
            let event = Event::warning(resource.clone(), "Recreated", "Delete", note);
            self.side.recorder.record(related.clone().into_iter().fold(event, Event::related));
        }
    }

    fn last_failure(&self, write: Option<&Write>) -> Option<FailedWrite> {
        self.side.failures.get(self.memory_key(self.inputs)).filter(|failed| failed.fingerprint == fingerprint(write))
    }

    fn failure(&self, write: Option<&Write>, fault: Fault, wait: Option<Duration>) -> Failure {
        let verb = write.map_or("write", |write| write.verb.as_str());
        Failure { fault, verb, object: self.name(), attempts: 0, wait, is_new: false }
    }

    fn throttle_keys(&self, write: &Write) -> impl Iterator<Item = impl Hash> {
        let whole = write.parts.is_empty().then_some(self.inputs);
        write.parts.iter().copied().chain(whole).map(|part| self.memory_key(part))
    }

    fn memory_key(&self, part: u64) -> impl Hash {
        (self.api.kind(), self.key, part)
    }

    fn name(&self) -> String {
        format!("{} {}", self.api.kind().kind(), self.key)
    }
}

/// It leaves out the values, which may hold a time. The inputs stand for them.
fn fingerprint(write: Option<&Write>) -> u64 {
    hash_of(write.map(|write| (write.verb, &write.changed)))
}

impl<K> fmt::Debug for Converge<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Converge").field("api", &self.api).field("key", &self.key).finish_non_exhaustive()
    }
}
