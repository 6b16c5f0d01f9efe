//! One planned write: what it changes, whom it is for, and how it is sent.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;
use serde_json::{Value, json};

use super::Premise;
use crate::client::{Api, EarlierWriter, Error, Patch, Purpose, changed_keys, merge_patch};
use crate::events::Reference;
use crate::object::{Object, ObjectKey};

/// A write that a plan asks for.
///
/// [`Converge::run`](super::Converge::run) sends it with a precondition, so it fails with a conflict if the object has
/// changed since the plan saw it. The plan is then called again.
///
/// The constructors panic if an argument cannot be serialised as JSON.
#[must_use]
pub struct Write {
    pub(super) verb: Verb,
    before: Value,
    after: Value,
    pub(super) changed: Vec<String>,
    /// The resources that it is for, each with whether it is a repair for that one.
    pub(super) resources: Vec<(Reference, bool)>,
    /// The hashes of the parts that the repair throttle counts it under.
    pub(super) parts: Vec<u64>,
    premises: Vec<Premise>,
    for_apply: bool,
    hand_over: Option<HandOver>,
}

/// When an apply takes over the fields that an earlier write of ours has set.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HandOver {
    Now(EarlierWriter),
    /// A default that came with the create may clash with a new value, as `rollingUpdate` does with the strategy
    /// `Recreate`. Taking it over removes it.
    IfInvalid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Verb {
    Create,
    Update,
    Patch,
    Apply,
    Recreate,
    Delete,
}

impl Verb {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Apply => "apply",
            Self::Recreate => "recreate",
            Self::Delete => "delete",
        }
    }
}

impl Write {
    /// Creates the object. Return this when the plan is given `None`.
    pub fn create(object: &impl Serialize) -> Self {
        Self::new(Verb::Create, Value::Null, json!(object))
    }

    /// Sends the difference between `before` and `after` as a JSON merge patch. Returns `None` if they do not differ,
    /// so a plan can return the result directly.
    ///
    /// Both may be just a part of the object, such as `json!({"metadata": {"labels": labels}})`. A field that is in
    /// `before` but not in `after` is removed. A list that differs is replaced as a whole.
    pub fn patch(before: &impl Serialize, after: &impl Serialize) -> Option<Self> {
        Some(Self::new(Verb::Patch, json!(before), json!(after))).filter(|write| !write.changed.is_empty())
    }

    /// Replaces the whole object with `after`. Unlike [`patch`](Self::patch), it is sent even if nothing differs.
    ///
    /// An update erases every field that the Rust type lacks, so this takes only the types of `k8s-openapi`. For any
    /// other type, use `patch`.
    pub fn update<K: k8s_openapi::Resource + Serialize>(before: &K, after: &K) -> Self {
        Self::new(Verb::Update, json!(before), json!(after))
    }

    /// Deletes the object and creates `after`, for a change to an immutable field.
    ///
    /// The create is checked with a dry run first, so the old object stays if the new one would be rejected. Each
    /// resource named with [`for_resource`](Self::for_resource) gets the Warning event `Recreated`.
    pub fn recreate(before: &impl Serialize, after: &impl Serialize) -> Self {
        Self::new(Verb::Recreate, json!(before), json!(after))
    }

    /// Deletes the object. Pass as much of it as you have in `before`: if the server's error quotes any of those
    /// values, they are redacted.
    pub fn delete(before: &impl Serialize) -> Self {
        Self::new(Verb::Delete, json!(before), Value::Null)
    }

    /// A server-side apply of `fields` to the object `stored`.
    pub(crate) fn apply(stored: Value, fields: Value, changed: Vec<String>, hand_over: Option<HandOver>) -> Self {
        Self { changed, hand_over, ..Self::new(Verb::Apply, stored, fields) }
    }

    /// For a create whose fields a later apply may drop.
    pub(crate) fn for_apply(self) -> Self {
        Self { for_apply: true, ..self }
    }

    fn new(verb: Verb, before: Value, after: Value) -> Self {
        let mut changed = match verb {
            Verb::Create | Verb::Apply | Verb::Delete => Vec::new(),
            Verb::Update | Verb::Patch | Verb::Recreate => changed_keys(&before, &after),
        };
        let is_set_by_server =
            |key: &str| matches!(key, "metadata.uid" | "metadata.resourceVersion" | "metadata.creationTimestamp");
        changed.retain(|key| !is_set_by_server(key));
        let (resources, parts, premises) = Default::default();
        Self { verb, before, after, changed, resources, parts, premises, for_apply: false, hand_over: None }
    }

    /// Names the resource on whose behalf the write is made, for the log. Call it once for each such resource.
    ///
    /// If the write adds an owner reference to an existing object, you must name that owner here, or the write fails.
    /// The owner is then read from the API server first, so that a cache that is behind cannot undo
    /// `kubectl delete --cascade=orphan`.
    pub fn for_resource(self, resource: Reference) -> Self {
        self.repairing(resource, false)
    }

    /// Like [`for_resource`](Self::for_resource), and says whether the write corrects drift.
    ///
    /// Pass `true` if the object was correct before and someone else changed it. After the write, `resource` then gets
    /// a `Repaired` event, and `trimtab_repairs_total` goes up by one.
    pub fn repairing(mut self, resource: Reference, is_repair: bool) -> Self {
        self.resources.push((resource, is_repair));
        self
    }

    /// Makes the [repair throttle](super::Contested) count this write for one part of the object, such as a label's
    /// key, instead of for the whole object. Call it once for each part that the write changes.
    ///
    /// The plan can then ask [`Converge::contested`](super::Converge::contested) about each part, leave out a contested
    /// one, and still write the others without delay.
    pub fn throttled_as(mut self, part: impl Hash) -> Self {
        self.parts.push(hash_of(part));
        self
    }

    /// Sends the write only if the API server confirms `premise`. Otherwise the result is
    /// [`Fault::PremiseFailed`](super::Fault::PremiseFailed).
    ///
    /// Use it where acting on an outdated cache could do harm, as with a deletion. Each premise costs one read, and
    /// needs the `get` permission for its object. The read and the write are separate requests, so the other object can
    /// still change between them.
    pub fn provided(mut self, premise: Premise) -> Self {
        self.premises.push(premise);
        self
    }

    /// Its own premises, and that each owner which it gives to an existing object is alive.
    pub(super) fn all_premises(&self) -> Result<Vec<Premise>, Error> {
        let mut premises = self.premises.clone();
        let is_new = |uid: &&str| self.verb != Verb::Create && !owner_uids(&self.before).any(|old| old == *uid);
        for uid in owner_uids(&self.after).filter(is_new) {
            let (owner, _) = self.resources.iter().find(|(resource, _)| resource.uid() == uid).ok_or_else(|| {
                Error::Request("a write that adds an owner reference must name that owner with `for_resource`".into())
            })?;
            premises.push(Premise::alive(owner.kind().clone(), owner.key(), uid));
        }
        Ok(premises)
    }

    /// Returns the object as it is stored afterwards. `on_recreate` is called once an old object has been deleted to
    /// make room.
    pub(super) async fn send<K: Object>(
        &self,
        api: &Api<K>,
        key: &ObjectKey,
        existing: Option<&K>,
        on_recreate: impl FnOnce(),
    ) -> Result<Option<K>, Error> {
        let resources: Vec<_> = self.resources.iter().map(|(resource, _)| resource.to_string()).collect();
        let resource = (!resources.is_empty()).then(|| resources.join(", "));
        let (changed, before) = (self.changed.clone(), self.before.clone());
        let api = api.with_purpose(Purpose { resource, changed, before, for_apply: self.for_apply });
        let existing = || existing.ok_or_else(|| Error::Request(format!("{key} does not exist, so create it")));
        let guarded = |mut body: Value| {
            body["metadata"]["resourceVersion"] = existing()?.resource_version().into();
            Ok::<_, Error>(body)
        };
        match self.verb {
            Verb::Create => api.create_at(key, &self.after).await.map(Some),
            Verb::Update => api.update_at(key, &guarded(self.after.clone())?).await.map(Some),
            Verb::Patch => {
                let patch = guarded(merge_patch(&self.before, &self.after).unwrap_or_default())?;
                api.patch(key, Patch::merge(patch)).await.map(Some)
            }
            Verb::Apply => {
                let mut fields = guarded(self.after.clone())?;
                // Without the UID, an apply would create an object that has gone.
                fields["metadata"]["uid"] = existing()?.uid().into();
                let from = match self.hand_over {
                    Some(HandOver::Now(from)) => from,
                    later => match api.patch(key, Patch::apply(fields.clone())).await {
                        Err(error) if later.is_some() && error.code() == Some(422) => EarlierWriter::Create,
                        stored => return stored.map(Some),
                    },
                };
                fields["metadata"]["resourceVersion"] = api.hand_over_fields(existing()?, from).await?.into();
                api.patch(key, Patch::apply(fields)).await.map(Some)
            }
            Verb::Delete => api.delete_unchanged(existing()?).await.map(|()| None),
            Verb::Recreate => {
                // The server checks the quota and the name after all else, and the deletion makes room in both.
                match api.dry_run_create_at(key, &self.after).await {
                    Err(error) if !(error.is_already_exists() || error.exceeds_quota()) => return Err(error),
                    _ => api.delete_unchanged(existing()?).await?,
                }
                on_recreate();
                api.create_at(key, &self.after).await.map(Some)
            }
        }
    }

    /// Whether the server found nothing to change.
    pub(super) fn left_unchanged(&self, stored: &impl Object) -> bool {
        self.before["metadata"]["resourceVersion"] == stored.resource_version()
    }

    /// Whether `next`, which was planned on the reply to this write, is needed because the server stored something else.
    pub(super) fn was_altered(&self, next: &Self) -> bool {
        fn differs_where_it_matters(patch: &Value, sent: &Value, stored: &Value) -> bool {
            match patch.as_object() {
                Some(fields) => {
                    fields.iter().any(|(name, patch)| differs_where_it_matters(patch, &sent[name], &stored[name]))
                }
                None => sent != stored,
            }
        }
        // An apply states only some fields, and its caller judges the reply.
        let patch = merge_patch(&next.before, &next.after).filter(|_| !matches!(next.verb, Verb::Apply | Verb::Delete));
        patch.is_some_and(|patch| differs_where_it_matters(&patch, &self.after, &next.before))
    }
}

// The states may hold secrets.
impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Write").field("verb", &self.verb).field("changed", &self.changed).finish_non_exhaustive()
    }
}

pub(crate) fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn owner_uids(object: &Value) -> impl Iterator<Item = &str> {
    object["metadata"]["ownerReferences"].as_array().into_iter().flatten().filter_map(|owner| owner["uid"].as_str())
}
