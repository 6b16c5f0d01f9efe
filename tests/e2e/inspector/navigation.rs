//! The page of somebody else's operator: its states, and getting around in it.

use std::future::pending;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube_core::ObjectMeta;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use trimtab::manager::{Manager, Settings};
use trimtab::prelude::*;
use trimtab_harness::Cluster;

use super::browser::{Browser, PHONE};

const HOUR: Duration = Duration::from_secs(3600);

/// A ConfigMap that has `data`.
#[derive(Deserialize)]
struct Filled {
    metadata: ObjectMeta,
    #[expect(dead_code, reason = "it is there to be missing")]
    data: serde_json::Value,
}

impl Object for Filled {
    type Of = ConfigMap;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// What becomes of a key depends on the start of its name.
async fn reconcile(key: ObjectKey, _: Context) -> Result<Action, Error> {
    match key.name().split('-').next() {
        Some("fails") => Err(Error::msg("over the limit")),
        Some("hopeless") => Err(Error::terminal("no hope")),
        Some("ticks") => Ok(Action::requeue_after(Duration::from_millis(100))),
        Some("hangs") => pending().await,
        _ => Ok(Action::done()),
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow; .ci/run runs it"]
async fn page_keeps_the_readers_place_and_never_passes_old_data_off_as_live() {
    let cluster = Cluster::start().await;
    let add = async |name: &str| {
        cluster
            .apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{a: b}}}}"))
            .await;
    };
    add("ticks").await;
    let (proxy, mut settings) = (cluster.proxy().unwrap(), Settings::default());
    settings.inspect_address = Some(([127, 0, 0, 1], 0).into());
    settings.grace_period = Duration::ZERO;
    let mut manager = Manager::new(proxy.client().await, settings).unwrap();
    let jobs = Controller::new("jobs", Watch::<Filled>::new().scope(Scope::namespace("default")));
    manager.add(jobs.backoff(HOUR, HOUR).reconcile(reconcile));
    let (inspector, stop) = (manager.inspect_address().unwrap(), CancellationToken::new());
    let running = tokio::spawn(manager.run(stop.clone()));
    let Some(browser) = Browser::open(&format!("http://{inspector}/#keys=nonsense")) else { return };
    browser.sees_on_screen("#health", "Healthy").await;
    browser.until(r"/\d\d:\d\d:\d\d E[SD]T/.test(document.querySelector('#updated').innerText)").await;
    browser.sees("#informers", "reconciled by jobs").await;
    assert_eq!(browser.evaluate("document.body.innerText.includes('Filled')"), false);

    add("hopeless").await;
    browser.sees("#keys .card", "given up").await;
    cluster.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: empty}}").await;
    browser.sees_on_screen("#health", "1 object undecodable").await;
    browser.sees_on_screen("#alerts", "ConfigMap default/empty").await;

    // Enter opens the key that has the focus, although another row has come in above it.
    browser.evaluate("document.querySelector('#keys-filter').focus()");
    browser.press("Tab", 9);
    add("fails-0").await;
    browser.sees("#keys .card:first-child", "fails-0").await;
    browser.press("Enter", 13);
    browser.until(r#"document.querySelector('#search').value === '"default/hopeless"'"#).await;
    browser.counts("#keys .card", 1).await;

    // A key comes into view from far down a list, also the second time, and Back returns to that list.
    for number in 1..30 {
        add(&format!("fails-{number}")).await;
    }
    browser.resize(PHONE);
    browser.search("limit");
    browser.click("#keys-pages a[href*=limit]", "Show all 30").await;
    browser.counts("#keys .card", 30).await;
    for _ in 0..2 {
        browser.sees("#keys a.key", "fails-29").await;
        browser.evaluate("scrollTo(0, 1e6); [...document.querySelectorAll('#keys a.key')].at(-1).click()");
        browser.counts("#keys .card", 1).await;
        browser.sees_on_screen("#keys a.key", "default/fails-29").await;
        browser.sees_on_screen("#keys .error", "over the limit").await;
    }
    browser.screenshot("key-narrow");
    browser.evaluate("history.back()");
    browser.counts("#keys .card", 30).await;
    browser.until("document.querySelector('#search').value === 'limit' && scrollY > 1000").await;
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);

    // Without the API server the cache goes stale, and keys are parked.
    proxy.cut();
    browser.sees_on_screen("#health", "API server unavailable").await;
    browser.search("ticks");
    browser.choose("#keys-filter", "parked");
    browser.sees("#keys .card", "is stale").await;
    browser.screenshot("outage-narrow");
    proxy.resume();
    browser.counts("#keys .card", 0).await;

    add("hangs").await;
    browser.sees("#controllers", "1 of 1").await;
    browser.sees("#controllers .groups", "default 1 waiting, 1 running").await;

    // Paused and scrolled down, the reader still learns that the operator has gone.
    browser.click("h1 a", "Trimtab").await;
    browser.counts("#keys .card", 10).await;
    browser.click("#pause", "Pause").await;
    browser.evaluate("scrollTo(0, 1e6)");
    browser.sees_on_screen("#notice", "Paused. The data below is").await;
    stop.cancel();
    // It reports the reconcile that it had to drop.
    running.await.unwrap().unwrap_err();
    browser.sees_on_screen("#health", "Disconnected").await;
    browser.click("#pause", "Resume").await;
    browser.sees_on_screen("#notice", "s old").await;
    browser.screenshot("disconnected-narrow");
    assert_eq!(browser.evaluate("document.body.classList.contains('frozen')"), true);
    browser.search("hopeless");
    browser.sees("#keys-count", "Not known").await;
    browser.counts("#keys .card", 0).await;
}
