//! Random histories of a server whose watch breaks, run on the queue and on a model that keeps one flat log.

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*};

use super::*;
use crate::object::sample::seeded;

#[derive(Clone, Debug)]
enum Step {
    Write(u8),
    Delete(u8),
    Bookmark,
    /// The watch misses everything until the next list.
    Disconnect,
    List,
    Resync,
    Pop,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        6 => (0..4u8).prop_map(Step::Write),
        4 => (0..4u8).prop_map(Step::Delete),
        1 => Just(Step::Bookmark),
        2 => Just(Step::Disconnect),
        3 => Just(Step::List),
        1 => Just(Step::Resync),
        3 => Just(Step::Pop),
    ];
    vec(step, 0..60)
}

/// The version of each key.
type Objects = BTreeMap<u8, usize>;

#[derive(Default)]
struct Model {
    log: Vec<(&'static str, u8, usize)>,
    stored: Objects,
    /// The server, as of the last thing that reached the queue.
    heard: Objects,
    version: String,
}

impl Model {
    fn newest(&self, key: u8) -> Option<&'static str> {
        self.log.iter().rfind(|delta| delta.1 == key).map(|delta| delta.0)
    }

    /// One line per key, as [`Rig::pop`] gives them.
    fn pop(&mut self) -> Vec<String> {
        let mut lines = BTreeMap::<u8, Vec<String>>::new();
        for (name, key, version) in self.log.drain(..) {
            lines.entry(key).or_default().push(format!("{name} {key}@{version}"));
        }
        self.stored = self.heard.clone();
        sorted(lines.values().map(|deltas| deltas.join(", ")))
    }
}

fn run(steps: Vec<Step>) {
    let (rig, mut model) = (Rig::new(), Model::default());
    let (mut server, mut watching) = (Objects::new(), false);
    let (mut listed, mut synced) = (false, false);
    let at = |key: u8, version| entry(&key.to_string(), version);
    for (now, step) in steps.into_iter().chain([Step::List, Step::Pop]).enumerate() {
        let mut is_heard = watching;
        match step {
            Step::Write(key) => {
                let change = if server.insert(key, now).is_some() { Delta::Updated } else { Delta::Added };
                if watching {
                    let delta = change(at(key, now));
                    model.log.push((name_of(&delta), key, now));
                    rig.push(delta);
                }
            }
            Step::Delete(key) => {
                is_heard &= server.remove(&key).is_some();
                if is_heard {
                    model.log.push(("deleted", key, now));
                    rig.push(Delta::Deleted(at(key, now)));
                }
            }
            Step::Bookmark if watching => rig.fifo.bookmark(now.to_string()),
            Step::Bookmark | Step::Disconnect => (watching, is_heard) = (false, false),
            Step::List => {
                rig.fifo.replace(server.iter().map(|(&key, &version)| at(key, version)), now.to_string());
                model.log.extend(server.iter().map(|(&key, &version)| ("replaced", key, version)));
                let gone = model.heard.iter().filter(|(key, _)| !server.contains_key(key));
                model.log.extend(gone.map(|(&key, &version)| ("tombstone", key, version)));
                (watching, is_heard, listed) = (true, true, true);
            }
            Step::Resync => {
                rig.fifo.resync();
                for (&key, &version) in &model.stored {
                    if model.newest(key).is_none() {
                        model.log.push(("sync", key, version));
                    }
                }
                is_heard = false;
            }
            Step::Pop => {
                assert_eq!(sorted(rig.pop()), model.pop());
                assert_eq!(rig.stored(), sorted(model.heard.iter().map(|(key, version)| format!("{key}@{version}"))));
                assert_eq!(rig.version(), model.version);
                (synced, is_heard) = (listed, false);
            }
        }
        if is_heard {
            (model.heard, model.version) = (server.clone(), now.to_string());
        }
        assert_eq!((rig.fifo.len(), rig.fifo.has_synced()), (model.log.len(), synced));
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn store_always_equals_the_server_at_the_stores_version(steps in steps()) {
        run(steps);
    }
}
