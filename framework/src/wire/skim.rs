//! Picks an object's identity out of JSON that is too large to keep or too odd to parse, in constant memory.

use kube_core::ObjectMeta;

/// No name, UID or resourceVersion is longer.
const MAX_TEXT: usize = 1024;

#[derive(Default)]
pub(super) struct Skim {
    depth: usize,
    in_string: bool,
    escaped: bool,
    in_value: bool,
    /// The start of the latest string, with its quotes.
    text: Vec<u8>,
    /// The current key at each of the outermost levels.
    path: [String; 3],
    is_event: bool,
    pub(super) event_type: Option<String>,
    pub(super) metadata: ObjectMeta,
}

impl Skim {
    pub(super) fn of_object() -> Self {
        Self::default()
    }

    pub(super) fn of_event() -> Self {
        Self { is_event: true, ..Self::default() }
    }

    pub(super) fn feed(&mut self, chunk: &[u8]) {
        for &byte in chunk {
            if self.in_string { self.string_byte(byte) } else { self.structure_byte(byte) }
        }
    }

    fn string_byte(&mut self, byte: u8) {
        if self.text.len() < MAX_TEXT {
            self.text.push(byte);
        }
        let escaped = self.escaped;
        self.escaped = !escaped && byte == b'\\';
        if !escaped && byte == b'"' {
            self.in_string = false;
            if self.in_value {
                self.keep_if_wanted();
            }
        }
    }

    fn structure_byte(&mut self, byte: u8) {
        match byte {
            b'"' => {
                self.in_string = true;
                self.text.clear();
                self.text.push(byte);
            }
            b':' => {
                self.in_value = true;
                if let Some(key) = self.path.get_mut(self.depth.wrapping_sub(1)) {
                    *key = serde_json::from_slice(&self.text).unwrap_or_default();
                }
            }
            b'{' | b'[' => {
                if let Some(key) = self.path.get_mut(self.depth) {
                    key.clear();
                }
                self.depth += 1;
                self.in_value = false;
            }
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            b',' => self.in_value = false,
            _ => {}
        }
    }

    fn keep_if_wanted(&mut self) {
        let path = self.path.each_ref().map(String::as_str);
        let slot = match (self.is_event, path.get(..self.depth).unwrap_or_default()) {
            (true, ["type"]) => &mut self.event_type,
            (true, ["object", "metadata", field]) | (false, ["metadata", field]) => match *field {
                "name" => &mut self.metadata.name,
                "namespace" => &mut self.metadata.namespace,
                "uid" => &mut self.metadata.uid,
                "resourceVersion" => &mut self.metadata.resource_version,
                _ => return,
            },
            _ => return,
        };
        *slot = serde_json::from_slice(&self.text).ok();
    }
}
