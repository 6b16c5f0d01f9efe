//! Finds its way in protobuf without decoding it. Whatever it lets through, prost checks later.

use std::ops::Range;

use crate::wire::Malformed;

const GARBLED: Malformed = Malformed("it is not protobuf");

/// Where a field's value stands, counted from the field's start. It may reach past the bytes at hand.
pub(in crate::wire) struct Field {
    /// 0 for a number, since only strings and messages are ever looked for.
    pub(super) tag: u64,
    pub(super) value: Range<usize>,
}

/// The field at the start of `bytes`, or `None` if they end within its header.
#[inline]
pub(super) fn first(bytes: &[u8]) -> Result<Option<Field>, Malformed> {
    let Some((key, at)) = varint(bytes, 0)? else { return Ok(None) };
    let number = |end| Field { tag: 0, value: end..end };
    Ok(match key & 7 {
        0 => varint(bytes, at)?.map(|(_, end)| number(end)),
        1 => Some(number(at + 8)),
        5 => Some(number(at + 4)),
        2 => match varint(bytes, at)? {
            Some((length, start)) => {
                let end = usize::try_from(length).ok().and_then(|length| length.checked_add(start));
                Some(Field { tag: key >> 3, value: start..end.ok_or(GARBLED)? })
            }
            None => None,
        },
        _ => return Err(GARBLED),
    })
}

/// The value, and where it ends.
#[inline]
fn varint(bytes: &[u8], at: usize) -> Result<Option<(u64, usize)>, Malformed> {
    let mut value = 0;
    for place in 0..10 {
        let Some(byte) = bytes.get(at + place) else { return Ok(None) };
        value |= u64::from(byte & 0x7f) << (7 * place);
        if byte & 0x80 == 0 {
            return Ok(Some((value, at + place + 1)));
        }
    }
    Err(GARBLED)
}

/// Where the first string or message with this tag begins, header included, and where its value stands.
#[inline]
pub(in crate::wire) fn find(bytes: &[u8], tag: u64) -> Option<(usize, Range<usize>)> {
    let mut at = 0;
    loop {
        let field = first(bytes.get(at..)?).ok()??;
        let end = at.checked_add(field.value.end)?;
        if field.tag == tag {
            return Some((at, at + field.value.start..end));
        }
        at = end;
    }
}

/// The value of that field, if all of it is there.
#[inline]
pub(super) fn get(bytes: &[u8], tag: u64) -> Option<&[u8]> {
    bytes.get(find(bytes, tag)?.1)
}

/// As much of that value as is there.
pub(super) fn start_of(bytes: &[u8], tag: u64) -> Option<&[u8]> {
    let (_, value) = find(bytes, tag)?;
    bytes.get(value.start..value.end.min(bytes.len()))
}
