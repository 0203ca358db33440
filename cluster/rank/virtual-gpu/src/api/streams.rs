//! Streams and events. Asking whether work has finished makes it finish.

use std::ffi::c_void;
use std::time::Instant;

use haloscope_runtime::readings::UNKNOWN_CALLER;

use super::{Out, answer, hip, with};
use crate::Runtime;
use crate::error::{Code, Result};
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

impl Runtime {
    fn slot(&mut self, stream: usize) -> Result<usize> {
        let device = self.current_device()?;
        self.streams.find(stream, device)
    }

    fn event(&mut self, handle: usize) -> Result<&mut Event> {
        self.streams.events.get_mut(&handle).ok_or(Code::INVALID_HANDLE)
    }

    fn wait_for_stream(&mut self, stream: usize) -> Result {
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

    fn hipStreamWaitEvent(stream: usize, event: usize, _flags: u32) {
        with(|runtime| {
            let (slot, clock) = (runtime.slot(stream)?, runtime.event(event)?.clock.clone());
            runtime.streams.get(slot).clock.join(&clock);
            Ok(())
        })
    }

    fn hipLaunchHostFunc(stream: usize, function: Option<extern "C" fn(*mut c_void)>, data: *mut c_void) {
        with(|runtime| runtime.wait_for_stream(stream))?;
        function.ok_or(Code::INVALID_VALUE).map(|function| function(data))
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
