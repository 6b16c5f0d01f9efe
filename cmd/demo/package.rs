//! A Package closes its namespace, its default-deny is deleted and returns, and a policy follows the API server.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube_core::params::{DeleteParams, ListParams};
use serde_json::json;
use trimtab::Object;
use trimtab::testenv::TestEnv;

use super::{Stage, Story};

const PACKAGE: &str = include_str!("../../manifests/samples/package.yaml");
const ISTIO_CRDS: &str = include_str!("istio-crds.yaml");
const NAMESPACE: &str = "store";
const DENY: &str = "deny-shop-default";
const TO_API_SERVER: &str = "allow-shop-egress-api-server";
/// Reserved for documentation. They are only ever written into objects.
const ADDRESSES: [&str; 2] = ["192.0.2.10", "192.0.2.20"];

pub(super) const TO_TRY: &[(&str, &str)] = &[
    (
        "The Package, and what it generates",
        "-n store get packages\n-n store get networkpolicies,authorizationpolicies,virtualservices",
    ),
    (
        "Delete the default-deny, and see it come back",
        "-n store delete networkpolicy deny-shop-default\n-n store get networkpolicies",
    ),
    (
        "Delete the Package, and see the namespace leave the mesh",
        "get namespace store --show-labels\n-n store delete package shop\nget namespace store --show-labels",
    ),
];

/// For before the operator starts, which would otherwise take some seconds to notice the kinds.
pub(super) async fn install_istio_kinds(env: &TestEnv) -> anyhow::Result<()> {
    Ok(env.install_crds(serde_saphyr::from_multiple(ISTIO_CRDS)?).await?)
}

pub(super) async fn play(story: &Story, stage: &Stage) -> anyhow::Result<()> {
    let [first, second] = ADDRESSES;
    stage.namespaces(&[NAMESPACE]).await?;
    publish_api_server(stage, first).await?;
    let (policies, namespaces) = (stage.api::<NetworkPolicy>(NAMESPACE), stage.cluster_api::<Namespace>());
    let routes = stage.api_of("networking.istio.io", "v1", "VirtualService", NAMESPACE);
    let is_closed = async || Ok(policies.get_opt(DENY).await?.is_some_and(|policy| denies_all(&policy)));
    let reaches = async |address: &str| {
        let blocks = policies.get_opt(TO_API_SERVER).await?.map(egress_blocks).unwrap_or_default();
        anyhow::Ok(blocks.contains(&format!("{address}/32")))
    };

    story.scene("Package", "a namespace gets default-deny, and only the traffic that it lists");
    story.aside("  No Istio and no network plugin run here: objects are stored, not enforced.");
    let applied = async || {
        let routes = routes.list(&ListParams::default()).await?;
        let is_routed = routes.iter().any(|route| route.data["spec"]["hosts"] == json!(["buy.uds.dev"]));
        let is_enrolled = namespaces.get(NAMESPACE).await?.label("istio-injection") == Some("enabled");
        Ok(is_routed && is_enrolled && is_closed().await? && reaches(first).await?)
    };
    let apply = stage.apply_sample(PACKAGE);
    story.step(("Apply Package shop to store", "policies, a route, mesh label"), apply, applied).await?;

    let damage = async { policies.delete(DENY, &DeleteParams::default()).await };
    story.step(("Delete its default-deny policy", "the policy returns"), damage, is_closed).await?;

    let followed = async || Ok(reaches(second).await? && !reaches(first).await?);
    let action = format!("List the API server at {second}");
    story.step((&action, "the KubeAPI policy follows"), publish_api_server(stage, second), followed).await
}

/// Writes the EndpointSlice that an API server keeps for itself. This one does not, since it serves on loopback.
async fn publish_api_server(stage: &Stage, address: &str) -> anyhow::Result<()> {
    let labels = json!({"kubernetes.io/service-name": "kubernetes"});
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"namespace": "default", "name": "kubernetes", "labels": labels},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [address]}],
    });
    stage.apply(slice).await
}

fn denies_all(policy: &NetworkPolicy) -> bool {
    json!(policy.spec) == json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]})
}

fn egress_blocks(policy: NetworkPolicy) -> Vec<String> {
    let rules = policy.spec.and_then(|spec| spec.egress).into_iter().flatten();
    rules.flat_map(|rule| rule.to).flatten().filter_map(|peer| Some(peer.ip_block?.cidr)).collect()
}
