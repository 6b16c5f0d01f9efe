//! The types that can be cached, and the keys, kinds and scopes that identify objects.
//!
//! All `k8s-openapi` types and all derived custom resources already implement [`Object`], as does any other `Resource`
//! that is `Clone` and can be deserialized. To use less memory, cache a *view* instead: a struct of your own with only
//! the fields that you read. The other fields are skipped during decoding.
//!
//! ```
//! use k8s_openapi::api::core::v1::Pod;
//! use kube_core::ObjectMeta;
//! use trimtab::{Object, Typed};
//!
//! #[derive(serde::Deserialize)]
//! struct PodPhase {
//!     metadata: ObjectMeta,
//!     #[serde(default)]
//!     status: Status,
//! }
//!
//! #[derive(Default, serde::Deserialize)]
//! struct Status {
//!     phase: Option<String>,
//! }
//!
//! impl Object for PodPhase {
//!     type Of = Pod;
//!
//!     fn metadata(&self) -> &ObjectMeta {
//!         &self.metadata
//!     }
//!
//!     fn metadata_mut(&mut self) -> &mut ObjectMeta {
//!         &mut self.metadata
//!     }
//! }
//!
//! assert_eq!(PodPhase::api_kind().plural(), "pods");
//! ```
//!
//! # Protobuf
//!
//! Built-in kinds are listed and watched as protobuf, which takes much less CPU than JSON on both the client and the
//! server. This is automatic for whole types and for views, and the decoded object is the same. JSON is used wherever
//! protobuf could lose a field:
//!
//! - for a custom resource, unless only its [`Metadata`] is read;
//! - for a type that names a field which is newer than this crate;
//! - for a type that keeps fields without naming them, as with `#[serde(flatten)]`, or with a `serde_json::Value` in
//!   place of a struct;
//! - for a watch that keeps `managedFields`.
//!
//! Requests for a single object always use JSON. There is one visible difference: a few empty lists, such as the
//! `rules` of an empty Role, are `null` in JSON and absent in protobuf. In a view, declare such a field as an `Option`,
//! which accepts both.

mod entry;
mod key;
mod kind;
mod metadata;
#[cfg(test)]
pub(crate) mod sample;
mod scope;
mod stamp;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use kube_core::{ObjectMeta, Resource};
use serde::de::DeserializeOwned;

use crate::protobuf::{Protobuf, Schema};
pub use entry::{Entry, Undecodable};
pub use key::ObjectKey;
pub use kind::{Kind, Typed};
pub use metadata::{Metadata, identity};
pub use scope::Scope;
pub(crate) use stamp::Stamp;

static EMPTY: BTreeMap<String, String> = BTreeMap::new();

/// A type that the framework can decode and cache: a whole Kubernetes object, or a view with only some of its fields.
///
/// Whole types implement it automatically. For a view, define `Of`, `metadata` and `metadata_mut`, as the
/// [module's documentation](self) shows.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a Kubernetes object",
    note = "if this is an `Arc` from a cache, pass `&*object` in place of `&object`"
)]
pub trait Object: DeserializeOwned + Send + Sync + 'static {
    /// The whole type that this type is a view of, such as `Pod`. For a whole type it is `Self`.
    ///
    /// It determines the [kind](Typed::api_kind). If the kind has no Rust type, use `DynamicObject`, and pass the
    /// [`Kind`] to [`Watch::of`](crate::informer::Watch::of).
    type Of;

    /// Whether the type is no view, and so takes more memory than its bytes do.
    #[doc(hidden)]
    const IS_WHOLE: bool = false;

    /// Whether the type is [`Packed`](crate::Packed).
    #[doc(hidden)]
    const IS_PACKED: bool = false;

    /// Returns the object's metadata.
    fn metadata(&self) -> &ObjectMeta;

    /// Returns the object's metadata for editing. This changes only the value in memory.
    fn metadata_mut(&mut self) -> &mut ObjectMeta;

    /// Returns whether the type reads nothing but the metadata. If so, gets, lists and watches ask the API server for
    /// `PartialObjectMetadata`. Default: false.
    fn metadata_only() -> bool {
        false
    }

    /// Only [`Packed`](crate::Packed) overrides this. With `None`, the type is listed and watched as JSON.
    #[doc(hidden)]
    fn from_protobuf(schema: Schema) -> Option<Protobuf<Self>> {
        schema.fits::<Self>().then(|| Protobuf::deserializing(schema))
    }

    /// Releases unused capacity, such as that of a `Vec` that grew during decoding.
    ///
    /// It is called once for each object that a list or a watch decodes from JSON. For a view, the default does
    /// nothing.
    #[doc(hidden)]
    fn shrink(&mut self) {}

    /// A hook that an informer calls when `self` is about to replace `previous` in its cache. Both have the same UID.
    /// The default does nothing.
    ///
    /// A view that stores a computed value, such as a hash in a `OnceLock`, can copy it from `previous` if the inputs
    /// have not changed. The hook runs under the store's lock, so it must not read the store.
    #[doc(hidden)]
    fn reuse_from(&self, _previous: &Self) {}

    /// Returns the object's namespace and name as a key.
    fn key(&self) -> ObjectKey {
        ObjectKey::new(self.namespace(), self.name())
    }

    /// Returns `metadata.name`, or an empty string if it is unset, as before an object with `generateName` is created.
    fn name(&self) -> &str {
        self.metadata().name.as_deref().unwrap_or_default()
    }

    /// Returns `metadata.namespace`, or `None` if it is unset or empty, as for a cluster-scoped object.
    fn namespace(&self) -> Option<&str> {
        self.metadata().namespace.as_deref().filter(|namespace| !namespace.is_empty())
    }

    /// Returns `metadata.uid`, which distinguishes this object from an earlier one with the same name. It is empty
    /// before the object is created.
    fn uid(&self) -> &str {
        self.metadata().uid.as_deref().unwrap_or_default()
    }

    /// Returns `metadata.resourceVersion`, which changes whenever the object does. It is empty before the object is
    /// created.
    fn resource_version(&self) -> &str {
        self.metadata().resource_version.as_deref().unwrap_or_default()
    }

    /// Returns `metadata.generation`, which increases when the spec changes. It is 0 if unset, as for a ConfigMap.
    fn generation(&self) -> i64 {
        self.metadata().generation.unwrap_or_default()
    }

    /// Returns all labels. The map is empty if there are none.
    fn labels(&self) -> &BTreeMap<String, String> {
        labels_of(self.metadata())
    }

    /// Returns the value of a label, or `None` if the object does not have it.
    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }

    /// Returns all annotations. The map is empty if there are none.
    fn annotations(&self) -> &BTreeMap<String, String> {
        annotations_of(self.metadata())
    }

    /// Returns the value of an annotation, or `None` if the object does not have it.
    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    /// Returns whether `metadata.deletionTimestamp` is set. The object then exists only until its finalizers are
    /// removed and its grace period is over.
    fn is_deleting(&self) -> bool {
        self.metadata().deletion_timestamp.is_some()
    }
}

#[diagnostic::do_not_recommend]
impl<K: Resource + Clone + DeserializeOwned + Send + Sync + 'static> Object for K {
    type Of = K;

    const IS_WHOLE: bool = true;

    fn metadata(&self) -> &ObjectMeta {
        self.meta()
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        self.meta_mut()
    }

    fn metadata_only() -> bool {
        K::metadata_api()
    }

    fn shrink(&mut self) {
        // A clone's lists have no room to spare.
        *self = self.clone();
    }
}

pub(crate) fn labels_of(metadata: &ObjectMeta) -> &BTreeMap<String, String> {
    metadata.labels.as_ref().unwrap_or(&EMPTY)
}

pub(crate) fn annotations_of(metadata: &ObjectMeta) -> &BTreeMap<String, String> {
    metadata.annotations.as_ref().unwrap_or(&EMPTY)
}

/// The resourceVersion as a number. Those of a server with etcd behind it are, and they rise with each write.
pub(crate) fn version_number(metadata: &ObjectMeta) -> Option<u64> {
    Stamp::from(metadata).number()
}
