//! The reflector's states, and one method for each.

use std::{
    pin::{Pin, pin},
    time::Duration,
};

use futures_util::{StreamExt, future::select, stream::Peekable};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::{EventStream, ListRequest, ListWatch, MAX_LAG, Reflector, WatchRequest};
use crate::{
    client::Error,
    delta_fifo::Delta,
    object::{Entry, Object},
    wire::WatchEvent,
};

/// Spread, so that the watches of many clients do not all end together.
const WATCH_SECONDS: std::ops::RangeInclusive<u32> = 300..=600;
/// A watch that outlives its timeout by this much is on a dead connection.
const WATCH_SLACK: Duration = Duration::from_secs(5);
/// A watch that ends sooner, having said nothing, has failed.
const SHORT_WATCH: Duration = Duration::from_secs(1);
const DOWN_TOO_LONG: &str = "its watch has been down for too long";

enum State<K> {
    /// Get every object through a watch that begins by sending them.
    Stream,
    /// Get every object through a plain list.
    List { paged: bool },
    /// Open a watch after the version of a list.
    Watch,
    /// Open a watch where an earlier one ended, and check that the server has not gone back since.
    Resume,
    /// Pass on what an open watch sends.
    Read { watch: OpenWatch<K>, resumed: bool },
}

struct OpenWatch<K> {
    events: Peekable<EventStream<K>>,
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
                State::Watch => self.watch(false).await,
                State::Resume => self.resume().await,
                State::Read { watch, resumed } => self.read(watch, resumed).await,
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
            Err(error) => tracing::debug!(kind = self.intake.diagnostics.name(), %error, "no streaming list"),
        }
        State::List { paged: true }
    }

    /// Reads a streaming list up to its closing bookmark. `None` if that never comes.
    async fn gather(&mut self) -> Result<Option<State<K>>, Error> {
        self.intake.diagnostics.freshness().list_began();
        let mut watch = self.open(None).await?;
        let mut list: Vec<Entry<K>> = Vec::new();
        let mut progress = Instant::now();
        loop {
            let patience = progress.checked_add(self.settings.streaming_silence).unwrap_or(watch.deadline);
            let Ok(event) = timeout_at(patience.min(watch.deadline), watch.events.next()).await else {
                tracing::info!(
                    kind = self.intake.diagnostics.name(),
                    "a streaming list stalled: keeping to plain lists"
                );
                self.settings.streaming = false;
                return Ok(None);
            };
            match event.transpose()? {
                // Only this counts as progress: a server that mistook the request for a plain watch sends the rest too.
                Some(WatchEvent::Added(object)) => {
                    list.push(self.intake.admit_listed(object));
                    self.intake.diagnostics.heard();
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
                    let read = State::Read { watch: OpenWatch { heard: true, ..watch }, resumed: false };
                    return Ok(Some(self.accept(list, version, read)));
                }
                Some(WatchEvent::Error(status)) => return Err(Error::Api(status)),
                None => return Ok(None),
            }
        }
    }

    async fn list(&mut self, paged: bool) -> State<K> {
        self.intake.diagnostics.freshness().list_began();
        let mut list = Vec::new();
        let mut request = ListRequest { limit: paged.then_some(self.settings.page_size), continue_token: None };
        loop {
            let mut keep = |object| list.push(self.intake.admit_listed(object));
            let error = match self.source.list(request.clone(), &mut keep).await {
                Ok(page) if page.continue_token.as_ref().is_some_and(|token| !token.is_empty()) => {
                    self.intake.diagnostics.heard();
                    request.continue_token = page.continue_token;
                    continue;
                }
                // A watch from no version would start at an unknown point.
                Ok(page) if page.resource_version.is_empty() => Error::Malformed("the list has no version".into()),
                Ok(page) => return self.accept(list, page.resource_version, State::Watch),
                // The rejection offers a token to go on with, but those pages would be of another moment.
                Err(error) if error.is_expired() && paged && request.continue_token.is_some() => {
                    return State::List { paged: false };
                }
                Err(error) if self.means_absent(&error) => {
                    self.intake.kind_is_absent();
                    self.wait_for_kind().await;
                    return State::List { paged: true };
                }
                Err(error) => error,
            };
            drop(list);
            return self.back_off(&error, self.start_over()).await;
        }
    }

    fn means_absent(&self, error: &Error) -> bool {
        let is_forbidden = self.settings.optional_permission && error.code() == Some(403);
        self.settings.optional && (error.is_not_found() || is_forbidden)
    }

    /// Queues a complete list, and goes on to `next`.
    fn accept(&mut self, list: Vec<Entry<K>>, version: String, next: State<K>) -> State<K> {
        // This list shares each object whose version has not changed with the store, which may hold lost state.
        if !self.intake.restored && (self.notice_restore(&version) || self.notice_older_object(&list)) {
            return self.start_over();
        }
        self.pauses.end_outage();
        self.intake.replace(list, &version);
        self.version = version;
        next
    }

    async fn resume(&mut self) -> State<K> {
        let asked = Instant::now();
        let mut watch = match self.watch(true).await {
            State::Read { watch, .. } => watch,
            failed => return failed,
        };
        // A gateway can hold a request through a whole outage, so that none ever fails.
        if asked.elapsed() >= MAX_LAG {
            self.intake.diagnostics.freshness().mark_stale(DOWN_TOO_LONG);
            return self.start_over();
        }
        // A server that is behind our version accepts the watch and sends nothing, so only silence needs a check.
        if timeout(SHORT_WATCH, Pin::new(&mut watch.events).peek()).await.is_ok() {
            return State::Read { watch, resumed: true };
        }
        match self.unless_stale(self.source.version()).await {
            None => self.replace_watch(),
            Some(Ok(Some(present))) if self.notice_restore(&present) => self.start_over(),
            Some(Ok(_)) => State::Read { watch, resumed: true },
            Some(Err(error)) => self.watch_failed(&error, true).await,
        }
    }

    /// Whether the server is behind what it has already sent, as after etcd was restored from a snapshot.
    fn notice_restore(&mut self, present: &str) -> bool {
        let went_back = matches!((present.parse::<u64>(), self.version.parse()), (Ok(now), Ok(last)) if now < last);
        if went_back {
            self.intake.restored = true;
            let cause = format!("the server went back from version {} to {present}, as after a restore", self.version);
            self.intake.diagnostics.freshness().mark_stale(&cause);
        }
        went_back
    }

    /// Whether the list has an object at a lower version than the store does. That gives away a restore even if the
    /// server as a whole has passed our version again.
    fn notice_older_object(&mut self, list: &[Entry<K>]) -> bool {
        let store = self.intake.fifo.store();
        let went_back = |listed: &Entry<K>| {
            let Some(stored) = store.entry(&listed.key()) else { return false };
            let versions = listed.stamp().number().zip(stored.stamp().number());
            listed.stamp().uid == stored.stamp().uid && versions.is_some_and(|(listed, stored)| listed < stored)
        };
        self.intake.restored = !store.is_empty() && list.iter().any(went_back);
        if self.intake.restored {
            self.intake
                .diagnostics
                .freshness()
                .mark_stale("an object went back to an earlier version, as after a restore");
        }
        self.intake.restored
    }

    async fn watch(&mut self, resumed: bool) -> State<K> {
        match self.unless_stale(self.open(Some(self.version.clone()))).await {
            None => self.replace_watch(),
            Some(Ok(watch)) => State::Read { watch, resumed },
            Some(Err(error)) => self.watch_failed(&error, resumed).await,
        }
    }

    async fn read(&mut self, mut watch: OpenWatch<K>, resumed: bool) -> State<K> {
        let diagnostics = self.intake.diagnostics.clone();
        diagnostics.recovered();
        self.pauses.end_outage();
        let ended = {
            let (deadline, stale) = (pin!(sleep_until(watch.deadline)), pin!(diagnostics.freshness().list_wanted()));
            let mut events = (&mut watch.events).take_until(select(deadline, stale));
            loop {
                match events.next().await {
                    Some(Ok(WatchEvent::Error(status))) => break Err(Error::Api(status)),
                    Some(Ok(event)) => self.pass_on(event).await,
                    Some(Err(error)) => break Err(error),
                    None => break Ok(()),
                }
                watch.heard = true;
            }
        };
        drop(watch.events);
        let has_worked = watch.heard || watch.opened.elapsed() >= SHORT_WATCH;
        match ended {
            Ok(()) if diagnostics.freshness().wants_list() => self.replace_watch(),
            Ok(()) if has_worked => State::Resume,
            Err(error) if has_worked && error.is_transport() => State::Resume,
            Ok(()) => self.back_off(&Error::Transport("the watch ended at once".into()), self.start_over()).await,
            Err(error) => self.watch_failed(&error, resumed).await,
        }
    }

    async fn pass_on(&mut self, event: WatchEvent<K>) {
        self.intake.diagnostics.heard();
        let delta = match event {
            WatchEvent::Added(object) => Delta::Added(self.intake.admit(object)),
            WatchEvent::Modified(object) => Delta::Updated(self.intake.admit(object)),
            WatchEvent::Deleted(object) => Delta::Deleted(self.intake.admit(object)),
            WatchEvent::Bookmark(reached) | WatchEvent::InitialEventsEnd(reached) => {
                reached.clone_into(&mut self.version);
                return self.intake.fifo.bookmark(reached);
            }
            WatchEvent::Error(_) => return,
        };
        if let Some(reached) = delta.entry().stamp().version() {
            reached.clone_into(&mut self.version);
        }
        self.intake.fifo.push(delta).await;
    }

    /// Gives up on `request` as soon as the cache is found to be stale.
    async fn unless_stale<T>(&self, request: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.intake.diagnostics.freshness().list_wanted() => None,
            reply = request => Some(reply),
        }
    }

    /// For a stale cache, whose connection may be what has failed.
    fn replace_watch(&self) -> State<K> {
        self.source.reconnect();
        self.start_over()
    }

    async fn open(&self, resource_version: Option<String>) -> Result<OpenWatch<K>, Error> {
        let timeout_seconds = fastrand::u32(WATCH_SECONDS);
        let events = self.source.watch(WatchRequest { resource_version, timeout_seconds }).await?.peekable();
        self.intake.diagnostics.heard();
        let opened = Instant::now();
        let deadline = opened + Duration::from_secs(timeout_seconds.into()) + WATCH_SLACK;
        Ok(OpenWatch { events, opened, deadline, heard: false })
    }

    async fn watch_failed(&mut self, error: &Error, resumed: bool) -> State<K> {
        if self.means_absent(error) {
            self.pauses.back_off(error).await;
            return State::List { paged: true };
        }
        // Routine for a watch. A list names no version, so there the same answers are failures like any other.
        if error.is_expired() || error.is_version_too_large() {
            tracing::debug!(kind = self.intake.diagnostics.name(), %error, "the watch cannot resume: listing again");
            // If the version of a list has expired at once, that of the next list may too.
            if !(resumed && error.is_expired()) {
                self.pauses.back_off(error).await;
            }
            return self.start_over();
        }
        let next = if says_try_later(error) { State::Resume } else { self.start_over() };
        self.back_off(error, next).await
    }

    async fn back_off(&mut self, error: &Error, next: State<K>) -> State<K> {
        self.intake.diagnostics.failed(error, &self.settings.missing_kind_advice);
        self.wait_after(error).await;
        next
    }

    async fn wait_for_kind(&mut self) {
        self.pauses.end_outage();
        sleep(self.settings.missing_kind_interval).await;
    }

    async fn wait_after(&mut self, error: &Error) {
        if error.is_not_found() {
            return self.wait_for_kind().await;
        }
        self.pauses.wait(error, &self.source).await;
        // The server may have been restored meanwhile, and have passed our version again before we can ask.
        if self.pauses.outage() >= MAX_LAG && !self.version.is_empty() {
            self.intake.diagnostics.freshness().mark_stale(DOWN_TOO_LONG);
        }
    }
}

/// Whether the request never got a hearing, so that the same one may work later.
fn says_try_later(error: &Error) -> bool {
    matches!(error, Error::Connect(_) | Error::StrayNotFound(_)) || error.code() == Some(429)
}

fn forget<K: Object>(list: &mut Vec<Entry<K>>, entry: &Entry<K>) {
    let gone = entry.key();
    list.retain(|listed| listed.key() != gone);
}
