//! Labels and annotations on objects that a controller does not own.
//!
//! Each marked object has one annotation for each owner, which names that owner and its keys. So the marks of an owner
//! that went while the controller was down are found by the first list, with no finalizer.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube_core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Context, Error, checksum,
    declared::{Cache, Role, undeclared},
};
use crate::{
    events::Reference,
    object::{Kind, Metadata, Object, ObjectKey, Typed, annotations_of, labels_of},
    write::Write,
};

const RECORD_PREFIX: &str = "marks.trimtab.dev/";
/// The index of a marked kind's objects by the [names of their records](record_names).
pub(super) const RECORD_INDEX: &str = "trimtab.dev/marks";

type Entries = BTreeMap<String, String>;

/// The labels and annotations to put on one object that the controller does not own. See [`Context::mark_all`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Marks {
    object: ObjectKey,
    labels: Entries,
    annotations: Entries,
}

impl Marks {
    /// Starts an empty set of labels and annotations for the object with this key.
    pub fn on(object: ObjectKey) -> Self {
        Self { object, labels: Entries::new(), annotations: Entries::new() }
    }

    /// Adds a label. If `key` was already added, its value is replaced.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds an annotation. If `key` was already added, its value is replaced.
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.annotations.insert(key.into(), value.into());
        self
    }
}

/// The keys that one owner has set on an object.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    owner: String,
    labels: BTreeSet<String>,
    annotations: BTreeSet<String>,
}

impl Context {
    /// Sets labels and annotations, on behalf of `owner`, on objects of type `K` that belong to someone else.
    ///
    /// `marks` is the complete set for this owner and kind. Whatever an earlier reconcile set, and `marks` no longer
    /// includes, is removed. So call it once in every reconcile, with an empty set if there is nothing to mark.
    ///
    /// It never creates an object or adds an owner reference. It returns the keys of the objects that do not exist, and
    /// the owner is reconciled again when one of them is created.
    ///
    /// ```
    /// use k8s_openapi::api::{apps::v1::Deployment, core::v1::ServiceAccount};
    /// use trimtab::prelude::*;
    ///
    /// async fn grant(ctx: &Context, web: &Deployment, role: Option<&str>) -> Result<(), Error> {
    ///     let account = ObjectKey::new(web.namespace(), "default");
    ///     let marks = role.map(|role| Marks::on(account).annotation("example.com/cloud-role", role));
    ///     ctx.mark_all::<ServiceAccount>(web, marks).await?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// A label or annotation that someone else has set is never changed or removed.
    ///
    /// # Errors
    /// In these cases nothing is written:
    ///
    /// - `K` is not declared with [`marks`](super::Controller::marks), or an object is outside the scope of that watch.
    /// - This reconcile has already called `mark_all` for `K`.
    ///
    /// In these cases the other marks are still written:
    ///
    /// - Someone else has set one of the keys to a different value. The error has the reason `KeyTaken`.
    /// - A write fails.
    pub async fn mark_all<K: Object>(
        &self,
        owner: &impl Typed,
        marks: impl IntoIterator<Item = Marks>,
    ) -> Result<Vec<ObjectKey>, Error> {
        let cache = self.marked_caches().find(|cache| cache.store::<K>().is_some());
        let cache = cache.ok_or_else(|| undeclared::<K>("marks"))?;
        if !self.core.memory.begin_set(&self.key, cache.position) {
            let kind = cache.informer.kind();
            return Err(Error::msg(format!("`mark_all` was called twice for {kind}: give it all of them at once")));
        }
        let mut wanted = BTreeMap::new();
        for Marks { object, labels, annotations } in marks {
            if !cache.covers(&object) {
                return Err(cache.does_not_cover(&object));
            }
            self.subscribe(cache, &object);
            let all = wanted.entry(object.clone()).or_insert_with(|| Marks::on(object));
            all.labels.extend(labels);
            all.annotations.extend(annotations);
        }
        let missing = wanted.keys().filter(|key| cache.informer.metadata_of(key).is_none()).cloned().collect();
        self.write_marks(cache, wanted, Some((Reference::to(owner), owner.generation()))).await?;
        Ok(missing)
    }

    /// Removes every label and annotation that [`mark_all`](Self::mark_all) has set for the key being reconciled.
    ///
    /// A [`Reconciler`](super::Reconciler) must call this when its object is gone or is being deleted.
    /// [`reconcile_object`](super::Controller::reconcile_object) calls it for you.
    ///
    /// It first reads the owner from the API server, and does nothing if that still exists and is not being deleted. An
    /// owner that has merely left the watch's scope therefore keeps its marks.
    ///
    /// # Errors
    /// If that read or one of the writes fails.
    pub async fn unmark_all(&self) -> Result<(), Error> {
        let Some((kind, record)) = self.core.primary.as_ref().zip(self.record_name()) else { return Ok(()) };
        let has_marks = |cache: &Cache| !cache.informer.keys_in(RECORD_INDEX, &record).is_empty();
        if !self.marked_caches().any(has_marks) {
            return Ok(());
        }
        // An owner that has only left the scope of our watch looks deleted too.
        if self.api_of::<Metadata>(kind.clone()).get(&self.key).await?.is_none_or(|owner| owner.is_deleting()) {
            for cache in self.marked_caches() {
                self.write_marks(cache, BTreeMap::new(), None).await?;
            }
        }
        Ok(())
    }

    fn marked_caches(&self) -> impl Iterator<Item = &Cache> {
        self.core.caches.iter().filter(|cache| matches!(cache.role, Role::Marked))
    }

    fn record_name(&self) -> Option<String> {
        Some(record_name(&self.core.name, self.core.primary.as_ref()?, &self.key))
    }

    async fn write_marks(
        &self,
        cache: &Cache,
        mut wanted: BTreeMap<ObjectKey, Marks>,
        owner: Option<(Reference, i64)>,
    ) -> Result<(), Error> {
        let (record, kind) = (self.record_name().unwrap_or_default(), cache.informer.kind());
        for key in cache.informer.keys_in(RECORD_INDEX, &record) {
            wanted.entry(key.clone()).or_insert_with(|| Marks::on(key));
        }
        let mut errors = Vec::new();
        for (key, marks) in &wanted {
            let mut taken = Vec::new();
            let plan = |existing: Option<&Metadata>| {
                let write;
                (write, taken) = plan(existing?.metadata(), marks, &record, &self.key);
                Some(owner.iter().fold(write?, |write, (owner, _)| write.for_resource(owner.clone())))
            };
            let cached = cache.informer.metadata_of(key).map(|metadata| Arc::new(metadata.into()));
            let converge = self.converge(self.api_of(kind.clone()), key, (&record, &owner));
            errors.extend(Box::pin(converge.run(cached, plan)).await.err().map(Error::from));
            if !taken.is_empty() {
                let message = format!("someone else has set {} on {} {key}", taken.join(", "), kind.kind());
                errors.push(Error::msg(message).reason("KeyTaken"));
            }
        }
        Error::most_telling(errors).map_or(Ok(()), Err)
    }
}

/// The write that gives the object `marks`, and the keys to which someone else has given another value.
fn plan(object: &ObjectMeta, marks: &Marks, record_name: &str, owner: &ObjectKey) -> (Option<Write>, Vec<String>) {
    let stored = annotations_of(object).get(record_name).and_then(|text| serde_json::from_str(text).ok());
    let mut record = Record { owner: owner.to_string(), ..stored.unwrap_or_default() };
    let mut taken = Vec::new();
    let mut change = |present: &Entries, wanted: &Entries, ours: &mut BTreeSet<String>| {
        let mut entries = present.clone();
        std::mem::take(ours).iter().for_each(|key| drop(entries.remove(key)));
        for (key, value) in wanted {
            match entries.get(key) {
                Some(theirs) => taken.extend((theirs != value).then(|| key.clone())),
                None => {
                    entries.insert(key.clone(), value.clone());
                    ours.insert(key.clone());
                }
            }
        }
        entries
    };
    let labels = change(labels_of(object), &marks.labels, &mut record.labels);
    let mut annotations = change(annotations_of(object), &marks.annotations, &mut record.annotations);
    match record.labels.is_empty() && record.annotations.is_empty() {
        true => annotations.remove(record_name),
        false => annotations.insert(record_name.into(), json!(record).to_string()),
    };
    let state = |labels, annotations| json!({"metadata": {"labels": labels, "annotations": annotations}});
    (Write::patch(&state(labels_of(object), annotations_of(object)), &state(&labels, &annotations)), taken)
}

fn record_name(controller: &str, kind: &Kind, owner: &ObjectKey) -> String {
    format!("{RECORD_PREFIX}{}", checksum(&[controller, &kind.to_string(), owner.as_str()]))
}

pub(super) fn record_names<K: Object>(object: &K) -> Vec<String> {
    object.annotations().keys().filter(|name| name.starts_with(RECORD_PREFIX)).cloned().collect()
}

/// The owners for which this controller has marked the object.
pub(super) fn owners(object: &ObjectMeta, controller: &str, kind: &Kind) -> Vec<ObjectKey> {
    let owner_in = |(name, text): (&String, &String)| {
        let owner = ObjectKey::from(serde_json::from_str::<Record>(text).ok()?.owner.as_str());
        (*name == record_name(controller, kind, &owner)).then_some(owner)
    };
    annotations_of(object).iter().filter(|(name, _)| name.starts_with(RECORD_PREFIX)).filter_map(owner_in).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn record_in_the_stored_format_leads_to_its_owner_for_its_own_controller_alone() {
        let kind = Kind::new("example.com", "v1", "Tenant", "tenants");
        let record = (
            "marks.trimtab.dev/5d9b0c22b452609e46556424".into(),
            r#"{"annotations":["a"],"labels":[],"owner":"blue"}"#.into(),
        );
        let object = ObjectMeta { annotations: Some([record].into()), ..ObjectMeta::default() };
        assert_eq!(owners(&object, "tenant", &kind), ["blue".into()]);
        assert_eq!(owners(&object, "another", &kind), []);
    }
}
