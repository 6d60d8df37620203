//! The parts of the service's answers that the clients read.
//!
//! A newer service may add fields, and names to any list. So a name is a `String` here, and never an enum.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::binary;

#[derive(Deserialize)]
pub(crate) struct Problem {
    pub detail: String,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Deserialize)]
pub(crate) struct Versions {
    pub compiler: String,
}

#[derive(Deserialize)]
pub struct Diagnostic {
    pub code: String,
    pub message: String,
    pub op: Option<String>,
    pub source: Option<Source>,
}

/// Where an op stands in the Rust source.
#[derive(Clone, Deserialize)]
pub struct Source {
    #[serde(flatten)]
    pub place: Frame,
    /// For an op of an inlined function: its own place, then each call, out to the kernel.
    #[serde(default)]
    pub chain: Vec<Frame>,
}

/// Lines and columns count from 1.
#[derive(Clone, Deserialize, PartialEq)]
pub struct Frame {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub function: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Verified {
    pub places: Vec<Place>,
}

#[derive(Deserialize)]
pub(crate) struct Place {
    pub source: Option<Source>,
}

#[derive(Deserialize)]
pub struct Compiled<M = Manifest> {
    pub key: String,
    /// Its fingerprint. The releases that give none make wrong code for some kernels.
    pub compiler: Option<String>,
    pub manifest: M,
    pub diagnostics: Vec<Diagnostic>,
    /// In base64.
    pub cubin: Option<String>,
    pub ptx: Option<String>,
}

#[derive(Deserialize)]
pub struct Manifest {
    pub entry: String,
    pub shared_bytes: usize,
    pub bindings: Vec<Binding>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Binding {
    pub read: bool,
    pub written: bool,
}

#[derive(Deserialize)]
pub struct Run {
    pub device: String,
    pub status: String,
    pub reason: Option<String>,
    buffers: Vec<Buffer>,
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub warnings: Vec<Finding>,
    pub stdout: String,
    pub truncated: bool,
    instructions: Option<u64>,
    kernel_ms: Option<f64>,
    /// The whole answer, for its attachment.
    #[serde(skip)]
    pub(crate) body: Vec<u8>,
}

impl Run {
    /// The kernel's time on a GPU. On the simulator, a nanosecond for each instruction that was counted.
    pub fn cost(&self) -> Duration {
        let on_a_gpu = self.kernel_ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok());
        on_a_gpu.unwrap_or(Duration::from_nanos(self.instructions.unwrap_or_default()))
    }

    /// Brings a binding's bytes up to date, and gives the ranges that are still unwritten. None if the answer lacks it.
    pub fn update(&self, position: usize, contents: &mut [u8]) -> Option<&[[u64; 2]]> {
        let after = self.buffers.get(position).filter(|after| after.size == contents.len())?;
        if let Some(at) = after.at {
            let (_, attachment) = binary::split(&self.body)?;
            contents.copy_from_slice(attachment.get(at..)?.get(..after.size)?);
        }
        Some(after.unwritten.as_deref().unwrap_or_default())
    }

    /// The number of each op that a finding or a warning names, and the field for its source.
    pub fn places(&mut self) -> impl Iterator<Item = (usize, &mut Option<Source>)> {
        let places = self.findings.iter_mut().chain(&mut self.warnings).flat_map(|finding| {
            let accesses = finding.accesses.iter_mut().map(|access| (access.op_number, &mut access.source));
            accesses.chain([(finding.declared_op_number, &mut finding.declared)])
        });
        places.filter_map(|(number, source)| Some((number?, source)))
    }
}

#[derive(Deserialize)]
struct Buffer {
    size: usize,
    /// In the attachment, unless its bytes are still those that were sent.
    at: Option<usize>,
    unwritten: Option<Vec<[u64; 2]>>,
}

#[derive(Deserialize)]
pub struct Finding {
    pub kind: String,
    pub message: String,
    pub accesses: Vec<Access>,
    pub array: Option<String>,
    /// Where `array` is declared, if it is a shared or local one.
    pub declared: Option<Source>,
    pub declared_op_number: Option<usize>,
    /// What replays it, if it needs an order other than the first.
    pub seed: Option<u32>,
}

#[derive(Deserialize)]
pub struct Access {
    pub action: String,
    pub op: Option<String>,
    pub op_number: Option<usize>,
    pub source: Option<Source>,
}
