//! [`NodeConfig`] and [`NamespaceConfig`]: labels, annotations and taints that stay as declared.
//!
//! A *config* is an object of either kind, a *target* is a Node or a Namespace, and an *item* is one label, annotation
//! or taint. One reconciler serves both kinds. Each target keeps a *record* of the items that configs hold on it,
//! so that they can be given back whatever happened while the operator was down.
//!
//! ```
//! use trimtab_controllers::target_config::{NodeConfig, NodeConfigSpec};
//!
//! let mut spec = NodeConfigSpec::default();
//! spec.common.labels.insert("example.com/managed".into(), "true".into());
//! let every_node = NodeConfig::new("managed", spec);
//! ```

mod api;
mod caches;
mod plan;
mod preview;
mod reconcile;
mod spec;
mod status;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_core::CustomResourceExt;
use trimtab::Typed;
use trimtab::controller::{Controller, predicate};
use trimtab::informer::Watch;
use trimtab::manager::Manager;
use trimtab::rbac::{self, Rules, Verb};

pub use self::api::{
    AppliedSelector, CommonSelector, CommonSpec, ConfigStatus, NamespaceConfig, NamespaceConfigSpec, NamespaceSelector,
    NodeConfig, NodeConfigSpec, NodeConfigStatus, NodeSelector, Problem, Taint,
};
pub(crate) use self::caches::{NamespaceView, NodeView};
pub(crate) use self::preview::preview;
use self::reconcile::{CONFIG_PRIORITY, ConfigReconciler, Key};
use self::spec::ConfigView;
use self::spec::target_kind::TargetKind;
use crate::orphans::Orphans;
use crate::{Error, Settings};

const WORKERS: usize = 8;

pub(crate) fn crds<T: TargetKind<Config: CustomResourceExt>>() -> Vec<CustomResourceDefinition> {
    vec![crate::schema::with_optional_spec(T::Config::crd())]
}

pub(crate) fn rules<T: TargetKind>() -> Rules {
    Rules::for_events()
        .allow::<T::Config>(rbac::INFORMER)
        .allow::<T::Config>(rbac::FINALIZER)
        .allow_subresource::<T::Config>("status", &[Verb::Patch])
        .allow::<T>(rbac::INFORMER)
        .allow::<T>(&[Verb::Get, Verb::Patch])
}

pub(crate) fn register<T: TargetKind>(manager: &mut Manager, settings: &Settings) -> Result<(), Error> {
    let name = T::CONTROLLER.as_str();
    let configs = manager.informer_for(Watch::<ConfigView<T>>::of(T::Config::api_kind()))?;
    let targets = manager.informer::<T>();
    manager.count_resources(name, &configs, |config| Some(&config.status.as_ref()?.common.conditions))?;
    let orphans = Orphans::new(manager, T::CONTROLLER)?;
    manager.add(
        Controller::<Key>::named(name)
            .on_event(&configs, |event, keys| {
                keys.add_with_priority(Key::Config(event.key().name().into()), CONFIG_PRIORITY)
            })
            .on_event(targets.filtered(predicate::changed(T::differs)), |event, keys| {
                keys.add(Key::Target(event.key()))
            })
            .workers(settings.workers.map_or(WORKERS, NonZeroUsize::get))
            .backoff(Duration::from_millis(100), Duration::from_secs(30))
            .reconcile(ConfigReconciler::new(configs.store(), targets.store(), orphans)),
    );
    Ok(())
}
