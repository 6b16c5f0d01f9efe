//! What describing a controller ends in: one that is ready to start, or a mistake.

use std::{any::TypeId, fmt};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::{Environment, Prepared, Subscription};
use crate::{informer, object::Kind, rbac::Rules};

/// Adds a controller's subscriptions, which are not yet started.
type Prepare = Box<dyn FnOnce(&Environment, &mut Vec<Subscription>) -> Result<Prepared, SetupError> + Send>;

/// A finished controller, from [`Controller::reconcile`](super::Controller::reconcile) or
/// [`Controller::reconcile_object`](super::Controller::reconcile_object). Pass it to `manager::main`, an
/// [`Operator`](crate::manager::Operator) or [`Manager::add`](crate::manager::Manager::add).
#[must_use = "a controller does nothing until it is added to a manager"]
pub struct Built {
    pub(crate) name: String,
    pub(crate) prepare: Prepare,
    pub(crate) rules: Rules,
    /// The types that it needs decoded in its caches.
    pub(crate) decoded: Vec<TypeId>,
    /// The definition of the kind whose status it keeps.
    pub(crate) crd: Option<CustomResourceDefinition>,
    /// What `prepare` will fail with, if that is known already.
    pub(crate) mistake: Option<SetupError>,
}

impl Built {
    /// Returns the RBAC permissions that the controller needs: those that its declarations imply, those for recording
    /// events, and those added with [`Controller::allow`](super::Controller::allow).
    pub fn rules(&self) -> &Rules {
        &self.rules
    }
}

impl fmt::Debug for Built {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Built").field(&self.name).finish()
    }
}

/// A mistake in a controller's declarations. The manager returns it before it starts any controller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// `owns`, `co_owns`, `marks` or `reconcile_object` was used on a controller made with
    /// [`Controller::named`](super::Controller::named). They need the owner's kind, which only
    /// [`Controller::new`](super::Controller::new) provides.
    #[error("`owns`, `marks` and `reconcile_object` need to know the owner's kind: start from `Controller::new`")]
    NoPrimaryKind,
    /// The [`ObjectReconciler`](super::ObjectReconciler) is for one type, and
    /// [`Controller::new`](super::Controller::new) was given a watch of another. This holds the name of the
    /// reconciler's type.
    #[error("the reconciler takes a {0}, so give `Controller::new` a watch of that type")]
    OtherType(&'static str),
    /// A kind that holds data was declared as pruned or recreated, without
    /// [`Children::destroying_data`](super::Children::destroying_data).
    #[error("deleting {0} destroys all that is stored in them. If you mean that, add `.destroying_data()`")]
    DestroysData(Kind),
    /// The kind's status cannot hold what `reconcile_object` writes. It lacks `observedGeneration` or `conditions`, or
    /// it has a required field.
    #[error("the status of {kind} {problem}")]
    #[non_exhaustive]
    Status {
        /// The kind.
        kind: Kind,
        /// What is wrong, and the fix.
        problem: String,
    },
    /// One of the controller's metrics has the name of a metric that is already registered.
    #[error("cannot register its metrics: {0}")]
    Metrics(String),
    /// One of the controller's informers has stopped, or the same kind, scope and type are already cached with a
    /// different transform.
    #[error(transparent)]
    Informer(#[from] informer::Error),
}
