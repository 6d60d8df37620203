//! Small kernels, each with a function that launches it on one cube.

use cubecl_core::{self as cubecl, prelude::*, server::Handle};

pub fn upload(client: &Client, values: &[u32]) -> Handle {
    client.create_from_slice(u32::as_bytes(values))
}

pub fn download(client: &Client, handle: &Handle) -> Result<Vec<u32>, String> {
    let bytes = client.read_one(handle.clone()).map_err(|error| error.to_string())?;
    Ok(u32::from_bytes(&bytes).to_vec())
}

pub fn whole(handle: &Handle) -> BufferArg {
    // SAFETY: the length is the handle's own.
    unsafe { BufferArg::from_raw_parts(handle.clone(), handle.size_in_used() as usize / size_of::<u32>()) }
}

#[cube(launch)]
fn scale(values: &mut [u32], factor: u32) {
    if ABSOLUTE_POS < values.len() {
        values[ABSOLUTE_POS] *= factor;
    }
}

pub fn launch_scale(client: &Client, values: &Handle, factor: u32) {
    scale::launch(client, CubeCount::new_single(), CubeDim::new_1d(32), whole(values), factor);
}

#[cube(launch)]
fn reverse(values: &mut [u32], #[comptime] barrier: bool) {
    let mut staged = Shared::<[u32]>::new_slice(64usize);
    staged[UNIT_POS as usize] = values[UNIT_POS as usize];
    if barrier {
        sync_cube();
    }
    values[UNIT_POS as usize] = staged[63 - UNIT_POS as usize];
}

/// Reverses 0..64 through shared memory, which is a race without the barrier.
pub fn launch_reverse(client: &Client, barrier: bool) -> Handle {
    let values = upload(client, &Vec::from_iter(0..64));
    reverse::launch(client, CubeCount::new_single(), CubeDim::new_1d(64), whole(&values), barrier);
    values
}

#[cube(launch)]
fn double_into(input: &[u32], output: &mut [u32]) {
    if ABSOLUTE_POS < input.len() {
        output[ABSOLUTE_POS] = 2 * input[ABSOLUTE_POS];
    }
}

pub fn launch_double(client: &Client, input: &Handle, output: &Handle) {
    double_into::launch(client, CubeCount::new_single(), CubeDim::new_1d(32), whole(input), whole(output));
}

/// With no barrier, the first plane may read the count before the others have added to it. Two atomics never race.
#[cube(launch)]
fn count_units(counter: &mut [Atomic<u32>], total: &mut [u32]) {
    counter[0].fetch_add(1);
    if UNIT_POS == 0 {
        total[0] = counter[0].load();
    }
}

pub fn counted(client: &Client) -> Result<Vec<u32>, String> {
    let [counter, total] = [(); 2].map(|()| upload(client, &[0]));
    count_units::launch(client, CubeCount::new_single(), CubeDim::new_1d(256), whole(&counter), whole(&total));
    download(client, &total)
}
