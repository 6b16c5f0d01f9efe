//! A whole `main` for an operator.

use std::{io, process::ExitCode};

use clap::{Args, FromArgMatches, Subcommand};

use super::{
    RunFlags, exit_status,
    flags::{install_namespace, name_of},
    print_yaml, values,
};
#[cfg(feature = "webhooks")]
use crate::webhook::Install;
use crate::{logging::Stderr, manager::Operator};

#[derive(Subcommand)]
enum Command {
    /// Run the operator against the cluster of your kubeconfig, or the one that its pod is in
    Run {
        #[command(flatten)]
        flags: Box<RunFlags>,

        /// Where to serve the webhooks, if the operator has any; 0 is off
        #[cfg(feature = "webhooks")]
        #[arg(long, value_name = "ADDRESS", value_parser = values::bind_address, default_value = ":9443")]
        webhook_bind_address: values::BindAddress,
    },
    /// Print the CustomResourceDefinitions, for `kubectl apply --server-side -f -`
    Crd(Place),
    /// Print the roles and bindings that the operator needs, for `kubectl apply -f -`
    Rbac(Place),
    /// Print the webhooks' Service and configurations, for `kubectl apply --server-side -f -`
    #[cfg(feature = "webhooks")]
    Webhooks(Place),
}

#[derive(Args)]
struct Place {
    /// The namespace that the operator is installed in [default: the operator's name followed by "-system"]
    #[arg(long, value_name = "NAME", value_parser = values::namespace)]
    namespace: Option<String>,

    /// The URL at which the API server reaches the webhooks when the operator runs outside the cluster, such as
    /// https://127.0.0.1:9443 [default: through their Service]
    #[cfg(feature = "webhooks")]
    #[arg(long, value_name = "URL")]
    #[allow(rustdoc::bare_urls)]
    webhook_url: Option<String>,
}

#[derive(Args)]
struct NoFlags {}

/// Runs an operator as its command line asks, and returns the exit status.
///
/// | Command | Does |
/// |---|---|
/// | `run` | Runs it until SIGINT or SIGTERM, with an election and with logs that never block. Flags turn on the probes, the metrics and the inspector. |
/// | `crd` | Prints its CustomResourceDefinitions. |
/// | `rbac` | Prints its roles, bound to the ServiceAccount `NAME` in the namespace `NAME-system`. |
/// | `webhooks` | With the feature `webhooks`, prints their Service and configurations. |
///
/// `program` is `NAME` or `NAME/VERSION`. The name is also that of the Lease and of the field manager, so keep it from
/// one release to the next. [`controller`](crate::controller) has an example.
pub async fn main(program: &str, operator: impl Into<Operator>) -> ExitCode {
    main_with(program, |NoFlags {}| Ok(operator.into())).await
}

/// As [`main`], for a program with flags of its own. Every command takes them, since they may change the roles too, so
/// give each a default.
///
/// ```no_run
/// use k8s_openapi::api::core::v1::Namespace;
/// use trimtab::prelude::*;
///
/// #[derive(clap::Args)]
/// struct Flags {
///     /// How many namespaces to work on at once
///     #[arg(long, default_value = "4")]
///     workers: usize,
/// }
///
/// #[tokio::main]
/// async fn main() -> ExitCode {
///     manager::main_with("greeter", |flags: Flags| {
///         let greeter = Controller::new("greeter", Watch::<Namespace>::new()).workers(flags.workers);
///         Ok([greeter.reconcile(|_: ObjectKey, _: Context| async { Ok(Action::done()) })].into())
///     })
///     .await
/// }
/// ```
pub async fn main_with<F: Args>(program: &str, build: impl FnOnce(F) -> anyhow::Result<Operator>) -> ExitCode {
    let (command, flags) = parse(program).unwrap_or_else(|error| error.exit());
    let stderr = match Stderr::start() {
        Ok(stderr) => stderr,
        Err(error) => return exit_status(Err(error.into()), io::stderr()),
    };
    let outcome = async { execute(program, command, build(flags)?, stderr.clone()).await };
    exit_status(outcome.await, stderr.clone())
}

fn parse<F: Args>(program: &str) -> Result<(Command, F), clap::Error> {
    let program: &'static str = program.to_owned().leak();
    let version = program.split_once('/').map(|(_, version)| version);
    let root = clap::Command::new(name_of(program)).version(version);
    let root = Command::augment_subcommands(root.subcommand_required(true).arg_required_else_help(true));
    let with_own_flags = |command: clap::Command| {
        // The doc comment of the flags' type would replace the command's description.
        let about = command.get_about().cloned().unwrap_or_default();
        F::augment_args(command).about(about).long_about(None).args_override_self(true)
    };
    let matches = root.mut_subcommands(with_own_flags).max_term_width(120).try_get_matches()?;
    let own = matches.subcommand().map_or(&matches, |(_, own)| own);
    Ok((Command::from_arg_matches(&matches)?, F::from_arg_matches(own)?))
}

async fn execute(program: &str, command: Command, operator: Operator, stderr: Stderr) -> anyhow::Result<()> {
    operator.check()?;
    let name = name_of(program);
    let namespace = |place: &Place| place.namespace.clone().unwrap_or_else(|| install_namespace(name));
    #[cfg(feature = "webhooks")]
    let install = |place: &Place| Install::new(name, &namespace(place)).url(place.webhook_url.clone());
    match command {
        #[cfg(feature = "webhooks")]
        Command::Run { flags, webhook_bind_address } => {
            let setup = |manager: &mut crate::manager::Manager| {
                let mut operator = operator;
                if let Some((webhooks, address)) = operator.webhooks.take().zip(webhook_bind_address.0) {
                    let in_pod = manager.client().is_in_pod().then(|| manager.client().namespace().to_owned());
                    let namespace = flags.namespace.clone().or(in_pod).unwrap_or_else(|| install_namespace(name));
                    manager
                        .add_webhooks(webhooks, Install::new(name, &namespace), address)
                        .map_err(super::flags::with_flag)?;
                }
                operator.add_to(manager).map_err(anyhow::Error::from_boxed)
            };
            flags.run(program, "crd", stderr, setup).await
        }
        #[cfg(not(feature = "webhooks"))]
        Command::Run { flags } => {
            flags
                .run(program, "crd", stderr, |manager| operator.add_to(manager).map_err(anyhow::Error::from_boxed))
                .await
        }
        Command::Crd(_place) => {
            let crds = operator.crds().to_vec();
            #[cfg(feature = "webhooks")]
            let crds =
                operator.webhooks.iter().try_fold(crds, |crds, all| all.with_conversions(crds, &install(&_place)))?;
            print_yaml(crds)
        }
        Command::Rbac(place) => print_yaml(operator.roles(name, &namespace(&place))),
        #[cfg(feature = "webhooks")]
        Command::Webhooks(place) => {
            let webhooks = operator.webhooks.ok_or_else(|| anyhow::anyhow!("{name} has no webhooks"))?;
            print_yaml(webhooks.manifests(&install(&place)))
        }
    }
}
