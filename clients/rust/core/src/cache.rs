//! Compiled kernels in the user's cache folder. Unlike CubeCL's own cache, it outlives a rebuild of the program.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use ring::digest::{SHA256, digest};
use serde_json::{Map, Value, json};

use crate::{Code, KernelCache, Target, bundle::Bundle, export::write_whole, kernel::hex};

pub(crate) struct Cache {
    folder: PathBuf,
    options: Map<String, Value>,
}

impl Cache {
    /// None if it is turned off, or if the user has no home folder.
    pub fn new(place: &KernelCache, options: &Map<String, Value>) -> Option<Self> {
        let folder = match place {
            KernelCache::Off => return None,
            KernelCache::In(folder) => folder.clone(),
            KernelCache::Usual => etcetera::choose_base_strategy().ok()?.cache_dir().join("cubekiln-kernels"),
        };
        Some(Self { folder, options: options.clone() })
    }

    /// A damaged entry is a miss, and the next `put` replaces it.
    pub fn get(&self, identity: &str, target: Target) -> Option<Code> {
        let entry = Bundle::open(&self.folder.join(self.file(identity, target))).ok()?;
        entry.find(identity, target, &self.options).ok()
    }

    pub fn put(&self, identity: &str, target: Target, code: &Code) -> Result<(), String> {
        write_whole(&self.folder, &self.file(identity, target), &Bundle::of_one(identity, target, &self.options, code))
            .map_err(|error| format!("Kernels cannot be cached in {}: {error}.", self.folder.display()))
    }

    /// This crate's version counts, so that an upgrade brings the newer compiler's code.
    fn file(&self, identity: &str, target: Target) -> String {
        let request = json!([env!("CARGO_PKG_VERSION"), identity, target.to_string(), self.options]);
        hex(digest(&SHA256, request.to_string().as_bytes()).as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_serves_only_its_own_options() {
        let folder = tempfile::tempdir().unwrap();
        let place = KernelCache::In(folder.path().join("new"));
        let cache = |options| Cache::new(&place, &serde_json::from_str(options).unwrap()).unwrap();
        let code = Code { bytes: b"fast".into(), shared_bytes: 0, bindings: Vec::new() };
        cache(r#"{"fast_math": true}"#).put("abc", Target::default(), &code).unwrap();
        assert_eq!(cache(r#"{"fast_math": true}"#).get("abc", Target::default()), Some(code));
        assert_eq!(cache("{}").get("abc", Target::default()), None);
    }
}
