//! Text that opens with `{`: a stream of JSON values, unless it turns out to be YAML.

use serde_json::{Deserializer, Value};

use super::{Fault, MAX_DEPTH, Parsed, scalar, template, yaml};

pub(super) fn parse(text: &str) -> Vec<Parsed> {
    let mut documents = Vec::new();
    let mut cursor = Cursor { rest: text, line: 1 };
    loop {
        cursor.advance(cursor.rest.len() - cursor.rest.trim_start().len());
        let mut stream = Deserializer::from_str(cursor.rest).into_iter::<Value>();
        match stream.next() {
            None => return documents,
            Some(Ok(mut value)) => {
                let fits = normalize(&mut value, MAX_DEPTH);
                documents.push(if fits { Ok((cursor.line, value)) } else { Err(Fault::too_deep(cursor.line)) });
                cursor.advance(stream.byte_offset());
            }
            Some(Err(error)) => {
                // kubectl settles on JSON only once it has read two values.
                if matches!(documents[..], [] | [Ok(_)]) {
                    let as_yaml = yaml::parse(cursor.rest, cursor.line);
                    if !matches!(&as_yaml[..], [Err(fault)] if fault.cause != template::ADVICE) {
                        documents.extend(as_yaml);
                        return documents;
                    }
                }
                // Column 0 stands for the line break before that line.
                let line = cursor.line + error.line().saturating_sub(if error.column() == 0 { 2 } else { 1 });
                documents.push(Err(fault(line, &error)));
                cursor.skip_to_object(line);
            }
        }
    }
}

struct Cursor<'a> {
    rest: &'a str,
    line: usize,
}

impl Cursor<'_> {
    fn advance(&mut self, bytes: usize) {
        let (passed, rest) = self.rest.split_at(bytes);
        self.line += passed.matches('\n').count();
        self.rest = rest;
    }

    /// Moves on to where the next document probably starts: a `{` in the first column, at `line` or later.
    fn skip_to_object(&mut self, line: usize) {
        loop {
            self.advance(self.rest.find('\n').map_or(self.rest.len(), |end| end + 1));
            if self.rest.is_empty() || (self.line >= line && self.rest.starts_with('{')) {
                return;
            }
        }
    }
}

fn fault(line: usize, error: &serde_json::Error) -> Fault {
    let message = error.to_string();
    match message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause) {
        "recursion limit exceeded" => Fault::too_deep(line),
        cause if error.column() == 0 => Fault::new(line, format_args!("invalid JSON at the line's end: {cause}")),
        cause => Fault::new(line, format_args!("invalid JSON at column {}: {cause}", error.column())),
    }
}

/// Writes numbers as kubectl sends them. False if `value` is nested deeper than `levels`.
fn normalize(value: &mut Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter_mut().all(|item| normalize(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values_mut().all(|field| normalize(field, levels - 1)),
        Value::Number(number) if number.is_f64() => {
            *value = number.as_f64().map_or(Value::Null, scalar::number);
            true
        }
        _ => true,
    }
}
