//! What a search finds, and filters and pages.

use std::time::Duration;

use serde_json::json;

use super::{Page, column};
use crate::{
    controller::{Action, Context, Controller, Error},
    informer::tests::Script,
    inspector::search::{Fit, Matcher},
};

#[test]
fn every_word_must_be_found_unless_the_search_is_quoted() {
    for (search, fit) in [
        ("shop", Some(Fit::Exact)),
        ("\"SHOP\"", Some(Fit::Exact)),
        ("sho", Some(Fit::Name)),
        ("package/pay", Some(Fit::Resource)),
        ("package/pa", Some(Fit::Details)),
        ("shop/pay", Some(Fit::Details)),
        (" Quota  shop ", Some(Fit::Details)),
        ("\"package/shop/pay\"", Some(Fit::Details)),
        ("\"Package/shop/pa\"", None),
        ("\"quota\"", None),
        ("quota webhook", None),
        ("\"", None),
    ] {
        assert_eq!(
            Matcher::new(search).test(&"shop", &["Package/shop/pay"], ["exceeded quota"].iter()),
            fit,
            "{search}"
        );
    }
}

#[tokio::test]
async fn all_failing_keys_are_listed_by_state_or_by_error_in_pages() {
    let (informer, _script) = Script::synced(&["dev/a"]).await;
    let hour = Duration::from_secs(3600);
    let controller = Controller::<u32>::named("test").on_event(&informer, |_, keys| keys.extend(0..100));
    let page = Page::of(controller.backoff(hour, hour).reconcile(|key: u32, _: Context<u32>| async move {
        match key {
            ..60 => Err(Error::msg("exceeded quota")),
            60 => Err(Error::terminal("no hope")),
            _ => Ok(Action::done()),
        }
    }))
    .await;
    assert_eq!(page.until("/api/pipeline", "/controllers/0/runs", 100).await["controllers"][0]["failing"], 61);
    for (query, total) in [
        ("state=trouble", 61),
        ("state=failing", 61),
        ("state=backingOff", 60),
        ("state=givenUp", 1),
        ("state=waiting", 0),
        ("search=failed", 61),
        ("search=QUOTA", 60),
        ("search=quota+59", 1),
        ("search=quota&state=givenUp", 0),
    ] {
        assert_eq!(page.get(&format!("/api/keys?{query}")).await["total"], total, "{query}");
    }
    let last = page.get("/api/keys?state=failing&offset=58&limit=5").await;
    assert_eq!(column(&last["keys"], "key"), json!(["58", "59", "60"]));
    assert_eq!(page.send("GET /api/keys?state=sideways HTTP/1.1\r\nHost: localhost").await.0, 400);
}
