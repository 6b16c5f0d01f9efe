//! A client for the Kubernetes API server.
//!
//! A [`Client`] holds the connection and the credentials, and an [`Api`] reads and writes one kind through it. Inside a
//! reconciler, get both from the [`Context`](crate::controller::Context). That client tracks its writes, so the next
//! reconcile of the same key waits until the cache shows them.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use serde_json::json;
//! use trimtab::client::{Client, Patch, Settings};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::connect(Settings::default()).await?;
//! let config_maps = client.api::<ConfigMap>();
//! config_maps.patch(&"dev/settings".into(), Patch::merge(json!({"data": {"colour": "green"}}))).await?;
//! # Ok(()) }
//! ```
//!
//! Every request has a [timeout](Settings::request_timeout). The client retries a request only if the server asks for
//! that with a `Retry-After` of up to 60 s, and at most ten times. It does so for a read after a 429 or a 5xx, and for
//! a write only after a 429. All other errors are returned to the caller.
//!
//! A 404 counts as "not found" only if the API server names the missing object or its namespace, or if discovery
//! confirms that the kind is not installed. Any other 404, such as one from a gateway that has lost its route, is
//! returned as [`Error::StrayNotFound`]. That keeps a controller from treating live objects as deleted.

mod absence;
mod api;
mod audit;
mod auth;
mod buffered;
mod collection;
mod connection;
mod diff;
mod error;
mod fence;
mod field_owners;
mod kubeconfig;
mod metrics;
mod observer;
mod patch;
mod race;
mod redact;
#[cfg(test)]
pub(crate) mod replies;
mod send;
mod tls;
mod transport;
mod update;

use std::{env, fmt, path::PathBuf, sync::Arc, time::Duration};

use tokio::sync::Notify;

use crate::{
    object::{Kind, Object, Typed},
    workqueue::{Bucket, TokenBucket},
};
pub use api::Api;
pub(crate) use api::PAGE_SIZE;
pub(crate) use audit::{Purpose, summary};
pub(crate) use collection::Collection;
use connection::Connection;
pub(crate) use diff::{changed_keys, merge_patch};
pub use error::{Class, ConnectError, Error};
pub(crate) use fence::Fence;
pub(crate) use field_owners::EarlierWriter;
pub(crate) use metrics::Metrics;
pub(crate) use observer::{Attempt, Effect, Observer, Stored};
pub use patch::Patch;
use transport::Pings;
use update::Transforms;

/// The API server rejects a longer name in `managedFields`.
const MAX_MANAGER_LENGTH: usize = 128;
const POD_TOKEN_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

/// The options of a [`Client`]. Start from the default, and set the fields that you need:
///
/// ```
/// use std::time::Duration;
/// use trimtab::client::{Client, ConnectError, Settings};
///
/// async fn connect_to_staging() -> Result<Client, ConnectError> {
///     let mut settings = Settings::default();
///     settings.context = Some("staging".into());
///     settings.request_timeout = Duration::from_secs(10);
///     Client::connect(settings).await
/// }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The path of the kubeconfig file. It is an error if the file does not exist.
    ///
    /// Default: the files in `KUBECONFIG`, or `~/.kube/config` if that variable is unset. If none of those files exists
    /// and `context` is unset, the pod's service account is used.
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use. Default: the kubeconfig's `current-context`.
    pub context: Option<String>,
    /// The `User-Agent` header. Default: the name of the executable and Trimtab's version, as in
    /// `backup-operator/trimtab-0.1.0`.
    ///
    /// The part before the first `/` is also the program's field manager in `managedFields`. A server-side apply from a
    /// controller appends the controller's name, as in `backup-operator/snapshots`, so that two controllers that apply
    /// to one object do not remove each other's fields.
    pub user_agent: String,
    /// The request timeout. Default: 30 s.
    ///
    /// Each retry gets the full timeout, and each page of a list gets twice as long. For a watch, it limits only the
    /// wait for the response headers.
    pub request_timeout: Duration,
    /// A client-side rate limit, like client-go's `QPS` and `Burst`. Requests over the limit wait. Default: none, which
    /// leaves throttling to the server's API Priority and Fairness.
    pub request_limit: Option<Bucket>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            kubeconfig: None,
            context: None,
            user_agent: default_user_agent(),
            request_timeout: Duration::from_secs(30),
            request_limit: None,
        }
    }
}

/// A connection to one cluster. Clones are cheap, and share the connection and the credentials.
///
/// Use [`api`](Self::api) to read and write objects. The [module's documentation](self) has an example, and the rules
/// for timeouts and retries.
#[derive(Clone)]
pub struct Client {
    settings: Arc<Settings>,
    connection: Arc<Connection>,
    limit: Option<Arc<TokenBucket>>,
    metrics: Option<Metrics>,
    observer: Option<Arc<dyn Observer>>,
    /// The controller whose reconciles use this client.
    controller: Option<Arc<str>>,
    fence: Option<Fence>,
    /// Whether `Retry-After` is obeyed.
    retries: bool,
    /// Whether it uses the service account of the pod that it runs in.
    in_pod: bool,
    /// Is notified whenever a request succeeds.
    answered: Arc<Notify>,
    pub(crate) transforms: Arc<Transforms>,
}

impl Client {
    /// Creates a client from a kubeconfig or from the pod's service account. [`Settings::kubeconfig`] gives the search
    /// order.
    ///
    /// It loads the credentials, which may run an exec plugin. It sends no request to the API server, so it succeeds
    /// even if the cluster is down.
    ///
    /// # Errors
    /// If no configuration is found, or if the one found is unusable. [`ConnectError`] lists the cases.
    pub async fn connect(settings: Settings) -> Result<Self, ConnectError> {
        Self::from_config_with(kubeconfig::load(&settings).await?, settings).await
    }

    /// Creates a client from a kube-client `Config`, with the default [`Settings`]. It sends no request to the API
    /// server.
    ///
    /// # Errors
    /// If the certificates, credentials or proxy in `config` are unusable.
    pub async fn from_config(config: kube_client::Config) -> Result<Self, ConnectError> {
        Self::from_config_with(config, Settings::default()).await
    }

    /// Like [`from_config`](Self::from_config), with settings. Their `kubeconfig` and `context` are ignored. If
    /// `config` has a `User-Agent` header, that is sent in place of [`Settings::user_agent`].
    ///
    /// # Errors
    /// If the certificates, credentials or proxy in `config` are unusable, or the user agent is not a valid header
    /// value.
    pub async fn from_config_with(mut config: kube_client::Config, settings: Settings) -> Result<Self, ConnectError> {
        if !config.headers.iter().any(|(name, _)| name == http::header::USER_AGENT) {
            let value = settings.user_agent.parse().map_err(|_| ConnectError::UserAgent)?;
            config.headers.push((http::header::USER_AGENT, value));
        }
        let in_pod = config.auth_info.token_file.as_deref() == Some(POD_TOKEN_FILE);
        Ok(Self { in_pod, ..Self::new(Connection::open(config).await?, settings) })
    }

    /// Wraps a kube-client that you have built, for example with tower layers that inject faults.
    ///
    /// Watches then share its connections with all other requests. Its own retries and timeouts apply in addition to
    /// those of this client.
    pub fn from_kube(client: kube_client::Client, settings: Settings) -> Self {
        Self::new(Connection::given(client), settings)
    }

    fn new(connection: Connection, settings: Settings) -> Self {
        let limit = settings.request_limit.map(|bucket| Arc::new(bucket.into()));
        Self {
            settings: Arc::new(settings),
            connection: Arc::new(connection),
            limit,
            metrics: None,
            observer: None,
            controller: None,
            fence: None,
            retries: true,
            in_pod: false,
            answered: Arc::default(),
            transforms: Arc::default(),
        }
    }

    /// Returns an [`Api`] that reads and writes objects of type `K` in any namespace. This is cheap, and sends no
    /// request.
    pub fn api<K: Typed>(&self) -> Api<K> {
        self.api_of(K::api_kind())
    }

    /// Like [`api`](Self::api), for a kind that has no Rust type of its own. `K` is then `kube_core::DynamicObject` or
    /// a [view](crate::object).
    pub fn api_of<K: Object>(&self, kind: Kind) -> Api<K> {
        Api::new(self.clone(), kind)
    }

    /// Returns the pod's namespace, or that of the kubeconfig context. It is `default` if the context names none.
    ///
    /// An [`Api`] never falls back to this namespace. Its keys and objects must name their own.
    pub fn namespace(&self) -> &str {
        self.connection.namespace()
    }

    /// Returns the API server's host, with the port if its URL has one. It is `unknown` for a client from
    /// [`from_kube`](Self::from_kube).
    pub fn host(&self) -> &str {
        self.connection.host()
    }

    /// Returns whether this replica may write. It is false only if the client belongs to a manager that uses leader
    /// election, and this replica is not the leader.
    ///
    /// [`Api`] checks this before each write, and fails with [`Error::NotLeader`]. Check it yourself just before any
    /// other write, such as a call to a cloud API.
    pub fn may_write(&self) -> bool {
        self.fence.as_ref().is_none_or(Fence::is_open)
    }

    /// Lists a call to another system, such as a cloud, among the reconcile's writes in the inspector.
    ///
    /// It does nothing unless the inspector is on and this client came from a reconcile's context. `object` and the
    /// error's text are shown, so neither may hold a secret.
    ///
    /// ```
    /// use trimtab::prelude::*;
    /// # async fn create_bucket(_: &str) -> std::io::Result<()> { Ok(()) }
    ///
    /// async fn ensure_bucket(ctx: &Context, name: &str) -> Result<(), Error> {
    ///     let result = create_bucket(name).await;
    ///     ctx.client().record_call("create", format_args!("bucket {name}"), &result);
    ///     Ok(result?)
    /// }
    /// ```
    pub fn record_call<T, E: fmt::Display>(
        &self,
        verb: &'static str,
        object: impl fmt::Display,
        result: &Result<T, E>,
    ) {
        if let Some(observer) = &self.observer {
            observer.called(verb, &object, result.as_ref().err().map(|error| error as _));
        }
    }

    pub(crate) fn works_for(&self, kind: &Kind, key: &crate::ObjectKey) {
        if let Some(observer) = &self.observer {
            observer.works_for(kind, key);
        }
    }

    /// Returns the underlying kube-client, for requests that [`Api`] does not offer, such as discovery or pod logs.
    ///
    /// Requests through it bypass this client's safeguards. They have no timeout or rate limit, and are not counted in
    /// the metrics. Writes are sent even if this replica is not the leader, and the next reconcile does not wait for
    /// the cache to show them.
    pub fn kube(&self) -> kube_client::Client {
        self.connection.current()
    }

    /// A client with a connection of its own. A paused watch would starve others on a shared HTTP/2 connection.
    pub(crate) fn dedicated(&self) -> Self {
        Self { connection: Arc::new(self.connection.sibling(Pings::WATCH)), observer: None, ..self.clone() }
    }

    /// A client that nothing else can hold up: no limit, no hidden retries, and a connection that is soon found dead.
    pub(crate) fn for_lease(&self, request_timeout: Duration) -> Self {
        let settings = Settings { request_timeout, request_limit: None, ..Settings::clone(&self.settings) };
        let client = Self::new(self.connection.sibling(Pings::LEASE), settings);
        Self { metrics: self.metrics.clone(), retries: false, answered: Arc::clone(&self.answered), ..client }
    }

    pub(crate) fn fenced(self, fence: Option<Fence>) -> Self {
        Self { fence, ..self }
    }

    pub(crate) fn metered(self, metrics: Metrics) -> Self {
        Self { metrics: Some(metrics), ..self }
    }

    pub(crate) fn observed(&self, observer: Arc<dyn Observer>) -> Self {
        Self { observer: Some(observer), ..self.clone() }
    }

    pub(crate) fn for_controller(&self, name: &str) -> Self {
        Self { controller: Some(name.into()), ..self.clone() }
    }

    /// Returns whether the client uses the service account of the pod that it runs in. If so,
    /// [`namespace`](Self::namespace) is the pod's own namespace.
    pub fn is_in_pod(&self) -> bool {
        self.in_pod
    }

    /// Whether [`dedicated`](Self::dedicated) and [`for_lease`](Self::for_lease) open connections of their own.
    pub(crate) fn makes_connections(&self) -> bool {
        self.connection.is_own()
    }

    /// Returns when any client that shares its origin with this one next gets an answer from the API server.
    pub(crate) async fn next_answer(&self) {
        self.answered.notified().await;
    }

    /// Returns once this replica may no longer write, which is never without an election.
    pub(crate) async fn fenced_out(&self) {
        match &self.fence {
            Some(fence) => fence.closed().await,
            None => std::future::pending().await,
        }
    }

    /// The field manager of any write but an apply.
    fn program(&self) -> &str {
        self.settings.user_agent.split('/').next().unwrap_or_default()
    }

    /// The field manager of a server-side apply.
    fn apply_manager(&self) -> String {
        let program = self.program();
        let mut name = self.controller.as_ref().map_or(program.into(), |controller| format!("{program}/{controller}"));
        name.truncate(name.floor_char_boundary(MAX_MANAGER_LENGTH));
        name
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("host", &self.host()).finish_non_exhaustive()
    }
}

/// `backup-operator/trimtab-0.1.0` for a program that was started as `backup-operator`.
fn default_user_agent() -> String {
    let path = PathBuf::from(env::args_os().next().unwrap_or_default());
    let name = path.file_name().unwrap_or("unknown".as_ref()).to_string_lossy();
    let name = name.replace(|character: char| !character.is_ascii_graphic(), "-");
    format!("{name}/trimtab-{}", env!("CARGO_PKG_VERSION"))
}
