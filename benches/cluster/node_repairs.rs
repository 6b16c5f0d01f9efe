//! How long a removed label stays away: from the reply to its removal until a watch shows it again.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube_client::Api;
use kube_core::WatchEvent;
use kube_core::params::{ListParams, Patch, PatchParams, WatchParams};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{sleep_until, timeout};

use crate::fleet::{self, MANAGED, PROBED};
use crate::harness::Cluster;
use crate::report::{against, figure};

const GIVE_UP: Duration = Duration::from_secs(90);

pub(crate) struct Repair {
    sent: Instant,
    pub replied: Instant,
    seen: Instant,
}

/// Removes the label once from each of the first `count` Nodes, or until `end`. Removals keep to their schedule whether
/// or not earlier ones are repaired, so that a stall counts for as many samples as it lasts.
pub(crate) async fn measure(cluster: &Cluster, count: usize, every: Duration, end: impl Future) -> Vec<Repair> {
    let nodes = Api::<Node>::all(cluster.kube());
    let mut returns = watch_returns(&nodes).await;
    let start = Instant::now();
    let due = stream::iter(0..count).then(async |i| {
        sleep_until((start + every * i as u32).into()).await;
        fleet::name(i)
    });
    let removal = Patch::Merge(json!({"metadata": {"labels": {MANAGED: null}}}));
    let remove = async |name: String| {
        let sent = Instant::now();
        nodes.patch_metadata(&name, &PatchParams::default(), &removal).await.unwrap();
        (name, (sent, Instant::now()))
    };
    let mut removed: HashMap<_, _> = due.take_until(end).map(remove).buffer_unordered(count).collect().await;

    let mut repairs = Vec::new();
    while !removed.is_empty() {
        let returned = timeout(GIVE_UP, returns.recv()).await.expect("every label returns");
        let (name, seen) = returned.expect("the watch lasts");
        repairs.extend(removed.remove(&name).map(|(sent, replied)| Repair { sent, replied, seen }));
    }
    repairs
}

/// Each Node that loses the label and has it again, with the time. The server sends only the probed Nodes' metadata.
async fn watch_returns(nodes: &Api<Node>) -> mpsc::UnboundedReceiver<(String, Instant)> {
    let version = nodes.list_metadata(&ListParams::default().limit(1)).await.unwrap().metadata.resource_version;
    let probed = WatchParams::default().labels(&format!("{PROBED}=true"));
    let events = nodes.watch_metadata(&probed, &version.unwrap()).await.unwrap();
    let (sender, receiver) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let (mut events, mut lacking) = (pin!(events.take_until(sender.closed())), HashSet::new());
        while let Some(event) = events.try_next().await.unwrap() {
            let WatchEvent::Modified(node) = event else { continue };
            let name = node.metadata.name.unwrap();
            if !node.metadata.labels.unwrap().contains_key(MANAGED) {
                lacking.insert(name);
            } else if lacking.remove(&name) {
                let _ = sender.send((name, Instant::now()));
            }
        }
    });
    receiver
}

pub(crate) fn report(when: &str, repairs: &[Repair], limit: Duration) {
    figure(&format!("{when}: labels removed"), repairs.len());
    if repairs.is_empty() {
        return;
    }
    let percentile = |percent: usize, from: fn(&Repair) -> Instant| {
        let mut times: Vec<_> = repairs.iter().map(|it| it.seen.saturating_duration_since(from(it))).collect();
        times.sort();
        times[(times.len() * percent).div_ceil(100) - 1]
    };
    let millis = |time: Duration| format!("{:.1} ms", time.as_secs_f64() * 1e3);
    let [median, p99, longest] = [50, 99, 100].map(|percent| percentile(percent, |it| it.replied));
    figure(&format!("{when}: repair, median"), millis(median));
    against(&format!("{when}: repair, p99"), millis(p99), format!("within {limit:?}"), p99 <= limit);
    figure(&format!("{when}: repair, longest"), millis(longest));
    figure(&format!("{when}: removal and repair together, p99"), millis(percentile(99, |it| it.sent)));
}
