//! Talks to the API server.
//!
//! A [`Client`] is the connection, and an [`Api`] reads and writes one kind through it. Inside a reconciler, take
//! both from the [`Context`](crate::controller::Context): that client remembers what it wrote, so the key's next
//! reconcile never sees a cache from before the write.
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
//! Every request has a deadline. One is sent again only when the server asks for that with `Retry-After`, at most
//! ten times, and a write only after a 429. Any other retry is the caller's.
//!
//! A 404 counts as "not found" only if the API server names the missing object, or if discovery confirms that the kind
//! is missing. Any other 404, such as that of a gateway, is the transient [`Error::StrayNotFound`].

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

/// Where the cluster is, and how to behave towards it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The kubeconfig to read. Without one: the files in `KUBECONFIG`, else `~/.kube/config`, else the pod's account.
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use in place of its current one.
    pub context: Option<String>,
    /// Names this program in the server's logs. Default: the name of the executable, followed by Trimtab's version.
    ///
    /// The part before any `/` is the program's field manager in `managedFields`. A server-side apply from a
    /// controller adds the controller's name, as in `backup-operator/snapshots`, so that two controllers that apply to
    /// one object keep each other's fields.
    pub user_agent: String,
    /// How long a request may take: 30 s. A page of a list gets twice that; a watch gets it for its headers.
    pub request_timeout: Duration,
    /// A limit on our own requests. None by default: the server's priority and fairness does that better.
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

/// A connection to one cluster. Clones share it.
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
    /// Finds the cluster as `kubectl` does, and loads the credentials. It sends no request yet.
    ///
    /// # Errors
    /// If there is no usable configuration.
    pub async fn connect(settings: Settings) -> Result<Self, ConnectError> {
        Self::from_config_with(kubeconfig::load(&settings).await?, settings).await
    }

    /// Connects to the cluster that `config` describes.
    ///
    /// # Errors
    /// If its certificates, credentials or proxy are unusable.
    pub async fn from_config(config: kube_client::Config) -> Result<Self, ConnectError> {
        Self::from_config_with(config, Settings::default()).await
    }

    /// As [`from_config`](Self::from_config), with settings. Their `kubeconfig` and `context` are not read.
    ///
    /// # Errors
    /// If its certificates, credentials or proxy are unusable.
    pub async fn from_config_with(mut config: kube_client::Config, settings: Settings) -> Result<Self, ConnectError> {
        if !config.headers.iter().any(|(name, _)| name == http::header::USER_AGENT) {
            let value = settings.user_agent.parse().map_err(|_| ConnectError::UserAgent)?;
            config.headers.push((http::header::USER_AGENT, value));
        }
        let in_pod = config.auth_info.token_file.as_deref() == Some(POD_TOKEN_FILE);
        Ok(Self { in_pod, ..Self::new(Connection::open(config).await?, settings) })
    }

    /// Sends everything through a kube-client that you built, say with tower layers that inject faults.
    /// Watches then share its connections, and its own retries and timeouts apply as well as ours.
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

    /// Reads and writes objects of type `K`.
    pub fn api<K: Typed>(&self) -> Api<K> {
        self.api_of(K::api_kind())
    }

    /// Reads and writes a kind that is known only at run time, as `kube_core::DynamicObject` or a view.
    pub fn api_of<K: Object>(&self, kind: Kind) -> Api<K> {
        Api::new(self.clone(), kind)
    }

    /// The pod's namespace, or that of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        self.connection.namespace()
    }

    /// The API server's host and port.
    pub fn host(&self) -> &str {
        self.connection.host()
    }

    /// Whether this replica may start a write: always, unless its manager holds an election and it does not lead.
    ///
    /// [`Api`] asks before each of its writes. Ask just before each write that goes another way, as to a cloud.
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

    /// The kube-client underneath, for what [`Api`] lacks, such as discovery or logs. Requests sent through it have
    /// no deadline, are not counted, hold back no reconcile, and are sent even by a replica that does not lead.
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

    /// Whether it uses a pod's service account. Its [namespace](Self::namespace) is then the pod's own, and otherwise
    /// whichever a kubeconfig context happens to name.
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
