//! Random changes across kinds: the operator does exactly what each plan says.

use std::collections::BTreeMap;

use fastrand::Rng;
use kube_core::DynamicObject;
use parking_lot::Mutex;
use trimtab::testenv::eventually;
use trimtab::{Kind, Typed};
use trimtab_controllers::sync::{ConfigMapCopy, ConfigMapSync};
use trimtab_controllers::target_config::{NamespaceConfig, NodeConfig};

use super::foresight::{Changes, changes_between, changes_in, objects};
use super::{Printed, core, resource, scope};
use crate::scope::TestScope;

const STEPS: usize = 6;

/// Documents by title, with the kind of those that may be deleted.
type Files = BTreeMap<&'static str, (Option<Kind>, String)>;

/// Each selector always matches something, since the brake's verdict would otherwise depend on the order of events.
fn roll(rng: &mut Rng) -> Files {
    let mut files = Files::new();
    let mut pick = |choices: &[&'static str]| *rng.choice(choices).unwrap();
    for title in ["Namespace $a", "Namespace $b", "Namespace $c"] {
        files.insert(title, (None, core(title, pick(&["team: $red", "team: $blue", ""]), "")));
    }
    for title in ["ConfigMap $src/one", "ConfigMap $src/two"] {
        let data = format!("data: {{{}}}", pick(&["a: x", "a: z, b: x", "b: z"]));
        files.insert(title, (Some(k8s_openapi::api::core::v1::ConfigMap::api_kind()), core(title, "", &data)));
    }
    let teams =
        format!("matchExpressions: [{{key: team, operator: In, values: [$anchor, {}]}}]", pick(&["$red", "$blue"]));
    let resources = [
        (
            "NamespaceConfig $tiers",
            Some(NamespaceConfig::api_kind()),
            format!("selector: {{{teams}}}, labels: {{tier: {}}}", pick(&["$gold", "$silver"])),
        ),
        (
            "ConfigMapCopy $all",
            Some(ConfigMapCopy::api_kind()),
            format!(
                "sourceNamespace: $src, targetNamespace: $anchor, \
                 namespaceSelector: {{matchExpressions: [{{key: tier, operator: In, values: [$steady, {}]}}]}}, \
                 excludeKeys: [{}]",
                pick(&["$gold", "$silver"]),
                pick(&["a", "c"]),
            ),
        ),
        (
            "ConfigMapSync trimtab-system/$meshed",
            Some(ConfigMapSync::api_kind()),
            format!(
                "sourceNamespace: $src, configMapName: always, destinationName: {}, destinationNamespace: $anchor, \
                 namespaceSelector: {{matchLabels: {{meshed: $mesh}}}}",
                pick(&["this", "that"]),
            ),
        ),
        (
            "NodeConfig $pool",
            Some(NodeConfig::api_kind()),
            format!(
                "selector: {{matchLabels: {{pool: {}}}}}, {}",
                pick(&["$gpu", "$cpu"]),
                pick(&["labels: {a: b}", "labels: {a: c}, taints: [{key: t, value: v, effect: NoSchedule}]"]),
            ),
        ),
        (
            "Package $a/shop",
            None,
            format!(
                "network: {{serviceMesh: {{mode: ambient}}, allow: [{}]}}",
                pick(&[
                    "",
                    "{direction: Egress, remoteNamespace: data, port: 1}",
                    "{direction: Ingress, remoteNamespace: web}"
                ]),
            ),
        ),
    ];
    files.extend(resources.map(|(title, kind, spec)| (title, (kind, resource(title, &spec)))));
    files
}

/// A config that is in no file, and follows a label that only the Package sets.
fn follower() -> String {
    let selector = "selector: {matchLabels: {istio.io/dataplane-mode: ambient, kubernetes.io/metadata.name: $a}}";
    resource("NamespaceConfig $meshed", &format!("{selector}, labels: {{meshed: $mesh}}"))
}

/// What stays through all steps.
fn fixed() -> String {
    let namespaces = ["$src", "$a", "$b", "$c"].map(|name| core(&format!("Namespace {name}"), "", "")).concat();
    let nodes = ["$gpu", "$cpu"].map(|pool| core(&format!("Node {pool}"), &format!("pool: {pool}"), "")).concat();
    let anchors = core("Namespace $anchor", "team: $anchor", "") + &core("ConfigMap $src/always", "", "data: {k: v}");
    // Both syncs select it, and no config changes its labels.
    let steady = core("Namespace $steady", "tier: $steady, meshed: $mesh", "");
    namespaces + &nodes + &anchors + &steady + &follower()
}

/// Without what the files themselves write, and without a copy that was merely made again.
fn operators_part(scope: &TestScope, mut changes: Changes) -> Changes {
    changes.values_mut().for_each(|lines| lines.retain(|line| !line.contains("label team=")));
    let is_generated = |title: &str| title.contains("Policy ");
    changes.retain(|title, lines| {
        !title.contains(&scope.expand("$src/"))
            && (!lines.is_empty() || !title.starts_with("update") || is_generated(title))
    });
    changes
}

async fn play(seed: u64) -> usize {
    let (scope, mut rng, mut planned_changes) = (scope().await, Rng::with_seed(seed), 0);
    let text = |files: &Files| scope.expand(&files.values().map(|(_, document)| &**document).collect::<String>());
    scope.cluster.apply(&scope.expand(&fixed())).await;
    let mut files = Files::new();
    for step in 0..STEPS {
        let base = files.clone();
        for (title, (kind, document)) in roll(&mut rng) {
            match rng.u8(..6) {
                0 if kind.is_some() => drop(files.remove(title)),
                0..=3 => drop(files.insert(title, (kind, document))),
                _ => {}
            }
        }
        let (before, printed) =
            (objects(&scope).await, Printed::against(&text(&base), &text(&files), &["-ojson"]).await);
        printed.assert(0, &[]);
        let planned = operators_part(&scope, changes_in(&printed.json()));
        planned_changes += planned.len();

        scope.cluster.apply(&text(&files)).await;
        for (title, (kind, _)) in base.iter().filter(|(title, _)| !files.contains_key(*title)) {
            let (api, key) = (
                scope.client.api_of::<DynamicObject>(kind.clone().unwrap()),
                scope.key(title.split_once(' ').unwrap().1),
            );
            api.delete(&api.get(&key).await.unwrap().unwrap()).await.unwrap();
            eventually(&format!("{title} to go"), || async { api.get(&key).await.unwrap().is_none().then_some(()) })
                .await;
        }
        let seen = Mutex::new(Changes::new());
        eventually(&format!("seed {seed}, step {step}: {planned:#?}"), || async {
            let done = operators_part(&scope, changes_between(&before, &objects(&scope).await));
            if std::mem::replace(&mut *seen.lock(), done.clone()) != done {
                eprintln!("done so far: {done:?}");
            }
            (done == planned).then_some(())?;
            // Every resource is in this plan, so it shows whatever the operator has yet to do.
            let rest = Printed::against("", &(text(&files) + &scope.expand(&follower())), &[]).await;
            rest.stdout.contains("Plan: 0 to create, 0 to update, 0 to remove.").then_some(())
        })
        .await;
        assert_eq!(
            operators_part(&scope, changes_between(&before, &objects(&scope).await)),
            planned,
            "seed {seed}, step {step}"
        );
    }
    planned_changes
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn operator_does_exactly_what_was_planned_for_random_changes() {
    for seed in 1..=2 {
        assert!(play(seed).await > STEPS, "seed {seed} changes too little to show anything");
    }
}
