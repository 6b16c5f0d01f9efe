//! Kubernetes' syntax rules for names and labels, and errors that say which field is wrong.
//!
//! A CRD's schema cannot express every rule, so a controller checks the rest and reports mistakes in the status.
//!
//! ```
//! use trimtab::validation::{FieldError, Syntax};
//!
//! fn check(namespaces: &[&str]) -> Result<(), FieldError> {
//!     for (i, namespace) in namespaces.iter().enumerate() {
//!         Syntax::DnsLabel.check(format_args!("spec.namespaces[{i}]"), namespace)?;
//!     }
//!     Ok(())
//! }
//!
//! assert_eq!(check(&["dev", "team-*"]).unwrap_err().path(), "spec.namespaces[1]");
//! ```

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A validation error for one field of an object, like apimachinery's `field.Error`. It is displayed as `path: detail`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {detail}")]
pub struct FieldError {
    path: String,
    detail: String,
}

impl FieldError {
    /// Creates an error for the field at `path`, such as `spec.selector.matchExpressions[0].key`. `detail` says what is
    /// wrong, such as "must not be empty".
    pub fn new(path: impl Display, detail: impl Display) -> Self {
        Self { path: path.to_string(), detail: detail.to_string() }
    }

    /// Returns the path of the field.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Returns what is wrong with the field, without its path.
    pub fn detail(&self) -> &str {
        &self.detail
    }
}

/// A format that Kubernetes prescribes for names, keys or values. In each, the text must begin and end with a letter or
/// digit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Syntax {
    /// The name of a namespace: at most 63 lower-case letters, digits and `-`.
    DnsLabel,
    /// The name of most other objects: at most 253 lower-case letters, digits, `-` and `.`.
    DnsSubdomain,
    /// The key of a label or taint: an optional DNS subdomain and `/`, and then at most 63 letters, digits, `-`, `_`
    /// and `.`.
    LabelKey,
    /// The key of an annotation. It is like a label's, but the prefix may contain capitals.
    AnnotationKey,
    /// The value of a label or taint: at most 63 letters, digits, `-`, `_` and `.`. It may also be empty.
    LabelValue,
}

impl Syntax {
    /// Returns whether `text` has this format.
    pub fn allows(self, text: &str) -> bool {
        let lower = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        let name = |text: &str| text.len() <= 63 && is_word(text, |byte| byte.is_ascii_alphanumeric(), b"-_.");
        match self {
            Self::DnsLabel => text.len() <= 63 && is_word(text, lower, b"-"),
            Self::DnsSubdomain => text.len() <= 253 && text.split('.').all(|part| is_word(part, lower, b"-")),
            Self::LabelKey => match text.split_once('/') {
                Some((prefix, rest)) => Self::DnsSubdomain.allows(prefix) && name(rest),
                None => name(text),
            },
            Self::AnnotationKey => Self::LabelKey.allows(&text.to_ascii_lowercase()),
            Self::LabelValue => text.is_empty() || name(text),
        }
    }

    /// Checks that `text`, the value of the field at `path`, has this format.
    ///
    /// # Errors
    /// If it does not. The error quotes `text` and describes the format.
    pub fn check(self, path: impl Display, text: &str) -> Result<(), FieldError> {
        if self.allows(text) {
            return Ok(());
        }
        let form = match self {
            Self::DnsLabel => "at most 63 lower-case letters, digits and '-'",
            Self::DnsSubdomain => "at most 253 lower-case letters, digits, '-' and '.'",
            Self::LabelKey | Self::AnnotationKey => {
                "an optional DNS name and '/', then at most 63 letters, digits, '-', '_' and '.'"
            }
            Self::LabelValue => "empty, or at most 63 letters, digits, '-', '_' and '.'",
        };
        Err(FieldError::new(path, format_args!("{text:?} must be {form}, with a letter or digit at each end")))
    }
}

fn is_word(text: &str, anywhere: impl Fn(u8) -> bool, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()].into_iter().all(|end| end.is_some_and(|&byte| anywhere(byte)))
        && bytes.iter().all(|byte| anywhere(*byte) || inside.contains(byte))
}

/// Collects the fields of a JSON object that its Rust type does not have, so that a misspelt field can be reported.
///
/// Unless the client asks for strict validation, the API server drops an unknown field with only a warning. That can be
/// dangerous: a misspelt selector is dropped, and then selects everything. To catch it:
///
/// 1. Give the struct's schema `x-kubernetes-preserve-unknown-fields`, so that the server keeps the field.
/// 2. Add a field of this type, with `#[serde(flatten)]` and `#[schemars(skip)]`.
/// 3. Call [`check`](Self::check) when you validate the spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UnknownFields(BTreeMap<String, Value>);

impl UnknownFields {
    /// Checks that the object at `path` had no unknown fields.
    ///
    /// # Errors
    /// If it had any. The error names the first in alphabetical order, as in `spec.selecter: unknown field`.
    pub fn check(&self, path: impl Display) -> Result<(), FieldError> {
        match self.0.keys().next() {
            Some(name) => Err(FieldError::new(format_args!("{path}.{name}"), "unknown field")),
            None => Ok(()),
        }
    }
}

/// Decodes `json`, the value of the field at `path`. Use it in [`Check::check`](crate::checked::Check::check) to report
/// a malformed spec in the status.
///
/// # Errors
/// If `json` does not fit `T`. The error has the full path of the field that is wrong, such as `spec.ports[0].port`.
pub fn decode<T: DeserializeOwned>(path: &str, json: &str) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        let cause = error.inner().to_string();
        // A position within one field's JSON means nothing to someone who wrote YAML.
        let detail = cause.rsplit_once(" at line ").map_or(&*cause, |(detail, _)| detail);
        match error.path().iter().next() {
            Some(_) => FieldError::new(format_args!("{path}.{}", error.path()), detail),
            None => FieldError::new(path, detail),
        }
    })
}

/// Checks that the list or map at `path`, which has `length` entries, has at most `limit`.
///
/// Use it even if the CRD has `maxItems`, because that does not apply to objects that were stored before it was set.
///
/// # Errors
/// If `length` is greater than `limit`.
pub fn check_length(path: impl Display, length: usize, limit: usize) -> Result<(), FieldError> {
    if length > limit {
        return Err(FieldError::new(path, format_args!("must have at most {limit} entries")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_syntax_allows_what_kubernetes_does() {
        let (a63, a64, a253, a254) = ("a".repeat(63), "a".repeat(64), "a".repeat(253), "a".repeat(254));
        let cases: [(Syntax, &[&str], &[&str]); 5] = [
            (Syntax::DnsLabel, &["a", "0-a", &a63], &["", "-a", "a-", "A", "a.b", "a*", "é", &a64]),
            (Syntax::DnsSubdomain, &["a.b-c", &a253], &["", "a..b", ".a", "a.-b", "a_b", "a/b", &a254]),
            (Syntax::LabelKey, &["A_b.c", "a.io/B", &a63], &["", "/a", "a/", "A.io/b", "a/b/c", "a b", &a64]),
            (Syntax::AnnotationKey, &["A.io/b"], &["", "a/b/c"]),
            (Syntax::LabelValue, &["", "A_1.b", &a63], &["_a", "a/b", &a64]),
        ];
        for (syntax, good, bad) in cases {
            good.iter().for_each(|text| assert!(syntax.allows(text), "{syntax:?} refuses {text:?}"));
            bad.iter().for_each(|text| assert!(!syntax.allows(text), "{syntax:?} allows {text:?}"));
        }
    }

    #[derive(Debug, Deserialize)]
    struct Spec {
        names: Vec<String>,
        #[serde(flatten)]
        unknown: UnknownFields,
    }

    #[test]
    fn decoding_error_names_the_member() {
        let error = decode::<Spec>("spec", r#"{"names": ["a", 1]}"#).unwrap_err();
        assert_eq!(error.to_string(), "spec.names[1]: invalid type: integer `1`, expected a string");
        assert_eq!(decode::<Spec>("spec", "{}").unwrap_err().to_string(), "spec: missing field `names`");
    }

    #[test]
    fn unknown_field_is_named() {
        let spec = decode::<Spec>("spec", r#"{"names": ["a"], "nmaes": null}"#).unwrap();
        assert_eq!(spec.names, ["a"]);
        assert_eq!(spec.unknown.check("spec").unwrap_err().path(), "spec.nmaes");
    }
}
