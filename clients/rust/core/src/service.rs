//! The calls that the clients make to the service.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{
    CodeKind, Settings, Target,
    answers::{Compiled, Diagnostic, Run, Verified, Versions},
    binary,
    connection::{Answer, Connection, Payload},
    kernel::Kernel,
    launch::Launch,
};

pub struct Service {
    connection: Connection,
    options: Map<String, Value>,
    /// What every run request says of the device and the checks.
    run_fields: Map<String, Value>,
}

/// What one run asks for beyond the client's settings.
#[derive(Clone, Copy)]
pub struct Extras {
    /// It is a finding if the launch is right only with the option `overlapping_buffers`.
    pub check_overlap: bool,
    /// For [`Run::cost`].
    pub count_instructions: bool,
}

pub enum CallError {
    /// The service understood, and will not take this kernel or launch.
    Refused(Vec<Diagnostic>),
    NoSuchKey,
    /// It could not be reached, or failed.
    Unavailable(String),
}

impl CallError {
    /// The service's sentence on its limit, if the request or the launch's buffers were too large for it.
    pub fn size_limit(&self) -> Option<&str> {
        let Self::Refused(diagnostics) = self else { return None };
        let refusal = diagnostics.iter().find(|it| matches!(it.code.as_str(), "too-large" | "launch-too-large"))?;
        Some(&refusal.message)
    }

    /// How much shared memory the kernel needs, if it was refused for that.
    pub fn shared_bytes_needed(&self) -> Option<usize> {
        let Self::Refused(diagnostics) = self else { return None };
        let refusal = diagnostics.iter().find(|diagnostic| diagnostic.code == "shared-memory")?;
        refusal.message.split(' ').find_map(|word| word.parse().ok())
    }
}

impl Service {
    pub fn new(url: &str, settings: &Settings) -> Self {
        Self {
            connection: Connection::new(url, settings),
            options: settings.options.clone(),
            run_fields: settings.run_fields(),
        }
    }

    /// The fingerprint of the service's compiler, by one quick request.
    pub(crate) fn compiler(&self) -> Result<String, String> {
        let answer = self.connection.get_quickly("/v1/versions")?;
        if !answer.status.is_success() {
            return Err(answer.describe());
        }
        let Versions { compiler } = parse(&answer, &answer.body)?;
        Ok(compiler)
    }

    /// `M` is the part of the manifest that the caller needs. Source locations are slow to print, so `located` is
    /// asked for the kernel with them only if there are diagnostics to place.
    pub fn compile<M: DeserializeOwned>(
        &self,
        kernel: &Kernel,
        located: impl FnOnce() -> Option<Kernel>,
        target: Target,
        output: Option<CodeKind>,
    ) -> Result<Compiled<M>, CallError> {
        let send = |kernel: &Kernel| {
            let mut request = self.naming(kernel, target);
            request["outputs"] = json!(output.as_slice());
            self.compile_body::<M>(&request.to_string())
        };
        let answer = send(kernel);
        let has_diagnostics = match &answer {
            Ok(compiled) => !compiled.diagnostics.is_empty(),
            Err(error) => matches!(error, CallError::Refused(_)) && error.shared_bytes_needed().is_none(),
        };
        match has_diagnostics.then(located).flatten() {
            Some(located) => send(&located),
            None => answer,
        }
    }

    /// A service that has compiled this very request answers by its hash, and is spared the text.
    fn compile_body<M: DeserializeOwned>(&self, body: &str) -> Result<Compiled<M>, CallError> {
        let path = format!("/v1/compile/{}", blake3::hash(body.as_bytes()).to_hex());
        let answer = self.connection.ask(&path, None).map_err(CallError::Unavailable)?;
        match answer.status.is_success() {
            true => parse(&answer, &answer.body).map_err(CallError::Unavailable),
            false => self.post("/v1/compile", body),
        }
    }

    /// Runs by the key, and sends the kernel itself only if the service's cache has dropped it.
    pub fn run(
        &self,
        key: &str,
        kernel: &Kernel,
        target: Target,
        launch: &Launch,
        extras: Extras,
    ) -> Result<Run, CallError> {
        let send = |mut request: Value| {
            for (field, value) in &self.run_fields {
                request[field] = value.clone();
            }
            request["check_overlap"] = extras.check_overlap.into();
            request["count_instructions"] = extras.count_instructions.into();
            request["launch"] = json!(launch);
            let answer = self.accepted("/v1/run", &Payload::binary(&request.to_string(), &launch.attachment))?;
            let json = binary::split(&answer.body).map_or(&answer.body[..], |(json, _)| json);
            let mut run: Run = parse(&answer, json).map_err(CallError::Unavailable)?;
            run.body = answer.body;
            Ok(run)
        };
        match send(json!({"key": key})) {
            Err(CallError::NoSuchKey) => send(self.naming(kernel, target)),
            answer => answer,
        }
    }

    /// A key stands for no one text, so its findings have only op numbers. This looks them up in the text in hand.
    pub fn locate(&self, run: &mut Run, located: &Kernel, target: Target) -> Result<(), CallError> {
        let numbers: Vec<_> = run.places().map(|(number, _)| number).collect();
        let request = json!({"kernel": located, "target": target.to_string(), "locate": numbers});
        let Verified { places } = self.post("/v1/verify", &request.to_string())?;
        for ((_, source), place) in run.places().zip(places) {
            *source = place.source;
        }
        Ok(())
    }

    fn naming(&self, kernel: &Kernel, target: Target) -> Value {
        json!({"kernel": kernel, "target": target.to_string(), "options": self.options})
    }

    fn post<T: DeserializeOwned>(&self, path: &str, body: &str) -> Result<T, CallError> {
        let answer = self.accepted(path, &Payload::json(body))?;
        parse(&answer, &answer.body).map_err(CallError::Unavailable)
    }

    fn accepted(&self, path: &str, payload: &Payload) -> Result<Answer, CallError> {
        let answer = self.connection.ask(path, Some(payload)).map_err(CallError::Unavailable)?;
        if answer.status.is_success() {
            return Ok(answer);
        }
        Err(match (answer.status.as_u16(), answer.problem()) {
            (413 | 422, Some(problem)) => CallError::Refused(problem.diagnostics),
            (404, Some(problem)) if problem.diagnostics.iter().any(|it| it.code == "no-such-key") => {
                CallError::NoSuchKey
            }
            _ => CallError::Unavailable(answer.describe()),
        })
    }
}

/// `json` is the body of an answer that is a success, or a part of it.
fn parse<T: DeserializeOwned>(answer: &Answer, json: &[u8]) -> Result<T, String> {
    let Answer { url, status, .. } = answer;
    serde_json::from_slice(json)
        .map_err(|error| format!("{url} answered {status}, but not as cubekiln does ({error})."))
}
