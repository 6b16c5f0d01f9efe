//! Lesson 7: retries. How to keep trying without flooding a service that is down.
//!
//! `cargo run --example 07_retries`. It needs no server, and its clock is simulated, so the outages take no time.
//!
//! In client-go, the counterpart is `workqueue.DefaultTypedControllerRateLimiter`.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use trimtab::workqueue::{Bucket, Settings, WorkQueue};

const OUTAGE: Duration = Duration::from_secs(10);
const MS: Duration = Duration::from_millis(1);

type Queue = WorkQueue<u32>;

/// A queue with the usual backoff for each key, and with or without a limit on all keys together.
fn queue_with(bucket: Option<Bucket>) -> Queue {
    let mut settings = Settings::default();
    settings.bucket = bucket;
    Queue::with_settings(settings)
}

/// Processes `keys` keys during an outage, in which every reconcile fails and calls `retry`. Returns the time of each
/// retry.
async fn outage(queue: &Queue, keys: u32, retry: impl Fn(&Queue, u32)) -> Vec<Duration> {
    let (start, mut reconciles) = (Instant::now(), Vec::new());
    (0..keys).for_each(|key| queue.add(key));
    let worker = async {
        while let Some(item) = queue.get().await {
            reconciles.push(start.elapsed());
            retry(queue, *item.key());
        }
    };
    timeout(OUTAGE, worker).await.expect_err("a worker never ends by itself");
    reconciles.split_off(keys as usize)
}

/// How long it is until the queue hands out this key. Any other key that comes first fails again.
async fn wait_for(queue: &Queue, key: u32) -> Duration {
    let start = Instant::now();
    while let Some(other) = queue.get().await.filter(|item| *item.key() != key) {
        queue.add_rate_limited(*other.key());
    }
    start.elapsed()
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() {
    println!("Lesson 7: retries\n");
    println!("Our reconciler calls a service that is down for {OUTAGE:?}. No event will say when it is back, so a key");
    println!("whose reconcile fails has to go back into the queue.");

    println!("\n1. The obvious design tries again after a short, fixed delay: 5ms.");
    let fixed = outage(&queue_with(None), 1, |queue, key| queue.add_after(key, 5 * MS)).await;
    println!("     1 key: {} retries", fixed.len());
    assert!(fixed.len() > 1000);
    println!("   A long delay would spare the service, but then even a brief failure would take that long to fix.");

    println!("\n2. With backoff, the queue counts each key's failures, and doubles the delay every time.");
    let queue = queue_with(None);
    let retries = outage(&queue, 1, Queue::add_rate_limited).await;
    let times = [&[Duration::ZERO], &retries[..]].concat();
    let delays: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    println!("     1 key: {} retries, after waits of {delays:?}", retries.len());
    assert_eq!(delays[0], 5 * MS);
    assert!(delays.windows(2).all(|pair| pair[1] == 2 * pair[0]));

    println!("\n3. The service is back. After a success, the worker tells the queue to forget the key's failures.");
    wait_for(&queue, 0).await;
    println!("     failures counted: {}", queue.num_requeues(&0));
    queue.forget(&0);
    queue.add_rate_limited(0);
    let waited = wait_for(&queue, 0).await;
    println!("     after `forget`, the next failure waits {waited:?}");
    assert_eq!(waited, 5 * MS);

    println!("\n4. Backoff limits each key separately. When a whole service is down, all keys fail together.");
    let crowd = outage(&queue_with(None), 1000, Queue::add_rate_limited).await;
    let first_second = |retries: &[Duration]| retries.iter().filter(|at| at.as_secs() == 0).count();
    println!("     1000 keys: {} retries, {} of them in the first second", crowd.len(), first_second(&crowd));
    assert_eq!(crowd.len(), 1000 * retries.len());

    println!("\n5. So each retry also needs a permit from a shared token bucket. It holds 100, and gains 10 a second.");
    let queue = queue_with(Some(Bucket::default()));
    let paced = outage(&queue, 1000, Queue::add_rate_limited).await;
    println!("     1000 keys: {} retries, {} of them in the first second", paced.len(), first_second(&paced));
    assert!((100..=100 + 10 * OUTAGE.as_secs() as usize).contains(&paced.len()));
    println!("   Only retries need a permit, so new work does not queue up behind them.");
    queue.add(1000);
    let waited = wait_for(&queue, 1000).await;
    println!("     an event for another key waits {}ms", waited.as_millis());
    assert_eq!(waited, Duration::ZERO);

    println!("\nA controller has both limits by default. Your reconciler only returns `Err` or `Ok`.");
    println!("\nTry this: remove `queue.forget(&0)`. Step 3 fails, because one new failure then waits for seconds.");
    println!("\nNext: cargo run --example 08_controller");
}
