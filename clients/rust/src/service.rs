//! The calls that the runtime makes to the service.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use ureq::{Agent, tls::TlsConfig};

use crate::{RunOn, Settings};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Far past the service's default limits on a compile and a run, so that only a hung service meets it.
const CALL_TIMEOUT: Duration = Duration::from_secs(900);
/// How long to go on asking a service that says it is busy.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Service {
    agent: Agent,
    url: String,
    token: Option<String>,
    target: String,
    device: RunOn,
    options: Value,
}

pub(crate) enum CallError {
    /// The service understood, and will not take this kernel or launch.
    Refused(Vec<Diagnostic>),
    NoSuchKey,
    /// It could not be reached, or failed.
    Unavailable(String),
}

#[derive(Deserialize)]
struct Problem {
    detail: String,
    diagnostics: Vec<Diagnostic>,
}

#[derive(Deserialize)]
pub(crate) struct Diagnostic {
    pub code: String,
    pub message: String,
    pub op: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Compiled {
    pub key: String,
    pub manifest: Manifest,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Deserialize)]
pub(crate) struct Manifest {
    pub bindings: Vec<Binding>,
}

#[derive(Deserialize)]
pub(crate) struct Binding {
    pub read: bool,
    pub written: bool,
}

#[derive(Deserialize)]
pub(crate) struct Run {
    pub status: String,
    pub reason: Option<String>,
    pub buffers: Vec<Buffer>,
    pub findings: Vec<Finding>,
    pub stdout: String,
    pub truncated: bool,
}

#[derive(Deserialize)]
pub(crate) struct Buffer {
    pub data: String,
}

#[derive(Deserialize)]
pub(crate) struct Finding {
    pub kind: String,
    pub message: String,
    pub accesses: Vec<Access>,
}

#[derive(Deserialize)]
pub(crate) struct Access {
    pub action: String,
    pub op: Option<String>,
}

impl Service {
    pub fn new(url: &str, settings: &Settings) -> Self {
        #[allow(deprecated, reason = "its successor is a large C library, and would slow every user's build")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).build())
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(CALL_TIMEOUT));
        let device = match settings.device {
            RunOn::Auto if settings.strict => RunOn::Simulator,
            chosen => chosen,
        };
        let mut options = settings.options.clone();
        if options.get("backend").is_some_and(|backend| backend == "nvrtc") {
            // The simulator runs NVRTC's build with line info. Asking for that one saves a second compile.
            options.entry("line_info").or_insert(true.into());
        }
        Self {
            agent: config.build().into(),
            url: url.trim_end_matches('/').to_owned(),
            token: settings.token.clone(),
            target: settings.target.to_string(),
            device,
            options: options.into(),
        }
    }

    pub fn compile(&self, kernel: &Value) -> Result<Compiled, CallError> {
        self.post("compile", &json!({"kernel": kernel, "target": self.target, "options": self.options, "outputs": []}))
    }

    /// Runs by the key, and sends the kernel itself only if the service's cache has dropped it.
    pub fn run(&self, key: &str, kernel: &Value, launch: Value) -> Result<Run, CallError> {
        let mut request = json!({"key": key, "device": self.device});
        request["launch"] = launch;
        match self.post("run", &request) {
            Err(CallError::NoSuchKey) => self.post(
                "run",
                &json!({
                    "kernel": kernel,
                    "target": self.target,
                    "options": self.options,
                    "device": self.device,
                    "launch": request["launch"],
                }),
            ),
            answer => answer,
        }
    }

    fn post<T: DeserializeOwned>(&self, route: &str, request: &Value) -> Result<T, CallError> {
        let url = format!("{}/v1/{route}", self.url);
        let unavailable = |cause: String| CallError::Unavailable(format!("{url} {cause}"));
        let (status, body) = self
            .post_until_taken(&url, &request.to_string())
            .map_err(|error| unavailable(format!("cannot be reached ({error}). Is `cubekiln serve` running there?")))?;
        let foreign = |error| unavailable(format!("answered {status}, but not as cubekiln does ({error})."));
        if status == 200 {
            return serde_json::from_slice(&body).map_err(foreign);
        }
        let Problem { detail, diagnostics } = serde_json::from_slice(&body).map_err(foreign)?;
        Err(match status {
            413 | 422 => CallError::Refused(diagnostics),
            404 if diagnostics.iter().any(|diagnostic| diagnostic.code == "no-such-key") => CallError::NoSuchKey,
            401 => unavailable("wants a valid token in CUBEKILN_TOKEN.".into()),
            _ => unavailable(format!("answered {status}: {detail}")),
        })
    }

    /// The status and body of the first answer that does not ask us to come back.
    fn post_until_taken(&self, url: &str, body: &str) -> Result<(u16, Vec<u8>), ureq::Error> {
        let started = Instant::now();
        loop {
            let mut request = self.agent.post(url).content_type("application/json");
            if let Some(token) = &self.token {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let mut answer = request.send(body)?;
            let seconds = answer.headers().get("Retry-After").and_then(|value| value.to_str().ok()?.parse().ok());
            match seconds.map(|seconds: u32| Duration::from_secs(seconds.max(1).into())) {
                Some(wait) if started.elapsed() + wait < PATIENCE => thread::sleep(wait),
                _ => return Ok((answer.status().as_u16(), answer.body_mut().with_config().read_to_vec()?)),
            }
        }
    }
}
