//! Moving over from other replicators, and the fields that choose keys and namespaces.

use trimtab::Object;

use super::scene::{DEV_TO_QAT, Scene};

/// The marks on a copy of Reflector's, and on one of kubernetes-replicator's.
pub(super) const THEIRS: [&str; 2] = [
    "reflector.v1.k8s.emberstack.com/auto-reflects: 'True', reflector.v1.k8s.emberstack.com/reflects: $dev/x, \
     reflector.v1.k8s.emberstack.com/reflected-version: '7', \
     reflector.v1.k8s.emberstack.com/reflected-at: '2026-01-01T00:00:00.0000000+00:00'",
    "replicator.v1.mittwald.de/replicated-at: '2026-01-01T00:00:00Z', replicator.v1.mittwald.de/replicated-keys: k, \
     replicator.v1.mittwald.de/replicated-from-version: '7', replicator.v1.mittwald.de/replicate-from: $dev/x",
];

#[tokio::test]
async fn copies_of_both_replicators_are_adopted_in_place_and_lose_their_marks() {
    for marks in THEIRS {
        let s = Scene::new().await;
        s.put("$qat/x", &format!("metadata: {{annotations: {{note: kept, {marks}}}}}, data: {{k: v1}}")).await;
        let before = s.get("$qat/x").await.unwrap();
        s.settle("$c", DEV_TO_QAT, "Conflict").await;
        s.settle("$c", &format!("{DEV_TO_QAT}, adoptExisting: IfIdentical"), "InSync").await;

        let after = s.get("$qat/x").await.unwrap();
        let others = Vec::from_iter(after.annotations().keys().filter(|key| !key.starts_with("trimtab.dev/")));
        assert_eq!((after.uid(), others), (before.uid(), vec![&"note".to_owned()]));
        s.put("$dev/x", "data: {k: v2}").await;
        s.holds("$qat/x", "k: v2").await;
        assert_eq!(s.writes_in("$qat"), ["update", "update"]);
    }
}

#[tokio::test]
async fn differing_object_is_adopted_only_with_always_and_an_event_names_the_keys_that_it_loses() {
    let s = Scene::new().await;
    s.put("$qat/x", "data: {k: v1, extra: own-value}").await;
    let status = s.settle("$c", &format!("{DEV_TO_QAT}, adoptExisting: IfIdentical"), "Conflict").await;
    assert!(status.problems[0].message.ends_with("its content differs from the source's"), "{status:?}");
    assert!(s.writes_in("$qat").is_empty());

    s.settle("$c", &format!("{DEV_TO_QAT}, adoptExisting: Always"), "InSync").await;
    s.holds("$qat/x", "k: v1").await;
    let note = s.event("$qat/x", "Adopted").await.note.unwrap();
    assert_eq!(note, s.expand("adopted by ConfigMapCopy/$c, which dropped the keys extra"));
}

#[tokio::test]
async fn chosen_keys_reach_the_namespaces_of_a_pattern_and_a_missing_one_is_reported() {
    let s = Scene::new().await;
    s.put("$dev/x", "data: {HOST: dev, PORT: '1', PRIVATE: p}").await;
    let spec = "sourceNamespace: $dev, namespacePatterns: ['$q*'], keys: [HOST, PORT], overrides: {HOST: qat}";
    s.settle("$c", spec, "InSync").await;
    s.holds("$qat/x", "HOST: qat, PORT: '1'").await;
    s.namespace("$q2", "").await;
    s.holds("$q2/x", "HOST: qat, PORT: '1'").await;

    s.put("$dev/x", "data: {PORT: '2'}").await;
    assert!(s.reports("$c", "KeyMissing").await.problems[0].message.ends_with("lacks the key HOST"));
    s.holds("$qat/x", "PORT: '2'").await;

    // A copy is not emptied because its source has lost every key that is asked for.
    s.put("$dev/x", "data: {PRIVATE: p}").await;
    s.status("$c", "that nothing is written", |status| {
        status.problems.len() == 2
            && status.problems.iter().all(|problem| problem.message.ends_with("nothing is written"))
    })
    .await;
    s.holds("$qat/x", "PORT: '2'").await;
    s.put("$dev/x", "data: {HOST: dev, PORT: '3'}").await;
    s.reports("$c", "InSync").await;
}
