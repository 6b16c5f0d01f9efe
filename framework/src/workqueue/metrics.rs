//! Turns the queues' statistics into Prometheus metrics, at the time of a scrape.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::Registry;
use prometheus::core::{Collector, Desc};
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

use super::meter::{BOUNDS, Histogram, Reading};

/// How many priorities of one queue get a depth series of their own.
const MAX_PRIORITIES: usize = 25;

const DEPTH: &str = "workqueue_depth";

/// In the order of the values in [`Exported::metrics`].
const FAMILIES: [(&str, MetricType, &str); 7] = [
    (DEPTH, MetricType::GAUGE, "Keys that wait for a worker."),
    ("workqueue_adds_total", MetricType::COUNTER, "Times that a key came to need a run."),
    ("workqueue_retries_total", MetricType::COUNTER, "Delayed and rate-limited adds."),
    ("workqueue_queue_duration_seconds", MetricType::HISTOGRAM, "How long keys waited for a worker."),
    ("workqueue_work_duration_seconds", MetricType::HISTOGRAM, "How long workers held keys."),
    ("workqueue_unfinished_work_seconds", MetricType::GAUGE, "The ages of the runs in progress, summed."),
    ("workqueue_longest_running_processor_seconds", MetricType::GAUGE, "The age of the oldest run in progress."),
];

/// The `workqueue_*` metrics of one registry, under controller-runtime's names.
///
/// Each is labelled `name` and `controller`, which both hold the queue's name. All are exact at the time of the scrape.
///
/// | Metric | Meaning |
/// |---|---|
/// | `workqueue_depth` | Keys in line, also by `priority`. Priorities past the first 25 seen count as `other`. |
/// | `workqueue_adds_total` | Times that a key became dirty. Duplicates do not count. |
/// | `workqueue_retries_total` | Delayed and rate-limited adds. |
/// | `workqueue_queue_duration_seconds` | Histogram of the time in line. |
/// | `workqueue_work_duration_seconds` | Histogram of the time held. |
/// | `workqueue_unfinished_work_seconds` | The sum of the ages of the held keys. |
/// | `workqueue_longest_running_processor_seconds` | The largest of those ages. |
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
#[derive(Clone, Debug)]
pub struct Metrics {
    queues: Queues,
}

type Queues = Arc<Mutex<BTreeMap<String, Exported>>>;

impl Metrics {
    /// Registers the metrics.
    ///
    /// # Errors
    /// If the registry has them already. Clone the first `Metrics` to share it between queues.
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let describe = |&(name, _, help): &(&str, _, &str)| {
            let labels = ["controller", "name"].into_iter().chain((name == DEPTH).then_some("priority"));
            Desc::new(name.into(), help.into(), labels.map(String::from).collect(), HashMap::new())
        };
        let descs = FAMILIES.iter().map(describe).collect::<Result<_, _>>()?;
        let queues = Queues::default();
        registry.register(Box::new(Exporter { descs, queues: queues.clone() }))?;
        Ok(Self { queues })
    }

    /// The metrics of one queue, for [`Settings::metrics`](super::Settings::metrics).
    ///
    /// Its series last as long as the queue does. A later queue with the same name takes them over.
    pub fn queue(&self, name: &str) -> QueueMetrics {
        QueueMetrics { name: name.to_owned(), queues: self.queues.clone() }
    }
}

/// One queue's place in the [`Metrics`].
#[derive(Clone)]
pub struct QueueMetrics {
    name: String,
    queues: Queues,
}

impl QueueMetrics {
    pub(super) fn attach(self, source: Weak<dyn Source>) {
        self.queues.lock().insert(self.name, Exported { source, priorities: BTreeSet::from([0]) });
    }
}

impl fmt::Debug for QueueMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QueueMetrics").field(&self.name).finish()
    }
}

/// A queue, whatever its key and cause.
pub(super) trait Source: Send + Sync {
    fn read(&self) -> Option<Reading>;
}

#[derive(Debug)]
struct Exported {
    source: Weak<dyn Source>,
    /// The priorities that have a series. It stays, at 0, when their keys are gone.
    priorities: BTreeSet<i32>,
}

impl Exported {
    /// The queue's series in each of the [`FAMILIES`], or `None` if it is gone.
    fn metrics(&mut self, name: &str) -> Option<[Vec<Metric>; FAMILIES.len()]> {
        let Reading { totals, depths, ages } = self.source.upgrade()?.read()?;
        let labels = [("controller", name), ("name", name)];
        let depths = self.label_depths(depths).into_iter();
        Some([
            depths.map(|(level, depth)| gauge(&[labels[0], labels[1], ("priority", &level)], depth as f64)).collect(),
            vec![counter(&labels, totals.adds)],
            vec![counter(&labels, totals.retries)],
            vec![histogram(&labels, &totals.time_in_line)],
            vec![histogram(&labels, &totals.time_held)],
            vec![gauge(&labels, ages.iter().sum::<Duration>().as_secs_f64())],
            vec![gauge(&labels, ages.iter().max().map_or(0.0, Duration::as_secs_f64))],
        ])
    }

    fn label_depths(&mut self, depths: Vec<(i32, usize)>) -> BTreeMap<String, usize> {
        let mut by_label: BTreeMap<_, _> = self.priorities.iter().map(|priority| (priority.to_string(), 0)).collect();
        for (priority, depth) in depths {
            if self.priorities.len() < MAX_PRIORITIES {
                self.priorities.insert(priority);
            }
            let label = if self.priorities.contains(&priority) { priority.to_string() } else { "other".to_owned() };
            *by_label.entry(label).or_default() += depth;
        }
        by_label
    }
}

struct Exporter {
    descs: Vec<Desc>,
    queues: Queues,
}

impl Collector for Exporter {
    fn desc(&self) -> Vec<&Desc> {
        self.descs.iter().collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let mut families = FAMILIES.map(|(name, kind, help)| {
            let mut family = MetricFamily::default();
            family.set_name(name.into());
            family.set_help(help.into());
            family.set_field_type(kind);
            family
        });
        self.queues.lock().retain(|name, queue| {
            let Some(metrics) = queue.metrics(name) else { return false };
            for (family, series) in families.iter_mut().zip(metrics) {
                family.mut_metric().extend(series);
            }
            true
        });
        families.into()
    }
}

fn labelled(labels: &[(&str, &str)]) -> Metric {
    let pair = |&(name, value): &(&str, &str)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pair
    };
    Metric::from_label(labels.iter().map(pair).collect())
}

fn gauge(labels: &[(&str, &str)], value: f64) -> Metric {
    let mut gauge = proto::Gauge::default();
    gauge.set_value(value);
    let mut metric = labelled(labels);
    metric.set_gauge(gauge);
    metric
}

fn counter(labels: &[(&str, &str)], value: u64) -> Metric {
    let mut counter = proto::Counter::default();
    counter.set_value(value as f64);
    let mut metric = labelled(labels);
    metric.set_counter(counter);
    metric
}

fn histogram(labels: &[(&str, &str)], observed: &Histogram) -> Metric {
    let mut so_far = 0;
    let buckets = BOUNDS.iter().zip(observed.counts).map(|(&bound, count)| {
        so_far += count;
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(bound as f64 / 1e9);
        bucket.set_cumulative_count(so_far);
        bucket
    });
    let mut histogram = proto::Histogram::default();
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(observed.counts.iter().sum());
    histogram.set_sample_sum(observed.sum.as_secs_f64());
    let mut metric = labelled(labels);
    metric.set_histogram(histogram);
    metric
}
