//! A Pod type of five fields. The parser skips the rest without allocating.

use std::borrow::Cow;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube_core::{NamespaceResourceScope, ObjectMeta, Resource};
use serde::{Deserialize, Deserializer};

/// In an `Arc`, because the reflector clones each object into its store.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct SlimPod(Arc<Fields>);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
}

/// `Resource` demands a whole `ObjectMeta`, but labels, annotations and managedFields need not be parsed for it.
fn slim_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Slim {
        name: Option<String>,
        namespace: Option<String>,
        resource_version: Option<String>,
    }
    let Slim { name, namespace, resource_version } = Slim::deserialize(deserializer)?;
    Ok(ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() })
}

impl SlimPod {
    pub fn named(namespace: &str, name: &str) -> Self {
        let metadata = ObjectMeta { namespace: Some(namespace.into()), name: Some(name.into()), ..Default::default() };
        Self(Arc::new(Fields { metadata, ..Fields::default() }))
    }

    pub fn has_succeeded(&self) -> bool {
        self.0.status.phase == "Succeeded"
    }

    /// Its part of the checksum.
    pub fn length(&self) -> usize {
        let Fields { metadata, spec, status } = &*self.0;
        let names: usize = [&metadata.name, &metadata.namespace].into_iter().flatten().map(String::len).sum();
        names + spec.node_name.len() + status.phase.len() + status.pod_ip.len()
    }
}

impl Resource for SlimPod {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        Pod::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        Pod::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        Pod::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        Pod::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut Arc::make_mut(&mut self.0).metadata
    }
}
