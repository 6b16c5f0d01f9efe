//! A list is one JSON object. Its items are cut out as they arrive, and the envelope around them is parsed last.

use bytes::{Buf, BytesMut};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    Decoded, Decoder, MAX_OBJECT_SIZE, Malformed, Page, decode,
    json::{self, Nesting},
    skim::Skim,
};
use crate::object::Object;

/// An envelope holds a kind, a version and a token, so this is generous.
pub(super) const MAX_ENVELOPE_SIZE: usize = 64 << 10;
pub(super) const NO_LIST: Malformed = Malformed("it is not a complete list");

pub(crate) enum ListPiece<K> {
    Item(Decoded<K>),
    End(Page),
}

pub(crate) struct ListCodec<K> {
    decoder: Decoder<K>,
    /// The list so far, with nothing between the brackets of `items`.
    envelope: Vec<u8>,
    place: Place,
}

enum Place {
    Envelope,
    BetweenItems,
    /// `scanned` bytes of the buffer belong to the item. Once it is oversized, they go to `skim` instead.
    Item {
        nesting: Nesting,
        scanned: usize,
        skim: Option<Box<Skim>>,
    },
}

impl<K: Object> ListCodec<K> {
    pub(crate) fn new(decoder: Decoder<K>) -> Self {
        Self { decoder, envelope: Vec::new(), place: Place::Envelope }
    }

    fn read_envelope(&mut self, buffer: &mut BytesMut) -> Result<(), Malformed> {
        let length = memchr::memchr(b'[', buffer).map_or(buffer.len(), |bracket| bracket + 1);
        if self.envelope.len() + length > MAX_ENVELOPE_SIZE {
            return Err(NO_LIST);
        }
        self.envelope.extend_from_slice(&buffer.split_to(length));
        if opens_items(&self.envelope) {
            self.place = Place::BetweenItems;
        }
        Ok(())
    }

    fn page(&self) -> Result<Page, Malformed> {
        #[derive(Deserialize)]
        struct Envelope {
            #[serde(default)]
            kind: String,
            metadata: ListMeta,
            /// Admits only `null` and the brackets that the items were cut from.
            #[serde(rename = "items")]
            _items: Option<[IgnoredAny; 0]>,
        }
        let Envelope { kind, metadata, .. } = serde_json::from_slice(&self.envelope).map_err(|_| NO_LIST)?;
        // Taking anything else for an empty list would delete every cached object.
        let is_list = kind.ends_with("List") || json::member(&self.envelope, 0, "items").is_some();
        if !is_list || !self.envelope.trim_ascii_start().starts_with(b"{") {
            return Err(NO_LIST);
        }
        Ok(Page::new(metadata.resource_version.unwrap_or_default(), metadata.continue_))
    }
}

/// Whether the last byte is the opening bracket of the list's own `items`.
fn opens_items(envelope: &[u8]) -> bool {
    // The end is checked first, so that a run of brackets does not cost a scan each.
    let key = envelope.strip_suffix(b"[").and_then(|rest| rest.trim_ascii_end().strip_suffix(b":"));
    key.is_some_and(|key| key.trim_ascii_end().ends_with(b"\"items\""))
        && json::member(envelope, 0, "items") == Some(envelope.len() - 1)
}

impl<K: Object> tokio_util::codec::Decoder for ListCodec<K> {
    type Item = ListPiece<K>;
    type Error = Malformed;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<ListPiece<K>>, Malformed> {
        while let Some(&next) = buffer.first() {
            match &mut self.place {
                Place::Envelope => self.read_envelope(buffer)?,
                Place::BetweenItems => match next {
                    b'{' => self.place = Place::Item { nesting: Nesting::default(), scanned: 0, skim: None },
                    b']' => self.place = Place::Envelope,
                    b',' | b' ' | b'\t' | b'\r' | b'\n' => buffer.advance(1),
                    _ => return Err(Malformed("an item of the list is not an object")),
                },
                Place::Item { nesting, scanned, skim } => {
                    let end = nesting.advance(&buffer[*scanned..]).map(|length| *scanned + length);
                    *scanned = end.unwrap_or(buffer.len());
                    if skim.is_some() || *scanned > MAX_OBJECT_SIZE {
                        let skim = skim.get_or_insert_with(|| Box::new(Skim::of_object()));
                        skim.feed(&buffer.split_to(std::mem::take(scanned)));
                    }
                    let Some(end) = end else { break };
                    let item = match skim.take() {
                        Some(skim) => decode::oversized(skim.metadata),
                        None => self.decoder.decode_of_depth(&mut buffer.split_to(end), nesting.deepest),
                    };
                    self.place = Place::BetweenItems;
                    return item.map(|item| Some(ListPiece::Item(item)));
                }
            }
        }
        Ok(None)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> Result<Option<ListPiece<K>>, Malformed> {
        match self.decode(buffer)? {
            Some(item) => Ok(Some(item)),
            None => self.page().map(|page| Some(ListPiece::End(page))),
        }
    }
}
