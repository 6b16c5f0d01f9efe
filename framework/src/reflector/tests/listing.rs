use super::*;

fn request(limit: Option<u32>, token: Option<&str>) -> ListRequest {
    ListRequest { limit, continue_token: token.map(String::from) }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_queued_before_the_last_page_however_short_the_others() {
    let mut rig = Rig::plain();
    let mut token = None;
    for (keys, next) in [(&["a", "b"][..], Some("1")), (&[], Some("2")), (&["c"], Some("3")), (&["d"], None)] {
        let call = rig.list().await;
        assert_eq!(call.request, request(Some(500), token));
        assert!(rig.stored().await.is_empty() && !rig.fifo.has_synced());
        call.page(keys, "10", next);
        token = next;
    }
    assert_eq!(rig.stored().await, ["a@1", "b@1", "c@1", "d@1"]);
    assert_eq!((rig.fifo.has_synced(), rig.diagnostics.lists()), (true, 1));
}

#[tokio::test(start_paused = true)]
async fn empty_token_ends_the_list_and_the_watch_starts_at_the_lists_version() {
    let mut rig = Rig::plain();
    rig.list().await.page(&["a"], "10", Some(""));
    assert_eq!(rig.watch("10").await.waited, Duration::ZERO);
    assert_eq!(rig.stored().await, ["a@1"]);
    assert_eq!(rig.store.resource_version().unwrap(), "10");
}

#[tokio::test(start_paused = true)]
async fn expired_token_discards_the_pages_and_lists_once_without_a_limit() {
    let mut rig = Rig::plain();
    rig.list().await.page(&["old"], "10", Some("1"));
    rig.list().await.fail(status(json!({"code": 410, "reason": "Expired", "metadata": {"continue": "offered"}})));
    let call = rig.list().await;
    assert_eq!((&call.request, call.waited), (&request(None, None), Duration::ZERO));
    call.page(&["new"], "20", None);
    assert_eq!(rig.stored().await, ["new@1"]);
    rig.watch("20").await.fail(rejection(410));
    assert_eq!(rig.list().await.request, request(Some(500), None));
}

#[tokio::test(start_paused = true)]
async fn list_that_fails_midway_changes_nothing_and_starts_from_its_first_page() {
    let (mut rig, watch) = Rig::listed().await;
    watch.fail(rejection(410));
    rig.list().await.page(&["b"], "20", Some("1"));
    rig.list().await.answer(vec![Ok(object("c", 1))], Err(Error::Transport("reset".into())));
    let call = rig.list().await;
    assert_eq!(call.request, request(Some(500), None));
    assert_eq!(rig.stored().await, ["a@1"]);
    call.page(&["d"], "30", None);
    assert_eq!(rig.stored().await, ["d@1"]);
}

#[tokio::test(start_paused = true)]
async fn list_without_a_version_is_a_failure() {
    let mut rig = Rig::plain();
    rig.list().await.page(&["a"], "", None);
    assert_backoff(rig.list().await.waited, 1);
    assert!(rig.stored().await.is_empty());
    assert!(rig.failure().contains("the list has no version"));
}

#[tokio::test(start_paused = true)]
async fn list_that_is_expired_or_too_large_does_not_fail_silently() {
    for error in [rejection(410), too_large()] {
        let mut rig = Rig::plain();
        rig.list().await.fail(error.clone());
        assert_backoff(rig.list().await.waited, 1);
        assert_eq!(rig.failure(), format!("cannot watch configmaps: {error}"));
    }
}

#[tokio::test(start_paused = true)]
async fn relist_removes_an_object_that_was_still_queued() {
    let (mut rig, watch) = Rig::listed().await;
    let feed = watch.open();
    feed.add("ghost", 11);
    feed.fail(rejection(410));
    rig.list().await.page(&["a"], "20", None);
    rig.watch("20").await;
    assert_eq!(rig.stored().await, ["a@1"]);
}
