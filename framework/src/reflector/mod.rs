//! Lists a kind and then watches it, and queues the changes in a [`DeltaFifo`].
//!
//! A reflector first tries a streaming list (*Stream*), and falls back to a paginated one (*List*). It then reads
//! events from a watch (*Read*). When the watch ends, it opens another from the last resourceVersion (*Resume*). It
//! lists again if that version has expired, or if the cache is *stale*, which means known to be behind the server.
//!
//! ```text
//!    +--> Stream --refused or silent--> List <--token expired: once more, unpaged
//!    |      |                             |
//!    |      | complete                    | complete
//!    |      v                             v
//!    |    Read <-------opened---------- Watch --429, no connection: back off--+
//!    |     | |                          |   ^                                 |
//!    |     | +--ended or broke--> Resume ---+ the server's version is not     |
//!    |     |                       | ^  |     behind ours                     |
//!    |     |                       | +--|-------------------------------------+
//!    +-----+-----------------------+----+--410, a stale cache, any other failure
//! ```
//!
//! A [`SharedInformer`](crate::informer::SharedInformer) has a reflector built in, so a controller never creates one.
//! To use one alone:
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::Pod;
//! use trimtab::{Scope, Typed, delta_fifo::DeltaFifo, reflector::{ApiSource, Reflector}, store::Writer};
//!
//! # async fn example(client: trimtab::client::Client) {
//! let writer = Writer::<Pod>::new();
//! let fifo = DeltaFifo::new(writer.store());
//! let source = ApiSource::new(&client, &Pod::api_kind(), Some("dev"), &Scope::all());
//! tokio::spawn(Reflector::new("pods", source, fifo.clone()).run(Default::default()));
//! fifo.pop(|batch| println!("{} pods changed", batch.keys.len())).await;
//! # }
//! ```

mod diagnostics;
mod freshness;
mod intake;
mod machine;
mod pause;
mod source;
#[cfg(test)]
mod tests;

use std::{fmt, sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use crate::{delta_fifo::DeltaFifo, object::Object};
pub use diagnostics::{Diagnostics, WatchError};
pub(crate) use freshness::{Freshness, MAX_LAG};
use intake::Intake;
pub(crate) use intake::Transform;
use pause::Pauses;
pub use source::{ApiSource, EventStream, ListRequest, ListWatch, WatchRequest};

/// How a reflector lists, and how it retries. Start from the default, and set the fields that you need.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// Whether to try a streaming list first, which takes less of the API server's memory. If the server rejects it, a
    /// paginated list is used. Default: true.
    pub streaming: bool,
    /// How long a streaming list may go without sending an object. After that, the reflector gives it up and uses only
    /// paginated lists from then on. Default: 10 s.
    pub streaming_silence: Duration,
    /// The number of objects in each page of a paginated list. Default: 500.
    pub page_size: u32,
    /// The maximum delay between retries of a failed list or watch. Default: 30 s.
    ///
    /// The delay starts at 0.8 s and doubles. While the server cannot be reached at all, the maximum is 4 s. Jitter
    /// then makes each delay up to twice as long. A longer `Retry-After` from the server is obeyed.
    pub max_backoff: Duration,
    /// Whether the kind may be absent from the cluster. If so, its absence is not an error, and is reported as an empty
    /// list with an empty resourceVersion. Default: false.
    ///
    /// [`Watch::optional`](crate::informer::Watch::optional) sets this.
    pub optional: bool,
    /// Whether a forbidden list (403) also counts as the absence of the kind. It has no effect unless `optional` is
    /// set. Default: false.
    ///
    /// [`Watch::if_permitted`](crate::informer::Watch::if_permitted) sets both.
    pub(crate) optional_permission: bool,
    /// The delay between checks for a kind that the server does not serve. Default: 10 s.
    pub missing_kind_interval: Duration,
    /// The advice that is added to the error when the server does not serve the kind, such as the command that installs
    /// it. Default: "Install its CustomResourceDefinition".
    pub missing_kind_advice: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            streaming: true,
            streaming_silence: Duration::from_secs(10),
            page_size: crate::client::PAGE_SIZE,
            max_backoff: Duration::from_secs(30),
            optional: false,
            optional_permission: false,
            missing_kind_interval: Duration::from_secs(10),
            missing_kind_advice: "Install its CustomResourceDefinition".into(),
        }
    }
}

/// Lists and watches the objects of one source, and queues the changes in a [`DeltaFifo`].
pub struct Reflector<K, S> {
    source: S,
    intake: Intake<K>,
    settings: Settings,
    pauses: Pauses,
    /// The last resourceVersion that was passed on. Empty before the first list.
    version: String,
}

impl<K: Object, S: ListWatch<K>> Reflector<K, S> {
    /// Creates a reflector with the default [`Settings`]. It sends no request until [`run`](Self::run) is called.
    ///
    /// `name` describes what is watched in logs and errors, such as `pods in dev`.
    pub fn new(name: impl Into<String>, source: S, fifo: DeltaFifo<K>) -> Self {
        let intake = Intake { fifo, transform: None, diagnostics: Diagnostics::new(name.into()), restored: false };
        let settings = Settings::default();
        Self { source, intake, pauses: Pauses::new(settings.max_backoff), settings, version: String::new() }
    }

    /// Replaces the default settings.
    #[must_use]
    pub fn settings(self, settings: Settings) -> Self {
        Self { pauses: Pauses::new(settings.max_backoff), settings, ..self }
    }

    /// Sets a function that edits each object before it is queued, in place of any earlier one.
    ///
    /// Changes to the name, namespace, UID or resourceVersion are undone. If the function panics, the object is queued
    /// as [`Undecodable`](crate::Undecodable).
    #[must_use]
    pub fn transform(self, transform: impl Fn(&mut K) + Send + Sync + 'static) -> Self {
        self.shared_transform(Some(Arc::new(transform)))
    }

    pub(crate) fn shared_transform(mut self, transform: Option<Transform<K>>) -> Self {
        self.intake.transform = transform;
        self
    }

    /// Returns a handle that reports the reflector's failures. Take it before [`run`](Self::run), which consumes the
    /// reflector.
    pub fn diagnostics(&self) -> Diagnostics {
        self.intake.diagnostics.clone()
    }

    /// Lists and watches until `stop` is cancelled, which interrupts any request or delay.
    ///
    /// It never returns because of an error. Errors are logged, reported through [`diagnostics`](Self::diagnostics), and retried
    /// with backoff.
    pub async fn run(mut self, stop: CancellationToken) {
        stop.run_until_cancelled(self.cycle()).await;
    }
}

impl<K, S> fmt::Debug for Reflector<K, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reflector").field(&self.intake.diagnostics.name()).finish()
    }
}
