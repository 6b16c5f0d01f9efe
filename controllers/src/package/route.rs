//! Exposed hosts, and their VirtualServices.

use serde_json::{Value, json};

use super::http::items;
use super::name::{Fingerprint, sanitise};
use super::output::{Generated, Output};
use super::policy::{Traffic, joined_values};
use super::remote::{Labels, Remote};
use super::settings::Settings;
use super::spec::Direction;

/// A host on a gateway.
#[derive(Clone, Debug)]
pub(super) struct Host {
    gateway: String,
    /// What goes in front of the domain, or `.`.
    name: String,
    domain: Option<String>,
}

impl Host {
    pub(super) fn new(name: &str, gateway: Option<&str>, domain: Option<&str>) -> Self {
        let domain = domain.filter(|it| !it.is_empty()).map(Into::into);
        Self { gateway: gateway.unwrap_or("tenant").into(), name: name.into(), domain }
    }

    pub(super) fn full_name(&self, settings: &Settings) -> String {
        let domain = match &self.domain {
            Some(domain) => domain.clone(),
            None if self.gateway.contains("admin") => settings.admin_domain(),
            None => settings.domain.clone(),
        };
        if self.name == "." { domain } else { format!("{}.{domain}", self.name) }
    }

    /// What two namespaces cannot both have. Case means nothing in a host name.
    pub(super) fn claim(&self, settings: &Settings) -> String {
        format!("{}/{}", self.gateway, self.full_name(settings).to_ascii_lowercase())
    }
}

/// An expose entry that can be served.
#[derive(Debug)]
pub(super) struct Route {
    pub host: Host,
    pub description: Option<String>,
    pub service: Option<String>,
    pub port: Option<u16>,
    /// The checked `advancedHTTP`: an object, without nulls.
    pub http: Value,
    /// The way from the gateway to the pods. `None` if the gateway answers by itself.
    pub traffic: Option<Traffic>,
    pub fingerprint: Fingerprint,
}

/// Lets the gateway of `host` reach `port` of the selected pods.
pub(super) fn from_gateway(host: &Host, selector: Labels, port: u16, fingerprint: Fingerprint) -> Traffic {
    let gateway = &host.gateway;
    let workload = format!("{gateway}-ingressgateway");
    let remote = Remote::pods(&format!("istio-{gateway}-gateway"), "app", &workload);
    let description = format!("{port}-{} Istio {gateway} gateway", joined_values(&selector));
    Traffic {
        selector: Some(selector),
        account: Some(workload),
        ..Traffic::new(Direction::Ingress, description, remote, &[port], fingerprint)
    }
}

impl Route {
    pub(super) fn virtual_service(&self, package: &str, namespace: &str, settings: &Settings) -> Generated {
        let (gateway, host) = (&self.host.gateway, self.host.full_name(settings));
        let mut spec = json!({
            "hosts": [host],
            "gateways": [format!("istio-{gateway}-gateway/{gateway}-gateway")],
            "http": [self.http],
        });
        if let (Some(_), Some(service), Some(port)) = (&self.traffic, &self.service, self.port) {
            let service = format!("{service}.{namespace}.svc.cluster.local");
            let route = json!([{"destination": {"host": service, "port": {"number": port}}}]);
            if gateway.contains("passthrough") {
                spec["tls"] = json!([{"match": [{"port": 443, "sniHosts": [host]}], "route": route}]);
            }
            spec["http"][0]["route"] = route;
        }
        let subject = self.description.clone().unwrap_or_else(|| self.summary());
        Generated::new(Output::VirtualService, sanitise(&format!("{package}-{gateway}-{subject}")), spec)
    }

    fn summary(&self) -> String {
        let host = if self.host.name == "." { "root-domain" } else { &self.host.name };
        let port = self.port.map_or_else(|| "undefined".into(), |port| port.to_string());
        let service = self.service.as_deref().unwrap_or("undefined");
        let matches = Vec::from_iter(items(&self.http["match"]).filter_map(|item| item["name"].as_str()));
        format!("{host}-{port}-{service}-{}", matches.join("-"))
    }
}

#[cfg(test)]
#[path = "route_tests.rs"]
mod tests;
