//! Patched in for the real `cubecl-llvm`, this makes cubekiln the compiler of CubeCL's own CUDA runtime.
//!
//! ```toml
//! [patch.crates-io]
//! cubecl-llvm = { path = "cubekiln/clients/rust/cubecl-llvm" }
//! ```
//!
//! Its public items are those that `cubecl-cuda` takes from the real crate, under the same names.

mod compiler;
#[path = "../../src/definition.rs"]
mod definition;
mod version;

pub use compiler::*;

pub mod nvptx {
    pub mod ptx_version {
        pub use crate::compiler::PtxVersion;
    }
}

pub mod shared {
    pub mod lowered_features {
        pub use crate::version::{GpuTarget, restrict_features};
    }
}

#[cfg(feature = "amdgpu")]
compile_error!("cubekiln compiles only for CUDA. Turn off CubeCL's `hip` feature (Burn's `rocm`), or drop the patch.");

// No feature tells this crate of `cubecl-cpu`. That one fails to import this item, and rustc then quotes the next line.
#[cfg(false)] // cubekiln compiles only for CUDA. Turn off CubeCL's `cpu` feature, or drop the patch.
pub struct PlironEngine;
