use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::{describe, object};
use crate::{
    informer::{Event, backlog::Backlog},
    object::{Entry, ObjectKey},
};

const KEYS: usize = 4;

/// Makes the events that an informer could.
#[derive(Default)]
struct World {
    objects: BTreeMap<ObjectKey, Entry<ConfigMap>>,
    version: u64,
}

impl World {
    fn write(&mut self, key: &str, initial: bool) -> Event<ConfigMap> {
        self.version += 1;
        let mut new = object(key, self.version);
        let old = self.objects.get(&key.into()).cloned();
        new.metadata.uid = old.as_ref().map_or(Some(self.version.to_string()), |old| old.metadata().uid.clone());
        let new = Entry::from(new);
        self.objects.insert(key.into(), new.clone());
        match old {
            Some(old) => Event::Updated { old, new },
            None => Event::Added { object: new, initial },
        }
    }

    fn delete(&mut self, key: &str) -> Option<Event<ConfigMap>> {
        self.objects.remove(&key.into()).map(|object| Event::Deleted { object, tombstone: false })
    }

    fn resync(&self, key: &str) -> Option<Event<ConfigMap>> {
        self.objects.get(&key.into()).map(|entry| Event::Updated { old: entry.clone(), new: entry.clone() })
    }
}

/// A handler that mirrors the store, and checks that each event follows from what it has heard.
#[derive(Default)]
struct Mirror(BTreeMap<ObjectKey, Entry<ConfigMap>>);

impl Mirror {
    fn hear(&mut self, event: &Event<ConfigMap>) {
        let known = self.0.remove(&event.key());
        let known = known.as_ref().map(Entry::metadata);
        match event {
            Event::Added { .. } => assert_eq!(known, None, "a deletion was lost"),
            Event::Updated { old, new } => {
                assert_eq!(known, Some(old.metadata()));
                assert_eq!(old.metadata().uid, new.metadata().uid);
            }
            Event::Deleted { object, .. } => assert!(known.is_none_or(|known| known.uid == object.metadata().uid)),
        }
        self.0.extend(event.after().map(|entry| (event.key(), entry.clone())));
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn merging_backlog_stays_bounded_and_leaves_the_handler_with_the_final_state(
        limit in 0..6_usize,
        steps in prop::collection::vec((0..9_u8, 0..KEYS), 0..150),
    ) {
        let (mut world, mut mirror, mut backlog) = (World::default(), Mirror::default(), Backlog::new(limit));
        for (number, (step, key)) in steps.into_iter().enumerate() {
            let key = format!("dev/{key}");
            // With several namespaces, initial adds of one come between live events of another.
            let event = match step {
                0..4 => Some(world.write(&key, number < KEYS)),
                4..6 => world.delete(&key),
                6 => world.resync(&key),
                _ => {
                    backlog.pop().inspect(|event| mirror.hear(event));
                    None
                }
            };
            event.into_iter().for_each(|event| backlog.push(event));
            prop_assert!(backlog.len() <= limit + KEYS + 3 * KEYS);
        }

        let (len, had_initial) = (backlog.len(), backlog.has_initial());
        let rest: Vec<_> = std::iter::from_fn(|| backlog.pop()).collect();
        prop_assert_eq!((len, had_initial), (rest.len(), rest.iter().any(Event::is_initial)));
        prop_assert!(backlog.len() == 0 && !backlog.has_initial());
        rest.iter().for_each(|event| mirror.hear(event));
        prop_assert!(mirror.0.values().map(Entry::metadata).eq(world.objects.values().map(Entry::metadata)));
    }
}

#[test]
fn deletion_survives_merging_even_if_its_add_does_not() {
    let (mut world, mut backlog) = (World::default(), Backlog::new(0));
    backlog.push(world.write("dev/a", false));
    backlog.push(world.delete("dev/a").unwrap());
    backlog.push(world.write("dev/a", false));
    backlog.push(world.write("dev/a", false));
    let heard: Vec<_> = std::iter::from_fn(|| backlog.pop()).map(|event| describe(&event)).collect();
    assert_eq!(heard, ["delete dev/a 1", "add dev/a 3"]);
}
