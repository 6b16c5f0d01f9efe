//! Managers on scripted clients and informers.

mod electing;
mod serving;
mod starting;
mod stopping;

use std::future::ready;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::{Error, Manager, Settings};
use crate::{
    client::Client,
    controller::{Action, Built, Context, Controller},
    informer::{
        SharedInformer,
        tests::{client, live_tasks, object},
    },
    object::ObjectKey,
};

fn settings() -> Settings {
    let mut settings = Settings::default();
    settings.reflector.streaming = false;
    settings
}

/// Answers a write with its own body, and a read with a list that holds `dev/a`.
fn agreeable(_: &str, body: Value) -> (u16, Value) {
    let list = json!({"metadata": {"resourceVersion": "1"}, "items": [object("dev/a", 1)]});
    (200, if body.is_null() { list } else { body })
}

fn answering(answer: impl Fn(&str, Value) -> (u16, Value) + Send + Sync + 'static) -> Manager {
    Manager::new(client(answer), settings()).unwrap()
}

pub(crate) fn manager() -> Manager {
    answering(agreeable)
}

fn idler(name: &str, informer: &SharedInformer<ConfigMap>) -> Built {
    Controller::new(name, informer).reconcile(|_: ObjectKey, _: Context| ready(Ok(Action::done())))
}

/// How many tasks there are. One is the client's own, which lives as long as the clone that comes with the count.
fn tasks_before(manager: &Manager) -> (Client, usize) {
    (manager.client().clone(), live_tasks())
}

pub(crate) struct Started {
    stop: CancellationToken,
    task: JoinHandle<Result<(), Error>>,
}

pub(crate) fn start(manager: Manager) -> Started {
    let stop = CancellationToken::new();
    Started { task: tokio::spawn(manager.run(stop.clone())), stop }
}

impl Started {
    async fn stop(self) -> Result<(), Error> {
        self.stop.cancel();
        self.task.await.unwrap()
    }

    async fn failure(self) -> Error {
        let ended = tokio::time::timeout(std::time::Duration::from_secs(3600), self.task).await;
        ended.expect("the manager goes on").unwrap().unwrap_err()
    }
}
