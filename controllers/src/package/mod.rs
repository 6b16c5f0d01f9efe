//! UDS [`Package`]s: default-deny network policies, the traffic that a team lists, its Istio routes, and the mesh.
//!
//! `plan` turns one Package into objects. `plan::pass` compares those with what exists, for a whole namespace, and
//! `plan::enrol` does the same for the namespace's labels. All three are pure; `reconcile` makes the writes.

mod api;
mod caches;
mod plan;
mod preview;
mod reconcile;
mod spec;
mod status;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::events;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::Mutex;
use trimtab::Object;
use trimtab::controller::{Controller, Enqueue, predicate};
use trimtab::informer::{Event, Watch};
use trimtab::manager::Manager;
use trimtab::rbac::{self, Rules, Verb};
use trimtab::store::Index;

pub use self::api::{MeshMode, NotActedOn, Package, PackageSpec, PackageStatus, Phase, UnknownMeshMode};
use self::caches::views::OutputView;
use self::caches::{Caches, KUBE_API, KUBE_NODES, Stores};
use self::plan::enrol::{self, NamespaceMeta};
pub(crate) use self::preview::{preview, previewed_kinds};
use self::reconcile::PackageReconciler;
use self::reconcile::nodes::GatheredNodes;
use self::spec::PackageView;
use self::spec::enforced::Enforced;
use self::spec::output::Output;
pub use self::spec::settings::Settings;
use crate::node::NodeView;
use crate::orphans::Orphans;
use crate::{ControllerName, Error};

const WORKERS: usize = 8;
/// A change that concerns many namespaces goes after the repair of any one.
const SWEEP_PRIORITY: i32 = -10;
const OWED: &str = "owed";

pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    vec![api::crd()]
}

/// Our owner references block no deletion, so they need no permission on `packages/finalizers`.
pub(crate) fn rules() -> Rules {
    let rules = Rules::for_events()
        .allow::<Package>(rbac::INFORMER)
        .allow::<Package>(rbac::FINALIZER)
        .allow_subresource::<Package>("status", &[Verb::Patch])
        .allow::<Namespace>(rbac::INFORMER)
        .allow::<Namespace>(&[Verb::Get, Verb::Patch])
        .allow::<Node>(rbac::INFORMER)
        .allow::<EndpointSlice>(rbac::INFORMER)
        .allow_named::<Service>("kubernetes", rbac::INFORMER)
        .allow::<Pod>(&[Verb::List])
        .allow_subresource::<Pod>("eviction", &[Verb::Create])
        // To learn whether a Package that UDS Core still manages has had its warning.
        .allow::<events::v1::Event>(&[Verb::List]);
    Output::ALL.map(Output::kind).iter().fold(rules, |rules, kind| {
        rules.allow_kind(kind, rbac::INFORMER).allow_kind(kind, &[Verb::Get, Verb::Create, Verb::Patch, Verb::Delete])
    })
}

pub(crate) fn register(manager: &mut Manager, settings: &crate::Settings) -> Result<(), Error> {
    let (packages, namespaces) = (manager.informer::<PackageView>(), manager.informer::<NamespaceMeta>());
    let nodes = manager.informer::<NodeView>();
    let slices = |scope| manager.informer_for(Watch::<EndpointSlice>::new().scope(scope));
    let (api_slices, istiod) = (slices(caches::api_slices())?, slices(caches::istiod_slices())?);
    let api_service = manager.informer_for(Watch::<Service>::new().scope(caches::api_service()))?;
    let [a, b, c, d, e] = Output::ALL.map(|output| {
        let watch = Watch::<OutputView>::of(output.kind());
        manager.informer_for(match output {
            Output::NetworkPolicy => watch,
            // To take a missing permission for a missing Istio would change policies.
            Output::AuthorizationPolicy | Output::VirtualService => watch.optional(),
            Output::ServiceMonitor | Output::PodMonitor => watch.if_permitted(),
        })
    });
    let outputs = [a?, b?, c?, d?, e?];

    let name = ControllerName::Package.as_str();
    manager.count_resources(name, &packages, |package| Some(&package.status.as_ref()?.conditions))?;

    let served = outputs.clone();
    let stores = Stores {
        packages: packages.store(),
        namespaces: namespaces.store(),
        outputs: outputs.each_ref().map(|informer| informer.store()),
        serves: Box::new(move |output| served[caches::position(output)].is_served()),
        api_slices: api_slices.store(),
        api_service: api_service.store(),
        nodes: nodes.store(),
    };
    let caches = Arc::new(Caches::new(stores, settings)?);
    let owed = |namespace: &NamespaceMeta| Vec::from_iter(enrol::owed_restart(namespace).map(|_| OWED.into()));
    let restarts = namespaces.store().add_index("package-restarts", owed)?;
    let mapper = Arc::new(Mapper { caches: caches.clone(), restarts, had_ipv6: Mutex::new(false) });

    let moved = predicate::changed(|old: &NodeView, new| old.facts.addresses != new.facts.addresses);
    let mut controller = Controller::<String>::named(name)
        .on_event(&packages, with(&mapper, Mapper::package))
        .on_event(&namespaces, with(&mapper, Mapper::namespace))
        .on_event(nodes.filtered(moved), with(&mapper, |mapper, event, keys| mapper.addresses(KUBE_NODES, event, keys)))
        .on_event(&api_slices, with(&mapper, |mapper, event, keys| mapper.addresses(KUBE_API, event, keys)))
        .on_event(&api_service, with(&mapper, |mapper, event, keys| mapper.addresses(KUBE_API, event, keys)))
        .on_event(&istiod, with(&mapper, |mapper, _, keys| mapper.owing_restarts(keys)));
    controller = controller.on_event(&outputs[caches::position(Output::VirtualService)], with(&mapper, Mapper::route));
    for informer in &outputs {
        let all = mapper.clone();
        controller = controller.on_event(informer, with(&mapper, Mapper::output));
        controller = controller.on_served_change(informer, move |keys| {
            all.everywhere(keys);
            all.owing_restarts(keys);
        });
    }
    let reconciler = PackageReconciler {
        caches,
        istiod: istiod.store(),
        nodes: GatheredNodes::default(),
        orphans: Orphans::new(manager, ControllerName::Package)?,
        memory: DashMap::new(),
    };
    manager.add(
        controller
            .group_by(|namespace| Some(namespace))
            .workers(settings.workers.map_or(WORKERS, NonZeroUsize::get))
            .backoff(Duration::from_millis(20), Duration::from_secs(30))
            .reconcile(reconciler),
    );
    Ok(())
}

type Keys<'a, 'b> = &'a mut Enqueue<'b, String>;

fn with<K>(
    mapper: &Arc<Mapper>,
    map: fn(&Mapper, &Event<K>, Keys<'_, '_>),
) -> impl FnMut(&Event<K>, Keys<'_, '_>) + use<K> {
    let mapper = mapper.clone();
    move |event, keys| map(&mapper, event, keys)
}

struct Mapper {
    caches: Arc<Caches>,
    restarts: Index<NamespaceMeta>,
    had_ipv6: Mutex<bool>,
}

// Every Package is queued at the start, so the first lists of the other kinds need queue nothing for them.
impl Mapper {
    fn package(&self, event: &Event<PackageView>, keys: Keys<'_, '_>) {
        keys.extend(event.key().namespace().map(String::from));
        let hold = |package: &PackageView| {
            let (enforced, routed) =
                (Enforced::of(package), package.status.as_ref().map(|status| status.endpoints.clone()));
            (enforced.claims(&self.caches.settings), enforced.rules.is_some(), routed)
        };
        let holds = Vec::from_iter(event.objects().map(|package| hold(package)));
        if !event.is_initial() && !matches!(&holds[..], [old, new] if old == new) {
            keys.extend(event.objects().flat_map(|package| self.caches.rivals_of(package)));
        }
    }

    fn namespace(&self, event: &Event<NamespaceMeta>, keys: Keys<'_, '_>) {
        // A record without a Package means that restarts are still owed, or that the Package is missing.
        let has_record = event.objects().any(|namespace| namespace.annotation(enrol::RECORD).is_some());
        let key = event.key();
        if has_record || self.caches.has_packages_in(key.name()) {
            keys.add(key.name().into());
        }
    }

    fn output(&self, event: &Event<OutputView>, keys: Keys<'_, '_>) {
        let key = event.key();
        let namespace =
            key.namespace().filter(|namespace| !event.is_initial() && self.caches.has_packages_in(namespace));
        keys.extend(namespace.map(String::from));
    }

    /// Who has a host depends on who routes it.
    fn route(&self, event: &Event<OutputView>, keys: Keys<'_, '_>) {
        keys.extend(event.objects().filter(|_| !event.is_initial()).flat_map(|route| self.caches.claimants_of(route)));
    }

    fn addresses<K: Object>(&self, remote: &str, event: &Event<K>, keys: Keys<'_, '_>) {
        // The first IPv6 address changes rules that name no address at all.
        // Three handlers come here, so it is read under the lock. Otherwise an old answer could be stored last.
        let mut had_ipv6 = self.had_ipv6.lock();
        let has_ipv6 = self.caches.has_ipv6();
        if std::mem::replace(&mut *had_ipv6, has_ipv6) != has_ipv6 {
            self.everywhere(keys);
        } else if !event.is_initial() {
            self.caches
                .namespaces_using(remote)
                .into_iter()
                .for_each(|namespace| keys.add_with_priority(namespace, SWEEP_PRIORITY));
        }
    }

    /// These need not have a Package any more.
    fn owing_restarts(&self, keys: Keys<'_, '_>) {
        self.restarts
            .objects(OWED)
            .iter()
            .for_each(|namespace| keys.add_with_priority(namespace.name().into(), SWEEP_PRIORITY));
    }

    fn everywhere(&self, keys: Keys<'_, '_>) {
        self.caches
            .namespaces_with_packages()
            .into_iter()
            .for_each(|namespace| keys.add_with_priority(namespace, SWEEP_PRIORITY));
    }
}
