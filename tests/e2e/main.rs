//! The `trimtab` binary against a real etcd and kube-apiserver.

mod command_line;
mod configmap_sync;
mod corner;
mod harness;
mod lb_registrar;
mod manifests;
mod package;
mod plan;
mod replicas;
mod status;
mod target_config;
