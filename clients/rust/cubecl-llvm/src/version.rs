//! What is particular to CubeCL 0.11.

use cubecl_ir::{DeviceProperties, ElemType, FloatKind, features::Tma};
use cubekiln_core::CodeKind;

pub(crate) const FORMAT: &str = "cubecl-0.11";
pub(crate) const RECORDS_LOCATIONS: bool = false;
/// The runtime hands our bytes straight to `cuModuleLoadData`, which takes a cubin as well as PTX.
pub(crate) const CODE_KIND: CodeKind = CodeKind::Cubin;

pub enum GpuTarget {
    Nvptx,
}

/// Leaves what the `cubekiln` runtime advertises for the same target, so that both get the same kernels.
pub fn restrict_features(properties: &mut DeviceProperties, _target: GpuTarget) {
    properties.features.tma.remove(Tma::Im2colWide);
    // CubeCL offers products of 4- and 6-bit floats from sm_89, but only the chips with scaled products have them.
    let matmul = &mut properties.features.matmul;
    if matmul.scaled_mma.is_empty() {
        let narrow = [FloatKind::E2M1, FloatKind::E2M3, FloatKind::E3M2].map(ElemType::Float);
        matmul.mma.retain(|product| !narrow.contains(&product.a_type) && !narrow.contains(&product.b_type));
    }
    if !matmul.cmma.is_empty() {
        // CubeCL has no count for the newer chips.
        properties.hardware.num_tensor_cores.get_or_insert(4);
    }
}
