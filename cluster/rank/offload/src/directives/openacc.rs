//! OpenACC's routines. Those of Fortran call these.

use std::sync::LazyLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use super::directive::{Data, Directive, Entry, Hold, IfAbsent, Link};
use super::openmp::{allocate, associate, copy, disassociate, free, on_device, routine};
use super::queues::{Order, Queue, Wait};
use super::{DEVICES, IS_UNIFIED, RUNNING, chosen, enter, exit, image, update, with};

const SYNCHRONOUS: usize = -2isize as usize;
const HOST: i32 = 2;
const RADEON: i32 = 8;

/// -1 for the host.
static DEVICE: LazyLock<AtomicI32> = LazyLock::new(|| {
    std::env::var("ACC_DEVICE_NUM").map_or(0, |it| it.parse().unwrap_or(0)).into()
});

pub fn device() -> i32 {
    DEVICE.load(Relaxed)
}

pub fn queue(number: i32) -> Option<Queue> {
    (number != SYNCHRONOUS as i32).then_some(number.into())
}

fn in_queue(number: usize) -> Order {
    Order { queue: queue(number as i32), after: Wait::Nothing }
}

pub fn wait(after: Wait, waiter: i32) {
    with(|state| state.queues.wait(&Order { queue: queue(waiter), after }));
}

fn wait_for(number: usize, waiter: usize) -> usize {
    wait(Wait::For(Vec::from_iter(queue(number as i32))), waiter as i32);
    1
}

/// The current device, unless it has the host's memory.
fn apart() -> Option<usize> {
    chosen(device()).filter(|_| !*IS_UNIFIED)
}

/// Does to one entry what a directive would. Gives its address on the device.
fn act(entry: Entry, queue: usize, action: fn(&Directive)) -> usize {
    let start = if let Entry::Data(data) = &entry { data.host.start } else { 0 };
    let Some(device) = apart() else { return start };
    action(&Directive { entries: vec![entry], ..routine(device, in_queue(queue)) });
    on_device(start, device).unwrap_or(0)
}

fn data(start: usize, bytes: usize, [to, from, delete]: [bool; 3], if_absent: IfAbsent) -> Entry {
    if image::IMAGE.shares(start) {
        return Entry::Value(start);
    }
    let name = image::name_of(&[start]);
    Entry::Data(Data {
        host: start..start + bytes,
        to,
        from,
        delete,
        if_absent,
        name,
        ..Data::default()
    })
}

fn enters(directive: &Directive) {
    enter(directive, Hold::Dynamic);
}

fn exits(directive: &Directive) {
    exit(directive, Hold::Dynamic);
}

macro_rules! routines {
    ($($($name:ident)+: $words:pat => $body:expr;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name(a: usize, b: usize, c: usize, d: usize) -> usize {
            let $words = [a, b, c, d];
            ($body) as usize
        }
    )+)*};
}

/// Those of an address and a size, each with its form that also takes a queue.
macro_rules! movers {
    ($($($name:ident)+, $later:ident: $flags:tt $if_absent:ident $action:ident;)*) => {routines! {$(
        $($name)+: [start, bytes, ..] => act(data(start, bytes, $flags.map(|it| it == 1), IfAbsent::$if_absent), SYNCHRONOUS, $action);
        $later: [start, bytes, queue, _] => act(data(start, bytes, $flags.map(|it| it == 1), IfAbsent::$if_absent), queue, $action);
    )*}};
}

// The flags are to, from and finalize.
movers! {
    acc_copyin acc_pcopyin acc_present_or_copyin, acc_copyin_async: [1, 0, 0] Allocate enters;
    acc_create acc_pcreate acc_present_or_create, acc_create_async: [0, 0, 0] Allocate enters;
    acc_copyout, acc_copyout_async: [0, 1, 0] Ignore exits;
    acc_copyout_finalize, acc_copyout_finalize_async: [0, 1, 1] Ignore exits;
    acc_delete, acc_delete_async: [0, 0, 0] Ignore exits;
    acc_delete_finalize, acc_delete_finalize_async: [0, 0, 1] Ignore exits;
    acc_update_device, acc_update_device_async: [1, 0, 0] Fail update;
    acc_update_self, acc_update_self_async: [0, 1, 0] Fail update;
}

routines! {
    acc_attach acc_attach_async: [at, ..] => act(Entry::Pointer { at, bias: 0, link: Link::Attach }, SYNCHRONOUS, enters);
    acc_detach acc_detach_async acc_detach_finalize acc_detach_finalize_async: [at, ..] =>
        act(Entry::Pointer { at, bias: 0, link: Link::Detach }, SYNCHRONOUS, exits);
    acc_is_present: [host, ..] => apart().is_none_or(|it| on_device(host, it).is_some());
    acc_deviceptr: [host, ..] => apart().map_or(host, |it| on_device(host, it).unwrap_or(0));
    acc_hostptr: [copy, ..] => apart().map_or(copy, |device| {
        with(|state| state.devices[device].around(copy).map_or(0, |it| copy - it.device + it.host.start))
    });
    // SAFETY: any size may be asked for.
    acc_malloc: [bytes, ..] => apart().map_or_else(|| unsafe { libc::malloc(bytes) } as usize, |it| allocate(bytes, it));
    // SAFETY: it came from the routine above.
    acc_free: [start, ..] => apart().map_or_else(|| (unsafe { libc::free(start as _) }, 0).1, |it| free(start, it));
    acc_map_data: [host, copy, bytes, _] => apart().map_or(0, |it| associate(host, copy, bytes, it));
    acc_unmap_data: [host, ..] => apart().map_or(0, |it| disassociate(host, it));
    acc_memcpy_to_device acc_memcpy_from_device: [to, from, bytes, _] => copy(to, from, bytes, Order::default());
    acc_memcpy_to_device_async acc_memcpy_from_device_async: [to, from, bytes, queue] => copy(to, from, bytes, in_queue(queue));

    // Asking whether work has finished makes it finish.
    acc_wait acc_async_wait acc_async_test: [queue, ..] => wait_for(queue, SYNCHRONOUS);
    acc_wait_async: [queue, waiter, ..] => wait_for(queue, waiter);
    acc_wait_all acc_async_wait_all acc_async_test_all: [..] => (wait(Wait::All, SYNCHRONOUS as i32), 1).1;
    acc_wait_all_async: [waiter, ..] => (wait(Wait::All, waiter as i32), 1).1;

    // A program that asks for one vendor's devices gets these.
    acc_get_num_devices: [kind, ..] => if kind as i32 == HOST { 1 } else { *DEVICES };
    acc_get_device_type: [..] => if (0..*DEVICES).contains(&device()) { RADEON } else { HOST };
    acc_get_device_num: [..] => device().max(0);
    acc_set_device_type acc_init: [kind, ..] => DEVICE.swap(if kind as i32 == HOST { -1 } else { device().max(0) }, Relaxed);
    acc_set_device_num: [number, kind, ..] => DEVICE.swap(if kind as i32 == HOST { -1 } else { (number as i32).max(0) % (*DEVICES).max(1) }, Relaxed);
    acc_shutdown: [..] => 0;
    acc_on_device: [kind, ..] => (RUNNING.load(Relaxed) < 0) == (kind as i32 == HOST);
}
