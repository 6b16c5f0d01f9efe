//! Kubernetes' namespace controller, on a control plane of its own: `cargo run --example namespace`.
//!
//! The controller is in `controller.rs`. This file puts it to work.

mod controller;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube_core::CustomResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{from_value, json};
use tokio_util::sync::CancellationToken;
use trimtab::{
    Object,
    client::Patch,
    manager::{Manager, Settings},
    testenv::{TestEnv, eventually},
};

/// A kind that the controller has never heard of.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema, kube_derive::CustomResource)]
#[kube(group = "example.com", version = "v1", kind = "Database", namespaced)]
#[kube(crates(kube_core = "::kube_core"))]
struct DatabaseSpec {}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("Starting etcd and kube-apiserver, with none of Kubernetes' controllers.");
    let env = TestEnv::start().await?;
    env.install_crds([Database::crd()]).await?;
    let client = env.client().await;
    let (namespaces, config_maps) = (client.api::<Namespace>(), client.api::<ConfigMap>());
    let databases = client.api::<Database>();

    let shop = namespaces.create(&from_value(json!({"metadata": {"name": "shop"}}))?).await?;
    let settings = json!({"metadata": {"namespace": "shop", "name": "settings"}});
    let settings = config_maps.create(&from_value(settings)?).await?.key();
    let mut orders = Database::new("orders", DatabaseSpec {});
    orders.metadata.namespace = Some("shop".into());
    orders.metadata.finalizers = Some(vec!["example.com/backup".into()]);
    let orders = databases.create(&orders).await?.key();
    println!("The namespace `shop` holds a ConfigMap, and a custom Database with a finalizer.");

    namespaces.delete(&shop).await?;
    let shop = async || namespaces.get(&"shop".into()).await.expect("the server answers");
    assert!(shop().await.is_some_and(|shop| shop.is_deleting()) && config_maps.get(&settings).await?.is_some());
    println!("We delete it. The API server marks it as Terminating, and does no more.");

    let mut manager = Manager::new(client.clone(), Settings::default())?;
    manager.add(controller::controller(&manager));
    let stop = CancellationToken::new();
    let running = tokio::spawn(manager.run(stop.clone()));
    let conditions = eventually("the conditions", async || shop().await?.status?.conditions).await;
    assert!(config_maps.get(&settings).await?.is_none());
    assert!(databases.get(&orders).await?.is_some_and(|orders| orders.is_deleting()));
    println!("The controller starts, and deletes both. The Database stays, and the namespace's status says why:");
    for condition in conditions {
        println!("    {}: {}", condition.type_, condition.message.expect("something remains"));
    }

    databases.patch(&orders, Patch::merge(json!({"metadata": {"finalizers": null}}))).await?;
    eventually("the namespace to go", async || shop().await.is_none().then_some(())).await;
    println!("We take the finalizer off, as the Database's operator would after a backup. Now the namespace goes.");

    stop.cancel();
    running.await??;
    println!("\nTry: make the controller finalize without waiting, then create `shop` again. What is in it?");
    Ok(())
}
