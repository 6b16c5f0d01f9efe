//! Finds its way in JSON text without parsing it. Whatever it lets through, `serde_json` checks later.

/// Follows one object or array, across chunks, to its closing bracket.
#[derive(Default)]
pub(super) struct Nesting {
    depth: usize,
    /// The greatest depth so far.
    pub(super) deepest: usize,
    in_string: bool,
    /// The last chunk ended in a backslash.
    escaped: bool,
}

impl Nesting {
    /// Reads on from the opening bracket or the last chunk. Returns the length of `chunk` up to the value's end.
    pub(super) fn advance(&mut self, chunk: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < chunk.len() {
            if self.in_string {
                at += self.leave_string(&chunk[at..])?;
                continue;
            }
            match chunk[at] {
                b'"' => self.in_string = true,
                b'{' | b'[' => {
                    self.depth += 1;
                    self.deepest = self.deepest.max(self.depth);
                }
                b'}' | b']' if self.depth <= 1 => {
                    self.depth = 0;
                    return Some(at + 1);
                }
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            at += 1;
        }
        None
    }

    fn leave_string(&mut self, chunk: &[u8]) -> Option<usize> {
        let mut at = usize::from(std::mem::take(&mut self.escaped));
        loop {
            at += memchr::memchr2(b'"', b'\\', &chunk[at..])?;
            if chunk[at] == b'"' {
                self.in_string = false;
                return Some(at + 1);
            }
            at += 2;
            if at > chunk.len() {
                self.escaped = true;
                return None;
            }
        }
    }
}

/// Where the value of member `name` begins, in the object that begins at `at`.
pub(super) fn member(json: &[u8], at: usize, name: &str) -> Option<usize> {
    let mut at = after(json, at, b'{')?;
    loop {
        let key = after(json, at, b'"')?;
        let key_end = value_end(json, key - 1)?;
        let value = skip_space(json, after(json, key_end, b':')?);
        if &json[key..key_end - 1] == name.as_bytes() {
            return Some(value);
        }
        at = after(json, value_end(json, value)?, b',')?;
    }
}

/// Where the value that begins at `at` ends.
pub(super) fn value_end(json: &[u8], at: usize) -> Option<usize> {
    let rest = json.get(at..)?;
    let length = match rest.first()? {
        b'{' | b'[' => Nesting::default().advance(rest)?,
        b'"' => 1 + Nesting::default().leave_string(&rest[1..])?,
        _ => rest.iter().position(|byte| matches!(byte, b',' | b'}' | b']'))?,
    };
    Some(at + length)
}

fn after(json: &[u8], at: usize, expected: u8) -> Option<usize> {
    let at = skip_space(json, at);
    (*json.get(at)? == expected).then_some(at + 1)
}

fn skip_space(json: &[u8], at: usize) -> usize {
    at + json.iter().skip(at).take_while(|byte| byte.is_ascii_whitespace()).count()
}
