//! Which Nodes count. A test without a filter needs the cluster to itself.

use k8s_openapi::api::core::v1::Node;

use super::scene::Scene;

const CORDON: &str = "spec: {unschedulable: true}";
const SCALE_DOWN: &str = "spec: {taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}";
const EXCLUDE: &str = "metadata: {labels: {node.kubernetes.io/exclude-from-external-load-balancers: ''}}";
const LOST: &str = "conditions: [{type: Ready, status: Unknown}]";
const EVERY_NODE: &str = "backendSetName: web, service: {name: $web, namespace: default, port: 80}";

#[tokio::test]
async fn node_joins_with_its_address_and_leaves_by_taint_or_deletion_but_not_by_cordon() {
    let Some(s) = Scene::alone().await else { return };
    let _operator = s.launch().await.start().await;
    s.add_bare_node(4).await;
    s.edit_node(1, CORDON).await;
    s.node_status(1, LOST).await;
    let lb = s.pair("lb");
    lb.register(EVERY_NODE).await;
    lb.has(&[1, 2, 3]).await;
    lb.warns(&s.expand("$n4")).await;

    s.add_node(4).await;
    lb.has(&[1, 2, 3, 4]).await;
    s.edit_node(2, SCALE_DOWN).await;
    s.remove::<Node>("$n3").await;
    lb.has(&[1, 4]).await;
}

#[tokio::test]
async fn set_is_left_alone_while_no_node_is_ready() {
    let Some(s) = Scene::alone().await else { return };
    let _operator = s.launch().await.start().await;
    let lb = s.pair("lb");
    for n in 1..=3 {
        s.node_status(n, LOST).await;
    }
    s.end_pod(1).await;
    s.endpoints_are_on(&[]).await;
    lb.follow_pods("").await;
    lb.reports("REGISTERING", "Held", "no Node is Ready").await;
    lb.assert_untouched();
    s.add_node(2).await;
    lb.has(&[]).await;
}

#[tokio::test]
async fn node_with_a_pod_stays_through_cordon_and_taint_but_not_the_exclusion_label() {
    let Some(s) = Scene::new().await else { return };
    s.start_pod(2).await;
    s.start_pod(3).await;
    for (n, patch) in [(1, CORDON), (2, SCALE_DOWN), (3, EXCLUDE)] {
        s.edit_node(n, patch).await;
    }
    s.endpoints_are_on(&[1, 2, 3]).await;
    let lb = s.pair("lb");
    lb.follow_pods("").await;
    lb.has(&[1, 2]).await;
    s.end_pod(1).await;
    s.end_pod(2).await;
    lb.has(&[3]).await;
    lb.warns("label is ignored").await;
}
