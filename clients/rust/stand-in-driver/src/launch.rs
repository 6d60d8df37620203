//! A launch: the parameters are read as the manifest lays them out, and the simulator runs the kernel on their memory.

use std::{
    ffi::c_void,
    io::{self, Write},
    slice,
};

use cubekiln_core::{
    launch::{Description, Launch},
    report,
    service::Extras,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    device::{MAX_BLOCK_THREADS, MAX_GRID, has_registers_for},
    memory::Memory,
    modules::{Function, SIMULATOR, Simulated},
    state::*,
    tensor_maps::TensorMap,
};

#[derive(Deserialize)]
pub struct Manifest {
    address_type: String,
    cube_dim: [u32; 3],
    parameters: Vec<Parameter>,
    bindings: Vec<Binding>,
    info_bytes: usize,
    shared_bytes: usize,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Parameter {
    Pointer {
        binding: usize,
    },
    TensorMap,
    Metadata,
    Info,
    /// Of a kind that a newer service has added.
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Binding {
    item_bytes: usize,
    buffer_len_at: usize,
    strides_at: Option<usize>,
}

/// What the parameters point to.
#[derive(Default)]
struct Arguments {
    buffers: Vec<Bound>,
    /// The info parameter, then the dynamic metadata.
    info: Vec<u8>,
}

struct Bound {
    address: u64,
    length: usize,
    tensor_map: Option<Value>,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Handle,
    parameters: *const *const c_void,
    extra: *const *const c_void,
) -> Status {
    in_context(|driver| {
        driver.check_stream(stream)?;
        let function = driver.functions.get(function)?;
        let grid = [grid_x, grid_y, grid_z];
        require(grid.iter().zip(MAX_GRID).all(|(&count, most)| (1..=most).contains(&count)), "no such grid")?;
        let threads = block_x.saturating_mul(block_y).saturating_mul(block_z);
        require((1..=MAX_BLOCK_THREADS).contains(&threads), "no such block")?;
        let shortage = format!("{threads} threads cannot have {} registers each", function.registers);
        check(has_registers_for(threads, function.registers), Status::LaunchOutOfResources, &shortage)?;
        require(shared_bytes as usize <= function.shared_limit, "the function's limit on shared memory is lower")?;

        let manifest = &function.simulated()?.manifest;
        require([block_x, block_y, block_z] == manifest.cube_dim, "the block is not the kernel's cube")?;
        require(shared_bytes as usize >= manifest.shared_bytes, "the kernel needs more shared memory")?;
        check(extra.is_null(), Status::NotSupported, "the stand-in takes only `kernelParams`")?;
        require(!parameters.is_null(), "the parameters are null")?;
        let pointers = unsafe { slice::from_raw_parts(parameters, manifest.parameters.len()) };
        require(pointers.iter().all(|pointer| !pointer.is_null()), "a parameter is null")?;

        let arguments = unsafe { Arguments::read(manifest, pointers, &mut driver.memory, &mut driver.tensor_maps) }?;
        let outcome = simulate(function, grid, &arguments, &mut driver.memory);
        driver.is_lost = matches!(outcome, Err(Fault(Status::LaunchFailed, _)));
        outcome
    })
}

impl Arguments {
    unsafe fn read(
        manifest: &Manifest,
        pointers: &[*const c_void],
        memory: &mut Memory,
        tensor_maps: &mut Table<TensorMap>,
    ) -> Outcome<Self> {
        let Some(&last) = pointers.last() else { return Ok(Self::default()) };
        let info = unsafe { slice::from_raw_parts(last.cast::<u8>(), manifest.info_bytes) };
        let word_bytes = if manifest.address_type == "u64" { 8 } else { 4 };
        let word = |at: usize| info[at..][..word_bytes].iter().rev().fold(0, |high, &low| high << 8 | low as usize);

        let mut arguments = Self { buffers: Vec::new(), info: info.to_vec() };
        for (parameter, pointer) in manifest.parameters.iter().zip(pointers) {
            let value = unsafe { pointer.cast::<u64>().read_unaligned() };
            match *parameter {
                Parameter::Pointer { binding } => {
                    let binding = &manifest.bindings[binding];
                    let length = word(binding.buffer_len_at) * binding.item_bytes;
                    arguments.buffers.push(Bound { address: value, length, tensor_map: None });
                }
                Parameter::TensorMap => {
                    let map = tensor_maps.get(value as Handle)?;
                    let tensor_map = Some(map.json.clone());
                    arguments.buffers.push(Bound { address: map.address, length: map.span, tensor_map });
                }
                Parameter::Metadata => {
                    // All shapes precede all strides, and there are as many of each.
                    let shape_words = manifest.bindings.iter().find_map(|binding| binding.strides_at).map_or(0, word);
                    arguments.info.extend_from_slice(memory.at(value, 2 * shape_words * word_bytes)?);
                }
                Parameter::Info | Parameter::Other => {}
            }
        }
        Ok(arguments)
    }
}

/// Any finding fails the launch, since this driver serves only tests.
fn simulate(function: &Function, grid: [u32; 3], arguments: &Arguments, memory: &mut Memory) -> Outcome {
    let mut launch = Launch::new(grid, &arguments.info);
    for bound in &arguments.buffers {
        let mut description = Description { tensor_map: bound.tensor_map.clone(), ..Description::default() };
        if bound.length > 0 {
            let (start, _) = memory.rest_of(bound.address)?;
            description.allocation = Some(start);
            description.offset = bound.address - start;
        }
        launch.bind(memory.at(bound.address, bound.length)?, description);
    }
    let name = &function.name;
    let Simulated { kernel, key, .. } = function.simulated()?;
    let run = SIMULATOR
        .run(key, kernel, SETTINGS.target, &launch, Extras { check_overlap: true, count_instructions: false })
        .map_err(|error| Fault(Status::InvalidValue, report::failed_call(name, "run", &error)))?;
    let _ = io::stdout().write_all(run.stdout.as_bytes());
    let is_clean = run.status == "ok" && run.findings.is_empty();
    check(is_clean, Status::LaunchFailed, &report::trouble(name, &run).unwrap_or_default())?;
    for (position, bound) in arguments.buffers.iter().enumerate() {
        run.update(position, memory.at(bound.address, bound.length)?).expect("a clean run has every buffer");
    }
    Ok(())
}
