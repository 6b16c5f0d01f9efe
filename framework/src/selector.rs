//! A label selector for the spec of a custom resource.
//!
//! With Kubernetes' own type, a typo is dangerous. If a user writes `matchLabel:` without the `s`, the API server
//! prunes the unknown field and stores `{}`, which selects everything. The schema of [`LabelSelector`] preserves
//! unknown fields, so that [`LabelSelector::compile`] can reject them.
//!
//! ```
//! use kube_core::SelectorExt;
//! use trimtab::selector::LabelSelector;
//!
//! let written: LabelSelector = serde_json::from_str(r#"{"matchLabels": {"team": "a"}}"#)?;
//! let selector = written.compile("spec.selector")?;
//! assert!(selector.matches(&[("team".into(), "a".into())].into()));
//!
//! let misspelt: LabelSelector = serde_json::from_str(r#"{"matchLabel": {"team": "a"}}"#)?;
//! assert_eq!(misspelt.compile("spec.selector").unwrap_err().path(), "spec.selector.matchLabel");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::collections::BTreeMap;

use kube_core::{Expression, Selector};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::validation::{FieldError, Syntax, UnknownFields};

/// Each term is tried on every object, so their number is limited.
const MAX_TERMS: usize = 100;

/// Selects objects by their labels. Every term must hold, so an empty selector selects everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct LabelSelector {
    /// Labels that an object must have, with exactly these values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    // Nullable so that decoding can refuse a null. The server would drop that entry, and more would match.
    #[schemars(with = "BTreeMap<String, Option<String>>")]
    pub match_labels: BTreeMap<String, String>,
    /// Further conditions on an object's labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
    #[serde(flatten)]
    #[schemars(skip)]
    unknown: UnknownFields,
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// One of In, NotIn, Exists and DoesNotExist.
    pub operator: String,
    /// At least one value for In and NotIn; none for Exists and DoesNotExist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    unknown: UnknownFields,
}

impl LabelSelector {
    /// Validates the selector, and converts it to a [`Selector`] that can be matched against labels.
    ///
    /// `path` is the selector's place in its resource, such as `spec.selector`. It is used only in errors. An empty
    /// selector is valid, and selects everything.
    ///
    /// # Errors
    /// Returns the first of these problems, with the path of the field:
    ///
    /// - There is an unknown field.
    /// - There are more than 100 labels and expressions in all.
    /// - A label key or value is malformed.
    /// - An operator is not `In`, `NotIn`, `Exists` or `DoesNotExist`.
    /// - `In` or `NotIn` has no values, or `Exists` or `DoesNotExist` has some.
    pub fn compile(&self, path: &str) -> Result<Selector, FieldError> {
        self.unknown.check(path)?;
        if self.keys().count() > MAX_TERMS {
            return Err(FieldError::new(path, format_args!("must have at most {MAX_TERMS} labels and expressions")));
        }
        let labels = self.match_labels.iter().map(|(key, value)| {
            Syntax::LabelKey.check(format_args!("{path}.matchLabels"), key)?;
            Syntax::LabelValue.check(format_args!("{path}.matchLabels[{key}]"), value)?;
            Ok(Expression::Equal(key.clone(), value.clone()))
        });
        let requirements = self.match_expressions.iter().enumerate();
        labels.chain(requirements.map(|(i, term)| term.compile(&format!("{path}.matchExpressions[{i}]")))).collect()
    }

    /// Returns the label keys in `matchLabels` and `matchExpressions`. A key that is used twice is returned twice.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.match_labels.keys().chain(self.match_expressions.iter().map(|term| &term.key))
    }
}

impl Requirement {
    /// Creates a requirement on the label `key`. The arguments are not validated until [`LabelSelector::compile`].
    pub fn new(key: impl Into<String>, operator: impl Into<String>, values: Vec<String>) -> Self {
        Self { key: key.into(), operator: operator.into(), values, unknown: UnknownFields::default() }
    }

    fn compile(&self, path: &str) -> Result<Expression, FieldError> {
        self.unknown.check(path)?;
        Syntax::LabelKey.check(format_args!("{path}.key"), &self.key)?;
        for (i, value) in self.values.iter().enumerate() {
            Syntax::LabelValue.check(format_args!("{path}.values[{i}]"), value)?;
        }
        let (key, values) = (self.key.clone(), self.values.iter().cloned().collect());
        let wrong = |field: &str, detail: String| Err(FieldError::new(format_args!("{path}.{field}"), detail));
        match (self.operator.as_str(), self.values.is_empty()) {
            ("In", false) => Ok(Expression::In(key, values)),
            ("NotIn", false) => Ok(Expression::NotIn(key, values)),
            ("Exists", true) => Ok(Expression::Exists(key)),
            ("DoesNotExist", true) => Ok(Expression::DoesNotExist(key)),
            (operator @ ("In" | "NotIn"), true) => wrong("values", format!("{operator} needs at least one value")),
            (operator @ ("Exists" | "DoesNotExist"), false) => wrong("values", format!("{operator} takes no values")),
            (other, _) => wrong("operator", format!("{other:?} is none of In, NotIn, Exists and DoesNotExist")),
        }
    }
}

#[cfg(test)]
mod tests {
    use kube_core::SelectorExt;
    use serde_json::{Value, json};

    use super::*;

    fn compile(selector: Value) -> Result<Selector, FieldError> {
        serde_json::from_value::<LabelSelector>(selector).unwrap().compile("s")
    }

    fn term(key: &str, operator: &str, values: &[&str]) -> Value {
        json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
    }

    #[test]
    fn every_term_must_hold() {
        let labels = [("a".to_owned(), "1".to_owned())].into();
        for (selector, selected) in [
            (json!({}), true),
            (json!({"matchLabels": {"a": "1"}}), true),
            (json!({"matchLabels": {"a": "1", "b": ""}}), false),
            (json!({"matchLabels": {"a": "1"}, "matchExpressions": [{"key": "b", "operator": "Exists"}]}), false),
            (term("a", "In", &["1", "2"]), true),
            (term("a", "NotIn", &["1"]), false),
            (term("b", "NotIn", &["1"]), true),
            (term("a", "Exists", &[]), true),
            (term("a", "DoesNotExist", &[]), false),
        ] {
            assert_eq!(compile(selector.clone()).unwrap().matches(&labels), selected, "{selector}");
        }
    }

    #[test]
    fn malformed_selector_is_refused_with_its_path() {
        for (selector, path) in [
            (json!({"team": "a"}), "s.team"),
            (json!({"matchExpressions": vec![json!({"key": "a", "operator": "Exists"}); 101]}), "s"),
            (json!({"matchLabels": {"a b": "1"}}), "s.matchLabels"),
            (json!({"matchLabels": {"a": "*"}}), "s.matchLabels[a]"),
            (
                json!({"matchExpressions": [{"key": "a", "operator": "In", "value": "1"}]}),
                "s.matchExpressions[0].value",
            ),
            (term("", "Exists", &[]), "s.matchExpressions[0].key"),
            (term("a", "in", &["1"]), "s.matchExpressions[0].operator"),
            (term("a", "NotIn", &[]), "s.matchExpressions[0].values"),
            (term("a", "Exists", &["1"]), "s.matchExpressions[0].values"),
            (term("a", "In", &["1", "-"]), "s.matchExpressions[0].values[1]"),
        ] {
            assert_eq!(compile(selector).unwrap_err().path(), path);
        }
    }
}
