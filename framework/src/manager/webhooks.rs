//! Webhooks as a part of a manager.

use std::net::SocketAddr;

use super::{Error, Manager, server::Listener, stage::Task};
use crate::webhook::{Install, Server, Webhooks};

impl Manager {
    /// Serves `webhooks` over TLS on `address`. Returns the bound address, which has the port that the system chose if
    /// you gave 0. `manager::main` calls this for you.
    ///
    /// Every replica serves the webhooks, whether or not it is the leader. They start before the caches and stop last.
    ///
    /// `/readyz` gains the check `webhooks`, which passes once there is a valid certificate. With a conversion webhook,
    /// the check `caches` is removed. Otherwise startup could deadlock: the caches may need the conversion to sync, and
    /// a Service sends no request to a pod that is not ready.
    ///
    /// # Errors
    /// [`Error::Bind`] if the port cannot be opened, and [`Error::Metrics`] if the manager already has webhooks.
    pub fn add_webhooks(
        &mut self,
        webhooks: Webhooks,
        install: Install,
        address: SocketAddr,
    ) -> Result<SocketAddr, Error> {
        let listener = Listener::bind("webhooks", address)?;
        let address = listener.address();
        self.caches_gate_readiness &= !webhooks.converts();
        // Every replica keeps the certificate, so these writes do not wait for the Lease.
        let server = Server::new(webhooks, install, self.client().clone().fenced(None), self.registry())?;
        self.add_readiness_check("webhooks", server.readiness());
        self.webhook_tasks.push(Task::new("webhooks", |stop| async { Ok(server.run(listener.socket, stop).await?) }));
        Ok(address)
    }
}
