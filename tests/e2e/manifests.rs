//! The committed manifests agree with the code.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::json;
use trimtab::rbac::Rules;
use trimtab_controllers::ControllerName;
use trimtab_harness::trimtab;

const UPDATE: &str = "TRIMTAB_UPDATE_MANIFESTS";

/// The content of each file of `manifests/crds`, by name.
fn crds() -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for crd in ControllerName::DEFAULT.iter().flat_map(|controller| controller.crds()) {
        files.insert(format!("{}.yaml", crd.spec.names.plural), serde_saphyr::to_string(&crd).unwrap());
    }
    let resources: Vec<_> = files.keys().collect();
    let kustomization =
        json!({"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": resources});
    files.insert("kustomization.yaml".to_owned(), serde_saphyr::to_string(&kustomization).unwrap());
    files
}

fn manifests() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/manifests"))
}

fn assert_generated(name: &str, yaml: &str) {
    let generated = format!("# Generated. To update: {UPDATE}=1 cargo test --test e2e manifests\n{yaml}");
    if std::env::var_os(UPDATE).is_some() {
        fs::write(manifests().join(name), &generated).unwrap();
    }
    let committed = fs::read_to_string(manifests().join(name)).unwrap_or_default();
    assert!(committed == generated, "manifests/{name} is out of date; run this test with {UPDATE}=1");
}

fn assert_folder_is_generated(folder: &str, files: &BTreeMap<String, String>) {
    files.iter().for_each(|(name, yaml)| assert_generated(&format!("{folder}/{name}"), yaml));
    for entry in fs::read_dir(manifests().join(folder)).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(files.contains_key(&name), "nothing generates manifests/{folder}/{name}; delete it");
    }
}

#[test]
fn committed_crds_are_what_the_code_generates() {
    assert_folder_is_generated("crds", &crds());
}

/// A chart cannot read files outside its folder, so it has copies.
#[test]
fn crds_of_the_chart_are_what_the_code_generates() {
    let mut files = BTreeMap::new();
    for controller in ControllerName::ALL {
        for crd in controller.crds() {
            let name = format!("{controller}.{}.yaml", crd.spec.names.plural);
            files.insert(name, serde_saphyr::to_string(&crd).unwrap());
        }
    }
    assert_folder_is_generated("helm/trimtab/files/crds", &files);
}

#[test]
fn committed_roles_are_what_the_command_prints() {
    let output = trimtab().arg("rbac").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_generated("operator/rbac.yaml", str::from_utf8(&output.stdout).unwrap());
}

#[test]
fn rules_of_the_chart_are_what_the_controllers_declare() {
    let rules_of = |controller: &ControllerName| {
        let parts = [
            ("cluster", Some(controller.rules())),
            ("secrets", controller.secret_rules()),
            ("tenants", controller.tenant_rules()),
            ("viewers", controller.viewer_rules()),
        ];
        let parts = parts.into_iter().filter_map(|(part, rules)| Some((part, rules?.policy_rules())));
        (controller.as_str(), parts.collect::<BTreeMap<_, _>>())
    };
    let controllers: BTreeMap<_, _> = ControllerName::ALL.iter().map(rules_of).collect();
    let defaults = Vec::from_iter(ControllerName::DEFAULT.iter().map(|controller| controller.as_str()));
    let rules = json!({"controllers": controllers, "defaults": defaults, "election": Rules::for_election("trimtab").policy_rules()});
    assert_generated("helm/trimtab/files/rules.yaml", &serde_saphyr::to_string(&rules).unwrap());
}

#[test]
fn both_installs_name_the_version_of_the_crate() {
    let version = env!("CARGO_PKG_VERSION");
    let read = |name| fs::read_to_string(manifests().join(name)).unwrap();
    assert!(read("operator/deployment.yaml").contains(&format!(" image: trimtab:{version}\n")));
    assert!(read("helm/trimtab/Chart.yaml").contains(&format!("\nversion: {version}\nappVersion: {version}\n")));
}
