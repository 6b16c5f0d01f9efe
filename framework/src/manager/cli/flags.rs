//! The flags of `run`, and running a manager by them.

use std::{path::PathBuf, time::Duration};

use super::{
    LogFormat, start_logs,
    values::{self, BindAddress},
};
use crate::{
    leader,
    logging::Stderr,
    manager::{Error, Manager, Settings, stop_on_signal},
};

// Not a doc comment, which would become the description of each command that flattens these.
#[allow(missing_docs)]
#[derive(Clone, Debug, clap::Args)]
#[command(after_help = "RUST_LOG sets how much is logged: error, warn, info (the default), debug or trace.")]
pub struct RunFlags {
    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config, else the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current context]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// The operator's own namespace; it does not limit which namespaces are watched [default: the pod's, else the one
    /// that the operator is installed in]
    #[arg(long, value_name = "NAME", value_parser = values::namespace)]
    pub namespace: Option<String>,

    /// Elect a leader with a Lease named after the operator, so that only one replica writes
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, default_value = "true", default_missing_value = "true")]
    leader_elect: bool,

    /// The Lease's namespace [default: `--namespace`, else the pod's, else the operator's name followed by "-system"
    /// if that exists, else the context's]
    #[arg(long, value_name = "NAME", value_parser = values::namespace)]
    leader_elect_namespace: Option<String>,

    /// How long a standby waits before it takes over a Lease that is not being renewed; the leader's renewal interval
    /// and deadline scale with it
    #[arg(long, value_name = "TIME", value_parser = values::duration, default_value = "15s")]
    leader_elect_lease_duration: Duration,

    /// Where to serve /metrics, such as :8080; 0 is off
    #[arg(long, value_name = "ADDRESS", value_parser = values::bind_address, default_value = "0")]
    metrics_bind_address: BindAddress,

    /// Where to serve /healthz and /readyz, such as :8081; 0 is off
    #[arg(long, value_name = "ADDRESS", value_parser = values::bind_address, default_value = "0")]
    health_probe_bind_address: BindAddress,

    /// Where to serve the inspector, a read-only web page for debugging, such as :8082; loopback only; 0 is off
    #[arg(long, value_name = "ADDRESS", value_parser = values::loopback_address, default_value = "0")]
    inspect_bind_address: BindAddress,

    /// How long to wait for the caches to sync at start, before exiting with status 1
    #[arg(long, value_name = "TIME", value_parser = values::duration, default_value = "2m")]
    cache_sync_timeout: Duration,

    /// The cap on the backoff between retries of a failed watch; jitter makes each delay up to twice as long
    #[arg(long, value_name = "TIME", value_parser = values::duration, default_value = "30s")]
    watch_max_backoff: Duration,

    /// The format of log lines [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

impl RunFlags {
    /// Starts the logs, connects, lets `setup` add to the manager, and runs that until a signal stops it.
    ///
    /// `program` is as for [`manager::main`](crate::manager::main). `crd_command` is the program's command that prints its
    /// CRDs, for the message about a kind that is missing.
    ///
    /// # Errors
    /// If the manager or `setup` fails.
    pub async fn run(
        &self,
        program: &str,
        crd_command: &str,
        stderr: Stderr,
        setup: impl FnOnce(&mut Manager) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let name = name_of(program);
        start_logs(name, stderr.clone(), self.log_format, "info")?;
        let stop = stop_on_signal(stderr.clone())?;
        let mut settings = self.settings(name);
        settings.client.user_agent = program.into();
        settings.reflector.missing_kind_advice =
            format!("Install the CRDs with `{name} {crd_command} | kubectl apply --server-side -f -`");
        let Some(manager) = stop.run_until_cancelled(Manager::connect(settings)).await else { return Ok(()) };
        let mut manager = manager.map_err(with_flag)?;
        stderr.register_metrics(manager.registry())?;
        setup(&mut manager)?;
        Ok(manager.run(stop).await?)
    }

    fn settings(&self, name: &str) -> Settings {
        let mut settings = Settings::default();
        settings.client.kubeconfig.clone_from(&self.kubeconfig);
        settings.client.context = self.context.clone().filter(|name| !name.is_empty());
        settings.metrics_address = self.metrics_bind_address.0;
        settings.probe_address = self.health_probe_bind_address.0;
        settings.inspect_address = self.inspect_bind_address.0;
        settings.leader_election = self.leader_elect.then(|| {
            let (mut election, duration) = (leader::Settings::new(name), self.leader_elect_lease_duration);
            election.namespace = self.leader_elect_namespace.clone().or(self.namespace.clone());
            election.install_namespace = Some(install_namespace(name));
            (election.lease_duration, election.renew_deadline, election.retry_period) =
                (duration, duration * 2 / 3, duration * 2 / 15);
            election
        });
        settings.sync_timeout = self.cache_sync_timeout;
        settings.reflector.max_backoff = self.watch_max_backoff;
        settings
    }
}

pub(super) fn name_of(program: &str) -> &str {
    program.split_once('/').map_or(program, |(name, _)| name)
}

pub(super) fn install_namespace(name: &str) -> String {
    format!("{name}-system")
}

/// Names the flag to change, which the manager cannot know.
pub(super) fn with_flag(error: Error) -> anyhow::Error {
    let flag = match error {
        Error::Bind { what: "metrics", .. } => "--metrics-bind-address",
        Error::Bind { what: "probes", .. } => "--health-probe-bind-address",
        Error::Bind { what: "webhooks", .. } => "--webhook-bind-address",
        Error::Bind { .. } => "--inspect-bind-address",
        other => return other.into(),
    };
    anyhow::Error::new(error).context(flag)
}
