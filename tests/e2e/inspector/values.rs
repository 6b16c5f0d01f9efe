//! What the inspector must not do: listen on the network, show a value, or take text for markup.

use std::future::ready;
use std::net::SocketAddr;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use trimtab::Scope;
use trimtab::controller::{Action, Context, Controller, Error};
use trimtab::informer::Watch;
use trimtab::manager::{Manager, Settings};
use trimtab::testenv::{Port, eventually};
use trimtab_harness::{Cluster, Launch};

use super::browser::Browser;

const VALUE: &str = "correct-horse-battery";
const MARKUP: &str = "<img src=x onerror=alert(1)><b id=injected>";

/// Refuses ConfigMaps and Secrets in `strict`, and quotes their value.
const SCENE: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: dev}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: strict}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: dev, name: login}, data: {k: correct-horse-battery}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-weak-passwords}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps, secrets]}]
  validations: [{expression: 'false', messageExpression: \"'too weak: ' + string(object.data.k)\"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: strict}
spec:
  policyName: no-weak-passwords
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: strict}}}
";

fn copy<K: serde::de::DeserializeOwned>(value: &str) -> K {
    serde_json::from_value(json!({"metadata": {"namespace": "strict", "name": "login"}, "data": {"k": value}})).unwrap()
}

/// Waits until a request gives `text`, and returns the whole reply.
async fn found(inspector: SocketAddr, path: &str, text: &str) -> String {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let url = format!("http://{inspector}/api/{path}");
    let get = || agent.get(&url).call().ok()?.into_body().read_to_string().ok();
    eventually(&format!("{text} at {url}"), || ready(get().filter(|reply| reply.contains(text)))).await
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn open_address_is_bad_usage_that_names_the_way_in() {
    let operator = Launch::new().args(["--inspect-bind-address=0.0.0.0:0"]).spawn();
    assert_eq!(operator.exited().await.code(), Some(2));
    assert!(operator.logs().contains("kubectl port-forward"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow; .ci/run runs it"]
async fn page_shows_why_keys_are_stuck_with_markup_as_text_and_no_value() {
    let cluster = Cluster::start().await;
    cluster.apply(SCENE).await;
    let (client, refused) = (cluster.client().await, copy::<ConfigMap>(VALUE));
    // Through kube-client, since our own client masks the value.
    let plain = kube_client::Api::<ConfigMap>::namespaced(cluster.kube(), refused.metadata.namespace.as_ref().unwrap());
    let dry_run = kube_core::params::PostParams { dry_run: true, ..Default::default() };
    let rejection = eventually("the policy to hold", || async { plain.create(&dry_run, &refused).await.err() }).await;
    assert!(rejection.to_string().contains(VALUE));

    // The operator, whose ConfigMap sync meets the policy.
    let port = Port::reserve().unwrap();
    let flag = format!("--inspect-bind-address=:{}", port.address().port());
    let _operator = cluster.operator().await.args(["--controllers=configmap-sync", &flag]).start().await;
    let mut sync =
        json!({"spec": {"sourceNamespace": "dev", "targetNamespace": "strict"}, "metadata": {"name": "all"}});
    let kind = <trimtab_controllers::sync::ConfigMapCopy as trimtab::Typed>::api_kind();
    (sync["apiVersion"], sync["kind"]) = (kind.api_version().into(), kind.kind().into());
    cluster.apply(&sync.to_string()).await;
    for path in ["keys?search=ConfigMap/strict/login", "resources"] {
        let reply = found(port.address(), path, "no-weak-passwords").await;
        assert!(!reply.contains(VALUE) && !reply.contains("too weak"), "{reply}");
    }

    // A controller of somebody else's, which passes rejections on as they are and has markup in its keys.
    let mut settings = Settings::default();
    settings.inspect_address = Some(([127, 0, 0, 1], 0).into());
    let mut manager = Manager::new(client, settings).unwrap();
    let sources = manager.informer_for(Watch::<ConfigMap>::new().scope(Scope::namespace("dev"))).unwrap();
    let keys = |_: &ConfigMap| ["configmap", "secret", MARKUP].map(|name| format!("job {name}"));
    let controller = Controller::<String>::named("copier").watches(&sources, keys);
    manager.add(controller.reconcile(|key: String, ctx: Context<String>| async move {
        match key.as_str() {
            "job configmap" => drop(ctx.api::<ConfigMap>().create(&copy(VALUE)).await?),
            "job secret" => drop(ctx.api::<Secret>().create(&copy("c2VjcmV0LWJ5dGVz")).await?),
            _ => return Err(Error::terminal(format!("cannot use {MARKUP}"))),
        }
        Ok(Action::done())
    }));
    let (inspector, stop) = (manager.inspect_address().unwrap(), CancellationToken::new());
    let running = tokio::spawn(manager.run(stop.clone()));
    let mut told = found(inspector, "keys?search=img", "cannot use").await;
    for key in ["configmap", "secret"] {
        told += &found(inspector, &format!("keys?search={key}"), "ValidatingAdmissionPolicy 'no-weak-passwords'").await;
    }

    if let Some(browser) = Browser::open(&format!("http://{inspector}/#search=job")) {
        browser.sees("#keys", &format!("job {MARKUP}")).await;
        browser.sees("#keys", &format!("cannot use {MARKUP}")).await;
        browser.sees("#keys", "no-weak-passwords").await;
        assert_eq!(browser.evaluate("document.querySelectorAll('main img, #injected').length"), 0);
        told += browser.evaluate("document.documentElement.outerHTML").as_str().unwrap();
    }
    for value in [VALUE, "c2VjcmV0LWJ5dGVz", "secret-bytes"] {
        assert!(!told.contains(value), "{told}");
    }
    stop.cancel();
    running.await.unwrap().unwrap();
}
