mod model;
mod rules;

use futures_util::FutureExt;
use k8s_openapi::api::core::v1::ConfigMap;

use super::*;
use crate::{
    object::sample::{entry, show, sorted},
    store::Writer,
};

/// A queue and the store that it feeds.
struct Rig {
    fifo: DeltaFifo<ConfigMap>,
    writer: Writer<ConfigMap>,
}

impl Rig {
    fn new() -> Self {
        let writer = Writer::new();
        Self { fifo: DeltaFifo::new(writer.store()), writer }
    }

    /// Synced, with these keys stored at version 1.
    fn holding(keys: &[&str]) -> Self {
        let rig = Self::new();
        rig.fifo.replace(keys.iter().map(|key| entry(key, 1)), "1");
        rig.pop();
        rig
    }

    fn push(&self, delta: Delta<ConfigMap>) {
        self.fifo.push(delta).now_or_never().expect("the queue has room");
    }

    /// Applies what is queued, and describes it in one line per key.
    fn pop(&self) -> Vec<String> {
        self.fifo.pop(|batch| self.apply(batch)).now_or_never().unwrap_or_default()
    }

    fn apply(&self, batch: Batch<ConfigMap>) -> Vec<String> {
        self.writer.write(|store| {
            if let Some(version) = batch.resource_version {
                store.set_resource_version(version);
            }
            let mut apply = |delta: Delta<ConfigMap>| {
                let entry = delta.entry();
                match delta {
                    Delta::Sync(_) => None,
                    Delta::Deleted(_) | Delta::Tombstone(_) => store.remove(&entry.key()),
                    _ => store.upsert(entry.key(), entry.clone()),
                };
                format!("{} {}", name_of(&delta), show(entry))
            };
            batch.keys.into_iter().map(|deltas| Vec::from_iter(deltas.into_iter().map(&mut apply)).join(", ")).collect()
        })
    }

    fn stored(&self) -> Vec<String> {
        sorted(self.writer.store().entries().iter().map(show))
    }

    fn version(&self) -> String {
        self.writer.store().resource_version().unwrap_or_default()
    }
}

fn name_of(delta: &Delta<ConfigMap>) -> &'static str {
    match delta {
        Delta::Added(_) => "added",
        Delta::Updated(_) => "updated",
        Delta::Deleted(_) => "deleted",
        Delta::Replaced(_) => "replaced",
        Delta::Tombstone(_) => "tombstone",
        Delta::Sync(_) => "sync",
    }
}
