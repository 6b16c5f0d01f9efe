//! Caches a custom resource with its spec already validated.
//!
//! If a spec does not fit the resource's Rust type, the whole object cannot be decoded, and the reconciler sees only
//! its metadata. A [`Checked`] resource decodes whatever its spec is, so the controller can still read the status and
//! report which field is wrong. The spec is validated once for each generation, and not in every reconcile.
//!
//! ```
//! # use k8s_openapi::api::core::v1::ConfigMap as Backup;
//! use kube_core::ObjectMeta;
//! use trimtab::checked::{Check, Checked};
//! use trimtab::validation::{FieldError, Syntax, decode};
//!
//! #[derive(serde::Deserialize)]
//! struct BackupSpec {
//!     bucket: String,
//! }
//!
//! /// All that the controller needs of a Backup's spec.
//! struct BackupRule {
//!     bucket: Result<String, FieldError>,
//! }
//!
//! impl Check for BackupRule {
//!     type Of = Backup;
//!     type Status = serde_json::Value;
//!
//!     fn check(_: &str, _: &ObjectMeta, spec: Result<&str, FieldError>) -> Self {
//!         let spec = spec.and_then(|json| decode::<BackupSpec>("spec", json));
//!         let valid = |spec: BackupSpec| Syntax::DnsLabel.check("spec.bucket", &spec.bucket).map(|()| spec.bucket);
//!         Self { bucket: spec.and_then(valid) }
//!     }
//! }
//!
//! // In an operator: `manager.informer::<Checked<BackupRule>>()`.
//! let backup: Checked<BackupRule> = serde_json::from_str(r#"{"metadata": {}, "spec": {"bucket": 7}}"#)?;
//! assert_eq!(backup.bucket.as_ref().unwrap_err().path(), "spec.bucket");
//! # Ok::<(), serde_json::Error>(())
//! ```

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use kube_core::ObjectMeta;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::object::{Entry, Object};
use crate::validation::FieldError;

/// The annotation in which `kubectl apply` stores the manifest that it applied. It can reveal a mistake that the stored
/// spec does not, such as a label without a value, which the API server drops.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The validated form of a spec, which [`Checked`] caches.
///
/// It usually holds a `Result` with the valid spec or the error. It can also hold fields that the controller needs even
/// if the spec is invalid, such as a deletion policy.
pub trait Check: Send + Sync + 'static {
    /// The custom resource's own type. Use `Self` if the kind is known only at run time.
    type Of;
    /// The type of the resource's status.
    type Status: DeserializeOwned + Send + Sync;

    /// Validates a spec. `kind` is the object's `kind` field, and `spec` is the spec as JSON, or `{}` if there is none.
    /// If the object as a whole could not be decoded, `spec` is that error and `kind` is empty.
    ///
    /// The result is cached until the generation or the [`LAST_APPLIED`] annotation changes. So from `metadata`, use
    /// only the name, the namespace and that annotation. A change of a label, for example, does not cause another
    /// check.
    fn check(kind: &str, metadata: &ObjectMeta, spec: Result<&str, FieldError>) -> Self;
}

/// A cached resource that dereferences to its validated spec, `S`. The spec is checked on first use, and the result is
/// shared by later versions of the object that have the same generation.
#[derive(Deserialize)]
#[serde(from = "Stored", bound = "")]
pub struct Checked<S: Check> {
    kind: String,
    metadata: ObjectMeta,
    /// The resource's status. It is `None` if there is none, or if the stored status does not fit its type.
    pub status: Option<S::Status>,
    /// The spec's JSON, until it has been checked.
    unchecked: Mutex<Option<Box<RawValue>>>,
    checked: OnceLock<Arc<S>>,
}

#[derive(Deserialize)]
struct Stored {
    #[serde(default)]
    kind: String,
    metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl<S: Check> From<Stored> for Checked<S> {
    fn from(Stored { kind, metadata, spec, status }: Stored) -> Self {
        let status = status.and_then(|status| serde_json::from_str(status.get()).ok());
        Self { kind, metadata, status, unchecked: Mutex::new(spec), checked: OnceLock::new() }
    }
}

impl<S: Check> Checked<S> {
    /// Returns the resource in a cache entry.
    ///
    /// If the object could not be decoded at all, for example because of its metadata, the result has no status and its
    /// spec is what [`Check::check`] makes of the error. It can then be reported and deleted like any other invalid
    /// resource.
    pub fn of(entry: &Entry<Self>) -> Arc<Self> {
        match entry {
            Entry::Object(resource) => Arc::clone(resource),
            Entry::Undecodable(undecodable) => {
                let metadata = undecodable.metadata().clone();
                let spec = S::check("", &metadata, Err(FieldError::new("metadata", undecodable.reason())));
                Arc::new(Self {
                    kind: String::new(),
                    metadata,
                    status: None,
                    unchecked: Mutex::new(None),
                    checked: Arc::new(spec).into(),
                })
            }
        }
    }

    /// Returns whether both are versions of the same generation of an object, from the same informer.
    ///
    /// Unlike comparing `metadata.generation`, a result of `true` proves that the specs are equal even after etcd was
    /// restored from a backup.
    pub fn has_same_spec(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.spec(), other.spec())
    }

    fn spec(&self) -> &Arc<S> {
        self.checked.get_or_init(|| {
            let mut json = self.unchecked.lock();
            let spec = S::check(&self.kind, &self.metadata, Ok(json.as_deref().map_or("{}", RawValue::get)));
            *json = None;
            Arc::new(spec)
        })
    }
}

impl<S: Check> Deref for Checked<S> {
    type Target = S;

    fn deref(&self) -> &S {
        self.spec()
    }
}

impl<S: Check> Object for Checked<S> {
    type Of = S::Of;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }

    fn reuse_from(&self, previous: &Self) {
        let is_same_spec = self.metadata.generation.is_some()
            && self.generation() == previous.generation()
            && self.annotation(LAST_APPLIED) == previous.annotation(LAST_APPLIED);
        if let Some(spec) = previous.checked.get().filter(|_| is_same_spec) {
            let _ = self.checked.set(Arc::clone(spec));
            *self.unchecked.lock() = None;
        }
    }
}

impl<S: Check> fmt::Debug for Checked<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checked").field("key", &self.key()).field("generation", &self.generation()).finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Undecodable;
    use crate::validation::decode;

    struct Number(Result<u32, FieldError>);

    impl Check for Number {
        type Of = Self;
        type Status = u32;

        fn check(_: &str, _: &ObjectMeta, spec: Result<&str, FieldError>) -> Self {
            Self(spec.and_then(|json| decode("spec", json)))
        }
    }

    fn resource(generation: i64, spec: u32) -> Checked<Number> {
        let object = json!({"metadata": {"generation": generation}, "spec": spec, "status": "not a number"});
        serde_json::from_str(&object.to_string()).unwrap()
    }

    #[test]
    fn spec_is_checked_once_for_each_generation() {
        let (first, same, edited) = (resource(1, 10), resource(1, 10), resource(2, 20));
        assert_eq!((&first.0, first.status), (&Ok(10), None));
        same.reuse_from(&first);
        edited.reuse_from(&same);
        assert!(first.has_same_spec(&same) && !first.has_same_spec(&resource(1, 10)));
        assert_eq!(edited.0, Ok(20));
    }

    #[test]
    fn spec_is_checked_again_when_another_file_is_applied() {
        let (first, mut reapplied) = (resource(1, 10), resource(1, 10));
        reapplied.metadata.annotations = Some([(LAST_APPLIED.to_owned(), "{}".to_owned())].into());
        assert_eq!(first.0, Ok(10));
        reapplied.reuse_from(&first);
        assert!(!reapplied.has_same_spec(&first));
    }

    #[test]
    fn undecodable_resource_counts_as_invalid() {
        let resource = Checked::<Number>::of(&Entry::Undecodable(Undecodable::new(Default::default(), "too deep")));
        assert_eq!(resource.0, Err(FieldError::new("metadata", "too deep")));
    }
}
