//! Keeps the API server's rejections off the page.
//!
//! Validation and admission may quote anything: the object that was sent, the one that is stored, or the ConfigMap that
//! configures a policy. We have not seen all of those, so we cannot mask them. Instead a message is dropped, but for
//! the few openings in which the server only names who refused.

use http::StatusCode;
use kube_core::Status;
use memchr::memmem;

use super::{MAX_TEXT, clip};

pub(super) const WITHHELD: &str = " (the rest is withheld)";
/// How our client's errors bring in a rejection.
const ANSWERED: &str = "the API server answered ";
/// How kube-client's errors do, and a `Status` that a panic prints.
const OTHER_MARKS: [&str; 2] = ["ApiError: ", "Status {"];
/// What comes before a value in serde's errors, and in the panic of an `unwrap`.
const VALUE_MARKS: [&str; 5] =
    ["invalid type", "invalid value", "unknown variant", "unknown field", "on an `Err` value"];
/// How the API server's own messages go on after naming an object, or begin. A status holds such a message bare.
const VERDICTS: [&str; 2] = [" is forbidden: ", "\" is invalid: "];
const OPENINGS: [&str; 4] =
    ["admission webhook \"", "Internal error occurred: ", " cannot be handled as ", "failed to create typed "];
/// A stretch of this many bytes in common with a rejection is a quotation.
const QUOTATION: usize = 12;

/// How a message that names who refused begins, and where the names end.
const REFUSERS: [(&str, &str); 7] = [
    ("Internal error occurred: failed calling webhook \"", ": failed to "),
    ("violates PodSecurity \"", ": "),
    ("unable to create new content in namespace ", " because"),
    ("admission webhook \"", " denied the request"),
    ("ValidatingAdmissionPolicy '", " denied request"),
    ("User \"", " in API group"),
    ("exceeded quota: ", ","),
];

/// The status code, and who refused or which field was invalid.
pub(super) fn gist(code: u16, message: &str) -> String {
    let status = StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason());
    let status = format!("{code} {}", status.unwrap_or("Refused"));
    // The subject is `secrets` or `secrets "name"`. Anything longer may be somebody else's words.
    let after = |verdict| message.split_once(verdict).filter(|(subject, _)| subject.split(' ').count() <= 2);
    let reason = after(" is forbidden: ").map_or(message, |(_, reason)| reason);
    let names = refuser(reason).or_else(|| invalid_field(after(" is invalid: ")?.1));
    names.map_or(status.clone(), |names| format!("{status}: {names}"))
}

fn refuser(reason: &str) -> Option<String> {
    let (_, end) = REFUSERS.iter().find(|(start, _)| reason.starts_with(start))?;
    reason.split_once(end).map(|(names, _)| names.into())
}

fn invalid_field(causes: &str) -> Option<String> {
    let (field, _) = causes.trim_start_matches('[').split_once(": ")?;
    (!field.is_empty() && !field.contains(' ')).then(|| format!("field {field}"))
}

/// Where `text` has a message of the API server's that no error introduces, and what may be shown of that.
fn bare_rejections(text: &str) -> impl Iterator<Item = (usize, String)> {
    let verdicts = VERDICTS.iter().filter_map(|verdict| {
        let (subject, reason) = text.split_once(verdict)?;
        let names = if verdict.contains("invalid") { invalid_field(reason) } else { refuser(reason) };
        Some((subject.len(), names.map_or(verdict.trim_end_matches(": ").into(), |names| format!("{verdict}{names}"))))
    });
    verdicts.chain(OPENINGS.iter().filter_map(|opening| {
        let at = text.find(opening)?;
        Some((at, refuser(&text[at..]).unwrap_or_else(|| opening.trim_end_matches([' ', ':', '"']).into())))
    }))
}

/// An error's text up to where it begins to quote a rejection, and then that rejection's gist.
pub(super) fn withhold(text: &str, rejections: &[Status]) -> String {
    let text = &text[..text.floor_char_boundary(2 * MAX_TEXT)];
    let answer = |code, message| format!("{ANSWERED}{}", gist(code, message));
    let ours = text.match_indices(ANSWERED).find_map(|(at, _)| {
        let (code, message) = text[at + ANSWERED.len()..].split_once(": ")?;
        Some((at, answer(code.parse().ok()?, message)))
    });
    let others = OTHER_MARKS.iter().filter_map(|mark| Some((text.find(mark)?, "the API server refused".to_owned())));
    let values = VALUE_MARKS.iter().filter_map(|mark| Some((text.find(mark)?, (*mark).to_owned())));
    // Rejections about one object begin alike, and the reconcile ended on the last.
    let quoted = rejections
        .iter()
        .rev()
        .filter_map(|status| Some((quotation(text, status)?, answer(status.code, &status.message))));
    match ours
        .into_iter()
        .chain(others)
        .chain(quoted)
        .chain(bare_rejections(text))
        .chain(values)
        .min_by_key(|(at, _)| *at)
    {
        Some((at, gist)) => clip(&format!("{}{gist}{WITHHELD}", &text[..text.floor_char_boundary(at)])),
        None => clip(text),
    }
}

/// Why informers fail, one to a line. A conversion webhook's failure can quote an object. A rejection of the reader
/// cannot, and our advice follows it.
pub(super) fn of_readers(text: &str) -> String {
    let is_about_us = |line: &str| {
        line.split_once(ANSWERED).is_some_and(|(_, rest)| rest.starts_with("401") || rest.starts_with("403"))
    };
    let lines = text.lines().map(|line| if is_about_us(line) { line.to_owned() } else { withhold(line, &[]) });
    clip(&lines.collect::<Vec<_>>().join("\n"))
}

/// Where `text` first repeats some of the rejection, other than the object's name.
fn quotation(text: &str, rejection: &Status) -> Option<usize> {
    let name = rejection.details.as_ref().map_or("", |details| &details.name);
    let has = |whole: &str, part: &[u8]| memmem::find(whole.as_bytes(), part).is_some();
    let mut stretches = text.as_bytes().windows(rejection.message.len().clamp(1, QUOTATION));
    stretches.position(|stretch| has(&rejection.message, stretch) && !has(name, stretch))
}
