use std::{
    fmt,
    future::{pending, ready},
    pin::Pin,
};

use futures_util::Stream;
use parking_lot::Mutex;

use crate::{
    client::{Client, Collection, Error},
    object::{Kind, Object, Scope},
    wire::{Decoded, Page, WatchEvent},
};

/// The stream of events from one watch. It ends when the server ends the watch, and dropping it closes the watch.
pub type EventStream<K> = Pin<Box<dyn Stream<Item = Result<WatchEvent<K>, Error>> + Send>>;

/// A request for one page of a list. It has no resourceVersion, because every list must be a consistent read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListRequest {
    /// The maximum number of objects in the page, or `None` for all objects in one page.
    pub limit: Option<u32>,
    /// The continue token of the previous page, or `None` for the first page.
    pub continue_token: Option<String>,
}

/// A request to open a watch, with bookmarks enabled.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WatchRequest {
    /// The resourceVersion after which events are wanted.
    ///
    /// `None` asks for a streaming list: a [`WatchEvent::Added`] for every object, then
    /// [`WatchEvent::InitialEventsEnd`], and then the changes that follow.
    pub resource_version: Option<String>,
    /// The number of seconds after which the server should end the watch.
    pub timeout_seconds: u32,
}

/// The source of a reflector's objects, like client-go's `ListerWatcher`.
///
/// [`ApiSource`] reads from the API server. Implement this trait yourself to feed an informer in a test.
pub trait ListWatch<K>: Send + Sync + 'static {
    /// Fetches one page of a list, calls `each` with every object in it, and returns the page's metadata.
    ///
    /// The last page must have a resourceVersion, or the reflector treats the list as failed.
    ///
    /// # Errors
    /// If the page cannot be fetched. The reflector then discards all pages of that list, and starts again.
    fn list(
        &self,
        request: ListRequest,
        each: &mut (dyn FnMut(Decoded<K>) + Send),
    ) -> impl Future<Output = Result<Page, Error>> + Send;

    /// Opens a watch, and returns its events.
    ///
    /// # Errors
    /// If the watch cannot be opened. A source without streaming lists should return an error, such as a 400, for a
    /// request without a resourceVersion. The reflector then calls [`list`](Self::list).
    fn watch(&self, request: WatchRequest) -> impl Future<Output = Result<EventStream<K>, Error>> + Send;

    /// Returns the server's current resourceVersion, or `None` if it is unknown. Default: `None`.
    ///
    /// The reflector calls this when a resumed watch sends nothing. A server that was restored from a backup accepts a
    /// watch from a version that it has not reached, and stays silent. If the result is lower than the last version
    /// that the reflector saw, it lists again.
    fn version(&self) -> impl Future<Output = Result<Option<String>, Error>> + Send {
        ready(Ok(None))
    }

    /// Makes later requests use a new connection. The reflector calls this when its watch has fallen behind. Default:
    /// does nothing.
    fn reconnect(&self) {}

    /// Completes when there is a sign that the server can be reached again, which cuts short the backoff after a failed
    /// connection. Default: never completes.
    fn reachable(&self) -> impl Future<Output = ()> + Send {
        pending()
    }
}

/// A [`ListWatch`] that reads from the API server.
///
/// It opens its own connection, so that a paused watch cannot delay other requests. The exception is a client from
/// [`Client::from_kube`], whose connections are shared.
pub struct ApiSource(Mutex<Collection>);

impl ApiSource {
    /// Creates a source of the objects of `kind` in `namespace`, or in all namespaces if that is `None`.
    ///
    /// Only the label and field selectors of `scope` are used. Its namespaces are ignored.
    pub fn new(client: &Client, kind: &Kind, namespace: Option<&str>, scope: &Scope) -> Self {
        Self(Collection::new(client.dedicated(), kind, namespace, scope).into())
    }

    /// Sets whether objects keep their `metadata.managedFields`. Default: false.
    #[must_use]
    pub(crate) fn keep_managed_fields(self, keep: bool) -> Self {
        Self(self.collection().keep_managed_fields(keep).into())
    }

    fn collection(&self) -> Collection {
        self.0.lock().clone()
    }
}

impl<K: Object> ListWatch<K> for ApiSource {
    async fn list(&self, request: ListRequest, each: &mut (dyn FnMut(Decoded<K>) + Send)) -> Result<Page, Error> {
        self.collection().page(request.limit, request.continue_token, each).await
    }

    async fn watch(&self, request: WatchRequest) -> Result<EventStream<K>, Error> {
        Ok(Box::pin(self.collection().watch(request.resource_version.as_deref(), request.timeout_seconds).await?))
    }

    async fn version(&self) -> Result<Option<String>, Error> {
        self.collection().version().await.map(Some)
    }

    fn reconnect(&self) {
        let mut collection = self.0.lock();
        *collection = collection.reconnected();
    }

    async fn reachable(&self) {
        self.collection().client().next_answer().await;
    }
}

impl fmt::Debug for ApiSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiSource").finish_non_exhaustive()
    }
}
