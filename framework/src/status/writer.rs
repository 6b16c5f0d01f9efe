//! Writes a status when it differs, and no more often than is useful.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use kube_core::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use super::Health;
use super::merge::{conditions_of, merged};
use crate::backoff::Exponential;
use crate::client::{Api, Class, Error, merge_patch};
use crate::condition::{self, READY};
use crate::events::{Event, Reference};
use crate::object::Object;
use crate::write::{Recent, WriteSide, time_until};

/// The time between two writes. It doubles each time that we have to put back a status which someone has replaced,
/// or that has been rejected.
const INTERVAL: Exponential = Exponential::new(Duration::from_secs(1), Duration::from_secs(64));
const MEMORY: Duration = Duration::from_secs(128);

/// The last status write for each object.
pub(crate) type LastWrites = Recent<LastWrite>;

#[derive(Clone)]
pub(crate) struct LastWrite {
    at: Instant,
    fingerprint: u64,
    repeats: u32,
    rejection: Option<Error>,
}

/// A status write that has not been sent yet. Get one from [`Context::status`](crate::controller::Context::status), set
/// any options, and call [`write`](Self::write).
#[must_use = "nothing is written until `write` is called"]
pub struct StatusUpdate<'a, K> {
    pub(crate) side: &'a WriteSide,
    pub(crate) last_writes: &'a LastWrites,
    /// Asks for another reconcile after a delay.
    pub(crate) requeue_after: Box<dyn Fn(Duration) + Send + Sync + 'a>,
    pub(crate) api: Api<K>,
    pub(crate) object: &'a K,
    pub(crate) known: Value,
    pub(crate) wanted: Value,
    pub(crate) options: Options,
}

#[derive(Default)]
pub(crate) struct Options {
    is_urgent: bool,
    is_fallback: bool,
    health: Option<Health>,
    warning_reason: Option<&'static str>,
}

/// The result of [`StatusUpdate::write`].
#[derive(Debug)]
pub enum Written<K> {
    /// The status was written. This is the updated object.
    Stored(Arc<K>),
    /// The stored status was already the same, so nothing changed.
    Unchanged,
    /// Nothing was written, because the previous write was too recent. The key has been queued for the time at which
    /// the next write is allowed.
    Deferred,
    /// The object is gone, has a newer spec, or cannot be decoded. Do no more work on the cached object.
    Obsolete,
}

/// An object's status as the server has it, whatever its type.
#[derive(Deserialize)]
struct StoredStatus {
    metadata: ObjectMeta,
    #[serde(default)]
    status: Value,
}

impl Object for StoredStatus {
    type Of = Self;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl<K: Object> StatusUpdate<'_, K> {
    /// With `true`, skips the wait of one second after the previous write. Use it for a value that a restart must not
    /// lose, such as the ID of a cloud resource that was just created. Default: `false`.
    ///
    /// An urgent write still waits if the previous one was rejected, or if another writer keeps undoing it.
    pub fn urgent(mut self, is_urgent: bool) -> Self {
        self.options.is_urgent = is_urgent;
        self
    }

    /// For a status in place of one that has just been rejected. It is paced apart from that one.
    pub(crate) fn fallback(mut self, is_fallback: bool) -> Self {
        self.options.is_fallback = is_fallback;
        self
    }

    /// Sets the resource's [`Health`]. Default: [`Health::of`] its `Ready` condition.
    ///
    /// Use it if you have reasons of your own that mean, for example, stalled or progressing.
    pub fn health(mut self, health: Health) -> Self {
        self.options.health = Some(health);
        self
    }

    /// Records only Warning events for this write, and gives them `reason`. By default Normal events are recorded too,
    /// and each event has the reason of the `Ready` condition.
    pub fn warn_as(mut self, reason: &'static str) -> Self {
        self.options.warning_reason = Some(reason);
        self
    }

    /// Writes the status if it differs from the stored one and the previous write is long enough ago. [`Written`] says
    /// which case applied.
    ///
    /// It needs `patch` on the `status` subresource, and `get` on the resource to retry after a conflict.
    ///
    /// # Errors
    /// If a request fails. After a rejection, the same status is retried with a delay that doubles up to 64 s. Until
    /// that delay has passed, this sends nothing and returns the rejection again.
    pub async fn write(self) -> Result<Written<K>, Error> {
        let status = self.merged_with(&self.known);
        if merge_patch(&self.known, &status).is_none() {
            return Ok(Written::Unchanged);
        }
        let (key, fingerprint) = ((self.object.uid(), self.options.is_fallback), self.fingerprint(status));
        let last = self.last_writes.get(key);
        let repeats = last.as_ref().filter(|last| last.fingerprint == fingerprint).map_or(0, |last| last.repeats + 1);
        if let Some(last) = &last
            && let Some(wait) = self.wait_after(last, repeats)
        {
            (self.requeue_after)(wait);
            return last.rejection.clone().map_or(Ok(Written::Deferred), Err);
        }

        let written = self.send(repeats > 0).await;
        let rejection = match &written {
            Ok(Written::Unchanged) => return written,
            Err(error) if error.class() != Class::Rejected => return written,
            sent => sent.as_ref().err().cloned(),
        };
        // The pace does not apply to urgent statuses, so a fight over those needs the repair throttle.
        if self.options.is_urgent && last.is_some_and(|last| last.fingerprint != self.fingerprint(self.known.clone())) {
            self.side.throttle.count_write(self.throttle_key());
        }
        self.last_writes.insert(key, LastWrite { at: Instant::now(), fingerprint, repeats, rejection }, MEMORY);
        written
    }

    fn wait_after(&self, last: &LastWrite, repeats: u32) -> Option<Duration> {
        let is_paced = !self.options.is_urgent || repeats > 0 || last.rejection.is_some();
        let paced = time_until(last.at + INTERVAL.delay(repeats)).filter(|_| is_paced);
        paced.max(self.side.throttle.contested(self.throttle_key()).and_then(|contested| contested.wait))
    }

    async fn send(&self, is_repeat: bool) -> Result<Written<K>, Error> {
        let (key, reader) = (self.object.key(), self.api.client().api_of::<StoredStatus>(self.api.kind().clone()));
        let seen = match is_repeat {
            // It may be that the cache cannot decode the status, and that nobody has replaced it.
            true => reader.get(&key).await?,
            false => Some(StoredStatus { metadata: self.object.metadata().clone(), status: self.known.clone() }),
        };
        reader.retry_races(&key, seen, |stored| self.attempt(stored)).await
    }

    fn throttle_key(&self) -> impl Hash {
        ("status", self.object.uid(), self.object.generation())
    }

    /// It leaves out the times, or two writers that keep flipping a condition would never repeat themselves.
    fn fingerprint(&self, mut status: Value) -> u64 {
        for condition in status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten() {
            condition.as_object_mut().map(|fields| fields.remove("lastTransitionTime"));
        }
        self.last_writes.hash(status)
    }

    async fn attempt(&self, stored: Option<StoredStatus>) -> Result<Written<K>, Error> {
        let is_same_spec = |stored: &StoredStatus| {
            stored.uid() == self.object.uid() && stored.generation() == self.object.generation()
        };
        let Some(stored) = stored.filter(is_same_spec) else { return Ok(Written::Obsolete) };
        let status = self.merged_with(&stored.status);
        if merge_patch(&stored.status, &status).is_none() {
            return Ok(Written::Unchanged);
        }
        let written = match self.api.set_status(&stored, Some(&stored.status), &status).await {
            Ok(object) => object.map_or(Written::Unchanged, |object| Written::Stored(Arc::new(object))),
            Err(Error::Undecodable(_)) => Written::Obsolete,
            Err(error) => return Err(error),
        };
        self.announce(&stored.status, &status);
        Ok(written)
    }

    fn merged_with(&self, stored: &Value) -> Value {
        merged(&self.known, &self.wanted, stored, self.options.health)
    }

    /// Records an event if `Ready` has another reason now, or if a new spec fails for the same reason as the last.
    fn announce(&self, before: &Value, after: &Value) {
        let [before, after] = [before, after].map(|status| condition::find(&conditions_of(status), READY).cloned());
        let Some(ready) = after else { return };
        let is_new_reason = before.as_ref().is_none_or(|before| before.reason != ready.reason);
        let is_new_spec = before.is_some_and(|before| before.observed_generation != ready.observed_generation);
        let event = match self.options.health.unwrap_or(Health::of(&ready)) {
            Health::Failing | Health::Stalled if is_new_reason || is_new_spec => Event::warning,
            Health::Ready | Health::Paused if is_new_reason && self.options.warning_reason.is_none() => Event::normal,
            _ => return,
        };
        let (resource, reason) = (Reference::of(self.api.kind(), self.object), self.options.warning_reason);
        self.side.recorder.record(event(resource, reason.unwrap_or(&ready.reason), "Reconcile", &ready.message));
    }
}

impl<K> fmt::Debug for StatusUpdate<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatusUpdate").field("wanted", &self.wanted).finish_non_exhaustive()
    }
}
