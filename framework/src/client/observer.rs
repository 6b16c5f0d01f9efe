//! How a controller hears of what its reconciles read and write.

use std::fmt::Display;

use kube_core::ObjectMeta;

use super::Error;
use crate::object::{Kind, ObjectKey};

pub(crate) trait Observer: Send + Sync {
    /// A write is about to be sent. Its outcome is unknown until `settled` is called with the number that this
    /// returns. That never happens if the reply is lost, or if the caller stops waiting for it.
    fn sending(&self, kind: &Kind, attempt: Attempt<'_>) -> usize;
    /// A write has had this effect.
    fn settled(&self, write: usize, effect: Effect<'_>);
    /// A write or a dry run has ended, with or without a reply.
    fn attempted(&self, kind: &Kind, attempt: Attempt<'_>, error: Option<&Error>);
    /// A call to another system has ended.
    fn called(&self, verb: &'static str, object: &dyn Display, error: Option<&dyn Display>);
    /// The reconcile has a write or a status for this resource, whether or not that is sent.
    fn works_for(&self, kind: &Kind, key: &ObjectKey);
    /// The server has this state of the object, or with `None` does not have the object.
    fn read(&self, kind: &Kind, key: &ObjectKey, found: Option<Stored<'_>>);
}

/// A write, by its names alone.
#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub(crate) verb: &'static str,
    pub(crate) namespace: Option<&'a str>,
    pub(crate) name: &'a str,
    /// Whether `name` is a `generateName`, to which the server adds a suffix.
    pub(crate) is_prefix: bool,
    pub(crate) subresource: Option<&'a str>,
}

impl<'a> Attempt<'a> {
    pub(super) fn at(verb: &'static str, key: &'a ObjectKey, subresource: Option<&'a str>) -> Self {
        Self { verb, namespace: key.namespace(), name: key.name(), is_prefix: false, subresource }
    }

    pub(super) fn of(verb: &'static str, metadata: &'a ObjectMeta) -> Self {
        let name = metadata.name.as_deref().filter(|name| !name.is_empty());
        Self {
            verb,
            namespace: metadata.namespace.as_deref(),
            name: name.or(metadata.generate_name.as_deref()).unwrap_or_default(),
            is_prefix: name.is_none(),
            subresource: None,
        }
    }
}

/// An object as the server sent it.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    pub(crate) metadata: &'a ObjectMeta,
    pub(crate) json: &'a [u8],
}

#[derive(Clone, Copy)]
pub(crate) enum Effect<'a> {
    /// The reply to a create, update or patch.
    Stored(Stored<'a>),
    /// The object whose deletion was accepted.
    Deleted(&'a ObjectMeta),
    /// The write was rejected or never sent, or its reply does not say what became of the object.
    None,
}
