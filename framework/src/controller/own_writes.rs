//! Holds a key's next run back until the caches show what its last run wrote.
//!
//! Writes are never put into a cache, which only ever equals the server at one version. Instead each write leaves
//! an [`Expectation`], and a key that comes up too early is parked, without a worker, until those are met.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use dashmap::DashMap;
use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::{Cause, Key};
use crate::{
    client::{self, Attempt, Write, WriteObserver},
    informer::AnyInformer,
    inspector::Journal,
    object::{Kind, ObjectKey},
    workqueue::{Add, WorkQueue},
};

/// A safety net: a watch that is down must not stop a key for good.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// Finds expectations that ran out, or that were met with no event, as by a bookmark.
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

pub(super) type Caches = Arc<[Arc<dyn AnyInformer>]>;

struct Expectation {
    cache: Arc<dyn AnyInformer>,
    key: ObjectKey,
    state: Expected,
}

enum Expected {
    /// The cache has come this far.
    Version(u64),
    /// The object with this UID is absent, or marked as deleting.
    Deleting(Option<String>),
    /// The object with this UID is absent.
    Gone(Option<String>),
}

impl Expectation {
    fn is_met(&self) -> bool {
        match &self.state {
            Expected::Version(written) => {
                let reached = self.cache.resource_version_for(&self.key).and_then(|text| text.parse::<u64>().ok());
                reached.is_none_or(|reached| reached >= *written)
            }
            Expected::Deleting(uid) => {
                !self.cache.holds(&self.key, &|cached| cached.uid == *uid && cached.deletion_timestamp.is_none())
            }
            Expected::Gone(uid) => !self.cache.holds(&self.key, &|cached| cached.uid == *uid),
        }
    }
}

/// Drops the leading expectations that are met, and says whether all were. The order matters: an object that was
/// created and then deleted is also absent before the cache has seen either.
fn settle(expectations: &mut Vec<Expectation>) -> bool {
    let met = expectations.iter().take_while(|expectation| expectation.is_met()).count();
    expectations.drain(..met);
    expectations.is_empty()
}

/// The writes of one run.
pub(super) struct WriteLog {
    caches: Caches,
    expectations: Mutex<Vec<Expectation>>,
    journal: Option<Arc<Journal>>,
}

impl WriteObserver for WriteLog {
    fn attempted(&self, kind: &Kind, attempt: Attempt<'_>, error: Option<&client::Error>) {
        if let Some(journal) = &self.journal {
            journal.attempted(kind, attempt, error);
        }
    }

    fn wrote(&self, kind: &Kind, write: Write<'_>) {
        let (Write::Stored { metadata, .. } | Write::Deleted { metadata }) = write;
        let key = ObjectKey::from(metadata);
        for cache in self.caches.iter().filter(|cache| cache.kind().same_resource(kind)) {
            let mut expectations = self.expectations.lock();
            let is_on_its_way =
                || expectations.iter().any(|earlier| Arc::ptr_eq(&earlier.cache, cache) && earlier.key == key);
            // A cache that neither has the object nor will get it hears nothing of this write.
            if let Write::Stored { json, .. } = write
                && !(cache.holds(&key, &|_| true) || cache.scope().matches(metadata, json) || is_on_its_way())
            {
                continue;
            }
            let mut expect =
                |state| expectations.push(Expectation { cache: Arc::clone(cache), key: key.clone(), state });
            if let Write::Deleted { .. } = write {
                expect(Expected::Deleting(metadata.uid.clone()));
                continue;
            }
            if let Some(version) = metadata.resource_version.as_ref().and_then(|text| text.parse().ok()) {
                expect(Expected::Version(version));
            }
            // Taking off the last finalizer deletes the object, and the reply keeps the version from before.
            let is_released = metadata.deletion_timestamp.is_some()
                && metadata.finalizers.as_ref().is_none_or(Vec::is_empty)
                && metadata.deletion_grace_period_seconds == Some(0);
            if is_released {
                expect(Expected::Gone(metadata.uid.clone()));
            }
        }
    }
}

/// The keys of one controller whose writes the caches do not show yet.
pub(super) struct OwnWrites<Q> {
    caches: Caches,
    pending: DashMap<Q, Pending, foldhash::fast::RandomState>,
    /// How many of `pending` are parked, or about to be.
    parked: AtomicUsize,
    wake: Notify,
    timeouts: IntCounter,
}

struct Pending {
    expectations: Vec<Expectation>,
    deadline: Instant,
    /// The cause and priority of the run that is being held back.
    parked: Option<(Cause, i32)>,
}

impl<Q: Key> OwnWrites<Q> {
    pub(super) fn new(caches: Caches, timeouts: IntCounter) -> Self {
        Self { caches, pending: DashMap::default(), parked: AtomicUsize::new(0), wake: Notify::new(), timeouts }
    }

    pub(super) fn new_log(&self, journal: Option<Arc<Journal>>) -> Arc<WriteLog> {
        Arc::new(WriteLog { caches: Arc::clone(&self.caches), expectations: Mutex::default(), journal })
    }

    /// Call when a run has ended, before its key is released.
    pub(super) fn remember(&self, key: &Q, log: &WriteLog) {
        let mut expectations = std::mem::take(&mut *log.expectations.lock());
        if !settle(&mut expectations) {
            let deadline = Instant::now() + MAX_WAIT;
            self.pending.insert(key.clone(), Pending { expectations, deadline, parked: None });
            self.wake.notify_one();
        }
    }

    /// Whether the key may run now. If not, it is parked, and goes back into the queue when it may.
    pub(super) fn admit(&self, key: &Q, cause: &Cause, priority: i32) -> bool {
        let mut admitted = true;
        self.pending.remove_if_mut(key, |_, pending| {
            // Counted before looking at the caches, so that a change just after the look wakes the sweeper.
            if pending.parked.is_none() {
                self.parked.fetch_add(1, SeqCst);
            }
            let (_, parked_priority) = pending.parked.get_or_insert_with(|| (cause.clone(), priority));
            *parked_priority = priority.max(*parked_priority);
            admitted = self.release(pending);
            admitted
        });
        admitted
    }

    pub(super) fn cache_moved(&self) {
        if self.parked.load(SeqCst) > 0 {
            self.wake.notify_one();
        }
    }

    /// Requeues parked keys when their time has come, and forgets the others.
    pub(super) async fn sweep(&self, queue: &WorkQueue<Q, Cause>) {
        loop {
            let idle = self.pending.is_empty();
            if idle {
                self.pending.shrink_to_fit();
            }
            // One wake-up can stand for a write, its key being parked, and the change that the key waits for.
            let worth_a_look = async {
                self.wake.notified().await;
                while !idle && self.parked.load(SeqCst) == 0 {
                    self.wake.notified().await;
                }
            };
            tokio::select! {
                () = worth_a_look => {}
                () = sleep(SWEEP_INTERVAL), if !idle => {}
            }
            self.pending.retain(|key, pending| {
                let released = self.release(pending);
                if released && let Some((cause, priority)) = pending.parked.take() {
                    queue.add_with(key.clone(), Add::new(cause).priority(priority));
                }
                !released
            });
        }
    }

    pub(super) fn caches(&self) -> &[Arc<dyn AnyInformer>] {
        &self.caches
    }

    /// How many keys are parked, and some of them.
    pub(super) fn parked(&self, limit: usize) -> (usize, Vec<Q>) {
        let count = self.parked.load(SeqCst);
        let parked = self.pending.iter().filter(|pending| pending.parked.is_some());
        (count, parked.take(limit.min(count)).map(|pending| pending.key().clone()).collect())
    }

    /// If the key is parked: why it is to run, the object that a cache has yet to show, and when it runs regardless.
    pub(super) fn parking(&self, key: &Q) -> Option<(Cause, String, Instant)> {
        let pending = self.pending.get(key)?;
        let ((cause, _), late) = (pending.parked.as_ref()?, pending.expectations.first()?);
        Some((cause.clone(), format!("{} {}", late.cache.kind().kind(), late.key), pending.deadline))
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.pending.len()
    }

    /// Whether the wait is over. The caller must then remove the entry.
    fn release(&self, pending: &mut Pending) -> bool {
        let met = settle(&mut pending.expectations);
        if !met && Instant::now() < pending.deadline {
            return false;
        }
        if pending.parked.is_some() {
            self.parked.fetch_sub(1, SeqCst);
            if let Some(late) = pending.expectations.first() {
                self.timeouts.inc();
                tracing::warn!(kind = %late.cache.kind(), key = %late.key, "the cache still lacks our write: going on");
            }
        }
        true
    }
}
