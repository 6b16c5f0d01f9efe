//! Specs that are wrong, and writes that the server refuses.

use k8s_openapi::api::core::v1::ConfigMap;
use kube_core::params::PostParams;
use serde_json::json;
use trimtab::testenv::eventually;

use super::scene::{DEV_TO_QAT, Scene};

#[tokio::test]
async fn schema_refuses_what_it_can() {
    let s = Scene::new().await;
    for (key, spec, complaint) in [
        ("$dev/s", "destinationNamespace: b", "exactly one of"),
        ("$dev/s", "destinationNamespace: b, configMapName: x, configMapSelector: {}", "exactly one of"),
        ("$dev/s", "destinationNamespace: b, configMapSelector: {}, destinationName: z", "needs configMapName"),
        ("$dev/s", "destinationNamespace: b, configMapName: kube-root-ca.crt", "cannot be named"),
        ("$dev/s", "destinationNamespaces: [], configMapName: x", "at least one of"),
        ("$dev/s", "sourceNamespace: a, destinationNamespaces: [b, a], configMapName: x", "onto itself"),
        ("$c", "targetNamespace: b", "sourceNamespace"),
        ("$c", "sourceNamespace: a", "at least one of"),
        ("$c", "sourceNamespace: a, targetNamespace: a", "onto itself"),
        ("$c", "sourceNamespace: a, targetNamespaces: ['team-*']", "targetNamespaces[0]"),
        ("$c", "sourceNamespace: a, targetNamespace: b, deletionPolicy: Orphan", "deletionPolicy"),
        ("$c", "sourceNamespace: a, targetNamespace: b, excludeLabels: ['*a']", "excludeLabels[0]"),
    ] {
        let error = s.try_sync(key, spec).await.expect_err(spec);
        assert!(error.code() == Some(422) && error.to_string().contains(complaint), "{spec}: {error}");
    }
    let renamed = "sourceNamespace: $dev, destinationNamespace: $dev, configMapName: x, destinationName: z";
    s.settle("$dev/s", renamed, "InSync").await;
}

#[tokio::test]
async fn misspelt_field_makes_a_sync_invalid_and_freezes_it() {
    let s = Scene::new().await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    for (mistake, path) in [
        ("configmapSelector: {}", "spec.configmapSelector"),
        ("namespaceSelector: {matchLabel: {a: b}}", "spec.namespaceSelector.matchLabel"),
    ] {
        let status = s.settle("$c", &format!("{DEV_TO_QAT}, {mistake}"), "Invalid").await;
        assert!(status.conditions[0].message.starts_with(path), "{status:?}");
        s.put("$dev/x", "data: {k: v2}").await;
    }
    assert_eq!(s.writes_in("$qat"), ["create"]);

    s.delete_sync("$c").await;
    assert_eq!(s.get("$qat/x").await, None);
}

#[tokio::test]
async fn refusing_or_terminating_destination_fails_alone_and_no_value_is_quoted() {
    const SECRET: &str = "correct-horse-battery";
    let s = Scene::new().await;
    s.put("$dev/x", &format!("data: {{k: {SECRET}}}")).await;
    s.namespace("$old", "").await;
    s.terminate("$old").await;
    s.namespace("$strict", "labels: {strict: $yes}").await;
    refuse(&s, "CREATE", "\"'no weak password such as ' + object.data.k\"").await;
    let namespace = kube_client::Api::<ConfigMap>::namespaced(s.cluster.kube(), &s.expand("$strict"));
    let probe = serde_json::from_value(json!({"metadata": {"name": "probe"}, "data": {"k": SECRET}})).unwrap();
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let rejection = eventually("the policy to hold", || async { namespace.create(&dry_run, &probe).await.err() }).await;
    assert!(rejection.to_string().contains(SECRET));

    s.settle("$c", &format!("{DEV_TO_QAT}, targetNamespaces: [$old, $strict]"), "WriteFailed").await;
    let status =
        s.status("$c", "one of each", |status| (status.targets, status.in_sync, status.failed) == (2, 1, 1)).await;
    assert!(status.problems[0].message.ends_with("no weak password such as ***"), "{status:?}");
    s.operator().logged("no weak password").await;
    let told = json!([status, s.event("$c", "WriteFailed").await, s.operator().logs()]);
    assert!(!told.to_string().contains(SECRET));
    assert!(s.writes_in("$old").is_empty());

    // Nothing that the operator watches changes, so only a retry can notice.
    s.cluster.apply(&s.expand(&BINDING.replace("Deny", "Audit"))).await;
    s.reports("$c", "InSync").await;
}

#[tokio::test]
async fn copy_that_cannot_be_deleted_holds_the_finalizer_and_is_reported() {
    let s = Scene::new().await;
    s.namespace("$qat", "labels: {strict: $yes}").await;
    refuse(&s, "DELETE", "\"'keep it'\"").await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    let namespace = kube_client::Api::<ConfigMap>::namespaced(s.cluster.kube(), &s.expand("$qat"));
    let dry_run = kube_core::params::DeleteParams::default().dry_run();
    eventually("the policy to hold", || async { namespace.delete("x", &dry_run).await.err() }).await;

    s.start_deleting("$c").await;
    assert_eq!(s.reports("$c", "WriteFailed").await.failed, 1);
    s.sync("$c", &format!("{DEV_TO_QAT}, deletionPolicy: Retain")).await;
    s.sync_gone("$c").await;
    s.holds("$qat/x", "k: v1").await;
}

#[tokio::test]
async fn immutable_copy_stays_if_its_replacement_would_be_refused() {
    let s = Scene::new().await;
    s.namespace("$qat", "labels: {strict: $yes}").await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    refuse(&s, "CREATE", "\"'no more'\"").await;
    let probe: ConfigMap =
        serde_json::from_value(json!({"metadata": {"namespace": s.expand("$qat"), "name": "p"}})).unwrap();
    eventually("the policy to hold", || async { s.client.api().dry_run_create(&probe).await.err() }).await;

    s.edit("$qat/x", "data: {k: theirs}, immutable: true").await;
    s.reports("$c", "WriteFailed").await;
    s.holds("$qat/x", "k: theirs").await;
}

#[tokio::test]
async fn waiting_sync_that_cannot_write_does_not_hold_up_the_owners_removal() {
    let s = Scene::new().await;
    s.settle("$c", DEV_TO_QAT, "InSync").await;
    // This fits, but not together with the marks of a copy.
    s.put("$qat/big", &format!("metadata: {{annotations: {{a: {}}}}}", "a".repeat(262_100))).await;
    s.settle("$qat/s", "configMapName: big, destinationNamespace: $qat, destinationName: x", "Conflict").await;

    s.delete_sync("$c").await;
    assert_eq!(s.get("$qat/x").await, None);
    s.reports("$qat/s", "WriteFailed").await;
}

const BINDING: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $policy}
spec:
  policyName: $policy
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {strict: $yes}}}
";

/// Makes the server refuse `operation` on ConfigMaps in the namespaces labelled `strict: $yes`.
async fn refuse(s: &Scene, operation: &str, message: &str) {
    let policy = format!(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: $policy}}
spec:
  matchConstraints:
    resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [{operation}], resources: [configmaps]}}]
  validations: [{{expression: 'false', messageExpression: {message}}}]
---{BINDING}"
    );
    s.cluster.apply(&s.expand(&policy)).await;
}
