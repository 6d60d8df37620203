//! Between CubeCL's types and the service's. The back end compiles this file too.

use cubecl_environment::backtrace::BackTrace;
use cubecl_ir::{
    pliron::{op::Op, printable::Printable},
    settings::ExecutionMode,
};
use cubecl_server::{
    compiler::CompilationError,
    kernel::{BufferIOAttr, KernelDefinition},
};
use cubekiln_core::{
    answers::Binding,
    kernel::{Kernel, ScalarGroup},
};

use crate::version::{FORMAT, RECORDS_LOCATIONS};

pub(crate) fn refusal(reason: String) -> CompilationError {
    CompilationError::Validation { reason, backtrace: BackTrace::default() }
}

pub(crate) fn to_kernel(name: &str, definition: &KernelDefinition) -> Result<Kernel, CompilationError> {
    let errors = definition.body.pop_errors();
    if !errors.is_empty() {
        return Err(refusal(format!("Kernel `{name}` is invalid: {}", errors.join("\n  "))));
    }
    let mode = match definition.settings.execution_mode {
        ExecutionMode::Checked => "checked",
        ExecutionMode::Validate => "validate",
        ExecutionMode::Unchecked => "unchecked",
    };
    let scalars = definition.info.scalars.iter();
    Ok(Kernel {
        format: FORMAT.into(),
        mode: mode.into(),
        address_type: definition.settings.address_type.to_string(),
        scalars: scalars.map(|field| ScalarGroup { r#type: field.ty.to_string(), count: field.count }).collect(),
        text: definition.body.to_string(),
    })
}

/// A scope prints without its table of source locations, and its module's op prints with it.
pub(crate) fn with_locations(kernel: &Kernel, definition: &KernelDefinition) -> Option<Kernel> {
    let scope = &definition.body;
    let print = || scope.state().module.get_operation().disp(scope.ctx()).to_string();
    kernel.with_locations(&RECORDS_LOCATIONS.then(print)?)
}

pub(crate) fn usage(binding: &Binding) -> BufferIOAttr {
    match (binding.read, binding.written) {
        (true, true) => BufferIOAttr::ReadWrite,
        (true, false) => BufferIOAttr::ReadOnly,
        (false, true) => BufferIOAttr::WriteOnly,
        (false, false) => BufferIOAttr::Dead,
    }
}
