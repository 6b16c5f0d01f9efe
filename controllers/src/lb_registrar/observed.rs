//! The views in which Nodes, Services and EndpointSlices are cached, and pods are read.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Node, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use serde::Deserialize;
use trimtab::ObjectKey;

use crate::node::StoredNode;
use crate::view::view_of;

const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
const SERVICE_LABEL: &str = "kubernetes.io/service-name";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    deletion_timestamp: Option<Time>,
    labels: Option<BTreeMap<String, String>>,
}

impl Head {
    /// The object's identity, and the value of the one label that matters.
    fn split(self, label: &str) -> (ObjectMeta, Option<String>) {
        let Self { name, namespace, uid, resource_version, deletion_timestamp, labels } = self;
        let metadata =
            ObjectMeta { name, namespace, uid, resource_version, deletion_timestamp, ..ObjectMeta::default() };
        (metadata, labels.and_then(|mut labels| labels.remove(label)))
    }
}

#[derive(Debug, Deserialize)]
#[serde(from = "StoredNode")]
pub(super) struct NodeView {
    metadata: ObjectMeta,
    pub facts: NodeFacts,
}

/// All that can change which backends are wanted. A heartbeat changes none of it.
#[derive(Debug, PartialEq)]
pub(super) struct NodeFacts {
    pub addresses: Vec<IpAddr>,
    pub instance: Option<String>,
    pub is_ready: bool,
    pub is_deleting: bool,
    pub is_excluded: bool,
    pub is_scaling_down: bool,
}

impl From<StoredNode> for NodeView {
    fn from(StoredNode { metadata, spec, status }: StoredNode) -> Self {
        let ObjectMeta { name, namespace, uid, resource_version, deletion_timestamp, labels, .. } = metadata.0;
        let head = Head { name, namespace, uid, resource_version, deletion_timestamp, labels };
        let (metadata, exclusion) = head.split(EXCLUDE_LABEL);
        let provider_id = String::from_utf8_lossy(&spec.provider_id);
        let instance = provider_id.strip_prefix("oci://").unwrap_or(&provider_id);
        let facts = NodeFacts {
            addresses: status.internal_addresses().collect(),
            instance: instance.starts_with("ocid1.instance.").then(|| instance.into()),
            is_ready: status.is_ready(),
            is_deleting: metadata.deletion_timestamp.is_some(),
            is_excluded: exclusion.is_some_and(|it| !matches!(&*it, "false" | "False" | "FALSE" | "f" | "F" | "0")),
            is_scaling_down: spec.taints.iter().any(|taint| taint.key == AUTOSCALER_TAINT),
        };
        Self { metadata, facts }
    }
}

view_of!(NodeView, Node, via StoredNode);

#[derive(Debug, Deserialize)]
#[serde(from = "StoredService")]
pub(super) struct ServiceView {
    metadata: ObjectMeta,
    pub spec: ServiceSpec,
}

#[derive(Deserialize)]
struct StoredService {
    metadata: Head,
    #[serde(default)]
    spec: ServiceSpec,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct ServiceSpec {
    pub r#type: String,
    pub ports: Box<[Port]>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Port {
    /// `None` and `""` both mean the unnamed port.
    pub name: Option<String>,
    pub port: Option<i32>,
    pub node_port: Option<u16>,
}

impl Port {
    pub(super) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }
}

impl From<StoredService> for ServiceView {
    fn from(StoredService { metadata, spec }: StoredService) -> Self {
        Self { metadata: metadata.split("").0, spec }
    }
}

view_of!(ServiceView, Service);

#[derive(Debug, Deserialize)]
#[serde(from = "StoredSlice")]
pub(super) struct SliceView {
    metadata: ObjectMeta,
    /// `None` also for a slice of host names, which says nothing about Nodes.
    pub service: Option<ObjectKey>,
    pub ports: Box<[Port]>,
    pub endpoints: Box<[Endpoint]>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredSlice {
    metadata: Head,
    address_type: String,
    ports: Option<Box<[Port]>>,
    endpoints: Option<Vec<StoredEndpoint>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredEndpoint {
    addresses: Vec<String>,
    conditions: Option<Conditions>,
    node_name: Option<String>,
    target_ref: Option<Reference>,
}

#[derive(Default, Deserialize)]
struct Conditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: String,
    namespace: Option<String>,
    name: String,
}

/// One that is ready, or else terminating but still serving. No other is kept.
#[derive(Debug, PartialEq)]
pub(super) struct Endpoint {
    pub is_ready: bool,
    pub place: Place,
}

#[derive(Debug, PartialEq)]
pub(super) enum Place {
    Node(Box<str>),
    Unknown { pod: Option<Box<str>>, address: Option<IpAddr> },
}

impl From<StoredSlice> for SliceView {
    fn from(StoredSlice { metadata, address_type, ports, endpoints }: StoredSlice) -> Self {
        let (metadata, service) = metadata.split(SERVICE_LABEL);
        let service =
            service.filter(|_| address_type != "FQDN").map(|it| ObjectKey::new(metadata.namespace.as_deref(), &it));
        // Only the pods of the slice's own namespace are looked at, so a namesake there must not stand in for another.
        let is_local_pod =
            |it: &Reference| it.kind == "Pod" && (it.namespace.is_none() || it.namespace == metadata.namespace);
        let endpoint = |StoredEndpoint { addresses, conditions, node_name, target_ref }| {
            let Conditions { ready, serving, terminating } = conditions.unwrap_or_default();
            let place = match node_name.filter(|name| !name.is_empty()) {
                Some(node) => Place::Node(node.into()),
                None => Place::Unknown {
                    pod: target_ref.filter(is_local_pod).map(|it| it.name.into()),
                    address: addresses.first().and_then(|address| address.parse().ok()),
                },
            };
            let is_ready = ready != Some(false);
            (is_ready || serving != Some(false) && terminating == Some(true)).then_some(Endpoint { is_ready, place })
        };
        let endpoints = endpoints.into_iter().flatten().filter_map(endpoint).collect();
        Self { metadata, service, ports: ports.unwrap_or_default(), endpoints }
    }
}

view_of!(SliceView, EndpointSlice);

/// Where a pod runs. Pods are read only for endpoints that do not name their Node.
#[derive(Debug, Deserialize)]
pub(super) struct PodView {
    metadata: ObjectMeta,
    pub spec: PodSpec,
    #[serde(default)]
    pub status: PodStatus,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub node_name: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct PodStatus {
    pub phase: String,
    #[serde(rename = "podIPs")]
    pub addresses: Vec<PodAddress>,
}

#[derive(Debug, Deserialize)]
pub(super) struct PodAddress {
    pub ip: String,
}

view_of!(PodView, Pod);
