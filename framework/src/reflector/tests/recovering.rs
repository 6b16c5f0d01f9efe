//! Outages, restores and stale caches.

use super::*;
use crate::delta_fifo::Delta;

/// Has listed `a` at version 10, and has a watch open that has passed on `b` at version 11.
async fn watching() -> (Rig, Feed) {
    let (rig, watch) = Rig::listed().await;
    let feed = watch.open();
    feed.add("b", 11);
    rig.stored().await;
    (rig, feed)
}

#[tokio::test(start_paused = true)]
async fn resumed_watch_that_has_expired_lists_at_once() {
    let (mut rig, feed) = watching().await;
    drop(feed);
    rig.watch("11").await.fail(rejection(410));
    assert_eq!(rig.list().await.waited, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn resumed_watch_that_sends_an_event_needs_no_other_request() {
    let (mut rig, feed) = watching().await;
    *rig.server.version_failure.lock() = Some(rejection(500));
    drop(feed);
    let feed = rig.watch("11").await.open();
    feed.add("c", 12);
    sleep(10 * SECOND).await;
    drop(feed);
    rig.watch("12").await;
}

#[tokio::test(start_paused = true)]
async fn outage_of_any_length_ends_within_eight_seconds_and_with_a_list() {
    for error in [no_connection(), Error::StrayNotFound("no route".into()), rejection(502), rejection(503)] {
        let (mut rig, feed) = watching().await;
        drop(feed);
        for _ in 0..30 {
            let (call, waited) = rig.call().await;
            assert!(waited <= 8 * SECOND, "{waited:?}");
            match call {
                Call::List(list) => list.fail(error.clone()),
                Call::Watch(watch) => watch.fail(error.clone()),
            }
        }
        // The first failure of a server that is back costs the shortest wait.
        rig.list().await.fail(rejection(429));
        assert!(rig.diagnostics.freshness().why_stale().unwrap().contains("down for too long"));
        assert_backoff(rig.list().await.waited, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn success_of_another_request_ends_the_wait_for_a_connection() {
    let mut rig = Rig::plain();
    for _ in 0..10 {
        rig.list().await.fail(no_connection());
    }
    sleep(SECOND).await;
    rig.server.reachable.notify_waiters();
    assert_eq!(rig.list().await.waited, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn cache_that_is_marked_stale_has_its_watch_replaced_by_a_list() {
    let (mut rig, feed) = watching().await;
    assert!(
        rig.diagnostics.freshness().mark_stale("it lags") && !rig.diagnostics.freshness().mark_stale("it still lags")
    );
    let list = rig.list().await;
    assert!(list.waited.is_zero() && feed.0.is_closed());
    list.page(&["a"], "12", None);
    rig.watch("12").await;
}

#[tokio::test(start_paused = true)]
async fn after_a_restore_every_object_is_new_whatever_its_version() {
    for noticed_by_list in [false, true] {
        let (mut rig, feed) = watching().await;
        let lost = rig.store.get(&"a".into()).unwrap().unwrap();
        let _silent_watch = if noticed_by_list {
            feed.fail(rejection(500));
            rig.list().await.page(&["a"], "5", None);
            None
        } else {
            *rig.server.version.lock() = Some("5".into());
            drop(feed);
            Some(rig.watch("11").await.open())
        };
        // By now the server has passed the version that the reflector had.
        rig.list().await.page(&["a"], "20", None);
        rig.watch("20").await;

        let batch = rig.fifo.pop(|batch| batch).await;
        let deltas: Vec<_> =
            batch.keys.into_iter().find(|deltas| deltas.key().name() == "a").unwrap().into_iter().collect();
        let [Delta::Tombstone(_), Delta::Replaced(listed)] = &deltas[..] else { panic!("{deltas:?}") };
        assert!(!Arc::ptr_eq(listed.object().unwrap(), &lost));
    }
}

#[tokio::test(start_paused = true)]
async fn outage_with_timeouts_or_server_errors_ends_within_four_seconds() {
    for error in [rejection(500), rejection(504), Error::Timeout(SECOND), Error::Transport("reset".into())] {
        let mut rig = Rig::plain();
        *rig.server.version_failure.lock() = Some(error.clone());
        for _ in 0..10 {
            rig.list().await.fail(error.clone());
        }
        sleep(SECOND).await;
        *rig.server.version_failure.lock() = None;
        assert!(rig.list().await.waited <= 4 * SECOND, "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn watch_is_not_resumed_after_a_request_that_hung_through_an_outage() {
    let (mut rig, feed) = watching().await;
    drop(feed);
    let held = rig.watch("11").await;
    sleep(20 * SECOND).await;
    let _feed = held.open();
    rig.list().await;
    assert!(rig.diagnostics.freshness().why_stale().unwrap().contains("down for too long"));
}

#[tokio::test(start_paused = true)]
async fn object_that_went_back_gives_a_restore_away_although_the_server_is_ahead() {
    let (mut rig, feed) = watching().await;
    feed.fail(rejection(500));
    // `b` was at version 11, and is listed at version 1.
    rig.list().await.page(&["a", "b"], "20", None);
    rig.list().await;
    assert!(rig.diagnostics.freshness().why_stale().unwrap().contains("restore"));
}
