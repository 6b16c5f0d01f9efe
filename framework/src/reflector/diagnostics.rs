use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Freshness;
use crate::client;

/// The live status of a reflector, from [`Reflector::diagnostics`](super::Reflector::diagnostics). Clones share it.
#[derive(Clone, Debug)]
pub struct Diagnostics(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    name: String,
    failure: Mutex<Option<WatchError>>,
    lists: AtomicU64,
    decode_failures: AtomicU64,
    heard: Mutex<Instant>,
    freshness: Freshness,
}

impl Diagnostics {
    pub(super) fn new(name: String) -> Self {
        let [lists, decode_failures] = Default::default();
        let heard = Mutex::new(Instant::now());
        let freshness = Freshness::new(name.clone());
        Self(Arc::new(Shared { name, failure: Mutex::default(), lists, decode_failures, heard, freshness }))
    }

    /// Returns the latest failure to list or watch. Returns `None` if there has been none, if a watch has opened since,
    /// or if an optional kind has been found absent since.
    pub fn last_error(&self) -> Option<WatchError> {
        self.0.failure.lock().clone()
    }

    /// Returns the number of lists that have completed. Each one after the first is a relist, as after a watch that
    /// could not be resumed.
    pub fn lists(&self) -> u64 {
        self.0.lists.load(Relaxed)
    }

    /// How many times an object could not be decoded.
    pub(crate) fn decode_failures(&self) -> u64 {
        self.0.decode_failures.load(Relaxed)
    }

    /// How long ago the server last sent a page, opened a watch or sent an event, or said that it lacks an optional
    /// kind. Before any of that, the reflector's age.
    pub(crate) fn silence(&self) -> Duration {
        self.0.heard.lock().elapsed()
    }

    pub(crate) fn freshness(&self) -> &Freshness {
        &self.0.freshness
    }

    pub(super) fn heard(&self) {
        *self.0.heard.lock() = Instant::now();
    }

    pub(super) fn name(&self) -> &str {
        &self.0.name
    }

    pub(super) fn listed(&self) {
        self.0.lists.fetch_add(1, Relaxed);
    }

    pub(super) fn failed_to_decode(&self) {
        self.0.decode_failures.fetch_add(1, Relaxed);
    }

    /// Logs a failure once, however often it repeats.
    pub(super) fn failed(&self, error: &client::Error, missing_kind_advice: &str) {
        let advice = if error.lacks_permission() {
            Some("Grant this account `list` and `watch` on it with a role and a binding")
        } else if error.is_not_found() {
            Some(missing_kind_advice)
        } else {
            error.advice()
        };
        let failure = WatchError { name: self.name().into(), error: error.clone(), advice: advice.map(String::from) };
        let message = failure.to_string();
        let previous = self.0.failure.lock().replace(failure);
        if previous.is_some_and(|previous| previous.to_string() == message) {
            tracing::debug!("{message}");
        } else {
            tracing::warn!("{message}");
        }
    }

    /// For a kind that the server is allowed to lack.
    pub(super) fn absent(&self) {
        *self.0.failure.lock() = None;
        self.heard();
    }

    pub(super) fn recovered(&self) {
        if self.0.failure.lock().take().is_some() {
            tracing::info!("watching {}", self.name());
        }
    }
}

/// A failed list or watch. Its `Display` names what was watched and the cause, and suggests a fix if one is known.
#[derive(Clone, Debug)]
pub struct WatchError {
    name: String,
    error: client::Error,
    advice: Option<String>,
}

impl WatchError {
    /// Returns the error of the request that failed.
    pub fn error(&self) -> &client::Error {
        &self.error
    }
}

impl fmt::Display for WatchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.error.is_not_found() {
            true => write!(f, "cannot watch {}: the API server does not have this kind", self.name)?,
            false => write!(f, "cannot watch {}: {}", self.name, self.error)?,
        }
        self.advice.iter().try_for_each(|advice| write!(f, ". {advice}"))
    }
}

impl std::error::Error for WatchError {}
