use std::{
    any::{Any, TypeId},
    fmt,
    sync::Arc,
    time::Duration,
};

use futures_util::{Stream, stream::BoxStream};

use super::{
    Built, Children, Enqueue, Key, Reconciler, SetupError, Source, Subscription,
    declared::{Cache, Role},
    marks,
    predicate::Predicate,
    source::{Feed, KindFeed, Mapping},
    workers::{self, Environment},
};
use crate::{
    informer::{Event, SharedInformer},
    object::{Entry, Kind, Object, ObjectKey, Scope},
    owner,
    rbac::{Rules, Verb},
    status::Resources,
    wire::Packed,
    workqueue::{self, Bucket, ExponentialLimiter, GroupBy, RateLimiter},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// A builder for a controller: the kinds that it uses, the keys that their events queue, and its worker settings.
///
/// Start with [`new`](Self::new), declare the other kinds, and finish with [`reconcile_object`](Self::reconcile_object)
/// or [`reconcile`](Self::reconcile).
///
/// ```
/// use k8s_openapi::api::core::v1::{ConfigMap, Namespace, ResourceQuota};
/// use trimtab::prelude::*;
///
/// fn quotas(reconciler: impl Reconciler) -> Built {
///     Controller::new("quotas", Watch::<Namespace>::new())
///         .owns(Watch::<ResourceQuota>::new())
///         .follows(Watch::<ConfigMap>::new().scope(Scope::namespace("quota-system")))
///         .workers(4)
///         .reconcile(reconciler)
/// }
/// ```
///
/// Each declaration gives the controller a cache of the kind, lets its [`Context`](super::Context) read that cache, and
/// adds the permissions that it needs to [`Built::rules`].
///
/// | Method | A change of an object reconciles | Permissions besides `list` and `watch` |
/// |---|---|---|
/// | [`new`](Self::new) | That object | `get` |
/// | [`owns`](Self::owns) | The owner that controls it | `get`, `create`, `patch`, and `delete` if [`Children`] needs it |
/// | [`co_owns`](Self::co_owns) | Each of its owners | None |
/// | [`marks`](Self::marks) | The owners that label or annotate it | `get`, `patch` |
/// | [`follows`](Self::follows) | The keys that read it with `follow` | None |
/// | [`watches`](Self::watches), [`on_event`](Self::on_event) | The keys that your function gives | None |
/// | [`reads`](Self::reads) | Nothing | None |
///
/// No worker starts until every declared cache has synced and its initial list has been queued. With leader election,
/// only the leader queues keys.
///
/// The builder's methods never fail. A mistake in them is reported as a [`SetupError`] when the manager starts.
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

impl Controller {
    /// Starts a controller for the objects of `primary`, like controller-runtime's `For`.
    ///
    /// Each object is reconciled at startup, and again when it is created, updated or deleted. To ignore some updates,
    /// pass a [`filtered`](crate::informer::Watch::filtered) watch.
    ///
    /// `name` appears in logs, metrics and events, and must be unique within the manager. Give it the form of a label
    /// key, such as `backup`, or the API server rejects the controller's events.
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

    /// Declares a kind of child: an object that the reconciler creates for an owner, with
    /// [`Context::apply`](super::Context::apply) or a related method.
    ///
    /// When a child is created, changed or deleted, the owner in its controller reference is reconciled. If that
    /// reference changes, both the old and the new owner are reconciled.
    ///
    /// Pass a [`Watch`](crate::informer::Watch) to create and update children, or [`Children`] to allow more, such as
    /// pruning. The controller also gets `update` on its own kind's `finalizers` subresource, which some clusters
    /// require for setting an owner reference.
    ///
    /// To save memory, children of a built-in kind are cached as [`Packed`] bytes and decoded on each read. That does
    /// not apply if they are pruned or filtered, or if the manager has a decoded cache of the type anyway.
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

    /// Declares a kind whose objects can have several owners. When one changes, every owner of this controller's kind
    /// is reconciled, whether or not its reference has `controller: true`.
    ///
    /// The reconciler can read the kind, but cannot `apply` it. To write it, use
    /// [`Context::converge`](super::Context::converge) and [`allow`](Self::allow) the verbs.
    pub fn co_owns<K: Object>(self, children: impl Into<Source<K>>) -> Self {
        self.leading_to_owners(children.into(), Role::Read, owner::keys)
    }

    /// Declares a kind that the controller labels or annotates but does not own, with
    /// [`Context::mark_all`](super::Context::mark_all).
    ///
    /// When such an object changes, the owners that marked it are reconciled. A watch of the kind's
    /// [`Metadata`](crate::Metadata) is enough, and takes less memory.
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
    /// Starts a controller that has no primary kind, for keys of any type, such as the ID of a load balancer.
    ///
    /// Nothing is reconciled until you add a source of keys with [`watches`](Self::watches),
    /// [`on_event`](Self::on_event) or [`wakes_on`](Self::wakes_on). The rules for `name` are those of
    /// [`Controller::new`].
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

    /// Declares a kind, and reconciles the keys that `map` returns for each changed object. This is
    /// controller-runtime's `Watches` with `EnqueueRequestsFromMapFunc`.
    ///
    /// On an update, `map` is called for both the old and the new object. So if a label changes from `a` to `b`, the
    /// keys for `a` and for `b` are both reconciled. It is not called for an object that cannot be decoded.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::{Namespace, Pod};
    /// use trimtab::prelude::*;
    ///
    /// // Reconciles a Namespace whenever one of its Pods changes.
    /// fn controller() -> Controller {
    ///     Controller::new("pod-count", Watch::<Namespace>::new())
    ///         .watches(Watch::<Pod>::new(), |pod: &Pod| pod.namespace().map(ObjectKey::cluster))
    /// }
    /// ```
    pub fn watches<K: Object, I: IntoIterator<Item = Q>>(
        self,
        source: impl Into<Source<K>>,
        map: impl Fn(&K) -> I + Send + 'static,
    ) -> Self {
        self.on_event(source, move |event, keys| event.objects().for_each(|object| keys.extend(map(object))))
    }

    /// Declares a kind, and calls `map` with each of its events. `map` adds the keys to reconcile to the [`Enqueue`].
    ///
    /// Use it instead of [`watches`](Self::watches) if you need the type of the event, the old and new object together,
    /// or a priority. Later events wait while `map` runs, so look objects up through an index and do no I/O.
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

    /// Declares a kind that the reconciler reads with [`Context::follow`](super::Context::follow), such as a Secret
    /// that a spec names. When an object changes, only the keys that follow it are reconciled.
    ///
    /// The watch's scope limits both the cache and the permissions. This controller caches a single Secret, and may
    /// read no other:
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

    /// Reconciles each key that the stream yields. Use it for events from outside the cluster, as you would
    /// controller-runtime's `source.Channel`.
    ///
    /// The stream is polled only while the controller runs, and so not on a standby replica. Its sender must therefore
    /// neither block nor buffer without limit: use `try_send` on a bounded channel, for example. Events that a standby
    /// drops do no harm, because a new leader reconciles every object.
    ///
    /// If the stream ends, a warning is logged and the controller carries on without it.
    pub fn wakes_on(mut self, keys: impl Stream<Item = Q> + Send + 'static) -> Self {
        self.streams.push(Box::pin(keys));
        self
    }

    /// Adds RBAC permissions that the declarations do not imply. Calls add up.
    ///
    /// You need it for requests that you send with `Context::api` or `Context::converge`, and for [`bind`](Verb::Bind)
    /// on the role that a child RoleBinding names.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::{Node, Pod};
    /// use trimtab::prelude::*;
    ///
    /// fn drainer() -> Controller {
    ///     Controller::new("drainer", Watch::<Node>::new())
    ///         .reads(Watch::<Pod>::new())
    ///         .allow(Rules::new().allow_subresource::<Pod>("eviction", &[Verb::Create]))
    /// }
    /// ```
    pub fn allow(mut self, rules: Rules) -> Self {
        self.rules = self.rules.merge(rules);
        self
    }

    /// Declares a kind that the reconciler reads, but whose events queue no keys.
    ///
    /// As with every declared cache, workers do not start until it has synced. A reconcile also waits while the cache
    /// is known to be behind the API server, or does not yet show the key's own earlier writes.
    pub fn reads<K: Object>(self, source: impl Into<Source<K>>) -> Self {
        self.on_event(source, |_, _| {})
    }

    /// Calls `map` when the API server starts or stops serving the kind of an
    /// [optional](crate::informer::Watch::optional) watch, and reconciles the keys that it adds. It also declares the
    /// kind, as [`reads`](Self::reads) does.
    ///
    /// Use it to react when another project's CRD is installed. A new kind has no objects yet, so it causes no watch
    /// event.
    pub fn on_served_change<K: Object>(
        mut self,
        informer: &SharedInformer<K>,
        map: impl FnMut(&mut Enqueue<'_, Q>) + Send + 'static,
    ) -> Self {
        self.kind_feeds.push(KindFeed::new(informer, map));
        self.reads(informer)
    }

    /// Sets the function that assigns each key to a group. Groups [take turns in the queue](workqueue#fairness), so
    /// that one tenant's many keys cannot hold up another's.
    ///
    /// Default: an [`ObjectKey`]'s group is its namespace. Cluster-scoped keys and keys of other types have no group.
    pub fn group_by(mut self, group_by: GroupBy<Q>) -> Self {
        self.queue.group_by = Some(group_by);
        self
    }

    /// Sets how many keys may be reconciled at once, like controller-runtime's `MaxConcurrentReconciles`. Default: 1.
    /// Zero is treated as 1.
    ///
    /// With more than two workers, a single [group](Self::group_by) never gets all of them. With 8 workers, for
    /// example, at most 7 reconcile keys of the same namespace.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: workers.max(1), ..self }
    }

    /// Sets the time limit for one reconcile. Default: 10 minutes. `Duration::MAX` means no limit.
    ///
    /// A reconcile that takes longer is dropped at its current `await`, counts as failed, and is retried with backoff.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how often every cached object is treated as updated although nothing changed. Default: 10 hours, give or
    /// take 10%. Zero turns resyncs off, and any other period is at least 1 s.
    ///
    /// A resync replays the caches, and does not list from the API server. Its keys are queued at
    /// [`LOW_PRIORITY`](super::LOW_PRIORITY). To poll something outside the cluster, use
    /// [`Action::requeue_after`](super::Action::requeue_after) instead.
    pub fn resync(self, period: Duration) -> Self {
        Self { resync: Some(period), ..self }
    }

    /// Sets the delay before a failed key is retried. It starts at `base`, and doubles with each failed retry up to
    /// `cap`. A successful reconcile resets it. Default: 5 ms and 5 minutes.
    ///
    /// This replaces any earlier [`limiter`](Self::limiter).
    pub fn backoff(self, base: Duration, cap: Duration) -> Self {
        self.limiter(ExponentialLimiter::new(base, cap))
    }

    /// Sets a custom rate limiter, which decides the delay before each failed key is retried.
    ///
    /// This replaces the default exponential [`backoff`](Self::backoff). The [`retry_bucket`](Self::retry_bucket) still
    /// applies.
    pub fn limiter(mut self, limiter: impl RateLimiter<Q> + 'static) -> Self {
        self.queue.limiter = Box::new(limiter);
        self
    }

    /// Sets the rate limit on the retries of all keys together, or removes it with `None`. Default: 10 a second, after
    /// a burst of 100.
    ///
    /// Each retry that succeeds earns more permits, so the backlog clears quickly after an outage. See [`Bucket`].
    pub fn retry_bucket(mut self, bucket: Option<Bucket>) -> Self {
        self.queue.bucket = bucket;
        self
    }

    /// Finishes the controller with a [`Reconciler`], which is given keys. Nothing runs until the result is added to a
    /// manager.
    ///
    /// The framework writes no status and no finalizer for such a controller. If the reconciler writes them,
    /// [`allow`](Self::allow) that.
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
