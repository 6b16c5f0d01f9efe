//! Where a project takes the framework from. A bare name would fetch whatever a registry holds under it.

use std::path::Path;
use std::process::Command;
use std::{env, fmt, fs};

use anyhow::{Context, bail, ensure};
use percent_encoding::percent_decode_str;

#[derive(Debug, PartialEq)]
pub(super) enum Source {
    /// The framework's own folder, as an absolute path.
    Folder(String),
    Git {
        url: String,
        commit: Option<String>,
    },
}

impl Source {
    /// The value of `--framework`.
    pub(super) fn parse(text: &str) -> anyhow::Result<Self> {
        let is_scp_like = text.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
        let source = match text.contains("://") {
            true => Self::git(text),
            false if is_scp_like => bail!("--framework: Cargo needs USER@HOST:PATH written as ssh://USER@HOST/PATH"),
            false => Self::folder(Path::new(text)),
        };
        source.context("--framework")
    }

    pub(super) fn of_this_program() -> anyhow::Result<Self> {
        Self::built_in(Path::new(env!("CARGO_MANIFEST_DIR")), &installs_beside_this_program().unwrap_or_default())
    }

    fn built_in(dir: &Path, installs: &str) -> anyhow::Result<Self> {
        // After `cargo install --git`, `dir` is a cache that Cargo may clear. The list then has `URL?REF#COMMIT`.
        let from_git = installs.lines().find_map(|line| {
            let source = line.strip_prefix(concat!(env!("CARGO_PKG_NAME"), " v", env!("CARGO_PKG_VERSION"), " ("))?;
            let (url, commit) = source.strip_suffix("):")?.rsplit_once('#')?;
            Self::git(&format!("{}#{commit}", url.split('?').next()?)).ok()
        });
        // A package holds one crate, and the framework's is unpacked beside ours.
        let beside = dir.with_file_name(concat!("trimtab-", env!("CARGO_PKG_VERSION")));
        let is_package = dir.ends_with(concat!(env!("CARGO_PKG_NAME"), '-', env!("CARGO_PKG_VERSION")));
        let found = from_git.or_else(|| Self::folder(dir).ok());
        found.or_else(|| Self::folder(&beside).ok().filter(|_| is_package)).with_context(|| {
            format!(
                "this program was built in {}, and the framework's source is no longer there; name it with \
                 --framework PATH_OR_GIT_URL",
                dir.display()
            )
        })
    }

    fn folder(path: &Path) -> anyhow::Result<Self> {
        let path = path.canonicalize().with_context(|| format!("cannot open {path:?}"))?;
        let Some(folder) = [path.join("framework"), path.clone()].into_iter().find(|dir| is_framework(dir)) else {
            bail!("{path:?} is neither Trimtab's repository nor its framework folder");
        };
        let text = folder.to_str().filter(|text| !text.contains(char::is_control));
        Ok(Self::Folder(text.with_context(|| format!("{path:?} must be UTF-8 without control characters"))?.into()))
    }

    /// No error repeats the URL, which may hold a password.
    fn git(text: &str) -> anyhow::Result<Self> {
        ensure!(!text.contains(|c: char| c.is_whitespace() || c.is_control()), "a URL has no spaces; write %20");
        let (url, commit) = text.split_once('#').map_or((text, None), |(url, commit)| (url, Some(commit)));
        ensure!(!url.contains('?') && commit != Some(""), "write URL or URL#COMMIT");
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let authority = rest.split('/').next().unwrap_or_default();
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        // Over HTTP, a token often stands in the place of the user.
        let is_secret = user.contains(':') || (scheme.starts_with("http") && !user.is_empty());
        ensure!(!is_secret, "the URL's password or token would be written into Cargo.toml; use a credential helper");
        match scheme {
            "https" | "http" | "ssh" | "git" => ensure!(!host.is_empty(), "the URL has no host"),
            "file" => ensure!(local(url).is_some_and(|path| Path::new(&path).is_dir()), "the URL names no folder"),
            _ => bail!("a git URL begins with https://, http://, ssh://, git:// or file://"),
        }
        Ok(Self::Git { url: url.into(), commit: commit.map(String::from) })
    }

    /// The keys of the dependency in Cargo.toml.
    pub(super) fn dependency(&self) -> String {
        // Without control characters, a JSON string is also a TOML string.
        let quoted = |text: &str| serde_json::Value::from(text);
        match self {
            Self::Folder(path) => format!("path = {}", quoted(path)),
            Self::Git { url, commit: None } => format!("git = {}", quoted(url)),
            Self::Git { url, commit: Some(commit) } => format!("git = {}, rev = {}", quoted(url), quoted(commit)),
        }
    }

    /// The folder of this machine that an image's build must be given, if any.
    pub(super) fn build_context(&self) -> Option<String> {
        match self {
            Self::Folder(path) => {
                // In the repository, the framework inherits from the workspace's manifest.
                let repository = path.strip_suffix("/framework");
                Some(repository.filter(|root| Path::new(root).join("Cargo.toml").exists()).unwrap_or(path).into())
            }
            Self::Git { url, .. } => local(url),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(place) | Self::Git { url: place, commit: None } => f.write_str(place),
            Self::Git { url, commit: Some(commit) } => write!(f, "{url} at {commit}"),
        }
    }
}

/// What `cargo install --list` prints for the root into which this program was installed.
fn installs_beside_this_program() -> Option<String> {
    let program = env::current_exe().and_then(fs::canonicalize).ok()?;
    // Cargo would make an install root of any other folder that it was asked about, such as /usr/local.
    let root = program.ancestors().nth(2).filter(|root| root.join(".crates.toml").exists())?;
    let listed = Command::new("cargo").args(["install", "--list", "--root"]).arg(root).output().ok()?;
    String::from_utf8(listed.stdout).ok()
}

/// The package's name is the first in a manifest of ours. The operator's has a binary named `trimtab` further down.
fn is_framework(dir: &Path) -> bool {
    let manifest = fs::read_to_string(dir.join("Cargo.toml")).unwrap_or_default();
    manifest.lines().find(|line| line.starts_with("name = ")) == Some("name = \"trimtab\"")
}

/// The path in a `file` URL.
fn local(url: &str) -> Option<String> {
    let rest = url.strip_prefix("file://")?;
    let path = percent_decode_str(rest.strip_prefix("localhost").unwrap_or(rest)).decode_utf8().ok()?;
    (path.starts_with('/') && !path.contains(char::is_control)).then(|| path.into_owned())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// A folder with a package of each name at each path, and its real path.
    fn tree(packages: &[(&str, &str)]) -> (TempDir, String) {
        let root = TempDir::new().unwrap();
        for (path, name) in packages {
            fs::create_dir_all(root.path().join(path)).unwrap();
            let manifest = format!("[package]\nname = \"{name}\"\n[[bin]]\nname = \"trimtab\"\n");
            fs::write(root.path().join(path).join("Cargo.toml"), manifest).unwrap();
        }
        let path = root.path().canonicalize().unwrap().to_str().unwrap().to_owned();
        (root, path)
    }

    #[test]
    fn path_may_name_the_repository_or_the_framework() {
        let (_keep, root) = tree(&[("", "trimtab-operator"), ("framework", "trimtab"), ("other", "other")]);
        for path in ["", "/framework", "/other/../framework/"] {
            let source = Source::parse(&format!("{root}{path}")).unwrap();
            assert_eq!(source, Source::Folder(format!("{root}/framework")));
            assert_eq!(source.build_context().as_ref(), Some(&root));
        }
        assert!(format!("{:#}", Source::parse(&format!("{root}/other")).unwrap_err()).contains("is neither"));
    }

    #[test]
    fn only_a_file_url_needs_a_build_context() {
        let (_keep, root) = tree(&[("a b", "trimtab-operator")]);
        assert_eq!(Source::parse(&format!("file://{root}/a%20b")).unwrap().build_context(), Some(root + "/a b"));
        let remote = Source::parse("ssh://git@example.com:22/trimtab#v1").unwrap();
        assert_eq!(remote.dependency(), r#"git = "ssh://git@example.com:22/trimtab", rev = "v1""#);
        assert_eq!(remote.build_context(), None);
    }

    #[test]
    fn source_that_cargo_cannot_use_or_that_holds_a_password_is_refused() {
        for (text, rule) in [
            ("", "cannot open"),
            ("trimtab", "cannot open"),
            ("git@example.com:trimtab", "ssh://"),
            ("ftp://example.com/trimtab", "begins with"),
            ("https:///trimtab", "no host"),
            ("https://example.com/a\nb", "no spaces"),
            ("https://example.com/trimtab?branch=main", "URL#COMMIT"),
            ("https://me:hunter2@example.com/trimtab", "password"),
            ("https://hunter2@example.com/trimtab", "token"),
            ("file:///nonexistent", "no folder"),
        ] {
            let error = format!("{:#}", Source::parse(text).unwrap_err());
            assert!(error.contains(rule) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn install_from_git_gives_its_url_and_commit_and_not_the_cache() {
        let (_keep, root) = tree(&[("0a1b2c3/framework", "trimtab")]);
        let cache = Path::new(&root).join("0a1b2c3");
        let built = |source: &str| {
            let installs = format!("other v1.0.0:\n    other\ntrimtab-operator v{VERSION} ({source}):\n    trimtab\n");
            Source::built_in(&cache, &installs).unwrap().to_string()
        };
        assert_eq!(built("https://example.com/t?branch=b#0a1b2c3d4"), "https://example.com/t at 0a1b2c3d4");
        for unusable in ["/a/folder#1", "file:///nonexistent#0a1b2c3d4"] {
            assert_eq!(built(unusable), format!("{root}/0a1b2c3/framework"));
        }
    }

    #[test]
    fn package_finds_the_framework_beside_it_and_a_source_that_is_gone_asks_for_the_flag() {
        let (operator, framework) = (format!("trimtab-operator-{VERSION}"), format!("trimtab-{VERSION}"));
        let (_keep, root) = tree(&[(&operator, "trimtab-operator"), (&framework, "trimtab")]);
        let built = |dir: &str| Source::built_in(&Path::new(&root).join(dir), "");
        assert_eq!(built(&operator).unwrap().build_context(), Some(format!("{root}/{framework}")));
        assert!(built("checkout").unwrap_err().to_string().contains("--framework"));
        fs::remove_dir_all(format!("{root}/{framework}")).unwrap();
        assert!(built(&operator).unwrap_err().to_string().contains("--framework"));
    }
}
