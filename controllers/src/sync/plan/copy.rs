//! What a copy must hold, and the write that gets it there. No I/O.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use trimtab::write::Write;
use trimtab::{Metadata, Object, ObjectKey, owner};

use crate::sync::api::AdoptExisting;
use crate::sync::caches::digest::Digested;
use crate::sync::caches::metadata::SyncedMeta;
use crate::sync::content::{Content, Digest, OPAQUE, SERVICE_ACCOUNT_TOKEN, Synced};
use crate::sync::family::Family;
use crate::sync::spec::marks;
use crate::sync::spec::rule::Rule;

pub(crate) type Entries = BTreeMap<String, String>;

/// A source with its content.
pub(crate) struct Source {
    /// As the cache would have it.
    pub meta: SyncedMeta,
    /// With only the labels and annotations that may be copied at all.
    copied: Metadata,
    pub content: Content,
    digest: Digest,
}

impl Source {
    pub(crate) fn new<K: Synced>(mut object: K) -> Self {
        let (content, mut metadata) = (object.content(), std::mem::take(object.metadata_mut()));
        metadata.managed_fields = None;
        metadata.annotations.as_mut().and_then(|annotations| annotations.remove(marks::LAST_APPLIED));
        let meta = metadata.clone().into();
        if K::FAMILY == Family::Secrets {
            // The server checks a token's type by this annotation, and a token Secret holds the name of its namespace.
            let account = metadata.annotations.as_mut().and_then(|all| all.remove_entry(marks::SERVICE_ACCOUNT_NAME));
            [&mut metadata.labels, &mut metadata.annotations]
                .into_iter()
                .flatten()
                .for_each(|all| content.drop_telling(all));
            metadata.annotations.get_or_insert_default().extend(account);
        }
        Self { meta, copied: metadata.into(), digest: content.digest(), content }
    }
}

/// The keys that came from the source. Only these leave a copy; the rest are other people's.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct CopiedKeys {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    labels: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    annotations: Vec<String>,
}

/// How a target is made right.
pub(crate) enum CopyWrite<K> {
    Create(K),
    Update(K),
    /// The existing object is immutable or of another type: delete it, then create this one.
    Recreate(K),
}

impl<K: Synced> CopyWrite<K> {
    pub(crate) fn into_write(self, existing: Option<&K>) -> Write {
        match (self, existing) {
            (Self::Update(copy), Some(existing)) => Write::update(existing, &copy),
            (Self::Recreate(copy), Some(existing)) => Write::recreate(existing, &copy),
            (Self::Create(copy) | Self::Update(copy) | Self::Recreate(copy), _) => Write::create(&copy),
        }
    }
}

/// One copy as it should be.
pub(crate) struct Blueprint<'a> {
    target: &'a ObjectKey,
    content: Cow<'a, Content>,
    digest: Digest,
    labels: Entries,
    annotations: Entries,
}

impl<'a> Blueprint<'a> {
    pub(crate) fn new(
        owner: &ObjectKey,
        rule: &Rule,
        trusted: bool,
        source: &'a Source,
        target: &'a ObjectKey,
    ) -> Self {
        let mut labels = rule.excluded_labels.sift(source.copied.labels());
        let mut annotations = rule.excluded_annotations.sift(source.copied.annotations());
        let mut content = rule.selection.apply(&source.content);
        if rule.family == Family::Secrets && !content.has_values_of(&source.content) {
            // An annotation can hold a value that is left out in any encoding, so none can be trusted.
            annotations.retain(|key, _| key == marks::SERVICE_ACCOUNT_NAME);
            labels.retain(|_, label| content.has_value(label) || !source.content.has_value(label));
        }
        // Kubernetes would fill a tenant's token Secret with the token of that namespace's ServiceAccount.
        let may_be_token = trusted && annotations.contains_key(marks::SERVICE_ACCOUNT_NAME);
        if !content.fits_its_type() || (content.type_ == SERVICE_ACCOUNT_TOKEN && !may_be_token) {
            content.to_mut().type_ = OPAQUE.into();
        }
        let digest = if let Cow::Owned(own) = &content { own.digest() } else { source.digest };

        let copied =
            CopiedKeys { labels: labels.keys().cloned().collect(), annotations: annotations.keys().cloned().collect() };
        labels.insert(marks::COPY.into(), "true".into());
        annotations.extend([
            (marks::OWNER.into(), rule.family.full_name(owner)),
            (marks::SOURCE.into(), source.meta.key().to_string()),
            (marks::TARGET.into(), target.to_string()),
            (marks::COPIED_KEYS.into(), serde_json::to_string(&copied).expect("lists of strings are JSON")),
        ]);
        annotations.extend(trusted.then(|| (marks::TRUSTED.into(), "true".into())));
        Self { target, content, digest, labels, annotations }
    }

    pub(crate) fn is_met_by<K: Synced>(&self, existing: &Digested<K>) -> bool {
        existing.digest == self.digest && self.has_metadata_of(existing)
    }

    /// The write that turns `existing` into this copy, if one is needed.
    pub(crate) fn write_over<K: Synced>(&self, existing: Option<&K>) -> Option<CopyWrite<K>> {
        let Some(existing) = existing else {
            return Some(CopyWrite::Create(
                self.build(self.fresh_metadata(), (self.labels.clone(), self.annotations.clone())),
            ));
        };
        let content = existing.content();
        if content == *self.content && self.has_metadata_of(existing) {
            return None;
        }
        let mut kept: Metadata = existing.metadata().clone().into();
        if K::FAMILY == Family::Secrets && marks::owner(existing).is_none() {
            // Its own values would otherwise live on, as in the annotation of `kubectl apply`.
            let ObjectMeta { labels, annotations, .. } = &mut kept.metadata;
            [labels, annotations].into_iter().flatten().for_each(|entries| content.drop_telling(entries));
        }
        if content.cannot_become(&self.content) {
            let owner_references = existing.metadata().owner_references.clone();
            let metadata = ObjectMeta { owner_references, ..self.fresh_metadata() };
            Some(CopyWrite::Recreate(self.build(metadata, self.merged_into(&kept))))
        } else {
            Some(CopyWrite::Update(self.build(existing.metadata().clone(), self.merged_into(&kept))))
        }
    }

    /// Why `policy` does not let this copy take the place of `existing`, if it does not.
    pub(crate) fn obstacle_to_adopting(&self, existing: &impl Synced, policy: AdoptExisting) -> Option<&'static str> {
        let content = existing.content();
        if owner::controller_of(existing).is_some() {
            Some("another controller owns it")
        } else if policy == AdoptExisting::IfIdentical && !content.has_values_of(&self.content) {
            Some("its content differs from the source's")
        } else {
            content
                .cannot_become(&self.content)
                .then_some("it is immutable or of another type, and cannot be changed in place")
        }
    }

    /// The keys of `existing` that this copy does not have.
    pub(crate) fn dropped_keys(&self, existing: &impl Synced) -> Vec<String> {
        existing.content().keys().filter(|key| !self.content.has(key)).cloned().collect()
    }

    fn has_metadata_of(&self, existing: &impl Object) -> bool {
        let (labels, annotations) = self.merged_into(existing);
        labels == *existing.labels() && annotations == *existing.annotations()
    }

    fn merged_into(&self, existing: &impl Object) -> (Entries, Entries) {
        let copied: CopiedKeys = existing
            .annotation(marks::COPIED_KEYS)
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default();
        let (mut labels, mut annotations) = (existing.labels().clone(), existing.annotations().clone());
        for key in &copied.labels {
            labels.remove(key);
        }
        // An `adopt` that `Retain` left is ours to remove. One that a user wrote stays, or their tool would fight us.
        let was_retained = annotations.contains_key(marks::COPIED_KEYS) && !annotations.contains_key(marks::OWNER);
        let ours = [marks::TRUSTED].into_iter().chain(was_retained.then_some(marks::ADOPT));
        for key in copied.annotations.iter().map(String::as_str).chain(ours) {
            annotations.remove(key);
        }
        if marks::owner(existing).is_none() {
            labels.retain(|key, _| !marks::is_of_a_replicator(key));
            annotations.retain(|key, _| !marks::is_of_a_replicator(key));
        }
        labels.extend(self.labels.clone());
        annotations.extend(self.annotations.clone());
        (labels, annotations)
    }

    fn fresh_metadata(&self) -> ObjectMeta {
        let (namespace, name) = (self.target.namespace().map(Into::into), Some(self.target.name().into()));
        ObjectMeta { namespace, name, ..ObjectMeta::default() }
    }

    fn build<K: Synced>(&self, metadata: ObjectMeta, (labels, annotations): (Entries, Entries)) -> K {
        K::with(
            ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..metadata },
            Content::clone(&self.content),
        )
    }
}

/// `copy` as `Retain` leaves it: no longer a copy, and open to any sync of its source. The list of copied keys stays,
/// or the next owner would take those for other people's and never remove them.
pub(crate) fn retained<K: Synced>(mut copy: K) -> K {
    copy.metadata_mut().labels.get_or_insert_default().remove(marks::COPY);
    let annotations = copy.metadata_mut().annotations.get_or_insert_default();
    for mark in [marks::OWNER, marks::TARGET, marks::TRUSTED] {
        annotations.remove(mark);
    }
    let source = annotations.remove(marks::SOURCE).unwrap_or_default();
    annotations.insert(marks::ADOPT.into(), source);
    copy
}

/// What a status says about the keys that `rule` names and `source` lacks, if there are any.
pub(crate) fn missing_keys(rule: &Rule, source: &Source) -> Option<String> {
    let missing = Vec::from_iter(rule.selection.missing_from(&source.content, rule.has_named_source()));
    let effect = if rule.selection.finds_nothing_in(&source.content) { ", so nothing is written" } else { "" };
    (!missing.is_empty())
        .then(|| format!("the source {} lacks the key {}{effect}", source.meta.key(), missing.join(", ")))
}
