//! The first call, `MPI_Init`, `MPI_Finalize` and the process's exit.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use haloscope_base::Fact;
use haloscope_base::hold::Hold;
use haloscope_mpi_record::{Mode, Phase, Writer, task};
use haloscope_runtime::{rank_dir, reports};

use crate::abi::{self, abi};
use crate::call::Call;
use crate::library::{self, Word, peek, pmpi};
use crate::spec::{Level, Model};
use crate::{INVALID, device, errors, fault, ptracer};

/// The launcher ends the job as soon as a rank exits without `MPI_Finalize`. The rank stays this
/// long, so that peers which wait for it can be found deadlocked first.
const LINGER: Duration = Duration::from_secs(2);

/// True from `MPI_Init` to `MPI_Finalize`, in a process that has a record.
static FOLLOWING: AtomicBool = AtomicBool::new(false);
/// The process that has the record. Its forked children share the mapping, and must not write.
static RECORDING: OnceLock<Option<u32>> = OnceLock::new();

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

#[inline]
pub fn following() -> bool {
    FOLLOWING.load(Acquire)
}

fn recording() -> bool {
    RECORDING.get() == Some(&Some(std::process::id()))
}

/// A call before `MPI_Init`, after `MPI_Finalize`, or to an MPI that the C layer does not fit.
#[cold]
pub fn unfollowed(call: &mut Call) -> i32 {
    RECORDING.get_or_init(|| {
        library::look_from(call.caller);
        let dir = rank_dir()?;
        abi::load()?;
        let record = Writer::create(&dir).inspect_err(|_| {
            haloscope_runtime::unchecked!(
                "only the first MPI program of a script has its calls checked."
            )
        });
        crate::install(record.ok()?);
        Some(std::process::id())
    });
    if call.spec.model == Model::Init {
        return init(call);
    }
    if recording() {
        report_misplaced(call);
    }
    device::announce_all(call);
    call.forward()
}

fn report_misplaced(call: &mut Call) {
    let (mut started, mut finished) = (0, 0);
    pmpi!(Initialized(&raw mut started));
    pmpi!(Finalized(&raw mut finished));
    // With sessions a program needs no `MPI_Init`, but then it has no world either.
    let uses_world = call.handle(crate::spec::Role::Comm) == abi().named("MPI_COMM_WORLD");
    let has_sessions = library::symbol("PMPI_Session_init").is_some();
    if (started == 0 || finished != 0) && (uses_world || !has_sessions) {
        let mut tracer = crate::enter(call);
        let when = if started == 0 { "before MPI_Init" } else { "after MPI_Finalize" };
        let symptom = format!("{} was called {when}.", call.spec.name);
        let remedy = "All communication belongs between MPI_Init and MPI_Finalize.";
        tracer.report("misplaced", fault(INVALID, call.site, symptom, remedy));
    }
}

fn init(call: &mut Call) -> i32 {
    // By id, since a thread that a library began when it was loaded may end while another starts.
    let threads = || BTreeSet::from_iter(task::threads(std::process::id()));
    let threads_before = threads();
    let result = call.forward();
    let world = recording().then(|| abi().named("MPI_COMM_WORLD")).or_else(library::world_handle);
    let (0, Some(dir)) = (result, rank_dir()) else { return result };
    if let Some(world) = world {
        let mut size = 0u32;
        pmpi!(Comm_size(world, &raw mut size));
        reports::tell(Fact::World(size));
        if recording() {
            follow(call, world, &Vec::from_iter(&threads() - &threads_before));
        }
    }
    // SAFETY: it is a plain function of a library that is never unloaded.
    unsafe { on_exit(exiting, std::ptr::null_mut()) };
    ptracer::admit_agent();
    // An interpreter is known for the rank's program only now.
    let _ = haloscope_base::process::claim(&dir);
    haloscope_runtime::hold(Hold::AfterInit);
    result
}

fn follow(call: &mut Call, world: Word, library_threads: &[u32]) {
    let mut tracer = crate::enter(call);
    tracer.init_site = call.site;
    tracer.register_predefined(call);
    tracer.find_history();

    let (mut level, mut found, mut highest_tag): (i32, i32, Word) = (0, 0, 0);
    pmpi!(Query_thread(&raw mut level));
    let levels = [
        ("MPI_THREAD_FUNNELED", Level::Funneled),
        ("MPI_THREAD_SERIALIZED", Level::Serialized),
        ("MPI_THREAD_MULTIPLE", Level::Multiple),
    ];
    tracer.level =
        levels.iter().find(|it| abi().int(it.0) == level).map_or(Level::Single, |it| it.1);
    if tracer.level == Level::Multiple {
        tracer.record.allow_threads(library_threads);
    }
    crate::THREAD.with(|it| it.place.set(Some(tracer.admit_thread())));
    pmpi!(Comm_get_attr(world, abi().int("MPI_TAG_UB"), &raw mut highest_tag, &raw mut found));
    if found != 0 {
        tracer.highest_tag = peek(highest_tag, 0);
    }
    if tracer.judging {
        errors::install();
        crate::teams::steer(tracer.level);
    }

    // `MPI_Finalize` deletes this attribute last, after any callbacks of the program's own.
    let mut key = 0;
    pmpi!(Comm_create_keyval(not_copied as *const (), finalizing as *const (), &raw mut key, 0));
    pmpi!(Comm_set_attr(abi().named("MPI_COMM_SELF"), key, 0));
    // SAFETY: it is a plain function of a library that is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(forked)) };
    tracer.record.set_phase(Phase::Running, call.site);
    FOLLOWING.store(true, Release);
}

pub fn finalize(call: &mut Call) -> i32 {
    let mut tracer = crate::enter(call);
    tracer.finalize_site = call.site;
    tracer.show(call, Mode::Unmodelled);
    drop(tracer);
    let result = call.forward();
    crate::lock().leave(call);
    result
}

extern "C" fn not_copied(_: Word, _: Word, _: Word, _: Word, _: Word, copy: &mut c_int) -> c_int {
    *copy = 0;
    0
}

extern "C" fn finalizing() -> c_int {
    let mut tracer = crate::lock();
    let site = tracer.finalize_site;
    tracer.report_unfinished_requests();
    tracer.record_unfreed();
    tracer.record.set_phase(Phase::Finalized, site);
    FOLLOWING.store(false, Release);
    let barriers = std::mem::take(&mut tracer.requests.stray_barriers);
    drop(tracer);
    for mut barrier in barriers {
        pmpi!(Wait(&raw mut barrier, abi().named("MPI_STATUS_IGNORE")));
    }
    0
}

extern "C" fn forked() {
    FOLLOWING.store(false, Release);
}

/// The status with which the process is exiting.
static EXIT_STATUS: OnceLock<c_int> = OnceLock::new();

extern "C" fn exiting(status: c_int, _: *mut c_void) {
    EXIT_STATUS.get_or_init(|| status);
}

/// Runs after the program's exit handlers and destructors, any of which may finalize. An exit
/// with a failure is left alone: the launcher reports it, and `MPI_Abort` ends the same way.
#[used]
#[unsafe(link_section = ".fini_array")]
static LAST: extern "C" fn() = exited;

extern "C" fn exited() {
    // The freezer keeps a rank that others wait for, with its stack.
    if let Some(freezer) = library::symbol_in(libc::RTLD_DEFAULT, "haloscope_exiting")
        && let Some(&status) = EXIT_STATUS.get()
    {
        // SAFETY: it is an exit handler.
        let exiting = unsafe { std::mem::transmute::<usize, extern "C" fn(c_int, Word)>(freezer) };
        let mut finished = 0;
        pmpi!(Finalized(&raw mut finished));
        exiting(status, (finished == 0).into());
    }
    // A library that aborts the job exits from inside a call.
    let aborting = || crate::THREAD.with(|thread| thread.inside.get());
    if let (true, Some(&0)) = (following() && !aborting(), EXIT_STATUS.get())
        && let Some(mut tracer) = crate::try_lock()
    {
        let site = tracer.init_site;
        tracer.record.set_phase(Phase::Exited, site);
        let has_peers = tracer
            .comms
            .get(abi().named("MPI_COMM_WORLD"))
            .is_some_and(|world| world.local.len() > 1);
        if tracer.judging && has_peers {
            drop(tracer);
            // SAFETY: null asks for all streams, which `exit` is about to flush anyway.
            unsafe { libc::fflush(std::ptr::null_mut()) };
            std::thread::sleep(LINGER);
        }
    }
}
