//! The `trimtab` binary against a real etcd and kube-apiserver.

mod configmap_sync;
#[allow(dead_code)]
mod harness;
mod manifests;
