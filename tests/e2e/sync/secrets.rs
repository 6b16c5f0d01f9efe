//! What is particular to Secrets: their types, their consent, and that their values stay in them.

use std::future::ready;

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::api::events::v1::Event;
use kube_core::DynamicObject;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use trimtab::client::Api;
use trimtab::testenv::{Port, eventually};
use trimtab::{Scope, Typed};
use trimtab_controllers::sync::{SecretCopy, SecretSync};
use trimtab_harness::{Cluster, Operator, Process, trimtab};

use super::adoption::THEIRS;
use super::scene::DEV_TO_QAT;
use crate::scope::TestScope;

const VALUE: &str = "correct-horse-battery";

/// Refuses Secrets in namespaces labelled `strict`, and quotes their value.
const POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-weak-passwords}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  validations: [{expression: 'false', messageExpression: "'too weak: ' + string(object.data.k)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: strict}
spec:
  policyName: no-weak-passwords
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {strict: 'true'}}}
"#;

struct Scene {
    scope: TestScope,
    secrets: Api<DynamicObject>,
    inspector: std::net::SocketAddr,
}

impl Scene {
    /// It has the namespaces `$dev` and `$qat`.
    async fn new() -> Self {
        static SHARED: OnceCell<(Cluster, Operator, Port)> = OnceCell::const_new();
        let start = async || {
            let (cluster, port) = (Cluster::start().await, Port::reserve().unwrap());
            cluster.install_crds_of("secret-sync").await;
            cluster.apply(POLICY).await;
            let inspect = format!("--inspect-bind-address=:{}", port.address().port());
            let flags = ["--controllers=secret-sync", &inspect];
            let operator = cluster.operator().await.args(flags).env("RUST_LOG", "debug").start().await;
            (cluster, operator, port)
        };
        let (cluster, operator, port) = SHARED.get_or_init(start).await;
        let scope = TestScope::new(cluster, Some(operator)).await;
        for name in ["$dev", "$qat"] {
            scope.apply(Namespace::api_kind(), name, "").await.unwrap();
        }
        Self { secrets: scope.client.api_of(Secret::api_kind()), scope, inspector: port.address() }
    }

    async fn put(&self, key: &str, yaml: &str) {
        self.scope.apply(Secret::api_kind(), key, yaml).await.unwrap();
    }

    /// The Secret, or null.
    async fn get(&self, key: &str) -> Value {
        json!(self.secrets.get(&self.scope.key(key)).await.unwrap())
    }

    /// Creates a sync or replaces its spec, and returns it once it reports `reason`.
    async fn settle(&self, key: &str, spec: &str, reason: &str) -> Value {
        let kind = if key.contains('/') { SecretSync::api_kind() } else { SecretCopy::api_kind() };
        self.scope.apply(kind.clone(), key, &format!("spec: {{{spec}}}")).await.unwrap();
        let reports = |sync: &Value| {
            sync["status"]["observedGeneration"] == sync["metadata"]["generation"]
                && sync["status"]["conditions"][0]["reason"] == reason
        };
        self.scope.until(&self.scope.client.api_of(kind), key, reason, reports).await
    }
}

#[tokio::test]
async fn copy_keeps_its_type_while_its_keys_fit_and_is_recreated_when_they_stop() {
    let s = Scene::new().await;
    s.put("$dev/x", "type: kubernetes.io/tls, stringData: {tls.crt: a, tls.key: b, ca.crt: c}").await;
    s.put("$dev/sh.helm.release.v1.web.v1", "type: helm.sh/release.v1, stringData: {release: r}").await;
    let token =
        "type: kubernetes.io/service-account-token, metadata: {annotations: {kubernetes.io/service-account.name: a}}";
    s.put("$dev/token", token).await;
    assert_eq!(s.settle("$c", DEV_TO_QAT, "InSync").await["status"]["sources"], 1);
    let (source, first) = (s.get("$dev/x").await, s.get("$qat/x").await);
    assert_eq!((&first["type"], &first["data"]), (&source["type"], &source["data"]));

    let narrower = format!("{DEV_TO_QAT}, keys: [ca.crt]");
    let file = tempfile::NamedTempFile::new().unwrap();
    let document =
        format!("apiVersion: trimtab.dev/v1alpha1, kind: SecretCopy, metadata: {{name: $c}}, spec: {{{narrower}}}");
    std::fs::write(&file, s.scope.yaml(&document).to_string()).unwrap();
    let mut plan = trimtab();
    plan.args(["plan", "--fail-on=remove", "-f"]).arg(file.path()).env("KUBECONFIG", s.scope.cluster.kubeconfig());
    assert_eq!(Process::spawn(&mut plan).exited().await.code(), Some(3));

    s.settle("$c", &narrower, "InSync").await;
    let second = s.get("$qat/x").await;
    assert_eq!((&second["type"], &second["data"]), (&json!("Opaque"), &json!({"ca.crt": "Yw=="})));
    assert_ne!(second["metadata"]["uid"], first["metadata"]["uid"]);

    s.put("$qat/x", "data: {ca.crt: eA==, stray: eA==}").await;
    s.scope.until(&s.secrets, "$qat/x", "to be repaired", |copy| copy["data"] == second["data"]).await;
}

#[tokio::test]
async fn tenant_needs_consent_in_its_own_namespace_and_never_gets_a_token_secret() {
    let s = Scene::new().await;
    let token = |share: &str| {
        format!(
            "type: kubernetes.io/service-account-token, stringData: {{token: t}}, \
             metadata: {{annotations: {{kubernetes.io/service-account.name: admin, {share}}}}}"
        )
    };
    let spec = "secretName: x, destinationName: mine, destinationNamespace: $dev";
    s.put("$dev/x", &token("")).await;
    s.settle("$dev/s", spec, "NotPermitted").await;
    assert!(s.get("$dev/mine").await.is_null());

    s.put("$dev/x", &token("trimtab.dev/share-with: $dev")).await;
    s.settle("$dev/s", spec, "InSync").await;
    assert_eq!(s.get("$dev/mine").await["type"], "Opaque");
    s.put("$dev/x", &token("")).await;
    s.scope.until(&s.secrets, "$dev/mine", "to go", Value::is_null).await;
}

#[tokio::test]
async fn pull_secrets_of_both_replicators_are_adopted_in_place() {
    for marks in THEIRS {
        let s = Scene::new().await;
        let content = "type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '{}'}";
        s.put("$dev/x", content).await;
        s.put("$qat/x", &format!("metadata: {{annotations: {{{marks}}}}}, {content}")).await;
        let before = s.get("$qat/x").await;
        s.settle("$c", &format!("{DEV_TO_QAT}, adoptExisting: IfIdentical"), "InSync").await;
        let after = s.get("$qat/x").await["metadata"].take();
        assert_eq!(after["uid"], before["metadata"]["uid"]);
        assert!(after["annotations"].as_object().unwrap().keys().all(|key| key.starts_with("trimtab.dev/")), "{after}");
    }
}

#[tokio::test]
async fn no_value_and_no_hash_of_one_is_told_anywhere() {
    let s = Scene::new().await;
    let hash = ring::digest::digest(&ring::digest::SHA256, VALUE.as_bytes());
    let hash = hex::encode(hash);
    let encoded = BASE64_STANDARD.encode(VALUE);
    let content = format!("stringData: {{k: {VALUE}}}");
    let telling = format!("a: {VALUE}, b: '{hash}', kubectl.kubernetes.io/last-applied-configuration: {encoded}");
    s.put("$dev/x", &format!("metadata: {{annotations: {{{telling}}}}}, {content}")).await;
    s.put("$qat/x", &format!("metadata: {{annotations: {{{telling}}}}}, stringData: {{dropped: {VALUE}}}")).await;
    s.scope.apply(Namespace::api_kind(), "$strict", "metadata: {labels: {strict: 'true'}}").await.unwrap();
    let plain = kube_client::Api::<Secret>::namespaced(s.scope.cluster.kube(), &s.scope.expand("$strict"));
    let refused = serde_json::from_value(s.scope.yaml(&format!("metadata: {{name: x}}, {content}"))).unwrap();
    let dry_run = kube_core::params::PostParams { dry_run: true, ..Default::default() };
    let rejection = eventually("the policy to hold", || async { plain.create(&dry_run, &refused).await.err() }).await;
    assert!(rejection.to_string().contains(&encoded), "{rejection}");

    let spec = "sourceNamespace: $dev, targetNamespaces: [$qat, $strict], adoptExisting: Always";
    let sync = s.settle("$c", spec, "WriteFailed").await;
    s.scope.event("$qat/x", "Adopted").await;
    s.scope.event("$c", "WriteFailed").await;
    let events = s.scope.client.api::<Event>().list(&Scope::all()).await.unwrap();
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let url = format!("http://{}/api/keys?search={}", s.inspector, s.scope.expand("$strict"));
    let get = || agent.get(&url).call().ok()?.into_body().read_to_string().ok();
    let inspected =
        eventually("the rejection", || ready(get().filter(|reply| reply.contains("no-weak-passwords")))).await;

    let file = tempfile::NamedTempFile::new().unwrap();
    let source = s.get("$dev/x").await;
    std::fs::write(&file, format!("{sync}\n{source}")).unwrap();
    let login = s.scope.cluster.service_account("default", &s.scope.expand("$planner")).await.unwrap();
    s.scope.cluster.make_admin(&login).await;
    let plan =
        Process::spawn(trimtab().args(["plan", "-ojson", "-f"]).arg(file.path()).env("KUBECONFIG", login.kubeconfig()));
    assert!(plan.exited().await.success() && plan.stdout().contains(&s.scope.expand("$strict")), "{}", plan.stdout());
    let requests = s.scope.cluster.requests();
    let of_secrets = requests.iter().filter(|request| request.user == login.user() && request.resource == "secrets");
    assert_eq!(Vec::from_iter(of_secrets.map(|request| &*request.verb)), ["list", "list"]);

    for (place, text) in [
        ("status", sync.to_string()),
        ("events", json!(Vec::from_iter(events.iter().map(|event| event.object().unwrap()))).to_string()),
        ("log", s.scope.operator().logs()),
        ("metrics", s.scope.operator().metrics()),
        ("inspector", inspected),
        ("plan", plan.stdout()),
        ("copy's metadata", s.get("$qat/x").await["metadata"].to_string()),
    ] {
        for form in [VALUE, &encoded, &hash[..16]] {
            assert!(!text.contains(form), "{form} is in the {place}");
        }
    }
}
