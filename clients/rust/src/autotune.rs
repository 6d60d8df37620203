//! Lets autotuning work on a device whose speed means nothing.
//!
//! At every level but `Full`, Burn first measures the device's peak throughput, with gigabytes of buffers and loops that
//! would take the simulator hours.

use std::sync::Arc;

use cubecl_server::{
    compiler::CompilationError,
    config::{
        CubeClRuntimeConfig, RuntimeConfig,
        autotune::{AutotuneLevel, BenchConfig},
    },
    kernel::CubeKernel,
};

use crate::definition::refusal;

/// A candidate's cost is the same each time, so more samples would say no more. Numbers that the user chose stay.
///
/// The one sample then follows its warm-up at once, and is answered from that.
pub(crate) fn take_one_sample() {
    if CubeClRuntimeConfig::get().autotune.bench.samples() == BenchConfig::default().samples() {
        configure(|config| (config.autotune.bench.min_samples, config.autotune.bench.max_samples) = (1, 1));
    }
}

/// The first probe also raises the process's autotune level, so that no later tuning sends one.
pub(crate) fn refuse_probes(kernel: &dyn CubeKernel) -> Result<(), CompilationError> {
    if !kernel.name().starts_with("cubecl_std::throughput::") {
        return Ok(());
    }
    configure(|config| config.autotune.level = AutotuneLevel::Full);
    let instead = "Autotuning goes on at its level `full`, which needs none. CUBECL_AUTOTUNE_LEVEL=full starts there.";
    Err(refusal(format!("CubeCL's probes of peak throughput are refused: they would time the service. {instead}")))
}

fn configure(change: impl FnOnce(&mut CubeClRuntimeConfig)) {
    if let Some(config) = CubeClRuntimeConfig::storage().lock().as_mut() {
        change(Arc::make_mut(config));
    }
}
