//! From the request of a ConversionReview to the converted objects. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_core::CustomResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::admission::decode;
use crate::object::{Kind, Typed};

type Convert = Box<dyn Fn(&Value) -> Result<Value, String> + Send + Sync>;

/// The versions of one custom resource. Any two are converted by way of the stored one.
pub(super) struct Conversion {
    pub(super) stored: Kind,
    /// A definition for each version.
    pub(super) crds: Vec<CustomResourceDefinition>,
    /// By the `apiVersion` that they convert from and to.
    steps: BTreeMap<(String, String), Convert>,
}

impl Conversion {
    pub(super) fn new<Stored: Typed + CustomResourceExt>() -> Self {
        Self { stored: Stored::api_kind(), crds: vec![Stored::crd()], steps: BTreeMap::new() }
    }

    pub(super) fn add<Other: Typed + Serialize + CustomResourceExt, Stored: Typed + Serialize>(
        &mut self,
        to_stored: impl Fn(Other) -> Result<Stored, String> + Send + Sync + 'static,
        from_stored: impl Fn(Stored) -> Result<Other, String> + Send + Sync + 'static,
    ) {
        self.crds.push(Other::crd());
        self.add_step(to_stored);
        self.add_step(from_stored);
    }

    fn add_step<From: Typed, To: Typed + Serialize>(
        &mut self,
        convert: impl Fn(From) -> Result<To, String> + Send + Sync + 'static,
    ) {
        let versions = (From::api_kind().api_version().into(), To::api_kind().api_version().into());
        self.steps.insert(versions, Box::new(move |raw| completed(raw, |given| Ok(json!(convert(decode(given)?)?)))));
    }

    pub(super) fn path(&self) -> String {
        format!("/convert/{}", self.stored)
    }

    /// The response if every object was converted, or the message of the failure.
    pub(super) fn answer(&self, request: &Value) -> Result<Value, String> {
        let (Some(wanted), Some(objects)) = (request["desiredAPIVersion"].as_str(), request["objects"].as_array())
        else {
            return Err("the review has no desiredAPIVersion, or no objects".into());
        };
        let convert = |object: &Value| {
            let converted = [self.stored.api_version(), wanted]
                .into_iter()
                .try_fold(object.clone(), |object, to| self.step(object, to));
            converted.map_err(|cause| format!("cannot convert {} to {wanted}: {cause}", object["metadata"]["name"]))
        };
        let converted: Vec<_> = objects.iter().map(convert).collect::<Result<_, _>>()?;
        Ok(json!({"result": {"status": "Success"}, "convertedObjects": converted}))
    }

    fn step(&self, object: Value, to: &str) -> Result<Value, String> {
        let from = object["apiVersion"].as_str().unwrap_or_default();
        match self.steps.get(&(from.into(), to.into())) {
            _ if from == to => Ok(object),
            Some(convert) => convert(&object),
            None => Err(format!("there is no conversion from {from} to {to}")),
        }
    }
}

pub(super) fn failure(message: &str) -> Value {
    json!({"result": {"status": "Failure", "message": message}})
}

/// Converts `original`, and adds what `convert` has left out, which would otherwise be lost for good.
fn completed(original: &Value, convert: impl Fn(&Value) -> Result<Value, String>) -> Result<Value, String> {
    // The UID shows whether the function carried the metadata over, and an object that is being created has none yet.
    let mut given = original.clone();
    if !given["metadata"].is_object() {
        return Err("it has no metadata".into());
    }
    if given["metadata"]["uid"].is_null() {
        given["metadata"]["uid"] = "unassigned".into();
    }
    let mut converted = convert(&given)?;
    let own = std::mem::replace(&mut converted["metadata"], original["metadata"].clone());
    for field in ["labels", "annotations"] {
        let Some(entries) = own[field].as_object() else { continue };
        // Only a function that began with the original's entries can mean to remove one.
        if own["uid"] == given["metadata"]["uid"] || !converted["metadata"][field].is_object() {
            converted["metadata"][field] = json!({});
        }
        entries.iter().for_each(|(key, value)| converted["metadata"][field][key] = value.clone());
    }
    if converted["status"].is_null() && !original["status"].is_null() {
        converted["status"] = original["status"].clone();
    }
    Ok(converted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn annotations_of_a_new_object_are_added_and_only_carried_ones_can_be_removed() {
        let original = json!({"metadata": {"name": "a", "annotations": {"theirs": "1", "ours": "old"}}});
        let anew = completed(&original, |_| Ok(json!({"metadata": {"name": "a", "annotations": {"ours": "new"}}})));
        assert_eq!(anew.unwrap()["metadata"], json!({"name": "a", "annotations": {"theirs": "1", "ours": "new"}}));

        let carried = completed(&original, |given| {
            let mut converted = given.clone();
            converted["metadata"]["annotations"].as_object_mut().unwrap().remove("ours");
            Ok(converted)
        });
        assert_eq!(carried.unwrap()["metadata"], json!({"name": "a", "annotations": {"theirs": "1"}}));
    }
}
