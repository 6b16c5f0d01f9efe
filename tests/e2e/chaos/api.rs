//! Plain requests to the API server, which go through none of the code under test.

use http::{Method, Request};
use kube_client::{Client, Error};
use serde_json::{Value, json};

/// The field manager of all that the test writes.
pub(super) const USERS: &str = "users";

/// Kind, apiVersion and plural.
pub(super) const KINDS: [(&str, &str, &str); 14] = [
    ("Namespace", "v1", "namespaces"),
    ("Node", "v1", "nodes"),
    ("ConfigMap", "v1", "configmaps"),
    ("NetworkPolicy", "networking.k8s.io/v1", "networkpolicies"),
    ("AuthorizationPolicy", "security.istio.io/v1", "authorizationpolicies"),
    ("VirtualService", "networking.istio.io/v1", "virtualservices"),
    ("ConfigMapSync", "trimtab.dev/v1alpha1", "configmapsyncs"),
    ("ConfigMapCopy", "trimtab.dev/v1alpha1", "configmapcopies"),
    ("NodeConfig", "factotum.io/v1alpha1", "nodeconfigs"),
    ("NamespaceConfig", "factotum.io/v1alpha1", "namespaceconfigs"),
    ("Package", "uds.dev/v1alpha1", "packages"),
    ("LBRegistrar", "nodes.peppy-ratio.dev/v1alpha1", "lbregistrars"),
    ("Service", "v1", "services"),
    ("EndpointSlice", "discovery.k8s.io/v1", "endpointslices"),
];

/// The path of `namespace/name` or `name`, or with `""` of the whole collection.
pub(super) fn path(kind: &str, key: &str) -> String {
    let (_, version, plural) = KINDS.iter().find(|known| known.0 == kind).unwrap();
    let root = if *version == "v1" { "api" } else { "apis" };
    match key.split_once('/') {
        Some((namespace, name)) => format!("/{root}/{version}/namespaces/{namespace}/{plural}/{name}"),
        None => format!("/{root}/{version}/{plural}/{key}").trim_end_matches('/').into(),
    }
}

pub(super) fn key(object: &Value) -> String {
    let metadata = &object["metadata"];
    Vec::from_iter([&metadata["namespace"], &metadata["name"]].into_iter().filter_map(Value::as_str)).join("/")
}

/// A `PATCH` is a merge patch. `None` is a 404.
pub(super) async fn call(client: &Client, method: Method, path: &str, body: &Value) -> Result<Option<Value>, Error> {
    let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let request = Request::builder().method(method).uri(format!("{path}?fieldManager={USERS}"));
    match client.request(request.header("content-type", content_type).body(body).unwrap()).await {
        Err(Error::Api(status)) if status.code == 404 => Ok(None),
        reply => reply.map(Some),
    }
}

pub(super) async fn create(client: &Client, path: &str, mut object: Value) -> Result<Option<Value>, Error> {
    let (collection, name) = path.rsplit_once('/').unwrap();
    let (kind, version, _) = KINDS.iter().find(|kind| collection.ends_with(&format!("/{}", kind.2))).unwrap();
    merge(&mut object, &json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}));
    call(client, Method::POST, collection, &object).await
}

pub(super) fn merge(into: &mut Value, from: &Value) {
    match from.as_object().filter(|_| into.is_object()) {
        Some(fields) => fields.iter().for_each(|(name, value)| merge(&mut into[name], value)),
        None => *into = from.clone(),
    }
}
