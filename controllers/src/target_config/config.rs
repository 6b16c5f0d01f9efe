//! A NodeConfig or NamespaceConfig as the controller caches it.

use std::cmp::Reverse;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::value::RawValue;
use trimtab::finalizer::Finalizer;
use trimtab::validation::FieldError;
use trimtab::{Entry, Object, condition};

use super::api::NodeConfigStatus;
use super::flavor::Target;
use super::item::Item;
use super::report::APPLIED;
use super::rule::Rule;

pub(super) const FINALIZER: Finalizer = Finalizer::new("factotum.io/factotum");

/// A view of the config kind of `T`. The spec is checked once, at decoding, and no spec or status makes that fail.
#[derive(Deserialize)]
#[serde(from = "Stored", bound = "T: Target")]
pub(crate) struct ConfigView<T> {
    metadata: ObjectMeta,
    config: Config,
    target: PhantomData<fn() -> T>,
}

/// What plans need to know of a config, of either kind.
#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub name: Arc<str>,
    pub(super) uid: String,
    pub(super) generation: i64,
    /// `None` for one that is not in the cluster yet, and so is the newest.
    pub(super) created: Option<jiff::Timestamp>,
    pub(super) deleting: bool,
    pub(super) has_finalizer: bool,
    /// Why its finalizer cannot be stored. Until it can, the config is frozen, and holds up no target.
    pub(super) barred: Option<String>,
    pub(super) rule: Result<Arc<Rule>, FieldError>,
    /// A NamespaceConfig's has only the common part.
    pub(super) status: Option<Arc<NodeConfigStatus>>,
}

#[derive(Deserialize)]
struct Stored {
    metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl<T: Target> From<Stored> for ConfigView<T> {
    fn from(Stored { metadata, spec, status }: Stored) -> Self {
        let rule = T::spec(spec.as_deref().map_or("{}", RawValue::get)).and_then(|spec| Rule::new(spec, T::PATTERNS));
        let status = status.and_then(|status| serde_json::from_str(status.get()).ok());
        Self { config: Config { status, ..Config::new(&metadata, rule) }, metadata, target: PhantomData }
    }
}

impl<T: Target> Object for ConfigView<T> {
    type Of = Self;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl<T> Deref for ConfigView<T> {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}

impl Config {
    fn new(metadata: &ObjectMeta, rule: Result<Rule, FieldError>) -> Self {
        Self {
            name: metadata.name.as_deref().unwrap_or_default().into(),
            uid: metadata.uid.clone().unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            created: metadata.creation_timestamp.as_ref().map(|time| time.0),
            deleting: metadata.deletion_timestamp.is_some(),
            has_finalizer: metadata.finalizers.iter().flatten().any(|name| name == FINALIZER.name()),
            barred: None,
            rule: rule.map(Arc::new),
            status: None,
        }
    }

    /// One that cannot be decoded at all counts as invalid, so what it holds stays.
    pub(crate) fn of<T: Target>(entry: &Entry<ConfigView<T>>) -> Self {
        match entry {
            Entry::Object(view) => view.config.clone(),
            Entry::Undecodable(it) => Self::new(it.metadata(), Err(FieldError::new("metadata", it.reason()))),
        }
    }

    /// The rule, if the config is applying it.
    pub(super) fn active_rule(&self) -> Option<&Rule> {
        self.rule.as_deref().ok().filter(|rule| !rule.paused && !self.deleting && self.barred.is_none())
    }

    /// Whether it applies, repairs and releases nothing.
    pub(super) fn is_frozen(&self) -> bool {
        !self.deleting && self.active_rule().is_none()
    }

    /// The smallest wins a disagreement.
    pub(super) fn precedence(&self) -> impl Ord + '_ {
        let priority = self.rule.as_ref().map_or(0, |rule| rule.priority);
        (Reverse(priority), self.created.is_none(), self.created, &self.name)
    }

    /// The status that factotum left, until we have replaced it. It is all that tells which items factotum set.
    pub(super) fn inherited_status(&self) -> Option<&NodeConfigStatus> {
        self.status.as_deref().filter(|status| {
            status.common.observed_generation.is_none() && condition::find(&status.common.conditions, APPLIED).is_some()
        })
    }

    /// Whether factotum says that it gave `item` this value.
    pub(super) fn inherited(&self, item: &Item, value: &str) -> bool {
        self.inherited_status().is_some_and(|status| match item {
            Item::Label(key) => status.common.applied_labels.get(key).is_some_and(|it| it == value),
            Item::Annotation(key) => status.common.applied_annotations.get(key).is_some_and(|it| it == value),
            Item::Taint { .. } => (status.applied_taints.iter())
                .any(|taint| taint.item() == *item && taint.value.as_deref().unwrap_or_default() == value),
        })
    }
}
