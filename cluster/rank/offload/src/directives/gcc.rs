//! The calls that GCC makes for OpenMP's `target` directives and for OpenACC's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use super::directive::{Data, Directive, Entry, Hold, IfAbsent, Link, Place};
use super::queues::{Order, Wait};
use super::{chosen, compute, enter, exit, image, openacc, openmp, update};
use crate::next;

const TO: u16 = 1;
const FROM: u16 = 2;
const POINTER: u16 = 4;
const DESCRIPTOR: u16 = 5;
const PRESENT: u16 = 6;
const DELETE: u16 = 7;
const DEVICE_POINTER: u16 = 8;
const RESIDENT: u16 = 9;
const IF_PRESENT: u16 = 0xb;
const PRIVATE: u16 = 0xc;
const VALUE: u16 = 0xd;
const USE_DEVICE: u16 = 0xe;
const EMPTY_SECTION: u16 = 0xf;
const USE_DEVICE_IF_PRESENT: u16 = 0x10;
const RELEASE: u16 = 0x17;
const STRUCTURE: u16 = 0x1c;
const ALWAYS_POINTER: u16 = 0x1d;
const UNSORTED_STRUCTURE: u16 = 0x1e;
const DELETE_EMPTY_SECTION: u16 = 0x1f;
const ATTACH: u16 = 0x50;
const DETACH: u16 = 0x51;
const ATTACH_EMPTY_SECTION: u16 = 0x52;
const FORCE_DETACH: u16 = 0xd1;
/// These are added to a kind that copies.
const ALWAYS: u16 = 0x10;
const IMPLICIT: u16 = 0x60;
const FORCE: u16 = 0x80;

const NOWAIT: u32 = 1;
const EXITS: u32 = 2;
const ON_HOST: i32 = -2;

type Region = extern "C-unwind" fn(*const usize);

/// The first arguments of most calls.
#[derive(Clone, Copy)]
struct Maps(usize, *mut usize, *const usize, *const u16);

#[derive(Clone, Copy, PartialEq)]
enum Language {
    OpenMp,
    OpenAcc,
}

impl Maps {
    /// The address, size and kind of each.
    fn rows(self) -> Vec<(usize, usize, u16)> {
        // SAFETY: each table has so many entries.
        (0..self.0)
            .map(|it| unsafe { (*self.1.add(it), *self.2.add(it), *self.3.add(it) & 0xff) })
            .collect()
    }

    fn entries(self, place: &Arc<Place>, language: Language) -> Vec<Entry> {
        let rows = self.rows();
        let entry = |(index, &(start, size, kind)): (usize, &(usize, usize, u16))| {
            let host = start..start.wrapping_add(size);
            let pointer = |link| {
                if start == 0 {
                    Entry::Value(0)
                } else {
                    Entry::Pointer { at: start, bias: size, link }
                }
            };
            let plain = Data { host: host.clone(), ..Data::default() };
            let data = match kind {
                POINTER | ALWAYS_POINTER => return pointer(Link::Set),
                ATTACH | ATTACH_EMPTY_SECTION => return pointer(Link::Attach),
                DETACH | FORCE_DETACH => return pointer(Link::Detach),
                DESCRIPTOR | PRIVATE if start == 0 => return Entry::Value(0),
                DESCRIPTOR => return Entry::Descriptor(host),
                PRIVATE => return Entry::Private(host),
                VALUE | DEVICE_POINTER => return Entry::Value(start),
                USE_DEVICE | USE_DEVICE_IF_PRESENT => Data { host: start..start, ..plain },
                EMPTY_SECTION => Data { host: start..start, is_implicit: true, ..plain },
                DELETE | DELETE_EMPTY_SECTION => Data { delete: true, ..plain },
                PRESENT => Data { if_absent: IfAbsent::Fail, ..plain },
                IF_PRESENT => Data { if_absent: IfAbsent::Ignore, ..plain },
                RELEASE | RESIDENT => plain,
                STRUCTURE | UNSORTED_STRUCTURE => {
                    let members = || rows[index + 1..].iter().take(size);
                    let first = members().map(|it| it.0).min().unwrap_or(start);
                    Data {
                        host: first..members().map(|it| it.0 + it.1).max().unwrap_or(first),
                        ..plain
                    }
                }
                _ => {
                    let is_implicit = kind & IMPLICIT == IMPLICIT
                        || size == 0 && language == Language::OpenAcc && kind == 0;
                    let must_be_there = kind & FORCE != 0 && language == Language::OpenMp;
                    let if_absent = if must_be_there { IfAbsent::Fail } else { IfAbsent::Allocate };
                    let (to, from, always) = (kind & TO != 0, kind & FROM != 0, kind & ALWAYS != 0);
                    Data { to, from, always, is_implicit, if_absent, ..plain }
                }
            };
            let holder = rows
                .get(index + 1)
                .filter(|it| [POINTER, DESCRIPTOR, ATTACH, DETACH].contains(&it.2));
            if image::IMAGE.shares(start) || holder.is_some_and(|it| image::IMAGE.shares(it.0)) {
                return Entry::Value(start);
            }
            let addresses = Vec::from_iter(holder.map(|it| it.0).into_iter().chain([start]));
            Entry::Data(Data { name: name(place, index, &addresses), ..data })
        };
        rows.iter().enumerate().map(entry).collect()
    }

    /// `None` if it is for the host.
    fn directive(self, device: i32, language: Language, order: Order) -> Option<Directive> {
        let (device, place) = (chosen(device)?, image::place(None));
        Some(Directive {
            entries: self.entries(&place, language),
            place,
            device,
            order,
            is_closing: false,
        })
    }

    /// A structure's address is that of its first byte, which need not be mapped.
    fn arguments(self, directive: &Directive, mut addresses: Vec<usize>) -> Vec<usize> {
        for ((address, entry), (start, ..)) in
            addresses.iter_mut().zip(&directive.entries).zip(self.rows())
        {
            if let Entry::Data(data) = entry {
                *address -= data.host.start - start;
            }
        }
        addresses
    }
}

fn name(place: &Arc<Place>, index: usize, addresses: &[usize]) -> String {
    static KNOWN: LazyLock<Mutex<HashMap<(usize, usize), String>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known
        .entry((Arc::as_ptr(place) as usize, index))
        .or_insert_with(|| image::name_of(addresses))
        .clone()
}

thread_local!(static OPEN: RefCell<Vec<Option<Directive>>> = const { RefCell::new(Vec::new()) });

fn open(maps: Maps, directive: Option<Directive>) {
    if let Some(directive) = &directive {
        let addresses = enter(directive, Hold::Structured);
        for (index, (.., kind)) in maps.rows().into_iter().enumerate() {
            if [USE_DEVICE, USE_DEVICE_IF_PRESENT].contains(&kind) {
                // SAFETY: the program reads its answer from that table.
                unsafe { *maps.1.add(index) = addresses[index] };
            }
        }
    }
    OPEN.with_borrow_mut(|it| it.push(directive));
}

fn close() {
    if let Some(directive) = OPEN.with_borrow_mut(Vec::pop).flatten() {
        exit(&Directive { is_closing: true, ..directive }, Hold::Structured);
    }
}

fn for_openmp(device: i32, maps: Maps, flags: u32, depend: usize) -> Option<Directive> {
    if depend != 0 {
        next!("GOMP_taskwait_depend", extern "C" fn(usize))(depend);
    }
    let device = if device == -1 { openmp::default_device() } else { device };
    maps.directive(device, Language::OpenMp, openmp::order(flags & NOWAIT != 0, depend != 0))
}

type Target = extern "C-unwind" fn(
    i32,
    Region,
    usize,
    *mut usize,
    *const usize,
    *const u16,
    u32,
    usize,
    usize,
);

#[unsafe(no_mangle)]
extern "C-unwind" fn GOMP_target_ext(
    device: i32,
    region: Region,
    count: usize,
    hosts: *mut usize,
    sizes: *const usize,
    kinds: *const u16,
    flags: u32,
    depend: usize,
    teams: usize,
) {
    // GCC's own way to run it on the host sets it apart from the thread's team.
    let (on_host, maps) = (next!("GOMP_target_ext", Target), Maps(count, hosts, sizes, kinds));
    let Some(directive) = for_openmp(device, maps, flags, depend) else {
        return on_host(ON_HOST, region, count, hosts, sizes, kinds, flags, depend, teams);
    };
    compute(&directive, |addresses| {
        let (mut arguments, kinds) = (maps.arguments(&directive, addresses), vec![VALUE; count]);
        on_host(ON_HOST, region, count, arguments.as_mut_ptr(), sizes, kinds.as_ptr(), 0, 0, teams)
    })
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_target_data_ext(
    device: i32,
    count: usize,
    hosts: *mut usize,
    sizes: *const usize,
    kinds: *const u16,
) {
    let maps = Maps(count, hosts, sizes, kinds);
    open(maps, for_openmp(device, maps, 0, 0))
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_target_end_data() {
    close()
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_target_update_ext(
    device: i32,
    count: usize,
    hosts: *mut usize,
    sizes: *const usize,
    kinds: *const u16,
    flags: u32,
    depend: usize,
) {
    for_openmp(device, Maps(count, hosts, sizes, kinds), flags, depend).inspect(update);
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_target_enter_exit_data(
    device: i32,
    count: usize,
    hosts: *mut usize,
    sizes: *const usize,
    kinds: *const u16,
    flags: u32,
    depend: usize,
) {
    match for_openmp(device, Maps(count, hosts, sizes, kinds), flags, depend) {
        Some(directive) if flags & EXITS != 0 => exit(&directive, Hold::Dynamic),
        Some(directive) => drop(enter(&directive, Hold::Dynamic)),
        None => {}
    }
}

/// The words after a call's fixed arguments, which start on the stack.
struct Rest(*const usize);

impl Rest {
    fn next(&mut self) -> i32 {
        self.0 = self.0.wrapping_add(1);
        // SAFETY: callers take no more than the compiler has said there are.
        unsafe { self.0.sub(1).read() as i32 }
    }

    /// A negative count stands for all queues.
    fn waits(&mut self, count: i32) -> Wait {
        match count {
            0 => Wait::Nothing,
            ..0 => Wait::All,
            _ => Wait::For((0..count).filter_map(|_| openacc::queue(self.next())).collect()),
        }
    }
}

fn for_openacc(flags: i32, maps: Maps, order: Order) -> Option<Directive> {
    // The flags come inverted, and the lowest asks for the host.
    maps.directive(
        if flags & 1 == 0 { ON_HOST } else { openacc::device() },
        Language::OpenAcc,
        order,
    )
}

/// Defines a function of six arguments in registers, whose body also gets the rest.
macro_rules! variadic {
    ($(fn $name:ident($($argument:ident: $type:ty),*; $rest:ident) $body:block)*) => {$(const _: () = {
        #[unsafe(naked)]
        #[unsafe(export_name = stringify!($name))]
        extern "C" fn symbol() {
            std::arch::naked_asm!(
                ".cfi_startproc", "lea rax, [rsp + 8]", "push rax", ".cfi_adjust_cfa_offset 8",
                "call {}", "pop rcx", ".cfi_adjust_cfa_offset -8", "ret", ".cfi_endproc", sym body,
            );
        }

        extern "C-unwind" fn body($($argument: $type,)* first: *const usize) {
            let mut $rest = Rest(first);
            $body
        }
    };)*};
}

/// Those that end with `async`, a count and so many queues to wait for.
macro_rules! queued {
    ($($name:ident |$directive:ident, $maps:pat_param| $body:expr;)*) => {$(variadic! {
        fn $name(flags: i32, count: usize, hosts: *mut usize, sizes: *const usize, kinds: *const u16, queue: i32; rest) {
            let (maps, waits) = (Maps(count, hosts, sizes, kinds), rest.next());
            let order = Order { queue: openacc::queue(queue), after: rest.waits(waits) };
            if let (Some($directive), $maps) = (for_openacc(flags, maps, order), maps) {
                $body
            }
        }
    })*};
}

/// A forced kind means `finalize` at an exit, and no `if_present` in an update.
fn with_force(mut directive: Directive, maps: Maps, change: fn(&mut Data)) -> Directive {
    for (entry, (.., kind)) in directive.entries.iter_mut().zip(maps.rows()) {
        if let (Entry::Data(data), true) = (entry, kind & FORCE != 0) {
            change(data);
        }
    }
    directive
}

queued! {
    GOACC_enter_data |directive, _| drop(enter(&directive, Hold::Dynamic));
    GOACC_exit_data |directive, maps| exit(&with_force(directive, maps, |it| it.delete = true), Hold::Dynamic);
    GOACC_update |directive, maps| update(&with_force(directive, maps, |it| it.if_absent = IfAbsent::Fail));
}

variadic! {
    fn GOACC_parallel_keyed(flags: i32, region: Region, count: usize, hosts: *mut usize, sizes: *const usize, kinds: *const u16; rest) {
        let (maps, mut order) = (Maps(count, hosts, sizes, kinds), Order::default());
        // Each tag has a code and an operand, and some have further words.
        while let Some(tag) = Some(rest.next()).filter(|&it| it != 0) {
            match (tag >> 28 & 0xf, tag as i16) {
                (1, mask) => (0..mask.count_ones()).for_each(|_| _ = rest.next()),
                (2, -1) => order.queue = openacc::queue(rest.next()),
                (2, queue) => order.queue = openacc::queue((queue as u16).into()),
                (_, waits) => order.after = rest.waits(waits.into()),
            }
        }
        match for_openacc(flags, maps, order) {
            Some(directive) => compute(&directive, |it| region(maps.arguments(&directive, it).as_ptr())),
            None => region(hosts),
        }
    }

    fn GOACC_wait(queue: i32, count: i32, a: i32, b: i32, c: i32, d: i32; rest) {
        let queues = [a, b, c, d].into_iter().chain(std::iter::from_fn(|| Some(rest.next())));
        let queues = queues.take(count.max(0) as usize).filter_map(openacc::queue).collect();
        openacc::wait(if count > 0 { Wait::For(queues) } else { Wait::All }, queue)
    }
}

#[unsafe(no_mangle)]
extern "C" fn GOACC_data_start(
    flags: i32,
    count: usize,
    hosts: *mut usize,
    sizes: *const usize,
    kinds: *const u16,
) {
    let maps = Maps(count, hosts, sizes, kinds);
    open(maps, for_openacc(flags, maps, Order::default()))
}

#[unsafe(no_mangle)]
extern "C" fn GOACC_data_end() {
    close()
}

/// For a function's own variables, at its start and at its end.
#[unsafe(no_mangle)]
extern "C" fn GOACC_declare(
    flags: i32,
    count: usize,
    hosts: *mut usize,
    sizes: *const usize,
    kinds: *const u16,
) {
    let maps = Maps(count, hosts, sizes, kinds);
    let is_end = maps.rows().iter().any(|it| [FROM, FROM | FORCE, RELEASE, DELETE].contains(&it.2));
    match for_openacc(flags, maps, Order::default()) {
        Some(directive) if is_end => exit(&directive, Hold::Dynamic),
        Some(directive) => drop(enter(&directive, Hold::Dynamic)),
        None => {}
    }
}
