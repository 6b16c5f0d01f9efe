//! From the value that a reconciler gives to the object that is sent. No I/O.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    client::EarlierWriter,
    controller::Error,
    object::{Kind, Object, ObjectKey, Typed},
    owner,
    write::HandOver,
};

/// Holds the [`shape`] of what was last applied, which is how a dropped field is noticed after a restart.
pub(super) const APPLIED: &str = "trimtab.dev/applied";
/// Comes before the shape on a child whose created fields have not been handed over to an apply.
const CREATED: &str = "created-";
/// The value of [`APPLIED`] on a child that is never changed or pruned.
pub(super) const CREATED_ONCE: &str = "once";

const SET_BY_SERVER: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "managedFields"];
/// The fields that tell the items of a list apart. For the core, `apps` and `batch` groups, these are all.
const ITEM_KEYS: &[&str] = &[
    "containerPort",
    "devicePath",
    "ip",
    "mountPath",
    "name",
    "port",
    "protocol",
    "topologyKey",
    "uid",
    "whenUnsatisfiable",
];

pub(super) struct Desired {
    pub(super) key: ObjectKey,
    /// The fields that are wanted.
    pub(super) body: Value,
}

impl Desired {
    /// A child without a name gets its owner's, and a namespaced child without a namespace gets its owner's.
    pub(super) fn new<K: Typed + Serialize>(owner: &impl Typed, mut child: K) -> Result<Self, Error> {
        let (kind, metadata) = (K::api_kind(), child.metadata_mut());
        if metadata.generate_name.is_some() {
            return Err(Error::msg(format!("a {} that is a child needs a name, and no generateName", kind.kind())));
        }
        let name = metadata.name.get_or_insert_with(|| owner.name().into());
        if kind.is_namespaced() && metadata.namespace.is_none() {
            let missing = || format!("{} {name} needs a namespace, because its owner is cluster-scoped", kind.kind());
            metadata.namespace = Some(owner.namespace().ok_or_else(missing)?.into());
        }
        owner::set_controller(&mut child, owner)?;

        let mut body = serde_json::to_value(&child)?;
        (body["apiVersion"], body["kind"]) = (kind.api_version().into(), kind.kind().into());
        body["status"] = Value::Null;
        SET_BY_SERVER.into_iter().for_each(|field| body["metadata"][field] = Value::Null);
        body["metadata"]["annotations"][APPLIED] = Value::Null;
        if (kind.group(), kind.kind()) == ("", "Secret") {
            fold_string_data(&mut body);
        }
        drop_nulls(&mut body);
        body["metadata"]["annotations"][APPLIED] = checksum(&shape(&body, false)).into();
        Ok(Self { key: child.key(), body })
    }

    pub(super) fn body_to_create(&self) -> Value {
        let mut body = self.body.clone();
        let shape = &mut body["metadata"]["annotations"][APPLIED];
        *shape = format!("{CREATED}{}", shape.as_str().unwrap_or_default()).into();
        body
    }

    pub(super) fn body_to_create_once(mut self) -> Value {
        self.body["metadata"]["annotations"][APPLIED] = CREATED_ONCE.into();
        self.body
    }

    /// What to apply to `stored`. An initial field keeps the value that it has there. Leaving it out would not do,
    /// since the server resets a field that its only manager drops.
    pub(super) fn body_for(&self, stored: &Value, initial: &[&str]) -> Value {
        let mut body = self.body.clone();
        for pointer in initial.iter().map(|field| format!("/{}", field.replace('.', "/"))) {
            if let Some(value) = body.pointer_mut(&pointer) {
                *value = stored.pointer(&pointer).cloned().unwrap_or_default();
            }
        }
        drop_nulls(&mut body);
        body
    }

    /// Whose fields an apply of `body` has to take over, so that it can remove them.
    ///
    /// That costs two requests, so it is put off while nothing is dropped. `body` then keeps the mark of the create.
    pub(super) fn hand_over(&self, kind: &Kind, stored: &impl Object, body: &mut Value) -> Option<HandOver> {
        let applied = stored.annotation(APPLIED).filter(|applied| *applied != CREATED_ONCE);
        let Some(applied) = applied else { return Some(HandOver::Now(EarlierWriter::Program)) };
        let shape = applied.strip_prefix(CREATED)?;
        if matches!(kind.group(), "" | "apps" | "batch") && self.body["metadata"]["annotations"][APPLIED] == shape {
            body["metadata"]["annotations"][APPLIED] = applied.into();
            return Some(HandOver::IfInvalid);
        }
        Some(HandOver::Now(EarlierWriter::Create))
    }
}

/// A stored child, in the form that a [`Desired`] is compared with.
pub(super) fn comparable(stored: &(impl Object + Serialize)) -> Value {
    let mut json = json!(stored);
    if let Some(shape) = stored.annotation(APPLIED).and_then(|applied| applied.strip_prefix(CREATED)) {
        json["metadata"]["annotations"][APPLIED] = shape.into();
    }
    json
}

/// Returns a digest of `value` as 24 hexadecimal digits. It is the same in every process and release, and does not
/// depend on the order of a map's keys.
///
/// Put the checksum of a ConfigMap's data into an annotation of a pod template, and the pods are replaced whenever the
/// data changes. Do not store the checksum of a secret, because it lets others test their guesses. Use the Secret's
/// `resourceVersion` instead.
///
/// # Panics
/// If `value` cannot be serialised as JSON, as with a map whose keys are structs.
pub fn checksum(value: &impl Serialize) -> String {
    let mut value = json!(value);
    value.sort_all_objects();
    let digest = ring::digest::digest(&ring::digest::SHA256, value.to_string().as_bytes());
    hex::encode(&digest.as_ref()[..12])
}

/// Which fields and list items are set. Outside of lists it holds no value, and so none of a Secret's.
///
/// The server takes an empty string for an unset field, so emptying one changes the shape as dropping it does.
fn shape(value: &Value, is_identity: bool) -> Value {
    let of_item = |item: &Value| match item {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (name, shape(value, ITEM_KEYS.contains(&name.as_str())))).collect()
        }
        _ => shape(item, true),
    };
    match value {
        Value::Object(fields) => fields.iter().map(|(name, value)| (name, shape(value, false))).collect(),
        Value::Array(items) => items.iter().map(of_item).collect(),
        scalar if is_identity || scalar == "" => scalar.clone(),
        _ => Value::Null,
    }
}

/// The server never returns `stringData`, so it could be neither compared nor dropped.
fn fold_string_data(secret: &mut Value) {
    let Value::Object(entries) = secret["stringData"].take() else { return };
    for (key, text) in entries {
        secret["data"][key] = BASE64_STANDARD.encode(text.as_str().unwrap_or_default()).into();
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};

    use super::*;

    fn applied<K: Typed + Serialize>(child: Value) -> Value {
        let owner = json!({"metadata": {"namespace": "dev", "name": "owner", "uid": "1"}});
        let (owner, child) = (crate::from_json::<ConfigMap>(owner).unwrap(), crate::from_json::<K>(child).unwrap());
        Desired::new(&owner, child).unwrap().body["metadata"]["annotations"][APPLIED].take()
    }

    #[test]
    fn annotation_depends_on_the_keys_of_a_secret_and_never_on_their_values() {
        let of = |key: &str, value: &str| applied::<Secret>(json!({"stringData": {key: value}}));
        assert_eq!(of("name", "one"), of("name", "two"));
        assert_ne!(of("name", "one"), of("port", "one"));
    }

    #[test]
    fn annotation_changes_when_one_list_item_takes_the_place_of_another() {
        let of = |name, image| applied::<Pod>(json!({"spec": {"containers": [{"name": name, "image": image}]}}));
        assert_eq!(of("web", "a"), of("web", "b"));
        assert_ne!(of("web", "a"), of("api", "a"));
    }

    #[test]
    fn checksum_is_the_start_of_the_sha256_of_sorted_json() {
        assert_eq!(checksum(&json!({})), "44136fa355b3678a1146ad16");
    }
}
