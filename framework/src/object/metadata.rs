use std::{fmt, marker::PhantomData};

use kube_core::{DynamicObject, ObjectMeta};
use serde::Deserialize;

use super::Object;
use crate::protobuf::Protobuf;

/// The metadata of a `K` and nothing else. The server sends no more than that, either.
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

    fn protobuf() -> Option<Protobuf<Self>> {
        Some(Protobuf::of_metadata())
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
