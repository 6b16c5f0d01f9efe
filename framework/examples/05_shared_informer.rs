//! Lesson 5: the SharedInformer. One watch and one cache, for everything that cares about a kind.
//!
//! `cargo run --example 05_shared_informer`. It starts its own etcd and kube-apiserver.
//!
//! In client-go, the counterpart is `cache.SharedIndexInformer`.

use std::{future::pending, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube_core::ObjectMeta;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use trimtab::{
    Scope,
    informer::{Event, Factory, SharedInformer, Watch},
    reflector,
    testenv::TestEnv,
};

type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

const USERS: [&str; 3] = ["backup", "audit", "reload"];

#[tokio::main]
async fn main() -> Result {
    println!("Lesson 5: the SharedInformer\n\nStarting a real API server.");
    let env = TestEnv::start().await?;
    let client = env.client().await;
    // A namespace for each design, to tell their requests apart.
    for name in ["separate", "shared"] {
        let metadata = ObjectMeta { name: Some(name.into()), ..Default::default() };
        client.api().create(&Namespace { metadata, ..Default::default() }).await?;
    }
    let mut settings = reflector::Settings::default();
    settings.streaming = false; // As in lesson 2, so that a list shows as a request of its own.
    let watch = |namespace| Watch::<ConfigMap>::new().scope(Scope::namespace(namespace)).reflector(settings.clone());

    println!("\nAn informer is lessons 2 to 4 joined up: a reflector, a DeltaFIFO and a store. After it changes the");
    println!("store, it calls handlers. Our program has {} parts that want to hear about ConfigMaps.", USERS.len());

    println!("\n1. The obvious design gives each an informer of its own.");
    let separate = USERS.map(|_| SharedInformer::new(&client, watch("separate")));
    for informer in &separate {
        tokio::spawn(informer.clone().run(Default::default()));
    }
    assert_eq!(cost(&env, "separate", &separate).await?, [USERS.len(); 3]);

    println!("\n2. Now each asks a factory, which hands all of them the same informer.");
    let factory = Factory::new(client.clone(), settings.clone());
    let shared = USERS.iter().map(|_| factory.informer_for(watch("shared"))).collect::<Result<Vec<_>, _>>()?;
    tokio::spawn(factory.run(Default::default()));
    assert_eq!(cost(&env, "shared", &shared).await?, [1; 3]);

    println!("\n3. A handler that joins late is told what is there already, from the store.");
    let mut late = listen(&shared[0], "late")?;
    assert!(hear("late", &mut late).await?.is_initial());
    assert_eq!((requests(&env, "shared", "list"), requests(&env, "shared", "watch")), (1, 1));
    println!("   The server got no further request.");

    println!("\n4. Sharing is safe, because each handler has its own task and backlog. We add one that never returns.");
    shared[0].add_handler("stuck", |_| pending())?;
    for name in ["banana", "cherry"] {
        create(&env, "shared", name).await?;
        assert_eq!(hear("late", &mut late).await?.key().name(), name);
    }
    println!("   The others carry on. But a handler takes one event at a time, so slow work belongs in a queue.");

    println!("\nTry this: add two names to USERS, and make its length 5. Step 1 costs more, and step 2 does not.");
    println!("\nNext: cargo run --example 06_workqueue");
    Ok(())
}

/// Makes one change, and waits until every handler has it. Returns the lists, watches and cached copies that this took.
async fn cost(env: &TestEnv, namespace: &str, informers: &[SharedInformer<ConfigMap>]) -> Result<[usize; 3]> {
    let mut inboxes = Vec::new();
    for (user, informer) in USERS.into_iter().zip(informers) {
        informer.wait_synced().await?;
        inboxes.push((user, listen(informer, user)?));
    }
    create(env, namespace, "apple").await?;
    let mut copies = Vec::new();
    for (user, inbox) in &mut inboxes {
        copies.push(hear(user, inbox).await?.latest().clone().into_result()?);
    }
    copies.dedup_by(|a, b| Arc::ptr_eq(a, b));
    let (lists, watches) = (requests(env, namespace, "list"), requests(env, namespace, "watch"));
    println!("   Lists: {lists}. Open watches: {watches}. Copies of apple in memory: {}.", copies.len());
    Ok([lists, watches, copies.len()])
}

/// Adds a handler, which passes its events on to `main`.
fn listen(informer: &SharedInformer<ConfigMap>, user: &str) -> Result<UnboundedReceiver<Event<ConfigMap>>> {
    let (sender, inbox) = unbounded_channel();
    informer.add_handler(user, move |event| {
        sender.send(event).ok();
        async {}
    })?;
    Ok(inbox)
}

async fn hear(user: &str, inbox: &mut UnboundedReceiver<Event<ConfigMap>>) -> Result<Event<ConfigMap>> {
    let event = inbox.recv().await.ok_or("the informer stopped")?;
    assert!(matches!(event, Event::Added { .. }));
    println!("     the handler \"{user}\" hears that {} was added", event.key().name());
    Ok(event)
}

/// Counts requests in the server's own log, except those that it rejected while it was starting.
fn requests(env: &TestEnv, namespace: &str, verb: &str) -> usize {
    let served = env.requests().into_iter().filter(|request| request.code != Some(429));
    served
        .filter(|request| request.resource == "configmaps" && request.namespace == namespace && request.verb == verb)
        .count()
}

async fn create(env: &TestEnv, namespace: &str, name: &str) -> Result {
    println!("     someone creates {name}");
    let metadata = ObjectMeta { namespace: Some(namespace.into()), name: Some(name.into()), ..Default::default() };
    env.client().await.api().create(&ConfigMap { metadata, ..Default::default() }).await?;
    Ok(())
}
