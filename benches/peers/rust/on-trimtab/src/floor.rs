//! Receives the bytes of a protobuf watch over Trimtab's connection stack, and only counts the frames.

use anyhow::{Context, Result, ensure};
use http::Request;
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Pod;
use kube_client::client::Body;
use kube_core::params::ListParams;
use trimtab::client::Client;
use work::{Clocks, Tally};

use crate::Done;

async fn watch(client: &Client, query: &str) -> Result<Body> {
    let request = Request::get(format!("/api/v1/pods?watch=true&{query}"));
    let request = request.header("accept", "application/vnd.kubernetes.protobuf").body(Body::empty())?;
    let response = client.kube().send(request).await?;
    ensure!(response.status().is_success(), "the server answered {}", response.status());
    Ok(response.into_body())
}

/// Counts frames until one is a bookmark, or there are `limit`.
async fn count(mut body: Body, limit: usize) -> Result<Tally> {
    // A frame's length, the header of its type, and that type's first letter.
    let (mut head, mut skip, mut count) = (Vec::with_capacity(7), 0, 0);
    while count < limit || skip > 0 {
        let Ok(chunk) = body.frame().await.context("the watch ended")??.into_data() else { continue };
        let mut rest = &chunk[..];
        while !rest.is_empty() {
            let (taken, after) = rest.split_at(rest.len().min(if skip > 0 { skip } else { 7 - head.len() }));
            rest = after;
            if skip > 0 {
                skip -= taken.len();
                continue;
            }
            head.extend_from_slice(taken);
            match head[..] {
                [_, _, _, _, _, _, b'B'] => return Ok(Tally { count, checksum: 0 }),
                [a, b, c, d, _, _, _] => (skip, count) = (u32::from_be_bytes([a, b, c, d]) as usize - 3, count + 1),
                _ => continue,
            }
            head.clear();
        }
    }
    Ok(Tally { count, checksum: 0 })
}

pub async fn list() -> Done {
    let client = Client::connect(Default::default()).await?;
    let clocks = Clocks::start();
    let query = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    Ok((count(watch(&client, query).await?, usize::MAX).await?, clocks.stop()))
}

pub async fn events(n: usize) -> Done {
    let client = Client::connect(Default::default()).await?;
    let list = kube_client::Api::<Pod>::all(client.kube()).list(&ListParams::default().limit(1)).await?;
    let version = list.metadata.resource_version.context("the list has no version")?;
    let query = format!("resourceVersion={version}");
    let body = watch(&client, &query).await?;
    let clocks = Clocks::start();
    work::ready();
    let mut counted = count(body, n).await;
    // A busy server drops a watch that it could not feed in time. An informer goes on from the last version, but this
    // reads none, so it starts over. That makes the round dearer, and the median leaves it out.
    for _ in 0..3 {
        if counted.is_err() {
            counted = count(watch(&client, &query).await?, n).await;
        }
    }
    Ok((counted?, clocks.stop()))
}
