//! One run of the scenario, with at most one fault.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::{
    ClusterState, Explorer, Finding,
    cluster::Cluster,
    compare::differences,
    gate::{Gate, Transition},
    instance::{Instance, stopped},
    schedule::{Fault, Schedule},
    step::Step,
};
use crate::testenv::Error;

/// An operator is at rest when it is idle, and has no timer that ends this soon after the last write.
const HORIZON: Duration = Duration::from_secs(5);
/// The same while the cluster is not as expected, so that a slow retry is not taken for a bug.
const LONG_HORIZON: Duration = Duration::from_secs(30);
/// How long one step may take.
const PATIENCE: Duration = Duration::from_secs(90);
/// An operator that makes more writes than this in one step is taken to be in a loop.
const MAX_WRITES: usize = 500;
const POLL: Duration = Duration::from_millis(4);

pub(super) struct Run<'a> {
    explorer: &'a Explorer,
    cluster: &'a Arc<Cluster>,
    schedule: Option<&'a Schedule>,
    gate: Arc<Gate>,
    operator: Instance,
}

/// What a run that passed has seen.
pub(super) struct Played {
    pub(super) first_state: ClusterState,
    /// After each step that was compared, which without a fault is every step.
    pub(super) states: Vec<ClusterState>,
    /// The step and the name of each write.
    pub(super) writes: Vec<(usize, String)>,
    pub(super) watched: BTreeSet<String>,
    pub(super) has_struck: bool,
}

/// What a wait ends with, beside an idle operator.
#[derive(Clone, Copy)]
enum Goal<'a> {
    /// Nothing more, while the watches of this resource are held.
    IdleWithout(&'a str),
    /// This state.
    State(&'a ClusterState),
    /// No timer that ends soon, and this state if there is one.
    Rest(Option<&'a ClusterState>),
}

impl<'a> Run<'a> {
    async fn start(
        explorer: &'a Explorer,
        cluster: &'a Arc<Cluster>,
        schedule: Option<&'a Schedule>,
    ) -> Result<Self, Error> {
        explorer.outside.iter().for_each(|outside| (outside.reset)());
        let gate = Gate::new(cluster, !explorer.invariants.is_empty());
        let operator = Instance::start(&explorer.operator, cluster, &gate).await?;
        Ok(Self { explorer, cluster, schedule, gate, operator })
    }

    /// Makes the state from which every run starts.
    pub(super) async fn prepare(explorer: &'a Explorer, cluster: &'a Arc<Cluster>) -> Result<(), Error> {
        let mut run = Self::start(explorer, cluster, None).await?;
        run.take(&explorer.given).await?;
        run.wait_for(Goal::Rest(None)).await?;
        run.end().await
    }

    /// `expected` has the state after each step.
    pub(super) async fn play(
        explorer: &'a Explorer,
        cluster: &'a Arc<Cluster>,
        schedule: Option<&'a Schedule>,
        expected: Option<&[ClusterState]>,
    ) -> Result<Played, Error> {
        let mut run = Self::start(explorer, cluster, schedule).await?;
        let first_state = run.gate.close().await.state(cluster).await?;
        let first_state = run.wait_for(Goal::State(&first_state)).await?;
        let (mut states, mut step) = (Vec::new(), 0);
        while step < explorer.steps.len() {
            step = run.take_with_fault(step).await?;
            let goal = match expected.map(|states| &states[step]) {
                Some(state) if step + 1 < explorer.steps.len() => Goal::State(state),
                state => Goal::Rest(state),
            };
            let state = run.wait_for(goal).await?;
            let found = expected.map(|states| differences(&states[step], &state, &explorer.masks)).unwrap_or_default();
            if !found.is_empty() {
                let name = &explorer.steps[step].name;
                let problem = format!("After the step {name:?}, the cluster differs from that of an undisturbed run.");
                return Err(run.finding(problem, found).await);
            }
            states.push(state);
            step += 1;
        }
        // An operator that fails at everything would do equally little in every run.
        if let Some(failure) = run.operator.activity(None, None).await.unwrap_or_default().failing.first() {
            return Err(run.finding(format!("In the end a reconcile is still failing: {failure}"), Vec::new()).await);
        }
        run.end().await?;
        let log = run.gate.close().await;
        let writes =
            log.writes.iter().filter_map(|(step, write)| Some((step.checked_sub(1)?, write.clone()))).collect();
        Ok(Played { first_state, states, writes, watched: run.gate.watched(), has_struck: log.has_struck })
    }

    /// Takes a step, with the schedule's fault if that belongs to it. Returns the last step that was taken, which is the
    /// next one if a held watch has missed that too.
    async fn take_with_fault(&mut self, mut step: usize) -> Result<usize, Error> {
        let (steps, schedule) = (&self.explorer.steps, self.schedule.filter(|schedule| schedule.step == step));
        let of_write = schedule.filter(|schedule| !schedule.fault.is_of_watch());
        let mut log = self.gate.close().await;
        // The writes before the first step have the number 0.
        (log.step, log.armed) = (step + 1, of_write.map(|schedule| (schedule.target.clone(), schedule.fault)));
        drop(log);
        let Some(Schedule { fault, target, .. }) = schedule.filter(|schedule| schedule.fault.is_of_watch()) else {
            return self.take(&steps[step]).await.map(|()| step);
        };

        self.operator.interceptor.pause_watches(target);
        self.note(format!("the watch of {target} stops delivering")).await;
        self.take(&steps[step]).await?;
        let now = self.wait_for(Goal::IdleWithout(target)).await?;
        if steps.get(step + 1).is_some_and(|next| next.can_follow_at_once(&steps[..=step], &now)) {
            step += 1;
            self.take(&steps[step]).await?;
            self.wait_for(Goal::IdleWithout(target)).await?;
        }
        if *fault == Fault::Lag {
            self.note(format!("the watch of {target} catches up")).await;
            self.operator.interceptor.resume_watches();
        } else {
            self.note(format!("the watch of {target} expires, and the operator lists again")).await;
            self.operator.interceptor.expire_watches();
        }
        self.gate.close().await.has_struck = true;
        Ok(step)
    }

    async fn take(&self, step: &Step) -> Result<(), Error> {
        let mut log = self.gate.close().await;
        log.history.push(format!("step {:?}", step.name));
        self.cluster.take_step(step).await?;
        log.changed();
        Ok(())
    }

    async fn note(&self, line: String) {
        self.gate.close().await.history.push(line);
    }

    /// Returns the cluster when the goal is reached, or when the operator is at rest short of it.
    async fn wait_for(&mut self, goal: Goal<'_>) -> Result<ClusterState, Error> {
        let (deadline, earlier_writes) = (Instant::now() + PATIENCE, self.gate.close().await.writes.len());
        loop {
            // A look never ends if a reconciler blocks the operator's thread.
            let Ok(reached) = timeout(PATIENCE, self.look(goal)).await else {
                return Err(self.finding("The operator's thread is blocked.".into(), Vec::new()).await);
            };
            let reached = reached?;
            self.check_invariants().await?;
            if let Some(state) = reached {
                return Ok(state);
            }
            if Instant::now() > deadline || self.gate.close().await.writes.len() - earlier_writes > MAX_WRITES {
                return Err(self.finding("The operator does not come to rest.".into(), Vec::new()).await);
            }
            if self.operator.has_crashed() {
                self.operator.kill().await?;
                self.operator = Instance::start(&self.explorer.operator, self.cluster, &self.gate).await?;
                self.gate.close().await.changed();
            }
            sleep(POLL).await;
        }
    }

    async fn look(&mut self, goal: Goal<'_>) -> Result<Option<ClusterState>, Error> {
        let mut log = self.gate.close().await;
        if self.operator.has_crashed() {
            return Ok(None);
        }
        let held = if let Goal::IdleWithout(resource) = goal { Some(resource) } else { None };
        // Reading the cluster is slow, so that waits until the queues are empty.
        if self.operator.activity(None, held).await.is_some_and(|activity| activity.is_busy) {
            return Ok(None);
        }
        let state = log.state(self.cluster).await?;
        let Some(activity) = self.operator.activity(Some(state.clone()), held).await else {
            drop(log);
            return Err(self.operator.kill().await.err().unwrap_or_else(|| stopped("it has ended")));
        };
        if activity.is_busy {
            log.forget_state();
            return Ok(None);
        }
        // While a watch is held, the operator would make again each child that is collected.
        if held.is_some() {
            return Ok(Some(state));
        }
        if self.cluster.collect_garbage(&state).await? {
            log.history.push("the garbage collector deletes what has no owner or no namespace".into());
            log.changed();
            return Ok(None);
        }
        let is = |expected: &ClusterState| differences(expected, &state, &self.explorer.masks).is_empty();
        let horizon = match goal {
            Goal::State(expected) if is(expected) => return Ok(Some(state)),
            Goal::Rest(expected) if expected.is_none_or(is) => HORIZON,
            _ => LONG_HORIZON,
        };
        let has_timer = activity.timers.iter().any(|due| *due < log.last_change + horizon);
        Ok((!has_timer && !activity.awaits_own_write).then_some(state))
    }

    async fn check_invariants(&self) -> Result<(), Error> {
        let transitions = std::mem::take(&mut self.gate.close().await.transitions);
        for transition in transitions {
            let Transition { write, before, after } = transition?;
            if let Some((name, _)) = self.explorer.invariants.iter().find(|(_, holds)| !holds(&before, &after)) {
                return Err(self.finding(format!("`{write}` broke the invariant {name:?}."), Vec::new()).await);
            }
        }
        Ok(())
    }

    async fn finding(&self, problem: String, differences: Vec<String>) -> Error {
        let history = self.gate.close().await.history.clone();
        Error::Found(Box::new(Finding::new(self.schedule, history, problem, differences)))
    }

    /// Nothing of this run reaches the cluster afterwards.
    async fn end(&mut self) -> Result<(), Error> {
        self.operator.kill().await?;
        drop(self.gate.close().await);
        Ok(())
    }
}
