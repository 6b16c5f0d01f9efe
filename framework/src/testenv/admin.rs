//! The few requests that the test environment makes itself. They block, so they tie it to no runtime.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig, TlsConfigBuilder};

use super::Error;

const TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);
const TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Admin {
    agent: ureq::Agent,
    url: String,
    token: Option<String>,
}

impl Admin {
    /// For etcd.
    pub(super) fn plain(server: SocketAddr) -> Self {
        Self { agent: agent(tls().build()), url: format!("http://{server}"), token: None }
    }

    pub(super) fn secure(server: SocketAddr, certificate: &[u8], token: Option<&str>) -> Self {
        let roots = super::login::certificates(certificate).map(|der| Certificate::from_der(&der).to_owned());
        let tls = tls().root_certs(RootCerts::new_with_certs(&roots.collect::<Vec<_>>())).build();
        Self { agent: agent(tls), url: format!("https://{server}"), token: token.map(str::to_owned) }
    }

    pub(super) fn get(&self, path: &str) -> Result<Value, String> {
        self.send(Method::GET, path, String::new())
    }

    pub(super) fn install_crds(&self, crds: &[CustomResourceDefinition]) -> Result<(), Error> {
        let failed = |crd| Error::request(format!("install the CRD {}", name(crd)));
        for crd in crds {
            self.apply(&crd_path(crd), &json!(crd)).map_err(failed(crd))?;
        }
        let deadline = Instant::now() + TIMEOUT;
        for crd in crds {
            while !self.is_served(crd).map_err(failed(crd))? {
                if Instant::now() > deadline {
                    return Err(failed(crd)(format!("it was not served after {TIMEOUT:?}")));
                }
                std::thread::sleep(POLL);
            }
        }
        Ok(())
    }

    /// Whether every served version is in discovery and can be listed. Both come a moment after `Established`.
    fn is_served(&self, crd: &CustomResourceDefinition) -> Result<bool, String> {
        let stored = self.get(&crd_path(crd))?;
        let mut conditions = stored["status"]["conditions"].as_array().into_iter().flatten();
        if let Some(clash) =
            conditions.find(|condition| condition["type"] == "NamesAccepted" && condition["status"] == "False")
        {
            return Err(clash["message"].as_str().unwrap_or("its names clash with another's").to_owned());
        }
        let plural = &crd.spec.names.plural;
        Ok(crd.spec.versions.iter().filter(|version| version.served).all(|version| {
            let path = format!("/apis/{}/{}", crd.spec.group, version.name);
            let discovery = self.get(&path).unwrap_or_default();
            discovery["resources"].as_array().into_iter().flatten().any(|resource| resource["name"] == **plural)
                && self.get(&format!("{path}/{plural}?limit=1")).is_ok()
        }))
    }

    pub(super) fn service_account_token(&self, namespace: &str, name: &str) -> Result<String, Error> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}");
        let request = json!({"spec": {"expirationSeconds": TOKEN_LIFETIME.as_secs()}});
        self.apply(&path, &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}))
            .and_then(|_| self.send(Method::POST, &format!("{path}/token"), request.to_string()))
            .and_then(|reply| Ok(reply["status"]["token"].as_str().ok_or("the reply holds no token")?.to_owned()))
            .map_err(Error::request(format!("log in as ServiceAccount {namespace}/{name}")))
    }

    pub(super) fn apply_object(&self, object: &Value) -> Result<(), Error> {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap_or_default());
        let applied = self.path_of(object).and_then(|path| self.apply(&path, object));
        applied.map(drop).map_err(Error::request(format!("apply the {kind} {name}")))
    }

    pub(super) fn path_of(&self, object: &Value) -> Result<String, String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let [version, kind] = ["apiVersion", "kind"].map(|field| text(&object[field]));
        let [namespace, name] = ["namespace", "name"].map(|field| text(&object["metadata"][field]));
        let root = if version.contains('/') { format!("/apis/{version}") } else { format!("/api/{version}") };
        let discovery = self.get(&root)?;
        let mut resources = discovery["resources"].as_array().into_iter().flatten();
        let resource = resources.find(|resource| resource["kind"] == kind && !text(&resource["name"]).contains('/'));
        let resource = resource.ok_or("the server does not have that kind")?;
        let within = match (resource["namespaced"] == true, namespace.as_str()) {
            (false, _) => String::new(),
            (true, "") => "/namespaces/default".into(),
            (true, namespace) => format!("/namespaces/{namespace}"),
        };
        Ok(format!("{root}{within}/{}/{name}", text(&resource["name"])))
    }

    /// Waits until `user` has the first permission of `role`. The server learns of new roles through a watch.
    pub(super) fn wait_for_role(&self, user: &str, role: &Value) -> Result<(), Error> {
        let rule = &role["rules"][0];
        let Some(resource) = rule["resources"][0].as_str() else { return Ok(()) };
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = json!({
            "namespace": role["metadata"]["namespace"],
            "verb": rule["verbs"][0],
            "group": rule["apiGroups"][0],
            "resource": resource,
            "subresource": subresource,
            "name": rule["resourceNames"][0],
        });
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}}).to_string();
        let failed = |reason| Error::Request { action: format!("grant the role {}", role["metadata"]["name"]), reason };
        let (path, deadline) = ("/apis/authorization.k8s.io/v1/subjectaccessreviews", Instant::now() + TIMEOUT);
        while self.send(Method::POST, path, review.clone()).map_err(failed)?["status"]["allowed"] != true {
            if Instant::now() > deadline {
                return Err(failed(format!("it had no effect after {TIMEOUT:?}")));
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    pub(super) fn apply(&self, path: &str, object: &Value) -> Result<Value, String> {
        let path = format!("{path}?fieldManager=testenv&force=true");
        self.send_as("application/apply-patch+yaml", Method::PATCH, &path, object.to_string())
    }

    pub(super) fn merge(&self, path: &str, patch: &Value) -> Result<Value, String> {
        self.send_as("application/merge-patch+json", Method::PATCH, path, patch.to_string())
    }

    /// The reply, which is null unless it is JSON.
    pub(super) fn send(&self, method: Method, path: &str, body: String) -> Result<Value, String> {
        self.send_as("application/json", method, path, body)
    }

    fn send_as(&self, content_type: &str, method: Method, path: &str, body: String) -> Result<Value, String> {
        let mut request = http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = request.header("content-type", content_type).body(body).map_err(|error| error.to_string())?;
        let mut response = self.agent.run(request).map_err(|error| error.to_string())?;
        let text = response.body_mut().read_to_string().map_err(|error| error.to_string())?;
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();
        if response.status().is_success() {
            return Ok(reply);
        }
        // A health endpoint lists every check, and marks those that pass.
        let failing = || text.lines().filter(|line| !line.starts_with("[+]")).collect::<Vec<_>>().join(", ");
        Err(reply["message"].as_str().map_or_else(|| format!("{}: {}", response.status(), failing()), str::to_owned))
    }
}

/// Trusts what the system trusts.
pub(super) fn tls() -> TlsConfigBuilder {
    TlsConfig::builder().unversioned_rustls_crypto_provider(provider()).root_certs(RootCerts::PlatformVerifier)
}

/// The provider is named, since the process's default is not a library's to set.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is what kube-client builds with")]
pub(super) fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn agent(tls: TlsConfig) -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None).tls_config(tls).user_agent("testenv");
    config.http_status_as_error(false).timeout_global(Some(TIMEOUT)).build().new_agent()
}

fn name(crd: &CustomResourceDefinition) -> String {
    format!("{}.{}", crd.spec.names.plural, crd.spec.group)
}

fn crd_path(crd: &CustomResourceDefinition) -> String {
    format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", name(crd))
}
