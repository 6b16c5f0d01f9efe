//! Objects for unit tests.

use k8s_openapi::api::core::v1::ConfigMap;
use kube_core::ObjectMeta;

use super::{Entry, Object, ObjectKey, Undecodable};

pub(crate) fn metadata(key: &str, version: impl ToString) -> ObjectMeta {
    let key = ObjectKey::from(key);
    ObjectMeta {
        namespace: key.namespace().map(String::from),
        name: Some(key.name().into()),
        uid: Some(format!("uid-{}", key.name())),
        resource_version: Some(version.to_string()),
        ..ObjectMeta::default()
    }
}

pub(crate) fn object(key: &str, version: impl ToString) -> ConfigMap {
    ConfigMap { metadata: metadata(key, version), ..ConfigMap::default() }
}

pub(crate) fn entry(key: &str, version: impl ToString) -> Entry<ConfigMap> {
    object(key, version).into()
}

pub(crate) fn undecodable(key: &str, version: impl ToString) -> Undecodable {
    Undecodable::new(metadata(key, version), "it is broken")
}

/// `key@version`, with `!` after an undecodable object.
pub(crate) fn show<K: Object>(entry: &Entry<K>) -> String {
    let version = entry.metadata().resource_version.as_deref().unwrap_or_default();
    format!("{}@{version}{}", entry.key(), if entry.object().is_some() { "" } else { "!" })
}

pub(crate) fn sorted<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    let mut items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    items.sort();
    items
}

pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
