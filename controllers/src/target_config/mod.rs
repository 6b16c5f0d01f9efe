//! [`NodeConfig`] and [`NamespaceConfig`]: labels, annotations and taints that stay as declared.
//!
//! A *config* is an object of either kind, a *target* is a Node or a Namespace, and an *item* is one label, annotation
//! or taint. One engine serves both kinds. Each target keeps a *record* of the items that configs hold on it, so that
//! they can be given back whatever happened while the operator was down.
//!
//! ```
//! use trimtab_controllers::target_config::{NodeConfig, NodeConfigSpec};
//!
//! let mut spec = NodeConfigSpec::default();
//! spec.common.labels.insert("example.com/managed".into(), "true".into());
//! let every_node = NodeConfig::new("managed", spec);
//! ```

mod api;
mod config;
#[cfg(test)]
mod fixture;
mod flavor;
mod item;
mod ledger;
mod plan;
mod preview;
mod reconcile;
mod record;
mod report;
mod rule;
mod selector;
mod target;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_core::CustomResourceExt;
use parking_lot::Mutex;
use trimtab::Typed;
use trimtab::controller::{Controller, Enqueue, predicate};
use trimtab::informer::{Event, Watch};
use trimtab::manager::Manager;
use trimtab::rbac::{self, Rules, Verb};

pub use self::api::{
    AppliedSelector, CommonSelector, CommonSpec, ConfigStatus, NamespaceConfig, NamespaceConfigSpec, NamespaceSelector,
    NodeConfig, NodeConfigSpec, NodeConfigStatus, NodeSelector, Problem, Taint,
};
use self::config::{Config, ConfigView};
use self::flavor::Target;
pub(crate) use self::flavor::{NamespaceView, NodeView};
use self::ledger::Ledger;
pub(crate) use self::preview::preview;
use self::reconcile::{CONFIG_PRIORITY, Engine, Key, SWEEP_PRIORITY};
use crate::{Error, Settings, census};

const WORKERS: usize = 8;

pub(crate) fn crds<T: Target<Config: CustomResourceExt>>() -> Vec<CustomResourceDefinition> {
    vec![crate::schema::with_optional_spec(T::Config::crd())]
}

pub(crate) fn rules<T: Target>() -> Rules {
    Rules::for_events()
        .allow::<T::Config>(rbac::INFORMER)
        .allow::<T::Config>(rbac::FINALIZER)
        .allow_subresource::<T::Config>("status", &[Verb::Patch])
        .allow::<T>(rbac::INFORMER)
        .allow::<T>(&[Verb::Get, Verb::Patch])
}

pub(crate) fn register<T: Target>(manager: &mut Manager, settings: &Settings) -> Result<(), Error> {
    let configs = manager.informer_for(Watch::<ConfigView<T>>::of(T::Config::api_kind()))?;
    let targets = manager.informer::<T>();
    census::register(manager.registry(), T::CONTROLLER, configs.kind(), configs.store(), |it| {
        Some(&it.status.as_ref()?.common.conditions)
    })?;
    let ledger = Arc::new(Mutex::new(Ledger::default()));
    manager.add(
        Controller::<Key>::named(T::CONTROLLER.as_str())
            .on_event(&configs, {
                let ledger = ledger.clone();
                move |event, keys| config_changed(&mut ledger.lock(), event, keys)
            })
            .on_event(targets.filtered(predicate::changed(T::differs)), {
                let ledger = ledger.clone();
                move |event, keys| {
                    ledger.lock().expect(event.key());
                    keys.add(Key::Target(event.key()));
                }
            })
            .workers(settings.workers.map_or(WORKERS, NonZeroUsize::get))
            .backoff(Duration::from_millis(100), Duration::from_secs(30))
            .reconcile(Engine::new(configs.store(), targets.store(), ledger)),
    );
    Ok(())
}

fn config_changed<T: Target>(ledger: &mut Ledger, event: &Event<ConfigView<T>>, keys: &mut Enqueue<'_, Key>) {
    let concerns_targets = match event.after().map(Config::of) {
        Some(config) => {
            keys.add_at(Key::Config(config.name.clone()), CONFIG_PRIORITY);
            ledger.put_config(config)
        }
        None => {
            ledger.remove_config(event.key().name());
            true
        }
    };
    // Any config can change which others match, so every target is planned again. At the start each is queued anyway.
    if concerns_targets && !event.is_initial() {
        ledger.targets().into_iter().for_each(|target| keys.add_at(Key::Target(target), SWEEP_PRIORITY));
    }
}
