use std::{fmt, sync::Arc};

use kube_core::{ApiResource, DynamicObject, Resource};

use super::Object;

/// A kind of object: its API group, version, name and plural, and whether it is namespaced. It takes the place of an
/// entry in Go's `Scheme` and `RESTMapper`.
///
/// If the kind has a Rust type, get it from [`Typed::api_kind`]. Otherwise, create it by hand:
///
/// ```
/// use trimtab::Kind;
///
/// let routes = Kind::new("networking.istio.io", "v1", "VirtualService", "virtualservices");
/// assert_eq!(routes.api_version(), "networking.istio.io/v1");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    names: Arc<ApiResource>,
    namespaced: bool,
}

impl Kind {
    /// Creates a namespaced kind. For the core group, pass `""`. For a cluster-scoped kind, call
    /// [`cluster_scoped`](Self::cluster_scoped) on the result.
    ///
    /// The names are not checked against discovery, so a misspelt plural looks like a kind that is not installed.
    pub fn new(group: &str, version: &str, kind: &str, plural: &str) -> Self {
        let names = kube_core::GroupVersionKind::gvk(group, version, kind);
        Self { names: Arc::new(ApiResource::from_gvk_with_plural(&names, plural)), namespaced: true }
    }

    /// Marks the kind as cluster-scoped.
    #[must_use]
    pub fn cluster_scoped(self) -> Self {
        Self { namespaced: false, ..self }
    }

    /// Returns the API group, such as `apps`. It is `""` for the core group.
    pub fn group(&self) -> &str {
        &self.names.group
    }

    /// Returns the version, such as `v1`.
    pub fn version(&self) -> &str {
        &self.names.version
    }

    /// Returns an object's `apiVersion`, such as `apps/v1`, or `v1` for the core group.
    pub fn api_version(&self) -> &str {
        &self.names.api_version
    }

    /// Returns an object's `kind`, such as `Deployment`.
    pub fn kind(&self) -> &str {
        &self.names.kind
    }

    /// Returns the resource name that URLs and RBAC rules use, such as `deployments`.
    pub fn plural(&self) -> &str {
        &self.names.plural
    }

    /// Returns whether the kind is namespaced, as opposed to cluster-scoped.
    pub fn is_namespaced(&self) -> bool {
        self.namespaced
    }

    /// Whether both name the same stored objects, in whatever version.
    pub(crate) fn same_resource(&self, other: &Self) -> bool {
        self.group() == other.group() && self.plural() == other.plural()
    }

    pub(crate) fn url_path(&self, namespace: Option<&str>) -> String {
        DynamicObject::url_path(&self.names, namespace.filter(|_| self.namespaced))
    }
}

/// Writes the kind as `kubectl` takes it: `configmaps`, `deployments.apps`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() {
            "" => f.write_str(self.plural()),
            group => write!(f, "{}.{group}", self.plural()),
        }
    }
}

/// An [`Object`] whose kind is known at compile time.
///
/// It is implemented automatically for `k8s-openapi` types, for derived custom resources, and for views of either. It
/// is not implemented for `DynamicObject`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a Kubernetes object of a kind that is known at compile time",
    note = "if this is an `Arc` from a cache, pass `&*object` in place of `&object`"
)]
pub trait Typed: Object {
    /// Returns the kind of this type's objects.
    fn api_kind() -> Kind;
}

#[diagnostic::do_not_recommend]
impl<K: Object> Typed for K
where
    K::Of: Resource<DynamicType = (), Scope: sealed::KnownScope>,
{
    fn api_kind() -> Kind {
        let namespaced = <<K::Of as Resource>::Scope as sealed::KnownScope>::NAMESPACED;
        Kind { names: Arc::new(ApiResource::erase::<K::Of>(&())), namespaced }
    }
}

mod sealed {
    pub trait KnownScope {
        const NAMESPACED: bool;
    }

    impl KnownScope for kube_core::NamespaceResourceScope {
        const NAMESPACED: bool = true;
    }

    impl KnownScope for kube_core::ClusterResourceScope {
        const NAMESPACED: bool = false;
    }
}
