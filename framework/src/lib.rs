//! Trimtab.

pub mod backoff;
pub mod client;
pub mod condition;
pub mod contest;
pub mod delta_fifo;
pub mod events;
pub mod finalizer;
pub mod object;
pub mod owner;
pub mod selector;
pub mod status;
pub mod store;
#[cfg(feature = "testenv")]
pub mod testenv;
pub mod validation;
pub mod wire;
pub mod workqueue;

pub use object::{Entry, Kind, Metadata, Object, ObjectKey, Scope, Typed, Undecodable};
