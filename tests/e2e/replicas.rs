//! Two operators, of which one leads.

use std::future::ready;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use rustix::process::Signal;
use trimtab::Object;
use trimtab::testenv::{Call, Interceptor, eventually};
use trimtab_harness::{Cluster, Launch, Operator};

const SETUP: &str = "
apiVersion: v1
kind: Namespace
metadata: {name: qat}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: default, name: x}
---
apiVersion: trimtab.dev/v1alpha1
kind: ConfigMapCopy
metadata: {name: c}
spec: {sourceNamespace: default, targetNamespace: qat}
";

async fn standby(cluster: &Cluster, lease_duration: &str) -> Operator {
    let flags = ["--controllers=configmap-sync", "--leader-elect", "--leader-elect-lease-duration", lease_duration];
    cluster.operator().await.args(flags).start().await
}

fn leads(operator: &Operator) -> bool {
    operator.metric("leader_election_master_status", &[("name", "trimtab")]).unwrap() == 1.0
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn standby_writes_nothing_until_the_leader_stops_or_freezes_and_the_frozen_one_nothing_after() {
    let cluster = Cluster::start().await;
    cluster.apply(SETUP).await;
    let api = cluster.client().await.api::<ConfigMap>();
    let copy = async || eventually("the copy", || async { api.get(&"qat/x".into()).await.unwrap() }).await;

    // Its lease outlasts every wait of this test, so only a release can hand it over.
    let first = standby(&cluster, "10m").await;
    copy().await;
    let second = standby(&cluster, "15s").await;
    second.logged("standing by").await;
    api.delete(&copy().await).await.unwrap();
    copy().await;
    assert!(leads(&first) && !leads(&second) && second.writes(&cluster).is_empty());

    first.stop().await;
    api.delete(&copy().await).await.unwrap();
    let repaired = copy().await;
    assert!(leads(&second));

    let third = standby(&cluster, "15s").await;
    third.logged("standing by").await;
    second.signal(Signal::STOP);
    eventually("the third to lead", || ready(leads(&third).then_some(()))).await;
    let writes = second.writes(&cluster).len();
    // The frozen one finds this event waiting when it wakes.
    api.delete(&repaired).await.unwrap();
    copy().await;
    second.signal(Signal::CONT);
    assert_eq!(second.exited().await.code(), Some(1));
    assert!(second.logs().contains("lost the lease"));
    assert_eq!(second.writes(&cluster).len(), writes);
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn leader_whose_connections_die_without_closing_keeps_its_lease_and_repairs_what_it_missed() {
    let cluster = Cluster::start().await;
    cluster.apply(SETUP).await;
    let api = cluster.client().await.api::<ConfigMap>();
    let copy = async || eventually("the copy", || async { api.get(&"qat/x".into()).await.unwrap() }).await;
    let proxy = cluster.proxy().unwrap();
    let launch = Launch::beside(&cluster).env("KUBECONFIG", proxy.kubeconfig());
    let operator = launch.args(["--controllers=configmap-sync", "--leader-elect"]).start().await;
    let first = copy().await;

    proxy.silence();
    api.delete(&first).await.unwrap();
    copy().await;
    assert!(leads(&operator));
    let unanswered = operator.metric("rest_client_requests_total", &[("code", "<error>")]);
    assert!(unanswered.is_some(), "the silence was never felt");
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn successor_whose_watch_lags_does_not_undo_its_predecessors_work() {
    let cluster = Cluster::start().await;
    cluster.apply("{apiVersion: v1, kind: Namespace, metadata: {name: qat}}").await;
    let login = cluster.service_account("default", "lagging").await.unwrap();
    cluster.make_admin(&login).await;
    let interceptor = Interceptor::start(&login, Call::forward).await.unwrap();
    let flags = ["--controllers=namespace-config", "--leader-elect"];
    let first = cluster.operator().await.args(flags).start().await;
    first.logged("leading").await;
    let second = Launch::beside(&cluster).env("KUBECONFIG", interceptor.login().kubeconfig()).args(flags).spawn();
    second.logged("standing by").await;

    interceptor.pause_watches("namespaceconfigs");
    let spec = "{selector: {matchLabels: {kubernetes.io/metadata.name: qat}}, labels: {a: b}}";
    let config = "apiVersion: factotum.io/v1alpha1, kind: NamespaceConfig, metadata: {name: c}";
    cluster.apply(&format!("{{{config}, spec: {spec}}}")).await;
    let api = cluster.client().await.api::<Namespace>();
    let labelled = async || api.get(&"qat".into()).await.unwrap().filter(|namespace| namespace.label("a").is_some());
    let before = eventually("the label", labelled).await;
    first.stop().await;
    second.logged("leading").await;
    // To a successor that did not wait, the label is one that no config wants. The lag never ends, so it must relist.
    second.logged("the cache of namespaceconfigs.factotum.io is stale").await;
    let reconciles =
        async || second.metric("controller_runtime_reconcile_total", &[]).filter(|reconciles| *reconciles > 5.0);
    eventually("the successor's reconciles", reconciles).await;
    assert_eq!(labelled().await, Some(before));
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn plain_run_stands_by_for_the_installed_leader_even_while_the_lease_is_deleted() {
    let cluster = Cluster::start().await;
    cluster.apply(SETUP).await;
    let leases = cluster.client().await.api::<Lease>();
    let lease =
        async || eventually("the Lease", async || leases.get(&"trimtab-system/trimtab".into()).await.unwrap()).await;
    let flags = [
        "--controllers=configmap-sync",
        "--namespace=trimtab-system",
        "--leader-elect",
        "--leader-elect-lease-duration=10m",
    ];
    let installed = cluster.operator().await.args(flags).start().await;
    installed.logged("leading").await;
    let held = lease().await;

    let plain =
        cluster.operator().await.env_remove("TRIMTAB_LEADER_ELECT").args(["--controllers=configmap-sync"]).spawn();
    let holder = held.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref()).unwrap();
    plain.logged(&format!("standing by: {holder} leads")).await;

    // The leader renews every 80 s, so until then it does not know.
    leases.delete(&held).await.unwrap();
    let looks = || plain.requests(&cluster).iter().filter(|request| request.resource == "leases").count();
    let before = looks();
    eventually("three more looks at the Lease", || ready((looks() >= before + 3).then_some(()))).await;
    assert!(leads(&installed) && !leads(&plain) && plain.writes(&cluster).is_empty());
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn leader_outlasts_an_outage_that_is_longer_than_its_lease() {
    let cluster = Cluster::start().await;
    cluster.apply(SETUP).await;
    let api = cluster.client().await.api::<ConfigMap>();
    let copy = async || eventually("the copy", || async { api.get(&"qat/x".into()).await.unwrap() }).await;
    let proxy = cluster.proxy().unwrap();
    let launch = Launch::beside(&cluster).env("KUBECONFIG", proxy.kubeconfig()).env_remove("TRIMTAB_LEADER_ELECT");
    let operator = launch.args(["--controllers=configmap-sync", "--leader-elect-lease-duration=6s"]).start().await;
    let first = copy().await;

    proxy.cut();
    api.delete(&first).await.unwrap();
    operator.logged("the lease has lapsed").await;
    operator.logged("the cache of configmaps is stale").await;
    assert!(!leads(&operator));
    proxy.resume();
    copy().await;
    operator.stop().await;
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn advice_about_a_terminating_namespace_is_not_about_permissions() {
    let cluster = Cluster::start().await;
    let client = cluster.client().await;
    let home = client.api::<Namespace>().get(&"trimtab-system".into()).await.unwrap().unwrap();
    client.api::<Namespace>().delete(&home).await.unwrap();
    let (leases, mut lease) = (client.api::<Lease>(), Lease::default());
    (lease.metadata.namespace, lease.metadata.name) = (home.metadata.name, Some("probe".into()));
    eventually("the namespace to reject content", async || leases.dry_run_create(&lease).await.err()).await;

    let operator = Launch::beside(&cluster).env("KUBECONFIG", cluster.kubeconfig()).args(["--leader-elect"]).spawn();
    let line = operator.logged("being terminated").await;
    assert!(line.contains("Create that namespace again") && !line.contains("Grant"), "{line}");
}
