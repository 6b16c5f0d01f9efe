//! A client for unit tests, whose requests get prepared replies in turn.

use std::{collections::VecDeque, io, sync::Arc};

use bytes::Bytes;
use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::StreamBody;
use kube_client::client::Body;
use parking_lot::Mutex;

use super::{Client, Settings};

pub(crate) type Reply = io::Result<Response<StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>>>;

/// The requests so far.
pub(crate) type Requests = Arc<Mutex<Vec<Request<Bytes>>>>;

/// Once the replies are used up, requests hang.
pub(crate) fn client(replies: impl IntoIterator<Item = Reply>) -> (Client, Requests) {
    let (mut replies, requests) = (VecDeque::from_iter(replies), Requests::default());
    let log = Arc::clone(&requests);
    let service = tower::service_fn(move |request: Request<Body>| {
        let (reply, log) = (replies.pop_front(), Arc::clone(&log));
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect_bytes().await.unwrap();
            log.lock().push(Request::from_parts(head, body));
            let Some(reply) = reply else { return std::future::pending().await };
            reply
        }
    });
    (Client::from_kube(kube_client::Client::new(service, "default"), Settings::default()), requests)
}

pub(crate) fn reply(code: u16, body: impl Into<Bytes>) -> Reply {
    streamed(code, stream::iter([Ok(body.into())]))
}

/// A body that begins with `start`, and then neither goes on nor ends.
pub(crate) fn stalled(code: u16, start: &'static str) -> Reply {
    streamed(code, stream::iter([Ok(start.into())]).chain(stream::pending()))
}

pub(crate) fn streamed(code: u16, chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Reply {
    let body = StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data)).boxed());
    Ok(Response::builder().status(code).body(body).unwrap())
}

pub(crate) fn retry_after(seconds: &str, reply: Reply) -> Reply {
    let mut reply = reply?;
    reply.headers_mut().insert(http::header::RETRY_AFTER, seconds.parse().unwrap());
    Ok(reply)
}
