//! `trimtab_resources`: how many resources of a kind are in each state.

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntGaugeVec, Opts, Registry};

use super::{Resources, State};

const LABELS: [(State, &str); 5] = [
    (State::Ready, "ready"),
    (State::NotReady, "not_ready"),
    (State::Pending, "pending"),
    (State::Paused, "paused"),
    (State::Deleting, "deleting"),
];

pub(crate) fn register(registry: &Registry, resources: Resources) -> prometheus::Result<()> {
    let options = Opts::new("trimtab_resources", "Resources by the state that their status reports.")
        .const_label("controller", &resources.controller)
        .const_label("kind", resources.kind.kind());
    let described = IntGaugeVec::new(options.clone(), &["state"])?;
    registry.register(Box::new(ResourceMetrics { options, described, resources }))
}

struct ResourceMetrics {
    options: Opts,
    described: IntGaugeVec,
    resources: Resources,
}

impl Collector for ResourceMetrics {
    fn desc(&self) -> Vec<&Desc> {
        self.described.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        // Gauges of its own, since scrapes can overlap.
        let Ok(gauges) = IntGaugeVec::new(self.options.clone(), &["state"]) else { return Vec::new() };
        let mut found = Vec::new();
        self.resources.for_each(&mut |resource| found.push(resource.state));
        for (state, label) in LABELS {
            gauges.with_label_values(&[label]).set(found.iter().filter(|found| **found == state).count() as i64);
        }
        gauges.collect()
    }
}
