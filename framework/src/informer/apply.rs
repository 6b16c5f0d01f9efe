//! From deltas, which say what the server sent, to events, which say what changed in the store.

use super::Event;
use crate::{
    delta_fifo::{Delta, Deltas},
    object::{Entry, Object, ObjectKey},
    store::Transaction,
};

pub(super) struct Changes<K> {
    /// For the handlers that are due a resync. A key's repeat comes before its other events.
    pub(super) repeats: Vec<Event<K>>,
    /// For every handler.
    pub(super) events: Vec<Event<K>>,
}

pub(super) fn apply<K: Object>(store: &mut Transaction<'_, K>, batch: Vec<Deltas<K>>, initial: bool) -> Changes<K> {
    let mut changes = Changes { repeats: Vec::new(), events: Vec::with_capacity(batch.len()) };
    if initial {
        store.reserve(batch.len());
    }
    for deltas in batch {
        let key = deltas.key().clone();
        for delta in deltas {
            let tombstone = matches!(delta, Delta::Tombstone(_));
            let events = &mut changes.events;
            match delta {
                Delta::Sync(entry) => changes.repeats.push(Event::Updated { old: entry.clone(), new: entry }),
                Delta::Replaced(new) if store.get(&key).is_some_and(|old| old.stamp().is_same(new.stamp())) => {}
                Delta::Replaced(new) => upsert(store, &key, new, initial, events),
                Delta::Added(new) | Delta::Updated(new) => upsert(store, &key, new, false, events),
                Delta::Deleted(last) | Delta::Tombstone(last) => {
                    // A final state that cannot be decoded says less about the object than the stored one does.
                    let known = |stored| if last.object().is_some() { last } else { stored };
                    events.extend(store.remove(&key).map(|stored| Event::Deleted { object: known(stored), tombstone }));
                }
            }
        }
    }
    changes
}

fn upsert<K: Object>(
    store: &mut Transaction<'_, K>,
    key: &ObjectKey,
    new: Entry<K>,
    initial: bool,
    events: &mut Vec<Event<K>>,
) {
    if let Some((new, old)) = new.object().zip(store.get(key).and_then(Entry::object))
        && K::uid(new) == K::uid(old)
    {
        K::reuse_from(new, old);
    }
    match store.upsert(key.clone(), new.clone()) {
        Some(old) if old.stamp().uid == new.stamp().uid => events.push(Event::Updated { old, new }),
        // Deleted and created again while we were not watching.
        Some(old) => {
            events.extend([Event::Deleted { object: old, tombstone: true }, Event::Added { object: new, initial }]);
        }
        None => events.push(Event::Added { object: new, initial }),
    }
}
