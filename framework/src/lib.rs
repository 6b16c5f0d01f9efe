//! Trimtab.

pub mod backoff;
pub mod workqueue;
