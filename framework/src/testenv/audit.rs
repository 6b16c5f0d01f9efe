//! The API server's own record of what it was asked.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use serde::Deserialize;

/// Everything but the server's talk with itself, without bodies.
pub(super) const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- {level: None, users: ['system:apiserver']}
- {level: Metadata}
";

/// A request to the API server, from its audit log or from an [`Interceptor`](super::Interceptor). A field that does
/// not apply is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The RBAC verb: `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The path and query.
    pub uri: String,
    /// The name of the authenticated user, such as `system:serviceaccount:dev:operator`.
    pub user: String,
    /// The `User-Agent` header.
    pub user_agent: String,
    /// The resource's plural name, such as `configmaps`.
    pub resource: String,
    /// The subresource, such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name. For a `create`, the audit log has it only once [`code`](Self::code) is set.
    pub name: String,
    /// The HTTP status code, or `None` if the server has not logged its response yet.
    pub code: Option<u16>,
    /// The error message, if the server rejected the request.
    pub message: String,
}

impl Request {
    /// Returns whether the verb is `create`, `update`, `patch`, `delete` or `deletecollection`. Rejected writes and dry
    /// runs count too.
    pub fn is_write(&self) -> bool {
        matches!(self.verb.as_str(), "create" | "update" | "patch" | "delete" | "deletecollection")
    }
}

/// Such as `patch deployments/status shop/web`.
impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let resource = format!("{}/{}", self.resource, self.subresource);
        let key = format!("{}/{}", self.namespace, self.name);
        write!(f, "{} {} {}", self.verb, resource.trim_matches('/'), key.trim_matches('/'))
    }
}

/// Reads the log as it grows. A request has a line when it arrives, before it takes effect, and more as it is answered.
pub(super) struct Log {
    path: PathBuf,
    offset: u64,
    requests: Vec<Request>,
    positions: HashMap<String, usize>,
}

impl Log {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, offset: 0, requests: Vec::new(), positions: HashMap::new() }
    }

    pub(super) fn requests(&mut self) -> io::Result<Vec<Request>> {
        let mut file = BufReader::new(File::open(&self.path)?);
        file.seek(SeekFrom::Start(self.offset))?;
        let mut line = Vec::new();
        while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            // A killed server can leave half a line, which its successor's first line then continues.
            let start = memchr::memmem::rfind(&line, br#"{"kind":"Event""#).unwrap_or(0);
            self.record(serde_json::from_slice(&line[start..])?);
            self.offset += line.len() as u64;
            line.clear();
        }
        Ok(self.requests.clone())
    }

    fn record(&mut self, line: Line) {
        let request = Request {
            verb: line.verb,
            uri: line.uri,
            user: line.user.username,
            user_agent: line.user_agent,
            resource: line.object_ref.resource,
            subresource: line.object_ref.subresource,
            namespace: line.object_ref.namespace,
            name: line.object_ref.name,
            code: line.response_status.code,
            message: line.response_status.message,
        };
        let position = *self.positions.entry(line.id).or_insert(self.requests.len());
        match self.requests.get_mut(position) {
            Some(earlier) => *earlier = request,
            None => self.requests.push(request),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line {
    #[serde(rename = "auditID")]
    id: String,
    #[serde(rename = "requestURI")]
    uri: String,
    verb: String,
    user: User,
    user_agent: String,
    object_ref: ObjectRef,
    response_status: ResponseStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectRef {
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseStatus {
    code: Option<u16>,
    message: String,
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn request_is_listed_once_however_its_lines_arrive() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut log = Log::new(file.path().to_owned());
        let mut append = |text: &str| {
            file.write_all(text.as_bytes()).unwrap();
            log.requests().unwrap().into_iter().map(|request| (request.verb, request.code)).collect::<Vec<_>>()
        };
        let arrived = [("create".to_owned(), None)];
        assert_eq!(append("{\"kind\":\"Event\",\"auditID\":\"a\",\"verb\":\"create\"}\n"), arrived);
        assert_eq!(append(r#"{"kind":"Event","auditID":"a","verb":"create","respon"#), arrived);
        let answered = ("create".to_owned(), Some(201));
        assert_eq!(append("seStatus\":{\"code\":201}}\n{\"kind\":\"Event\",\"aud"), std::slice::from_ref(&answered));
        let after_a_crash = append("{\"kind\":\"Event\",\"auditID\":\"b\",\"verb\":\"get\"}\n");
        assert_eq!(after_a_crash, [answered, ("get".to_owned(), None)]);
    }
}
