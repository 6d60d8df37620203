//! Device memory, which is the host's under addresses that the host cannot use, and the copies to and from it.

use std::{collections::BTreeMap, slice};

use crate::{device::TOTAL_BYTES, state::*};

const FIRST_ADDRESS: u64 = 0xDE00_0000_0000;
/// Allocations start at multiples of this and never touch, so an overrun meets no neighbour.
const SPACING: u64 = 1 << 20;
const HOST: u32 = 1;
const DEVICE: u32 = 2;

#[derive(Default)]
pub struct Memory {
    allocations: BTreeMap<u64, Vec<u8>>,
    /// No address is used twice, so a stale one is always caught.
    addresses_used: u64,
    pinned: BTreeMap<usize, Vec<u8>>,
}

impl Memory {
    /// The start of the allocation that holds `address`, and its bytes from `address` on.
    pub fn rest_of(&mut self, address: u64) -> Outcome<(u64, &mut [u8])> {
        let before = self.allocations.range_mut(..=address).next_back();
        let rest = before.and_then(|(&start, bytes)| Some((start, bytes.get_mut((address - start) as usize..)?)));
        rest.ok_or_else(|| Fault(Status::InvalidValue, format!("{address:#x} is in no allocation")))
    }

    pub fn at(&mut self, address: u64, length: usize) -> Outcome<&mut [u8]> {
        if length == 0 {
            return Ok(&mut []);
        }
        let overrun =
            || Fault(Status::InvalidValue, format!("{length} bytes at {address:#x} overrun their allocation"));
        self.rest_of(address)?.1.get_mut(..length).ok_or_else(overrun)
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAlloc_v2(address: Option<&mut u64>, length: usize) -> Status {
    cuMemAllocAsync(address, length, 0)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAllocAsync(address: Option<&mut u64>, length: usize, stream: Handle) -> Status {
    in_context(|driver| {
        driver.check_stream(stream)?;
        require(length > 0, "an allocation cannot be empty")?;
        let memory = &mut driver.memory;
        let used: usize = memory.allocations.values().map(Vec::len).sum();
        check(length <= TOTAL_BYTES - used, Status::OutOfMemory, "the device is full")?;
        let start = FIRST_ADDRESS + memory.addresses_used;
        memory.addresses_used += (length as u64 + 1).next_multiple_of(SPACING);
        memory.allocations.insert(start, vec![0; length]);
        give(address, start)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFree_v2(address: u64) -> Status {
    cuMemFreeAsync(address, 0)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFreeAsync(address: u64, stream: Handle) -> Status {
    in_context(|driver| {
        driver.check_stream(stream)?;
        require(driver.memory.allocations.remove(&address).is_some(), "that is not the start of an allocation")
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAllocHost_v2(pointer: Option<&mut *mut u8>, length: usize) -> Status {
    const PAGE: usize = 4096;
    in_context(|driver| {
        let mut block = vec![0u8; length + PAGE];
        let start = block.as_mut_ptr().map_addr(|address| address.next_multiple_of(PAGE));
        driver.memory.pinned.insert(start.addr(), block);
        give(pointer, start)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFreeHost(pointer: *mut u8) -> Status {
    in_context(|driver| require(driver.memory.pinned.remove(&pointer.addr()).is_some(), "that is not pinned memory"))
}

/// One side of `CUDA_MEMCPY2D`.
#[repr(C)]
pub struct Side {
    x_bytes: usize,
    y: usize,
    memory_type: u32,
    host: *mut u8,
    device: u64,
    array: Handle,
    pub pitch: usize,
}

#[repr(C)]
pub struct Copy2D {
    pub from: Side,
    pub to: Side,
    pub width_bytes: usize,
    pub height: usize,
}

impl Side {
    pub fn on_host(host: *const u8, pitch: usize) -> Self {
        Self { x_bytes: 0, y: 0, memory_type: HOST, host: host.cast_mut(), device: 0, array: 0, pitch }
    }

    pub fn on_device(device: u64, pitch: usize) -> Self {
        Self { memory_type: DEVICE, device, ..Self::on_host(std::ptr::null(), pitch) }
    }

    fn row(&self, memory: &mut Memory, row: usize, width: usize) -> Outcome<*mut u8> {
        require(self.pitch >= self.x_bytes + width, "a pitch must cover its row")?;
        let offset = (self.y + row) * self.pitch + self.x_bytes;
        match self.memory_type {
            HOST => require(!self.host.is_null(), "the host pointer is null").map(|()| self.host.wrapping_add(offset)),
            DEVICE => Ok(memory.at(self.device + offset as u64, width)?.as_mut_ptr()),
            _ => Err(Fault(Status::NotSupported, "the stand-in copies only host and device memory".into())),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpy2DAsync_v2(copy: Option<&Copy2D>, stream: Handle) -> Status {
    in_context(|driver| {
        driver.check_stream(stream)?;
        let copy = copy.ok_or(Fault(Status::InvalidValue, "the copy's parameters are null".into()))?;
        let width = copy.width_bytes;
        for row in (0..copy.height).filter(|_| width > 0) {
            let from = copy.from.row(&mut driver.memory, row, width)?;
            let bytes = unsafe { slice::from_raw_parts(from, width) }.to_vec();
            let to = copy.to.row(&mut driver.memory, row, width)?;
            unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), width) };
        }
        Ok(())
    })
}

unsafe fn copy_one_row(from: Side, to: Side, stream: Handle) -> Status {
    unsafe { cuMemcpy2DAsync_v2(Some(&Copy2D { width_bytes: from.pitch, height: 1, from, to }), stream) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, length: usize, stream: Handle) -> Status {
    unsafe { copy_one_row(Side::on_host(from, length), Side::on_device(to, length), stream) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, length: usize, stream: Handle) -> Status {
    unsafe { copy_one_row(Side::on_device(from, length), Side::on_host(to, length), stream) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, length: usize, stream: Handle) -> Status {
    unsafe { copy_one_row(Side::on_device(from, length), Side::on_device(to, length), stream) }
}
