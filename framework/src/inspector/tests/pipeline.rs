//! Informers, and why a manager runs nothing.

use serde_json::json;

use super::{Page, done, settings};
use crate::{
    controller::{Context, Controller},
    informer::{
        Watch,
        tests::{Script, client, object, undecodable},
    },
    leader,
    manager::Settings,
    object::ObjectKey,
    wire::WatchEvent,
};

#[tokio::test]
async fn cache_that_has_not_synced_says_why() {
    let (informer, script) = Script::start(Watch::new());
    let page = Page::of(Controller::new("test", &informer).reconcile(done)).await;
    page.until("/api/pipeline", "/informers/0/problem", "the first list of configmaps is not complete").await;

    script.refuse_list(403, "Forbidden").await;
    let why = "cannot watch configmaps: the API server answered 403: that is forbidden: User \"test\" cannot list them. \
               Grant this account `list` and `watch` on it with a role and a binding";
    let pipeline = page.until("/api/pipeline", "/reason", why).await;
    let informer = &pipeline["informers"][0];
    assert_eq!(json!([pipeline["phase"], informer["synced"], informer["problem"]]), json!(["syncing", false, why]));
}

#[tokio::test]
async fn informer_is_listed_once_with_its_counts_and_some_undecodable_keys() {
    let (informer, script) = Script::synced(&["dev/a"]).await;
    let page = Page::of(Controller::new("test", &informer).reads(&informer).reconcile(done)).await;
    script.put(object("dev/a", 2)).await;
    for number in 3..10 {
        script.send(WatchEvent::Added(undecodable(&format!("dev/bad-{number}"), number))).await;
    }
    let pipeline = page.until("/api/pipeline", "/informers/0/events", 9).await;
    let [informer] = &pipeline["informers"].as_array().unwrap()[..] else { panic!("{pipeline}") };
    assert_eq!(json!([informer["objects"], informer["undecodable"], informer["problem"]]), json!([8, 7, null]));
    assert_eq!(informer["undecodableKeys"].as_array().unwrap().len(), 5);
    assert_eq!(informer["undecodableKeys"][0]["reason"], "it does not fit");
    assert_eq!(json!([pipeline["phase"], pipeline["controllers"][0]["informers"]]), json!(["running", [0]]));
    assert_eq!(json!([informer["purposes"], informer["form"]]), json!([["reconciled by test"], "whole objects"]));
}

#[tokio::test]
async fn groups_that_wait_are_named_with_the_largest_first() {
    let (informer, _script) = Script::synced(&["busy/a", "busy/b", "busy/c", "busy/d", "quiet/a"]).await;
    let controller = Controller::<ObjectKey>::named("test")
        .on_event(&informer, |event, keys| {
            let key = event.key();
            keys.add_with_priority(
                key.clone(),
                i32::from(key.as_str() == "busy/a") - i32::from(key.as_str() == "busy/d"),
            );
        })
        .reconcile(|_: ObjectKey, _: Context| std::future::pending());
    let pipeline = Page::of(controller).await.until("/api/pipeline", "/controllers/0/groups/0/running", 1).await;
    let busy = json!({"name": "busy", "waiting": 3, "running": 1, "limited": false});
    let quiet = json!({"name": "quiet", "waiting": 1, "running": 0, "limited": false});
    assert_eq!(pipeline["controllers"][0]["groups"], json!([busy, quiet]));
    assert_eq!(pipeline["controllers"][0]["waitingGroups"], 2);
}

#[tokio::test]
async fn standby_says_so() {
    let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": 3600});
    let taken = client(move |_, _| (200, json!({"metadata": {"name": "test", "resourceVersion": "1"}, "spec": spec})));
    let settings = Settings { leader_election: Some(leader::Settings::new("test")), ..settings() };
    let controller = Controller::new("test", &Script::synced(&["dev/a"]).await.0).reconcile(done);
    let pipeline = Page::with(taken, settings, controller).await.until("/api/pipeline", "/phase", "standby").await;
    assert_eq!(pipeline["controllers"][0]["adds"], 0);
}
