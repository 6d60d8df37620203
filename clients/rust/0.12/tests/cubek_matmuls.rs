//! Every matmul of cubek 0.4, which must be exact on small integers and give no finding.

use cubecl_core::{future::block_on, prelude::*};
use cubecl_std::tensor::TensorHandle;
use cubek_matmul::{
    definition::MatmulElems,
    kernels::{CubeStagedMatmulRoutine, UnitRegistersMatmulRoutineSettings},
    launch::launch_ref,
    multi_level,
    strategy::Strategy,
    tiled,
};
use cubek_std::{Hardware, InputBinding, routine::Routine};
use cubekiln::{RunOn, Settings};
use half::f16;

#[derive(Clone, Copy, Debug)]
struct Problem {
    m: usize,
    n: usize,
    k: usize,
    rhs_by_columns: bool,
}

const PROBLEMS: [Problem; 4] = [
    Problem { m: 128, n: 128, k: 256, rhs_by_columns: true },
    Problem { m: 72, n: 88, k: 104, rhs_by_columns: false },
    Problem { m: 1, n: 64, k: 512, rhs_by_columns: true },
    Problem { m: 1, n: 64, k: 512, rhs_by_columns: false },
];

fn client() -> Client {
    let mut settings = Settings::from_env().unwrap();
    settings.device = RunOn::Simulator;
    settings.strict = true;
    cubekiln::client(settings).unwrap()
}

/// From -2 to 2, in no pattern that a tile's size shares.
fn entry(row: usize, column: usize) -> f32 {
    ((row * 7919 + column * 104_729 + row * column) % 1009 % 5) as f32 - 2.0
}

fn upload(client: &Client, [rows, columns]: [usize; 2], by_columns: bool) -> InputBinding {
    let strides = if by_columns { [1, rows] } else { [columns, 1] };
    let mut values = vec![f16::ZERO; rows * columns];
    for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
        values[row * strides[0] + column * strides[1]] = f16::from_f32(entry(row, column));
    }
    let handle = client.create_from_slice(f16::as_bytes(&values));
    let tensor = TensorHandle::new(handle, [rows, columns], strides, f16::elem_type_native());
    InputBinding::Normal(tensor.binding(), f16::elem_type_native())
}

/// None if cubek declines the problem.
fn multiply(client: &Client, strategy: &Strategy, problem: Problem) -> Option<Result<(), String>> {
    let Problem { m, n, k, rhs_by_columns } = problem;
    let lhs = upload(client, [m, k], false);
    let rhs = upload(client, [k, n], rhs_by_columns);
    let out = client.empty(m * n * size_of::<f16>());
    let binding = TensorHandle::new_contiguous([m, n], out.clone(), f16::elem_type_native()).binding();
    let mut types = MatmulElems::from_single_dtype(f16::elem_type_native());
    let launched = launch_ref(strategy, client, lhs, rhs, binding, &mut types);
    launched.inspect_err(|reason| println!("{strategy} declines {problem:?}: {reason}")).ok()?;

    let product = |at: usize| f16::from_f32((0..k).map(|step| entry(at / n, step) * entry(step, at % n)).sum());
    let read = client.read_one(out);
    let outcome = block_on(client.sync()).and(read).map_err(|error| error.to_string());
    Some(outcome.and_then(|bytes| match (0..m * n).find(|&at| f16::from_bytes(&bytes)[at] != product(at)) {
        Some(at) => Err(format!("element {at} is {}, not {}", f16::from_bytes(&bytes)[at], product(at))),
        None => Ok(()),
    }))
}

/// Each strategy must take at least one of the problems.
fn check_all(client: &Client, strategies: impl IntoIterator<Item = Strategy>) {
    let mut failures = Vec::new();
    for strategy in strategies {
        let taken = PROBLEMS.into_iter().filter_map(|problem| Some((problem, multiply(client, &strategy, problem)?)));
        let outcomes: Vec<_> = taken.collect();
        println!("{strategy}: {} of {} problems", outcomes.len(), PROBLEMS.len());
        if outcomes.is_empty() {
            failures.push(format!("{strategy} declined every problem"));
        }
        for (problem, outcome) in outcomes {
            failures.extend(outcome.err().map(|error| format!("{strategy} on {problem:?}: {error}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn multi_level_matmuls() {
    use multi_level::Strategy::*;
    let strategies = [
        SimpleCyclicCmma(Default::default()),
        SimpleCyclicMma(Default::default()),
        SimpleTmaCmma(Default::default()),
        SimpleTmaMma(Default::default()),
        DoubleCyclicCmma(Default::default()),
        DoubleCyclicMma(Default::default()),
        SpecializedCyclicCmma(Default::default()),
        SpecializedCyclicMma(Default::default()),
        SpecializedTmaCmma(Default::default()),
        SpecializedTmaMma(Default::default()),
        OrderedDoubleCmma(Default::default()),
        OrderedDoubleMma(Default::default()),
        SimpleUnit(Default::default()),
        DoubleUnit(Default::default()),
        SimpleVecMat(Default::default()),
        DoubleVecMat(Default::default()),
        GemvUnitPerpendicular(Default::default()),
        Gemm(Default::default()),
        Naive,
    ];
    check_all(&client(), strategies.map(Strategy::MultiLevel));
}

/// These are the settings that cubek would tune over on this target. On sm_90 one of them uses `wgmma`.
#[test]
fn tiled_matmuls() {
    let client = client();
    let staged = CubeStagedMatmulRoutine.settings(&Hardware::from_client(&client));
    let in_registers = tiled::Strategy::CpuGemm(UnitRegistersMatmulRoutineSettings::DEFAULT);
    check_all(&client, staged.into_iter().map(tiled::Strategy::Cmma).chain([in_registers]).map(Strategy::Tiled));
}
