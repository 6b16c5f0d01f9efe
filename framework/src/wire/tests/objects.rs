//! Decoding one object.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::Secret, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube_core::{DynamicObject, ObjectMeta};
use serde::{Deserialize, Deserializer, de::Error as _};

use super::*;
use crate::object::Metadata;

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "only the decoding is of interest")]
struct View {
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Spec {
    size: u8,
    mode: Option<Mode>,
    counts: BTreeMap<String, u8>,
    #[serde(deserialize_with = "quote")]
    quoting: (),
    #[serde(deserialize_with = "explode")]
    exploding: (),
}

#[derive(Debug, Deserialize)]
enum Mode {
    Fast,
}

fn quote<'de, D: Deserializer<'de>>(from: D) -> Result<(), D::Error> {
    Err(D::Error::custom(format!("{} is no good", String::deserialize(from)?)))
}

fn explode<'de, D: Deserializer<'de>>(_: D) -> Result<(), D::Error> {
    panic!("a fault in the type")
}

impl Object for View {
    type Of = ConfigMap;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

fn decode<K: Object>(json: impl ToString) -> Decoded<K> {
    Decoder::new(false).decode(&mut json.to_string().into_bytes()).unwrap()
}

/// Why an object with these members is undecodable. It must keep its identity.
fn reason<K: Object>(members: &str) -> String {
    let Err(undecodable) = decode::<K>(object("a", 7, members)) else { panic!("it was decoded") };
    assert_eq!(undecodable.metadata().uid.as_deref(), Some("u"));
    assert_eq!(describe(Err(undecodable.clone())), "dev/a@7!");
    undecodable.reason().into()
}

#[test]
fn managed_fields_are_dropped_unless_asked_for() {
    let sent = json!({
        "data": {"managedFields": "stays"},
        "metadata": {"labels": {"managedFields": "stays"}, "managedFields": [{"manager": "kubectl"}], "name": "a"},
    });
    let mut expected: ConfigMap = serde_json::from_value(sent.clone()).unwrap();
    let kept = Decoder::<ConfigMap>::new(true).decode(&mut sent.to_string().into_bytes());
    assert_eq!(kept.unwrap().unwrap(), expected);
    expected.metadata.managed_fields = None;
    assert_eq!(decode::<ConfigMap>(&sent).unwrap(), expected);
    assert_eq!(decode::<Metadata>(&sent).unwrap().metadata, expected.metadata);
    assert_eq!(decode::<DynamicObject>(&sent).unwrap().metadata, expected.metadata);
}

#[test]
fn reason_names_the_field_and_never_the_value() {
    for (spec, expected) in [
        (r#"{"size":"hunter2"}"#, "spec.size: invalid type, expected u8"),
        (r#"{"size":"x, expected hunter2 at line 1"}"#, "spec.size: invalid type, expected u8"),
        (r#"{"size":31337}"#, "spec.size: invalid value, expected u8"),
        (r#"{"mode":"hunter2"}"#, "spec.mode: unknown variant, expected `Fast`"),
        (r#"{"quoting":"hunter2"}"#, "spec.quoting: invalid value"),
        (r#"{"quoting":"missing field hunter2"}"#, "spec.quoting: invalid value"),
    ] {
        assert_eq!(reason::<View>(&format!(r#""spec":{spec}"#)), expected);
    }
    assert_eq!(reason::<View>(""), "missing field `spec`");
    assert_eq!(reason::<Secret>(r#""data":{"password":"hunter2!"}"#), "data.password: invalid value");
}

#[test]
fn reason_is_one_short_line_whatever_the_keys() {
    let key = "k\n".repeat(10_000);
    for spec in [json!({"counts": {&key: "x"}}), json!({&key: 1})] {
        let reason = reason::<View>(&format!(r#""spec":{spec}"#));
        assert!(reason.starts_with("spec.") && reason.len() < 500 && !reason.contains('\n'), "{reason}");
    }
}

#[test]
fn type_that_panics_costs_only_that_object() {
    assert_eq!(reason::<View>(r#""spec":{"exploding":1}"#), "its type's `Deserialize` panicked");
}

#[test]
fn deep_nesting_is_undecodable_unless_it_is_skipped() {
    let deep = format!(r#""spec":{}{}"#, "[".repeat(100_000), "]".repeat(100_000));
    assert_eq!(reason::<DynamicObject>(&deep), "it is nested too deeply");
    assert_eq!(decode::<Metadata>(object("a", 1, &deep)).unwrap().name(), "a");
}

#[test]
fn large_recursive_type_overflows_no_workers_stack_at_any_depth() {
    type Crd = CustomResourceDefinition;
    let spec = |depth: usize, leaf: &str| {
        let schema = format!(r#"{}{{"type":{leaf}}}{}"#, r#"{"not":"#.repeat(depth), "}".repeat(depth));
        format!(r#""spec":{{"versions":[{{"schema":{{"openAPIV3Schema":{schema}}}}}]}}"#)
    };
    let check = move || {
        for depth in (0..40).chain([120]) {
            assert!(reason::<Crd>(&spec(depth, "7")).contains("invalid type"));
        }
        assert_eq!(reason::<Crd>(&spec(1000, "7")), "it is nested too deeply");

        let sound = [object("a", 1, &spec(120, r#""string""#))];
        let listed = frame(ListCodec::<Crd>::new(Decoder::new(false).shrinking()), [list_of(&sound).as_bytes()]);
        assert!(matches!(listed.unwrap()[..], [ListPiece::Item(Ok(_)), ListPiece::End(_)]));
        let watched =
            frame(WatchCodec::<Crd>::new(Decoder::new(false).shrinking()), [event("ADDED", &sound[0]).as_bytes()]);
        assert!(matches!(watched.unwrap()[..], [WatchEvent::Added(Ok(_))]));
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn undecodable_object_keeps_its_metadata_but_not_kubectls_copy_of_itself() {
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "note": "stays"});
    let broken = decode::<ConfigMap>(json!({"data": 7, "metadata": {"name": "a", "annotations": annotations}}));
    assert_eq!(broken.unwrap_err().metadata().annotations, Some([("note".into(), "stays".into())].into()));
}

#[test]
fn malformed_metadata_still_gives_the_identity() {
    let metadata = json!({"labels": {"name": 7}, "name": "a", "namespace": "dev", "resourceVersion": "3"});
    assert_eq!(describe(decode(json!({"metadata": metadata}))), "dev/a@3!");
}

#[test]
fn bytes_that_are_no_text_cost_only_that_object() {
    let mut json = object("a", 1, r#""data":{"k":"?"}"#).into_bytes();
    json.iter_mut().filter(|byte| **byte == b'?').for_each(|byte| *byte = 0xff);
    assert_eq!(describe(Decoder::new(false).decode(&mut json).unwrap()), "dev/a@1!");
}
