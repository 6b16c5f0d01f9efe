//! Syncs that need consent.

use super::scene::Scene;

#[tokio::test]
async fn reading_another_namespace_needs_consent_by_exact_name() {
    let s = Scene::new().await;
    s.namespace("$qat-2", "").await;
    s.edit("$dev/x", "metadata: {annotations: {trimtab.dev/share-with: $qat}}").await;
    s.settle("$qat/s", "sourceNamespace: $dev, configMapName: x, destinationNamespace: $qat", "InSync").await;
    let pull = "sourceNamespace: $dev, configMapName: x, destinationNamespace: $qat-2";
    let status = s.settle("$qat-2/s", pull, "NotPermitted").await;
    assert!(status.problems[0].message.ends_with(&s.expand("trimtab.dev/share-with: $qat-2")));
    assert!(s.writes_in("$qat-2").is_empty());

    s.edit("$dev/x", "metadata: {annotations: {trimtab.dev/share-with: 'other, $qat-2'}}").await;
    s.holds("$qat-2/x", "k: v1").await;
    s.gone("$qat/x").await;
    s.reports("$qat/s", "NotPermitted").await;
}

#[tokio::test]
async fn tenant_pushes_only_to_namespaces_that_accept_it() {
    let s = Scene::new().await;
    let status = s.settle("$dev/s", "configMapName: x, namespaceSelector: {}", "NoMatches").await;
    assert_eq!((status.targets, status.problems.len()), (0, 0));

    s.namespace("$qat", "annotations: {trimtab.dev/accept-from: $dev}").await;
    assert_eq!(s.reports("$dev/s", "InSync").await.targets, 1);
    s.holds("$qat/x", "k: v1").await;
    s.namespace("$qat", "annotations: {trimtab.dev/accept-from: ''}").await;
    s.gone("$qat/x").await;
}

#[tokio::test]
async fn status_without_consent_is_the_same_whether_or_not_the_other_ends_exist() {
    let s = Scene::new().await;
    let spec = "sourceNamespace: $from, configMapName: x, destinationNamespace: $to";
    let absent = s.settle("$dev/absent", spec, "NotPermitted").await;
    s.namespace("$from", "").await;
    s.namespace("$to", "").await;
    s.put("$from/x", "").await;
    let mut present = s.settle("$dev/present", spec, "NotPermitted").await;
    for (condition, other) in present.conditions.iter_mut().zip(&absent.conditions) {
        condition.last_transition_time = other.last_transition_time.clone();
    }
    assert_eq!(present, absent);
    assert_eq!(s.event("$dev/present", "NotPermitted").await.note, s.event("$dev/absent", "NotPermitted").await.note);
}

#[tokio::test]
async fn tenant_with_a_copy_of_its_own_is_not_told_that_another_namespace_is_missing() {
    let s = Scene::new().await;
    s.settle("$dev/s", "configMapName: x, destinationNamespace: $dev, destinationName: z", "InSync").await;
    let probe = "sourceNamespace: $nowhere, configMapSelector: {}, destinationNamespace: $dev";
    s.settle("$dev/s", probe, "RemovalHeld").await;
    s.approve("$dev/s").await;
    s.reports("$dev/s", "NoMatches").await;
    s.gone("$dev/z").await;
}

#[tokio::test]
async fn withdrawn_consent_removes_the_copies_of_an_invalid_or_paused_sync() {
    for (edit, reason) in [("typo: 1", "Invalid"), ("paused: true", "Paused")] {
        let s = Scene::new().await;
        s.namespace("$team", "").await;
        s.namespace("$qat", "annotations: {trimtab.dev/accept-from: $team}").await;
        s.edit("$dev/x", "metadata: {annotations: {trimtab.dev/share-with: $team}}").await;
        let spec = "sourceNamespace: $dev, configMapName: x, destinationNamespaces: [$qat, $team]";
        s.settle("$team/s", spec, "InSync").await;
        s.settle("$team/s", &format!("{spec}, {edit}"), reason).await;

        s.namespace("$qat", "").await;
        s.gone("$qat/x").await;
        s.holds("$team/x", "k: v1").await;
        s.edit("$dev/x", "metadata: {annotations: null}").await;
        s.gone("$team/x").await;
    }
}
