//! ConfigMapSync and ConfigMapCopy.

mod copying;
mod downtime;
mod ownership;
mod refusals;
mod scene;
mod tenancy;
