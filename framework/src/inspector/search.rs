//! What a request asks for: a search, a state, and a page of the results.

use std::fmt::{Display, Write};

use serde::Deserialize;

const DEFAULT_LIMIT: usize = 20;
const MAX_LIMIT: usize = 200;

/// The parameters of a request for a list. `F` is the filter by state.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Query<F> {
    search: String,
    pub(super) state: F,
    offset: usize,
    limit: Option<usize>,
}

impl<F> Query<F> {
    pub(super) fn matcher(&self) -> Matcher {
        Matcher::new(&self.search)
    }

    pub(super) fn page<T>(&self, sorted: Vec<T>) -> impl Iterator<Item = T> {
        sorted.into_iter().skip(self.offset).take(self.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum KeyFilter {
    #[default]
    All,
    /// Failing, or held up for longer than is normal.
    Trouble,
    /// Its last reconcile failed.
    Failing,
    BackingOff,
    GivenUp,
    Parked,
    Waiting,
    Running,
    Scheduled,
}

/// How well something fits a search. The best comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    /// The search is its name.
    Exact,
    /// The search is `KIND/NAME` of one of its resources.
    Resource,
    /// Its name contains every word.
    Name,
    /// The words are in what else is known of it, such as its error.
    Details,
}

/// Tests one item after another against a search, in any case.
///
/// An item must contain every word of the search. A search in double quotes must instead equal the item's name, or that
/// of one of its resources.
pub(crate) struct Matcher {
    whole: String,
    is_quoted: bool,
    /// The item's texts, one to a line.
    lines: String,
}

impl Matcher {
    pub(super) fn new(search: &str) -> Self {
        let search = search.trim();
        let quoted = search.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        Self { whole: quoted.unwrap_or(search).to_ascii_lowercase(), is_quoted: quoted.is_some(), lines: String::new() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.whole.is_empty()
    }

    /// `resources` are written as `KIND/NAMESPACE/NAME`. `details` is read only if the rest does not decide.
    pub(crate) fn test(
        &mut self,
        name: &impl Display,
        resources: &[impl AsRef<str>],
        details: impl Iterator<Item = impl Display>,
    ) -> Option<Fit> {
        if self.is_empty() {
            return Some(Fit::Name);
        }
        self.lines.clear();
        if self.add(name) {
            return Some(Fit::Exact);
        }
        if self.is_quoted {
            let is_named = resources.iter().any(|resource| resource.as_ref().eq_ignore_ascii_case(&self.whole));
            return is_named.then_some(Fit::Details);
        }
        let is_in_name = self.has_every_word();
        for resource in resources.iter().map(AsRef::as_ref) {
            self.add(resource);
            // kubectl leaves the namespace out, as in `package/pay`.
            let Some(((kind, _), (_, name))) = resource.split_once('/').zip(resource.rsplit_once('/')) else {
                continue;
            };
            if self.add(format_args!("{kind}/{name}")) {
                return Some(Fit::Resource);
            }
        }
        if is_in_name {
            return Some(Fit::Name);
        }
        for detail in details {
            self.add(detail);
        }
        self.has_every_word().then_some(Fit::Details)
    }

    /// Returns whether the text is the whole search.
    fn add(&mut self, text: impl Display) -> bool {
        let start = self.lines.len();
        let _ = writeln!(self.lines, "{text}");
        self.lines[start..].make_ascii_lowercase();
        self.lines[start..].strip_suffix('\n') == Some(&self.whole)
    }

    fn has_every_word(&self) -> bool {
        self.whole.split_whitespace().all(|word| self.lines.contains(word))
    }
}
