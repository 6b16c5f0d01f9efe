//! The server accepts what the recorder sends.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use k8s_openapi::api::events::v1;
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tokio_util::sync::CancellationToken;
use trimtab::client::Client;
use trimtab::events::{self, Event, Recorder, Reference};
use trimtab::testenv::eventually;
use trimtab::{Kind, Object, Scope};

use crate::shared;

const CONTROLLER: &str = "example.com/recorder";

fn metadata(namespace: Option<&str>, name: &str) -> ObjectMeta {
    ObjectMeta { namespace: namespace.map(Into::into), name: Some(name.into()), ..ObjectMeta::default() }
}

async fn connect() -> Client {
    Client::from_config(shared().await.config()).await.unwrap()
}

/// Makes a namespace with one ConfigMap in it.
async fn config_map(client: &Client, namespace: &str, name: &str) -> ConfigMap {
    client.api().create(&Namespace { metadata: metadata(None, namespace), ..Namespace::default() }).await.unwrap();
    client.api().create(&ConfigMap { metadata: metadata(Some(namespace), name), ..ConfigMap::default() }).await.unwrap()
}

/// Finds the events about `object` by its UID, as `kubectl describe` does.
async fn events_about(client: &Client, object: &impl Object) -> Vec<v1::Event> {
    let scope = Scope::all().fields(format!("regarding.uid={}", object.uid()));
    let entries = client.api::<v1::Event>().list(&scope).await.unwrap();
    entries.iter().map(|entry| v1::Event::clone(entry.object().unwrap())).collect()
}

/// Waits until the only event about `object` has this count.
async fn event_with_count(client: &Client, object: &impl Object, count: i32) -> v1::Event {
    eventually("the event", || async {
        let [event] = <[v1::Event; 1]>::try_from(events_about(client, object).await).ok()?;
        (event.series.as_ref().map_or(1, |series| series.count) == count).then_some(event)
    })
    .await
}

/// The sink ends with the test's runtime.
fn start(client: &Client) -> Recorder {
    let (events, sink) = events::channel(client.clone());
    tokio::spawn(sink.run(CancellationToken::new()));
    events.recorder(CONTROLLER)
}

#[tokio::test]
async fn event_arrives_with_all_its_fields() {
    let client = connect().await;
    let source = config_map(&client, "events-fields", "source").await;
    let copy = config_map(&client, "events-fields-copy", "copy").await;
    let recorder = start(&client);

    let related = Reference::of(&Kind::new("", "v1", "ConfigMap", "configmaps"), &copy);
    recorder.record(Event::warning(Reference::to(&source), "Conflict", "Copy", "The name is taken").related(related));

    let event = event_with_count(&client, &source, 1).await;
    assert_eq!(event.namespace(), Some("events-fields"));
    let texts = [event.type_, event.reason, event.action, event.note, event.reporting_controller].map(Option::unwrap);
    assert_eq!(texts, ["Warning", "Conflict", "Copy", "The name is taken", CONTROLLER]);
    let regarding = event.regarding.unwrap();
    let texts = [regarding.api_version, regarding.kind, regarding.name].map(Option::unwrap);
    assert_eq!(texts, ["v1", "ConfigMap", "source"]);
    assert_eq!(event.related.unwrap().uid, copy.metadata.uid);
}

#[tokio::test]
async fn repeat_updates_the_first_event() {
    let client = connect().await;
    let object = config_map(&client, "events-repeat", "a").await;
    let recorder = start(&client);

    recorder.normal(&object, "Copied", "Copy", "first");
    let first = event_with_count(&client, &object, 1).await;
    recorder.normal(&object, "Copied", "Copy", "second");
    let second = event_with_count(&client, &object, 2).await;
    assert_eq!((second.uid(), second.note.as_deref()), (first.uid(), Some("first")));
}

#[tokio::test]
async fn repeat_of_an_event_that_expired_makes_it_anew() {
    let client = connect().await;
    let object = config_map(&client, "events-expired", "a").await;
    let recorder = start(&client);

    recorder.normal(&object, "Copied", "Copy", "");
    let first = event_with_count(&client, &object, 1).await;
    client.api::<v1::Event>().delete(&first).await.unwrap();
    recorder.normal(&object, "Copied", "Copy", "");
    assert_ne!(event_with_count(&client, &object, 2).await.uid(), first.uid());
}

#[tokio::test]
async fn longest_name_and_overlong_texts_are_accepted() {
    let client = connect().await;
    // The event's name has room for 236 characters of this one, which end in the hyphen.
    let name = format!("{}-{}", "a".repeat(235), "b".repeat(17));
    let object = config_map(&client, "events-long", &name).await;
    let recorder = start(&client);

    recorder.normal(&object, &"R".repeat(500), &"A".repeat(500), "é".repeat(5000));
    assert_eq!(event_with_count(&client, &object, 1).await.note.unwrap(), "é".repeat(510) + "...");
}

#[tokio::test]
async fn cluster_scoped_object_with_an_odd_name_gets_its_event() {
    let client = connect().await;
    let role = ClusterRole { metadata: metadata(None, "events:Odd name_é."), ..ClusterRole::default() };
    let role = client.api().create(&role).await.unwrap();
    let recorder = start(&client);

    recorder.normal(&role, "Checked", "Check", "");
    assert_eq!(event_with_count(&client, &role, 1).await.namespace(), Some("default"));
}

#[tokio::test]
async fn refused_events_hold_up_no_other() {
    let client = connect().await;
    let doomed = config_map(&client, "events-terminating", "a").await;
    let object = config_map(&client, "events-refused", "a").await;
    let namespaces = client.api::<Namespace>();
    namespaces.delete(&namespaces.get(&"events-terminating".into()).await.unwrap().unwrap()).await.unwrap();
    let recorder = start(&client);

    recorder.normal(&doomed, "Copied", "Copy", "");
    recorder.normal(&object, "", "", "The server wants a reason and an action");
    recorder.normal(&object, "Copied", "Copy", "");
    assert_eq!(event_with_count(&client, &object, 1).await.reason.unwrap(), "Copied");
}

#[tokio::test]
async fn event_recorded_in_an_outage_arrives_afterwards() {
    let client = connect().await;
    let object = config_map(&client, "events-outage", "a").await;
    let proxy = shared().await.proxy().unwrap();
    let cut_off = Client::from_config(proxy.config()).await.unwrap();
    let recorder = start(&cut_off);

    proxy.cut();
    recorder.normal(&object, "Copied", "Copy", "");
    // The sink's attempt fails while these do.
    for _ in 0..3 {
        assert!(cut_off.api::<ConfigMap>().get(&object.key()).await.unwrap_err().is_transport());
    }
    proxy.resume();
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(11)).await;
    tokio::time::resume();
    event_with_count(&client, &object, 1).await;
}
