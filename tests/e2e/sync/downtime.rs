//! Tests that start, stop or cut off the operator. They take turns in a cluster of their own.

use std::future::ready;

use kube_core::DynamicObject;
use serde_json::json;
use tokio::sync::{Mutex, MutexGuard, OnceCell};
use trimtab::client::Patch;
use trimtab::testenv::eventually;
use trimtab::{Object, Scope, Typed};
use trimtab_controllers::sync::{ConfigMapCopy, ConfigMapSync, SyncStatus};
use trimtab_harness::{Cluster, Launch, Operator};

use super::scene::{DEV_TO_QAT, Scene};

/// A scene in a cluster with no operator and no sync.
async fn turn() -> (MutexGuard<'static, ()>, Scene) {
    static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
    static TURN: Mutex<()> = Mutex::const_new(());
    let (turn, scene) = (TURN.lock().await, Scene::within(CLUSTER.get_or_init(Cluster::start).await).await);
    for kind in [ConfigMapSync::api_kind(), ConfigMapCopy::api_kind()] {
        let api = scene.client.api_of::<DynamicObject>(kind);
        for sync in api.list(&Scope::all()).await.unwrap() {
            let freed = api.patch(&sync.key(), Patch::merge(json!({"metadata": {"finalizers": null}}))).await.unwrap();
            api.delete(&freed).await.unwrap();
        }
    }
    (turn, scene)
}

async fn launch(s: &Scene) -> Launch {
    s.cluster.operator().await.args(["--controllers", "configmap-sync"])
}

/// Waits until the operator has reconciled at least `reconciles` times and has nothing left to do.
async fn idle(operator: &Operator, reconciles: u32) {
    let metric = |name| operator.metric(name, &[]).unwrap_or_default();
    eventually("the operator to be idle", || {
        let done = metric("controller_runtime_reconcile_total");
        let busy = metric("workqueue_depth") + metric("controller_runtime_active_workers");
        ready(
            (done >= reconciles.into() && busy == 0.0 && done == metric("controller_runtime_reconcile_total"))
                .then_some(()),
        )
    })
    .await;
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn restart_sends_no_write_whatever_the_syncs_report() {
    let (_turn, s) = turn().await;
    s.namespace("$taken", "").await;
    s.put("$taken/x", "").await;
    for i in 0..20 {
        s.put(&format!("$dev/more-{i}"), "metadata: {labels: {a: b}}, data: {k: v}").await;
    }
    let syncs = [
        ("$fine", DEV_TO_QAT, "InSync"),
        ("$unmanaged", "sourceNamespace: $dev, targetNamespace: $taken", "Conflict"),
        ("$waiting", DEV_TO_QAT, "Conflict"),
        ("$qat/tenant", "sourceNamespace: $dev, configMapName: x, destinationNamespace: $qat", "NotPermitted"),
        ("$invalid", "sourceNamespace: $dev, targetNamespace: $qat, typo: 1", "Invalid"),
        ("$no-target", "sourceNamespace: $dev, targetNamespace: $nowhere", "NamespaceMissing"),
        ("$sourceless", "sourceNamespace: $nowhere, targetNamespace: $qat", "SourceMissing"),
    ];
    let first = launch(&s).await.start().await;
    for (key, spec, reason) in syncs {
        s.sync(key, spec).await;
        let evaluated = |status: &SyncStatus| {
            status.conditions[0].reason == reason
                && (reason != "Conflict" || status.in_sync + status.conflicted == status.targets)
        };
        s.status(key, reason, evaluated).await;
    }
    first.stop().await;

    let second = launch(&s).await.start().await;
    // A survey and a status for each sync, and 21 targets in each of two namespaces.
    idle(&second, 2 * 7 + 2 * 21).await;
    second.stop().await;
    assert_eq!(second.writes(s.cluster), []);
    let read_copies = second.requests(s.cluster).into_iter().filter(|request| request.namespace == s.expand("$qat"));
    assert_eq!(read_copies.count(), 0);
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn what_changed_while_the_operator_was_down_is_put_right() {
    let (_turn, s) = turn().await;
    // The selector goes on matching `$staying`. If it matched nothing after the edit, the brake would hold that.
    let selected = "labels: {group: $g}";
    for (name, labels) in [("$listed", ""), ("$labelled", selected), ("$staying", selected), ("$doomed", "")] {
        s.namespace(name, labels).await;
    }
    s.put("$dev/z", "").await;
    let selecting = format!("{DEV_TO_QAT}, namespaceSelector: {{matchLabels: {{group: $g}}}}");
    let first = launch(&s).await.start().await;
    s.settle("$c", &format!("{selecting}, targetNamespaces: [$listed]"), "InSync").await;
    s.settle("$deleted", "sourceNamespace: $dev, targetNamespace: $doomed", "InSync").await;
    first.stop().await;

    s.sync("$c", &selecting).await;
    s.namespace("$labelled", "").await;
    s.start_deleting("$deleted").await;
    s.delete("$dev/z").await;
    s.edit("$qat/x", "data: {k: overwritten}").await;

    let _second = launch(&s).await.start().await;
    for key in ["$listed/x", "$labelled/x", "$doomed/x", "$qat/z"] {
        s.gone(key).await;
    }
    s.holds("$qat/x", "k: v1").await;
    s.sync_gone("$deleted").await;
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn trust_follows_the_operators_own_namespace() {
    let (_turn, s) = turn().await;
    let _operator = launch(&s).await.args(["--namespace", &s.expand("$dev")]).start().await;
    s.settle("$dev/s", "configMapName: x, destinationNamespace: $qat", "InSync").await;
    let spec = "sourceNamespace: $dev, configMapName: x, destinationNamespace: $qat, destinationName: other";
    s.settle("trimtab-system/$other", spec, "NotPermitted").await;
    s.delete_sync("trimtab-system/$other").await;
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn sync_that_loses_trust_leaves_its_copies_as_they_are() {
    let (_turn, s) = turn().await;
    let trusting = launch(&s).await.args(["--admin-namespaces", &s.expand("$dev")]).start().await;
    s.settle("$dev/s", "configMapName: x, destinationNamespace: $qat", "InSync").await;
    trusting.stop().await;
    let before = s.get("$qat/x").await.unwrap();

    let _wary = launch(&s).await.start().await;
    s.put("$dev/x", "data: {k: v2}").await;
    s.reports("$dev/s", "NotPermitted").await;
    s.delete_sync("$dev/s").await;
    assert_eq!(s.get("$qat/x").await, Some(before));
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn match_all_selector_never_touches_the_source_or_system_namespaces() {
    let (_turn, s) = turn().await;
    let operator = launch(&s).await.start().await;
    s.put("$dev/$all", "data: {k: v}").await;
    s.settle("trimtab-system/s", "sourceNamespace: $dev, configMapName: $all, namespaceSelector: {}", "InSync").await;
    s.holds("default/$all", "k: v").await;
    s.delete_sync("trimtab-system/s").await;
    assert_eq!(s.get("default/$all").await, None);
    let spared = |namespace: &str| namespace == s.expand("$dev") || namespace.starts_with("kube-");
    assert!(!operator.writes(s.cluster).iter().any(|write| spared(&write.namespace)));
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn source_that_cannot_be_read_is_not_taken_for_gone() {
    let (_turn, s) = turn().await;
    let first = launch(&s).await.start().await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    first.stop().await;
    s.delete("$dev/x").await;

    // This user may do anything but `get` a ConfigMap outside the destination.
    let login = s.cluster.service_account("trimtab-system", "blind").await.unwrap();
    let rbac = "
kind: ClusterRole
metadata: {name: blind}
rules:
- {apiGroups: ['*'], resources: ['*'], verbs: [list, watch, create, update, patch, delete]}
- {apiGroups: ['', trimtab.dev], resources: [namespaces, configmapsyncs, configmapcopies], verbs: [get]}
---
kind: ClusterRoleBinding
metadata: {name: blind}
roleRef: {kind: ClusterRole, name: blind}
subjects: [{kind: ServiceAccount, name: blind, namespace: trimtab-system}]
---
kind: RoleBinding
metadata: {name: blind, namespace: $qat}
roleRef: {kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: blind, namespace: trimtab-system}]
";
    s.cluster.apply(&s.expand(&rbac.replace("\nkind:", "\napiVersion: rbac.authorization.k8s.io/v1\nkind:"))).await;
    let blind = Launch::beside(s.cluster).env("KUBECONFIG", login.kubeconfig());
    let _blind = blind.args(["--controllers", "configmap-sync"]).start().await;
    s.status("$c", "the rejection", |status| {
        status.problems.iter().any(|problem| problem.message.contains("read the source"))
    })
    .await;
    assert!(!s.get("$qat/x").await.unwrap().is_deleting());
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn namespace_that_appears_while_the_watches_are_silent_is_served_afterwards() {
    let (_turn, s) = turn().await;
    let proxy = s.cluster.proxy().unwrap();
    let operator = Launch::beside(s.cluster).env("KUBECONFIG", proxy.kubeconfig());
    let _operator = operator.args(["--controllers", "configmap-sync"]).start().await;
    s.settle("$c", "sourceNamespace: $dev, namespaceSelector: {matchLabels: {group: $g}}", "NoMatches").await;

    proxy.stall();
    s.namespace("$new", "labels: {group: $g}").await;
    // The cut loses the held-back event.
    proxy.cut();
    proxy.resume();
    s.holds("$new/x", "k: v1").await;
}
