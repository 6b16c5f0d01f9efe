//! What the files do to resources that are not in them, deletions, gates, and what the plan learns from the cluster.

use serde_json::json;
use trimtab::Typed;
use trimtab::testenv::eventually;
use trimtab_controllers::sync::ConfigMapCopy;

use super::foresight::objects;
use super::{Printed, core, items, resource, scope, shared};
use crate::scope::TestScope;

/// Applies `documents`, waits for the operator to make an object, and returns them as a file.
async fn applied(scope: &TestScope, documents: &[String], made: &str) -> String {
    let file = scope.expand(&documents.concat());
    scope.cluster.apply(&file).await;
    eventually(made, || async { objects(scope).await.contains_key(&scope.expand(made)).then_some(()) }).await;
    file
}

async fn plan(scope: &TestScope, base: &str, input: &str, args: &[&str]) -> Printed {
    let mut printed = Printed::against(&scope.expand(base), &scope.expand(input), args).await;
    for text in [&mut printed.stdout, &mut printed.stderr] {
        *text = text.replace(&scope.expand("$"), "$");
    }
    printed
}

#[tokio::test]
async fn label_that_a_config_releases_shows_the_copies_that_go_with_it() {
    let scope = scope().await;
    let config = |labels| {
        resource("NamespaceConfig $c", &format!("selector: {{matchLabels: {{team: $t}}}}, labels: {{{labels}}}"))
    };
    let sync = resource("ConfigMapCopy $s", "sourceNamespace: $src, namespaceSelector: {matchLabels: {gets: $ca}}");
    let (source, namespace) = (core("ConfigMap $src/ca", "", "data: {k: v}"), core("Namespace $a", "team: $t", ""));
    let documents =
        [core("Namespace $src", "", ""), namespace.clone(), source.clone(), config("gets: $ca"), sync.clone()];
    applied(&scope, &documents, "ConfigMap $a/ca").await;
    // Only the status tells a plan that the spec has passed the brake.
    let syncs = scope.client.api_of(ConfigMapCopy::api_kind());
    scope.until(&syncs, "$s", "to report its copy", |sync| sync["status"]["inSync"] == 1).await;

    let printed = plan(&scope, "", &config("other: x"), &["--fail-on=remove,release,conflict", "-ojson"]).await;
    printed.assert(3, &["--fail-on remove: ConfigMap $a/ca; --fail-on release: label gets of Namespace $a\n"]);
    let report = printed.json();
    let released = json!({"effect": "release", "part": "label", "key": "gets", "before": "$ca", "after": null});
    assert_eq!(report["resources"][0]["changes"][0]["items"][0], released);
    let affected = &report["resources"][1];
    assert_eq!(
        [&affected["role"], &affected["name"], &affected["findings"][0]["kind"]],
        ["affected", "$s", "no-match"]
    );
    assert_eq!(items(&report["resources"]).len(), 2);

    for (base, input) in [
        (config("gets: $ca"), String::new()),
        (sync, String::new()),
        (source, String::new()),
        (namespace.clone(), core("Namespace $a", "", "")),
    ] {
        plan(&scope, &base, &input, &["--fail-on=remove"]).await.assert(3, &["remove ConfigMap $a/ca", "1 to remove"]);
    }
    plan(&scope, &namespace, "", &["--fail-on=remove"]).await.assert(3, &["remove Namespace $a"]);
    plan(&scope, &namespace, &namespace, &["--fail-on=remove,release"]).await.assert(0, &["0 to update, 0 to remove"]);
    let emptied = core("ConfigMap $src/ca", "", "data: {other: v}");
    plan(&scope, &core("ConfigMap $src/ca", "", "data: {k: v}"), &emptied, &["--fail-on=remove"])
        .await
        .assert(3, &["remove: key k of ConfigMap $a/ca"]);
    // What cannot be read is not taken for deleted.
    plan(&scope, &namespace, "a: [\n", &["--fail-on=remove"]).await.assert(1, &["0 to remove"]);
}

#[tokio::test]
async fn finding_that_the_cluster_has_already_stops_no_pull_request() {
    let scope = scope().await;
    let config =
        scope.expand(&resource("NamespaceConfig $c", "selector: {matchLabels: {team: $none}}, labels: {a: b}"));
    plan(&scope, "", &config, &["--fail-on=no-match"]).await.assert(3, &["matches no Namespace"]);
    scope.cluster.apply(&config).await;
    plan(&scope, &config, &config, &["--fail-on=no-match"]).await.assert(0, &["matches no Namespace"]);
    Printed::online(&config, &["--fail-on=no-match"]).await.assert(3, &["matches no Namespace"]);
}

#[tokio::test]
async fn host_that_a_package_gives_up_goes_to_the_one_that_waits_for_it() {
    let scope = scope().await;
    let package = |title: &str, host: &str| {
        let expose = format!("expose: [{{host: {host}, service: web, selector: {{app: web}}, port: 80}}]");
        resource(&format!("Package {title}"), &format!("network: {{serviceMesh: {{mode: ambient}}, {expose}}}"))
    };
    let (first, second) = (package("$a/first", "$shop"), package("$b/second", "$shop"));
    let namespaces = core("Namespace $a", "", "") + &core("Namespace $b", "", "");
    applied(&scope, &[namespaces, first.clone()], "VirtualService $a/first-tenant-$shop-80-web").await;
    plan(&scope, "", &second, &["--fail-on=withheld"]).await.assert(3, &["--fail-on withheld: Package $b/second"]);
    applied(&scope, &[second], "NetworkPolicy $b/deny-second-default").await;

    let handed_over =
        ["Package $b/second (in the cluster; affected)", "create VirtualService $b/", "remove VirtualService $a/"];
    plan(&scope, "", &package("$a/first", "$other"), &[]).await.assert(0, &handed_over);
    let printed = plan(&scope, &first, "", &[]).await;
    printed.assert(0, &handed_over);
    printed.assert(0, &["Package $a/first (deleted; was ", "- label istio.io/dataplane-mode=ambient"]);
}

#[tokio::test]
async fn what_a_package_names_must_be_in_the_cluster_or_in_the_files() {
    let scope = scope().await;
    let rules = "expose: [{host: $shop, service: web, selector: {app: web}, port: 80}], \
                 allow: [{direction: Egress, remoteNamespace: $data}]";
    let package = core("Namespace $a", "", "") + &resource("Package $a/shop", &format!("network: {{{rules}}}"));
    let notes = [
        "expose[0]: Service $a/web does not exist",
        "expose[0]: Gateway istio-tenant-gateway/tenant-gateway does not exist",
        "expose[0]: the selector matches no pod",
        "allow[0]: namespace $data does not exist",
    ];
    plan(&scope, "", &package, &["--fail-on=dangling"]).await.assert(3, &notes);

    let others = "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: $a, name: web}, \
                  spec: {template: {metadata: {labels: {app: web}}}}}\n\
                  ---\n{apiVersion: networking.istio.io/v1, kind: Gateway, \
                  metadata: {namespace: istio-tenant-gateway, name: tenant-gateway}}\n";
    let all = package + others + &core("Service $a/web", "", "") + &core("Namespace $data", "", "");
    plan(&scope, "", &all, &["--fail-on=dangling,no-match"]).await.assert(0, &["create VirtualService"]);
}

#[tokio::test]
async fn settings_that_are_not_given_are_the_running_operators() {
    let (scope, cluster) = (scope().await, &shared().await.cluster);
    let deployment = include_str!("../../../manifests/operator/deployment.yaml")
        .replace("namespace: trimtab-system", "namespace: $ops")
        .replace("- --leader-elect\n", "- --domain=shop.test\n        - --mesh-mode=ambient\n");
    cluster
        .apply(
            &(scope.expand(&core("Namespace $ops", "", ""))
                + "---\n"
                + &deployment.replace("$ops", &scope.expand("$ops"))),
        )
        .await;
    let flags = [&scope.expand("--operator-namespace=$ops"), "--mesh-mode=sidecar"];
    let mut command = super::command(&resource("NodeConfig a", ""), &flags);
    let printed = Printed::by(command.env("KUBECONFIG", cluster.kubeconfig()));
    printed.assert(0, &["--domain=shop.test", "--mesh-mode=sidecar", "those of Deployment"]);

    // A gate does not guess at what the pod alone knows.
    let from_elsewhere = deployment.replace("  args:", "  envFrom: [{configMapRef: {name: flags}}]\n        args:");
    cluster.apply(&from_elsewhere.replace("$ops", &scope.expand("$ops"))).await;
    Printed::by(command.arg("--fail-on=dangling")).assert(1, &["--fail-on needs", "--trust-domain"]);
}
