//! Decides which events reach the server: repeats are counted in series, and floods are dropped. No I/O.

use std::collections::HashMap;
use std::hash::Hash;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::events::v1;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::Instant;

use super::event::{Recorded, Reference, Topic};
use crate::workqueue::TokenBucket;

/// How many series, and how many allowances, are remembered. The least recently used goes first.
pub(super) const CAPACITY: usize = 4096;

const CLOSE_AFTER: Duration = Duration::from_secs(6 * 60);
/// Half the hour after which a server, by default, deletes an event that was not written.
const REFRESH_AFTER: Duration = Duration::from_secs(30 * 60);

const BURST: NonZeroU32 = NonZeroU32::new(25).unwrap();
const REFILL: Duration = Duration::from_secs(5 * 60);

/// The open series. Its methods return what to write: a new event, or an earlier one with a `series` that counts it.
pub(super) struct Ledger {
    host: String,
    series: HashMap<(Arc<str>, Topic), Series>,
    /// By controller, object and type, so that normal events cannot crowd out a warning.
    allowances: HashMap<(Arc<str>, Reference, &'static str), Allowance>,
    last_serial: u64,
}

struct Series {
    first: v1::Event,
    count: i32,
    last_time: Timestamp,
    seen_at: Instant,
    written_count: i32,
    written_at: Instant,
}

/// How many more series may start. Repeats are free, since counting them costs the server next to nothing.
struct Allowance {
    bucket: TokenBucket,
    used_at: Instant,
}

impl Ledger {
    pub(super) fn new(host: String) -> Self {
        Self { host, series: HashMap::new(), allowances: HashMap::new(), last_serial: 0 }
    }

    pub(super) fn observe(&mut self, recorded: &Recorded) -> Vec<v1::Event> {
        let now = Instant::now();
        let key = (recorded.controller.clone(), recorded.event.topic.clone());
        if let Some(series) = self.series.get_mut(&key).filter(|series| series.is_open(now)) {
            series.count = series.count.saturating_add(1);
            series.last_time = recorded.time;
            series.seen_at = now;
            return Vec::from_iter(if series.count == 2 { series.flush(now) } else { None });
        }
        if !self.may_start(recorded, now) {
            tracing::debug!(event = ?recorded.event.topic, "dropping an event: its object has had too many");
            return Vec::new();
        }

        let closed = self.series.remove(&key).or_else(|| make_room(&mut self.series, |series| series.seen_at));
        let serial = self.next_serial(recorded.time);
        let first = recorded.to_api(&self.host, serial);
        let writes = closed.and_then(|mut series| series.flush(now)).into_iter().chain([first.clone()]).collect();
        let last_time = recorded.time;
        self.series.insert(key, Series { first, count: 1, last_time, seen_at: now, written_count: 1, written_at: now });
        writes
    }

    /// Closes the idle series, and refreshes those that were last written long ago.
    pub(super) fn sweep(&mut self) -> Vec<v1::Event> {
        let now = Instant::now();
        let mut writes = Vec::new();
        self.series.retain(|_, series| {
            if !series.is_open(now) || now - series.written_at >= REFRESH_AFTER {
                writes.extend(series.flush(now));
            }
            series.is_open(now)
        });
        // A bucket that has filled up again is as good as none.
        self.allowances.retain(|_, allowance| now - allowance.used_at < REFILL * BURST.get());
        writes
    }

    fn may_start(&mut self, recorded: &Recorded, now: Instant) -> bool {
        let topic = &recorded.event.topic;
        let key = (recorded.controller.clone(), topic.regarding.clone(), topic.type_);
        if !self.allowances.contains_key(&key) {
            make_room(&mut self.allowances, |allowance| allowance.used_at);
        }
        let full = || Allowance { bucket: TokenBucket::new(REFILL, BURST), used_at: now };
        let allowance = self.allowances.entry(key).or_insert_with(full);
        allowance.used_at = now;
        allowance.bucket.try_take().is_ok()
    }

    /// The time in nanoseconds, so that an object's events sort by age, but never the same number twice.
    fn next_serial(&mut self, time: Timestamp) -> u64 {
        self.last_serial = u64::try_from(time.as_nanosecond()).unwrap_or(0).max(self.last_serial + 1);
        self.last_serial
    }

    /// How many series and how many allowances are remembered.
    #[cfg(test)]
    pub(super) fn sizes(&self) -> (usize, usize) {
        (self.series.len(), self.allowances.len())
    }
}

impl Series {
    fn is_open(&self, now: Instant) -> bool {
        now - self.seen_at < CLOSE_AFTER
    }

    /// The write that brings the server's count up to date, if it is behind.
    fn flush(&mut self, now: Instant) -> Option<v1::Event> {
        if self.written_count == self.count {
            return None;
        }
        (self.written_count, self.written_at) = (self.count, now);
        let series = v1::EventSeries { count: self.count, last_observed_time: MicroTime(self.last_time) };
        Some(v1::Event { series: Some(series), ..self.first.clone() })
    }
}

/// Takes the least recently used value out of a full map. The scan is cheap beside the request that follows it.
fn make_room<K: Hash + Eq + Clone, V>(map: &mut HashMap<K, V>, used_at: impl Fn(&V) -> Instant) -> Option<V> {
    if map.len() < CAPACITY {
        return None;
    }
    let oldest = map.iter().min_by_key(|(_, value)| used_at(value))?.0.clone();
    map.remove(&oldest)
}
