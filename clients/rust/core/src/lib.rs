//! What cubekiln's CubeCL runtimes and back ends share. Nothing here depends on CubeCL.
//!
//! A program needs this crate only for [`embed_bundle`].

pub mod answers;
mod binary;
mod bundle;
mod cache;
mod connection;
pub mod export;
pub mod kernel;
pub mod launch;
pub mod log;
mod private;
mod project;
pub mod ranges;
pub mod report;
pub mod service;
mod settings;
mod snippet;
pub mod supplier;
mod target;
mod target_table;
pub mod third_party;
pub mod trials;

pub use bundle::{Code, CodeKind, embed_bundle};
pub use settings::{KernelCache, RunOn, Settings, SettingsError};
pub use target::Target;
pub use target_table::first_sm;
