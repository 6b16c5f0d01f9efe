//! The informers, and the controllers that they feed.

use tokio::time::Instant;

use super::{
    Inspector, SAMPLED, clip, rejection,
    report::{self, Time},
};
use crate::{client::Class, informer::AnyInformer};

impl Inspector {
    pub(super) fn pipeline(&self) -> report::Pipeline {
        // A controller's informers need not be the manager's.
        let uses: Vec<_> = self.controllers.iter().map(|controller| controller.informers()).collect();
        let mut informers = self.informers.all();
        informers.extend(uses.iter().flatten().map(|(informer, _)| informer.clone()));
        informers.sort_by_cached_key(|informer| {
            (informer.kind().kind().to_owned(), informer.scope().to_string(), informer.form(), informer.id())
        });
        informers.dedup_by_key(|informer| informer.id());

        let mut described: Vec<_> = informers.iter().map(|informer| describe(&**informer)).collect();
        let controllers = self.controllers.iter().zip(&uses).map(|(controller, uses)| {
            let mut overview = controller.overview(SAMPLED);
            for (position, informer) in informers.iter().enumerate() {
                let Some((_, role)) = uses.iter().find(|(used, _)| used.id() == informer.id()) else { continue };
                let role = if self.is_counted(controller.name(), &**informer) { "reconciled" } else { role };
                described[position].purposes.push(format!("{role} by {}", controller.name()));
                overview.informers.push(position);
            }
            overview
        });
        let controllers = controllers.collect();
        let (phase, reason) = (self.phase)();
        let reason = reason.as_deref().map(rejection::of_readers);
        report::Pipeline { now: Time(Instant::now()), phase, reason, controllers, informers: described }
    }

    fn is_counted(&self, controller: &str, informer: &dyn AnyInformer) -> bool {
        self.resources.iter().any(|counted| counted.controller == controller && counted.kind == *informer.kind())
    }
}

fn describe(informer: &dyn AnyInformer) -> report::Informer {
    let (stats, synced, failure) = (informer.stats(), informer.has_synced(), informer.last_error());
    let class = failure.as_ref().map(|failure| failure.error().class());
    let problem = match synced {
        true => failure.map(|failure| failure.to_string()).or_else(|| informer.why_stale()),
        false => Some(informer.why_not_synced()),
    };
    let undecodable = informer.undecodable(SAMPLED).into_iter();
    report::Informer {
        kind: informer.kind().kind().into(),
        resource: informer.kind().to_string(),
        scope: clip(&informer.scope().to_string()),
        form: informer.form(),
        purposes: Vec::new(),
        synced,
        served: informer.is_served(),
        stale: informer.is_stale(),
        unavailable: matches!(class, Some(Class::Unavailable | Class::OutcomeUnknown)),
        problem: problem.as_deref().map(rejection::of_readers),
        objects: stats.objects,
        events: stats.events,
        backlog: stats.handlers.iter().map(|handler| handler.backlog).sum(),
        relists: stats.relists,
        silence_seconds: stats.silence.as_secs_f64(),
        undecodable: stats.undecodable,
        undecodable_keys: undecodable
            .map(|object| report::Undecodable { key: clip(object.key().as_str()), reason: clip(object.reason()) })
            .collect(),
    }
}
