use std::future::pending;

use futures_util::FutureExt;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Log, client, idle, live_tasks, metric, object, pass};
use crate::{
    informer::{Error, Factory, Watch},
    object::{Metadata, Scope, Typed},
    reflector,
};

/// A factory whose every list has two good objects and a bad one, and the paths that it asks for.
fn factory() -> (Factory, Log) {
    let log = Log::default();
    let asked = log.clone();
    let client = client(move |path, _| {
        asked.push(path);
        let bad = json!({"metadata": object("dev/bad", 1).metadata, "data": 7});
        (200, json!({"metadata": {"resourceVersion": "1"}, "items": [object("dev/a", 1), object("dev/b", 1), bad]}))
    });
    (Factory::new(client, reflector::Settings { streaming: false, ..Default::default() }), log)
}

fn all() -> Watch<ConfigMap> {
    Watch::new()
}

#[tokio::test(start_paused = true)]
async fn users_of_one_kind_scope_and_type_share_one_list() {
    let (factory, asked) = factory();
    let informers = [factory.informer_for(all()).unwrap(), factory.clone().informer_for(all()).unwrap()];
    tokio::spawn(factory.run(CancellationToken::new()));
    assert_eq!(asked.take().await, ["/api/v1/configmaps"]);
    assert!(informers.iter().all(|informer| informer.store().len() == 3));
}

#[tokio::test(start_paused = true)]
async fn namespace_selectors_and_type_each_make_another_informer() {
    let (factory, _) = factory();
    let labelled = Scope::all().labels([("app", "web")].into_iter().collect());
    for scope in [Scope::all(), Scope::namespace("dev"), labelled, Scope::all().fields("metadata.name=a")] {
        factory.informer_for(all().scope(scope)).unwrap();
    }
    factory.informer_for(Watch::<Metadata<ConfigMap>>::new()).unwrap();
    assert_eq!(factory.all().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn another_transform_for_the_same_cache_is_an_error() {
    let (factory, _) = factory();
    factory.informer_for(all().transform("trim", |_| {})).unwrap();
    factory.informer_for(all().transform("trim", |_| {})).unwrap();
    for clashing in [all(), all().transform("other", |_| {}), all().transform("trim", |_| {}).keep_managed_fields()] {
        assert_eq!(factory.informer_for(clashing).unwrap_err(), Error::TransformClash(ConfigMap::api_kind()));
    }
}

#[tokio::test(start_paused = true)]
async fn reading_a_store_starts_nothing() {
    let (factory, asked) = factory();
    assert!(factory.informer_for(all()).unwrap().store().get(&"dev/a".into()).unwrap().is_none());
    assert!(asked.is_quiet().await && !factory.has_synced());
}

#[tokio::test(start_paused = true)]
async fn informer_made_while_the_factory_runs_starts_at_once() {
    let (factory, _) = factory();
    tokio::spawn(factory.clone().run(CancellationToken::new()));
    idle().await;
    let informer = factory.informer_for(all()).unwrap();
    idle().await;
    assert!(informer.has_synced() && factory.has_synced());
}

#[tokio::test(start_paused = true)]
async fn informer_made_during_or_after_the_stop_counts_as_stopped() {
    let (factory, _) = factory();
    let (before, stop) = (live_tasks(), CancellationToken::new());
    let running = tokio::spawn(factory.clone().run(stop.clone()));
    idle().await;
    stop.cancel();
    let during = factory.informer_for(all()).unwrap();
    during.add_handler("any", |_| pending()).unwrap();
    running.await.unwrap();
    assert_eq!(live_tasks(), before);

    let after = factory.informer_for(all().scope(Scope::namespace("dev"))).unwrap();
    for informer in [during, after] {
        assert!(matches!(informer.wait_synced().now_or_never(), Some(Err(Error::Stopped(_)))));
    }
}

#[tokio::test(start_paused = true)]
async fn metrics_show_the_cache_and_each_backlog() {
    let ((factory, _), registry) = (factory(), prometheus::Registry::new());
    factory.register_metrics(&registry).unwrap();
    let informer = factory.informer_for(all()).unwrap();
    informer.add_handler("stuck", |_| pending()).unwrap();
    informer.add_handler("fragile", |_| async { panic!("a test's panic") }).unwrap();
    let value = |name| metric(&registry, &format!("trimtab_informer_{name}"));
    assert_eq!(value(r#"synced{resource="configmaps",scope="all",type="ConfigMap"}"#), 0.0);

    tokio::spawn(factory.clone().run(CancellationToken::new()));
    idle().await;
    let cache = ["synced", "objects", "undecodable_objects", "decode_failures_total", "relists_total"];
    assert_eq!(cache.map(value), [1.0, 3.0, 1.0, 1.0, 0.0]);
    assert_eq!(value(r#"handler_backlog{handler="stuck""#), 2.0);
    assert_eq!(value(r#"handler_panics_total{handler="fragile""#), 3.0);
    let before = value("silence_seconds");
    pass(5).await;
    assert_eq!((value("silence_seconds") - before).round(), 5.0);
}
