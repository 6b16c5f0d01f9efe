//! The objects that a controller makes for an owner: how their kinds are declared, and how they are written.

mod apply;
mod compare;
mod desired;
mod prune;

use std::fmt;

use super::{SetupError, Source};
use crate::{
    informer::{SharedInformer, Watch},
    object::{Kind, Object, ObjectKey, Typed},
};
pub(super) use apply::Settled;
pub use desired::checksum;
pub(super) use prune::{OWNER_INDEX, owner_uid};

/// Deleting one of these deletes data that no controller can make again.
const HOLD_DATA: [&str; 4] = ["namespaces", "persistentvolumeclaims", "persistentvolumes", "customresourcedefinitions"];

/// A kind of child and what the controller may do to it, for [`Controller::owns`](super::Controller::owns).
///
/// With a plain [`Watch`], a controller can create and update its children, but never deletes one. Use this type to
/// allow more. The generated RBAC roles include `delete` only if an option here needs it.
///
/// ```
/// use k8s_openapi::api::{apps::v1::Deployment, core::v1::Namespace, rbac::v1::RoleBinding};
/// use trimtab::prelude::*;
///
/// let controller = Controller::new("tenant", Watch::<Namespace>::new())
///     .owns(Children::<RoleBinding>::new().pruned().recreated_on("roleRef"))
///     .owns(Children::<Deployment>::new().initial("spec.replicas"));
/// ```
#[must_use]
pub struct Children<K> {
    pub(super) source: Source<K>,
    pub(super) policy: Policy,
}

#[derive(Debug, Default)]
pub(super) struct Policy {
    pub(super) prunes: bool,
    destroys_data: bool,
    adopts: bool,
    recreated_on: Vec<&'static str>,
    initial: Vec<&'static str>,
}

impl<K: Typed> Children<K> {
    /// Declares children in any namespace. Every object of the kind in the cluster is cached, whether or not it is a
    /// child. To cache fewer, use [`of`](Self::of).
    pub fn new() -> Self {
        Watch::new().into()
    }
}

impl<K: Typed> Default for Children<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Object> Children<K> {
    /// Declares children within a narrower [`Watch`], such as one with a label selector.
    ///
    /// Every child must then match the watch's scope, so give each child that label. Applying a child that does not
    /// match is an error, because the controller would never see it change.
    pub fn of(source: impl Into<Source<K>>) -> Self {
        Self { source: source.into(), policy: Policy::default() }
    }

    /// Allows pruning: deleting the children that a reconcile no longer asks for.
    ///
    /// Children of this kind must then be written with [`apply_all`](super::Context::apply_all), and `apply` returns an
    /// error for them.
    pub fn pruned(mut self) -> Self {
        self.policy.prunes = true;
        self
    }

    /// Confirms that Namespaces, PersistentVolumes, PersistentVolumeClaims or CRDs may be pruned or recreated. Deleting
    /// one of those destroys everything that is stored in it.
    ///
    /// Without this, `pruned` or `recreated_on` for such a kind makes the manager fail with
    /// [`SetupError::DestroysData`].
    pub fn destroying_data(mut self) -> Self {
        self.policy.destroys_data = true;
        self
    }

    /// Deletes and recreates a child if the API server rejects an update because `field` is immutable. Without this,
    /// the rejection fails the reconcile.
    ///
    /// `field` is a dotted path, such as `roleRef` or `spec.selector`. Call this once for each such field: a child is
    /// recreated only if every field that the server rejects was declared. The new child is checked with a dry run
    /// first, so the old one stays if the new one would be rejected.
    pub fn recreated_on(mut self, field: &'static str) -> Self {
        self.policy.recreated_on.push(field);
        self
    }

    /// Sets `field` only when a child is created, and afterwards keeps whatever value is stored. Use it for
    /// `spec.replicas` under an autoscaler, for example.
    ///
    /// `field` is a dotted path, which cannot lead into a list. Call this once for each such field.
    pub fn initial(mut self, field: &'static str) -> Self {
        self.policy.initial.push(field);
        self
    }

    /// Allows `apply` and `apply_all` to adopt an existing object that has a child's name and no controller. Without
    /// this, they return [`NameTaken`].
    ///
    /// An adopted object is overwritten, and is deleted with its owner. Anyone who may create an owner can thereby take
    /// over any such object, so use this only if you trust them all.
    pub fn adopting(mut self) -> Self {
        self.policy.adopts = true;
        self
    }
}

impl Policy {
    /// Some clusters ask for `delete` before an existing object may be given an owner.
    pub(super) fn needs_delete(&self) -> bool {
        self.prunes || self.adopts || !self.recreated_on.is_empty()
    }

    pub(super) fn check(&self, kind: &Kind) -> Result<(), SetupError> {
        let deletes = self.prunes || !self.recreated_on.is_empty();
        let is_unsafe = deletes && !self.destroys_data && HOLD_DATA.contains(&kind.plural());
        if is_unsafe { Err(SetupError::DestroysData(kind.clone())) } else { Ok(()) }
    }
}

impl<K: Object> From<Watch<K>> for Children<K> {
    fn from(watch: Watch<K>) -> Self {
        Self::of(watch)
    }
}

impl<K: Object> From<&SharedInformer<K>> for Children<K> {
    fn from(informer: &SharedInformer<K>) -> Self {
        Self::of(informer)
    }
}

impl<K: Object> From<Source<K>> for Children<K> {
    fn from(source: Source<K>) -> Self {
        Self::of(source)
    }
}

impl<K> fmt::Debug for Children<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Children").field(&self.source).field(&self.policy).finish()
    }
}

/// The error when a child's name is taken by an object that the owner does not control. That object is not changed.
///
/// The `Ready` condition gets the reason `NameTaken`, and the owner is reconciled again when the object changes or is
/// deleted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {key} exists, and belongs to someone else", kind.kind())]
#[non_exhaustive]
pub struct NameTaken {
    /// The kind of the existing object.
    pub kind: Kind,
    /// Its namespace and name.
    pub key: ObjectKey,
}
