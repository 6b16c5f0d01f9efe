//! What keeps a leader leading, and where its Lease is.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use trimtab::{
    ObjectKey,
    controller::{Action, Context, Controller},
    leader,
    manager::{Manager, Settings},
    testenv::eventually,
};

use crate::{fixtures::*, shared};

#[tokio::test]
async fn lease_is_renewed_and_probes_answer_while_a_reconciler_blocks_the_only_thread() {
    let (env, client) = (shared().await, client_in("busy").await);
    create_config_map(&client, "busy", "one").await;
    let mut election = leader::Settings::new("busy");
    (election.namespace, election.retry_period) = (Some("busy".into()), Duration::from_millis(100));
    let mut settings = Settings::default();
    (settings.leader_election, settings.probe_address) = (Some(election), Some(([127, 0, 0, 1], 0).into()));
    let (mut manager, log) = (Manager::new(client, settings).unwrap(), Log::default());
    let (maps, probes, answers) = (informer::<ConfigMap>(&manager, "busy"), manager.probe_address(), Arc::clone(&log));
    manager.add(Controller::new("busy", &maps).reconcile(move |_: ObjectKey, _: Context| {
        let requests = || env.requests().into_iter();
        let renewals = || requests().filter(|request| request.resource == "leases" && request.name == "busy").count();
        let (before, deadline) = (renewals(), Instant::now() + Duration::from_secs(60));
        while renewals() < before + 3 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(50));
        }
        let (mut stream, mut reply) = (TcpStream::connect(probes.unwrap()).unwrap(), String::new());
        stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        let _ = stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut reply));
        answers.lock().push(format!("renewed: {}, ready: {}", renewals() >= before + 3, reply.ends_with("ok")));
        async { Ok(Action::done()) }
    }));
    let running = Running::start(manager);
    until("the reconcile", || !log.lock().is_empty()).await;
    assert_eq!(*log.lock(), ["renewed: true, ready: true"]);
    running.stop().await;
}

#[tokio::test]
async fn lease_is_in_the_install_namespace_if_that_exists_and_else_in_the_contexts() {
    let client = client_in("installed").await;
    for (installed, expected) in [("installed", "installed/here"), ("not-installed", "default/here")] {
        let (mut election, mut settings) = (leader::Settings::new("here"), Settings::default());
        election.install_namespace = Some(installed.into());
        settings.leader_election = Some(election);
        let running = Running::start(Manager::new(client.clone(), settings).unwrap());
        eventually(expected, async || client.api::<Lease>().get(&expected.into()).await.unwrap()).await;
        running.stop().await;
    }
}

#[tokio::test]
async fn process_that_began_before_the_install_gives_way_to_the_installed_one() {
    let (client, mut election) = (shared().await.client().await, leader::Settings::new("early"));
    (election.install_namespace, election.retry_period) = (Some("late".into()), Duration::from_millis(100));
    let manager = |identity: &str| {
        let (mut election, mut settings) = (election.clone(), Settings::default());
        election.identity = identity.into();
        settings.leader_election = Some(election);
        Manager::new(client.clone(), settings).unwrap()
    };
    let local = tokio::spawn(manager("local").run(Default::default()));
    eventually("its Lease", async || client.api::<Lease>().get(&"default/early".into()).await.unwrap()).await;

    client_in("late").await;
    let installed = Running::start(manager("installed"));
    until("the first to stop", || local.is_finished()).await;
    assert!(format!("{:?}", local.await.unwrap()).contains(r#"TakenOver("installed")"#));
    installed.stop().await;
}
