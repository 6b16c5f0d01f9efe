//! Writes one child.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{
    NameTaken, Policy,
    compare::differences,
    desired::{Desired, comparable},
};
use crate::{
    controller::{
        Cause, Context, Error, Key,
        declared::{Cache, Objects, Role, undeclared},
    },
    events::Reference,
    object::{Object, ObjectKey, Scope, Typed},
    owner,
    write::{Failure, Fault, Write, hash_of},
};

/// How a child stood when it was last found right. Each field is a hash.
#[derive(Clone, Copy)]
pub(in crate::controller) struct Settled {
    wanted: u64,
    /// What the repair throttle counts its writes under.
    episode: u64,
    version: u64,
    /// The differences that were left although the server had applied what is wanted. They are its way of storing
    /// that, as when a mutating webhook rewrites an image.
    accepted: u64,
}

/// The declaration of a kind of child.
pub(super) struct Owned<'a, K> {
    pub(super) cache: &'a Cache,
    pub(super) store: Objects<K>,
    pub(super) policy: &'a Policy,
}

impl<Q: Key> Context<Q> {
    /// Creates or updates `child`, with `owner` as its controller, and returns the stored object. It sends no request
    /// if the cached child already matches.
    ///
    /// Set only the fields that you care about. They are restored if someone changes them, and removed when you stop
    /// setting them. All other fields are left to the server's defaults and to other controllers. If `child` has no
    /// name or no namespace, it gets the owner's. Its status is ignored.
    ///
    /// ```
    /// use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
    /// use trimtab::prelude::*;
    ///
    /// async fn expose(ctx: &Context, web: &Deployment) -> Result<Option<String>, Error> {
    ///     let service: Service = from_json(json!({"spec": {"selector": {"app": web.name()}, "ports": [{"port": 80}]}}))?;
    ///     let stored = ctx.apply(web, service).await?;
    ///     Ok(stored.spec.as_ref().and_then(|spec| spec.cluster_ip.clone()))
    /// }
    /// ```
    ///
    /// Several applies may run at once, as in `tokio::try_join!`. A child that is being deleted is returned as it is,
    /// and is created again once it has gone.
    ///
    /// # Errors
    /// - [`NameTaken`] if an object of that name exists and `owner` does not control it.
    /// - A [`Failure`] if the write fails, or if another writer keeps undoing it.
    /// - `K` is not declared with [`owns`](crate::controller::Controller::owns), or is declared as
    ///   [`pruned`](super::Children::pruned).
    /// - The child is outside the scope of its watch, or is not in the namespace of its namespaced owner.
    /// - The child has a `generateName`, or needs a namespace that its cluster-scoped owner cannot supply.
    pub async fn apply<K: Typed + Serialize>(&self, owner: &impl Typed, child: K) -> Result<Arc<K>, Error> {
        let owned = self.owned::<K>()?;
        if owned.policy.prunes {
            let kind = K::api_kind();
            return Err(Error::msg(format!(
                "{kind} are pruned, so give all of them to `apply_all`, and none to `apply`"
            )));
        }
        // A reconciler holds several of these futures, and unboxed they would overflow a thread's stack in a debug build.
        Box::pin(self.write_child(owner, &owned, owned.desire(owner, child)?)).await
    }

    /// Creates a child if it does not exist, and returns the stored object. The child is never updated or pruned. Use
    /// it for something that cannot be computed again, such as a random password.
    ///
    /// `name` is the child's name, or `namespace/name` for a namespaced child of a cluster-scoped owner. `make` is
    /// called only if the child is not in the cache. If the API server turns out to have it, the stored child is
    /// returned and the result of `make` is discarded. If someone deletes the child, it is created again with a new
    /// result of `make`.
    ///
    /// ```
    /// # fn random_password() -> String { String::new() }
    /// use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Secret};
    /// use trimtab::prelude::*;
    ///
    /// async fn ensure_password(ctx: &Context, database: &StatefulSet) -> Result<(), Error> {
    ///     let make = || Ok(from_json(json!({"stringData": {"password": random_password()}}))?);
    ///     ctx.create_once::<Secret>(database, &format!("{}-password", database.name()), make).await?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    /// The error of `make`, or those of [`apply`](Self::apply), except that the kind may be pruned.
    pub async fn create_once<K: Typed + Serialize>(
        &self,
        owner: &impl Typed,
        name: &str,
        make: impl FnOnce() -> Result<K, Error>,
    ) -> Result<Arc<K>, Error> {
        let (owned, named) = (self.owned::<K>()?, ObjectKey::from(name));
        let namespace = named.namespace().or(owner.namespace().filter(|_| K::api_kind().is_namespaced()));
        let key = ObjectKey::new(namespace, named.name());
        let mut stored = owned.store.get(&key)?;
        if stored.is_none() {
            let mut child = make()?;
            let metadata = child.metadata_mut();
            (metadata.namespace, metadata.name) = (namespace.map(String::from), Some(key.name().into()));
            let body = owned.desire(owner, child)?.body_to_create_once();
            let plan = |existing: Option<&K>| {
                existing.is_none().then(|| Write::create(&body).for_resource(Reference::to(owner)))
            };
            stored = Box::pin(self.converge(self.api(), &key, owner.uid()).run(None, plan)).await?.object;
        }
        self.ours(owner, &owned, &key, stored)
    }

    pub(super) fn owned<K: Object>(&self) -> Result<Owned<'_, K>, Error> {
        let found = self.core.caches.iter().find_map(|cache| match &cache.role {
            Role::Owned(policy) => Some(Owned { cache, store: cache.objects()?, policy }),
            _ => None,
        });
        found.ok_or_else(|| undeclared::<K>("owns"))
    }

    pub(super) async fn write_child<K: Typed + Serialize>(
        &self,
        owner: &impl Typed,
        owned: &Owned<'_, K>,
        desired: Desired,
    ) -> Result<Arc<K>, Error> {
        let (place, wanted) = ((owned.cache.position, desired.key.clone()), hash_of(&desired.body));
        let before = self.core.memory.child(&self.key, &place);
        let settled = before.filter(|before| before.wanted == wanted);
        let child = Child { owner, policy: owned.policy, desired: &desired, settled };
        let goes_on = |before: &Settled| before.wanted == wanted || self.is_echo::<K>(owner, &desired.key, before);
        let episode = before.filter(goes_on).map_or(wanted, |before| before.episode);
        let inputs = (owner.generation(), episode);

        let cached = owned.store.get(&desired.key)?;
        let mut refused = None;
        let plan = |existing: Option<&K>| {
            let write = child.plan(existing);
            refused = existing.filter(|_| write.is_some()).map(comparable);
            write
        };
        let converged = match Box::pin(self.converge(self.api(), &desired.key, inputs).run(cached.clone(), plan)).await
        {
            Err(failure) if refused.as_ref().is_some_and(|stored| child.needs_recreating::<K>(stored, &failure)) => {
                let plan = |existing: Option<&K>| child.plan_recreation(existing, refused.as_ref()?);
                Box::pin(self.converge(self.api(), &desired.key, (inputs, "recreate")).run(cached, plan)).await?
            }
            converged => converged?,
        };

        let stored = self.ours(owner, owned, &desired.key, converged.object)?;
        let version = hash_of(stored.resource_version());
        let accepted = match settled.filter(|settled| settled.version == version) {
            Some(settled) => settled.accepted,
            None => child.accept(&*stored, converged.wrote),
        };
        self.core.memory.settle(&self.key, place, Settled { wanted, episode, version, accepted });
        Ok(stored)
    }

    /// Whether this reconcile follows from the child's own last write. If that makes something else wanted, as with a
    /// child that holds the time, it is a write loop, and has to be slowed as a fight is.
    fn is_echo<K: Typed>(&self, owner: &impl Object, child: &ObjectKey, before: &Settled) -> bool {
        let inputs = (owner.generation(), before.episode);
        match &self.cause {
            Cause::Event { kind, key, .. } => *kind == K::api_kind() && key == child,
            Cause::Retry | Cause::Timer => self.converge(self.api::<K>(), child, inputs).contested(inputs).is_some(),
            _ => false,
        }
    }

    fn ours<K: Typed>(
        &self,
        owner: &impl Object,
        owned: &Owned<'_, K>,
        key: &ObjectKey,
        stored: Option<Arc<K>>,
    ) -> Result<Arc<K>, Error> {
        stored.filter(|stored| owner::is_controlled_by(&**stored, owner)).ok_or_else(|| {
            // Nothing in that object leads to our key, and its deletion has to wake us.
            self.subscribe(owned.cache, key);
            Error::from(NameTaken { kind: K::api_kind(), key: key.clone() }).reason("NameTaken")
        })
    }
}

impl<K: Typed + Serialize> Owned<'_, K> {
    /// A child that the watch does not show would never be repaired, so it is refused.
    pub(super) fn desire(&self, owner: &impl Typed, child: K) -> Result<Desired, Error> {
        let (desired, scope) = (Desired::new(owner, child)?, self.cache.informer.scope());
        let is_watched = *scope == Scope::all()
            || scope.matches(
                &serde_json::from_value(desired.body["metadata"].clone())?,
                desired.body.to_string().as_bytes(),
            );
        if is_watched && self.cache.covers(&desired.key) {
            Ok(desired)
        } else {
            Err(self.cache.does_not_cover(&desired.key))
        }
    }
}

/// All that the plan for one child rests on.
struct Child<'a, O> {
    owner: &'a O,
    policy: &'a Policy,
    desired: &'a Desired,
    /// Is set if exactly this has been right before.
    settled: Option<Settled>,
}

impl<O: Typed> Child<'_, O> {
    fn plan<K: Typed + Serialize>(&self, existing: Option<&K>) -> Option<Write> {
        let for_owner = |write: Write| Some(write.repairing(Reference::to(self.owner), self.settled.is_some()));
        let Some(existing) = existing else {
            return for_owner(Write::create(&self.desired.body_to_create()).for_apply());
        };
        let may_adopt = self.policy.adopts && owner::controller_of(existing).is_none();
        let is_unchanged = self.settled.is_some_and(|settled| settled.version == hash_of(existing.resource_version()));
        if is_unchanged || existing.is_deleting() || !(may_adopt || owner::is_controlled_by(existing, self.owner)) {
            return None;
        }
        let stored = comparable(existing);
        let mut body = self.desired.body_for(&stored, &self.policy.initial);
        let differences = differences(&K::api_kind(), &body, &stored);
        if differences.is_empty() || self.settled.is_some_and(|settled| settled.accepted == hash_of(&differences)) {
            return None;
        }
        let changed = differences.into_iter().map(|(path, _)| path).collect();
        let hand_over = self.desired.hand_over(&K::api_kind(), existing, &mut body);
        for_owner(Write::apply(stored, body, changed, hand_over))
    }

    /// Whether the server has refused declared fields, and no others. A difference that we see is not enough, since it
    /// may be no more than the server's way of storing a value.
    fn needs_recreating<K: Typed>(&self, stored: &Value, failure: &Failure) -> bool {
        let Fault::Request(error) = failure.fault() else { return false };
        let Some(invalid) = error.status().filter(|status| status.code == 422) else { return false };
        let changed = differences(&K::api_kind(), &self.desired.body_for(stored, &self.policy.initial), stored);
        let is_declared = |refused: &str| {
            self.policy.recreated_on.iter().any(|field| {
                // For a StatefulSet, the server names only `spec`.
                is_within(refused, field)
                    || (is_within(field, refused) && changed.iter().any(|(path, _)| is_within(path, field)))
            })
        };
        let causes = invalid.details.as_ref().map_or(&[][..], |details| &details.causes);
        !causes.is_empty() && causes.iter().all(|cause| is_declared(&cause.field))
    }

    fn plan_recreation<K: Object + Serialize>(&self, existing: Option<&K>, refused: &Value) -> Option<Write> {
        let write = match existing {
            None => Write::create(&self.desired.body_to_create()).for_apply(),
            Some(old) if old.uid() != refused["metadata"]["uid"] || old.is_deleting() => return None,
            Some(old) if !owner::is_controlled_by(old, self.owner) => return None,
            Some(old) => Write::recreate(old, &self.desired.body_to_create()).for_apply(),
        };
        Some(write.for_resource(Reference::to(self.owner)))
    }

    /// The value of [`Settled::accepted`] for a child that needs no further write.
    fn accept<K: Typed + Serialize>(&self, stored: &K, was_written: bool) -> u64 {
        let stored = comparable(stored);
        let left = differences(&K::api_kind(), &self.desired.body_for(&stored, &self.policy.initial), &stored);
        if was_written && !left.is_empty() {
            let (object, fields) = (&self.desired.key, Vec::from_iter(left.iter().map(|(path, _)| path)));
            tracing::info!(%object, ?fields, "the server stores a {} differently than it was sent", K::api_kind().kind());
        }
        hash_of(&left)
    }
}

fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
