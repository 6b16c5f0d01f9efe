use std::{fmt, sync::Arc};

use kube_core::ObjectMeta;

use super::{Object, ObjectKey, Stamp};

/// An object that exists: either decoded, or [`Undecodable`].
///
/// Caches and lists hold entries, so that one malformed object neither fails the whole list nor looks deleted. Cloning
/// an entry does not copy the object.
#[derive(Debug)]
pub enum Entry<K> {
    /// The decoded object.
    Object(Arc<K>),
    /// An object that could not be decoded. It still exists, so do not delete what it owns.
    Undecodable(Undecodable),
}

impl<K: Object> Entry<K> {
    /// Returns the object's metadata. For an undecodable object it [may be incomplete](Undecodable::metadata).
    pub fn metadata(&self) -> &ObjectMeta {
        match self {
            Self::Object(object) => K::metadata(object),
            Self::Undecodable(undecodable) => undecodable.metadata(),
        }
    }

    /// Returns the object's key.
    pub fn key(&self) -> ObjectKey {
        match self {
            Self::Object(object) => K::key(object),
            Self::Undecodable(undecodable) => undecodable.key(),
        }
    }

    pub(crate) fn stamp(&self) -> Stamp<'_> {
        match self {
            Self::Object(object) => Stamp::of(&**object),
            Self::Undecodable(undecodable) => undecodable.metadata().into(),
        }
    }
}

impl<K> Entry<K> {
    /// Returns the object, or `None` if it could not be decoded.
    pub fn object(&self) -> Option<&Arc<K>> {
        match self {
            Self::Object(object) => Some(object),
            Self::Undecodable(_) => None,
        }
    }

    /// Converts the entry to a `Result`.
    ///
    /// # Errors
    /// If the object could not be decoded.
    pub fn into_result(self) -> Result<Arc<K>, Undecodable> {
        match self {
            Self::Object(object) => Ok(object),
            Self::Undecodable(undecodable) => Err(undecodable),
        }
    }
}

impl<K> Clone for Entry<K> {
    fn clone(&self) -> Self {
        match self {
            Self::Object(object) => Self::Object(Arc::clone(object)),
            Self::Undecodable(undecodable) => Self::Undecodable(undecodable.clone()),
        }
    }
}

impl<K: Object> From<K> for Entry<K> {
    fn from(object: K) -> Self {
        Self::Object(Arc::new(object))
    }
}

/// An object that exists on the API server, but could not be decoded.
///
/// That happens if it does not fit the Rust type, is nested too deeply or is larger than 16 MiB, or if a watch's
/// transform panics on it. `Display` gives the key and the reason. It never quotes the object's values, so it is safe
/// to log for a Secret.
#[derive(Clone)]
pub struct Undecodable(Arc<(ObjectMeta, String)>);

impl Undecodable {
    /// Creates an `Undecodable` for the object with this metadata. `reason` is logged, so it should not quote the
    /// object's values.
    pub fn new(metadata: ObjectMeta, reason: impl Into<String>) -> Self {
        Self(Arc::new((metadata, reason.into())))
    }

    /// Returns the object's metadata.
    ///
    /// If the object was too large, or the metadata itself was malformed, only the name, namespace, UID and
    /// resourceVersion are set. Labels and owner references are then missing.
    pub fn metadata(&self) -> &ObjectMeta {
        &self.0.0
    }

    /// Returns the object's key.
    pub fn key(&self) -> ObjectKey {
        ObjectKey::from(self.metadata())
    }

    /// Returns why decoding failed, with the path of the field if it is known.
    pub fn reason(&self) -> &str {
        &self.0.1
    }
}

impl fmt::Display for Undecodable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot decode {}: {}", self.key(), self.reason())
    }
}

// Annotations can repeat the object's content, so the metadata stays out.
impl fmt::Debug for Undecodable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Undecodable").field("key", &self.key()).field("reason", &self.reason()).finish()
    }
}

impl std::error::Error for Undecodable {}
