//! Webhooks, called by a real API server.

use std::{
    collections::BTreeSet,
    net::SocketAddr,
    sync::{Arc, mpsc},
    time::Duration,
};

use k8s_openapi::api::{admissionregistration::v1::ValidatingWebhookConfiguration, core::v1::Secret};
use kube_core::CustomResourceExt;
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinHandle,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::sync::CancellationToken;
use trimtab::{
    client::{Api, Client, Patch},
    manager::Manager,
    prelude::*,
    testenv::{Port, eventually},
    webhook::Install,
};

use crate::shared;

/// A kind for each test, so that no webhook sees another test's objects.
macro_rules! kind {
    ($module:ident, $group:literal, $version:literal, $field:ident) => {
        mod $module {
            use trimtab::status::Status;

            #[derive(
                Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema, kube_derive::CustomResource,
            )]
            #[kube(group = $group, version = $version, kind = "Thing", namespaced, status = "Status")]
            #[kube(crates(kube_core = "::kube_core"))]
            pub(super) struct ThingSpec {
                pub(super) $field: Option<u32>,
            }
        }
    };
}
kind!(judged, "judged.example.com", "v1", size);
kind!(rotated, "rotated.example.com", "v1", size);
kind!(drained, "drained.example.com", "v1", size);
kind!(v1, "converted.example.com", "v1", minutes);
kind!(v2, "converted.example.com", "v2", seconds);

fn thing<K: Typed + serde::Serialize>(name: &str, spec: Value) -> K {
    from_json(json!({"metadata": {"namespace": "default", "name": name, "labels": {"kept": "yes"}}, "spec": spec}))
        .unwrap()
}

/// Waits until the API server calls the webhook, which denies the size 0.
async fn until_denied<K: Typed + serde::Serialize>(api: &Api<K>) {
    let denied = thing("probe", json!({"size": 0}));
    eventually("a denial", async || api.dry_run_create(&denied).await.err().filter(|error| error.code() == Some(403)))
        .await;
}

fn not_zero(size: Option<u32>) -> Result<(), String> {
    if size == Some(0) { Err("the size is zero".into()) } else { Ok(()) }
}

#[tokio::test]
async fn object_is_defaulted_and_then_validated_and_a_panic_denies_it() {
    use judged::Thing;
    let webhooks = Webhooks::new()
        .defaulting(|thing: &mut Thing| _ = thing.spec.size.get_or_insert(5))
        .validating(|thing: &Thing, _| not_zero(thing.spec.size))
        .validating(|thing: &Thing, old| {
            assert_ne!(thing.spec.size, Some(13));
            if old.is_some_and(|old| old.spec.size > thing.spec.size) { Err("it cannot shrink".into()) } else { Ok(()) }
        });
    let env = shared().await;
    let deployed = env.deploy("judge", Operator::new().crd(Thing::crd()).webhooks(webhooks)).await.unwrap();
    let api = env.client().await.api::<Thing>();
    until_denied(&api).await;

    assert_eq!(api.create(&thing("a", json!({}))).await.unwrap().spec.size, Some(5));
    let resize = async |size: u32| api.patch(&"default/a".into(), Patch::merge(json!({"spec": {"size": size}}))).await;
    assert!(resize(4).await.unwrap_err().to_string().contains("denied the request: it cannot shrink"));
    assert!(resize(13).await.unwrap_err().to_string().contains("the webhook panicked"));
    resize(6).await.unwrap();
    assert_eq!(deployed.forbidden(), []);
}

#[tokio::test]
async fn conversion_keeps_the_metadata_and_serves_the_operators_own_cache_at_its_start() {
    let operator = || {
        let up = |old: v1::Thing| {
            Ok(v2::Thing::new("", v2::ThingSpec { seconds: old.spec.minutes.map(|minutes| minutes * 60) }))
        };
        let down = |new: v2::Thing| match new.spec.seconds {
            Some(seconds) if seconds % 60 != 0 => Err("that is no whole minute".into()),
            seconds => Ok(v1::Thing::new("", v1::ThingSpec { minutes: seconds.map(|seconds| seconds / 60) })),
        };
        let reader = Controller::new("reader", Watch::<v1::Thing>::new());
        let reader = reader.reconcile(|_: ObjectKey, _: Context| async { Ok(Action::done()) });
        Operator::from([reader]).webhooks(Webhooks::new().converting(up, down))
    };
    let env = shared().await;
    let mut deployed = env.deploy("convert", operator()).await.unwrap();
    let (client, key) = (env.client().await, ObjectKey::from("default/a"));
    let old: v1::Thing = thing("a", json!({"minutes": 2}));
    eventually("the conversion", async || client.api().create(&old).await.ok()).await;
    let stored = client.api::<v2::Thing>().get(&key).await.unwrap().unwrap();
    assert_eq!((stored.spec.seconds, stored.label("kept")), (Some(120), Some("yes")));

    // This returns once the cache of v1 has synced, which takes a conversion.
    deployed.restart(operator()).await.unwrap();
    client.api::<v2::Thing>().patch(&key, Patch::merge(json!({"spec": {"seconds": 1}}))).await.unwrap();
    assert!(client.api::<v1::Thing>().get(&key).await.unwrap_err().to_string().contains("no whole minute"));
    client.api::<v2::Thing>().delete(&stored).await.unwrap();
}

fn replica(
    client: &Client,
    webhooks: Webhooks,
    name: &str,
    port: &Port,
) -> (CancellationToken, JoinHandle<Result<(), manager::Error>>) {
    let (mut manager, stop) = (Manager::new(client.clone(), Default::default()).unwrap(), CancellationToken::new());
    manager.add_webhooks(webhooks, Install::new(name, "default"), port.address()).unwrap();
    (stop.clone(), tokio::spawn(manager.run(stop)))
}

async fn connect(address: SocketAddr, bundle: &[u8]) -> std::io::Result<TlsStream<TcpStream>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).flatten());
    #[allow(deprecated)]
    let config = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
    TlsConnector::from(Arc::new(config))
        .connect("localhost".try_into().unwrap(), TcpStream::connect(address).await?)
        .await
}

#[tokio::test]
#[ignore = "slow; .ci/run runs it"]
async fn rotation_under_load_drops_no_request_on_either_replica() {
    use rotated::Thing;
    let webhooks = || {
        Webhooks::new()
            .validating(|thing: &Thing, _| not_zero(thing.spec.size))
            .certificate_lifetime(Duration::from_secs(45))
    };
    let (env, ports) = (shared().await, [(); 2].map(|()| Port::reserve().unwrap()));
    let client = env.client().await;
    env.install_crds([Thing::crd()]).await.unwrap();
    // The API server calls both replicas for each request.
    let mut configurations = ports.each_ref().map(|port| {
        webhooks()
            .manifests(&Install::new("rotate", "default").url(Some(format!("https://{}", port.address()))))
            .remove(0)
    });
    let mut second = configurations[1]["webhooks"][0].take();
    second["name"] = "second.rotated.example.com".into();
    configurations[0]["webhooks"].as_array_mut().unwrap().push(second);
    env.apply([configurations[0].take()]).await.unwrap();
    let _replicas = ports.each_ref().map(|port| replica(&client, webhooks(), "rotate", port).0.drop_guard());

    let (api, allowed) = (client.api::<Thing>(), thing("load", json!({"size": 1})));
    until_denied(&api).await;
    eventually("both replicas", async || api.dry_run_create(&allowed).await.ok()).await;
    let bundle = async || {
        let configuration =
            client.api::<ValidatingWebhookConfiguration>().get(&"rotate".into()).await.unwrap().unwrap();
        configuration.webhooks.unwrap().remove(0).client_config.ca_bundle.unwrap().0
    };
    let first = CertificateDer::from_pem_slice(&bundle().await).unwrap();

    // The API server keeps its connections, so new ones are made here, with the bundle that it has.
    let served = Mutex::new(BTreeSet::new());
    eventually("the end of the first certificate", async || {
        let requests = futures_util::future::join_all([(); 4].map(|()| api.dry_run_create(&allowed))).await;
        requests.into_iter().for_each(Result::unwrap);
        let bundle = bundle().await;
        for port in &ports {
            let stream = connect(port.address(), &bundle).await.unwrap();
            served.lock().insert(stream.get_ref().1.peer_certificates().unwrap()[0].to_vec());
        }
        CertificateDer::pem_slice_iter(&bundle).all(|certificate| certificate.unwrap() != first).then_some(())
    })
    .await;
    api.dry_run_create(&allowed).await.unwrap();
    assert!(served.lock().len() >= 2);
    assert!(client.api::<Secret>().get(&"default/rotate-webhook-tls".into()).await.unwrap().is_some());
}

#[tokio::test]
async fn files_are_read_again_bad_reviews_are_refused_and_shutdown_drains() {
    use drained::Thing;
    let folder = tempfile::tempdir().unwrap();
    let renew = || {
        let rcgen::CertifiedKey { cert, signing_key } =
            rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        std::fs::write(folder.path().join("tls.key"), signing_key.serialize_pem()).unwrap();
        std::fs::write(folder.path().join("tls.crt"), cert.pem()).unwrap();
        cert.pem().into_bytes()
    };
    let ((release, released), (begin, mut begun)) = (mpsc::channel::<()>(), tokio::sync::mpsc::unbounded_channel());
    let released = Mutex::new(released);
    let webhooks = Webhooks::new().certificate_files(folder.path()).validating(move |_: &Thing, _| {
        begin.send(()).unwrap();
        released.lock().recv().map_err(|error| error.to_string())
    });
    let (port, client) = (Port::reserve().unwrap(), shared().await.client().await);
    let (stop, running) = replica(&client, webhooks, "drain", &port);
    let mut bundle = Vec::new();
    for _ in 0..2 {
        bundle = renew();
        eventually("the new certificate", async || connect(port.address(), &bundle).await.ok()).await;
    }
    let post = async |body: String| {
        let (mut from, mut to) = tokio::io::split(connect(port.address(), &bundle).await.unwrap());
        let head = "POST /validate/things.drained.example.com HTTP/1.1\r\nHost: localhost\r\nConnection: close";
        let (request, mut reply) = (format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()), Vec::new());
        let _ = tokio::join!(
            async { to.write_all(request.as_bytes()).await.and(to.flush().await) },
            from.read_to_end(&mut reply)
        );
        String::from_utf8(reply).unwrap()
    };
    for (body, message) in [
        ("{".to_owned(), "is not JSON"),
        ("[]".into(), "has no request with a uid"),
        (json!({"request": {"uid": "1", "object": 5}}).to_string(), "holds no drained.example.com/v1 Thing"),
        (" ".repeat((7 << 20) + 1), "larger than 7 MiB"),
    ] {
        let reply = post(body).await;
        assert!(reply.contains(message) && reply.contains(r#""allowed":false"#), "{reply}");
    }

    let review = json!({"request": {"uid": "1", "object": thing::<Thing>("a", json!({}))}});
    let stopping = async {
        begun.recv().await;
        stop.cancel();
        eventually("the port to close", async || TcpStream::connect(port.address()).await.err()).await;
        release.send(()).unwrap();
    };
    let (reply, ()) = tokio::join!(post(review.to_string()), stopping);
    assert!(reply.contains(r#""allowed":true"#), "{reply}");
    running.await.unwrap().unwrap();
}
