//! The `Authorization` header. kube-client supplies it, except where it would refuse or panic on what kubectl accepts
//! or explains.

use std::{fs, time::Duration};

use http::{HeaderValue, Request, header::AUTHORIZATION};
use kube_client::{
    Config,
    client::{AuthError, ConfigExt, middleware::AuthLayer},
};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::time::Instant;

use super::{ConnectError, error::auth_failure};

/// The kubelet replaces a pod's token well over a minute before it expires.
const REREAD_AFTER: Duration = Duration::from_secs(60);

/// At most one of the two is set.
pub(super) struct Auth {
    pub(super) layer: Option<AuthLayer>,
    token_file: Option<TokenFile>,
}

impl Auth {
    /// May run an exec plugin, and so blocks.
    pub(super) fn load(config: &Config) -> Result<Self, ConnectError> {
        let user = &config.auth_info;
        // As with kubectl, the file goes before an inline token, which stands in if the file cannot be read.
        match user.token_file.as_deref().map(TokenFile::open) {
            Some(Ok(file)) => return Ok(Self { layer: None, token_file: Some(file) }),
            Some(Err(cause)) if user.token.is_none() => return Err(ConnectError::Credentials(cause)),
            _ => {}
        }
        if user.token.as_ref().is_some_and(|token| bearer(token.expose_secret()).is_none()) {
            return Err(ConnectError::Unusable("the token holds a line break or a control character".into()));
        }
        let layer = config.auth_layer().map_err(|error| match (error, &user.exec) {
            (kube_client::Error::Auth(AuthError::AuthExecStart(error)), Some(exec)) => {
                let command = exec.command.as_deref().unwrap_or_default();
                let hint = exec.install_hint.as_ref().map(|hint| format!(" ({})", hint.trim())).unwrap_or_default();
                ConnectError::Credentials(format!("cannot run the exec plugin {command}: {error}{hint}"))
            }
            (kube_client::Error::Auth(error), _) => ConnectError::Credentials(auth_failure(&error)),
            (other, _) => ConnectError::Unusable(other.to_string()),
        })?;
        Ok(Self { layer, token_file: None })
    }

    pub(super) fn add_token_from_file<B>(&self, mut request: Request<B>) -> Request<B> {
        if let Some(file) = &self.token_file {
            request.headers_mut().insert(AUTHORIZATION, file.header());
        }
        request
    }
}

/// kube-client's own takes the newline at the end of a file for part of the token.
struct TokenFile {
    path: String,
    last_read: Mutex<(Instant, HeaderValue)>,
}

impl TokenFile {
    fn open(path: &str) -> Result<Self, String> {
        Ok(Self { path: path.into(), last_read: Mutex::new((Instant::now(), read(path)?)) })
    }

    /// The last good token serves on if the file has gone or is half written.
    fn header(&self) -> HeaderValue {
        let (at, header) = &mut *self.last_read.lock();
        if at.elapsed() >= REREAD_AFTER {
            *at = Instant::now();
            match read(&self.path) {
                Ok(fresh) => *header = fresh,
                Err(cause) => tracing::warn!(cause, "keeping the previous token"),
            }
        }
        header.clone()
    }
}

fn read(path: &str) -> Result<HeaderValue, String> {
    let text = fs::read_to_string(path).map_err(|error| format!("cannot read the token file {path}: {error}"))?;
    let token = Some(text.trim()).filter(|token| !token.is_empty());
    token.and_then(bearer).ok_or_else(|| format!("the token file {path} does not hold one token"))
}

fn bearer(token: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    header.set_sensitive(true);
    Some(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn token_file_is_trimmed_and_reread_and_its_last_good_token_is_kept() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "first\n").unwrap();
        let token = TokenFile::open(file.path().to_str().unwrap()).unwrap();
        fs::write(&file, "second\r\n").unwrap();
        assert_eq!(token.header(), "Bearer first");

        tokio::time::advance(REREAD_AFTER).await;
        assert_eq!(token.header(), "Bearer second");

        fs::write(&file, "").unwrap();
        tokio::time::advance(REREAD_AFTER).await;
        assert_eq!(token.header(), "Bearer second");
    }
}
