//! The `trimtab` binary against a real etcd and kube-apiserver.

mod command_line;
mod configmap_sync;
mod corner;
mod harness;
mod manifests;
mod plan;
mod target_config;
