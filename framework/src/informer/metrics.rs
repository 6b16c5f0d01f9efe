//! The informers' metrics. They are read when scraped, so that events pay nothing for them.

use std::sync::Weak;

use prometheus::{
    GaugeVec, IntCounterVec, IntGaugeVec, Opts,
    core::{self, Desc},
    proto::MetricFamily,
};

use super::factory::Informers;

pub(super) struct Collector {
    informers: Weak<Informers>,
    described: Families,
}

struct Families {
    synced: IntGaugeVec,
    stale: IntGaugeVec,
    objects: IntGaugeVec,
    undecodable: IntGaugeVec,
    relists: IntCounterVec,
    decode_failures: IntCounterVec,
    silence: GaugeVec,
    backlog: IntGaugeVec,
    panics: IntCounterVec,
}

impl Families {
    fn new() -> prometheus::Result<Self> {
        let options = |name: &str, help: &str| Opts::new(format!("trimtab_informer_{name}"), help);
        let gauge = |name, help, labels| IntGaugeVec::new(options(name, help), labels);
        let counter = |name, help, labels| IntCounterVec::new(options(name, help), labels);
        let (informer, handler) = (&["resource", "scope", "type"][..], &["resource", "scope", "type", "handler"][..]);
        Ok(Self {
            synced: gauge("synced", "1 once the first list is complete.", informer)?,
            stale: gauge("stale", "1 while controllers that read the cache wait for it to catch up.", informer)?,
            objects: gauge("objects", "Objects in the cache.", informer)?,
            undecodable: gauge("undecodable_objects", "Cached objects that could not be decoded.", informer)?,
            relists: counter("relists_total", "Complete lists after the first.", informer)?,
            decode_failures: counter("decode_failures_total", "Times that an object could not be decoded.", informer)?,
            silence: GaugeVec::new(options("silence_seconds", "The time since the server was last heard."), informer)?,
            backlog: gauge("handler_backlog", "Events that a handler has yet to get.", handler)?,
            panics: counter("handler_panics_total", "Calls of a handler that panicked.", handler)?,
        })
    }

    fn all(&self) -> [&dyn core::Collector; 9] {
        let Self { synced, stale, objects, undecodable, relists, decode_failures, silence, backlog, panics } = self;
        [synced, stale, objects, undecodable, relists, decode_failures, silence, backlog, panics]
    }
}

impl Collector {
    pub(super) fn new(informers: Weak<Informers>) -> prometheus::Result<Self> {
        Ok(Self { informers, described: Families::new()? })
    }
}

impl core::Collector for Collector {
    fn desc(&self) -> Vec<&Desc> {
        self.described.all().into_iter().flat_map(core::Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let (Some(informers), Ok(families)) = (self.informers.upgrade(), Families::new()) else { return Vec::new() };
        let count = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        for made in informers.iter() {
            let (identity, stats) = (made.key(), made.informer.stats());
            let (resource, type_name) = (identity.kind.to_string(), short_name(identity.type_name));
            let labels = [resource.as_str(), &identity.scope, type_name];
            families.synced.with_label_values(&labels).set(made.informer.has_synced().into());
            let stale = families.stale.with_label_values(&labels);
            stale.set(stale.get().max(made.informer.is_stale().into()));
            families.objects.with_label_values(&labels).add(count(stats.objects));
            families.undecodable.with_label_values(&labels).add(count(stats.undecodable));
            families.relists.with_label_values(&labels).inc_by(stats.relists);
            families.decode_failures.with_label_values(&labels).inc_by(stats.decode_failures);
            let silence = families.silence.with_label_values(&labels);
            silence.set(silence.get().max(stats.silence.as_secs_f64()));
            for handler in stats.handlers {
                let labels = [&labels[..], &[&handler.name]].concat();
                families.backlog.with_label_values(&labels).add(count(handler.backlog));
                families.panics.with_label_values(&labels).inc_by(handler.panics);
            }
        }
        families.all().into_iter().flat_map(core::Collector::collect).collect()
    }
}

/// `Metadata` for `trimtab::Metadata<k8s_openapi::api::core::v1::Pod>`.
fn short_name(type_name: &str) -> &str {
    let path = type_name.split_once('<').map_or(type_name, |(path, _)| path);
    path.rsplit_once("::").map_or(path, |(_, name)| name)
}
