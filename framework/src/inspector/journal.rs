//! What is noted of one reconcile while it lasts.

use std::{fmt::Display, sync::Arc, time::Duration};

use kube_core::Status;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    clip, rejection,
    report::{Outcome, Write},
    resource_name,
};
use crate::{
    client::{self, Attempt},
    object::{Kind, ObjectKey},
};

const WRITES_PER_RECONCILE: usize = 20;
const REJECTIONS_PER_RECONCILE: usize = 100;
pub(super) const RESOURCES_PER_KEY: usize = 100;

pub(crate) struct Journal {
    /// The `run` of its log lines.
    pub(crate) id: u32,
    pub(super) cause: String,
    pub(super) waited: Duration,
    pub(super) started: Instant,
    notes: Mutex<Notes>,
}

#[derive(Default)]
pub(super) struct Work {
    pub(super) write_count: u64,
    /// Calls to systems other than the API server.
    pub(super) call_count: u64,
    /// The first of the writes and calls.
    pub(super) writes: Vec<Write>,
    /// The resources that the reconcile worked for.
    pub(super) resources: Vec<Arc<str>>,
}

#[derive(Default)]
struct Notes {
    work: Work,
    /// Kept until the reconcile ends, to find them in its error. They are never shown.
    rejections: Vec<Status>,
    lost_a_rejection: bool,
}

impl Journal {
    pub(super) fn new(cause: String, waited: Duration) -> Self {
        Self { id: fastrand::u32(..), cause, waited, started: Instant::now(), notes: Mutex::default() }
    }

    pub(crate) fn attempted(&self, kind: &Kind, attempt: Attempt<'_>, error: Option<&client::Error>) {
        // An object that is gone already counts as deleted.
        let error = error.filter(|error| !(attempt.verb == "delete" && error.is_not_found()));
        let mut notes = self.notes.lock();
        notes.work.write_count += 1;
        if notes.work.writes.len() < WRITES_PER_RECONCILE {
            let Attempt { verb, namespace, name, subresource, .. } = attempt;
            let subresource = subresource.map(|name| format!("/{name}")).unwrap_or_default();
            notes.work.writes.push(Write {
                verb,
                outside: false,
                object: clip(&format!("{} {}{subresource}", kind.kind(), ObjectKey::new(namespace, name))),
                error: error.map(|error| match error.status() {
                    Some(status) => clip(&rejection::gist(status.code, &status.message)),
                    None => clip(&error.to_string()),
                }),
            });
        }
        match error.and_then(client::Error::status) {
            Some(status) if notes.rejections.len() < REJECTIONS_PER_RECONCILE => notes.rejections.push(status.clone()),
            Some(_) => notes.lost_a_rejection = true,
            None => {}
        }
    }

    pub(crate) fn called(&self, verb: &'static str, object: &dyn Display, error: Option<&dyn Display>) {
        let (object, error) =
            (clip(&object.to_string()), error.map(|error| rejection::withhold(&error.to_string(), &[])));
        let work = &mut self.notes.lock().work;
        work.call_count += 1;
        if work.writes.len() < WRITES_PER_RECONCILE {
            work.writes.push(Write { verb, outside: true, object, error });
        }
    }

    pub(crate) fn works_for(&self, kind: &Kind, key: &ObjectKey) {
        let (name, resources) = (resource_name(kind, key), &mut self.notes.lock().work.resources);
        if resources.len() < RESOURCES_PER_KEY && !resources.contains(&name) {
            resources.push(name);
        }
    }

    /// The reconcile's failure, less whatever it quotes of a rejection.
    pub(crate) fn failure(&self, error: &dyn Display, terminal: bool) -> Outcome {
        let notes = self.notes.lock();
        let error = match notes.lost_a_rejection {
            true => format!("the API server refused over {REJECTIONS_PER_RECONCILE} writes{}", rejection::WITHHELD),
            false => rejection::withhold(&error.to_string(), &notes.rejections),
        };
        Outcome::Failed { error, terminal }
    }

    pub(super) fn take_work(&self) -> Work {
        std::mem::take(&mut self.notes.lock().work)
    }
}
