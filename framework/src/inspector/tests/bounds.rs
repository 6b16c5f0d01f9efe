//! Nothing grows without limit.

use std::{future::pending, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::Page;
use crate::{
    controller::{Action, Context, Controller, Error},
    informer::tests::{Script, object},
    inspector::{History, MAX_TEXT, report::Outcome},
    object::{ObjectKey, Typed},
};

fn run(history: &History<u32>, key: u32, outcome: Outcome) {
    history.end(&key, &history.begin(&key, &"timer", Duration::ZERO), outcome);
}

fn remembered(history: &History<u32>) -> Vec<u32> {
    let mut keys = Vec::new();
    history.for_each(|record| keys.push(record.key));
    keys.sort_unstable();
    keys
}

#[test]
fn key_that_ran_longest_ago_is_forgotten_first() {
    let history = History::with_limits(3, usize::MAX);
    [1, 2, 3, 1, 4].into_iter().for_each(|key| run(&history, key, Outcome::Done));
    assert_eq!(remembered(&history), [1, 3, 4]);
}

#[test]
fn failing_keys_are_forgotten_last_and_count_until_they_succeed() {
    let history = History::with_limits(3, usize::MAX);
    run(&history, 0, Outcome::Failed { error: "stuck".into(), terminal: true });
    run(&history, 1, Outcome::Failed { error: "down".into(), terminal: false });
    (2..10).for_each(|key| run(&history, key, Outcome::Done));
    assert_eq!((remembered(&history), history.failing()), (vec![0, 1, 9], 2));
    run(&history, 1, Outcome::Done);
    assert_eq!(history.failing(), 1);
}

#[test]
fn key_keeps_the_last_100_resources_that_it_worked_for() {
    let history = History::new();
    for number in 0..150 {
        let journal = history.begin(&0, &"timer", Duration::ZERO);
        journal.works_for(&ConfigMap::api_kind(), &ObjectKey::namespaced("dev", &number.to_string()));
        journal.works_for(&ConfigMap::api_kind(), &"dev/always".into());
        history.end(&0, &journal, Outcome::Done);
    }
    let resources = history.of(&0, false).0;
    assert_eq!((resources.len(), &*resources[1], &*resources[99]), (100, "ConfigMap/dev/always", "ConfigMap/dev/51"));
}

#[test]
fn long_errors_leave_room_for_fewer_keys() {
    let history = History::with_limits(usize::MAX, 10_000);
    (0..100).for_each(|key| run(&history, key, Outcome::Failed { error: "e".repeat(1000), terminal: false }));
    assert!(matches!(remembered(&history)[..], [91..=95, .., 99]));
}

#[tokio::test]
async fn runs_writes_and_messages_are_cut_short() {
    let controller = Controller::new("test", &Script::synced(&["dev/a"]).await.0);
    let controller = controller.backoff(Duration::from_millis(1), Duration::from_millis(1));
    let page = Page::of(controller.reconcile(|_: ObjectKey, ctx: Context| async move {
        for _ in 0..25 {
            ctx.api().create(&object("dev/a", 1)).await?;
        }
        Err(Error::msg("é".repeat(100_000)))
    }))
    .await;
    let failures = || async { (page.get("/api/keys").await["keys"][0]["failures"].as_u64()? > 12).then_some(()) };
    crate::testenv::eventually("a dozen reconciles", failures).await;

    let runs = &page.get("/api/keys?search=dev/a").await["keys"][0]["runs"];
    let (writes, error) = (runs[0]["writes"].as_array().unwrap(), runs[0]["error"].as_str().unwrap());
    assert_eq!(json!([runs.as_array().unwrap().len(), writes.len(), runs[0]["writeCount"]]), json!([10, 20, 25]));
    assert!(error.len() <= MAX_TEXT && error.ends_with("é…"));
}

#[tokio::test]
async fn among_100_000_keys_any_is_found_and_replies_stay_small() {
    // Half of them run. Then the one worker hangs, and the other half stays in the queue.
    let (informer, _script) = Script::synced(&["dev/a"]).await;
    let controller = Controller::<u32>::named("test").on_event(&informer, |_, keys| keys.extend(0..100_000));
    let page = Page::of(controller.reconcile(|key: u32, _: Context<u32>| async move {
        if key == 50_000 { pending().await } else { Ok(Action::done()) }
    }))
    .await;
    // A reply is read part by part while work goes on, so only the one after this shows the queue at rest.
    page.key("50000", "/state", "running").await;
    let pipeline = page.get("/api/pipeline").await;
    assert_eq!(pipeline["controllers"][0]["keys"][0]["key"], "50000");
    assert_eq!(pipeline["controllers"][0]["counts"]["waiting"], 49_999);
    assert!(pipeline.to_string().len() < 4000);

    for (search, total, first, state) in
        [("", 50_000, "49999", "idle"), ("0", 33_571, "0", "idle"), ("99999", 1, "99999", "waiting")]
    {
        let found = page.get(&format!("/api/keys?search={search}")).await;
        let key = &found["keys"][0];
        assert_eq!(json!([found["total"], key["key"], key["state"]]), json!([total, first, state]));
        assert!(found.to_string().len() < 10_000);
    }
}
