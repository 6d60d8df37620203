//! Streams and events. Work has finished when its call returns, so nothing ever waits.

use std::time::Instant;

use crate::state::*;

/// The null stream, `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD`.
const LAST_DEFAULT_STREAM: Handle = 2;

impl Driver {
    pub fn check_stream(&mut self, stream: Handle) -> Outcome {
        if stream <= LAST_DEFAULT_STREAM { Ok(()) } else { self.streams.get(stream).copied() }
    }
}

fn with_handle(body: impl FnOnce(&mut Driver) -> Outcome) -> Status {
    after_init(|driver| on_handle(driver, body))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamCreate(stream: Option<&mut Handle>, flags: u32) -> Status {
    in_context(|driver| {
        require(flags <= 1, "a stream's flags are CU_STREAM_DEFAULT or CU_STREAM_NON_BLOCKING")?;
        give(stream, driver.streams.add(()))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Status {
    with_handle(|driver| driver.streams.remove(stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    with_handle(|driver| driver.check_stream(stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) -> Status {
    with_handle(|driver| {
        require(flags == 0, "outside a capture the flags of a wait must be 0")?;
        driver.events.get(event)?;
        driver.check_stream(stream)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventCreate(event: Option<&mut Handle>, flags: u32) -> Status {
    in_context(|driver| {
        require(flags <= 1, "the stand-in has only events that keep time")?;
        give(event, driver.events.add(None))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventDestroy_v2(event: Handle) -> Status {
    with_handle(|driver| driver.events.remove(event))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Status {
    with_handle(|driver| {
        driver.check_stream(stream)?;
        *driver.events.get(event)? = Some(Instant::now());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventSynchronize(event: Handle) -> Status {
    with_handle(|driver| driver.events.get(event).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventElapsedTime_v2(milliseconds: Option<&mut f32>, start: Handle, end: Handle) -> Status {
    with_handle(|driver| {
        let mut recorded = |event| {
            driver.events.get(event)?.ok_or(Fault(Status::InvalidHandle, "the event was never recorded".into()))
        };
        give(milliseconds, (recorded(end)? - recorded(start)?).as_secs_f32() * 1e3)
    })
}
