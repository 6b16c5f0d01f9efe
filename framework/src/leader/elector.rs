//! Winning the Lease, keeping it, and giving it up.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{Error, Metrics, Settings};
use crate::client::{self, Api, Client, Fence};
use crate::object::{Object, ObjectKey};

pub(crate) struct Elector {
    client: Client,
    api: Api<Lease>,
    key: ObjectKey,
    /// Where the Lease is if the namespace of `key` turns out not to exist.
    fallback: Option<ObjectKey>,
    /// After falling back: the Lease that the program will use once it is installed.
    installed: Option<ObjectKey>,
    settings: Settings,
    fence: Fence,
    metrics: Metrics,
    seen: Option<Seen>,
    /// The version of the Lease, empty if there was none, if nobody held it at the first [`look`](Self::look).
    vacant_at: Option<String>,
    /// Whether a claim was ever sent, so that the Lease may name this replica.
    has_claimed: bool,
    /// When the last successful write was sent. Others count from no earlier than that.
    renewed: Instant,
}

/// The Lease as it was last read or written.
struct Seen {
    lease: Lease,
    /// When it was first seen to have this spec, or to be deleted.
    since: Instant,
    is_deleted: bool,
}

/// Whether another replica may have led since the first [`look`](Elector::look) at the Lease.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Predecessor {
    None,
    Possible,
}

impl Elector {
    /// `fence` is kept open for as long as it is safe to write.
    pub(crate) fn new(client: &Client, settings: Settings, fence: Fence, metrics: Metrics) -> Self {
        let key_in = |namespace: &str| ObjectKey::namespaced(namespace, &settings.lease_name);
        let (key, fallback) = match (&settings.namespace, &settings.install_namespace) {
            (Some(namespace), _) => (key_in(namespace), None),
            (None, Some(installed)) if !client.is_in_pod() => (key_in(installed), Some(key_in(client.namespace()))),
            (None, _) => (key_in(client.namespace()), None),
        };
        // One hung request must leave time for another.
        let client = client.for_lease((settings.renew_deadline / 2).max(Duration::from_secs(1)));
        let (api, renewed) = (client.api(), Instant::now());
        Self {
            client,
            api,
            key,
            fallback,
            installed: None,
            settings,
            fence,
            metrics,
            seen: None,
            vacant_at: None,
            has_claimed: false,
            renewed,
        }
    }

    pub(crate) fn has_own_connection(&self) -> bool {
        self.client.makes_connections()
    }

    /// Reads the Lease without taking it.
    pub(crate) async fn look(&mut self) {
        if let Ok(lease) = self.find().await
            && lease.as_ref().is_none_or(|lease| holder(lease).is_empty())
        {
            self.vacant_at = Some(version(lease.as_ref()).into());
        }
    }

    /// Returns once this replica leads.
    pub(crate) async fn acquire(&mut self) -> Predecessor {
        let mut reported = String::new();
        loop {
            let (news, is_fault) = match self.campaign().await {
                Ok(None) => break,
                Ok(Some(holder)) => (format!("standing by: {holder} leads, on the Lease {}", self.key), false),
                Err(error) if error.code() == Some(409) => (reported.clone(), false),
                Err(error) => {
                    let advice = advice(&error).map(|advice| format!(". {advice}")).unwrap_or_default();
                    (format!("cannot take part in the election on Lease {}: {error}{advice}", self.key), true)
                }
            };
            match (news != reported, is_fault) {
                (true, true) => tracing::warn!("{news}"),
                (true, false) => tracing::info!("{news}"),
                (false, _) => {}
            }
            reported = news;
            self.pause().await;
        }
        tracing::info!(lease = %self.key, identity = self.settings.identity, "leading");
        self.metrics.leading.set(1);
        if self.vacant_at.is_some() { Predecessor::None } else { Predecessor::Possible }
    }

    /// As [`hold`](Self::hold), but after a lapse it carries on if the Lease still names this replica. Every other
    /// leader would have written its own name, so none has led in between.
    pub(crate) async fn hold_through_outages(&mut self) -> Error {
        loop {
            let lapse = self.hold().await;
            let Error::NotRenewed(cause) = &lapse else { return lapse };
            tracing::warn!(lease = %self.key, cause, "the lease has lapsed, so the controllers wait");
            loop {
                match self.read().await {
                    Ok(Some(lease)) if self.is_anothers(&lease) => return Error::TakenOver(holder(&lease).into()),
                    Ok(Some(lease)) if !holder(&lease).is_empty() => {
                        if self.claim(Some(lease)).await.is_ok() {
                            break;
                        }
                    }
                    Ok(_) => return lapse,
                    Err(error) => tracing::debug!(lease = %self.key, %error, "cannot read the lease"),
                }
                self.pause().await;
            }
            tracing::info!(lease = %self.key, "leading again");
            self.metrics.leading.set(1);
        }
    }

    /// Renews until that fails for good. The fence is shut when this returns.
    pub(crate) async fn hold(&mut self) -> Error {
        let mut cause = "the process was held up".to_owned();
        let mut next = self.renewed + self.settings.retry_period;
        let lost = loop {
            // It counts from the last renewal, so a process that was frozen finds it past at once.
            let deadline = self.renewed + self.safe_time();
            sleep_until(next.min(deadline)).await;
            if Instant::now() >= deadline {
                break Error::NotRenewed(cause);
            }
            next = Instant::now() + self.settings.retry_period;
            match timeout_at(deadline, self.renew()).await {
                Ok(Ok(None)) => {}
                Ok(Ok(Some(holder))) => break Error::TakenOver(holder),
                Ok(Err(error)) => {
                    tracing::warn!(lease = %self.key, %error, "cannot renew the lease");
                    cause = error.to_string();
                }
                Err(_) => cause = "the API server did not answer".into(),
            }
        };
        self.fence.shut();
        self.metrics.leading.set(0);
        lost
    }

    /// Stops writing, and frees the Lease if it is ours. Call only once every leader's task has ended.
    pub(crate) async fn release(&mut self) {
        self.fence.shut_but_for_events();
        self.metrics.leading.set(0);
        if !self.settings.release || !self.has_claimed {
            return;
        }
        // A renewal that was cut short may still land, and then needs a second attempt.
        for _ in 0..2 {
            match self.free().await {
                Err(error) if error.is_conflict() => {}
                Err(error) => return tracing::warn!(lease = %self.key, %error, "cannot release the lease"),
                Ok(()) => return,
            }
        }
    }

    async fn free(&self) -> Result<(), client::Error> {
        let Some(mut lease) = self.api.get(&self.key).await? else { return Ok(()) };
        if holder(&lease) == self.settings.identity {
            let spec = lease.spec.get_or_insert_default();
            (spec.holder_identity, spec.lease_duration_seconds) = (Some(String::new()), Some(1));
            self.api.update(&lease).await?;
            tracing::info!(lease = %self.key, "released the lease");
        }
        Ok(())
    }

    /// Takes the Lease if it is free, or names its holder.
    async fn campaign(&mut self) -> Result<Option<String>, client::Error> {
        let lease = self.find().await?;
        self.vacant_at.take_if(|vacant_at| vacant_at != version(lease.as_ref()));
        if let Some(Seen { lease, since, .. }) = self.seen.as_ref().filter(|seen| self.is_anothers(&seen.lease)) {
            let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
            if since.elapsed() < seconds.map_or(self.settings.lease_duration, Duration::from_secs) {
                return Ok(Some(holder(lease).into()));
            }
        }
        match self.installed_leader().await? {
            Some(holder) => Ok(Some(holder)),
            None => self.claim(lease).await.map(|()| None),
        }
    }

    /// Reads the Lease, and settles which namespace it is in.
    async fn find(&mut self) -> Result<Option<Lease>, client::Error> {
        let lease = self.read().await?;
        if let (None, Some(fallback)) = (&lease, &self.fallback) {
            // A dry run needs no permission that the election does not need anyway.
            match self.api.dry_run_create(&self.named(Lease::default())).await {
                Err(error) if error.is_not_found() => {
                    self.installed = Some(std::mem::replace(&mut self.key, fallback.clone()));
                    self.fallback = None;
                    return self.read().await;
                }
                Err(error) if !error.is_already_exists() => return Err(error),
                _ => {}
            }
        }
        self.fallback = None;
        Ok(lease)
    }

    /// A replica that was installed after we fell back knows nothing of our Lease, so we have to give way to it.
    async fn installed_leader(&self) -> Result<Option<String>, client::Error> {
        let Some(key) = &self.installed else { return Ok(None) };
        Ok(self.api.get(key).await?.filter(|lease| self.is_anothers(lease)).map(|lease| holder(&lease).into()))
    }

    /// Renews the Lease, or names who has taken it.
    async fn renew(&mut self) -> Result<Option<String>, client::Error> {
        if let Some(holder) = self.installed_leader().await? {
            return Ok(Some(holder));
        }
        let known = self.seen.as_ref().map(|seen| seen.lease.clone());
        if self.claim(known).await.is_ok() {
            return Ok(None);
        }
        self.metrics.slow_renewals.inc();
        match self.read().await? {
            Some(lease) if self.is_anothers(&lease) => Ok(Some(holder(&lease).into())),
            lease => self.claim(lease).await.map(|()| None),
        }
    }

    async fn read(&mut self) -> Result<Option<Lease>, client::Error> {
        let (lease, now) = (self.api.get(&self.key).await?, Instant::now());
        self.seen = match (lease.clone(), self.seen.take()) {
            (Some(lease), Some(seen)) if !seen.is_deleted && lease.spec == seen.lease.spec => {
                Some(Seen { lease, ..seen })
            }
            (Some(lease), _) => Some(Seen { lease, since: now, is_deleted: false }),
            // Its holder does not know yet, and may have renewed it just before it was deleted.
            (None, Some(seen)) if self.is_anothers(&seen.lease) => {
                Some(Seen { since: if seen.is_deleted { seen.since } else { now }, is_deleted: true, ..seen })
            }
            (None, _) => None,
        };
        Ok(lease)
    }

    /// Writes our name over `known`, at its version, so that of two racers one wins.
    async fn claim(&mut self, known: Option<Lease>) -> Result<(), client::Error> {
        let (exists, mut lease) = (known.is_some(), known.unwrap_or_default());
        let was_ours = holder(&lease) == self.settings.identity;
        let (old, now) = (lease.spec.take().unwrap_or_default(), Some(MicroTime(Timestamp::now())));
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.settings.identity.clone()),
            lease_duration_seconds: Some(self.settings.lease_duration.as_secs_f64().ceil() as i32),
            acquire_time: if was_ours { old.acquire_time.clone() } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(
                old.lease_transitions.unwrap_or_default().saturating_add((exists && !was_ours).into()),
            ),
            ..old
        });

        let (lease, sent) = (self.named(lease), Instant::now());
        self.has_claimed = true;
        let stored = if exists { self.api.update(&lease).await } else { self.api.create(&lease).await }?;
        (self.seen, self.renewed) = (Some(Seen { lease: stored, since: Instant::now(), is_deleted: false }), sent);
        self.fence.open_until(sent + self.safe_time());
        Ok(())
    }

    fn named(&self, mut lease: Lease) -> Lease {
        lease.metadata.namespace = self.key.namespace().map(Into::into);
        lease.metadata.name = Some(self.key.name().into());
        lease
    }

    /// Candidates look about twice as often as a leader renews.
    async fn pause(&self) {
        sleep(self.settings.retry_period.mul_f64(0.5 + fastrand::f64() / 10.0)).await;
    }

    /// How long after a renewal was sent no other replica can be leading.
    fn safe_time(&self) -> Duration {
        self.settings.lease_duration.min(self.settings.renew_deadline + self.settings.retry_period)
    }

    fn is_anothers(&self, lease: &Lease) -> bool {
        !["", &self.settings.identity].contains(&holder(lease))
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

fn version(lease: Option<&Lease>) -> &str {
    lease.map_or("", Object::resource_version)
}

fn advice(error: &client::Error) -> Option<&'static str> {
    if error.has_cause("NamespaceTerminating") {
        Some("Create that namespace again once it is gone, or name another")
    } else if error.lacks_permission() {
        Some("Grant this account `get`, `create` and `update` on Leases there, or name another namespace")
    } else if error.is_not_found() {
        Some("Create that namespace, or name another")
    } else {
        error.advice()
    }
}
