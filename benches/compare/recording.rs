//! One Pod as a real API server sent it, stamped into many and framed as that server frames them.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result};
use hyper::body::Bytes;
use parking_lot::Mutex;
use serde_json::json;

use crate::pod;
use crate::protobuf::{self, field};
use crate::rest::{JSON, PROTOBUF, Rest};

/// Versions count up from here, so all have the same width.
const FIRST_VERSION: usize = 10_000_000;
const MAGIC: &[u8] = b"k8s\0";
/// An envelope ends with an empty encoding and an empty content type.
const ENVELOPE_END: &[u8] = b"\x1a\0\x22\0";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    Json,
    Protobuf,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Framing {
    Listed,
    Added,
    Modified,
}

pub(crate) struct Recording {
    running: Snapshot,
    succeeded: Snapshot,
    /// By the number of Pods.
    stamped: Mutex<HashMap<(usize, Format, Framing), Bytes>>,
}

/// Pod 0 at [`FIRST_VERSION`], without its kind.
struct Snapshot {
    uid: String,
    json: Vec<u8>,
    protobuf: Vec<u8>,
}

impl Snapshot {
    async fn take(rest: &Rest) -> Result<Self> {
        let (path, first) = (pod::path(0), FIRST_VERSION.to_string());
        let metadata = &rest.read(&path).await?["metadata"];
        let uid = metadata["uid"].as_str().context("the Pod has no uid")?.to_owned();
        let json = String::from_utf8(rest.get(&path, JSON).await?.into())?;
        let json = json.trim_end().replacen(r#""kind":"Pod","apiVersion":"v1","#, "", 1).replacen(
            &format!(r#""resourceVersion":{}"#, metadata["resourceVersion"]),
            &format!(r#""resourceVersion":"{first}""#),
            1,
        );
        let envelope = rest.get(&path, PROTOBUF).await?;
        let [_, raw, _] = protobuf::split(envelope.strip_prefix(MAGIC).context("the reply is not protobuf")?, 2);
        Ok(Self { uid, json: json.into(), protobuf: protobuf::replace(raw, &[1, 6], first.as_bytes()) })
    }
}

impl Recording {
    pub(crate) async fn make(rest: &Rest) -> Result<Self> {
        rest.create_namespace(&pod::namespace(0)).await?;
        pod::create(rest, 0).await?;
        let running = Snapshot::take(rest).await?;
        pod::set_phase(rest, 0, "Succeeded").await?;
        let succeeded = Snapshot::take(rest).await?;
        eprint!(" (a Pod is {} bytes of JSON, or {} of protobuf)", running.json.len(), running.protobuf.len());
        Ok(Self { running, succeeded, stamped: Mutex::default() })
    }

    /// The body of a list that holds `page` of all the Pods. Its continue token is the number of the next.
    pub(crate) fn list(&self, pods: usize, format: Format, page: Range<usize>) -> Vec<Bytes> {
        let all = self.stamped(pods, format, Framing::Listed);
        let items = all.slice(all.len() / pods * page.start..all.len() / pods * page.end);
        let (version, next) = (version(pods), if page.end < pods { page.end.to_string() } else { String::new() });
        match format {
            Format::Json => {
                let mut metadata = json!({"resourceVersion": version});
                if !next.is_empty() {
                    metadata["continue"] = next.into();
                }
                let head = format!(r#"{{"kind":"PodList","apiVersion":"v1","metadata":{metadata},"items":["#);
                vec![head.into(), items.slice(1..), "]}\n".into()]
            }
            Format::Protobuf => {
                let metadata = field(1, [field(1, ""), field(2, version), field(3, next)].concat());
                let head = [envelope_start("PodList", metadata.len() + items.len()), metadata].concat();
                vec![head.into(), items, ENVELOPE_END.into()]
            }
        }
    }

    /// A list item or a watch event for each Pod, all of one length.
    pub(crate) fn stamped(&self, pods: usize, format: Format, framing: Framing) -> Bytes {
        self.stamped.lock().entry((pods, format, framing)).or_insert_with(|| self.stamp(pods, format, framing)).clone()
    }

    fn stamp(&self, pods: usize, format: Format, framing: Framing) -> Bytes {
        let (snapshot, earlier) =
            if framing == Framing::Modified { (&self.succeeded, pods + 1) } else { (&self.running, 0) };
        let object = if format == Format::Json { &snapshot.json } else { &snapshot.protobuf };
        let mut frame = match (framing, format) {
            (Framing::Listed, Format::Json) => [b",", &object[..]].concat(),
            (Framing::Listed, Format::Protobuf) => field(2, object),
            (Framing::Added, _) => event(format, "ADDED", "Pod", object),
            (Framing::Modified, _) => event(format, "MODIFIED", "Pod", object),
        };
        let marks = |i, uid, version| pod::marks(i).into_iter().chain([uid, version]);
        let places = |mark: String| (0..frame.len()).filter(|&at| frame[at..].starts_with(mark.as_bytes())).collect();
        let places: Vec<Vec<_>> = marks(0, snapshot.uid.clone(), version(0)).map(places).collect();
        assert!(places.iter().all(|places| !places.is_empty()), "the recorded Pod has every mark");

        let mut all = Vec::with_capacity(frame.len() * pods);
        for i in 0..pods {
            let uid = format!("{i:08x}{}", &snapshot.uid[8..]);
            for (mark, places) in marks(i, uid, version(earlier + i)).zip(&places) {
                places.iter().for_each(|&at| frame[at..at + mark.len()].copy_from_slice(mark.as_bytes()));
            }
            all.extend_from_slice(&frame);
        }
        all.into()
    }
}

/// The event that ends a streaming list.
pub(crate) fn bookmark(pods: usize, format: Format) -> Bytes {
    let (version, end) = (version(pods), "k8s.io/initial-events-end");
    let object = match format {
        Format::Json => {
            let metadata = json!({"resourceVersion": version, "annotations": {end: "true"}});
            json!({"metadata": metadata, "spec": {"containers": null}, "status": {}}).to_string().into()
        }
        Format::Protobuf => {
            let metadata = [field(6, version), field(12, [field(1, end), field(2, "true")].concat())].concat();
            [field(1, metadata), field(2, ""), field(3, "")].concat()
        }
    };
    event(format, "BOOKMARK", "Pod", &object).into()
}

/// The event that ends a watch whose version is too old.
pub(crate) fn expired(format: Format) -> Bytes {
    let (status, message, reason) = ("Failure", "too old resource version", "Expired");
    let object = match format {
        Format::Json => json!({"metadata": {}, "status": status, "message": message, "reason": reason, "code": 410})
            .to_string()
            .into(),
        Format::Protobuf => {
            [field(1, ""), field(2, status), field(3, message), field(4, reason), protobuf::integer(6, 410)].concat()
        }
    };
    event(format, "ERROR", "Status", &object).into()
}

fn version(changes: usize) -> String {
    (FIRST_VERSION + changes).to_string()
}

fn event(format: Format, change: &str, kind: &str, object: &[u8]) -> Vec<u8> {
    match format {
        Format::Json => {
            let head = format!(r#"{{"type":"{change}","object":{{"kind":"{kind}","apiVersion":"v1","#);
            [head.as_bytes(), &object[1..], b"}\n"].concat()
        }
        Format::Protobuf => {
            let envelope = [&envelope_start(kind, object.len()), object, ENVELOPE_END].concat();
            let event = [field(1, change), field(2, field(1, envelope))].concat();
            [&(event.len() as u32).to_be_bytes(), &event[..]].concat()
        }
    }
}

fn envelope_start(kind: &str, length: usize) -> Vec<u8> {
    [MAGIC, &field(1, [field(1, "v1"), field(2, kind)].concat()), &protobuf::head(2, length)].concat()
}
