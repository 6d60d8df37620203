//! How findings and faults reach the user.

use std::{env, process::Command};

use cubecl_core::{self as cubecl, future::block_on, prelude::*};
use cubekiln::{CubekilnRuntime, Runtime};

use crate::{assert_mentions, client, kernels::*};

/// With CubeCL 0.12 the accesses are lines of Rust, and with 0.11 ops.
fn both_accesses() -> [&'static str; 5] {
    match env!("CARGO_PKG_NAME") {
        "cubekiln" => ["`reverse_", "race: ", "races with", "\n    read: ", "\n    write: "],
        _ => ["`reverse_", "error[race]: ", "races with", "^ read\n", "- write\n"],
    }
}

#[test]
#[ignore = "a user's test of a racy kernel, which the next two tests run"]
fn users_test() {
    let client = CubekilnRuntime::client(&Default::default());
    client.read_one_unchecked(launch_reverse(&client, false));
}

/// Whether it passed, and what went to standard output and to standard error.
fn run_users_test(strict: &str) -> (bool, String, String) {
    let output = Command::new(env::current_exe().unwrap())
        .args(["--ignored", "--exact", "findings::users_test"])
        .envs([("CUBEKILN_STRICT", strict), ("CUBEKILN_DEVICE", "simulator")])
        .env_remove("RUST_TEST_NOCAPTURE")
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_race_fails_a_strict_test_and_names_the_kernel_and_both_accesses() {
    let (passed, report, _) = run_users_test("1");
    assert!(!passed);
    assert_mentions(&report, &both_accesses());
}

#[test]
fn a_race_is_otherwise_logged() {
    let (passed, _, log) = run_users_test("0");
    assert!(passed);
    assert_mentions(&log, &both_accesses());
}

#[test]
fn a_strict_client_passes_the_kernel_with_its_barrier() {
    let client = client(|settings| settings.strict = true);
    assert_eq!(download(&client, &launch_reverse(&client, true)), Ok((0..64).rev().collect()));
    block_on(client.sync()).unwrap();
}

#[cube(launch_unchecked)]
fn poke(values: &mut [u32], index: usize) {
    values[index] = 1;
}

#[test]
fn a_fault_fails_reads_and_the_next_sync_and_leaves_the_device_usable() {
    let client = client(|_| ());
    let values = upload(&client, &[0; 4]);
    // SAFETY: the simulator stops the stray store.
    unsafe { poke::launch_unchecked(&client, CubeCount::new_single(), CubeDim::new_single(), whole(&values), 4) };

    assert_mentions(&download(&client, &values).unwrap_err(), &["`poke_", "out-of-bounds"]);
    assert_mentions(&block_on(client.sync()).unwrap_err().to_string(), &["`poke_", "out-of-bounds"]);
    block_on(client.sync()).unwrap();
    assert_eq!(download(&client, &launch_reverse(&client, true)).unwrap()[0], 63);
}

#[cube(launch)]
fn no_outputs(#[comptime] reason: String) {
    push_validation_error(reason);
}

#[test]
fn a_refusal_that_no_buffer_can_carry_fails_the_next_read_or_sync() {
    let client = client(|_| ());
    let values = upload(&client, &[1]);
    let refuse = || no_outputs::launch(&client, CubeCount::new_single(), CubeDim::new_single(), "on purpose".into());
    refuse();
    assert_mentions(&block_on(client.sync()).unwrap_err().to_string(), &["`no_outputs_", "on purpose"]);
    refuse();
    assert_mentions(&download(&client, &values).unwrap_err(), &["`no_outputs_", "on purpose"]);
    assert_eq!(download(&client, &values), Ok(vec![1]));
}
