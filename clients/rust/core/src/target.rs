//! The architectures that the service compiles for.

use std::{fmt, str::FromStr};

/// An NVIDIA architecture, parsed from a name such as `sm_90`, which is the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The compute capability, such as 90.
    pub sm: u32,
    /// The most shared memory that one cube can opt in to.
    pub shared_kib: usize,
    /// Those of a typical chip. Kernels size their grids by this.
    pub multiprocessors: u32,
}

const HOPPER: Target = target(90, 227, 132);
const TARGETS: [Target; 12] = [
    target(75, 64, 40),
    target(80, 163, 108),
    target(86, 99, 82),
    target(87, 163, 16),
    target(88, 99, 12),
    target(89, 99, 128),
    HOPPER,
    target(100, 227, 148),
    target(103, 227, 148),
    target(110, 227, 20),
    target(120, 99, 170),
    target(121, 99, 48),
];

const fn target(sm: u32, shared_kib: usize, multiprocessors: u32) -> Target {
    Target { sm, shared_kib, multiprocessors }
}

impl Default for Target {
    fn default() -> Self {
        HOPPER
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.sm)
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        TARGETS
            .into_iter()
            .find(|target| target.to_string() == name)
            .ok_or_else(|| format!("one of {}", TARGETS.map(|target| target.to_string()).join(", ")))
    }
}
