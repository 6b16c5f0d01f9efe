//! Kubernetes events (`events.k8s.io/v1`): what `kubectl describe` shows under an object.
//!
//! A [`Recorder`] puts events into a buffer, and never blocks or fails. A [`Sink`] sends them to the API server. A
//! manager runs the sink, and a reconciler gets its recorder from
//! [`Context::recorder`](crate::controller::Context::recorder). Without a manager, set them up like this:
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use tokio_util::sync::CancellationToken;
//! use trimtab::events;
//!
//! # async fn example(client: trimtab::client::Client, config_map: ConfigMap) {
//! let (events, sink) = events::channel(client);
//! let stop = CancellationToken::new();
//! let sending = tokio::spawn(sink.run(stop.clone()));
//!
//! let recorder = events.recorder("example.com/backup");
//! recorder.normal(&config_map, "BackedUp", "Backup", "Wrote 3 keys to the archive");
//!
//! stop.cancel();
//! sending.await.unwrap();
//! # }
//! ```
//!
//! Events are for people, and may be lost. Anything that a program must know belongs in the object's status.
//!
//! | Case | What happens |
//! |---|---|
//! | An event repeats an earlier one, or differs only in its note | It is counted in the earlier event's *series*, which keeps the first note. The first repeat is written at once. After that, the count is written every 30 minutes, and when the series ends after 6 minutes without a repeat. |
//! | A controller starts more than 25 series of one type, Normal or Warning, about one object | It may start one more every 5 minutes. The rest are dropped. |
//! | 1,000 events are waiting to be sent | New ones are dropped, with a warning in the log. |
//! | The API server cannot be reached | The event is tried 12 times, about 10 s apart. |
//! | The API server rejects an event | It is logged and dropped. |
//! | A note is longer than 1,024 bytes, or a reason or action longer than 128 | It is truncated. |
//! | The object is cluster-scoped | The event goes into the namespace `default`. |
//!
//! The process needs `create` and `patch` on `events` in the group `events.k8s.io`. Every controller's generated role
//! includes them.

mod event;
mod recorder;
mod series;
mod sink;
#[cfg(test)]
mod tests;

pub use event::{Event, Reference};
pub use recorder::{Events, Recorder};
pub use sink::Sink;

use crate::client::Client;

/// Creates an event buffer, and returns its two ends: [`Events`] makes recorders, and the [`Sink`] sends what they
/// record. Nothing is sent until you call [`Sink::run`]. A manager does all of this for you.
pub fn channel(client: Client) -> (Events, Sink) {
    let (events, inbox) = recorder::buffer();
    (events, Sink::new(client, inbox))
}
