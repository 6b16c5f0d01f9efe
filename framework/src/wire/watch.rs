//! A watch is one JSON event to a line.

use std::{mem, ops::Range};

use bytes::BytesMut;
use kube_core::ObjectMeta;

use super::{
    Decoded, Decoder, MAX_OBJECT_SIZE, Malformed, WatchEvent, decode,
    json::{self, Nesting},
    metadata_of,
    skim::Skim,
};
use crate::object::{Object, annotations_of};

const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";
const NO_EVENT: Malformed = Malformed("it holds a line that is no watch event");

pub(crate) struct WatchCodec<K> {
    decoder: Decoder<K>,
    /// This many bytes of the buffer are known to hold no line break.
    scanned: usize,
    /// Takes the current line in place of the buffer, once it is oversized.
    skim: Option<Box<Skim>>,
}

impl<K: Object> WatchCodec<K> {
    pub(crate) fn new(decoder: Decoder<K>) -> Self {
        Self { decoder, scanned: 0, skim: None }
    }

    fn event(&self, line: &mut [u8]) -> Result<WatchEvent<K>, Malformed> {
        let (event_type, object, depth) = split(line).ok_or(NO_EVENT)?;
        let change = change_of(&line[event_type.clone()]);
        match (change, &line[event_type]) {
            (Some(change), _) => self.decoder.decode_of_depth(&mut line[object], depth).map(change),
            (None, b"BOOKMARK") => bookmark(metadata_of(&line[object])),
            (None, b"ERROR") => serde_json::from_slice(&line[object]).map(WatchEvent::Error).map_err(|_| NO_EVENT),
            (None, _) => Err(NO_EVENT),
        }
    }
}

impl<K: Object> tokio_util::codec::Decoder for WatchCodec<K> {
    type Item = WatchEvent<K>;
    type Error = Malformed;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<WatchEvent<K>>, Malformed> {
        loop {
            let end = memchr::memchr(b'\n', &buffer[self.scanned..]).map(|at| self.scanned + at + 1);
            self.scanned = end.unwrap_or(buffer.len());
            if self.skim.is_some() || self.scanned > MAX_OBJECT_SIZE {
                let skim = self.skim.get_or_insert_with(|| Box::new(Skim::of_event()));
                skim.feed(&buffer.split_to(mem::take(&mut self.scanned)));
            }
            if end.is_none() {
                return Ok(None);
            }
            if let Some(skim) = self.skim.take() {
                let change = change_of(skim.event_type.unwrap_or_default().as_bytes()).ok_or(NO_EVENT)?;
                return decode::oversized(skim.metadata).map(change).map(Some);
            }
            let mut line = buffer.split_to(mem::take(&mut self.scanned));
            if !line.trim_ascii().is_empty() {
                return self.event(&mut line).map(Some);
            }
        }
    }

    /// Half an event is dropped: the next watch starts before it, and so gets it again.
    fn decode_eof(&mut self, buffer: &mut BytesMut) -> Result<Option<WatchEvent<K>>, Malformed> {
        self.decode(buffer)
    }
}

type Change<K> = fn(Decoded<K>) -> WatchEvent<K>;

pub(super) fn change_of<K>(event_type: &[u8]) -> Option<Change<K>> {
    match event_type {
        b"ADDED" => Some(WatchEvent::Added),
        b"MODIFIED" => Some(WatchEvent::Modified),
        b"DELETED" => Some(WatchEvent::Deleted),
        _ => None,
    }
}

pub(super) fn bookmark<K>(metadata: ObjectMeta) -> Result<WatchEvent<K>, Malformed> {
    let is_end = annotations_of(&metadata).get(INITIAL_EVENTS_END).is_some_and(|value| value == "true");
    let version = metadata.resource_version.filter(|version| !version.is_empty()).ok_or(NO_EVENT)?;
    Ok(if is_end { WatchEvent::InitialEventsEnd(version) } else { WatchEvent::Bookmark(version) })
}

/// Where in the line the event's type (inside its quotes) and its object stand, and how deeply that is nested.
fn split(line: &[u8]) -> Option<(Range<usize>, Range<usize>, usize)> {
    let event_type = json::member(line, 0, "type").filter(|&at| line.get(at) == Some(&b'"'))?;
    let object = json::member(line, 0, "object").filter(|&at| line.get(at) == Some(&b'{'))?;
    let mut nesting = Nesting::default();
    let length = nesting.advance(&line[object..])?;
    Some((event_type + 1..json::value_end(line, event_type)? - 1, object..object + length, nesting.deepest))
}
