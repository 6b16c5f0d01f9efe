//! Defaulting, validating and conversion webhooks, each written as a typed function.
//!
//! ```
//! use k8s_openapi::api::core::v1::Service;
//! use trimtab::prelude::*;
//!
//! fn label_team(service: &mut Service) {
//!     service.metadata.labels.get_or_insert_default().entry("team".into()).or_insert("unknown".into());
//! }
//!
//! fn keep_team(service: &Service, old: Option<&Service>) -> Result<(), String> {
//!     match old {
//!         Some(old) if old.label("team") != service.label("team") => Err("the label team cannot be changed".into()),
//!         _ => Ok(()),
//!     }
//! }
//!
//! let operator = Operator::new().webhooks(Webhooks::new().defaulting(label_team).validating(keep_team));
//! ```
//!
//! Every replica serves them. By default the operator creates its own certificate, shares it between replicas through a
//! Secret, rotates it, and keeps the `caBundle` of its webhook configurations current. The `webhooks` command of
//! `manager::main` prints those configurations.

mod admission;
mod certificate;
mod conversion;
mod keeper;
mod manifests;
mod server;

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use kube_core::CustomResourceExt;
use serde::Serialize;

use crate::object::{Kind, Typed};
use admission::Admission;
use conversion::Conversion;
pub use manifests::{Install, VersionMismatch};
pub(crate) use server::Server;

type Failure = Box<dyn std::error::Error + Send + Sync>;

const DEFAULT_LIFETIME: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const MIN_LIFETIME: Duration = Duration::from_secs(30);
const MAX_LIFETIME: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// A program's webhooks. Pass them to [`Operator::webhooks`](crate::manager::Operator::webhooks).
///
/// The functions run on tokio's blocking threads. Keep them quick, because the API server waits only 10 s. If a
/// function panics, the request is denied.
///
/// Defaulting and validating webhooks are called for creates and updates, and not for deletes. They have
/// `failurePolicy: Fail`, so those requests are rejected while no replica answers. Two cases are exempt:
///
/// - An update that changes only finalizers or owner references is always allowed. So an object that was stored before
///   a rule existed can still be deleted.
/// - For a built-in kind, objects in `kube-system` and in the operator's own namespace are not sent to the webhook. So
///   a webhook on Pods cannot keep its own pods from starting.
#[must_use]
pub struct Webhooks {
    admissions: Vec<Admission>,
    /// By the name of the CRD.
    conversions: BTreeMap<String, Conversion>,
    source: CertificateSource,
}

#[derive(Clone)]
enum CertificateSource {
    Own { lifetime: Duration },
    Files(PathBuf),
}

impl Webhooks {
    /// Creates an empty set of webhooks that uses the operator's own certificate.
    pub fn new() -> Self {
        let source = CertificateSource::Own { lifetime: DEFAULT_LIFETIME };
        Self { admissions: Vec::new(), conversions: BTreeMap::new(), source }
    }

    /// Adds a mutating webhook, which calls `default` on each object of type `K` that is created or updated.
    ///
    /// Only the fields that `default` changes are patched, so fields that `K` lacks are kept. An object that cannot be
    /// decoded as a `K` is denied.
    pub fn defaulting<K: Typed + Serialize>(self, default: impl Fn(&mut K) + Send + Sync + 'static) -> Self {
        self.admitting(Admission::defaulting(default))
    }

    /// Adds a validating webhook, which calls `validate(new, old)` for each object of type `K` that is created or
    /// updated. An `Err` denies the request, and the user sees its message.
    ///
    /// `old` is `None` on a create. It is also `None` if the stored object cannot be decoded, so that a broken object
    /// can be fixed. A new object that cannot be decoded is denied.
    pub fn validating<K: Typed>(
        self,
        validate: impl Fn(&K, Option<&K>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.admitting(Admission::validating(validate))
    }

    fn admitting(mut self, mut admission: Admission) -> Self {
        let is_alike =
            |earlier: &&Admission| earlier.mutates == admission.mutates && earlier.kind.same_resource(&admission.kind);
        admission.number = self.admissions.iter().filter(is_alike).count();
        self.admissions.push(admission);
        self
    }

    /// Adds a conversion webhook between the version `Other` of a custom resource and `Stored`, the version that etcd
    /// holds. Call it once for each other version. The `crd` command then prints one CRD with all of them.
    ///
    /// Two other versions are converted by way of `Stored`. If a function returns an error, the API request fails with
    /// that message.
    ///
    /// The functions need to convert only the spec. The original's metadata is copied to the result, and so is its
    /// status unless the result has one. Labels and annotations that you set on a new object are added to the
    /// original's. To remove one, move the original's `metadata` into the result and remove it there.
    pub fn converting<Other, Stored>(
        mut self,
        to_stored: impl Fn(Other) -> Result<Stored, String> + Send + Sync + 'static,
        from_stored: impl Fn(Stored) -> Result<Other, String> + Send + Sync + 'static,
    ) -> Self
    where
        Other: Typed + Serialize + CustomResourceExt,
        Stored: Typed + Serialize + CustomResourceExt,
    {
        let conversion = self.conversions.entry(Stored::crd_name().into()).or_insert_with(Conversion::new::<Stored>);
        conversion.add(to_stored, from_stored);
        self
    }

    /// Sets how long the operator's own certificates are valid. A successor is created after a third of that time.
    /// Default: one year. The value is clamped to between 30 s and 100 years.
    ///
    /// This undoes an earlier call of [`certificate_files`](Self::certificate_files).
    pub fn certificate_lifetime(self, lifetime: Duration) -> Self {
        Self { source: CertificateSource::Own { lifetime: lifetime.clamp(MIN_LIFETIME, MAX_LIFETIME) }, ..self }
    }

    /// Serves `tls.crt` and `tls.key` from `folder`, instead of a certificate that the operator creates. The files are
    /// read again every second, so a renewed certificate needs no restart.
    ///
    /// The operator then writes no Secret and no `caBundle`. The generated configurations ask cert-manager to inject
    /// the `caBundle` from the Certificate `NAME-webhook` in the operator's namespace.
    pub fn certificate_files(self, folder: impl Into<PathBuf>) -> Self {
        Self { source: CertificateSource::Files(folder.into()), ..self }
    }

    pub(crate) fn converts(&self) -> bool {
        !self.conversions.is_empty()
    }
}

impl Default for Webhooks {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Webhooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds: Vec<&Kind> = self.admissions.iter().map(|admission| &admission.kind).collect();
        f.debug_struct("Webhooks").field("admissions", &kinds).field("conversions", &self.conversions.keys()).finish()
    }
}
