//! A finding shows the Rust that caused it. These need a service at `CUBEKILN_URL`.

use cubecl_core::{
    self as cubecl,
    prelude::{barrier::Barrier, *},
};
use cubekiln::{RunOn, Settings};

#[cube]
fn mirrored(row: &[u32], unit: usize) -> u32 {
    row[63 - unit]
}

#[cube(launch)]
fn reverse(values: &mut [u32]) {
    let mut staged = Shared::<[u32]>::new_slice(64usize);
    let unit = UNIT_POS as usize;
    staged[unit] = values[unit];
    values[unit] = mirrored(&staged, unit);
}

#[cube(launch)]
fn add_neighbours(values: &mut [u32]) {
    let mut staged = Shared::<[u32]>::new_slice(64usize);
    let unit = UNIT_POS as usize;
    staged[unit] = 1;
    #[unroll]
    for distance in 1..4usize {
        values[unit] += staged[(unit + distance) % 64];
    }
}

#[cube(launch)]
fn expect_bytes(values: &mut [u32]) {
    Barrier::shared(1u32, true).arrive_and_expect_tx(1, 0);
    values[0] = 1;
}

/// The number of the first line of this file that is `code`.
fn line_of(code: &str) -> usize {
    1 + include_str!("source_lines.rs").lines().position(|line| line == code).unwrap()
}

#[test]
fn a_refusal_shows_the_line_at_fault() {
    let mut settings = Settings::from_env().unwrap();
    settings.target = "sm_80".parse().unwrap();
    let client = cubekiln::client(settings).unwrap();
    let values = client.empty(size_of::<u32>());
    // SAFETY: the length is the allocation's.
    let argument = unsafe { BufferArg::from_raw_parts(values.clone(), 1) };
    expect_bytes::launch(&client, CubeCount::new_single(), CubeDim::new_single(), argument);

    let report = client.read_one(values).unwrap_err().to_string();
    let code = "    Barrier::shared(1u32, true).arrive_and_expect_tx(1, 0);";
    assert!(report.contains("needs sm_90") && report.contains(&format!("{} | {code}", line_of(code))), "{report}");
}

/// What a strict client says of a launch of 64 units on 64 values.
fn report_of(launch: impl FnOnce(&Client, CubeCount, CubeDim, BufferArg)) -> String {
    let mut settings = Settings::from_env().unwrap();
    settings.device = RunOn::Simulator;
    settings.strict = true;
    let client = cubekiln::client(settings).unwrap();
    let values = client.create_from_slice(u32::as_bytes(&[0; 64]));
    // SAFETY: the length is the allocation's.
    let argument = unsafe { BufferArg::from_raw_parts(values.clone(), 64) };
    launch(&client, CubeCount::new_single(), CubeDim::new_1d(64), argument);
    client.read_one(values).unwrap_err().to_string()
}

#[test]
fn the_races_of_an_unrolled_line_are_shown_once() {
    let report = report_of(add_neighbours::launch);
    assert_eq!(report.matches("error[race]").count(), 1, "{report}");
    assert!(report.contains("And 2 more of this kind at the same lines."), "{report}");
}

#[test]
fn a_race_shows_the_file_the_line_and_the_text_of_both_accesses() {
    let report = report_of(reverse::launch);
    assert!(report.contains("error[race]: The read of `staged`["), "{report}");
    for (code, label) in [("    row[63 - unit]", "^ read"), ("    staged[unit] = values[unit];", "- write")] {
        let line = line_of(code);
        assert!(report.contains(&format!(" tests/source_lines.rs:{line}:")), "{report}");
        let (_, after) = report.split_once(&format!("{line} | {code}\n")).expect(&report);
        assert!(after.lines().next().unwrap().ends_with(label), "{report}");
    }
    let call = line_of("    values[unit] = mirrored(&staged, unit);");
    assert!(report.contains(&format!("`mirrored` is called at tests/source_lines.rs:{call}:")), "{report}");
}
