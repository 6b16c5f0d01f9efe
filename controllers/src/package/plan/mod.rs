//! From a Package's rules and a few facts about the cluster to the objects that it wants. No I/O, no clock.

mod budget;
pub(super) mod enrol;
pub(super) mod evictions;
pub(super) mod facts;
pub(super) mod generated;
mod lost_spec;
mod monitor;
pub(super) mod object;
pub(super) mod overlap;
pub(super) mod pass;
mod peers;
pub(super) mod policy;
mod route;

use std::collections::HashMap;
use std::fmt::Display;

use trimtab::Object;

use self::facts::Facts;
use self::generated::{Generated, Outputs};
use self::overlap::{DEFAULTS_PATH, Overlap, Overlaps};
use self::policy::{TUNNEL_PORT, Tunnel};
use super::api::NotActedOn;
use super::api::network::GeneratedRemote;
use super::spec::PackageView;
use super::spec::monitor::{Monitor, monitor_path};
use super::spec::output::Output;
use super::spec::route::Route;
use super::spec::rules::{Rules, allow_path, expose_path};
use super::spec::traffic::Traffic;

/// What a Package wants.
#[derive(Debug, Default)]
pub(crate) struct Wanted {
    /// The default-deny policy comes first.
    pub objects: Vec<Generated>,
    /// Objects that cannot be computed now, and are neither written nor pruned.
    pub kept: Vec<(Output, String)>,
    /// Why they cannot.
    pub waiting: Option<String>,
    /// By the name of a NetworkPolicy, the AuthorizationPolicies that limit what it lets into the tunnel.
    pub guards: HashMap<String, Vec<String>>,
    pub endpoints: Vec<String>,
    pub not_acted_on: Vec<NotActedOn>,
    /// Whether something is withheld that no change elsewhere can bring into force.
    pub needs_edit: bool,
}

/// `is_taken` tells whether someone else's object has a name.
pub(super) fn plan(
    package: &PackageView,
    rules: &Rules,
    facts: &Facts<'_>,
    overlaps: &Overlaps,
    is_taken: &dyn Fn(Output, &str) -> bool,
) -> Wanted {
    let wanted = Wanted {
        not_acted_on: rules.not_acted_on.clone(),
        needs_edit: rules.not_acted_on.iter().any(|entry| entry.withheld),
        ..Wanted::default()
    };
    let outputs = Outputs::new(package, is_taken);
    let mut planner = Planner { package: package.name(), rules, facts, overlaps, outputs, wanted, lacks_tunnel: false };
    planner.follow();
    let (objects, kept) = planner.outputs.finish();
    Wanted { objects, kept, ..planner.wanted }
}

struct Planner<'a> {
    package: &'a str,
    rules: &'a Rules,
    facts: &'a Facts<'a>,
    overlaps: &'a Overlaps,
    outputs: Outputs<'a>,
    wanted: Wanted,
    lacks_tunnel: bool,
}

impl Planner<'_> {
    fn follow(&mut self) {
        let Self { rules, facts, .. } = *self;
        let (deny, fingerprint) = policy::default_deny(self.package);
        self.outputs.add(deny, fingerprint, 0, true);
        for traffic in policy::defaults(facts) {
            self.open(DEFAULTS_PATH, &traffic);
        }
        for (index, traffic) in &rules.allow {
            self.allow(&allow_path(*index), traffic);
        }
        for (index, route) in &rules.expose {
            self.expose(&expose_path(*index), route);
        }
        for (index, monitor) in rules.monitors.iter().enumerate() {
            self.monitor(&monitor_path(index), monitor);
        }
        if self.lacks_tunnel {
            let reason = format_args!(
                "the cluster does not serve AuthorizationPolicy, so no rule gets the mesh's port {TUNNEL_PORT}"
            );
            self.report("spec.network", reason);
        }
        if !facts.serves(Output::VirtualService) {
            self.report("spec.network.serviceMesh", "Istio is not installed, so the namespace is not enrolled");
        }
        if rules.mode.is_some_and(|asked| asked != facts.mode) {
            let reason =
                format_args!("the Package that enrolled the namespace decides the mode, which is {}", facts.mode);
            self.report("spec.network.serviceMesh.mode", reason);
        }
    }

    fn report(&mut self, field: impl Display, reason: impl Display) {
        self.wanted.not_acted_on.push(NotActedOn::ignored(field, reason));
    }

    fn allow(&mut self, path: &str, traffic: &Traffic) {
        if self.is_withheld(path, Some(traffic), self.facts.withholds_traffic(path, traffic)) {
            return;
        }
        if !self.open(path, traffic) {
            let cause = match traffic.remote.generated() {
                Some(GeneratedRemote::KubeNodes) => "no Node has an InternalIP address",
                _ => "the Service default/kubernetes has no endpoint address",
            };
            let field = format!("{path}.remoteGenerated");
            self.wanted.waiting.get_or_insert_with(|| format!("{field}: {cause}"));
            self.report(field, format_args!("{cause}, so the rule's policy is neither made nor changed"));
        }
    }

    fn expose(&mut self, path: &str, route: &Route) {
        let Facts { settings, namespace, .. } = *self.facts;
        if self.is_withheld(path, route.traffic.as_ref(), self.facts.withholds_route(path, route)) {
            return;
        }
        if let Some(traffic) = &route.traffic {
            self.open(path, traffic);
        }
        let host = route.host.full_name(settings);
        if !self.facts.serves(Output::VirtualService) {
            return self.report(path, format_args!("Istio is not installed, so {host} is not routed"));
        }
        self.outputs.add(route.virtual_service(self.package, namespace, settings), route.fingerprint, 0, true);
        if !self.wanted.endpoints.contains(&host) {
            self.wanted.endpoints.push(host);
        }
    }

    fn monitor(&mut self, path: &str, monitor: &Monitor) {
        let traffic = &monitor.traffic;
        if self.is_withheld(path, Some(traffic), self.facts.withholds_traffic(path, traffic)) {
            return;
        }
        self.open(path, traffic);
        if self.facts.serves(monitor.output) {
            self.outputs.add(monitor.object(self.package), traffic.fingerprint, 0, true);
        } else {
            let kind = monitor.output.kind();
            let reason = format_args!(
                "no {} is made: the cluster does not serve that kind, or the operator lacks the permission to list it",
                kind.kind()
            );
            self.report(path, reason);
        }
    }

    /// Reports the entry at `path` if the facts withhold it, as `by_facts` says, or if it overlaps with an earlier one.
    fn is_withheld(&mut self, path: &str, traffic: Option<&Traffic>, by_facts: Option<NotActedOn>) -> bool {
        if let Some(entry) = by_facts {
            self.wanted.needs_edit |= traffic.is_some_and(|traffic| self.rules.wants_login_for(traffic));
            self.wanted.not_acted_on.push(entry);
            return true;
        }
        let Some(overlap) = self.overlaps.of(self.package, path).filter(|overlap| overlap.is_withheld) else {
            return false;
        };
        self.wanted.needs_edit |= overlap.other.0 == self.package;
        self.wanted.not_acted_on.push(NotActedOn::withheld(path, self.explain(overlap)));
        true
    }

    fn explain(&self, Overlap { other: (package, path), .. }: &Overlap) -> String {
        let other = if path == DEFAULTS_PATH { "the default rule for Prometheus" } else { path };
        let owner = if package == self.package { String::new() } else { format!(" of Package {package}") };
        format!(
            "together with {other}{owner}, it would let one caller reach the other's ports, since Istio cannot tell \
             callers by their labels; a different remoteServiceAccount for each caller would separate them"
        )
    }

    /// Adds a NetworkPolicy and its AuthorizationPolicy. If the remote has no address now, it only reserves their
    /// names, and returns false.
    fn open(&mut self, path: &str, traffic: &Traffic) -> bool {
        let can_authorize = self.facts.serves(Output::AuthorizationPolicy);
        let overlap = self.overlaps.of(self.package, path).filter(|_| traffic.has_authorization_policy());
        let tunnel = match overlap {
            Some(overlap) => {
                self.report(path, format!("the mesh's port {TUNNEL_PORT} stays closed: {}", self.explain(overlap)));
                Tunnel::Removed
            }
            None if traffic.needs_tunnel() && can_authorize => Tunnel::Added,
            None => Tunnel::AsWritten,
        };
        self.lacks_tunnel |= traffic.needs_tunnel() && !can_authorize;
        let peers = traffic.remote.peers(self.facts);
        let complete = !peers.is_empty();
        let policy = traffic.network_policy(self.package, peers, tunnel);
        let policy_base = policy.name.clone();
        let clashes = self.outputs.add(policy, traffic.fingerprint, 0, complete);
        if can_authorize && let Some(authorization_policy) = traffic.authorization_policy(self.package, self.facts) {
            let guard_base = authorization_policy.name.clone();
            let guard_clashes = self.outputs.add(authorization_policy, traffic.fingerprint, clashes, complete);
            let guards = self.wanted.guards.entry(traffic.fingerprint.name(&policy_base, clashes)).or_default();
            guards.push(traffic.fingerprint.name(&guard_base, guard_clashes));
        }
        complete
    }
}
