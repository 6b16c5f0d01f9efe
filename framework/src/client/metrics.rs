use prometheus::{IntCounterVec, Opts, Registry};

#[derive(Clone)]
pub(crate) struct Metrics {
    requests: IntCounterVec,
}

impl Metrics {
    pub(crate) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let options = Opts::new("rest_client_requests_total", "Requests to the API server, by outcome.");
        let requests = IntCounterVec::new(options, &["code", "method", "host"])?;
        registry.register(Box::new(requests.clone()))?;
        Ok(Self { requests })
    }

    pub(super) fn count(&self, code: Option<http::StatusCode>, method: &http::Method, host: &str) {
        let code = code.as_ref().map_or("<error>", http::StatusCode::as_str);
        self.requests.with_label_values(&[code, method.as_str(), host]).inc();
    }
}
