//! The reflector against a source whose every request the test answers by hand, in paused time.

mod failing;
mod listing;
mod objects;
mod recovering;
mod silence;
mod streaming;
mod watching;

use futures_util::stream;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use super::*;
use crate::{
    client::Error,
    object::sample::{object, show, sorted},
    store::{Store, Writer},
    wire::{Decoded, Page, WatchEvent},
};

const SECOND: Duration = Duration::from_secs(1);

type Event = Result<WatchEvent<ConfigMap>, Error>;
type Items = Vec<Decoded<ConfigMap>>;

enum Call {
    List(ListCall),
    Watch(WatchCall),
}

struct ListCall {
    request: ListRequest,
    waited: Duration,
    reply: oneshot::Sender<(Items, Result<Page, Error>)>,
}

impl ListCall {
    fn answer(self, items: Items, end: Result<Page, Error>) {
        self.reply.send((items, end)).unwrap();
    }

    /// A page of these keys, each at version 1.
    fn page(self, keys: &[&str], version: &str, token: Option<&str>) {
        let items = keys.iter().map(|key| Ok(object(key, 1))).collect();
        self.answer(items, Ok(Page::new(version, token.map(String::from))));
    }

    fn fail(self, error: Error) {
        self.answer(Vec::new(), Err(error));
    }
}

struct WatchCall {
    request: WatchRequest,
    waited: Duration,
    reply: oneshot::Sender<Result<EventStream<ConfigMap>, Error>>,
}

impl WatchCall {
    fn open(self) -> Feed {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        assert!(self.reply.send(Ok(Box::pin(stream::poll_fn(move |context| receiver.poll_recv(context))))).is_ok());
        Feed(sender)
    }

    fn fail(self, error: Error) {
        assert!(self.reply.send(Err(error)).is_ok());
    }
}

/// An open watch. Dropping it ends the stream cleanly.
struct Feed(mpsc::UnboundedSender<Event>);

impl Feed {
    fn send(&self, event: WatchEvent<ConfigMap>) {
        self.0.send(Ok(event)).unwrap();
    }

    fn add(&self, key: &str, version: impl ToString) {
        self.send(WatchEvent::Added(Ok(object(key, version))));
    }

    /// A rejection comes as an `ERROR` event, any other error as a failure of the stream.
    fn fail(&self, error: Error) {
        match error {
            Error::Api(status) => self.send(WatchEvent::Error(status)),
            error => self.0.send(Err(error)).unwrap(),
        }
    }
}

#[derive(Default)]
struct Server {
    version: parking_lot::Mutex<Option<String>>,
    /// How a request for the version fails.
    version_failure: parking_lot::Mutex<Option<Error>>,
    reachable: tokio::sync::Notify,
}

struct Script(mpsc::UnboundedSender<Call>, Arc<Server>);

impl ListWatch<ConfigMap> for Script {
    async fn list(
        &self,
        request: ListRequest,
        each: &mut (dyn FnMut(Decoded<ConfigMap>) + Send),
    ) -> Result<Page, Error> {
        let (reply, replied) = oneshot::channel();
        let _ = self.0.send(Call::List(ListCall { request, waited: Duration::ZERO, reply }));
        let Ok((items, end)) = replied.await else { return std::future::pending().await };
        items.into_iter().for_each(each);
        end
    }

    async fn watch(&self, request: WatchRequest) -> Result<EventStream<ConfigMap>, Error> {
        let (reply, replied) = oneshot::channel();
        let _ = self.0.send(Call::Watch(WatchCall { request, waited: Duration::ZERO, reply }));
        let Ok(reply) = replied.await else { return std::future::pending().await };
        reply
    }

    async fn version(&self) -> Result<Option<String>, Error> {
        let failure = self.1.version_failure.lock().clone();
        failure.map_or_else(|| Ok(self.1.version.lock().clone()), Err)
    }

    async fn reachable(&self) {
        self.1.reachable.notified().await;
    }
}

struct Rig {
    server: Arc<Server>,
    calls: mpsc::UnboundedReceiver<Call>,
    fifo: DeltaFifo<ConfigMap>,
    writer: Writer<ConfigMap>,
    store: Store<ConfigMap>,
    diagnostics: Diagnostics,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Rig {
    fn start(configure: impl FnOnce(Reflector<ConfigMap, Script>) -> Reflector<ConfigMap, Script>) -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let (writer, stop) = (Writer::new(), CancellationToken::new());
        let (fifo, server) = (DeltaFifo::new(writer.store()), Arc::<Server>::default());
        let reflector = configure(Reflector::new("configmaps", Script(sender, Arc::clone(&server)), fifo.clone()));
        let diagnostics = reflector.diagnostics();
        Self {
            server,
            calls,
            fifo,
            store: writer.store(),
            writer,
            diagnostics,
            task: tokio::spawn(reflector.run(stop.clone())),
            stop,
        }
    }

    fn streaming() -> Self {
        Self::start(|reflector| reflector)
    }

    fn plain() -> Self {
        Self::start(|reflector| reflector.settings(plain_lists()))
    }

    /// Has listed `a` at version 10, and asks for the watch.
    async fn listed() -> (Self, WatchCall) {
        let mut rig = Self::plain();
        rig.list().await.page(&["a"], "10", None);
        let watch = rig.watch("10").await;
        (rig, watch)
    }

    async fn call(&mut self) -> (Call, Duration) {
        let since = Instant::now();
        (timeout(3600 * SECOND, self.calls.recv()).await.expect("no request came").unwrap(), since.elapsed())
    }

    /// The next request, which must be a plain list.
    async fn list(&mut self) -> ListCall {
        match self.call().await {
            (Call::List(call), waited) => ListCall { waited, ..call },
            (Call::Watch(call), _) => panic!("expected a list, not {:?}", call.request),
        }
    }

    /// The next request, which must be a watch from `version`.
    async fn watch(&mut self, version: impl Into<Option<&str>>) -> WatchCall {
        match self.call().await {
            (Call::Watch(call), waited) => {
                assert_eq!(call.request.resource_version.as_deref(), version.into());
                WatchCall { waited, ..call }
            }
            (Call::List(call), _) => panic!("expected a watch, not {:?}", call.request),
        }
    }

    /// The next request, which must be a streaming list.
    async fn stream(&mut self) -> WatchCall {
        self.watch(None).await
    }

    /// Lets the reflector do all it can, applies what it queued, and describes the store.
    async fn stored(&self) -> Vec<String> {
        let apply = |batch: crate::delta_fifo::Batch<ConfigMap>| {
            self.writer.write(|store| {
                batch.resource_version.into_iter().for_each(|version| store.set_resource_version(version));
                for deltas in batch.keys {
                    match deltas.newest() {
                        newest if newest.is_deletion() => store.remove(deltas.key()),
                        newest => store.upsert(deltas.key().clone(), newest.entry().clone()),
                    };
                }
            });
        };
        while timeout(Duration::from_millis(1), self.fifo.pop(apply)).await.is_ok() {}
        sorted(self.store.entries().iter().map(show))
    }

    fn failure(&self) -> String {
        self.diagnostics.last_error().map(|failure| failure.to_string()).unwrap_or_default()
    }
}

fn plain_lists() -> Settings {
    Settings { streaming: false, ..Settings::default() }
}

fn status(status: Value) -> Error {
    Error::Api(serde_json::from_value(status).unwrap())
}

fn rejection(code: u16) -> Error {
    status(json!({"code": code, "message": "no"}))
}

fn no_connection() -> Error {
    Error::Connect("connection refused".into())
}

fn too_large() -> Error {
    status(json!({"code": 504, "message": "no", "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}}))
}

/// Asserts that `waited` is the backoff after this many failures in a row.
#[track_caller]
fn assert_backoff(waited: Duration, failures: u32) {
    let step = (Duration::from_millis(800) * 2u32.pow(failures - 1)).min(30 * SECOND);
    assert!((step..=2 * step).contains(&waited), "waited {waited:?} after {failures} failures");
}
