//! The queue works. kube-runtime's queue is its scheduler, a stream that turns requests into keys that are due.

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::ready;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anyhow::Context;
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use kube_runtime::controller::Action;
use kube_runtime::reflector::{self, ObjectRef};
use kube_runtime::scheduler::{ScheduleRequest, scheduler};
use kube_runtime::watcher::Event;
use kube_runtime::{Config, applier};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use work::{BATCH, Clocks, Tally, WORKERS};

use crate::Done;
use crate::slim_pod::SlimPod;

/// Cheaper to clone and to hash than the `ObjectRef` of a controller.
type Key = Arc<str>;

fn keys(n: usize) -> Vec<Key> {
    work::keys(n, |namespace, name| format!("{namespace}/{name}").into())
}

/// A scheduler that, when next polled, adds `request(i)` for each `i` in `adds`. That spares it a channel.
fn queue(adds: &RefCell<Range<usize>>, request: impl Fn(usize) -> (Key, Instant)) -> impl Stream<Item = Key> {
    scheduler(stream::poll_fn(move |_| match adds.borrow_mut().next().map(&request) {
        Some((message, run_at)) => Poll::Ready(Some(ScheduleRequest { message, run_at })),
        None => Poll::Pending,
    }))
}

pub async fn cycle(n: usize) -> Done {
    let (keys, adds, mut got) = (keys(BATCH), RefCell::default(), Tally::default());
    // A controller asks for the present, and then waits for the timer's next millisecond. The past is due at once.
    let past = Instant::now();
    let mut queue = pin!(queue(&adds, |i| (keys[i].clone(), past)));
    let clocks = Clocks::start();
    for _ in 0..n / BATCH {
        adds.replace(0..BATCH);
        for _ in 0..BATCH {
            got.add(queue.next().await.context("the scheduler ended")?.len());
        }
    }
    Ok((got, clocks.stop()))
}

pub async fn duplicate(n: usize) -> Done {
    let (first, equal, adds) = (keys(BATCH), keys(BATCH), RefCell::new(0..BATCH));
    // The keys wait on timers, and the duplicates ask for a later time: the scheduler's shortest path.
    let wait = Duration::from_millis(200);
    let (soon, later) = (Instant::now() + wait, Instant::now() + 2 * wait);
    let request = |i: usize| if i < BATCH { (first[i].clone(), soon) } else { (equal[i % BATCH].clone(), later) };
    let mut queue = pin!(queue(&adds, request));
    let mut drained = queue.next().now_or_never().into_iter().count();

    adds.replace(BATCH..BATCH + n);
    let clocks = Clocks::start();
    drained += queue.next().now_or_never().into_iter().count();
    let times = clocks.stop();

    while let Ok(Some(_)) = timeout(2 * wait, queue.next()).await {
        drained += 1;
    }
    Ok((Tally { count: adds.borrow().start - BATCH, checksum: drained }, times))
}

pub async fn delayed(n: usize) -> Done {
    let (keys, adds, mut got) = (keys(n), RefCell::new(0..n), Tally::default());
    let mut queue = pin!(queue(&adds, |i| (keys[i].clone(), Instant::now() + work::delay(i, n))));
    let clocks = Clocks::start();
    for _ in 0..n {
        got.add(queue.next().await.context("the scheduler ended")?.len());
    }
    Ok((got, clocks.stop()))
}

/// The runner is private. The way to it is `applier`, which takes only `ObjectRef`s of objects that are in a store.
pub async fn contended(n: usize) -> Done {
    let pods = work::keys(n, SlimPod::named);
    let keys: Vec<_> = pods.iter().map(ObjectRef::from_obj).collect();
    let (store, mut writer) = reflector::store();
    for event in pods.into_iter().map(Event::InitApply).chain([Event::InitDone]) {
        writer.apply_watcher_event(&event);
    }

    let (add, mut added) = mpsc::unbounded_channel();
    let triggers = stream::poll_fn(move |cx| added.poll_recv(cx)).map(Ok::<ObjectRef<SlimPod>, Infallible>);
    let reconcile = |_, _| ready(Ok::<_, Infallible>(Action::await_change()));
    let on_error = |_, never: &Infallible, _| match *never {};
    let workers = Config::default().concurrency(WORKERS.try_into()?);
    let finished = applier(reconcile, on_error, Arc::new(()), store, triggers, workers);

    let clocks = Clocks::start();
    let consumer = tokio::spawn(async move {
        let (mut finished, mut got) = (pin!(finished), Tally::default());
        for _ in 0..n {
            let (key, _) = finished.try_next().await?.context("the controller ended")?;
            got.add(key.namespace.map_or(0, |namespace| namespace.len() + 1) + key.name.len());
        }
        Ok((got, clocks.stop()))
    });
    keys.into_iter().try_for_each(|key| add.send(key))?;
    consumer.await?
}
