//! `trimtab demo`: the operator, in this process, against a control plane of its own.
//!
//! Each controller has a scene, in a file of its own. A scene offers `play`, and `TO_TRY` for `--keep`.

mod configmap_sync;
mod lb_registrar;
mod package;
mod secret_sync;
mod stage;
mod story;
mod target_config;

use std::net::Ipv4Addr;
use std::time::Instant;

use anyhow::{Context, bail};
use tokio_util::sync::CancellationToken;
use trimtab::client::Client;
use trimtab::logging::Stderr;
use trimtab::manager::cli::{self, LogFormat};
use trimtab::manager::{self, Manager};
use trimtab::testenv::{self, TestEnv};
use trimtab_controllers::{ControllerName, SYSTEM_NAMESPACE};

use self::lb_registrar::Cloud;
use self::stage::Stage;
use self::story::Story;

/// Commands for `kubectl`, each with what it shows.
const TO_TRY: &[&[(&str, &str)]] =
    &[configmap_sync::TO_TRY, secret_sync::TO_TRY, target_config::TO_TRY, package::TO_TRY, lb_registrar::TO_TRY];

async fn play(story: &Story, stage: &Stage, cloud: &Cloud) -> anyhow::Result<()> {
    configmap_sync::play(story, stage).await?;
    secret_sync::play(story, stage).await?;
    target_config::play(story, stage).await?;
    package::play(story, stage).await?;
    lb_registrar::play(story, stage, cloud).await
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep the cluster running until Ctrl-C, and print kubectl commands to try and the inspector's address
    #[arg(long)]
    keep: bool,
}

pub(crate) async fn run(args: Args, stderr: Stderr) -> anyhow::Result<()> {
    cli::start_logs("trimtab", stderr.clone(), Some(LogFormat::Text), "off")?;
    let stop = manager::stop_on_signal(stderr)?;
    let story = Story::default();

    let (env, cloud, manager) = stop.run_until_cancelled(set_up(&story, args.keep)).await.context("interrupted")??;
    let inspector = manager.inspect_address();
    let stop_operator = CancellationToken::new();
    let mut operator = tokio::spawn(manager.run(stop_operator.clone()));
    let show = async {
        let stage = Stage::new(&env)?;
        stop.run_until_cancelled(play(&story, &stage, &cloud)).await.context("interrupted")??;
        story.end();
        if let Some(inspector) = inspector {
            story.invite(&env, inspector, &TO_TRY.concat());
            stop.cancelled().await;
        } else {
            story.aside("`trimtab demo --keep` leaves the cluster up for you to explore.");
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = show => outcome,
        ended = &mut operator => {
            ended?.context("the operator failed")?;
            bail!("the operator stopped by itself");
        }
    };
    stop_operator.cancel();
    let stopped = operator.await?.context("the operator did not stop cleanly");
    outcome.and(stopped)
}

async fn set_up(story: &Story, keep: bool) -> anyhow::Result<(TestEnv, Cloud, Manager)> {
    story.scene("Trimtab", "a real control plane on this machine; no other cluster is touched");
    let began = Instant::now();
    let mut settings = testenv::Settings::default();
    settings.audit = false;
    if keep {
        // No scene needs them, but whoever explores expects a deleted namespace to go.
        settings.controllers = ["garbage-collector-controller", "namespace-controller"].map(String::from).into();
    }
    let env = TestEnv::start_with(settings).await?;
    story.done("Start etcd and kube-apiserver", "they serve on loopback", began.elapsed());

    let began = Instant::now();
    env.install_crds(ControllerName::ALL.iter().flat_map(|controller| controller.crds())).await?;
    Stage::new(&env)?.namespaces(&[SYSTEM_NAMESPACE]).await?;
    story.done("Install Trimtab's CRDs", "the server knows our kinds", began.elapsed());

    let began = Instant::now();
    package::install_istio_kinds(&env).await?;
    story.done("Define two of Istio's kinds", "stand-ins; no Istio runs", began.elapsed());

    let began = Instant::now();
    let cloud = Cloud::start().await?;
    story.done("Start a stand-in for Oracle Cloud", "on loopback, with a new key", began.elapsed());

    let mut settings = trimtab_controllers::Settings::default();
    // Also under `--keep`, no LBRegistrar that anybody applies here can reach Oracle.
    settings.lb_registrar.endpoint = Some(cloud.endpoint().parse()?);
    let mut serving = manager::Settings::default();
    serving.inspect_address = keep.then_some((Ipv4Addr::LOCALHOST, 0).into());
    let client = Client::from_config_with(env.config(), crate::client_settings()).await?;
    let mut manager = Manager::new(client, serving)?;
    for controller in ControllerName::ALL {
        controller.register(&mut manager, &settings)?;
    }
    Ok((env, cloud, manager))
}
