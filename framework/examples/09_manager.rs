//! Lesson 9: the manager and the client. What turns controllers into a program that can run as several replicas.
//!
//! `cargo run --example 09_manager`. It starts its own etcd and kube-apiserver.
//!
//! In client-go, the counterpart is `leaderelection.LeaderElector`.

use std::sync::Arc;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube_core::{DynamicObject, ObjectMeta};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use trimtab::{
    Kind, Object, ObjectKey, Scope, Typed,
    client::{self, Client},
    controller::{Action, Context, Controller},
    informer::{SharedInformer, Watch},
    leader,
    manager::{self, Manager},
    testenv::{TestEnv, eventually},
};

type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// What the replicas' reconcilers have done, in order.
static LOG: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn note(line: String) {
    println!("     {line}");
    LOG.lock().push(line);
}

/// Waits until the log has at least this many lines, then empties it and returns them.
async fn logged(lines: usize) -> Vec<String> {
    eventually("the replicas' work", || async { (LOG.lock().len() >= lines).then_some(()) }).await;
    std::mem::take(&mut LOG.lock())
}

/// One copy of our operator, as one pod would run it.
struct Replica {
    client: Client,
    orders: SharedInformer<ConfigMap>,
    stop: CancellationToken,
    running: JoinHandle<Result<(), manager::Error>>,
}

async fn start(env: &TestEnv, name: &'static str, election: Option<leader::Settings>) -> Result<Replica> {
    let mut settings = manager::Settings::default();
    settings.leader_election = election;
    let mut manager = Manager::new(env.client().await, settings)?;
    let watch = || Watch::<ConfigMap>::new().scope(Scope::namespace("default"));
    let (orders, asked_again) = (manager.informer_for(watch())?, manager.informer_for(watch())?);
    manager.add(Controller::new("packer", &orders).reconcile(move |key: ObjectKey, ctx: Context| async move {
        note(format!("{name} starts to pack {}", key.name()));
        ctx.stopping().cancelled().await; // Stands for long work that is still under way at the shutdown.
        note(format!("{name} finishes {}", key.name()));
        Ok(Action::done())
    }));
    let (client, stop) = (manager.client().clone(), CancellationToken::new());
    // A real program calls `run_until_signal`, which stops on SIGTERM.
    let running = tokio::spawn(manager.run(stop.clone()));

    // The manager runs its informers, and whoever asks for the same one shares it, as in lesson 5.
    orders.wait_synced().await?;
    assert!(Arc::ptr_eq(&orders.store().list()[0], &asked_again.store().list()[0]));
    Ok(Replica { client, orders, stop, running })
}

impl Replica {
    async fn shut_down(self) -> Result {
        self.stop.cancel();
        Ok(self.running.await??)
    }
}

#[tokio::main]
async fn main() -> Result {
    println!("Lesson 9: the manager and the client\n\nStarting a real API server.");
    let env = TestEnv::start().await?;
    let client = env.client().await;
    let metadata = ObjectMeta { namespace: Some("default".into()), name: Some("order-1".into()), ..Default::default() };
    let order = client.api().create(&ConfigMap { metadata, ..Default::default() }).await?;

    println!("\n1. A client must know each type's URL. Go looks it up in a Scheme, where you must remember to");
    println!("   register each type. Here the type itself has that information, and the compiler checks for it.");
    let kind = Deployment::api_kind();
    println!("     Deployment is \"{}\" in {}", kind.plural(), kind.api_version());
    assert_eq!((kind.plural(), kind.api_version()), ("deployments", "apps/v1"));
    println!("   For a kind that you learn of only at run time, you give its group, version and names.");
    let untyped = client.api_of::<DynamicObject>(Kind::new("", "v1", "ConfigMap", "configmaps"));
    assert_eq!(untyped.get(&order.key()).await?.ok_or("the order is missing")?.uid(), order.uid());
    println!("     read the ConfigMap {} without its Rust type", order.name());

    println!("\n2. A manager owns the client and the shared informers. It fills the caches, then starts controllers.");
    println!("   Ours packs orders. To survive a crash we run two replicas, red and blue, and later stop them.");
    let (red, blue) = (start(&env, "red", None).await?, start(&env, "blue", None).await?);
    assert!(logged(2).await.iter().all(|line| line.ends_with("starts to pack order-1")));
    red.shut_down().await?;
    blue.shut_down().await?;
    assert_eq!(logged(2).await, ["red finishes order-1", "blue finishes order-1"]);
    println!("   Both packed it. A queue gives a key to one worker, but each replica has its own queue.");

    println!("\n3. With an election, only the replica whose name is in a Lease object runs its controllers.");
    let red = start(&env, "red", Some(leader::Settings::new("packer"))).await?;
    assert_eq!(logged(1).await, ["red starts to pack order-1"]);
    let blue = start(&env, "blue", Some(leader::Settings::new("packer"))).await?;
    assert!(blue.orders.store().contains(&order.key()));
    println!("     blue has order-1 in its cache, ready to take over, but reconciles nothing");
    let rejection = blue.client.api().update(&order).await.expect_err("a standby cannot write");
    assert!(matches!(rejection, client::Error::NotLeader));
    println!("     a write through blue's client fails: {rejection}");

    println!("\n4. We stop red, as a rolling update would. It finishes its reconcile before it releases the Lease.");
    red.shut_down().await?;
    assert_eq!(logged(2).await, ["red finishes order-1", "blue starts to pack order-1"]);
    println!("   A new leader reconciles every key once, since it cannot know what was left undone. A real");
    println!("   reconciler would compare first, as in lesson 1, and find the order packed. We stop blue too.");
    blue.shut_down().await?;

    println!("\nTry this: in step 3, set `release = false` in red's `leader::Settings`. Red then keeps the Lease,");
    println!("as after a crash, and blue has to wait 15 s for it to expire.");
    println!("\nNext: cargo run --example 10_write_loops");
    Ok(())
}
