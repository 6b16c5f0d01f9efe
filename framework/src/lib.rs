//! A framework for Kubernetes controllers, after the design of client-go and controller-runtime.
//!
//! ```text
//! API server -> Reflector -> DeltaFifo -> Store -> handlers -> WorkQueue -> workers -> reconcile -> API server
//!               \____________ SharedInformer ____________/     \___________ Controller __________/
//! ```
//!
//! To write an operator, import the [`prelude`] and start with [`controller`], which shows a complete one. The lower
//! layers can also be used alone: the [`workqueue`] knows nothing of Kubernetes, and an [`informer`] needs no
//! controller.
//!
//! | To | Use |
//! |---|---|
//! | Write owned objects, and check readiness | [`controller::Context::apply`], [`from_json`], [`readiness`] |
//! | Write objects that you do not own, and report a status | [`write`](mod@write), [`status`] |
//! | Send any other request | [`client`] |
//! | Validate a spec | [`checked`], [`validation`], [`quantity`], [`selector`] |
//! | Write defaulting, validating or conversion webhooks | `webhook`, with the feature `webhooks` |
//! | Get a `main` with flags, logs and subcommands | `manager::main`, with the feature `cli` |
//! | Cache only part of each object | [`object`], [`Metadata`], [`Packed`], [`informer::Watch`] |
//! | Look up cached objects by key or by index | [`store`] |
//! | Use finalizers, conditions, Events and owner references | [`finalizer`], [`condition`], [`events`], [`owner`] |
//! | Log without blocking | [`logging`] |
//! | Generate RBAC roles | [`rbac`] |
//! | Test with or without a real API server | `testenv`, with the feature `testenv` |
//!
//! Your program chooses the Kubernetes version, with a feature of `k8s-openapi` such as `v1_33`.

pub mod backoff;
pub mod checked;
pub mod client;
pub mod condition;
pub mod controller;
pub mod delta_fifo;
pub mod events;
pub mod finalizer;
pub mod informer;
mod inspector;
pub mod leader;
pub mod logging;
pub mod manager;
pub mod object;
pub mod owner;
pub mod prelude;
mod protobuf;
pub mod quantity;
pub mod rbac;
pub mod readiness;
pub mod reflector;
pub mod selector;
pub mod status;
pub mod store;
#[cfg(feature = "testenv")]
pub mod testenv;
pub mod validation;
#[cfg(feature = "webhooks")]
pub mod webhook;
pub mod wire;
pub mod workqueue;
pub mod write;

pub use object::{Entry, Kind, Metadata, Object, ObjectKey, Scope, Typed, Undecodable};
pub use wire::{Packed, from_json};

// Compiles the manual's code. Only a test of the docs reads the file, so the package builds without it.
#[cfg(doctest)]
#[doc = include_str!("../../docs/writing-a-controller.md")]
mod writing_a_controller {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}
