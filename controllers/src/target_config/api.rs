//! The two custom resources. Their doc comments are also what `kubectl explain` prints.

#![expect(clippy::duplicated_attributes, reason = "printer columns may share a type")]

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube_derive::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab::selector::Requirement;
use trimtab::validation::UnknownFields;

use crate::brake::{DeletionPolicy, Limit};

const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";

/// The labels, annotations and taints to keep, and the Nodes to keep them on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "factotum.io",
    version = "v1alpha1",
    kind = "NodeConfig",
    plural = "nodeconfigs",
    category = "trimtab",
    status = "NodeConfigStatus",
    doc = "Keeps labels, annotations and taints on the Nodes that a selector matches.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason",
        priority = "1"
    ),
    printcolumn(name = "Matched", type_ = "integer", json_path = ".status.matched"),
    printcolumn(name = "InSync", type_ = "integer", json_path = ".status.inSync"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct NodeConfigSpec {
    /// The Nodes that this config applies to. Without a selector, it applies to all Nodes, including the control plane.
    /// A Node must match every entry. An entry KEY: PATTERN is short for the same entry under nodeSelector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<NodeSelector>,
    /// Taints to keep on the matching Nodes. A taint is identified by its key and effect together. The effects
    /// NoSchedule and NoExecute require a selector.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["key", "effect"]))]
    pub taints: Vec<Taint>,
    /// The fields that both kinds have.
    #[serde(flatten)]
    pub common: CommonSpec,
    #[serde(flatten)]
    #[schemars(skip)]
    pub(super) unknown: UnknownFields,
}

/// The labels and annotations to keep, and the Namespaces to keep them on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "factotum.io",
    version = "v1alpha1",
    kind = "NamespaceConfig",
    plural = "namespaceconfigs",
    category = "trimtab",
    status = "ConfigStatus",
    doc = "Keeps labels and annotations on the Namespaces that a selector matches.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason",
        priority = "1"
    ),
    printcolumn(name = "Matched", type_ = "integer", json_path = ".status.matched"),
    printcolumn(name = "InSync", type_ = "integer", json_path = ".status.inSync"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct NamespaceConfigSpec {
    /// The Namespaces that this config applies to. Without a selector, it applies to all Namespaces, including
    /// kube-system. A Namespace must match every entry. An entry KEY: PATTERN is short for the same entry under
    /// namespaceSelector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<NamespaceSelector>,
    /// Must be empty: a Namespace has no taints. Use a NodeConfig.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "size(self) == 0", "message": NO_TAINTS}]))]
    pub(super) taints: Vec<Taint>,
    /// The fields that both kinds have.
    #[serde(flatten)]
    pub common: CommonSpec,
    #[serde(flatten)]
    #[schemars(skip)]
    pub(super) unknown: UnknownFields,
}

pub(super) const NO_TAINTS: &str = "a Namespace has no taints; put them in a NodeConfig";

/// The fields that both kinds have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CommonSpec {
    /// Labels to keep on the matching objects. "" sets an empty value. To delete a label, use removeLabels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "label_map")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to keep on the matching objects. "" sets an empty value. To delete an annotation, use
    /// removeAnnotations.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// The keys of labels to remove from the matching objects. They are removed again if they come back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove_labels: Vec<String>,
    /// The keys of annotations to remove from the matching objects. They are removed again if they come back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove_annotations: Vec<String>,
    /// Decides between configs that want different values for a label, annotation or taint. The highest priority wins.
    /// At equal priority, the config that has already set the value wins, and then the oldest. Default: 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i64>,
    /// If true, the config changes nothing, and what it has already set stays until it is deleted. status.matched is
    /// still updated, so you can preview a selector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// What happens to a label, annotation or taint that is no longer wanted, as when the config is deleted or an
    /// object stops matching. Delete (the default) restores its earlier value, or removes it if it had none. Retain
    /// leaves it as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", regex(pattern = "^(Delete|Retain)$"))]
    pub deletion_policy: Option<DeletionPolicy>,
    /// The maximum number of objects that may lose labels, annotations or taints through one edit of the spec: a count,
    /// or a percentage of the objects that the config manages, such as 10%. An edit that exceeds it removes nothing
    /// until you approve it with the annotation trimtab.dev/approve-generation. Default: no limit, but an edit that
    /// matches nothing always needs approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_removals: Option<Limit>,
    /// The maximum number of objects that the selector may match: a count, or a percentage of all Nodes or Namespaces,
    /// such as 10%. If more match, the config is applied to no new object until you approve that with the annotation
    /// trimtab.dev/approve-generation. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_matched: Option<Limit>,
}

// The selectors' values are nullable in the schema so that we can reject a null. The server would drop that entry,
// and the selector would match more.

/// Selects Nodes. A Node must match every entry. An entry KEY: PATTERN is short for the same entry under nodeSelector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
#[non_exhaustive]
pub struct NodeSelector {
    /// Maps a label's key to a regular expression (RE2) for its value, such as ^prod$. "" matches any value. If a
    /// pattern has no anchor and matches only part of a value, that object is left as it is, and the config reports
    /// AmbiguousPattern.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Option<String>>")]
    pub node_selector: BTreeMap<String, String>,
    /// The forms that both kinds have.
    #[serde(flatten)]
    pub common: CommonSelector,
}

/// Selects Namespaces. A Namespace must match every entry. An entry KEY: PATTERN is short for the same entry under
/// namespaceSelector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
#[non_exhaustive]
pub struct NamespaceSelector {
    /// Maps a label's key to a regular expression (RE2) for its value, such as ^prod$. "" matches any value. If a
    /// pattern has no anchor and matches only part of a value, that object is left as it is, and the config reports
    /// AmbiguousPattern.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Option<String>>")]
    pub namespace_selector: BTreeMap<String, String>,
    /// The forms that both kinds have.
    #[serde(flatten)]
    pub common: CommonSelector,
}

/// The forms of a selector that both kinds have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonSelector {
    /// Labels that an object must have, with exactly these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Option<String>>")]
    pub match_labels: BTreeMap<String, String>,
    /// Conditions on an object's labels, as in any label selector. Values are compared exactly.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub(super) direct: BTreeMap<String, Value>,
}

/// A taint to keep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Taint {
    /// The taint's key.
    pub key: String,
    /// The taint's value, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = LABEL_VALUE))]
    pub value: Option<String>,
    /// NoSchedule, PreferNoSchedule or NoExecute. NoExecute evicts running pods.
    #[schemars(extend("enum" = EFFECTS))]
    pub effect: String,
    /// Ignored. The controller sets the time itself when it adds a NoExecute taint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub(super) unknown: UnknownFields,
}

pub(super) const NO_EXECUTE: &str = "NoExecute";
pub(super) const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", NO_EXECUTE];

/// The type of the condition that factotum has too.
pub(super) const APPLIED: &str = "Applied";

/// The observed state of the config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConfigStatus {
    /// The generation that this status describes. It is -1 until the controller has evaluated the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The labels of the last valid spec.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub applied_labels: BTreeMap<String, String>,
    /// The annotations of the last valid spec.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub applied_annotations: BTreeMap<String, String>,
    /// The priority that another config must exceed to override this one while it is paused or invalid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied_priority: Option<i64>,
    /// A hash of the last spec that passed the check against accidental removals. An edit that returns to that spec
    /// needs no approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_spec: Option<String>,
    /// The number of objects that the selector matches.
    #[serde(default)]
    pub matched: i64,
    /// The number of matching objects that are as the spec asks.
    #[serde(default)]
    pub in_sync: i64,
    /// The number of objects on which another config or a Package overrides a label, annotation or taint of this
    /// config.
    #[serde(default)]
    pub conflicted: i64,
    /// The number of objects that could not be updated.
    #[serde(default)]
    pub failed: i64,
    /// The ten most serious problems, sorted by the name of the Node or Namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// The conditions Ready and Applied, and Reconciling or Stalled while they are true. Applied always has the same
    /// status as Ready, but Ready gives the more specific reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The observed state of the NodeConfig.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeConfigStatus {
    /// The taints of the last valid spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub applied_taints: Vec<Taint>,
    /// The regular expressions in the selector of the last valid spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied_selector: Option<AppliedSelector>,
    /// The fields that both kinds have.
    #[serde(flatten)]
    pub common: ConfigStatus,
}

/// The patterns of a NodeConfig's selector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AppliedSelector {
    /// Maps a label's key to a regular expression for its value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
}

/// A problem with applying the config to one Node or Namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Problem {
    /// The name of the Node or Namespace.
    pub target: String,
    /// The key of the label, annotation or taint.
    pub key: String,
    /// AmbiguousPattern, WriteFailed, Conflict or Contested.
    pub reason: String,
    /// What happened.
    pub message: String,
}

fn label_map(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "additionalProperties": {"type": "string", "maxLength": 63, "pattern": LABEL_VALUE}})
}
