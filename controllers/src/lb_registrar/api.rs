//! The custom resource. Its doc comments are also what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const MAX_SERVICES: usize = 256;

/// The backend sets to manage, and the port that their backends get. Only the first of these fields that is set is
/// used: services, service, port, nodePort.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "nodes.peppy-ratio.dev",
    version = "v1alpha1",
    kind = "LBRegistrar",
    plural = "lbregistrars",
    category = "trimtab",
    status = "LBRegistrarStatus",
    doc = "Keeps the backends of an Oracle Cloud load balancer equal to the cluster's Nodes.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LBRegistrarSpec {
    /// The OCID of a load balancer or a network load balancer.
    #[schemars(length(min = 1))]
    pub load_balancer_id: String,
    /// The name of an existing backend set. All its backends are replaced. An entry of services may name another set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend_set_name: Option<String>,
    /// Registers the Nodes with this fixed port, from 1 to 65535.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_port: Option<i64>,
    /// The older name of nodePort. If both are set, this field is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<i64>,
    /// The weight of each backend. An entry of services uses it only if its own weight is 0.
    #[serde(default = "one")]
    pub weight: i64,
    /// One Service, whose node port the backends get. Its own weight is ignored. Its own backendSetName is used only if
    /// spec.backendSetName is not set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceRef>,
    /// Several Services, each for a different backend set. If two entries name the same set, the last is used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_SERVICES))]
    pub services: Vec<ServiceRef>,
    /// The API key that signs requests to OCI. Default: the key in the Secret oci-api-key in the operator's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key: Option<ApiKey>,
}

/// A port of a NodePort or LoadBalancer Service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServiceRef {
    /// The Service's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The Service's namespace.
    #[schemars(length(min = 1))]
    pub namespace: String,
    /// The number or the name of one of the Service's ports. The backends get that port's node port.
    pub port: IntOrString,
    /// If true, only the Nodes that run the Service's pods are registered. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter_by_endpoints: Option<bool>,
    /// The weight of each backend, or 0 to use spec.weight. It is ignored in spec.service.
    #[serde(default = "one")]
    pub weight: i64,
    /// The backend set for this Service. In spec.services, it overrides spec.backendSetName. In spec.service, it is
    /// used only if spec.backendSetName is not set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend_set_name: Option<String>,
}

/// An OCI user's API key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ApiKey {
    /// The user's OCID.
    #[schemars(length(min = 1))]
    pub user: String,
    /// The tenancy's OCID.
    #[schemars(length(min = 1))]
    pub tenancy: String,
    /// The key's fingerprint.
    #[schemars(length(min = 1))]
    pub fingerprint: String,
    /// The balancer's region, such as us-ashburn-1 or iad.
    #[schemars(length(min = 1))]
    pub region: String,
    /// The Secret that holds the private key: RSA, as PEM without a passphrase.
    pub private_key: PrivateKey,
}

/// A Secret that holds an RSA key as PEM, without a passphrase.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PrivateKey {
    /// The Secret's namespace, which the operator's --oci-secret-namespaces must allow. Default: the operator's
    /// namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The name of the Secret, and the entry that holds the private key.
    pub secret_key_ref: SecretKeyRef,
}

/// One entry of a Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SecretKeyRef {
    /// The key of the entry in the Secret's data.
    pub key: String,
    /// The Secret's name.
    #[serde(default)]
    pub name: String,
    /// Ignored. The Secret is always required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optional: Option<bool>,
}

/// The state of the backend sets when they were last read from OCI.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LBRegistrarStatus {
    /// PENDING, REGISTERING or READY. PENDING means that the spec is invalid, the key is unusable, or a set has not
    /// been read or belongs to another LBRegistrar. REGISTERING means that a set is not yet in sync. READY means that
    /// every set has the wanted backends.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub phase: String,
    /// The generation that this status describes. It is -1 until the first reconcile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// One entry for each backend set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backend_sets: Vec<SetStatus>,
    /// Up to 10 notes on things that do not stop a reconcile, but may not be what you meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Ready is True in the phase READY. Reconciling and Stalled are present only while they are True.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The state of one backend set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SetStatus {
    /// The set's name.
    pub name: String,
    /// InSync if the set has the wanted backends. Otherwise the cause: Invalid, KeyUnavailable, ReadFailed, Conflict,
    /// ServiceError, TooManyBackends, WriteFailed, Held or Progressing.
    pub reason: String,
    /// An explanation of the reason.
    pub message: String,
    /// The number of backends. It is present only while the set is in sync.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backends: Option<i64>,
    /// The ID of the work request for the change that OCI is applying. A restarted operator resumes waiting for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_request_id: Option<String>,
}

fn one() -> i64 {
    1
}
