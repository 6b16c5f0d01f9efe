//! The spec of any kind of sync, checked and brought to one form.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube_core::{Selector, SelectorExt};
use trimtab::validation::{FieldError, Syntax, check_length};
use trimtab::{Object, ObjectKey};

use super::glob::Globs;
use super::marks;
use super::selection::Selection;
use crate::brake::Limits;
use crate::sync::api::{AdoptExisting, MAX_KEY_PATTERNS, MAX_NAMESPACES, Written};
use crate::sync::content::Synced;
use crate::sync::family::Family;

/// Kubernetes rewrites this ConfigMap in every namespace.
const ROOT_CA: &str = "kube-root-ca.crt";
/// ConfigMaps that some controller publishes in every namespace.
const UBIQUITOUS: [&str; 3] = [ROOT_CA, "openshift-service-ca.crt", "istio-ca-root-cert"];
const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];

/// What a valid spec asks for.
#[derive(Debug)]
pub(crate) struct Rule {
    pub family: Family,
    pub source_namespace: String,
    pub sources: Sources,
    /// The destinations given by name, less the excluded ones.
    pub named_namespaces: BTreeSet<String>,
    namespace_selector: Option<Selector>,
    namespace_patterns: Globs,
    excluded_namespaces: BTreeSet<String>,
    pub excluded_labels: KeyPatterns,
    pub excluded_annotations: KeyPatterns,
    pub selection: Selection,
    pub adopts: AdoptExisting,
    pub paused: bool,
    pub limits: Limits,
}

#[derive(Debug)]
pub(crate) enum Sources {
    Named {
        source: String,
        copy: String,
    },
    /// With the keys of the labels that the selector reads.
    Selected {
        selector: Selector,
        keys: Vec<String>,
    },
}

impl Sources {
    fn new(family: Family, written: &Written) -> Result<Self, FieldError> {
        let field = family.field();
        match (&written.source_name, &written.selector, &written.destination_name) {
            (Some(source), None, rename) => {
                let copy = rename.as_ref().unwrap_or(source);
                Syntax::DnsSubdomain.check(format_args!("spec.{field}Name"), source)?;
                Syntax::DnsSubdomain.check("spec.destinationName", copy)?;
                if copy == ROOT_CA && family == Family::ConfigMaps {
                    return Err(FieldError::new("spec.destinationName", format!("a copy cannot be named {ROOT_CA}")));
                }
                Ok(Self::Named { source: source.clone(), copy: copy.clone() })
            }
            (None, Some(selector), None) => Ok(Self::Selected {
                selector: selector.compile(&format!("spec.{field}Selector"))?,
                keys: selector.keys().cloned().collect(),
            }),
            (None, Some(_), Some(_)) => Err(FieldError::new("spec.destinationName", format!("needs {field}Name"))),
            _ => Err(FieldError::new("spec", format!("give exactly one of {field}Name and {field}Selector"))),
        }
    }
}

impl Rule {
    /// `own_namespace` is `None` for a cluster-scoped sync.
    pub(super) fn new(family: Family, own_namespace: Option<&str>, written: Written) -> Result<Self, FieldError> {
        written.unknown.check("spec")?;
        let (sources, options) = (Sources::new(family, &written)?, &written.options);
        let from = written.source_namespace.as_deref().or(own_namespace).unwrap_or_default();
        let field = if own_namespace.is_some() { "destinationNamespace" } else { "targetNamespace" };
        let named = Named { field, one: &written.destination, more: &written.destinations };
        Syntax::DnsLabel.check("spec.sourceNamespace", from)?;
        if named.iter().next().is_none()
            && options.namespace_selector.is_none()
            && options.namespace_patterns.is_empty()
        {
            let detail = format!("give at least one of {field}, {field}s, namespacePatterns and namespaceSelector");
            return Err(FieldError::new("spec", detail));
        }
        check_length(format_args!("spec.{field}s"), named.more.len(), MAX_NAMESPACES)?;
        check_length("spec.excludeNamespaces", options.exclude_namespaces.len(), MAX_NAMESPACES)?;
        for (i, name) in options.exclude_namespaces.iter().enumerate() {
            Syntax::DnsLabel.check(format_args!("spec.excludeNamespaces[{i}]"), name)?;
        }
        let excluded_namespaces: BTreeSet<_> = options.exclude_namespaces.iter().cloned().collect();
        let renames = matches!(&sources, Sources::Named { source, copy } if source != copy);
        let mut named_namespaces = BTreeSet::new();
        for (path, name) in named.iter().filter(|(_, name)| !excluded_namespaces.contains(*name)) {
            Syntax::DnsLabel.check(&path, name)?;
            if name == from && !renames {
                return Err(FieldError::new(path, "a source cannot be copied onto itself"));
            }
            named_namespaces.insert(name.clone());
        }
        let namespace_selector =
            options.namespace_selector.as_ref().map(|selector| selector.compile("spec.namespaceSelector"));
        Ok(Self {
            family,
            source_namespace: from.to_owned(),
            sources,
            named_namespaces,
            namespace_selector: namespace_selector.transpose()?,
            namespace_patterns: Globs::new("spec.namespacePatterns", &options.namespace_patterns)?,
            excluded_namespaces,
            selection: Selection::new(options, written.overrides)?,
            adopts: options.adopt_existing.unwrap_or_default(),
            excluded_labels: KeyPatterns::new("spec.excludeLabels", &options.exclude_labels, Syntax::LabelKey)?,
            excluded_annotations: KeyPatterns::new(
                "spec.excludeAnnotations",
                &options.exclude_annotations,
                Syntax::AnnotationKey,
            )?,
            paused: options.paused.unwrap_or_default(),
            limits: Limits { removals: options.max_removals, matched: options.max_matched },
        })
    }

    /// The one source that could fill `target`, as far as names alone tell.
    pub(crate) fn source_for(&self, target: &ObjectKey) -> Option<ObjectKey> {
        let name = match &self.sources {
            Sources::Named { source, copy } => (copy == target.name()).then_some(source.as_str())?,
            Sources::Selected { .. } => target.name(),
        };
        let source = ObjectKey::namespaced(&self.source_namespace, name);
        (source != *target && self.could_reach(target.namespace()?)).then_some(source)
    }

    /// The name that the copies of `source` have.
    pub(crate) fn copy_name<'a>(&'a self, source: &'a str) -> &'a str {
        match &self.sources {
            Sources::Named { copy, .. } => copy,
            Sources::Selected { .. } => source,
        }
    }

    /// Whether the rule names or selects this object of the source namespace.
    pub(crate) fn picks(&self, source: &impl Selectable) -> bool {
        match &self.sources {
            Sources::Named { source: name, .. } => name == source.name(),
            Sources::Selected { selector, keys } => {
                let read = keys.iter().filter_map(|key| Some((key.clone(), source.value_of(key)?.to_owned())));
                selector.matches(&read.collect())
                    && !(self.family == Family::ConfigMaps && UBIQUITOUS.contains(&source.name()))
                    && source.annotation(marks::SKIP) != Some("true")
                    && !marks::is_derived(source)
            }
        }
    }

    /// Whether it has only selected an object that belongs to some machinery. It then copies that no further, and leaves
    /// the copies that it has of it.
    pub(crate) fn passes_over(&self, source: &impl Selectable) -> bool {
        !self.has_named_source() && is_machinery(source)
    }

    pub(crate) fn has_named_source(&self) -> bool {
        matches!(self.sources, Sources::Named { .. })
    }

    /// Whether it has a selector or a pattern for destinations.
    pub(crate) fn selects_namespaces(&self) -> bool {
        self.namespace_selector.is_some() || !self.namespace_patterns.is_empty()
    }

    /// Whether its label selector, or its patterns together, match none of its destinations, as after a typo.
    /// Other namespaces must not count, or a tenant could learn from a hold which of them exist.
    pub(crate) fn has_unmatched_selector(&self, namespaces: &[Arc<impl Object>]) -> bool {
        let (selector, patterns) = (self.namespace_selector.as_ref(), &self.namespace_patterns);
        selector.is_some_and(|selector| !namespaces.iter().any(|namespace| selector.matches(namespace.labels())))
            || !(patterns.is_empty() || namespaces.iter().any(|namespace| patterns.matches(namespace.name())))
    }

    /// Whether the rule names or selects this namespace as a destination.
    pub(crate) fn reaches(&self, namespace: &impl Object) -> bool {
        let (name, labels) = (namespace.name(), namespace.labels());
        let is_selected = || self.namespace_selector.as_ref().is_some_and(|selector| selector.matches(labels));
        self.named_namespaces.contains(name)
            || self.could_reach(name) && (self.namespace_patterns.matches(name) || is_selected())
    }

    fn could_reach(&self, namespace: &str) -> bool {
        self.named_namespaces.contains(namespace)
            || (self.namespace_selector.is_some() || self.namespace_patterns.matches(namespace))
                && !SYSTEM_NAMESPACES.contains(&namespace)
                && !self.excluded_namespaces.contains(namespace)
    }
}

/// Whether it is a ServiceAccount's token, a release record of Helm, or the lock of a leader election.
pub(crate) fn is_machinery(object: &impl Selectable) -> bool {
    let is_helms = object.name().starts_with("sh.helm.release.v1.") || object.value_of("OWNER") == Some("TILLER");
    is_helms || marks::OF_MACHINERY.iter().any(|key| object.annotation(key).is_some())
}

/// The pair of fields that name destinations, which the two kinds spell differently.
struct Named<'a> {
    field: &'static str,
    one: &'a Option<String>,
    more: &'a [String],
}

impl Named<'_> {
    /// Each name with its field path.
    fn iter(&self) -> impl Iterator<Item = (String, &String)> {
        let more = self.more.iter().enumerate().map(|(i, name)| (format!("spec.{}s[{i}]", self.field), name));
        self.one.iter().map(|name| (format!("spec.{}", self.field), name)).chain(more)
    }
}

/// Exact keys, and prefixes that end in `*`.
#[derive(Debug)]
pub(crate) struct KeyPatterns {
    exact: BTreeSet<String>,
    /// Sorted, and none starts with another. So only the last one that is not after a key can be a prefix of it.
    prefixes: Vec<String>,
}

impl KeyPatterns {
    fn new(path: &str, patterns: &[String], syntax: Syntax) -> Result<Self, FieldError> {
        check_length(path, patterns.len(), MAX_KEY_PATTERNS)?;
        for (i, pattern) in patterns.iter().enumerate() {
            let path = format!("{path}[{i}]");
            match pattern.strip_suffix('*') {
                None => syntax.check(path, pattern)?,
                // A prefix may end within a key's DNS part or within its name.
                Some(prefix) if ["", "a", "/a", "a/a"].iter().any(|end| syntax.allows(&format!("{prefix}{end}"))) => {}
                Some(prefix) => return Err(FieldError::new(path, format!("no key can start with {prefix:?}"))),
            }
        }
        let mut prefixes =
            Vec::from_iter(patterns.iter().filter_map(|pattern| Some(pattern.strip_suffix('*')?.to_owned())));
        prefixes.sort();
        prefixes.dedup_by(|longer, shorter| longer.starts_with(&**shorter));
        Ok(Self { exact: patterns.iter().cloned().collect(), prefixes })
    }

    /// The entries of a source's labels or annotations that go to its copies.
    pub(crate) fn sift(&self, entries: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let excluded = |key: &str| {
            let nearest = self.prefixes[..self.prefixes.partition_point(|prefix| **prefix <= *key)].last();
            self.exact.contains(key) || nearest.is_some_and(|prefix| key.starts_with(prefix))
        };
        let copied = entries.iter().filter(|(key, _)| !excluded(key) && !marks::is_never_copied(key));
        copied.map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

/// A ConfigMap or a Secret, whole or as cached, that a selector can be tried on.
pub(crate) trait Selectable: Object {
    fn value_of(&self, label: &str) -> Option<&str>;
}

impl<K: Synced> Selectable for K {
    fn value_of(&self, label: &str) -> Option<&str> {
        self.label(label)
    }
}
