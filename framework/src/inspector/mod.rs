//! A read-only page that shows which resources are broken and why, and the JSON behind it.
//!
//! Only the [`History`] is written as work goes on. All else is read when a request asks for it.

mod history;
mod journal;
mod keys;
mod pipeline;
mod rejection;
pub(crate) mod report;
mod resources;
mod routes;
mod search;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::HashMap;

use crate::{
    informer::{AnyInformer, Factory},
    object::Kind,
    status::Resources,
};
pub(crate) use history::History;
pub(crate) use journal::Journal;
pub(crate) use keys::Match;
use report::Phase;
pub(crate) use search::{KeyFilter, Matcher};

/// How many keys an overview names of each state, how many groups, and how many undecodable objects of an informer.
const SAMPLED: usize = 5;
/// The most bytes of a key, a cause or a message.
const MAX_TEXT: usize = 1024;

pub(crate) struct Inspector {
    pub(crate) informers: Factory,
    pub(crate) controllers: Vec<Arc<dyn Inspected>>,
    pub(crate) resources: Vec<Resources>,
    /// What the manager is doing, and what holds it up.
    pub(crate) phase: Box<dyn Fn() -> (Phase, Option<String>) + Send + Sync>,
}

/// A controller, with the type of its keys put away.
pub(crate) trait Inspected: Send + Sync {
    fn name(&self) -> &str;
    /// Each of its informers, with what it does with the objects: they are `"owned"` by it, for example.
    fn informers(&self) -> Vec<(Arc<dyn AnyInformer>, &'static str)>;
    /// Its counts, and up to `limit` keys of each state.
    fn overview(&self, limit: usize) -> report::Controller;
    fn search(&self, matcher: &mut Matcher, filter: KeyFilter) -> Vec<Match<'_>>;
    /// Its failing keys, by the name of each resource that they work for.
    fn failures(&self) -> HashMap<Arc<str>, Failures<'_>>;
    #[cfg(feature = "testenv")]
    fn activity(&self) -> Activity;
}

pub(crate) type Controllers = Arc<parking_lot::Mutex<Vec<Arc<dyn Inspected>>>>;

/// Reports on a key: with all of its reconciles if it is given `true`, and else with the outline of the last. It is put
/// off like this because few of the keys that a request finds are shown.
pub(crate) type Describe<'a> = Box<dyn Fn(bool) -> report::Key + 'a>;

/// The keys that are failing for one resource.
pub(crate) struct Failures<'a> {
    pub(crate) count: usize,
    pub(crate) first: Describe<'a>,
}

/// All that could still make a controller reconcile, other than a new event.
#[cfg(feature = "testenv")]
#[derive(Default)]
pub(crate) struct Activity {
    /// Whether a key is queued or being reconciled.
    pub(crate) is_busy: bool,
    /// Whether a cache has yet to show one of its writes.
    pub(crate) awaits_own_write: bool,
    /// Each key that waits for a retry, with the error of its last reconcile.
    pub(crate) failing: Vec<String>,
    /// When each delay and each backoff ends.
    pub(crate) timers: Vec<tokio::time::Instant>,
}

/// `KIND/NAMESPACE/NAME`, or `KIND/NAME` if the kind is cluster-scoped.
pub(crate) fn resource_name(kind: &Kind, key: &impl std::fmt::Display) -> Arc<str> {
    format!("{}/{key}", kind.kind()).into()
}

pub(crate) fn clip(text: &str) -> String {
    match text.len() {
        ..=MAX_TEXT => text.into(),
        _ => [&text[..text.floor_char_boundary(MAX_TEXT - "…".len())], "…"].concat(),
    }
}
