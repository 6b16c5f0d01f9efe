//! Helpers for a status's list of conditions, like `meta.SetStatusCondition` in apimachinery.
//!
//! [`set`] changes `lastTransitionTime` only when a condition's status changes. A timestamp that moved in every
//! reconcile would cause a status write each time, and each write would cause another reconcile.
//!
//! ```
//! use jiff::Timestamp;
//! use trimtab::condition::{self, Wanted};
//!
//! let mut conditions = Vec::new();
//! let ready = Wanted::new("Ready", true, "InSync", "3 of 3 copies are in sync").generation(4);
//! assert!(condition::set(&mut conditions, ready.clone(), Timestamp::now()));
//! assert!(!condition::set(&mut conditions, ready, Timestamp::now()));
//! assert!(condition::is_true(&conditions, "Ready"));
//! ```

use jiff::Timestamp;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// The type of the condition that says whether everything matches the spec.
pub const READY: &str = "Ready";
/// The reason of [`READY`] while work is under way and nothing has gone wrong.
pub const PROGRESSING: &str = "Progressing";
/// The reason of [`READY`] for a spec that only an edit can fix.
pub const INVALID: &str = "Invalid";
/// The reason of [`READY`] while the user has paused the resource.
pub const PAUSED: &str = "Paused";

/// A condition without its `lastTransitionTime`, which [`set`] fills in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted {
    type_: String,
    status: Option<bool>,
    reason: String,
    message: String,
    generation: Option<i64>,
}

impl Wanted {
    /// Creates a condition. `status` is `true`, `false`, or `None` for `Unknown`.
    ///
    /// `reason` is one CamelCase word for programs to match on, and `message` is a sentence for people.
    pub fn new(
        type_: impl Into<String>,
        status: impl Into<Option<bool>>,
        reason: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        let (type_, status, reason, message) = (type_.into(), status.into(), reason.into(), message.into());
        Self { type_, status, reason, message, generation: None }
    }

    /// Sets the condition's `observedGeneration`: the generation of the object that it describes. By default it is
    /// unset.
    #[must_use]
    pub fn generation(self, generation: i64) -> Self {
        Self { generation: Some(generation), ..self }
    }

    pub(crate) fn like(condition: &Condition) -> Self {
        let status = condition.status.to_ascii_lowercase().parse::<bool>().ok();
        let wanted = Self::new(&condition.type_, status, &condition.reason, &condition.message);
        Self { generation: condition.observed_generation, ..wanted }
    }

    pub(crate) fn renamed(self, type_: &str, status: bool) -> Self {
        Self { type_: type_.into(), status: Some(status), ..self }
    }
}

/// Adds `wanted` to `conditions`, or replaces the condition of the same type. Returns whether the list changed.
///
/// `lastTransitionTime` is set to `now`, in whole seconds, if the condition is new or its status changes. If only the
/// reason, message or generation changes, the old time is kept.
pub fn set(conditions: &mut Vec<Condition>, wanted: Wanted, now: Timestamp) -> bool {
    let status = wanted.status.map_or("Unknown", |status| if status { "True" } else { "False" });
    let old = conditions.iter_mut().find(|condition| condition.type_ == wanted.type_);
    let last_transition_time = match &old {
        Some(old) if old.status == status => old.last_transition_time.clone(),
        // The server keeps whole seconds, and what we read back must equal what we wrote.
        _ => Time(Timestamp::from_second(now.as_second()).unwrap_or(now)),
    };
    let new = Condition {
        type_: wanted.type_,
        status: status.into(),
        reason: wanted.reason,
        message: wanted.message,
        observed_generation: wanted.generation,
        last_transition_time,
    };
    match old {
        Some(old) if *old == new => return false,
        Some(old) => *old = new,
        None => conditions.push(new),
    }
    true
}

/// Returns the condition of this type, or `None` if there is none.
pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Returns whether the condition of this type exists and has the status `True`.
///
/// It ignores `observedGeneration`, so the condition may describe an older spec.
/// [`readiness::by_conditions`](crate::readiness::by_conditions) checks that too.
pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    find(conditions, type_).is_some_and(|condition| condition.status == "True")
}

/// Removes the condition of this type. Returns whether there was one.
pub fn remove(conditions: &mut Vec<Condition>, type_: &str) -> bool {
    let before = conditions.len();
    conditions.retain(|condition| condition.type_ != type_);
    conditions.len() != before
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn ready(status: impl Into<Option<bool>>) -> Wanted {
        Wanted::new("Ready", status, "Reason", "message")
    }

    #[test]
    fn transition_time_moves_only_when_the_status_does() {
        let mut conditions = Vec::new();
        let steps = [
            (ready(true), true, "True", 0),
            (ready(true), false, "True", 0),
            (ready(true).generation(2), true, "True", 0),
            (Wanted::new("Ready", true, "Other", "news"), true, "True", 0),
            (ready(false), true, "False", 4),
            (ready(None), true, "Unknown", 5),
        ];
        for (now, (wanted, changed, status, since)) in (0..).zip(steps) {
            assert_eq!(set(&mut conditions, wanted, at(now)), changed);
            let [only] = &conditions[..] else { panic!("{conditions:?}") };
            assert_eq!((only.status.as_str(), only.last_transition_time.0), (status, at(since)));
            assert_eq!(is_true(&conditions, "Ready"), status == "True");
        }
    }

    #[test]
    fn condition_reads_back_from_json_as_it_was_set() {
        let mut conditions = Vec::new();
        set(&mut conditions, ready(true), Timestamp::from_millisecond(1500).unwrap());
        assert_eq!(conditions[0].last_transition_time.0, at(1));
        assert_eq!(serde_json::from_value::<Vec<Condition>>(serde_json::json!(conditions)).unwrap(), conditions);
    }

    #[test]
    fn other_conditions_are_left_alone() {
        let mut conditions = Vec::new();
        set(&mut conditions, Wanted::new("Theirs", true, "Reason", ""), at(0));
        let theirs = conditions.clone();
        set(&mut conditions, ready(false), at(1));
        assert!(remove(&mut conditions, "Ready") && !remove(&mut conditions, "Ready"));
        assert!(find(&conditions, "Ready").is_none() && !is_true(&conditions, "Ready"));
        assert_eq!(conditions, theirs);
    }
}
