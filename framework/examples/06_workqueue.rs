//! Lesson 6: the work queue. Many events become few reconciles, and no two reconciles for one object overlap.
//!
//! `cargo run --example 06_workqueue`. It needs no server, and its clock is simulated, so the times are exact.
//!
//! In client-go, the counterpart is `workqueue.Typed`.

use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use tokio::{
    join,
    task::JoinSet,
    time::{Instant, sleep},
};
use trimtab::workqueue::WorkQueue;

const WORKERS: u32 = 4;
const TICK: Duration = Duration::from_millis(100);

/// The version of a website that its owner wants, and the one that is live.
#[derive(Default)]
struct Site {
    desired: AtomicU32,
    live: AtomicU32,
}

impl Site {
    /// The owner's edit: after `delay`, ask for `version`.
    async fn edit(&self, delay: Duration, version: u32, start: Instant) {
        sleep(delay).await;
        self.desired.store(version, SeqCst);
        println!("     {:3} ms  the owner asks for version {version}", start.elapsed().as_millis());
    }

    /// A correct reconciler: it reads what is desired, and deploys that. Version 1 happens to be slow.
    async fn reconcile(&self, start: Instant) {
        let version = self.desired.load(SeqCst);
        println!("     {:3} ms    a reconcile starts to deploy version {version}", start.elapsed().as_millis());
        sleep(if version == 1 { 3 * TICK } else { TICK }).await;
        self.live.store(version, SeqCst);
        println!("     {:3} ms    version {version} is live", start.elapsed().as_millis());
    }
}

/// How long a pool of workers takes for eight keys, when a reconcile takes one tick.
async fn pool(workers: u32) -> Duration {
    let (queue, start) = (WorkQueue::<u32>::new(), Instant::now());
    (0..8).for_each(|key| queue.add(key));
    let mut pool = JoinSet::new();
    for _ in 0..workers {
        let queue = queue.clone();
        pool.spawn(async move {
            // A real worker would wait for more with `get().await`. These stop when the queue is empty.
            while let Some(_item) = queue.try_get() {
                sleep(TICK).await;
            }
        });
    }
    pool.join_all().await;
    println!("     a pool of {workers} takes {:?}", start.elapsed());
    start.elapsed()
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() {
    println!("Lesson 6: the work queue");

    println!("\n1. A handler should not wait for slow work. The obvious design starts a reconcile for each event.");
    let (site, start) = (Site::default(), Instant::now());
    let edit_and_run = async |delay, version| {
        site.edit(delay, version, start).await;
        site.reconcile(start).await;
    };
    join!(edit_and_run(Duration::ZERO, 1), edit_and_run(TICK, 2));
    assert_eq!((site.desired.load(SeqCst), site.live.load(SeqCst)), (2, 1));
    println!("   The older reconcile finished last and undid the newer one. No further event will come to fix that.");

    println!("\n2. Now the handler only adds the object's key to a queue, and two workers take keys from it.");
    let (site, start, queue) = (Site::default(), Instant::now(), WorkQueue::<&str>::new());
    let edit_and_add = async |delay, version| {
        site.edit(delay, version, start).await;
        queue.add("shop");
    };
    let worker = async || {
        // A worker holds the key until it drops the item. Meanwhile nobody else can get that key.
        while let Some(_item) = queue.get().await {
            site.reconcile(start).await;
        }
    };
    let stop_later = async {
        sleep(10 * TICK).await;
        queue.shut_down();
    };
    join!(edit_and_add(Duration::ZERO, 1), edit_and_add(TICK, 2), worker(), worker(), stop_later);
    assert_eq!(site.live.load(SeqCst), 2);
    println!("   The second worker was free, but the key was being processed, so the second reconcile waited.");

    println!("\n3. A key that is already queued is not added again. One reconcile sees the result of all changes.");
    let queue = WorkQueue::<&str>::new();
    (0..1000).for_each(|_| queue.add("shop"));
    queue.add("blog");
    let reconciles: Vec<_> = std::iter::from_fn(|| queue.try_get().map(|item| *item.key())).collect();
    println!("     1000 events for shop and 1 for blog give {} reconciles: {reconciles:?}", reconciles.len());
    assert_eq!(reconciles, ["shop", "blog"]);

    println!("\n4. Different keys are reconciled in parallel. Here are 8 keys, and a reconcile takes {TICK:?}.");
    assert_eq!(pool(1).await, 8 * TICK);
    assert_eq!(pool(WORKERS).await, 8u32.div_ceil(WORKERS) * TICK);
    println!("   The number of workers also limits how many reconciles can call the API server at once.");

    println!("\nTry this: set WORKERS to 8, and then to 100. Why does the second change gain nothing?");
    println!("\nNext: cargo run --example 07_retries");
}
