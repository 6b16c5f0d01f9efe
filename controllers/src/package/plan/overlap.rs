//! Finds rules that would together let a caller reach a port that none of them gives it. No I/O.
//!
//! A caller in the mesh passes two checks, and each may be passed under a different rule. A NetworkPolicy lets it into
//! the tunnel by its labels. An AuthorizationPolicy then lets it reach a port by its namespace, since Istio cannot see
//! labels. So if `front/app=metrics` may reach port 9187 and `front/app=api` may reach 5432, each reaches both.

use std::cell::LazyCell;
use std::net::Ipv4Addr;

use foldhash::{HashMap, HashSet};
use ipnet::{IpNet, Ipv4Net};
use trimtab::Object;

use super::facts::Facts;
use super::policy::{self, TUNNEL_PORT};
use crate::package::api::MeshMode;
use crate::package::api::network::GeneratedRemote;
use crate::package::spec::labels::{EVERY_POD, Labels, can_overlap, includes};
use crate::package::spec::monitor::monitor_path;
use crate::package::spec::output::Output;
use crate::package::spec::remote::{Namespaces, Remote};
use crate::package::spec::rules::{allow_path, expose_path};
use crate::package::spec::traffic::Traffic;

/// The path under which a default is reported. Only one default lets callers into the tunnel.
pub(super) const DEFAULTS_PATH: &str = "spec.network";

/// The IPv4 ranges from which clusters give addresses to pods. Any IPv6 address may be a pod's.
const POD_RANGES: [Ipv4Net; 6] = [
    Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10),
    Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 12),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15),
    Ipv4Net::new_assert(Ipv4Addr::new(240, 0, 0, 0), 4),
];

/// The entries of a namespace that cannot be applied as written, by their Package's name and their path.
#[derive(Default)]
pub(crate) struct Overlaps(HashMap<(String, String), Overlap>);

pub(super) struct Overlap {
    /// If not, the entry only loses the tunnel's port.
    pub is_withheld: bool,
    /// The Package and the path of the entry that it would combine with.
    pub other: (String, String),
}

/// An entry that lets callers in over TCP.
struct Opening<'a> {
    package: &'a str,
    path: String,
    traffic: &'a Traffic,
}

/// How the callers of one rule reach a port of another.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Gain {
    ThroughTunnel,
    /// The rule's own NetworkPolicy opens that port, or cannot be kept from opening the tunnel.
    EvenWithoutTunnel,
}

impl Overlaps {
    /// Takes the entries in the order in which their Packages joined. Where one has to be withheld, it is the later.
    pub(crate) fn find(facts: &Facts<'_>) -> Self {
        let mut found = Self::default();
        if !facts.serves(Output::AuthorizationPolicy) {
            return found;
        }
        let defaults = policy::defaults(facts);
        let all = openings(facts, &defaults);
        let granted = Vec::from_iter(all.iter().map(|one| LazyCell::new(|| granted_ports(one, &all, facts.namespace))));
        let gain = |from: usize, to: usize| gain(all[from].traffic, all[to].traffic, &granted[from], facts.namespace);

        let mut applied: Vec<usize> = Vec::new();
        for new in 0..all.len() {
            let pairs = applied.iter().flat_map(|&old| [(new, old), (old, new)]);
            let gains = Vec::from_iter(pairs.filter_map(|(from, to)| Some((from, to, gain(from, to)?))));
            // Ambient mode carries all traffic through the tunnel, so there a rule is useless without it.
            let is_fatal = |gain: Gain| facts.mode == MeshMode::Ambient || gain == Gain::EvenWithoutTunnel;
            if let Some(&(from, to, _)) = gains.iter().find(|(.., gain)| is_fatal(*gain)) {
                found.note(&all[new], &all[from.min(to)], true);
                continue;
            }
            gains.iter().for_each(|&(from, to, _)| found.note(&all[from], &all[to], false));
            applied.push(new);
        }
        found
    }

    fn note(&mut self, entry: &Opening<'_>, other: &Opening<'_>, is_withheld: bool) {
        let place = |opening: &Opening<'_>| (opening.package.to_owned(), opening.path.clone());
        self.0.entry(place(entry)).or_insert_with(|| Overlap { is_withheld, other: place(other) });
    }

    pub(super) fn of(&self, package: &str, path: &str) -> Option<&Overlap> {
        self.0.get(&(package.to_owned(), path.to_owned()))
    }
}

/// All that nothing else withholds.
fn openings<'a>(facts: &'a Facts<'_>, defaults: &'a [Traffic]) -> Vec<Opening<'a>> {
    let mut all = Vec::new();
    for enforced in facts.packages {
        let package = enforced.package.name();
        let mut add = |path: String, traffic| all.push(Opening { package, path, traffic });
        defaults.iter().for_each(|traffic| add(DEFAULTS_PATH.into(), traffic));
        let Some(rules) = &enforced.rules else { continue };
        let is_applied = |(path, traffic): &(String, &Traffic)| facts.withholds_traffic(path, traffic).is_none();
        let allowed = rules.allow.iter().map(|(i, traffic)| (allow_path(*i), traffic)).filter(is_applied);
        let routes = rules.expose.iter().filter(|(i, route)| facts.withholds_route(&expose_path(*i), route).is_none());
        let exposed = routes.filter_map(|(i, route)| Some((expose_path(*i), route.traffic.as_ref()?)));
        let monitored = rules.monitors.iter().enumerate().map(|(i, monitor)| (monitor_path(i), &monitor.traffic));
        allowed.chain(exposed).chain(monitored.filter(is_applied)).for_each(|(path, traffic)| add(path, traffic));
    }
    all.retain(|opening| opening.traffic.has_authorization_policy());
    all
}

/// Whether callers that the NetworkPolicy of `from` lets in get further by the AuthorizationPolicy of `to` than the spec
/// says. `granted` has the ports that they may reach by the spec.
fn gain<F: FnOnce() -> Ports>(from: &Traffic, to: &Traffic, granted: &LazyCell<Ports, F>, own: &str) -> Option<Gain> {
    let (callers, admitted) = (Callers::of(from, own)?, Callers::of(to, own)?);
    let admitted_namespace = admitted.namespace.or(to.account.as_ref().map(|_| own));
    let namespaces_differ = callers.namespace.zip(admitted_namespace).is_some_and(|(one, other)| one != other);
    // An account tells callers apart, unless two rules use the same one for different labels.
    let shares_account = from.account == to.account && !to.is_known_workload;
    let is_told_apart = to.account.is_some() && !shares_account;
    if namespaces_differ || is_told_apart || includes(admitted.labels, callers.labels) {
        return None;
    }
    if !can_overlap(from.pods(), to.pods()) || granted.is_all {
        return None;
    }
    let is_own = |port: &u16| from.ports.is_empty() || from.ports.contains(port);
    // With different accounts in play, the rule's own ports are not granted to all whom its labels let in.
    let has_own_ports = from.account.is_none() || from.is_known_workload || to.account.is_some();
    let is_gained =
        |port: &u16| *port != TUNNEL_PORT && !granted.listed.contains(port) && !(has_own_ports && is_own(port));
    let (gains_any, gains_own) = match (&from.ports[..], &to.ports[..]) {
        ([], []) => (!has_own_ports, !has_own_ports),
        (own_ports, []) => (true, own_ports.iter().any(is_gained)),
        (_, ports) => (ports.iter().any(is_gained), ports.iter().any(|port| is_gained(port) && is_own(port))),
    };
    let needs_tunnel = !gains_own && from.ports != [TUNNEL_PORT];
    gains_any.then_some(if needs_tunnel { Gain::ThroughTunnel } else { Gain::EvenWithoutTunnel })
}

#[derive(Default)]
struct Ports {
    is_all: bool,
    listed: HashSet<u16>,
}

/// The ports that the spec gives to all callers of `opening`, on all its pods.
fn granted_ports(opening: &Opening<'_>, all: &[Opening<'_>], own: &str) -> Ports {
    let one = opening.traffic;
    let covers = |other: &&Traffic| {
        let has_callers = match (&one.remote, &other.remote) {
            (Remote::Cidr(narrow), Remote::Cidr(wide)) => wide.contains(narrow),
            (_, Remote::Cidr(_)) => false,
            _ => Callers::of(one, own).zip(Callers::of(other, own)).is_some_and(|(narrow, wide)| wide.include(&narrow)),
        };
        let has_account = other.account.is_none() || (one.is_known_workload && other.account == one.account);
        has_callers && has_account && includes(other.pods(), one.pods())
    };
    let mut ports = Ports::default();
    for other in all.iter().map(|other| other.traffic).filter(covers) {
        ports.is_all |= other.ports.is_empty();
        ports.listed.extend(&other.ports);
    }
    ports
}

/// The pods that a rule's remote may stand for.
struct Callers<'a> {
    /// `None` is every namespace.
    namespace: Option<&'a str>,
    labels: &'a Labels,
}

impl<'a> Callers<'a> {
    /// `None` if the remote is never a pod.
    fn of(traffic: &'a Traffic, own: &'a str) -> Option<Self> {
        let every_pod = |namespace| Self { namespace, labels: &EVERY_POD };
        match &traffic.remote {
            Remote::Pods { namespace, selector } => {
                let namespace =
                    (*namespace != Namespaces::All).then(|| traffic.remote.named_namespace().unwrap_or(own));
                Some(Self { namespace, labels: selector.as_ref().unwrap_or(&EVERY_POD) })
            }
            Remote::Generated(GeneratedRemote::IntraNamespace) => Some(every_pod(Some(own))),
            Remote::Generated(GeneratedRemote::Anywhere) | Remote::Cidr(IpNet::V6(_)) => Some(every_pod(None)),
            Remote::Cidr(IpNet::V4(range)) => {
                POD_RANGES.iter().any(|pods| pods.contains(range) || range.contains(pods)).then(|| every_pod(None))
            }
            Remote::Generated(_) | Remote::HealthProbes => None,
        }
    }

    fn include(&self, other: &Self) -> bool {
        (self.namespace.is_none() || self.namespace == other.namespace) && includes(self.labels, other.labels)
    }
}
