use std::{fmt, marker::PhantomData};

use bytes::BytesMut;
use http::{HeaderValue, header};
use kube_core::{
    Request,
    params::{DeleteParams, GetParams, PatchParams, PostParams, Preconditions, PropagationPolicy},
};
use serde::Serialize;
use serde_json::json;

use super::{Attempt, Client, Collection, Error, Patch, Write, send::Retry};
use crate::{
    object::{Entry, Kind, Object, ObjectKey, Scope},
    wire::{Decoded, Decoder},
};

pub(crate) const PAGE_SIZE: u32 = 500;
/// How often a write that lost a race is worked out again before the conflict goes to the caller.
pub(crate) const CONFLICT_RETRIES: usize = 5;

/// Reads and writes one kind on the server itself, past any cache. Replies come without `managedFields`.
///
/// Every method fails with [`Error`]: the server's refusal, or why there was no answer.
pub struct Api<K> {
    client: Client,
    kind: Kind,
    object: PhantomData<fn() -> K>,
}

impl<K: Object> Api<K> {
    pub(super) fn new(client: Client, kind: Kind) -> Self {
        Self { client, kind, object: PhantomData }
    }

    /// The kind that this reads and writes.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// Reads one object. `None` means that the server answered 404.
    pub async fn get(&self, key: &ObjectKey) -> Result<Option<K>, Error> {
        let (at, params) = (self.at(key)?, GetParams::default());
        let request =
            if K::metadata_only() { at.get_metadata(key.name(), &params) } else { at.get(key.name(), &params) };
        match self.client.exchange(request.map_err(Error::request)?, Retry::WhenAsked).await {
            Ok(mut json) => Ok(Some(Decoder::new(false).decode(&mut json)??)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Reads every object in a scope, page by page.
    pub async fn list(&self, scope: &Scope) -> Result<Vec<Entry<K>>, Error> {
        let mut entries = Vec::new();
        let mut keep = |item: Decoded<K>| entries.push(item.map_or_else(Entry::Undecodable, Entry::from));
        for namespace in scope.request_namespaces(&self.kind) {
            let collection = Collection::new(self.client.clone(), &self.kind, namespace.as_deref(), scope);
            let mut token = None;
            loop {
                token = collection.page(Some(PAGE_SIZE), token, &mut keep).await?.continue_token;
                if token.as_deref().is_none_or(str::is_empty) {
                    break;
                }
            }
        }
        Ok(entries)
    }

    /// Changes part of an object, and returns the result.
    pub async fn patch(&self, key: &ObjectKey, patch: Patch) -> Result<K, Error> {
        self.send_patch(key, None, patch).await
    }

    /// Changes part of an object's status, and returns the result.
    pub async fn patch_status(&self, key: &ObjectKey, patch: Patch) -> Result<K, Error> {
        self.send_patch(key, Some("status"), patch).await
    }

    /// Replaces the status of `object` with `wanted`, unless it equals `current`: then nothing is sent, and the
    /// result is `None`. If the object has changed since it was read, the write fails with a conflict.
    pub async fn set_status<S: Serialize + PartialEq + Sync>(
        &self,
        object: &impl Object,
        current: Option<&S>,
        wanted: &S,
    ) -> Result<Option<K>, Error> {
        if current == Some(wanted) {
            return Ok(None);
        }
        let patch = Patch::json(json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version_of(object)?},
            {"op": "add", "path": "/status", "value": serde_json::to_value(wanted).map_err(Error::request)?},
        ]));
        self.patch_status(&object.key(), patch).await.map(Some)
    }

    /// Deletes an object, and in the background what it owns. One that is gone already counts as deleted. A newer
    /// object of the same name is safe: that gives a conflict.
    pub async fn delete(&self, object: &impl Object) -> Result<(), Error> {
        self.send_delete(object, None).await
    }

    /// As [`delete`](Self::delete), but also a conflict if the object has changed since it was read.
    pub async fn delete_unchanged(&self, object: &impl Object) -> Result<(), Error> {
        self.send_delete(object, Some(version_of(object)?.into())).await
    }

    /// Posts to a subresource, such as a pod's `eviction`. A 429 is an answer here, and is returned at once.
    pub async fn create_subresource(
        &self,
        key: &ObjectKey,
        subresource: &str,
        body: &(impl Serialize + Sync),
    ) -> Result<serde_json::Value, Error> {
        let request =
            self.at(key)?.create_subresource(part(subresource)?, key.name(), &PostParams::default(), encode(body)?);
        let attempt = Attempt::at("create", key, Some(subresource));
        let json = self.write(attempt, request.map_err(Error::request)?, Retry::Never).await?;
        serde_json::from_slice(&json).map_err(|_| Error::Malformed("it is not JSON".into()))
    }

    async fn send_patch(&self, key: &ObjectKey, subresource: Option<&str>, patch: Patch) -> Result<K, Error> {
        let manager = self.client.settings.user_agent.split('/').next().unwrap_or_default();
        let (params, body) = match patch.force {
            true => (PatchParams::apply(manager).force(), kube_core::params::Patch::Apply(&patch.body)),
            false => (PatchParams::default(), kube_core::params::Patch::Merge(&patch.body)),
        };
        let request = match subresource {
            Some(subresource) => self.at(key)?.patch_subresource(subresource, key.name(), &params, &body),
            None => self.at(key)?.patch(key.name(), &params, &body),
        };
        let mut request = request.map_err(Error::request)?;
        request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(patch.content_type));
        self.store(Attempt::at("patch", key, subresource), request).await
    }

    async fn send_delete(&self, object: &impl Object, resource_version: Option<String>) -> Result<(), Error> {
        let key = object.key();
        if object.uid().is_empty() {
            return Err(Error::Request(format!("{key} has no UID: delete an object that was read from the server")));
        }
        let params = DeleteParams {
            propagation_policy: Some(PropagationPolicy::Background),
            preconditions: Some(Preconditions { uid: Some(object.uid().into()), resource_version }),
            ..DeleteParams::default()
        };
        let request = self.at(&key)?.delete(key.name(), &params).map_err(Error::request)?;
        match self.write(Attempt::at("delete", &key, None), request, Retry::WhenAsked).await {
            Err(error) if !error.is_not_found() => return Err(error),
            _ => self.tell(Write::Deleted { metadata: object.metadata() }),
        }
        Ok(())
    }

    async fn store(&self, attempt: Attempt<'_>, request: http::Request<Vec<u8>>) -> Result<K, Error> {
        let json = self.write(attempt, request, Retry::WhenAsked).await?;
        let stored = Decoder::<K>::new(false).decode(&mut json.clone())?;
        let metadata = stored.as_ref().map_or_else(|undecodable| undecodable.metadata(), K::metadata);
        self.tell(Write::Stored { metadata, json: &json });
        Ok(stored?)
    }

    async fn write(
        &self,
        attempt: Attempt<'_>,
        request: http::Request<Vec<u8>>,
        retry: Retry,
    ) -> Result<BytesMut, Error> {
        let reply = self.client.exchange(request, retry).await;
        if let Some(observer) = &self.client.observer {
            observer.attempted(&self.kind, attempt, reply.as_ref().err());
        }
        reply
    }

    fn tell(&self, write: Write<'_>) {
        if let Some(observer) = &self.client.observer {
            observer.wrote(&self.kind, write);
        }
    }

    /// The collection that holds the object. Names come from users, so none may lead to another path.
    fn at(&self, key: &ObjectKey) -> Result<Request, Error> {
        if !is_path_segment(key.name()) {
            return Err(Error::Request(format!("{:?} is not an object's name", key.name())));
        }
        self.collection(key.namespace())
    }

    fn collection(&self, namespace: Option<&str>) -> Result<Request, Error> {
        let problem = match (self.kind.is_namespaced(), namespace) {
            (true, None) => "need a namespace".into(),
            (false, Some(_)) => "have no namespace".into(),
            (true, Some(namespace)) if !is_path_segment(namespace) => format!("cannot be in namespace {namespace:?}"),
            _ => return Ok(Request::new(self.kind.url_path(namespace))),
        };
        Err(Error::Request(format!("{} {problem}", self.kind)))
    }
}

impl<K: Object + Serialize> Api<K> {
    /// Creates an object in the namespace that its metadata names, and returns it as stored.
    pub async fn create(&self, object: &K) -> Result<K, Error> {
        let request = self.collection(object.namespace())?.create(&PostParams::default(), encode(object)?);
        self.store(Attempt::of("create", object.metadata()), request.map_err(Error::request)?).await
    }

    /// Asks whether [`create`](Self::create) would succeed, admission included, and stores nothing.
    pub async fn check_create(&self, object: &K) -> Result<(), Error> {
        let params = PostParams { dry_run: true, ..PostParams::default() };
        let request = self.collection(object.namespace())?.create(&params, encode(object)?);
        let attempt = Attempt::of("dry-run create", object.metadata());
        self.write(attempt, request.map_err(Error::request)?, Retry::WhenAsked).await.map(drop)
    }

    /// Replaces an object, and returns it as stored. If it has changed since it was read, that is a conflict.
    ///
    /// Fields that `K` lacks are erased, so change a view with [`patch`](Self::patch).
    pub async fn update(&self, object: &K) -> Result<K, Error> {
        version_of(object)?;
        let request = self.at(&object.key())?.replace(object.name(), &PostParams::default(), encode(object)?);
        self.store(Attempt::of("update", object.metadata()), request.map_err(Error::request)?).await
    }

    /// As [`update`](Self::update), through a subresource that takes the whole object, such as a namespace's `finalize`
    /// or a pod's `resize`.
    pub async fn update_subresource(&self, object: &K, subresource: &str) -> Result<K, Error> {
        version_of(object)?;
        let (key, body) = (object.key(), encode(object)?);
        let request = self.at(&key)?.replace_subresource(part(subresource)?, key.name(), &PostParams::default(), body);
        self.store(Attempt::at("update", &key, Some(subresource)), request.map_err(Error::request)?).await
    }

    /// Applies `change` and updates the object. After a conflict it reads the object again and starts over, a few
    /// times. `change` says whether it changed anything; if not, nothing is sent.
    ///
    /// Returns `None` if the object is gone, or a newer one has its name.
    pub async fn modify(
        &self,
        mut object: K,
        mut change: impl FnMut(&mut K) -> bool + Send,
    ) -> Result<Option<K>, Error> {
        let mut retries_left = CONFLICT_RETRIES;
        while change(&mut object) {
            match self.update(&object).await {
                Ok(stored) => return Ok(Some(stored)),
                Err(error) if error.is_not_found() => return Ok(None),
                Err(error) if error.is_conflict() && retries_left > 0 => retries_left -= 1,
                Err(error) => return Err(error),
            }
            match self.get(&object.key()).await? {
                Some(fresh) if fresh.uid() == object.uid() => object = fresh,
                _ => return Ok(None),
            }
        }
        Ok(Some(object))
    }
}

/// Without a version the server would overwrite whatever is there.
fn version_of(object: &impl Object) -> Result<&str, Error> {
    match object.resource_version() {
        "" => {
            Err(Error::Request(format!("{} has no resourceVersion: start from an object that was read", object.key())))
        }
        version => Ok(version),
    }
}

fn part(subresource: &str) -> Result<&str, Error> {
    let is_name = subresource.split('/').all(is_path_segment) && !subresource.contains(['?', '#']);
    is_name.then_some(subresource).ok_or_else(|| Error::Request(format!("{subresource:?} is not a subresource's name")))
}

pub(super) fn is_path_segment(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}

fn encode(body: &impl Serialize) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(body).map_err(Error::request)
}

impl<K> Clone for Api<K> {
    fn clone(&self) -> Self {
        Self { client: self.client.clone(), kind: self.kind.clone(), object: PhantomData }
    }
}

impl<K> fmt::Debug for Api<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Api({})", self.kind)
    }
}
