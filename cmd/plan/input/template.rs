//! Recognizes Helm templates. Valid manifests hold `{{ }}` too, so this only ever explains a mistake found otherwise.

pub(super) const ADVICE: &str =
    "this looks like an unrendered Helm template; render it first: helm template CHART | trimtab plan -f -";

/// Whether a value holds a template action.
pub(super) fn is_in(text: &str) -> bool {
    text.split_once("{{").is_some_and(|(_, rest)| rest.contains("}}"))
}

/// The first line of a YAML document with an action where it matters to YAML: outside comments, quotes and block text.
pub(super) fn first_action(text: &str) -> Option<usize> {
    let mut block_parent = None;
    let index = text.lines().position(|line| {
        let content = line.trim_start();
        let indent = line.len() - content.len();
        if content.is_empty() || block_parent.is_some_and(|parent| indent > parent) {
            return false;
        }
        let code = content.split(" #").next().filter(|code| !code.starts_with('#')).unwrap_or_default();
        let opens_block = code.trim_end().trim_end_matches(['+', '-']).ends_with(['|', '>']);
        block_parent = opens_block.then(|| line.len() - line.trim_start_matches([' ', '-']).len());
        code.split_once("{{").is_some_and(|(before, after)| {
            let is_quoted = ['"', '\''].into_iter().any(|quote| before.matches(quote).count() % 2 == 1);
            // Quotes within a quoted action, as in "{{ include "name" . }}", end YAML's string early.
            !is_quoted || after.split("}}").next().is_some_and(|action| before.contains('"') && action.contains('"'))
        })
    });
    index.map(|index| index + 1)
}
