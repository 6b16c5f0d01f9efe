//! `spec.network` as its author wrote it. Rendered charts are full of nulls, so whatever is optional is nullable.

pub(crate) mod constraint;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU16;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;
use trimtab::validation::UnknownFields;

use self::constraint::{ALLOW, EXPOSE, NETWORK, cel};
use super::http;
use super::mesh_mode::MeshMode;

/// The limit on the list of ports of one rule.
pub(crate) const MAX_PORTS: usize = 256;

/// The server would drop an entry whose value is null, and a selector would then match more. So we get to see it.
pub(crate) type Map = BTreeMap<String, Option<String>>;

// An optional choice is a pattern in the schema, because the server rejects null for an enum even if it is nullable.

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true, "x-kubernetes-validations" = cel(NETWORK)))]
pub(crate) struct Network {
    /// Host names to route from an Istio gateway to Services of this namespace.
    #[schemars(length(max = 1024))]
    pub expose: Option<Vec<Expose>>,
    /// The traffic to allow. All other traffic is denied, even within the namespace, except for DNS, the mesh's own
    /// traffic, and what expose and monitor need.
    #[schemars(length(max = 1024))]
    pub allow: Option<Vec<Allow>>,
    /// How the namespace joins the Istio mesh.
    pub service_mesh: Option<ServiceMesh>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: UnknownFields,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub(crate) struct ServiceMesh {
    /// Either sidecar or ambient. Default: the mode that the namespace is in, or else the operator's --mesh-mode.
    /// Entering or leaving sidecar mode restarts the namespace's pods.
    #[schemars(with = "Option<String>", length(max = 16), regex(pattern = "^(sidecar|ambient)$"))]
    pub mode: Option<MeshMode>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: UnknownFields,
}

/// A host name on a gateway, and the Service that it is routed to.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true, "x-kubernetes-validations" = cel(EXPOSE)))]
pub(crate) struct Expose {
    /// The name in front of the domain: with the domain uds.dev, "shop" gives shop.uds.dev. "." means the domain
    /// itself. Required.
    #[schemars(length(max = 253))]
    pub host: Option<String>,
    /// The gateway: tenant (the default), admin, passthrough, or the name of a gateway of your own.
    #[schemars(length(max = 48))]
    pub gateway: Option<String>,
    /// The domain of a gateway of your own. Default: the operator's --admin-domain if the gateway's name contains
    /// "admin", and otherwise its --domain.
    #[schemars(length(max = 253))]
    pub domain: Option<String>,
    /// The Service of this namespace to route to. Required unless advancedHTTP has a redirect or a directResponse.
    #[schemars(length(max = 253))]
    pub service: Option<String>,
    /// The port of the Service.
    pub port: Option<Port>,
    /// The port of the pods. Default: the same as port.
    pub target_port: Option<Port>,
    /// The labels of the pods behind the Service, which the gateway may then reach. {} selects every pod.
    pub selector: Option<Map>,
    /// Becomes part of the VirtualService's name.
    #[schemars(length(max = 4096))]
    pub description: Option<String>,
    /// HTTP (the default) or UDP. UDP cannot be routed, so such an entry generates nothing and the Package is Degraded.
    #[schemars(with = "Option<String>", length(max = 16), regex(pattern = "^(HTTP|UDP)$"))]
    pub protocol: Option<ExposedProtocol>,
    /// Parts of an Istio HTTP route, which are copied into the VirtualService.
    #[serde(rename = "advancedHTTP")]
    #[schemars(with = "Option<http::RouteSchema>")]
    pub advanced_http: Option<serde_json::Map<String, Value>>,
    /// Ignored. It is accepted for compatibility with UDS Core.
    #[schemars(with = "Option<Unchecked>", extend("type" = "object"))]
    pub uptime: Option<Value>,
    /// Ignored. It is accepted for compatibility with UDS Core.
    pub annotations: Option<Map>,
    /// The deprecated name of selector. If both are set, selector is used.
    pub pod_labels: Option<Map>,
    /// The deprecated name of advancedHTTP.match. If both are set, this field is used.
    #[schemars(with = "Option<http::MatchSchema>")]
    pub r#match: Option<Value>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: UnknownFields,
}

impl Expose {
    pub(crate) fn is_udp(&self) -> bool {
        self.protocol == Some(ExposedProtocol::Udp)
    }

    fn has_http(&self, part: &str) -> bool {
        self.advanced_http.as_ref().and_then(|route| route.get(part)).is_some_and(|value| !value.is_null())
    }

    fn has_selector(&self) -> bool {
        self.selector.is_some() || self.pod_labels.is_some()
    }

    /// Whether requests go on to a Service, and are not answered by the gateway.
    pub(crate) fn is_routed(&self) -> bool {
        !self.has_http("redirect") && !self.has_http("directResponse")
    }
}

/// Allows traffic between pods of this namespace and a remote, which is the other end of the connection. Give exactly
/// one remote: remoteGenerated, remoteCidr, or remoteNamespace and/or remoteSelector.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true, "x-kubernetes-validations" = cel(ALLOW)))]
pub(crate) struct Allow {
    /// Ingress for connections to this namespace's pods, or Egress for connections from them.
    pub direction: Direction,
    /// The labels of the pods in this namespace that the rule applies to. Default: all pods.
    pub selector: Option<Map>,
    /// The namespace of the remote pods. "" and "*" mean every namespace. If only remoteSelector is set, the namespace
    /// is the Package's own.
    #[schemars(length(max = 63))]
    pub remote_namespace: Option<String>,
    /// The labels of the remote pods. Default: all pods of remoteNamespace.
    pub remote_selector: Option<Map>,
    /// A predefined remote: KubeAPI (the API server), KubeNodes (every Node), IntraNamespace (every pod of this
    /// namespace), CloudMetadata (the cloud's metadata service), or Anywhere (everything except CloudMetadata).
    #[schemars(
        with = "Option<String>",
        length(max = 16),
        regex(pattern = "^(KubeAPI|KubeNodes|IntraNamespace|CloudMetadata|Anywhere)$")
    )]
    pub remote_generated: Option<GeneratedRemote>,
    /// A range of IPv4 or IPv6 addresses, such as 10.0.0.0/8.
    #[schemars(length(max = 64))]
    pub remote_cidr: Option<String>,
    /// A port to allow. If neither port nor ports lists one, every port is allowed.
    pub port: Option<Port>,
    /// A list of ports to allow, in addition to port.
    #[schemars(length(max = MAX_PORTS))]
    pub ports: Option<Vec<Port>>,
    /// TCP or UDP. Default: TCP, or every protocol if the rule has no port and no remoteServiceAccount. TLS and HTTP
    /// are accepted only with remoteHost.
    #[schemars(with = "Option<String>", length(max = 16), regex(pattern = "^(TCP|UDP|TLS|HTTP)$"))]
    pub remote_protocol: Option<RemoteProtocol>,
    /// For Ingress over TCP: the service account that callers must run as. It is in remoteNamespace, or in this
    /// namespace if the rule names none. Istio checks it, so it protects only pods that are in the mesh. It is ignored
    /// on an Egress rule.
    #[schemars(length(max = 253))]
    pub remote_service_account: Option<String>,
    /// Becomes part of the names of the rule's policies.
    #[schemars(length(max = 4096))]
    pub description: Option<String>,
    /// Extra labels for the rule's policies.
    pub labels: Option<Map>,
    /// Not supported, because a NetworkPolicy cannot name a host. A rule with this field allows nothing, and the
    /// Package is Degraded. Use remoteCidr instead.
    #[schemars(length(max = 253))]
    pub remote_host: Option<String>,
    /// Not supported, because a NetworkPolicy cannot select pods by their service account. A rule with this field
    /// allows nothing, and the Package is Degraded. Use selector instead.
    #[schemars(length(max = 253))]
    pub service_account: Option<String>,
    /// The deprecated name of selector. If both are set, this field is used.
    pub pod_labels: Option<Map>,
    /// The deprecated name of remoteSelector. If both are set, this field is used.
    pub remote_pod_labels: Option<Map>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: UnknownFields,
}

/// The text of a field in which `""` counts as absent.
pub(crate) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum Direction {
    Ingress,
    Egress,
}

impl Direction {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Ingress => "Ingress",
            Self::Egress => "Egress",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum GeneratedRemote {
    #[serde(rename = "KubeAPI")]
    KubeApi,
    KubeNodes,
    IntraNamespace,
    CloudMetadata,
    Anywhere,
}

impl GeneratedRemote {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::KubeApi => "KubeAPI",
            Self::KubeNodes => "KubeNodes",
            Self::IntraNamespace => "IntraNamespace",
            Self::CloudMetadata => "CloudMetadata",
            Self::Anywhere => "Anywhere",
        }
    }

    /// Whether it is never a pod, and so never in the mesh.
    pub(crate) fn is_infrastructure(self) -> bool {
        matches!(self, Self::KubeApi | Self::KubeNodes | Self::CloudMetadata)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum RemoteProtocol {
    Tcp,
    Udp,
    Tls,
    Http,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum ExposedProtocol {
    Http,
    Udp,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(transparent)]
pub(crate) struct Port(NonZeroU16);

impl Port {
    pub(crate) fn get(self) -> u16 {
        self.0.get()
    }
}

impl JsonSchema for Port {
    fn schema_name() -> Cow<'static, str> {
        "Port".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer", "minimum": 1, "maximum": u16::MAX})
    }
}

/// The schema of content that is stored as it comes.
pub(crate) enum Unchecked {}

impl JsonSchema for Unchecked {
    fn schema_name() -> Cow<'static, str> {
        "Unchecked".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"nullable": true, "x-kubernetes-preserve-unknown-fields": true})
    }
}
