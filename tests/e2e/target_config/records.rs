//! Records that someone else has written, damaged or removed.

use serde_json::{Value, json};

use super::scene::{HERE, Of, RECORD, Scene, for_both_kinds, message, record, text};

#[tokio::test]
async fn unreadable_record_is_rebuilt_with_a_warning_and_a_missing_one_without() {
    for_both_kinds(async |s| {
        tokio::join!(s.create("$garbled", ""), s.create("$missing", ""));
        s.config("$c", &format!("{HERE}, labels: {{k: v}}")).await;
        s.counts("$c", [2, 2, 0, 0]).await;
        s.edit("$missing", &format!("annotations: {{{RECORD}: null}}, labels: {{k: present}}")).await;
        s.gets("$missing", "labels: {k: v}").await;
        s.annotate("$garbled", RECORD, r#"{"version": 1, "labels": "#).await;
        let event = s.event("$garbled", "RecordRebuilt").await;
        assert_eq!(event.type_.unwrap(), "Warning");
        assert_eq!(event.regarding.unwrap().kind.unwrap(), s.targets.kind().kind());
        serde_json::from_str::<Value>(text(record(&s.get("$garbled").await))).unwrap();

        // What was present at the rebuilding counts as the earlier value.
        s.delete_config("$c").await;
        assert!(record(&s.has("$garbled", "labels: {k: v}").await).is_null());
        assert!(record(&s.has("$missing", "labels: {k: present}").await).is_null());
        assert_eq!(s.events("$missing").await, []);
    })
    .await;
}

#[tokio::test]
async fn record_of_a_newer_version_is_left_alone_and_reported() {
    let s = Scene::new(Of::Nodes).await;
    tokio::join!(s.create("$newer", ""), s.create("$plain", ""));
    let newer = s.annotate("$newer", RECORD, r#"{"version": 2, "items": []}"#).await;
    let status = s.settle("$c", &format!("{HERE}, labels: {{k: v}}"), "WriteFailed").await;
    assert!(message(&status).contains(&s.expand("$newer")) && message(&status).contains("version 2"), "{status}");
    s.counts("$c", [2, 1, 0, 1]).await;
    assert_eq!((s.get("$newer").await, s.writes_to("$newer")), (newer, vec![]));

    s.edit("$newer", &format!("annotations: {{{RECORD}: null}}")).await;
    s.gets("$newer", "labels: {k: v}").await;
}

#[tokio::test]
async fn record_cannot_make_the_operator_change_a_reserved_key() {
    let s = Scene::new(Of::Nodes).await;
    s.create("$a", "labels: {kubernetes.io/os: linux}").await;
    s.config("$c", &format!("{HERE}, labels: {{k: linux}}")).await;
    let node = s.gets("$a", "labels: {kubernetes.io/os: linux, k: linux}").await;
    let mut edited: Value = serde_json::from_str(text(record(&node))).unwrap();
    assert_eq!((&edited["version"], &edited["labels"]["k"]["by"]), (&json!(1), &json!(s.expand("$c"))));
    edited["labels"]["kubernetes.io/os"] = edited["labels"]["k"].clone();
    s.annotate("$a", RECORD, &edited.to_string()).await;
    s.delete_config("$c").await;
    assert!(record(&s.has("$a", "labels: {kubernetes.io/os: linux}").await).is_null());
}
