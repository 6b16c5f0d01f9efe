//! The events that one handler has yet to get. Past a limit they merge, so a stuck handler costs at most a few
//! events for each key.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::Event;
use crate::object::{Object, ObjectKey};

pub(super) struct Backlog<K> {
    limit: usize,
    /// Everything here is older than everything in `merged`.
    line: VecDeque<Event<K>>,
    merged: HashMap<ObjectKey, Vec<Event<K>>>,
    /// The keys of `merged`, in order of arrival.
    merged_order: VecDeque<ObjectKey>,
    len: usize,
    initial: usize,
}

impl<K: Object> Backlog<K> {
    pub(super) fn new(limit: usize) -> Self {
        let (line, merged, merged_order) = Default::default();
        Self { limit, line, merged, merged_order, len: 0, initial: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn has_initial(&self) -> bool {
        self.initial > 0
    }

    pub(super) fn push(&mut self, event: Event<K>) {
        self.initial += usize::from(event.is_initial());
        // The first list has one event for each key, so merging it would gain nothing.
        if self.merged.is_empty() && (self.line.len() < self.limit || event.is_initial()) {
            self.line.push_back(event);
            self.len += 1;
            return;
        }
        let events = self.merged.entry(event.key()).or_insert_with_key(|key| {
            self.merged_order.push_back(key.clone());
            Vec::with_capacity(1)
        });
        let initial = |events: &[Event<K>]| events.iter().filter(|event| event.is_initial()).count();
        self.len -= events.len();
        self.initial -= initial(events) + usize::from(event.is_initial());
        merge(events, event);
        self.len += events.len();
        self.initial += initial(events);
    }

    pub(super) fn pop(&mut self) -> Option<Event<K>> {
        if self.line.is_empty() {
            let Some(key) = self.merged_order.pop_front() else {
                self.release_memory();
                return None;
            };
            self.line.extend(self.merged.remove(&key).into_iter().flatten());
        }
        let event = self.line.pop_front()?;
        self.len -= 1;
        self.initial -= usize::from(event.is_initial());
        Some(event)
    }

    fn release_memory(&mut self) {
        self.line.shrink_to(1024);
        self.merged.shrink_to_fit();
        self.merged_order.shrink_to_fit();
    }
}

/// Keeps the oldest old state and the newest new one. A deletion survives, so a key has at most an update, a
/// deletion, and the add or deletion of its latest successor.
fn merge<K>(events: &mut Vec<Event<K>>, event: Event<K>) {
    match (events.last_mut(), event) {
        (
            Some(Event::Added { object: latest, .. } | Event::Updated { new: latest, .. }),
            Event::Updated { new, .. },
        ) => {
            *latest = new;
        }
        (Some(last @ Event::Added { .. }), deleted @ Event::Deleted { .. }) => *last = deleted,
        (_, event) => {
            if let [.., Event::Deleted { .. }, Event::Deleted { .. }] = events[..] {
                events.pop();
            }
            events.push(event);
        }
    }
}
