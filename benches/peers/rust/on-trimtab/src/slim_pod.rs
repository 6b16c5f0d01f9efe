//! A view of five fields of a Pod.

use k8s_openapi::api::core::v1::Pod;
use kube_core::ObjectMeta;
use prost::Message;
use serde::Deserialize;
use trimtab::Object;
use trimtab::protobuf::{Identity, Protobuf};

#[derive(Deserialize, Message)]
#[serde(default)]
pub struct SlimPod {
    #[prost(message, required, tag = "1")]
    metadata: Identity,
    #[prost(message, required, tag = "2")]
    spec: Spec,
    #[prost(message, required, tag = "3")]
    status: Status,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[prost(string, tag = "10")]
    node_name: String,
}

#[derive(Deserialize, Message)]
#[serde(default)]
struct Status {
    #[prost(string, tag = "1")]
    phase: String,
    #[prost(string, tag = "6")]
    #[serde(rename = "podIP")]
    pod_ip: String,
}

impl SlimPod {
    pub fn has_succeeded(&self) -> bool {
        self.status.phase == "Succeeded"
    }

    /// Its part of the checksum.
    pub fn length(&self) -> usize {
        let names = self.name().len() + self.namespace().map_or(0, str::len);
        names + self.spec.node_name.len() + self.status.phase.len() + self.status.pod_ip.len()
    }
}

impl Object for SlimPod {
    type Of = Pod;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata.0
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata.0
    }

    fn protobuf() -> Option<Protobuf<Self>> {
        Some(Protobuf::via::<Self>())
    }
}
