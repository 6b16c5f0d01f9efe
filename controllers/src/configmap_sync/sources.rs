//! The content of sources: read once per version, however many targets and syncs need it, and freed with its last user.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::OnceCell;
use trimtab::client::{self, Api};
use trimtab::{Object, ObjectKey};

use super::copy::Source;
use super::view::ConfigMapMeta;

/// One version of a source, as the cache saw it.
pub(super) struct Version {
    pub key: ObjectKey,
    seen: (String, String),
    content: OnceCell<Option<Source>>,
}

impl Version {
    /// The source at this version or a later one. `None` if it has been deleted since.
    pub(super) async fn read(&self, api: &Api<ConfigMap>) -> Result<Option<&Source>, client::Error> {
        let read = async || Ok(api.get(&self.key).await?.map(Source::new));
        self.content.get_or_try_init(read).await.map(Option::as_ref)
    }
}

#[derive(Default)]
pub(super) struct Versions {
    latest: HashMap<ObjectKey, Weak<Version>>,
    live_at_last_sweep: usize,
}

impl Versions {
    /// While a version is held, asking for it again gives the same `Arc`.
    pub(super) fn of(&mut self, source: &ConfigMapMeta) -> Arc<Version> {
        let (key, seen) = (source.key(), (source.uid().to_owned(), source.resource_version().to_owned()));
        if let Some(version) = self.latest.get(&key).and_then(Weak::upgrade).filter(|it| it.seen == seen) {
            return version;
        }
        if self.latest.len() > 2 * self.live_at_last_sweep {
            self.latest.retain(|_, version| version.strong_count() > 0);
            self.live_at_last_sweep = self.latest.len();
        }
        let version = Arc::new(Version { key: key.clone(), seen, content: OnceCell::new() });
        self.latest.insert(key, Arc::downgrade(&version));
        version
    }
}
