//! The calls that a pass makes to OCI. Each is listed in the inspector, among the reconcile's writes.

use trimtab::client::Client;

use crate::lb_registrar::oci::{BackendSet, Balancer, Error, Update, WorkState};

pub(super) async fn get_set(client: &Client, balancer: &Balancer, set: &str) -> Result<BackendSet, Error> {
    let answer = balancer.get_set(set).await;
    client.record_call("get", format_args!("OCI backend set {set}"), &answer);
    answer
}

pub(super) async fn put_set(
    client: &Client,
    balancer: &Balancer,
    set: &str,
    update: &Update,
) -> Result<Option<String>, Error> {
    let answer = balancer.put_set(update).await;
    client.record_call("update", format_args!("OCI backend set {set}"), &answer);
    answer
}

pub(super) async fn work_request(client: &Client, balancer: &Balancer, id: &str) -> Result<WorkState, Error> {
    let answer = balancer.work_request(id).await;
    client.record_call("get", format_args!("OCI work request {id}"), &answer);
    answer
}

pub(super) async fn is_busy(client: &Client, balancer: &Balancer) -> Result<bool, Error> {
    let answer = balancer.is_busy().await;
    client.record_call("get", "OCI load balancer's state", &answer);
    answer
}
