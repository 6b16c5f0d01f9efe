//! The keys and objects that every benchmark works on.

use std::time::{Duration, Instant};

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};
use k8s_openapi::api::core::v1::ConfigMap;
use trimtab::store::Writer;
use trimtab::{Entry, ObjectKey};

pub(crate) type Group<'a> = BenchmarkGroup<'a, WallTime>;

/// The first fits the processor's caches, and the second does not.
const SIZES: [usize; 2] = [1_000, 100_000];

pub(crate) const NAMESPACES: usize = 100;

/// Runs `benchmarks` once per size, in a group named `subject/size`.
pub(crate) fn for_each_size(
    criterion: &mut Criterion,
    subject: &str,
    mut benchmarks: impl FnMut(&mut Group<'_>, &[ObjectKey]),
) {
    for size in SIZES {
        let key = |n| ObjectKey::namespaced(&namespace(n % NAMESPACES), &format!("object-{n}"));
        let mut group = criterion.benchmark_group(format!("{subject}/{size}"));
        group.throughput(Throughput::Elements(size as u64)).sampling_mode(SamplingMode::Flat);
        benchmarks(&mut group, &(0..size).map(key).collect::<Vec<_>>());
        group.finish();
    }
}

pub(crate) fn namespace(n: usize) -> String {
    format!("namespace-{n}")
}

/// A ConfigMap for each key. Its `generateName` holds one of 50 values for an index, which change with `version`.
pub(crate) fn objects(keys: &[ObjectKey], version: usize) -> Vec<Entry<ConfigMap>> {
    let object = |(n, key): (usize, &ObjectKey)| {
        let mut object = ConfigMap::default();
        object.metadata.namespace = key.namespace().map(str::to_owned);
        object.metadata.name = Some(key.name().to_owned());
        object.metadata.generate_name = Some(format!("owner-{}-", (n + version) % 50));
        object.metadata.resource_version = Some((version * keys.len() + n).to_string());
        object.into()
    };
    keys.iter().enumerate().map(object).collect()
}

/// Upserts `objects` in one write, as after a list.
pub(crate) fn fill(writer: &Writer<ConfigMap>, keys: &[ObjectKey], objects: &[Entry<ConfigMap>]) {
    writer.write(|tx| {
        for (key, object) in keys.iter().zip(objects) {
            tx.upsert(key.clone(), object.clone());
        }
    });
}

pub(crate) fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}
