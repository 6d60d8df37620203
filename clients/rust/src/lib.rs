//! A CubeCL 0.11 runtime whose launches go to a cubekiln service, which runs them on its simulator or on a GPU.
//!
//! Use [`CubekilnRuntime`] where you would use `CudaRuntime`. It takes its [`Settings`] from the environment;
//! [`client`] takes them from you. Buffers live in this process, and travel with each launch.

mod autotune;
mod definition;
mod errors;
mod exit;
mod features;
mod launch;
mod launcher;
mod memory;
mod profiler;
mod runtime;
mod server;
mod unreported;
mod version;

pub use cubecl_server::{device::CudaDevice, runtime::Runtime};
pub use cubekiln_core::{KernelCache, RunOn, Settings, SettingsError, Target};
pub use runtime::{CubekilnRuntime, client};
pub use server::CubekilnServer;
