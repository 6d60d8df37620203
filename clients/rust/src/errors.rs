//! Turns the service's refusals and failures into CubeCL's errors.

use cubecl_environment::backtrace::BackTrace;
use cubecl_server::{
    compiler::CompilationError,
    server::{LaunchError, ResourceLimitError, ServerError},
};
use cubekiln_core::{report::failed_call, service::CallError};

pub(crate) fn failure(reason: String) -> ServerError {
    ServerError::Generic { reason, backtrace: BackTrace::default() }
}

/// `limit` is the service's own sentence.
pub(crate) fn too_large(kernel: &str, buffer_bytes: usize, limit: &str) -> ServerError {
    let megabytes = buffer_bytes.div_ceil(1 << 20);
    let reason = format!("Kernel `{kernel}` did not run: its buffers take {megabytes} MB. {limit}");
    LaunchError::OutOfMemory { reason, backtrace: BackTrace::default() }.into()
}

/// Autotuning expects to go on after a candidate is refused, as it can on a GPU.
pub(crate) fn is_refusal(error: &ServerError) -> bool {
    error.is_refusal() || matches!(error, ServerError::Launch(LaunchError::OutOfMemory { .. }))
}

/// A failed launch for the log. Our own messages name their kernel, and CubeCL's mostly do not.
pub(crate) fn summary(kernel: &str, error: &ServerError) -> String {
    match error {
        ServerError::Generic { reason, .. }
        | ServerError::Launch(LaunchError::OutOfMemory { reason, .. })
        | ServerError::Launch(LaunchError::CompilationError(CompilationError::Validation { reason, .. })) => {
            reason.clone()
        }
        _ => {
            let text = error.to_string();
            let lines: Vec<_> = text.lines().take_while(|line| !line.starts_with("Backtrace")).collect();
            let cause = lines.rsplit(|line| *line == "Caused by:").next().unwrap_or_default();
            format!("Kernel `{kernel}` did not run: {}", cause.join("\n  ").trim())
        }
    }
}

pub(crate) fn call_error(kernel: &str, error: CallError, max_shared: usize) -> ServerError {
    let reason = failed_call(kernel, "run", &error);
    let backtrace = BackTrace::default();
    ServerError::Launch(match (error.shared_bytes_needed(), error) {
        // Callers match on this error, to try again with smaller tiles.
        (Some(requested), _) => ResourceLimitError::SharedMemory { requested, max: max_shared, backtrace }.into(),
        (None, CallError::Refused(_)) => CompilationError::Validation { reason, backtrace }.into(),
        _ => return failure(reason),
    })
}
