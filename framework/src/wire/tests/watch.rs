use tokio_util::codec::Decoder as _;

use super::*;

fn read(body: &str) -> Result<Vec<String>, Malformed> {
    let describe = |event| match event {
        WatchEvent::Added(object) => format!("added {}", describe(object)),
        WatchEvent::Modified(object) => format!("modified {}", describe(object)),
        WatchEvent::Deleted(object) => format!("deleted {}", describe(object)),
        WatchEvent::Bookmark(version) => format!("bookmark {version}"),
        WatchEvent::InitialEventsEnd(version) => format!("end {version}"),
        WatchEvent::Error(status) => format!("error {} {}", status.code, status.reason),
    };
    watch(body.as_bytes().chunks(64 << 10)).map(|events| events.into_iter().map(describe).collect())
}

#[test]
fn every_type_of_event_is_read() {
    let bookmark =
        |end| json!({"metadata": {"resourceVersion": "4", "annotations": {"k8s.io/initial-events-end": end}}});
    let body = [
        event("ADDED", object("a", 1, "")),
        event("MODIFIED", object("a", 2, "")),
        event("DELETED", object("a", 3, "")),
        event("BOOKMARK", bookmark("false")),
        event("BOOKMARK", bookmark("true")),
        event(
            "ERROR",
            json!({"kind": "Status", "metadata": {}, "status": "Failure", "reason": "Expired", "code": 410}),
        ),
    ];
    let expected = ["added dev/a@1", "modified dev/a@2", "deleted dev/a@3", "bookmark 4", "end 4", "error 410 Expired"];
    assert_eq!(read(&body.concat()).unwrap(), expected);
}

#[test]
fn bookmark_need_not_fit_the_type() {
    assert_eq!(read(&event("BOOKMARK", object("", 7, r#""data":7"#))).unwrap(), ["bookmark 7"]);
}

#[test]
fn half_an_event_is_dropped() {
    let [whole, last] = [1, 2].map(|version| event("ADDED", object("a", version, "")));
    for length in 0..last.len() {
        assert_eq!(read(&format!("{whole}{}", &last[..length])).unwrap(), ["added dev/a@1"]);
    }
}

#[test]
fn bad_objects_cost_only_themselves_and_keep_their_event_type() {
    let body = [
        event("MODIFIED", object("a", 1, r#""data":7"#)),
        event("MODIFIED", oversized("b", 2)),
        event("ADDED", object("c", 3, "")),
    ];
    assert_eq!(read(&body.concat()).unwrap(), ["modified dev/a@1!", "modified dev/b@2!", "added dev/c@3"]);
}

#[test]
fn line_that_is_no_event_fails_the_watch() {
    for line in [
        "<html>\n".into(),
        "{\n".into(),
        "{\"type\":\"ADDED\"}\n".into(),
        "{\"type\":7,\"object\":{}}\n".into(),
        event("RENAMED", object("a", 1, "")),
        event("DELETED", "null"),
        event("DELETED", "{}"),
        event("BOOKMARK", "{}"),
        event("ERROR", "7"),
    ] {
        assert!(read(&line).is_err(), "{line}");
    }
}

#[test]
fn endless_line_is_not_kept() {
    let mut codec = WatchCodec::<ConfigMap>::new(Decoder::new(false));
    let mut buffer = BytesMut::from(r#"{"type":"ADDED","object":{"data":""#);
    for megabytes in 1..=18 {
        buffer.extend_from_slice(&vec![b'x'; 1 << 20]);
        assert!(codec.decode(&mut buffer).unwrap().is_none());
        assert_eq!(buffer.is_empty(), megabytes << 20 >= MAX_OBJECT_SIZE);
    }
}
