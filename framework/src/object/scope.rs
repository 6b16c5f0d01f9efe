use std::{collections::BTreeSet, fmt};

use kube_core::{ObjectMeta, Selector, SelectorExt};
use serde_json::Value;

use super::{Kind, ObjectKey, labels_of};

/// Selects the objects of a kind to list or watch, by namespace, labels and fields. Default: all objects.
///
/// An object must satisfy all three. The API server does the filtering, so other objects are neither sent nor cached.
///
/// ```
/// use trimtab::Scope;
///
/// let scope = Scope::namespaces(["dev", "qat"])
///     .labels([("app", "web")].into_iter().collect())
///     .fields("status.phase=Running");
/// assert_eq!(scope.to_string(), "namespaces=dev,qat labels=app=web fields=status.phase=Running");
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    namespaces: Option<BTreeSet<String>>,
    labels: Selector,
    fields: Option<String>,
}

impl Scope {
    /// Selects all objects in all namespaces.
    pub fn all() -> Self {
        Self::default()
    }

    /// Selects the objects in one namespace. For a cluster-scoped kind, the namespace is ignored.
    pub fn namespace(namespace: impl Into<String>) -> Self {
        Self::namespaces([namespace])
    }

    /// Selects the objects in these namespaces. An empty list selects no objects. For a cluster-scoped kind, the list
    /// is ignored.
    ///
    /// Each namespace is listed and watched separately, so a Role in each is enough, and no ClusterRole is needed.
    pub fn namespaces(namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { namespaces: Some(namespaces.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// Sets the label selector, in place of any earlier one.
    ///
    /// If an object's labels change so that it no longer matches, a watch reports it as deleted.
    #[must_use]
    pub fn labels(self, selector: Selector) -> Self {
        Self { labels: selector, ..self }
    }

    /// Adds a field selector, such as `spec.nodeName=worker-1`. An object must match every one that was added, and
    /// also the name given to [`named`](Self::named). An empty string adds nothing.
    ///
    /// The selector is not validated here. If the kind does not support the field, the API server rejects the list.
    #[must_use]
    pub fn fields(self, selector: impl Into<String>) -> Self {
        let terms = Vec::from_iter(self.fields.into_iter().chain([selector.into()]).filter(|term| !term.is_empty()));
        Self { fields: (!terms.is_empty()).then(|| terms.join(",")), ..self }
    }

    /// Selects only the objects with this name, by adding `metadata.name` to the field selector.
    ///
    /// Within one namespace that is a single object, so an RBAC rule with `resourceNames` is enough to list and watch
    /// it.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { fields: self.narrowed(None, Some(name)).fields, ..self }
    }

    /// The name to which the field selector limits it, if any.
    pub(crate) fn only_name(&self) -> Option<&str> {
        let name = self.fields.as_deref()?.split(',').find_map(|term| term.strip_prefix("metadata.name="))?;
        Some(name.strip_prefix('=').unwrap_or(name)).filter(|name| !name.contains('\\'))
    }

    /// Whether its namespaces and its name admit the key.
    pub(crate) fn covers(&self, key: &ObjectKey) -> bool {
        self.namespaces.as_ref().zip(key.namespace()).is_none_or(|(all, namespace)| all.contains(namespace))
            && self.only_name().is_none_or(|name| name == key.name())
    }

    /// The same selectors within one namespace and, if there is a name, for the object of that name alone.
    pub(crate) fn narrowed(&self, namespace: Option<&str>, name: Option<&str>) -> Self {
        let escaped = name.map(|name| name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="));
        let terms = self.fields.iter().cloned().chain(escaped.map(|name| format!("metadata.name={name}")));
        let namespaces = namespace.map(|namespace| [namespace.to_owned()].into());
        Self { namespaces, labels: self.labels.clone(), fields: None }.fields(Vec::from_iter(terms).join(","))
    }

    /// The namespace of each request that the scope takes; `None` is the whole cluster.
    pub(crate) fn request_namespaces(&self, kind: &Kind) -> Vec<Option<String>> {
        match &self.namespaces {
            Some(namespaces) if kind.is_namespaced() => namespaces.iter().cloned().map(Some).collect(),
            _ => vec![None],
        }
    }

    pub(crate) fn label_selector(&self) -> Option<String> {
        (!self.labels.selects_all()).then(|| self.labels.to_string())
    }

    pub(crate) fn field_selector(&self) -> Option<String> {
        self.fields.clone()
    }

    /// Whether a watch of this scope shows the object that has this metadata and this JSON.
    pub(crate) fn matches(&self, metadata: &ObjectMeta, json: &[u8]) -> bool {
        let in_namespace = match (&self.namespaces, &metadata.namespace) {
            (Some(namespaces), Some(namespace)) => namespaces.contains(namespace),
            _ => true,
        };
        in_namespace
            && self.labels.matches(labels_of(metadata))
            && self.fields.as_deref().is_none_or(|selector| fields_match(selector, json))
    }
}

fn fields_match(selector: &str, json: &[u8]) -> bool {
    let Ok(object) = serde_json::from_slice::<Value>(json) else { return false };
    selector.split(',').filter_map(|term| term.split_once('=')).all(|(path, wanted)| {
        let (path, equal) = path.strip_suffix('!').map_or((path, true), |path| (path, false));
        let wanted = wanted.strip_prefix('=').unwrap_or(wanted);
        let same = match path.split('.').fold(&object, |value, step| &value[step]) {
            Value::String(text) => text == wanted,
            // The server leaves out zero values, and compares them as these.
            Value::Null => matches!(wanted, "" | "false" | "0"),
            other => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *other),
        };
        same == equal
    })
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |names: &BTreeSet<String>| Vec::from_iter(names.iter().map(String::as_str)).join(",");
        let parts = [
            self.namespaces.as_ref().map(|namespaces| format!("namespaces={}", names(namespaces))),
            self.label_selector().map(|labels| format!("labels={labels}")),
            self.fields.as_ref().map(|fields| format!("fields={fields}")),
        ];
        match Vec::from_iter(parts.into_iter().flatten()).join(" ").as_str() {
            "" => f.write_str("all"),
            text => f.write_str(text),
        }
    }
}
