//! Finds the cluster by kubectl's rules.

use std::{
    env,
    net::IpAddr,
    path::{Path, PathBuf},
};

use kube_client::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::{ConnectError, Settings};

pub(super) async fn load(settings: &Settings) -> Result<Config, ConnectError> {
    let candidates = default_paths();
    let paths: Vec<_> = match &settings.kubeconfig {
        Some(path) => vec![path],
        // Like kubectl, pass over what is missing unless it was named outright.
        None => candidates.iter().filter(|path| path.exists()).collect(),
    };
    if paths.is_empty() {
        if settings.context.is_none() && env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
            return Config::incluster().map_err(|error| ConnectError::InCluster(error.to_string()));
        }
        let searched: Vec<_> = candidates.iter().map(|path| path.display().to_string()).collect();
        return Err(ConnectError::NoConfig { searched: searched.join(", ") });
    }
    let mut kubeconfig = Kubeconfig::default();
    for path in paths {
        let merged = Kubeconfig::read_from(path).and_then(|file| kubeconfig.merge(file));
        kubeconfig = merged.map_err(|error| unreadable(path, error))?;
    }
    resolve(kubeconfig, settings.context.clone()).await
}

fn default_paths() -> Vec<PathBuf> {
    match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
        None => vec![env::home_dir().unwrap_or_else(|| "~".into()).join(".kube").join("config")],
    }
}

fn unreadable(path: &Path, error: KubeconfigError) -> ConnectError {
    let cause = match error {
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        // The parser's message shows the lines around the fault, and those may hold a token.
        KubeconfigError::Parse(error) => match error.location() {
            Some(at) => format!("it is malformed at line {}, column {}", at.line(), at.column()),
            None => "it is malformed".into(),
        },
        other => other.to_string(),
    };
    ConnectError::Unreadable { path: path.into(), cause }
}

async fn resolve(kubeconfig: Kubeconfig, context: Option<String>) -> Result<Config, ConnectError> {
    let name = context.or_else(|| kubeconfig.current_context.clone()).filter(|name| !name.is_empty());
    let Some(context) = kubeconfig.contexts.iter().find(|context| Some(&context.name) == name.as_ref()) else {
        let known: Vec<_> = kubeconfig.contexts.iter().map(|context| context.name.as_str()).collect();
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        return Err(ConnectError::Context(match name {
            Some(name) => format!("the kubeconfig has no context {name:?} (it has: {known})"),
            None => format!("the kubeconfig selects no context (it has: {known})"),
        }));
    };
    let cluster = context.context.as_ref().map(|context| &context.cluster);
    let cluster = kubeconfig.clusters.iter().find(|named| Some(&named.name) == cluster);
    let own_proxy = cluster.and_then(|named| named.cluster.as_ref()?.proxy_url.as_ref()?.parse().ok());

    let options = KubeConfigOptions { context: name, ..KubeConfigOptions::default() };
    let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
    let mut config = config.map_err(|error| ConnectError::Unusable(error.to_string()))?;
    // A cluster's own proxy always applies, and the environment's never to loopback.
    if own_proxy.is_some() || is_loopback(&config.cluster_url) {
        config.proxy_url = own_proxy;
    }
    if config.cluster_url.scheme().is_none() {
        let url = format!("https://{}", config.cluster_url.authority().map_or("", |authority| authority.as_str()));
        config.cluster_url = url.parse().map_err(|_| ConnectError::Unusable("the server is not a URL".into()))?;
    }
    Ok(config)
}

fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
