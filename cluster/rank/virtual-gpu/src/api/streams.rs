//! Streams and events. Asking whether work has finished makes it finish.

use std::ffi::c_void;
use std::time::Instant;

use haloscope_runtime::readings::UNKNOWN_CALLER;

use super::{Out, answer, hip, with};
use crate::Runtime;
use crate::error::{Code, Result};
use crate::graphs::{HostFunction, Work};
use crate::run::READINGS;
use crate::streams::{Event, Late, NON_BLOCKING};

const DISABLE_TIMING: u32 = 2;

fn create_stream(out: Out<usize>, flags: u32) -> Result {
    Code::INVALID_VALUE.unless(flags <= NON_BLOCKING)?;
    answer(out, |runtime| {
        runtime.current_device().map(|device| runtime.streams.create(device, flags))
    })
}

fn create_event(out: Out<usize>, flags: u32) -> Result {
    answer(out, |Runtime { streams, .. }| {
        let handle = streams.new_handle();
        streams.events.insert(handle, Event { flags, ..Event::default() });
        Ok(handle)
    })
}

pub(super) fn call_host(stream: usize, function: HostFunction, data: usize) -> Result {
    if !with(|runtime| runtime.graphs.capture(stream, || Work::Host(function, data))) {
        with(|runtime| runtime.wait_for_stream(stream))?;
        function(data);
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn hipGetStreamDeviceId(stream: usize) -> i32 {
    with(|runtime| runtime.device_of(stream)).unwrap_or(-1)
}

impl Runtime {
    pub(super) fn slot(&mut self, stream: usize) -> Result<usize> {
        let device = self.current_device()?;
        self.streams.find(stream, device)
    }

    fn device_of(&mut self, stream: usize) -> Result<i32> {
        self.slot(stream).map(|slot| self.streams.get(slot).device as i32)
    }

    fn event(&mut self, handle: usize) -> Result<&mut Event> {
        self.streams.events.get_mut(&handle).ok_or(Code::INVALID_HANDLE)
    }

    pub(super) fn wait_for_stream(&mut self, stream: usize) -> Result {
        self.graphs.forbid_in_capture(stream)?;
        let slot = self.slot(stream)?;
        let clock = self.streams.before_next(slot);
        self.wait_for(&clock);
        Ok(())
    }

    fn wait_for_event(&mut self, handle: usize) -> Result<&mut Event> {
        let clock = self.event(handle)?.clock.clone();
        self.wait_for(&clock);
        self.event(handle)
    }
}

hip! {
    fn hipStreamCreate(out: Out<usize>) { create_stream(out, 0) }
    fn hipStreamCreateWithFlags(out: Out<usize>, flags: u32) { create_stream(out, flags) }
    fn hipStreamCreateWithPriority(out: Out<usize>, flags: u32, _priority: i32) {
        create_stream(out, flags)
    }

    fn hipStreamSynchronize(stream: usize) { with(|runtime| runtime.wait_for_stream(stream)) }
    fn hipStreamQuery(stream: usize) { with(|runtime| runtime.wait_for_stream(stream)) }

    fn hipStreamDestroy(stream: usize) {
        with(|runtime| runtime.wait_for_stream(stream).and(runtime.streams.destroy(stream)))
    }

    fn hipStreamGetFlags(stream: usize, out: Out<u32>) {
        answer(out, |runtime| runtime.slot(stream).map(|slot| runtime.streams.get(slot).flags))
    }

    fn hipStreamGetDevice(stream: usize, out: Out<i32>) {
        answer(out, |runtime| runtime.device_of(stream))
    }

    fn hipStreamWaitEvent(stream: usize, event: usize, _flags: u32) {
        with(|runtime| {
            if runtime.graphs.wait_event(stream, event) {
                return Ok(());
            }
            let (slot, clock) = (runtime.slot(stream)?, runtime.event(event)?.clock.clone());
            runtime.streams.get(slot).clock.join(&clock);
            Ok(())
        })
    }

    fn hipLaunchHostFunc(stream: usize, function: Option<HostFunction>, data: usize) {
        call_host(stream, function.ok_or(Code::INVALID_VALUE)?, data)
    }

    fn hipStreamAddCallback(
        stream: usize, callback: Option<extern "C" fn(usize, Code, *mut c_void)>,
        data: *mut c_void, _flags: u32,
    ) {
        with(|runtime| runtime.wait_for_stream(stream))?;
        callback.ok_or(Code::INVALID_VALUE).map(|callback| callback(stream, Code::SUCCESS, data))
    }

    fn hipEventCreate(out: Out<usize>) { create_event(out, 0) }
    fn hipEventCreateWithFlags(out: Out<usize>, flags: u32) { create_event(out, flags) }
    fn hipEventSynchronize(event: usize) { with(|runtime| runtime.wait_for_event(event).map(drop)) }
    fn hipEventQuery(event: usize) { with(|runtime| runtime.wait_for_event(event).map(drop)) }

    fn hipEventDestroy(event: usize) {
        with(|runtime| Code::INVALID_HANDLE.unless(runtime.streams.events.remove(&event).is_some()))
    }

    fn hipEventRecord(event: usize, stream: usize) {
        with(|runtime| {
            let slot = runtime.event(event).map(drop).and(runtime.slot(stream))?;
            if runtime.graphs.record_event(event, stream) {
                return Ok(());
            }
            let (ticket, clock) = runtime.issue(slot, "hipEventRecord", Default::default());
            // The time of the copies before it belongs before it.
            if runtime.streams.is_waiting_to_land(&clock) {
                runtime.streams.put_off(slot, ticket, Late::Stamp(event));
            }
            let event = runtime.event(event)?;
            (event.clock, event.time) = (clock, Some(Instant::now()));
            Ok(())
        })
    }

    fn hipEventElapsedTime(out: Out<f32>, start: usize, stop: usize) {
        answer(out, |runtime| {
            let mut time = |handle| {
                let event = runtime.wait_for_event(handle)?;
                event.time.filter(|_| event.flags & DISABLE_TIMING == 0).ok_or(Code::INVALID_HANDLE)
            };
            let (start, stop) = (time(start)?, time(stop)?);
            let elapsed = ((stop - start).as_secs_f32() - (start - stop).as_secs_f32()) * 1e3;
Ok(f32::from_bits(READINGS.pass(UNKNOWN_CALLER, elapsed.to_bits().into()) as u32))
        })
    }
}
