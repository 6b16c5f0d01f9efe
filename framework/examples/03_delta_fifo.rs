//! Lesson 3: the DeltaFIFO. How a deletion that nobody saw still gets reported.
//!
//! `cargo run --example 03_delta_fifo`. We play the reflector's part by hand, so no server is needed.
//!
//! In client-go, the counterpart is `cache.DeltaFIFO`.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Service;
use trimtab::{
    Entry,
    delta_fifo::{Delta, DeltaFifo},
    store::Writer,
};

fn service(name: &str) -> Entry<Service> {
    let mut service = Service::default();
    service.metadata.name = Some(name.into());
    service.into()
}

/// What an informer does: take all queued deltas, and apply them to the cache. Returns a description of each.
async fn drain(fifo: &DeltaFifo<Service>, cache: &Writer<Service>) -> Vec<String> {
    let mut told = Vec::new();
    // The cache is written inside `pop`, so that an object is always in the queue or in the cache, never between.
    fifo.pop(|batch| {
        for delta in batch.keys.into_iter().flatten() {
            let key = delta.entry().key();
            let (name, meaning) = match delta {
                Delta::Added(_) => ("Added", "a watch saw it appear"),
                Delta::Updated(_) => ("Updated", "a watch saw it change"),
                Delta::Deleted(_) => ("Deleted", "a watch saw it go"),
                Delta::Replaced(_) => ("Replaced", "it is in the list"),
                Delta::Tombstone(_) => ("Tombstone", "we knew it, and it is not in the list"),
                Delta::Sync(_) => ("Sync", "nothing changed: this is a resync"),
            };
            println!("     {name:10} {key:6} {meaning}");
            told.push(format!("{name} {key}"));
            cache.write(|cache| match delta.is_deletion() {
                true => cache.remove(&key),
                false => cache.upsert(key, delta.entry().clone()),
            });
        }
    })
    .await;
    told
}

#[tokio::main]
async fn main() {
    println!("Lesson 3: the DeltaFIFO\n");
    println!("We keep a cache of Services. The first list has blog and shop. Then the watch is down for too long,");
    println!("shop is deleted, and after a 410 the second list has only blog.");
    let (first_list, second_list) = (["blog", "shop"], ["blog"]);

    println!("\n1. The obvious design stores whatever arrives.");
    let mut naive = BTreeSet::new();
    naive.extend(first_list);
    naive.extend(second_list);
    println!("     the server has {second_list:?}, and the cache has {naive:?}");
    assert!(naive.contains("shop"));
    println!("   shop is still cached, because a list does not say what is missing from it. Emptying the cache");
    println!("   first would remove shop, but no controller would be told to clean up after it.");

    println!("\n2. A DeltaFIFO stands between the reflector and the cache. It is a queue of changes, or deltas.");
    let cache = Writer::new();
    let fifo = DeltaFifo::new(cache.store());
    println!("   The first list:");
    fifo.replace(first_list.map(service), "10");
    assert_eq!(drain(&fifo, &cache).await, ["Replaced blog", "Replaced shop"]);
    println!("   It compares the second list with what it knows, and reports the deletion that we missed:");
    fifo.replace(second_list.map(service), "20");
    assert_eq!(drain(&fifo, &cache).await, ["Replaced blog", "Tombstone shop"]);
    assert_eq!(cache.store().keys(), ["blog".into()]);
    println!("   A tombstone carries the last state that we saw, which may not be the object's final state.");

    println!("\n3. Between lists, the watch pushes deltas. We push: add wiki, update blog, update wiki, delete wiki.");
    fifo.push(Delta::Added(service("wiki"))).await;
    fifo.push(Delta::Updated(service("blog"))).await;
    fifo.push(Delta::Updated(service("wiki"))).await;
    fifo.push(Delta::Deleted(service("wiki"))).await;
    assert_eq!(drain(&fifo, &cache).await, ["Added wiki", "Updated wiki", "Deleted wiki", "Updated blog"]);
    println!("   They come out grouped by object. None is dropped, and each group keeps its order.");

    println!("\n4. The hard case: mail is still in the queue, not yet in the cache, when a list arrives without it.");
    fifo.push(Delta::Added(service("mail"))).await;
    fifo.replace([service("blog")], "30");
    assert_eq!(drain(&fifo, &cache).await, ["Added mail", "Tombstone mail", "Replaced blog"]);
    assert_eq!(cache.store().keys(), ["blog".into()]);
    println!("   Comparing the list with only the cache would have missed mail. So the queue does the comparing.");

    println!("\nTry this: end `main` with `fifo.resync(); drain(&fifo, &cache).await;` to see a Sync delta.");
    println!("\nNext: cargo run --example 04_store");
}
