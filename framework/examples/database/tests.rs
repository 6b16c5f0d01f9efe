use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Secret, policy::v1::PodDisruptionBudget};
use trimtab::{
    client::Patch,
    prelude::*,
    testenv::{ClusterState, UnitTest, eventually, explore},
};

use super::{
    api::Database,
    backups::Backups,
    controller::{controller, operator},
};
use crate::tests::strict::{assert_quiet, control_plane, ready};

const ORDERS: &str = "shop/orders";

fn orders(replicas: i32, settings: Option<&str>) -> Database {
    let spec = json!({"version": 18, "replicas": replicas, "storage": "1.5Gi", "settings": settings});
    from_json(json!({"metadata": {"namespace": "shop", "name": "orders"}, "spec": spec})).unwrap()
}

#[tokio::test]
async fn new_database_gets_its_finalizer_first_and_a_second_reconcile_writes_nothing() {
    let mut first = UnitTest::new().given(&orders(1, None)).reconcile(controller(Backups::new()), ORDERS).await;
    // These two are sent at once.
    first.writes[2..4].sort();
    let expected = [
        "patch Database shop/orders",
        "create Secret shop/orders-password",
        "create Service shop/orders",
        "create StatefulSet shop/orders",
        "status Database shop/orders",
    ];
    assert_eq!(first.writes, expected);
    assert_eq!(first.ready::<Database>(ORDERS).unwrap().reason, "Progressing");
    assert_eq!(first.then().reconcile(controller(Backups::new()), ORDERS).await.writes, [""; 0]);
}

#[tokio::test]
async fn rejected_stateful_set_fails_the_reconcile_and_shows_in_the_status() {
    let test = UnitTest::new().given(&orders(1, None)).failing("create StatefulSet shop/orders", 403, "over quota");
    let run = test.reconcile(controller(Backups::new()), ORDERS).await;
    assert!(run.result.is_err() && run.ready::<Database>(ORDERS).unwrap().message.contains("over quota"));
    assert_eq!(run.events, ["ReconcileFailed"]);
}

#[tokio::test]
async fn budget_goes_with_the_second_replica() {
    let first = UnitTest::new().given(&orders(2, None)).reconcile(controller(Backups::new()), ORDERS).await;
    let mut edited = first.object::<Database>(ORDERS).unwrap();
    edited.spec.replicas = 1;
    let second = first.then().given(&edited).reconcile(controller(Backups::new()), ORDERS).await;
    assert_eq!(second.writes, ["apply StatefulSet shop/orders", "delete PodDisruptionBudget shop/orders"]);
}

#[tokio::test]
async fn finalizer_stays_until_the_backup_service_has_cancelled_the_schedule() {
    let (backups, down) = (Backups::new(), Backups::new());
    down.schedules.lock().take();
    let first = UnitTest::new().given(&orders(1, None)).reconcile(controller(backups.clone()), ORDERS).await;
    let failed = first.then().deleting::<Database>(ORDERS).reconcile(controller(down), ORDERS).await;
    assert_eq!(failed.writes, ["status Database shop/orders"]);
    let cleaned = failed.then().reconcile(controller(backups), ORDERS).await;
    assert_eq!(cleaned.object::<Database>(ORDERS).unwrap().metadata.finalizers, Some(Vec::new()));
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn database_lives_its_whole_life_under_the_generated_roles() -> anyhow::Result<()> {
    let (env, backups, key) = (control_plane().await, Backups::new(), ObjectKey::from(ORDERS));
    let mut deployed = env.deploy("database-operator", operator(backups.clone())).await?;
    env.apply([json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})]).await?;
    let client = env.client().await;
    let (databases, sets) = (client.api::<Database>(), client.api::<StatefulSet>());
    let edit = async |spec| databases.patch(&key, Patch::merge(json!({"spec": spec}))).await;

    let db = orders(2, Some("tuning"));
    eventually("the webhook", async || databases.create(&db).await.ok()).await;
    ready::<Database>(&client, &key, "SettingsMissing").await;
    assert!(edit(json!({"version": 17})).await.unwrap_err().to_string().contains("cannot go below 18"));
    assert_eq!(edit(json!({"storage": "10GB"})).await.unwrap_err().code(), Some(422));

    let mut checksums = Vec::new();
    for zone in ["UTC", "CET"] {
        let metadata = json!({"namespace": "shop", "name": "tuning"});
        env.apply([json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"TZ": zone}})])
            .await?;
        let annotations = async || sets.get(&key).await.unwrap()?.spec?.template.metadata?.annotations;
        let new =
            eventually("a new template", async || annotations().await.filter(|now| !checksums.contains(now))).await;
        checksums.push(new);
    }
    ready::<Database>(&client, &key, "Progressing").await;
    assert!(client.api::<PodDisruptionBudget>().get(&key).await?.is_some());
    let password = async || client.api::<Secret>().get(&"shop/orders-password".into()).await.unwrap().unwrap().data;
    let first_password = password().await;

    let generation = sets.get(&key).await?.unwrap().generation();
    let status = json!({"observedGeneration": generation, "replicas": 2, "readyReplicas": 2, "updatedReplicas": 2});
    sets.patch_status(&key, Patch::merge(json!({"status": status}))).await?;
    ready::<Database>(&client, &key, "InSync").await;

    backups.schedules.lock().as_mut().unwrap().insert(key.clone(), Some("monday".into()));
    backups.finished.send(key.clone())?;
    eventually("the backup", async || databases.get(&key).await.unwrap()?.status?.last_backup).await;
    assert_quiet(&mut deployed, operator(backups.clone())).await;

    edit(json!({"replicas": 1})).await?;
    let budgets = client.api::<PodDisruptionBudget>();
    eventually("no budget", async || budgets.get(&key).await.unwrap().is_none().then_some(())).await;
    assert_eq!(password().await, first_password);

    let schedules = backups.schedules.lock().take();
    databases.delete(&databases.get(&key).await?.unwrap()).await?;
    assert!(ready::<Database>(&client, &key, "CleanupFailed").await.message.contains("does not answer"));
    *backups.schedules.lock() = schedules;
    eventually("the deletion", async || databases.get(&key).await.unwrap().is_none().then_some(())).await;
    assert!(backups.schedules.lock().as_ref().unwrap().is_empty());
    assert_eq!(deployed.forbidden(), []);
    Ok(())
}

#[tokio::test]
async fn database_survives_any_fault_and_keeps_its_password() -> anyhow::Result<()> {
    let backups = Backups::new();
    let (reading, resetting) = (backups.schedules.clone(), backups.schedules.clone());
    let scheduled = move || json!(Vec::from_iter(reading.lock().iter().flatten().map(|(key, _)| key.to_string())));
    let password = |cluster: &ClusterState| cluster.object::<Secret>("shop/orders-password").map(|secret| secret.data);
    explore(move || operator(backups.clone()))
        .given([json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})])
        .apply("create", [json!(orders(2, None))])
        .apply("scale down", [json!(orders(1, None))])
        .delete("delete", [json!(orders(1, None))])
        .outside(scheduled, move || *resetting.lock() = Some(Default::default()))
        .mask("Secret", "/data/POSTGRES_PASSWORD")
        .invariant("the password stays", move |before, after| {
            password(before).is_none() || password(before) == password(after)
        })
        .await?;
    Ok(())
}
