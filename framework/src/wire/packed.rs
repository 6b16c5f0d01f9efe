//! Objects that are cached as bytes.

use std::{fmt, marker::PhantomData, sync::OnceLock};

use kube_core::ObjectMeta;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;

use super::{Decoder, metadata_of, protobuf};
use crate::{
    object::{Metadata, Object, Undecodable},
    protobuf::{Protobuf, Schema, fields},
};

/// A whole object, kept as the bytes that the API server sent, without its `managedFields`.
///
/// It takes a fraction of the memory of a decoded object, but every [`unpack`](Self::unpack) decodes it again. Use it
/// to cache many objects that are rarely read.
///
/// The name, namespace, UID and resourceVersion can be read without decoding. The rest of the metadata is decoded on
/// first use, as by [`labels`](Object::labels), and is then kept. For a Pod, that about doubles the memory.
///
/// The bytes are [protobuf](crate::object#protobuf) if a `K` would be read as protobuf. Otherwise they are JSON, which
/// is larger.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use trimtab::{Object, Packed};
///
/// let json = r#"{"metadata": {"name": "web"}, "spec": {"nodeName": "worker-1", "containers": []}}"#;
/// let packed: Packed<Pod> = serde_json::from_str(json)?;
/// assert_eq!(packed.name(), "web");
/// assert_eq!(packed.unpack()?.spec.unwrap().node_name.unwrap(), "worker-1");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Packed<K> {
    bytes: Box<[u8]>,
    /// `None` for JSON.
    schema: Option<Schema>,
    identity: Identity,
    metadata: OnceLock<Box<ObjectMeta>>,
    /// Whether `metadata` may differ from what `bytes` and `identity` say.
    is_edited: bool,
    of: PhantomData<fn() -> K>,
}

#[derive(Clone)]
struct Identity {
    name: Box<str>,
    namespace: Box<str>,
    uid: Box<str>,
    resource_version: Box<str>,
}

impl<K> Packed<K> {
    /// The caller has decoded all of the metadata, which shows that it can be decoded again.
    fn new(bytes: Box<[u8]>, schema: Option<Schema>, Metadata { metadata, .. }: Metadata) -> Self {
        let ObjectMeta { name, namespace, uid, resource_version, .. } = metadata;
        let [name, namespace, uid, resource_version] =
            [name, namespace, uid, resource_version].map(|text| text.unwrap_or_default().into());
        let identity = Identity { name, namespace, uid, resource_version };
        Self { bytes, schema, identity, metadata: OnceLock::new(), is_edited: false, of: PhantomData }
    }

    #[cfg(test)]
    pub(super) fn has_decoded_metadata(&self) -> bool {
        self.metadata.get().is_some()
    }

    fn edited(&self) -> Option<&ObjectMeta> {
        self.metadata.get().filter(|_| self.is_edited).map(Box::as_ref)
    }

    fn identity<'a>(&'a self, packed: &'a str, edited: fn(&ObjectMeta) -> &Option<String>) -> &'a str {
        self.edited().map_or(packed, |metadata| edited(metadata).as_deref().unwrap_or_default())
    }

    /// Unlike [`Object::metadata`], it keeps nothing.
    pub(crate) fn decode_metadata(&self) -> ObjectMeta {
        match self.schema {
            Some(_) => protobuf::metadata_of(&self.bytes),
            None => metadata_of(&self.bytes),
        }
    }
}

impl<K: Object> Packed<K> {
    /// Decodes the object. The result is not cached, so keep it if you read it more than once.
    ///
    /// # Errors
    /// If the object does not fit `K`. Only the metadata is checked when an object is packed, so this can fail for an
    /// object that the store did not report as undecodable.
    pub fn unpack(&self) -> Result<K, Undecodable> {
        let decoded = match self.schema {
            Some(schema) => Protobuf::<K>::deserializing(schema).decode(&self.bytes),
            None => Decoder::new(true).decode(&mut self.bytes.clone()),
        };
        let mut object = decoded.map_err(|error| Undecodable::new(self.decode_metadata(), error.to_string()))??;
        if let Some(metadata) = self.edited() {
            metadata.clone_into(object.metadata_mut());
        }
        Ok(object)
    }
}

impl<'de, K> Deserialize<'de> for Packed<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        let metadata = serde_json::from_str(&json).map_err(|_| D::Error::custom("bad metadata"))?;
        Ok(Self::new(json.into(), None, metadata))
    }
}

impl<K: Object> Object for Packed<K> {
    type Of = K::Of;
    const IS_PACKED: bool = true;

    fn metadata(&self) -> &ObjectMeta {
        self.metadata.get_or_init(|| Box::new(self.decode_metadata()))
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        self.metadata();
        self.is_edited = true;
        self.metadata.get_mut().expect("it has just been decoded")
    }

    fn from_protobuf(schema: Schema) -> Option<Protobuf<Self>> {
        let make = |schema: Schema, object: &[u8]| {
            Ok(Self::new(fields::trimmed(object), Some(schema), schema.decode(object)?))
        };
        schema.fits::<K>().then_some(Protobuf { schema, make })
    }

    fn name(&self) -> &str {
        self.identity(&self.identity.name, |metadata| &metadata.name)
    }

    fn namespace(&self) -> Option<&str> {
        Some(self.identity(&self.identity.namespace, |metadata| &metadata.namespace)).filter(|name| !name.is_empty())
    }

    fn uid(&self) -> &str {
        self.identity(&self.identity.uid, |metadata| &metadata.uid)
    }

    fn resource_version(&self) -> &str {
        self.identity(&self.identity.resource_version, |metadata| &metadata.resource_version)
    }
}

impl<K> Clone for Packed<K> {
    fn clone(&self) -> Self {
        Self { bytes: self.bytes.clone(), identity: self.identity.clone(), metadata: self.metadata.clone(), ..*self }
    }
}

// The bytes may be a Secret's, and annotations can repeat them.
impl<K: Object> fmt::Debug for Packed<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packed").field("key", &self.key()).field("bytes", &self.bytes.len()).finish()
    }
}
