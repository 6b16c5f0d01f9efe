//! The stack under a kube-client: TCP, proxy, TLS, HTTP/2 and authentication.
//!
//! kube-client's own stack speaks HTTP/1.1 without keepalive, so a connection that dies silently would freeze a
//! cache for many minutes.

use std::{io, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::{
        self,
        connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube_client::{
    Config,
    client::{Body, ConfigExt, middleware::ExtraHeadersLayer},
};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

use super::{ConnectError, auth::Auth, buffered::Buffered};

const TCP_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(30);

/// After how much silence an HTTP/2 ping is sent, and how long its answer may take.
#[derive(Clone, Copy)]
pub(super) struct Pings(Duration, Duration);

impl Pings {
    pub(super) const WATCH: Self = Self(KEEPALIVE, Duration::from_secs(15));
    /// A request that timed out leaves its dead connection in the pool, and a leader has no time to find that out.
    pub(super) const LEASE: Self = Self(Duration::from_secs(2), Duration::from_secs(2));
}

/// Opens a byte stream to the server, directly or through a proxy.
type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// All that connections to one cluster share. Loading it may run an exec plugin, and so blocks.
pub(super) struct Transport {
    config: Config,
    tls: rustls::ClientConfig,
    server_name: Option<ServerName<'static>>,
    dialer: Dialer,
    auth: Arc<Auth>,
    headers: ExtraHeadersLayer,
}

impl Transport {
    pub(super) fn load(config: Config) -> Result<Self, ConnectError> {
        let unusable = |error: kube_client::Error| ConnectError::Unusable(error.to_string());
        let auth = Arc::new(Auth::load(&config)?);
        let tls = config.rustls_client_config().map_err(unusable)?;
        let headers = config.extra_headers_layer().map_err(unusable)?;
        let server_name = config.tls_server_name.clone().map(ServerName::try_from).transpose();
        let server_name = server_name.map_err(|_| ConnectError::Unusable("tls-server-name is no host name".into()))?;
        Ok(Self { dialer: dialer(config.proxy_url.as_ref(), &tls)?, config, tls, server_name, auth, headers })
    }

    pub(super) fn config(&self) -> &Config {
        &self.config
    }

    /// A client with a pool of its own.
    pub(super) fn client(&self, Pings(silence, patience): Pings) -> kube_client::Client {
        let mut https = HttpsConnectorBuilder::new().with_tls_config(self.tls.clone()).https_or_http();
        if let Some(name) = &self.server_name {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        let https = https.enable_all_versions().wrap_connector(self.dialer.clone().map_response(Buffered::around));
        let connector = BoxCloneSyncService::new(https.map_future(|connecting| async {
            let timed_out = || io::Error::new(io::ErrorKind::TimedOut, "the handshake timed out");
            tokio::time::timeout(HANDSHAKE_TIMEOUT, connecting).await.unwrap_or_else(|_| Err(timed_out().into()))
        }));
        let http = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .http2_keep_alive_interval(silence)
            .http2_keep_alive_timeout(patience)
            .http2_keep_alive_while_idle(true)
            // What the server may send ahead of the decoder, and so what a fast list costs in memory.
            .http2_initial_stream_window_size(1 << 20)
            // Each frame costs an allocation and a hand-over between two tasks, and the default is 16 KiB.
            .http2_max_frame_size(64 << 10)
            .build::<_, Body>(connector);
        let auth = Arc::clone(&self.auth);
        let service = ServiceBuilder::new()
            .layer(self.config.base_uri_layer())
            .map_request(move |request| auth.add_token_from_file(request))
            .option_layer(self.auth.layer.as_ref())
            .layer(&self.headers)
            .map_err(BoxError::from)
            .service(http);
        kube_client::Client::new(service, self.config.default_namespace.clone())
    }
}

fn dialer(proxy: Option<&Uri>, tls: &rustls::ClientConfig) -> Result<Dialer, ConnectError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_connect_timeout(Some(TCP_CONNECT_TIMEOUT));

    let Some(proxy) = proxy else {
        return Ok(Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };
    let login = login_of(proxy);
    match proxy.scheme_str() {
        Some("http" | "https") => {
            let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
            let mut tunnel = Tunnel::new(proxy.clone(), to_proxy.wrap_connector(tcp));
            let basic = login.map(|(user, password)| BASE64_STANDARD.encode(format!("{user}:{password}")));
            if let Some(Ok(header)) = basic.map(|basic| format!("Basic {basic}").parse()) {
                tunnel = tunnel.with_auth(header);
            }
            Ok(Dialer::new(tunnel.map_err(BoxError::from)))
        }
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(proxy.clone(), tcp);
            if let Some((user, password)) = login {
                socks = socks.with_auth(user, password);
            }
            Ok(Dialer::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)))
        }
        _ => Err(ConnectError::Unusable("the proxy's URL must begin with http://, https:// or socks5://".into())),
    }
}

fn login_of(proxy: &Uri) -> Option<(String, String)> {
    let (login, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(user), decode(password)))
}
