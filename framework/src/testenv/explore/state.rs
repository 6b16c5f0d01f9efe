//! The cluster at one moment.

use std::{collections::HashSet, fmt, sync::Arc};

use serde_json::Value;

use crate::object::{Kind, ObjectKey, Typed};

pub(super) type Lists = Arc<[(Kind, Vec<Value>)]>;

/// The state of the cluster at one moment, as passed to an [invariant](super::Explorer::invariant).
///
/// It has the Namespaces, and the objects of every kind that the operator's roles allow it to watch or change, except
/// Events.
#[derive(Clone)]
pub struct ClusterState {
    lists: Lists,
    outside: Value,
}

impl ClusterState {
    pub(super) fn new(lists: Lists, outside: Value) -> Self {
        Self { lists, outside }
    }

    /// Returns the object with this key, such as `shop/orders`, or `None` if it does not exist.
    ///
    /// # Panics
    /// As [`objects`](Self::objects) does.
    pub fn object<K: Typed>(&self, key: &str) -> Option<K> {
        self.objects::<K>().into_iter().find(|object| object.key().as_str() == key)
    }

    /// Returns all objects of the kind of `K`.
    ///
    /// # Panics
    /// If the state does not cover the kind, or an object does not fit `K`.
    pub fn objects<K: Typed>(&self) -> Vec<K> {
        let kind = K::api_kind();
        let objects = self.list(&kind).unwrap_or_else(|| panic!("the operator neither watches nor changes {kind}"));
        let decode = |object| K::deserialize(object).unwrap_or_else(|error| panic!("cannot decode {kind}: {error}"));
        objects.iter().map(decode).collect()
    }

    /// Returns the state that was read by [`Explorer::outside`](super::Explorer::outside), or `null` if that was not
    /// set.
    pub fn outside(&self) -> &Value {
        &self.outside
    }

    pub(super) fn list(&self, kind: &Kind) -> Option<&[Value]> {
        self.lists.iter().find(|(listed, _)| listed.same_resource(kind)).map(|(_, objects)| &objects[..])
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Value> {
        self.lists.iter().flat_map(|(_, objects)| objects)
    }

    /// The stored state of an object that a step names.
    pub(super) fn find(&self, object: &Value) -> Option<&Value> {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        self.all().find(|stored| {
            stored["kind"] == object["kind"]
                && stored["metadata"]["name"] == object["metadata"]["name"]
                && stored["metadata"]["namespace"].as_str().is_none_or(|stored| stored == namespace)
        })
    }

    /// Whether an object of the resource, such as `configmaps`, was written or deleted since `earlier`.
    pub(super) fn has_changed(&self, earlier: &Self, resource: &str) -> bool {
        let versions = |state: &Self| -> Vec<_> {
            let lists = state.lists.iter().filter(|(kind, _)| kind.plural() == resource);
            lists.flat_map(|(_, objects)| objects).map(|object| object["metadata"]["resourceVersion"].clone()).collect()
        };
        versions(self) != versions(earlier)
    }

    /// The objects whose owners are all gone, or whose namespace is being deleted.
    pub(super) fn garbage(&self) -> Vec<Value> {
        let uids: HashSet<_> = self.all().map(|object| &object["metadata"]["uid"]).collect();
        let is_gone = |owner: &Value| {
            self.lists.iter().any(|(kind, _)| owner["kind"] == kind.kind()) && !uids.contains(&owner["uid"])
        };
        let is_garbage = |object: &&Value| {
            let (metadata, owners) = (&object["metadata"], object["metadata"]["ownerReferences"].as_array());
            owners.is_some_and(|owners| !owners.is_empty() && owners.iter().all(is_gone))
                || self.ending_namespaces().any(|namespace| namespace["metadata"]["name"] == metadata["namespace"])
        };
        self.all().filter(|object| !is_deleting(object)).filter(is_garbage).cloned().collect()
    }

    /// The namespaces that are being deleted, hold nothing more, and wait for the namespace controller to say so.
    pub(super) fn emptied_namespaces(&self) -> Vec<Value> {
        let is_empty = |name: &Value| self.all().all(|object| object["metadata"]["namespace"] != *name);
        let waiting = self.ending_namespaces().filter(|namespace| namespace["spec"]["finalizers"].is_array());
        waiting.filter(|namespace| is_empty(&namespace["metadata"]["name"])).cloned().collect()
    }

    fn ending_namespaces(&self) -> impl Iterator<Item = &Value> {
        self.all().filter(|object| object["kind"] == "Namespace" && is_deleting(object))
    }
}

impl fmt::Debug for ClusterState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.all().map(name_of)).finish()
    }
}

fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub(super) fn key_of(object: &Value) -> ObjectKey {
    let metadata = &object["metadata"];
    ObjectKey::new(metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or_default())
}

/// Such as `ConfigMap shop/settings`.
pub(super) fn name_of(object: &Value) -> String {
    format!("{} {}", object["kind"].as_str().unwrap_or_default(), key_of(object))
}
