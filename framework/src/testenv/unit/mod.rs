//! One reconcile of a real controller, with no server.

mod replies;

use std::{any::Any, fmt, sync::Arc};

use kube_client::client::Body;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    client::Client,
    condition::{self, Condition, READY},
    controller::{Action, Built, Error, Key},
    manager::Manager,
    object::{ObjectKey, Typed},
    status::Status,
};
use replies::Replies;

/// Runs one reconcile of a controller on the objects that you give it, without a server, and records its writes.
///
/// ```
/// use k8s_openapi::api::core::v1::{ConfigMap, Service};
/// use trimtab::{prelude::*, testenv::UnitTest};
///
/// fn controller() -> Built {
///     let notes = Controller::new("notes", Watch::<Service>::new()).owns(Watch::<ConfigMap>::new());
///     notes.reconcile(|key: ObjectKey, ctx: Context| async move {
///         if let Some(service) = ctx.get::<Service>(&key)? {
///             ctx.apply(&*service, ConfigMap::default()).await?;
///         }
///         Ok(Action::done())
///     })
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// let web: Service = from_json(json!({"metadata": {"namespace": "dev", "name": "web"}}))?;
/// let first = UnitTest::new().given(&web).reconcile(controller(), "dev/web").await;
/// assert_eq!(first.writes, ["create ConfigMap dev/web"]);
///
/// let second = first.then().reconcile(controller(), "dev/web").await;
/// assert!(second.writes.is_empty());
/// # Ok(()) }
/// ```
///
/// It does not simulate an API server. Each write succeeds and is echoed back, unless you
/// [make it fail](Self::failing). So it cannot show the effects of validation, defaulting, admission, RBAC or garbage
/// collection, nor which events trigger a reconcile. A watch's transform is not applied, and a list request fails with
/// 403. To test those, use a [`TestEnv`](super::TestEnv).
#[must_use]
pub struct UnitTest {
    replies: Arc<Mutex<Replies>>,
    manager: Manager,
}

/// The result of a [`UnitTest`]: what the reconcile returned, and what it wrote.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reconciled {
    /// What the reconcile returned.
    pub result: Result<Action, Error>,
    /// The writes in order, including those that were [made to fail](UnitTest::failing).
    ///
    /// Each has the form `VERB KIND KEY`, as in `create StatefulSet shop/orders`. The verb is `create`, `apply`,
    /// `patch`, `update` or `delete`. For a write to a subresource, it is the subresource's name, such as `status`.
    pub writes: Vec<String>,
    /// The reason of each Event that the reconcile recorded.
    pub events: Vec<String>,
    replies: Replies,
}

impl UnitTest {
    /// Creates a test with no objects.
    ///
    /// # Panics
    /// If it is called outside a tokio runtime.
    pub fn new() -> Self {
        Self::starting_from(Replies::default())
    }

    fn starting_from(replies: Replies) -> Self {
        let replies = Arc::new(Mutex::new(replies));
        let shared = Arc::clone(&replies);
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let replies = Arc::clone(&shared);
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
                let (code, reply) = replies.lock().answer(&head, body);
                let response = http::Response::builder().status(code).body(Body::from(reply.to_string().into_bytes()));
                response.map_err(tower::BoxError::from)
            }
        });
        let client = Client::from_kube(kube_client::Client::new(service, "default"), Default::default());
        Self { replies, manager: Manager::new(client, Default::default()).expect("the default settings open no port") }
    }

    /// Adds an object to the test, in place of any of the same kind and key.
    ///
    /// It gets a new resourceVersion, and a UID and a generation if it has none. To edit an object from an earlier
    /// reconcile, start from [`Reconciled::object`].
    ///
    /// # Panics
    /// If it has no name, or is of a namespaced kind and has no namespace.
    pub fn given<K: Typed + Serialize>(self, object: &K) -> Self {
        let (kind, key) = (K::api_kind(), object.key());
        assert!(!key.name().is_empty(), "the given {} has no name", kind.kind());
        assert!(!kind.is_namespaced() || key.namespace().is_some(), "{} {key} has no namespace", kind.kind());
        self.replies.lock().give(&kind, &key, json!(object));
        self
    }

    /// Sets an object's `deletionTimestamp`. If the object has the controller's finalizer, the reconcile then runs the
    /// cleanup.
    ///
    /// # Panics
    /// If the test does not have the object.
    pub fn deleting<K: Typed>(self, key: &str) -> Self {
        let (kind, key) = (K::api_kind(), ObjectKey::from(key));
        let object = self.replies.lock().get(&kind, &key).cloned();
        let mut object = object.unwrap_or_else(|| panic!("the test has no {} {key}", kind.kind()));
        object["metadata"]["deletionTimestamp"] = "2000-01-01T00:00:00Z".into();
        self.replies.lock().give(&kind, &key, object);
        self
    }

    /// Removes an object from the test, as if it had been deleted. If the test does not have it, this does nothing.
    pub fn without<K: Typed>(self, key: &str) -> Self {
        self.replies.lock().remove(&K::api_kind(), &key.into());
        self
    }

    /// Makes every attempt at one write fail with this status code and message, such as 403 for a quota or 503 for an
    /// outage.
    ///
    /// `write` has the form used in [`Reconciled::writes`], such as `create ConfigMap dev/web`. If the reconcile never
    /// sends that write, [`reconcile`](Self::reconcile) panics, so that a typo cannot pass unnoticed.
    pub fn failing(self, write: &str, code: u16, message: &str) -> Self {
        self.replies.lock().failures.insert(write.into(), (code, message.into()));
        self
    }

    /// Returns the test's manager, for building a controller that takes informers from a manager.
    pub fn manager(&self) -> &Manager {
        &self.manager
    }

    /// Runs one reconcile of `key`, which is `namespace/name`, or `name` for a cluster-scoped object.
    ///
    /// An error from the reconcile is returned in [`Reconciled::result`], and the reconcile is not retried.
    ///
    /// # Panics
    /// As [`reconcile_key`](Self::reconcile_key) does.
    pub async fn reconcile(self, controller: Built, key: &str) -> Reconciled {
        self.reconcile_key(controller, ObjectKey::from(key)).await
    }

    /// Like [`reconcile`](Self::reconcile), for a controller whose keys are not [`ObjectKey`]s.
    ///
    /// # Panics
    /// If the controller cannot be set up, if its keys are of another type, or if it never sends a write that was
    /// passed to [`failing`](Self::failing).
    pub async fn reconcile_key(self, controller: Built, key: impl Key) -> Reconciled {
        let (mut environment, events) = self.manager.into_parts();
        environment.decoded = controller.decoded;
        let prepared = (controller.prepare)(&environment, &mut Vec::new());
        let prepared = prepared.unwrap_or_else(|error| panic!("cannot set up controller {}: {error}", controller.name));
        let objects = self.replies.lock().objects();
        environment.informers.all().iter().for_each(|informer| informer.fill(&objects));

        let result = (prepared.once)(Box::new(key) as Box<dyn Any + Send>).await;
        let result = result.expect("the key is not of the type that the controller queues");
        let mut replies = std::mem::take(&mut *self.replies.lock());
        let writes = std::mem::take(&mut replies.writes);
        for write in std::mem::take(&mut replies.failures).keys() {
            assert!(writes.contains(write), "{write:?} was to fail, but the writes were {writes:?}");
        }
        Reconciled { result, writes, events: events.into_reasons(), replies }
    }
}

impl Reconciled {
    /// Returns an object as it is after the reconcile's writes, or `None` if it does not exist.
    ///
    /// # Panics
    /// If the object does not fit `K`.
    pub fn object<K: Typed>(&self, key: &str) -> Option<K> {
        let object = self.replies.get(&K::api_kind(), &key.into())?;
        Some(K::deserialize(object).unwrap_or_else(|error| panic!("cannot decode {key}: {error}")))
    }

    /// Returns an object's `Ready` condition after the reconcile. Returns `None` if the object does not exist, or has
    /// no such condition.
    pub fn ready<K: Typed>(&self, key: &str) -> Option<Condition> {
        let status: &Value = &self.replies.get(&K::api_kind(), &key.into())?["status"];
        let status: Status = serde_json::from_value(status.clone()).ok()?;
        condition::find(&status.conditions, READY).cloned()
    }

    /// Starts a new test from the objects as this reconcile left them. Nothing else is carried over, as after a restart
    /// of the operator.
    pub fn then(&self) -> UnitTest {
        UnitTest::starting_from(self.replies.clone())
    }
}

impl Default for UnitTest {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for UnitTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("UnitTest").field(&self.replies).finish()
    }
}
