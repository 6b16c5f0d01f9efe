//! A Node's label and taint are removed and return, and deleting their config leaves the Node as it was.

use k8s_openapi::api::core::v1::{Namespace, Node};
use kube_core::params::{DeleteParams, Patch, PatchParams};
use serde_json::{Value, json};
use trimtab::Object;
use trimtab_controllers::target_config::NodeConfig;

use super::{Stage, Story};

const NODE_CONFIG: &str = include_str!("../../manifests/samples/node-config.yaml");
const NAMESPACE_CONFIG: &str = include_str!("../../manifests/samples/namespace-config.yaml");
const TEAM: &str = "example.com/team";

pub(super) const TO_TRY: &[(&str, &str)] = &[
    (
        "The configs, and the Nodes that they label",
        "get nodeconfigs,namespaceconfigs\nget nodes -L example.com/pool,example.com/team",
    ),
    (
        "Change a label, and see it come back",
        "label node worker-1 --overwrite example.com/team=mine\nget nodes -L example.com/team",
    ),
    ("Delete the config, and see the earlier value return", "delete nodeconfig batch\nget nodes -L example.com/team"),
];

pub(super) async fn play(story: &Story, stage: &Stage) -> anyhow::Result<()> {
    let (nodes, configs) = (stage.cluster_api::<Node>(), stage.cluster_api::<NodeConfig>());
    let join = async |name: &str| {
        let metadata = json!({"name": name, "labels": {"example.com/pool": "batch", TEAM: "web"}});
        stage.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})).await
    };
    let edit = async |patch: Value| nodes.patch("worker-1", &PatchParams::default(), &Patch::Merge(patch)).await;
    let first_is_configured = async || Ok(is_configured(&nodes.get("worker-1").await?));
    join("worker-1").await?;
    let original = settings(nodes.get("worker-1").await?);

    story.scene("Node and Namespace config", "labels and taints stay as declared");
    let apply = stage.apply_sample(NODE_CONFIG);
    story
        .step(("Apply NodeConfig batch to worker-1", "tainted; team=web becomes data"), apply, first_is_configured)
        .await?;

    let damage = edit(json!({"metadata": {"labels": {TEAM: null}}}));
    story.step(("Remove the label from worker-1", "the label returns"), damage, first_is_configured).await?;

    let damage = edit(json!({"spec": {"taints": original["taints"]}}));
    story.step(("Remove the taint from worker-1", "the taint returns"), damage, first_is_configured).await?;

    let delete = async { configs.delete("batch", &DeleteParams::default()).await };
    let restored =
        async || Ok(configs.get_opt("batch").await?.is_none() && settings(nodes.get("worker-1").await?) == original);
    story.step(("Delete the NodeConfig", "team=web again; no trace left"), delete, restored).await?;

    let grow = async {
        stage.apply_sample(NODE_CONFIG).await?;
        join("worker-2").await
    };
    let both = async || Ok(first_is_configured().await? && is_configured(&nodes.get("worker-2").await?));
    story.step(("Apply it again, and add worker-2", "both Nodes are configured"), grow, both).await?;

    stage.apply_sample(NAMESPACE_CONFIG).await?;
    let namespaces = stage.cluster_api::<Namespace>();
    let metadata = json!({"name": "reports", "labels": {TEAM: "data"}});
    let create = stage.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    let labelled =
        async || Ok(namespaces.get("reports").await?.label("pod-security.kubernetes.io/warn") == Some("restricted"));
    story.step(("Create a namespace for team data", "a NamespaceConfig labels it"), create, labelled).await
}

fn is_configured(node: &Node) -> bool {
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    node.label(TEAM) == Some("data") && taints.any(|taint| taint.key == "example.com/dedicated")
}

/// All that a config can change.
fn settings(node: Node) -> Value {
    let taints = node.spec.and_then(|spec| spec.taints);
    json!({"labels": node.metadata.labels, "annotations": node.metadata.annotations, "taints": taints})
}
