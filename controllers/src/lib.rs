//! The controllers of the Trimtab operator. Each is built on the public API of the [`trimtab`] framework alone.
//!
//! ```no_run
//! use trimtab::manager::{self, Manager};
//! use trimtab_controllers::{ControllerName, Settings};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let mut manager = Manager::connect(manager::Settings::default()).await?;
//! for controller in ControllerName::DEFAULT {
//!     controller.register(&mut manager, &Settings::default())?;
//! }
//! manager.run_until_signal().await?;
//! # Ok(())
//! # }
//! ```

mod brake;
pub mod lb_registrar;
mod node;
mod null_labels;
mod orphans;
pub mod package;
pub mod preview;
mod schema;
pub mod sync;
pub mod target_config;
#[cfg(test)]
mod tests;
mod view;

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use trimtab::manager::Manager;
use trimtab::rbac::{Rules, Verb};

pub use crate::brake::{DeletionPolicy, Limit};
use crate::lb_registrar::LBRegistrar;
use crate::package::Package;
use crate::sync::{ConfigMapCopy, ConfigMapSync, Family, SecretCopy, SecretSync};
use crate::target_config::{NamespaceConfig, NamespaceView, NodeConfig, NodeView};

/// The namespace that the manifests install into.
pub const SYSTEM_NAMESPACE: &str = "trimtab-system";

const READ: &[Verb] = &[Verb::Get, Verb::List, Verb::Watch];

/// One of the operator's controllers. It displays and parses as in `--controllers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ControllerName {
    /// See [`sync`].
    ConfigMapSync,
    /// See [`sync`].
    SecretSync,
    /// See [`target_config`].
    NodeConfig,
    /// See [`target_config`].
    NamespaceConfig,
    /// See [`package`].
    Package,
    /// See [`lb_registrar`].
    LbRegistrar,
}

impl ControllerName {
    /// Every controller.
    pub const ALL: &[Self] = &[
        Self::ConfigMapSync,
        Self::SecretSync,
        Self::NodeConfig,
        Self::NamespaceConfig,
        Self::Package,
        Self::LbRegistrar,
    ];

    /// Those that run unless others are chosen. `secret-sync` is not among them, because it needs every Secret.
    pub const DEFAULT: &[Self] =
        &[Self::ConfigMapSync, Self::NodeConfig, Self::NamespaceConfig, Self::Package, Self::LbRegistrar];

    /// Its name in flags, logs and metrics.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::ConfigMapSync => "configmap-sync",
            Self::SecretSync => "secret-sync",
            Self::NodeConfig => "node-config",
            Self::NamespaceConfig => "namespace-config",
            Self::Package => "package",
            Self::LbRegistrar => "lb-registrar",
        }
    }

    /// The definitions that must be installed for it to run.
    pub fn crds(self) -> Vec<CustomResourceDefinition> {
        let crds = match self {
            Self::ConfigMapSync => sync::crds(Family::ConfigMaps),
            Self::SecretSync => sync::crds(Family::Secrets),
            Self::NodeConfig => target_config::crds::<NodeView>(),
            Self::NamespaceConfig => target_config::crds::<NamespaceView>(),
            Self::Package => package::crds(),
            Self::LbRegistrar => lb_registrar::crds(),
        };
        crds.into_iter().map(trimtab::status::with_unobserved_default).map(never_pruned).collect()
    }

    /// The permissions that it needs in the whole cluster.
    pub fn rules(self) -> Rules {
        match self {
            Self::ConfigMapSync => sync::rules::<ConfigMapSync, ConfigMapCopy, ConfigMap>(),
            Self::SecretSync => sync::rules::<SecretSync, SecretCopy, Secret>(),
            Self::NodeConfig => target_config::rules::<NodeView>(),
            Self::NamespaceConfig => target_config::rules::<NamespaceView>(),
            Self::Package => package::rules(),
            Self::LbRegistrar => lb_registrar::rules(),
        }
    }

    /// The permissions that it needs only in the [namespaces of its Secrets](lb_registrar::Settings::secret_namespaces).
    pub fn secret_rules(self) -> Option<Rules> {
        (self == Self::LbRegistrar).then(lb_registrar::secret_rules)
    }

    /// The permissions on its kinds that whoever may edit a namespace can safely have there.
    pub fn tenant_rules(self) -> Option<Rules> {
        match self {
            Self::ConfigMapSync => Some(sync::tenant_rules::<ConfigMapSync>()),
            Self::SecretSync => Some(sync::tenant_rules::<SecretSync>()),
            Self::Package => Some(Rules::new().allow::<Package>(READ)),
            _ => None,
        }
    }

    /// The permissions to read its kinds, for whoever may view a namespace. There are none for Packages, whose
    /// `sso[].secret` can hold a client secret, since the role `view` may not read Secrets.
    pub fn viewer_rules(self) -> Option<Rules> {
        let rules = Rules::new();
        match self {
            Self::ConfigMapSync => Some(rules.allow::<ConfigMapSync>(READ).allow::<ConfigMapCopy>(READ)),
            Self::SecretSync => Some(rules.allow::<SecretSync>(READ).allow::<SecretCopy>(READ)),
            Self::NodeConfig => Some(rules.allow::<NodeConfig>(READ)),
            Self::NamespaceConfig => Some(rules.allow::<NamespaceConfig>(READ)),
            Self::Package => None,
            Self::LbRegistrar => Some(rules.allow::<LBRegistrar>(READ)),
        }
    }

    /// Adds the controller and its informers to `manager`. Do so once for each controller.
    pub fn register(self, manager: &mut Manager, settings: &Settings) -> Result<(), Error> {
        match self {
            Self::ConfigMapSync => sync::register::<ConfigMap>(manager, settings),
            Self::SecretSync => sync::register::<Secret>(manager, settings),
            Self::NodeConfig => target_config::register::<NodeView>(manager, settings),
            Self::NamespaceConfig => target_config::register::<NamespaceView>(manager, settings),
            Self::Package => package::register(manager, settings),
            Self::LbRegistrar => lb_registrar::register(manager, settings),
        }
    }
}

/// Deleting a CRD deletes every resource of its kind, so Flux, Argo CD and Helm are each told to leave it.
fn never_pruned(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let annotations = [
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
        ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
        ("helm.sh/resource-policy", "keep"),
    ];
    crd.metadata.annotations.get_or_insert_default().extend(annotations.map(|(key, value)| (key.into(), value.into())));
    crd
}

impl fmt::Display for ControllerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for ControllerName {
    type Err = UnknownController;

    fn from_str(name: &str) -> Result<Self, UnknownController> {
        Self::ALL
            .iter()
            .copied()
            .find(|controller| controller.as_str() == name)
            .ok_or_else(|| UnknownController(name.to_owned()))
    }
}

/// A name that no controller has.
#[derive(Clone, Debug, thiserror::Error)]
#[error("there is no controller {0:?}; choose from {names}", names = known_names())]
pub struct UnknownController(String);

fn known_names() -> String {
    ControllerName::ALL.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", ")
}

/// What the controllers can be told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The operator's own namespace. It narrows no watch.
    pub namespace: String,
    /// Whether the operator runs in a pod of the cluster. A Package in its own namespace could then cut it off.
    pub in_cluster: bool,
    /// The namespaces whose ConfigMapSyncs and SecretSyncs need nobody's consent. By default [`SYSTEM_NAMESPACE`]. If you change
    /// [`namespace`](Self::namespace), change this too.
    pub admin_namespaces: Vec<String>,
    /// How many keys each controller works on at once. `None` leaves it to each.
    pub workers: Option<NonZeroUsize>,
    /// Domains, addresses and the mesh mode, for Packages.
    pub package: package::Settings,
    /// How LBRegistrars reach Oracle Cloud.
    pub lb_registrar: lb_registrar::Settings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: SYSTEM_NAMESPACE.into(),
            admin_namespaces: vec![SYSTEM_NAMESPACE.into()],
            workers: None,
            in_cluster: false,
            package: package::Settings::default(),
            lb_registrar: lb_registrar::Settings::default(),
        }
    }
}

/// Why a controller could not be registered.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An informer could not be shared.
    #[error(transparent)]
    Informer(#[from] trimtab::informer::Error),
    /// An index could not be added.
    #[error(transparent)]
    Index(#[from] trimtab::store::Error),
    /// A metric could not be registered.
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
    /// The client for Oracle Cloud could not be made.
    #[error(transparent)]
    Oci(#[from] lb_registrar::oci::SetupError),
}
