//! The signals that ask a program to stop.

use std::io::{self, Write};

use futures_util::{Stream, StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::logging::Stderr;

/// Returns a token that is cancelled by the first SIGINT or SIGTERM. A second signal flushes `stderr` and exits the
/// process at once, with status 1.
///
/// [`Manager::run_until_signal`](super::Manager::run_until_signal) handles signals only once the manager runs. If the
/// program should also stop cleanly before that, such as while it connects, call this first and pass the token to
/// [`Manager::run`](super::Manager::run).
///
/// # Errors
/// [`Error::Signal`] if the signal handlers cannot be installed.
///
/// # Panics
/// If it is called outside a tokio runtime.
pub fn stop_on_signal(mut stderr: Stderr) -> Result<CancellationToken, Error> {
    let signals = listen().map_err(Error::Signal)?;
    let stop = CancellationToken::new();
    let token = stop.clone();
    tokio::spawn(async move {
        until_second(signals, &stop).await;
        let _ = stderr.flush();
        std::process::exit(1);
    });
    Ok(token)
}

/// Cancels `stop` at the first of `signals`, and returns at the second.
pub(super) async fn until_second(mut signals: impl Stream<Item = &'static str> + Unpin, stop: &CancellationToken) {
    let signal = signals.next().await;
    tracing::info!(signal, "asked to stop");
    stop.cancel();
    let signal = signals.next().await;
    tracing::error!(signal, "second signal; exiting without waiting");
}

/// The name of each signal that arrives from now on.
#[cfg(unix)]
pub(super) fn listen() -> io::Result<impl Stream<Item = &'static str> + Unpin> {
    use tokio::signal::unix::{SignalKind, signal};

    let named = |kind, name: &'static str| {
        signal(kind).map(|mut signal| stream::poll_fn(move |cx| signal.poll_recv(cx).map(|_| Some(name))))
    };
    Ok(stream::select(named(SignalKind::interrupt(), "SIGINT")?, named(SignalKind::terminate(), "SIGTERM")?))
}

/// The name of each signal that arrives from now on.
#[cfg(windows)]
pub(super) fn listen() -> io::Result<impl Stream<Item = &'static str> + Unpin> {
    let mut ctrl_c = tokio::signal::windows::ctrl_c()?;
    Ok(stream::poll_fn(move |cx| ctrl_c.poll_recv(cx).map(|_| Some("Ctrl-C"))))
}
