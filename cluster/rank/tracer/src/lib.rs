//! The library preloaded into each rank, which follows its MPI calls.
//!
//! Every call comes in through `entry`, is described by `table`, and is handed to the module that
//! models it. That module notes the call in the rank's record before and after the library runs
//! it. The tracer sends no messages of its own, except the barriers of strict mode.
//!
//! Here is its state, and the lock under which that and the record change together.

mod abi;
mod arguments;
mod arrival;
mod buffers;
mod call;
mod choices;
mod collective;
mod comms;
mod completion;
mod contrary;
mod datatypes;
mod device;
mod dispatch;
mod entry;
mod errors;
mod express;
mod files;
mod frees;
mod handles;
mod history;
mod homes;
mod library;
mod lifecycle;
mod lock;
mod marks;
mod one_sided;
mod operators;
mod parts;
mod pending;
mod point_to_point;
mod ptracer;
mod sites;
mod spec;
mod straggler;
mod table;
mod teams;
mod threads;
mod wtime;

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use haloscope_mpi_record::{Fault, InCall, MOST_THREADS, Mode, Record, SiteId, Writer};
use haloscope_runtime::marks::Marks;
use rustc_hash::FxHashSet;

use crate::call::Call;
use crate::comms::Comms;
use crate::datatypes::Datatypes;
use crate::library::Word;
use crate::lock::{Guard, Lock};
use crate::one_sided::Windows;
use crate::operators::Operators;
use crate::pending::{PROBE_PLACE, Pending, VACANT};
use crate::point_to_point::Requests;
use crate::sites::Sites;
use crate::spec::{Level, Model, Role};

const IN_REGISTERS: usize = 6;

/// What the tracer knows about the calling thread.
struct Thread {
    /// The library calls its own functions, and only the outermost call is the program's.
    inside: Cell<bool>,
    place: Cell<Option<usize>>,
}

thread_local! {
    static THREAD: Thread = const { Thread { inside: Cell::new(false), place: Cell::new(None) } };
}

static TRACER: Lock<Option<Tracer>> = Lock::new(None);

struct Tracer {
    pub record: Writer,
    pub sites: Sites,
    pub comms: Comms,
    pub windows: Windows,
    /// How many accesses to them there have been, and how many of their bytes have been guarded.
    pub turns: u64,
    pub guarded: u64,
    pub files: files::Files,
    pub handles: handles::Handles,
    pub visits: threads::Visits,
    pub datatypes: Datatypes,
    pub operators: Operators,
    pub pending: Pending,
    pub requests: Requests,
    pub in_flight: buffers::InFlight,
    pub history: Option<history::History>,
    /// These two are there if the run is recorded.
    pub choices: Option<choices::Choices>,
    pub marks: Option<Marks>,
    pub contrary: Option<contrary::Contrary>,
    pub straggler: Option<straggler::Straggler>,
    /// A digest of the first bytes of each message.
    pub sampled: u64,
    pub strict: bool,
    /// False under `--no-check`.
    pub judging: bool,
    pub level: Level,
    /// The last probe has found nothing, and is still on record.
    pub has_probed: bool,
    pub highest_tag: i32,
    pub init_site: SiteId,
    pub finalize_site: SiteId,
    /// Differs for each holding of the lock.
    pub serial: u64,
    /// How many communicators and datatypes have been freed.
    pub frees: u64,
    threads: usize,
    reported: FxHashSet<(SiteId, &'static str)>,
}

// SAFETY: the `Rc`s in it are cloned and dropped only under the lock.
unsafe impl Send for Tracer {}

struct Locked(Guard<'static, Option<Tracer>>);

fn install(record: Writer) {
    TRACER.favour_this_thread();
    *TRACER.lock() = Some(Tracer {
        record,
        sites: Sites::default(),
        comms: Comms::default(),
        windows: Windows::default(),
        turns: 0,
        guarded: 0,
        files: files::Files::default(),
        handles: handles::Handles::default(),
        visits: threads::Visits::default(),
        datatypes: Datatypes::default(),
        operators: Operators::new(),
        pending: Pending::default(),
        requests: Requests::default(),
        in_flight: buffers::InFlight::default(),
        history: None,
        choices: choices::Choices::new(),
        marks: Marks::open(haloscope_base::tape::MARKS[0], 16),
        contrary: contrary::Contrary::new(),
        straggler: straggler::Straggler::new(),
        sampled: 0,
        strict: haloscope_runtime::is_set(haloscope_base::settings::STRICT),
        judging: haloscope_runtime::is_checking(),
        level: Level::Single,
        has_probed: false,
        highest_tag: i32::MAX,
        init_site: 0,
        finalize_site: 0,
        serial: 0,
        frees: 0,
        threads: 0,
        reported: FxHashSet::default(),
    });
}

#[inline(always)]
fn lock() -> Locked {
    Locked::new(TRACER.lock())
}

/// For code that may run while this very thread holds the lock.
fn try_lock() -> Option<Locked> {
    TRACER.try_lock().filter(|tracer| tracer.is_some()).map(Locked::new)
}

/// Locks, and finds where the call comes from.
#[inline]
fn enter(call: &mut Call) -> Locked {
    call.script = haloscope_runtime::python::line();
    let mut locked = lock();
    let tracer = &mut *locked;
    call.site = tracer.sites.find(call, &mut tracer.record);
    locked
}

/// Runs a call about which nothing more can be said than that the rank is in it.
fn pass(mut tracer: Locked, call: &Call) -> i32 {
    device::announce_all(call);
    tracer.lose_history(call);
    tracer.show(call, Mode::Unmodelled);
    drop(tracer);
    let result = call.forward();
    let mut tracer = lock();
    let communicates = !matches!(call.spec.model, Model::Apart | Model::MakeType | Model::File(_));
    if result == 0 && communicates {
        tracer.give_up_on_comm(call);
    }
    if result == 0 {
        let _ = tracer.follow_packing(call);
    }
    tracer.leave(call);
    result
}

impl Tracer {
    pub fn admit_thread(&mut self) -> usize {
        if self.threads < MOST_THREADS {
            self.record.name_thread(self.threads, haloscope_runtime::thread_id() as u32);
        }
        self.threads += 1;
        self.threads - 1
    }

    /// Whether the order in which calls are noted is the order in which the library got them.
    #[inline]
    pub fn keeps_order(&self) -> bool {
        self.level != Level::Multiple || self.threads <= 1
    }

    /// Publishes the call. It waits for the operations marked under this holding of the lock.
    #[inline]
    pub fn show(&mut self, call: &Call, mode: Mode) {
        self.record.set_call(call.thread, InCall { serial: self.serial, site: call.site, mode });
        if mode != Mode::Polling {
            self.record.advance();
            if std::mem::take(&mut self.has_probed) {
                self.record.set_op(PROBE_PLACE, VACANT);
            }
        }
    }

    #[inline]
    pub fn leave(&mut self, call: &Call) {
        self.show(call, Mode::Outside);
    }

    /// The ledger no longer accounts for the call's communicator.
    pub fn give_up_on_comm(&mut self, call: &Call) {
        if let Some(comm) = self.comms.get(call.handle(Role::Comm)) {
            self.give_up_on(comm.id, call.site);
        }
    }

    pub fn give_up_on(&mut self, comm: u64, site: SiteId) {
        if self.comms.abandon(comm) {
            self.record.record(&Record::Unmodelled(site, comm));
        }
    }

    /// Reports a bug, once for each `kind` at each site.
    #[cold]
    pub fn report(&mut self, kind: &'static str, fault: Fault) {
        if fault.code == INVALID {
            errors::explained();
        }
        if self.judging && self.reported.insert((fault.location.unwrap_or(0), kind)) {
            let fault = Fault { moment: haloscope_runtime::moment(), ..fault };
            self.record.record(&Record::Fault(Box::new(fault)));
        }
    }
}

const INVALID: &str = "mpi.invalid-argument";

fn fault(code: &str, site: SiteId, symptom: String, diagnosis: &str) -> Fault {
    Fault::error(code, symptom).because(diagnosis).at(site)
}

impl Locked {
    #[inline]
    fn new(guard: Guard<'static, Option<Tracer>>) -> Locked {
        let mut locked = Locked(guard);
        locked.serial = locked.record.begin();
        locked
    }
}

impl Drop for Locked {
    #[inline]
    fn drop(&mut self) {
        self.record.end();
    }
}

impl Deref for Locked {
    type Target = Tracer;

    #[inline]
    fn deref(&self) -> &Tracer {
        self.0.as_ref().expect("locked only once installed")
    }
}

impl DerefMut for Locked {
    #[inline]
    fn deref_mut(&mut self) -> &mut Tracer {
        self.0.as_mut().expect("locked only once installed")
    }
}

/// A C++ error handler may throw through here.
unsafe extern "C-unwind" fn arrive(
    registers: &[Word; IN_REGISTERS],
    stack: *const Word,
    number: u32,
    caller: usize,
) -> i32 {
    let mut call = Call::new(number, caller, stack as usize);
    for (argument, register) in call.args.iter_mut().zip(registers) {
        // SAFETY: it is a reference. A wider load would wait until the words have been stored.
        *argument = unsafe { std::ptr::read_volatile(register) };
    }
    for place in IN_REGISTERS..call.spec.arity {
        // SAFETY: the caller put the arguments beyond the registers on its stack, a word each.
        call.args[place] = unsafe { *stack.add(place - IN_REGISTERS) };
    }
    dispatch::dispatch(&mut call)
}
