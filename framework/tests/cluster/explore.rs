//! The explorer finds each of a few planted bugs, and explains it. Every one of these operators works when undisturbed.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube_core::CustomResourceExt;
use serde_json::Value;
use trimtab::{
    client::Patch,
    controller::Enqueue,
    informer::Event,
    prelude::*,
    testenv::{self, ClusterState, Explorer, Finding, explore},
};

use crate::fixtures::Widget;

const WRITES: &[Verb] = &[Verb::Get, Verb::Create, Verb::Patch, Verb::Delete];

fn widget() -> Value {
    json!({"apiVersion": "test.example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"size": "Small"}})
}

fn named<K: serde::Serialize + serde::de::DeserializeOwned>(key: &ObjectKey) -> Result<K, Error> {
    Ok(from_json(json!({"metadata": {"namespace": key.namespace(), "name": key.name()}}))?)
}

fn operator(controller: Built) -> Operator {
    let rules = Rules::new().allow::<ConfigMap>(WRITES).allow::<Secret>(WRITES).allow::<Widget>(WRITES);
    Operator::from([controller]).crd(Widget::crd()).allow(rules)
}

fn widgets() -> Controller {
    Controller::new("planted", Watch::<Widget>::new()).reads(Watch::<ConfigMap>::new()).reads(Watch::<Secret>::new())
}

async fn finding_of(explorer: Explorer) -> Finding {
    match explorer.sample(usize::MAX).await {
        Err(testenv::Error::Found(finding)) => *finding,
        other => panic!("expected a finding, got {other:?}"),
    }
}

#[tokio::test]
async fn clean_up_without_a_finalizer_is_found() {
    let reconcile = async |key: ObjectKey, ctx: Context| {
        match (ctx.get::<Widget>(&key)?, ctx.get::<ConfigMap>(&key)?) {
            (Some(_), None) => drop(ctx.api().create(&named::<ConfigMap>(&key)?).await?),
            (None, Some(left)) => ctx.api::<ConfigMap>().delete(&*left).await?,
            _ => {}
        }
        Ok(Action::done())
    };
    let explorer = explore(move || operator(widgets().reconcile(reconcile)));
    let finding = finding_of(explorer.apply("create", [widget()]).delete("delete", [widget()])).await;
    let report = "\
After the step \"delete\", the cluster differs from that of an undisturbed run.

The operator crashed just before `delete configmaps default/w`, and was restarted.

What happened:
  step \"create\"
    create configmaps default/w: 201
  step \"delete\"
    delete configmaps default/w: not sent <- the operator crashes

What differs:
  ConfigMap default/w should not exist

To replay it:
  TRIMTAB_EXPLORE='delete: crash before: delete configmaps default/w' cargo test";
    assert!(finding.to_string().starts_with(report), "{finding}");
}

#[tokio::test]
async fn second_write_that_is_skipped_after_a_crash_is_found() {
    let reconcile = async |key: ObjectKey, ctx: Context| {
        if ctx.get::<ConfigMap>(&key)?.is_none() {
            ctx.api().create(&named::<ConfigMap>(&key)?).await?;
            ctx.api().create(&named::<Secret>(&key)?).await?;
        }
        Ok(Action::done())
    };
    let finding =
        finding_of(explore(move || operator(widgets().reconcile(reconcile))).apply("create", [widget()])).await;
    assert_eq!(finding.schedule.as_deref(), Some("create: crash after: create configmaps default/w"), "{finding}");
    assert_eq!(finding.differences, ["Secret default/w is missing"]);
}

/// The end state is right, so only an invariant can tell.
#[tokio::test]
async fn password_that_is_generated_twice_is_found() {
    let reconcile = async |key: ObjectKey, ctx: Context| {
        if ctx.get::<Widget>(&key)?.is_some_and(|widget| widget.annotation("has-password").is_none()) {
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": key.name()}, "stringData": {"password": fastrand::u64(..).to_string()}});
            ctx.api::<Secret>().patch(&key, Patch::apply(secret)).await?;
            let done = json!({"metadata": {"annotations": {"has-password": "yes"}}});
            ctx.api::<Widget>().patch(&key, Patch::merge(done)).await?;
        }
        Ok(Action::done())
    };
    let password = |cluster: &ClusterState| cluster.object::<Secret>("default/w").map(|secret| secret.data);
    let explorer = explore(move || operator(widgets().reconcile(reconcile)))
        .apply("create", [widget()])
        .mask("Secret", "/data/password")
        .invariant("a password stays", move |before, after| {
            password(before).is_none() || password(before) == password(after)
        });
    let finding = finding_of(explorer).await;
    assert_eq!(finding.schedule.as_deref(), Some("create: crash after: patch secrets default/w"), "{finding}");
    assert_eq!(finding.problem, "`patch secrets default/w #2` broke the invariant \"a password stays\".");
}

/// This one needs no crash. It ignores a deletion that it did not see happen.
#[tokio::test]
async fn reconciler_that_acts_on_events_is_found() {
    let order = |event: &Event<Widget>, orders: &mut Enqueue<'_, String>| match event {
        Event::Added { .. } => orders.add(format!("create {}", event.key())),
        Event::Deleted { tombstone: false, .. } => orders.add(format!("delete {}", event.key())),
        _ => {}
    };
    let obey = async |order: String, ctx: Context<String>| {
        let (verb, key) = order.split_once(' ').map(|(verb, key)| (verb, ObjectKey::from(key))).ok_or("no order")?;
        match (verb, ctx.api::<ConfigMap>().get(&key).await?) {
            ("create", None) => drop(ctx.api().create(&named::<ConfigMap>(&key)?).await?),
            ("delete", Some(made)) => ctx.api::<ConfigMap>().delete(&made).await?,
            _ => {}
        }
        Ok(Action::done())
    };
    let controller = move || Controller::named("planted").on_event(Watch::<Widget>::new(), order).reconcile(obey);
    let explorer = explore(move || operator(controller())).apply("create", [widget()]).delete("delete", [widget()]);
    let finding = finding_of(explorer.skip("delete: crash")).await;
    assert_eq!(finding.schedule.as_deref(), Some("delete: relist: widgets"), "{finding}");
    assert_eq!(finding.differences, ["ConfigMap default/w should not exist"]);
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn operator_that_never_stops_writing_is_found_without_any_fault() {
    let reconcile = async |key: ObjectKey, ctx: Context| {
        let seen = json!({"metadata": {"annotations": {"seen": fastrand::u64(..).to_string()}}});
        ctx.api::<Widget>().patch(&key, Patch::merge(seen)).await?;
        Ok(Action::done())
    };
    let finding =
        finding_of(explore(move || operator(widgets().reconcile(reconcile))).apply("create", [widget()])).await;
    assert_eq!((finding.schedule, finding.problem.as_str()), (None, "The operator does not come to rest."));
}

/// Such an operator does equally little in every run.
#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn operator_whose_write_is_always_rejected_does_not_pass() {
    let reconcile = async |key: ObjectKey, ctx: Context| {
        ctx.api().create(&named::<ConfigMap>(&key)?).await?;
        Ok(Action::done())
    };
    let without_roles = move || Operator::from([widgets().reconcile(reconcile)]).crd(Widget::crd());
    let finding = finding_of(explore(without_roles).apply("create", [widget()])).await;
    assert!(finding.problem.contains("still failing: default/w of the controller planted"), "{finding}");
}
