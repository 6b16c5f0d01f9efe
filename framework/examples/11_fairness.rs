//! Lesson 11: fairness. How to keep one noisy namespace from starving the others.
//!
//! `cargo run --example 11_fairness`. It needs no server, and its clock is simulated. client-go has no counterpart: its
//! queue is first in, first out, as in step 1.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use trimtab::ObjectKey;
use trimtab::workqueue::{GroupBy, Settings, WorkQueue};

const WORKERS: usize = 4;
const QUICK: Duration = Duration::from_millis(10);
const HANGING: Duration = Duration::from_secs(10);

/// The namespace `noisy` queues 1,000 keys that each take `noisy_takes`. A moment later, `quiet` queues one. Returns
/// how long that one waits for a worker.
async fn wait_of_quiet(group_by: Option<GroupBy<ObjectKey>>, noisy_takes: Duration) -> Duration {
    let mut settings = Settings::default();
    (settings.group_by, settings.workers) = (group_by, WORKERS);
    let queue: WorkQueue<ObjectKey> = WorkQueue::with_settings(settings);

    let (mut workers, (started, mut has_started)) = (JoinSet::new(), mpsc::unbounded_channel());
    for _ in 0..WORKERS {
        let (queue, started) = (queue.clone(), started.clone());
        workers.spawn(async move {
            while let Some(item) = queue.get().await {
                match item.key().namespace() {
                    Some("noisy") => sleep(noisy_takes).await,
                    _ => started.send(()).unwrap(),
                }
            }
        });
    }

    (0..1000).for_each(|number| queue.add(ObjectKey::namespaced("noisy", &format!("object-{number}"))));
    sleep(QUICK / 2).await;
    let added = Instant::now();
    queue.add(ObjectKey::namespaced("quiet", "certificate"));
    has_started.recv().await;
    added.elapsed()
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() {
    println!("Lesson 11: fairness\n");
    println!("A controller with {WORKERS} workers serves every namespace. One namespace queues 1,000 keys, and just");
    println!("afterwards another needs a single repair.");

    println!("\n1. The obvious queue is first in, first out, so the repair waits for the whole flood.");
    let waited = wait_of_quiet(None, QUICK).await;
    println!("     at {QUICK:?} for each noisy key, the repair waits {waited:?}");
    assert!(waited > 200 * QUICK);

    println!("\n2. It gets worse if a webhook hangs in the noisy namespace. More workers would only hang as well.");
    let waited = wait_of_quiet(None, HANGING).await;
    println!("     at {HANGING:?} for each noisy key, the repair waits {} minutes", waited.as_secs() / 60);
    assert!(waited > 200 * HANGING);

    println!("\n3. Our queue can group keys by namespace. The groups take turns, however many keys each has queued.");
    let waited = wait_of_quiet(Some(ObjectKey::namespace), QUICK).await;
    println!("     at {QUICK:?} for each noisy key, the repair waits {waited:?}");
    assert!(waited < QUICK);

    println!("\n4. Taking turns does not help if every worker hangs. So one group never gets all of the workers.");
    let waited = wait_of_quiet(Some(ObjectKey::namespace), HANGING).await;
    println!("     at {HANGING:?} for each noisy key, the repair waits {waited:?}");
    assert_eq!(waited, Duration::ZERO);

    println!("\nA controller groups its keys by namespace by default. `Controller::group_by` takes another function.");
    println!("\nTry this: set WORKERS to 2. Such a small pool keeps no worker free, so step 4 fails.");
    println!("\nNext: cargo run --example 12_crash_safety");
}
