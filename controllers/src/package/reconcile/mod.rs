//! One pass over a namespace: policies and routes, then the mesh, then pods, then each Package's status.

mod mesh;
pub(super) mod nodes;
mod restart;
mod write;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use jiff::Timestamp;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::events::v1::Event;
use tokio::time::Instant;
use trimtab::client::{self, Class};
use trimtab::controller::{Action, Context, Error, Reconciler};
use trimtab::status::Written;
use trimtab::store::Store;
use trimtab::write::{Failure, Fault};
use trimtab::{Metadata, Object, ObjectKey, Scope};

use self::mesh::HeldRestart;
use self::nodes::GatheredNodes;
use self::write::Halt;
use super::api::{PackageStatus, Phase};
use super::caches::Caches;
use super::plan::enrol::{self, NamespaceMeta};
use super::plan::pass::{self, FINALIZER, Job, Pass};
use super::spec::PackageView;
use super::status::{self, Trouble};
use crate::orphans::{OWNER_MISSING, Orphans};

const UPSTREAMS: &str = "ManagedByUDSCore";
/// Writes that failed one after another fall due one after another, and one pass should take many.
const GATHER: Duration = Duration::from_millis(100);

/// The key is a namespace, since its Packages share the mesh mode, the names of objects and the pods.
pub(crate) struct PackageReconciler {
    pub caches: Arc<Caches>,
    pub istiod: Store<EndpointSlice>,
    pub nodes: GatheredNodes,
    pub orphans: Orphans,
    pub memory: DashMap<String, Memory>,
}

/// What a namespace's last pass left for the next.
#[derive(Default)]
pub(crate) struct Memory {
    /// By UID.
    packages: HashMap<String, PackageMemory>,
    pub held_restart: Option<HeldRestart>,
}

#[derive(Default)]
struct PackageMemory {
    /// The fingerprints of its objects that have been right.
    was_right: HashSet<u64>,
    /// A contested object needs no write while it happens to be right, so no later pass would hear of it.
    contested: Option<ContestedObject>,
    told_of_upstream: bool,
}

struct ContestedObject {
    generation: i64,
    message: String,
    until: Instant,
}

impl Reconciler<String> for PackageReconciler {
    async fn reconcile(&self, name: String, ctx: Context<String>) -> Result<Action, Error> {
        let namespace = self.caches.stores.namespaces.get(&ObjectKey::cluster(&name)).map_err(Error::terminal)?;
        let memory = self.memory.remove(&name).map(|(_, memory)| memory).unwrap_or_default();
        let Some(namespace) = namespace.filter(|namespace| !namespace.is_deleting()) else {
            self.orphans.note(&name, false);
            // Nothing can be created there, and nothing needs restoring.
            for package in self.caches.packages_in(&name).into_iter().filter(|package| package.is_deleting()) {
                ctx.remove_finalizer(ctx.api(), &*package, FINALIZER).await?;
            }
            return Ok(Action::done());
        };
        let mut reconcile =
            NamespaceReconcile { reconciler: self, ctx: &ctx, memory, failure: None, error: None, again: None };
        reconcile.pass(namespace).await;

        let NamespaceReconcile { memory, failure, error, again, .. } = reconcile;
        if !memory.packages.is_empty() || memory.held_restart.is_some() {
            self.memory.insert(name.clone(), memory);
        }
        match (error, failure, again) {
            (Some(error), _, again) => {
                again.into_iter().for_each(|wait| ctx.enqueue_after(name.clone(), wait));
                Err(error)
            }
            (None, Some(failure), again) => Err(Error::msg(failure).retry_after(again.unwrap_or(GATHER))),
            (None, None, again) => Ok(again.map_or(Action::done(), Action::requeue_after)),
        }
    }
}

/// One Package's failure never keeps the others from their turn, so failures are gathered here.
pub(crate) struct NamespaceReconcile<'a> {
    pub reconciler: &'a PackageReconciler,
    pub ctx: &'a Context<String>,
    pub memory: Memory,
    /// The first failure that has its own time for a retry.
    failure: Option<String>,
    /// An error that is left to the controller's backoff.
    pub error: Option<Error>,
    again: Option<Duration>,
}

impl NamespaceReconcile<'_> {
    async fn pass(&mut self, mut namespace: Arc<NamespaceMeta>) {
        let PackageReconciler { caches, nodes, .. } = self.reconciler;
        let mut pass = pass::pass(caches, &namespace, || {
            let (addresses, wait) = nodes.addresses(|| caches.node_addresses());
            wait.into_iter().for_each(|wait| self.again_in(wait));
            addresses
        });
        if self.reconciler.orphans.note(namespace.name(), !pass.missing.is_empty()) {
            let names = pass.missing.join(", ");
            let note =
                format!("It stays in the mesh for Packages that do not exist, until they are created again: {names}");
            self.ctx.recorder().warning(&*namespace, OWNER_MISSING, "Reconcile", note);
        }
        self.memory.packages.retain(|uid, _| pass.jobs.iter().any(|(package, _)| package.uid() == uid));
        let (mut results, mut in_place) = (Vec::new(), HashSet::new());
        for (package, job) in &mut pass.jobs {
            let result = self.begin(package, job).await;
            let is_in_place = matches!(job, Job::Apply(work) if work.is_in_force() && FINALIZER.is_on(&**package));
            in_place.extend(is_in_place.then(|| package.uid().to_owned()));
            results.push(result);
        }

        let planned_for_sidecars = enrol::sidecars_may_be_running(&namespace);
        let enrolled = self.enrol(&mut namespace, &pass, &in_place).await;
        let holdups = match enrolled {
            Ok(Some(restart)) => self.restart_pods(&mut namespace, restart, &pass).await,
            Err(_) if enrol::read(&namespace).is_ok_and(|record| record.restart.is_some()) => {
                Some(vec!["pods are not restarted while the namespace cannot be written".to_owned()])
            }
            _ => Some(Vec::new()),
        };
        if let Err(halt) = &enrolled {
            self.note(halt);
        }
        // The last sidecar has gone, but the way to istiod is still open. No Package is ready until it is closed.
        let is_outdated = planned_for_sidecars && !enrol::sidecars_may_be_running(&namespace);
        for ((package, job), mut result) in pass.jobs.iter().zip(results) {
            if is_outdated && matches!(job, Job::Apply(_)) {
                result = result.and(Err(Halt::Unfinished));
            }
            if let Err(halt) = &result {
                self.note(halt);
            }
            let result = result.and(enrolled.clone().map(drop));
            if let Err(error) = self.finish(package, job, &pass, result, holdups.as_deref()).await {
                self.error.get_or_insert(error.into());
            }
        }
    }

    /// All that comes before the namespace is touched. `package` follows our writes to it.
    async fn begin(&mut self, package: &mut Arc<PackageView>, job: &mut Job) -> Result<(), Halt> {
        let work = match job {
            Job::Apply(work) => work,
            Job::Remove if FINALIZER.is_on(&**package) && !status::is_removing(package) => {
                return self.enter_phase(package, Phase::Removing, "restoring the namespace").await;
            }
            Job::Remove | Job::Leave(_) => return Ok(()),
        };
        let mut failures = Vec::new();
        if work.has_rules {
            match self.ctx.add_finalizer(self.ctx.api(), package.clone(), FINALIZER).await {
                Ok(stored) => *package = stored.ok_or(Halt::Unfinished)?,
                // Only the namespace needs the finalizer. The garbage collector takes the generated objects.
                Err(failure) => failures.push(failure),
            }
            // This stores the spec as the last valid one, before any object follows it.
            if work.invalid.is_none() && !status::has_seen(package) {
                self.enter_phase(package, Phase::Pending, "writing the objects").await?;
            }
        }
        let memory = self.memory.packages.entry(package.uid().into()).or_default();
        let result = write::apply(self.ctx, package, work, &memory.was_right, &mut failures).await;
        let owed: HashSet<_> = work.writes.iter().map(|write| write.fingerprint).collect();
        let has_been_right = |object: &u64| !owed.contains(object) || memory.was_right.contains(object);
        memory.was_right = work.fingerprints.iter().copied().filter(has_been_right).collect();
        if failures.is_empty() {
            return result;
        }
        if result.is_err() {
            self.again_in(Duration::ZERO);
        }
        Err(Halt::Failed(failures))
    }

    /// Stores a passing phase. The work matters more, so only a Package that has changed stops it.
    async fn enter_phase(&self, package: &mut Arc<PackageView>, phase: Phase, message: &str) -> Result<(), Halt> {
        match self.write_status(package, &status::in_phase(package, phase, message, Timestamp::now()), false).await {
            Ok(Written::Stored(stored)) => *package = stored,
            Ok(Written::Obsolete) => return Err(Halt::Unfinished),
            Ok(Written::Unchanged | Written::Deferred) | Err(_) => {}
        }
        Ok(())
    }

    /// Makes sure that a failure fails the reconcile, and that another pass follows at the right time.
    fn note(&mut self, halt: &Halt) {
        match halt {
            Halt::Unfinished => self.again_in(Duration::ZERO),
            Halt::Failed(failures) => failures.iter().for_each(|failure| self.note_write(failure)),
            Halt::Namespace(failure) => self.note_write(failure),
            Halt::NewerRecord(message) => self.fail(message, status::retry_delay(u32::MAX)),
        }
    }

    fn note_write(&mut self, failure: &Failure) {
        match failure.retry_in() {
            _ if failure.class() == Some(Class::NamespaceTerminating) => {}
            Some(wait) => self.fail(failure, wait.max(GATHER)),
            None => self.error = Some(failure.clone().into()),
        }
    }

    fn fail(&mut self, message: &impl ToString, retry_in: Duration) {
        self.failure.get_or_insert_with(|| message.to_string());
        self.again_in(retry_in);
    }

    fn again_in(&mut self, wait: Duration) {
        self.again = Some(self.again.map_or(wait, |earlier| earlier.min(wait)));
    }

    /// Writes the status, or removes the finalizer. `holdups` is `None` if it is unknown what holds up pod restarts.
    async fn finish(
        &mut self,
        package: &Arc<PackageView>,
        job: &Job,
        pass: &Pass,
        mut result: Result<(), Halt>,
        holdups: Option<&[String]>,
    ) -> Result<(), client::Error> {
        if let Job::Leave(finalizer) = job {
            return self.tell_of_upstream(package, finalizer).await;
        }
        if matches!((job, &result), (Job::Remove, Ok(()))) {
            let Err(failure) = self.ctx.remove_finalizer(self.ctx.api(), &**package, FINALIZER).await else {
                return Ok(());
            };
            self.note_write(&failure);
            result = Err(Halt::Failed(vec![failure]));
        }
        let trouble = match &result {
            Ok(()) => self.still_contested(package),
            Err(halt) => match self.trouble(package, halt) {
                None => return Ok(()),
                trouble => trouble,
            },
        };
        let now = Timestamp::now();
        let (status, needs_edit) = match (job, &trouble, holdups) {
            (Job::Apply(work), _, Some(holdups)) => {
                let status = status::status(package, work, pass.mode, trouble.as_ref(), holdups, now);
                let is_stuck = work.needs_edit && status.phase == Some(Phase::Degraded);
                (status, work.invalid.is_some() || is_stuck)
            }
            (Job::Remove, Some(trouble), _) => (status::removal_failed(package, trouble, now), false),
            _ => return Ok(()),
        };
        let written = self.write_status(package, &status, needs_edit).await?;
        let is_news = package.status.as_ref().is_none_or(|before| before.not_acted_on != status.not_acted_on);
        if matches!(written, Written::Stored(_)) && is_news && !status.not_acted_on.is_empty() {
            self.ctx.recorder().warning(&**package, "NotActedOn", "Reconcile", status::summary(&status.not_acted_on));
        }
        Ok(())
    }

    /// What the status should say about `halt`. With `None` the stored status stays.
    fn trouble(&mut self, package: &PackageView, halt: &Halt) -> Option<Trouble> {
        let (failures, subject) = match halt {
            Halt::Unfinished => return None,
            Halt::NewerRecord(message) => return Some(Trouble::new(message.clone())),
            Halt::Failed(failures) => (&failures[..], ""),
            Halt::Namespace(failure) => (std::slice::from_ref(failure), "the namespace's mesh labels: "),
        };
        let memory = self.memory.packages.entry(package.uid().into()).or_default();
        for failure in failures.iter().filter(|failure| matches!(failure.fault(), Fault::Contested)) {
            let (generation, until) = (package.generation(), Instant::now() + failure.retry_in().unwrap_or_default());
            if memory.contested.as_ref().is_none_or(|known| known.generation != generation || known.until < until) {
                memory.contested = Some(ContestedObject { generation, message: format!("{subject}{failure}"), until });
            }
        }
        Trouble::gravest(subject, failures)
    }

    fn still_contested(&mut self, package: &PackageView) -> Option<Trouble> {
        let contested = self.memory.packages.get(package.uid())?.contested.as_ref()?;
        let rest = contested.until.checked_duration_since(Instant::now());
        let (rest, message) =
            (rest.filter(|_| contested.generation == package.generation())?, contested.message.clone());
        self.fail(&message, rest);
        Some(Trouble::new(message))
    }

    async fn write_status(
        &self,
        package: &PackageView,
        status: &PackageStatus,
        needs_edit: bool,
    ) -> Result<Written<PackageView>, client::Error> {
        let update = self.ctx.status(self.ctx.api(), package, package.status.as_ref(), status);
        let update = update.health(status::health(status, needs_edit)).warn_as("ReconciliationFailed");
        update.urgent(status::is_awaited(package)).write().await
    }

    /// Such a Package's status is not ours, so only the event itself can tell a restarted operator that it was sent.
    async fn tell_of_upstream(&mut self, package: &PackageView, finalizer: &str) -> Result<(), client::Error> {
        let memory = self.memory.packages.entry(package.uid().into()).or_default();
        if !memory.told_of_upstream {
            let scope = Scope::namespace(package.namespace().unwrap_or_default());
            let scope = scope.fields(format!("regarding.uid={},reason={UPSTREAMS}", package.uid()));
            if self.ctx.api::<Metadata<Event>>().list(&scope).await?.is_empty() {
                let note =
                    format!("UDS Core still manages this Package; remove the finalizer {finalizer} to hand it over");
                self.ctx.recorder().warning(package, UPSTREAMS, "Reconcile", note);
            }
            memory.told_of_upstream = true;
        }
        Ok(())
    }
}
