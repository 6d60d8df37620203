//! The checks that a setting turns on, and memory that nothing has written.

use cubecl_core::{self as cubecl, prelude::*, server::Handle};

use crate::{assert_mentions, client, kernels::*};

#[cube(launch)]
fn fill(values: &mut [u32], count: usize) {
    if ABSOLUTE_POS < count {
        values[ABSOLUTE_POS] = 7;
    }
}

#[cube(launch)]
fn add_one(input: &[u32], output: &mut [u32], index: usize) {
    output[0] = input[index] + 1;
}

fn launch_fill(client: &Client, values: &Handle, count: usize) {
    fill::launch(client, CubeCount::new_single(), CubeDim::new_1d(32), whole(values), count);
}

fn one_more_than(client: &Client, values: &Handle, index: usize) -> Result<Vec<u32>, String> {
    let output = client.empty(size_of::<u32>());
    add_one::launch(client, CubeCount::new_single(), CubeDim::new_single(), whole(values), whole(&output), index);
    download(client, &output)
}

#[test]
fn empty_memory_stays_unwritten_across_launches_until_something_writes_it() {
    let client = client(|_| ());
    let values = client.empty(size_of::<[u32; 8]>());
    launch_fill(&client, &values.clone().offset_start(8), 2);
    client.write(&values.clone().offset_start(24), cubecl::bytes::Bytes::from_elems(vec![1u32]));
    let expected = [None, None, Some(8), Some(8), None, None, Some(2), None];
    for (index, value) in expected.into_iter().enumerate() {
        match value {
            Some(value) => assert_eq!(one_more_than(&client, &values, index), Ok(vec![value])),
            None => assert_mentions(&one_more_than(&client, &values, index).unwrap_err(), &["uninitialised"]),
        }
    }
}

#[test]
fn memory_that_the_pool_gives_out_again_is_unwritten_again() {
    let client = client(|_| ());
    for _ in 0..3 {
        let values = client.empty(size_of::<u32>());
        assert_mentions(&one_more_than(&client, &values, 0).unwrap_err(), &["uninitialised"]);
        launch_fill(&client, &values, 1);
        assert_eq!(one_more_than(&client, &values, 0), Ok(vec![8]));
    }
}

#[test]
fn validate_finds_the_overrun_that_a_guard_hides() {
    let overrun = |validate| {
        let client = client(|settings| settings.validate = validate);
        one_more_than(&client, &upload(&client, &[5]), 1)
    };
    assert_eq!(overrun(false), Ok(vec![1]));
    assert_mentions(&overrun(true).unwrap_err(), &["out-of-bounds"]);
}

#[test]
fn a_result_that_depends_on_the_order_fails_only_a_pedantic_client_and_its_seed_replays_it() {
    let first_order = counted(&client(|_| ())).unwrap();
    let report = counted(&client(|settings| settings.pedantic = true)).unwrap_err();
    assert_mentions(&report, &["warning", "race"]);
    let seed = report.split_once("CUBEKILN_SEED=").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert_ne!(counted(&client(|settings| settings.seed = Some(seed))).unwrap(), first_order);
}
