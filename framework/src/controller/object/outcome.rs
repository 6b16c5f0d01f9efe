//! What a reconcile of an object has found.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    condition::{PROGRESSING, Wanted},
    controller::Action,
};

/// The result of an [`ObjectReconciler`](super::ObjectReconciler)'s reconcile that did not fail. The framework writes
/// it to the object's status.
///
/// ```
/// use trimtab::prelude::*;
///
/// let (is_ready, host) = (false, "orders.shop.svc");
/// let outcome = Outcome::ready_if(is_ready, "the pods are starting").status(json!({"host": host}));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Outcome {
    pub(super) is_ready: bool,
    pub(super) reason: &'static str,
    pub(super) message: String,
    pub(super) conditions: Vec<Wanted>,
    pub(super) fields: Option<Value>,
    pub(super) next: Action,
}

impl Outcome {
    /// Reports that everything matches the spec. `Ready` is true, with the reason `InSync`.
    pub fn ready() -> Self {
        Self { is_ready: true, ..Self::not_ready("InSync", "") }
    }

    /// Reports that work is under way and nothing has gone wrong, as during a rollout. `Ready` is false with the reason
    /// `Progressing`, and `Reconciling` is true.
    ///
    /// This schedules no further reconcile. A child's change queues its owner anyway, but if you wait for something
    /// that is not watched, add [`requeue_after`](Self::requeue_after).
    pub fn progressing(message: impl Into<String>) -> Self {
        Self::not_ready(PROGRESSING, message)
    }

    /// Returns [`ready`](Self::ready) if `is_ready` is true, and else [`progressing`](Self::progressing) with the
    /// message `otherwise`.
    pub fn ready_if(is_ready: bool, otherwise: impl Into<String>) -> Self {
        if is_ready { Self::ready() } else { Self::progressing(otherwise) }
    }

    /// Reports a problem that a retry cannot fix, but whose fix will cause an event. An example is a missing ConfigMap
    /// that you [follow](crate::controller::Context::follow).
    ///
    /// `Ready` is false with this reason, which should be one CamelCase word, and the object gets a Warning event. The
    /// reconcile counts as successful and is not retried. The reasons `Progressing`, `Invalid` and `Paused` have
    /// special meanings: see [`Health::of`](crate::status::Health::of).
    pub fn not_ready(reason: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { is_ready: false, reason, message, conditions: Vec::new(), fields: None, next: Action::done() }
    }

    /// Sets your own fields of the status, from your status type or from JSON. A field that `fields` leaves out is
    /// removed. If you do not call this, or the reconcile fails, the stored fields are unchanged.
    ///
    /// `observedGeneration` and `conditions` are ignored here, because the framework sets them. If `fields` does not
    /// fit the kind's status type, the reconcile fails.
    ///
    /// # Panics
    /// If `fields` cannot be serialised as JSON.
    pub fn status(self, fields: impl Serialize) -> Self {
        Self { fields: Some(json!(fields)), ..self }
    }

    /// Sets an additional condition, such as `BackupsCurrent`. Its `observedGeneration` and `lastTransitionTime` are
    /// filled in for you.
    ///
    /// A later outcome that does not mention the condition leaves it as it is. To clear it, set it to false.
    pub fn condition(mut self, condition: Wanted) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Reconciles the object again after `delay`, or sooner if an event arrives. See [`Action::requeue_after`].
    pub fn requeue_after(self, delay: Duration) -> Self {
        Self { next: Action::requeue_after(delay), ..self }
    }
}
