use std::{fmt, sync::Arc};

use crate::{
    informer::Event,
    object::{Kind, Object, ObjectKey},
};

/// Why a key was queued. Of several reasons, it is the first. It is for logs: what a reconcile does should depend on
/// the state of the world alone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// An informer's event.
    #[non_exhaustive]
    Event {
        /// What happened.
        change: Change,
        /// The kind of object that it happened to.
        kind: Kind,
        /// Which object.
        key: ObjectKey,
    },
    /// An optional kind came or went.
    #[non_exhaustive]
    Served {
        /// The kind.
        kind: Kind,
        /// Whether the server has it now.
        served: bool,
    },
    /// The last reconcile failed, and its delay is over.
    Retry,
    /// An earlier reconcile asked to be requeued at this time.
    Timer,
    /// Another reconcile queued it through its [`Context`](super::Context).
    #[non_exhaustive]
    Enqueued {
        /// The key of that reconcile.
        by: Arc<str>,
    },
    /// A stream that the controller [wakes on](super::Controller::wakes_on) gave the key.
    External,
    /// A cache was listed again before it showed what the last reconcile wrote. That write may have been undone during
    /// the gap in the watch, in which case no event tells of it.
    MissedWrite,
}

/// What an event says happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// The object was there at the start.
    Listed,
    /// It appeared.
    Added,
    /// It changed.
    Updated,
    /// Nothing: a resync repeated it.
    Resynced,
    /// It went.
    Deleted,
}

impl Change {
    pub(super) fn of<K: Object>(event: &Event<K>) -> Self {
        match event {
            Event::Added { initial: true, .. } => Self::Listed,
            Event::Added { .. } => Self::Added,
            Event::Updated { .. } if event.is_resync() => Self::Resynced,
            Event::Updated { .. } => Self::Updated,
            Event::Deleted { .. } => Self::Deleted,
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Listed => "listed",
            Self::Added => "added",
            Self::Updated => "updated",
            Self::Resynced => "resynced",
            Self::Deleted => "deleted",
        })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event { change, kind, key } => write!(f, "{} {key} {change}", kind.kind()),
            Self::Served { kind, served: true } => write!(f, "{kind} is served"),
            Self::Served { kind, .. } => write!(f, "{kind} is no longer served"),
            Self::Retry => f.write_str("retry"),
            Self::Timer => f.write_str("timer"),
            Self::MissedWrite => f.write_str("a relist skipped its write"),
            Self::External => f.write_str("an outside event"),
            Self::Enqueued { by } => write!(f, "queued by {by}"),
        }
    }
}
