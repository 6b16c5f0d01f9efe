//! Reconciling by object: an adapter onto [`Reconciler`] that runs the finalizer and keeps the status.

mod outcome;
mod report;

use std::{marker::PhantomData, sync::Arc, time::Duration};

use kube_core::{CustomResourceExt, DynamicObject, object::HasStatus};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Action, Built, Context, Controller, Error, Reconciler, SetupError, predicate::Predicate};
use crate::{
    condition::{self, READY},
    finalizer::Finalizer,
    from_json,
    informer::Event,
    object::{Entry, ObjectKey, Typed, Undecodable},
    rbac::{self, Rules, Verb},
    status::{self, Resources, Status},
};
pub use outcome::Outcome;
use report::Report;

/// The time that is left to write the status after the user's code has timed out.
const REPORT_TIME: Duration = Duration::from_secs(60);
const RECONCILE_FAILED: &str = "ReconcileFailed";
const CLEANUP_FAILED: &str = "CleanupFailed";

/// A custom resource that has a status. You never implement this trait: every type from `#[derive(CustomResource)]`
/// with `status = "…"` has it.
pub trait WithStatus: Typed + CustomResourceExt + HasStatus<Status: Serialize + DeserializeOwned> {}

impl<K: Typed + CustomResourceExt + HasStatus<Status: Serialize + DeserializeOwned>> WithStatus for K {}

/// A reconciler for your own custom resource. Pass it to [`Controller::reconcile_object`].
///
/// The framework reads the object from the cache, manages its finalizer, and writes the result to its status. The
/// [module's documentation](crate::controller) has a complete program.
///
/// | `reconcile` ends with | The `Ready` condition | What happens next |
/// |---|---|---|
/// | An [`Outcome`] | Is set as the outcome says | Nothing until the next event, unless the outcome asks for a requeue |
/// | An error, a panic or the timeout | Is false, with the error as its message | A retry with backoff |
/// | [`Error::terminal`] | Is false, and `Stalled` is true | Nothing until the next event |
/// | A conflict, or a failed write that is not yet [reportable](crate::write::Failure::is_reportable) | Is unchanged, as is `observedGeneration` | A retry with backoff |
///
/// Everyone who may read the object can see an error's text in its status, so keep secrets out of errors.
///
/// A reconciler that creates something outside the cluster needs a finalizer:
///
/// ```
/// # use k8s_openapi::api::core::v1::Namespace as Bucket;
/// # async fn create_if_missing(_: &str) -> std::io::Result<()> { Ok(()) }
/// # async fn delete_if_present(_: &str) -> std::io::Result<()> { Ok(()) }
/// use trimtab::prelude::*;
///
/// struct Buckets;
///
/// impl ObjectReconciler<Bucket> for Buckets {
///     const FINALIZER: Option<Finalizer> = Some(Finalizer::new("example.com/bucket"));
///
///     async fn reconcile(&self, bucket: &Bucket, _: &Context) -> Result<Outcome, Error> {
///         create_if_missing(bucket.name()).await?;
///         Ok(Outcome::ready())
///     }
///
///     async fn cleanup(&self, bucket: &Bucket, _: &Context) -> Result<Action, Error> {
///         delete_if_present(bucket.name()).await?;
///         Ok(Action::done())
///     }
/// }
/// ```
pub trait ObjectReconciler<K>: Send + Sync + 'static {
    /// The finalizer that keeps a deleted object until [`cleanup`](Self::cleanup) has succeeded. It is added to the
    /// object before the first call of `reconcile`.
    ///
    /// With `None`, `cleanup` is never called. Use `None` if you only create children, because the garbage collector
    /// deletes those. If you change from `Some` to `None`, existing objects keep the old finalizer, and you must remove
    /// it yourself.
    const FINALIZER: Option<Finalizer>;

    /// Brings the cluster, or an external system, to the state that `object` asks for.
    ///
    /// It is called at startup, when the object's spec, labels or annotations change, and when another of the
    /// controller's sources queues it. It is not called for an object that is being deleted. Nor is it called for one
    /// that cannot be decoded as a `K`: that object gets the decoding error in its status, with the reason `Invalid`.
    fn reconcile(&self, object: &K, ctx: &Context) -> impl Future<Output = Result<Outcome, Error>> + Send;

    /// Removes what `reconcile` created outside the cluster. It is called while the object is being deleted and still
    /// has [`FINALIZER`](Self::FINALIZER). The default does nothing.
    ///
    /// It may be called more than once, and for an object that was never reconciled successfully. So treat "not found"
    /// as success.
    ///
    /// - [`Action::done`] removes the finalizer, which lets the deletion finish.
    /// - [`Action::requeue_after`] keeps the finalizer and calls `cleanup` again later. Use it for a slow removal.
    /// - An error keeps the finalizer, and appears in the status, by default with the reason `CleanupFailed`.
    fn cleanup(&self, _object: &K, _ctx: &Context) -> impl Future<Output = Result<Action, Error>> + Send {
        async { Ok(Action::done()) }
    }
}

impl Controller {
    /// Finishes the controller with an [`ObjectReconciler`], which is given each object of the kind that was passed to
    /// [`Controller::new`].
    ///
    /// The framework writes `observedGeneration` and the conditions `Ready`, `Reconciling` and `Stalled`, and those
    /// writes cause no further reconcile. It also adds the permissions for the status and the finalizer, counts the
    /// objects in the metric `trimtab_resources`, and gives the kind's CRD to the
    /// [`Operator`](crate::manager::Operator).
    ///
    /// The kind's status must be a [`Status`], or include one with `#[serde(flatten)]`, and must have no required
    /// field. Otherwise the manager fails with [`SetupError::Status`]. For a kind whose status another controller
    /// writes, such as a Deployment, use [`reconcile`](Self::reconcile).
    pub fn reconcile_object<K: WithStatus, R: ObjectReconciler<K>>(mut self, reconciler: R) -> Built {
        let (name, kind, crd) = (self.name.clone(), K::api_kind(), K::crd());
        if let Some(problem) = report::schema_problem(&crd) {
            self.mistake = Some(SetupError::Status { kind: kind.clone(), problem });
        }
        if let Some(scope) = self.filter_primary(Predicate::new(is_more_than_our_own_write::<K>)) {
            let verbs = if R::FINALIZER.is_some() { rbac::FINALIZER } else { &[] };
            let rules = Rules::new().allow::<K>(verbs).allow_subresource::<K>("status", &[Verb::Patch]);
            self = self.allow(rules.narrowed(&kind, &scope));
        }
        self.overtime = REPORT_TIME;
        self.resources = Some(Box::new(move |primary| {
            let ready = |object: &K| condition::find(&common_status(object).conditions, READY).cloned();
            Some(Resources::new(&name, &kind, primary.store::<K>()?, ready))
        }));
        let built = self.reconcile(Adapter { reconciler, object: PhantomData });
        Built { crd: Some(status::with_unobserved_default(crd)), ..built }
    }
}

/// Drops the updates that only set a status or add a finalizer.
fn is_more_than_our_own_write<K: WithStatus>(event: &Event<K>) -> bool {
    let Event::Updated { old: Entry::Object(old), new: Entry::Object(new) } = event else { return true };
    let (old, new): (&K, &K) = (old, new);
    let [before, after] = [old, new].map(|object| object.metadata().finalizers.as_deref().unwrap_or_default());
    let is_observed = |object: &K| {
        let Status { observed_generation, conditions } = common_status(object);
        observed_generation == object.generation() && condition::find(&conditions, READY).is_some()
    };
    event.is_resync()
        || (old.generation(), old.is_deleting()) != (new.generation(), new.is_deleting())
        || (old.labels(), old.annotations()) != (new.labels(), new.annotations())
        || before.iter().any(|finalizer| !after.contains(finalizer))
        || (!is_observed(new) && is_observed(old))
}

fn common_status<K: WithStatus>(object: &K) -> Status {
    serde_json::from_value(json!(object.status())).unwrap_or_default()
}

struct Adapter<K, R> {
    reconciler: R,
    object: PhantomData<fn(K)>,
}

impl<K: WithStatus, R: ObjectReconciler<K>> Reconciler for Adapter<K, R> {
    async fn reconcile(&self, key: ObjectKey, ctx: Context) -> Result<Action, Error> {
        match ctx.store::<K>()?.get(&key) {
            Ok(None) => Box::pin(ctx.unmark_all()).await.map(|()| Action::done()),
            Ok(Some(object)) if K::is_deleting(&object) => Box::pin(self.finalize(&object, &ctx)).await,
            Ok(Some(object)) => Box::pin(self.converge(object, &ctx)).await,
            Err(undecodable) => Box::pin(report_undecodable::<K>(undecodable, &ctx)).await,
        }
    }
}

impl<K: WithStatus, R: ObjectReconciler<K>> Adapter<K, R> {
    async fn converge(&self, mut object: Arc<K>, ctx: &Context) -> Result<Action, Error> {
        if let Some(finalizer) = R::FINALIZER {
            object = match Box::pin(ctx.add_finalizer(ctx.api(), Arc::clone(&object), finalizer)).await {
                Ok(Some(object)) => object,
                Ok(None) => return Ok(Action::done()),
                Err(failure) => return report(&*object, ctx).end(Err(failure.into()), RECONCILE_FAILED).await,
            };
        }
        let outcome = ctx.guarded(async { Box::pin(self.reconciler.reconcile(&object, ctx)).await }).await;
        let outcome = outcome.and_then(|mut outcome| {
            // Through the status's type, so that they compare equal to what is read back.
            outcome.fields = outcome.fields.map(from_json::<K::Status>).transpose()?.map(|fields| json!(fields));
            Ok(outcome)
        });
        report(&*object, ctx).end(outcome, RECONCILE_FAILED).await
    }

    async fn finalize(&self, object: &K, ctx: &Context) -> Result<Action, Error> {
        let Some(finalizer) = R::FINALIZER.filter(|finalizer| finalizer.is_on(object)) else {
            return ctx.unmark_all().await.map(|()| Action::done());
        };
        let cleanup = async {
            ctx.unmark_all().await?;
            let next = ctx.guarded(async { Box::pin(self.reconciler.cleanup(object, ctx)).await }).await?;
            if next.after.is_none() {
                ctx.remove_finalizer(ctx.api::<K>(), object, finalizer).await?;
            }
            Ok(next.after)
        };
        let Some(unfinished) = cleanup.await.transpose() else { return Ok(Action::done()) };
        let outcome = unfinished.map(|delay| Outcome::progressing("the cleanup is under way").requeue_after(delay));
        report(object, ctx).end(outcome, CLEANUP_FAILED).await
    }
}

fn report<'a, K: WithStatus>(object: &'a K, ctx: &'a Context) -> Report<'a, K> {
    Report { ctx, api: ctx.api(), object, stored: json!(object.status()) }
}

/// The cache has only the metadata, so the status comes from the server.
async fn report_undecodable<K: Typed>(undecodable: Undecodable, ctx: &Context) -> Result<Action, Error> {
    let api = ctx.api_of::<DynamicObject>(K::api_kind());
    let is_same = |live: &DynamicObject| live.metadata.generation == undecodable.metadata().generation;
    let Some(object) = api.get(&undecodable.key()).await?.filter(is_same) else { return Ok(Action::done()) };
    let report = Report { ctx, api, object: &object, stored: object.data["status"].clone() };
    report.end(Err(Error::terminal(undecodable)), RECONCILE_FAILED).await
}
