//! The runtime of `clients/rust`, built against CubeCL 0.12. Only `version` and `warpgroups` are its own.

#[path = "../../src/autotune.rs"]
mod autotune;
#[path = "../../src/definition.rs"]
mod definition;
#[path = "../../src/errors.rs"]
mod errors;
#[path = "../../src/exit.rs"]
mod exit;
#[path = "../../src/features.rs"]
mod features;
#[path = "../../src/launch.rs"]
mod launch;
#[path = "../../src/launcher.rs"]
mod launcher;
#[path = "../../src/memory.rs"]
mod memory;
#[path = "../../src/profiler.rs"]
mod profiler;
#[path = "../../src/runtime.rs"]
mod runtime;
#[path = "../../src/server.rs"]
mod server;
#[path = "../../src/unreported.rs"]
mod unreported;
mod version;
mod warpgroups;

pub use cubecl_server::{device::CudaDevice, runtime::Runtime};
pub use cubekiln_core::{KernelCache, RunOn, Settings, SettingsError, Target};
pub use runtime::{CubekilnRuntime, client};
pub use server::CubekilnServer;
