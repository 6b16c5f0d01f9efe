//! Sends events to the server, one at a time and in order.

use std::fmt;
use std::time::Duration;

use k8s_openapi::api::events::v1;
use serde_json::json;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;

use super::recorder::Inbox;
use super::series::SeriesTracker;
use crate::client::{self, Api, Client, Patch};
use crate::object::Object;

const ATTEMPTS: u32 = 12;
const SWEEP_PERIOD: Duration = Duration::from_secs(60);
const FLUSH_TIME: Duration = Duration::from_secs(2);

/// Sends the events of one [`channel`](super::channel) to the API server, one at a time and in order.
#[must_use = "no event is sent until the sink runs"]
pub struct Sink {
    api: Api<v1::Event>,
    inbox: Inbox,
}

impl Sink {
    pub(super) fn new(client: Client, inbox: Inbox) -> Self {
        Self { api: client.api(), inbox }
    }

    /// The reasons of the events that wait in the buffer, which are then not sent.
    #[cfg(feature = "testenv")]
    pub(crate) fn into_reasons(mut self) -> Vec<String> {
        std::iter::from_fn(|| self.inbox.receiver.try_recv().ok()).map(|recorded| recorded.event.topic.reason).collect()
    }

    /// Sends events until `stop` is cancelled, and then spends at most 2 s on those still in the buffer. Errors are
    /// logged, and do not end it.
    ///
    /// The counts of repeated events are not flushed on shutdown, so a process with no new event stops without a write.
    pub async fn run(self, stop: CancellationToken) {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        run(self.inbox, SeriesTracker::new(host), &self.api, &stop).await;
    }
}

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sink").finish_non_exhaustive()
    }
}

/// Where events go. Tests put a list here, to run in paused time.
pub(super) trait Destination {
    async fn write(&self, event: &v1::Event) -> Result<(), Failure>;
}

pub(super) enum Failure {
    /// No answer came, so another attempt may work.
    Transport(String),
    Refused(String),
}

impl Destination for Api<v1::Event> {
    async fn write(&self, event: &v1::Event) -> Result<(), Failure> {
        let error = match upsert(self, event).await {
            Ok(()) => return Ok(()),
            Err(error) => error,
        };
        // An earlier attempt got through and its answer was lost, or the namespace is going or gone and nobody is left
        // to read the event.
        if error.is_already_exists() || error.has_cause("NamespaceTerminating") || error.is_not_found() {
            tracing::debug!(event = %event.key(), %error, "an event is not needed");
            return Ok(());
        }
        let failure = if error.is_transport() { Failure::Transport } else { Failure::Refused };
        Err(failure(error.to_string()))
    }
}

async fn upsert(api: &Api<v1::Event>, event: &v1::Event) -> Result<(), client::Error> {
    if let Some(series) = &event.series {
        match api.patch(&event.key(), Patch::merge(json!({ "series": series }))).await {
            // The first of the series expired, or never arrived.
            Err(error) if error.is_not_found() => {}
            result => return result.map(drop),
        }
    }
    api.create(event).await.map(drop)
}

pub(super) async fn run(
    mut inbox: Inbox,
    tracker: SeriesTracker,
    destination: &impl Destination,
    stop: &CancellationToken,
) {
    let out_of_time = async {
        stop.cancelled().await;
        sleep(FLUSH_TIME).await;
    };
    tokio::select! {
        () = send_all(&mut inbox, tracker, destination, stop) => {}
        () = out_of_time => tracing::warn!(waiting = inbox.receiver.len(), "stopping before all events were sent"),
    }
    inbox.report_overflow();
}

async fn send_all(
    inbox: &mut Inbox,
    mut tracker: SeriesTracker,
    destination: &impl Destination,
    stop: &CancellationToken,
) {
    let mut sweeps = interval(SWEEP_PERIOD);
    sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let writes = tokio::select! {
            biased;
            _ = sweeps.tick(), if !stop.is_cancelled() => {
                inbox.report_overflow();
                tracker.sweep()
            }
            Some(recorded) = inbox.receiver.recv() => tracker.observe(&recorded),
            // `recv` also yields when the task has run for long, so that it is pending does not mean that it is empty.
            () = stop.cancelled() => match inbox.receiver.try_recv() {
                Ok(recorded) => tracker.observe(&recorded),
                Err(_) => return,
            },
        };
        for event in writes {
            send(&event, destination, stop).await;
        }
    }
}

async fn send(event: &v1::Event, destination: &impl Destination, stop: &CancellationToken) {
    let mut attempts = 1;
    let error = loop {
        match destination.write(event).await {
            Ok(()) => return,
            Err(Failure::Transport(_)) if attempts < ATTEMPTS && !stop.is_cancelled() => attempts += 1,
            Err(Failure::Transport(error) | Failure::Refused(error)) => break error,
        }
        // The jitter keeps the processes that lost one server from all returning to it at once.
        stop.run_until_cancelled(sleep(Duration::from_millis(fastrand::u64(9_000..=11_000)))).await;
    };
    tracing::warn!(event = %event.key(), reason = event.reason, attempts, error, "could not record an event");
}
