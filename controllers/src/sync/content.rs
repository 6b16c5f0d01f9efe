//! The content of a ConfigMap or a Secret, in one form. No I/O.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use md5::Md5;
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512, digest};
use serde::Serialize;
use trimtab::Typed;

use super::family::Family;

pub(crate) const OPAQUE: &str = "Opaque";
pub(crate) const SERVICE_ACCOUNT_TOKEN: &str = "kubernetes.io/service-account-token";
/// Shorter values, such as `true`, turn up in metadata by chance.
const MIN_TELLING_VALUE: usize = 8;
const TELLING_NAMES: [&str; 11] =
    ["applied", "checksum", "digest", "fingerprint", "hash", "secret.value", "sha1", "sha2", "sha3", "sha5", "md5"];

/// ConfigMap or Secret.
pub(crate) trait Synced: Typed + k8s_openapi::Resource + Serialize + Clone {
    const FAMILY: Family;

    fn content(&self) -> Content;
    fn with(metadata: ObjectMeta, content: Content) -> Self;
}

/// All of an object but its metadata. It has no `Debug`, since it holds values.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Content {
    /// A ConfigMap's `data`.
    pub text: BTreeMap<String, String>,
    /// A ConfigMap's `binaryData`, or a Secret's `data`.
    pub binary: BTreeMap<String, ByteString>,
    /// A Secret's type. It is empty for a ConfigMap.
    pub type_: String,
    pub immutable: bool,
}

impl Synced for ConfigMap {
    const FAMILY: Family = Family::ConfigMaps;

    fn content(&self) -> Content {
        let (text, binary) = (self.data.clone().unwrap_or_default(), self.binary_data.clone().unwrap_or_default());
        Content { text, binary, type_: String::new(), immutable: self.immutable == Some(true) }
    }

    fn with(metadata: ObjectMeta, Content { text, binary, immutable, .. }: Content) -> Self {
        Self {
            metadata,
            data: unless_empty(text),
            binary_data: unless_empty(binary),
            immutable: immutable.then_some(true),
        }
    }
}

impl Synced for Secret {
    const FAMILY: Family = Family::Secrets;

    fn content(&self) -> Content {
        let (binary, type_) = (self.data.clone().unwrap_or_default(), self.type_.clone().unwrap_or(OPAQUE.into()));
        Content { text: BTreeMap::new(), binary, type_, immutable: self.immutable == Some(true) }
    }

    fn with(metadata: ObjectMeta, Content { binary, type_, immutable, .. }: Content) -> Self {
        Self {
            metadata,
            data: unless_empty(binary),
            type_: Some(type_),
            immutable: immutable.then_some(true),
            string_data: None,
        }
    }
}

/// Only the start of a hash, since labels cut one short.
fn short_hex(hash: &[u8]) -> String {
    hex::encode(&hash[..16])
}

fn unless_empty<V>(map: BTreeMap<String, V>) -> Option<BTreeMap<String, V>> {
    Some(map).filter(|map| !map.is_empty())
}

impl Content {
    pub(crate) fn keys(&self) -> impl Iterator<Item = &String> {
        self.text.keys().chain(self.binary.keys())
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.text.contains_key(key) || self.binary.contains_key(key)
    }

    /// Whether one of a Secret's values is `text`, apart from white space around it.
    pub(crate) fn has_value(&self, text: &str) -> bool {
        !text.is_empty() && self.binary.values().any(|value| value.0.trim_ascii() == text.as_bytes())
    }

    pub(crate) fn has_values_of(&self, other: &Self) -> bool {
        (&self.text, &self.binary) == (&other.text, &other.binary)
    }

    /// Whether an object with this content has to be deleted before it can have `wanted`.
    pub(crate) fn cannot_become(&self, wanted: &Self) -> bool {
        self.type_ != wanted.type_ || (self.immutable && self != wanted)
    }

    /// Whether it has the keys that the API server asks of a Secret of its type.
    pub(crate) fn fits_its_type(&self) -> bool {
        match self.type_.strip_prefix("kubernetes.io/").unwrap_or_default() {
            "tls" => self.has("tls.crt") && self.has("tls.key"),
            "dockerconfigjson" => self.has(".dockerconfigjson"),
            "dockercfg" => self.has(".dockercfg"),
            "basic-auth" => self.has("username") || self.has("password"),
            "ssh-auth" => self.has("ssh-privatekey"),
            // Kubernetes would put the token back, again and again.
            "service-account-token" => self.has("token"),
            _ => true,
        }
    }

    /// Drops the entries of a Secret's labels or annotations that give one of its values away. Tools keep the last
    /// applied object or a hash of the data there, which would reach a copy even if `keys` leaves that value out.
    pub(crate) fn drop_telling(&self, entries: &mut BTreeMap<String, String>) {
        let forms = |ByteString(value): &ByteString| {
            let hashes =
                [&SHA1_FOR_LEGACY_USE_ONLY, &SHA256, &SHA512].map(|kind| short_hex(digest(kind, value).as_ref()));
            let plain = String::from_utf8_lossy(value).trim().to_owned();
            hashes.into_iter().chain([
                short_hex(&<Md5 as md5::Digest>::digest(value)),
                BASE64_STANDARD.encode(value),
                plain,
            ])
        };
        let telling = self.binary.values().flat_map(forms).filter(|form| form.len() >= MIN_TELLING_VALUE);
        let telling = Vec::from_iter(telling.map(|form| form.to_ascii_lowercase()));
        entries.retain(|key, text| {
            let (key, text) = (key.to_ascii_lowercase(), text.to_ascii_lowercase());
            let tells =
                TELLING_NAMES.iter().any(|word| key.contains(word)) || telling.iter().any(|form| text.contains(form));
            key.starts_with("trimtab.dev/") || !tells
        });
    }

    pub(crate) fn digest(&self) -> Digest {
        let text = self.text.iter().map(|(key, value)| [b"text", key.as_bytes(), value.as_bytes()]);
        let binary = self.binary.iter().map(|(key, value)| [b"binary", key.as_bytes(), &value.0[..]]);
        let mut hash = Context::new(&SHA256);
        hash.update(&[self.immutable.into()]);
        for part in text.chain(binary).flatten().chain([self.type_.as_bytes()]) {
            hash.update(&part.len().to_le_bytes());
            hash.update(part);
        }
        let mut digest = [0; 32];
        digest.copy_from_slice(hash.finish().as_ref());
        Digest(digest)
    }
}

/// Stands for a [`Content`] in the cache. It never leaves the process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Digest([u8; 32]);

impl std::fmt::Debug for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Digest")
    }
}
