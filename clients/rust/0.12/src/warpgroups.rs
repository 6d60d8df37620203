//! The products of Hopper's `wgmma`, which CubeCL leaves to the compiler to advertise. The back end compiles this too.

use cubecl_ir::{
    ElemType, FloatKind, IntKind, UIntKind,
    features::{WgmmaConfig, WgmmaElems},
};

/// As the PTX ISA lists them. Each takes 32 bytes along k.
pub(crate) fn products(sm: u32) -> Vec<WgmmaConfig> {
    use FloatKind::*;
    let [f16, bf16, tf32, f32, e4m3, e5m2] = [F16, BF16, TF32, F32, E4M3, E5M2].map(ElemType::Float);
    let bytes = [ElemType::Int(IntKind::I8), ElemType::UInt(UIntKind::U8)];
    let families = [
        (&[f16][..], &[f16, f32][..], 16, 8),
        (&[bf16], &[f32], 16, 8),
        (&[tf32], &[f32], 8, 8),
        (&[e4m3, e5m2], &[f16, f32], 32, 8),
        (&bytes, &[ElemType::Int(IntKind::I32)], 32, 16),
    ];
    let mut products = Vec::new();
    for (inputs, sums, k, n_granularity) in families.into_iter().filter(|_| sm == 90) {
        for (&a, &b) in inputs.iter().flat_map(|a| inputs.iter().map(move |b| (a, b))) {
            let with_sum = |&cd| WgmmaConfig { elems: WgmmaElems { a, b, cd }, m: 64, n_granularity, n_max: 256, k };
            products.extend(sums.iter().map(with_sum));
        }
    }
    products
}
