//! Whose a ConfigMap is, and when it goes.

use k8s_openapi::api::core::v1::ConfigMap;
use trimtab::Object;

use super::scene::{DEV_TO_QAT, Scene};

#[tokio::test]
async fn unmanaged_config_map_is_left_alone_and_its_place_filled_once_free() {
    let s = Scene::new().await;
    s.put("$qat/x", "data: {k: v1}").await;
    let status = s.settle("$c", DEV_TO_QAT, "Conflict").await;
    assert_eq!((status.conflicted, &*status.problems[0].name), (1, "x"));
    assert!(s.writes_in("$qat").is_empty());

    s.delete("$qat/x").await;
    assert!(s.reports("$c", "InSync").await.problems.is_empty());
    s.holds("$qat/x", "k: v1").await;
}

#[tokio::test]
async fn annotated_config_map_is_adopted_in_place() {
    let s = Scene::new().await;
    s.put("$qat/x", "data: {own: v}").await;
    s.settle("$c", DEV_TO_QAT, "Conflict").await;
    let offered = s.edit("$qat/x", "metadata: {annotations: {trimtab.dev/adopt: $dev/x}}").await;
    let copy = s.holds("$qat/x", "k: v1").await;
    assert_eq!(
        (copy.uid(), copy.annotation("trimtab.dev/adopt")),
        (offered.uid(), offered.annotation("trimtab.dev/adopt"))
    );
}

#[tokio::test]
async fn two_sources_of_one_name_have_one_stable_owner_who_hands_over_by_update() {
    let s = Scene::new().await;
    s.namespace("$stage", "").await;
    s.put("$stage/x", "data: {k: stage}").await;
    s.put("$stage/z", "data: {k: stage}").await;
    s.settle("$first", DEV_TO_QAT, "InSync").await;
    s.settle("$second", "sourceNamespace: $stage, targetNamespace: $qat", "Conflict").await;
    s.status("$second", "one of each", |status| (status.targets, status.in_sync, status.conflicted) == (2, 1, 1)).await;
    s.holds("$qat/x", "k: v1").await;

    s.delete_sync("$first").await;
    s.holds("$qat/x", "k: stage").await;
    s.reports("$second", "InSync").await;
    assert_eq!(s.writes_in("$qat"), ["create", "create", "update"]);
}

#[tokio::test]
async fn clone_of_a_copy_is_neither_updated_nor_deleted() {
    let s = Scene::new().await;
    s.namespace("$mine", "").await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    let mut clone = s.get("$qat/x").await.unwrap();
    (clone.metadata.namespace, clone.metadata.resource_version) = (Some(s.expand("$mine")), None);
    s.client.api::<ConfigMap>().create(&clone).await.unwrap();

    s.put("$dev/x", "data: {k: v2}").await;
    s.holds("$qat/x", "k: v2").await;
    s.settle("$c", &format!("{DEV_TO_QAT}, targetNamespaces: [$mine]"), "Conflict").await;
    s.delete_sync("$c").await;
    assert!(s.writes_in("$mine").is_empty());
}

#[tokio::test]
async fn retained_copies_outlive_a_renamed_sync_and_go_to_its_successor() {
    let s = Scene::new().await;
    let spec = format!("{DEV_TO_QAT}, deletionPolicy: Retain");
    s.settle("$old", &spec, "InSync").await;
    s.delete_sync("$old").await;
    let kept = s.holds("$qat/x", "k: v1").await;
    assert_eq!(Vec::from_iter(kept.annotations().keys()), ["trimtab.dev/adopt", "trimtab.dev/copied-keys"]);
    assert_eq!(kept.annotation("trimtab.dev/adopt"), Some(&*s.expand("$dev/x")));

    s.settle("$new", &spec, "InSync").await;
    let copy = s.get("$qat/x").await.unwrap();
    assert_eq!(copy.annotation("trimtab.dev/owner"), Some(&*s.expand("ConfigMapCopy/$new")));
    assert_eq!(s.writes_in("$qat"), ["create", "update", "update"]);
}

#[tokio::test]
async fn deleting_the_source_namespace_empties_no_other() {
    let s = Scene::new().await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    s.terminate("$dev").await;
    s.delete("$dev/x").await;
    s.reports("$c", "SourceMissing").await;
    assert_eq!(s.writes_in("$qat"), ["create"]);

    s.delete_sync("$c").await;
    assert_eq!(s.get("$qat/x").await, None);
}

#[tokio::test]
async fn copies_that_are_going_anyway_do_not_hold_the_finalizer() {
    let s = Scene::new().await;
    s.namespace("$old", "").await;
    s.settle("$c", &format!("{DEV_TO_QAT}, targetNamespaces: [$old]"), "InSync").await;
    assert_eq!(s.get_sync("$c").await.unwrap().metadata.finalizers.unwrap(), ["trimtab.dev/configmap-sync"]);
    s.edit("$qat/x", "metadata: {finalizers: [example.com/hold]}").await;
    s.terminate("$old").await;

    s.delete_sync("$c").await;
    assert!(s.get("$qat/x").await.unwrap().is_deleting());
}
