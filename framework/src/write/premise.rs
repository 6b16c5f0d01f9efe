//! Cached facts that the server has to confirm before a write.

use kube_core::ObjectMeta;

use crate::client::{Client, Error};
use crate::object::{Kind, Metadata, Object, ObjectKey, Stamp};

/// A precondition of a write: a fact about another object, which the API server must confirm before the write is sent.
/// Pass it to [`Write::provided`](super::Write::provided).
///
/// For example, a controller deletes a copy because the cache says that its source is gone. With a premise that the
/// source does not exist, a cache that is behind cannot cause a wrong deletion.
#[derive(Clone, Debug)]
pub struct Premise {
    kind: Kind,
    key: ObjectKey,
    expected: Expected,
    name: Option<&'static str>,
}

#[derive(Clone, Debug)]
enum Expected {
    Absent,
    State(Box<ObjectMeta>),
    Spec { uid: String, generation: i64 },
    Alive { uid: String },
}

impl Premise {
    /// Requires that the object at `key` is still the same version as `cached`. If `cached` is `None`, requires that
    /// the object does not exist.
    pub fn unchanged(kind: Kind, key: ObjectKey, cached: Option<&impl Object>) -> Self {
        let expected = cached.map_or(Expected::Absent, |cached| Expected::State(cached.metadata().clone().into()));
        Self { kind, key, expected, name: None }
    }

    /// Requires that the object still has the UID and generation of `cached`. Its status and metadata may have changed.
    ///
    /// For a kind without a generation, such as ConfigMap, this is the same as [`unchanged`](Self::unchanged).
    pub fn same_spec(kind: Kind, cached: &impl Object) -> Self {
        if cached.metadata().generation.is_none() {
            return Self::unchanged(kind, cached.key(), Some(cached));
        }
        let expected = Expected::Spec { uid: cached.uid().into(), generation: cached.generation() };
        Self { kind, key: cached.key(), expected, name: None }
    }

    /// Requires that the object at `key` exists, has this UID, and is not being deleted.
    pub fn alive(kind: Kind, key: ObjectKey, uid: &str) -> Self {
        Self { kind, key, expected: Expected::Alive { uid: uid.into() }, name: None }
    }

    /// Sets what the object is called in the error if it cannot be read, such as "the source". Default: its kind and
    /// key.
    #[must_use]
    pub fn about(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }

    pub(super) async fn holds(&self, client: &Client) -> Result<bool, Error> {
        let mut live = client.api_of::<Metadata>(self.kind.clone()).get(&self.key).await;
        if let Err(Error::Api(status)) = &mut live {
            let name = self.name.map_or_else(|| format!("{} {}", self.kind.kind(), self.key), String::from);
            status.message = format!("cannot read {name} first: {}", status.message);
        }
        let Some(live) = live? else {
            return Ok(matches!(self.expected, Expected::Absent));
        };
        Ok(match &self.expected {
            Expected::Absent => false,
            Expected::State(cached) => Stamp::of(&live).is_same((&**cached).into()),
            Expected::Spec { uid, generation } => live.uid() == uid && live.generation() == *generation,
            Expected::Alive { uid } => live.uid() == uid && !live.is_deleting(),
        })
    }
}
