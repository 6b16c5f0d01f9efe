//! Decodes the responses to lists and watches, one object at a time.
//!
//! Each object is decoded as soon as its bytes have arrived, so a response is never held in memory whole. An object
//! that is malformed or too large becomes an [`Undecodable`], and does not affect the others.
//!
//! A controller needs at most [`from_json()`] and [`Packed`] from here. The other types are for implementing a
//! [`ListWatch`](crate::reflector::ListWatch).

mod decode;
mod from_json;
mod json;
mod list;
mod packed;
pub(crate) mod protobuf;
mod skim;
#[cfg(test)]
mod tests;
mod watch;

use kube_core::Status;

use crate::object::Undecodable;
pub(crate) use decode::{Decoder, metadata_of};
pub use from_json::{Mismatch, from_json};
pub(crate) use list::{ListCodec, ListPiece};
pub use packed::Packed;
pub(crate) use watch::WatchCodec;

/// The most bytes that one object may take on the wire: 16 MiB, ten times what etcd stores by default. A larger one
/// is read past without being kept, and counts as undecodable.
pub(crate) const MAX_OBJECT_SIZE: usize = 16 << 20;

/// The result of decoding one object: the object, or its metadata and the reason why it could not be decoded.
pub type Decoded<K> = Result<K, Undecodable>;

/// One event of a watch, as the API server sent it. An informer's handlers get an [`Event`](crate::informer::Event)
/// instead.
#[derive(Debug)]
#[non_exhaustive]
pub enum WatchEvent<K> {
    /// The object was created, or came into the watch's scope.
    Added(Decoded<K>),
    /// The object changed.
    Modified(Decoded<K>),
    /// The object was deleted, or left the watch's scope.
    Deleted(Decoded<K>),
    /// The server has sent everything up to this resourceVersion.
    Bookmark(String),
    /// A streaming list is complete, at this resourceVersion.
    InitialEventsEnd(String),
    /// The server ends the watch with an error, such as `410 Gone` for a resourceVersion that has expired.
    Error(Box<Status>),
}

/// The metadata of one page of a list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The resourceVersion of the whole list, from which a watch can start.
    pub resource_version: String,
    /// The token with which to request the next page. It is `None` or empty on the last page.
    pub continue_token: Option<String>,
}

impl Page {
    /// Creates the metadata of a page. For the last page, pass `None` as `continue_token`.
    pub fn new(resource_version: impl Into<String>, continue_token: Option<String>) -> Self {
        Self { resource_version: resource_version.into(), continue_token }
    }
}

/// A response that is no list, watch or object at all, so that no single key can take the blame.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Malformed(pub(crate) &'static str);

// Codecs must accept I/O errors, although ours are handed bytes and do no I/O.
impl From<std::io::Error> for Malformed {
    fn from(_: std::io::Error) -> Self {
        Self("it could not be read")
    }
}
