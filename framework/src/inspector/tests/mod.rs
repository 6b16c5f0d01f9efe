//! The inspector of managers on scripted informers, asked over loopback.

mod bounds;
mod guard;
mod keys;
mod pipeline;
mod rejections;
mod resources;
mod search;

use std::{
    future::{Ready, ready},
    net::SocketAddr,
};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    client::Client,
    controller::{Action, Built, Context, Error},
    informer::tests::{client, idle},
    manager::{Manager, Settings, tests::start},
    object::ObjectKey,
    testenv::eventually,
};

fn settings() -> Settings {
    Settings { inspect_address: Some(([127, 0, 0, 1], 0).into()), ..Settings::default() }
}

/// Answers each write with its own body.
fn echo() -> Client {
    client(|_, body| (200, if body.is_null() { json!({}) } else { body }))
}

struct Page(SocketAddr);

impl Page {
    async fn of(controller: Built) -> Self {
        Self::with(echo(), settings(), controller).await
    }

    async fn with(client: Client, settings: Settings, controller: Built) -> Self {
        Self::serving(Manager::new(client, settings).unwrap(), controller).await
    }

    async fn serving(mut manager: Manager, controller: Built) -> Self {
        let address = manager.inspect_address().unwrap();
        manager.add(controller);
        start(manager);
        idle().await;
        Self(address)
    }

    /// The status code, the headers and the body.
    async fn send(&self, head: &str) -> (u16, String, String) {
        let (mut stream, mut reply) = (TcpStream::connect(self.0).await.unwrap(), String::new());
        stream.write_all(format!("{head}\r\nConnection: close\r\n\r\n").as_bytes()).await.unwrap();
        stream.read_to_string(&mut reply).await.unwrap();
        let (headers, body) = reply.split_once("\r\n\r\n").unwrap();
        (headers.split(' ').nth(1).unwrap().parse().unwrap(), headers.into(), body.into())
    }

    async fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.send(&format!("GET {path} HTTP/1.1\r\nHost: localhost")).await.2).unwrap()
    }

    /// The first reply in which `pointer` leads to `wanted`.
    async fn until(&self, path: &str, pointer: &str, wanted: impl Into<Value>) -> Value {
        let wanted = wanted.into();
        let look = || async { Some(self.get(path).await).filter(|reply| reply.pointer(pointer) == Some(&wanted)) };
        eventually(&format!("{wanted} at {pointer} of {path}"), look).await
    }

    async fn key(&self, search: &str, pointer: &str, wanted: impl Into<Value>) -> Value {
        self.until(&format!("/api/keys?search={search}"), &format!("/keys/0{pointer}"), wanted).await["keys"][0].take()
    }
}

/// One field of each item of a list.
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

fn done(_: ObjectKey, _: Context) -> Ready<Result<Action, Error>> {
    ready(Ok(Action::done()))
}
