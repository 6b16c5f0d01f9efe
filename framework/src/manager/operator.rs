//! All that one program runs, and the objects that it needs in the cluster.

use std::fmt;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

use super::{Error, Manager, TaskError};
#[cfg(feature = "webhooks")]
use crate::webhook::{Install, Webhooks};
use crate::{controller::Built, object::ObjectKey, rbac::Rules};

type Setup = Box<dyn FnOnce(&mut Manager) -> Result<(), TaskError> + Send>;

/// Everything that one program runs: its controllers and webhooks. Its CRDs and RBAC roles are derived from them.
///
/// Pass it to `manager::main` to run it, and to `TestEnv::deploy` to test it. An array of controllers converts into an
/// `Operator`, so you need to name this type only to add something else, such as a metric:
///
/// ```
/// use prometheus::IntCounter;
/// use trimtab::prelude::*;
///
/// fn operator(backups: Built, uploads: IntCounter) -> Operator {
///     Operator::new().controller(backups).setup(move |manager| {
///         manager.registry().register(Box::new(uploads))?;
///         Ok(())
///     })
/// }
/// ```
#[derive(Default)]
#[must_use]
pub struct Operator {
    controllers: Vec<Built>,
    crds: Vec<CustomResourceDefinition>,
    pub(crate) rules: Rules,
    setups: Vec<Setup>,
    #[cfg(feature = "webhooks")]
    pub(crate) webhooks: Option<Webhooks>,
}

impl Operator {
    /// Creates an operator with no controllers or webhooks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a controller and its permissions. If it was built with `reconcile_object`, the CRD of its kind is added
    /// too.
    pub fn controller(mut self, mut controller: Built) -> Self {
        self = controller.crd.take().into_iter().fold(self, Self::crd).allow(controller.rules.clone());
        self.controllers.push(controller);
        self
    }

    /// Adds a CRD to those that the `crd` command prints. You need this for a kind that is reconciled by key. It
    /// replaces any CRD of the same name that was added earlier.
    pub fn crd(mut self, crd: CustomResourceDefinition) -> Self {
        self.crds.retain(|earlier| earlier.metadata.name != crd.metadata.name);
        self.crds.push(crd);
        self
    }

    /// Adds RBAC permissions that no controller declares, such as those of a task. Calls add up.
    pub fn allow(mut self, rules: Rules) -> Self {
        self.rules = self.rules.merge(rules);
        self
    }

    /// Sets the webhooks, which every replica serves. A second call replaces the first.
    #[cfg(feature = "webhooks")]
    pub fn webhooks(self, webhooks: Webhooks) -> Self {
        Self { webhooks: Some(webhooks), ..self }
    }

    /// Adds a function that is called with the manager just before it runs. Use it to add tasks, metrics, health
    /// checks, or a controller that needs an informer's store.
    ///
    /// The functions are called in the order in which they were added, and an error stops the program from starting.
    /// They are not called when the roles or CRDs are printed. So for a controller that is added here, also call
    /// [`allow`](Self::allow) and [`crd`](Self::crd).
    pub fn setup(mut self, setup: impl FnOnce(&mut Manager) -> Result<(), TaskError> + Send + 'static) -> Self {
        self.setups.push(Box::new(setup));
        self
    }

    /// Checks the controllers for the mistakes that can be found without a cluster, such as a status type with a
    /// required field. `manager::main` calls it before every command.
    ///
    /// # Errors
    /// [`Error::Setup`] for the first controller that has a mistake.
    pub fn check(&self) -> Result<(), Error> {
        let mut mistakes =
            self.controllers.iter().filter_map(|built| Some((built.name.clone(), built.mistake.clone()?)));
        mistakes.next().map_or(Ok(()), |(name, source)| Err(Error::Setup { name, source }))
    }

    /// Returns the CRDs of the controllers that were built with `reconcile_object`, and those added with
    /// [`crd`](Self::crd).
    pub fn crds(&self) -> &[CustomResourceDefinition] {
        &self.crds
    }

    /// Returns the roles and bindings that grant the operator's permissions to the ServiceAccount `name` in
    /// `namespace`. The `rbac` command prints these.
    ///
    /// They are named `NAME-controller`, `NAME-leader-election` and, if the webhooks need permissions, `NAME-webhooks`.
    pub fn roles(&self, name: &str, namespace: &str) -> Vec<Value> {
        let parts = [
            ("controller", self.rules.clone()),
            ("leader-election", Rules::for_election(name).within(namespace)),
            #[cfg(feature = "webhooks")]
            (
                "webhooks",
                self.webhooks.as_ref().map(|all| all.rules(&Install::new(name, namespace))).unwrap_or_default(),
            ),
        ];
        let account = ObjectKey::namespaced(namespace, name);
        parts.iter().flat_map(|(part, rules)| rules.roles(&format!("{name}-{part}"), &account)).collect()
    }

    /// Adds the controllers, and calls the setups. Webhooks are added apart, since they need an address.
    #[cfg(any(feature = "cli", feature = "testenv"))]
    pub(crate) fn add_to(self, manager: &mut Manager) -> Result<(), TaskError> {
        self.controllers.into_iter().for_each(|controller| manager.add(controller));
        self.setups.into_iter().try_for_each(|setup| setup(manager))
    }
}

impl<const N: usize> From<[Built; N]> for Operator {
    fn from(controllers: [Built; N]) -> Self {
        controllers.into_iter().fold(Self::new(), Self::controller)
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator")
            .field("controllers", &self.controllers)
            .field("setups", &self.setups.len())
            .finish_non_exhaustive()
    }
}
