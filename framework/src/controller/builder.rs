use std::{
    any::{Any, TypeId},
    fmt,
    sync::Arc,
    time::Duration,
};

use futures_util::{Stream, stream::BoxStream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::{
    Children, Enqueue, Key, Prepared, Reconciler, Source, Subscription,
    declared::{Cache, Role},
    marks,
    predicate::Predicate,
    source::{Feed, KindFeed, Mapping},
    workers::{self, Environment},
};
use crate::{
    informer::{self, Event, SharedInformer},
    object::{Entry, Kind, Object, ObjectKey, Scope},
    owner,
    rbac::{Rules, Verb},
    status::Resources,
    wire::Packed,
    workqueue::{self, Bucket, ExponentialLimiter, GroupBy, RateLimiter},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// Describes a controller: the kinds that it uses, which events lead to which keys, and how the keys are worked off.
///
/// Each kind is declared once, as a [`Source`]. That gives the controller its cache, lets its [`Context`](super::Context)
/// read the kind, and adds the permissions to [`Built::rules`].
///
/// No worker starts before every cache named here has synced, and its first list has been turned into keys.
/// With an election, events become keys only once this replica leads.
#[must_use]
pub struct Controller<Q = ObjectKey> {
    pub(super) name: String,
    /// The kind that its keys name.
    pub(super) kind: Option<Kind>,
    pub(super) feeds: Vec<Feed<Q>>,
    pub(super) kind_feeds: Vec<KindFeed<Q>>,
    pub(super) streams: Vec<BoxStream<'static, Q>>,
    pub(super) workers: usize,
    pub(super) timeout: Duration,
    /// How much longer than `timeout` a reconciler may take that enforces the timeout itself.
    pub(super) overtime: Duration,
    pub(super) resync: Option<Duration>,
    pub(super) queue: workqueue::Settings<Q>,
    pub(super) resources: Option<FindResources>,
    pub(super) mistake: Option<SetupError>,
    primary: Option<Primary<Q>>,
    rules: Rules,
    decoded: Vec<TypeId>,
}

/// Is given the cache of the controller's own kind.
type FindResources = Box<dyn FnOnce(&Cache) -> Option<Resources> + Send>;

/// The source of the controller's own kind. It becomes a feed last, so that it can still be given a filter.
struct Primary<Q> {
    source: Box<dyn Any + Send>,
    scope: Scope,
    into_feed: fn(Box<dyn Any + Send>) -> Feed<Q>,
}

/// A mistake in how a controller was put together. The manager reports it before it starts anything.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// `owns`, `marks` or `reconcile_object` was used on a controller made with [`Controller::named`].
    #[error("`owns`, `marks` and `reconcile_object` need to know the owner's kind: start from `Controller::new`")]
    NoPrimaryKind,
    /// The reconciler takes objects of another type than the controller watches.
    #[error("the reconciler takes a {0}, so give `Controller::new` a watch of that type")]
    OtherType(&'static str),
    /// A kind that holds data was declared as pruned or recreated, without [`Children::destroying_data`].
    #[error("deleting {0} destroys all that is stored in them. If you mean that, add `.destroying_data()`")]
    DestroysData(Kind),
    /// The status of the kind cannot hold what `reconcile_object` writes.
    #[error("the status of {kind} {problem}")]
    #[non_exhaustive]
    Status {
        /// The kind.
        kind: Kind,
        /// What is wrong, and the fix.
        problem: String,
    },
    /// The name of one of its metrics is taken.
    #[error("cannot register its metrics: {0}")]
    Metrics(String),
    /// One of its informers has stopped, or is cached with another transform.
    #[error(transparent)]
    Informer(#[from] informer::Error),
}

impl Controller {
    /// A controller that reconciles each object of `primary` once, and again whenever that changes.
    pub fn new<K: Object>(name: impl Into<String>, primary: impl Into<Source<K>>) -> Self {
        let source = primary.into();
        let (kind, scope) = source.describes();
        let (kind, scope) = (kind.clone(), scope.clone());
        let rules = Rules::for_events().allow_kind(&kind, Role::Primary.verbs()).narrowed(&kind, &scope);
        let into_feed = |source: Box<dyn Any + Send>| {
            let source = source.downcast::<Source<K>>().expect("it was boxed as this type");
            source.feed(Role::Primary, |event: &Event<K>, keys: &mut Enqueue<'_, ObjectKey>| keys.add(event.key()))
        };
        let primary = Primary { source: Box::new(source), scope, into_feed };
        Self { kind: Some(kind), primary: Some(primary), rules, decoded: vec![TypeId::of::<K>()], ..Self::named(name) }
    }

    /// Declares a kind of child, for [`Context::apply`](super::Context::apply) and its kin. An owner is reconciled when
    /// a child that it controls changes, goes or is taken from it.
    ///
    /// Pass a [`Watch`](informer::Watch), or [`Children`] to allow more, such as pruning. Children of a built-in kind
    /// are cached [packed](Packed), unless they are pruned, filtered, or cached decoded for another use.
    pub fn owns<K: Object>(mut self, children: impl Into<Children<K>>) -> Self {
        let Children { source, policy } = children.into();
        self.mistake = self.mistake.or(policy.check(source.describes().0).err());
        if let Some((kind, primary)) = self.kind.as_ref().zip(self.primary.as_ref()) {
            let rules = Rules::new().allow_subresource_of(kind, "finalizers", &[Verb::Update]);
            self.rules = self.rules.merge(rules.narrowed(kind, &primary.scope));
        }
        let Some(kind) = self.kind.clone() else { return Self { mistake: Some(SetupError::NoPrimaryKind), ..self } };
        // Pruning needs an index by owner, which would decode each child under the store's lock.
        let packed = source.packed().filter(|_| !policy.prunes);
        let owner_of = move |child: &kube_core::ObjectMeta| owner::controller_key(child, &kind);
        let owner_of_packed = owner_of.clone();
        self.declare_packed(
            (source, move |event: &Event<K>, keys: &mut Enqueue<'_, _>| {
                keys.extend(event.entries().filter_map(|child| owner_of(child.metadata())));
            }),
            (packed, move |event: &Event<Packed<K>>, keys: &mut Enqueue<'_, _>| {
                keys.extend(event.entries().filter_map(|child| match child {
                    Entry::Object(child) => owner_of_packed(&child.decode_metadata()),
                    Entry::Undecodable(child) => owner_of_packed(child.metadata()),
                }));
            }),
            Role::Owned(Arc::new(policy)),
        )
    }

    /// Reconciles every owner of a changed object, and not only its controller. The kind can then be read, but not
    /// applied.
    pub fn co_owns<K: Object>(self, children: impl Into<Source<K>>) -> Self {
        self.leading_to_owners(children.into(), Role::Read, owner::keys)
    }

    /// Declares a kind of object that the controller only labels or annotates, with
    /// [`Context::mark_all`](super::Context::mark_all). A watch of its [`Metadata`](crate::Metadata) is enough.
    pub fn marks<K: Object>(self, source: impl Into<Source<K>>) -> Self {
        let name = self.name.clone();
        self.leading_to_owners(source.into(), Role::Marked, move |object, kind| marks::owners(object, &name, kind))
    }

    fn leading_to_owners<K: Object>(
        self,
        source: Source<K>,
        role: Role,
        owners: impl Fn(&kube_core::ObjectMeta, &Kind) -> Vec<ObjectKey> + Send + 'static,
    ) -> Self {
        let Some(kind) = self.kind.clone() else { return Self { mistake: Some(SetupError::NoPrimaryKind), ..self } };
        self.declare(source, role, move |event, keys| {
            event.entries().for_each(|object| keys.extend(owners(object.metadata(), &kind)));
        })
    }

    /// Adds a filter to the source of the controller's own kind, and returns its scope.
    pub(super) fn filter_primary<K: Object>(&mut self, predicate: Predicate<K>) -> Option<Scope> {
        let Some(primary) = &mut self.primary else {
            self.mistake = Some(SetupError::NoPrimaryKind);
            return None;
        };
        match primary.source.downcast_mut::<Source<K>>() {
            Some(source) => source.restrict(predicate),
            None => self.mistake = Some(SetupError::OtherType(std::any::type_name::<K>())),
        }
        Some(primary.scope.clone())
    }
}

impl<Q: Key> Controller<Q> {
    /// A controller with no source yet, for keys of any type. The name must be unique within the manager.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            kind: None,
            feeds: Vec::new(),
            kind_feeds: Vec::new(),
            streams: Vec::new(),
            workers: 1,
            timeout: DEFAULT_TIMEOUT,
            overtime: Duration::ZERO,
            resync: None,
            queue: workqueue::Settings { group_by: Some(namespace_of), ..workqueue::Settings::default() },
            resources: None,
            mistake: None,
            primary: None,
            rules: Rules::for_events(),
            decoded: Vec::new(),
        }
    }

    /// Reconciles the keys that `map` gives for a changed object. An update maps both the old state and the new, so a
    /// key hears of an object that no longer concerns it. Undecodable states are passed over.
    pub fn watches<K: Object, I: IntoIterator<Item = Q>>(
        self,
        source: impl Into<Source<K>>,
        map: impl Fn(&K) -> I + Send + 'static,
    ) -> Self {
        self.on_event(source, move |event, keys| event.objects().for_each(|object| keys.extend(map(object))))
    }

    /// Decides for each event which keys to reconcile. `map` should be quick: look things up through an index.
    pub fn on_event<K: Object>(
        self,
        source: impl Into<Source<K>>,
        map: impl FnMut(&Event<K>, &mut Enqueue<'_, Q>) + Send + 'static,
    ) -> Self {
        self.declare(source.into(), Role::Read, map)
    }

    fn declare<K: Object>(
        mut self,
        source: Source<K>,
        role: Role,
        map: impl FnMut(&Event<K>, &mut Enqueue<'_, Q>) + Send + 'static,
    ) -> Self {
        let rules = source.rules(&role);
        self.decoded.push(TypeId::of::<K>());
        self.feeds.push(source.feed(role, map));
        self.allow(rules)
    }

    /// For a kind that is read one object at a time, through the context. Each source comes with its mapping.
    fn declare_packed<K: Object>(
        mut self,
        (source, map): (Source<K>, impl Mapping<K, Q>),
        (packed, map_packed): (Option<Source<Packed<K>>>, impl Mapping<Packed<K>, Q>),
        role: Role,
    ) -> Self {
        let Some(packed) = packed else { return self.declare(source, role, map) };
        let rules = source.rules(&role);
        self.feeds.push(source.unless_packed(role.clone(), map, packed.feed(role, map_packed)));
        self.allow(rules)
    }

    /// Declares a kind for [`Context::follow`](super::Context::follow). A change of an object reconciles the keys that
    /// follow it, and no others.
    ///
    /// The watch's scope limits both the cache and the permissions. This one caches a single Secret, and may read no
    /// other:
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::{Namespace, Secret};
    /// use trimtab::prelude::*;
    ///
    /// let token = Watch::<Secret>::new().scope(Scope::namespace("backup-system").named("token"));
    /// let controller = Controller::new("backup", Watch::<Namespace>::new()).follows(token);
    /// ```
    pub fn follows<K: Object>(self, source: impl Into<Source<K>>) -> Self {
        fn no_keys<K, Q>(_: &Event<K>, _: &mut Enqueue<'_, Q>) {}
        let source = source.into();
        let packed = source.packed();
        self.declare_packed((source, no_keys), (packed, no_keys), Role::Followed)
    }

    /// Reconciles each key that `keys` gives, for events from outside the cluster.
    ///
    /// The stream is read only while the controller runs, so on a standby replica whatever feeds it must not wait or
    /// pile up. Events that are missed there do no harm, since a new leader reconciles every object.
    pub fn wakes_on(mut self, keys: impl Stream<Item = Q> + Send + 'static) -> Self {
        self.streams.push(Box::pin(keys));
        self
    }

    /// Adds permissions that the declarations do not imply, such as those for your own requests, or
    /// [`bind`](Verb::Bind) for the role that a child RoleBinding names.
    pub fn allow(mut self, rules: Rules) -> Self {
        self.rules = self.rules.merge(rules);
        self
    }

    /// Names a cache that the reconciler reads, but whose events queue nothing. Workers wait for it to sync, and
    /// reconciles wait while it is stale or lacks their own writes.
    pub fn reads<K: Object>(self, source: impl Into<Source<K>>) -> Self {
        self.on_event(source, |_, _| {})
    }

    /// Reconciles the keys that `map` adds whenever the kind of an [optional](informer::Watch::optional) watch comes or
    /// goes. A kind that arrives with no objects causes no event, so nothing else would tell.
    pub fn on_served_change<K: Object>(
        mut self,
        informer: &SharedInformer<K>,
        map: impl FnMut(&mut Enqueue<'_, Q>) + Send + 'static,
    ) -> Self {
        self.kind_feeds.push(KindFeed::new(informer, map));
        self.reads(informer)
    }

    /// Names the group of a key. Groups are [treated fairly](workqueue#fairness), so that one tenant cannot hold up
    /// another. By default an [`ObjectKey`]'s group is its namespace, and keys of any other type have none.
    pub fn group_by(mut self, group_by: GroupBy<Q>) -> Self {
        self.queue.group_by = Some(group_by);
        self
    }

    /// How many keys may be reconciled at once: 1 by default, and never fewer. If there are more than two workers, one
    /// is kept from any single [group](Self::group_by), so the keys of one namespace get at most 7 of 8.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: workers.max(1), ..self }
    }

    /// Drops a reconcile that takes longer, and counts it as failed. Default: 10 minutes. `Duration::MAX` is no limit.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How often every cached object is mapped again although nothing changed: about every 10 hours. Zero is never.
    pub fn resync(self, period: Duration) -> Self {
        Self { resync: Some(period), ..self }
    }

    /// The delay after a key's first failure, and the most that it doubles to: 5 ms and 5 minutes.
    pub fn backoff(self, base: Duration, cap: Duration) -> Self {
        self.limiter(ExponentialLimiter::new(base, cap))
    }

    /// Takes the delays after failures from a limiter of your choice.
    pub fn limiter(mut self, limiter: impl RateLimiter<Q> + 'static) -> Self {
        self.queue.limiter = Box::new(limiter);
        self
    }

    /// The limit on the retries of all keys together: 10 a second, after a burst of 100. Retries that
    /// succeed raise it.
    pub fn retry_bucket(mut self, bucket: Option<Bucket>) -> Self {
        self.queue.bucket = bucket;
        self
    }

    /// Finishes the description with a reconciler that works by key.
    pub fn reconcile(mut self, reconciler: impl Reconciler<Q>) -> Built {
        if let Some(Primary { source, into_feed, .. }) = self.primary.take() {
            self.feeds.insert(0, into_feed(source));
        }
        let (name, rules, mistake) = (self.name.clone(), std::mem::take(&mut self.rules), self.mistake.clone());
        let decoded = std::mem::take(&mut self.decoded);
        let prepare = move |environment: &Environment, subscriptions: &mut Vec<Subscription>| match self.mistake.take()
        {
            Some(mistake) => Err(mistake),
            None => workers::prepare(self, Arc::new(reconciler), environment, subscriptions),
        };
        Built { name, rules, decoded, crd: None, mistake, prepare: Box::new(prepare) }
    }
}

fn namespace_of<Q: Key>(key: &Q) -> Option<&str> {
    (key as &dyn Any).downcast_ref::<ObjectKey>()?.namespace()
}

impl<Q> fmt::Debug for Controller<Q> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Controller").field("name", &self.name).field("workers", &self.workers).finish_non_exhaustive()
    }
}

/// Adds a controller's subscriptions, which are not yet started.
type Prepare = Box<dyn FnOnce(&Environment, &mut Vec<Subscription>) -> Result<Prepared, SetupError> + Send>;

/// A controller with its reconciler, ready for `manager::main` or [`Manager::add`](crate::manager::Manager::add).
#[must_use = "a controller does nothing until it is added to a manager"]
pub struct Built {
    pub(crate) name: String,
    pub(crate) prepare: Prepare,
    pub(crate) rules: Rules,
    /// The types that it needs decoded in its caches.
    pub(crate) decoded: Vec<TypeId>,
    /// The definition of the kind whose status it keeps.
    pub(crate) crd: Option<CustomResourceDefinition>,
    /// What `prepare` will fail with, if that is known already.
    pub(crate) mistake: Option<SetupError>,
}

impl Built {
    /// The permissions that its declarations need, with those that it was [allowed](Controller::allow).
    pub fn rules(&self) -> &Rules {
        &self.rules
    }
}

impl fmt::Debug for Built {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Built").field(&self.name).finish()
    }
}
