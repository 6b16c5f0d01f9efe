//! `run` works with the kubeconfigs that kubectl accepts. Readiness shows it: the caches have been filled.

use std::ffi::OsStr;
use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use trimtab::testenv::{Port, Settings};

use super::{Files, Kubeconfig, assert_says, idle_cluster};
use crate::harness::{Cluster, Launch, Operator, skip_without};

async fn start(cluster: &Cluster, kubeconfig: impl AsRef<OsStr>) -> Operator {
    Launch::beside(cluster).env("KUBECONFIG", kubeconfig).start().await
}

/// A user whose plugin prints `status`, which it is given through its environment.
fn exec_plugin(status: Value) -> Value {
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string();
    json!({"exec": {
        "apiVersion": version,
        "interactiveMode": "Never",
        "command": "sh",
        "args": ["-c", r#"printf %s "$CREDENTIAL""#],
        "env": [{"name": "CREDENTIAL", "value": credential}],
    }})
}

/// An HTTP proxy that tunnels only to `server`. Returns its address and the requests that it has had.
async fn connect_proxy(server: SocketAddr) -> (SocketAddr, Arc<Mutex<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, requests) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(String::new())));
    let record = Arc::clone(&requests);
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let record = Arc::clone(&record);
            tokio::spawn(async move {
                let (mut client, mut head) = (BufReader::new(client), String::new());
                while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
                record.lock().unwrap().push_str(&head);
                client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
                copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await
            });
        }
    });
    (address, requests)
}

#[tokio::test]
async fn token_in_the_home_folders_yaml_kubeconfig() {
    let (cluster, files) = (idle_cluster().await, Files::new());
    files.write("home/.kube/config", serde_saphyr::to_string(&Kubeconfig::read(cluster.kubeconfig()).0).unwrap());
    Launch::beside(cluster).env("HOME", files.path("home")).start().await;
}

#[tokio::test]
async fn token_and_authority_in_files_beside_the_kubeconfig() {
    let (cluster, files) = (idle_cluster().await, Files::new());
    let mut config = Kubeconfig::read(cluster.kubeconfig());
    let authority = config.cluster()["certificate-authority-data"].take();
    files.write("ca.crt", String::from_utf8(BASE64_STANDARD.decode(authority.as_str().unwrap()).unwrap()).unwrap());
    files.write("token", config.token() + "\n");
    config.cluster()["certificate-authority"] = "ca.crt".into();
    *config.user() = json!({"tokenFile": "token"});
    start(cluster, files.write("config", config.0)).await;
}

#[tokio::test]
async fn token_from_an_exec_plugin() {
    let (cluster, files) = (idle_cluster().await, Files::new());
    let mut config = Kubeconfig::read(cluster.kubeconfig());
    *config.user() = exec_plugin(json!({"token": config.token()}));
    start(cluster, files.write("config", config.0)).await;
}

#[tokio::test]
async fn client_certificate_in_files_inline_or_from_an_exec_plugin() {
    let files = Files::new();
    let request = "req -x509 -days 1 -newkey rsa:2048 -nodes -keyout key -out crt -subj /O=system:masters/CN=holder";
    let Ok(made) = Command::new("openssl").args(request.split(' ')).current_dir(files.path("")).output() else {
        return skip_without("openssl");
    };
    assert!(made.status.success(), "{made:?}");
    let [certificate, key] = ["crt", "key"].map(|name| fs::read_to_string(files.path(name)).unwrap());

    let mut settings = Settings::default();
    settings.api_server_args.push(format!("--client-ca-file={}", files.path("crt").display()));
    let cluster = Cluster::start_with(settings).await;
    let encoded = |text| BASE64_STANDARD.encode(text);
    for user in [
        json!({"client-certificate": "crt", "client-key": "key"}),
        json!({"client-certificate-data": encoded(&certificate), "client-key-data": encoded(&key)}),
        exec_plugin(json!({"clientCertificateData": certificate, "clientKeyData": key})),
    ] {
        let mut config = Kubeconfig::read(cluster.kubeconfig());
        *config.user() = user;
        start(&cluster, files.write("config", config.0)).await;
    }
}

#[tokio::test]
async fn proxy_of_the_kubeconfig_with_its_password() {
    let (cluster, files) = (idle_cluster().await, Files::new());
    let server = cluster.config().cluster_url.authority().unwrap().to_string();
    let (proxy, requests) = connect_proxy(server.parse().unwrap()).await;
    let mut config = Kubeconfig::read(cluster.kubeconfig());
    config.cluster()["proxy-url"] = format!("http://ann:p%40ss@{proxy}").into();
    let operator = start(cluster, files.write("config", config.0)).await;
    assert_says(&requests.lock().unwrap(), &[&format!("CONNECT {server} "), &BASE64_STANDARD.encode("ann:p@ss")]);
    assert!(!operator.logs().contains("p%40ss"));
}

#[tokio::test]
async fn proxy_of_the_environment_is_not_used_for_loopback() {
    let (cluster, dead) = (idle_cluster().await, Port::reserve().unwrap());
    cluster.operator().await.env("HTTPS_PROXY", format!("http://{}", dead.address())).start().await;
}

#[tokio::test]
async fn files_of_the_variable_are_merged_with_the_first_winning_and_a_missing_one_skipped() {
    let (cluster, files) = (idle_cluster().await, Files::new());
    let mut config = Kubeconfig::read(cluster.kubeconfig());
    let user = files.write("user", json!({"users": config.0["users"]}));
    *config.user() = json!({"token": "overridden"});
    let list = std::env::join_paths([files.path("missing"), user, files.write("rest", config.0)]).unwrap();
    start(cluster, list).await;
}

#[tokio::test]
async fn flags_choose_the_file_the_context_and_the_namespace() {
    let (cluster, files) = (idle_cluster().await, Files::new());
    let mut config = Kubeconfig::read(cluster.kubeconfig());
    let mut chosen = config.0["contexts"][0].clone();
    chosen["name"] = "chosen".into();
    chosen["context"]["namespace"] = "of-the-context".into();
    config.0["contexts"] = json!([{"name": "testenv", "context": {"cluster": "gone", "user": "gone"}}, chosen]);
    let flags = [format!("--kubeconfig={}", files.write("config", config.0).display()), "--context=chosen".to_owned()];
    let launch = || Launch::beside(cluster).env("KUBECONFIG", files.write("other", "[")).args(&flags);

    launch().start().await.logged(r#""namespace":"of-the-context""#).await;
    launch().args(["--namespace=of-the-flag"]).start().await.logged(r#""namespace":"of-the-flag""#).await;
}
