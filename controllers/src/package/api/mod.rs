//! The custom resource. Its doc comments, and those of `network`, are also what `kubectl explain` prints.

#![expect(clippy::duplicated_attributes, reason = "printer columns may share a type")]

pub(super) mod http;
pub(super) mod known_fields;
mod mesh_mode;
pub(super) mod monitor;
pub(super) mod name;
pub(super) mod network;

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, ValidationRule};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube_core::CustomResourceExt;
use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::mesh_mode::{MeshMode, UnknownMeshMode};
use self::name::{LONG_NAME, MAX_NAME};
use self::network::{Network, Unchecked};

/// The traffic that an application needs, the hosts that lead to it, and the metrics to scrape from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "uds.dev",
    version = "v1alpha1",
    kind = "Package",
    plural = "packages",
    shortname = "pkg",
    namespaced,
    category = "trimtab",
    status = "PackageStatus",
    doc = "Closes its namespace to all traffic but what it lists, routes hosts to it, and enrols it in the mesh.",
    printcolumn(name = "Status", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Endpoints", type_ = "string", json_path = ".status.endpoints"),
    printcolumn(name = "Monitors", type_ = "string", json_path = ".status.monitors"),
    printcolumn(name = "Network Policies", type_ = "integer", json_path = ".status.networkPolicyCount"),
    printcolumn(name = "Authorization Policies", type_ = "integer", json_path = ".status.authorizationPolicyCount"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct PackageSpec {
    /// The traffic to allow and the hosts to route. Without it, the namespace gets only the default policies.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Network>")]
    pub network: Option<Value>,
    /// Single sign-on clients, accepted for compatibility with UDS Core. No client is created and no login is provided.
    /// So a rule, route or monitor that could reach the pods of an enableAuthserviceSelector is withheld: it generates
    /// no policy, and the Package is Degraded.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Unchecked>")]
    pub sso: Option<Value>,
    /// A list of ports for Prometheus to scrape. Each entry generates a ServiceMonitor or a PodMonitor, and the
    /// policies that let Prometheus in. An entry needs portName, selector and targetPort. It may have podSelector,
    /// path, kind, description, authorization and fallbackScrapeProtocol.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Unchecked>")]
    pub monitor: Option<Value>,
    /// Ignored. It is accepted for compatibility with UDS Core.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Unchecked>")]
    pub ca_bundle: Option<Value>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub(crate) unknown: BTreeMap<String, Value>,
}

/// The state of the Package: Pending, Ready, Degraded, Retrying, Failed, Removing or RemovalFailed. Degraded means that
/// a rule or route is withheld and the rest is in force. The message of the Ready condition gives the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Phase {
    /// This generation is being applied.
    Pending,
    /// Every rule and route is in force.
    Ready,
    /// A rule or route is withheld, and the others are in force.
    Degraded,
    /// An attempt failed, and another follows soon.
    Retrying,
    /// The spec is invalid, or five attempts in a row failed.
    Failed,
    /// The Package is being deleted, and its namespace's labels are being restored.
    Removing,
    /// The namespace could not be restored yet.
    RemovalFailed,
}

impl Phase {
    /// The reason of the condition `Ready` in this phase.
    pub(super) const fn reason(self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::Ready => "ReconciliationComplete",
            Self::Degraded => "RulesWithheld",
            Self::Retrying => "Retrying",
            Self::Failed => "Failed",
            Self::Removing => "Removing",
            Self::RemovalFailed => "RemovalFailed",
        }
    }
}

/// The observed state of the Package.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PackageStatus {
    /// Pending, Ready, Degraded, Retrying, Failed, Removing or RemovalFailed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The last generation that became Ready, Degraded or Failed. It is -1 until one has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready is True in the phase Ready. FullyApplied is True while the spec is valid and notActedOn is empty.
    /// Reconciling and Stalled are present only while they are True.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The host names that are routed, in the order of spec.network.expose. At most 100 are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub endpoints: Vec<String>,
    /// The number of generated NetworkPolicies.
    pub network_policy_count: i64,
    /// The number of generated AuthorizationPolicies.
    pub authorization_policy_count: i64,
    /// The namespace's mode: sidecar or ambient.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh_mode: Option<MeshMode>,
    /// How many times in a row a write has been rejected. It is 0 outside the phase Retrying.
    pub retry_attempt: i64,
    /// The parts of the spec that are ignored or withheld, and any pods that still need a restart. At most 50 entries
    /// are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_acted_on: Vec<NotActedOn>,
    /// The names of the generated ServiceMonitors and PodMonitors. At most 100 are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub monitors: Vec<String>,
    /// The last valid spec, as JSON. It stays in force while the spec is invalid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_valid_spec: Option<String>,
    /// Always empty. The field exists for compatibility with UDS Core.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sso_clients: Vec<String>,
    /// Always empty. The field exists for compatibility with UDS Core.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<AuthserviceClient>")]
    pub authservice_clients: Vec<Value>,
    /// Always empty. The field exists for compatibility with UDS Core.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<String>,
}

/// A client of UDS Core's login service.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used: older versions of UDS Core wrote strings here")]
struct AuthserviceClient {
    /// The client's name.
    client_id: Option<String>,
    /// The labels of the pods that the client protects.
    selector: Option<BTreeMap<String, String>>,
}

/// A part of the spec that is ignored or withheld.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NotActedOn {
    /// The path of the field, such as `spec.network.serviceMesh`.
    pub field: String,
    /// Why the field is not acted on, and what happens instead.
    pub reason: String,
    /// True if a rule or route is withheld: it generates no policy, so its traffic stays closed and the Package is
    /// Degraded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
}

impl NotActedOn {
    /// For something that leaves the Package Ready.
    pub(crate) fn ignored(field: impl fmt::Display, reason: impl fmt::Display) -> Self {
        Self { field: field.to_string(), reason: reason.to_string(), withheld: false }
    }

    pub(crate) fn withheld(field: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { field: field.to_string(), reason: format!("withheld: {cause}"), withheld: true }
    }
}

pub(super) fn crd() -> CustomResourceDefinition {
    let mut crd = crate::schema::with_optional_spec(Package::crd());
    for schema in
        crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
    {
        schema.x_kubernetes_validations = Some(vec![ValidationRule {
            rule: format!("size(self.metadata.name) <= {MAX_NAME}"),
            message: Some(LONG_NAME.into()),
            ..Default::default()
        }]);
        if let Some(spec) = schema.properties.as_mut().and_then(|properties| properties.get_mut("spec")) {
            spec.nullable = Some(true);
        }
    }
    crd
}
