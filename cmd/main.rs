//! The `trimtab` command.

mod completions;
mod crds;
mod demo;
mod flags;
mod metrics;
mod new;
mod plan;
mod rbac;
mod run;

use std::io;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
use trimtab::client;
use trimtab::logging::Stderr;
use trimtab::manager::cli;

/// Our field manager is `trimtab`, whatever the executable is called.
const PROGRAM: &str = concat!("trimtab/", env!("CARGO_PKG_VERSION"));

/// A Kubernetes operator for ConfigMaps, Secrets, Nodes, Namespaces, network policies and load balancers
#[derive(Parser)]
#[command(name = "trimtab", version, propagate_version = true, max_term_width = 120)]
#[command(after_help = "Exit status: 0 on success and after a clean shutdown, 1 on failure, 2 on bad usage.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator against a cluster
    Run(Box<run::Args>),
    /// Show what the operator would change if you applied some files, without writing anything
    Plan(Box<plan::Args>),
    /// Print the CustomResourceDefinitions, for `kubectl apply --server-side -f -`
    Crds(crds::Args),
    /// Print the roles and bindings that the operator needs, for `kubectl apply -f -`
    Rbac(rbac::Args),
    /// Start a control plane on this machine, break things in it, and watch the operator repair them
    Demo(demo::Args),
    /// Create a project for an operator of your own, built on Trimtab's framework
    New(new::Args),
    /// Print a shell completion script
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let stderr = match Stderr::start() {
        Ok(stderr) => stderr,
        Err(error) => return cli::exit_status(Err(error.into()), io::stderr()),
    };
    let outcome = match command {
        Command::Run(args) => block_on(run::run(*args, stderr.clone())),
        Command::Plan(args) => block_on(plan::run(*args)),
        Command::Crds(args) => crds::print(&args),
        Command::Rbac(args) => rbac::print(&args),
        Command::Demo(args) => block_on(demo::run(args, stderr.clone())),
        Command::New(args) => new::run(args),
        Command::Completions(args) => completions::print(&args),
    };
    let is_stopped = outcome.as_ref().is_err_and(anyhow::Error::is::<plan::Stopped>);
    let status = cli::exit_status(outcome, stderr);
    if is_stopped { ExitCode::from(3) } else { status }
}

fn client_settings() -> client::Settings {
    let mut settings = client::Settings::default();
    settings.user_agent = PROGRAM.into();
    settings
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    let outcome = runtime.block_on(command);
    // A credential plugin or a name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
