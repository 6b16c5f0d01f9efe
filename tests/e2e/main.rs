//! The `trimtab` binary against a real etcd and kube-apiserver.

mod chaos;
mod client_go_queue;
mod command_line;
mod explore;
mod formats;
mod inspector;
mod install;
mod lb_registrar;
mod manifests;
mod monitoring;
mod package;
mod plan;
mod replicas;
mod restore;
mod scope;
mod status;
mod sync;
mod target_config;
