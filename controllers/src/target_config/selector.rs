//! Which targets a config is for.

use std::collections::BTreeMap;

use kube_core::SelectorExt;
use regex::bytes::{Regex, RegexBuilder};
use trimtab::selector::LabelSelector;
use trimtab::validation::{FieldError, Syntax};

use super::api::CommonSelector;

const MAX_PATTERN_BYTES: usize = 16 << 10;
const MAX_COMPILED_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Selector {
    patterns: Vec<Pattern>,
    exact: kube_core::Selector,
}

#[derive(Debug)]
struct Pattern {
    key: String,
    text: String,
    regex: Regex,
}

impl Selector {
    /// `nested` is the content of `spec.selector.<field>`.
    pub(super) fn new(
        field: &str,
        nested: &BTreeMap<String, String>,
        rest: &CommonSelector,
    ) -> Result<Self, FieldError> {
        let mut patterns = Vec::new();
        for (key, value) in &rest.direct {
            let path = format!("spec.selector.{key}");
            let Some(text) = value.as_str() else {
                let hint =
                    format!("unknown field; expected {field}, matchLabels, matchExpressions or a quoted pattern");
                return Err(FieldError::new(path, hint));
            };
            patterns.push(Pattern::new(&path, key, text)?);
        }
        for (key, text) in nested {
            patterns.push(Pattern::new(&format!("spec.selector.{field}[{key}]"), key, text)?);
        }
        let mut exact = LabelSelector::default();
        (exact.match_labels, exact.match_expressions) = (rest.match_labels.clone(), rest.match_expressions.clone());
        Ok(Self { patterns, exact: exact.compile("spec.selector")? })
    }

    pub(super) fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds =
            |pattern: &Pattern| labels.get(&pattern.key).is_some_and(|it| pattern.regex.is_match(it.as_bytes()));
        self.patterns.iter().all(holds) && self.exact.matches(labels)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.patterns.is_empty() && self.exact.selects_all()
    }

    pub(super) fn patterns(&self) -> BTreeMap<String, String> {
        self.patterns.iter().map(|pattern| (pattern.key.clone(), pattern.text.clone())).collect()
    }
}

impl Pattern {
    fn new(path: &str, key: &str, text: &str) -> Result<Self, FieldError> {
        Syntax::LabelKey.check(path, key)?;
        if text.len() > MAX_PATTERN_BYTES {
            return Err(FieldError::new(
                path,
                format_args!("the pattern is too large: over {MAX_PATTERN_BYTES} bytes"),
            ));
        }
        let source = from_re2(text);
        // Label values are ASCII, and Unicode classes are large. Only a pattern that names one gets them.
        let build = |unicode| RegexBuilder::new(&source).unicode(unicode).size_limit(MAX_COMPILED_BYTES).build();
        let regex = build(false).or_else(|_| build(true)).map_err(|error| match error {
            regex::Error::CompiledTooBig(_) => FieldError::new(path, "the pattern is too large once compiled"),
            // The message draws the pattern over several lines, and ends with the cause.
            error => {
                let message = error.to_string();
                let cause = message.rsplit_once("error: ").map_or(&*message, |(_, cause)| cause);
                FieldError::new(path, format_args!("the pattern does not compile: {cause}"))
            }
        })?;
        Ok(Self { key: key.into(), text: text.into(), regex })
    }
}

/// Rewrites the escapes that RE2 reads as plain text and the `regex` crate does not: `\Q…\E`, `\<` and `\>`.
fn from_re2(mut pattern: &str) -> String {
    let mut rewritten = String::new();
    while let Some((before, escape)) = pattern.split_once('\\') {
        rewritten.push_str(before);
        let mut rest = escape.chars();
        match rest.next() {
            Some('Q') => {
                let (quoted, after) = rest.as_str().split_once(r"\E").unwrap_or((rest.as_str(), ""));
                rewritten.push_str(&regex::escape(quoted));
                rest = after.chars();
            }
            Some(angle @ ('<' | '>')) => rewritten.push(angle),
            other => rewritten.extend(['\\'].into_iter().chain(other)),
        }
        pattern = rest.as_str();
    }
    rewritten + pattern
}
