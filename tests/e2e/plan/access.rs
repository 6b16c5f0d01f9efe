//! A cluster that cannot be read.

use std::fs;

use serde_json::Value;
use trimtab::testenv::Port;

use super::{Printed, command, resource, shared};

fn config() -> String {
    resource("NodeConfig a", "")
}

#[tokio::test]
async fn rejection_names_what_could_not_be_read() {
    let nobody = shared().await.cluster.service_account("trimtab-system", "nobody").await.unwrap();
    let printed = Printed::by(command(&config(), &[]).arg("--kubeconfig").arg(nobody.kubeconfig()));
    printed.assert(1, &["403", "cannot list resource", "trimtab rbac --plan", "--offline"]);
    assert_eq!(printed.stdout, "");

    let gate = Printed::by(command(&config(), &["--fail-on=dangling"]).arg("--kubeconfig").arg(nobody.kubeconfig()));
    gate.assert(1, &["--fail-on needs the settings of the operator", "403"]);
}

#[tokio::test]
async fn missing_crd_is_told_with_its_fix() {
    shared().await.too_early.assert(1, &["does not serve nodeconfigs.factotum.io", "trimtab crds"]);
}

#[tokio::test]
async fn unreachable_server_is_told_with_its_fix() {
    let mut kubeconfig: Value =
        serde_json::from_slice(&fs::read(shared().await.cluster.kubeconfig()).unwrap()).unwrap();
    let (file, closed) = (tempfile::NamedTempFile::new().unwrap(), Port::reserve().unwrap());
    kubeconfig["clusters"][0]["cluster"]["server"] = format!("https://{}", closed.address()).into();
    fs::write(&file, kubeconfig.to_string()).unwrap();
    Printed::by(command(&config(), &[]).env("TRIMTAB_KUBECONFIG", file.path()))
        .assert(1, &["cannot connect", "--offline"]);
}

#[test]
fn without_a_kubeconfig_offline_is_suggested() {
    Printed::by(&mut command(&config(), &[])).assert(1, &["no kubeconfig", "--offline"]);
}
