//! What the user chooses, and how the environment says it.

use std::{env, error::Error, fmt, path::PathBuf, time::Duration};

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{Target, answers::Run};

/// More than a service with default limits may take over a compile, or over a run on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(600);
const RETRY_FOR: Duration = Duration::from_secs(60);
const MAX_SECONDS: f64 = 1e6;

/// Where the service runs a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RunOn {
    /// A GPU if the service has one for the target, else the simulator. A client that asks for any check,
    /// as a strict one does, always takes the simulator, since a GPU makes none.
    #[default]
    Auto,
    Gpu,
    Simulator,
}

/// Where the back end keeps the kernels that the service has compiled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum KernelCache {
    /// `cubekiln-kernels` in the user's cache folder.
    #[default]
    Usual,
    In(PathBuf),
    Off,
}

/// A client's settings. The runtime needs a `url`, an `export` folder, or both.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// `CUBEKILN_URL`: the service. Without one, nothing runs.
    pub url: Option<String>,
    /// `CUBEKILN_TOKEN`: its bearer token.
    pub token: Option<String>,
    /// `CUBEKILN_TIMEOUT_SECONDS`: how long one request may take.
    pub timeout: Duration,
    /// `CUBEKILN_RETRY_SECONDS`: how long to go on trying a service that is busy or cannot be reached.
    pub retry_for: Duration,
    /// `CUBEKILN_TARGET`: the architecture to compile for, whose features the client advertises.
    pub target: Target,
    /// `CUBEKILN_DEVICE`.
    pub device: RunOn,
    /// `CUBEKILN_STRICT`, on by default: a finding that does not stop a run, such as a race, fails the launch all the
    /// same. A failed launch that no read or sync reports fails the process when it ends.
    pub strict: bool,
    /// `CUBEKILN_PEDANTIC`: as `strict`, and a warning fails the launch too.
    pub pedantic: bool,
    /// `CUBEKILN_VALIDATE`: an overrun that a checked kernel's guard hides is a finding.
    pub validate: bool,
    /// `CUBEKILN_SCHEDULES`: how many orders to try. By default a strict client tries several if a kernel has atomics.
    pub schedules: Option<u32>,
    /// `CUBEKILN_SEED`: the one order to run every launch in, as a finding gave it.
    pub seed: Option<u32>,
    /// `CUBEKILN_EXPORT`: a folder to write each kernel to, with its first launch and those that fail.
    pub export: Option<PathBuf>,
    /// `CUBEKILN_OPTIONS`: the service's compile options.
    pub options: Map<String, Value>,
    /// `CUBEKILN_BUNDLE`: a file of compiled kernels, for the back end.
    pub bundle: Option<PathBuf>,
    /// `CUBEKILN_KERNEL_CACHE`: a folder, or `off`.
    pub kernel_cache: KernelCache,
    /// `CUBEKILN_VERBOSE`: the runtime shows the warnings of other crates' kernels. The back end says where each kernel
    /// came from, and how long that took.
    pub verbose: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: None,
            token: None,
            timeout: TIMEOUT,
            retry_for: RETRY_FOR,
            target: Target::default(),
            device: RunOn::default(),
            strict: true,
            pedantic: false,
            validate: false,
            schedules: None,
            seed: None,
            export: None,
            options: Map::new(),
            bundle: None,
            kernel_cache: KernelCache::default(),
            verbose: false,
        }
    }
}

/// Settings that no client can be made from. The message says what to change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingsError(String);

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for SettingsError {}

impl Settings {
    /// Reads the `CUBEKILN_*` variables. An empty one counts as unset.
    pub fn from_env() -> Result<Self, SettingsError> {
        Self::from_variables(|name| env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, SettingsError> {
        let text = |name: &str| lookup(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let default = Self::default();
        Ok(Self {
            url: text("CUBEKILN_URL"),
            token: text("CUBEKILN_TOKEN"),
            timeout: given("CUBEKILN_TIMEOUT_SECONDS", text, |value| seconds(value, 0.001))?.unwrap_or(default.timeout),
            retry_for: given("CUBEKILN_RETRY_SECONDS", text, |value| seconds(value, 0.0))?.unwrap_or(default.retry_for),
            target: parsed("CUBEKILN_TARGET", text, str::parse)?,
            device: parsed("CUBEKILN_DEVICE", text, |value| match value {
                "auto" => Ok(RunOn::Auto),
                "gpu" => Ok(RunOn::Gpu),
                "simulator" => Ok(RunOn::Simulator),
                _ => Err("auto, gpu or simulator".into()),
            })?,
            strict: given("CUBEKILN_STRICT", text, switch)?.unwrap_or(default.strict),
            pedantic: parsed("CUBEKILN_PEDANTIC", text, switch)?,
            validate: parsed("CUBEKILN_VALIDATE", text, switch)?,
            schedules: given("CUBEKILN_SCHEDULES", text, |value| match value.parse() {
                Ok(count @ 1..=64) => Ok(count),
                _ => Err("a number from 1 to 64".into()),
            })?,
            seed: given("CUBEKILN_SEED", text, |value| value.parse().map_err(|_| "a whole number below 2^32".into()))?,
            export: text("CUBEKILN_EXPORT").map(PathBuf::from),
            options: parsed("CUBEKILN_OPTIONS", text, |value| {
                serde_json::from_str(value).map_err(|_| r#"a JSON object, such as {"fast_math": true}"#.into())
            })?,
            bundle: text("CUBEKILN_BUNDLE").map(PathBuf::from),
            kernel_cache: parsed("CUBEKILN_KERNEL_CACHE", text, |value| match value {
                "off" => Ok(KernelCache::Off),
                folder => Ok(KernelCache::In(folder.into())),
            })?,
            verbose: parsed("CUBEKILN_VERBOSE", text, switch)?,
        })
    }

    /// These settings, if a runtime can work with them.
    pub fn checked(self) -> Result<Self, SettingsError> {
        if self.url.is_none() && self.export.is_none() {
            return Err(SettingsError(
                "Set CUBEKILN_URL to the address of a service (`cubekiln serve` listens at http://127.0.0.1:8000), \
                 or CUBEKILN_EXPORT to a folder to write the kernels to."
                    .into(),
            ));
        }
        self.with_valid_url()
    }

    /// The fields of a run request that choose the device and the checks.
    pub(crate) fn run_fields(&self) -> Map<String, Value> {
        let mut fields = Map::new();
        let mut set = |name: &str, value| fields.insert(name.into(), value);
        match (self.seed, self.schedules) {
            (Some(seed), _) => set("seed", json!(seed)),
            (None, Some(count)) => set("schedules", json!(count)),
            (None, None) if self.fails_on_findings() && self.device != RunOn::Gpu => set("schedules", json!("auto")),
            (None, None) => None,
        };
        if self.validate {
            set("validate", json!(true));
        }
        let needs_the_simulator = self.device == RunOn::Auto && !fields.is_empty();
        fields.insert("device".into(), json!(if needs_the_simulator { RunOn::Simulator } else { self.device }));
        fields
    }

    /// The flags with which `cubekiln run` compiles and checks as this client does.
    pub(crate) fn run_flags(&self) -> Vec<String> {
        let mut fields = Map::from_iter([("target".into(), json!(self.target.to_string()))]);
        fields.extend(self.options.clone());
        fields.extend(self.run_fields());
        fields.extend(self.pedantic.then(|| ("pedantic".into(), json!(true))));
        let flag = |(field, value): (String, Value)| match (field.replace('_', "-"), value) {
            (name, Value::Bool(true)) => format!("--{name}"),
            (name, Value::Bool(false)) => format!("--no-{name}"),
            (name, Value::String(text)) => format!("--{name}={text}"),
            (name, number) => format!("--{name}={number}"),
        };
        fields.into_iter().map(flag).collect()
    }

    pub fn fails_on_findings(&self) -> bool {
        self.strict || self.pedantic
    }

    /// Whether kernels are compiled for bindings that may overlap.
    pub fn allows_overlap(&self) -> bool {
        self.options.get("overlapping_buffers").is_some_and(|value| value == true)
    }

    /// Whether this run fails its launch.
    pub fn rejects(&self, run: &Run) -> bool {
        run.status != "ok"
            || (self.fails_on_findings() && !run.findings.is_empty())
            || (self.pedantic && !run.warnings.is_empty())
    }

    pub(crate) fn with_valid_url(self) -> Result<Self, SettingsError> {
        match &self.url {
            Some(url) if !url.starts_with("http://") && !url.starts_with("https://") => {
                Err(SettingsError(format!("CUBEKILN_URL must start with http:// or https://, but is `{url}`.")))
            }
            _ => Ok(self),
        }
    }
}

fn switch(value: &str) -> Result<bool, String> {
    match value.to_ascii_lowercase().as_str() {
        "1" | "true" => Ok(true),
        "0" | "false" => Ok(false),
        _ => Err("1 or 0".into()),
    }
}

fn seconds(value: &str, least: f64) -> Result<Duration, String> {
    let seconds = value.parse().ok().filter(|seconds| (least..=MAX_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| format!("a number of seconds from {least} to {MAX_SECONDS}"))
}

/// A variable's value, if it is set. The error of `parse` says what the value may be.
fn given<T>(
    name: &str,
    text: impl Fn(&str) -> Option<String>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, SettingsError> {
    let Some(value) = text(name) else {
        return Ok(None);
    };
    parse(&value).map(Some).map_err(|wanted| SettingsError(format!("{name} must be {wanted}, but is `{value}`.")))
}

/// The same, or its type's default if it is unset.
fn parsed<T: Default>(
    name: &str,
    text: impl Fn(&str) -> Option<String>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T, SettingsError> {
    Ok(given(name, text, parse)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Settings, SettingsError> {
        let lookup = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        Settings::from_variables(lookup)?.checked()
    }

    #[test]
    fn every_variable_is_read() {
        let settings = read(&[
            ("CUBEKILN_URL", "https://kiln.example"),
            ("CUBEKILN_TOKEN", "secret\r\n"),
            ("CUBEKILN_TARGET", "sm_80"),
            ("CUBEKILN_DEVICE", "gpu"),
            ("CUBEKILN_STRICT", "0"),
            ("CUBEKILN_TIMEOUT_SECONDS", "30"),
            ("CUBEKILN_RETRY_SECONDS", "0.5"),
            ("CUBEKILN_EXPORT", "kernels"),
            ("CUBEKILN_OPTIONS", r#"{"fma": false}"#),
            ("CUBEKILN_BUNDLE", "kernels.bundle"),
            ("CUBEKILN_KERNEL_CACHE", "off"),
            ("CUBEKILN_VERBOSE", "true"),
        ])
        .unwrap();
        assert_eq!(settings.url.unwrap(), "https://kiln.example");
        assert_eq!(settings.token.unwrap(), "secret");
        assert_eq!((settings.target.sm, settings.device, settings.strict), (80, RunOn::Gpu, false));
        assert_eq!((settings.timeout, settings.retry_for), (Duration::from_secs(30), Duration::from_millis(500)));
        assert_eq!(settings.export.unwrap(), PathBuf::from("kernels"));
        assert_eq!(settings.options["fma"], false);
        assert_eq!(settings.bundle.unwrap(), PathBuf::from("kernels.bundle"));
        assert_eq!((settings.kernel_cache, settings.verbose), (KernelCache::Off, true));
    }

    #[test]
    fn any_check_chooses_the_simulator() {
        let fields =
            |variables: &[_]| json!(read(&[variables, &[("CUBEKILN_EXPORT", "k")]].concat()).unwrap().run_fields());
        let lenient = ("CUBEKILN_STRICT", "0");
        assert_eq!(fields(&[]), json!({"device": "simulator", "schedules": "auto"}));
        assert_eq!(fields(&[lenient]), json!({"device": "auto"}));
        assert_eq!(fields(&[lenient, ("CUBEKILN_PEDANTIC", "1")]), fields(&[]));
        assert_eq!(fields(&[("CUBEKILN_SCHEDULES", "3")]), json!({"device": "simulator", "schedules": 3}));
        assert_eq!(fields(&[("CUBEKILN_SEED", "7")]), json!({"device": "simulator", "seed": 7}));
        assert_eq!(fields(&[lenient, ("CUBEKILN_VALIDATE", "1")]), json!({"device": "simulator", "validate": true}));
        assert_eq!(fields(&[("CUBEKILN_DEVICE", "gpu")]), json!({"device": "gpu"}));
    }

    #[test]
    fn a_wrong_value_is_named_with_what_it_may_be() {
        for (name, value, wanted) in [
            ("CUBEKILN_URL", "", "CUBEKILN_EXPORT"),
            ("CUBEKILN_URL", "localhost:8000", "http://"),
            ("CUBEKILN_TARGET", "h100", "sm_90"),
            ("CUBEKILN_DEVICE", "cpu", "simulator"),
            ("CUBEKILN_STRICT", "always", "1 or 0"),
            ("CUBEKILN_SCHEDULES", "65", "1 to 64"),
            ("CUBEKILN_TIMEOUT_SECONDS", "0", "seconds"),
            ("CUBEKILN_RETRY_SECONDS", "inf", "seconds"),
            ("CUBEKILN_SEED", "-1", "whole number"),
            ("CUBEKILN_OPTIONS", "fast_math", "JSON object"),
        ] {
            let message = read(&[(name, value)]).err().unwrap().to_string();
            assert!(message.contains(name) && message.contains(wanted), "{message}");
        }
    }
}
