//! Owner references. They make the garbage collector delete a child with its owner, and tell a controller which owner
//! to reconcile when a child changes.
//!
//! [`Context::apply`](crate::controller::Context::apply) sets the reference for you. Use this module for children that
//! you write in another way.
//!
//! ```
//! use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
//! use serde_json::{from_value, json};
//! use trimtab::owner;
//!
//! let web: Deployment = from_value(json!({"metadata": {"namespace": "dev", "name": "web", "uid": "1f0c"}}))?;
//! let mut settings: ConfigMap = from_value(json!({"metadata": {"namespace": "dev", "name": "web-settings"}}))?;
//!
//! owner::set_controller(&mut settings, &web)?;
//! assert!(owner::is_controlled_by(&settings, &web));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube_core::ObjectMeta;

use crate::object::{Kind, Object, ObjectKey, Typed};

/// Why an object cannot own another.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The owner is namespaced, and the child is not in its namespace. The API server would accept such a reference,
    /// but the garbage collector would not find the owner, and would delete a namespaced child.
    #[error("{owner} cannot own {child}: a namespaced owner's children must be in its namespace")]
    #[non_exhaustive]
    OtherNamespace {
        /// The owner.
        owner: Box<ObjectKey>,
        /// The child, which is in another namespace or cluster-scoped.
        child: Box<ObjectKey>,
    },
    /// The child already has a different controller, and an object can have only one.
    #[error("{child} is already controlled by {controller}")]
    #[non_exhaustive]
    AlreadyControlled {
        /// The child.
        child: ObjectKey,
        /// The kind and name of its controller.
        controller: String,
    },
    /// The owner has no UID, because it was not read from the API server.
    #[error("{0} has no UID yet, so it cannot own anything")]
    NotCreated(ObjectKey),
}

/// Makes `owner` the controller of `child`, like controller-runtime's `SetControllerReference`. It changes only the
/// value in memory, and sends no request.
///
/// The reference has `controller` and `blockOwnerDeletion` set. It replaces any reference to an owner of the same kind
/// and name, even one with another UID.
///
/// # Errors
/// - [`Error::NotCreated`] if `owner` has no UID.
/// - [`Error::OtherNamespace`] if `owner` is namespaced and `child` is not in its namespace. A cluster-scoped owner can
///   own any object.
/// - [`Error::AlreadyControlled`] if `child` has a different controller.
pub fn set_controller<O: Typed>(child: &mut impl Object, owner: &O) -> Result<(), Error> {
    link(child.metadata_mut(), owner, &O::api_kind(), true)
}

/// Adds `owner` to the owners of `child` without making it the controller, like controller-runtime's
/// `SetOwnerReference`. It changes only the value in memory. If `owner` is already the controller, it stays so.
///
/// The garbage collector deletes the child once all of its owners are gone.
///
/// # Errors
/// [`Error::NotCreated`] or [`Error::OtherNamespace`], as for [`set_controller`].
pub fn add<O: Typed>(child: &mut impl Object, owner: &O) -> Result<(), Error> {
    link(child.metadata_mut(), owner, &O::api_kind(), false)
}

/// Returns the owner reference that has `controller: true`, or `None` if the object has no controller.
pub fn controller_of(child: &impl Object) -> Option<&OwnerReference> {
    references(child.metadata()).find(|reference| is_controller(reference))
}

/// Returns whether `owner` is the controller of `child`. Check this before you change or delete a child.
///
/// It compares UIDs, so it is false for the child of a deleted owner that had the same name.
pub fn is_controlled_by(child: &impl Object, owner: &impl Object) -> bool {
    controller_of(child).is_some_and(|reference| reference.uid == owner.uid())
}

/// The key of the child's controller, if that is of this kind, in any version.
pub(crate) fn controller_key(child: &ObjectMeta, kind: &Kind) -> Option<ObjectKey> {
    references(child).filter(|reference| is_controller(reference)).find_map(|reference| key_of(reference, child, kind))
}

/// Returns the keys of all of the child's owners of this kind, whether or not they are its controller. The API version
/// in a reference is ignored.
pub(crate) fn keys(child: &ObjectMeta, kind: &Kind) -> Vec<ObjectKey> {
    references(child).filter_map(|reference| key_of(reference, child, kind)).collect()
}

fn link(child: &mut ObjectMeta, owner: &impl Object, kind: &Kind, as_controller: bool) -> Result<(), Error> {
    if owner.uid().is_empty() {
        return Err(Error::NotCreated(owner.key()));
    }
    if kind.is_namespaced() && owner.namespace() != child.namespace.as_deref() {
        return Err(Error::OtherNamespace { owner: owner.key().into(), child: ObjectKey::from(&*child).into() });
    }
    let is_ours = |reference: &OwnerReference| is_of_kind(reference, kind) && reference.name == owner.name();
    let controller = references(child).find(|reference| is_controller(reference));
    if as_controller && let Some(other) = controller.filter(|reference| !is_ours(reference)) {
        let controller = format!("{} {}", other.kind, other.name);
        return Err(Error::AlreadyControlled { child: ObjectKey::from(&*child), controller });
    }
    let controls = (as_controller || controller.is_some_and(is_ours)).then_some(true);
    let reference = OwnerReference {
        api_version: kind.api_version().into(),
        kind: kind.kind().into(),
        name: owner.name().into(),
        uid: owner.uid().into(),
        controller: controls,
        block_owner_deletion: controls,
    };
    let all = child.owner_references.get_or_insert_default();
    let place = all.iter().position(is_ours).unwrap_or(all.len());
    all.retain(|reference| !is_ours(reference));
    all.insert(place, reference);
    Ok(())
}

fn references(child: &ObjectMeta) -> impl Iterator<Item = &OwnerReference> {
    child.owner_references.iter().flatten()
}

fn is_controller(reference: &OwnerReference) -> bool {
    reference.controller == Some(true)
}

fn is_of_kind(reference: &OwnerReference, kind: &Kind) -> bool {
    let group = reference.api_version.split_once('/').map_or("", |(group, _)| group);
    reference.kind == kind.kind() && group == kind.group()
}

fn key_of(reference: &OwnerReference, child: &ObjectMeta, kind: &Kind) -> Option<ObjectKey> {
    let namespace = if kind.is_namespaced() { Some(child.namespace.as_deref()?) } else { None };
    is_of_kind(reference, kind).then(|| ObjectKey::new(namespace, &reference.name))
}

#[cfg(test)]
mod tests;
