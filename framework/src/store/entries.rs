//! The store's objects, found by key or by slot.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slab::Slab;

use crate::object::{Entry, ObjectKey};

/// Where an object lives while it is stored. Indexes hold these, so each key is kept once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    at: u32,
    /// Tells apart the objects that have lived there. An index whose values did not depend on the object alone may keep
    /// a slot for too long, and must not find a stranger in it.
    serial: u32,
}

struct Stored<K> {
    key: ObjectKey,
    entry: Entry<K>,
    serial: u32,
}

pub(crate) struct Entries<K> {
    stored: Slab<Stored<K>>,
    places: HashTable<u32>,
    hasher: RandomState,
    serial: u32,
}

impl<K> Entries<K> {
    pub(super) fn new() -> Self {
        Self { stored: Slab::new(), places: HashTable::new(), hasher: RandomState::default(), serial: 0 }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.stored.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&ObjectKey, &Entry<K>)> {
        self.occupied().map(|(_, stored)| (&stored.key, &stored.entry))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &Entry<K>> {
        self.iter().map(|(_, entry)| entry)
    }

    pub(super) fn len(&self) -> usize {
        self.stored.len()
    }

    pub(super) fn by_slot(&self) -> impl Iterator<Item = (Slot, &Entry<K>)> {
        self.occupied().map(|(at, stored)| (Slot { at, serial: stored.serial }, &stored.entry))
    }

    pub(super) fn get(&self, key: &ObjectKey) -> Option<&Entry<K>> {
        self.find(self.hasher.hash_one(key), key).map(|at| &self.stored[at as usize].entry)
    }

    pub(super) fn at(&self, slot: Slot) -> Option<(&ObjectKey, &Entry<K>)> {
        let stored = self.stored.get(slot.at as usize).filter(|stored| stored.serial == slot.serial)?;
        Some((&stored.key, &stored.entry))
    }

    pub(super) fn reserve(&mut self, more: usize) {
        self.stored.reserve(more);
        self.places.reserve(more, |&at| self.hasher.hash_one(&self.stored[at as usize].key));
    }

    /// Returns the key's slot, and what was in it.
    pub(super) fn insert(&mut self, key: ObjectKey, entry: Entry<K>) -> (Slot, Option<Entry<K>>) {
        let hash = self.hasher.hash_one(&key);
        if let Some(at) = self.find(hash, &key) {
            let stored = &mut self.stored[at as usize];
            return (Slot { at, serial: stored.serial }, Some(std::mem::replace(&mut stored.entry, entry)));
        }
        self.serial = self.serial.wrapping_add(1);
        let at = self.stored.insert(Stored { key, entry, serial: self.serial });
        let at = u32::try_from(at).expect("a store holds fewer than 2^32 objects");
        self.places.insert_unique(hash, at, |&at| self.hasher.hash_one(&self.stored[at as usize].key));
        (Slot { at, serial: self.serial }, None)
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) -> Option<(Slot, Entry<K>)> {
        let found = self.places.find_entry(self.hasher.hash_one(key), |&at| self.stored[at as usize].key == *key);
        let (at, _) = found.ok()?.remove();
        let Stored { entry, serial, .. } = self.stored.remove(at as usize);
        Some((Slot { at, serial }, entry))
    }

    /// Goes through `places`, which skips a gap in one byte. The slab would visit every slot that was ever in use.
    fn occupied(&self) -> impl Iterator<Item = (u32, &Stored<K>)> {
        self.places.iter().map(|&at| (at, &self.stored[at as usize]))
    }

    fn find(&self, hash: u64, key: &ObjectKey) -> Option<u32> {
        self.places.find(hash, |&at| self.stored[at as usize].key == *key).copied()
    }
}
