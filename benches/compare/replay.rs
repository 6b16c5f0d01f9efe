//! Serves a [`Recording`] at full speed: `/version`, and list and watch of all Pods, over TLS on loopback.

use std::convert::Infallible;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::recording::{Format, Framing, Recording, bookmark, expired};
use crate::rest::{JSON, PROTOBUF, Rest, cluster};

type Reply = Response<StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;

pub(crate) struct Replay {
    recording: Arc<Recording>,
    version: Bytes,
    tls: TlsAcceptor,
    kubeconfig: Value,
}

/// What a watch gets after [`Server::cue`].
#[derive(Clone, Copy)]
pub(crate) enum Cue {
    Update,
    Expire,
}

/// The server of one turn.
pub(crate) struct Server {
    script: Arc<Script>,
    kubeconfig: NamedTempFile,
    _accepting: AbortOnDropHandle<()>,
}

struct Script {
    recording: Arc<Recording>,
    version: Bytes,
    pods: usize,
    cue: Cue,
    cued: Notify,
    lists: AtomicUsize,
}

impl Replay {
    /// The real server is gone afterwards. Its certificate stays in use.
    pub(crate) async fn record() -> Result<Self> {
        let cluster = cluster().await;
        let rest = Rest::new(&cluster);
        let beside = |name: &str| cluster.kubeconfig().with_file_name(name);
        let chain = CertificateDer::pem_file_iter(beside("certs/apiserver.crt"))?.flatten().collect();
        let key = PrivateKeyDer::from_pem_file(beside("certs/apiserver.key"))?;
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is what kube-client builds with")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut tls = tls.with_no_client_auth().with_single_cert(chain, key)?;
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self {
            recording: Arc::new(Recording::make(&rest).await?),
            version: rest.get("/version", JSON).await?,
            tls: TlsAcceptor::from(Arc::new(tls)),
            kubeconfig: serde_json::from_slice(&fs::read(cluster.kubeconfig())?)?,
        })
    }

    pub(crate) async fn serve(&self, pods: usize, cue: Cue) -> Result<Server> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (mut content, kubeconfig) = (self.kubeconfig.clone(), NamedTempFile::new()?);
        content["clusters"][0]["cluster"]["server"] = format!("https://{}", listener.local_addr()?).into();
        fs::write(&kubeconfig, content.to_string())?;

        let (recording, version) = (Arc::clone(&self.recording), self.version.clone());
        let script = Arc::new(Script { recording, version, pods, cue, cued: Notify::new(), lists: 0.into() });
        let (serving, tls) = (Arc::clone(&script), self.tls.clone());
        let accepting = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(Arc::clone(&serving).converse(tls.clone(), stream));
            }
        });
        Ok(Server { script, kubeconfig, _accepting: AbortOnDropHandle::new(accepting) })
    }
}

impl Server {
    pub(crate) fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }

    /// It reaches one watch, even one that is not yet open.
    pub(crate) fn cue(&self) {
        self.script.cued.notify_one();
    }

    /// How many lists have begun, streaming or not.
    pub(crate) fn lists(&self) -> usize {
        self.script.lists.load(Ordering::Relaxed)
    }
}

impl Script {
    async fn converse(self: Arc<Self>, tls: TlsAcceptor, stream: TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let stream = tls.accept(stream).await?;
        let service = service_fn(|request| std::future::ready(Arc::clone(&self).answer(&request)));
        if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
            Ok(http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await?)
        } else {
            Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
        }
    }

    fn answer(self: Arc<Self>, request: &Request<Incoming>) -> http::Result<Reply> {
        match request.uri().path().trim_end_matches('/') {
            "/api/v1/pods" => {}
            "/version" => return reply(200, JSON, stream::iter([self.version.clone()]).boxed()),
            _ => return reply(404, "text/plain", stream::iter(["this replay serves only Pods".into()]).boxed()),
        }
        let query = request.uri().query().unwrap_or_default();
        let parameter = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let number = |name| parameter(name).and_then(|text| text.parse::<usize>().ok());
        let accept = request.headers().get("accept");
        let is_protobuf = accept.is_some_and(|accept| accept.as_bytes().starts_with(PROTOBUF.as_bytes()));
        let (format, content_type) = if is_protobuf { (Format::Protobuf, PROTOBUF) } else { (Format::Json, JSON) };

        if matches!(parameter("watch"), Some("true" | "1")) {
            let content_type = if is_protobuf { format!("{PROTOBUF};stream=watch") } else { JSON.to_owned() };
            return reply(200, &content_type, self.watch(format, parameter("sendInitialEvents") == Some("true")));
        }
        let start = number("continue").unwrap_or(0).min(self.pods - 1);
        self.lists.fetch_add(usize::from(start == 0), Ordering::Relaxed);
        // The real server, too, ignores the limit of a list at version 0.
        let limit = number("limit").filter(|&limit| limit > 0 && number("resourceVersion") != Some(0));
        let page = start..limit.map_or(self.pods, |limit| self.pods.min(start + limit));
        reply(200, content_type, stream::iter(self.recording.list(self.pods, format, page)).boxed())
    }

    /// The events go out back to back. Flushed one by one, they would make the replay the limit.
    fn watch(self: Arc<Self>, format: Format, lists: bool) -> BoxStream<'static, Bytes> {
        let mut initial = Vec::new();
        if lists {
            self.lists.fetch_add(1, Ordering::Relaxed);
            initial = vec![self.recording.stamped(self.pods, format, Framing::Added), bookmark(self.pods, format)];
        }
        let later = async move {
            self.cued.notified().await;
            match self.cue {
                Cue::Expire => stream::iter([expired(format)]).boxed(),
                Cue::Update => {
                    let updates = self.recording.stamped(self.pods, format, Framing::Modified);
                    stream::iter([updates]).chain(stream::pending()).boxed()
                }
            }
        };
        stream::iter(initial).chain(stream::once(later).flatten()).boxed()
    }
}

fn reply(status: u16, content_type: &str, chunks: BoxStream<'static, Bytes>) -> http::Result<Reply> {
    let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk))).boxed());
    Response::builder().status(status).header("content-type", content_type).body(body)
}
