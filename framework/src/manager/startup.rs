//! Waiting for the server and the caches, and saying what is missing when that takes too long.

use std::{pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::takeover::Takeover;
use crate::{
    backoff::{Backoff, Exponential},
    client::Client,
    controller::Subscription,
    informer::{self, Factory},
    inspector::report::Phase,
    leader::Predecessor,
};

const PING_BACKOFF: Exponential = Exponential::new(Duration::from_millis(250), Duration::from_secs(2));
/// An address that swallows packets fails only at the request's deadline, which is too long to stay silent.
const SLOW_PING: Duration = Duration::from_secs(5);

pub(super) struct Startup {
    client: Client,
    informers: Factory,
    subscriptions: Vec<Subscription>,
    /// Why the server cannot be reached, until it can.
    unreachable: Mutex<Option<String>>,
    phase: Mutex<Phase>,
}

impl Startup {
    pub(super) fn new(client: Client, informers: Factory, subscriptions: Vec<Subscription>) -> Self {
        let unreachable = Mutex::new(Some(format!("the API server at {} has not answered", client.host())));
        Self { client, informers, subscriptions, unreachable, phase: Mutex::new(Phase::Syncing) }
    }

    pub(super) fn enter(&self, phase: Phase) {
        *self.phase.lock() = phase;
    }

    /// How far the manager has come, and what keeps its controllers from working.
    pub(super) fn phase(&self) -> (Phase, Option<String>) {
        let phase = *self.phase.lock();
        let obstacle = match phase {
            Phase::Syncing => self.check().err(),
            Phase::Running if !self.client.may_write() => Some("this replica cannot renew its Lease".into()),
            _ => None,
        };
        (phase, obstacle)
    }

    /// One request before any informer starts. A wrong address or password then gives one message and not one for
    /// each kind, and workers find a connection open, where each would dial its own.
    pub(super) async fn reach_server(&self) {
        let mut backoff = Backoff::new(PING_BACKOFF);
        let mut first_ping = pin!(self.client.ping());
        let mut answer = match timeout(SLOW_PING, &mut first_ping).await {
            Ok(answer) => answer,
            Err(_) => {
                let host = self.client.host();
                tracing::warn!("the API server at {host} has not answered yet. Check its address and the network");
                first_ping.await
            }
        };
        while let Err(error) = answer {
            let advice = error.advice().map(|advice| format!(". {advice}")).unwrap_or_default();
            let message = format!("cannot use the cluster at {}: {error}{advice}", self.client.host());
            if self.unreachable.lock().replace(message.clone()).as_ref() != Some(&message) {
                tracing::warn!("{message}");
            }
            sleep(backoff.next_delay()).await;
            answer = self.client.ping().await;
        }
        *self.unreachable.lock() = None;
    }

    /// Informers that are made meanwhile count too.
    pub(super) async fn wait_synced(&self) -> Result<(), informer::Error> {
        for subscription in &self.subscriptions {
            subscription.wait_synced().await?;
        }
        while let Some(informer) = self.informers.all().into_iter().find(|informer| !informer.has_synced()) {
            informer.wait_synced().await?;
        }
        Ok(())
    }

    pub(super) fn begin_takeover(&self, predecessor: Predecessor) -> Takeover {
        self.enter(Phase::CatchingUp);
        Takeover::begin(&self.client, &self.informers, &self.subscriptions, predecessor)
    }

    /// Puts the controllers' handlers on their informers, and waits for their keys.
    pub(super) async fn subscribe(&self) -> Result<(), informer::Error> {
        self.subscriptions.iter().try_for_each(Subscription::start)?;
        for subscription in &self.subscriptions {
            subscription.wait_synced().await?;
        }
        Ok(())
    }

    /// Takes the controllers' handlers off their informers, which need not be the manager's.
    pub(super) async fn unsubscribe(&self) {
        for subscription in &self.subscriptions {
            subscription.end().await;
        }
    }

    /// Whether controllers may start, and if not, why.
    pub(super) fn check(&self) -> Result<(), String> {
        if let Some(cause) = self.unreachable.lock().clone() {
            return Err(cause);
        }
        let informers = self.informers.all().into_iter().filter(|informer| !informer.has_synced());
        let sources = self.subscriptions.iter().filter(|source| !source.has_synced());
        let waiting = informers.chain(sources.map(|source| Arc::clone(&source.informer)));
        let mut causes: Vec<_> = waiting.map(|informer| informer.why_not_synced()).collect();
        causes.sort();
        causes.dedup();
        if causes.is_empty() { Ok(()) } else { Err(causes.join("\n  and ")) }
    }
}
