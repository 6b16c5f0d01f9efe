//! Runs a scenario once for each fault that could strike it, and compares each run with an undisturbed one.
//!
//! `Explorer` holds what the user asked for. A `Run` plays the steps against an `Instance` of the operator, whose
//! writes all pass one `Gate`. The gate records them and injects the fault of a `Schedule`.

mod checkpoint;
mod cluster;
mod compare;
mod finding;
mod gate;
mod instance;
mod run;
mod schedule;
mod state;
mod step;

use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use futures_util::future::LocalBoxFuture;
use serde_json::Value;
use tokio::time::Instant;

use self::{
    checkpoint::Checkpoint,
    cluster::Cluster,
    compare::Mask,
    run::Run,
    schedule::{Choice, Schedule},
    step::{Action, Step},
};
pub use self::{finding::Finding, state::ClusterState};
use super::{Error, Settings, TestEnv};
use crate::manager::Operator;

type MakeOperator = Arc<dyn Fn() -> Operator + Send + Sync>;
type Invariant = Box<dyn Fn(&ClusterState, &ClusterState) -> bool>;

/// Tests that an operator reaches the same result when any single fault is injected.
///
/// `operator` builds the controllers. It is called again for every run, and for every restart after a crash. Add the
/// steps of a scenario, and await the result:
///
/// ```no_run
/// # use trimtab::prelude::*;
/// # fn controller() -> Built { unimplemented!() }
/// # async fn test() -> Result<(), trimtab::testenv::Error> {
/// let backup = |schedule| {
///     json!({"apiVersion": "example.com/v1", "kind": "Backup", "metadata": {"name": "db"}, "spec": {"at": schedule}})
/// };
/// trimtab::testenv::explore(|| [controller()])
///     .apply("create", [backup("@daily")])
///     .apply("edit", [backup("@hourly")])
///     .delete("delete", [backup("@hourly")])
///     .await?;
/// # Ok(()) }
/// ```
///
/// It starts its own control plane, and first runs the scenario without faults to record the operator's writes. It then
/// repeats the scenario with one fault in each run. A fault and its place in the scenario are called a *schedule*. The
/// faults are:
///
/// - The operator crashes just before or just after a write.
/// - A write takes effect, but its response is lost.
/// - A write is rejected once, with 403.
/// - A watch delivers its events late.
/// - A watch misses its events, and the operator has to list again.
///
/// After each step, the cluster must be the same as in the run without faults, apart from UIDs, timestamps and
/// generated names. At the end, the operator must stop writing, and no reconcile may still be failing.
///
/// By default, only a [sample](Explorer::sample) of the schedules is run. Set the environment variable
/// `TRIMTAB_EXPLORE` to `all` to run them all, or to a schedule's name to run only that one.
///
/// # Errors
/// Awaiting it returns [`Error::Found`] for the first run that fails these checks.
///
/// It returns another error if the scenario cannot be run: the control plane does not start, there are no steps, two
/// steps have the same name, or a step has a CRD or is rejected. It is also an error if no fault could be injected,
/// since the test would then prove nothing.
pub fn explore<O: Into<Operator>>(operator: impl Fn() -> O + Send + Sync + 'static) -> Explorer {
    Explorer {
        operator: Arc::new(move || operator().into()),
        given: Step { name: "given".into(), action: Action::Apply, objects: Vec::new() },
        steps: Vec::new(),
        masks: Mask::defaults(),
        invariants: Vec::new(),
        outside: None,
        skipped: Vec::new(),
        sample: 8,
    }
}

/// A scenario for [`explore`]. Await it to run it.
///
/// Each step has a unique name, and takes objects as JSON, each with its `apiVersion`, `kind` and name. The namespace
/// defaults to `default`. The next step begins when the operator is idle.
#[must_use = "nothing is explored until this is awaited"]
pub struct Explorer {
    operator: MakeOperator,
    given: Step,
    steps: Vec<Step>,
    masks: Vec<Mask>,
    invariants: Vec<(String, Invariant)>,
    outside: Option<Outside>,
    skipped: Vec<String>,
    sample: usize,
}

struct Outside {
    read: Arc<dyn Fn() -> Value + Send + Sync>,
    reset: Box<dyn Fn()>,
}

/// The summary of an exploration that found no bug.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explored {
    /// The number of schedules that the scenario has, whether or not they were run. [Skipped](Explorer::skip) ones are
    /// not counted.
    pub schedules: usize,
    /// The names of the schedules that were run, had their fault injected, and passed.
    pub passed: Vec<String>,
    /// The names of the schedules whose fault was not injected, because the operator did not make the write in that
    /// run. That happens to writes that depend on timing, such as a retry after a conflict.
    pub not_reached: Vec<String>,
    /// The total time, including the start of the control plane.
    pub elapsed: Duration,
}

impl Explorer {
    /// Adds objects that exist before the first step, such as namespaces. No fault is injected while they are created.
    pub fn given(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.given.objects.extend(objects);
        self
    }

    /// Adds a step that creates or updates objects by server-side apply. A field that an earlier step applied, and
    /// this one leaves out, is removed.
    pub fn apply(self, step: &str, objects: impl IntoIterator<Item = Value>) -> Self {
        self.step(step, Action::Apply, objects)
    }

    /// Adds a step that sends each object as a merge patch, as when someone edits one of the operator's children.
    pub fn patch(self, step: &str, objects: impl IntoIterator<Item = Value>) -> Self {
        self.step(step, Action::Patch, objects)
    }

    /// Adds a step that sends each object as a merge patch to its status subresource, as when a Job completes.
    pub fn patch_status(self, step: &str, objects: impl IntoIterator<Item = Value>) -> Self {
        self.step(step, Action::PatchStatus, objects)
    }

    /// Adds a step that deletes objects. The objects that they own are then garbage-collected, as in a full cluster.
    pub fn delete(self, step: &str, objects: impl IntoIterator<Item = Value>) -> Self {
        self.step(step, Action::Delete, objects)
    }

    fn step(mut self, name: &str, action: Action, objects: impl IntoIterator<Item = Value>) -> Self {
        self.steps.push(Step { name: name.into(), action, objects: objects.into_iter().collect() });
        self
    }

    /// Allows a field's value to differ between runs, as a random password does: `mask("Secret", "/data/password")`.
    /// The field must still be present in both runs or in neither.
    ///
    /// `field` is a JSON pointer, and also covers everything below it. `*` matches any kind, or any one key or list
    /// index in the pointer.
    pub fn mask(mut self, kind: &str, field: &str) -> Self {
        self.masks.push(Mask::new(kind, field));
        self
    }

    /// Adds a condition that must hold after every write of the operator, in every run.
    ///
    /// `holds` gets the cluster as it was just before the write and just after it. If it returns false, the exploration
    /// fails with a [`Finding`] that gives `name` and the write.
    pub fn invariant(mut self, name: &str, holds: impl Fn(&ClusterState, &ClusterState) -> bool + 'static) -> Self {
        self.invariants.push((name.into(), Box::new(holds)));
        self
    }

    /// Also compares state outside the cluster, such as that of a fake cloud API.
    ///
    /// `read` returns that state as JSON. `reset` is called before each run, and must restore the initial state. A
    /// second call of this method replaces the first.
    pub fn outside(self, read: impl Fn() -> Value + Send + Sync + 'static, reset: impl Fn() + 'static) -> Self {
        Self { outside: Some(Outside { read: Arc::new(read), reset: Box::new(reset) }), ..self }
    }

    /// Skips the schedules whose names begin with `prefix`. A name has the form `STEP: FAULT: TARGET`, as in
    /// `edit: crash after: patch configmaps shop/web`.
    ///
    /// Use it where a fault legitimately changes the result. For example, suppose that a backup is kept after its
    /// resource is deleted. If a watch misses both the creation and the deletion of the resource, that backup is never
    /// made.
    pub fn skip(mut self, prefix: &str) -> Self {
        self.skipped.push(prefix.into());
        self
    }

    /// Sets how many schedules are run, unless `TRIMTAB_EXPLORE` is set. Default: 8. Pass `usize::MAX` to run all.
    ///
    /// The sample is not random. It is spread evenly over the steps and the kinds of fault.
    pub fn sample(self, schedules: usize) -> Self {
        Self { sample: schedules, ..self }
    }

    async fn run(self) -> Result<Explored, Error> {
        let began = Instant::now();
        let objects = self.steps.iter().chain([&self.given]).flat_map(|step| &step.objects);
        if objects.map(|object| &object["kind"]).any(|kind| kind == "CustomResourceDefinition") {
            return Err(unusable(
                "a kind that comes later would not be compared: add its CRD with `Operator::crd`".into(),
            ));
        }
        let mut names = HashSet::new();
        if self.steps.is_empty() || !self.steps.iter().all(|step| names.insert(&step.name)) {
            return Err(unusable("a scenario needs at least one step, and a different name for each".into()));
        }
        let env = TestEnv::start_with(Settings { audit: false, ..Settings::default() }).await?;
        let cluster = Cluster::install(env, (self.operator)(), self.outside.as_ref()).await?;
        Run::prepare(&self, &cluster).await?;
        let checkpoint = Checkpoint::take(&cluster.env).await?;
        let play = async |schedule: Option<&Schedule>, expected: Option<&[ClusterState]>| {
            checkpoint.restore(&cluster.env).await?;
            Run::play(&self, &cluster, schedule, expected).await
        };

        let expected = play(None, None).await?.states;
        // A second run shows which differences are not a fault's doing. It also keeps the pace of all later runs.
        let undisturbed = play(None, Some(&expected)).await?;
        let mut schedules = schedule::all(&self.steps, &undisturbed);
        schedules.retain(|schedule| !self.skipped.iter().any(|prefix| schedule.name.starts_with(prefix)));
        let (mut passed, mut not_reached) = (Vec::new(), Vec::new());
        for schedule in Choice::from_environment(self.sample).among(&schedules).map_err(unusable)? {
            let has_struck = play(Some(schedule), Some(&expected)).await?.has_struck;
            if has_struck { &mut passed } else { &mut not_reached }.push(schedule.name.clone());
        }
        if passed.is_empty() {
            return Err(unusable(format!("no fault struck, so nothing was shown; tried {not_reached:?}")));
        }
        Ok(Explored { schedules: schedules.len(), passed, not_reached, elapsed: began.elapsed() })
    }
}

fn unusable(reason: String) -> Error {
    Error::request("explore the scenario")(reason)
}

impl IntoFuture for Explorer {
    type Output = Result<Explored, Error>;
    type IntoFuture = LocalBoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async {
            // The test harness shows this with `--nocapture`.
            self.run().await.inspect(|explored| println!("{explored}"))
        })
    }
}

impl fmt::Debug for Explorer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.steps.iter().map(|step| &step.name)).finish()
    }
}

impl fmt::Display for Explored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (passed, not_reached) = (self.passed.len(), self.not_reached.len());
        let Self { schedules, elapsed, .. } = self;
        write!(
            f,
            "{passed} of {schedules} schedules passed in {elapsed:.1?}, and {not_reached} did not reach their fault"
        )
    }
}
