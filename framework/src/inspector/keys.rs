//! The keys of all controllers that fit a search, in one order.

use std::cmp::Reverse;

use tokio::time::Instant;

use super::{
    Describe, Inspector,
    report::{self, Time},
    search::{Fit, KeyFilter, Query},
};

/// A key that fits a search.
pub(crate) struct Match<'a> {
    pub(crate) name: String,
    pub(crate) fit: Fit,
    pub(crate) is_failing: bool,
    /// When its last reconcile began.
    pub(crate) reconciled: Option<Instant>,
    pub(crate) describe: Describe<'a>,
}

impl Inspector {
    pub(super) fn keys(&self, query: &Query<KeyFilter>) -> report::Keys {
        let (mut matcher, mut found) = (query.matcher(), Vec::new());
        for controller in &self.controllers {
            let keys = controller.search(&mut matcher, query.state);
            let is_only_one = keys.len() == 1 && !matcher.is_empty();
            found.extend(keys.into_iter().map(|key| (is_only_one || key.fit == Fit::Exact, key)));
        }
        if matcher.is_empty() && query.state == KeyFilter::All {
            found.sort_by_key(|(_, key)| Reverse(key.reconciled));
        } else {
            // No part of this order changes with a retry, so rows stay where they are and pages do not overlap.
            let rank = |key: &Match| (key.fit.min(Fit::Name), !key.is_failing, key.fit, key.name.len());
            found.sort_by(|(_, a), (_, b)| (rank(a), &a.name).cmp(&(rank(b), &b.name)));
        }
        let total = found.len();
        let keys = query.page(found).map(|(in_full, key)| (key.describe)(in_full)).collect();
        report::Keys { now: Time(Instant::now()), total, keys }
    }
}
