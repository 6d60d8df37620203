//! What is particular to CubeCL 0.11.

use cubecl_ir::DeviceProperties;
pub(crate) use cubecl_server::dry_run::LaunchMode;

use crate::Target;

pub(crate) const FORMAT: &str = "cubecl-0.11";
pub(crate) const RECORDS_LOCATIONS: bool = false;

/// `features` has all of this version's.
pub(crate) fn add_features(_properties: &mut DeviceProperties, _target: Target) {}

pub(crate) fn only_compiles(mode: LaunchMode) -> bool {
    mode.is_skipped()
}
