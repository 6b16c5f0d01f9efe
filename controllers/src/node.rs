//! What Packages and LBRegistrars read of a Node, from JSON or protobuf. Each makes a smaller view from it.
//!
//! Most of a Node is its list of images, which protobuf passes over without reading. NodeConfigs keep to JSON:
//! they write the list of taints back whole, and only JSON shows the fields that we do not know.

use std::net::IpAddr;

use prost::Message;
use serde::Deserialize;
use trimtab::protobuf::Meta;

use crate::view::{bytes, or_default};

#[derive(PartialEq, Deserialize, Message)]
pub(crate) struct StoredNode {
    #[prost(message, required, tag = "1")]
    pub metadata: Meta,
    #[prost(message, required, tag = "2")]
    #[serde(default)]
    pub spec: Spec,
    #[prost(message, required, tag = "3")]
    #[serde(default)]
    pub status: Status,
}

#[derive(PartialEq, Deserialize, Message)]
#[serde(default)]
pub(crate) struct Spec {
    #[prost(bytes = "vec", tag = "3")]
    #[serde(rename = "providerID", deserialize_with = "bytes")]
    pub provider_id: Vec<u8>,
    #[prost(message, repeated, tag = "5")]
    #[serde(deserialize_with = "or_default")]
    pub taints: Vec<Taint>,
}

#[derive(PartialEq, Deserialize, Message)]
#[serde(default)]
pub(crate) struct Taint {
    #[prost(string, tag = "1")]
    pub key: String,
}

#[derive(PartialEq, Deserialize, Message)]
#[serde(default)]
pub(crate) struct Status {
    #[prost(message, repeated, tag = "4")]
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    #[prost(message, repeated, tag = "5")]
    #[serde(deserialize_with = "or_default")]
    addresses: Vec<Address>,
}

#[derive(PartialEq, Deserialize, Message)]
#[serde(default)]
struct Condition {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(deserialize_with = "bytes")]
    r#type: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    #[serde(deserialize_with = "bytes")]
    status: Vec<u8>,
}

#[derive(PartialEq, Deserialize, Message)]
#[serde(default)]
struct Address {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(deserialize_with = "bytes")]
    r#type: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    #[serde(deserialize_with = "bytes")]
    address: Vec<u8>,
}

impl Status {
    pub(crate) fn is_ready(&self) -> bool {
        self.conditions.iter().any(|it| it.r#type == b"Ready" && it.status == b"True")
    }

    pub(crate) fn internal_addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.addresses
            .iter()
            .filter(|it| it.r#type == b"InternalIP")
            .filter_map(|it| str::from_utf8(&it.address).ok()?.parse().ok())
    }
}

#[cfg(test)]
#[path = "node_tests.rs"]
mod tests;
