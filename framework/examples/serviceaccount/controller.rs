//! Keeps a ServiceAccount named `default` in every namespace. A Pod that names no account runs as that one.
//!
//! This is about the smallest useful controller. It has no code for "a namespace was created" or "an account was
//! deleted". Both events become the namespace's key, and the reconciler asks one question: is the account there?
//!
//! Left out: Kubernetes' own can be given a list of accounts to keep, though it only ever keeps this one. Tokens are
//! the job of neither.

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use trimtab::{
    Metadata, Object, ObjectKey,
    controller::{Action, Built, Context, Controller, Error, Reconciler},
    manager::Manager,
    store::Store,
};

const NAME: &str = "default";

pub(crate) fn controller(manager: &Manager) -> Built {
    let namespaces = manager.informer::<Namespace>();
    // Only an account's existence matters, so the server need send no more than its metadata.
    let accounts = manager.informer::<Metadata<ServiceAccount>>();
    Controller::new("serviceaccount", &namespaces)
        // The account has no owner reference for `owns` to follow, so we say which key it concerns.
        .watches(&accounts, |account| account.namespace().filter(|_| account.name() == NAME).map(ObjectKey::cluster))
        .reconcile(DefaultAccount { namespaces: namespaces.store(), accounts: accounts.store() })
}

struct DefaultAccount {
    namespaces: Store<Namespace>,
    accounts: Store<Metadata<ServiceAccount>>,
}

impl Reconciler for DefaultAccount {
    async fn reconcile(&self, key: ObjectKey, ctx: Context) -> Result<Action, Error> {
        // A terminating namespace is being emptied, and the server refuses anything new in it.
        let is_active = self.namespaces.get(&key)?.is_some_and(|namespace| !namespace.is_deleting());
        if !is_active || self.accounts.contains(&ObjectKey::namespaced(key.name(), NAME)) {
            return Ok(Action::done());
        }

        let mut account = ServiceAccount::default();
        account.metadata.namespace = Some(key.name().into());
        account.metadata.name = Some(NAME.into());
        match ctx.api().create(&account).await {
            Ok(_) => Ok(Action::done()),
            // Either cache may have been a moment behind the server. Then there is nothing left to do.
            Err(error) if error.is_already_exists() || error.has_cause("NamespaceTerminating") => Ok(Action::done()),
            Err(error) => Err(error.into()),
        }
    }
}
