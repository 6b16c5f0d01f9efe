//! The cluster as a scene sees it. It has a client of its own and reads no cache, so it checks the operator from
//! outside, as `kubectl` would.

use anyhow::Context;
use kube_client::discovery::{Scope, pinned_kind};
use kube_client::{Api, Client};
use kube_core::params::{Patch, PatchParams};
use kube_core::{ApiResource, ClusterResourceScope, DynamicObject, GroupVersionKind, NamespaceResourceScope, Resource};
use serde_json::{Value, json};
use trimtab::testenv::TestEnv;

pub(super) struct Stage {
    client: Client,
}

impl Stage {
    pub(super) fn new(env: &TestEnv) -> anyhow::Result<Self> {
        Ok(Self { client: env.config().try_into()? })
    }

    pub(super) fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    pub(super) fn cluster_api<K: Resource<DynamicType = (), Scope = ClusterResourceScope>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    /// For a kind that has no Rust type here.
    pub(super) fn api_of(&self, group: &str, version: &str, kind: &str, namespace: &str) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        Api::namespaced_with(self.client.clone(), namespace, &resource)
    }

    pub(super) async fn namespaces(&self, names: &[&str]) -> anyhow::Result<()> {
        for name in names {
            self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await?;
        }
        Ok(())
    }

    pub(super) async fn apply_sample(&self, yaml: &str) -> anyhow::Result<()> {
        for document in serde_saphyr::from_multiple(yaml)? {
            self.apply(document).await?;
        }
        Ok(())
    }

    pub(super) async fn apply(&self, object: Value) -> anyhow::Result<()> {
        let object: DynamicObject = serde_json::from_value(object)?;
        let kind = GroupVersionKind::try_from(object.types.as_ref().context("an object has no kind")?)?;
        let name = object.metadata.name.as_deref().context("an object has no name")?;
        let (resource, capabilities) = pinned_kind(&self.client, &kind).await?;
        let api: Api<DynamicObject> = match (capabilities.scope, &object.metadata.namespace) {
            (Scope::Namespaced, Some(namespace)) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            (Scope::Namespaced, None) => Api::default_namespaced_with(self.client.clone(), &resource),
            (Scope::Cluster, _) => Api::all_with(self.client.clone(), &resource),
        };
        let applied = api.patch(name, &PatchParams::apply("demo").force(), &Patch::Apply(&object)).await;
        applied.map(drop).with_context(|| format!("cannot apply {} {name}", kind.kind))
    }
}
