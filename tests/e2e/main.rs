//! The `trimtab` binary against a real etcd and kube-apiserver.

#[allow(dead_code)]
mod harness;
