//! The warnings of kernels that the user cannot mend. They are counted, for one line as the process ends.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::{LazyLock, Mutex, PoisonError},
};

use crate::project::Project;

static CRATES: LazyLock<HashSet<String>> = LazyLock::new(|| Project::current().third_party_crates());
/// The kernels that had warnings, by their crates.
static WARNED: Mutex<BTreeMap<&str, BTreeSet<String>>> = Mutex::new(BTreeMap::new());

/// A crate that comes from a registry or from git.
#[derive(Clone, Copy)]
pub struct ThirdParty(&'static str);

impl ThirdParty {
    /// `type_name` is a kernel's, such as `cubek_matmul::launch::MatmulEntry<f16>`.
    pub fn owning(type_name: &str) -> Option<Self> {
        let (name, _) = type_name.split_once("::")?;
        CRATES.get(name).map(|name| Self(name))
    }

    pub fn count_warnings_of(self, kernel: &str) {
        WARNED.lock().unwrap_or_else(PoisonError::into_inner).entry(self.0).or_default().insert(kernel.into());
    }
}

pub fn summary() -> Option<String> {
    let warned = WARNED.lock().unwrap_or_else(PoisonError::into_inner);
    let counts: Vec<_> = warned.iter().map(|(name, kernels)| format!("{} in `{name}`", kernels.len())).collect();
    let remedy = "CUBEKILN_VERBOSE=1 shows them.";
    (!counts.is_empty()).then(|| format!("Kernels of other crates had warnings: {}. {remedy}", counts.join(", ")))
}
