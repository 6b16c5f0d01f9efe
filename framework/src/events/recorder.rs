//! The bounded buffer between reconcilers and the sink.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use tokio::sync::mpsc::{self, error::TrySendError};

use super::event::{Event, Recorded, Reference};
use crate::object::Typed;

const BUFFER: usize = 1000;

pub(super) fn buffer() -> (Events, Inbox) {
    let (sender, receiver) = mpsc::channel(BUFFER);
    let dropped = Arc::new(AtomicU64::new(0));
    (Events { sender, dropped: dropped.clone() }, Inbox { receiver, dropped })
}

/// The sink's end of the buffer.
#[derive(Debug)]
pub(super) struct Inbox {
    pub(super) receiver: mpsc::Receiver<Recorded>,
    dropped: Arc<AtomicU64>,
}

impl Inbox {
    /// Logs an overflow in one line, where the recorders would write one per event.
    pub(super) fn report_overflow(&self) {
        let dropped = self.dropped.swap(0, Ordering::Relaxed);
        if dropped > 0 {
            tracing::warn!(dropped, "events were dropped, because {BUFFER} others waited to be sent");
        }
    }
}

/// A factory for [`Recorder`]s that share one buffer and one [`Sink`](super::Sink). Get one from
/// [`channel`](super::channel).
#[derive(Clone, Debug)]
pub struct Events {
    sender: mpsc::Sender<Recorded>,
    dropped: Arc<AtomicU64>,
}

impl Events {
    /// Returns a recorder whose events name `controller` as their source.
    ///
    /// The name must have the form of a label key, such as `example.com/backup`, or the API server rejects the events.
    pub fn recorder(&self, controller: &str) -> Recorder {
        Recorder { events: self.clone(), controller: controller.into() }
    }
}

/// Records Kubernetes events for one controller, like client-go's `EventRecorder`. It never blocks and never fails, and
/// it is cheap to clone.
///
/// ```
/// use k8s_openapi::api::apps::v1::StatefulSet;
/// use trimtab::prelude::*;
///
/// fn announce(ctx: &Context, database: &StatefulSet, tables: usize) {
///     ctx.recorder().normal(database, "BackedUp", "Backup", format!("Saved {tables} tables"));
/// }
/// ```
///
/// The [module's documentation](crate::events) says when events are merged or dropped.
#[derive(Clone, Debug)]
pub struct Recorder {
    events: Events,
    controller: Arc<str>,
}

impl Recorder {
    /// Records a Normal event about `object`. [`Event::normal`] explains the arguments.
    pub fn normal(&self, object: &impl Typed, reason: &str, action: &str, note: impl AsRef<str>) {
        self.record(Event::normal(Reference::to(object), reason, action, note));
    }

    /// Records a Warning event about `object`. [`Event::normal`] explains the arguments.
    pub fn warning(&self, object: &impl Typed, reason: &str, action: &str, note: impl AsRef<str>) {
        self.record(Event::warning(Reference::to(object), reason, action, note));
    }

    /// Records `event`, or drops it if the buffer is full or the sink has stopped.
    pub fn record(&self, event: Event) {
        let recorded = Recorded { event, controller: self.controller.clone(), time: Timestamp::now() };
        if let Err(TrySendError::Full(_)) = self.events.sender.try_send(recorded) {
            self.events.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }
}
