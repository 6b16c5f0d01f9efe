use std::{future::ready, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{from_value, json};
use tokio::time::sleep;

use super::{Running, logged};
use crate::{
    controller::{Action, Context, Controller, predicate},
    informer::{
        Watch,
        tests::{Log, Script, object, pass, undecodable},
    },
    object::{Object, ObjectKey},
    wire::WatchEvent,
};

fn child(version: u64, owners: &[(&str, bool)]) -> ConfigMap {
    let reference = |(name, controller): &(&str, bool)| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": name, "controller": controller});
    let mut child = object("dev/child", version);
    child.metadata.owner_references = from_value(owners.iter().map(reference).collect()).unwrap();
    child
}

fn pointing_at(target: &str, version: u64) -> ConfigMap {
    let mut pointer = object("dev/pointer", version);
    pointer.metadata.labels = Some([("target".into(), target.into())].into());
    pointer
}

fn target(pointer: &ConfigMap) -> Option<ObjectKey> {
    pointer.label("target").map(ObjectKey::cluster)
}

#[tokio::test(start_paused = true)]
async fn key_is_reconciled_when_its_object_appears_changes_breaks_or_goes() {
    let (informer, script) = Script::synced(&[]).await;
    let reconciles = logged(Controller::new("test", &informer)).await;
    script.put(object("dev/a", 2)).await;
    script.put(object("dev/a", 3)).await;
    script.send(WatchEvent::Modified(undecodable("dev/a", 4))).await;
    script.delete(object("dev/a", 5)).await;
    assert_eq!(reconciles.take().await, ["dev/a at 0"; 4]);
}

#[tokio::test(start_paused = true)]
async fn first_list_and_resyncs_run_at_low_priority_and_relisted_changes_do_not() {
    let (informer, script) = Script::synced(&["dev/a"]).await;
    let reconciles = logged(Controller::new("test", &informer).resync(Duration::from_secs(100))).await;
    pass(100).await;
    script.relist([object("dev/a", 2)], 2).await;
    assert_eq!(reconciles.take().await, ["dev/a at -100", "dev/a at -100", "dev/a at 0"]);
}

#[tokio::test(start_paused = true)]
async fn real_change_overtakes_the_first_list() {
    let (informer, script) = Script::synced(&["dev/a", "dev/b", "dev/c"]).await;
    let log = Log::default();
    let reconciles = log.clone();
    Running::new(Controller::new("test", &informer).reconcile(move |key: ObjectKey, _: Context| {
        reconciles.push(key);
        async {
            sleep(Duration::from_secs(1)).await;
            Ok(Action::done())
        }
    }))
    .await;
    script.put(object("dev/urgent", 2)).await;
    pass(4).await;
    assert_eq!(log.take().await.iter().position(|key| key == "dev/urgent"), Some(1));
}

#[tokio::test(start_paused = true)]
async fn no_worker_starts_before_every_source_has_synced() {
    let (primary, _) = Script::synced(&["dev/a"]).await;
    let (other, script) = Script::start(Watch::new());
    let reconciles = logged(Controller::new("test", &primary).reads(&other)).await;
    pass(100).await;
    assert!(reconciles.is_quiet().await);
    script.list([object("dev/only-read", 1)], 1).await;
    assert_eq!(reconciles.take().await, ["dev/a at -100"]);
}

#[tokio::test(start_paused = true)]
async fn child_queues_its_old_and_its_new_controller_and_no_other_owner() {
    let ((owners, _), (children, script)) = (Script::synced(&[]).await, Script::synced(&[]).await);
    let reconciles = logged(Controller::new("test", &owners).owns(&children)).await;
    script.put(child(2, &[("bystander", false), ("old", true)])).await;
    assert_eq!(reconciles.take().await, ["dev/old at 0"]);
    script.put(child(3, &[("new", true)])).await;
    assert_eq!(reconciles.take().await, ["dev/old at 0", "dev/new at 0"]);
    script.relist([], 4).await;
    assert_eq!(reconciles.take().await, ["dev/new at 0"]);
}

#[tokio::test(start_paused = true)]
async fn co_owned_child_queues_every_owner() {
    let ((owners, _), (children, script)) = (Script::synced(&[]).await, Script::synced(&[]).await);
    let reconciles = logged(Controller::new("test", &owners).co_owns(&children)).await;
    script.put(child(2, &[("a", false), ("b", true)])).await;
    assert_eq!(reconciles.take().await, ["dev/a at 0", "dev/b at 0"]);
}

#[tokio::test(start_paused = true)]
async fn mapper_sees_both_states_of_an_update() {
    let (pointers, script) = Script::synced(&[]).await;
    let reconciles = logged(Controller::named("test").watches(&pointers, target)).await;
    script.put(pointing_at("a", 2)).await;
    script.put(pointing_at("a", 3)).await;
    script.put(pointing_at("b", 4)).await;
    assert_eq!(reconciles.take().await, ["a at 0", "a at 0", "a at 0", "b at 0"]);
}

#[tokio::test(start_paused = true)]
async fn key_that_one_event_gives_twice_is_queued_once_at_its_highest_priority() {
    let (informer, script) = Script::synced(&[]).await;
    let reconciles = logged(Controller::named("test").on_event(&informer, |_, keys| {
        [("a", 1), ("b", 2), ("a", 3), ("b", 0)]
            .into_iter()
            .for_each(|(key, at)| keys.add_with_priority(key.into(), at));
    }))
    .await;
    script.put(object("dev/any", 2)).await;
    assert_eq!(reconciles.take().await, ["a at 3", "b at 2"]);
}

#[tokio::test(start_paused = true)]
async fn predicate_drops_updates_but_never_hides_a_recreated_object() {
    let (informer, script) = Script::synced(&["dev/a"]).await;
    let reconciles = logged(Controller::new("test", informer.filtered(predicate::labels_changed()))).await;
    script.put(object("dev/a", 2)).await;
    assert_eq!(reconciles.take().await, ["dev/a at -100"]);
    let mut successor = object("dev/a", 3);
    successor.metadata.uid = Some("another".into());
    script.relist([successor], 3).await;
    assert_eq!(reconciles.take().await, ["dev/a at 0"]);
}

#[tokio::test(start_paused = true)]
async fn reconcile_can_queue_other_keys_and_each_knows_its_cause() {
    let (informer, _script) = Script::synced(&["dev/a"]).await;
    let log = Log::default();
    let reconciles = log.clone();
    let controller = Controller::<u32>::named("test").watches(&informer, |_| [1]);
    Running::new(controller.reconcile(move |key: u32, ctx: Context<u32>| {
        reconciles.push(format!("{key} at {}: {}", ctx.priority(), ctx.cause()));
        if key == 1 {
            ctx.enqueue_after(4, Duration::from_secs(1));
            ctx.enqueue(3);
            ctx.enqueue_with_priority(2, 5);
        }
        ready(Ok(Action::done()))
    }))
    .await;
    assert_eq!(
        log.take().await,
        ["1 at -100: ConfigMap dev/a listed", "2 at 5: queued by 1", "3 at -100: queued by 1"]
    );
    pass(1).await;
    assert_eq!(log.take().await, ["4 at 0: timer"]);
}
