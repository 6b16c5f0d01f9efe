use std::{fmt, sync::Arc};

use crate::{
    object::{Kind, Object, Scope, Typed},
    protobuf::Protobuf,
    reflector::{self, Transform},
    wire::Packed,
};

/// Describes what an informer caches: the kind, the namespaces and selectors, and which parts of each object to keep.
///
/// By default it covers all objects in all namespaces, without their `managedFields`. Creating a `Watch` starts
/// nothing. Pass it to a [`Controller`](crate::controller::Controller), a [`Factory`](super::Factory) or a
/// [`SharedInformer`](super::SharedInformer).
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use trimtab::{Scope, informer::Watch};
///
/// let running_here = Watch::<Pod>::new()
///     .scope(Scope::all().fields("spec.nodeName=worker-1"))
///     .transform("no-annotations", |pod| pod.metadata.annotations = None);
/// ```
pub struct Watch<K> {
    pub(super) kind: Kind,
    pub(super) scope: Scope,
    pub(super) transform: Option<(&'static str, Transform<K>)>,
    pub(super) keep_managed_fields: bool,
    pub(super) optional: bool,
    pub(super) optional_permission: bool,
    pub(super) reflector: Option<reflector::Settings>,
}

impl<K: Typed> Watch<K> {
    /// Describes a watch of all objects of the kind of `K`, in all namespaces.
    pub fn new() -> Self {
        Self::of(K::api_kind())
    }
}

impl<K: Typed> Default for Watch<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Object> Watch<K> {
    /// Like [`new`](Self::new), for a kind that has no Rust type of its own. `K` is then `DynamicObject`,
    /// [`Metadata`](crate::Metadata) or a [view](crate::object).
    ///
    /// ```
    /// use kube_core::DynamicObject;
    /// use trimtab::{Kind, informer::Watch};
    ///
    /// let kind = Kind::new("networking.istio.io", "v1", "VirtualService", "virtualservices");
    /// let routes = Watch::<DynamicObject>::of(kind).optional();
    /// ```
    pub fn of(kind: Kind) -> Self {
        Self {
            kind,
            scope: Scope::all(),
            transform: None,
            keep_managed_fields: false,
            optional: false,
            optional_permission: false,
            reflector: None,
        }
    }

    pub(crate) fn describes(&self) -> (&Kind, &Scope) {
        (&self.kind, &self.scope)
    }

    /// The same watch of [`Packed`] objects, if that holds the same objects in less memory.
    pub(crate) fn packed(&self) -> Option<Watch<Packed<K>>> {
        let is_plain = K::IS_WHOLE && !K::metadata_only() && self.transform.is_none() && !self.keep_managed_fields;
        (is_plain && Protobuf::<K>::of(&self.kind).is_some()).then(|| Watch {
            scope: self.scope.clone(),
            optional: self.optional,
            optional_permission: self.optional_permission,
            reflector: self.reflector.clone(),
            ..Watch::of(self.kind.clone())
        })
    }

    /// Limits the watch to the namespaces and selectors of `scope`, in place of any earlier scope. Default:
    /// [`Scope::all`].
    #[must_use]
    pub fn scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// Sets a function that edits each object before it is cached, usually to save memory by dropping unused fields. It
    /// replaces any earlier transform.
    ///
    /// Changes to the name, namespace, UID or resourceVersion are undone. If the function panics, the object is cached
    /// as [`Undecodable`](crate::Undecodable).
    ///
    /// Writing a trimmed object back would erase the dropped fields, so [`Api::update`](crate::client::Api::update)
    /// returns an error instead. Use [`patch`](crate::client::Api::patch) or [`modify`](crate::client::Api::modify).
    ///
    /// Functions cannot be compared, so a [`Factory`](super::Factory) compares their names. If two watches give the
    /// same `name`, they share an informer, and only the first function is used.
    #[must_use]
    pub fn transform(self, name: &'static str, transform: impl Fn(&mut K) + Send + Sync + 'static) -> Self {
        Self { transform: Some((name, Arc::new(transform))), ..self }
    }

    /// Keeps `metadata.managedFields` in the cached objects. By default it is dropped to save memory and time.
    ///
    /// Such a watch uses JSON in place of [protobuf](crate::object#protobuf).
    #[must_use]
    pub fn keep_managed_fields(self) -> Self {
        Self { keep_managed_fields: true, ..self }
    }

    /// Allows the kind to be absent from the cluster, as another project's custom resource may be.
    ///
    /// Without this, an informer for a kind that is not installed does not sync. With it, the informer counts as synced
    /// and empty while discovery confirms that the kind is absent, and checks again every 10 s by default.
    /// [`is_served`](super::SharedInformer::is_served) tells whether the kind is installed. Any other error is retried
    /// as usual, and leaves the cache as it is.
    ///
    /// An optional watch never shares an informer with a watch that is not optional.
    #[must_use]
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Like [`optional`](Self::optional), but also treats the kind as absent while listing it is forbidden (403).
    ///
    /// Use it for a feature whose permissions not every installation grants. Without the permission the cache is empty
    /// although objects may exist, so use it only where acting on an empty cache does no harm.
    #[must_use]
    pub fn if_permitted(self) -> Self {
        Self { optional: true, optional_permission: true, ..self }
    }

    /// Sets the list and retry settings of this watch, in place of those of the factory.
    ///
    /// If the informer is shared, the watch that created it decides, and the settings of later watches are ignored.
    #[must_use]
    pub fn reflector(self, settings: reflector::Settings) -> Self {
        Self { reflector: Some(settings), ..self }
    }
}

impl<K> fmt::Debug for Watch<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Watch({}, {})", self.kind, self.scope)
    }
}
