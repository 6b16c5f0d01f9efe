//! The brake that syncs and configs share. It keeps one edit of a spec from doing wide damage. No I/O and no clock.
//!
//! Each generation is judged once. Until it is *accepted*, the resource removes nothing on account of its spec. From
//! then on it follows the cluster at once, so a target that is relabelled loses its copy or its items.

use std::borrow::Cow;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ring::digest::{SHA256, digest};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use trimtab::condition::{self, READY};
use trimtab::validation::{FieldError, decode};
use trimtab::{Kind, Object, ObjectKey};

/// The annotation whose value is the one generation that may pass the brake.
pub(crate) const APPROVE: &str = "trimtab.dev/approve-generation";
pub(crate) const REMOVAL_HELD: &str = "RemovalHeld";
pub(crate) const TOO_MANY_MATCHES: &str = "TooManyMatches";

/// What happens to a copy, label, annotation or taint that is no longer wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum DeletionPolicy {
    /// A copy is deleted. A label, annotation or taint gets its earlier value back.
    #[default]
    Delete,
    /// It stays as it is, and is no longer managed.
    Retain,
}

impl DeletionPolicy {
    /// Reads it from a spec that may be invalid, since such a resource can still be deleted. A policy that cannot be
    /// read deletes nothing.
    pub(crate) fn of(spec: Result<&str, &FieldError>) -> Self {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            deletion_policy: Option<DeletionPolicy>,
        }
        let spec = spec.ok().and_then(|json| decode::<Spec>("spec", json).ok());
        spec.map_or(Self::Retain, |spec| spec.deletion_policy.unwrap_or_default())
    }
}

/// A count, or a percentage such as `"10%"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "IntOrString", into = "IntOrString")]
pub enum Limit {
    /// At most this many.
    Count(u32),
    /// At most this many in a hundred.
    Percent(u8),
}

impl Limit {
    fn is_exceeded_by(self, count: usize, total: usize) -> bool {
        match self {
            Self::Count(most) => count > most as usize,
            Self::Percent(most) => count * 100 > total * usize::from(most),
        }
    }

    fn text(self) -> String {
        match self {
            Self::Count(count) => count.to_string(),
            Self::Percent(percent) => format!("{percent}%"),
        }
    }
}

impl TryFrom<IntOrString> for Limit {
    type Error = &'static str;

    fn try_from(written: IntOrString) -> Result<Self, Self::Error> {
        let limit = match written {
            IntOrString::Int(count) => count.try_into().ok().map(Self::Count),
            IntOrString::String(text) => {
                let percent = text.strip_suffix('%').and_then(|number| number.parse().ok());
                percent.filter(|percent| *percent <= 100).map(Self::Percent)
            }
        };
        limit.ok_or("must be a count such as 5, or a percentage from 0% to 100%")
    }
}

impl From<Limit> for IntOrString {
    fn from(limit: Limit) -> Self {
        match limit {
            Limit::Count(count) => Self::Int(count.try_into().unwrap_or(i32::MAX)),
            Limit::Percent(_) => Self::String(limit.text()),
        }
    }
}

impl JsonSchema for Limit {
    fn schema_name() -> Cow<'static, str> {
        "Limit".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "minimum": 0, "pattern": "^(100|[1-9]?[0-9])%$"})
    }
}

/// `spec.maxRemovals` and `spec.maxMatched`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    pub removals: Option<Limit>,
    pub matched: Option<Limit>,
}

/// Stands for a spec in `status.acceptedSpec`. The API server gives the same spec as the same JSON.
pub(crate) fn fingerprint(spec: Result<&str, &FieldError>) -> Arc<str> {
    let hash = digest(&SHA256, spec.unwrap_or_default().as_bytes());
    hex::encode(&hash.as_ref()[..8]).into()
}

/// What the present spec would do, counted in copies or in targets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Impact {
    pub matches_something: bool,
    /// Whether it has a selector that matches nothing, although another part of the spec may match.
    pub has_unmatched_selector: bool,
    /// Whether it matches more than it may take on, so that nothing would replace what it removes.
    pub matches_too_much: bool,
    /// What the resource holds.
    pub holdings: usize,
    /// What it would remove of that.
    pub removals: usize,
}

/// How one generation of a resource stands with the brake.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Brake {
    generation: i64,
    is_approved: bool,
    /// The [`fingerprint`] of the present spec, and that of the last one that was accepted. To go back to that one is
    /// to revert an edit, which is never held.
    spec: Arc<str>,
    accepted_spec: Option<Arc<str>>,
    /// Whether the status has reported a hold. From then on, something that happens to match does not end it.
    is_reported: bool,
    /// What the resource held when the generation was first judged. New targets must not dilute a percentage.
    first_holdings: Option<usize>,
}

impl Brake {
    /// What the resource's annotation and its status say. They are what outlasts a restart.
    pub(crate) fn of(
        resource: &impl Object,
        spec: &Arc<str>,
        accepted: Option<&str>,
        conditions: &[Condition],
    ) -> Self {
        let generation = resource.generation();
        let ready = condition::find(conditions, READY).filter(|ready| ready.observed_generation == Some(generation));
        let reason = ready.map(|ready| ready.reason.as_str());
        // Release 0.1 has no `acceptedSpec`. With these reasons, its spec matched something.
        let is_released = reason.is_some_and(|reason| ["InSync", "Conflict", "Contested"].contains(&reason));
        Self {
            generation,
            is_approved: resource.annotation(APPROVE).and_then(|text| text.trim().parse().ok()) == Some(generation),
            spec: spec.clone(),
            accepted_spec: accepted.map(Arc::from).or_else(|| is_released.then(|| spec.clone())),
            is_reported: reason == Some(REMOVAL_HELD),
            first_holdings: None,
        }
    }

    /// Carries on from an earlier state of the same resource, which knows more than the status does.
    pub(crate) fn after(self, earlier: &Self) -> Self {
        let first_holdings = earlier.first_holdings.filter(|_| earlier.spec == self.spec);
        Self { accepted_spec: earlier.accepted_spec.clone(), first_holdings, ..self }
    }

    /// For the status.
    pub(crate) fn accepted_spec(&self) -> Option<String> {
        self.is_approved.then_some(&*self.spec).or(self.accepted_spec.as_deref()).map(String::from)
    }

    pub(crate) fn is_approved(&self) -> bool {
        self.is_approved
    }

    /// Whether the resource may remove what its spec no longer wants.
    pub(crate) fn allows_removals(&self) -> bool {
        self.is_approved || self.accepted_spec.as_ref() == Some(&self.spec)
    }

    /// Whether a verdict depends on counts, and not only on whether something matches.
    pub(crate) fn counts_removals(&self, limits: Limits) -> bool {
        !self.allows_removals() && (limits.removals.is_some() || limits.matched.is_some() || self.is_reported)
    }

    /// Accepts the generation, or says why its removals are held. One that neither matches nor holds anything stays
    /// undecided, since what it holds may just not have reached the cache.
    pub(crate) fn judge(&mut self, limits: Limits, impact: Impact) -> Option<Hold> {
        let Impact { matches_something, has_unmatched_selector, matches_too_much, holdings, removals } = impact;
        let holdings = *self.first_holdings.get_or_insert(holdings);
        let exceeded = limits.removals.filter(|limit| limit.is_exceeded_by(removals, holdings.max(removals)));
        // `judge_matches` reports that, and its approval covers the removals too.
        if matches_too_much && !self.is_approved {
            return None;
        }
        let is_suspect = !matches_something || has_unmatched_selector || exceeded.is_some() || self.is_reported;
        let is_held = !self.allows_removals() && removals > 0 && is_suspect;
        if self.is_approved || (matches_something && !is_held) {
            self.accepted_spec = Some(self.spec.clone());
        }
        is_held.then_some(match matches_something && has_unmatched_selector {
            true => Hold::UnmatchedSelector { count: removals },
            false => Hold::Removals { count: removals, limit: exceeded.filter(|_| matches_something) },
        })
    }

    /// Says so if `matched` of all `total` Nodes or Namespaces are more than the resource may take on.
    pub(crate) fn judge_matches(&self, limits: Limits, matched: usize, total: usize) -> Option<Hold> {
        let exceeded = limits.matched.filter(|limit| !self.is_approved && limit.is_exceeded_by(matched, total));
        exceeded.map(|limit| Hold::Matches { count: matched, limit })
    }

    /// The message for the status of `resource`, which is of `kind`. `things` says what a removal is of.
    pub(crate) fn explain(&self, hold: Hold, things: &str, kind: &Kind, resource: &ObjectKey) -> String {
        let what = match hold {
            Hold::Removals { count, limit: None } => {
                format!(
                    "the spec matched nothing after its last edit, so the removal of {things} is held: {count} in all"
                )
            }
            Hold::Removals { count, limit: Some(limit) } => {
                format!("the removal of {things} is held: {count} in all, and maxRemovals is {}", limit.text())
            }
            Hold::UnmatchedSelector { count } => format!(
                "namespaceSelector or namespacePatterns matched nothing after the last edit, so the removal of {things} \
                 is held: {count} in all"
            ),
            Hold::Matches { count, limit } => {
                format!("no new target is changed: {count} match, and maxMatched is {}", limit.text())
            }
        };
        let namespace = resource.namespace().map_or_else(String::new, |namespace| format!(" -n {namespace}"));
        let (kind, name, generation) = (kind.kind().to_lowercase(), resource.name(), self.generation);
        format!(
            "{what}. Correct the spec, or run: kubectl annotate --overwrite{namespace} {kind}/{name} {APPROVE}={generation}"
        )
    }
}

/// What the brake holds back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hold {
    /// Without a `limit`, the cause is that nothing matched.
    Removals {
        count: usize,
        limit: Option<Limit>,
    },
    UnmatchedSelector {
        count: usize,
    },
    Matches {
        count: usize,
        limit: Limit,
    },
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use trimtab::Metadata;

    use super::*;

    const NO_LIMITS: Limits = Limits { removals: None, matched: None };

    /// Of generation 2. `ready` is the generation and the reason that its status gives.
    fn brake(approved: &str, ready: (i64, &str)) -> Brake {
        let resource: Metadata =
            serde_json::from_value(json!({"metadata": {"generation": 2, "annotations": {APPROVE: approved}}})).unwrap();
        let mut conditions = Vec::new();
        let wanted = condition::Wanted::new(READY, false, ready.1, "").generation(ready.0);
        condition::set(&mut conditions, wanted, jiff::Timestamp::UNIX_EPOCH);
        Brake::of(&resource, &"new".into(), None, &conditions)
    }

    fn edited() -> Brake {
        brake("", (1, "InSync"))
    }

    fn impact(matches_something: bool, removals: usize, holdings: usize) -> Impact {
        Impact { matches_something, has_unmatched_selector: false, matches_too_much: false, holdings, removals }
    }

    #[test]
    fn edit_that_matches_nothing_is_held_unless_that_very_generation_is_approved() {
        for (approved, is_held) in [("", true), ("1", true), ("3", true), ("true", true), ("2", false)] {
            let mut brake = brake(approved, (1, "InSync"));
            assert_eq!(brake.judge(NO_LIMITS, impact(false, 30, 30)).is_some(), is_held, "{approved}");
            assert_eq!(brake.allows_removals(), !is_held);
        }
    }

    #[test]
    fn accepted_generation_follows_the_cluster_even_after_a_restart() {
        let mut running = edited();
        assert_eq!(running.judge(NO_LIMITS, impact(true, 29, 30)), None);
        for mut brake in [edited().after(&running), brake("", (2, "Conflict"))] {
            assert_eq!(brake.judge(NO_LIMITS, impact(false, 1, 1)), None);
        }
    }

    #[test]
    fn status_that_does_not_show_a_match_is_no_acceptance() {
        for reason in ["SourceMissing", "NoMatches", TOO_MANY_MATCHES] {
            assert!(brake("", (2, reason)).judge(NO_LIMITS, impact(false, 1, 1)).is_some(), "{reason}");
        }
    }

    #[test]
    fn return_to_the_last_accepted_spec_is_never_held() {
        let limits = Limits { removals: Some(Limit::Count(1)), matched: None };
        let mut original = edited();
        original.judge(limits, impact(true, 0, 3));
        let mut mistake = Brake { spec: "mistake".into(), ..edited() }.after(&original);
        assert!(mistake.judge(limits, impact(true, 3, 3)).is_some());
        assert_eq!(edited().after(&mistake).judge(limits, impact(true, 5, 8)), None);
    }

    #[test]
    fn edit_that_matches_too_much_removes_nothing_unless_it_is_approved() {
        for (approved, may_remove) in [("", false), ("2", true)] {
            let mut brake = brake(approved, (1, "InSync"));
            brake.judge(NO_LIMITS, Impact { matches_too_much: true, ..impact(true, 3, 3) });
            assert_eq!(brake.allows_removals(), may_remove);
        }
    }

    #[test]
    fn reported_hold_ends_only_when_nothing_is_left_to_remove() {
        let mut brake = brake("", (2, REMOVAL_HELD));
        assert!(brake.judge(NO_LIMITS, impact(true, 30, 31)).is_some());
        assert_eq!((brake.judge(NO_LIMITS, impact(true, 0, 30)), brake.allows_removals()), (None, true));
    }

    #[test]
    fn resource_that_has_never_matched_holds_what_turns_up_later() {
        let mut brake = edited();
        assert_eq!(brake.judge(NO_LIMITS, impact(false, 0, 0)), None);
        assert!(brake.judge(NO_LIMITS, impact(false, 1, 1)).is_some());
    }

    #[test]
    fn max_removals_is_a_count_or_a_share_of_the_first_holdings() {
        for (limit, allowed) in [(Limit::Count(3), 3), (Limit::Percent(25), 2), (Limit::Percent(0), 0)] {
            let limits = Limits { removals: Some(limit), matched: None };
            assert_eq!(edited().judge(limits, impact(true, allowed, 10)), None);
            let mut brake = edited();
            for holdings in [10, 1000] {
                let hold = Hold::Removals { count: allowed + 1, limit: Some(limit) };
                assert_eq!(brake.judge(limits, impact(true, allowed + 1, holdings)), Some(hold));
            }
        }
    }

    #[test]
    fn max_matched_holds_whatever_was_accepted_and_yields_to_approval() {
        let limits = Limits { removals: None, matched: Some(Limit::Percent(50)) };
        let holds = |approved, matched| brake(approved, (2, "InSync")).judge_matches(limits, matched, 10).is_some();
        assert_eq!([holds("", 5), holds("", 6), holds("2", 6)], [false, true, false]);
    }

    #[test]
    fn limit_is_a_count_or_a_percentage_and_nothing_else() {
        let read = |value| serde_json::from_value::<Limit>(value).ok();
        assert_eq!([read(json!(0)), read(json!("100%"))], [Some(Limit::Count(0)), Some(Limit::Percent(100))]);
        assert_eq!([json!(-1), json!("5"), json!("101%"), json!("1.5%")].map(read), [None; 4]);
    }
}
