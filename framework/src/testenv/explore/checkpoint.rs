//! Puts the cluster back as it was before the first step.
//!
//! This writes to etcd directly, so it covers every kind, and no finalizer or webhook can hold it up. The API server
//! sees the changes through its watch of etcd, as if another API server had made them.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::testenv::{Error, TestEnv, admin::Admin};

pub(super) struct Checkpoint(Arc<Mutex<BTreeMap<String, Saved>>>);

/// Keys and values stay in base64, as etcd's JSON has them.
struct Saved {
    value: Value,
    /// The revision at which etcd last had this value.
    revision: Value,
}

impl Checkpoint {
    pub(super) async fn take(env: &TestEnv) -> Result<Self, Error> {
        let pairs = env.run(|plane| read_all(&plane.etcd_admin(), false)).await.map_err(failed)?;
        let save = |(key, mut pair): (String, Value)| {
            (key, Saved { value: pair["value"].take(), revision: pair["mod_revision"].take() })
        };
        Ok(Self(Mutex::new(pairs.into_iter().map(save).collect()).into()))
    }

    pub(super) async fn restore(&self, env: &TestEnv) -> Result<(), Error> {
        let saved = self.0.clone();
        env.run(move |plane| restore(&plane.etcd_admin(), &mut saved.lock())).await.map_err(failed)
    }
}

fn restore(etcd: &Admin, saved: &mut BTreeMap<String, Saved>) -> Result<(), String> {
    let present = read_all(etcd, true)?;
    for key in present.keys().filter(|key| !saved.contains_key(*key)) {
        call(etcd, "deleterange", &json!({"key": key}))?;
    }
    for (key, saved) in saved {
        if present.get(key).is_none_or(|pair| pair["mod_revision"] != saved.revision) {
            saved.revision =
                call(etcd, "put", &json!({"key": key, "value": saved.value}))?["header"]["revision"].take();
        }
    }
    Ok(())
}

fn read_all(etcd: &Admin, keys_only: bool) -> Result<BTreeMap<String, Value>, String> {
    // `0` is the character after `/`.
    let [key, end] = ["/registry/", "/registry0"].map(|key| BASE64_STANDARD.encode(key));
    let reply = call(etcd, "range", &json!({"key": key, "range_end": end, "keys_only": keys_only}))?;
    let pairs = reply["kvs"].as_array().ok_or("etcd lists no keys")?;
    Ok(pairs.iter().filter_map(|pair| Some((pair["key"].as_str()?.to_owned(), pair.clone()))).collect())
}

fn call(etcd: &Admin, method: &str, body: &Value) -> Result<Value, String> {
    etcd.send(Method::POST, &format!("/v3/kv/{method}"), body.to_string())
}

fn failed(reason: String) -> Error {
    Error::request("reset the cluster between two runs")(reason)
}
