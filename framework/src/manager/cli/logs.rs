//! Logs, on standard error.

use std::io::{self, IsTerminal};
use std::{env, fmt};

use tracing::{Level, Metadata};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use crate::logging::Stderr;

/// The crates below the framework that log.
const DEPENDENCIES: &[&str] = &[
    "axum",
    "h2",
    "hyper",
    "hyper_rustls",
    "hyper_util",
    "kube_client",
    "kube_core",
    "mio",
    "reqwest",
    "rustls",
    "rustls_platform_verifier",
    "tokio_util",
    "tower",
    "tower_http",
    "ureq",
    "ureq_proto",
];

/// The format of log lines: `Text` for people, or `Json`, with one object on each line, for log collectors.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
#[allow(missing_docs, reason = "clap would print them as a list in `--help`")]
pub enum LogFormat {
    Text,
    Json,
}

/// `RUST_LOG` does not parse, which is bad usage.
#[derive(Debug)]
pub(super) struct BadFilter(String);

impl fmt::Display for BadFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RUST_LOG is not valid ({}); write a level such as debug, or info,trimtab::reflector=debug", self.0)
    }
}

impl std::error::Error for BadFilter {}

/// Installs the global `tracing` subscriber, which writes to `stderr`, and sends panic messages there too.
///
/// The filter is `RUST_LOG`, or `default` if that is unset or empty. `name` is the program's name, which the filter may
/// use as a target. If `format` is `None`, lines are text on a terminal and JSON elsewhere.
///
/// Whatever the filter says, the HTTP, TLS and Kubernetes client libraries log only warnings and errors, because their
/// verbose output can include credentials and Secrets.
///
/// # Errors
/// If the filter is invalid, or a global subscriber is already installed.
pub fn start_logs(name: &str, stderr: Stderr, format: Option<LogFormat>, default: &str) -> anyhow::Result<()> {
    let asked = env::var("RUST_LOG").ok().filter(|directives| !directives.trim().is_empty());
    let filter = filter(asked.as_deref().unwrap_or(default), name)?;
    let terminal = io::stderr().is_terminal();
    let colour = terminal && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    stderr.capture_panics();
    let lines = tracing_subscriber::fmt::layer().with_writer(move || stderr.clone()).log_internal_errors(false);
    let lines = match format.unwrap_or(if terminal { LogFormat::Text } else { LogFormat::Json }) {
        LogFormat::Text => lines.with_ansi(colour).boxed(),
        LogFormat::Json => lines.with_ansi(false).json().flatten_event(true).with_span_list(false).boxed(),
    };
    Ok(tracing_subscriber::registry().with(filter).with(filter_fn(is_safe)).with(lines).try_init()?)
}

fn filter(directives: &str, name: &str) -> Result<EnvFilter, BadFilter> {
    // A lone word that is no level counts as a module's name, so a misspelt level would silence every log.
    let is_known = |word: &str| {
        word.starts_with("trimtab")
            || word == name.replace('-', "_")
            || word.parse::<tracing::level_filters::LevelFilter>().is_ok()
    };
    if !directives.contains([',', '=', ':']) && !is_known(directives) {
        return Err(BadFilter(format!("{directives:?} is not a level")));
    }
    EnvFilter::builder().parse(directives).map_err(|error| BadFilter(error.to_string()))
}

/// Dependencies print headers and bodies when they are verbose, so they only get to warn. kube-client's requests do
/// not even that: a reply that it cannot decode goes into a warning whole, Secret or not.
fn is_safe(metadata: &Metadata<'_>) -> bool {
    let target = metadata.target();
    let is_dependency = target.split("::").next().is_some_and(|name| DEPENDENCIES.contains(&name));
    !is_dependency || (*metadata.level() <= Level::WARN && target != "kube_client::client")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dependencies_cannot_be_made_verbose() {
        let everything =
            tracing_subscriber::registry().with(filter("trace", "backup").unwrap()).with(filter_fn(is_safe));
        tracing::subscriber::with_default(everything, || {
            assert!(tracing::enabled!(target: "backup::controller", Level::TRACE));
            assert!(tracing::enabled!(target: "kube_client::client::tls", Level::WARN));
            assert!(!tracing::enabled!(target: "kube_client::client", Level::WARN));
            assert!(!tracing::enabled!(target: "h2::codec::framed_write", Level::DEBUG));
        });
    }
}
