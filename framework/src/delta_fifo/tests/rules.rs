use std::time::Duration;

use tokio::time::timeout;

use super::{Delta::*, *};
use crate::object::sample::undecodable;

#[test]
fn key_keeps_its_place_and_all_its_deltas() {
    let rig = Rig::new();
    for delta in [Added(entry("a", 1)), Added(entry("b", 2)), Updated(entry("a", 3)), Updated(entry("a", 4))] {
        rig.push(delta);
    }
    assert_eq!(rig.fifo.len(), 4);
    assert_eq!(rig.pop(), ["added a@1, updated a@3, updated a@4", "added b@2"]);
    assert!(rig.fifo.is_empty());
}

#[test]
fn of_two_adjacent_deletions_the_older_stays() {
    let rig = Rig::holding(&["a"]);
    rig.push(Deleted(entry("a", 2)));
    rig.push(Deleted(entry("a", 3)));
    rig.fifo.replace([], "4");
    assert_eq!(rig.pop(), ["deleted a@2"]);
}

#[test]
fn seen_deletion_takes_the_place_of_a_tombstone() {
    let rig = Rig::holding(&["a"]);
    rig.fifo.replace([], "2");
    rig.push(Deleted(entry("a", 3)));
    assert_eq!(rig.pop(), ["deleted a@3"]);
}

#[test]
fn deletions_with_an_add_between_them_both_stay() {
    let rig = Rig::holding(&["a"]);
    for delta in [Deleted(entry("a", 2)), Added(entry("a", 3)), Deleted(entry("a", 4))] {
        rig.push(delta);
    }
    assert_eq!(rig.pop(), ["deleted a@2, added a@3, deleted a@4"]);
}

#[test]
fn deletion_of_an_unknown_key_only_moves_the_version() {
    let rig = Rig::holding(&[]);
    rig.push(Deleted(entry("a", 2)));
    assert!(rig.pop().is_empty());
    assert_eq!(rig.version(), "2");
}

#[test]
fn replace_buries_what_is_stored_and_unlisted() {
    let rig = Rig::holding(&["a", "b"]);
    rig.fifo.replace([entry("b", 1), entry("c", 2)], "3");
    assert_eq!(rig.pop(), ["replaced b@1", "replaced c@2", "tombstone a@1"]);
}

#[test]
fn replace_buries_what_is_only_queued() {
    let rig = Rig::holding(&[]);
    rig.push(Added(entry("ghost", 2)));
    rig.fifo.replace([], "3");
    assert_eq!(rig.pop(), ["added ghost@2, tombstone ghost@2"]);
    assert!(rig.stored().is_empty());
}

#[test]
fn one_tombstone_holds_the_newest_known_state() {
    let rig = Rig::holding(&["a"]);
    rig.push(Updated(entry("a", 2)));
    rig.fifo.replace([], "3");
    rig.fifo.replace([], "4");
    assert_eq!(rig.pop(), ["updated a@2, tombstone a@2"]);
}

#[test]
fn listed_undecodable_object_gets_no_tombstone() {
    let rig = Rig::holding(&["a"]);
    rig.fifo.replace([Entry::Undecodable(undecodable("a", 2))], "2");
    assert_eq!(rig.pop(), ["replaced a@2!"]);
}

#[test]
fn queue_of_one_namespace_leaves_the_others_alone() {
    let Rig { writer, .. } = Rig::holding(&["dev/a", "qat/a"]);
    let rig = Rig { fifo: DeltaFifo::for_namespace(writer.store(), Some("dev".into())), writer };
    rig.fifo.resync();
    rig.fifo.replace([], "2");
    assert_eq!(rig.pop(), ["sync dev/a@1, tombstone dev/a@1"]);
}

#[test]
fn resync_repeats_only_keys_with_nothing_pending() {
    let rig = Rig::holding(&["a", "b"]);
    rig.push(Deleted(entry("a", 2)));
    rig.fifo.resync();
    rig.fifo.resync();
    assert_eq!(rig.pop(), ["deleted a@2", "sync b@1"]);
}

#[test]
fn repeated_or_missing_version_never_becomes_the_stores() {
    let rig = Rig::holding(&["a"]);
    rig.fifo.bookmark("9");
    rig.pop();
    rig.fifo.resync();
    for delta in [Sync(entry("a", 1)), Replaced(entry("a", 1)), Updated(entry("a", "")), Tombstone(entry("a", 1))] {
        rig.push(delta);
    }
    rig.pop();
    assert_eq!(rig.version(), "9");
}

#[test]
fn batch_is_applied_under_the_queues_lock() {
    let rig = Rig::new();
    rig.push(Added(entry("a", 1)));
    assert_eq!(rig.fifo.pop(|_| rig.fifo.shared.state.is_locked()).now_or_never(), Some(true));
}

#[test]
fn synced_once_the_first_list_is_popped_and_ever_after() {
    let rig = Rig::new();
    let pop = || rig.fifo.pop(|batch| batch.initial).now_or_never().unwrap();
    rig.push(Added(entry("a", 1)));
    assert!(!pop() && !rig.fifo.has_synced());
    rig.fifo.replace([], "2");
    assert!(!rig.fifo.has_synced());
    assert!(pop() && rig.fifo.has_synced());
    rig.fifo.replace([entry("a", 3)], "3");
    assert!(rig.fifo.has_synced() && !pop());
}

#[test]
fn batch_carries_the_newest_version_even_without_a_delta() {
    let rig = Rig::holding(&[]);
    rig.push(Added(entry("a", 2)));
    rig.fifo.bookmark("3");
    rig.pop();
    assert_eq!(rig.version(), "3");
    rig.fifo.bookmark("4");
    assert!(rig.pop().is_empty());
    assert_eq!(rig.version(), "4");
}

#[test]
fn replace_and_resync_ignore_the_bound_and_are_never_split() {
    let rig = Rig::new();
    rig.fifo.replace((0..CAPACITY + 5).map(|name| entry(&name.to_string(), 1)), "1");
    assert_eq!(rig.pop().len(), CAPACITY + 5);
    rig.fifo.resync();
    assert_eq!(rig.pop().len(), CAPACITY + 5);
}

#[tokio::test(start_paused = true)]
async fn full_queue_makes_a_push_wait_until_the_next_pop() {
    let rig = Rig::new();
    (0..CAPACITY).for_each(|version| rig.push(Updated(entry("a", version))));
    let fifo = rig.fifo.clone();
    let mut pushing = tokio::spawn(async move { fifo.push(Added(entry("b", CAPACITY))).await });
    assert!(timeout(Duration::from_secs(60), &mut pushing).await.is_err());
    assert_eq!(rig.fifo.len(), CAPACITY);
    rig.pop();
    timeout(Duration::from_secs(60), pushing).await.unwrap().unwrap();
    assert_eq!(rig.pop(), [format!("added b@{CAPACITY}")]);
}

#[tokio::test(start_paused = true)]
async fn dropped_pop_hands_its_wake_up_to_the_next() {
    let rig = Rig::new();
    let mut dropped = Box::pin(rig.fifo.pop(|_| ()));
    assert!(dropped.as_mut().now_or_never().is_none());
    let fifo = rig.fifo.clone();
    let waiting = tokio::spawn(async move { fifo.pop(|batch| batch.keys.len()).await });
    tokio::task::yield_now().await;
    rig.push(Added(entry("a", 1)));
    drop(dropped);
    assert_eq!(timeout(Duration::from_secs(60), waiting).await.unwrap().unwrap(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn producer_and_consumer_on_two_threads_lose_nothing() {
    const EVENTS: usize = 5 * CAPACITY;
    let fifo = Rig::new().fifo;
    let producer = fifo.clone();
    tokio::spawn(async move {
        for version in 0..EVENTS {
            producer.push(Updated(entry("a", version))).await;
        }
    });
    let mut seen = Vec::new();
    while seen.len() < EVENTS {
        let batch = timeout(Duration::from_secs(60), fifo.pop(|batch| batch)).await.unwrap();
        seen.extend(batch.keys.into_iter().flatten().map(|delta| show(delta.entry())));
    }
    assert!(seen.into_iter().eq((0..EVENTS).map(|version| format!("a@{version}"))));
}
