//! Just enough protobuf to take a recorded message apart and frame it again.

/// A length-delimited field.
pub(crate) fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    [&head(number, content.as_ref().len()), content.as_ref()].concat()
}

/// What precedes the content of such a field, whose number is below 16.
pub(crate) fn head(number: u8, length: usize) -> Vec<u8> {
    varint(number << 3 | 2, length)
}

pub(crate) fn integer(number: u8, value: usize) -> Vec<u8> {
    varint(number << 3, value)
}

fn varint(tag: u8, mut value: usize) -> Vec<u8> {
    let mut bytes = vec![tag];
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// What precedes a length-delimited field, its content, and what follows.
pub(crate) fn split(message: &[u8], number: u8) -> [&[u8]; 3] {
    let mut rest = message;
    loop {
        let before = &message[..message.len() - rest.len()];
        let (tag, value) = (take_varint(&mut rest), take_varint(&mut rest));
        // The API's messages hold nothing but varints and length-delimited fields.
        let (content, after) = rest.split_at(if tag & 7 == 2 { value } else { 0 });
        if tag >> 3 == usize::from(number) {
            return [before, content, after];
        }
        rest = after;
    }
}

/// The message with other content in the field that `path` leads to.
pub(crate) fn replace(message: &[u8], path: &[u8], content: &[u8]) -> Vec<u8> {
    let [number, path @ ..] = path else { return content.to_vec() };
    let [before, old, after] = split(message, *number);
    [before, &field(*number, replace(old, path, content)), after].concat()
}

fn take_varint(bytes: &mut &[u8]) -> usize {
    let last = bytes.iter().position(|byte| byte & 0x80 == 0).expect("the message has the field");
    let digits = bytes.split_off(..=last).unwrap();
    digits.iter().rev().fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f))
}
