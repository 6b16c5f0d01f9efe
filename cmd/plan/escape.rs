//! Text from files and clusters, in forms that a terminal shows and does not obey.

use serde::Serialize;

/// Control characters, and those that break or reorder a line.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with escapes such as `\n` and `\u{1b}`.
pub(super) fn line(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) });
    escaped
}

/// JSON that decodes to exactly `value`.
pub(super) fn json(value: &impl Serialize) -> anyhow::Result<String> {
    let mut escaped = String::new();
    // Outside strings, where an escape would not do, the only such character is the line feed.
    for c in serde_json::to_string_pretty(value)?.chars() {
        if is_unsafe(c) && c != '\n' {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    Ok(escaped + "\n")
}

/// YAML that decodes to exactly `value`. Where block style would hold a raw character, it is written as JSON.
pub(super) fn yaml(value: &impl Serialize) -> anyhow::Result<String> {
    let yaml = serde_saphyr::to_string(value)?;
    if yaml.chars().any(|c| is_unsafe(c) && c != '\n') { json(value) } else { Ok(yaml) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn no_form_holds_a_raw_control_character_and_data_survives() {
        for c in ['\0', '\x07', '\t', '\r', '\x1b', '\x7f', '\u{85}', '\u{9b}', '\u{2028}', '\u{202e}', '\u{2067}'] {
            let value = json!({format!("k{c}"): [format!("é{c}[2J"), format!("two\nlines{c}"), "8080", "no"]});
            let (json, yaml) = (json(&value).unwrap(), yaml(&value).unwrap());
            assert!(!json.contains(c) && !yaml.contains(c) && !line(&c.to_string()).contains(c), "{c:?}");
            assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), value);
            assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), value);
        }
        assert_eq!(line("é\n\x1b"), r"é\n\u{1b}");
    }
}
