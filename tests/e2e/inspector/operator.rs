//! The page of our own operator, while each of its controllers has trouble.

use k8s_openapi::api::core::v1::{ConfigMap, ResourceQuota};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use serde_json::{Value, json};
use trimtab::client::Patch;
use trimtab::testenv::{Port, eventually};
use trimtab::{Object, Scope, Typed};
use trimtab_controllers::lb_registrar::oci_stand_in::{ApiKey, StandIn};
use trimtab_harness::Cluster;

use super::browser::{Browser, LAPTOP, PHONE};

const WELL: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: payments}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: dev}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: qat}}
---
{apiVersion: uds.dev/v1alpha1, kind: Package, metadata: {namespace: shop, name: pay}, spec: {}}
---
{apiVersion: uds.dev/v1alpha1, kind: Package, metadata: {namespace: payments, name: ledger}, spec: {}}
---
{apiVersion: v1, kind: Node, metadata: {name: worker-1, labels: {pool: batch}}}
---
apiVersion: factotum.io/v1alpha1
kind: NodeConfig
metadata: {name: batch}
spec: {selector: {nodeSelector: {pool: ^batch$}}, labels: {team: data}}
";

const MISTAKES: &str = "
apiVersion: factotum.io/v1alpha1
kind: NodeConfig
metadata: {name: typo}
spec: {selector: {nodeSelector: {pool: '('}}, labels: {team: web}}
---
apiVersion: factotum.io/v1alpha1
kind: NodeConfig
metadata: {name: rival}
spec: {selector: {nodeSelector: {pool: ^batch$}}, labels: {team: web}}
---
apiVersion: trimtab.dev/v1alpha1
kind: ConfigMapCopy
metadata: {name: nowhere}
spec: {sourceNamespace: dev, targetNamespace: absent}
---
apiVersion: nodes.peppy-ratio.dev/v1alpha1
kind: LBRegistrar
metadata: {name: web}
spec: {loadBalancerId: ocid1.loadbalancer.oc1.phx.unknown, backendSetName: web, nodePort: 30080}
";

/// Allows the namespace no more objects of a kind. No controller runs that would fill in the quota's status.
async fn forbid(cluster: &Cluster, namespace: &str, count: &str) {
    let (metadata, none) = (json!({"namespace": namespace, "name": "none"}), json!({count: "0"}));
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": none}});
    cluster.apply(&quota.to_string()).await;
    let (quotas, status) =
        (cluster.client().await.api::<ResourceQuota>(), json!({"status": {"hard": none, "used": none}}));
    quotas.patch_status(&format!("{namespace}/none").as_str().into(), Patch::merge(status)).await.unwrap();
}

/// Waits until the server enforces a quota on such objects.
async fn until_rejected<K: Typed + serde::Serialize>(cluster: &Cluster, object: Value) {
    let (api, object) = (cluster.client().await.api::<K>(), serde_json::from_value(object).unwrap());
    eventually("the quota to hold", || async { api.dry_run_create(&object).await.err() }).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow; .ci/run runs it"]
async fn first_screen_names_each_broken_resource_and_a_search_finds_what_was_done_for_it() {
    let (cluster, key, port) = (Cluster::start().await, ApiKey::generate(), Port::reserve().unwrap());
    let (oci, metadata) =
        (StandIn::start(&key).unwrap(), json!({"namespace": "trimtab-system", "name": "oci-api-key"}));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": key.secret_data()});
    cluster.apply(&secret.to_string()).await;
    cluster.apply(WELL).await;
    let launch = cluster.operator().await.args(["--namespace=trimtab-system", "--oci-endpoint", &oci.endpoint()]);
    let _operator = launch.args([format!("--inspect-bind-address={}", port.address())]).start().await;
    let Some(browser) = Browser::open(&format!("http://{}/", port.address())) else { return };
    browser.sees("#kinds", "2 of 2 Ready").await;
    browser.sees_on_screen("#health", "Healthy").await;
    browser.screenshot("healthy");

    // A default-deny policy that cannot be put back.
    forbid(&cluster, "shop", "count/networkpolicies.networking.k8s.io").await;
    until_rejected::<NetworkPolicy>(&cluster, json!({"metadata": {"namespace": "shop", "name": "a"}, "spec": {}}))
        .await;
    let policies = cluster.client().await.api::<NetworkPolicy>();
    let all = policies.list(&Scope::namespace("shop")).await.unwrap();
    let deny = all.iter().filter_map(|entry| entry.object()).find(|policy| policy.name().starts_with("deny"));
    policies.delete(&**deny.unwrap()).await.unwrap();
    browser.sees_on_screen("#health", "1 resource not Ready").await;
    browser.sees_on_screen("#resources a", "Package/shop/pay").await;
    browser.sees_on_screen("#resources p", "exceeded quota: none").await;

    cluster.apply(MISTAKES).await;
    for (name, reason) in [
        ("NodeConfig/typo", "Invalid"),
        ("NodeConfig/rival", "Conflict"),
        ("ConfigMapCopy/nowhere", "absent"),
        ("LBRegistrar/web", "404"),
        ("LBRegistrar/web", "The next try"),
    ] {
        browser.sees(&format!("#resources tr[data-id$='{name}']"), reason).await;
    }
    browser.click("#resources a", "LBRegistrar/web").await;
    browser.sees("#keys .writes", "get OCI backend set web").await;
    browser.sees("#keys .error", "OCI is asked again in").await;
    browser.screenshot("registrar");
    browser.search("nodeconfig/batch");
    browser.sees("#keys a.key", "target/worker-1").await;

    // It is found although the key of the namespace `payments` fits too.
    browser.search("package/pay");
    browser.sees("#resources tr:first-child a", "Package/shop/pay").await;
    browser.sees("#keys .card:first-child[data-id='package shop']", "Package/shop/pay").await;

    forbid(&cluster, "qat", "count/configmaps").await;
    until_rejected::<ConfigMap>(&cluster, json!({"metadata": {"namespace": "qat", "name": "a"}})).await;
    let source =
        |number| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{namespace: dev, name: app-{number}}}}}");
    cluster.apply(&Vec::from_iter((0..61).map(source)).join("\n---\n")).await;
    cluster.apply(include_str!("../../../manifests/samples/configmap-copy.yaml")).await;
    browser.click("h1 a", "Trimtab").await;
    for (size, name) in [(PHONE, "trouble-narrow"), ((1440, 900), "trouble"), (LAPTOP, "trouble-laptop")] {
        browser.resize(size);
        browser.sees_on_screen("#health a", "63 keys failing").await;
        browser.sees("#resources", "61 keys").await;
        browser.screenshot(name);
    }
    browser.click("#resources a", "61 keys").await;
    browser.click("#keys-pages a[href*=dev-to-qat]", "Show all 61").await;
    browser.counts("#keys .card", 61).await;
    browser.screenshot("failing");
    browser.click("#keys a.key", "ConfigMap/qat/app-60").await;
    browser.counts("#keys .card", 1).await;
    browser.sees("#keys", "for ConfigMapCopy/dev-to-qat").await;
    for (search, total) in [("failed", "of 63"), ("quota", "of 62")] {
        browser.search(search);
        browser.sees("#keys-count", total).await;
    }
    browser.evaluate("document.querySelector('#pipeline-title').scrollIntoView()");
    browser.screenshot("pipeline");
}
