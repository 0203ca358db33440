//! OpenMP offload and OpenACC, on a device that is the CPU with memory of its own.
//!
//! [`clang`] and [`gcc`] turn their compilers' calls into one kind of [`directive`], and run the host's
//! version of a region on the device's addresses. [`device`] keeps the maps, [`mapping`] what is stale
//! on either side, and [`queues`] the work that nothing has waited for. Where a program has LLVM's own
//! runtime, calls go on to that, and [`tool`] only counts what it does.

mod clang;
mod copies;
mod device;
mod directive;
mod gcc;
mod image;
mod ledger;
mod mapping;
mod openacc;
mod openmp;
mod queues;
mod records;
mod tool;

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{LazyLock, Mutex, PoisonError};

use haloscope_gpu_abi::Node;
use haloscope_runtime::symbols::{in_plain_sight, is_loaded};
use haloscope_trail::service::Use;

use device::Device;
use directive::{Directive, Hold};
use queues::Queues;

static IS_OURS: LazyLock<bool> = LazyLock::new(|| {
    in_plain_sight(c"__tgt_target_kernel").is_none() && !is_loaded(c"__sycl_register_lib")
});

static NODE: LazyLock<Option<Node>> =
    LazyLock::new(|| Node::from_environment(|name| std::env::var(name).ok()).ok());

static DEVICES: LazyLock<i32> = LazyLock::new(|| {
    let is_off = std::env::var("OMP_TARGET_OFFLOAD")
        .is_ok_and(|it| it.eq_ignore_ascii_case("disabled"))
        || std::env::var("ACC_DEVICE_TYPE").is_ok_and(|it| it.eq_ignore_ascii_case("host"));
    NODE.as_ref().filter(|_| !is_off).map_or(0, |it| it.visible.len() as i32)
});

/// Whether host and device have one memory, so that maps do nothing.
static IS_UNIFIED: LazyLock<bool> = LazyLock::new(|| {
    let is_apu = std::env::var("OMPX_APU_MAPS").is_ok_and(|it| it == "1");
    image::IMAGE.is_unified
        || NODE.as_ref().is_some_and(|it| it.unified || it.reaches_pageable() && is_apu)
});

/// The device whose region is running, or -1.
static RUNNING: AtomicI32 = AtomicI32::new(-1);

#[derive(Default)]
struct State {
    devices: Vec<Device>,
    queues: Queues,
}

static STATE: Mutex<Option<State>> = Mutex::new(None);

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

fn with<T>(work: impl FnOnce(&mut State) -> T) -> T {
    IS_INSIDE.set(true);
    let result =
        work(STATE.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| {
            haloscope_runtime::history().inspect(|it| (it.watch)(used));
            State {
                devices: (0..*DEVICES).map(|_| Device::default()).collect(),
                ..State::default()
            }
        }));
    IS_INSIDE.set(false);
    result
}

/// History has met a word whose record is not clean, or a message.
extern "C" fn used(start: u64, end: u64, pc: u64, how: Use) {
    if !IS_INSIDE.get() && haloscope_runtime::is_checking() {
        with(|State { devices, queues }| {
            let range = start as usize..end as usize;
            if !queues.check_use(&range, pc, how) && how != Use::Received {
                devices.iter_mut().for_each(|it| it.check_read(&range, pc, how));
            }
        })
    }
}

/// `None` for the host itself.
fn chosen(number: i32) -> Option<usize> {
    static TOLD: [AtomicBool; 64] = [const { AtomicBool::new(false) }; _];
    let device = (0..*DEVICES).contains(&number).then_some(number as usize);
    if !TOLD[device.map_or(63, |it| it % 63)].swap(true, Relaxed) {
        let memory =
            if *IS_UNIFIED { "sharing the host's memory" } else { "with memory of its own" };
        let name = match device {
            Some(_) => format!("offload device {number} (virtual: the CPU, {memory})"),
            None => "the host itself: target regions were not offloaded".into(),
        };
        crate::tell_device(name, false);
    }
    device
}

impl State {
    fn on<T>(
        &mut self,
        directive: &Directive,
        work: impl FnOnce(&mut Device, &mut Queues) -> T,
    ) -> T {
        self.queues.begin(directive);
        work(&mut self.devices[directive.device], &mut self.queues)
    }
}

/// Gives the device's address for each entry.
fn enter(directive: &Directive, hold: Hold) -> Vec<usize> {
    with(|state| state.on(directive, |device, queues| device.enter(directive, hold, queues)))
}

fn exit(directive: &Directive, hold: Hold) {
    with(|state| state.on(directive, |device, queues| device.exit(directive, hold, queues)))
}

fn update(directive: &Directive) {
    with(|state| state.on(directive, |device, queues| device.update(directive, queues)))
}

/// Runs a region, which is given the device's address for each entry. A device runs one at a time.
fn compute(directive: &Directive, region: impl FnOnce(Vec<usize>)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _alone = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let (addresses, launch) = with(|state| {
        state.on(directive, |device, queues| {
            let mut addresses = device.enter(directive, Hold::Structured, queues);
            let launch = device.begin_region(directive, &mut addresses, queues);
            (addresses, launch)
        })
    });
    RUNNING.store(directive.device as i32, Relaxed);
    region(addresses);
    RUNNING.store(-1, Relaxed);
    with(|State { devices, queues }| {
        queues.resume(&launch.work);
        devices[directive.device].end_region(launch, queues);
        devices[directive.device].exit(directive, Hold::Structured, queues);
    })
}

fn finish() {
    if !IS_INSIDE.get() && *IS_OURS {
        with(|state| state.devices.iter_mut().for_each(Device::finish));
    }
}
