//! Writes a project whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

/// The folder's own name, also where it is given as `.`.
pub(super) fn name(dir: &Path) -> String {
    let named = if dir.file_name().is_some() { dir.to_owned() } else { dir.canonicalize().unwrap_or_default() };
    named.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Writes each path and content under `dir`, which must be empty or absent.
pub(super) fn fill(dir: &Path, files: &[(&str, String)]) -> anyhow::Result<()> {
    let mut made = Made(Vec::new());
    made.folder(dir).with_context(|| format!("cannot create the folder {}", dir.display()))?;
    let mut entries = fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))?;
    ensure!(entries.next().is_none(), "{} is not empty; name a new or empty folder", dir.display());
    for (path, content) in files {
        let path = dir.join(path);
        made.file(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
    }
    made.0.clear();
    Ok(())
}

/// What has been created so far. Dropping it removes just that.
struct Made(Vec<PathBuf>);

impl Made {
    fn folder(&mut self, path: &Path) -> io::Result<()> {
        let mut partial = PathBuf::new();
        for component in path.components() {
            partial.push(component);
            if !partial.is_dir() {
                fs::create_dir(&partial)?;
                self.0.push(partial.clone());
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, content: &str) -> io::Result<()> {
        path.parent().map_or(Ok(()), |parent| self.folder(parent))?;
        let mut file = File::create_new(path)?;
        self.0.push(path.to_owned());
        file.write_all(content.as_bytes())
    }
}

impl Drop for Made {
    fn drop(&mut self) {
        for path in self.0.iter().rev() {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failure_half_way_leaves_the_disk_as_it_was() {
        let root = tempfile::tempdir().unwrap();
        // The last needs a folder where the first is a file.
        let files = ["a", "src/b", "a/c"].map(|path| (path, String::from("text")));
        for dir in [root.path().to_owned(), root.path().join("new/nested")] {
            assert!(fill(&dir, &files).unwrap_err().to_string().starts_with("cannot write"));
            assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
        }
    }

    #[test]
    fn folder_with_any_entry_is_refused_however_it_is_reached() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("full/.git")).unwrap();
        for dir in ["full", "full/.", "absent/../full"] {
            let error = fill(&root.path().join(dir), &[("a", String::new())]).unwrap_err();
            assert!(error.to_string().contains("is not empty"), "{error}");
            assert_eq!(["", "full"].map(|dir| fs::read_dir(root.path().join(dir)).unwrap().count()), [1, 1]);
        }
    }
}
