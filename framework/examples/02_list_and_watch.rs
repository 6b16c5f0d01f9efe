//! Lesson 2: list and watch. How to follow the API server without missing a change.
//!
//! `cargo run --example 02_list_and_watch`. It starts its own etcd and kube-apiserver.
//!
//! In client-go, the counterpart is `cache.Reflector`.

use futures_util::{Stream, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube_core::{ObjectMeta, WatchEvent, params::ListParams};
use trimtab::{
    Object, Scope, Typed,
    delta_fifo::DeltaFifo,
    reflector::{self, ApiSource, Reflector},
    store::Writer,
    testenv::{TestEnv, eventually},
};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() -> Result {
    println!("Lesson 2: list and watch\n\nStarting a real API server. The first time, it has to be installed.");
    let env = TestEnv::start().await?;
    let api = bare_api(&env).await;

    println!("\n1. Every write gets a resourceVersion: its place in the server's history. A list has one too.");
    create(&env, "apple").await?;
    let list = api.list(&Default::default()).await?;
    let version = list.metadata.resource_version.ok_or("the list has no version")?;
    println!("     we list, and see {} as of version {version}", list.items[0].name());

    println!("\n2. A watch streams changes, like `kubectl get --watch`. But before ours has connected:");
    api.delete("apple", &Default::default()).await?;
    println!("     someone deletes apple");
    let now = api.list(&Default::default()).await?.metadata.resource_version.ok_or("the list has no version")?;
    println!("   The obvious design watches from the present, version {now}. It misses the deletion:");
    create(&env, "banana").await?;
    assert_eq!(read(api.watch(&Default::default(), &now).await?, 1).await?, ["ADDED banana"]);
    println!("   A watch from our list's version, {version}, replays all that came after it:");
    assert_eq!(read(api.watch(&Default::default(), &version).await?, 2).await?, ["DELETED apple", "ADDED banana"]);

    println!("\n3. The server keeps only minutes of history. We restart it to discard that, and watch again:");
    env.restart_api_server().await?;
    let api = bare_api(&env).await;
    assert_eq!(read(api.watch(&Default::default(), &version).await?, 1).await?, ["ERROR 410"]);
    println!("   410 Gone means: those changes are lost, so list again.");

    println!("\n4. A Reflector does all this for you. We disrupt its network, and read the server's request log.");
    let (network, mut logged) = (env.proxy()?, env.requests().len());
    let fifo = DeltaFifo::new(Writer::<ConfigMap>::new().store());
    let source = ApiSource::new(&network.client().await, &ConfigMap::api_kind(), Some("default"), &Scope::all());
    let mut settings = reflector::Settings::default();
    settings.streaming = false; // By default the list arrives through the watch, which would hide it from us.
    tokio::spawn(Reflector::new("configmaps", source, fifo.clone()).settings(settings).run(Default::default()));
    fifo.pop(drop).await;

    // Waits until the reflector reports an object. Then prints its new requests, and says whether one was a list.
    let mut listed_to_find = async |name: &str| {
        while !fifo.pop(|batch| batch.keys.iter().any(|deltas| deltas.key().name() == name)).await {}
        let mut requests = env.requests().split_off(logged);
        logged += requests.len();
        requests.retain(|request| request.resource == "configmaps" && !request.is_write());
        for request in &requests {
            match request.uri.split(['?', '&']).find_map(|part| part.strip_prefix("resourceVersion=")) {
                Some(version) => println!("     the reflector watches from version {version}"),
                None => println!("     the reflector lists"),
            }
        }
        println!("     the reflector has found {name}");
        requests.iter().any(|request| request.verb == "list")
    };
    println!("   At the start, it lists once and then watches:");
    create(&env, "cherry").await?;
    assert!(listed_to_find("cherry").await);

    println!("   When the connection drops, it resumes from the last version that it saw:");
    network.stall();
    create(&env, "damson").await?;
    network.cut();
    network.resume();
    assert!(!listed_to_find("damson").await);

    println!("   When the server has restarted meanwhile, that watch gets a 410, and it lists again:");
    network.stall();
    create(&env, "elderberry").await?;
    env.restart_api_server().await?;
    network.cut();
    network.resume();
    assert!(listed_to_find("elderberry").await);

    println!("\nTry this: remove the last restart. With no 410 there is no second list, and the last assertion fails.");
    println!("\nNext: cargo run --example 03_delta_fifo");
    Ok(())
}

/// A client that bypasses the framework. Its requests are not retried, so this waits until the server is ready.
async fn bare_api(env: &TestEnv) -> kube_client::Api<ConfigMap> {
    let api = kube_client::Api::namespaced(env.client().await.kube(), "default");
    eventually("the server's cache", || async { api.list(&ListParams::default().match_any()).await.ok() }).await;
    api
}

async fn create(env: &TestEnv, name: &str) -> Result {
    let metadata = ObjectMeta { namespace: Some("default".into()), name: Some(name.into()), ..Default::default() };
    let stored = env.client().await.api().create(&ConfigMap { metadata, ..Default::default() }).await?;
    println!("     someone creates {name}, at version {}", stored.resource_version());
    Ok(())
}

/// Prints and returns the first events of a watch.
async fn read(watch: impl Stream<Item = kube_client::Result<WatchEvent<ConfigMap>>>, n: usize) -> Result<Vec<String>> {
    let (mut watch, mut events) = (Box::pin(watch), Vec::new());
    while events.len() < n {
        let (event, detail) = match watch.next().await.ok_or("the watch ended")?? {
            WatchEvent::Added(object) => {
                (format!("ADDED {}", object.name()), format!("version {}", object.resource_version()))
            }
            WatchEvent::Deleted(object) => {
                (format!("DELETED {}", object.name()), format!("version {}", object.resource_version()))
            }
            WatchEvent::Error(status) => (format!("ERROR {}", status.code), status.message),
            _ => continue,
        };
        println!("     {event}, {detail}");
        events.push(event);
    }
    Ok(events)
}
