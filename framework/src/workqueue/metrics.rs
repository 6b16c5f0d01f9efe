//! The queues' Prometheus metrics.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::core::{Collector, Desc};
use prometheus::local::LocalHistogram;
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry};

use super::queue::Shared;

/// How many priorities of one queue get a depth series of their own.
const MAX_PRIORITIES: usize = 25;
const SECONDS: [f64; 12] = [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3];

/// The `workqueue_*` metrics of one registry, under controller-runtime's names.
///
/// Each is labelled `name` and `controller`, which both hold the queue's name. No label names a group. All are exact at
/// the time of the scrape.
///
/// | Metric | Meaning |
/// |---|---|
/// | `workqueue_depth` | Queued keys, also by `priority`. Priorities past the first 25 seen count as `other`. |
/// | `workqueue_adds_total` | Times that a key became dirty. Duplicates do not count. |
/// | `workqueue_retries_total` | Delayed and rate-limited adds. |
/// | `workqueue_queue_duration_seconds` | Histogram of the time that keys were queued. |
/// | `workqueue_work_duration_seconds` | Histogram of the time that they were processing. |
/// | `workqueue_unfinished_work_seconds` | How long the keys that are processing have been so, summed. |
/// | `workqueue_longest_running_processor_seconds` | The longest of those times. |
///
/// ```
/// use trimtab::workqueue::{Metrics, Settings, WorkQueue};
///
/// let registry = prometheus::Registry::new();
/// let metrics = Metrics::new(&registry)?;
///
/// let mut settings = Settings::default();
/// settings.metrics = Some(metrics.queue("backup"));
/// let queue: WorkQueue<String> = WorkQueue::with_settings(settings);
/// assert_eq!(registry.gather().len(), 7);
/// # Ok::<(), prometheus::Error>(())
/// ```
#[derive(Clone)]
pub struct Metrics(Arc<Families>);

struct Families {
    adds: IntCounterVec,
    retries: IntCounterVec,
    queue_duration: HistogramVec,
    work_duration: HistogramVec,
    // The gauges are set at each scrape.
    depth: GaugeVec,
    unfinished: GaugeVec,
    longest: GaugeVec,
    queues: Mutex<BTreeMap<String, Attached>>,
}

struct Attached {
    queue: Weak<dyn Scraped>,
    /// The priorities that have a series. It stays, at 0, when their keys are gone.
    priorities: BTreeSet<i32>,
}

impl Metrics {
    /// Creates the metrics and registers them with `registry`.
    ///
    /// # Errors
    /// If the registry already has them. To share them between queues, clone the first `Metrics`.
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let labels = &["controller", "name"];
        let counter = |name, help| IntCounterVec::new(Opts::new(name, help), labels);
        let gauge = |name, help| GaugeVec::new(Opts::new(name, help), labels);
        let histogram = |name, help| HistogramVec::new(HistogramOpts::new(name, help).buckets(SECONDS.into()), labels);
        let depth = Opts::new("workqueue_depth", "Keys that wait for a worker.");
        let metrics = Self(Arc::new(Families {
            adds: counter("workqueue_adds_total", "Times that a key became dirty.")?,
            retries: counter("workqueue_retries_total", "Delayed and rate-limited adds.")?,
            queue_duration: histogram("workqueue_queue_duration_seconds", "How long keys waited for a worker.")?,
            work_duration: histogram("workqueue_work_duration_seconds", "How long keys were processing.")?,
            depth: GaugeVec::new(depth, &["controller", "name", "priority"])?,
            unfinished: gauge("workqueue_unfinished_work_seconds", "The ages of the reconciles in progress, summed.")?,
            longest: gauge("workqueue_longest_running_processor_seconds", "The age of the oldest of them.")?,
            queues: Mutex::default(),
        }));
        registry.register(Box::new(Exporter(metrics.0.clone())))?;
        Ok(metrics)
    }

    /// Returns the metrics of the queue called `name`, to be set as [`Settings::metrics`](super::Settings::metrics).
    ///
    /// The series appear when the queue is created, and are removed after it is dropped. If two queues have the same
    /// name, the later one takes the series over.
    pub fn queue(&self, name: &str) -> QueueMetrics {
        QueueMetrics { name: name.to_owned(), families: self.0.clone() }
    }
}

/// The metrics of one named queue. [`Metrics::queue`] returns it.
#[derive(Clone)]
pub struct QueueMetrics {
    name: String,
    families: Arc<Families>,
}

/// The series that a queue updates as it goes.
pub(super) struct Meter {
    pub(super) adds: IntCounter,
    pub(super) retries: IntCounter,
    /// The queue's lock already guards these, so they are Prometheus's local kind, which a scrape flushes. That
    /// saves about a tenth on the benchmark `controller`.
    pub(super) queue_duration: LocalHistogram,
    pub(super) work_duration: LocalHistogram,
}

impl QueueMetrics {
    pub(super) fn meter(&self) -> Meter {
        let (labels, families) = (&[&self.name; 2], &self.families);
        Meter {
            adds: families.adds.with_label_values(labels),
            retries: families.retries.with_label_values(labels),
            queue_duration: families.queue_duration.with_label_values(labels).local(),
            work_duration: families.work_duration.with_label_values(labels).local(),
        }
    }

    pub(super) fn attach(self, queue: &Arc<impl Scraped + 'static>) {
        let queue = Arc::downgrade(queue);
        self.families.queues.lock().insert(self.name, Attached { queue, priorities: BTreeSet::from([0]) });
    }
}

/// A queue, whatever its key and cause.
pub(super) trait Scraped: Send + Sync {
    /// Flushes its histograms. Returns its depth at each priority, and how long each processing key has been so.
    fn scrape(&self) -> (Vec<(i32, usize)>, Vec<Duration>);
}

impl<K: Hash + Eq + Clone + Send + 'static, C: Send> Scraped for Shared<K, C> {
    fn scrape(&self) -> (Vec<(i32, usize)>, Vec<Duration>) {
        self.look(|state| {
            let histograms = state.meter.iter().flat_map(|meter| [&meter.queue_duration, &meter.work_duration]);
            histograms.for_each(LocalHistogram::flush);
            let processing = state.entries.iter().map(|(_, entry)| entry).filter(|entry| entry.processing);
            (state.queue.depths().collect(), processing.filter_map(|entry| Some(entry.since?.elapsed())).collect())
        })
    }
}

impl Families {
    fn all(&self) -> [&dyn Collector; 7] {
        let Self { adds, retries, queue_duration, work_duration, depth, unfinished, longest, .. } = self;
        [adds, retries, queue_duration, work_duration, depth, unfinished, longest]
    }

    /// Sets the gauges of one queue. If the queue is gone, it removes its other series and returns false.
    fn refresh(&self, name: &str, Attached { queue, priorities }: &mut Attached) -> bool {
        let labels = &[name; 2];
        let Some((depths, ages)) = queue.upgrade().map(|queue| queue.scrape()) else {
            let _ = [&self.adds, &self.retries].map(|family| family.remove_label_values(labels));
            let _ = [&self.queue_duration, &self.work_duration].map(|family| family.remove_label_values(labels));
            return false;
        };
        let emptied = Vec::from_iter(priorities.iter().map(|priority| (*priority, 0)));
        for (priority, depth) in emptied.into_iter().chain(depths) {
            if priorities.len() < MAX_PRIORITIES {
                priorities.insert(priority);
            }
            let label = if priorities.contains(&priority) { priority.to_string() } else { "other".to_owned() };
            self.depth.with_label_values(&[name, name, &label]).add(depth as f64);
        }
        self.unfinished.with_label_values(labels).set(ages.iter().sum::<Duration>().as_secs_f64());
        self.longest.with_label_values(labels).set(ages.iter().max().map_or(0.0, Duration::as_secs_f64));
        true
    }
}

struct Exporter(Arc<Families>);

impl Collector for Exporter {
    fn desc(&self) -> Vec<&Desc> {
        self.0.all().into_iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let families = &*self.0;
        // Held to the end, so that no other scrape resets the gauges meanwhile.
        let mut queues = families.queues.lock();
        [&families.depth, &families.unfinished, &families.longest].into_iter().for_each(GaugeVec::reset);
        queues.retain(|name, queue| families.refresh(name, queue));
        families.all().into_iter().flat_map(Collector::collect).collect()
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

impl fmt::Debug for QueueMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QueueMetrics").field(&self.name).finish()
    }
}
