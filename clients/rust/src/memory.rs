//! The device's memory, which is this process's, with what of it is still unwritten or was left by a failed launch.

use std::{collections::HashMap, sync::Arc};

use cubecl_environment::{backtrace::BackTrace, stream::StreamId};
use cubecl_ir::MemoryDeviceProperties;
use cubecl_server::{
    config::{CubeClRuntimeConfig, RuntimeConfig},
    logging::ServerLogger,
    memory_management::{
        Cleanup, ErrorGraph, FailureId, ManagedMemoryHandle, MemoryConfiguration, MemoryManagement,
        MemoryManagementOptions, PageUpdate,
    },
    server::{BufferBinding, CopyDescriptor, IoError, ServerError},
    storage::BytesStorage,
    stream::{FailureStore, Failures, StreamFactory, StreamMemory, StreamPool},
};
use cubecl_zspace::striding::try_check_pitched_row_major_strides;
use cubekiln_core::ranges::Ranges;

/// Launches run in the order they arrive, so a stream is no more than a set of memory pools.
pub struct Memory {
    streams: StreamPool<PoolFactory>,
    failures: Failures,
    /// The bytes that nothing has written, by their allocation's address. A pool gives the same few out again.
    unwritten: HashMap<usize, Ranges>,
}

impl Memory {
    pub(crate) fn new(properties: MemoryDeviceProperties, logger: Arc<ServerLogger>) -> Self {
        let failures = Failures::new(logger.clone());
        let max_streams = CubeClRuntimeConfig::get().streaming.max_streams;
        let streams = StreamPool::new(PoolFactory { properties, logger }, max_streams, 0);
        Self { streams, failures, unwritten: HashMap::new() }
    }

    pub(crate) fn pools(&mut self, stream: StreamId) -> &mut MemoryManagement<BytesStorage> {
        &mut self.streams.get_mut(&stream).0
    }

    pub(crate) fn stream_ids(&self) -> Vec<StreamId> {
        self.streams.stream_ids().collect()
    }

    pub(crate) fn allocate(
        &mut self,
        handle: &ManagedMemoryHandle,
        size: u64,
        stream: StreamId,
    ) -> Result<(), IoError> {
        let (pools, failures) = (&mut self.streams.get_mut(&stream).0, self.failures.graph_mut());
        let reserved = pools.reserve(size, PageUpdate::Allow, failures)?;
        pools.bind(reserved, handle.clone(), 0, failures)?;
        // What an earlier test left in the pool must not decide this one's result, nor end up in its export.
        let bytes = pools.get_resource(handle.clone().binding(), None, None)?.write();
        bytes.fill(0);
        self.unwritten.entry(bytes.as_ptr().addr()).or_default().insert(0..size);
        Ok(())
    }

    /// Counted from the binding's start.
    pub(crate) fn unwritten(&mut self, binding: &BufferBinding) -> Result<Vec<[u64; 2]>, IoError> {
        Ok(self.unwritten_of_allocation(binding)?.within(binding.range()))
    }

    pub(crate) fn set_unwritten(&mut self, binding: &BufferBinding, parts: &[[u64; 2]]) -> Result<(), IoError> {
        let whole = binding.range();
        let unwritten = self.unwritten_of_allocation(binding)?;
        unwritten.remove(whole.clone());
        parts.iter().for_each(|[start, end]| unwritten.insert(whole.start + start..whole.start + end));
        Ok(())
    }

    fn unwritten_of_allocation(&mut self, binding: &BufferBinding) -> Result<&mut Ranges, IoError> {
        let allocation = self.pools(binding.stream).get_resource(binding.memory.clone(), None, None)?.write();
        Ok(self.unwritten.entry(allocation.as_ptr().addr()).or_default())
    }

    pub(crate) fn clean_up(&mut self, stream: StreamId) {
        self.streams.get_mut(&stream).0.cleanup(Cleanup::Explicit, self.failures.graph_mut());
    }

    pub(crate) fn bytes(&mut self, binding: &BufferBinding) -> Result<&mut [u8], IoError> {
        let allocation = self.pools(binding.stream).get_resource(binding.memory.clone(), None, None)?.write();
        let range = binding.range();
        let bytes = allocation.get_mut(range.start as usize..range.end as usize);
        bytes.ok_or_else(|| invalid(format!("A handle's offsets give the bytes {range:?} of {}.", binding.size)))
    }

    /// A tensor's elements, without the padding between its rows.
    pub(crate) fn read(&mut self, tensor: &CopyDescriptor) -> Result<Vec<u8>, IoError> {
        let mut data = Vec::new();
        self.rows(tensor)?.for_each(|(_, row)| data.extend_from_slice(row));
        Ok(data)
    }

    pub(crate) fn write(&mut self, tensor: &CopyDescriptor, mut data: &[u8]) -> Result<(), IoError> {
        let given = data.len();
        let mut written = Vec::new();
        for (start, row) in self.rows(tensor)? {
            let Some((head, rest)) = data.split_at_checked(row.len()) else {
                return Err(invalid(format!("{given} bytes are too few for a tensor of shape {:?}.", tensor.shape)));
            };
            row.copy_from_slice(head);
            data = rest;
            written.push(start..start + head.len() as u64);
        }
        let unwritten = self.unwritten_of_allocation(&tensor.handle)?;
        written.into_iter().for_each(|row| unwritten.remove(row));
        Ok(())
    }

    /// Each with its offset in the allocation.
    fn rows(&mut self, tensor: &CopyDescriptor) -> Result<impl Iterator<Item = (u64, &mut [u8])>, IoError> {
        let CopyDescriptor { handle, shape, strides, elem_size } = tensor;
        let total = shape.iter().product::<usize>() * elem_size;
        let (width, pitch, count) = match (&shape[..], &strides[..]) {
            _ if total == 0 => (0, 1, 0),
            ([], _) => (total, total, 1),
            _ if try_check_pitched_row_major_strides(shape, strides).is_err() => {
                return Err(IoError::UnsupportedStrides { backtrace: BackTrace::default() });
            }
            ([.., width], [.., pitch, _]) => (width * elem_size, pitch * elem_size, total / (width * elem_size)),
            _ => (total, total, 1),
        };
        let bytes = self.bytes(handle)?;
        if count > 0 && (count - 1) * pitch + width > bytes.len() {
            return Err(invalid(format!("A tensor of shape {shape:?} does not fit its {} bytes.", bytes.len())));
        }
        let starts = (handle.range().start..).step_by(pitch);
        Ok(starts.zip(bytes.chunks_mut(pitch).take(count).map(move |row| &mut row[..width])))
    }
}

fn invalid(description: String) -> IoError {
    IoError::Unknown { description, backtrace: BackTrace::default() }
}

impl FailureStore for Memory {
    type Factory = PoolFactory;

    fn split(&mut self) -> (&mut StreamPool<PoolFactory>, &mut Failures) {
        (&mut self.streams, &mut self.failures)
    }

    fn parts(&self) -> (&StreamPool<PoolFactory>, &Failures) {
        (&self.streams, &self.failures)
    }
}

pub struct PoolFactory {
    properties: MemoryDeviceProperties,
    logger: Arc<ServerLogger>,
}

impl StreamFactory for PoolFactory {
    type Stream = Pools;

    fn create(&mut self) -> Result<Pools, ServerError> {
        Ok(Pools(MemoryManagement::from_configuration(
            BytesStorage::default(),
            &self.properties,
            MemoryConfiguration::ExclusivePages,
            self.logger.clone(),
            MemoryManagementOptions::new("cubekiln"),
        )))
    }
}

pub struct Pools(MemoryManagement<BytesStorage>);

impl StreamMemory for Pools {
    fn failure(&self, binding: &BufferBinding) -> Option<FailureId> {
        self.0.failure(&binding.memory, binding.range())
    }

    fn taint(&mut self, binding: &BufferBinding, failure: FailureId, failures: &mut ErrorGraph) {
        self.0.taint(&binding.memory, binding.range(), failure, failures);
    }

    fn written(&mut self, binding: &BufferBinding, failures: &mut ErrorGraph) {
        self.0.written(&binding.memory, binding.range(), failures);
    }
}
