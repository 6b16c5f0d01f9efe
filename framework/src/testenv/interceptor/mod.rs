//! A proxy that understands requests, so that a test can spoil single ones.

mod call;
mod watches;

use std::{fmt, io, net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use futures_util::{FutureExt, future::BoxFuture};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::call::{Call, Reply};
use self::watches::Watches;
use super::{Error, Login, Proxy, control_plane::KEY, login::certificates};

/// An HTTP proxy between one client and the API server, which passes each request to your function. The function can
/// forward the request, delay it, reject it or drop its response.
///
/// ```no_run
/// use trimtab::testenv::{Call, Interceptor, Reply, TestEnv};
///
/// # async fn test(env: TestEnv) -> Result<(), trimtab::testenv::Error> {
/// let login = env.service_account("default", "operator").await?;
/// // Every status write takes effect, and the operator never hears so.
/// let interceptor = Interceptor::start(&login, async |call: Call| {
///     let is_status = call.request().subresource == "status";
///     let reply = call.forward().await;
///     if is_status { Reply::lost() } else { reply }
/// })
/// .await?;
/// // Run the operator with `interceptor.login().config()` or `interceptor.login().kubeconfig()`.
/// # Ok(()) }
/// ```
///
/// It listens on loopback, and runs on the tokio runtime that started it until it is dropped.
pub struct Interceptor {
    login: Login,
    shared: Arc<Shared>,
    _serving: DropGuard,
}

struct Shared {
    rule: Box<dyn Fn(Call) -> BoxFuture<'static, Reply> + Send + Sync>,
    server: kube_client::Client,
    watches: Watches,
}

impl Interceptor {
    /// Starts an interceptor for the user of `login`. Connect the client under test with [`login`](Self::login).
    ///
    /// `rule` is called for every request, concurrently, and returns the response that the client gets. It runs to its
    /// end even if the client disconnects. If it panics, the reply is [lost](Reply::lost).
    ///
    /// # Errors
    /// If no port can be opened, or the control plane's files cannot be read.
    pub async fn start<F>(login: &Login, rule: impl Fn(Call) -> F + Send + Sync + 'static) -> Result<Self, Error>
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let failed = || Error::io("start an interceptor");
        let tls = tls(login).map_err(io::Error::other).map_err(failed())?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed())?;
        let address = listener.local_addr().map_err(failed())?;

        // Each request brings its own credentials, and a retry would hide a failure from the rule.
        let mut config = login.config();
        (config.default_retry, config.auth_info) = (false, Default::default());
        let server = config.try_into().map_err(io::Error::other).map_err(failed())?;
        let shared =
            Arc::new(Shared { rule: Box::new(move |call| rule(call).boxed()), server, watches: Watches::new() });

        let stop = CancellationToken::new();
        let (serving, stopping) = (Arc::clone(&shared), stop.clone());
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            loop {
                let Ok((stream, _)) = listener.accept().await else { continue };
                let connection = serve(Arc::clone(&serving), tls.clone(), stream);
                tokio::spawn(stopping.clone().run_until_cancelled_owned(connection));
            }
        }));
        Ok(Self { login: login.through(address)?, shared, _serving: stop.drop_guard() })
    }

    /// Returns a login for the same user that connects through this interceptor.
    pub fn login(&self) -> &Login {
        &self.login
    }

    /// Starts a [`Proxy`] in front of this interceptor, for a test that also breaks whole connections.
    ///
    /// # Errors
    /// If it cannot open a port or write its kubeconfig.
    pub fn proxy(&self) -> Result<Proxy, Error> {
        Proxy::start(&self.login)
    }

    /// Pauses the open watches of a resource, such as `configmaps`, so that the client's cache falls behind.
    ///
    /// Their events are delayed until [`resume_watches`](Self::resume_watches), or discarded by
    /// [`expire_watches`](Self::expire_watches). Watches that are opened later are not paused.
    pub fn pause_watches(&self, resource: &str) {
        self.shared.watches.hold(resource);
    }

    /// Resumes all paused watches, which then deliver the delayed events.
    pub fn resume_watches(&self) {
        self.shared.watches.release();
    }

    /// Ends all paused watches without delivering their events. Each one's attempt to resume gets `410 Gone`, so the
    /// client has to list again.
    pub fn expire_watches(&self) {
        self.shared.watches.expire();
    }
}

impl fmt::Debug for Interceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Interceptor").field(&self.login).finish()
    }
}

/// It borrows the API server's certificate, so the client has nothing new to trust.
fn tls(login: &Login) -> Result<TlsAcceptor> {
    let key = PrivateKeyDer::from_pem_file(login.kubeconfig().with_file_name(KEY))?;
    let config = rustls::ServerConfig::builder_with_provider(super::admin::provider());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    let mut config = config.with_single_cert(certificates(&login.certificate).collect(), key)?;
    config.alpn_protocols = vec![b"h2".into()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}

async fn serve(shared: Arc<Shared>, tls: TlsAcceptor, stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(tls.accept(stream).await?);
    // An error resets the request's stream, and leaves the connection open.
    let answer = service_fn(|request: http::Request<Incoming>| {
        let shared = Arc::clone(&shared);
        async move {
            let call = Call::read(request, Arc::clone(&shared)).await?;
            // In a task of its own, so that the rule runs to its end even if the client goes away.
            tokio::spawn((shared.rule)(call)).await?.0.context("the reply is lost")
        }
    });
    Ok(http2::Builder::new(TokioExecutor::new()).serve_connection(stream, answer).await?)
}
