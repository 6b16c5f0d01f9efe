//! Lesson 1: the control loop. Why a controller compares states, and does not react to single events.
//!
//! `cargo run --example 01_control_loop`. The cluster here is two numbers, so no server is needed.
//!
//! In client-go, the counterpart is a controller's `syncHandler`.

use std::cmp::Ordering;

/// Every controller has these two: what a user asked for (the `spec`), and what is really there.
struct Cluster {
    desired: u32,
    running: u32,
}

#[derive(Clone, Copy)]
enum Event {
    ScaledUp,
    ScaledDown,
    PodDied,
}

/// The events that happen in each step, with a description to print.
const STORY: [(Event, &str); 4] = [
    (Event::ScaledUp, "a user asks for one more"),
    (Event::PodDied, "a pod dies"),
    (Event::ScaledUp, "a user asks for one more"),
    (Event::ScaledDown, "a user asks for one fewer"),
];

/// The obvious design: one action for each kind of event.
fn react(cluster: &mut Cluster, event: Event) {
    match event {
        Event::ScaledUp | Event::PodDied => cluster.running += 1,
        Event::ScaledDown => cluster.running -= 1,
    }
}

/// The control loop: the event only says that it is time to look. Compare the states, and fix the difference.
fn reconcile(cluster: &mut Cluster, _: Event) {
    loop {
        match cluster.running.cmp(&cluster.desired) {
            Ordering::Less => cluster.running += 1,
            Ordering::Greater => cluster.running -= 1,
            Ordering::Equal => return,
        }
    }
}

/// Plays the story to a controller, which receives the n-th event `deliveries[n]` times.
fn play(controller: fn(&mut Cluster, Event), deliveries: [u32; 4]) -> Cluster {
    let mut cluster = Cluster { desired: 2, running: 2 };
    for ((event, words), times) in STORY.into_iter().zip(deliveries) {
        match event {
            Event::ScaledUp => cluster.desired += 1,
            Event::ScaledDown => cluster.desired -= 1,
            Event::PodDied => cluster.running -= 1,
        }
        for _ in 0..times {
            controller(&mut cluster, event);
        }
        let heard = match times {
            0 => "NOT HEARD".to_owned(),
            1 => "heard".to_owned(),
            _ => format!("HEARD {times} TIMES"),
        };
        let Cluster { desired, running } = cluster;
        let verdict = if desired == running { "" } else { "  <- wrong" };
        println!("     {words:26} {heard:14} desired {desired}, running {running}{verdict}");
    }
    cluster
}

fn main() {
    println!("Lesson 1: the control loop\n");
    println!("A controller has one job: make what is running equal what is desired. At the start, both are 2 pods.");

    println!("\n1. The obvious design has an action for each event: start a pod, or stop one. It seems to work.");
    let cluster = play(react, [1, 1, 1, 1]);
    assert_eq!(cluster.running, cluster.desired);

    println!("\n2. But controllers restart and connections break, so events get lost.");
    let cluster = play(react, [1, 0, 1, 1]);
    assert_eq!(cluster.running, cluster.desired - 1);
    println!("   It is one pod short, and will be for ever: no later event mentions the missing pod.");

    println!("\n3. Events are also repeated, as when a failed step is tried again.");
    let cluster = play(react, [2, 1, 1, 1]);
    assert_eq!(cluster.running, cluster.desired + 1);
    println!("   Now there is one too many, for ever.");

    println!("\n4. A control loop ignores what the event says. It compares the numbers and fixes the difference.");
    println!("   That is called reconciling. Here one event is repeated and another is lost:");
    let cluster = play(reconcile, [2, 0, 1, 1]);
    assert_eq!(cluster.running, cluster.desired);
    println!("   The repeat found nothing to do, and the next reconcile made up for the lost event.");

    println!("\nThat is why a reconciler is given the name of an object, and not what happened to it.");
    println!("\nTry this: in step 4, lose the last event too, with [2, 0, 1, 0]. The assertion fails, because even a");
    println!("control loop needs something to wake it. The next lesson makes sure that something does.");
    println!("\nNext: cargo run --example 02_list_and_watch");
}
