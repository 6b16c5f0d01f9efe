//! Tools for testing a controller.
//!
//! | To | Use |
//! |---|---|
//! | Run one reconcile without a server, and check its writes | [`UnitTest`] |
//! | Run an operator against a real API server, as with Go's envtest | [`TestEnv`] |
//! | Check that it recovers from a crash or an error at each of its writes | [`explore()`] |
//! | Fail or delay the requests that you choose | [`Interceptor`] |
//! | Break its network connections | [`Proxy`] |
//!
//! [`TestEnv`] starts etcd and kube-apiserver on loopback, and kube-controller-manager on request. If
//! `KUBEBUILDER_ASSETS` is set, it takes them from that folder. Otherwise it looks on `PATH`, and then in its own cache
//! folder, into which it downloads them on first use. Its processes and files are removed when it is dropped or when
//! the test process ends, even by `SIGKILL`.
//!
//! A `TestEnv` is not tied to a tokio runtime, so all tests of a binary can share one in a `static`:
//!
//! ```no_run
//! use tokio::sync::OnceCell;
//! use trimtab::testenv::{TestEnv, eventually};
//!
//! async fn control_plane() -> &'static TestEnv {
//!     static SHARED: OnceCell<TestEnv> = OnceCell::const_new();
//!     SHARED.get_or_init(|| async { TestEnv::start().await.unwrap() }).await
//! }
//!
//! # async fn test() {
//! let env = control_plane().await;
//! // Run the code under test with `env.config()` or `env.kubeconfig()`, then:
//! eventually("a write", || async { env.requests().into_iter().find(|request| request.is_write()) }).await;
//! # }
//! ```

mod admin;
mod audit;
mod control_plane;
mod deploy;
mod download;
mod error;
mod eventually;
mod explore;
mod install;
mod interceptor;
mod keys;
mod login;
mod port;
mod programs;
mod proxy;
mod sandbox;
mod unit;

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_client::Config;

pub use self::audit::Request;
use self::control_plane::{ControlPlane, DATA, SNAPSHOT};
pub use self::deploy::Deployed;
pub use self::error::Error;
pub use self::eventually::eventually;
pub use self::explore::{ClusterState, Explored, Explorer, Finding, explore};
pub use self::interceptor::{Call, Interceptor, Reply};
pub use self::login::Login;
pub use self::port::Port;
use self::programs::Search;
pub use self::proxy::Proxy;
pub use self::unit::{Reconciled, UnitTest};
use crate::client::Client;

/// The options of [`TestEnv::start_with`]. Start from the default, and set the fields that you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The controllers of kube-controller-manager to run, such as `garbage-collector-controller` and
    /// `namespace-controller`. Default: none.
    ///
    /// If kube-controller-manager is not installed, the control plane starts without it and reports no error. Check
    /// [`TestEnv::has_controller_manager`].
    pub controllers: Vec<String>,
    /// Extra flags for kube-apiserver, such as `--watch-cache=false`. Default: none.
    pub api_server_args: Vec<String>,
    /// Whether the server writes an audit log, which [`TestEnv::requests`] needs. Default: true.
    pub audit: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { controllers: Vec::new(), api_server_args: Vec::new(), audit: true }
    }
}

/// A running etcd and kube-apiserver, with RBAC enabled. Dropping it ends the processes and removes their files.
///
/// There are no nodes, so Pods never run. No built-in controllers run either, unless [`Settings::controllers`] names
/// them. So by default owned objects are not garbage-collected, and a deleted namespace stays `Terminating`.
pub struct TestEnv {
    plane: Arc<ControlPlane>,
}

impl TestEnv {
    /// Starts etcd and kube-apiserver with the default [`Settings`], and waits until they are ready. If the programs
    /// are not installed, it downloads them first.
    ///
    /// # Errors
    /// - [`Error::Assets`] or [`Error::Install`] if the programs cannot be found or installed.
    /// - [`Error::Process`] if one exits, or is not ready within two minutes.
    /// - [`Error::Io`] if a temporary folder, a port or a process cannot be created.
    pub async fn start() -> Result<Self, Error> {
        Self::start_with(Settings::default()).await
    }

    /// Like [`start`](Self::start), with settings.
    ///
    /// # Errors
    /// As for `start`.
    pub async fn start_with(settings: Settings) -> Result<Self, Error> {
        on_a_thread(move || {
            let programs = Search::from_environment().find_or_install()?;
            Ok(Self { plane: Arc::new(ControlPlane::start(&programs, &settings)?) })
        })
        .await
    }

    /// Returns a kube-client `Config` for the administrator. It ignores proxy variables such as `HTTPS_PROXY`.
    pub fn config(&self) -> Config {
        self.plane.login.config()
    }

    /// Returns a new client for the administrator.
    ///
    /// Its connections end with the tokio runtime that uses them, so create one in each test, even if the tests share a
    /// `TestEnv`.
    pub async fn client(&self) -> Client {
        self.plane.login.client().await
    }

    /// Returns the path of a kubeconfig file for the administrator. The file is removed with the control plane.
    pub fn kubeconfig(&self) -> &Path {
        self.plane.login.kubeconfig()
    }

    /// Returns the path of a `kubectl` from the folder of kube-apiserver or from `PATH`, or `None` if there is none.
    pub fn kubectl(&self) -> Option<&Path> {
        self.plane.programs.kubectl.as_deref()
    }

    /// Returns whether kube-controller-manager was started. It is started if [`Settings::controllers`] is not empty and
    /// the program is installed.
    pub fn has_controller_manager(&self) -> bool {
        self.plane.controller_manager.is_some()
    }

    /// Creates or updates CustomResourceDefinitions, and waits until all their served versions can be listed.
    ///
    /// # Errors
    /// If the server rejects a CRD, its names conflict with another's, or it is not served within 60 s.
    pub async fn install_crds(&self, crds: impl IntoIterator<Item = CustomResourceDefinition>) -> Result<(), Error> {
        let crds: Vec<_> = crds.into_iter().collect();
        self.run(move |plane| plane.admin.install_crds(&crds)).await
    }

    /// Returns a login for a ServiceAccount, and creates the account if it does not exist.
    ///
    /// The account has no permissions until you bind a role to it. Its token is valid for 24 hours.
    ///
    /// # Errors
    /// If the server rejects the account, as when the namespace does not exist.
    pub async fn service_account(&self, namespace: &str, name: &str) -> Result<Login, Error> {
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        self.run(move |plane| {
            let token = plane.admin.service_account_token(&namespace, &name)?;
            plane.login.as_user(format!("system:serviceaccount:{namespace}:{name}"), token)
        })
        .await
    }

    /// Starts a [`Proxy`] to the API server, whose connections a test can break. It connects as the administrator.
    ///
    /// # Errors
    /// If it cannot open a port or write its kubeconfig.
    pub fn proxy(&self) -> Result<Proxy, Error> {
        Proxy::start(&self.plane.login)
    }

    /// Kills the API server, as in a crash. Its port stays reserved, and etcd keeps the objects. If it is already
    /// stopped, this does nothing.
    pub async fn stop_api_server(&self) {
        self.run(ControlPlane::stop_api_server).await;
    }

    /// Starts the API server again at the same address, and waits until it is ready. If it is running, this does
    /// nothing.
    ///
    /// # Errors
    /// If it exits, or is not ready within two minutes.
    pub async fn start_api_server(&self) -> Result<(), Error> {
        self.run(ControlPlane::start_api_server).await
    }

    /// Kills the API server and starts it again. A watch that resumes from before the last write then gets `410 Gone`.
    ///
    /// # Errors
    /// As for [`start_api_server`](Self::start_api_server).
    pub async fn restart_api_server(&self) -> Result<(), Error> {
        self.stop_api_server().await;
        self.start_api_server().await
    }

    /// Saves a copy of etcd's data for [`restore_snapshot`](Self::restore_snapshot), in place of any earlier copy. This
    /// restarts etcd and the API server.
    ///
    /// # Errors
    /// If the data cannot be copied, or a program does not start again.
    pub async fn save_snapshot(&self) -> Result<(), Error> {
        self.run(|plane| plane.copy_data(DATA, SNAPSHOT)).await
    }

    /// Restarts etcd and the API server with the [saved](Self::save_snapshot) data. Later writes are lost and
    /// resourceVersions go back, as when a cluster is restored from a backup.
    ///
    /// # Errors
    /// If no snapshot was saved, or a program does not start again. The control plane then stays down.
    pub async fn restore_snapshot(&self) -> Result<(), Error> {
        self.run(|plane| plane.copy_data(SNAPSHOT, DATA)).await
    }

    /// Returns every request that the API server has received from a client, oldest first.
    ///
    /// That includes the requests of all tests that share this control plane, so filter them by user or by namespace.
    ///
    /// # Panics
    /// If [`Settings::audit`] is off, or the log cannot be read. Returning an empty list instead would let a test for
    /// "no writes" pass by mistake.
    pub fn requests(&self) -> Vec<Request> {
        let log = self.plane.audit.as_ref().expect("`TestEnv::requests` needs `Settings::audit`");
        log.lock().requests().unwrap_or_else(|error| panic!("cannot read the audit log: {error}"))
    }

    /// Sets up `command` so that its process is killed together with this control plane, even if the test itself is
    /// killed. Call it before you spawn the command. The process joins the control plane's process group.
    pub fn supervise(&self, command: &mut Command) {
        self.plane.sandbox.enclose(command);
    }

    /// Stores a value past the API server's validation.
    #[cfg(test)]
    pub(crate) fn put_into_etcd(&self, key: &str, value: &str) {
        use base64::{Engine, prelude::BASE64_STANDARD};
        let [key, value] = [key, value].map(|text| BASE64_STANDARD.encode(text));
        let body = serde_json::json!({"key": key, "value": value}).to_string();
        self.plane.etcd_admin().send(http::Method::POST, "/v3/kv/put", body).unwrap();
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&ControlPlane) -> T + Send + 'static) -> T {
        let plane = Arc::clone(&self.plane);
        on_a_thread(move || work(&plane)).await
    }
}

impl fmt::Debug for TestEnv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestEnv").field("kubeconfig", &self.kubeconfig()).finish_non_exhaustive()
    }
}

/// Not `spawn_blocking`: a runtime that shuts down would wait for that, and an installation can take minutes.
async fn on_a_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, result) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || drop(done.send(work())));
    result.await.expect("a thread of the test environment panicked")
}
