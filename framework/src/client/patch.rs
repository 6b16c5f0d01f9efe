use std::fmt;

use serde_json::Value;

/// A change to part of an object.
///
/// A patch applies to whatever the object has become. To apply it only to the state that you read, put that state's
/// `metadata.resourceVersion` into it.
#[derive(Clone)]
pub struct Patch {
    pub(super) content_type: &'static str,
    pub(super) body: Value,
    pub(super) force: bool,
}

impl Patch {
    /// A JSON merge patch: maps merge, `null` removes, and a list replaces the whole list.
    pub fn merge(body: Value) -> Self {
        Self { content_type: "application/merge-patch+json", body, force: false }
    }

    /// A JSON patch: a list of operations, applied all or not at all.
    pub fn json(operations: Value) -> Self {
        Self { content_type: "application/json-patch+json", body: operations, force: false }
    }

    /// A strategic merge patch, which merges some lists by key. Custom resources do not take it.
    pub fn strategic(body: Value) -> Self {
        Self { content_type: "application/strategic-merge-patch+json", body, force: false }
    }

    /// A server-side apply, which creates the object if need be and takes over the fields that it names.
    /// The body must have `apiVersion`, `kind` and `metadata.name`.
    pub fn apply(object: Value) -> Self {
        Self { content_type: "application/apply-patch+yaml", body: object, force: true }
    }
}

// The body may hold secrets.
impl fmt::Debug for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Patch").field(&self.content_type).finish()
    }
}
