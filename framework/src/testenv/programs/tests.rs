//! Finding and installing, with stand-ins for the programs and a loopback server for the download.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use flate2::write::GzEncoder;
use ring::digest::{SHA512, digest};
use tempfile::TempDir;

use super::Search;
use crate::testenv::download::Archive;

const WORKING_CONDA: &str = r#"
echo "$@" >> "$0.calls"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin" && cd "$2/bin" && touch etcd kube-apiserver kube-controller-manager kubectl && chmod +x ./*
"#;
const BROKEN_CONDA: &str = "echo 'nothing provides kubernetes-server' >&2; exit 1";

/// A machine with nothing installed, an empty cache, and nowhere to download from.
struct Machine {
    root: TempDir,
    search: Search,
}

impl Machine {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let (path, cache) = (vec![root.path().join("first"), root.path().join("second")], root.path().join("a cache"));
        Self { search: Search { assets: None, path, cache: Some(cache), archive: None, announce: |_| () }, root }
    }

    fn at(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    fn put(&self, programs: &[&str]) {
        for program in programs.iter().map(|program| self.at(program)) {
            fs::create_dir_all(program.parent().unwrap()).unwrap();
            fs::write(&program, "").unwrap();
            fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    /// A child writes the script: a file that this process has open while another test forks cannot be run.
    fn put_script(&self, program: &str, script: &str) {
        let write = r#"mkdir -p "${1%/*}" && printf '#!/bin/sh\n%s\n' "$2" > "$1" && chmod +x "$1""#;
        let mut shell = std::process::Command::new("/bin/sh");
        assert!(shell.args(["-c", write, "sh"]).arg(self.at(program)).arg(script).status().unwrap().success());
    }

    /// Offers `body` for download, expecting the checksum of `genuine`. Returns a count of the requests.
    fn serve(&mut self, status: &'static str, body: Vec<u8>, genuine: &[u8]) -> Arc<AtomicUsize> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/envtest.tar.gz", listener.local_addr().unwrap());
        self.search.archive = Some(Archive { url, sha512: hex::encode(digest(&SHA512, genuine)), proxy: None });
        let (requests, length) = (Arc::new(AtomicUsize::new(0)), genuine.len());
        let counter = Arc::clone(&requests);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                counter.fetch_add(1, Ordering::SeqCst);
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let head = format!("HTTP/1.1 {status}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n");
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        requests
    }

    fn failure(&self) -> String {
        let error = self.search.find_or_install().unwrap_err().to_string();
        assert_eq!(names(&self.at("a cache")), ["install.lock"], "a failed installation left something");
        assert!(error.contains("KUBEBUILDER_ASSETS"), "{error}");
        error
    }
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn archive(files: &[&str]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for file in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.len() as u64);
        tar.append_data(&mut header, format!("controller-tools/envtest/{file}"), file.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

fn release() -> Vec<u8> {
    archive(&["etcd", "kube-apiserver", "kubectl", "README"])
}

#[test]
fn assets_come_before_path_and_path_before_the_cache() {
    let mut machine = Machine::new();
    machine.put(&["a cache/control-plane-1.34/bin/etcd", "a cache/control-plane-1.34/bin/kube-apiserver"]);
    assert!(machine.search.find_or_install().unwrap().etcd.starts_with(machine.at("a cache")));
    machine.put(&["first/etcd", "second/kube-apiserver"]);
    assert_eq!(machine.search.find_or_install().unwrap().etcd, machine.at("first/etcd"));
    machine.put(&["assets/etcd", "assets/kube-apiserver"]);
    machine.search.assets = Some(machine.at("assets"));
    assert_eq!(machine.search.find_or_install().unwrap().etcd, machine.at("assets/etcd"));
}

#[test]
fn assets_without_a_program_are_an_error_that_names_it() {
    let mut machine = Machine::new();
    machine.put(&["assets/etcd", "first/etcd", "first/kube-apiserver"]);
    fs::write(machine.at("assets/kube-apiserver"), "not executable").unwrap();
    machine.search.assets = Some(machine.at("assets"));
    let error = machine.search.find_or_install().unwrap_err().to_string();
    assert!(error.contains("KUBEBUILDER_ASSETS") && error.contains("no executable kube-apiserver"), "{error}");
}

#[test]
fn kubectl_beside_the_server_is_preferred_and_any_other_will_do() {
    let mut machine = Machine::new();
    machine.put(&["first/kubectl", "second/etcd", "second/kube-apiserver", "second/kubectl"]);
    assert_eq!(machine.search.find_or_install().unwrap().kubectl, Some(machine.at("second/kubectl")));

    machine.put(&["assets/etcd"]);
    symlink(machine.at("second/kube-apiserver"), machine.at("assets/kube-apiserver")).unwrap();
    machine.search.assets = Some(machine.at("assets"));
    let programs = machine.search.find_or_install().unwrap();
    assert_eq!((programs.kubectl, programs.controller_manager), (Some(machine.at("first/kubectl")), None));
}

#[test]
fn conda_installs_once_when_path_holds_only_some_programs() {
    let mut machine = Machine::new();
    machine.put(&["first/kubectl", "first/etcd"]);
    machine.put_script("second/mamba", WORKING_CONDA);
    let downloads = machine.serve("200 OK", release(), &release());
    for _ in 0..2 {
        let programs = machine.search.find_or_install().unwrap();
        let all = [programs.etcd, programs.api_server, programs.controller_manager.unwrap(), programs.kubectl.unwrap()];
        assert!(all.iter().all(|program| program.starts_with(machine.at("a cache/control-plane-1.34/bin"))));
    }
    let calls = fs::read_to_string(machine.at("second/mamba.calls")).unwrap();
    assert_eq!(calls.lines().count(), 1);
    assert!(calls.contains("--override-channels --channel conda-forge") && calls.contains("kubernetes-server=1.34"));
    assert_eq!(downloads.load(Ordering::SeqCst), 0);
}

#[test]
fn parallel_starts_download_once_and_keep_only_the_programs() {
    let mut machine = Machine::new();
    let downloads = machine.serve("200 OK", release(), &release());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(fs::read(machine.search.find_or_install().unwrap().etcd).unwrap(), b"etcd"));
        }
    });
    assert_eq!(downloads.load(Ordering::SeqCst), 1);
    assert_eq!(names(&machine.at("a cache")), ["control-plane-1.34", "install.lock"]);
    assert_eq!(names(&machine.at("a cache/control-plane-1.34/bin")), ["etcd", "kube-apiserver", "kubectl"]);
}

#[test]
fn half_made_and_damaged_installations_are_replaced() {
    let mut machine = Machine::new();
    machine.put(&["a cache/installing-1/prefix/bin/etcd", "a cache/control-plane-1.34/bin/etcd"]);
    machine.serve("200 OK", release(), &release());
    assert_eq!(fs::read(machine.search.find_or_install().unwrap().etcd).unwrap(), b"etcd");
    assert_eq!(names(&machine.at("a cache")), ["control-plane-1.34", "install.lock"]);
}

#[test]
fn failed_conda_leads_to_the_download_and_both_failures_are_told() {
    let mut machine = Machine::new();
    machine.put_script("first/conda", BROKEN_CONDA);
    machine.serve("404 Not Found", release(), &release());
    let error = machine.failure();
    assert!(error.contains("nothing provides kubernetes-server") && error.contains("404"), "{error}");

    machine.serve("200 OK", release(), &release());
    assert_eq!(machine.search.find_or_install().unwrap().controller_manager, None);
}

#[test]
fn altered_cut_off_or_incomplete_archive_installs_nothing() {
    let mut altered = release();
    altered[40] ^= 1;
    let incomplete = archive(&["etcd"]);
    for (body, genuine, cause) in [
        (altered, release(), "SHA-512"),
        (release()[..50].to_vec(), release(), "cannot download"),
        (incomplete.clone(), incomplete, "holds no kube-apiserver"),
    ] {
        let mut machine = Machine::new();
        machine.serve("200 OK", body, &genuine);
        let error = machine.failure();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn failed_tls_handshake_is_an_error() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/envtest.tar.gz", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.accept().unwrap().0.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n"));
    let mut machine = Machine::new();
    machine.search.archive = Some(Archive { url, sha512: String::new(), proxy: None });
    assert!(machine.failure().contains("cannot download https://127.0.0.1"));
}

#[test]
fn every_published_platform_has_a_checksum() {
    for (os, arch) in [("linux", "x86_64"), ("linux", "aarch64"), ("macos", "x86_64"), ("macos", "aarch64")] {
        assert_eq!(Archive::for_platform(os, arch).unwrap().sha512.len(), 128);
    }
    let url = Archive::for_platform("macos", "aarch64").unwrap().url;
    assert!(url.ends_with("/envtest-v1.34.1/envtest-v1.34.1-darwin-arm64.tar.gz"), "{url}");
    assert!(Archive::for_platform("freebsd", "x86_64").is_none());
}
