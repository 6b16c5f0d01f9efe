//! Finds out whether a cache is behind the server, and waits until it is not.
//!
//! An informer cannot tell a quiet kind from a watch that lags or has gone silent. So a second, brief watch from the
//! store's version asks what has happened since. That costs only the changes, where a list would cost every object.

use std::{pin::pin, time::Duration};

use futures_util::{StreamExt, future::join_all};
use tokio::time::{Instant, sleep, timeout_at};

use super::AnyInformer;
use crate::{
    client::{Client, Collection, Error},
    object::{Metadata, ObjectKey, Undecodable, same_state},
    wire::WatchEvent,
};

/// A server sends the changes that it already has as soon as the watch opens.
const LISTEN: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_millis(500);

/// Returns once the store shows the changes that the server tells of. It has no time limit.
pub(crate) async fn catch_up(client: &Client, informer: &dyn AnyInformer) {
    let lanes = informer.scope().request_namespaces(informer.kind()).into_iter().map(async |namespace| {
        let collection = Collection::new(client.clone(), informer.kind(), namespace.as_deref(), informer.scope());
        let inside = ObjectKey::new(namespace.as_deref(), "any");
        let reached = || informer.resource_version_for(&inside)?.parse::<u64>().ok();
        while let Some(version) = reached() {
            let wanted = match last_change(&collection, version).await {
                // The store may be right all the same, if its kind is quiet. If not, any step forward is worth a look.
                Err(error) if error.is_expired() => match equals_a_list(client, informer).await {
                    Ok(true) => return,
                    Ok(false) => Ok((version + 1, false)),
                    Err(error) => Err(error),
                },
                last => last.map(|last| (last, true)),
            };
            match wanted {
                Ok((wanted, is_enough)) => {
                    while reached().is_some_and(|reached| reached < wanted) {
                        sleep(POLL).await;
                    }
                    if is_enough {
                        return;
                    }
                }
                Err(error) if error.is_not_found() => return,
                Err(_) => sleep(RETRY).await,
            }
        }
    });
    join_all(lanes).await;
}

/// The version of the latest change after `version`, or else `version` itself.
async fn last_change(collection: &Collection, mut version: u64) -> Result<u64, Error> {
    let mut events = pin!(collection.watch::<Metadata>(Some(&version.to_string()), 10).await?);
    let end = Instant::now() + LISTEN;
    while let Ok(event) = timeout_at(end, events.next()).await {
        match event.ok_or_else(|| Error::Transport("the watch ended at once".into()))?? {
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

async fn equals_a_list(client: &Client, informer: &dyn AnyInformer) -> Result<bool, Error> {
    let list = client.api_of::<Metadata>(informer.kind().clone()).list(informer.scope()).await?;
    let is_held = |it: &crate::Entry<Metadata>| informer.holds(&it.key(), &|held| same_state(held, it.metadata()));
    Ok(list.len() == informer.stats().objects && list.iter().all(is_held))
}
