//! The committed manifests agree with the code.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::json;
use trimtab_controllers::{ControllerName, SYSTEM_NAMESPACE};

const UPDATE: &str = "TRIMTAB_UPDATE_MANIFESTS";

/// The content of each file of `manifests/crds`, by name.
fn generated() -> BTreeMap<String, String> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM_NAMESPACE}});
    let mut files = BTreeMap::from([("namespace.yaml".to_owned(), serde_saphyr::to_string(&namespace).unwrap())]);
    for crd in ControllerName::ALL.iter().flat_map(|controller| controller.crds()) {
        files.insert(format!("{}.yaml", crd.spec.names.plural), serde_saphyr::to_string(&crd).unwrap());
    }
    let resources: Vec<_> = files.keys().collect();
    let kustomization =
        json!({"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": resources});
    files.insert("kustomization.yaml".to_owned(), serde_saphyr::to_string(&kustomization).unwrap());
    let header = format!("# Generated. To update: {UPDATE}=1 cargo test --test e2e manifests\n");
    files.into_iter().map(|(name, yaml)| (name, header.clone() + &yaml)).collect()
}

#[test]
fn committed_crds_are_what_the_code_generates() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("manifests/crds");
    let generated = generated();
    if std::env::var_os(UPDATE).is_some() {
        generated.iter().for_each(|(name, yaml)| fs::write(folder.join(name), yaml).unwrap());
    }
    for entry in fs::read_dir(&folder).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(generated.contains_key(&name), "nothing generates manifests/crds/{name}; delete it");
    }
    for (name, yaml) in generated {
        let committed = fs::read_to_string(folder.join(&name)).unwrap_or_default();
        assert!(committed == yaml, "manifests/crds/{name} is out of date; run this test with {UPDATE}=1");
    }
}
