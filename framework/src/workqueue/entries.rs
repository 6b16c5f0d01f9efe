//! What the queue knows of each key, found by the key or by its slot.

use std::borrow::Borrow;
use std::hint::black_box;
use std::ops::{Index, IndexMut};

use hashbrown::{HashTable, hash_table};

use super::Slot;

/// Half of a key's hash, which is enough to find it, and lets the table grow without a look at any entry.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Digest(u32);

impl Digest {
    #[inline]
    pub(super) fn new(hash: u64) -> Self {
        Self(hash as u32)
    }

    /// The table reads both ends of a hash.
    #[inline]
    fn widened(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e37_79b9_0000_0001)
    }
}

pub(super) struct Entry<C> {
    digest: Digest,
    pub(super) next_run: Option<Run<C>>,
    pub(super) held: bool,
    pub(super) failures: u32,
}

/// What all the adds since a key was last taken amount to.
pub(super) struct Run<C> {
    pub(super) cause: C,
    pub(super) priority: i32,
    /// False while the run waits for a timer.
    pub(super) dirty: bool,
}

/// A key has a slot only while it has a run ahead, is held, or has failures.
pub(super) struct Entries<K, C> {
    /// By slot. That of a free slot is idle.
    entries: Vec<Entry<C>>,
    /// By slot. They stand apart so that the entries, which every step reads, are close together.
    keys: Vec<Option<K>>,
    free: Vec<u32>,
    table: HashTable<(Digest, u32)>,
}

impl<K, C> Entries<K, C> {
    pub(super) fn new() -> Self {
        Self { entries: Vec::new(), keys: Vec::new(), free: Vec::new(), table: HashTable::new() }
    }

    /// One past the highest slot.
    pub(super) fn end(&self) -> Slot {
        self.keys.len()
    }

    /// The key in a slot, unless that is free.
    #[inline]
    pub(super) fn key(&self, slot: Slot) -> Option<&K> {
        self.keys.get(slot)?.as_ref()
    }

    #[inline]
    pub(super) fn find(&self, digest: Digest, key: &K) -> Option<Slot>
    where
        K: Eq,
    {
        let is_it = |&(other, slot): &(Digest, u32)| other == digest && self.key(slot as Slot) == Some(key);
        self.table.find(digest.widened(), is_it).map(|&(_, slot)| slot as Slot)
    }

    /// The key's slot. A key that had none gets one, with an idle entry.
    #[inline]
    pub(super) fn find_or_insert<Q: Borrow<K>>(&mut self, digest: Digest, key: Q, own: impl FnOnce(Q) -> K) -> Slot
    where
        K: Eq,
    {
        let is_it =
            |&(other, slot): &(Digest, u32)| other == digest && self.keys[slot as Slot].as_ref() == Some(key.borrow());
        let place = match self.table.entry(digest.widened(), is_it, |(digest, _)| digest.widened()) {
            hash_table::Entry::Occupied(found) => return found.get().1 as Slot,
            hash_table::Entry::Vacant(place) => place,
        };
        let slot = self.free.pop().unwrap_or_else(|| {
            self.entries.push(Entry { digest, next_run: None, held: false, failures: 0 });
            self.keys.push(None);
            u32::try_from(self.keys.len() - 1).expect("a queue holds fewer than 2^32 keys")
        });
        self.keys[slot as Slot].get_or_insert_with(|| own(key));
        self.entries[slot as Slot].digest = digest;
        place.insert((digest, slot));
        slot as Slot
    }

    #[inline]
    pub(super) fn remove_if_idle(&mut self, slot: Slot) {
        let Entry { digest, next_run: None, held: false, failures: 0 } = self.entries[slot] else { return };
        if let Ok(found) = self.table.find_entry(digest.widened(), |&(_, other)| other as Slot == slot) {
            found.remove();
            self.free.push(slot as u32);
            self.keys[slot].take();
        }
    }

    /// Reads what handing out these slots will read. Keys that waited long have left the processor's cache. In these
    /// tight loops it fetches many at once, where the workers would wait for each in turn.
    pub(super) fn preload(&self, slots: impl Iterator<Item = Slot> + Clone) {
        for slot in slots.clone() {
            // A key may end in the cache line in which the next begins.
            black_box((self[slot].digest, self.key(slot).is_some(), self.key(slot + 1).is_some()));
        }
        for slot in slots {
            black_box(self.table.find(self[slot].digest.widened(), |&(_, other)| other as Slot == slot));
        }
    }

    /// How many keys have a slot.
    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        assert_eq!(self.keys.iter().flatten().count(), self.table.len());
        assert_eq!(self.end() - self.free.len(), self.table.len());
        self.table.len()
    }
}

impl<K, C> Index<Slot> for Entries<K, C> {
    type Output = Entry<C>;

    #[inline]
    fn index(&self, slot: Slot) -> &Entry<C> {
        &self.entries[slot]
    }
}

impl<K, C> IndexMut<Slot> for Entries<K, C> {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut Entry<C> {
        &mut self.entries[slot]
    }
}
