//! Writes any object, with conflict retries, backoff and protection against write loops.
//!
//! For the children of an owner, [`Context::apply`](crate::controller::Context::apply) is simpler. Use this module for
//! other objects, or when you need to choose the request yourself.
//!
//! You write a *plan*: a function that takes the object's current state and returns the [`Write`] that it needs, or
//! `None` if it needs none. [`Context::converge`](crate::controller::Context::converge) calls the plan and sends the
//! write.
//!
//! ```
//! use std::sync::Arc;
//!
//! use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
//! use serde_json::json;
//! use trimtab::controller::{Context, Error};
//! use trimtab::{Object, ObjectKey, events::Reference, write::Write};
//!
//! async fn greet(ctx: &Context, namespace: &Namespace, cached: Option<Arc<ConfigMap>>) -> Result<(), Error> {
//!     let key = ObjectKey::namespaced(namespace.name(), "greeting");
//!     let data = json!({"text": format!("hello, {}", namespace.name())});
//!     let plan = |existing: Option<&ConfigMap>| {
//!         let write = match existing {
//!             None => Write::create(&json!({"metadata": {"name": key.name()}, "data": data})),
//!             Some(existing) => Write::patch(&json!({"data": existing.data}), &json!({"data": data}))?,
//!         };
//!         Some(write.for_resource(Reference::to(namespace)))
//!     };
//!     ctx.converge(ctx.api(), &key, &data).run(cached, plan).await?;
//!     Ok(())
//! }
//! ```
//!
//! | Case | What happens |
//! |---|---|
//! | The write succeeds. | It is logged with the names of the changed fields, and never with their values. |
//! | The object was changed, created or deleted since it was cached. | It is read from the API server, and the plan is called again, up to 5 times. |
//! | The write fails. | The same write is not sent again until its backoff ends, whatever events arrive. |
//! | A mutating webhook changes what was sent. | The plan asks for the change again when it sees the response. That counts as a failed write. |
//! | Another writer keeps undoing the write. | The [repair throttle](Contested) slows the writes. |
//!
//! In the last three cases the result is a [`Failure`], so that the resource is not reported as ready.

mod converge;
mod failure;
mod premise;
mod recent;
mod request;
mod throttle;

use prometheus::IntCounter;

use crate::events::{Event, Recorder, Reference};
use converge::FailedWrite;
pub use converge::{Converge, Converged};
pub use failure::{Failure, Fault};
pub use premise::Premise;
pub(crate) use recent::{Recent, time_until};
pub use request::Write;
pub(crate) use request::{HandOver, hash_of};
pub use throttle::Contested;
pub(crate) use throttle::RepairThrottle;

/// What one controller remembers of its recent writes, and where it reports them.
pub(crate) struct WriteSide {
    pub(crate) recorder: Recorder,
    pub(crate) throttle: RepairThrottle,
    failures: Recent<FailedWrite>,
    repairs: IntCounter,
}

impl WriteSide {
    pub(crate) fn new(recorder: Recorder, repairs: IntCounter) -> Self {
        Self { recorder, throttle: RepairThrottle::default(), failures: Recent::default(), repairs }
    }

    pub(crate) fn record_repair(&self, resource: Reference, related: Option<Reference>, what: &str) {
        self.repairs.inc();
        let event = Event::normal(resource, "Repaired", "Update", format!("Restored {what}"));
        self.recorder.record(related.into_iter().fold(event, Event::related));
    }
}
