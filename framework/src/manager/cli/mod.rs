//! The parts of an operator's command line: its flags, its logging and its exit status.
//!
//! [`manager::main`](super::main) puts them together. Use them directly only if your program has commands of its own,
//! and its `run` command should behave like that of `manager::main`.

mod flags;
mod logs;
pub(super) mod program;
pub mod values;

use std::{
    io::{self, ErrorKind, Write},
    process::ExitCode,
};

use anyhow::Context;
use serde::Serialize;

pub use flags::RunFlags;
pub use logs::{LogFormat, start_logs};

/// Writes `text` to standard output. Unlike `print!`, it treats a closed pipe as success, so the output can be piped to
/// `head`.
///
/// # Errors
/// If the write fails for any other reason.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// [Prints](print()) objects as YAML documents, for `kubectl apply -f -`.
///
/// # Errors
/// If an object cannot be serialised, or the write fails.
pub fn print_yaml(objects: impl IntoIterator<Item = impl Serialize>) -> anyhow::Result<()> {
    let document = |object| Ok(format!("---\n{}", serde_saphyr::to_string(&object)?));
    print(&objects.into_iter().map(document).collect::<anyhow::Result<String>>()?)
}

/// Turns a command's result into the process's exit status: 0 for success, 2 for an invalid `RUST_LOG`, and 1 for any
/// other error.
///
/// An error is written to `stderr` with its causes. `stderr` is flushed in every case.
pub fn exit_status(outcome: anyhow::Result<()>, mut stderr: impl Write) -> ExitCode {
    let status = outcome.map_or_else(
        |error| {
            let _ = stderr.write_all(format!("error: {error:#}\n").as_bytes());
            ExitCode::from(if error.is::<logs::BadFilter>() { 2 } else { 1 })
        },
        |()| ExitCode::SUCCESS,
    );
    let _ = stderr.flush();
    status
}
