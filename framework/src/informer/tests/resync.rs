use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;

use super::{Log, Script, listen, object, pass};
use crate::informer::{HandlerSettings, SharedInformer};

async fn every(informer: &SharedInformer<ConfigMap>, resync: Option<Duration>) -> Log {
    let (log, _) = listen(informer, HandlerSettings { resync, .."any".into() });
    log.take().await;
    log
}

#[tokio::test(start_paused = true)]
async fn resync_repeats_the_store_only_to_handlers_that_are_due() {
    let (informer, script) = Script::synced(&["dev/a"]).await;
    script.put(object("dev/b", 7)).await;
    script.delete(object("dev/b", 8)).await;
    let often = every(&informer, Some(Duration::from_secs(10))).await;
    let seldom = every(&informer, Some(Duration::from_secs(25))).await;
    let never = every(&informer, Some(Duration::ZERO)).await;
    pass(60).await;
    assert_eq!(often.take().await, ["update dev/a 1>1"; 6]);
    assert_eq!(seldom.take().await, ["update dev/a 1>1"; 2]);
    assert!(never.is_quiet().await);
    assert_eq!(informer.store().resource_version().as_deref(), Some("8"));
}

#[tokio::test(start_paused = true)]
async fn resync_comes_at_most_once_a_second() {
    let (informer, _script) = Script::synced(&["dev/a"]).await;
    let log = every(&informer, Some(Duration::from_millis(1))).await;
    pass(3).await;
    assert_eq!(log.take().await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn resync_comes_after_nine_to_eleven_hours_by_default() {
    let (informer, _script) = Script::synced(&["dev/a"]).await;
    let log = every(&informer, None).await;
    pass(9 * 60 * 60 - 1).await;
    assert!(log.is_quiet().await);
    pass(2 * 60 * 60 + 1).await;
    assert_eq!(log.take().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn resync_period_beyond_the_clock_is_never() {
    let (informer, script) = Script::synced(&["dev/a"]).await;
    let log = every(&informer, Some(Duration::MAX)).await;
    pass(60).await;
    script.put(object("dev/a", 2)).await;
    assert_eq!(log.take().await, ["update dev/a 1>2"]);
}
