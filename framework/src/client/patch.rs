use std::fmt;

use serde_json::Value;

/// A change to part of an object, for [`Api::patch`](super::Api::patch) and
/// [`Api::patch_status`](super::Api::patch_status).
///
/// By default, a patch is applied to the object's current state, even if that has changed since you read it. For
/// optimistic locking, set `metadata.resourceVersion` in the patch. It then fails with a conflict if the object has
/// changed.
///
/// ```
/// use serde_json::json;
/// use trimtab::client::Patch;
///
/// // Sets one label and removes another.
/// let relabel = Patch::merge(json!({"metadata": {"labels": {"tier": "web", "canary": null}}}));
///
/// // Scales only if the object is still at the version that was read.
/// let scale = Patch::merge(json!({"metadata": {"resourceVersion": "4711"}, "spec": {"replicas": 3}}));
///
/// // Removes the first finalizer only if it is the expected one.
/// let release = Patch::json(json!([
///     {"op": "test", "path": "/metadata/finalizers/0", "value": "example.com/cleanup"},
///     {"op": "remove", "path": "/metadata/finalizers/0"},
/// ]));
/// ```
#[derive(Clone)]
pub struct Patch {
    pub(super) content_type: &'static str,
    pub(super) body: Value,
    pub(super) force: bool,
}

impl Patch {
    /// Creates a JSON merge patch (RFC 7386). Maps are merged, `null` removes a field, and a list replaces the whole
    /// list.
    pub fn merge(body: Value) -> Self {
        Self { content_type: "application/merge-patch+json", body, force: false }
    }

    /// Creates a JSON patch (RFC 6902) from an array of operations. If one operation fails, none is applied.
    pub fn json(operations: Value) -> Self {
        Self { content_type: "application/json-patch+json", body: operations, force: false }
    }

    /// Creates a strategic merge patch, which merges some lists by key, such as a Pod's containers by name. The server
    /// rejects it for custom resources.
    pub fn strategic(body: Value) -> Self {
        Self { content_type: "application/strategic-merge-patch+json", body, force: false }
    }

    /// Creates a server-side apply. The body must have `apiVersion`, `kind` and `metadata.name`.
    ///
    /// The object is created if it does not exist. The apply is always forced, so it takes ownership of its fields from
    /// other field managers. A field that the same manager applied earlier, and that this body omits, is removed unless
    /// another manager owns it too. [`Settings::user_agent`](super::Settings::user_agent) determines the field manager.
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
