//! The inspector over HTTP.

use std::{future::ready, sync::Arc};

use axum::{
    Router,
    extract::{self, Request, State},
    http::{HeaderValue, Method, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use serde::Serialize;
use tokio::sync::Semaphore;

use super::{
    Inspector,
    resources::ResourceFilter,
    search::{KeyFilter, Query},
};

const REPORTS_AT_ONCE: usize = 2;
const STYLE: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 14] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", STYLE, include_str!("page/style.css")),
    ("/pipeline.css", STYLE, include_str!("page/pipeline.css")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/api.js", SCRIPT, include_str!("page/api.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/format.js", SCRIPT, include_str!("page/format.js")),
    ("/health.js", SCRIPT, include_str!("page/health.js")),
    ("/keys.js", SCRIPT, include_str!("page/keys.js")),
    ("/list.js", SCRIPT, include_str!("page/list.js")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/pipeline.js", SCRIPT, include_str!("page/pipeline.js")),
    ("/resources.js", SCRIPT, include_str!("page/resources.js")),
    ("/view.js", SCRIPT, include_str!("page/view.js")),
];

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

impl Inspector {
    pub(crate) fn routes(self) -> Router {
        let files = FILES.into_iter().fold(Router::new(), |router, (path, media_type, content)| {
            router.route(path, get(move || ready(([(header::CONTENT_TYPE, media_type)], content))))
        });
        let routes = files
            .route("/api/pipeline", get(pipeline))
            .route("/api/resources", get(resources))
            .route("/api/keys", get(keys));
        routes
            .layer(middleware::from_fn(guard))
            .with_state(Served { inspector: Arc::new(self), turns: Arc::new(Semaphore::new(REPORTS_AT_ONCE)) })
    }
}

#[derive(Clone)]
struct Served {
    inspector: Arc<Inspector>,
    turns: Arc<Semaphore>,
}

async fn pipeline(State(served): State<Served>) -> Response {
    served.json(Inspector::pipeline).await
}

async fn resources(State(served): State<Served>, query: extract::Query<Query<ResourceFilter>>) -> Response {
    served.json(move |inspector| inspector.resources(&query)).await
}

async fn keys(State(served): State<Served>, query: extract::Query<Query<KeyFilter>>) -> Response {
    served.json(move |inspector| inspector.keys(&query)).await
}

impl Served {
    /// A report reads every key, so it is made off the threads that reconcile. It cannot be cancelled there, so
    /// requests take turns, and one that is given up while it waits costs nothing.
    async fn json<T: Serialize>(self, report: impl FnOnce(&Inspector) -> T + Send + 'static) -> Response {
        let turn = self.turns.acquire_owned().await;
        let make = move || turn.ok().and_then(|_turn| serde_json::to_vec(&report(&self.inspector)).ok());
        match tokio::task::spawn_blocking(make).await {
            Ok(Some(body)) => ([(header::CONTENT_TYPE, "application/json")], body).into_response(),
            _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
}

/// Listening on loopback is not enough: a web site can point its own name at 127.0.0.1, and then read what answers.
async fn guard(request: Request, next: Next) -> Response {
    let hosts: Vec<_> = request.headers().get_all(header::HOST).iter().collect();
    let is_for_us = matches!(hosts[..], [host] if host.to_str().is_ok_and(is_local))
        && request.uri().authority().is_none_or(|target| is_local(target.as_str()));
    let mut response = if !is_for_us {
        (StatusCode::FORBIDDEN, "the inspector answers only to localhost, 127.0.0.1 and [::1]\n").into_response()
    } else if request.method() != Method::GET {
        (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET")], "the inspector is read-only\n").into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn is_local(authority: &str) -> bool {
    let with_port = authority.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    let host = with_port.map_or(authority, |(host, _)| host);
    ["localhost", "127.0.0.1", "[::1]"].iter().any(|local| local.eq_ignore_ascii_case(host))
}
