//! The reflector's states, and one method for each.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{EventStream, ListRequest, ListWatch, Reflector, WatchRequest};
use crate::{
    client::Error,
    delta_fifo::Delta,
    object::{Entry, Object, version_in},
    wire::WatchEvent,
};

/// Spread, so that the watches of many clients do not all end together.
const WATCH_SECONDS: std::ops::RangeInclusive<u32> = 300..=600;
/// A watch that outlives its timeout by this much is on a dead connection.
const WATCH_SLACK: Duration = Duration::from_secs(5);
/// A watch that ends sooner, having said nothing, has failed.
const SHORT_WATCH: Duration = Duration::from_secs(1);
/// One absurd `Retry-After` must not freeze the cache for good.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

enum State<K> {
    /// Get every object through a watch that begins by sending them.
    Stream,
    /// Get every object through a plain list.
    List { paged: bool },
    /// Open a watch after this version.
    Watch { version: String },
    /// Pass on what an open watch sends after this version.
    Read { watch: OpenWatch<K>, version: String },
}

struct OpenWatch<K> {
    events: EventStream<K>,
    opened: Instant,
    deadline: Instant,
    heard: bool,
}

impl<K: Object, S: ListWatch<K>> Reflector<K, S> {
    pub(super) async fn cycle(&mut self) {
        let mut state = self.start_over();
        loop {
            state = match state {
                State::Stream => self.stream().await,
                State::List { paged } => self.list(paged).await,
                State::Watch { version } => self.watch(version).await,
                State::Read { watch, version } => self.read(watch, version).await,
            };
        }
    }

    fn start_over(&self) -> State<K> {
        if self.settings.streaming { State::Stream } else { State::List { paged: true } }
    }

    async fn stream(&mut self) -> State<K> {
        match self.gather().await {
            Ok(Some(read)) => return read,
            Ok(None) => {}
            Err(error) if says_try_later(&error) => return self.back_off(&error, State::Stream).await,
            // Many servers refuse streaming lists. If the fault is a real one, the plain list will report it.
            Err(error) => tracing::debug!(kind = self.intake.health.name(), %error, "no streaming list"),
        }
        State::List { paged: true }
    }

    /// Reads a streaming list up to its closing bookmark. `None` if that never comes.
    async fn gather(&mut self) -> Result<Option<State<K>>, Error> {
        let mut watch = self.open(None).await?;
        let mut list: Vec<Entry<K>> = Vec::new();
        let mut progress = Instant::now();
        loop {
            let patience = progress.checked_add(self.settings.streaming_silence).unwrap_or(watch.deadline);
            let Ok(event) = timeout_at(patience.min(watch.deadline), watch.events.next()).await else {
                tracing::info!(kind = self.intake.health.name(), "a streaming list stalled: keeping to plain lists");
                self.settings.streaming = false;
                return Ok(None);
            };
            match event.transpose()? {
                // Only this counts as progress: a server that mistook the request for a plain watch sends the rest too.
                Some(WatchEvent::Added(object)) => {
                    list.push(self.intake.admit_listed(object));
                    self.intake.health.heard();
                    progress = Instant::now();
                }
                Some(WatchEvent::Modified(object)) => {
                    let entry = self.intake.admit_listed(object);
                    forget(&mut list, &entry);
                    list.push(entry);
                }
                Some(WatchEvent::Deleted(object)) => forget(&mut list, &self.intake.admit(object)),
                Some(WatchEvent::Bookmark(_)) => {}
                Some(WatchEvent::InitialEventsEnd(version)) => {
                    self.intake.replace(list, &version);
                    return Ok(Some(State::Read { watch: OpenWatch { heard: true, ..watch }, version }));
                }
                Some(WatchEvent::Error(status)) => return Err(Error::Api(status)),
                None => return Ok(None),
            }
        }
    }

    async fn list(&mut self, paged: bool) -> State<K> {
        let mut list = Vec::new();
        let mut request = ListRequest { limit: paged.then_some(self.settings.page_size), continue_token: None };
        loop {
            let mut keep = |object| list.push(self.intake.admit_listed(object));
            let error = match self.source.list(request.clone(), &mut keep).await {
                Ok(page) if page.continue_token.as_ref().is_some_and(|token| !token.is_empty()) => {
                    self.intake.health.heard();
                    request.continue_token = page.continue_token;
                    continue;
                }
                // A watch from no version would start at an unknown point.
                Ok(page) if page.resource_version.is_empty() => Error::Malformed("the list has no version".into()),
                Ok(page) => {
                    self.intake.replace(list, &page.resource_version);
                    return State::Watch { version: page.resource_version };
                }
                // The refusal offers a token to go on with, but those pages would be of another moment.
                Err(error) if error.is_expired() && paged && request.continue_token.is_some() => {
                    return State::List { paged: false };
                }
                Err(error) if error.is_not_found() && self.settings.optional => {
                    self.intake.kind_is_absent();
                    self.wait_after(&error).await;
                    return self.start_over();
                }
                Err(error) => error,
            };
            drop(list);
            return self.back_off(&error, self.start_over()).await;
        }
    }

    async fn watch(&mut self, version: String) -> State<K> {
        match self.open(Some(version.clone())).await {
            Ok(watch) => State::Read { watch, version },
            Err(error) => self.watch_failed(&error, version).await,
        }
    }

    async fn read(&mut self, mut watch: OpenWatch<K>, mut version: String) -> State<K> {
        self.intake.health.recovered();
        let deadline = sleep_until(watch.deadline);
        let ended = {
            let mut events = std::pin::pin!((&mut watch.events).take_until(deadline));
            loop {
                match events.next().await {
                    Some(Ok(WatchEvent::Error(status))) => break Err(Error::Api(status)),
                    Some(Ok(event)) => self.pass_on(event, &mut version).await,
                    Some(Err(error)) => break Err(error),
                    None => break Ok(()),
                }
                watch.heard = true;
            }
        };
        drop(watch.events);
        let has_worked = watch.heard || watch.opened.elapsed() >= SHORT_WATCH;
        match ended {
            Ok(()) if has_worked => State::Watch { version },
            Err(error) if has_worked && error.is_transport() => State::Watch { version },
            Ok(()) => self.back_off(&Error::Transport("the watch ended at once".into()), self.start_over()).await,
            Err(error) => self.watch_failed(&error, version).await,
        }
    }

    async fn pass_on(&self, event: WatchEvent<K>, version: &mut String) {
        self.intake.health.heard();
        let delta = match event {
            WatchEvent::Added(object) => Delta::Added(self.intake.admit(object)),
            WatchEvent::Modified(object) => Delta::Updated(self.intake.admit(object)),
            WatchEvent::Deleted(object) => Delta::Deleted(self.intake.admit(object)),
            WatchEvent::Bookmark(reached) | WatchEvent::InitialEventsEnd(reached) => {
                reached.clone_into(version);
                return self.intake.fifo.bookmark(reached);
            }
            WatchEvent::Error(_) => return,
        };
        if let Some(reached) = version_in(delta.entry().metadata()) {
            reached.clone_into(version);
        }
        self.intake.fifo.push(delta).await;
    }

    async fn open(&self, resource_version: Option<String>) -> Result<OpenWatch<K>, Error> {
        let timeout_seconds = fastrand::u32(WATCH_SECONDS);
        let events = self.source.watch(WatchRequest { resource_version, timeout_seconds }).await?;
        self.intake.health.heard();
        let opened = Instant::now();
        let deadline = opened + Duration::from_secs(timeout_seconds.into()) + WATCH_SLACK;
        Ok(OpenWatch { events, opened, deadline, heard: false })
    }

    async fn watch_failed(&mut self, error: &Error, version: String) -> State<K> {
        if error.is_not_found() && self.settings.optional {
            sleep(self.backoff.next_delay()).await;
            return State::List { paged: true };
        }
        // Routine for a watch. A list names no version, so there the same answers are failures like any other.
        if error.is_expired() || error.is_version_too_large() {
            tracing::debug!(kind = self.intake.health.name(), %error, "the watch cannot resume: listing again");
            self.wait_after(error).await;
            return self.start_over();
        }
        let next = if says_try_later(error) { State::Watch { version } } else { self.start_over() };
        self.back_off(error, next).await
    }

    async fn back_off(&mut self, error: &Error, next: State<K>) -> State<K> {
        self.intake.health.failed(error, &self.settings.missing_kind_advice);
        self.wait_after(error).await;
        next
    }

    async fn wait_after(&mut self, error: &Error) {
        let delay = if error.is_not_found() { self.settings.missing_kind_interval } else { self.backoff.next_delay() };
        sleep(delay.max(error.retry_after().unwrap_or_default().min(MAX_RETRY_AFTER))).await;
    }
}

/// Whether the request never got a hearing, so that the same one may work later.
fn says_try_later(error: &Error) -> bool {
    matches!(error, Error::Connect(_)) || error.code() == Some(429)
}

fn forget<K: Object>(list: &mut Vec<Entry<K>>, entry: &Entry<K>) {
    let gone = entry.metadata();
    list.retain(|listed| (&listed.metadata().name, &listed.metadata().namespace) != (&gone.name, &gone.namespace));
}
