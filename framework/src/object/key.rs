use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrayvec::ArrayString;
use kube_core::ObjectMeta;

/// The longest key that needs no allocation. With it, a key is as large as a cache line.
const SHORT: usize = 44;

/// Identifies an object within its kind: `namespace/name`, or `name` if it is cluster-scoped. It corresponds to
/// controller-runtime's `NamespacedName`.
///
/// The key does not include the UID, so an object that is deleted and created again has the same key. No constructor
/// validates the names. Cloning a key does not allocate.
///
/// ```
/// use trimtab::ObjectKey;
///
/// let key = ObjectKey::namespaced("dev", "settings");
/// assert_eq!((key.namespace(), key.name()), (Some("dev"), "settings"));
/// assert_eq!(key, ObjectKey::from("dev/settings"));
/// ```
#[derive(Clone)]
pub struct ObjectKey {
    // Keys are made, cloned and compared at every step from the watch to the worker. One that holds its own text costs
    // no allocation, no atomic count, and no cache miss to reach it. As an enum it is copied in pieces, which stalls.
    short: ArrayString<SHORT>,
    /// The text, if it does not fit `short`.
    long: Option<Arc<str>>,
}

impl ObjectKey {
    /// Creates a key from an optional namespace and a name. `Some("")` is treated as `None`.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        match namespace {
            None | Some("") => Self::joined(&[name]),
            Some(namespace) => Self::joined(&[namespace, "/", name]),
        }
    }

    fn joined(parts: &[&str]) -> Self {
        let mut short = ArrayString::new();
        let fits = parts.iter().all(|part| short.try_push_str(part).is_ok());
        Self { short, long: (!fits).then(|| parts.concat().into()) }
    }

    /// Creates the key of an object in a namespace.
    pub fn namespaced(namespace: &str, name: &str) -> Self {
        Self::new(Some(namespace), name)
    }

    /// Creates the key of a cluster-scoped object.
    pub fn cluster(name: &str) -> Self {
        Self::new(None, name)
    }

    /// Returns the namespace, or `None` for a cluster-scoped object.
    pub fn namespace(&self) -> Option<&str> {
        self.as_str().split_once('/').map(|(namespace, _)| namespace)
    }

    /// Returns the name, without the namespace.
    pub fn name(&self) -> &str {
        self.as_str().split_once('/').map_or(self.as_str(), |(_, name)| name)
    }

    /// Returns the key as `namespace/name`, or as `name` if it has no namespace.
    #[inline]
    pub fn as_str(&self) -> &str {
        self.long.as_deref().unwrap_or(&self.short)
    }
}

impl PartialEq for ObjectKey {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for ObjectKey {}

impl Ord for ObjectKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for ObjectKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for ObjectKey {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl From<&str> for ObjectKey {
    fn from(text: &str) -> Self {
        Self::joined(&[text])
    }
}

impl From<&ObjectMeta> for ObjectKey {
    fn from(metadata: &ObjectMeta) -> Self {
        Self::new(metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}
