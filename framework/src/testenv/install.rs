//! Installing the control plane in the user's cache folder.
//!
//! An installation is put together in a sandbox and renamed into place, so it is either whole or absent. A file lock
//! lets one process do the work while the others wait for it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::process::Command;

use super::Error;
use super::programs::{Programs, Search, which};
use super::sandbox::Sandbox;

const INSTALLED: &str = "control-plane-1.34";
const STAGING: &str = "installing-";
const CONDAS: [&str; 3] = ["micromamba", "mamba", "conda"];
const PACKAGES: [&str; 3] = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"];

/// The programs in the cache, installed first if need be.
pub(super) fn cached(search: &Search) -> Result<Programs, Error> {
    let Some(cache) = &search.cache else {
        return Err(Error::Install { failures: vec!["neither XDG_CACHE_HOME nor HOME names a folder".to_owned()] });
    };
    let home = cache.join(INSTALLED);
    if let Ok(programs) = programs_in(&home) {
        return Ok(programs);
    }
    let announce = search.announce;
    let _lock = lock(cache, announce).map_err(|error| Error::Install {
        failures: vec![format!("cannot write to {} (XDG_CACHE_HOME moves it): {error}", cache.display())],
    })?;
    if let Ok(programs) = programs_in(&home) {
        return Ok(programs);
    }
    remove_leftovers(cache);

    let mut failures = Vec::new();
    if let Some(conda) = CONDAS.iter().find_map(|name| which(name, &search.path)) {
        announce(&format!("Installing etcd and Kubernetes 1.34 from conda-forge into {}", home.display()));
        match stage(cache, &home, |sandbox, prefix| create_environment(&conda, sandbox, prefix)) {
            Ok(programs) => return Ok(programs),
            Err(failure) => failures.push(failure),
        }
    }
    match &search.archive {
        Some(archive) => {
            announce(&format!("Downloading etcd and Kubernetes 1.34 into {}", home.display()));
            match stage(cache, &home, |sandbox, prefix| archive.unpack(sandbox.folder(), &prefix.join("bin"))) {
                Ok(programs) => return Ok(programs),
                Err(failure) => failures.push(failure),
            }
        }
        None => failures.push("Kubernetes publishes no envtest archive for this platform".to_owned()),
    }
    Err(Error::Install { failures })
}

fn programs_in(prefix: &Path) -> Result<Programs, String> {
    Programs::find(&[prefix.join("bin")]).map_err(|program| format!("the installation holds no {program}"))
}

fn lock(cache: &Path, announce: fn(&str)) -> io::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(cache.join("install.lock"))?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            announce("Waiting for another installation of the control plane to finish");
            file.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error),
    }
    Ok(file)
}

/// Removes what a power cut left half made, and an installation that has lost a program.
fn remove_leftovers(cache: &Path) {
    for entry in fs::read_dir(cache).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(|name| name == INSTALLED || name.starts_with(STAGING)) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

fn stage(
    cache: &Path,
    home: &Path,
    fill: impl FnOnce(&Sandbox, &Path) -> Result<(), String>,
) -> Result<Programs, String> {
    let sandbox = Sandbox::new(cache, STAGING).map_err(|error| error.to_string())?;
    let prefix = sandbox.folder().join("prefix");
    fill(&sandbox, &prefix)?;
    programs_in(&prefix)?;
    fs::rename(&prefix, home).map_err(|error| format!("cannot create {}: {error}", home.display()))?;
    programs_in(home)
}

/// Conda environments cannot be moved in general. These packages can: they are Go programs with no path built in.
fn create_environment(conda: &Path, sandbox: &Sandbox, prefix: &Path) -> Result<(), String> {
    let mut command = Command::new(conda);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    command.arg(prefix).args(PACKAGES);
    sandbox.spawn(command).and_then(|process| process.finish()).map_err(|error| error.to_string())
}
