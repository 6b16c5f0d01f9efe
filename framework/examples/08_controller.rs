//! Lesson 8: a whole controller, with a CRD, an owned child, a finalizer and a status.
//!
//! `cargo run --example 08_controller`. It starts its own etcd and kube-apiserver.
//!
//! `Websites` is safe to copy. `careless`, at the end of the file, shows a mistake that `Websites` avoids.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::api::apps::v1::Deployment;
use kube_core::CustomResourceExt;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use trimtab::{
    client::{Client, Patch},
    informer::SharedInformer,
    manager::Manager,
    prelude::*,
    store::Store,
    testenv::{TestEnv, eventually},
};

/// The derive makes the type `Website` and its CRD. Users write the spec, and the controller writes the status.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, kube_derive::CustomResource)]
#[kube(group = "example.com", version = "v1", kind = "Website", namespaced, status = "Status")]
#[kube(crates(kube_core = "::kube_core"))]
struct WebsiteSpec {
    image: String,
}

/// Stands for something outside the cluster, which Kubernetes cannot clean up for us.
static DNS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

struct Websites;

impl ObjectReconciler<Website> for Websites {
    /// The finalizer is added before the first reconcile, so a Website that has a DNS record always has it.
    const FINALIZER: Option<Finalizer> = Some(Finalizer::new("example.com/dns-record"));

    async fn reconcile(&self, site: &Website, ctx: &Context) -> Result<Outcome, Error> {
        DNS.lock().insert(host(site));
        // The child gets the Website's name, and is written only if it differs.
        let deployment = ctx.apply(site, deployment(site.name(), &site.spec.image)?).await?;
        Ok(Outcome::ready_if(deployment.is_ready(), "the pods are starting"))
    }

    async fn cleanup(&self, site: &Website, _: &Context) -> Result<Action, Error> {
        DNS.lock().remove(&host(site));
        Ok(Action::done())
    }
}

/// Includes the namespace, because Websites in two namespaces can have the same name.
fn host(site: &Website) -> String {
    format!("{}.{}.example.com", site.name(), site.namespace().unwrap_or_default())
}

fn deployment(site: &str, image: &str) -> Result<Deployment, Error> {
    let labels = json!({"example.com/website": site});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": image}]}});
    Ok(from_json(json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}))?)
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    println!("Lesson 8: a whole controller\n\nStarting a real API server, and teaching it a new kind: Website.");
    println!("Our controller gives each Website a Deployment and a DNS record, and reports in its status.");
    let env = TestEnv::start().await?;
    env.install_crds([Website::crd()]).await?;
    let (client, network) = (env.client().await, env.proxy()?);

    // Usually `owns` is given `Watch::<Deployment>::new()`. Ours watches through a network that we can stall.
    let cache = SharedInformer::new(&network.client().await, Watch::<Deployment>::new());
    tokio::spawn(cache.clone().run(Default::default()));
    cache.wait_synced().await?;
    let start_controller = |stop| {
        let mut manager = Manager::new(client.clone(), Default::default())?;
        manager.add(Controller::new("website", Watch::<Website>::new()).owns(&cache).reconcile_object(Websites));
        Ok::<_, manager::Error>(tokio::spawn(manager.run(stop)))
    };
    let stop = CancellationToken::new();
    let running = start_controller(stop.clone())?;

    // What a user would do with kubectl: these requests go straight to the server, and use no cache.
    let (sites, deployments, key) =
        (client.api::<Website>(), client.api::<Deployment>(), ObjectKey::from("default/shop"));
    let get_site = async || sites.get(&key).await.expect("the server answers");
    let get_child = async || deployments.get(&key).await.expect("the server answers");

    println!("\n1. A cache is always a little behind. To show that, we stall the watch on Deployments, and call");
    println!("   the obvious reconciler twice: it looks in the cache, and creates what it does not see.");
    network.stall();
    careless(&cache.store(), &client).await?;
    careless(&cache.store(), &client).await?;
    let made = deployments.list(&Scope::all()).await?.len();
    assert_eq!(made, 2);
    println!("   Deployments: {made}! The second reconcile came before the cache showed the first one's write.");

    println!("\n2. Our controller writes through `ctx`, which records each write. We create a Website, then edit it.");
    let site = json!({"metadata": {"namespace": "default", "name": "shop"}, "spec": {"image": "nginx:1"}});
    let shop = sites.create(&from_json(site)?).await?;
    let first = eventually("the Deployment", get_child).await;
    sites.patch(&key, Patch::merge(json!({"spec": {"image": "nginx:2"}}))).await?;
    tokio::time::sleep(Duration::from_millis(500)).await; // Time enough for the same mistake.
    // If the watch stayed stalled for 5 s, the informer would list again.
    network.resume();
    eventually("the new image", async || get_child().await.filter(|child| child.generation() > first.generation()))
        .await;
    let creates = env.requests().iter().filter(|sent| sent.verb == "create" && sent.resource == "deployments").count();
    assert_eq!(creates - made, 1);
    println!("   It sent one create. The reconcile for the edit waited until the cache showed the Deployment.");
    let status = eventually("the status", async || get_site().await?.status).await;
    println!("   The status says: {}. No pod runs on this control plane.", status.conditions[0].message);

    println!("\n3. The child names its owner, so `.owns` turns its events into the Website's key. We delete it.");
    deployments.delete(&first).await?;
    let second = eventually("a new Deployment", get_child).await;
    assert_ne!(second.uid(), first.uid());
    println!("   Another has taken its place.");

    println!("\n4. A controller that is down never sees a deletion. We stop ours, and delete the Website.");
    stop.cancel();
    running.await??;
    sites.delete(&shop).await?;
    assert!(get_site().await.is_some_and(|site| site.is_deleting()) && DNS.lock().contains(&host(&shop)));
    println!("   Our finalizer makes the server keep it, marked as deleting. We start the controller again.");
    start_controller(CancellationToken::new())?;
    eventually("the deletion", async || get_site().await.is_none().then_some(())).await;
    assert!(DNS.lock().is_empty());
    println!("   The record and the Website are gone. A full cluster would also garbage-collect the Deployment.");

    println!("\nTry this: set FINALIZER to None. Step 4 fails: the Website goes at once, and its record stays.");
    println!("\nNext: cargo run --example 09_manager");
    Ok(())
}

/// Do not copy this. It trusts a cache that may lack its own last write, and a generated name lets it create twice.
async fn careless(cache: &Store<Deployment>, client: &Client) -> Result<(), Error> {
    if cache.is_empty() {
        let mut child = deployment("careless", "nginx")?;
        (child.metadata.namespace, child.metadata.generate_name) = (Some("default".into()), Some("careless-".into()));
        client.api().create(&child).await?;
    }
    Ok(())
}
