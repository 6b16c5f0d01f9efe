//! What becomes of single objects on their way to the queue.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::object::sample::undecodable;

#[tokio::test(start_paused = true)]
async fn undecodable_object_in_a_list_holds_up_no_other() {
    let mut rig = Rig::plain();
    let items = vec![Ok(object("a", 1)), Err(undecodable("b", 2)), Ok(object("c", 3))];
    rig.list().await.answer(items, Ok(Page::new("10", None)));
    assert_eq!(rig.stored().await, ["a@1", "b@2!", "c@3"]);
    assert_eq!((rig.diagnostics.decode_failures(), rig.failure()), (1, String::new()));
}

#[tokio::test(start_paused = true)]
async fn undecodable_change_hides_the_older_state_and_advances_the_version() {
    let (mut rig, watch) = Rig::listed().await;
    watch.open().send(WatchEvent::Modified(Err(undecodable("a", 11))));
    let feed = rig.watch("11").await.open();
    assert_eq!(rig.stored().await, ["a@11!"]);
    feed.send(WatchEvent::Modified(Ok(object("a", 12))));
    assert_eq!(rig.stored().await, ["a@12"]);
    feed.send(WatchEvent::Deleted(Err(undecodable("a", 13))));
    assert!(rig.stored().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn relist_shares_unchanged_objects_and_transforms_only_the_others() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&runs);
    let count = move |_: &mut ConfigMap| _ = counter.fetch_add(1, Relaxed);
    let mut rig = Rig::start(|reflector| reflector.settings(plain_lists()).transform(count));
    rig.list().await.page(&["same", "changed", "recreated"], "10", None);
    rig.stored().await;
    let same = rig.store.get(&"same".into()).unwrap().unwrap();
    rig.watch("10").await.fail(rejection(410));

    let mut recreated = object("recreated", 1);
    recreated.metadata.uid = Some("new".into());
    let items = vec![Ok(object("same", 1)), Ok(object("changed", 2)), Ok(recreated)];
    rig.list().await.answer(items, Ok(Page::new("20", Some("1".into()))));
    let last_page = rig.list().await;
    assert_eq!(Arc::strong_count(&same), 3, "the test, the store and the list so far share it");
    last_page.page(&[], "20", None);
    assert_eq!(rig.stored().await, ["changed@2", "recreated@1", "same@1"]);
    assert!(Arc::ptr_eq(&same, &rig.store.get(&"same".into()).unwrap().unwrap()));
    assert_eq!(rig.store.get(&"recreated".into()).unwrap().unwrap().uid(), "new");
    assert_eq!(runs.load(Relaxed), 5);
}

#[tokio::test(start_paused = true)]
async fn transform_cannot_change_the_identity_and_its_panic_costs_one_object() {
    let transform = |object: &mut ConfigMap| {
        let is_fatal = object.name() == "fatal";
        *object = ConfigMap { immutable: Some(true), ..ConfigMap::default() };
        assert!(!is_fatal, "a fault in the transform");
    };
    let mut rig = Rig::start(|reflector| reflector.settings(plain_lists()).transform(transform));
    rig.list().await.page(&["dev/fatal", "dev/a"], "10", None);
    assert_eq!(rig.stored().await, ["dev/a@1", "dev/fatal@1!"]);
    assert_eq!(*rig.store.list()[0], ConfigMap { immutable: Some(true), ..object("dev/a", 1) });
}
