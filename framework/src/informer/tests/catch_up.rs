use std::time::Duration;

use serde_json::json;
use tokio::{task::JoinHandle, time::sleep};

use crate::{
    client::replies::{Reply, client, reply, stalled},
    informer::{
        catch_up,
        tests::{Script, object},
    },
};

const CHANGE: &str = "{\"type\":\"ADDED\",\"object\":{\"metadata\":{\"name\":\"b\",\"resourceVersion\":\"30\"}}}\n";

/// A check of a store that holds `dev/a` at version 20.
async fn check(replies: impl IntoIterator<Item = Reply>) -> (JoinHandle<()>, Script) {
    let (informer, script) = Script::synced(&[]).await;
    script.put(object("dev/a", 20)).await;
    let (client, _) = client(replies);
    (tokio::spawn(async move { catch_up(&client, &informer).await }), script)
}

async fn ends(check: &JoinHandle<()>) -> bool {
    sleep(Duration::from_secs(5)).await;
    check.is_finished()
}

fn list(version: u64) -> Reply {
    reply(200, json!({"metadata": {"resourceVersion": "40"}, "items": [object("dev/a", version)]}).to_string())
}

#[tokio::test(start_paused = true)]
async fn refusal_or_early_end_is_asked_again_and_a_change_is_waited_for() {
    let (check, script) = check([reply(403, ""), reply(200, ""), stalled(200, CHANGE)]).await;
    script.put(object("dev/a", 29)).await;
    assert!(!ends(&check).await);
    script.put(object("dev/b", 30)).await;
    assert!(ends(&check).await);
}

#[tokio::test(start_paused = true)]
async fn expired_version_is_judged_by_a_list() {
    let (same, _script) = check([reply(410, ""), list(20)]).await;
    assert!(ends(&same).await);
    let (behind, script) = check([reply(410, ""), list(21), stalled(200, "")]).await;
    assert!(!ends(&behind).await);
    script.put(object("dev/a", 21)).await;
    assert!(ends(&behind).await);
}
