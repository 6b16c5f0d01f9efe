//! Trimtab.

pub mod backoff;
#[cfg(feature = "testenv")]
pub mod testenv;
pub mod workqueue;
