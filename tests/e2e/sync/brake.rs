//! Edits and accidents that would remove many copies, or make many.

use k8s_openapi::api::core::v1::Namespace;

use super::scene::{DEV_TO_QAT, Scene};

const TYPO: &str = "sourceNamespace: $dev, targetNamespace: $qta";

#[tokio::test]
async fn typo_removes_nothing_until_that_very_generation_is_approved() {
    let s = Scene::new().await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    let status = s.settle("$c", TYPO, "RemovalHeld").await;
    let (message, command) =
        (&status.conditions[0].message, s.expand("configmapcopy/$c trimtab.dev/approve-generation=2"));
    assert!(message.contains("1 in all") && message.ends_with(&command), "{message}");
    assert_eq!(s.event("$c", "RemovalHeld").await.type_.unwrap(), "Warning");

    s.settle("$c", DEV_TO_QAT, "InSync").await;
    s.approve("$c").await;
    s.settle("$c", TYPO, "RemovalHeld").await;
    // Once the hold is reported, a namespace that happens to match is served, and does not end it.
    s.namespace("$qta", "").await;
    s.status("$c", "the new copy", |status| status.in_sync == 1).await;
    assert_eq!(s.writes_in("$qat"), ["create"]);
    s.approve("$c").await;
    s.gone("$qat/x").await;
    s.reports("$c", "InSync").await;
}

#[tokio::test]
async fn limits_hold_removals_and_new_namespaces() {
    let s = Scene::new().await;
    s.namespace("$new", "").await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    s.settle("$c", &format!("{DEV_TO_QAT}, targetNamespaces: [$new], maxMatched: 1"), "TooManyMatches").await;
    s.delete("$qat/x").await;
    s.holds("$qat/x", "k: v1").await;
    assert!(s.writes_in("$new").is_empty());

    s.settle("$c", "sourceNamespace: $dev, targetNamespace: $new, maxRemovals: 50%", "RemovalHeld").await;
    s.holds("$new/x", "k: v1").await;
    s.holds("$qat/x", "k: v1").await;
    s.delete_sync("$c").await;
    assert_eq!(s.get("$qat/x").await, None);
}

#[tokio::test]
async fn paused_sync_follows_nothing_until_it_is_resumed() {
    let s = Scene::new().await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    s.settle("$c", &format!("{DEV_TO_QAT}, paused: true"), "Paused").await;
    s.put("$dev/x", "data: {k: v2}").await;
    s.put("$dev/z", "").await;
    s.status("$c", "both sources", |status| status.sources == 2).await;
    assert_eq!(s.writes_in("$qat"), ["create"]);
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    s.holds("$qat/x", "k: v2").await;
}

#[tokio::test]
async fn copies_stay_when_their_source_namespace_is_created_again_empty() {
    let s = Scene::new().await;
    s.put("$dev/z", "data: {k: v1}").await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    s.terminate("$dev").await;
    s.delete("$dev/x").await;
    s.delete("$dev/z").await;
    let namespaces = s.client.api::<Namespace>();
    let mut terminating = namespaces.get(&s.key("$dev")).await.unwrap().unwrap();
    terminating.spec = Some(Default::default());
    let finalize = http::Request::put(s.expand("/api/v1/namespaces/$dev/finalize"))
        .body(serde_json::to_vec(&terminating).unwrap());
    s.cluster.kube().request_text(finalize.unwrap()).await.unwrap();
    s.status("$c", "no source", |status| status.sources == 0).await;

    s.namespace("$dev", "").await;
    s.put("$dev/x", "data: {k: v2}").await;
    s.holds("$qat/x", "k: v2").await;
    s.status("$c", "the other source", |status| status.problems.len() == 1 && status.problems[0].name == "z").await;
    s.delete("$dev/x").await;
    s.gone("$qat/x").await;
    s.holds("$qat/z", "k: v1").await;
    s.delete("$qat/z").await;
    s.reports("$c", "NoMatches").await;
}
