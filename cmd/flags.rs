//! The values that flags take.

use std::num::NonZeroUsize;
use std::time::Duration;

use ipnet::IpNet;
use trimtab::manager::cli::values::{duration, namespace};
use trimtab::validation::Syntax;
use trimtab_controllers::ControllerName;
use trimtab_controllers::lb_registrar::{self, oci};
use trimtab_controllers::package::{self, MeshMode};

#[derive(clap::Args)]
pub(crate) struct Controllers {
    /// The controllers to use, separated by commas; secret-sync is off unless you name it
    #[arg(long, env = "TRIMTAB_CONTROLLERS", value_name = "NAMES", value_delimiter = ',', default_value = by_default())]
    #[arg(value_parser = |name: &str| name.trim().parse::<ControllerName>())]
    controllers: Vec<ControllerName>,
}

impl Controllers {
    /// Each once, in a fixed order.
    pub(crate) fn chosen(&self) -> impl Iterator<Item = ControllerName> {
        ControllerName::ALL.iter().copied().filter(|name| self.controllers.contains(name))
    }
}

fn by_default() -> &'static str {
    ControllerName::DEFAULT.iter().map(ToString::to_string).collect::<Vec<_>>().join(",").leak()
}

#[derive(clap::Args)]
#[command(next_help_heading = "Packages")]
pub(crate) struct PackageFlags {
    /// The domain of the hosts that Packages expose
    #[arg(long, env = "TRIMTAB_DOMAIN", value_name = "NAME", value_parser = domain, default_value = "uds.dev")]
    domain: String,

    /// The domain of hosts on admin gateways [default: admin.<domain>]
    #[arg(long, env = "TRIMTAB_ADMIN_DOMAIN", value_name = "NAME", value_parser = domain)]
    admin_domain: Option<String>,

    /// The cluster's DNS domain, which routes use in the names of Services
    #[arg(long, env = "TRIMTAB_CLUSTER_DOMAIN", value_name = "NAME", default_value = "cluster.local", value_parser = domain)]
    cluster_domain: String,

    /// The mesh's trust domain, which AuthorizationPolicies use in the names of service accounts
    #[arg(long, env = "TRIMTAB_TRUST_DOMAIN", value_name = "NAME", default_value = "cluster.local", value_parser = domain)]
    trust_domain: String,

    /// sidecar or ambient; applies if a Package names no mode and its namespace is not in the mesh yet
    #[arg(long, env = "TRIMTAB_MESH_MODE", value_name = "MODE", default_value = "sidecar")]
    mesh_mode: MeshMode,

    /// Address ranges for rules with KubeAPI, separated by commas [default: the API server's endpoints]
    #[arg(long, env = "TRIMTAB_KUBE_API_CIDRS", value_name = "CIDRS", value_parser = cidrs)]
    kube_api_cidrs: Vec<Cidrs>,

    /// Address ranges for rules with KubeNodes, separated by commas [default: the Nodes' addresses]
    #[arg(long, env = "TRIMTAB_KUBE_NODE_CIDRS", value_name = "CIDRS", value_parser = cidrs)]
    kube_node_cidrs: Vec<Cidrs>,
}

impl PackageFlags {
    pub(crate) fn settings(&self) -> package::Settings {
        let all = |lists: &[Cidrs]| lists.iter().flat_map(|list| list.0.clone()).collect();
        let mut settings = package::Settings::default();
        (settings.domain, settings.admin_domain) = (self.domain.clone(), self.admin_domain.clone());
        (settings.cluster_domain, settings.trust_domain) = (self.cluster_domain.clone(), self.trust_domain.clone());
        settings.mesh_mode = self.mesh_mode;
        (settings.kube_api_cidrs, settings.kube_node_cidrs) = (all(&self.kube_api_cidrs), all(&self.kube_node_cidrs));
        settings
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "LBRegistrars")]
pub(crate) struct OciFlags {
    /// Replaces the scheme and host of calls to Oracle Cloud; http only on loopback [default: the region's own]
    #[arg(long, env = "TRIMTAB_OCI_ENDPOINT", value_name = "URL")]
    oci_endpoint: Option<oci::Endpoint>,

    /// The domain of an Oracle Cloud realm that Trimtab does not know, such as oraclecloud99.com
    #[arg(long, env = "TRIMTAB_OCI_REALM_DOMAIN", value_name = "NAME", value_parser = domain)]
    oci_realm_domain: Option<String>,

    /// Namespaces whose Secrets may hold Oracle Cloud API keys, separated by commas [default: the operator's]
    #[arg(long, env = "TRIMTAB_OCI_SECRET_NAMESPACES", value_name = "NAMES", value_parser = namespaces)]
    oci_secret_namespaces: Vec<Namespaces>,

    /// How often each backend set is read again, to undo changes made by hand
    #[arg(long, env = "TRIMTAB_OCI_DRIFT_PERIOD", value_name = "TIME", value_parser = duration, default_value = "5m")]
    oci_drift_period: Duration,
}

impl OciFlags {
    pub(crate) fn settings(self) -> lb_registrar::Settings {
        let mut settings = lb_registrar::Settings::default();
        (settings.endpoint, settings.drift_period) = (self.oci_endpoint, self.oci_drift_period);
        settings.realm_domain = self.oci_realm_domain;
        settings.secret_namespaces = self.oci_secret_namespaces.into_iter().flat_map(|list| list.0).collect();
        settings
    }
}

pub(crate) fn domain(text: &str) -> Result<String, String> {
    Syntax::DnsSubdomain.check("", text).map(|()| text.to_owned()).map_err(|error| error.detail().to_owned())
}

/// A list that may be empty.
#[derive(Clone, Debug)]
struct Cidrs(Vec<IpNet>);

fn cidrs(text: &str) -> Result<Cidrs, String> {
    let ranges = text.split(',').map(str::trim).filter(|range| !range.is_empty());
    let parse = |range: &str| range.parse().map_err(|_| format!("{range:?} is not a range such as 10.0.0.0/24"));
    ranges.map(parse).collect::<Result<_, _>>().map(Cidrs)
}

pub(crate) fn workers(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= 10_000).ok_or("write a number from 1 to 10000")
}

/// A list that may be empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Namespaces(pub(crate) Vec<String>);

impl Namespaces {
    /// The names in every use of a flag, or `default` if the flag was not used.
    pub(crate) fn join_or(lists: Vec<Self>, default: &str) -> Vec<String> {
        if lists.is_empty() { vec![default.to_owned()] } else { lists.into_iter().flat_map(|list| list.0).collect() }
    }
}

pub(crate) fn namespaces(text: &str) -> Result<Namespaces, String> {
    let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
    names.map(namespace).collect::<Result<_, _>>().map(Namespaces)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn list_of_namespaces_may_be_empty_but_holds_only_names() {
        assert_eq!(namespaces("").unwrap().0, [""; 0]);
        assert_eq!(namespaces("a, b-1").unwrap().0, ["a", "b-1"]);
        for bad in ["*", "a,B", "-a", "a b", &"a".repeat(64)] {
            assert!(namespaces(bad).is_err(), "{bad}");
        }
    }
}
