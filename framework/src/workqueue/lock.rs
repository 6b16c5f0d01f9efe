//! The queue's lock, which is held for nanoseconds and taken millions of times.
//!
//! A usual mutex spends an atomic operation to learn, as it unlocks, whether anyone must be woken. That is a quarter of
//! a key's whole cost here. This one unlocks with a plain store, and whoever finds it taken comes back unasked.

use std::time::Duration;
use std::{hint, thread};

use spinning_top::Spinlock;
use spinning_top::guard::SpinlockGuard;

/// How often a thread tries again before it concludes that the holder has a long task, or has lost its processor.
const SPINS: usize = 4;
const NAP: Duration = Duration::from_micros(50);

pub(super) struct Lock<T>(Spinlock<T>);

impl<T> Lock<T> {
    pub(super) fn new(value: T) -> Self {
        Self(Spinlock::new(value))
    }

    #[inline]
    pub(super) fn lock(&self) -> SpinlockGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.lock_after_a_pause())
    }

    /// Handing the state from one core's cache to another's costs more than an operation does. So a thread that finds
    /// the lock taken stays away for some microseconds, in which the other gets through many operations. After that it
    /// sleeps between tries, so that it never keeps a processor from the holder.
    #[cold]
    fn lock_after_a_pause(&self) -> SpinlockGuard<'_, T> {
        let mut tries = 0..SPINS;
        loop {
            match tries.next() {
                Some(_) => (0..256).for_each(|_| hint::spin_loop()),
                None => thread::sleep(NAP),
            }
            if let Some(guard) = self.0.try_lock() {
                return guard;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_threads_than_cores_all_get_their_turns_past_a_holder_that_sleeps() {
        let count = Lock::new(0);
        thread::scope(|scope| {
            for _ in 0..16 {
                scope.spawn(|| {
                    for turn in 0..1000 {
                        let mut count = count.lock();
                        let before = *count;
                        if turn % 500 == 0 {
                            thread::sleep(Duration::from_millis(1));
                        }
                        *count = before + 1;
                    }
                });
            }
        });
        assert_eq!(*count.lock(), 16_000);
    }
}
