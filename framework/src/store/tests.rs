use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use k8s_openapi::api::core::v1::ConfigMap;
use proptest::{collection::vec, prelude::*};

use super::*;
use crate::object::sample::{entry, object, seeded, show, sorted, undecodable};

/// An object that [`tags`] finds under each letter of `letters`.
fn tagged(key: &str, letters: &str) -> ConfigMap {
    ConfigMap { data: Some([("tags".into(), letters.into())].into()), ..object(key, 1) }
}

fn tags(object: &ConfigMap) -> Vec<String> {
    object.data.iter().flat_map(|data| data["tags"].chars()).map(String::from).collect()
}

fn put(writer: &Writer<ConfigMap>, entry: impl Into<Entry<ConfigMap>>) -> Option<String> {
    let entry = entry.into();
    writer.write(|store| store.upsert(entry.key(), entry)).as_ref().map(show)
}

fn keys(objects: Vec<Arc<ConfigMap>>) -> Vec<String> {
    sorted(objects.iter().map(|object| object.key()))
}

fn indexed() -> (Writer<ConfigMap>, Index<ConfigMap>) {
    let writer = Writer::new();
    let index = writer.store().add_index("tags", tags).unwrap();
    (writer, index)
}

#[test]
fn upsert_adds_or_replaces_and_returns_the_old_object() {
    let writer = Writer::new();
    assert_eq!(put(&writer, entry("dev/a", 1)), None);
    assert_eq!(put(&writer, entry("dev/a", 2)).unwrap(), "dev/a@1");
    assert_eq!(sorted(writer.store().entries().iter().map(show)), ["dev/a@2"]);
}

#[test]
fn removing_an_absent_key_does_nothing() {
    let writer = Writer::new();
    put(&writer, entry("dev/a", 1));
    assert!(writer.write(|store| store.remove(&"qat/a".into())).is_none());
    assert_eq!(sorted(writer.store().keys()), ["dev/a"]);
}

#[test]
fn no_reader_sees_half_a_write() {
    let (writer, index) = indexed();
    let fill = |round: u32| {
        writer.write(|store| {
            for name in 0..8 {
                store.remove(&ObjectKey::cluster(&format!("{name}-{}", round - 1)));
                let object = tagged(&format!("{name}-{round}"), "x");
                store.upsert(object.key(), object.into());
            }
        });
    };
    fill(1);
    let store = writer.store();
    std::thread::scope(|threads| {
        let writing = threads.spawn(|| (2..1000).for_each(fill));
        while !writing.is_finished() {
            for objects in [store.list(), index.objects("x")] {
                let rounds = BTreeSet::from_iter(objects.iter().map(|object| &object.name()[2..]));
                assert_eq!((objects.len(), rounds.len()), (8, 1));
            }
        }
    });
}

#[test]
fn update_moves_an_object_between_values_and_leaves_no_empty_one() {
    let (writer, index) = indexed();
    put(&writer, tagged("a", "xy"));
    put(&writer, tagged("a", "yz"));
    assert_eq!(sorted(index.values()), ["y", "z"]);
    writer.write(|store| store.remove(&"a".into()));
    assert!(index.values().is_empty());
}

#[test]
fn related_objects_come_once_each() {
    let (writer, index) = indexed();
    for (key, letters) in [("a", "xy"), ("b", "y"), ("c", "z")] {
        put(&writer, tagged(key, letters));
    }
    assert_eq!(keys(index.related(&tagged("unstored", "xyy"))), ["a", "b"]);
}

#[test]
fn unknown_value_is_empty_and_unknown_index_is_an_error() {
    let (writer, index) = indexed();
    assert!(index.objects("x").is_empty() && index.keys("x").is_empty() && !index.contains("x"));
    assert_eq!(writer.store().index("colour").unwrap_err(), Error::UnknownIndex("colour".into()));
}

#[test]
fn index_name_is_taken_once() {
    let (writer, _) = indexed();
    for name in ["tags", NAMESPACE_INDEX] {
        assert_eq!(writer.store().add_index(name, tags).unwrap_err(), Error::DuplicateIndex(name.into()));
    }
}

#[test]
fn index_added_later_covers_what_is_stored() {
    let writer = Writer::new();
    put(&writer, tagged("a", "x"));
    writer.store().add_index("tags", tags).unwrap();
    assert_eq!(sorted(writer.store().index("tags").unwrap().keys("x")), ["a"]);
}

#[test]
fn index_whose_values_drift_never_gives_another_object() {
    let (writer, calls) = (Writer::new(), std::sync::atomic::AtomicUsize::new(0));
    let drifting = move |_: &ConfigMap| vec![calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed).to_string()];
    let index = writer.store().add_index("drifting", drifting).unwrap();
    put(&writer, entry("dev/a", 1));
    assert_eq!(keys(index.objects("0")), ["dev/a"]);
    writer.write(|store| store.remove(&"dev/a".into()));
    put(&writer, entry("dev/b", 2));
    assert!(index.objects("0").is_empty() && index.keys("0").is_empty());
}

#[test]
fn panic_in_an_index_leaves_the_store_as_it_was() {
    let (writer, index) = indexed();
    let store = writer.store();
    let picky = |object: &ConfigMap| tags(object).into_iter().inspect(|tag| assert_ne!(tag, "!")).collect();
    let picky = store.add_index("picky", picky).unwrap();
    put(&writer, tagged("dev/a", "x"));
    put(&writer, Entry::Undecodable(undecodable("dev/b", 1)));
    for key in ["dev/a", "dev/b", "dev/c"] {
        assert!(catch_unwind(AssertUnwindSafe(|| put(&writer, tagged(key, "y!")))).is_err());
    }
    assert_eq!(sorted(store.keys()), ["dev/a", "dev/b"]);
    assert_eq!(keys(store.in_namespace("dev")), ["dev/a"]);
    assert_eq!(store.undecodable().len(), 1);
    assert_eq!([index.values(), picky.values()], [["x"], ["x"]]);

    put(&writer, tagged("dev/a", "z"));
    assert_eq!([index.values(), picky.values()], [["z"], ["z"]]);
}

#[test]
fn lookup_tells_found_absent_and_undecodable_apart() {
    let writer = Writer::new();
    let store = writer.store();
    let key = "dev/a".into();
    assert!(store.get(&key).unwrap().is_none());
    put(&writer, entry("dev/a", 1));
    assert!(store.get(&key).unwrap().is_some());
    put(&writer, Entry::Undecodable(undecodable("dev/a", 2)));
    assert_eq!(store.get(&key).unwrap_err().key(), key);
    assert!(store.contains(&key) && store.list().is_empty());
}

#[test]
fn object_that_was_read_is_shared_and_outlives_later_writes() {
    let writer = Writer::new();
    put(&writer, entry("a", 1));
    let read = || writer.store().get(&"a".into()).unwrap().unwrap();
    let held = read();
    assert!(Arc::ptr_eq(&held, &read()));
    put(&writer, entry("a", 2));
    assert_eq!((held.resource_version(), read().resource_version()), ("1", "2"));
}

#[test]
fn freshness_of_a_key_is_that_of_its_own_watch() {
    let writer = Writer::<ConfigMap>::new();
    let of = |key: &str| writer.store().resource_version_for(&key.into());
    assert_eq!(of("dev/a"), None);
    writer.write(|store| store.set_resource_version("9"));
    assert_eq!(of("dev/a").unwrap(), "9");
    writer.write(|store| store.set_namespace_version("dev", "4"));
    assert_eq!((of("dev/a"), of("qat/a")), (Some("4".into()), None));
}

#[derive(Clone, Debug)]
enum Change {
    Put(String),
    Break,
    Remove,
}

fn changes() -> impl Strategy<Value = Vec<(String, Change)>> {
    let change =
        prop_oneof![3 => "[xyz]{0,3}".prop_map(Change::Put), 1 => Just(Change::Break), 2 => Just(Change::Remove)];
    vec(("(dev/|qat/|)[ab]", change), 0..40)
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn indexes_agree_with_a_scan(changes in changes(), index_at in 0..20usize) {
        let writer = Writer::new();
        let store = writer.store();
        // The tags of each key; `None` if it is undecodable.
        let mut model = BTreeMap::<String, Option<String>>::new();
        for (step, (key, change)) in changes.into_iter().enumerate() {
            if step == index_at {
                store.add_index("tags", tags).unwrap();
            }
            let (old, modelled) = match change {
                Change::Put(letters) => (put(&writer, tagged(&key, &letters)), model.insert(key, Some(letters))),
                Change::Break => (put(&writer, Entry::Undecodable(undecodable(&key, 1))), model.insert(key, None)),
                Change::Remove => (writer.write(|store| store.remove(&(*key).into())).as_ref().map(show), model.remove(&key)),
            };
            prop_assert_eq!(old.is_some(), modelled.is_some());
            let scan = |test: &dyn Fn(&str, Option<&str>) -> bool| {
                sorted(model.iter().filter(|(key, letters)| test(key, letters.as_deref())).map(|(key, _)| key))
            };
            prop_assert_eq!(sorted(store.keys()), scan(&|_, _| true));
            let broken = scan(&|_, letters| letters.is_none());
            prop_assert_eq!(store.undecodable_len(), broken.len());
            prop_assert_eq!(sorted(store.undecodable().iter().map(Undecodable::key)), broken);
            prop_assert_eq!(keys(store.in_namespace("dev")), scan(&|key, tags| key.starts_with("dev/") && tags.is_some()));
            let Ok(index) = store.index("tags") else { continue };
            let values = BTreeSet::from_iter(model.values().flatten().flat_map(|letters| letters.chars()));
            prop_assert_eq!(sorted(index.values()), sorted(values));
            for value in ["x", "y", "z"] {
                let expected = scan(&|_, letters| letters.is_some_and(|letters| letters.contains(value)));
                prop_assert_eq!(index.count(value), expected.len());
                prop_assert_eq!(&sorted(index.keys(value)), &expected);
                prop_assert_eq!(keys(index.objects(value)), expected);
            }
        }
    }
}
