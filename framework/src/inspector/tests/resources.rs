//! Resources, and the keys that work for them.

use std::{sync::LazyLock, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use super::{Page, column, echo, settings};
use crate::{
    client::Client,
    condition::Condition,
    controller::{Action, Built, Context, Controller, Error},
    events::Reference,
    informer::{
        SharedInformer,
        tests::{Script, client, object, undecodable},
    },
    inspector::History,
    manager::Manager,
    object::{Object, ObjectKey, Typed},
    wire::WatchEvent,
    write::Write,
};

/// A resource's name is the reason of its `Ready` condition. One with any other name has no condition.
fn conditions(resource: &ConfigMap) -> Option<&[Condition]> {
    static ALL: LazyLock<Vec<Condition>> = LazyLock::new(|| {
        let message = "secrets is forbidden: exceeded quota: small, hunter2";
        let condition = |reason: &str| {
            let status = if reason == "InSync" { "True" } else { "False" };
            json!({"type": "Ready", "status": status, "reason": reason, "message": message, "observedGeneration": 0,
                "lastTransitionTime": "2026-01-01T00:00:00Z"})
        };
        serde_json::from_value(["InSync", "Conflict", "Progressing", "Paused"].into_iter().map(condition).collect())
            .unwrap()
    });
    ALL.iter().find(|condition| condition.reason == resource.name()).map(std::slice::from_ref)
}

async fn counting(client: Client, informer: &SharedInformer<ConfigMap>, controller: Built) -> Page {
    let manager = Manager::new(client, settings()).unwrap();
    manager.count_resources("test", informer, conditions).unwrap();
    Page::serving(manager, controller).await
}

async fn names(page: &Page, query: &str) -> Value {
    column(&page.get(&format!("/api/resources?{query}")).await["resources"], "name")
}

#[tokio::test]
async fn all_that_is_not_ready_or_failing_is_listed_with_its_reason_and_the_gravest_first() {
    let keys = ["a/InSync", "b/InSync", "a/Conflict", "a/Progressing", "a/Paused", "news/InSync", "z/new"];
    let (informer, script) = Script::synced(&keys).await;
    script.send(WatchEvent::Added(undecodable("a/bad", 20))).await;
    let controller = Controller::new("test", &informer).reconcile(|key: ObjectKey, _: Context| async move {
        if key.as_str() == "b/InSync" { Err(Error::terminal("no hope")) } else { Ok(Action::done()) }
    });
    let page = counting(echo(), &informer, controller).await;
    page.until("/api/pipeline", "/controllers/0/runs", 8).await;

    let found = page.get("/api/resources?state=trouble").await;
    let counts = json!({"notReady": 2, "progressing": 1, "pending": 1, "paused": 1, "ready": 3});
    assert_eq!(found["kinds"], json!([{"kind": "ConfigMap", "counts": counts}]));
    let reasons = json!(["Conflict", "Undecodable", "InSync", "Progressing", null, "Paused"]);
    assert_eq!(column(&found["resources"], "reason"), reasons);
    let [conflict, _, failing, ..] = &found["resources"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!(conflict["message"], "secrets is forbidden: exceeded quota: small (the rest is withheld)");
    assert_eq!(json!([failing["name"], failing["failing"]["state"]]), json!(["ConfigMap/b/InSync", "givenUp"]));

    assert_eq!(names(&page, "state=paused").await, json!(["ConfigMap/a/Paused"]));
    assert_eq!(names(&page, "search=configmap/new").await, json!(["ConfigMap/z/new", "ConfigMap/news/InSync"]));
    assert_eq!(names(&page, "search=quota&state=notReady").await, json!(["ConfigMap/a/Conflict"]));
    assert_eq!(names(&page, "search=hunter2").await, json!([]));
}

#[tokio::test]
async fn key_stays_with_the_resource_that_it_wrote_for_and_names_the_key_that_queued_it() {
    let (informer, _script) = Script::synced(&["dev/Conflict", "dev/Conflicting"]).await;
    let controller = Controller::<u32>::named("test").on_event(&informer, |_, keys| keys.extend([0]));
    let controller = controller.backoff(Duration::from_millis(1), Duration::from_millis(1));
    let controller = controller.reconcile(|key: u32, ctx: Context<u32>| async move {
        if key == 0 {
            [1, 2].into_iter().for_each(|key| ctx.enqueue(key));
            return Ok(Action::done());
        }
        if ctx.cause().to_string() == "queued by 0" {
            let write =
                || Write::create(&object("qat/copy", 1)).for_resource(Reference::to(&object("dev/Conflict", 1)));
            ctx.converge(ctx.api::<ConfigMap>(), &"qat/copy".into(), key).run(None, |_| Some(write())).await?;
        }
        Err(Error::msg("no luck"))
    });
    let page = counting(client(|_, _| (403, json!({"code": 403}))), &informer, controller).await;

    page.key("%221%22", "/runs/9/error", "no luck").await;
    page.until("/api/resources", "/resources/0/failingKeys", 2).await;
    let found = page.get("/api/keys?search=%22ConfigMap/dev/Conflict%22").await;
    assert_eq!(column(&found["keys"], "key"), json!(["1", "2"]));
    assert_eq!(page.get("/api/keys?search=%22ConfigMap/dev/Conflicting%22").await["total"], 0);
}

#[test]
fn failure_is_laid_only_at_the_resources_that_the_key_last_worked_for() {
    let history = History::new();
    for resource in [Some("dev/earlier"), Some("dev/latest"), None] {
        let journal = history.begin(&0, &"retry", Duration::ZERO);
        resource.into_iter().for_each(|key| journal.works_for(&ConfigMap::api_kind(), &key.into()));
        history.end(&0, &journal, journal.failure(&"no luck", false));
    }
    let mut blamed = Vec::new();
    history.for_each_failing(|record, _| blamed.extend(record.latest_resources().iter().map(ToString::to_string)));
    assert_eq!((blamed, history.of(&0, false).0.len()), (vec!["ConfigMap/dev/latest".to_owned()], 2));
}

#[tokio::test]
async fn outside_call_is_listed_among_the_writes_and_counted_apart() {
    let controller = Controller::new("test", &Script::synced(&["dev/a"]).await.0);
    let page = Page::of(controller.reconcile(|_: ObjectKey, ctx: Context| async move {
        ctx.client().record_call("get", "bucket a", &Err::<(), _>("no such bucket"));
        Ok(Action::done())
    }))
    .await;
    let reconcile = &page.key("dev/a", "/runs/0/callCount", 1).await["runs"][0];
    let call = json!({"verb": "get", "outside": true, "object": "bucket a", "error": "no such bucket"});
    assert_eq!(json!([reconcile["writeCount"], reconcile["writes"]]), json!([0, [call]]));
}
