//! The objects and the permissions that webhooks need in the cluster.

use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::Secret,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use serde_json::{Value, json};

use super::{Admission, CertificateSource, Webhooks};
use crate::{
    object::{Kind, ObjectKey, Typed},
    rbac::{Rules, Verb},
};

/// The name and namespace under which an operator is installed. The objects that its webhooks need are named after it:
///
/// | Object | Name |
/// |---|---|
/// | The Service, which sends to port 9443 of the pods with the label `app.kubernetes.io/name: NAME` | `NAME-webhook` |
/// | The Secret with the operator's own certificates | `NAME-webhook-tls` |
/// | The mutating and the validating webhook configuration | `NAME` |
#[derive(Clone, Debug)]
pub struct Install {
    name: String,
    namespace: String,
    url: Option<String>,
}

/// The types that were given to [`Webhooks::converting`] are not versions of one custom resource.
#[derive(Debug, thiserror::Error)]
#[error("cannot put the versions of {name} into one definition")]
pub struct VersionMismatch {
    name: String,
    source: kube_core::crd::MergeError,
}

impl Install {
    /// Describes the operator `name`, installed in `namespace`.
    pub fn new(name: &str, namespace: &str) -> Self {
        Self { name: name.into(), namespace: namespace.into(), url: None }
    }

    /// Makes the API server call the webhooks at this base URL, for an operator that runs outside the cluster. Default:
    /// `None`, with which it calls the Service.
    ///
    /// The URL's host must be in the certificate. The operator's own is valid for `localhost`, `127.0.0.1` and
    /// `host.docker.internal`.
    #[must_use]
    pub fn url(self, url: Option<String>) -> Self {
        Self { url, ..self }
    }

    pub(super) fn secret(&self) -> ObjectKey {
        ObjectKey::namespaced(&self.namespace, &format!("{}-webhook-tls", self.name))
    }

    pub(super) fn hosts(&self) -> Vec<String> {
        let service = format!("{}.{}.svc", self.service(), self.namespace);
        [&service, "localhost", "127.0.0.1", "host.docker.internal"].map(String::from).into()
    }

    /// A Service's name has at most 63 characters.
    fn service(&self) -> String {
        format!("{:.55}-webhook", self.name)
    }

    fn client_config(&self, path: String) -> Value {
        match &self.url {
            Some(url) => json!({"url": format!("{}{path}", url.trim_end_matches('/'))}),
            None => json!({"service": {"namespace": self.namespace, "name": self.service(), "path": path}}),
        }
    }

    fn webhook(&self, admission: &Admission) -> Value {
        let kind = &admission.kind;
        let mut webhook = json!({
            "name": format!("{kind}.{}.{}", admission.verb(), self.name),
            "clientConfig": self.client_config(admission.path()),
            "rules": [{
                "apiGroups": [kind.group()],
                "apiVersions": [kind.version()],
                "resources": [kind.plural()],
                "operations": ["CREATE", "UPDATE"],
            }],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
        });
        // A webhook on Pods, say, must not keep its own pods or the cluster's from starting.
        if !kind.group().contains('.') || kind.group().ends_with(".k8s.io") {
            let others = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", self.namespace]});
            webhook["namespaceSelector"] = json!({"matchExpressions": [others]});
        }
        webhook
    }
}

impl Webhooks {
    /// Returns the Service and the webhook configurations, which the `webhooks` command prints. The Service is left out
    /// if `install` has a URL, and a configuration is left out if it would be empty.
    ///
    /// The configurations have no `caBundle`, so applying them again does not reset it.
    pub fn manifests(&self, install: &Install) -> Vec<Value> {
        let service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"namespace": install.namespace, "name": install.service()},
            "spec": {"selector": {"app.kubernetes.io/name": install.name}, "ports": [{"port": 443, "targetPort": 9443}]},
        });
        let configurations = self.by_configuration().map(|(kind, admissions)| {
            let mut metadata = json!({"name": install.name});
            if let Some((key, value)) = self.injection(install) {
                metadata["annotations"][key] = value.into();
            }
            let webhooks: Vec<_> = admissions.into_iter().map(|admission| install.webhook(admission)).collect();
            json!({"apiVersion": kind.api_version(), "kind": kind.kind(), "metadata": metadata, "webhooks": webhooks})
        });
        install.url.is_none().then_some(service).into_iter().chain(configurations).collect()
    }

    /// Returns `crds` with the conversions added. Each kind that was passed to [`converting`](Self::converting) gets
    /// one CRD, which has all of its versions and names the webhook. Other CRDs are unchanged.
    ///
    /// # Errors
    /// If the versions of a kind differ in their group, names or scope.
    pub fn with_conversions(
        &self,
        mut crds: Vec<CustomResourceDefinition>,
        install: &Install,
    ) -> Result<Vec<CustomResourceDefinition>, VersionMismatch> {
        for (name, conversion) in &self.conversions {
            let mut versions = conversion.crds.clone();
            // A definition that was given for a single version is the better one, as it may have defaults.
            for given in crds.extract_if(.., |crd| crd.metadata.name.as_ref() == Some(name)) {
                let version_of =
                    |crd: &CustomResourceDefinition| crd.spec.versions.first().map(|version| version.name.clone());
                versions
                    .iter_mut()
                    .filter(|own| version_of(own) == version_of(&given))
                    .for_each(|own| *own = given.clone());
            }
            let merged = kube_core::crd::merge_crds(versions, conversion.stored.version());
            let mut crd = merged.map_err(|source| VersionMismatch { name: name.clone(), source })?;
            let webhook =
                json!({"conversionReviewVersions": ["v1"], "clientConfig": install.client_config(conversion.path())});
            crd.spec.conversion = serde_json::from_value(json!({"strategy": "Webhook", "webhook": webhook})).ok();
            if let Some((key, value)) = self.injection(install) {
                crd.metadata.annotations.get_or_insert_default().insert(key.into(), value);
            }
            crds.push(crd);
        }
        Ok(crds)
    }

    /// Returns the RBAC permissions that the operator needs to manage its own certificate. With
    /// [`certificate_files`](Self::certificate_files), it needs none.
    ///
    /// They allow creating Secrets in the operator's namespace. Every other permission is limited to one named object.
    pub fn rules(&self, install: &Install) -> Rules {
        let CertificateSource::Own { .. } = self.source else { return Rules::new() };
        let secret = Rules::new().allow::<Secret>(&[Verb::Create]);
        let secret = secret.allow_named::<Secret>(install.secret().name(), &[Verb::Get, Verb::Update]);
        let allow =
            |rules: Rules, (kind, name): (Kind, String)| rules.allow_object(&kind, &name, &[Verb::Get, Verb::Patch]);
        self.configurations(install).into_iter().fold(secret.within(&install.namespace), allow)
    }

    /// The kinds and names of the objects that have a `caBundle` for these webhooks.
    pub(crate) fn configurations(&self, install: &Install) -> Vec<(Kind, String)> {
        let crds = self.conversions.keys().map(|name| (CustomResourceDefinition::api_kind(), name.clone()));
        self.by_configuration().map(|(kind, _)| (kind, install.name.clone())).chain(crds).collect()
    }

    fn by_configuration(&self) -> impl Iterator<Item = (Kind, Vec<&Admission>)> {
        let (mutating, validating): (Vec<_>, _) = self.admissions.iter().partition(|admission| admission.mutates);
        let both = [
            (MutatingWebhookConfiguration::api_kind(), mutating),
            (ValidatingWebhookConfiguration::api_kind(), validating),
        ];
        both.into_iter().filter(|(_, admissions)| !admissions.is_empty())
    }

    /// The annotation that has cert-manager fill in the `caBundle`.
    fn injection(&self, install: &Install) -> Option<(&'static str, String)> {
        let certificate = format!("{}/{}-webhook", install.namespace, install.name);
        matches!(self.source, CertificateSource::Files(_)).then_some(("cert-manager.io/inject-ca-from", certificate))
    }
}
