//! One event, and its translation into an object that the server accepts.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};

use crate::object::{Kind, Object, ObjectKey, Typed};

// The server's limits, in bytes.
const MAX_NOTE: usize = 1024;
const MAX_FIELD: usize = 128;
const MAX_NAME: usize = 253;

/// A reference to the object that an event is about: its kind, namespace, name and UID.
///
/// Because it has the UID, an object that is recreated under the same name does not inherit the old one's events. It
/// has no resourceVersion, because one series of events spans many versions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    kind: Kind,
    namespace: Option<String>,
    name: String,
    uid: Option<String>,
}

impl Reference {
    /// Refers to an object whose kind is known at compile time.
    pub fn to<K: Typed>(object: &K) -> Self {
        Self::of(&K::api_kind(), object)
    }

    /// Refers to an object whose kind is known only at run time.
    pub fn of(kind: &Kind, object: &impl Object) -> Self {
        Self {
            kind: kind.clone(),
            namespace: object.namespace().filter(|namespace| !namespace.is_empty()).map(str::to_owned),
            name: object.name().to_owned(),
            uid: object.metadata().uid.clone(),
        }
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.kind
    }

    pub(crate) fn key(&self) -> ObjectKey {
        ObjectKey::new(self.namespace.as_deref(), &self.name)
    }

    pub(crate) fn uid(&self) -> &str {
        self.uid.as_deref().unwrap_or_default()
    }

    fn to_api(&self) -> ObjectReference {
        let Self { kind, namespace, name, uid } = self.clone();
        let (api_version, kind, name) = (Some(kind.api_version().into()), Some(kind.kind().into()), Some(name));
        ObjectReference { api_version, kind, namespace, name, uid, ..ObjectReference::default() }
    }
}

/// Writes the kind and the key, as in `Package shop/web`.
impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind(), self.key())
    }
}

/// An event for [`Recorder::record`](super::Recorder::record).
///
/// [`Recorder::normal`](super::Recorder::normal) and `warning` cover most needs. Build an `Event` yourself to name a
/// second object, or if the object's kind is known only at run time.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use trimtab::events::{Event, Recorder, Reference};
///
/// fn report(recorder: &Recorder, source: &ConfigMap, copy: &ConfigMap) {
///     let event = Event::normal(Reference::to(source), "Repaired", "Update", "Restored a copy that was edited");
///     recorder.record(event.related(Reference::to(copy)));
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use = "an event does nothing until it is recorded"]
pub struct Event {
    pub(super) topic: Topic,
    pub(super) note: String,
}

/// All of an event but its note. One controller's events on one topic form a series.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Topic {
    pub(super) type_: &'static str,
    pub(super) regarding: Reference,
    related: Option<Reference>,
    pub(super) reason: String,
    action: String,
}

impl Event {
    /// Creates a Normal event, for something that went as it should.
    ///
    /// `reason` says why the event occurred, such as `BackedUp`, and `action` says what the controller did, such as
    /// `Backup`. Each is one UpperCamelCase word, and the API server rejects an empty one. `note` is a sentence for
    /// people.
    pub fn normal(regarding: Reference, reason: &str, action: &str, note: impl AsRef<str>) -> Self {
        Self::new("Normal", regarding, reason, action, note.as_ref())
    }

    /// Creates a Warning event, for something that needs attention. The arguments are those of
    /// [`normal`](Self::normal).
    pub fn warning(regarding: Reference, reason: &str, action: &str, note: impl AsRef<str>) -> Self {
        Self::new("Warning", regarding, reason, action, note.as_ref())
    }

    /// Names a second object that the event concerns, such as the child that was changed. Events with different related
    /// objects are not merged into one series, so each keeps its own note.
    pub fn related(mut self, related: Reference) -> Self {
        self.topic.related = Some(related);
        self
    }

    fn new(type_: &'static str, regarding: Reference, reason: &str, action: &str, note: &str) -> Self {
        let (reason, action) = (cut(reason, MAX_FIELD), cut(action, MAX_FIELD));
        Self { topic: Topic { type_, regarding, related: None, reason, action }, note: cut(note, MAX_NOTE) }
    }
}

/// An event, with who recorded it and when.
pub(super) struct Recorded {
    pub(super) event: Event,
    pub(super) controller: Arc<str>,
    pub(super) time: Timestamp,
}

impl Recorded {
    /// The object that starts a series. `serial` makes its name unique.
    pub(super) fn to_api(&self, host: &str, serial: u64) -> v1::Event {
        let Event { topic, note } = &self.event;
        v1::Event {
            metadata: ObjectMeta {
                name: Some(name(&topic.regarding.name, serial)),
                namespace: Some(topic.regarding.namespace.as_deref().unwrap_or("default").to_owned()),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(self.time)),
            type_: Some(topic.type_.to_owned()),
            regarding: Some(topic.regarding.to_api()),
            related: topic.related.as_ref().map(Reference::to_api),
            reason: Some(topic.reason.clone()),
            action: Some(topic.action.clone()),
            note: Some(note.clone()),
            reporting_controller: Some(self.controller.to_string()),
            reporting_instance: Some(cut(if host.is_empty() { &self.controller } else { host }, MAX_FIELD)),
            ..v1::Event::default()
        }
    }
}

fn cut(text: &str, limit: usize) -> String {
    const ELLIPSIS: &str = "...";
    if text.len() <= limit {
        return text.to_owned();
    }
    [&text[..text.floor_char_boundary(limit - ELLIPSIS.len())], ELLIPSIS].concat()
}

/// An event's name must be a DNS subdomain. Its object's name may be too long for that with the suffix, or, like the
/// role `system:node`, have other characters.
fn name(object: &str, serial: u64) -> String {
    let suffix = format!("{serial:016x}");
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c.to_ascii_lowercase() } else { '-' };
    let stem: String = object.chars().map(allowed).take(MAX_NAME - suffix.len() - 1).collect();
    let labels = stem.split('.').map(|label| label.trim_matches('-')).filter(|label| !label.is_empty());
    labels.chain([suffix.as_str()]).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn name_keeps_what_it_can_of_the_objects_name() {
        assert_eq!(name("kube-root-ca.crt", 255), "kube-root-ca.crt.00000000000000ff");
        assert_eq!(name("system:Node", 255), "system-node.00000000000000ff");
        assert_eq!(name("::", 255), "00000000000000ff");
    }

    #[test]
    fn text_is_cut_between_characters_and_only_past_the_limit() {
        assert_eq!(cut("éééé", 8), "éééé");
        assert_eq!(cut("ééééé", 8), "éé...");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn name_is_a_dns_subdomain_for_any_object(object in "[a-cA1.:é -]{0,300}|[a-z.-]{230,260}", serial: u64) {
            let name = name(&object, serial);
            prop_assert!(name.len() <= MAX_NAME);
            for label in name.split('.') {
                prop_assert!(label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')));
                prop_assert!(!label.is_empty() && !label.starts_with('-') && !label.ends_with('-'));
            }
        }
    }
}
