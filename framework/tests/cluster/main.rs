//! The framework against a real etcd and kube-apiserver.

mod events;
mod testenv;

use tokio::sync::OnceCell;
use trimtab::testenv::TestEnv;

/// The control plane that tests share. A test keeps to namespaces and kinds of its own, and breaks connections only
/// through a proxy. One that stops the server or needs other flags starts its own.
async fn shared() -> &'static TestEnv {
    static SHARED: OnceCell<TestEnv> = OnceCell::const_new();
    SHARED.get_or_init(|| async { TestEnv::start().await.unwrap() }).await
}
