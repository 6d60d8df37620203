//! The client's idea of each target is the service's.

use cubecl_core::{self as cubecl, prelude::*};
use serde_json::Value;

use crate::{assert_mentions, call, client, kernels::*};

#[cube(launch)]
fn use_shared(values: &mut [u32], #[comptime] words: usize) {
    let mut staged = Shared::<[u32]>::new_slice(words);
    staged[values[0] as usize] = 7;
    sync_cube();
    values[0] = staged[words - 1];
}

#[test]
fn every_target_has_the_shared_memory_that_it_advertises() {
    let capabilities: Value = serde_json::from_slice(&call("/v1/capabilities", None).1).unwrap();
    for target in capabilities["targets"].as_array().unwrap() {
        let client = client(|settings| settings.target = target.as_str().unwrap().parse().unwrap());
        let run = |words: usize| {
            let values = upload(&client, &[words as u32 - 1]);
            use_shared::launch(&client, CubeCount::new_single(), CubeDim::new_single(), whole(&values), words);
            download(&client, &values)
        };
        let most = client.properties().hardware.max_shared_memory_size / size_of::<u32>();
        assert_eq!(run(most), Ok(vec![7]), "{target}");
        assert_mentions(&run(most + 1).unwrap_err(), &["Too much shared memory"]);
    }
}

#[cube(launch, cluster_dim = CubeDim::new_1d(2))]
fn rank_in_cluster(ranks: &mut [u32]) {
    ranks[CUBE_POS] = CUBE_POS_CLUSTER;
}

#[test]
fn a_feature_runs_where_it_is_advertised_and_is_refused_elsewhere() {
    let run = |target: &str| {
        let client = client(|settings| settings.target = target.parse().unwrap());
        let ranks = upload(&client, &[9; 4]);
        rank_in_cluster::launch(&client, CubeCount::new_1d(4), CubeDim::new_single(), whole(&ranks));
        (client.features().cube_cluster, download(&client, &ranks))
    };
    assert_eq!(run("sm_90"), (true, Ok(vec![0, 1, 0, 1])));
    let (advertised, ranks) = run("sm_80");
    assert!(!advertised);
    assert_mentions(&ranks.unwrap_err(), &["`rank_in_cluster_", "was refused", "sm_90"]);
}

#[test]
fn the_options_choose_the_back_end() {
    let run = |backend: &str| {
        let client = client(|settings| drop(settings.options.insert("backend".into(), backend.into())));
        download(&client, &launch_reverse(&client, true))
    };
    for backend in ["ptx", "nvrtc"] {
        assert_eq!(run(backend), Ok((0..64).rev().collect()), "{backend}");
    }
    assert_mentions(&run("llvm").unwrap_err(), &["was refused", "'ptx' or 'nvrtc'"]);
}

#[test]
fn a_probe_of_peak_throughput_moves_autotuning_to_the_level_that_needs_none() {
    use cubecl_server::config::{CubeClRuntimeConfig, RuntimeConfig, autotune::AutotuneLevel};
    cubecl_std::throughput::measure_launch_overhead(&client(|_| ()));
    assert!(matches!(CubeClRuntimeConfig::get().autotune.level, AutotuneLevel::Full));
}
