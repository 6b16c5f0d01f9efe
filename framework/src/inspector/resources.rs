//! The operator's resources: the state that each one's status reports, beside the keys that are failing for it.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Deserialize;
use tokio::time::Instant;

use super::{
    Inspector, rejection,
    report::{self, ResourceState, Time},
    resource_name,
    search::{Fit, Query},
};
use crate::{
    condition::PROGRESSING,
    status::{Resource, State},
};

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum ResourceFilter {
    #[default]
    All,
    /// Anything but Ready, or with a key that is failing.
    Trouble,
    #[serde(untagged)]
    Only(ResourceState),
}

impl Inspector {
    pub(super) fn resources(&self, query: &Query<ResourceFilter>) -> report::Resources {
        let mut matcher = query.matcher();
        let (mut kinds, mut found) = (Vec::new(), Vec::new());
        let failures: HashMap<_, _> =
            self.controllers.iter().map(|controller| (controller.name(), controller.failures())).collect();
        for resources in &self.resources {
            let failures = failures.get(&*resources.controller);
            let mut counts = BTreeMap::new();
            resources.for_each(&mut |resource| {
                let (name, state) = (resource_name(&resources.kind, &resource.key), state_of(&resource));
                *counts.entry(state).or_default() += 1;
                let failures = failures.and_then(|failures| failures.get(&name));
                let is_wanted = match query.state {
                    ResourceFilter::All => true,
                    ResourceFilter::Trouble => state != ResourceState::Ready || failures.is_some(),
                    ResourceFilter::Only(wanted) => state == wanted,
                };
                // A search sees only what is shown, or it could be used to guess what is withheld.
                let details = resource.verdict.iter().flat_map(|verdict| [&verdict.reason, &verdict.message]);
                if is_wanted && let Some(fit) = matcher.test(&name, &[&name], details.map(|text| shown(text))) {
                    let is_well = state != ResourceState::NotReady && failures.is_none();
                    found.push(((fit.min(Fit::Name), is_well, state, name), resources, resource.verdict, failures));
                }
            });
            kinds.push(report::KindSummary { kind: resources.kind.kind().into(), counts });
        }

        found.sort_unstable_by(|(a, ..), (b, ..)| a.cmp(b));
        let total = found.len();
        let page = query.page(found).map(|((.., state, name), resources, verdict, failures)| report::Resource {
            name: name.to_string(),
            controller: resources.controller.clone(),
            state,
            reason: verdict.as_ref().map(|verdict| shown(&verdict.reason)),
            message: verdict.as_ref().map(|verdict| shown(&verdict.message)),
            since: verdict.and_then(|verdict| verdict.since),
            failing_keys: failures.map_or(0, |failures| failures.count),
            failing: failures.map(|failures| (failures.first)(false)),
        });
        report::Resources { now: Time(Instant::now()), kinds, total, resources: page.collect() }
    }
}

/// The metric's state, except that work under way is told from a failure.
fn state_of(resource: &Resource) -> ResourceState {
    let is_progressing = resource.verdict.as_ref().is_some_and(|verdict| verdict.reason == PROGRESSING);
    match resource.state {
        State::Ready => ResourceState::Ready,
        State::NotReady if is_progressing => ResourceState::Progressing,
        State::NotReady => ResourceState::NotReady,
        State::Pending => ResourceState::Pending,
        State::Paused => ResourceState::Paused,
        State::Deleting => ResourceState::Deleting,
    }
}

fn shown(text: &str) -> String {
    rejection::withhold(text, &[])
}
