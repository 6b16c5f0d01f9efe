//! Finds out whether a cache is behind the server, and waits until it is not.
//!
//! An informer cannot tell a quiet kind from a watch that lags or has gone silent. So a second, brief watch from the
//! store's version asks what has happened since. That costs only the changes, where a list would cost every object.

use std::{pin::pin, time::Duration};

use futures_util::{StreamExt, future::join_all};
use tokio::time::sleep;

use super::AnyInformer;
use crate::{
    client::{Client, Collection, Error},
    object::{Metadata, ObjectKey, Undecodable},
    wire::WatchEvent,
};

/// A server sends the changes that it already has as soon as the watch opens.
const LISTEN: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_millis(500);

/// Returns once the store shows what the server had at the call, or if that cannot be known. It has no time limit.
pub(crate) async fn catch_up(client: &Client, informer: &dyn AnyInformer) {
    let lanes = informer.scope().request_namespaces(informer.kind()).into_iter().map(async |namespace| {
        let collection = Collection::new(client.clone(), informer.kind(), namespace.as_deref(), informer.scope());
        let inside = ObjectKey::new(namespace.as_deref(), "any");
        let reached = || informer.resource_version_for(&inside)?.parse::<u64>().ok();
        while let Some(version) = reached() {
            match last_change(&collection, version).await {
                Ok(last) => {
                    while reached().is_some_and(|reached| reached < last) {
                        sleep(POLL).await;
                    }
                    return;
                }
                // Waiting mends neither.
                Err(error) if matches!(error.code(), Some(403 | 404)) => return,
                // After a 410 the informer lists again, which gives a version that can be asked about.
                Err(_) => sleep(RETRY).await,
            }
        }
    });
    join_all(lanes).await;
}

/// The version of the latest change after `version`, or else `version` itself.
async fn last_change(collection: &Collection, mut version: u64) -> Result<u64, Error> {
    let events = collection.watch::<Metadata>(Some(&version.to_string()), 10).await?;
    let mut events = pin!(events.take_until(sleep(LISTEN)));
    while let Some(event) = events.next().await {
        match event? {
            WatchEvent::Added(object) | WatchEvent::Modified(object) | WatchEvent::Deleted(object) => {
                let metadata = object.as_ref().map_or_else(Undecodable::metadata, |object| &object.metadata);
                version = metadata.resource_version.as_ref().and_then(|text| text.parse().ok()).unwrap_or(version);
            }
            WatchEvent::Error(status) => return Err(Error::Api(status)),
            // The informer's own watch gets other bookmarks.
            WatchEvent::Bookmark(_) | WatchEvent::InitialEventsEnd(_) => {}
        }
    }
    Ok(version)
}
