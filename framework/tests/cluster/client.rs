//! Writes and finalizers, with the guards that keep them from undoing another's work.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use trimtab::{
    Object,
    client::{Error, Patch},
    finalizer::Finalizer,
};

use crate::fixtures::*;

const OURS: Finalizer = Finalizer::new("example.com/ours");
const THEIRS: Finalizer = Finalizer::new("example.com/theirs");

#[tokio::test]
async fn delete_spares_a_newer_object_of_the_same_name() {
    let client = client_in("delete").await;
    let api = client.api::<ConfigMap>();
    let old = create_config_map(&client, "delete", "one").await;
    api.delete(&old).await.unwrap();
    api.delete(&old).await.expect("an object that is gone counts as deleted");

    let new = create_config_map(&client, "delete", "one").await;
    assert!(api.create(&config_map("delete", "one")).await.unwrap_err().is_already_exists());
    assert!(api.delete(&old).await.unwrap_err().is_conflict());
    let changed = set_value(&client, "delete/one", "second").await;
    assert!(api.delete_unchanged(&new).await.unwrap_err().is_conflict());
    api.delete_unchanged(&changed).await.unwrap();
    assert_eq!(api.get(&new.key()).await.unwrap(), None);
}

#[tokio::test]
async fn modify_starts_over_from_a_fresh_read_after_a_conflict() {
    let client = client_in("modify").await;
    let api = client.api::<ConfigMap>();
    let stale = create_config_map(&client, "modify", "one").await;
    set_value(&client, "modify/one", "theirs").await;
    assert!(api.update(&stale).await.unwrap_err().is_conflict());

    let add = |map: &mut ConfigMap| map.data.get_or_insert_default().insert("extra".into(), "ours".into()).is_none();
    let stored = api.modify(stale, add).await.unwrap().unwrap();
    assert_eq!(json!(stored.data), json!({"value": "theirs", "extra": "ours"}));
}

#[tokio::test]
async fn status_is_replaced_whole_and_only_if_it_differs() {
    let client = client_in("status").await;
    let api = client.api::<Widget>();
    let created = create_widget(&client, "status", "one").await;
    let noted = WidgetStatus { note: Some("first".into()) };
    let written = api.set_status(&created, None, &noted).await.unwrap().unwrap();
    assert!(api.set_status(&written, written.status.as_ref(), &noted).await.unwrap().is_none());
    assert!(api.set_status(&created, None, &WidgetStatus::default()).await.unwrap_err().is_conflict());

    let cleared = api.set_status(&written, Some(&noted), &WidgetStatus::default()).await.unwrap().unwrap();
    assert_eq!((cleared.generation(), cleared.status), (1, Some(WidgetStatus::default())));
}

#[tokio::test]
async fn apply_creates_and_takes_over_fields() {
    let client = client_in("apply").await;
    let apply = async |value: &str| {
        let metadata = json!({"name": "one"});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": value}});
        client.api::<ConfigMap>().patch(&"apply/one".into(), Patch::apply(object)).await.unwrap().data.unwrap()
    };
    assert_eq!(apply("first").await["value"], "first");
    set_value(&client, "apply/one", "theirs").await;
    assert_eq!(apply("second").await["value"], "second");
}

#[tokio::test]
async fn name_never_leads_to_another_path() {
    let client = client_in("paths").await;
    create_config_map(&client, "paths", "one").await;
    let api = client.api::<ConfigMap>();
    for key in ["paths/", "paths/..", "paths/one/status", "../one", "paths/%6fne", "one"] {
        assert!(matches!(api.get(&key.into()).await, Err(Error::Request(_))), "{key}");
    }
    for key in ["paths/one?watch=true", "paths/one#top"] {
        assert_eq!(api.get(&key.into()).await.unwrap(), None, "{key}");
    }
}

#[tokio::test]
async fn finalizer_written_from_a_stale_read_keeps_anothers_and_is_never_doubled() {
    let client = client_in("finalizer").await;
    let api = client.api::<ConfigMap>();
    let stale = Arc::new(create_config_map(&client, "finalizer", "one").await);
    THEIRS.add(&api, Arc::clone(&stale)).await.unwrap();
    OURS.add(&api, Arc::clone(&stale)).await.unwrap();
    let both = OURS.add(&api, stale).await.unwrap().unwrap();
    assert_eq!(json!(both.metadata.finalizers), json!([THEIRS.name(), OURS.name()]));

    api.delete(&*both).await.unwrap();
    OURS.remove(&api, Arc::clone(&both)).await.unwrap();
    let deleting = Arc::new(api.get(&both.key()).await.unwrap().unwrap());
    assert_eq!(json!(deleting.metadata.finalizers), json!([THEIRS.name()]));
    assert_eq!(OURS.add(&api, Arc::clone(&deleting)).await.unwrap(), None, "never added to a deleting object");

    THEIRS.remove(&api, Arc::clone(&deleting)).await.unwrap();
    THEIRS.remove(&api, deleting).await.expect("an object that is gone needs no more");
    assert_eq!(api.get(&both.key()).await.unwrap(), None);
}

#[tokio::test]
async fn finalizer_of_a_newer_object_of_the_same_name_stays() {
    let client = client_in("finalizer-uid").await;
    let api = client.api::<ConfigMap>();
    let create = async || {
        let created = create_config_map(&client, "finalizer-uid", "one").await;
        OURS.add(&api, Arc::new(created)).await.unwrap().unwrap()
    };
    let old = create().await;
    OURS.remove(&api, Arc::clone(&old)).await.unwrap();
    api.delete(&*old).await.unwrap();
    let new = create().await;

    OURS.remove(&api, old).await.unwrap();
    assert!(OURS.is_on(&api.get(&new.key()).await.unwrap().unwrap()));
}

#[tokio::test]
async fn update_of_a_subresource_changes_only_that_and_only_from_the_current_version() {
    let client = client_in("subresource").await;
    let api = client.api::<Widget>();
    let mut widget = create_widget(&client, "subresource", "one").await;
    (widget.spec.size, widget.status) = (Size::Large, Some(WidgetStatus { note: Some("first".into()) }));
    let stored = api.update_subresource(&widget, "status").await.unwrap();
    assert_eq!((stored.spec.size, &stored.status), (Size::Small, &widget.status));
    assert!(api.update_subresource(&widget, "status").await.unwrap_err().is_conflict());

    for elsewhere in ["", "../two", "status?dryRun=All"] {
        assert!(matches!(api.update_subresource(&stored, elsewhere).await, Err(Error::Request(_))));
        assert!(matches!(api.create_subresource(&stored.key(), elsewhere, &stored).await, Err(Error::Request(_))));
    }
}
