use std::{fmt, marker::PhantomData};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube_core::{DynamicObject, ObjectMeta};
use serde::{Deserialize, Deserializer};

use super::Object;

/// Only the metadata of an object of the kind `K`, like Go's `PartialObjectMetadata`.
///
/// Gets, lists and watches of this type ask the API server for the metadata alone. Use it when you need only names,
/// labels, annotations or owners. It needs the same RBAC permissions as the whole object.
///
/// ```
/// use k8s_openapi::api::core::v1::Secret;
/// use trimtab::{Metadata, Typed};
///
/// assert_eq!(Metadata::<Secret>::api_kind(), Secret::api_kind());
/// ```
#[derive(Deserialize)]
#[serde(bound = "")]
pub struct Metadata<K = DynamicObject> {
    /// The metadata.
    pub metadata: ObjectMeta,
    #[serde(skip)]
    of: PhantomData<fn() -> K>,
}

impl<K: 'static> Object for Metadata<K> {
    type Of = K;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }

    fn metadata_only() -> bool {
        true
    }
}

impl<K> From<ObjectMeta> for Metadata<K> {
    fn from(metadata: ObjectMeta) -> Self {
        Self { metadata, of: PhantomData }
    }
}

impl<K> Clone for Metadata<K> {
    fn clone(&self) -> Self {
        self.metadata.clone().into()
    }
}

impl<K> PartialEq for Metadata<K> {
    fn eq(&self, other: &Self) -> bool {
        self.metadata == other.metadata
    }
}

impl<K> fmt::Debug for Metadata<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Metadata").field(&self.metadata).finish()
    }
}

/// Deserializes only the name, namespace, UID, resourceVersion, generation and deletionTimestamp of an object's
/// metadata.
///
/// Labels, annotations and owner references take most of a small view's memory. To drop them, put this on the view's
/// `metadata` field:
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct PodName {
///     #[serde(deserialize_with = "trimtab::object::identity")]
///     metadata: kube_core::ObjectMeta,
/// }
/// ```
///
/// Such a view appears to have no labels, owners or finalizers. Do not use it with `owns`, with a finalizer, or with a
/// label selector that is matched against the cache.
///
/// # Errors
/// If one of the six fields has the wrong type.
pub fn identity<'de, D: Deserializer<'de>>(metadata: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Identity {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        deletion_timestamp: Option<Time>,
    }
    let Identity { name, namespace, uid, resource_version, generation, deletion_timestamp } =
        Identity::deserialize(metadata)?;
    Ok(ObjectMeta { name, namespace, uid, resource_version, generation, deletion_timestamp, ..ObjectMeta::default() })
}
