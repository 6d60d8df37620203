//! What this runtime does beyond CubeCL's own tests. These need a service at `CUBEKILN_URL`.

mod autotune;
mod checks;
mod connection;
mod export;
mod findings;
mod kernels;
mod memory;
mod relay;
mod supplier;
mod targets;
mod third_party;

use std::{env, process::Command};

use cubecl_core::prelude::*;
use cubekiln::Settings;

/// The environment's service with default settings, after `change`.
fn client(change: impl FnOnce(&mut Settings)) -> Client {
    let mut settings = Settings::default();
    settings.url = Some(service_url());
    settings.token = Settings::from_env().unwrap().token;
    settings.device = cubekiln::RunOn::Simulator;
    change(&mut settings);
    cubekiln::client(settings).unwrap()
}

fn service_url() -> String {
    let url = Settings::from_env().unwrap().url.expect("these tests need a service at CUBEKILN_URL");
    url.trim_end_matches('/').to_owned()
}

/// The status and body of the service's answer to a POST, or to a GET if there is no body.
fn call(path: &str, body: Option<&[u8]>) -> (u16, Vec<u8>) {
    let agent: ureq::Agent = ureq::Agent::config_builder().http_status_as_error(false).build().into();
    let token = Settings::from_env().unwrap().token.unwrap_or_default();
    let request = ureq::http::Request::builder()
        .method(if body.is_some() { "POST" } else { "GET" })
        .uri(service_url() + path)
        .header("Authorization", format!("Bearer {token}"));
    let mut answer = agent.run(request.body(body.unwrap_or_default()).unwrap()).unwrap();
    (answer.status().as_u16(), answer.body_mut().read_to_vec().unwrap())
}

struct Ended {
    passed: bool,
    stdout: String,
    stderr: String,
}

/// Runs an ignored test in a process of its own. Of the settings, it inherits only the service's.
fn run_alone(test: &str, variables: &[(&str, &str)]) -> Ended {
    let mut command = Command::new(env::current_exe().unwrap());
    for (name, _) in env::vars() {
        if name.starts_with("CUBEKILN_") && !["CUBEKILN_URL", "CUBEKILN_TOKEN"].contains(&name.as_str()) {
            command.env_remove(name);
        }
    }
    command.args(["--ignored", "--exact", test]).env_remove("RUST_TEST_NOCAPTURE").envs(variables.iter().copied());
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_mentions(&stdout, &["running 1 test"]);
    Ended { passed: output.status.success(), stdout, stderr }
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}
