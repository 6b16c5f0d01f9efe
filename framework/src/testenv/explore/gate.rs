//! Every write of the operator passes here, one at a time. That gives a crash an exact place among the writes.

use std::{collections::BTreeSet, sync::Arc};

use tokio::{
    sync::{Mutex, MutexGuard},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::{ClusterState, cluster::Cluster, schedule::Fault, state::Lists};
use crate::testenv::{Call, Error, Reply, Request};

/// The length of what the API server adds to a `generateName`.
const SUFFIX: usize = 5;

pub(super) struct Gate {
    cluster: Arc<Cluster>,
    /// Whether the cluster is read around each write, which only invariants need.
    records_states: bool,
    log: Mutex<Log>,
    watched: parking_lot::Mutex<BTreeSet<String>>,
}

/// While this is locked the operator cannot write, so the cluster stands still.
pub(super) struct Log {
    pub(super) step: usize,
    /// The fault that waits for a write of this name.
    pub(super) armed: Option<(String, Fault)>,
    pub(super) has_struck: bool,
    /// The step and the name of each write.
    pub(super) writes: Vec<(usize, String)>,
    pub(super) history: Vec<String>,
    /// The writes that the invariants have not judged yet.
    pub(super) transitions: Vec<Result<Transition, Error>>,
    pub(super) last_change: Instant,
    /// The cluster since the last change, if it has been read.
    lists: Option<Lists>,
    generate_names: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub(super) struct Life {
    /// Tells an instance to die.
    pub(super) crashed: CancellationToken,
    /// Its runtime is gone.
    pub(super) ended: CancellationToken,
}

pub(super) struct Transition {
    pub(super) write: String,
    pub(super) before: ClusterState,
    pub(super) after: ClusterState,
}

impl Gate {
    pub(super) fn new(cluster: &Arc<Cluster>, records_states: bool) -> Arc<Self> {
        let log = Log {
            step: 0,
            armed: None,
            has_struck: false,
            writes: Vec::new(),
            history: Vec::new(),
            transitions: Vec::new(),
            last_change: Instant::now(),
            lists: None,
            generate_names: BTreeSet::new(),
        };
        Arc::new(Self { cluster: Arc::clone(cluster), records_states, log: log.into(), watched: Default::default() })
    }

    pub(super) async fn close(&self) -> MutexGuard<'_, Log> {
        self.log.lock().await
    }

    /// The resources that the operator has watched.
    pub(super) fn watched(&self) -> BTreeSet<String> {
        self.watched.lock().clone()
    }

    /// Answers a request of the instance whose life this is.
    pub(super) async fn pass(self: Arc<Self>, call: Call, Life { crashed, ended }: Life) -> Reply {
        let request = call.request();
        if request.verb == "watch" {
            self.watched.lock().insert(request.resource.clone());
        }
        if !request.is_write() || call.is_dry_run() || request.resource == "events" {
            return call.forward().await;
        }
        let mut log = self.close().await;
        if crashed.is_cancelled() {
            return Reply::lost();
        }
        let write = log.add_write(request);
        let fault = log.armed.take_if(|(target, _)| *target == write).map(|(_, fault)| fault);
        let reply = match fault {
            Some(Fault::CrashBefore) => Reply::lost(),
            Some(Fault::Rejection) => Reply::status(403, "Forbidden"),
            _ => self.forward(call, &write, &mut log).await,
        };
        let code = reply.code().map_or("not sent".into(), |code| code.to_string());
        let remark = match fault {
            Some(Fault::CrashBefore | Fault::CrashAfter) => " <- the operator crashes",
            Some(Fault::LostReply) => " <- the reply is lost",
            Some(_) => " <- rejected by the explorer",
            None => "",
        };
        log.history.push(format!("  {write}: {code}{remark}"));
        log.has_struck |= fault.is_some();
        log.last_change = Instant::now();
        match fault {
            Some(Fault::CrashBefore | Fault::CrashAfter) => {
                crashed.cancel();
                // Even an error would let the operator act once more, as on a cloud.
                drop(log);
                ended.cancelled().await;
                Reply::lost()
            }
            Some(Fault::LostReply) => Reply::lost(),
            _ => reply,
        }
    }

    async fn forward(&self, call: Call, write: &str, log: &mut Log) -> Reply {
        let before = if self.records_states { Some(log.state(&self.cluster).await) } else { None };
        let reply = call.forward().await;
        log.changed();
        if let Some(before) = before {
            let after = log.state(&self.cluster).await;
            log.transitions
                .push(before.and_then(|before| Ok(Transition { write: write.into(), before, after: after? })));
        }
        reply
    }
}

impl Log {
    pub(super) async fn state(&mut self, cluster: &Cluster) -> Result<ClusterState, Error> {
        let lists = match self.lists.take() {
            Some(lists) => lists,
            None => cluster.list_all().await?,
        };
        Ok(ClusterState::new(Arc::clone(self.lists.insert(lists)), cluster.read_outside()))
    }

    /// Has the cluster read again, since the API server changes a few objects by itself.
    pub(super) fn forget_state(&mut self) {
        self.lists = None;
    }

    pub(super) fn changed(&mut self) {
        (self.lists, self.last_change) = (None, Instant::now());
    }

    /// Returns a name that the same write has in another run, whatever the order of concurrent writes:
    /// `patch configmaps shop/web`, with ` #2` for the second such write of the step.
    fn add_write(&mut self, request: &Request) -> String {
        let mut request = request.clone();
        self.generate_names.extend(request.name.strip_suffix('*').map(String::from));
        let prefix = request.name.len().checked_sub(SUFFIX).and_then(|end| request.name.get(..end));
        if let Some(prefix) = prefix.filter(|prefix| self.generate_names.contains(*prefix)) {
            request.name = format!("{prefix}*");
        }
        let numbered = (2..).map(|number| format!("{request} #{number}"));
        let mut names = [request.to_string()].into_iter().chain(numbered).map(|name| (self.step, name));
        let write = names.find(|write| !self.writes.contains(write)).expect("the numbers do not end");
        self.writes.push(write.clone());
        write.1
    }
}
