//! The faults of one run: each kind at least once, in an order and at moments that the seed picks.

use std::time::Duration;

use fastrand::Rng;
use k8s_openapi::api::coordination::v1::Lease;
use rustix::process::Signal;
use tokio::time::sleep;
use trimtab::testenv::eventually;

use super::network::Weather;
use super::replicas::LEASE;
use super::scene::Scene;
use super::users::Users;

/// What the log must show afterwards, or the run has proved less than it claims.
pub(super) const FAULTS: [&str; 14] = [
    "SIGKILL",
    "SIGSTOP",
    "restart",
    "deleted Lease",
    "404",
    "410",
    "429",
    "5xx",
    "cut",
    "stall",
    "lag",
    "lost reply",
    "damage",
    "OCI fault",
];
const USUAL_ODDS: f64 = 0.015;

async fn pause(rng: &mut Rng, millis: std::ops::Range<u64>) {
    sleep(Duration::from_millis(rng.u64(millis))).await;
}

pub(super) async fn blow(scene: &Scene<'_>, users: &mut Users<'_>, rng: &mut Rng) {
    let set = |weather: Weather| {
        for network in &scene.replicas.networks {
            *network.weather.lock() = weather;
            network.proxy.resume();
        }
    };
    set(Weather { odds: USUAL_ODDS, ..Weather::default() });
    tokio::select! {
        () = processes(scene, rng.fork()) => {}
        () = networks(scene, rng.fork()) => {}
        () = people(scene, users, rng.fork()) => {}
    }
    set(Weather::default());
    scene.sets.iter().for_each(|(_, balancer)| balancer.answer_normally());
}

/// Ends the storm, once every kind of fault has struck.
async fn processes(scene: &Scene<'_>, mut rng: Rng) {
    let mut faults = ["SIGKILL", "SIGSTOP", "restart", "deleted Lease"];
    rng.shuffle(&mut faults);
    for fault in faults {
        // The successor's cache of one kind is then behind what its predecessor acted on.
        let standby = &scene.replicas.networks[1 - scene.replicas.leader().await].interceptor;
        let kind = rng.choice(["packages", "nodeconfigs", "namespaceconfigs", "nodes", "endpointslices", "configmaps"]);
        scene.log.note("lag", format_args!("the standby's watch of {kind:?}"));
        kind.into_iter().for_each(|kind| standby.pause_watches(kind));
        pause(&mut rng, 1500..3000).await;
        let leader = scene.replicas.leader().await;
        scene.log.note(fault, format_args!("while replica {leader} leads"));
        match fault {
            "SIGKILL" => scene.replicas.signal(leader, Signal::KILL),
            "SIGSTOP" => {
                scene.replicas.signal(leader, Signal::STOP);
                // Sometimes it wakes in time, and mostly after its successor has begun.
                sleep(LEASE.mul_f64(0.5 + 1.5 * rng.f64())).await;
                scene.replicas.signal(leader, Signal::CONT);
            }
            "deleted Lease" => {
                let leases = scene.cluster.client().await.api::<Lease>();
                let lease =
                    eventually("the Lease", async || leases.get(&"trimtab-system/trimtab".into()).await.ok()?).await;
                leases.delete(&lease).await.unwrap();
            }
            _ => scene.cluster.restart_api_server().await.unwrap(),
        }
        pause(&mut rng, 400..600).await;
        scene.replicas.leader().await;
        pause(&mut rng, 500..1000).await;
        standby.resume_watches();
    }
    pause(&mut rng, 1000..2000).await;
    while !FAULTS.iter().all(|fault| scene.log.counts().contains_key(fault)) {
        pause(&mut rng, 100..200).await;
    }
}

async fn networks(scene: &Scene<'_>, mut rng: Rng) {
    let mut faults = ["cut", "stall", "expiry", "overload", "no route"];
    loop {
        rng.shuffle(&mut faults);
        for fault in faults {
            let place = rng.usize(..2);
            let network = &scene.replicas.networks[place];
            scene.log.note(fault, format_args!("replica {place}"));
            match fault {
                "stall" => network.proxy.stall(),
                "expiry" => network.weather.lock().expired = true,
                "no route" => network.weather.lock().no_route = true,
                "overload" => network.weather.lock().odds = 0.12,
                _ => {}
            }
            // Half of the time the open watches outlast a lost route, as when a gateway only reloads.
            if matches!(fault, "cut" | "expiry") || (fault == "no route" && rng.bool()) {
                network.cut();
            }
            pause(&mut rng, 500..2500).await;
            *network.weather.lock() = Weather { odds: USUAL_ODDS, ..Weather::default() };
            // Half of the stalls end in a cut, which loses what was held back.
            if fault == "stall" && rng.bool() {
                network.cut()
            } else {
                network.proxy.resume()
            }
            pause(&mut rng, 200..1000).await;
        }
    }
}

async fn people(scene: &Scene<'_>, users: &mut Users<'_>, mut rng: Rng) {
    loop {
        match rng.u8(..20) {
            0 | 1 => {
                let set = rng.choice(&scene.sets).unwrap();
                users.upset_oci(&mut rng, set);
            }
            2..8 => users.damage(&mut rng).await,
            _ => (0..rng.u8(1..4)).for_each(|_| users.edit(&mut rng)),
        }
        users.catch_up().await;
        pause(&mut rng, 0..200).await;
    }
}
