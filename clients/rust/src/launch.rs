//! A launch in the service's form, and the way back for its buffers.

use cubecl_server::{
    kernel::BufferIOAttr,
    server::{KernelArguments, KernelResource, ServerError, TensorMapMeta},
    tma::{OobFill, TensorMapFormat, TensorMapInterleave, TensorMapPrefetch, TensorMapSwizzle},
};
use cubekiln_core::{
    answers::Run,
    launch::{Description, Launch},
};
use serde_json::{Value, json};

use crate::{errors::failure, memory::Memory};

pub(crate) fn load(
    cube_count: [u32; 3],
    arguments: &KernelArguments,
    memory: &mut Memory,
) -> Result<Launch, ServerError> {
    let info: Vec<u8> = arguments.info.data.iter().flat_map(|word| word.to_ne_bytes()).collect();
    let mut launch = Launch::new(cube_count, &info);
    for (binding, resource) in arguments.buffers().zip(&arguments.resources) {
        let description = Description {
            allocation: arguments.memory_ids().position(|id| id == binding.memory.id()).map(|first| first as u64),
            offset: binding.range().start,
            unwritten: memory.unwritten(binding)?,
            tensor_map: match resource {
                KernelResource::TensorMap(tensor) => Some(tensor_map(&tensor.map)?),
                _ => None,
            },
        };
        launch.bind(memory.bytes(binding)?, description);
    }
    Ok(launch)
}

/// Whether a second run, on what the first left, must leave the same. So it is if a kernel reads nothing that it writes.
pub(crate) fn is_idempotent(arguments: &KernelArguments, io: &[BufferIOAttr]) -> bool {
    !io.iter().any(|usage| matches!(usage, BufferIOAttr::ReadWrite)) && !has_written_overlap(arguments, io)
}

/// Whether a binding that the kernel writes shares any bytes with another.
pub(crate) fn has_written_overlap(arguments: &KernelArguments, io: &[BufferIOAttr]) -> bool {
    let bindings: Vec<_> = arguments.buffers().map(|binding| (binding.memory.id(), binding.range())).collect();
    let mut written = bindings.iter().zip(io).filter(|(_, usage)| usage.is_writable());
    written.any(|((memory, bytes), _)| {
        let meeting = bindings.iter().filter(|(other_memory, other_bytes)| {
            other_memory == memory && bytes.start.max(other_bytes.start) < bytes.end.min(other_bytes.end)
        });
        // One of them is the binding itself.
        meeting.count() > 1
    })
}

/// Copies the buffers that the kernel writes from a run's answer into `memory`.
pub(crate) fn store(
    run: &Run,
    arguments: &KernelArguments,
    io: &[BufferIOAttr],
    memory: &mut Memory,
) -> Result<(), ServerError> {
    for (position, (binding, usage)) in arguments.buffers().zip(io).enumerate() {
        if usage.is_writable() {
            let lost = || failure(format!("The service lost buffer {position}."));
            let unwritten = run.update(position, memory.bytes(binding)?).ok_or_else(lost)?;
            memory.set_unwritten(binding, unwritten)?;
        }
    }
    Ok(())
}

fn tensor_map(map: &TensorMapMeta) -> Result<Value, ServerError> {
    let mut json = json!({
        "type": map.elem_ty.to_string(),
        "shape": map.metadata.shape[..],
        "strides": map.metadata.strides[..],
        "elem_stride": map.elem_stride[..],
        "interleave": match map.interleave {
            TensorMapInterleave::None => "none",
            TensorMapInterleave::B16 => "b16",
            TensorMapInterleave::B32 => "b32",
        },
        "swizzle": match map.swizzle {
            TensorMapSwizzle::None => "none",
            TensorMapSwizzle::B32 => "b32",
            TensorMapSwizzle::B64 => "b64",
            TensorMapSwizzle::B128 => "b128",
            TensorMapSwizzle::B128Atom32B => "b128_atom_32b",
            TensorMapSwizzle::B128Atom32BFlip8B => "b128_atom_32b_flip_8b",
            TensorMapSwizzle::B128Atom64B => "b128_atom_64b",
        },
        "prefetch": match map.prefetch {
            TensorMapPrefetch::None => "none",
            TensorMapPrefetch::B64 => "b64",
            TensorMapPrefetch::B128 => "b128",
            TensorMapPrefetch::B256 => "b256",
        },
        "oob_fill": match map.oob_fill {
            OobFill::Zero => "zero",
            OobFill::NaN => "nan",
        },
    });
    match &map.format {
        TensorMapFormat::Tiled(tiled) => json["tile_size"] = json!(tiled.tile_size[..]),
        TensorMapFormat::Im2col(im2col) => {
            json["im2col"] = json!({
                "pixel_box_lower_corner": im2col.pixel_box_lower_corner,
                "pixel_box_upper_corner": im2col.pixel_box_upper_corner,
                "channels_per_pixel": im2col.channels_per_pixel,
                "pixels_per_column": im2col.pixels_per_column,
            });
        }
        TensorMapFormat::Im2colWide(_) => return Err(failure("cubekiln has no wide im2col tensor maps.".into())),
    }
    Ok(json)
}
