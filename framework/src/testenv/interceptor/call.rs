//! One intercepted request, and what the client gets for it.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::{Method, Response, StatusCode, Uri, header, request::Parts};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::Shared;
use crate::testenv::Request;

pub(super) type Body = UnsyncBoxBody<Bytes, kube_client::Error>;

/// A request that an [`Interceptor`](super::Interceptor) has received. The API server sees it only if you call
/// [`forward`](Self::forward).
pub struct Call {
    request: Request,
    http: http::Request<Bytes>,
    shared: Arc<Shared>,
}

impl Call {
    pub(super) async fn read(request: http::Request<Incoming>, shared: Arc<Shared>) -> hyper::Result<Self> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        // Over HTTP/1.1 each watch has a connection to itself, so one that is held delays no other.
        head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        head.version = http::Version::HTTP_11;
        Ok(Self { request: describe(&head, &body), http: http::Request::from_parts(head, body), shared })
    }

    /// Returns the verb, resource and name of the request. Its `user`, `code` and `message` are not set.
    ///
    /// For a create with `generateName`, the name is the prefix followed by `*`.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Returns whether this is a watch from a resourceVersion, which a real server may answer with `410 Gone`. It is
    /// false for a streaming list.
    pub fn resumes_watch(&self) -> bool {
        self.request.verb == "watch" && !has_parameter(self.http.uri(), "sendInitialEvents=true")
    }

    /// Returns whether this is a write with `dryRun=All`, which stores nothing.
    pub fn is_dry_run(&self) -> bool {
        // The options of a deletion are its body.
        let options = (self.request.verb == "delete").then(|| serde_json::from_slice::<Value>(self.http.body()).ok());
        has_parameter(self.http.uri(), "dryRun=All") || options.flatten().is_some_and(|body| body["dryRun"][0] == "All")
    }

    /// Sends the request to the API server, and returns its response. If the server is down, the reply is
    /// [lost](Reply::lost).
    pub async fn forward(self) -> Reply {
        let (watches, resource) = (&self.shared.watches, &self.request.resource);
        if self.resumes_watch() && watches.take_expired(resource) {
            return Reply::status(410, "Expired");
        }
        let Ok(response) = self.shared.server.send(self.http.map(Into::into)).await else { return Reply::lost() };
        let response = response.map(BodyExt::boxed_unsync);
        Reply(Some(if self.request.verb == "watch" {
            response.map(|body| watches.add(resource, body))
        } else {
            response
        }))
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Call({})", self.request)
    }
}

/// The response that the client gets for a [`Call`]: the API server's own, an injected error, or none.
#[must_use]
pub struct Reply(pub(super) Option<Response<Body>>);

impl Reply {
    /// Creates an error response with a `Status` body, such as `Reply::status(503, "ServiceUnavailable")`. A 429 has
    /// `Retry-After: 1`.
    ///
    /// # Panics
    /// If `code` is not between 100 and 999.
    pub fn status(code: u16, reason: &str) -> Self {
        let message = "injected by the test";
        let status = json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message});
        let mut response = response(code, "application/json", status.to_string());
        if code == 429 {
            response.headers_mut().insert(header::RETRY_AFTER, 1.into());
        }
        Self(Some(response))
    }

    /// Creates a plain-text response, such as a gateway in front of the API server would send.
    ///
    /// # Panics
    /// If `code` is not between 100 and 999.
    pub fn text(code: u16, text: &str) -> Self {
        Self(Some(response(code, "text/plain", text.into())))
    }

    /// Sends no response. The client gets a network error, and cannot tell whether its request took effect.
    pub fn lost() -> Self {
        Self(None)
    }

    /// Returns the HTTP status code, or `None` if the reply is lost.
    pub fn code(&self) -> Option<u16> {
        self.0.as_ref().map(|response| response.status().as_u16())
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reply").field(&self.code()).finish()
    }
}

fn response(code: u16, content_type: &'static str, body: String) -> Response<Body> {
    let mut response = Response::new(kube_client::client::Body::from(body.into_bytes()).boxed_unsync());
    *response.status_mut() = StatusCode::from_u16(code).expect("an HTTP status has three digits");
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}

fn has_parameter(uri: &Uri, wanted: &str) -> bool {
    uri.query().is_some_and(|query| query.split('&').any(|parameter| parameter == wanted))
}

fn describe(head: &Parts, body: &[u8]) -> Request {
    let path: Vec<_> = head.uri.path().split('/').skip(1).collect();
    let path = match &path[..] {
        ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
        _ => &[],
    };
    let (namespace, path) = match path {
        ["namespaces", _, "status" | "finalize"] => ("", path),
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        _ => ("", path),
    };
    let part = |position: usize| percent_encoding::percent_decode_str(path.get(position).unwrap_or(&""));
    let [resource, mut name, subresource] = [0, 1, 2].map(|position| part(position).decode_utf8_lossy().into_owned());
    let is_collection = name.is_empty() && !resource.is_empty();
    let verb = match head.method {
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE if is_collection => "deletecollection",
        Method::DELETE => "delete",
        _ if has_parameter(&head.uri, "watch=true") => "watch",
        _ if is_collection => "list",
        _ => "get",
    };
    if verb == "create" && is_collection {
        let metadata = &serde_json::from_slice::<Value>(body).unwrap_or_default()["metadata"];
        let generated = || format!("{}*", metadata["generateName"].as_str().unwrap_or_default());
        name = metadata["name"].as_str().map_or_else(generated, str::to_owned);
    }
    let user_agent = head.headers.get(header::USER_AGENT).and_then(|value| value.to_str().ok());
    Request {
        verb: verb.into(),
        uri: head.uri.to_string(),
        user: String::new(),
        user_agent: user_agent.unwrap_or_default().into(),
        resource,
        subresource,
        namespace: namespace.into(),
        name,
        code: None,
        message: String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn request_is_described_in_the_words_of_the_audit_log() {
        for (method, uri, body, expected) in [
            ("GET", "/api/v1/pods?watch=true", "", "watch pods "),
            ("GET", "/apis/apps/v1/namespaces/shop/deployments", "", "list deployments shop"),
            ("GET", "/api/v1/namespaces/shop", "", "get namespaces shop"),
            ("PUT", "/api/v1/namespaces/shop/finalize", "", "update namespaces/finalize shop"),
            ("PATCH", "/apis/a.io/v1/namespaces/shop/webs/x/status?force=true", "", "patch webs/status shop/x"),
            ("POST", "/api/v1/namespaces/shop/pods", r#"{"metadata":{"name":"web"}}"#, "create pods shop/web"),
            ("POST", "/api/v1/namespaces/shop/pods", r#"{"metadata":{"generateName":"w-"}}"#, "create pods shop/w-*"),
            ("POST", "/api/v1/namespaces/shop/pods/web/eviction", "{}", "create pods/eviction shop/web"),
            ("DELETE", "/api/v1/nodes", "", "deletecollection nodes "),
        ] {
            let (head, ()) = http::Request::builder().method(method).uri(uri).body(()).unwrap().into_parts();
            assert_eq!(describe(&head, body.as_bytes()).to_string(), expected);
        }
    }
}
