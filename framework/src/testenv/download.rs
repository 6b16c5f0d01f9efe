//! The Kubernetes project's envtest archive: etcd, kube-apiserver and kubectl.

use std::env::consts::{ARCH, OS};
use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use flate2::bufread::GzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ring::digest;

use super::programs::{API_SERVER, ETCD, KUBECTL};

const RELEASE: &str = "envtest-v1.34.1";
const DOWNLOADS: &str = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
const CHECKSUMS: &str = include_str!("envtest.sha512");
/// Several times an archive's size, so that a response without end cannot fill the disk.
const SIZE_LIMIT: u64 = 512 << 20;
const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));

pub(super) struct Archive {
    pub(super) url: String,
    pub(super) sha512: String,
    pub(super) proxy: Option<ureq::Proxy>,
}

impl Archive {
    pub(super) fn for_this_machine() -> Option<Self> {
        Self::for_platform(OS, ARCH)
    }

    pub(super) fn for_platform(os: &str, arch: &str) -> Option<Self> {
        let os = if os == "macos" { "darwin" } else { os };
        let arch = match arch {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let file = format!("{RELEASE}-{os}-{arch}.tar.gz");
        let sha512 = CHECKSUMS.lines().find_map(|line| line.strip_suffix(&file))?.trim().to_owned();
        Some(Self { url: format!("{DOWNLOADS}/{RELEASE}/{file}"), sha512, proxy: ureq::Proxy::try_from_env() })
    }

    /// Downloads into `scratch`, and only if the checksum matches puts the programs in `bin`.
    pub(super) fn unpack(&self, scratch: &Path, bin: &Path) -> Result<(), String> {
        let url = &self.url;
        let file = scratch.join("envtest.tar.gz");
        let sha512 = self.download(&file).map_err(|error| format!("cannot download {url}: {error}"))?;
        if sha512 != self.sha512 {
            return Err(format!("{url} is damaged or altered: its SHA-512 is {sha512}, not {}", self.sha512));
        }
        extract(&file, bin).map_err(|error| format!("cannot unpack {url}: {error}"))
    }

    /// Returns the SHA-512 of what was written.
    fn download(&self, to: &Path) -> Result<String, Box<dyn Error>> {
        let config = ureq::Agent::config_builder().proxy(self.proxy.clone()).tls_config(super::admin::tls().build());
        let config = config.timeout_resolve(PATIENCE).timeout_connect(PATIENCE).timeout_per_read(PATIENCE);
        let body = config.build().new_agent().get(&self.url).call()?.into_body();

        let style = ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes}, {eta} left")?;
        let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        let mut body = bar.wrap_read(body.into_with_config().limit(SIZE_LIMIT).reader());

        let mut file = File::create(to)?;
        let mut digest = digest::Context::new(&digest::SHA512);
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = body.read(&mut buffer)?;
            if length == 0 {
                return Ok(hex::encode(digest.finish()));
            }
            digest.update(&buffer[..length]);
            file.write_all(&buffer[..length])?;
        }
    }
}

/// Takes the three programs by name, so no path in the archive decides where anything is written.
fn extract(archive: &Path, bin: &Path) -> io::Result<()> {
    fs::create_dir_all(bin)?;
    let mut archive = tar::Archive::new(GzDecoder::new(BufReader::new(File::open(archive)?)));
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        if let Some(name) = [ETCD, API_SERVER, KUBECTL].into_iter().find(|name| path.ends_with(name)) {
            let mut program = File::options().write(true).create_new(true).mode(0o755).open(bin.join(name))?;
            io::copy(&mut entry, &mut program)?;
            program.sync_all()?;
        }
    }
    Ok(())
}
