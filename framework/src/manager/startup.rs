//! Waiting for the server and the caches, and saying what is missing when that takes too long.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{
    backoff::{Backoff, Exponential},
    client::Client,
    informer::{AnyInformer, Factory, Registration},
};

const PING_BACKOFF: Exponential = Exponential::new(Duration::from_millis(250), Duration::from_secs(2));

pub(super) struct Startup {
    client: Client,
    informers: Factory,
    sources: Vec<(Arc<dyn AnyInformer>, Registration)>,
    /// Why the server cannot be reached, until it can.
    unreachable: Mutex<Option<String>>,
}

impl Startup {
    pub(super) fn new(client: Client, informers: Factory, sources: Vec<(Arc<dyn AnyInformer>, Registration)>) -> Self {
        let unreachable = Mutex::new(Some(format!("the API server at {} has not answered", client.host())));
        Self { client, informers, sources, unreachable }
    }

    /// One request before any informer starts. A wrong address or password then gives one message and not one for
    /// each kind, and workers find a connection open, where each would dial its own.
    pub(super) async fn reach_server(&self) {
        let mut backoff = Backoff::new(PING_BACKOFF);
        while let Err(error) = self.client.ping().await {
            let advice = error.advice().map(|advice| format!(". {advice}")).unwrap_or_default();
            let message = format!("cannot use the cluster at {}: {error}{advice}", self.client.host());
            if self.unreachable.lock().replace(message.clone()).as_ref() != Some(&message) {
                tracing::warn!("{message}");
            }
            sleep(backoff.next_delay()).await;
        }
        *self.unreachable.lock() = None;
    }

    pub(super) async fn wait_synced(&self) {
        for informer in self.informers.all() {
            let _ = informer.wait_synced().await;
        }
        for (_, registration) in &self.sources {
            let _ = registration.wait_synced().await;
        }
    }

    /// Whether controllers may start, and if not, why.
    pub(super) fn check(&self) -> Result<(), String> {
        if let Some(cause) = self.unreachable.lock().clone() {
            return Err(cause);
        }
        let informers = self.informers.all().into_iter().filter(|informer| !informer.has_synced());
        let sources = self.sources.iter().filter(|(_, handler)| !handler.has_synced());
        let waiting = informers.chain(sources.map(|(informer, _)| Arc::clone(informer)));
        let mut causes: Vec<_> = waiting.map(|informer| informer.why_not_synced()).collect();
        causes.sort();
        causes.dedup();
        if causes.is_empty() { Ok(()) } else { Err(causes.join("\n  and ")) }
    }
}
