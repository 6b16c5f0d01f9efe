use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube_client::Config;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

use super::{Error, keys};
use crate::client::Client;

/// The address and credentials with which one user connects to a [`TestEnv`](super::TestEnv).
#[derive(Clone)]
pub struct Login {
    pub(super) server: SocketAddr,
    pub(super) token: String,
    pub(super) certificate: Vec<u8>,
    user: String,
    kubeconfig: PathBuf,
}

impl Login {
    /// Writes the kubeconfig. `certificate` is the server's, as PEM.
    pub(super) fn new(
        kubeconfig: PathBuf,
        server: SocketAddr,
        certificate: Vec<u8>,
        user: String,
        token: String,
    ) -> Result<Self, Error> {
        let cluster =
            json!({"server": format!("https://{server}"), "certificate-authority-data": STANDARD.encode(&certificate)});
        let content = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testenv",
            "contexts": [{"name": "testenv", "context": {"cluster": "testenv", "user": user}}],
            "clusters": [{"name": "testenv", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
        });
        fs::write(&kubeconfig, format!("{content:#}\n"))
            .map_err(Error::io(format!("write {}", kubeconfig.display())))?;
        Ok(Self { server, token, certificate, user, kubeconfig })
    }

    pub(super) fn as_user(&self, user: String, token: String) -> Result<Self, Error> {
        Self::new(self.another_file(), self.server, self.certificate.clone(), user, token)
    }

    pub(super) fn through(&self, proxy: SocketAddr) -> Result<Self, Error> {
        Self::new(self.another_file(), proxy, self.certificate.clone(), self.user.clone(), self.token.clone())
    }

    fn another_file(&self) -> PathBuf {
        self.kubeconfig.with_file_name(format!("kubeconfig-{}", keys::random::<8>()))
    }

    /// Returns the user's name, as it appears in RBAC bindings and in [`Request::user`](super::Request::user).
    pub fn user(&self) -> &str {
        &self.user
    }

    /// Returns the path of a kubeconfig file for this user. The file is JSON, and is removed with the control plane.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Returns a kube-client `Config` for this user. It ignores proxy variables such as `HTTPS_PROXY`.
    pub fn config(&self) -> Config {
        let url = format!("https://{}", self.server).parse().expect("a socket address makes a valid URL");
        let mut config = Config::new(url);
        config.root_cert = Some(certificates(&self.certificate).map(|der| der.to_vec()).collect());
        config.auth_info.token = Some(self.token.as_str().into());
        config
    }

    /// Returns a new client for this user.
    pub async fn client(&self) -> Client {
        Client::from_config(self.config()).await.expect("the certificate and token that started the server are usable")
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("user", &self.user).field("server", &self.server).finish_non_exhaustive()
    }
}

pub(super) fn certificates(pem: &[u8]) -> impl Iterator<Item = CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten()
}
