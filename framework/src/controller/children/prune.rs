//! Writes a complete set of children, and deletes those that have left it.

use std::{collections::HashSet, sync::Arc};

use serde::Serialize;

use super::{
    apply::Owned,
    desired::{APPLIED, CREATED_ONCE},
};
use crate::{
    controller::{Context, Error, Key},
    events::Reference,
    object::{Object, ObjectKey, Typed},
    owner,
    write::{Premise, Write},
};

/// The index of a pruned kind's objects by [`owner_uid`].
pub(in crate::controller) const OWNER_INDEX: &str = "trimtab.dev/owner";

pub(in crate::controller) fn owner_uid<K: Object>(child: &K) -> Vec<String> {
    owner::controller_of(child).map(|owner| owner.uid.clone()).into_iter().collect()
}

impl<Q: Key> Context<Q> {
    /// [Applies](Self::apply) each of `children`, and deletes every other object of that kind which `owner` controls,
    /// except those from [`create_once`](Self::create_once). Returns the stored children, in the order given.
    ///
    /// The kind must be declared as [`pruned`](super::Children::pruned). `children` is the complete set, so an empty
    /// one deletes them all. An `Option` works too, which suits a child that the spec can turn off:
    ///
    /// ```
    /// use k8s_openapi::api::{apps::v1::Deployment, policy::v1::PodDisruptionBudget};
    /// use trimtab::prelude::*;
    ///
    /// async fn protect(ctx: &Context, web: &Deployment, budget: Option<PodDisruptionBudget>) -> Result<(), Error> {
    ///     ctx.apply_all(web, budget).await?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// No other call prunes, so a reconcile that returns before this one deletes nothing. Before each deletion, the
    /// owner is read from the API server to confirm that its spec has not changed since it was cached.
    ///
    /// If one write fails, the other writes and the deletions still happen. For example, a removed team member loses
    /// their RoleBinding even while a new member's is rejected.
    ///
    /// # Errors
    /// If a write or a deletion fails, one of the errors is returned: the first that belongs in the status, or else the
    /// first.
    ///
    /// Nothing is written or deleted in these cases:
    ///
    /// - The kind is not declared as pruned, or this reconcile has already called `apply_all` for it.
    /// - Two children have the same namespace and name.
    /// - A child has a name, namespace or labels that `apply` does not accept.
    pub async fn apply_all<K: Typed + Serialize>(
        &self,
        owner: &impl Typed,
        children: impl IntoIterator<Item = K>,
    ) -> Result<Vec<Arc<K>>, Error> {
        let (owned, kind) = (self.owned::<K>()?, K::api_kind());
        if !owned.policy.prunes {
            let fix = format!("`.owns(Children::<{}>::new().pruned())`", kind.kind());
            return Err(Error::msg(format!("`apply_all` deletes {kind}, so declare them with {fix}")));
        }
        if !self.core.memory.begin_set(&self.key, owned.cache.position) {
            return Err(Error::msg(format!("`apply_all` was called twice for {kind}: give it all of them at once")));
        }
        let desired: Vec<_> = children.into_iter().map(|child| owned.desire(owner, child)).collect::<Result<_, _>>()?;
        let mut wanted = HashSet::new();
        if let Some(second) = desired.iter().find(|child| !wanted.insert(child.key.clone())) {
            return Err(Error::msg(format!("{} {} is in the set twice", kind.kind(), second.key)));
        }

        let (mut stored, mut errors) = (Vec::new(), Vec::new());
        for child in desired {
            match Box::pin(self.write_child(owner, &owned, child)).await {
                Ok(child) => stored.push(child),
                Err(error) => errors.push(error),
            }
        }
        for key in owned.cache.informer.keys_in(OWNER_INDEX, owner.uid()) {
            if !wanted.contains(&key) {
                errors.extend(Box::pin(self.prune(owner, &owned, &key)).await.err());
            }
        }
        Error::most_telling(errors).map_or(Ok(stored), Err)
    }

    async fn prune<O: Typed, K: Typed + Serialize>(
        &self,
        owner: &O,
        owned: &Owned<'_, K>,
        key: &ObjectKey,
    ) -> Result<(), Error> {
        let is_current = Premise::same_spec(O::api_kind(), owner);
        let plan = |existing: Option<&K>| {
            let child = existing.filter(|child| owner::is_controlled_by(*child, owner) && !child.is_deleting())?;
            let write = || Write::delete(child).for_resource(Reference::to(owner)).provided(is_current.clone());
            (child.annotation(APPLIED) != Some(CREATED_ONCE)).then(write)
        };
        self.converge(self.api(), key, (owner.uid(), owner.generation())).run(owned.store.get(key)?, plan).await?;
        Ok(())
    }
}
