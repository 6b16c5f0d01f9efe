//! A [`TestScope`] with ConfigMaps and syncs. A sync's key has a namespace if it is a ConfigMapSync, and none if it is
//! a ConfigMapCopy.

use std::ops::Deref;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube_core::DynamicObject;
use serde_json::json;
use tokio::sync::OnceCell;
use trimtab::client::{Api, Error, Patch};
use trimtab::testenv::{Request, eventually};
use trimtab::{Object, ObjectKey, Typed};
use trimtab_controllers::sync::{ConfigMapCopy, ConfigMapSync, SyncStatus};
use trimtab_harness::{Cluster, Operator};

use crate::scope::TestScope;

pub(super) const DEV_TO_QAT: &str = "sourceNamespace: $dev, targetNamespace: $qat";

pub(super) struct Scene(TestScope);

impl Scene {
    /// In the cluster whose operator always runs. It has `$dev`, `$qat`, and `$dev/x` with `k: v1`.
    pub(super) async fn new() -> Self {
        static SHARED: OnceCell<(Cluster, Operator)> = OnceCell::const_new();
        let start = async || {
            let cluster = Cluster::start().await;
            let operator = cluster.operator().await.args(["--controllers", "configmap-sync"]).start().await;
            (cluster, operator)
        };
        let (cluster, operator) = SHARED.get_or_init(start).await;
        Self::furnish(TestScope::new(cluster, Some(operator)).await).await
    }

    /// The same objects, in a cluster where the test runs the operator itself.
    pub(super) async fn within(cluster: &'static Cluster) -> Self {
        Self::furnish(TestScope::new(cluster, None).await).await
    }

    async fn furnish(scope: TestScope) -> Self {
        let scene = Self(scope);
        scene.namespace("$dev", "").await;
        scene.namespace("$qat", "").await;
        scene.put("$dev/x", "data: {k: v1}").await;
        scene
    }

    /// Creates a namespace, or replaces the metadata that an earlier call gave it.
    pub(super) async fn namespace(&self, name: &str, metadata: &str) {
        self.apply(Namespace::api_kind(), name, &format!("metadata: {{{metadata}}}")).await.unwrap();
    }

    /// No controller manager runs, so the namespace stays Terminating.
    pub(super) async fn terminate(&self, name: &str) {
        remove(self.client.api::<Namespace>(), &self.key(name)).await;
    }

    /// Creates a ConfigMap, or replaces what an earlier call gave it.
    pub(super) async fn put(&self, key: &str, yaml: &str) {
        self.apply(ConfigMap::api_kind(), key, yaml).await.unwrap();
    }

    pub(super) async fn edit(&self, key: &str, merge_patch: &str) -> ConfigMap {
        self.client.api().patch(&self.key(key), Patch::merge(self.yaml(merge_patch))).await.unwrap()
    }

    pub(super) async fn delete(&self, key: &str) {
        remove(self.client.api::<ConfigMap>(), &self.key(key)).await;
    }

    pub(super) async fn get(&self, key: &str) -> Option<ConfigMap> {
        self.client.api().get(&self.key(key)).await.unwrap()
    }

    pub(super) async fn until(&self, key: &str, what: &str, holds: impl Fn(&ConfigMap) -> bool) -> ConfigMap {
        eventually(&self.expand(&format!("{key} {what}")), || async { self.get(key).await.filter(&holds) }).await
    }

    /// Waits until the ConfigMap's data is exactly `data`.
    pub(super) async fn holds(&self, key: &str, data: &str) -> ConfigMap {
        let wanted = self.yaml(data);
        self.until(key, &format!("to hold {data}"), |config_map| {
            json!(config_map.data.clone().unwrap_or_default()) == wanted
        })
        .await
    }

    pub(super) async fn gone(&self, key: &str) {
        eventually(&self.expand(&format!("{key} to go")), || async { self.get(key).await.is_none().then_some(()) })
            .await;
    }

    fn syncs(&self, key: &str) -> Api<DynamicObject> {
        self.client.api_of(if key.contains('/') { ConfigMapSync::api_kind() } else { ConfigMapCopy::api_kind() })
    }

    pub(super) async fn try_sync(&self, key: &str, spec: &str) -> Result<(), Error> {
        self.apply(self.syncs(key).kind().clone(), key, &format!("spec: {{{spec}}}")).await
    }

    /// Creates a sync or replaces its spec.
    pub(super) async fn sync(&self, key: &str, spec: &str) {
        self.try_sync(key, spec).await.unwrap();
    }

    /// Creates a sync or replaces its spec, and waits for `reason`.
    pub(super) async fn settle(&self, key: &str, spec: &str, reason: &str) -> SyncStatus {
        self.sync(key, spec).await;
        self.reports(key, reason).await
    }

    pub(super) async fn get_sync(&self, key: &str) -> Option<DynamicObject> {
        self.syncs(key).get(&self.key(key)).await.unwrap()
    }

    /// Approves the sync's present generation.
    pub(super) async fn approve(&self, key: &str) {
        let generation = self.get_sync(key).await.unwrap().generation().to_string();
        let patch = json!({"metadata": {"annotations": {"trimtab.dev/approve-generation": generation}}});
        self.syncs(key).patch(&self.key(key), Patch::merge(patch)).await.unwrap();
    }

    pub(super) async fn start_deleting(&self, key: &str) {
        remove(self.syncs(key), &self.key(key)).await;
    }

    pub(super) async fn sync_gone(&self, key: &str) {
        eventually("the sync to go", || async { self.get_sync(key).await.is_none().then_some(()) }).await;
    }

    pub(super) async fn delete_sync(&self, key: &str) {
        self.start_deleting(key).await;
        self.sync_gone(key).await;
    }

    /// Waits for a status of the present generation that passes `holds`.
    pub(super) async fn status(&self, key: &str, what: &str, holds: impl Fn(&SyncStatus) -> bool) -> SyncStatus {
        eventually(&self.expand(&format!("{key} to report {what}")), || async {
            let sync = self.get_sync(key).await?;
            let status: SyncStatus = serde_json::from_value(sync.data.get("status")?.clone()).unwrap();
            (status.observed_generation == sync.generation() && holds(&status)).then_some(status)
        })
        .await
    }

    pub(super) async fn reports(&self, key: &str, reason: &str) -> SyncStatus {
        self.status(key, reason, |status| status.conditions[0].reason == reason).await
    }

    /// The shared operator's requests for the ConfigMaps of one namespace.
    pub(super) fn requests_in(&self, namespace: &str) -> Vec<Request> {
        let (namespace, mut requests) = (self.expand(namespace), self.operator().requests(self.cluster));
        requests.retain(|request| request.resource == "configmaps" && request.namespace == namespace);
        requests
    }

    /// The verbs of those that asked for a change.
    pub(super) fn writes_in(&self, namespace: &str) -> Vec<String> {
        self.requests_in(namespace).into_iter().filter(Request::is_write).map(|request| request.verb).collect()
    }
}

async fn remove<K: Object>(api: Api<K>, key: &ObjectKey) {
    api.delete(&api.get(key).await.unwrap().unwrap()).await.unwrap();
}

impl Deref for Scene {
    type Target = TestScope;

    fn deref(&self) -> &TestScope {
        &self.0
    }
}
