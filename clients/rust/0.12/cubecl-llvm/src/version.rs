//! What is particular to CubeCL 0.12.

use cubecl_ir::{DeviceProperties, ElemType, FloatKind, features::Tma, nvidia::SmArch};
use cubekiln_core::CodeKind;

use crate::warpgroups;

pub(crate) const FORMAT: &str = "cubecl-0.12";
pub(crate) const RECORDS_LOCATIONS: bool = true;
/// The runtime hands our bytes to the driver's linker as PTX, so a cubin cannot get through.
pub(crate) const CODE_KIND: CodeKind = CodeKind::Ptx;

pub enum GpuTarget {
    Nvptx { arch: SmArch },
}

/// Leaves what the `cubekiln` runtime advertises for the same target, so that both get the same kernels.
pub fn restrict_features(properties: &mut DeviceProperties, GpuTarget::Nvptx { arch }: GpuTarget) {
    let features = &mut properties.features;
    features.tma.remove(Tma::Im2colWide);
    features.matmul.wgmma.extend(warpgroups::products(arch.version()));
    // Four `ue8m0` scales need PTX 9.1.
    let ue8m0 = ElemType::Float(FloatKind::UE8M0);
    features.matmul.scaled_mma.retain(|product| (product.scales_type, product.scales_factor) != (ue8m0, 4));
}
