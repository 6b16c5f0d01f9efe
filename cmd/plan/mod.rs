//! `trimtab plan`.

mod escape;
mod gate;
mod input;
mod judge;
mod operator;
mod report;
mod sort;
mod text;

use std::io;
use std::path::PathBuf;

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, anyhow, bail};
use clap::builder::FalseyValueParser;
use clap::parser::ValueSource;
use clap::{Args as _, FromArgMatches};
use trimtab::client::{Client, ConnectError};
use trimtab::manager::cli::{self, values};
use trimtab_controllers::{SYSTEM_NAMESPACE, Settings};

use self::gate::Gate;
pub(crate) use self::gate::Stopped;
use self::judge::Judge;
use self::report::{Report, Used};
use crate::flags::{self, Namespaces, PackageFlags};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 1 if a resource is invalid, or a file or the cluster cannot be read; 3 if --fail-on stops the plan."
)]
pub(crate) struct Args {
    /// A YAML or JSON file, a folder of them, or - for standard input; may be repeated
    #[arg(short, long, env = "TRIMTAB_FILENAME", value_name = "PATH", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,

    /// The files before the change; an object that is only in these is planned as deleted
    #[arg(long, env = "TRIMTAB_BASE", value_name = "PATH", num_args = 1..)]
    base: Vec<PathBuf>,

    /// Read subfolders too
    #[arg(short = 'R', long, env = "TRIMTAB_RECURSIVE", value_parser = FalseyValueParser::new())]
    recursive: bool,

    /// Exit with status 3 if the plan has any of these findings, separated by commas
    #[arg(long, env = "TRIMTAB_FAIL_ON", value_name = "FINDINGS", value_delimiter = ',')]
    fail_on: Vec<Gate>,

    /// Use no cluster: validate every resource, and print the objects that Packages generate
    #[arg(long, env = "TRIMTAB_OFFLINE", value_parser = FalseyValueParser::new())]
    offline: bool,

    /// The format of the report
    #[arg(short, long, env = "TRIMTAB_OUTPUT", value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// Do not shorten the text report: show every name, every note, and generated objects in full
    #[arg(long, env = "TRIMTAB_ALL", value_parser = FalseyValueParser::new())]
    all: bool,

    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config, else the pod's service account]
    #[arg(long, env = "TRIMTAB_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current context]
    #[arg(long, env = "TRIMTAB_CONTEXT", value_name = "NAME")]
    context: Option<String>,

    /// The namespace for objects that name none [default: the context's, or "default" when offline]
    #[arg(short, long, env = "TRIMTAB_NAMESPACE", value_name = "NAME", value_parser = values::namespace)]
    namespace: Option<String>,

    /// The operator's namespace; settings that you do not give are read from its Deployment there
    #[arg(long, env = "TRIMTAB_OPERATOR_NAMESPACE", value_name = "NAME", value_parser = values::namespace)]
    #[arg(default_value = SYSTEM_NAMESPACE)]
    operator_namespace: String,

    /// Namespaces whose syncs need no consent [default: as in the operator's Deployment, else its namespace]
    #[arg(long, env = "TRIMTAB_ADMIN_NAMESPACES", value_name = "NAMES", value_parser = flags::namespaces)]
    admin_namespaces: Vec<Namespaces>,

    /// The domain of an Oracle Cloud realm that Trimtab does not know [default: as in the operator's Deployment]
    #[arg(long, env = "TRIMTAB_OCI_REALM_DOMAIN", value_name = "NAME", value_parser = flags::domain)]
    oci_realm_domain: Option<String>,

    #[command(flatten)]
    package: PackageFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Yaml,
    Json,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let (gates, has_base) = (args.fail_on.clone(), !args.base.is_empty());
    // An error may quote a file or a server.
    let report = plan(args).await.map_err(|error| anyhow!(escape::line(&format!("{error:#}"))))?;
    Ok(gate::check(&gates, &report, has_base)?)
}

async fn plan(mut args: Args) -> anyhow::Result<Report> {
    if args.offline && !args.base.is_empty() {
        bail!("--base needs a cluster, to tell what a deletion takes with it; leave out --offline");
    }
    if let Some(gate) = args.fail_on.iter().find(|gate| args.offline && !gate.works_offline()) {
        bail!(
            "--fail-on {} needs a cluster, and would let everything pass without one; leave out --offline",
            gate.name()
        );
    }
    let (input, mut base) = (input::read(&args.filename, args.recursive), input::read(&args.base, args.recursive));
    let must_see_all = !args.fail_on.is_empty() || !args.base.is_empty();
    if let Some(folder) = input.skipped_folders.iter().chain(&base.skipped_folders).next().filter(|_| must_see_all) {
        bail!("a change to the manifests in {} would go unseen; add -R, or name the files", folder.display());
    }
    let client = if args.offline { None } else { Some(connect(&args).await?) };
    let mut assumptions = Vec::new();
    if let Some(client) = &client {
        args = with_the_operators_flags(client, &args.operator_namespace, &mut assumptions).await?;
    }
    if !input.errors.is_empty() && !std::mem::take(&mut base.documents).is_empty() {
        assumptions.push("nothing is deleted, because some of the input could not be read".into());
    }
    let namespace = args.namespace.as_deref().or(client.as_ref().map(Client::namespace)).unwrap_or("default");

    let mut settings = Settings::default();
    (settings.namespace, settings.in_cluster) = (args.operator_namespace, true);
    settings.package = args.package.settings();
    settings.lb_registrar.realm_domain = args.oci_realm_domain;
    settings.admin_namespaces = Namespaces::join_or(args.admin_namespaces, &settings.namespace);

    let errors = input.errors.iter().chain(&base.errors).map(ToString::to_string).collect();
    let judge = Judge { client: client.as_ref(), namespace, settings: &settings };
    let (resources, skipped) = judge.judge(input.documents, base.documents).await?;
    let used = Used::new(client.as_ref().map(Client::host), namespace, &settings);
    let mut report = Report::new(used, errors, resources, skipped);
    report.assumptions.extend(assumptions);
    report.skipped_folders = input.skipped_folders.iter().map(|folder| folder.display().to_string()).collect();

    cli::print(&match args.output {
        Format::Text => {
            let colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
            text::render(&report, text::Style { colour, all: args.all })?
        }
        Format::Yaml => escape::yaml(&report)?,
        Format::Json => escape::json(&report)?,
    })?;
    match report.failure() {
        Some(failure) => bail!(failure),
        None => Ok(report),
    }
}

/// Parses the command line again, with the running operator's flags for those that it lacks.
async fn with_the_operators_flags(
    client: &Client,
    namespace: &str,
    assumptions: &mut Vec<String>,
) -> anyhow::Result<Args> {
    let parse = |more: Vec<String>| {
        let words = std::env::args_os().skip(1).chain(more.into_iter().map(Into::into));
        Args::augment_args(clap::Command::new("plan")).try_get_matches_from(words)
    };
    let given = parse(Vec::new())?;
    let has_given =
        |flag: &str| given.value_source(&flag.replace('-', "_")).is_some_and(|from| from != ValueSource::DefaultValue);
    let (flags, assumption) = operator::flags(client, namespace, has_given("fail-on"), has_given).await?;
    assumptions.push(assumption);
    Ok(Args::from_arg_matches(&parse(flags).context("a flag of the operator's Deployment is not understood")?)?)
}

async fn connect(args: &Args) -> anyhow::Result<Client> {
    let mut settings = crate::client_settings();
    settings.kubeconfig = args.kubeconfig.clone();
    settings.context = args.context.clone().filter(|name| !name.is_empty());
    Client::connect(settings).await.map_err(|error| match error {
        ConnectError::NoConfig { .. } => anyhow!("{error}, or do without a cluster with --offline"),
        other => other.into(),
    })
}
