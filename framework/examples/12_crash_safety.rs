//! Lesson 12: crash safety. A controller that passes every test can still be wrong if it stops between two writes.
//!
//! `cargo run --example 12_crash_safety`. It starts its own etcd and kube-apiserver. client-go has no counterpart.

use k8s_openapi::api::{
    core::v1::{Namespace, ServiceAccount},
    networking::v1::NetworkPolicy,
};
use trimtab::{
    prelude::*,
    testenv::{self, Explorer, explore},
};

/// Gives each team's namespace a ServiceAccount, and a NetworkPolicy that denies all ingress.
struct Teams {
    checks_each_object: bool,
}

impl Reconciler for Teams {
    async fn reconcile(&self, namespace: ObjectKey, ctx: Context) -> Result<Action, Error> {
        let key = ObjectKey::namespaced(namespace.name(), "team");
        let metadata = json!({"namespace": key.namespace(), "name": key.name()});

        let is_new = ctx.get::<ServiceAccount>(&key)?.is_none();
        if is_new {
            ctx.api::<ServiceAccount>().create(&from_json(json!({"metadata": metadata}))?).await?;
        }
        let needs_policy = if self.checks_each_object { ctx.get::<NetworkPolicy>(&key)?.is_none() } else { is_new };
        if needs_policy {
            let policy = json!({"metadata": metadata, "spec": {"podSelector": {}, "policyTypes": ["Ingress"]}});
            ctx.api::<NetworkPolicy>().create(&from_json(policy)?).await?;
        }
        Ok(Action::done())
    }
}

/// The explorer takes a function that makes the controllers, because it starts them again after each crash.
fn scenario(checks_each_object: bool) -> Explorer {
    let controller = move || {
        let teams = Scope::all().labels([("example.com/team", "true")].into_iter().collect());
        Controller::new("teams", Watch::<Namespace>::new().scope(teams))
            .reads(Watch::<ServiceAccount>::new())
            .reads(Watch::<NetworkPolicy>::new())
            .allow(Rules::new().allow::<ServiceAccount>(&[Verb::Create]).allow::<NetworkPolicy>(&[Verb::Create]))
            .reconcile(Teams { checks_each_object })
    };
    let metadata = json!({"name": "blue", "labels": {"example.com/team": "true"}});
    let blue = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    explore(move || [controller()]).apply("a new team", [blue]).sample(usize::MAX)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("Lesson 12: crash safety\n");
    println!("Our controller gives each team's namespace a ServiceAccount, and then a NetworkPolicy.");
    println!("The fault explorer runs it once undisturbed. It then repeats that with one fault at a time, such as");
    println!("a crash after a write, and checks that the result is the same.");

    println!("\n1. The controller assumes that a namespace which has the ServiceAccount is fully set up.\n");
    let finding = match scenario(false).await {
        Err(testenv::Error::Found(finding)) => finding,
        other => panic!("the bug was not found: {other:?}"),
    };
    println!("     {}", finding.fault);
    finding.history.iter().chain(&finding.differences).for_each(|line| println!("     {line}"));
    assert_eq!(finding.differences, ["NetworkPolicy blue/team is missing"]);
    println!("\n   The namespace stays open for ever, and no error is logged. Two writes are never one transaction.");

    println!("\n2. The controller checks each object separately, and creates whichever is missing.\n");
    let explored = scenario(true).await?;
    explored.passed.iter().for_each(|schedule| println!("     passed: {schedule}"));
    assert_eq!(explored.passed.len(), explored.schedules);
    println!("\n   It no longer matters where a reconcile stops, since the next one looks at everything again.");
    println!("   `ctx.apply` checks each child in this way, so a controller that uses it avoids this mistake.");

    println!("\nTry this: swap the two writes, and check only for the NetworkPolicy. Which fault breaks that?");
    println!("\nThat was the last lesson. docs/internals.md shows how the parts fit together, and");
    println!("docs/writing-a-controller.md helps you start your own controller.");
    Ok(())
}
