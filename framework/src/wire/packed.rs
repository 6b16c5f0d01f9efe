use std::{fmt, marker::PhantomData};

use kube_core::ObjectMeta;
use prost::{DecodeError, Message};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;

use super::{Decoder, json, protobuf::fields};
use crate::{
    object::{Object, Undecodable},
    protobuf::{Meta, Protobuf},
};

/// A whole object as the bytes that the server sent, with only its metadata decoded. It takes a fraction of the
/// memory of the decoded object, and each [`unpack`](Self::unpack) decodes it anew.
///
/// The bytes are protobuf if `K` [reads that](crate::protobuf), and otherwise JSON, which is larger. Either way they
/// hold all of the object but `managedFields`, also what `K` has no field for. `k8s-openapi` types read only JSON.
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
    metadata: ObjectMeta,
    /// All but the metadata, which is not kept twice.
    rest: Box<[u8]>,
    /// Where in the JSON the metadata's value belongs. `None` for protobuf, whose fields may come in any order.
    json_gap: Option<usize>,
    of: PhantomData<fn() -> K>,
}

impl<K: Object> Packed<K> {
    /// Decodes the object.
    ///
    /// # Errors
    /// If it does not fit `K`. Only its metadata was checked when it was cached.
    pub fn unpack(&self) -> Result<K, Undecodable> {
        let failed = |reason: &dyn fmt::Display| Undecodable::new(self.metadata.clone(), reason.to_string());
        if let Some((protobuf, bytes)) = K::protobuf().zip(self.to_protobuf()) {
            return protobuf.decode(&bytes).map_err(|error| failed(&error));
        }
        let (before, after) = self.rest.split_at(self.json_gap.unwrap_or_default());
        let metadata = serde_json::to_vec(&self.metadata).map_err(|error| failed(&error))?;
        Decoder::new(true).decode(&mut [before, &metadata, after].concat()).map_err(|error| failed(&error))?
    }

    /// The whole object for any prost type to decode, such as one of `k8s-pb`. `None` if it came as JSON.
    pub fn to_protobuf(&self) -> Option<Vec<u8>> {
        self.json_gap.is_none().then(|| {
            let metadata = Meta::encoded(&self.metadata);
            let mut bytes = Vec::with_capacity(metadata.len() + self.rest.len() + 8);
            prost::encoding::bytes::encode(1, &metadata, &mut bytes);
            bytes.extend_from_slice(&self.rest);
            bytes
        })
    }

    /// It copies the bytes, since a slice would keep the whole response alive.
    fn from_protobuf(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (start, value) = fields::find(bytes, 1).filter(|(_, value)| value.end <= bytes.len()).unwrap_or_default();
        let rest = [&bytes[..start], &bytes[value.end..]].concat().into();
        Ok(Self { metadata: Meta::decode(&bytes[value])?.0, rest, json_gap: None, of: PhantomData })
    }
}

impl<'de, K> Deserialize<'de> for Packed<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let whole = Box::<RawValue>::deserialize(deserializer)?;
        let bytes = whole.get().as_bytes();
        let found = json::member(bytes, 0, "metadata").and_then(|start| Some((start, json::value_end(bytes, start)?)));
        let (start, end) = found.ok_or_else(|| D::Error::missing_field("metadata"))?;
        let metadata = serde_json::from_slice(&bytes[start..end]).map_err(|_| D::Error::custom("bad metadata"))?;
        let rest = [&bytes[..start], &bytes[end..]].concat().into();
        Ok(Self { metadata, rest, json_gap: Some(start), of: PhantomData })
    }
}

impl<K: Object> Object for Packed<K> {
    type Of = K::Of;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }

    fn protobuf() -> Option<Protobuf<Self>> {
        K::protobuf().map(|_| Protobuf(Self::from_protobuf))
    }
}

impl<K> Clone for Packed<K> {
    fn clone(&self) -> Self {
        Self { metadata: self.metadata.clone(), rest: self.rest.clone(), ..*self }
    }
}

// The bytes may be a Secret's, and annotations can repeat them.
impl<K: Object> fmt::Debug for Packed<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packed").field("key", &self.key()).field("bytes", &self.rest.len()).finish()
    }
}
