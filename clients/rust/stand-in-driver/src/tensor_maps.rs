//! The tensor map encoders. The 128 bytes that they write hold only a handle.

use std::slice;

use serde_json::{Value, json};

use crate::state::*;

/// By `CUtensorMapDataType`: the service's name and the size.
const TYPES: [(&str, u64); 12] = [
    ("u8", 1),
    ("u16", 2),
    ("u32", 4),
    ("i32", 4),
    ("u64", 8),
    ("i64", 8),
    ("f16", 2),
    ("f32", 4),
    ("f64", 8),
    ("bf16", 2),
    ("f32", 4),
    ("tf32", 4),
];
const INTERLEAVES: [&str; 3] = ["none", "b16", "b32"];
const SWIZZLES: [&str; 7] = ["none", "b32", "b64", "b128", "b128_atom_32b", "b128_atom_32b_flip_8b", "b128_atom_64b"];
const PREFETCHES: [&str; 4] = ["none", "b64", "b128", "b256"];
const FILLS: [&str; 2] = ["zero", "nan"];

pub struct TensorMap {
    pub address: u64,
    /// From the tensor's first byte to its last.
    pub span: usize,
    pub json: Value,
}

/// The arguments that both encoders take.
struct Tensor {
    data_type: u32,
    rank: u32,
    address: u64,
    sizes: *const u64,
    byte_strides: *const u64,
    element_strides: *const u32,
    interleave: u32,
    swizzle: u32,
    prefetch: u32,
    fill: u32,
}

fn named<T: Copy>(names: &[T], value: u32) -> Outcome<T> {
    names.get(value as usize).copied().ok_or(Fault(Status::InvalidValue, format!("{value} is not in its enum")))
}

/// The driver's lists are innermost first, and the service's outermost first.
unsafe fn reversed<T: Copy>(list: *const T, length: u32) -> Outcome<Vec<T>> {
    require(!list.is_null(), "a list is null")?;
    Ok(unsafe { slice::from_raw_parts(list, length as usize) }.iter().rev().copied().collect())
}

impl Tensor {
    unsafe fn checked(&self) -> Outcome<TensorMap> {
        check(SETTINGS.target.sm >= 90, Status::NotSupported, "tensor maps need compute capability 9.0")?;
        let (type_name, element_bytes) = named(&TYPES, self.data_type)?;
        let interleave = named(&INTERLEAVES, self.interleave)?;
        let least_rank = if interleave == "none" { 1 } else { 3 };
        require((least_rank..=5).contains(&self.rank), "the rank must be 1 to 5, and 3 or more with interleave")?;
        let shape = unsafe { reversed(self.sizes, self.rank) }?;
        let byte_strides = unsafe { reversed(self.byte_strides, self.rank - 1) }?;
        let element_strides = unsafe { reversed(self.element_strides, self.rank) }?;
        let alignment = if interleave == "b32" { 32 } else { 16 };
        require(self.address.is_multiple_of(alignment), "the tensor's address is misaligned")?;
        require(shape.iter().all(|size| (1..=1 << 32).contains(size)), "each size must be 1 to 2^32")?;
        let is_valid_stride = |stride: &u64| stride.is_multiple_of(alignment) && *stride < 1 << 40;
        require(byte_strides.iter().all(is_valid_stride), "each stride must be aligned and below 2^40")?;
        require(element_strides.iter().all(|stride| (1..=8).contains(stride)), "each element stride must be 1 to 8")?;

        let last_row: u64 = shape.iter().zip(&byte_strides).map(|(size, stride)| (size - 1) * stride).sum();
        let strides: Vec<_> = byte_strides.iter().map(|stride| stride / element_bytes).chain([1]).collect();
        let json = json!({
            "type": type_name,
            "shape": shape,
            "strides": strides,
            "elem_stride": element_strides,
            "interleave": interleave,
            "swizzle": named(&SWIZZLES, self.swizzle)?,
            "prefetch": named(&PREFETCHES, self.prefetch)?,
            "oob_fill": named(&FILLS, self.fill)?,
        });
        let span = (last_row + shape[shape.len() - 1] * element_bytes) as usize;
        Ok(TensorMap { address: self.address, span, json })
    }
}

fn encode(driver: &mut Driver, place: Option<&mut Handle>, map: TensorMap) -> Outcome {
    let is_aligned = place.as_deref().is_some_and(|place| (&raw const *place).addr().is_multiple_of(64));
    require(is_aligned, "a CUtensorMap must be aligned to 64 bytes")?;
    driver.memory.at(map.address, map.span)?;
    give(place, driver.tensor_maps.add(map))
}

/// The rules that tie the box to the swizzle are left to the service, which checks all of them at the launch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuTensorMapEncodeTiled(
    place: Option<&mut Handle>,
    data_type: u32,
    rank: u32,
    address: u64,
    sizes: *const u64,
    byte_strides: *const u64,
    box_sizes: *const u32,
    element_strides: *const u32,
    interleave: u32,
    swizzle: u32,
    prefetch: u32,
    fill: u32,
) -> Status {
    let tensor =
        Tensor { data_type, rank, address, sizes, byte_strides, element_strides, interleave, swizzle, prefetch, fill };
    in_context(|driver| {
        let mut map = unsafe { tensor.checked() }?;
        let tile = unsafe { reversed(box_sizes, rank) }?;
        require(tile.iter().all(|size| (1..=256).contains(size)), "each size of the box must be 1 to 256")?;
        map.json["tile_size"] = tile.into();
        encode(driver, place, map)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuTensorMapEncodeIm2col(
    place: Option<&mut Handle>,
    data_type: u32,
    rank: u32,
    address: u64,
    sizes: *const u64,
    byte_strides: *const u64,
    lower_corner: *const i32,
    upper_corner: *const i32,
    channels_per_pixel: u32,
    pixels_per_column: u32,
    element_strides: *const u32,
    interleave: u32,
    swizzle: u32,
    prefetch: u32,
    fill: u32,
) -> Status {
    let tensor =
        Tensor { data_type, rank, address, sizes, byte_strides, element_strides, interleave, swizzle, prefetch, fill };
    in_context(|driver| {
        let mut map = unsafe { tensor.checked() }?;
        require(rank >= 3, "an im2col map has rank 3 to 5")?;
        require(channels_per_pixel <= 256 && pixels_per_column <= 1024, "at most 256 channels and 1,024 pixels")?;
        map.json["im2col"] = json!({
            "pixel_box_lower_corner": unsafe { reversed(lower_corner, rank - 2) }?,
            "pixel_box_upper_corner": unsafe { reversed(upper_corner, rank - 2) }?,
            "channels_per_pixel": channels_per_pixel,
            "pixels_per_column": pixels_per_column,
        });
        encode(driver, place, map)
    })
}
