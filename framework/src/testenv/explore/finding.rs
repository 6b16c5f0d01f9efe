//! What went wrong in a run, in words that lead to the cause.

use std::{fmt, thread};

use super::schedule::{Schedule, VARIABLE};

/// An operator that never settles has a history too long to read.
const MAX_HISTORY: usize = 60;

/// A run of [`explore`](super::explore) in which the operator misbehaved. Its `Display` is the full report.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// The name of the schedule, or `None` if the run failed without any injected fault.
    pub schedule: Option<String>,
    /// A sentence that describes the injected fault.
    pub fault: String,
    /// Each step, and each write of the operator with its result, in order.
    pub history: Vec<String>,
    /// What went wrong: the cluster differs from the run without faults, an invariant is broken, the operator never
    /// becomes idle, or a reconcile is still failing at the end.
    pub problem: String,
    /// One line for each object or field that differs. The values in Secrets and ConfigMaps are left out.
    pub differences: Vec<String>,
    /// The shell command that runs this schedule alone.
    pub replay: String,
}

impl Finding {
    pub(super) fn new(
        schedule: Option<&Schedule>,
        history: Vec<String>,
        problem: String,
        differences: Vec<String>,
    ) -> Self {
        // The test harness names each thread after its test.
        let test = thread::current()
            .name()
            .filter(|name| *name != "main")
            .map(|name| format!(" -- --include-ignored --exact {name}"));
        let choice = schedule.map(|schedule| format!("{VARIABLE}='{}' ", schedule.name.replace('\'', r"'\''")));
        let none = || "No fault was injected.".to_owned();
        Self {
            schedule: schedule.map(|schedule| schedule.name.clone()),
            fault: schedule.map_or_else(none, Schedule::explain),
            history,
            problem,
            differences,
            replay: format!("{}cargo test{}", choice.unwrap_or_default(), test.unwrap_or_default()),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\n{}\n\nWhat happened:", self.problem, self.fault)?;
        self.history.iter().take(MAX_HISTORY).try_for_each(|line| writeln!(f, "  {line}"))?;
        if let Some(more @ 1..) = self.history.len().checked_sub(MAX_HISTORY) {
            writeln!(f, "  and {more} more")?;
        }
        if !self.differences.is_empty() {
            writeln!(f, "\nWhat differs:")?;
            self.differences.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
            if self.schedule.is_none() {
                writeln!(f, "If a field may differ from run to run, mask it.")?;
            }
        }
        write!(f, "\nTo replay it:\n  {}", self.replay)
    }
}
