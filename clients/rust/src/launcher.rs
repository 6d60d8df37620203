//! Takes a kernel to the export folder and to the service, and its results back.

use std::{
    cell::OnceCell,
    collections::HashMap,
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use cubecl_ir::DeviceProperties;
use cubecl_server::{
    compiler::CompilationError,
    id::KernelId,
    kernel::{BufferIOAttr, CubeKernel, define_kernel},
    server::{KernelArguments, LaunchError, ServerError},
    validation::{validate_cube_dim, validate_units},
};
use cubekiln_core::{
    answers::{Compiled, Run},
    export,
    kernel::Kernel,
    launch::Launch,
    log::Log,
    report,
    service::{CallError, Extras, Service},
    third_party::ThirdParty,
    trials::Trials,
};

use crate::{
    Settings, autotune, definition,
    errors::{self, failure},
    launch,
    memory::Memory,
};

pub(crate) struct Launcher {
    settings: Settings,
    service: Option<Service>,
    kernels: HashMap<KernelId, Known>,
    trials: Trials,
    /// The note on the first launch that failed in these words, which has been exported.
    replays: HashMap<String, String>,
    pub log: Log,
}

struct Known {
    /// The function's name and a hash of its types, sizes and comptime arguments, which tells its variants apart.
    name: String,
    kernel: Kernel,
    /// The same with its source locations, if it has any, once something has needed them.
    located: OnceCell<Option<Kernel>>,
    /// None with no service.
    key: Option<String>,
    /// What the kernel does with each binding. It is empty with no service, and CubeCL then goes by the signature.
    io: Vec<BufferIOAttr>,
    launched: bool,
    /// Its crate, if its warnings are only counted.
    third_party: Option<ThirdParty>,
}

impl Launcher {
    pub fn new(settings: &Settings) -> Self {
        let mut settings = settings.clone();
        if settings.options.get("backend").is_some_and(|backend| backend == "nvrtc") {
            // The simulator runs NVRTC's build with line info. Asking for that one saves a second compile.
            settings.options.entry("line_info").or_insert(true.into());
        }
        let service = settings.url.as_deref().map(|url| Service::new(url, &settings));
        Self {
            settings,
            service,
            kernels: HashMap::new(),
            trials: Trials::default(),
            replays: HashMap::new(),
            log: Log::default(),
        }
    }

    /// Exports and compiles a kernel the first time it is seen, and says what it does with each binding.
    pub fn prepare(
        &mut self,
        id: &KernelId,
        kernel: &dyn CubeKernel,
        properties: &DeviceProperties,
    ) -> Result<Vec<BufferIOAttr>, ServerError> {
        if let Some(known) = self.kernels.get(id) {
            return Ok(known.io.clone());
        }
        autotune::refuse_probes(kernel).map_err(LaunchError::from)?;
        validate_cube_dim(properties, id)?;
        validate_units(properties, id)?;
        let mut known = Known::of(kernel, &self.settings).map_err(LaunchError::from)?;
        let name = &known.name;
        if let Some(folder) = &self.settings.export {
            export::kernel(folder, name, known.located(kernel).unwrap_or(&known.kernel)).map_err(failure)?;
        }
        if let Some(service) = &self.service {
            let compiled: Compiled = service
                .compile(&known.kernel, || known.located(kernel).cloned(), self.settings.target, None)
                .map_err(|error| call_error(name, error, &self.settings))?;
            match (&compiled.diagnostics[..], known.third_party) {
                ([], _) => {}
                (_, Some(owner)) => owner.count_warnings_of(name),
                (warnings, None) => self.log.say(&format!("Kernel `{name}` has warnings:{}", report::list(warnings))),
            }
            known.key = Some(compiled.key);
            known.io = compiled.manifest.bindings.iter().map(definition::usage).collect();
        }
        Ok(self.kernels.entry(id.clone()).or_insert(known).io.clone())
    }

    /// Runs a kernel that `prepare` took, and puts what it wrote into `memory`. Gives its cost, if it `is_timed`.
    pub fn run(
        &mut self,
        kernel: &dyn CubeKernel,
        cube_count: [u32; 3],
        arguments: &KernelArguments,
        memory: &mut Memory,
        is_timed: bool,
    ) -> Result<Duration, ServerError> {
        let id = kernel.id();
        let known = self.kernels.get_mut(&id).expect("a kernel is prepared before it is run");
        let launch = launch::load(cube_count, arguments, memory)?;
        if let Some(folder) = self.settings.export.as_ref().filter(|_| !known.launched) {
            export::launch(folder, &known.name, &launch).map_err(failure)?;
        }
        known.launched = true;
        let known = &self.kernels[&id];
        let (Some(service), Some(key)) = (&self.service, &known.key) else {
            self.log
                .say("There is no CUBEKILN_URL, so kernels are only exported. Nothing runs, and no buffer changes.");
            // A later launch must not be exported with this one's outputs marked as never written.
            arguments.buffers_written(None).try_for_each(|output| memory.set_unwritten(output, &[]))?;
            return Ok(Duration::ZERO);
        };

        let check_overlap = !self.settings.allows_overlap() && launch::has_written_overlap(arguments, &known.io);
        let extras = Extras { check_overlap, count_instructions: is_timed };
        let repeated = self.trials.recall(key, &launch);
        let is_new_trial = is_timed && repeated.is_none();
        let run = repeated.map_or_else(|| self.ask(service, key, known, kernel, &launch, extras).map(Arc::new), Ok)?;
        let _ = io::stdout().write_all(run.stdout.as_bytes());
        match report::trouble(&known.name, &run) {
            Some(trouble) if self.settings.rejects(&run) => {
                let note = || replay_note(&known.name, &launch, &self.settings, check_overlap);
                let note = self.replays.entry(trouble.clone()).or_insert_with(note);
                return Err(failure(trouble + note));
            }
            Some(trouble) => self.log.say(&trouble),
            None => {}
        }
        launch::store(&run, arguments, &known.io, memory)?;
        if is_new_trial && run.device == "simulator" {
            // A tuner gives each trial the output that the last one left.
            let again =
                launch::is_idempotent(arguments, &known.io).then(|| launch::load(cube_count, arguments, memory));
            self.trials.remember(key, again.transpose()?.iter().chain([&launch]), run.clone());
        }
        Ok(run.cost())
    }

    /// The service's run, with only the warnings that are to be shown, and with their source lines.
    fn ask(
        &self,
        service: &Service,
        key: &str,
        known: &Known,
        kernel: &dyn CubeKernel,
        launch: &Launch,
        extras: Extras,
    ) -> Result<Run, ServerError> {
        let (name, target) = (&known.name, self.settings.target);
        let mut run =
            service.run(key, &known.kernel, target, launch, extras).map_err(|error| match error.size_limit() {
                Some(limit) => errors::too_large(name, launch.buffer_bytes(), limit),
                None => call_error(name, error, &self.settings),
            })?;
        if extras.check_overlap && run.device != "simulator" {
            let doubt = "Only the simulator can tell whether it needs the option `overlapping_buffers`.";
            self.log.say(&format!("Kernel `{name}` writes a buffer that overlaps another. {doubt}"));
        }
        if let Some(owner) = known.third_party.filter(|_| !run.warnings.is_empty()) {
            owner.count_warnings_of(name);
            run.warnings.clear();
        }
        if run.places().next().is_some()
            && let Some(located) = known.located(kernel)
            && let Err(error) = service.locate(&mut run, located, target)
        {
            self.log.say(&report::failed_call(name, "get its source lines", &error));
        }
        if run.truncated {
            self.log.say(&format!("The service cut short what kernel `{name}` printed, or its findings."));
        }
        Ok(run)
    }
}

/// Exports a launch that failed, if there is a folder for that, and says how to run it again.
fn replay_note(kernel: &str, launch: &Launch, settings: &Settings, check_overlap: bool) -> String {
    let Some(folder) = &settings.export else { return String::new() };
    match export::failed_launch(folder, kernel, launch, settings, check_overlap) {
        Ok(command) => format!("\n  To replay this launch: {command}"),
        Err(cause) => format!("\n  {cause}"),
    }
}

impl Known {
    fn of(kernel: &dyn CubeKernel, settings: &Settings) -> Result<Self, CompilationError> {
        if let Some(source) = kernel.source() {
            let what = format!("`{}` is written in {}", kernel.name(), source.lang);
            return Err(definition::refusal(format!("{what}, and cubekiln takes only #[cube] kernels.")));
        }
        let defined = define_kernel(kernel)?;
        let hash = kernel.id().entrypoint_name("");
        let name = format!("{}{hash}", defined.settings.kernel_name.trim_end_matches(&hash));
        let third_party = ThirdParty::owning(kernel.name()).filter(|_| !settings.verbose && !settings.pedantic);
        let kernel = definition::to_kernel(&name, &defined)?;
        Ok(Self { name, kernel, located: OnceCell::new(), key: None, io: Vec::new(), launched: false, third_party })
    }

    fn located(&self, kernel: &dyn CubeKernel) -> Option<&Kernel> {
        self.located.get_or_init(|| definition::with_locations(&self.kernel, &define_kernel(kernel).ok()?)).as_ref()
    }
}

fn call_error(kernel: &str, error: CallError, settings: &Settings) -> ServerError {
    errors::call_error(kernel, error, settings.target.shared_kib * 1024)
}
