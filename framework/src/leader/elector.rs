//! Winning the Lease, keeping it, and giving it up.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{Error, Metrics, Settings};
use crate::client::{self, Api, Client, Fence};
use crate::object::ObjectKey;

pub(crate) struct Elector {
    api: Api<Lease>,
    key: ObjectKey,
    settings: Settings,
    fence: Fence,
    metrics: Metrics,
    /// The Lease as last read or written, and when its spec was first seen to be so.
    seen: Option<(Lease, Instant)>,
    /// When the last successful write was sent. Others count from no earlier than that.
    renewed: Instant,
}

impl Elector {
    /// `fence` is kept open for as long as it is safe to write.
    pub(crate) fn new(client: &Client, settings: Settings, fence: Fence, metrics: Metrics) -> Self {
        // One hung request must leave time for another.
        let timeout = (settings.renew_deadline / 2).max(Duration::from_secs(1));
        let key =
            ObjectKey::namespaced(settings.namespace.as_deref().unwrap_or(client.namespace()), &settings.lease_name);
        Self {
            api: client.for_lease(timeout).api(),
            key,
            settings,
            fence,
            metrics,
            seen: None,
            renewed: Instant::now(),
        }
    }

    /// Returns once this replica leads.
    pub(crate) async fn acquire(&mut self) {
        let mut reported = String::new();
        loop {
            let (news, is_fault) = match self.campaign().await {
                Ok(None) => break,
                Ok(Some(holder)) => (format!("standing by: {holder} leads"), false),
                Err(error) if error.code() == Some(409) => (reported.clone(), false),
                Err(error) => {
                    let advice = match error.code() {
                        Some(403) => ". Grant this account `get`, `create` and `update` on Leases there",
                        Some(404) => ". Create that namespace, or name another",
                        _ => "",
                    };
                    (format!("cannot take part in the election on Lease {}: {error}{advice}", self.key), true)
                }
            };
            match (news != reported, is_fault) {
                (true, true) => tracing::warn!("{news}"),
                (true, false) => tracing::info!("{news}"),
                (false, _) => {}
            }
            reported = news;
            sleep(self.settings.retry_period.mul_f64(0.5 + fastrand::f64() / 10.0)).await;
        }
        tracing::info!(lease = %self.key, identity = self.settings.identity, "leading");
        self.metrics.leading.set(1);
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
        if !self.settings.release || self.seen.is_none() {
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
        let lease = self.read().await?;
        if let Some((lease, since)) = self.seen.as_ref().filter(|(lease, _)| self.is_anothers(lease)) {
            let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
            if since.elapsed() < seconds.map_or(self.settings.lease_duration, Duration::from_secs) {
                return Ok(Some(holder(lease).into()));
            }
        }
        self.claim(lease).await.map(|()| None)
    }

    /// Renews the Lease, or names who has taken it.
    async fn renew(&mut self) -> Result<Option<String>, client::Error> {
        let known = self.seen.as_ref().map(|(lease, _)| lease.clone());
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
        let lease = self.api.get(&self.key).await?;
        let unchanged = self.seen.take().filter(|(seen, _)| lease.as_ref().is_some_and(|it| it.spec == seen.spec));
        self.seen = lease.clone().map(|lease| (lease, unchanged.map_or_else(Instant::now, |(_, since)| since)));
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
        (lease.metadata.namespace, lease.metadata.name) =
            (self.key.namespace().map(Into::into), Some(self.key.name().into()));

        let sent = Instant::now();
        let stored = if exists { self.api.update(&lease).await } else { self.api.create(&lease).await }?;
        (self.seen, self.renewed) = (Some((stored, Instant::now())), sent);
        self.fence.open_until(sent + self.safe_time());
        Ok(())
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
