//! The store, with its namespace index and one more.
//!
//! | Benchmark | Per key |
//! |---|---|
//! | `fill` | Its share of one write that fills an empty store. |
//! | `update` | A write of its own, which moves the object within the second index. |
//! | `get` | A lookup by key. |
//! | `in-namespace` | Its share of listing each namespace through the index. |

use std::hint::black_box;

use criterion::{BatchSize, Criterion};
use k8s_openapi::api::core::v1::ConfigMap;
use trimtab::ObjectKey;
use trimtab::store::Writer;

use crate::workload::{NAMESPACES, fill, for_each_size, namespace, objects};

fn empty_store() -> Writer<ConfigMap> {
    let writer = Writer::<ConfigMap>::new();
    writer.store().add_index("owner", |object| Vec::from_iter(object.metadata.generate_name.clone())).unwrap();
    writer
}

pub(crate) fn run(criterion: &mut Criterion) {
    for_each_size(criterion, "store", |group, keys| {
        let versions = [objects(keys, 0), objects(keys, 1)];
        group.bench_function("fill", |bencher| {
            bencher.iter_batched_ref(empty_store, |writer| fill(writer, keys, &versions[0]), BatchSize::PerIteration);
        });

        let writer = empty_store();
        let store = writer.store();
        // Equal keys in other allocations: comparing addresses must not be enough.
        fill(&writer, &keys.iter().map(|key| key.as_str().into()).collect::<Vec<ObjectKey>>(), &versions[1]);

        let mut turns = versions.iter().cycle();
        group.bench_function("update", |bencher| {
            bencher.iter(|| {
                for (key, object) in keys.iter().zip(turns.next().unwrap()) {
                    assert!(writer.write(|tx| tx.upsert(key.clone(), object.clone())).is_some());
                }
            });
        });

        group.bench_function("get", |bencher| {
            bencher.iter(|| keys.iter().for_each(|key| assert!(black_box(store.get(key)).unwrap().is_some())));
        });

        let namespaces: Vec<_> = (0..NAMESPACES).map(namespace).collect();
        group.bench_function("in-namespace", |bencher| {
            bencher.iter(|| {
                let found: usize = namespaces.iter().map(|name| black_box(store.in_namespace(name)).len()).sum();
                assert_eq!(found, keys.len());
            });
        });
    });
}
