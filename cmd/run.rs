//! `trimtab run`.

use std::num::NonZeroUsize;

use trimtab::logging::Stderr;
use trimtab::manager::Manager;
use trimtab::manager::cli::RunFlags;
use trimtab_controllers::SYSTEM_NAMESPACE;

use crate::flags::{self, Controllers, Namespaces, OciFlags, PackageFlags};
use crate::metrics;

pub(crate) const LEASE: &str = "trimtab";

#[derive(clap::Args)]
#[command(mut_args = with_variable)]
#[command(mut_arg("namespace", |flag| flag.help(NAMESPACE_HELP)))]
#[command(mut_arg("metrics_bind_address", |flag| flag.default_value(":8080")))]
#[command(mut_arg("health_probe_bind_address", |flag| flag.default_value(":8081")))]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunFlags,

    #[command(flatten)]
    operator: OperatorFlags,
}

const NAMESPACE_HELP: &str =
    "The operator's own namespace; it does not narrow what is watched [default: the pod's, else the context's]";

#[derive(clap::Args)]
struct OperatorFlags {
    #[command(flatten)]
    controllers: Controllers,

    /// The number of concurrent reconciles in each controller [default: 8, and 16 for lb-registrar]
    #[arg(long, value_name = "N", value_parser = flags::workers)]
    workers: Option<NonZeroUsize>,

    /// Namespaces whose syncs may copy from and to any namespace without its consent, separated by commas [default:
    /// `--namespace`, else the pod's, else trimtab-system]
    #[arg(long, value_name = "NAMES", value_parser = flags::namespaces)]
    admin_namespaces: Vec<Namespaces>,

    #[command(flatten)]
    package: PackageFlags,

    #[command(flatten)]
    oci: OciFlags,
}

/// Lets `TRIMTAB_LOG_FORMAT` stand for `--log-format`, and so on.
fn with_variable(flag: clap::Arg) -> clap::Arg {
    let variable: &str = format!("TRIMTAB_{}", flag.get_id().as_str().to_uppercase()).leak();
    flag.env(variable)
}

pub(crate) async fn run(Args { run, operator }: Args, stderr: Stderr) -> anyhow::Result<()> {
    run.run(crate::PROGRAM, "crds", stderr, |manager| register(manager, run.namespace.clone(), operator)).await
}

fn register(manager: &mut Manager, namespace: Option<String>, flags: OperatorFlags) -> anyhow::Result<()> {
    metrics::register(manager.registry())?;
    let mut settings = trimtab_controllers::Settings::default();
    let client = manager.client();
    // A kubeconfig context may name any team's namespace, which must not gain trust by that.
    let is_own = namespace.is_some() || client.is_in_pod();
    settings.namespace = namespace.unwrap_or_else(|| client.namespace().to_owned());
    let trusted = if is_own { &settings.namespace } else { SYSTEM_NAMESPACE };
    settings.admin_namespaces = Namespaces::join_or(flags.admin_namespaces, trusted);
    settings.workers = flags.workers;
    settings.in_cluster = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    settings.package = flags.package.settings();
    settings.lb_registrar = flags.oci.settings();
    for controller in flags.controllers.chosen() {
        controller.register(manager, &settings)?;
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = settings.namespace, "starting Trimtab");
    Ok(())
}
