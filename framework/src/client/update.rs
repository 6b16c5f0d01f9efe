//! Replaces whole objects without erasing what the Rust value does not hold.
//!
//! A `PUT` stores exactly its body. A view, or a custom resource's type with only some of its fields, would so erase
//! the rest, and so would an object from a cache with a transform. For those, the stored object is read first.

use std::{
    any::{Any, TypeId, type_name},
    sync::Arc,
};

use kube_core::{DynamicObject, params::PostParams};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    Api, Attempt, Error, Purpose,
    api::{encode, part, version_of},
    changed_keys,
};
use crate::{
    object::{Kind, Object, ObjectKey, Scope},
    reflector::Transform,
};

/// The transforms of the informers that were made from one client.
#[derive(Default)]
pub(crate) struct Transforms(Mutex<Vec<(Kind, Box<dyn Any + Send>)>>);

impl Transforms {
    pub(crate) fn add<K: Object>(&self, kind: &Kind, transform: &Transform<K>) {
        self.0.lock().push((kind.clone(), Box::new(Arc::clone(transform))));
    }

    fn of<K: Object>(&self, kind: &Kind) -> Vec<Transform<K>> {
        let all = self.0.lock();
        all.iter().filter(|(of, _)| of == kind).filter_map(|(_, transform)| transform.downcast_ref().cloned()).collect()
    }
}

impl<K: Object> Api<K> {
    /// Whether a cached object of this type may have been trimmed.
    pub(crate) fn has_transform(&self) -> bool {
        !self.client.transforms.of::<K>(&self.kind).is_empty()
    }

    /// Sends exactly `body`, which must be the whole object.
    pub(crate) async fn update_at(&self, key: &ObjectKey, body: &Value) -> Result<K, Error> {
        self.put(key, encode(body)?).await
    }

    async fn put(&self, key: &ObjectKey, body: Vec<u8>) -> Result<K, Error> {
        let request = self.at(key)?.replace(key.name(), &PostParams::default(), body);
        self.store(Attempt::at("update", key, None), request.map_err(Error::request)?).await
    }
}

impl<K: Object + Serialize> Api<K> {
    /// Replaces an object, and returns it as stored. `object` must have the resourceVersion that it was read with. To
    /// retry after a conflict, use [`modify`](Self::modify).
    ///
    /// Stored fields that the type `K` does not have are preserved. To find them, the client first reads the stored
    /// object, which needs the `list` or the `get` permission. It skips that read for `k8s-openapi` types and
    /// `DynamicObject`, unless an informer of that type has a transform.
    ///
    /// # Errors
    /// - A [conflict](Error::is_conflict) if the object has changed since it was read.
    /// - [`Error::Request`] if `object` has no resourceVersion.
    /// - [`Error::WouldErase`] if the update would erase fields that a [transform](crate::informer::Watch::transform)
    ///   dropped, or if it changes a list whose items have fields that `K` lacks. Make such a change with
    ///   [`patch`](Self::patch).
    ///
    /// The client knows only the transforms of informers that were created from it or from its manager. If another
    /// client's informer trimmed the object, the update erases the dropped fields.
    pub async fn update(&self, object: &K) -> Result<K, Error> {
        self.put(&object.key(), self.whole_body(object).await?).await
    }

    /// Like [`update`](Self::update), through a subresource that takes the whole object, such as a Namespace's
    /// `finalize` or a Pod's `resize`.
    ///
    /// # Errors
    /// As for `update`, or if the kind has no such subresource.
    pub async fn update_subresource(&self, object: &K, subresource: &str) -> Result<K, Error> {
        let (key, subresource) = (object.key(), part(subresource)?);
        let body = self.whole_body(object).await?;
        let request = self.at(&key)?.replace_subresource(subresource, key.name(), &PostParams::default(), body);
        self.store(Attempt::at("update", &key, Some(subresource)), request.map_err(Error::request)?).await
    }

    /// Edits an object with `change` and [updates](Self::update) it, retrying on conflict, like client-go's
    /// `RetryOnConflict`.
    ///
    /// `change` returns whether it changed anything. If it returns false, no update is sent. After a conflict, or if a
    /// transform has trimmed `object`, the object is read from the server and `change` is called again, up to five more
    /// times. That read needs the `get` permission.
    ///
    /// Returns the object as stored, or as `change` left it if no update was sent. Returns `Ok(None)` if the update
    /// finds that the object has been deleted, or replaced by one with another UID.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::Node;
    /// use trimtab::client::{Api, Error};
    ///
    /// async fn cordon(nodes: &Api<Node>, node: Node) -> Result<Option<Node>, Error> {
    ///     let change = |node: &mut Node| {
    ///         let before = node.spec.get_or_insert_default().unschedulable.replace(true);
    ///         before != Some(true)
    ///     };
    ///     nodes.modify(node, change).await
    /// }
    /// ```
    ///
    /// # Errors
    /// As for `update`. A conflict is returned only if the last attempt has one too.
    pub async fn modify(&self, object: K, mut change: impl FnMut(&mut K) -> bool + Send) -> Result<Option<K>, Error> {
        let (key, uid) = (object.key(), object.uid().to_owned());
        let attempt = |seen: Option<K>| {
            let changed = seen.filter(|seen| seen.uid() == uid).map(|mut object| {
                let before = json_of(&object).unwrap_or_default();
                (change(&mut object).then_some(before), object)
            });
            async move {
                let Some((Some(before), object)) = changed else { return Ok(changed.map(|(_, object)| object)) };
                let changed = changed_keys(&before, &json_of(&object)?);
                self.with_purpose(Purpose { changed, before, ..Purpose::default() }).update(&object).await.map(Some)
            }
        };
        self.retry_races(&key, Some(object), attempt).await
    }

    /// `object`, together with the stored fields that it cannot hold.
    async fn whole_body(&self, object: &K) -> Result<Vec<u8>, Error> {
        let (key, version) = (object.key(), version_of(object)?);
        let transforms = self.client.transforms.of::<K>(&self.kind);
        if holds_every_field::<K>() && transforms.is_empty() {
            return encode(object);
        }
        let stored = match self.read_whole(&key).await? {
            Some(stored) if stored.resource_version() == version => json_of(&stored)?,
            // The object is gone or has changed, so the server will reject this.
            _ => return encode(object),
        };
        let would_erase = || Error::WouldErase(format!("{} {key}", self.kind.kind()));
        let decode = || K::deserialize(&stored).map_err(|_| would_erase());
        let (decoded, wanted) = (json_of(&decode()?)?, json_of(object)?);
        for transform in transforms {
            let mut trimmed = decode()?;
            transform(&mut trimmed);
            // Nothing says whether the caller or the transform removed a field, so it cannot just be put back.
            if carry_over(&json_of(&trimmed)?, &wanted, &decoded).as_ref() != Some(&wanted) {
                return Err(would_erase());
            }
        }
        encode(&carry_over(&decoded, &wanted, &stored).ok_or_else(would_erase)?)
    }

    /// Tries a list first, because an account that has a cache of the kind may list it, but need not have `get`.
    async fn read_whole(&self, key: &ObjectKey) -> Result<Option<DynamicObject>, Error> {
        self.at(key)?;
        let api = self.client.api_of::<DynamicObject>(self.kind.clone());
        match api.list(&Scope::all().narrowed(key.namespace(), Some(key.name()))).await {
            Ok(mut found) => Ok(found.pop().map(|entry| entry.into_result()).transpose()?.map(Arc::unwrap_or_clone)),
            Err(error) if error.code() == Some(403) => api.get(key).await,
            Err(error) => Err(error),
        }
    }
}

/// No trait can tell these types from a struct that derives `Resource` for a few fields, so the name has to. A wrong
/// `false` only costs a read.
fn holds_every_field<K: Object>() -> bool {
    type_name::<K>().starts_with("k8s_openapi::") || TypeId::of::<K>() == TypeId::of::<DynamicObject>()
}

fn json_of(object: &impl Serialize) -> Result<Value, Error> {
    serde_json::to_value(object).map_err(Error::request)
}

/// Makes the change from `before` to `after` in `whole`, of which `before` is a part. Returns `None` if that would
/// erase something that `before` lacks.
fn carry_over(before: &Value, after: &Value, whole: &Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(after), Value::Object(whole)) = (before, after, whole) else {
        return match before == after {
            true => Some(whole.clone()),
            false => (!(lacks_any(before, whole) && drops_any(after, whole))).then(|| after.clone()),
        };
    };
    let mut result = Map::new();
    for name in whole.keys().chain(after.keys().filter(|name| !whole.contains_key(*name))) {
        let [before, after, whole] = [before, after, whole].map(|fields| fields.get(name).unwrap_or(&Value::Null));
        // The server would reject an object without a field that the type filled in, such as a default.
        let value = if whole.is_null() { after.clone() } else { carry_over(before, after, whole)? };
        if !value.is_null() {
            result.insert(name.clone(), value);
        }
    }
    Some(result.into())
}

/// Whether `whole` has a field or an item that `part` does not.
fn lacks_any(part: &Value, whole: &Value) -> bool {
    match whole {
        Value::Null => false,
        _ if part.is_null() => true,
        Value::Object(fields) => fields.iter().any(|(name, value)| lacks_any(&part[name], value)),
        Value::Array(items) => items.iter().enumerate().any(|(index, item)| lacks_any(&part[index], item)),
        _ => false,
    }
}

/// Whether to store `after` in place of `whole` would lose a field, or an item of a list.
fn drops_any(after: &Value, whole: &Value) -> bool {
    match whole {
        Value::Object(fields) => fields.iter().any(|(name, value)| drops_any(&after[name], value)),
        Value::Array(items) => !items.iter().all(|item| after.as_array().is_some_and(|kept| kept.contains(item))),
        _ => after.is_null() && !whole.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn change_is_carried_over_and_unseen_fields_stay() {
        let whole = json!({"spec": {"a": 1, "b": 2, "zero": 0, "ports": [{"port": 1, "name": "x"}]}, "status": {}});
        let before = json!({"spec": {"a": 1, "b": 2, "ports": [{"port": 1}]}, "status": null});
        let after = json!({"spec": {"a": 5, "new": true, "ports": [{"port": 1}]}, "status": null});
        let expected = json!({"a": 5, "new": true, "zero": 0, "ports": [{"port": 1, "name": "x"}]});
        assert_eq!(carry_over(&before, &after, &whole), Some(json!({"spec": expected, "status": {}})));
    }

    #[test]
    fn list_or_map_that_was_seen_whole_may_be_replaced_or_removed() {
        let whole = json!({"ports": [{"port": 1}, {"port": 2}], "labels": {"a": "b"}});
        let after = json!({"ports": [{"port": 2}]});
        assert_eq!(carry_over(&whole, &after, &whole), Some(after));
    }

    #[test]
    fn change_that_would_take_unseen_fields_with_it_is_an_error() {
        let whole = json!({"spec": {"ports": [{"port": 1, "name": "x"}]}});
        let before = json!({"spec": {"ports": [{"port": 1}]}});
        for after in [json!({"spec": {"ports": [{"port": 2}]}}), json!({"spec": {}}), json!({})] {
            assert_eq!(carry_over(&before, &after, &whole), None, "{after}");
        }
        assert_eq!(carry_over(&json!({}), &json!({"data": {"b": 2}}), &json!({"data": {"a": 1}})), None);
        let theirs = json!({"finalizers": ["theirs"]});
        assert_eq!(carry_over(&json!({}), &json!({"finalizers": ["ours"]}), &theirs), None);
    }
}
