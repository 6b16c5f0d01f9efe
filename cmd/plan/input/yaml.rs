//! Cuts YAML into documents where kubectl does: at lines that start with `---`, before anything is parsed. So a mistake
//! in one document cannot reach into the next.

use super::{Fault, MAX_ALIAS_BYTES, NO_BREAK_SPACE, Parsed, template, tree};

/// The documents of `text`, which starts at `first_line` of its file.
pub(super) fn parse(text: &str, first_line: usize) -> Vec<Parsed> {
    let mut documents = Vec::new();
    let mut alias_budget = MAX_ALIAS_BYTES;
    let (mut start, mut start_line, mut end) = (0, first_line, 0);
    for (number, line) in (first_line..).zip(text.split_inclusive('\n')) {
        if let Some(after) = line.strip_prefix("---").map(str::trim) {
            documents.extend(document(&text[start..end], start_line, &mut alias_budget));
            if !after.is_empty() && !after.starts_with('#') {
                documents.push(Err(Fault::new(number, "only a comment may follow `---` on its line")));
            }
            (start, start_line) = (end + line.len(), number + 1);
        }
        end += line.len();
    }
    documents.extend(document(&text[start..], start_line, &mut alias_budget));
    documents
}

fn document(text: &str, first_line: usize, alias_budget: &mut usize) -> Option<Parsed> {
    let parsed = check_characters(text).and_then(|()| tree::parse(text, alias_budget)).transpose()?;
    let in_file = |line: usize| first_line + line.saturating_sub(1);
    Some(match parsed {
        Ok((line, value)) => Ok((in_file(line), value)),
        Err(fault) => {
            let fault = likelier_cause(text, fault.line).unwrap_or(fault);
            Err(Fault { line: in_file(fault.line), ..fault })
        }
    })
}

/// What a parser's message about `line` would not reveal.
fn likelier_cause(text: &str, line: usize) -> Option<Fault> {
    if let Some(line) = template::first_action(text) {
        return Some(Fault::new(line, template::ADVICE));
    }
    let mut nearby = (1..=line).zip(text.lines()).skip(line.saturating_sub(2));
    let (line, _) = nearby
        .find(|(_, text)| text.contains(":\u{a0}") || text.trim_start_matches([' ', '-']).starts_with('\u{a0}'))?;
    Some(Fault::new(line, NO_BREAK_SPACE))
}

fn check_characters(text: &str) -> Result<(), Fault> {
    let is_refused = |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}');
    let Some((at, c)) = text.char_indices().find(|&(_, c)| is_refused(c)) else { return Ok(()) };
    let line = 1 + text[..at].matches('\n').count();
    Err(Fault::new(line, format_args!("YAML does not allow the control character U+{:04X}", u32::from(c))))
}
