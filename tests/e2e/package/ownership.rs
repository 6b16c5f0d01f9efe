//! Which objects a Package repairs, prunes, takes over and leaves alone.

use serde_json::{Value, json};

use super::outline::outline;
use super::scene::{FINALIZER, Scene, WEB, authorization_policies, name, namespaces, packages, policies, routes};

const CLOSED: &str = "spec: {podSelector: {}, policyTypes: [Ingress]}";

/// The metadata that marks an object as the Package's.
fn marked_for(package: &Value) -> String {
    let (name, uid) = (name(package), &package["metadata"]["uid"]);
    let owner = format!("apiVersion: uds.dev/v1alpha1, kind: Package, name: {name}, uid: {uid}");
    format!("labels: {{uds/package: {name}}}, ownerReferences: [{{{owner}}}]")
}

#[tokio::test]
async fn edited_and_deleted_objects_are_repaired_and_keep_what_others_added() {
    let s = Scene::new().await;
    s.settle("app", &format!("expose: [{{host: $a, {WEB}}}]")).await;
    let damages = [
        (policies(), "deny-app-default", "ingress: [{}]"),
        (policies(), "allow-app-ingress-80-web-istio-tenant-gateway", "podSelector: {matchLabels: {extra: x}}"),
        (authorization_policies(), "protect-app-ingress-80-web-istio-tenant-gateway", "action: AUDIT, rules: [{}]"),
        (routes(), "app-tenant-$a-80-web", "hosts: [other.example.com], exportTo: ['*']"),
    ];
    let shape =
        |object: &Value| json!([object["spec"], object["metadata"]["labels"], object["metadata"]["ownerReferences"]]);
    for (kind, name, damage) in damages {
        let mut before = s.get(kind.clone(), name).await;
        s.delete(kind.clone(), name).await;
        s.wait(kind.clone(), name, "to return", |object| shape(object) == shape(&before)).await;

        before["metadata"]["labels"]["theirs"] = "stays".into();
        let edits = [
            format!("spec: {{{damage}}}, metadata: {{labels: {{theirs: stays}}}}"),
            "metadata: {labels: {uds/package: null}}".into(),
            "metadata: {ownerReferences: null}".into(),
        ];
        for edit in edits {
            s.edit(kind.clone(), name, &edit).await;
            s.wait(kind.clone(), name, "to be repaired", |object| shape(object) == shape(&before)).await;
        }
    }
    assert_eq!(s.declared("app").await.len(), 3);
}

#[tokio::test]
async fn edit_writes_before_it_prunes_and_takes_a_rules_labels_along() {
    let s = Scene::new().await;
    let kept = "direction: Egress, description: kept, remoteNamespace: data";
    let old = "direction: Ingress, description: old, remoteNamespace: data";
    let labels = "labels: {team: a, uds/package: forged}";
    s.settle("app", &format!("expose: [{{host: $a, {WEB}}}], allow: [{{{kept}, {labels}}}, {{{old}}}]")).await;
    let labels_of_kept = async || s.get(policies(), "allow-app-egress-kept").await["metadata"]["labels"].take();
    assert_eq!(labels_of_kept().await, s.yaml("team: a, uds/package: app, uds/generation: '1'"));

    let status = s
        .settle("app", &format!("allow: [{{{kept}}}, {{direction: Egress, description: new, remoteNamespace: logs}}]"))
        .await;
    s.has("app", &["allow-app-egress-kept: * -> data/* on any", "allow-app-egress-new: * -> logs/* on any"]).await;
    assert_eq!(labels_of_kept().await, s.yaml("uds/package: app, uds/generation: '2'"));
    assert_eq!(status["observedGeneration"], 2);

    let mut writes = s.writes_by(s.operator());
    writes.retain(|write| write.resource.ends_with("policies") || write.resource == "virtualservices");
    let last: Vec<_> = writes
        .iter()
        .skip_while(|write| write.verb != "delete")
        .map(|write| format!("{} {}", write.verb, write.resource))
        .collect();
    let wanted =
        ["virtualservices", "networkpolicies", "networkpolicies", "authorizationpolicies", "authorizationpolicies"];
    assert_eq!(
        last,
        wanted.map(|resource| format!("delete {resource}")),
        "no AuthorizationPolicy goes before its NetworkPolicy"
    );
}

#[tokio::test]
async fn policy_that_a_finalizer_keeps_in_force_still_follows_its_rule() {
    let s = Scene::new().await;
    let rule = |port| format!("allow: [{{direction: Egress, description: db, remoteNamespace: data, {port}}}]");
    s.settle("app", &rule("ports: [1, 2]")).await;
    s.edit(policies(), "allow-app-egress-db", "metadata: {finalizers: [example.com/hold]}").await;
    s.delete(policies(), "allow-app-egress-db").await;
    s.settle("app", &rule("port: 1")).await;
    s.has("app", &["allow-app-egress-db: * -> data/* on 1,15008"]).await;
}

#[tokio::test]
async fn pruning_takes_two_marks_and_spares_login_policies() {
    let s = Scene::new().await;
    s.settle("app", "").await;
    let marks = marked_for(&s.get(packages(), "app").await);
    let (label, owner) = marks.split_once(", ").unwrap();
    s.put(policies(), "label-only", &format!("metadata: {{{label}}}, {CLOSED}")).await;
    let restored = "metadata: {labels: {uds/package: app, uds/generation: '1'}}";
    s.put(policies(), "restored", &format!("{restored}, {CLOSED}")).await;
    let other_owner = "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: theirs, uid: theirs}]";
    s.put(policies(), "someone-elses", &format!("metadata: {{{label}, {other_owner}}}, {CLOSED}")).await;
    s.put(policies(), "owner-only", &format!("metadata: {{{owner}}}, {CLOSED}")).await;
    s.put(policies(), "stale", &format!("metadata: {{{marks}}}, {CLOSED}")).await;
    for (name, action) in [("login", "CUSTOM"), ("jwt", "DENY"), ("stale", "ALLOW")] {
        s.put(
            authorization_policies(),
            name,
            &format!("metadata: {{{marks}}}, spec: {{action: {action}, rules: [{{}}]}}"),
        )
        .await;
    }
    s.goes(policies(), "restored").await;
    s.goes(policies(), "stale").await;
    s.goes(authorization_policies(), "stale").await;
    s.another_pass("app").await;
    for (kind, name) in [
        (policies(), "label-only"),
        (policies(), "someone-elses"),
        (policies(), "owner-only"),
        (authorization_policies(), "login"),
        (authorization_policies(), "jwt"),
    ] {
        assert_eq!(s.get(kind, name).await["metadata"]["generation"], 1, "{name}");
    }
}

#[tokio::test]
async fn name_that_someone_else_holds_is_left_to_them() {
    let s = Scene::new().await;
    s.put(policies(), "deny-app-default", "spec: {podSelector: {matchLabels: {app: theirs}}}").await;
    let theirs = s.get(policies(), "deny-app-default").await;
    s.settle("app", "").await;
    let owned = s.owned(policies(), "app").await;
    let (name, ours) = owned.last_key_value().unwrap();
    assert_eq!(
        (name.strip_prefix("deny-app-default-").map(str::len), &*outline(ours)),
        (Some(8), "* closed to Ingress,Egress")
    );
    assert_eq!(s.get(policies(), "deny-app-default").await, theirs);
}

#[tokio::test]
async fn recreated_package_takes_over_what_its_predecessor_left() {
    let s = Scene::new().await;
    s.settle("app", "allow: [{direction: Egress, remoteNamespace: data}]").await;
    // No garbage collector runs, so the objects stay as they do in the moment after a deletion.
    s.remove("app").await;
    let left = s.get(policies(), "deny-app-default").await;
    s.settle("app", "").await;
    s.has("app", &[]).await;
    let uid = s.get(packages(), "app").await["metadata"]["uid"].take();
    for object in s.generated("app").await {
        let owners = object["metadata"]["ownerReferences"].as_array().unwrap();
        assert_eq!(owners.iter().map(|owner| &owner["uid"]).collect::<Vec<_>>(), [&uid]);
    }
    assert_eq!(s.get(policies(), "deny-app-default").await["metadata"]["uid"], left["metadata"]["uid"]);
}

#[tokio::test]
async fn package_is_uds_cores_until_its_finalizer_is_removed() {
    for finalizer in ["pepr.dev/finalizer", "uds.dev/finalizer"] {
        let s = Scene::new().await;
        let annotations = "uds.dev/pkg-app: 'true', uds.dev/original-istio-state: none";
        s.edit(
            namespaces(),
            "$ns",
            &format!("metadata: {{labels: {{istio.io/dataplane-mode: ambient}}, annotations: {{{annotations}}}}}"),
        )
        .await;
        s.put(packages(), "app", &format!("metadata: {{finalizers: [{finalizer}]}}, spec: {{}}")).await;
        s.edit_status(
            packages(),
            "app",
            "phase: Ready, observedGeneration: 1, ssoClients: [app], networkPolicyCount: 9",
        )
        .await;
        let marks = marked_for(&s.get(packages(), "app").await);
        for name in ["deny-app-default", "allow-app-egress-keycloak"] {
            s.put(policies(), name, &format!("metadata: {{{marks}}}, {CLOSED}")).await;
        }
        s.put(
            authorization_policies(),
            "app-authservice",
            &format!("metadata: {{{marks}}}, spec: {{action: CUSTOM, rules: [{{}}]}}"),
        )
        .await;
        assert!(s.event("$ns/app", "ManagedByUDSCore").await.note.unwrap().contains(finalizer));
        assert_eq!(s.writes_by(s.operator()).iter().map(|write| &write.resource).collect::<Vec<_>>(), ["events"]);

        s.edit(packages(), "app", "metadata: {finalizers: null}").await;
        let status = s.reaches("app", "Ready").await;
        assert_eq!(json!([status["meshMode"], status["networkPolicyCount"]]), json!(["ambient", 3]));
        assert!(status["ssoClients"].as_array().is_none_or(Vec::is_empty), "{status}");
        assert_eq!(s.get(packages(), "app").await["metadata"]["finalizers"], json!([FINALIZER]));
        s.becomes(policies(), "deny-app-default", "* closed to Ingress,Egress").await;
        s.goes(policies(), "allow-app-egress-keycloak").await;
        s.has("app", &["app-authservice: * <- anyone on any"]).await;

        s.remove("app").await;
        s.is_back_to("").await;
    }
}

#[tokio::test]
async fn invalid_package_takes_no_new_host_and_its_default_deny_is_still_repaired() {
    let s = Scene::new().await;
    s.settle("old", "").await;
    s.next_second().await;
    s.namespace("$other").await;
    let route = format!("expose: [{{host: $shared, {WEB}}}]");
    s.settle("$other/new", &route).await;
    s.package("old", &format!("{route}, alow: []")).await;
    s.reaches("old", "Failed").await;

    s.edit(policies(), "deny-old-default", "spec: {ingress: [{}]}").await;
    s.wait(policies(), "deny-old-default", "to be closed again", |policy| policy["spec"].get("ingress").is_none())
        .await;
    let status = s.settle("$other/new", &format!("{route}, allow: []")).await;
    assert_eq!(status["endpoints"], json!([s.expand("$shared.uds.dev")]));
}

#[tokio::test]
async fn wildcard_over_the_whole_domain_is_withheld_however_it_is_spelt() {
    let s = Scene::new().await;
    let entries = ["host: '*.uds', domain: dev", "host: '*', domain: uds.dev", "host: '*.admin'", "host: '*.$team'"];
    let status =
        s.degrade("app", &format!("expose: [{}]", entries.map(|entry| format!("{{{entry}, {WEB}}}")).join(", "))).await;
    assert_eq!(status["endpoints"], json!([s.expand("*.$team.uds.dev")]));
}

#[tokio::test]
async fn package_with_more_objects_than_one_pass_writes_gets_and_loses_them_all() {
    let s = Scene::new().await;
    let rules: Vec<_> = (1..=60).map(|i| format!("{{direction: Egress, remoteNamespace: n{i}}}")).collect();
    s.settle("app", &format!("allow: [{}]", rules.join(", "))).await;
    assert_eq!(s.owned(policies(), "app").await.len(), 64);
    s.settle("app", "").await;
    assert_eq!(s.owned(policies(), "app").await.len(), 4);
}
