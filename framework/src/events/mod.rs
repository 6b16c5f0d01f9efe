//! Kubernetes events (`events.k8s.io/v1`): what `kubectl describe` shows under an object.
//!
//! A [`Recorder`] puts events into a buffer, and never waits or fails. One [`Sink`] sends them. A manager runs the sink
//! and gives each controller a recorder; without a manager, it goes like this:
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
//! Events are for people, and may be lost. Whatever a program must know belongs in the object's status.
//!
//! | Case | What happens |
//! |---|---|
//! | An event differs from an earlier one in nothing but its note | It joins that one's *series*, which keeps the first note. The server hears of the second at once; of later ones every 30 minutes, and when the series closes after 6 idle minutes. |
//! | A controller starts more than 25 series of one type about one object | It gets one more every 5 minutes. The rest are dropped. |
//! | 1,000 events wait to be sent | New ones are dropped, with a warning in the log. |
//! | The server cannot be reached | The event is tried 12 times, about 10 s apart. |
//! | The server refuses an event | It is logged and dropped. |
//! | A note is longer than 1,024 bytes, or a reason or action longer than 128 | It is cut. |
//! | The object is cluster-scoped | The event goes into the namespace `default`. |
//!
//! The process needs `create` and `patch` on `events` in the group `events.k8s.io`.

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

/// Makes the two ends of one buffer of events. Nothing is sent until the sink [runs](Sink::run).
pub fn channel(client: Client) -> (Events, Sink) {
    let (events, inbox) = recorder::buffer();
    (events, Sink::new(client, inbox))
}
