//! What a status says to tools that follow kstatus, such as Flux.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON};
use serde_json::json;

use crate::condition::{self, Condition, Wanted};

/// The `observedGeneration` of a resource that no controller has reconciled yet. See [`with_unobserved_default`].
pub const NOT_OBSERVED: i64 = -1;

const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";

/// A summary of a resource's `Ready` condition.
///
/// It decides the conditions `Reconciling` and `Stalled`, which tools that follow kstatus read, such as Flux. Each of
/// the two is present only while it is true. It also decides which event is recorded when the reason of `Ready`
/// changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// Everything matches the spec. The event is Normal.
    Ready,
    /// Work is under way, and nothing has gone wrong. `Reconciling` is true, and no event is recorded.
    Progressing,
    /// Something is wrong that a retry or a change elsewhere can fix. `Reconciling` is true, and the event is a
    /// Warning.
    Failing,
    /// Only an edit of the resource can help. `Stalled` is true, and the event is a Warning.
    Stalled,
    /// The user has paused the resource. The event is Normal.
    Paused,
}

impl Health {
    /// Derives the health from a `Ready` condition. The first row that matches applies:
    ///
    /// | The condition has | Health |
    /// |---|---|
    /// | The reason [`condition::PAUSED`] | `Paused` |
    /// | The status `True` | `Ready` |
    /// | The reason [`condition::PROGRESSING`] | `Progressing` |
    /// | The reason [`condition::INVALID`] | `Stalled` |
    /// | Anything else | `Failing` |
    pub fn of(ready: &Condition) -> Self {
        match ready.reason.as_str() {
            condition::PAUSED => Self::Paused,
            _ if ready.status == "True" => Self::Ready,
            condition::PROGRESSING => Self::Progressing,
            condition::INVALID => Self::Stalled,
            _ => Self::Failing,
        }
    }

    /// As kstatus asks, each of the two conditions is present only while it is true.
    pub(super) fn set_conditions(self, ready: &Condition, conditions: &mut Vec<Condition>) {
        let is_reconciling = matches!(self, Self::Progressing | Self::Failing);
        for (type_, is_true) in [(RECONCILING, is_reconciling), (STALLED, self == Self::Stalled)] {
            if is_true {
                let wanted = Wanted::like(ready).renamed(type_, true);
                condition::set(conditions, wanted, jiff::Timestamp::now());
            } else {
                condition::remove(conditions, type_);
            }
        }
    }
}

/// Returns `crd` with [`NOT_OBSERVED`] as the default of `status.observedGeneration`. A version whose status lacks that
/// field is left unchanged.
///
/// Without the default, Flux treats a resource that has no status yet as healthy, even if no controller is running.
/// [`reconcile_object`](crate::controller::Controller::reconcile_object) applies this to its kind's CRD for you.
#[must_use]
pub fn with_unobserved_default(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let schemas =
        crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    for status in schemas.filter_map(|schema| schema.properties.as_mut()?.get_mut("status")) {
        if let Some(field) = status.properties.as_mut().and_then(|fields| fields.get_mut("observedGeneration")) {
            field.default = Some(JSON(json!(NOT_OBSERVED)));
            status.default = Some(JSON(json!({"observedGeneration": NOT_OBSERVED})));
        }
    }
    crd
}
