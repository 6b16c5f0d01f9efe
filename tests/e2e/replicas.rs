//! Two operators, of which one leads.

use std::future::ready;

use k8s_openapi::api::core::v1::ConfigMap;
use rustix::process::Signal;
use trimtab::testenv::eventually;

use crate::harness::{Cluster, Launch, Operator};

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

    let third = standby(&cluster, "10m").await;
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
