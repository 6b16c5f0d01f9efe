//! What reaches a copy, and how it is kept right.

use k8s_openapi::api::core::v1::Namespace;
use kube_core::params::PostParams;
use trimtab::Object;
use trimtab::testenv::eventually;

use super::scene::{DEV_TO_QAT, Scene};

#[tokio::test]
async fn samples_copy_as_they_say_and_kubectl_shows_the_columns() {
    let s = Scene::new().await;
    s.namespace("dev", "").await;
    s.namespace("qat", "").await;
    s.namespace("$qat", "labels: {provider: shared}").await;
    s.put("dev/provider", "data: {k: v}").await;
    s.cluster.apply(include_str!("../../../manifests/samples/configmap-copy.yaml")).await;
    s.cluster.apply(include_str!("../../../manifests/samples/configmap-sync.yaml")).await;
    s.holds("qat/provider", "k: v").await;
    s.holds("$qat/provider", "k: v").await;
    s.reports("trimtab-system/provider", "InSync").await;

    let Some(kubectl) = s.cluster.kubectl() else { return trimtab_harness::skip_without("kubectl") };
    let cache = tempfile::tempdir().unwrap();
    let mut get = std::process::Command::new(kubectl);
    get.env_clear().env("HOME", cache.path()).env("KUBECONFIG", s.cluster.kubeconfig());
    let table = get.args(["get", "configmapsync", "provider", "-n", "trimtab-system"]).output().unwrap().stdout;
    let table = String::from_utf8(table).unwrap();
    let words: Vec<_> = table.split_whitespace().take(10).collect();
    assert_eq!(words.join(" "), "NAME READY TARGETS INSYNC LASTSYNC AGE provider True 1 1");
}

#[tokio::test]
async fn copy_follows_its_source_with_one_write_for_each_change() {
    let s = Scene::new().await;
    let status = s.settle("$c", DEV_TO_QAT, "InSync").await;
    assert_eq!((status.sources, status.targets, status.in_sync, status.last_sync_time.is_some()), (1, 1, 1, true));
    s.event("$c", "InSync").await;

    s.put("$dev/x", "data: {new: v}, binaryData: {k: AAE=}").await;
    assert_eq!(s.holds("$qat/x", "new: v").await.binary_data.unwrap()["k"].0, [0, 1]);
    s.put("$dev/x", "").await;
    assert_eq!(s.holds("$qat/x", "").await.binary_data, None);
    s.delete("$dev/x").await;
    s.gone("$qat/x").await;
    s.reports("$c", "NoMatches").await;
    s.put("$dev/later", "data: {k: v}").await;
    s.holds("$qat/later", "k: v").await;

    s.delete_sync("$c").await;
    assert_eq!(s.get("$qat/later").await, None);
    assert_eq!(s.writes_in("$qat"), ["create", "update", "update", "delete", "create", "delete"]);
    assert!(s.writes_in("$dev").is_empty());
}

#[tokio::test]
async fn labels_are_copied_but_tracking_keys_never_and_other_peoples_stay() {
    let s = Scene::new().await;
    let source = |label: &str, build: u32| {
        format!(
            "metadata: {{labels: {{{label}: v, app.kubernetes.io/instance: app}}, \
             annotations: {{note: v, build: '{build}', argocd.argoproj.io/tracking-id: app}}}}"
        )
    };
    s.put("$dev/x", &source("old", 1)).await;
    s.settle("$c", &format!("{DEV_TO_QAT}, excludeAnnotations: [build]"), "InSync").await;
    s.edit("$qat/x", "metadata: {labels: {theirs: v}}").await;
    s.put("$dev/x", &source("old", 2)).await;
    s.put("$dev/x", &source("new", 3)).await;

    let copy = s.until("$qat/x", "to get the label", |copy| copy.label("new").is_some()).await;
    assert!(copy.labels().keys().eq(["new", "theirs", "trimtab.dev/copy"]));
    assert!(copy.annotations().keys().filter(|key| !key.starts_with("trimtab.dev/")).eq(["note"]));
    assert_eq!(s.writes_in("$qat"), ["create", "update"]);
}

#[tokio::test]
async fn damaged_copy_is_repaired_without_a_visit_to_the_others() {
    let s = Scene::new().await;
    s.namespace("$other", "").await;
    s.settle("$c", &format!("{DEV_TO_QAT}, targetNamespaces: [$other]"), "InSync").await;

    s.edit("$qat/x", "data: {k: overwritten, extra: v}").await;
    s.holds("$qat/x", "k: v1").await;
    s.edit("$qat/x", "metadata: {labels: {trimtab.dev/copy: null}}, data: {k: hidden}").await;
    assert_eq!(s.holds("$qat/x", "k: v1").await.label("trimtab.dev/copy"), Some("true"));
    s.delete("$qat/x").await;
    s.holds("$qat/x", "k: v1").await;

    s.event("$c", "Repaired").await;
    assert_eq!((s.requests_in("$other").len(), s.requests_in("$dev").len()), (1, 1));
}

#[tokio::test]
async fn contested_copy_is_repaired_slowly_and_says_so() {
    let s = Scene::new().await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    // The fight goes on in the background, so that it is as fast as the operator.
    let fight = async {
        loop {
            s.edit("$qat/x", "data: {k: mine}").await;
            s.holds("$qat/x", "k: v1").await;
        }
    };
    let slowed = s.status("$c", "slowed repairs", |status| {
        status.problems.iter().any(|problem| problem.message.contains("slowed"))
    });
    tokio::select! { () = fight => {}, _ = slowed => {} }
    assert!(s.writes_in("$qat").len() > 20);

    // A change of the source is no repair, and does not wait.
    s.put("$dev/x", "data: {k: v2}").await;
    s.holds("$qat/x", "k: v2").await;
    s.reports("$c", "InSync").await;
}

#[tokio::test]
async fn immutable_copy_is_recreated() {
    let s = Scene::new().await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    let frozen = s.edit("$qat/x", "data: {k: theirs}, immutable: true").await;
    let thawed = s.holds("$qat/x", "k: v1").await;
    assert!(thawed.uid() != frozen.uid() && thawed.immutable.is_none());
    s.event("$c", "Recreated").await;

    s.put("$dev/x", "data: {k: v2}, immutable: true").await;
    let copy = s.holds("$qat/x", "k: v2").await;
    assert_eq!((copy.uid(), copy.immutable), (thawed.uid(), Some(true)));
}

#[tokio::test]
async fn whole_namespace_copy_passes_over_ca_config_maps() {
    let s = Scene::new().await;
    for key in ["$dev/kube-root-ca.crt", "$qat/kube-root-ca.crt", "$dev/istio-ca-root-cert"] {
        s.put(key, "data: {ca.crt: pem}").await;
    }
    assert_eq!(s.settle("$c", DEV_TO_QAT, "InSync").await.sources, 1);
    assert_eq!(s.writes_in("$qat"), ["create"]);
}

#[tokio::test]
async fn namespace_is_served_when_it_appears_is_labelled_or_comes_back() {
    let s = Scene::new().await;
    let spec = "sourceNamespace: $dev, targetNamespace: $late, namespaceSelector: {matchLabels: {group: $g}}";
    s.settle("$c", spec, "NamespaceMissing").await;
    s.namespace("$late", "").await;
    s.holds("$late/x", "k: v1").await;
    s.namespace("$qat", "labels: {group: $g}").await;
    s.holds("$qat/x", "k: v1").await;
    s.namespace("$qat", "").await;
    s.gone("$qat/x").await;

    // What the namespace controller would do.
    s.terminate("$late").await;
    s.delete("$late/x").await;
    let (namespaces, late) = (kube_client::Api::<Namespace>::all(s.cluster.kube()), s.expand("$late"));
    let emptied = Namespace { spec: None, ..namespaces.get(&late).await.unwrap() };
    namespaces.replace_subresource("finalize", &late, &PostParams::default(), &emptied).await.unwrap();
    eventually("the namespace to go", || async { namespaces.get_opt(&late).await.unwrap().is_none().then_some(()) })
        .await;
    s.namespace("$late", "").await;
    s.holds("$late/x", "k: v1").await;
}

#[tokio::test]
async fn source_is_copied_while_its_labels_match() {
    let s = Scene::new().await;
    s.settle("$c", &format!("{DEV_TO_QAT}, configMapSelector: {{matchLabels: {{shared: v}}}}"), "NoMatches").await;
    s.edit("$dev/x", "metadata: {labels: {shared: v}}").await;
    s.holds("$qat/x", "k: v1").await;
    s.edit("$dev/x", "metadata: {labels: {shared: null}}").await;
    s.gone("$qat/x").await;
}

#[tokio::test]
async fn opposite_syncs_exchange_their_originals_and_stop() {
    let s = Scene::new().await;
    s.put("$qat/z", "data: {k: qat}").await;
    s.sync("$there", DEV_TO_QAT).await;
    s.settle("$back", "sourceNamespace: $qat, targetNamespace: $dev", "InSync").await;
    assert_eq!(s.reports("$there", "InSync").await.sources, 1);
    let chain = "sourceNamespace: $qat, configMapName: x, destinationNamespace: $dev, destinationName: again";
    s.settle("trimtab-system/$chain", chain, "SourceIsCopy").await;
    assert_eq!([s.writes_in("$dev"), s.writes_in("$qat")], [["create"], ["create"]]);
}

#[tokio::test]
async fn renamed_copy_replaces_the_old_one() {
    let s = Scene::new().await;
    let spec = "configMapName: x, destinationNamespace: $dev, destinationName";
    s.settle("$dev/s", &format!("{spec}: a"), "InSync").await;
    s.settle("$dev/s", &format!("{spec}: b"), "InSync").await;
    assert!(s.get("$dev/a").await.is_none() && s.get("$dev/b").await.is_some());
}
