//! The four custom resources. Their doc comments are also what `kubectl explain` prints.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab::selector::LabelSelector;
use trimtab::validation::UnknownFields;

pub use crate::brake::DeletionPolicy;
use crate::brake::Limit;

/// The limits on a list of namespaces, on one of keys, and on one of patterns.
pub(super) const MAX_NAMESPACES: usize = 5000;
pub(super) const MAX_KEY_PATTERNS: usize = 1000;
pub(super) const MAX_NAMESPACE_PATTERNS: usize = 100;

const NAMESPACE: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const NAME: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
const GLOB: &str = "^[-a-z0-9*?]+$";
const DATA_KEY: &str = "^[-._a-zA-Z0-9]+$";
const KEY_OR_PREFIX: &str = r"^([-A-Za-z0-9_./]+\*?|\*)$";

/// Defines the namespaced and the cluster-scoped kind of sync for one kind of source.
macro_rules! sync_kinds {
    (
        $SyncSpec:ident: $sync:literal, $syncs:literal, $sync_doc:literal;
        $CopySpec:ident: $copy:literal, $copies:literal, $copy_doc:literal;
        $field:literal: $name:ident, $selector:ident $(, $overrides:ident)?
    ) => {
        /// What to copy, and where to.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
        #[kube(
            crates(kube_core = "::kube_core"),
            group = "trimtab.dev",
            version = "v1alpha1",
            kind = $sync,
            plural = $syncs,
            namespaced,
            category = "trimtab",
            status = "SyncStatus",
            doc = $sync_doc,
            printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
            printcolumn(
                name = "Reason",
                type_ = "string",
                json_path = ".status.conditions[?(@.type==\"Ready\")].reason",
                priority = "1"
            ),
            printcolumn(name = "Targets", type_ = "integer", json_path = ".status.targets"),
            printcolumn(name = "InSync", type_ = "integer", json_path = ".status.inSync"),
            printcolumn(name = "LastSync", type_ = "date", json_path = ".status.lastSyncTime"),
            printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
        )]
        #[serde(rename_all = "camelCase")]
        #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true, "x-kubernetes-validations" = sync_rules($field)))]
        pub struct $SyncSpec {
            /// The namespace to copy from. Default: this resource's own namespace. Unless this resource is in one of
            /// the operator's admin namespaces, a source in another namespace must allow the copy with the annotation
            /// trimtab.dev/share-with. A Secret needs that even in the same namespace.
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schemars(length(max = 63), regex(pattern = NAMESPACE))]
            pub source_namespace: Option<String>,
            /// The name of a single object to copy. Set either this or the label selector for sources, but not both.
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schemars(length(max = 253), regex(pattern = NAME))]
            pub $name: Option<String>,
            /// A namespace to copy to. Copies go to every namespace that is named, or that namespaceSelector or
            /// namespacePatterns matches. At least one destination is required.
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schemars(length(max = 63), regex(pattern = NAMESPACE))]
            pub destination_namespace: Option<String>,
            /// A list of namespaces to copy to, by exact name.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = MAX_NAMESPACES), inner(length(max = 63), regex(pattern = NAMESPACE)))]
            pub destination_namespaces: Vec<String>,
            /// The name of the copies. Default: the source's name. It can be set only if the source is given by name.
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schemars(length(max = 253), regex(pattern = NAME))]
            pub destination_name: Option<String>,
            /// A label selector for the objects to copy from the source namespace.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub $selector: Option<LabelSelector>,
            $(
            /// Keys that get another value in the copies than they have in the source. If a source lacks a key, it is
            /// not added to the copies.
            #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
            #[schemars(extend("maxProperties" = MAX_KEY_PATTERNS))]
            pub $overrides: BTreeMap<String, String>,
            )?
            /// The fields that all kinds of sync have.
            #[serde(flatten)]
            pub options: SyncOptions,
            #[serde(flatten)]
            #[schemars(skip)]
            pub(super) unknown: UnknownFields,
        }

        /// Which namespace to copy, and where to.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
        #[kube(
            crates(kube_core = "::kube_core"),
            group = "trimtab.dev",
            version = "v1alpha1",
            kind = $copy,
            plural = $copies,
            category = "trimtab",
            status = "SyncStatus",
            doc = $copy_doc,
            printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
            printcolumn(
                name = "Reason",
                type_ = "string",
                json_path = ".status.conditions[?(@.type==\"Ready\")].reason",
                priority = "1"
            ),
            printcolumn(name = "Targets", type_ = "integer", json_path = ".status.targets"),
            printcolumn(name = "InSync", type_ = "integer", json_path = ".status.inSync"),
            printcolumn(name = "LastSync", type_ = "date", json_path = ".status.lastSyncTime"),
            printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
        )]
        #[serde(rename_all = "camelCase")]
        #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true, "x-kubernetes-validations" = copy_rules()))]
        pub struct $CopySpec {
            /// The namespace to copy from.
            #[schemars(length(max = 63), regex(pattern = NAMESPACE))]
            pub source_namespace: String,
            /// A namespace to copy to. Copies go to every namespace that is named, or that namespaceSelector or
            /// namespacePatterns matches. At least one destination is required.
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schemars(length(max = 63), regex(pattern = NAMESPACE))]
            pub target_namespace: Option<String>,
            /// A list of namespaces to copy to, by exact name.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = MAX_NAMESPACES), inner(length(max = 63), regex(pattern = NAMESPACE)))]
            pub target_namespaces: Vec<String>,
            /// A label selector for the objects to copy from the source namespace.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub $selector: Option<LabelSelector>,
            $(
            /// Keys that get another value in the copies than they have in the source. If a source lacks a key, it is
            /// not added to the copies.
            #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
            #[schemars(extend("maxProperties" = MAX_KEY_PATTERNS))]
            pub $overrides: BTreeMap<String, String>,
            )?
            /// The fields that all kinds of sync have.
            #[serde(flatten)]
            pub options: SyncOptions,
            #[serde(flatten)]
            #[schemars(skip)]
            pub(super) unknown: UnknownFields,
        }

        impl From<$SyncSpec> for Written {
            fn from(spec: $SyncSpec) -> Self {
                Self {
                    source_namespace: spec.source_namespace,
                    source_name: spec.$name,
                    selector: spec.$selector,
                    destination: spec.destination_namespace,
                    destinations: spec.destination_namespaces,
                    destination_name: spec.destination_name,
                    overrides: BTreeMap::from_iter([].into_iter()$(.chain(spec.$overrides))?),
                    options: spec.options,
                    unknown: spec.unknown,
                }
            }
        }

        impl From<$CopySpec> for Written {
            fn from(spec: $CopySpec) -> Self {
                Self {
                    source_namespace: Some(spec.source_namespace),
                    source_name: None,
                    selector: Some(spec.$selector.unwrap_or_default()),
                    destination: spec.target_namespace,
                    destinations: spec.target_namespaces,
                    destination_name: None,
                    overrides: BTreeMap::from_iter([].into_iter()$(.chain(spec.$overrides))?),
                    options: spec.options,
                    unknown: spec.unknown,
                }
            }
        }
    };
}

sync_kinds! {
    ConfigMapSyncSpec: "ConfigMapSync", "configmapsyncs",
        "Keeps copies of one ConfigMap, or of those that a selector matches, in other namespaces.";
    ConfigMapCopySpec: "ConfigMapCopy", "configmapcopies",
        "Keeps copies of every ConfigMap of one namespace in other namespaces.";
    "configMap": config_map_name, config_map_selector, overrides
}

sync_kinds! {
    SecretSyncSpec: "SecretSync", "secretsyncs",
        "Keeps copies of one Secret, or of those that a selector matches, in other namespaces.";
    SecretCopySpec: "SecretCopy", "secretcopies",
        "Keeps copies of every Secret of one namespace in other namespaces.";
    "secret": secret_name, secret_selector
}

/// The spec of any of the four kinds, not yet checked.
pub(super) struct Written {
    pub source_namespace: Option<String>,
    pub source_name: Option<String>,
    pub selector: Option<LabelSelector>,
    pub destination: Option<String>,
    pub destinations: Vec<String>,
    pub destination_name: Option<String>,
    pub overrides: BTreeMap<String, String>,
    pub options: SyncOptions,
    pub unknown: UnknownFields,
}

/// Whether to take over an object that already exists where a copy belongs. Never (the default) reports a Conflict.
/// IfIdentical takes it over if it has the same keys and values as the copy. Always takes it over and overwrites it. It
/// has an effect only in a cluster-scoped sync, or one in a namespace that the operator's --admin-namespaces lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AdoptExisting {
    /// Leaves the object alone, and reports a conflict.
    #[default]
    Never,
    /// Makes the object the copy if it has exactly the copy's keys and values.
    IfIdentical,
    /// Makes the object the copy, and overwrites its content.
    Always,
}

/// The fields that all kinds of sync have in their spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SyncOptions {
    /// A label selector for namespaces to copy to. It never matches kube-system, kube-public or kube-node-lease. An
    /// empty selector, {}, matches all other namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// Globs for namespaces to copy to, such as team-*. * stands for any characters and ? for one, and the whole name
    /// must match. A glob never matches kube-system, kube-public or kube-node-lease.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_NAMESPACE_PATTERNS), inner(length(max = 63), regex(pattern = GLOB)))]
    pub namespace_patterns: Vec<String>,
    /// Namespaces that never get a copy, by exact name, even if another field names or matches them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_NAMESPACES), inner(length(max = 63), regex(pattern = NAMESPACE)))]
    pub exclude_namespaces: Vec<String>,
    /// The data keys to copy. Default: all. If a source lacks one, the rest are copied and Ready is False with the
    /// reason KeyMissing. A copy of a Secret that leaves a key out gets none of the source's annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_KEY_PATTERNS), inner(length(max = 253), regex(pattern = DATA_KEY)))]
    pub keys: Option<Vec<String>>,
    /// Data keys to leave out of the copies, by exact name. A copy of a Secret that leaves a key out gets none of the
    /// source's annotations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_KEY_PATTERNS), inner(length(max = 253), regex(pattern = DATA_KEY)))]
    pub exclude_keys: Vec<String>,
    /// Labels to leave out of the copies. Each entry is an exact key, or a prefix followed by *, such as example.com/*.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_KEY_PATTERNS), inner(length(max = 318), regex(pattern = KEY_OR_PREFIX)))]
    pub exclude_labels: Vec<String>,
    /// Annotations to leave out of the copies. Each entry is an exact key, or a prefix followed by *, such as
    /// example.com/*.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_KEY_PATTERNS), inner(length(max = 318), regex(pattern = KEY_OR_PREFIX)))]
    pub exclude_annotations: Vec<String>,
    /// What happens to a copy that is no longer wanted, as when its source or this resource is deleted. Delete (the
    /// default) deletes it. Retain keeps it but stops updating it, and a later sync of the same source can take it
    /// over.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// Whether to take over an object that already exists where a copy belongs: Never (the default), IfIdentical or
    /// Always.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adopt_existing: Option<AdoptExisting>,
    /// If true, no copy is created, updated or removed. Copies are still removed if this resource is deleted, or if a
    /// source or destination withdraws its consent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// The maximum number of copies that one edit of the spec may remove: a count, or a percentage of the existing
    /// copies, such as 10%. An edit that exceeds it removes nothing until you approve it with the annotation
    /// trimtab.dev/approve-generation. Default: no limit, but a removal always needs approval if, after the edit, the
    /// whole spec, namespaceSelector or namespacePatterns matches nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_removals: Option<Limit>,
    /// The maximum number of namespaces to copy to: a count, or a percentage of all namespaces, such as 10%. If more
    /// match, no new namespace gets a copy until you approve that with the annotation trimtab.dev/approve-generation.
    /// Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_matched: Option<Limit>,
}

/// The observed state of the copies. A target is the namespace and name where one copy belongs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SyncStatus {
    /// The generation that this status describes. It is -1 until the controller has evaluated the resource.
    #[serde(default)]
    pub observed_generation: i64,
    /// When a copy was last written or removed, or this generation first became Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_sync_time: Option<Time>,
    /// The source namespace, as NAME/UID. If that namespace is deleted and created again, the copies are kept until
    /// their sources return.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copied_from: Option<String>,
    /// A hash of the last spec that passed the check against accidental removals. An edit that returns to that spec
    /// needs no approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_spec: Option<String>,
    /// The number of objects that are copied.
    #[serde(default)]
    pub sources: i64,
    /// The number of copies that there should be.
    #[serde(default)]
    pub targets: i64,
    /// The number of targets that have an up-to-date copy.
    #[serde(default)]
    pub in_sync: i64,
    /// The number of targets where an object exists that is not this resource's copy.
    #[serde(default)]
    pub conflicted: i64,
    /// The number of copies that could not be written or removed.
    #[serde(default)]
    pub failed: i64,
    /// The ten most serious problems, sorted by namespace and name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// The condition Ready, and Reconciling or Stalled while they are true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// Something that keeps a copy from being made or removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Problem {
    /// The namespace that has the problem. Empty if the problem concerns the whole resource.
    pub namespace: String,
    /// The name of the source or copy that has the problem. Empty if the problem concerns the whole namespace.
    pub name: String,
    /// One of the reasons of the condition Ready.
    pub reason: String,
    /// What is wrong, and what to do about it.
    pub message: String,
}

fn sync_rules(field: &str) -> Value {
    let name = format!("self.{field}Name");
    let mut rules = vec![
        json!({
            "rule": format!("has({name}) != has(self.{field}Selector)"),
            "message": format!("give exactly one of {field}Name and {field}Selector"),
        }),
        json!({
            "rule": format!("!has(self.destinationName) || has({name})"),
            "message": format!("destinationName needs {field}Name"),
        }),
    ];
    rules.extend((field == "configMap").then(|| {
        json!({
            "rule": format!("(has(self.destinationName) ? self.destinationName : has({name}) ? {name} : '') != 'kube-root-ca.crt'"),
            "message": "a copy cannot be named kube-root-ca.crt; give another destinationName",
        })
    }));
    let renames = format!("has(self.destinationName) && has({name}) && self.destinationName != {name}");
    let unless = format!("!has(self.sourceNamespace) || ({renames}) || ");
    rules.extend([some_destination("destination"), not_onto_itself("destination", &unless)]);
    rules.into()
}

fn copy_rules() -> Value {
    json!([some_destination("target"), not_onto_itself("target", "")])
}

fn some_destination(word: &str) -> Value {
    json!({
        "rule": format!(
            "has(self.{word}Namespace) || (has(self.{word}Namespaces) && size(self.{word}Namespaces) > 0) || \
             has(self.namespaceSelector) || (has(self.namespacePatterns) && size(self.namespacePatterns) > 0)"
        ),
        "message": format!("give at least one of {word}Namespace, {word}Namespaces, namespacePatterns and namespaceSelector"),
    })
}

fn not_onto_itself(word: &str, unless: &str) -> Value {
    json!({
        "rule": format!(
            "{unless}(has(self.excludeNamespaces) && self.sourceNamespace in self.excludeNamespaces) || \
             !((has(self.{word}Namespace) && self.{word}Namespace == self.sourceNamespace) || \
             (has(self.{word}Namespaces) && self.sourceNamespace in self.{word}Namespaces))"
        ),
        "message": format!("a source cannot be copied onto itself; remove sourceNamespace from the {word}s"),
    })
}
