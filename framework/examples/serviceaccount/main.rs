//! Kubernetes' serviceaccount controller, on a control plane of its own: `cargo run --example serviceaccount`.
//!
//! The controller is in `controller.rs`. This file puts it to work.

mod controller;

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use serde_json::{from_value, json};
use tokio_util::sync::CancellationToken;
use trimtab::{
    Object,
    manager::{Manager, Settings},
    testenv::{TestEnv, eventually},
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("Starting etcd and kube-apiserver, with none of Kubernetes' controllers.");
    let env = TestEnv::start().await?;
    let client = env.client().await;
    let (namespaces, accounts) = (client.api::<Namespace>(), client.api::<ServiceAccount>());
    let account_in = async |namespace: &str| {
        let key = format!("{namespace}/default").as_str().into();
        eventually("the account", async || accounts.get(&key).await.expect("the server answers")).await
    };

    namespaces.create(&from_value(json!({"metadata": {"name": "early"}}))?).await?;
    assert!(accounts.get(&"early/default".into()).await?.is_none());
    println!("The namespace `early` has no account: the API server makes none by itself.");

    let mut manager = Manager::new(client.clone(), Settings::default())?;
    manager.add(controller::controller(&manager));
    let stop = CancellationToken::new();
    let running = tokio::spawn(manager.run(stop.clone()));
    account_in("early").await;
    println!("The controller starts. It missed that event, but finds `early` in its first list and adds the account.");

    namespaces.create(&from_value(json!({"metadata": {"name": "late"}}))?).await?;
    let first = account_in("late").await;
    println!("The new namespace `late` gets one too, with the UID {}.", first.uid());

    accounts.delete(&first).await?;
    let second = account_in("late").await;
    assert_ne!(first.uid(), second.uid());
    println!("We delete that account, and another takes its place, with the UID {}.", second.uid());

    stop.cancel();
    running.await??;
    println!("\nTry: in controller.rs, change `.watches(...)` to `.reads(&accounts)`. Which step never ends, and why?");
    Ok(())
}
