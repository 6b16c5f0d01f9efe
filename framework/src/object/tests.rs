use std::hash::BuildHasher;

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Namespace},
};
use serde_json::json;

use super::{sample::metadata, *};

#[test]
fn key_is_namespace_and_name_without_the_uid() {
    let recreated = ObjectMeta { uid: Some("other".into()), ..metadata("dev/a", 2) };
    assert_eq!(ObjectKey::from(&recreated), ObjectKey::from(&metadata("dev/a", 1)));
    assert_eq!(ObjectKey::from(&recreated).as_str(), "dev/a");
}

#[test]
fn empty_namespace_is_none() {
    let key = ObjectKey::namespaced("", "node");
    assert_eq!((key.namespace(), key.name()), (None, "node"));
    assert_eq!(key, ObjectKey::cluster("node"));
}

#[test]
fn key_of_any_length_acts_as_its_text() {
    let hasher = foldhash::fast::RandomState::default();
    let names = (0..80).flat_map(|length| ["a", "é"].map(|last| "n".repeat(length) + last));
    let texts: Vec<_> = names.map(|name| format!("dev/{name}")).collect();
    for text in &texts {
        let (joined, whole) = (ObjectKey::namespaced("dev", &text[4..]), ObjectKey::from(text.as_str()));
        assert_eq!((joined.as_str(), whole.as_str(), whole.name()), (&**text, &**text, &text[4..]));
        assert_eq!(hasher.hash_one(&joined), hasher.hash_one(&whole));
        for other in &texts {
            let key = ObjectKey::from(other.as_str());
            assert_eq!((joined == key, joined.cmp(&key)), (text == other, text.cmp(other)));
        }
    }
}

#[test]
fn same_state_needs_the_same_uid_and_a_version() {
    let same_state = |a: &ObjectMeta, b: &ObjectMeta| Stamp::from(a).is_same(b.into());
    assert!(same_state(&metadata("a", 1), &metadata("a", 1)));
    assert!(!same_state(&metadata("a", 1), &metadata("a", 2)));
    assert!(!same_state(&metadata("a", 1), &ObjectMeta { uid: Some("other".into()), ..metadata("a", 1) }));
    assert!(!same_state(&metadata("a", ""), &metadata("a", "")));
    assert!(!same_state(&ObjectMeta::default(), &ObjectMeta::default()));
}

#[test]
fn kind_named_at_run_time_equals_the_compiled_one() {
    assert_eq!(Kind::new("apps", "v1", "Deployment", "deployments"), Deployment::api_kind());
    assert_eq!(Kind::new("", "v1", "Namespace", "namespaces").cluster_scoped(), Namespace::api_kind());
    assert_eq!(Deployment::api_kind().to_string(), "deployments.apps");
    assert_eq!(ConfigMap::api_kind().to_string(), "configmaps");
}

#[test]
fn scope_takes_one_request_per_namespace_unless_the_kind_has_none() {
    let scope = Scope::namespaces(["qat", "dev", "qat"]);
    assert_eq!(scope.request_namespaces(&ConfigMap::api_kind()), [Some("dev".into()), Some("qat".into())]);
    assert_eq!(scope.request_namespaces(&Namespace::api_kind()), [None]);
    assert_eq!(Scope::all().request_namespaces(&ConfigMap::api_kind()), [None]);
    assert_eq!(Scope::namespaces([""; 0]).request_namespaces(&ConfigMap::api_kind()), []);
}

#[test]
fn scope_matches_by_namespace_and_labels() {
    let scope = Scope::namespace("dev").labels([("app", "web")].into_iter().collect());
    let labelled = |key| ObjectMeta { labels: Some([("app".into(), "web".into())].into()), ..metadata(key, 1) };
    assert!(scope.matches(&labelled("dev/a"), b"{}"));
    assert!(!scope.matches(&labelled("qat/a"), b"{}"));
    assert!(!scope.matches(&metadata("dev/a", 1), b"{}"));
}

#[test]
fn scope_matches_fields_as_the_server_does() {
    let json = json!({"spec": {"nodeName": "one", "hostNetwork": true}, "status": {"replicas": 2}}).to_string();
    for (selector, expected) in [
        ("spec.nodeName=one", true),
        ("spec.nodeName==one", true),
        ("spec.nodeName!=one", false),
        ("spec.nodeName=two", false),
        ("spec.nodeName=one,spec.hostNetwork=true,status.replicas=2", true),
        ("spec.nodeName=one,status.replicas=3", false),
        ("spec.unschedulable=false,status.phase=", true),
        ("status.phase!=", false),
    ] {
        assert_eq!(Scope::all().fields(selector).matches(&metadata("a", 1), json.as_bytes()), expected, "{selector}");
    }
}

#[test]
fn undecodable_prints_no_annotation() {
    let annotations = Some([("copy".into(), "hunter2".into())].into());
    let broken = Undecodable::new(ObjectMeta { annotations, ..metadata("dev/a", 1) }, "data: invalid type");
    assert_eq!(broken.to_string(), "cannot decode dev/a: data: invalid type");
    assert!(!format!("{:?}", Entry::<ConfigMap>::Undecodable(broken)).contains("hunter2"));
}

#[test]
fn later_field_selector_does_not_widen_a_scope() {
    let scope = Scope::all().named("token").fields("type=Opaque").fields("");
    assert_eq!(scope.to_string(), "fields=metadata.name=token,type=Opaque");
}
