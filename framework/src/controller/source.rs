//! From an informer's events to keys in the queue.

use std::{any::TypeId, fmt, future::ready, sync::Arc};

use foldhash::HashMap;

use super::{
    Cause, Change, Key, LOW_PRIORITY, children,
    declared::{Cache, Role},
    marks,
    predicate::Predicate,
    workers::{Core, Environment},
};
use crate::{
    informer::{self, Event, HandlerSettings, Registration, SharedInformer, Watch},
    object::{Kind, Object, Scope},
    rbac::Rules,
    wire::Packed,
    workqueue::Add,
};

/// The events of one kind that a controller receives, optionally filtered by a [`Predicate`].
///
/// You rarely name this type, because the builder's methods take anything that converts into it:
///
/// - A [`Watch`]. The manager creates the informer, or shares one that it already has.
/// - A reference to a [`SharedInformer`]. Use this if you need the informer's store yourself, such as to add an index.
/// - The result of [`Watch::filtered`] or [`SharedInformer::filtered`].
pub struct Source<K> {
    origin: Origin<K>,
    predicate: Option<Predicate<K>>,
}

enum Origin<K> {
    Watch(Box<Watch<K>>),
    Informer(SharedInformer<K>),
}

impl<K> From<Watch<K>> for Source<K> {
    fn from(watch: Watch<K>) -> Self {
        Self { origin: Origin::Watch(watch.into()), predicate: None }
    }
}

impl<K> From<&SharedInformer<K>> for Source<K> {
    fn from(informer: &SharedInformer<K>) -> Self {
        Self { origin: Origin::Informer(informer.clone()), predicate: None }
    }
}

impl<K> Watch<K> {
    /// Turns this watch into a controller's source that ignores the events which `predicate` rejects. The cache still
    /// holds every object. To cache fewer, narrow the [`scope`](Self::scope).
    pub fn filtered(self, predicate: Predicate<K>) -> Source<K> {
        Source { predicate: Some(predicate), ..self.into() }
    }
}

impl<K> SharedInformer<K> {
    /// Returns a controller's source that ignores the events which `predicate` rejects. The cache and the informer's
    /// other handlers are not affected.
    pub fn filtered(&self, predicate: Predicate<K>) -> Source<K> {
        Source { predicate: Some(predicate), ..self.into() }
    }
}

impl<K> fmt::Debug for Source<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Origin::Watch(watch) => f.debug_tuple("Source").field(watch).finish(),
            Origin::Informer(informer) => f.debug_tuple("Source").field(informer).finish(),
        }
    }
}

/// Collects the keys to reconcile for one event, in [`Controller::on_event`](super::Controller::on_event). A key that
/// is added twice is queued once, at the higher priority.
#[derive(Debug)]
pub struct Enqueue<'a, Q> {
    keys: &'a mut Vec<(Q, i32)>,
    priority: i32,
}

impl<Q> Enqueue<'_, Q> {
    /// Queues a key at the event's [`priority`](Self::priority).
    pub fn add(&mut self, key: Q) {
        self.add_with_priority(key, self.priority);
    }

    /// Queues a key at `priority`. Higher priorities are reconciled first.
    pub fn add_with_priority(&mut self, key: Q, priority: i32) {
        self.keys.push((key, priority));
    }

    /// Returns the event's priority: [`LOW_PRIORITY`] for an initial list or a resync, and 0 for a real change.
    pub fn priority(&self) -> i32 {
        self.priority
    }
}

impl<Q> Extend<Q> for Enqueue<'_, Q> {
    fn extend<I: IntoIterator<Item = Q>>(&mut self, keys: I) {
        keys.into_iter().for_each(|key| self.add(key));
    }
}

pub(super) type Subscribe<Q> =
    Box<dyn FnOnce(HandlerSettings, Arc<Core<Q>>) -> Result<Registration, informer::Error> + Send>;

/// A source and its mapping, with the object's type put away. It is given its position among the controller's.
pub(super) type Feed<Q> = Box<dyn FnOnce(&Environment, usize) -> Result<(Cache, Subscribe<Q>), informer::Error> + Send>;

impl<K: Object> Source<K> {
    pub(super) fn describes(&self) -> (&Kind, &Scope) {
        match &self.origin {
            Origin::Watch(watch) => watch.describes(),
            Origin::Informer(informer) => (informer.kind(), informer.scope()),
        }
    }

    pub(super) fn rules(&self, role: &Role) -> Rules {
        let (kind, scope) = self.describes();
        Rules::new().allow_kind(kind, role.verbs()).narrowed(kind, scope)
    }

    /// Adds a filter to any that it has.
    pub(super) fn restrict(&mut self, predicate: Predicate<K>) {
        self.predicate = Some(self.predicate.take().into_iter().fold(predicate, Predicate::and));
    }

    /// The same source with packed objects, if nothing here needs them decoded.
    pub(super) fn packed(&self) -> Option<Source<Packed<K>>> {
        let Origin::Watch(watch) = &self.origin else { return None };
        watch.packed().filter(|_| self.predicate.is_none()).map(Source::from)
    }

    /// Feeds from `packed`, unless the manager has a decoded cache of the type anyway, which can then be shared.
    pub(super) fn unless_packed<Q: Key>(self, role: Role, map: impl Mapping<K, Q>, packed: Feed<Q>) -> Feed<Q> {
        let decoded = self.feed(role, map);
        Box::new(move |environment, position| {
            let is_decoded = environment.decoded.contains(&TypeId::of::<K>()) || environment.informers.caches::<K>();
            if is_decoded { decoded(environment, position) } else { packed(environment, position) }
        })
    }

    pub(super) fn feed<Q: Key>(self, role: Role, map: impl Mapping<K, Q>) -> Feed<Q> {
        Box::new(move |environment, position| {
            let informer = match self.origin {
                Origin::Watch(watch) => environment.informers.informer_for(*watch)?,
                Origin::Informer(informer) => informer,
            };
            // The only error is that another controller has added the same index.
            let _ = match &role {
                Role::Owned(policy) if policy.prunes => {
                    informer.store().add_index(children::OWNER_INDEX, children::owner_uid).ok()
                }
                Role::Marked => informer.store().add_index(marks::RECORD_INDEX, marks::record_names).ok(),
                _ => None,
            };
            let followed = role.wakes_followers().then_some(position);
            let cache = Cache { position, informer: Arc::new(informer.clone()), role };
            let subscribe: Subscribe<Q> = Box::new(move |settings, core| {
                let mut handler = handler(informer.kind().clone(), self.predicate, followed, map, core);
                informer.add_handler(settings, move |event| {
                    handler(&event);
                    ready(())
                })
            });
            Ok((cache, subscribe))
        })
    }
}

/// Adds the keys that an event leads to.
pub(super) trait Mapping<K, Q>: FnMut(&Event<K>, &mut Enqueue<'_, Q>) + Send + 'static {}

impl<K, Q, F: FnMut(&Event<K>, &mut Enqueue<'_, Q>) + Send + 'static> Mapping<K, Q> for F {}

/// `followed` is the cache's position, if reconciles can follow its objects.
fn handler<K: Object, Q: Key>(
    kind: Kind,
    predicate: Option<Predicate<K>>,
    followed: Option<usize>,
    mut map: impl Mapping<K, Q>,
    core: Arc<Core<Q>>,
) -> impl FnMut(&Event<K>) + Send + 'static {
    let mut keys = Vec::new();
    move |event| {
        core.parking.cache_moved();
        if predicate.as_ref().is_some_and(|predicate| !predicate.passes(event)) {
            return;
        }
        let change = Change::of(event);
        let priority = if matches!(change, Change::Listed | Change::Resynced) { LOW_PRIORITY } else { 0 };
        let mut enqueue = Enqueue { keys: &mut keys, priority };
        map(event, &mut enqueue);
        if let Some(position) = followed {
            enqueue.extend(core.memory.followers(&(position, event.key())));
        }
        if !keys.is_empty() {
            deduplicate(&mut keys);
            let cause = Cause::Event { change, kind: kind.clone(), key: event.key() };
            for (key, priority) in keys.drain(..) {
                core.queue.add_with(key, Add::new(cause.clone()).priority(priority));
            }
        }
    }
}

/// The queue drops duplicates too, but a worker could take the key between two adds and reconcile it twice.
fn deduplicate<Q: Key>(keys: &mut Vec<(Q, i32)>) {
    keys.dedup();
    if keys.len() > 1 {
        let mut highest = HashMap::default();
        for (key, priority) in keys.iter() {
            highest.entry(key.clone()).and_modify(|known| *known = *priority.max(known)).or_insert(*priority);
        }
        keys.retain_mut(|(key, priority)| highest.remove(key).map(|known| *priority = known).is_some());
    }
}

type MapChange<Q> = Box<dyn FnMut(&mut Enqueue<'_, Q>) + Send>;

/// Turns the coming and going of a kind into keys.
pub(super) struct KindFeed<Q> {
    kind: Kind,
    served: tokio::sync::watch::Receiver<bool>,
    map: MapChange<Q>,
}

impl<Q: Key> KindFeed<Q> {
    pub(super) fn new<K: Object>(
        informer: &SharedInformer<K>,
        map: impl FnMut(&mut Enqueue<'_, Q>) + Send + 'static,
    ) -> Self {
        Self { kind: informer.kind().clone(), served: informer.served_changes(), map: Box::new(map) }
    }

    /// Call before the first reconcile, which sees for itself what is served by then.
    pub(super) fn follow(mut self, core: Arc<Core<Q>>) -> impl Future<Output = ()> + Send {
        self.served.mark_unchanged();
        async move {
            while self.served.changed().await.is_ok() {
                let cause = Cause::Served { kind: self.kind.clone(), served: *self.served.borrow_and_update() };
                tracing::info!("{cause}");
                let mut keys = Vec::new();
                (self.map)(&mut Enqueue { keys: &mut keys, priority: 0 });
                for (key, priority) in keys {
                    core.queue.add_with(key, Add::new(cause.clone()).priority(priority));
                }
            }
        }
    }
}
