//! The user's project: which crates are its own, and which Rust a report may quote.

use std::{
    collections::HashSet,
    env, fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};

const LOCK_FILE: &str = "Cargo.lock";
const MAX_SOURCE_BYTES: u64 = 16 << 20;

pub(crate) struct Project {
    /// Each folder with a lock file, from the workspace's root out through any workspaces that hold it.
    roots: Vec<PathBuf>,
}

impl Project {
    /// Cargo runs a test in its package's folder.
    pub fn current() -> Self {
        Self::around(&env::current_dir().unwrap_or_default())
    }

    pub fn around(folder: &Path) -> Self {
        let folder = folder.canonicalize().ok();
        let ancestors = folder.iter().flat_map(|folder| folder.ancestors());
        Self { roots: ancestors.filter(|folder| folder.join(LOCK_FILE).is_file()).map(Path::to_owned).collect() }
    }

    /// Those from a registry or from git, as Rust spells their names. A dependency by path is the user's to mend.
    pub fn third_party_crates(&self) -> HashSet<String> {
        let locked: Option<Vec<Package>> = self.roots.first().and_then(|root| packages_in(&root.join(LOCK_FILE)));
        let names = |has_source: bool| -> HashSet<_> {
            let packages = locked.iter().flatten().filter(|package| package.source.is_some() == has_source);
            packages.map(|package| package.name.replace('-', "_")).collect()
        };
        &names(true) - &names(false)
    }

    /// The text of a `.rs` file in the project or in one of its dependencies. A link counts as what it leads to.
    ///
    /// A kernel can name any file, and a report may end up in a public log.
    pub fn read(&self, file: &str) -> Option<String> {
        // Cargo names a file from the workspace's root.
        let root = self.roots.first()?;
        let real = root.join(file).canonicalize().ok()?;
        let metadata = fs::metadata(&real).ok()?;
        let is_rust = metadata.is_file() && real.extension()? == "rs" && metadata.len() <= MAX_SOURCE_BYTES;
        let is_own = self.roots.iter().any(|root| real.starts_with(root));
        let is_dependency = || package_of(&real).is_some_and(|package| is_locked(&package, root));
        if is_rust && (is_own || is_dependency()) { fs::read_to_string(&real).ok() } else { None }
    }
}

/// A manifest has one package, and a lock file has a list of them.
#[derive(Deserialize)]
struct CargoFile<P> {
    package: P,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    /// In a lock file, for all but the workspace's members and dependencies by path.
    source: Option<String>,
}

/// By the nearest `Cargo.toml`, whether that is in a registry's folder, a git checkout or a path of the user's.
fn package_of(file: &Path) -> Option<Package> {
    let manifest = file.ancestors().map(|folder| folder.join("Cargo.toml")).find(|manifest| manifest.is_file())?;
    packages_in(&manifest)
}

fn is_locked(package: &Package, root: &Path) -> bool {
    let locked: Vec<Package> = packages_in(&root.join(LOCK_FILE)).unwrap_or_default();
    locked.iter().any(|each| each.name == package.name)
}

fn packages_in<P: DeserializeOwned>(file: &Path) -> Option<P> {
    let CargoFile { package } = toml::from_str(&fs::read_to_string(file).ok()?).ok()?;
    Some(package)
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_the_rust_of_the_project_and_of_its_dependencies_is_read() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |name: &str| scratch.path().join(name);
        for (name, text) in [
            ("app/Cargo.lock", "[[package]]\nname = \"tiles\"\n"),
            ("app/member/src/lib.rs", "own"),
            ("app/.env", "secret"),
            ("tiles/Cargo.toml", "[lib]\nname = \"other\"\n\n[package]\nname='tiles' # Ours.\n"),
            ("tiles/src/lib.rs", "dependency"),
            ("other/Cargo.toml", "[package]\nname = \"other\"\n\n[lib]\nname = \"tiles\"\n"),
            ("other/src/lib.rs", "secret"),
            ("loose.rs", "secret"),
        ] {
            fs::create_dir_all(at(name).parent().unwrap()).unwrap();
            fs::write(at(name), text).unwrap();
        }
        symlink(at("app/.env"), at("app/link.rs")).unwrap();
        symlink(at("loose.rs"), at("tiles/src/link.rs")).unwrap();
        symlink(at("other"), at("app/linked")).unwrap();
        symlink(at("app/member/src/lib.rs"), at("app/alias.rs")).unwrap();
        let absolute = |name| at(name).display().to_string();

        let project = Project::around(&at("app/member"));
        assert_eq!(project.read("member/src/lib.rs").unwrap(), "own");
        assert_eq!(project.read("alias.rs").unwrap(), "own");
        assert_eq!(project.read(&absolute("tiles/src/lib.rs")).unwrap(), "dependency");
        let links = ["link.rs", "link.rs/.", "../tiles/src/link.rs", "linked/src/lib.rs"];
        for name in links.into_iter().chain([".env", "../loose.rs", &absolute("other/src/lib.rs")]) {
            assert_eq!(project.read(name), None, "{name}");
        }
        assert_eq!(Project::around(scratch.path()).read("loose.rs"), None);
    }
}
