//! Who may ask, and what.

use super::{Page, done, echo, settings};
use crate::{
    controller::Controller,
    informer::tests::Script,
    manager::{Manager, Settings},
};

async fn page() -> Page {
    Page::of(Controller::new("test", &Script::synced(&["dev/a"]).await.0).reconcile(done)).await
}

#[tokio::test]
async fn inspector_is_off_by_default_and_opens_no_port_but_on_loopback() {
    assert_eq!(Manager::new(echo(), Settings::default()).unwrap().inspect_address(), None);
    for address in ["0.0.0.0:0", "[::]:0"] {
        let error = Manager::new(echo(), Settings { inspect_address: address.parse().ok(), ..settings() }).unwrap_err();
        assert!(error.to_string().contains("kubectl port-forward"), "{error}");
    }
}

#[tokio::test]
async fn only_requests_for_a_local_host_are_answered() {
    let page = page().await;
    let local = ["localhost", "LOCALHOST:1", "127.0.0.1", "127.0.0.1:8082", "[::1]", "[::1]:8082"];
    let others = ["", "a.test", "localhost.a.test", "127.0.0.1.a.test:80", "localhost:80@a.test", "localhost:x", "::1"];
    for path in ["/", "/main.js", "/api/pipeline", "/api/keys"] {
        for (hosts, wanted) in [(&local[..], 200), (&others[..], 403)] {
            for host in hosts {
                assert_eq!(page.send(&format!("GET {path} HTTP/1.1\r\nHost: {host}")).await.0, wanted, "{path} {host}");
            }
        }
    }
    for (head, wanted) in [
        ("GET / HTTP/1.0", 403),
        ("GET / HTTP/1.1", 403),
        ("GET / HTTP/1.1\r\nHost: localhost\r\nHost: a.test", 403),
        ("GET /nowhere HTTP/1.1\r\nHost: a.test", 403),
        ("GET http://a.test/ HTTP/1.1\r\nHost: localhost", 403),
        ("GET http://localhost/ HTTP/1.1\r\nHost: a.test", 403),
        ("GET http://localhost:1/ HTTP/1.1\r\nHost: localhost", 200),
        ("GET /nowhere HTTP/1.1\r\nHost: localhost", 404),
        ("GET /api/keys?search=%ff%&other HTTP/1.1\r\nHost: localhost", 200),
    ] {
        assert_eq!(page.send(head).await.0, wanted, "{head}");
    }
}

#[tokio::test]
async fn only_get_is_allowed_and_every_reply_has_the_policy() {
    let page = page().await;
    for method in ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] {
        let (code, headers, _) = page.send(&format!("{method} / HTTP/1.1\r\nHost: localhost")).await;
        assert_eq!(code, if method == "GET" { 200 } else { 405 }, "{method}");
        assert!(headers.contains("content-security-policy: default-src 'none';") && !headers.contains("unsafe"));
    }
}
