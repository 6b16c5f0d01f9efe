use std::{fmt, marker::PhantomData, sync::Arc};

use bytes::BytesMut;
use http::{HeaderValue, header};
use kube_core::{
    Request,
    params::{DeleteParams, GetParams, PatchParams, PostParams, Preconditions, PropagationPolicy},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Attempt, Class, Client, Collection, Effect, Error, Patch, Purpose, Stored, audit, changed_keys, redact, send::Retry,
};
use crate::{
    object::{Entry, Kind, Object, ObjectKey, Scope, Undecodable},
    wire::{Decoded, Decoder},
};

pub(crate) const PAGE_SIZE: u32 = 500;
const DRY_RUN: &str = "dry-run create";

/// Reads and writes the objects of one kind directly on the API server, without a cache.
///
/// Get one from [`Client::api`], or from the `Context` in a reconciler. It is not tied to a namespace: each key or
/// object names its own. Returned objects have no `managedFields`.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use trimtab::client::{Client, Error};
///
/// async fn back_up_settings(client: &Client) -> Result<(), Error> {
///     let config_maps = client.api::<ConfigMap>();
///     let Some(settings) = config_maps.get(&"dev/settings".into()).await? else { return Ok(()) };
///
///     let mut backup = ConfigMap { data: settings.data, ..Default::default() };
///     backup.metadata.namespace = Some("dev".into());
///     backup.metadata.name = Some("settings-backup".into());
///     match config_maps.create(&backup).await {
///         Err(error) if error.is_already_exists() => Ok(()),
///         result => result.map(drop),
///     }
/// }
/// ```
///
/// # Errors
/// Besides the errors that each method lists, any request can be rejected by the server, time out or lose its
/// connection. These also apply throughout:
///
/// - [`Error::Request`] if a name is not valid in a URL path, if a namespaced object has no namespace, or if a
///   cluster-scoped object has one.
/// - [`Error::NotLeader`] for a write from a replica that [is not the leader](Client::may_write).
/// - [`Error::Undecodable`] if the returned object does not fit `K`. A write has then been applied.
///
/// When a write to a ConfigMap or a Secret is rejected, its values are masked in the error, because an admission policy
/// may quote them.
pub struct Api<K> {
    pub(super) client: Client,
    pub(super) kind: Kind,
    purpose: Option<Arc<Purpose>>,
    object: PhantomData<fn() -> K>,
}

impl<K: Object> Api<K> {
    pub(super) fn new(client: Client, kind: Kind) -> Self {
        Self { client, kind, purpose: None, object: PhantomData }
    }

    /// The same, for writes that are logged with this purpose.
    pub(crate) fn with_purpose(&self, purpose: Purpose) -> Self {
        Self { purpose: Some(Arc::new(purpose)), ..self.clone() }
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// Returns the kind that this reads and writes.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// Reads one object. Returns `Ok(None)` if the object does not exist, or if its kind is not installed.
    ///
    /// # Errors
    /// [`Error::Undecodable`] if the object exists but does not fit `K`.
    pub async fn get(&self, key: &ObjectKey) -> Result<Option<K>, Error> {
        let (at, params) = (self.at(key)?, GetParams::default());
        let request =
            if K::metadata_only() { at.get_metadata(key.name(), &params) } else { at.get(key.name(), &params) };
        let found = match self.exchange(request.map_err(Error::request)?, Retry::WhenAsked).await {
            Ok(json) => Some((Decoder::<K>::new(false).decode(&mut json.clone())??, json)),
            Err(error) if error.is_not_found() => None,
            Err(error) => return Err(error),
        };
        if let Some(observer) = &self.client.observer {
            let stored = found.as_ref().map(|(object, json)| Stored { metadata: object.metadata(), json });
            observer.read(&self.kind, key, stored);
        }
        Ok(found.map(|(object, _)| object))
    }

    /// Lists all objects in `scope`, in pages of 500. The list of each namespace is a consistent read.
    ///
    /// An object that does not fit `K` does not fail the list. It is returned as [`Entry::Undecodable`].
    ///
    /// # Errors
    /// If any page fails, and then no objects are returned. Unlike with [`get`](Self::get), a kind that is not
    /// installed is an error, for which [`Error::is_not_found`] is true.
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

    /// Patches an object, and returns it as stored. [`Patch`] has examples.
    ///
    /// If the kind has a status subresource, the server ignores changes to `status` here. Use
    /// [`patch_status`](Self::patch_status) for those.
    ///
    /// # Errors
    /// - [Not found](Error::is_not_found) if the object does not exist, except that [`Patch::apply`] creates it.
    /// - A [conflict](Error::is_conflict) if the patch has a resourceVersion and the object has changed since.
    pub async fn patch(&self, key: &ObjectKey, patch: Patch) -> Result<K, Error> {
        self.send_patch(key, None, patch).await
    }

    /// Patches an object's status subresource, and returns the object as stored.
    ///
    /// The patch starts at the root of the object, as in `{"status": {"phase": "Done"}}`.
    ///
    /// # Errors
    /// As for [`patch`](Self::patch), except that an apply does not create the object. It also fails if the kind has no
    /// status subresource.
    pub async fn patch_status(&self, key: &ObjectKey, patch: Patch) -> Result<K, Error> {
        self.send_patch(key, Some("status"), patch).await
    }

    /// Replaces the whole status of `object` with `wanted`, and returns the object as stored.
    ///
    /// Pass the status that `object` has as `current`. If it equals `wanted`, no request is sent and the result is
    /// `Ok(None)`.
    ///
    /// In a reconciler, prefer [`Context::status`](crate::controller::Context::status).
    ///
    /// # Errors
    /// - A [conflict](Error::is_conflict) if the object has changed since it was read.
    /// - [Not found](Error::is_not_found) if it has been deleted.
    /// - [`Error::Request`] if `object` has no resourceVersion.
    pub async fn set_status<S: Serialize + PartialEq + Sync>(
        &self,
        object: &impl Object,
        current: Option<&S>,
        wanted: &S,
    ) -> Result<Option<K>, Error> {
        if current == Some(wanted) {
            return Ok(None);
        }
        let status = serde_json::to_value(wanted).map_err(Error::request)?;
        let changed = changed_keys(&serde_json::to_value(current).map_err(Error::request)?, &status);
        let resource = Some(format!("{} {}", self.kind.kind(), object.key()));
        let patch = Patch::json(json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version_of(object)?},
            {"op": "add", "path": "/status", "value": status},
        ]));
        let api = self.with_purpose(Purpose { resource, changed, ..Purpose::default() });
        api.patch_status(&object.key(), patch).await.map(Some)
    }

    /// Deletes an object with background propagation, so the garbage collector then deletes what it owns.
    ///
    /// It returns when the server has accepted the deletion. Finalizers or a grace period may keep the object for
    /// longer. It also succeeds if the object is already gone.
    ///
    /// # Errors
    /// - A [conflict](Error::is_conflict) if another object now has the same name. The UID is sent as a precondition,
    ///   so that object is not deleted.
    /// - [`Error::Request`] if `object` has no UID. Pass an object that was read from the server or from a cache.
    pub async fn delete(&self, object: &impl Object) -> Result<(), Error> {
        self.send_delete(object, None).await
    }

    /// Like [`delete`](Self::delete), but only if the object has not changed since it was read.
    ///
    /// # Errors
    /// As for `delete`. It also fails with a [conflict](Error::is_conflict) if the resourceVersion has changed, and
    /// with [`Error::Request`] if `object` has none.
    pub async fn delete_unchanged(&self, object: &impl Object) -> Result<(), Error> {
        self.send_delete(object, Some(version_of(object)?.into())).await
    }

    /// Posts `body` to a subresource of an object, such as a Pod's `eviction`, and returns the response as JSON.
    ///
    /// # Errors
    /// If the server rejects the request. A 429 is returned at once and is not retried, because for an eviction it can
    /// mean that a PodDisruptionBudget does not allow it.
    pub async fn create_subresource(
        &self,
        key: &ObjectKey,
        subresource: &str,
        body: &(impl Serialize + Sync),
    ) -> Result<Value, Error> {
        let request =
            self.at(key)?.create_subresource(part(subresource)?, key.name(), &PostParams::default(), encode(body)?);
        let attempt = Attempt::at("create", key, Some(subresource));
        let settle = self.announce(attempt);
        let reply = self.write(attempt, request.map_err(Error::request)?, Retry::Never).await;
        let json = reply.inspect_err(|error| settle_failed(&settle, error))?;
        settle(Effect::None);
        serde_json::from_slice(&json).map_err(|_| Error::Malformed("it is not JSON".into()))
    }

    async fn send_patch(&self, key: &ObjectKey, subresource: Option<&str>, patch: Patch) -> Result<K, Error> {
        let (params, body) = match patch.force {
            true => {
                (PatchParams::apply(&self.client.apply_manager()).force(), kube_core::params::Patch::Apply(&patch.body))
            }
            false => (PatchParams::default(), kube_core::params::Patch::Merge(&patch.body)),
        };
        let request = match subresource {
            Some(subresource) => self.at(key)?.patch_subresource(subresource, key.name(), &params, &body),
            None => self.at(key)?.patch(key.name(), &params, &body),
        };
        let mut request = request.map_err(Error::request)?;
        request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(patch.content_type));
        let api = match self.purpose {
            Some(_) => self,
            None => &self.with_purpose(Purpose { changed: audit::keys_of_patch(&patch.body), ..Purpose::default() }),
        };
        api.store(Attempt::at("patch", key, subresource), request).await
    }

    pub(crate) async fn create_at(&self, key: &ObjectKey, object: &Value) -> Result<K, Error> {
        self.store(Attempt::at("create", key, None), self.post(key.namespace(), object, false)?).await
    }

    pub(crate) async fn dry_run_create_at(&self, key: &ObjectKey, object: &Value) -> Result<(), Error> {
        let request = self.post(key.namespace(), object, true)?;
        self.write(Attempt::at(DRY_RUN, key, None), request, Retry::WhenAsked).await.map(drop)
    }

    fn post(
        &self,
        namespace: Option<&str>,
        object: &impl Serialize,
        dry_run: bool,
    ) -> Result<http::Request<Vec<u8>>, Error> {
        let for_apply = self.purpose.as_ref().is_some_and(|purpose| purpose.for_apply);
        let params = PostParams { dry_run, field_manager: for_apply.then(|| self.client.apply_manager()) };
        self.collection(namespace)?.create(&params, encode(object)?).map_err(Error::request)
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
        let attempt = Attempt::at("delete", &key, None);
        let settle = self.announce(attempt);
        if let Err(error) = self.write(attempt, request, Retry::WhenAsked).await
            && !error.is_not_found()
        {
            settle_failed(&settle, &error);
            return Err(error);
        }
        settle(Effect::Deleted(object.metadata()));
        Ok(())
    }

    pub(super) async fn store(&self, attempt: Attempt<'_>, request: http::Request<Vec<u8>>) -> Result<K, Error> {
        let settle = self.announce(attempt);
        let reply = self.write(attempt, request, Retry::WhenAsked).await;
        let json = reply.inspect_err(|error| settle_failed(&settle, error))?;
        let stored = Decoder::<K>::new(false).decode(&mut json.clone())?;
        let metadata = stored.as_ref().map_or_else(Undecodable::metadata, K::metadata);
        settle(Effect::Stored(Stored { metadata, json: &json }));
        Ok(stored?)
    }

    /// Tells the observer that a write is about to be sent, and returns the function that tells it the effect.
    fn announce(&self, attempt: Attempt<'_>) -> impl Fn(Effect<'_>) {
        let write = self.client.observer.as_ref().map(|observer| (observer, observer.sending(&self.kind, attempt)));
        move |effect| write.iter().for_each(|(observer, number)| observer.settled(*number, effect))
    }

    async fn write(
        &self,
        attempt: Attempt<'_>,
        request: http::Request<Vec<u8>>,
        retry: Retry,
    ) -> Result<BytesMut, Error> {
        let purpose = self.purpose.clone().unwrap_or_default();
        let sent = redact::holds_values(&self.kind).then(|| request.body().clone());
        let reply = self.exchange(request, retry).await.map_err(|error| match sent {
            Some(sent) => {
                redact::redacted(error, [&serde_json::from_slice(&sent).unwrap_or_default(), &purpose.before])
            }
            None => error,
        });
        if let Some(observer) = &self.client.observer {
            observer.attempted(&self.kind, attempt, reply.as_ref().err());
            if reply.is_ok() && attempt.verb != DRY_RUN {
                audit::log_write(&self.kind, attempt, purpose.resource.as_deref(), &purpose.changed);
            }
        }
        reply
    }

    pub(super) async fn exchange(&self, request: http::Request<Vec<u8>>, retry: Retry) -> Result<BytesMut, Error> {
        let uri = request.uri().clone();
        match self.client.exchange(request, retry).await {
            Err(error) => Err(self.client.confirm_absence(&self.kind, uri.path(), error).await),
            reply => reply,
        }
    }

    /// The collection that holds the object. Names come from users, so none may lead to another path.
    pub(super) fn at(&self, key: &ObjectKey) -> Result<Request, Error> {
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
    /// Creates an object in the namespace that its metadata names. Returns it as stored, with its UID, its defaults and
    /// any generated name.
    ///
    /// # Errors
    /// [Already exists](Error::is_already_exists) if the name is taken, and [not found](Error::is_not_found) if the
    /// namespace or the kind does not exist.
    pub async fn create(&self, object: &K) -> Result<K, Error> {
        self.store(Attempt::of("create", object.metadata()), self.post(object.namespace(), object, false)?).await
    }

    /// Sends a [`create`](Self::create) as a server-side dry run. Validation and admission run, but nothing is stored.
    ///
    /// # Errors
    /// The error that `create` would return.
    pub async fn dry_run_create(&self, object: &K) -> Result<(), Error> {
        let request = self.post(object.namespace(), object, true)?;
        self.write(Attempt::of(DRY_RUN, object.metadata()), request, Retry::WhenAsked).await.map(drop)
    }
}

/// A failed write has had no effect, unless its outcome is unknown.
fn settle_failed(settle: impl Fn(Effect<'_>), error: &Error) {
    if error.class() != Class::OutcomeUnknown {
        settle(Effect::None);
    }
}

/// Without a version the server would overwrite whatever is there.
pub(super) fn version_of(object: &impl Object) -> Result<&str, Error> {
    match object.resource_version() {
        "" => {
            Err(Error::Request(format!("{} has no resourceVersion: start from an object that was read", object.key())))
        }
        version => Ok(version),
    }
}

pub(super) fn part(subresource: &str) -> Result<&str, Error> {
    let is_name = subresource.split('/').all(is_path_segment) && !subresource.contains(['?', '#']);
    is_name.then_some(subresource).ok_or_else(|| Error::Request(format!("{subresource:?} is not a subresource's name")))
}

pub(super) fn is_path_segment(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}

pub(super) fn encode(body: &impl Serialize) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(body).map_err(Error::request)
}

impl<K> Clone for Api<K> {
    fn clone(&self) -> Self {
        Self {
            client: self.client.clone(),
            kind: self.kind.clone(),
            purpose: self.purpose.clone(),
            object: PhantomData,
        }
    }
}

impl<K> fmt::Debug for Api<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Api({})", self.kind)
    }
}
