//! Lets a view be listed and watched as protobuf, which costs both ends a fraction of what JSON does.
//!
//! Give each field its tag as well as its name, and say so in [`Object::protobuf`](crate::Object::protobuf). The tags
//! are in the `generated.proto` files of `k8s.io/api`, and in the crate `k8s-pb`. Depend on the version of [`prost`]
//! that is exported here, 0.14.
//!
//! ```
//! use k8s_openapi::api::core::v1::Pod;
//! use kube_core::ObjectMeta;
//! use trimtab::{Object, protobuf::{Identity, Protobuf}};
//!
//! #[derive(serde::Deserialize, prost::Message)]
//! struct PodPhase {
//!     #[prost(message, required, tag = "1")]
//!     metadata: Identity,
//!     #[prost(message, required, tag = "3")]
//!     #[serde(default)]
//!     status: Status,
//! }
//!
//! #[derive(serde::Deserialize, prost::Message)]
//! #[serde(default)]
//! struct Status {
//!     #[prost(string, tag = "1")]
//!     phase: String,
//! }
//!
//! impl Object for PodPhase {
//!     type Of = Pod;
//!
//!     fn metadata(&self) -> &ObjectMeta {
//!         &self.metadata.0
//!     }
//!
//!     fn metadata_mut(&mut self) -> &mut ObjectMeta {
//!         &mut self.metadata.0
//!     }
//!
//!     fn protobuf() -> Option<Protobuf<Self>> {
//!         Some(Protobuf::via::<Self>())
//!     }
//! }
//! ```
//!
//! The view must still read JSON: custom resources have no protobuf, and single objects are read and written as JSON.
//! To make both forms agree:
//!
//! | For | Use |
//! |---|---|
//! | `metadata` | [`Meta`], or the cheaper [`Identity`] |
//! | A string, number or list | The plain type with `#[serde(default)]`. An unset string is absent in JSON, but `""` in protobuf. |
//! | A time, a quantity, an int-or-string | [`Time`], [`Quantity`], [`IntOrString`] |
//!
//! [`Metadata`](crate::Metadata) uses protobuf by itself, for custom resources too. A watch that keeps `managedFields`
//! uses JSON.

mod meta;
mod scalars;

use std::fmt;

use kube_core::ObjectMeta;
pub(crate) use meta::Partial;
pub use meta::{Identity, Meta};
pub use prost;
use prost::{DecodeError, Message};
pub use scalars::{IntOrString, Quantity, Time};

/// How a `K` is decoded from protobuf.
pub struct Protobuf<K>(pub(crate) fn(&[u8]) -> Result<K, DecodeError>);

impl<K> Protobuf<K> {
    /// Decodes an `M`, which may be `K` itself, and converts it.
    pub fn via<M: Message + Default + Into<K>>() -> Self {
        Self(|bytes| M::decode(bytes).map(Into::into))
    }

    /// Decodes only the metadata, and converts that.
    pub fn of_metadata() -> Self
    where
        K: From<ObjectMeta>,
    {
        Self(|bytes| Partial::decode(bytes).map(|object| object.metadata.0.into()))
    }

    /// Decodes one object, without the envelope that the server puts around it.
    ///
    /// # Errors
    /// If the bytes do not fit the message type.
    pub fn decode(&self, bytes: &[u8]) -> Result<K, DecodeError> {
        self.0(bytes)
    }
}

impl<K> fmt::Debug for Protobuf<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Protobuf")
    }
}
