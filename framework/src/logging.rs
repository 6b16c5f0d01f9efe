//! A writer to standard error that never blocks. `manager::main` sets it up for you.
//!
//! A write to a pipe blocks once its reader stops reading, as a stalled log collector does. Every thread that logs
//! would then stop, and with them the reconcilers, the probes and the leader election. [`Stderr`] instead queues lines
//! for a background thread, and drops and counts those that do not fit.
//!
//! ```
//! use std::io::Write;
//!
//! let mut stderr = trimtab::logging::Stderr::start()?;
//! let writer = stderr.clone();
//! tracing_subscriber::fmt().with_writer(move || writer.clone()).init();
//! tracing::info!("started");
//! // Before the program exits:
//! stderr.flush()?;
//! # Ok::<(), std::io::Error>(())
//! ```

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    fmt,
    io::{self, Write},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use prometheus::{IntCounter, Registry};

/// How many bytes may wait for the reader.
const CAPACITY: usize = 1 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// A non-blocking writer of log lines to standard error. Clones share one queue.
///
/// Each call of `write` is queued whole, or is dropped whole if 1 MiB is already waiting. Call `flush` before the
/// program exits. It waits at most a second for the queue to empty, and then returns a `TimedOut` error.
#[derive(Clone)]
pub struct Stderr(Arc<Shared>);

struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    dropped: IntCounter,
}

#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    is_writing: bool,
}

impl Stderr {
    /// Starts the background thread, which runs until the process exits. Call this once, and clone the result.
    ///
    /// # Errors
    /// If the thread cannot be started.
    pub fn start() -> io::Result<Self> {
        Self::start_on(io::stderr())
    }

    fn start_on(output: impl Write + Send + 'static) -> io::Result<Self> {
        let help = "Log lines that were dropped because standard error was not being read.";
        let dropped = IntCounter::new("trimtab_log_lines_dropped_total", help).map_err(io::Error::other)?;
        let shared = Arc::new(Shared { queue: Mutex::default(), changed: Condvar::new(), dropped });
        let writing = Arc::clone(&shared);
        thread::Builder::new().name("the log".into()).spawn(move || writing.write_out(output))?;
        Ok(Self(shared))
    }

    /// Registers `trimtab_log_lines_dropped_total`, the count of dropped lines, in `registry`.
    ///
    /// # Errors
    /// If a metric of that name is already registered.
    pub fn register_metrics(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(self.0.dropped.clone()))
    }

    /// Replaces the process's panic hook with one that writes to this queue. The default hook writes directly to
    /// standard error, and so could block a reconciler that panics.
    pub fn capture_panics(&self) {
        let stderr = self.clone();
        std::panic::set_hook(Box::new(move |panic| {
            let (mut stderr, trace) = (stderr.clone(), Backtrace::capture());
            let trace = if trace.status() == BacktraceStatus::Captured { trace.to_string() } else { String::new() };
            // The panic may end the process.
            let _ = stderr.write_all(format!("{panic}\n{trace}").as_bytes()).and_then(|()| stderr.flush());
        }));
    }
}

impl Shared {
    fn write_out(&self, mut output: impl Write) {
        let (mut queue, mut reported) = (self.queue.lock(), 0);
        loop {
            self.changed.wait_while(&mut queue, |queue| queue.bytes.is_empty());
            let bytes = std::mem::take(&mut queue.bytes);
            queue.is_writing = true;
            MutexGuard::unlocked(&mut queue, || {
                // There is nowhere to report that standard error is closed.
                let _ = output.write_all(&bytes);
                let dropped = self.dropped.get();
                if dropped > reported {
                    tracing::warn!(lines = dropped - reported, "dropped log lines: standard error was not being read");
                    reported = dropped;
                }
            });
            queue.is_writing = false;
            self.changed.notify_all();
        }
    }
}

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut queue = self.0.queue.lock();
        if queue.bytes.len() < CAPACITY {
            queue.bytes.extend_from_slice(line);
            self.0.changed.notify_all();
        } else {
            self.0.dropped.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let is_busy = |queue: &mut Queue| queue.is_writing || !queue.bytes.is_empty();
        match self.0.changed.wait_while_for(&mut self.0.queue.lock(), is_busy, FLUSH_TIMEOUT).timed_out() {
            true => Err(io::Error::new(io::ErrorKind::TimedOut, "standard error is not being read")),
            false => Ok(()),
        }
    }
}

impl fmt::Debug for Stderr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stderr").field("dropped", &self.0.dropped.get()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn lines_that_a_stalled_reader_leaves_no_room_for_are_counted_and_the_rest_arrive_whole_and_in_order() {
        const LINES: u64 = 4000;
        let (reader, pipe) = io::pipe().unwrap();
        let mut stderr = Stderr::start_on(pipe).unwrap();
        for number in 0..LINES {
            stderr.write_all(format!("{number:>1023}\n").as_bytes()).unwrap();
        }
        let dropped = stderr.0.dropped.get();
        assert!((1..LINES).contains(&dropped), "{dropped}");
        assert_eq!(stderr.flush().unwrap_err().kind(), io::ErrorKind::TimedOut);

        let lines = BufReader::new(reader).lines().take((LINES - dropped) as usize).map(Result::unwrap);
        let numbers: Vec<u64> = lines.map(|line| line.trim().parse().unwrap()).collect();
        assert!(numbers[0] == 0 && numbers.is_sorted_by(|earlier, later| earlier < later));
    }
}
