//! CubeCL's `Server`, which puts the memory and the launcher together and decides who hears of a failure.

use std::{collections::HashMap, fmt, future, sync::Arc};

use cubecl_common::{
    bytes::Bytes,
    device::{DeviceId, DeviceService, ServerUtilitiesHandle, ServiceId},
    profile::ProfileDuration,
};
use cubecl_environment::{future::DynFut, stream::StreamId};
use cubecl_server::{
    allocator::PitchedMemoryLayoutPolicy,
    id::KernelId,
    kernel::CubeKernel,
    logging::ServerLogger,
    memory_management::{ManagedMemoryHandle, MemoryAllocationMode, StreamMemoryReport},
    server::{
        BufferBinding, CopyDescriptor, CubeCount, KernelArguments, ProfileError, ProfilingToken, Server,
        ServerCommunication, ServerError, ServerStorage, ServerUtilities,
    },
    storage::{BytesResource, BytesStorage, ManagedResource},
    stream::{ExecuteScope, FailureStore, ScopedOutcome, WriteScoped, failed_writing},
};

use crate::{
    Settings, autotune, errors, exit, features,
    launcher::Launcher,
    memory::Memory,
    profiler::Profiler,
    runtime::environment_settings,
    unreported::{IS_DEVICE_THREAD, Unreported},
    version::{self, LaunchMode},
};

/// The device behind a client. It runs one launch at a time.
pub struct CubekilnServer {
    utilities: Arc<ServerUtilities>,
    memory: Memory,
    launcher: Launcher,
    profiler: Profiler,
    /// Each stream's first failure since its last sync.
    faults: HashMap<StreamId, ServerError>,
    /// Each stream's first failure that no buffer carries, for its next read or sync. A refused kernel has only its
    /// signature to name its outputs, and some of cubek's take theirs by shared reference.
    unclaimed: HashMap<StreamId, ServerError>,
    /// None unless the client is strict.
    unreported: Option<Unreported>,
}

impl CubekilnServer {
    pub(crate) fn new(device: DeviceId, settings: &Settings) -> Self {
        exit::install_handler();
        autotune::take_one_sample();
        let properties = features::device_properties(settings.target);
        let logger = Arc::new(ServerLogger::default());
        let memory = Memory::new(properties.memory.clone(), logger.clone());
        let layout = PitchedMemoryLayoutPolicy::new(properties.memory.alignment as usize);
        let service = ServiceId::of::<Self>(device);
        let (utilities, _captures) =
            ServerUtilities::init(service, "cubekiln", properties, features::target_properties(), logger, layout);
        Self {
            utilities: Arc::new(utilities),
            memory,
            launcher: Launcher::new(settings),
            profiler: Profiler::new(),
            faults: HashMap::new(),
            unclaimed: HashMap::new(),
            unreported: settings.fails_on_findings().then(|| Unreported::watch(device)),
        }
    }

    fn cube_count(&mut self, count: &CubeCount) -> Result<[u32; 3], ServerError> {
        match count {
            &CubeCount::Static(x, y, z) => Ok([x, y, z]),
            CubeCount::Dynamic(binding) => {
                self.memory.ensure_written([binding].into_iter())?;
                let words = self.memory.bytes(binding)?.as_chunks().0.first_chunk();
                let words = words.ok_or_else(|| errors::failure("A dynamic cube count needs three u32.".into()))?;
                Ok(words.map(u32::from_ne_bytes))
            }
        }
    }

    /// A failure is on the launch's outputs already, but no one may ever read those.
    fn announce(&mut self, kernel: &KernelId, error: ServerError, unclaimed: bool, stream: StreamId) {
        let summary = errors::summary(kernel.short_name(), &error);
        self.launcher.log.say(&summary);
        let is_expected = errors::is_refusal(&error);
        if let Some(unreported) = self.unreported.as_ref().filter(|_| !is_expected) {
            unreported.add(&error, summary);
        }
        if unclaimed {
            self.unclaimed.entry(stream).or_insert(error);
        } else if !is_expected {
            self.faults.entry(stream).or_insert(error);
        }
    }

    /// Every outcome by which the program can hear of a failed launch goes through here.
    fn report<T>(&self, outcome: Result<T, ServerError>) -> Result<T, ServerError> {
        if let (Err(error), Some(unreported)) = (&outcome, &self.unreported) {
            unreported.mark_reported(error);
        }
        outcome
    }
}

impl Server for CubekilnServer {
    unsafe fn launch(
        &mut self,
        kernel: Box<dyn CubeKernel>,
        count: CubeCount,
        arguments: KernelArguments,
        stream: StreamId,
        mode: LaunchMode,
    ) {
        let id = kernel.id();
        let is_skipped = version::only_compiles(mode);
        let prepared = self.launcher.prepare(&id, &*kernel, &self.utilities.properties);
        let outputs: Vec<_> = match is_skipped {
            true => Vec::new(),
            false => arguments.buffers_written(prepared.as_deref().ok()).cloned().collect(),
        };
        let unclaimed = outputs.is_empty() && !is_skipped;
        let io = match prepared {
            Ok(_) if is_skipped => return,
            Ok(io) => io,
            Err(error) => {
                failed_writing(self, stream, outputs, error.clone());
                return self.announce(&id, error, unclaimed, stream);
            }
        };

        let cube_count = self.cube_count(&count);
        if cube_count.as_ref().is_ok_and(|counts| counts.contains(&0)) {
            return;
        }
        let count_buffer = match &count {
            CubeCount::Dynamic(binding) => Some(binding),
            CubeCount::Static(..) => None,
        };
        let inputs = arguments.buffers_read(Some(&io)).chain(count_buffer);
        let outcome = ExecuteScope::launching(self, id.clone(), stream, inputs, outputs).execute(|server| {
            let is_timed = server.profiler.is_timing();
            let cost = server.launcher.run(&*kernel, cube_count?, &arguments, &mut server.memory, is_timed)?;
            server.profiler.advance(cost);
            Ok(())
        });
        if let ScopedOutcome::Failed(error) = outcome {
            self.announce(&id, error, unclaimed, stream);
        }
    }

    fn initialize_memory(
        &mut self,
        handle: ManagedMemoryHandle,
        size: u64,
        stream: StreamId,
    ) -> Result<(), ServerError> {
        let allocated = self.memory.allocate(&handle, size, stream).map_err(ServerError::from);
        allocated.inspect_err(|error| self.memory.fail_unallocated(&handle, error.clone()))
    }

    fn read(&mut self, tensors: Vec<CopyDescriptor>, stream: StreamId) -> DynFut<Result<Vec<Bytes>, ServerError>> {
        if let Some(error) = self.unclaimed.remove(&stream) {
            return Box::pin(future::ready(self.report(Err(error))));
        }
        let contents = self
            .memory
            .ensure_written(tensors.iter().map(|tensor| &tensor.handle))
            .and_then(|()| tensors.iter().map(|tensor| Ok(Bytes::from_bytes_vec(self.memory.read(tensor)?))).collect());
        Box::pin(future::ready(self.report(contents)))
    }

    fn write(&mut self, tensors: Vec<(CopyDescriptor, Bytes)>, stream: StreamId) {
        for (tensor, data) in tensors {
            ExecuteScope::over(self, stream, vec![tensor.handle.clone()])
                .execute(|server| Ok(server.memory.write(&tensor, &data)?));
        }
    }

    fn sync(&mut self, handles: Vec<BufferBinding>, stream: StreamId) -> DynFut<Result<(), ServerError>> {
        let fault = self.faults.remove(&stream).or(self.unclaimed.remove(&stream));
        let outcome = self.check(handles, stream).and(fault.map_or(Ok(()), Err));
        Box::pin(future::ready(self.report(outcome)))
    }

    fn check(&mut self, handles: Vec<BufferBinding>, _stream: StreamId) -> Result<(), ServerError> {
        self.report(self.memory.ensure_written(handles.iter()))
    }

    fn flush(&mut self, _stream: StreamId) -> Result<(), ServerError> {
        Ok(())
    }

    fn logger(&self) -> Arc<ServerLogger> {
        self.utilities.logger.clone()
    }

    fn utilities(&self) -> Arc<ServerUtilities> {
        self.utilities.clone()
    }

    fn stream_ids(&self) -> Vec<StreamId> {
        self.memory.stream_ids()
    }

    fn memory_report(&mut self, stream: StreamId) -> Option<StreamMemoryReport> {
        Some(StreamMemoryReport { stream, pools: self.memory.pools(stream).memory_report(), auxiliary: Vec::new() })
    }

    fn memory_cleanup(&mut self, stream: StreamId) -> Result<(), ServerError> {
        self.memory.clean_up(stream);
        Ok(())
    }

    fn allocation_mode(&mut self, mode: MemoryAllocationMode, stream: StreamId) {
        self.memory.pools(stream).mode(mode);
    }

    fn start_profile(&mut self, _stream: StreamId) -> Result<ProfilingToken, ServerError> {
        Ok(self.profiler.start())
    }

    fn end_profile(&mut self, _stream: StreamId, token: ProfilingToken) -> Result<ProfileDuration, ProfileError> {
        self.profiler.stop(token)
    }
}

impl ServerStorage for CubekilnServer {
    type Storage = BytesStorage;

    fn get_resource(
        &mut self,
        binding: BufferBinding,
        _stream: StreamId,
    ) -> Result<ManagedResource<BytesResource>, ServerError> {
        self.report(self.memory.ensure_written([&binding].into_iter()))?;
        // The caller may write through it unseen.
        self.memory.set_unwritten(&binding, &[])?;
        let pools = self.memory.pools(binding.stream);
        Ok(pools.managed_resource(binding.memory, binding.offset_start, binding.offset_end)?)
    }
}

impl WriteScoped for CubekilnServer {
    type Streams = Memory;

    fn write_streams(&mut self) -> &mut Memory {
        &mut self.memory
    }

    fn on_failure(&mut self, _stream: StreamId, error: &ServerError) {
        self.profiler.fail(error);
    }
}

impl ServerCommunication for CubekilnServer {}

impl DeviceService for CubekilnServer {
    fn init(device: DeviceId) -> Self {
        Self::new(device, environment_settings())
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        // CubeCL calls this as the device's thread starts, and on that thread.
        IS_DEVICE_THREAD.set(true);
        self.utilities.clone()
    }
}

impl fmt::Debug for CubekilnServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CubekilnServer").field(&self.utilities.properties.identity.name).finish()
    }
}
