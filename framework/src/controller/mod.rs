//! Controllers: they turn watch events into keys in a work queue, and call your reconciler for each key.
//!
//! A reconciler is not told what changed. It reads the current state from the caches, and makes the cluster match the
//! spec. So ten changes may cause a single reconcile, and a reconcile that fails is made up for by the next one.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use trimtab::prelude::*;
//!
//! #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema, kube_derive::CustomResource)]
//! #[kube(group = "example.com", version = "v1", kind = "Greeting", namespaced, status = "Status")]
//! #[kube(crates(kube_core = "::kube_core"))]
//! struct GreetingSpec {
//!     text: String,
//! }
//!
//! struct Greeter;
//!
//! impl ObjectReconciler<Greeting> for Greeter {
//!     const FINALIZER: Option<Finalizer> = None;
//!
//!     async fn reconcile(&self, greeting: &Greeting, ctx: &Context) -> Result<Outcome, Error> {
//!         let child: ConfigMap = from_json(json!({"data": {"text": greeting.spec.text}}))?;
//!         ctx.apply(greeting, child).await?;
//!         Ok(Outcome::ready())
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> ExitCode {
//!     let greeter = Controller::new("greeter", Watch::<Greeting>::new())
//!         .owns(Watch::<ConfigMap>::new())
//!         .reconcile_object(Greeter);
//!     manager::main("greeter", [greeter]).await
//! }
//! ```
//!
//! A [`Controller`] declares each kind that it uses once. The declarations decide which caches it has, what its
//! [`Context`] can read and write, and which RBAC permissions it needs.
//!
//! There are two kinds of reconciler. An [`ObjectReconciler`] is given a custom resource, and the framework manages
//! that resource's finalizer and status. A [`Reconciler`] is given only a key, which can be of any type, and does the
//! rest itself.

mod builder;
mod built;
mod cause;
mod children;
mod context;
mod declared;
mod expectation;
mod inspect;
mod marks;
mod memory;
mod metrics;
mod object;
mod outcome;
mod parking;
pub mod predicate;
mod reads;
mod source;
mod subscription;
#[cfg(test)]
mod tests;
mod workers;
mod write_log;

use std::{fmt::Display, hash::Hash};

use crate::object::ObjectKey;
pub use builder::Controller;
pub use built::{Built, SetupError};
pub use cause::{Cause, Change};
pub use children::{Children, NameTaken, checksum};
pub use context::Context;
pub use marks::Marks;
pub(crate) use metrics::Metrics;
pub use object::{ObjectReconciler, Outcome, WithStatus};
pub use outcome::{Action, Error};
pub use source::{Enqueue, Source};
pub(crate) use subscription::Subscription;
pub(crate) use workers::{Environment, Prepared, Signals};

/// The priority of keys that are queued by an informer's initial list or by a resync.
///
/// Keys that are queued by a real change have priority 0, so a user's edit does not wait behind thousands of unchanged
/// objects after a restart.
pub const LOW_PRIORITY: i32 = -100;

/// What a controller's work queue holds. This is usually an [`ObjectKey`], the namespace and name of an object.
///
/// It is implemented for every type that has the required traits. For another key type, start from
/// [`Controller::named`]. A key's `Display` text appears in the logs and the inspector.
pub trait Key: Hash + Eq + Clone + Display + Send + Sync + 'static {}

impl<T: Hash + Eq + Clone + Display + Send + Sync + 'static> Key for T {}

/// A reconciler that is given a key, like controller-runtime's `Reconciler`.
///
/// Implement it with an `async fn`, or use a closure, and pass it to [`Controller::reconcile`]. For your own custom
/// resource, an [`ObjectReconciler`] is less work.
///
/// ```
/// use k8s_openapi::api::apps::v1::Deployment;
/// use trimtab::prelude::*;
///
/// async fn audit(key: ObjectKey, ctx: Context) -> Result<Action, Error> {
///     let Some(deployment) = ctx.get::<Deployment>(&key)? else {
///         return Ok(Action::done()); // It has been deleted.
///     };
///     if deployment.label("team").is_none() {
///         ctx.recorder().warning(&*deployment, "NoTeam", "Audit", "The label team is missing");
///     }
///     Ok(Action::done())
/// }
///
/// fn controller() -> Built {
///     Controller::new("audit", Watch::<Deployment>::new()).reconcile(audit)
/// }
/// ```
pub trait Reconciler<Q = ObjectKey>: Send + Sync + 'static {
    /// Brings whatever `key` names to its desired state. The object may have been deleted, so handle a cache miss.
    ///
    /// One key is never reconciled by two workers at once. What happens next depends on the result:
    ///
    /// | Result | The key is reconciled again |
    /// |---|---|
    /// | [`Action::done`] | On the next event |
    /// | [`Action::requeue_after`] | After the delay, or on an earlier event |
    /// | An [`Error`], a panic or the [timeout](Controller::timeout) | After a [backoff](Controller::backoff), or on an earlier event |
    /// | [`Error::terminal`] | On the next event |
    ///
    /// The future is dropped at an `await` if it times out, if this replica cannot renew its Lease, or if the manager's
    /// grace period ends. So every step must be safe to repeat.
    fn reconcile(&self, key: Q, ctx: Context<Q>) -> impl Future<Output = Result<Action, Error>> + Send;
}

impl<Q, F, R> Reconciler<Q> for F
where
    F: Fn(Q, Context<Q>) -> R + Send + Sync + 'static,
    R: Future<Output = Result<Action, Error>> + Send,
{
    fn reconcile(&self, key: Q, ctx: Context<Q>) -> impl Future<Output = Result<Action, Error>> + Send {
        self(key, ctx)
    }
}
