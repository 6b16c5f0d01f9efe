//! An operator on a test's control plane, held to its own roles.

use std::{collections::BTreeSet, fmt, sync::Arc};

use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Error, Login, Request, TestEnv};
use crate::{
    client::{self, Client},
    manager::{self, Manager, Operator},
};

/// An operator that runs inside the test's process, from [`TestEnv::deploy`].
///
/// Dropping this stops the operator without waiting for it. Its CRDs, roles and webhook configurations stay installed.
#[must_use = "the operator stops when this is dropped"]
pub struct Deployed {
    env: TestEnv,
    name: String,
    login: Login,
    #[cfg(feature = "webhooks")]
    webhook_port: super::Port,
    running: Option<(DropGuard, JoinHandle<Result<(), manager::Error>>)>,
}

impl TestEnv {
    /// Installs an operator's CRDs, roles and webhooks, and starts it inside the test's process, without leader
    /// election.
    ///
    /// It runs as the ServiceAccount `name` in the namespace `NAME-system`, with only the roles that it declares. So a
    /// missing permission shows up in the test. Every namespace that those roles name is created.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::ConfigMap;
    /// use trimtab::{prelude::*, testenv::{self, TestEnv, eventually}};
    ///
    /// async fn creates_its_settings(controller: Built) -> Result<(), testenv::Error> {
    ///     let env = TestEnv::start().await?;
    ///     let mut operator = env.deploy("backup", [controller]).await?;
    ///     env.apply([json!({"apiVersion": "example.com/v1", "kind": "Backup", "metadata": {"name": "db"}})]).await?;
    ///
    ///     let (config_maps, key) = (env.client().await.api::<ConfigMap>(), ObjectKey::from("default/db"));
    ///     eventually("the ConfigMap", || async { config_maps.get(&key).await.unwrap() }).await;
    ///     assert_eq!(operator.forbidden(), []);
    ///     operator.stop().await
    /// }
    /// ```
    ///
    /// # Errors
    /// If the server rejects one of the installed objects, or the operator fails to start.
    pub async fn deploy(&self, name: &str, operator: impl Into<Operator>) -> Result<Deployed, Error> {
        let operator = operator.into();
        let mut deployed = self.install(name, &operator).await?;
        deployed.restart(operator).await?;
        Ok(deployed)
    }

    /// As [`deploy`](Self::deploy), without starting it.
    pub(super) async fn install(&self, name: &str, operator: &Operator) -> Result<Deployed, Error> {
        let namespace = format!("{name}-system");
        operator
            .check()
            .map_err(|error| Error::request("set up the operator")(crate::controller::Error::from(error)))?;
        let roles = operator.roles(name, &namespace);
        let namespaces = BTreeSet::from_iter(roles.iter().filter_map(|role| role["metadata"]["namespace"].as_str()));
        let create = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        self.apply(namespaces.into_iter().map(create)).await?;
        self.apply(roles.clone()).await?;
        let deployed = Deployed {
            env: TestEnv { plane: Arc::clone(&self.plane) },
            name: name.into(),
            login: self.service_account(&namespace, name).await?,
            #[cfg(feature = "webhooks")]
            webhook_port: super::Port::reserve()?,
            running: None,
        };
        let crds = operator.crds().to_vec();
        #[cfg(feature = "webhooks")]
        let crds = match &operator.webhooks {
            Some(webhooks) => {
                self.apply(webhooks.manifests(&deployed.install())).await?;
                webhooks.with_conversions(crds, &deployed.install()).map_err(Error::request("make the CRDs"))?
            }
            None => crds,
        };
        self.install_crds(crds).await?;
        let user = deployed.login.user().to_owned();
        self.run(move |plane| roles.iter().try_for_each(|role| plane.admin.wait_for_role(&user, role))).await?;
        Ok(deployed)
    }

    /// Creates or updates objects of any kind as the administrator, in order, with a forced server-side apply.
    ///
    /// Each object needs its `apiVersion`, `kind` and name. A namespaced object without a namespace goes into
    /// `default`. For CRDs, use [`install_crds`](Self::install_crds), which waits until they are served.
    ///
    /// # Errors
    /// If the server rejects an object, or does not serve its kind. The objects before it stay applied.
    pub async fn apply(&self, objects: impl IntoIterator<Item = Value>) -> Result<(), Error> {
        let objects: Vec<_> = objects.into_iter().collect();
        self.run(move |plane| objects.iter().try_for_each(|object| plane.admin.apply_object(object))).await
    }
}

impl Deployed {
    /// Stops the operator if it is running, and starts `operator` in its place with empty caches. CRDs, roles and
    /// webhook configurations are not installed again.
    ///
    /// # Errors
    /// If the old operator had failed, or the new one fails to start.
    pub async fn restart(&mut self, operator: impl Into<Operator>) -> Result<(), Error> {
        self.stop().await?;
        let mut manager = self.manager(operator.into(), &self.login, manager::Settings::default()).await?;
        let (stop, (report, has_started)) = (CancellationToken::new(), tokio::sync::oneshot::channel());
        manager.add_task("report the start", |_| async { report.send(()).or(Ok(())) });
        self.running = Some((stop.clone().drop_guard(), tokio::spawn(manager.run(stop))));
        if has_started.await.is_err() {
            return self.stop().await;
        }
        Ok(())
    }

    /// A manager that has the operator's controllers and webhooks, and connects as `login`.
    pub(super) async fn manager(
        &self,
        #[allow(unused_mut, reason = "only webhooks are taken out of it")] mut operator: Operator,
        login: &Login,
        settings: manager::Settings,
    ) -> Result<Manager, Error> {
        let named = client::Settings { user_agent: self.name.clone(), ..Default::default() };
        let client = Client::from_config_with(login.config(), named).await.map_err(Error::request("connect"))?;
        let mut manager = Manager::new(client, settings).map_err(Error::request("make the manager"))?;
        #[cfg(feature = "webhooks")]
        if let Some(webhooks) = operator.webhooks.take() {
            manager
                .add_webhooks(webhooks, self.install(), self.webhook_port.address())
                .map_err(Error::request("serve the webhooks"))?;
        }
        operator.add_to(&mut manager).map_err(Error::request("set up the operator"))?;
        Ok(manager)
    }

    /// Shuts the operator down gracefully, as `SIGTERM` would, and waits for it. If it is already stopped, this does
    /// nothing.
    ///
    /// # Errors
    /// If the operator had failed or panicked.
    pub async fn stop(&mut self) -> Result<(), Error> {
        let Some((stop, running)) = self.running.take() else { return Ok(()) };
        drop(stop);
        let outcome = running.await.map_err(Error::request("run the operator"))?;
        outcome.map_err(|error| Error::request("run the operator")(crate::controller::Error::from(error)))
    }

    /// Returns the login of the operator's ServiceAccount.
    pub fn login(&self) -> &Login {
        &self.login
    }

    /// Returns every request that the operator has sent, across restarts, oldest first.
    ///
    /// # Panics
    /// As [`TestEnv::requests`] does.
    pub fn requests(&self) -> Vec<Request> {
        self.env.requests().into_iter().filter(|request| request.user == self.login.user()).collect()
    }

    /// Returns those of its [`requests`](Self::requests) that are [writes](Request::is_write), except writes of Events.
    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.is_write() && request.resource != "events").collect()
    }

    /// Returns those of its [`requests`](Self::requests) that got a 403, as when its roles lack a permission.
    pub fn forbidden(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.code == Some(403)).collect()
    }

    #[cfg(feature = "webhooks")]
    fn install(&self) -> crate::webhook::Install {
        let url = format!("https://{}", self.webhook_port.address());
        crate::webhook::Install::new(&self.name, &format!("{}-system", self.name)).url(Some(url))
    }
}

impl fmt::Debug for Deployed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deployed").field(&self.name).finish()
    }
}
