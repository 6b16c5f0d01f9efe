//! Lesson 4: the store and its indexes. How a controller answers its questions without asking the server.
//!
//! `cargo run --example 04_store`. We fill the store by hand, as an informer would, so no server is needed.
//!
//! In client-go, the counterpart is `cache.Indexer`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube_core::ObjectMeta;
use trimtab::{Entry, Object, ObjectKey, Undecodable, store::Writer};

const PODS: usize = 5000;
const NODES: usize = 100;

/// How often a pod was examined. We count this instead of measuring time, which depends on your machine.
static EXAMINED: AtomicUsize = AtomicUsize::new(0);

/// An index function returns the values by which an object can be looked up.
fn node_of(pod: &Pod) -> Vec<String> {
    EXAMINED.fetch_add(1, Relaxed);
    pod.spec.iter().filter_map(|spec| spec.node_name.clone()).collect()
}

fn pod(name: &str, node: &str) -> Pod {
    Pod {
        metadata: ObjectMeta { namespace: Some("shop".into()), name: Some(name.into()), ..Default::default() },
        spec: Some(PodSpec { node_name: Some(node.into()), ..Default::default() }),
        ..Default::default()
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("Lesson 4: the store and its indexes\n");
    println!("A store is the controller's copy of the server's objects. Ours has {PODS} pods on {NODES} nodes.");
    let nodes: Vec<_> = (0..NODES).map(|n| format!("node-{n}")).collect();
    // An informer keeps the writer to itself. Reconcilers get the store, which can only read.
    let writer = Writer::<Pod>::new();
    let store = writer.store();
    let put = |pod: Pod| writer.write(|store| store.upsert(pod.key(), pod.into()));
    for n in 0..PODS {
        put(pod(&format!("web-{n}"), &nodes[n % NODES]));
    }

    println!("\n1. An object is found by its key, which is namespace/name. That takes no request.");
    let key = ObjectKey::namespaced("shop", "web-7");
    let web_7 = store.get(&key)?.ok_or("web-7 is missing")?;
    println!("     {key} runs on {}", node_of(&web_7)[0]);

    println!("\n2. A controller for nodes asks something else, once for each node: which pods run here?");
    println!("   The obvious way is to go through them all.");
    EXAMINED.store(0, Relaxed);
    let scan = |node| store.list().iter().filter(|pod| node_of(pod).contains(node)).count();
    let scanned: Vec<_> = nodes.iter().map(scan).collect();
    let examined = EXAMINED.swap(0, Relaxed);
    println!("     {NODES} questions: {examined} pods examined");
    assert_eq!(examined, NODES * PODS);

    println!("\n3. An index is a map from a value, here the node's name, to the keys that have it.");
    let by_node = store.add_index("node", node_of)?;
    let examined = EXAMINED.swap(0, Relaxed);
    println!("     building it, once: {examined} pods examined");
    assert_eq!(examined, PODS);
    let looked_up: Vec<_> = nodes.iter().map(|node| by_node.objects(node).len()).collect();
    let examined = EXAMINED.swap(0, Relaxed);
    println!("     {NODES} questions: {examined} pods examined, and the same answers");
    assert_eq!((examined, looked_up), (0, scanned));

    println!("\n4. The store keeps its indexes up to date. web-7 is replaced by a pod of that name on node-8.");
    let counts = || (by_node.count("node-7"), by_node.count("node-8"));
    let before = counts();
    put(pod("web-7", "node-8"));
    let after = counts();
    println!("     node-7 goes from {} pods to {}, and node-8 from {} to {}", before.0, after.0, before.1, after.1);
    assert_eq!(after, (before.0 - 1, before.1 + 1));
    println!("     the pod that we read in step 1 still says {}", node_of(&web_7)[0]);
    assert_eq!(node_of(&web_7), ["node-7"]);
    println!("   A read returns a snapshot in an Arc. It holds no lock and never changes, so it can be out of date.");

    println!("\n5. A lookup has three possible results, because an object may not fit your Rust type.");
    let odd = Undecodable::new(pod("odd", "node-1").metadata, "spec.priority is not a number");
    writer.write(|store| store.upsert(odd.key(), Entry::Undecodable(odd)));
    let answers = ["shop/web-1", "shop/nobody", "shop/odd"].map(|key| (key, store.get(&key.into())));
    for (key, answer) in &answers {
        match answer {
            Ok(Some(_)) => println!("     {key:12} found"),
            Ok(None) => println!("     {key:12} absent"),
            Err(error) => println!("     {key:12} there, but undecodable: {}", error.reason()),
        }
    }
    assert!(matches!(answers, [(_, Ok(Some(_))), (_, Ok(None)), (_, Err(_))]));
    println!("   If the third looked absent, a controller would clean up after an object that still exists.");

    println!("\nTry this: make PODS and NODES twice as large. The scan does four times the work, and the index twice.");
    println!("\nNext: cargo run --example 05_shared_informer");
    Ok(())
}
