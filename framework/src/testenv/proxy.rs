use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use kube_client::Config;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::{Error, Login};
use crate::client::Client;

/// A TCP proxy on loopback in front of the API server, for simulating network failures.
///
/// Only the clients that connect through it are affected, so other tests can go on using the server. It runs on its own
/// thread until it is dropped.
///
/// A proxy from [`TestEnv::proxy`](super::TestEnv::proxy) connects as the administrator. One from
/// [`Interceptor::proxy`](super::Interceptor::proxy) connects as the interceptor's user.
#[derive(Debug)]
pub struct Proxy {
    login: Login,
    network: watch::Sender<Network>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Network {
    flow: Flow,
    /// Counts the cuts, so that a connection notices one even if `resume` followed at once.
    cuts: u64,
    /// A connection passes bytes only while this is what it was when the connection opened.
    silences: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Flow {
    #[default]
    Open,
    Stalled,
    Cut,
}

impl Proxy {
    pub(super) fn start(login: &Login) -> Result<Self, Error> {
        let (network, watcher) = watch::channel(Network::default());
        let address = serve(login.server, watcher).map_err(Error::io("start a proxy"))?;
        Ok(Self { login: login.through(address)?, network })
    }

    /// Returns a kube-client `Config` that connects through this proxy.
    pub fn config(&self) -> Config {
        self.login.config()
    }

    /// Returns a new client that connects through this proxy.
    pub async fn client(&self) -> Client {
        self.login.client().await
    }

    /// Returns the path of a kubeconfig file that connects through this proxy.
    pub fn kubeconfig(&self) -> &Path {
        self.login.kubeconfig()
    }

    /// Closes all open connections, and closes each new one at once until [`resume`](Self::resume) is called.
    pub fn cut(&self) {
        self.network.send_modify(|network| *network = Network { flow: Flow::Cut, cuts: network.cuts + 1, ..*network });
    }

    /// Stops forwarding data on open and new connections, without closing them. [`resume`](Self::resume) delivers the
    /// data that was delayed.
    pub fn stall(&self) {
        self.network.send_modify(|network| network.flow = Flow::Stalled);
    }

    /// Stops forwarding data on the open connections for good, without closing them, like a load balancer that has lost
    /// its connection table. New connections work.
    pub fn silence(&self) {
        self.network.send_modify(|network| network.silences += 1);
    }

    /// Ends a [`cut`](Self::cut) or a [`stall`](Self::stall). Connections that were [silenced](Self::silence) stay
    /// silent.
    pub fn resume(&self) {
        self.network.send_modify(|network| network.flow = Flow::Open);
    }
}

fn serve(server: SocketAddr, mut network: watch::Receiver<Network>) -> io::Result<SocketAddr> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let (started, start) = std::sync::mpsc::channel();
    // The runtime is made on its thread, because dropping one inside another runtime panics.
    std::thread::spawn(move || {
        let run = tokio::runtime::Builder::new_current_thread().enable_io().build().and_then(|runtime| {
            runtime.block_on(async {
                tokio::spawn(accept(TcpListener::from_std(listener)?, server, network.clone()));
                let _ = started.send(Ok(()));
                while network.changed().await.is_ok() {}
                Ok(())
            })
        });
        let _ = started.send(run);
    });
    start.recv().map_err(io::Error::other)?.map(|()| address)
}

async fn accept(listener: TcpListener, server: SocketAddr, network: watch::Receiver<Network>) {
    loop {
        let Ok((client, _)) = listener.accept().await else { continue };
        let at_first = *network.borrow();
        if at_first.flow != Flow::Cut {
            tokio::spawn(relay(client, server, network.clone(), at_first));
        }
    }
}

async fn relay(
    mut client: TcpStream,
    server: SocketAddr,
    network: watch::Receiver<Network>,
    Network { cuts, silences, .. }: Network,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let mut watcher = network.clone();
    let cut = async { drop(watcher.wait_for(|network| network.cuts != cuts).await) };
    tokio::select! {
        biased;
        () = cut => Ok(()),
        outcome = forward(from_client, to_server, network.clone(), silences) => outcome,
        outcome = forward(from_server, to_client, network, silences) => outcome,
    }
}

/// A stall holds back the end of the stream too.
async fn forward(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut network: watch::Receiver<Network>,
    silences: u64,
) -> io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let read = from.read(&mut buffer).await;
        network
            .wait_for(|state| state.flow == Flow::Open && state.silences == silences)
            .await
            .map_err(io::Error::other)?;
        match read? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length]).await?,
        }
    }
}
