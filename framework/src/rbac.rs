//! The permissions that an operator needs, declared by Rust type and merged into the rules of a role.
//!
//! A [`Controller`](crate::controller::Controller) works out what its own declarations need. Write [`Rules`] for the
//! requests that you send yourself, and give them to its method `allow`.
//!
//! ```
//! use k8s_openapi::api::batch::v1::{CronJob, Job};
//! use trimtab::rbac::{self, Rules, Verb};
//!
//! let rules = Rules::for_events()
//!     .allow::<CronJob>(rbac::INFORMER)
//!     .allow::<Job>(rbac::INFORMER)
//!     .allow_subresource::<CronJob>("status", &[Verb::Patch])
//!     .policy_rules();
//! assert_eq!(rules[0].resources, Some(vec!["cronjobs".into(), "jobs".into()]));
//! assert_eq!(rules[0].verbs, ["list", "watch"]);
//! ```
//!
//! | To use | Allow |
//! |---|---|
//! | An informer | [`INFORMER`] |
//! | A [`Finalizer`](crate::finalizer::Finalizer) | [`FINALIZER`] |
//! | [`Api::set_status`](crate::client::Api::set_status) | `Patch` on the subresource `status` |
//! | [`Api::update`](crate::client::Api::update) | `Update`, and for a type of your own `List` or `Get` |
//! | [`Api::modify`](crate::client::Api::modify) | `Get` and `Update` |
//! | A server-side apply | `Patch`, and `Create` if the object may be new |
//! | A controller's [owner reference](crate::owner) | `Update` on the owner's subresource `finalizers` |
//! | A change to an existing object's owners | `Delete` on that object |
//! | The event recorder | [`Rules::for_events`] |
//! | An election | [`Rules::for_election`], in the Lease's namespace |
//!
//! The two rows on owners matter only where the admission plugin `OwnerReferencesPermissionEnforcement` is on.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use crate::{Kind, ObjectKey, Scope, Typed};

const GROUP: &str = "rbac.authorization.k8s.io";

/// The verbs that an informer needs. It never reads a single object, so it needs no `get`.
pub const INFORMER: &[Verb] = &[Verb::List, Verb::Watch];
/// The verbs for adding or removing a finalizer: `patch`, and `get` to read the object again after a conflict.
pub const FINALIZER: &[Verb] = &[Verb::Get, Verb::Patch];

/// An RBAC verb. There is no wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Verb {
    /// Read one object.
    Get,
    /// Read a collection.
    List,
    /// Watch a collection for changes.
    Watch,
    /// Create an object, also in a dry run, or post to a subresource.
    Create,
    /// Replace an object.
    Update,
    /// Change part of an object.
    Patch,
    /// Delete one object.
    Delete,
    /// Delete a collection.
    DeleteCollection,
    /// Bind a role whose permissions the program does not have itself. Limit it with [`Rules::allow_named`].
    Bind,
    /// Write a role with permissions that the program does not have itself.
    Escalate,
}

impl Verb {
    /// Returns the verb as a role spells it, such as `deletecollection`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
            Self::Bind => "bind",
            Self::Escalate => "escalate",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Resource {
    /// `None` is the whole cluster.
    namespace: Option<String>,
    group: String,
    resource: String,
    /// `None` is every object.
    name: Option<String>,
}

/// A set of RBAC permissions, from which roles are generated. It takes the place of kubebuilder's `+kubebuilder:rbac`
/// markers.
///
/// Permissions are cluster-wide unless you limit them with [`within`](Self::within). The order of declarations makes no
/// difference, and neither does repeating one.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rules {
    verbs: BTreeMap<Resource, BTreeSet<Verb>>,
}

impl Rules {
    /// Creates an empty set of permissions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns the permissions for recording events. Every controller has them already.
    ///
    /// If you limit them, they are needed in the namespace of each object that gets events, and in `default` for
    /// cluster-scoped objects.
    pub fn for_events() -> Self {
        Self::new().allow::<Event>(&[Verb::Create, Verb::Patch])
    }

    /// Returns the permissions for leader election on the Lease `lease_name`. Limit them to its namespace with
    /// [`within`](Self::within).
    ///
    /// `get` and `update` are limited to that Lease. `create` is not, because RBAC cannot limit it to one name.
    pub fn for_election(lease_name: &str) -> Self {
        Self::new().allow::<Lease>(&[Verb::Create]).allow_named::<Lease>(lease_name, &[Verb::Get, Verb::Update])
    }

    /// Allows `verbs` on every object of the kind of `K`. For a partial type such as `Metadata<Pod>`, that is the full
    /// kind, Pod.
    pub fn allow<K: Typed>(self, verbs: &[Verb]) -> Self {
        self.allow_kind(&K::api_kind(), verbs)
    }

    /// Like [`allow`](Self::allow), for a kind that is known only at run time.
    pub fn allow_kind(self, kind: &Kind, verbs: &[Verb]) -> Self {
        self.add(kind, kind.plural().into(), None, verbs)
    }

    /// Allows `verbs` on a subresource, such as `status` or `eviction`, and not on the objects themselves.
    pub fn allow_subresource<K: Typed>(self, subresource: &str, verbs: &[Verb]) -> Self {
        self.allow_subresource_of(&K::api_kind(), subresource, verbs)
    }

    pub(crate) fn allow_subresource_of(self, kind: &Kind, subresource: &str, verbs: &[Verb]) -> Self {
        self.add(kind, format!("{}/{subresource}", kind.plural()), None, verbs)
    }

    /// Allows `verbs` only on objects with this name.
    ///
    /// A list or watch must then have a field selector on `metadata.name`. RBAC cannot limit `create` by name, so grant
    /// that with [`allow`](Self::allow).
    pub fn allow_named<K: Typed>(self, name: &str, verbs: &[Verb]) -> Self {
        self.allow_object(&K::api_kind(), name, verbs)
    }

    pub(crate) fn allow_object(self, kind: &Kind, name: &str, verbs: &[Verb]) -> Self {
        self.add(kind, kind.plural().into(), Some(name.into()), verbs)
    }

    /// Limits all permissions that were added so far to `namespace`, replacing any earlier limit. Permissions that you
    /// add afterwards are cluster-wide. For several namespaces, [`merge`](Self::merge) one set for each.
    pub fn within(self, namespace: &str) -> Self {
        self.mapped(|target, _| Resource { namespace: Some(namespace.into()), ..target.clone() })
    }

    /// The same permissions, only for the namespaces and the name that a watch of `kind` is limited to.
    pub(crate) fn narrowed(self, kind: &Kind, scope: &Scope) -> Self {
        let narrow = |namespace: Option<String>| {
            self.mapped(|target, verb| {
                // RBAC cannot limit a create to one name.
                let name = scope.only_name().filter(|_| verb != Verb::Create && target.group == kind.group());
                Resource { namespace: namespace.clone(), name: name.map(String::from), ..target.clone() }
            })
        };
        scope.request_namespaces(kind).into_iter().map(narrow).fold(Self::new(), Self::merge)
    }

    fn mapped(&self, change: impl Fn(&Resource, Verb) -> Resource) -> Self {
        let mut mapped = Self::new();
        for (target, verbs) in &self.verbs {
            verbs.iter().for_each(|verb| _ = mapped.verbs.entry(change(target, *verb)).or_default().insert(*verb));
        }
        mapped
    }

    /// Returns the union of both sets. Each permission keeps its namespace.
    pub fn merge(mut self, other: Self) -> Self {
        for (target, verbs) in other.verbs {
            self.verbs.entry(target).or_default().extend(verbs);
        }
        self
    }

    /// Returns the cluster-wide permissions as the rules of a role, sorted by group and resource. Resources of one
    /// group that have the same verbs share a rule, and no permission appears twice.
    ///
    /// Permissions that are limited to a namespace with [`within`](Self::within) are left out. [`roles`](Self::roles)
    /// includes them.
    pub fn policy_rules(&self) -> Vec<PolicyRule> {
        self.policy_rules_in(None)
    }

    /// Returns the objects that grant these permissions to the ServiceAccount `account`: a ClusterRole if any are
    /// cluster-wide, and a Role for each namespace that some are limited to.
    ///
    /// Each role is followed by its binding, and all are named `name`.
    pub fn roles(&self, name: &str, account: &ObjectKey) -> Vec<Value> {
        let grant = |namespace: Option<&str>| {
            let (kind, metadata) = match namespace {
                Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
                None => ("ClusterRole", json!({"name": name})),
            };
            let object = |kind: &str| json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": metadata});
            let (mut role, mut binding) = (object(kind), object(&format!("{kind}Binding")));
            role["rules"] = json!(self.policy_rules_in(namespace));
            binding["roleRef"] = json!({"apiGroup": GROUP, "kind": kind, "name": name});
            binding["subjects"] =
                json!([{"kind": "ServiceAccount", "name": account.name(), "namespace": account.namespace()}]);
            [role, binding]
        };
        let namespaces: BTreeSet<_> = self.verbs.keys().map(|target| target.namespace.as_deref()).collect();
        namespaces.into_iter().flat_map(grant).collect()
    }

    fn policy_rules_in(&self, namespace: Option<&str>) -> Vec<PolicyRule> {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for (target, verbs) in self.verbs.iter().filter(|(target, _)| target.namespace.as_deref() == namespace) {
            let for_all = target.name.as_ref().and_then(|_| self.verbs.get(&Resource { name: None, ..target.clone() }));
            let verbs: Vec<_> = verbs.iter().filter(|verb| !for_all.is_some_and(|all| all.contains(verb))).collect();
            if !verbs.is_empty() {
                names.entry((&target.group, &target.resource, verbs)).or_default().extend(target.name.clone());
            }
        }
        let mut resources = BTreeMap::<_, Vec<_>>::new();
        for ((group, resource, verbs), names) in names {
            resources.entry((group, verbs, names)).or_default().push(resource.clone());
        }
        let rule = |((group, verbs, names), resources): ((&String, Vec<&Verb>, Vec<String>), _)| PolicyRule {
            api_groups: Some(vec![group.clone()]),
            resources: Some(resources),
            resource_names: Some(names).filter(|names| !names.is_empty()),
            verbs: verbs.into_iter().map(|verb| verb.as_str().into()).collect(),
            ..PolicyRule::default()
        };
        let mut rules: Vec<_> = resources.into_iter().map(rule).collect();
        rules.sort_by_cached_key(|rule| (rule.api_groups.clone(), rule.resources.clone(), rule.resource_names.clone()));
        rules
    }

    fn add(mut self, kind: &Kind, resource: String, name: Option<String>, verbs: &[Verb]) -> Self {
        self.verbs
            .entry(Resource { namespace: None, group: kind.group().into(), resource, name })
            .or_default()
            .extend(verbs);
        self
    }
}

#[cfg(test)]
mod tests;
