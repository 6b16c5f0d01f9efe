//! Takes ConfigMap values out of a server's message. An admission policy may quote the value that it refuses.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

/// A stretch of this many bytes in common with a value is a quotation.
const QUOTATION: usize = 8;
/// Status keeps less than this of a message, so the rest need not be searched.
const SEARCHED: usize = 2048;
const MASK: &str = "***";

pub(super) fn redact<'a>(message: &str, config_maps: impl IntoIterator<Item = &'a ConfigMap>) -> String {
    let mut text = Text::new(&message[..message.floor_char_boundary(SEARCHED)]);
    for config_map in config_maps {
        let plain = config_map.data.iter().flatten().map(|(_, value)| (value.as_bytes(), json!(value)));
        let binary = config_map.binary_data.iter().flatten().map(|(_, value)| (&value.0[..], json!(value)));
        for (value, encoded) in plain.chain(binary) {
            text.hide(value.trim_ascii());
            // Escaped if it is text, base64 if it is not.
            let encoded = encoded.to_string();
            text.hide(&encoded.as_bytes()[1..encoded.len() - 1]);
        }
    }
    text.masked()
}

struct Text<'a> {
    message: &'a str,
    hidden: Vec<bool>,
    /// Where each stretch of `QUOTATION` bytes starts.
    stretches: HashMap<&'a [u8], Vec<usize>, foldhash::fast::RandomState>,
}

impl<'a> Text<'a> {
    fn new(message: &'a str) -> Self {
        let mut stretches: HashMap<_, Vec<_>, _> = HashMap::default();
        for (start, stretch) in message.as_bytes().windows(QUOTATION).enumerate() {
            stretches.entry(stretch).or_default().push(start);
        }
        Self { message, hidden: vec![false; message.len()], stretches }
    }

    fn hide(&mut self, value: &[u8]) {
        for stretch in value.windows(QUOTATION) {
            for start in self.stretches.remove(stretch).into_iter().flatten() {
                self.hidden[start..start + QUOTATION].fill(true);
            }
        }
        if !(1..QUOTATION).contains(&value.len()) {
            return;
        }
        // A short value counts only as a whole word: hiding every `a` would leave nothing to read.
        let bytes = self.message.as_bytes();
        let is_edge = |at: Option<usize>| at.and_then(|at| bytes.get(at)).is_none_or(|it| !it.is_ascii_alphanumeric());
        for (start, _) in bytes.windows(value.len()).enumerate().filter(|(_, stretch)| *stretch == value) {
            if is_edge(start.checked_sub(1)) && is_edge(Some(start + value.len())) {
                self.hidden[start..start + value.len()].fill(true);
            }
        }
    }

    fn masked(&self) -> String {
        let mut masked = String::new();
        for (start, c) in self.message.char_indices() {
            if !self.hidden[start..start + c.len_utf8()].contains(&true) {
                masked.push(c);
            } else if !masked.ends_with(MASK) {
                masked.push_str(MASK);
            }
        }
        masked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_hidden_however_they_are_quoted() {
        let config_map: ConfigMap = serde_json::from_value(json!({
            "metadata": {},
            "data": {"file": "user=bob\npassword=correct-horse\n", "pin": "4711\n", "q": "a\"b", "x": "a", "e": ""},
            "binaryData": {"key": "c2VjcmV0LWJ5dGVz"},
        }))
        .unwrap();
        for (message, redacted) in [
            ("denied: user=bob\npassword=correct-horse\n!", "denied: ***\n!"),
            (r#"denied: "user=bob\npassword=correct-horse\n""#, r#"denied: "***""#),
            ("é correct-horse is weak", "é *** is weak"),
            ("pin 4711 is not 47110", "pin *** is not 47110"),
            (r#"got "a\"b""#, r#"got "***""#),
            ("secret-bytes or c2VjcmV0LWJ5dGVz", "*** or ***"),
            ("exceeded quota: maps", "exceeded quota: maps"),
        ] {
            assert_eq!(redact(message, [&config_map]), redacted);
        }
    }
}
