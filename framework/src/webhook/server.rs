//! The HTTPS server of the webhooks.

use std::{io, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{StatusCode, header},
    routing::post,
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use prometheus::{IntCounterVec, Opts, Registry};
use rustls::{ServerConfig, crypto::CryptoProvider};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{Install, Webhooks, admission, conversion, keeper::Keeper};
use crate::client::Client;

/// The API server takes objects of 3 MiB, and a review holds the old one too.
const MAX_ADMISSION_SIZE: usize = 7 << 20;
/// A review holds every object of a list.
const MAX_CONVERSION_SIZE: usize = 64 << 20;
const MAX_CONNECTIONS: usize = 512;
/// How long the API server waits for an answer, and so how long we wait for a handshake, a body or a drain.
const PATIENCE: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it never sends a request into one that we are closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// A pod that is told to stop stays among its Service's endpoints for a moment.
const LINGER_IN_POD: Duration = Duration::from_secs(5);

pub(crate) struct Server {
    routes: Router,
    keeper: Keeper,
}

/// From a review's request to its response, or to the message of a rejection.
type Answer = Box<dyn Fn(&Value) -> Result<Value, String> + Send + Sync>;

/// What differs between the endpoints.
struct Endpoint {
    path: String,
    review_kind: (&'static str, &'static str),
    max_size: usize,
    answer: Answer,
    refusal: fn(&str) -> Value,
}

impl Server {
    pub(crate) fn new(
        webhooks: Webhooks,
        install: Install,
        client: Client,
        registry: &Registry,
    ) -> prometheus::Result<Self> {
        let options = Opts::new("trimtab_webhook_requests_total", "Reviews that a webhook has answered, by result.");
        let requests = IntCounterVec::new(options, &["webhook", "result"])?;
        registry.register(Box::new(requests.clone()))?;

        let configurations = webhooks.configurations(&install);
        let admissions = webhooks.admissions.into_iter().map(|admission| Endpoint {
            path: admission.path(),
            review_kind: ("admission.k8s.io/v1", "AdmissionReview"),
            max_size: MAX_ADMISSION_SIZE,
            answer: Box::new(move |request| admission.answer(request)),
            refusal: admission::denial,
        });
        let conversions = webhooks.conversions.into_values().map(|conversion| Endpoint {
            path: conversion.path(),
            review_kind: ("apiextensions.k8s.io/v1", "ConversionReview"),
            max_size: MAX_CONVERSION_SIZE,
            answer: Box::new(move |request| conversion.answer(request)),
            refusal: conversion::failure,
        });
        let routes = admissions.chain(conversions).map(Arc::new).fold(Router::new(), |routes, endpoint| {
            let (path, requests) = (endpoint.path.clone(), requests.clone());
            routes.route(
                &path,
                post(|body: Body| async move {
                    let (code, result, review) = Arc::clone(&endpoint).review(body).await;
                    requests.with_label_values(&[endpoint.path.as_str(), result]).inc();
                    (code, [(header::CONTENT_TYPE, "application/json")], review.to_string())
                }),
            )
        });
        Ok(Self {
            routes,
            keeper: Keeper { source: webhooks.source, install, configurations, client, served: Arc::default() },
        })
    }

    pub(crate) fn readiness(&self) -> impl Fn() -> Result<(), String> + Send + Sync + use<> {
        let served = Arc::clone(&self.keeper.served);
        move || served.check()
    }

    /// Serves until `stop`, and then answers the requests that it has begun.
    pub(crate) async fn run(self, socket: std::net::TcpListener, stop: CancellationToken) -> io::Result<()> {
        let tls = ServerConfig::builder_with_provider(Arc::new(provider())).with_safe_default_protocol_versions();
        let tls = tls.map_err(io::Error::other)?.with_no_client_auth().with_cert_resolver(self.keeper.served.clone());
        let (tls, mut listener) = (TlsAcceptor::from(Arc::new(tls)), TcpListener::from_std(socket)?);
        tracing::info!(address = %listener.local_addr()?, "serving webhooks");

        let (mut connections, drain) = (JoinSet::new(), CancellationToken::new());
        let accepting = async {
            loop {
                while connections.try_join_next().is_some() {}
                if connections.len() >= MAX_CONNECTIONS {
                    connections.join_next().await;
                }
                let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
                connections.spawn(serve(stream, tls.clone(), self.routes.clone(), drain.clone()));
            }
        };
        let stopped = async {
            stop.cancelled().await;
            sleep(if self.keeper.client.is_in_pod() { LINGER_IN_POD } else { Duration::ZERO }).await;
        };
        tokio::select! {
            () = accepting => {}
            () = self.keeper.run() => {}
            () = stopped => {}
        }
        drop(listener);
        drain.cancel();
        let _ = timeout(PATIENCE, async { while connections.join_next().await.is_some() {} }).await;
        connections.shutdown().await;
        Ok(())
    }
}

async fn serve(stream: TcpStream, tls: TlsAcceptor, routes: Router, drain: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await else { return };
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)));
    if drain.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

impl Endpoint {
    /// The status code, the result for the metric, and the review to send back.
    async fn review(self: Arc<Self>, body: Body) -> (StatusCode, &'static str, Value) {
        let ((api_version, kind), refusal) = (self.review_kind, self.refusal);
        let review = |response| json!({"apiVersion": api_version, "kind": kind, "response": response});
        let request = match self.read(body).await {
            Ok(request) => request,
            Err(problem) => {
                return (StatusCode::BAD_REQUEST, "malformed", review(refusal(&format!("the {kind} {problem}"))));
            }
        };
        let uid = request["uid"].clone();
        let (result, mut response) = match tokio::task::spawn_blocking(move || (self.answer)(&request)).await {
            Ok(Ok(response)) => ("allowed", response),
            Ok(Err(message)) => ("denied", refusal(&message)),
            Err(_) => ("panicked", refusal("the webhook panicked; the operator's log says why")),
        };
        response["uid"] = uid;
        (StatusCode::OK, result, review(response))
    }

    async fn read(&self, body: Body) -> Result<Value, String> {
        let Ok(Ok(bytes)) = timeout(PATIENCE, to_bytes(body, self.max_size)).await else {
            return Err(format!("is incomplete, or larger than {} MiB", self.max_size >> 20));
        };
        let mut review: Value = serde_json::from_slice(&bytes).map_err(|error| format!("is not JSON: {error}"))?;
        let request = review.get_mut("request").map(Value::take).filter(|request| request["uid"].is_string());
        request.ok_or_else(|| "has no request with a uid".into())
    }
}

/// It is named, since the process's default is not a library's to set.
pub(super) fn provider() -> CryptoProvider {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is what kube-client builds with")]
    rustls::crypto::ring::default_provider()
}
