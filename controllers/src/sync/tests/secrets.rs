use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::{Value, json};

use super::fixture::{World, yaml};
use crate::sync::content::Synced;
use crate::sync::family::Family;
use crate::sync::plan::copy::{Blueprint, CopyWrite, Source};

/// The copy that a sync with these `options` makes of `source`, as JSON.
fn copied<K: Synced>(options: &str, trusted: bool, source: &str) -> Value {
    let world = World::of(K::FAMILY, &[]);
    world.sync("c", &format!("sourceNamespace: dev, targetNamespace: qat, {options}"));
    let source = Source::new(serde_json::from_value::<K>(yaml(source)).unwrap());
    let (sync, target) = (world.get("c"), "qat/x".into());
    let blueprint = Blueprint::new(&"c".into(), sync.rule.as_ref().unwrap(), trusted, &source, &target);
    let Some(CopyWrite::Create(copy)) = blueprint.write_over::<K>(None) else { panic!("no create") };
    assert!(blueprint.write_over(Some(&copy)).is_none() && blueprint.is_met_by::<K>(&copy.clone().into()));
    json!(copy)
}

#[test]
fn copy_keeps_its_type_only_while_its_keys_fit_that() {
    let source = "metadata: {name: x}, type: kubernetes.io/tls, data: {tls.crt: YQ==, tls.key: Yg==, ca.crt: Yw==}";
    for (options, type_, keys) in [
        ("", "kubernetes.io/tls", 3),
        ("excludeKeys: [ca.crt]", "kubernetes.io/tls", 2),
        ("keys: [ca.crt]", "Opaque", 1),
        ("excludeKeys: [tls.key]", "Opaque", 2),
    ] {
        let copy = copied::<Secret>(options, true, source);
        assert_eq!((&copy["type"], copy["data"].as_object().unwrap().len()), (&json!(type_), keys), "{options}");
    }
}

#[test]
fn only_a_trusted_sync_makes_a_token_secret() {
    let source = "metadata: {name: x, annotations: {kubernetes.io/service-account.name: operator}}, \
                  type: kubernetes.io/service-account-token, data: {token: b3BlcmF0b3I=}";
    assert_eq!(copied::<Secret>("", true, source)["type"], "kubernetes.io/service-account-token");
    assert_eq!(copied::<Secret>("", false, source)["type"], "Opaque");
}

#[test]
fn metadata_that_gives_a_value_away_is_not_copied() {
    // The value is `correct-horse`.
    let source = "data: {k: Y29ycmVjdC1ob3JzZQ==}, metadata: {name: x, labels: {team: a, example.com/data-hash: 1f}, \
                  annotations: {a: 'is correct-horse', b: '{\"k\":\"Y29ycmVjdC1ob3JzZQ==\"}', c: '9dca666eb54730714630d1519264a7bf1eeaad00b8f2edc90d3ecbfad928d163', d: '2eb62d171ba8491db496081a8b24738a', e: '36CB589F74157B45811A690C58B434095F48E9FA', note: kept}}";
    let metadata = copied::<Secret>("", true, source)["metadata"].take();
    assert_eq!(metadata["annotations"]["trimtab.dev/copied-keys"], r#"{"labels":["team"],"annotations":["note"]}"#);
}

#[test]
fn copy_that_leaves_a_key_out_gets_no_annotation_and_no_label_with_a_value() {
    // The password is `hunter2`, which is too short to be recognised within a text.
    let source = "data: {ca: YQ==, password: aHVudGVyMg==}, \
                  metadata: {name: x, labels: {team: web, pw: hunter2}, annotations: {note: 'it is hunter2'}}";
    for options in ["keys: [ca]", "excludeKeys: [password]"] {
        let copy = copied::<Secret>(options, true, source);
        assert_eq!(copy["metadata"]["annotations"]["trimtab.dev/copied-keys"], r#"{"labels":["team"]}"#);
        assert!(!copy.to_string().contains("hunter2"), "{copy}");
    }
    assert_eq!(
        copied::<Secret>("keys: [ca, password]", true, source)["metadata"]["annotations"]["note"],
        "it is hunter2"
    );
}

#[test]
fn override_replaces_a_value_and_adds_no_key() {
    let source = "metadata: {name: x}, data: {HOST: dev, PORT: '1'}, binaryData: {BLOB: AA==}";
    let copy = copied::<ConfigMap>("overrides: {HOST: qat, BLOB: text, OTHER: new}", true, source);
    assert_eq!(
        (&copy["data"], &copy["binaryData"]),
        (&json!({"HOST": "qat", "PORT": "1", "BLOB": "text"}), &Value::Null)
    );
}

#[test]
fn tenant_needs_a_secret_shared_even_in_its_own_namespace_and_learns_nothing_without() {
    let world = World::of(Family::Secrets, &["team"]);
    world.sync("team/s", "secretName: x, destinationName: z, destinationNamespace: team");
    assert_eq!(world.findings("team/s"), ["NotPermitted team/x"]);
    world.config_map("team/x", "");
    assert_eq!(world.findings("team/s"), ["NotPermitted team/x"]);
    world.config_map("team/x", "annotations: {trimtab.dev/share-with: team}");
    assert_eq!(world.targets("team/s"), ["team/z"]);
    world.copy("team/z", "team/s", "team/x");
    world.config_map("team/x", "");
    assert_eq!(world.step("team/z"), "delete");
}

#[test]
fn spec_that_contradicts_itself_or_has_a_field_of_the_other_family_is_invalid() {
    let world = World::of(Family::Secrets, &[]);
    for (options, path) in [
        ("overrides: {a: b}", "spec.overrides"),
        ("configMapSelector: {}", "spec.configMapSelector"),
        ("keys: []", "spec.keys"),
        ("keys: ['tls.*']", "spec.keys"),
        ("keys: [a], excludeKeys: [a]", "spec"),
    ] {
        world.sync("c", &format!("sourceNamespace: dev, targetNamespace: qat, {options}"));
        assert_eq!(world.get("c").rule.as_ref().unwrap_err().path(), path);
    }
}
