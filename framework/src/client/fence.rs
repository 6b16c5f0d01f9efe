use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Lets writes through until a time that an election keeps moving on. It starts shut.
///
/// It shuts by the clock alone, so a process that wakes from a long pause writes nothing, whichever task runs first.
#[derive(Clone, Default)]
pub(crate) struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    pub(crate) fn is_open(&self) -> bool {
        self.0.lock().is_some_and(|until| Instant::now() < until)
    }

    pub(crate) fn open_until(&self, time: Instant) {
        *self.0.lock() = Some(time);
    }

    pub(crate) fn shut(&self) {
        *self.0.lock() = None;
    }
}
