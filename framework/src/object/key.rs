use std::{fmt, sync::Arc};

use kube_core::ObjectMeta;

/// An object's place: `namespace/name`, or `name` if it is cluster-scoped. Cloning one copies no text.
///
/// The UID is no part of it, so an object that is deleted and created again keeps its key.
///
/// ```
/// use trimtab::ObjectKey;
///
/// let key = ObjectKey::namespaced("dev", "settings");
/// assert_eq!((key.namespace(), key.name()), (Some("dev"), "settings"));
/// assert_eq!(key, ObjectKey::from("dev/settings"));
/// ```
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey(Arc<str>);

impl ObjectKey {
    /// The key of an object that may or may not have a namespace. An empty namespace is none.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        match namespace {
            None | Some("") => Self(name.into()),
            Some(namespace) => {
                // Each event makes several keys. Put together on the stack, one takes a single allocation.
                let (mut stack, slash) = ([b'/'; 128], namespace.len());
                let short = stack.get_mut(..slash + 1 + name.len()).and_then(|text| {
                    text[..slash].copy_from_slice(namespace.as_bytes());
                    text[slash + 1..].copy_from_slice(name.as_bytes());
                    str::from_utf8(text).ok()
                });
                Self(short.map_or_else(|| [namespace, "/", name].concat().into(), Arc::from))
            }
        }
    }

    /// The key of an object in a namespace.
    pub fn namespaced(namespace: &str, name: &str) -> Self {
        Self::new(Some(namespace), name)
    }

    /// The key of a cluster-scoped object.
    pub fn cluster(name: &str) -> Self {
        Self::new(None, name)
    }

    /// The namespace, unless the object is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        self.0.split_once('/').map(|(namespace, _)| namespace)
    }

    /// The name.
    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }

    /// The whole key as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for ObjectKey {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<&ObjectMeta> for ObjectKey {
    fn from(metadata: &ObjectMeta) -> Self {
        Self::new(metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
