//! Lesson 10: write loops. What happens when another program wants the opposite of what we want.
//!
//! `cargo run --example 10_write_loops`. It starts its own etcd and kube-apiserver.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use serde_json::{from_value, json};
use tokio_util::sync::CancellationToken;
use trimtab::{
    Object, ObjectKey, Scope,
    client::Patch,
    controller::{Action, Context, Controller, Error, Reconciler},
    informer::Watch,
    manager::Manager,
    store::Store,
    testenv::{TestEnv, eventually},
    write::Write,
};

/// How many writes the lesson waits for before it calls something a loop.
const LOOP: usize = 100;

#[derive(Default)]
struct Tally {
    writes: usize,
    complaint: Option<String>,
}

/// Keeps the label `team` of a ConfigMap at one value.
struct Labeller {
    config_maps: Store<ConfigMap>,
    team: &'static str,
    uses_write_side: bool,
    tally: Arc<Mutex<Tally>>,
}

impl Reconciler for Labeller {
    async fn reconcile(&self, key: ObjectKey, ctx: Context) -> Result<Action, Error> {
        let cached = self.config_maps.get(&key)?;
        let label = |team: Option<&str>| json!({"metadata": {"labels": {"team": team}}});

        if !self.uses_write_side {
            if cached.is_some_and(|config_map| config_map.label("team") != Some(self.team)) {
                ctx.api::<ConfigMap>().patch(&key, Patch::merge(label(Some(self.team)))).await?;
                self.tally.lock().writes += 1;
            }
            return Ok(Action::done());
        }

        // A plan returns the write that the object needs. `Write::patch` gives `None` if the two states are equal.
        let plan =
            |existing: Option<&ConfigMap>| Write::patch(&label(existing?.label("team")), &label(Some(self.team)));
        match ctx.converge(ctx.api(), &key, self.team).run(cached, plan).await {
            Ok(converged) => self.tally.lock().writes += usize::from(converged.wrote),
            Err(failure) => {
                // A real controller puts this into its resource's status.
                self.tally.lock().complaint = failure.is_reportable().then(|| failure.to_string());
                return Err(failure.into());
            }
        }
        Ok(Action::done())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("Lesson 10: write loops\n\nStarting a real API server.");
    println!("Our controller keeps the label team=data on a ConfigMap. Somebody else's keeps team=billing on it.");
    let env = TestEnv::start().await?;
    let client = env.client().await;
    let start = |name: &str, team, uses_write_side| {
        let mut manager = Manager::new(client.clone(), Default::default())?;
        let scope = Scope::namespace("default").fields(format!("metadata.name={name}"));
        let config_maps = manager.informer_for(Watch::<ConfigMap>::new().scope(scope))?;
        let (tally, stop) = (Arc::new(Mutex::new(Tally::default())), CancellationToken::new());
        let labeller = Labeller { config_maps: config_maps.store(), team, uses_write_side, tally: tally.clone() };
        manager.add(Controller::new(team, &config_maps).reconcile(labeller));
        tokio::spawn(manager.run(stop.clone()));
        Ok::<_, Box<dyn std::error::Error>>((tally, stop.drop_guard()))
    };
    for name in ["plain", "converged"] {
        let config_map: ConfigMap = from_value(json!({"metadata": {"namespace": "default", "name": name}}))?;
        client.api().create(&config_map).await?;
    }

    println!("\n1. Both follow the rule of lesson 1: compare, and write only what differs.");
    let began = tokio::time::Instant::now();
    let ((ours, we_run), (_, they_run)) = (start("plain", "data", false)?, start("plain", "billing", false)?);
    eventually("a loop", async || (ours.lock().writes >= LOOP).then_some(())).await;
    println!("     we made {LOOP} writes in {:.1?}, and it would never end", began.elapsed());
    println!("   Each write wakes the other controller, which undoes it. Every reconcile succeeds, so there is no");
    println!("   backoff and no alert. Meanwhile etcd grows, and every watcher of ConfigMaps gets every write.");
    drop((we_run, they_run));

    println!("\n2. The same again, but we write through `ctx.converge`. The other controller is unchanged.");
    let ((ours, _we_run), (theirs, _they_run)) =
        (start("converged", "data", true)?, start("converged", "billing", false)?);
    let complaint = eventually("a complaint", async || ours.lock().complaint.clone()).await;
    println!("     after {} writes that were undone, our reconcile fails:\n     {complaint}", ours.lock().writes);
    let before = theirs.lock().writes;
    tokio::time::sleep(Duration::from_secs(3)).await;
    let since = theirs.lock().writes - before;
    println!("     writes by the other controller in the next 3s: {since}");
    assert!(before + since < LOOP / 2);
    println!("   We now repair the label only once every 5s, which slows the other controller too. Our reconcile");
    println!("   keeps failing until the label has been left alone for a minute, so the status does not flap.");

    println!("\n`converge` also retries after a conflict, notices a webhook that changes what we sent, and backs");
    println!("off from a rejected write. docs/architecture.md explains this under \"The write side\".");
    println!("\nTry this: in step 2, change our `true` to `false`. No failure is reported, and the lesson times out.");
    println!("\nNext: cargo run --example 11_fairness");
    Ok(())
}
