//! A [`TestScope`] with a namespace, `$ns`, for Packages. A name without a `/` is in that namespace.

use std::collections::BTreeMap;
use std::future::ready;
use std::ops::Deref;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Node};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_core::DynamicObject;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, OnceCell};
use trimtab::client::{Api, Error, Patch};
use trimtab::testenv::{Request, eventually};
use trimtab::{Kind, Object, Scope, Typed};
use trimtab_harness::{Cluster, Launch, Operator};

use super::outline::outline;
use crate::scope::TestScope;
use crate::status::{condition, text};

pub(super) const FINALIZER: &str = "trimtab.dev/package";
const RECORD: &str = "trimtab.dev/mesh";
pub(super) const AMBIENT: &str = "serviceMesh: {mode: ambient}";
pub(super) const SIDECAR: &str = "serviceMesh: {mode: sidecar}";
/// The marks of a namespace that had none before the Package `app` put it in sidecar mode.
pub(super) const ENROLLED: &str =
    "istio-injection: enabled, uds.dev/pkg-app: 'true', uds.dev/original-istio-state: none";
/// The members of an expose entry, but for its host.
pub(super) const WEB: &str = "service: web, selector: {app: web}, port: 80";

/// A namespace labelled `refuses: <resource>` refuses writes to that resource. For `namespaces` that is any update
/// which keeps the label.
const REJECTIONS: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: rejections}
spec:
  matchConstraints:
    namespaceSelector: {matchExpressions: [{key: refuses, operator: Exists}]}
    resourceRules:
    - apiGroups: ['*']
      apiVersions: ['*']
      operations: [CREATE, UPDATE]
      resources: [namespaces, networkpolicies, authorizationpolicies]
  validations:
  - expression: >-
      (object.kind == 'Namespace' ? oldObject.metadata.labels : namespaceObject.metadata.labels)[?'refuses']
      != optional.of(request.resource.resource)
    message: not today
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: rejections}
spec: {policyName: rejections, validationActions: [Deny]}
";

pub(super) fn packages() -> Kind {
    Kind::new("uds.dev", "v1alpha1", "Package", "packages")
}

pub(super) fn policies() -> Kind {
    NetworkPolicy::api_kind()
}

pub(super) fn authorization_policies() -> Kind {
    Kind::new("security.istio.io", "v1", "AuthorizationPolicy", "authorizationpolicies")
}

pub(super) fn routes() -> Kind {
    Kind::new("networking.istio.io", "v1", "VirtualService", "virtualservices")
}

pub(super) fn namespaces() -> Kind {
    Namespace::api_kind()
}

pub(super) fn minimal_istio() -> Vec<CustomResourceDefinition> {
    serde_saphyr::from_multiple(include_str!("../../../cmd/demo/istio-crds.yaml")).unwrap()
}

pub(super) async fn set_api_addresses(cluster: &Cluster, addresses: &[&str]) {
    set_endpoints(cluster, "default", "kubernetes", addresses, true).await;
}

pub(super) async fn set_istiod(cluster: &Cluster, is_ready: bool) {
    // A revision's, whose Service is not called `istiod`.
    set_endpoints(cluster, "istio-system", "istiod-blue", &["10.1.0.9"], is_ready).await;
}

async fn set_endpoints(cluster: &Cluster, namespace: &str, service: &str, addresses: &[&str], is_ready: bool) {
    let endpoint = |address| json!({"addresses": [address], "conditions": {"ready": is_ready}});
    let labels = json!({"kubernetes.io/service-name": service, "app": service.split('-').next()});
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"namespace": namespace, "name": service, "labels": labels},
        "addressType": "IPv4",
        "endpoints": addresses.iter().map(endpoint).collect::<Vec<_>>(),
    });
    cluster.apply(&slice.to_string()).await;
}

/// Gives a cluster these Istio kinds, a ready istiod, and an API server at 10.0.0.5.
async fn furnish(cluster: &Cluster, istio: Vec<CustomResourceDefinition>) {
    cluster.apply("{apiVersion: v1, kind: Namespace, metadata: {name: istio-system}}").await;
    cluster.install_crds(istio).await.unwrap();
    set_api_addresses(cluster, &["10.0.0.5"]).await;
    set_istiod(cluster, true).await;
}

async fn launch(cluster: &Cluster) -> Launch {
    cluster.operator().await.args(["--controllers", "package"])
}

/// A cluster whose operator always runs.
pub(super) async fn served_cluster(istio: Vec<CustomResourceDefinition>) -> (Cluster, Operator) {
    let cluster = Cluster::start().await;
    cluster.apply(REJECTIONS).await;
    furnish(&cluster, istio).await;
    let operator = launch(&cluster).await.start().await;
    (cluster, operator)
}

pub(super) struct Scene {
    scope: TestScope,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Scene {
    pub(super) async fn new() -> Self {
        static SHARED: OnceCell<(Cluster, Operator)> = OnceCell::const_new();
        let (cluster, operator) = SHARED.get_or_init(|| served_cluster(minimal_istio())).await;
        Self::within(TestScope::new(cluster, Some(operator)).await).await
    }

    /// For a test that starts or stops the operator, or changes the whole cluster. Such tests take turns.
    pub(super) async fn alone() -> Self {
        static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
        static TURN: Mutex<()> = Mutex::const_new(());
        let (turn, cluster) = (TURN.lock().await, CLUSTER.get_or_init(Cluster::start).await);
        furnish(cluster, minimal_istio()).await;
        let scope = TestScope::new(cluster, None).await;
        // The namespaces stay Terminating, since no controller manager runs, and their Packages need nothing.
        for kind in [namespaces(), Node::api_kind()] {
            let api = scope.client.api_of::<DynamicObject>(kind);
            for entry in api.list(&Scope::all()).await.unwrap() {
                let object = entry.object().unwrap();
                if object.label("scene").is_some() && !object.is_deleting() {
                    api.delete(&**object).await.unwrap();
                }
            }
        }
        Self { _turn: Some(turn), ..Self::within(scope).await }
    }

    pub(super) async fn within(scope: TestScope) -> Self {
        let scene = Self { scope, _turn: None };
        scene.namespace("$ns").await;
        scene
    }

    pub(super) async fn launch(&self) -> Launch {
        launch(self.cluster).await
    }

    pub(super) async fn namespace(&self, name: &str) {
        self.apply(namespaces(), name, "metadata: {labels: {scene: $s}}").await.unwrap();
    }

    pub(super) fn api(&self, kind: Kind) -> Api<DynamicObject> {
        self.client.api_of(kind)
    }

    pub(super) async fn put(&self, kind: Kind, name: &str, yaml: &str) {
        let key = place(&kind, name);
        self.apply(kind, &key, yaml).await.unwrap();
    }

    /// Null if there is no such object.
    pub(super) async fn get(&self, kind: Kind, name: &str) -> Value {
        let key = self.key(&place(&kind, name));
        json!(self.api(kind).get(&key).await.unwrap())
    }

    pub(super) async fn edit(&self, kind: Kind, name: &str, merge_patch: &str) {
        let key = self.key(&place(&kind, name));
        self.api(kind).patch(&key, Patch::merge(self.yaml(merge_patch))).await.unwrap();
    }

    pub(super) async fn edit_status(&self, kind: Kind, name: &str, status: &str) {
        let (key, patch) = (self.key(&place(&kind, name)), json!({"status": self.yaml(status)}));
        self.api(kind).patch_status(&key, Patch::merge(patch)).await.unwrap();
    }

    pub(super) async fn delete(&self, kind: Kind, name: &str) {
        let (key, api) = (self.key(&place(&kind, name)), self.api(kind));
        api.delete(&api.get(&key).await.unwrap().unwrap()).await.unwrap();
    }

    pub(super) async fn wait(&self, kind: Kind, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let key = place(&kind, name);
        self.until(&self.api(kind), &key, what, holds).await
    }

    pub(super) async fn appears(&self, kind: Kind, name: &str) -> Value {
        self.wait(kind, name, "to exist", Value::is_object).await
    }

    pub(super) async fn goes(&self, kind: Kind, name: &str) {
        self.wait(kind, name, "to go", Value::is_null).await;
    }

    /// Waits until an object has this [`outline`].
    pub(super) async fn becomes(&self, kind: Kind, name: &str, wanted: &str) -> Value {
        let wanted = self.expand(wanted);
        self.wait(kind, name, &format!("to be {wanted}"), |object| object.is_object() && outline(object) == wanted)
            .await
    }

    /// Creates a Package or replaces its `spec.network`.
    pub(super) async fn try_package(&self, name: &str, network: &str) -> Result<(), Error> {
        self.apply(packages(), &place(&packages(), name), &format!("spec: {{network: {{{network}}}}}")).await
    }

    pub(super) async fn package(&self, name: &str, network: &str) {
        self.try_package(name, network).await.unwrap();
    }

    /// Applies a Package and waits until it is ready. Returns its status.
    pub(super) async fn settle(&self, name: &str, network: &str) -> Value {
        self.package(name, network).await;
        self.reaches(name, "Ready").await
    }

    /// Like [`settle`](Self::settle), for a Package of which something is withheld.
    pub(super) async fn degrade(&self, name: &str, network: &str) -> Value {
        self.package(name, network).await;
        self.reaches(name, "Degraded").await
    }

    pub(super) async fn remove(&self, name: &str) {
        self.delete(packages(), name).await;
        self.goes(packages(), name).await;
    }

    /// Waits for a status that is about the present generation and passes `holds`.
    pub(super) async fn status(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let is_current = |package: &Value| {
            condition(&package["status"], "Ready")["observedGeneration"] == package["metadata"]["generation"]
        };
        self.wait(packages(), name, what, |package| is_current(package) && holds(&package["status"])).await["status"]
            .take()
    }

    /// Waits for a phase, and checks that the condition `Ready` agrees with it.
    pub(super) async fn reaches(&self, name: &str, phase: &str) -> Value {
        let status = self.status(name, &format!("to be {phase}"), |status| status["phase"] == phase).await;
        let ready = condition(&status, "Ready");
        let claims = [ready["status"] == "True", ready["reason"] == "ReconciliationComplete"];
        assert_eq!(claims, [phase == "Ready"; 2], "{status}");
        status
    }

    /// Waits until `notActedOn` has a reason with these words.
    pub(super) async fn mentions(&self, name: &str, words: &str) -> Value {
        self.status(name, &format!("to mention {words}"), |status| status["notActedOn"].to_string().contains(words))
            .await
    }

    /// The objects of one kind that carry a Package's label, by name.
    pub(super) async fn owned(&self, kind: Kind, package: &str) -> BTreeMap<String, Value> {
        let key = self.key(&place(&packages(), package));
        let entries = self.api(kind.clone()).list(&Scope::namespace(key.namespace().unwrap())).await.unwrap();
        let objects = entries.iter().map(|entry| entry.object().unwrap());
        let owned = objects.filter(|object| object.label("uds/package") == Some(key.name()));
        let mut owned: BTreeMap<_, _> = owned.map(|object| (object.name().to_owned(), json!(object))).collect();
        // The items of a built-in kind's list do not say what they are.
        owned.values_mut().for_each(|object| object["kind"] = kind.kind().into());
        owned
    }

    /// A Package's NetworkPolicies, AuthorizationPolicies and routes.
    pub(super) async fn generated(&self, package: &str) -> Vec<Value> {
        let mut all = Vec::new();
        for kind in [policies(), authorization_policies(), routes()] {
            all.extend(self.owned(kind, package).await.into_values());
        }
        all
    }

    /// `name: outline` of each generated object but the defaults. Checks that those of the Package's mode are there.
    pub(super) async fn declared(&self, package: &str) -> Vec<String> {
        let stored = self.get(packages(), package).await;
        let mut defaults = defaults(name(&stored), text(&stored["status"]["meshMode"]));
        let mut objects = self.generated(package).await;
        objects.retain(|object| defaults.extract_if(.., |default| default == name(object)).count() == 0);
        assert_eq!(defaults, [""; 0], "defaults are missing");
        objects.iter().map(|object| format!("{}: {}", name(object), outline(object))).collect()
    }

    /// Checks [`declared`](Self::declared).
    pub(super) async fn has(&self, package: &str, wanted: &[&str]) {
        assert_eq!(self.declared(package).await, wanted.iter().map(|line| self.expand(line)).collect::<Vec<_>>());
    }

    /// Returns once a whole pass over the Package's namespace has followed this call: a namespace has one pass at a
    /// time, so the second repair shows that the pass of the first is over.
    pub(super) async fn another_pass(&self, package: &str) {
        let key = self.key(&place(&packages(), package));
        let deny = format!("{}/deny-{}-default", key.namespace().unwrap(), key.name());
        for _ in 0..2 {
            self.delete(policies(), &deny).await;
            self.appears(policies(), &deny).await;
        }
    }

    /// Waits for the second after the one in which this is called, since creation times have no finer unit.
    pub(super) async fn next_second(&self) {
        let called = Timestamp::now().as_second();
        eventually("the next second", || ready((Timestamp::now().as_second() > called).then_some(()))).await;
    }

    /// A namespace's labels and annotations in one map, without those that every namespace here has.
    pub(super) async fn marks(&self, namespace: &str) -> Value {
        marks(&self.get(namespaces(), namespace).await)
    }

    /// Waits until a namespace's [`marks`](Self::marks) are exactly these, our record aside.
    pub(super) async fn is_marked(&self, namespace: &str, wanted: &str) {
        let parsed = self.yaml(wanted);
        let holds = |namespace: &Value| {
            let mut marks = marks(namespace);
            marks.as_object_mut().unwrap().remove(RECORD);
            marks == parsed
        };
        self.wait(namespaces(), namespace, &format!("to have {wanted}"), holds).await;
    }

    /// Waits until nothing of ours is left on `$ns`, and it has exactly these marks.
    pub(super) async fn is_back_to(&self, wanted: &str) {
        let parsed = self.yaml(wanted);
        self.wait(namespaces(), "$ns", &format!("to be back to {{{wanted}}}"), |namespace| marks(namespace) == parsed)
            .await;
    }

    /// Has the server refuse writes of this kind in `$ns`, until [`relent`](Self::relent).
    pub(super) async fn refuse(&self, kind: Kind) {
        self.edit(namespaces(), "$ns", &format!("metadata: {{labels: {{refuses: {}}}}}", kind.plural())).await;
        let mut probe = self.yaml("metadata: {namespace: $ns, name: probe}, spec: {}");
        (probe["apiVersion"], probe["kind"]) = (kind.api_version().into(), kind.kind().into());
        let (api, probe) = (self.api(kind), serde_json::from_value(probe).unwrap());
        let attempt = || async {
            if api.kind().is_namespaced() {
                api.dry_run_create(&probe).await.err()
            } else {
                api.patch(&self.key("$ns"), Patch::merge(json!({}))).await.err()
            }
        };
        let error = eventually("the rejection to hold", attempt).await.to_string();
        assert!(error.contains("not today"), "{error}");
    }

    pub(super) async fn relent(&self) {
        self.edit(namespaces(), "$ns", "metadata: {labels: {refuses: null}}").await;
    }

    /// An operator's writes in or to `$ns`. One that lost a race is left out, since a cache may lag at any time.
    pub(super) fn writes_by(&self, operator: &Operator) -> Vec<Request> {
        let mut writes = operator.writes(self.cluster);
        writes.retain(|write| write.namespace == self.expand("$ns") && write.code != Some(409));
        writes
    }
}

impl Deref for Scene {
    type Target = TestScope;

    fn deref(&self) -> &TestScope {
        &self.scope
    }
}

fn place(kind: &Kind, name: &str) -> String {
    if name.contains('/') || !kind.is_namespaced() { name.into() } else { format!("$ns/{name}") }
}

fn marks(namespace: &Value) -> Value {
    let entries = ["labels", "annotations"].into_iter().filter_map(|field| namespace["metadata"][field].as_object());
    let entries =
        entries.flatten().filter(|(key, _)| !["scene", "kubernetes.io/metadata.name"].contains(&key.as_str()));
    entries.map(|(key, value)| (key.clone(), value.clone())).collect::<serde_json::Map<_, _>>().into()
}

fn defaults(package: &str, mode: &str) -> Vec<String> {
    let own: &[_] = match mode {
        "ambient" => &["allow-@-ingress-ambient-healthprobes"],
        _ => &[
            "allow-@-egress-istiod-communication",
            "allow-@-ingress-sidecar-monitoring",
            "protect-@-ingress-sidecar-monitoring",
        ],
    };
    ["deny-@-default", "allow-@-egress-dns-lookup-via-coredns"]
        .iter()
        .chain(own)
        .map(|line| line.replace('@', package))
        .collect()
}

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// The fields that a status lists under `notActedOn`.
pub(super) fn not_acted_on(status: &Value) -> Vec<&str> {
    status["notActedOn"].as_array().into_iter().flatten().map(|entry| text(&entry["field"])).collect()
}

/// A status's endpoints, whether the empty list is stored or not.
pub(super) fn endpoints(status: &Value) -> Vec<&str> {
    status["endpoints"].as_array().into_iter().flatten().map(text).collect()
}
