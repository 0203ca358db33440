//! Calls against the thread level, and calls that two threads must not make at once.
//!
//! Only what really happens is reported. To give it the chance, the first call at each site is
//! *held* for a moment before the library gets it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use haloscope_mpi_record::IN_USE;

use crate::abi::abi;
use crate::buffers::Region;
use crate::call::Call;
use crate::library::Word;
use crate::spec::{Direction, Epoch, Filing, Level, Model, Pattern, Role};
use crate::table::Function;
use crate::{Tracer, device, errors, fault, teams};

const THREAD: &str = "mpi.thread";
const HOLD: Duration = Duration::from_millis(15);
const MOST_HOLDS: u32 = 32;
const MOST_REQUESTS: usize = 64;

static HAS_SECOND: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Visits {
    all: Vec<Visit>,
    holds: u32,
}

/// A call that a thread is in.
struct Visit {
    call: Call,
    /// The handle that it frees.
    freed: Option<Word>,
    /// The receives that it waits for or tests.
    requests: Vec<Word>,
    /// These are known only while it is held.
    buffers: Option<Vec<Region>>,
}

/// Ends a visit, also when an error handler throws.
pub struct Visitor(usize);

impl Drop for Visitor {
    fn drop(&mut self) {
        let visits = &mut crate::lock().visits.all;
        visits.iter().rposition(|it| it.call.thread == self.0).map(|it| visits.remove(it));
    }
}

#[inline]
pub fn visit(call: &mut Call) -> Option<Visitor> {
    let has_company = call.thread != 0 || HAS_SECOND.load(Relaxed) || teams::is_inside();
    // Programs ask for their rank from any thread, and no library minds.
    let matters =
        || call.spec.model != Model::Local || call.has(Role::Info) || call.is(Function::Info_free);
    (has_company && haloscope_runtime::is_checking() && matters()).then(|| visit_in_company(call))
}

#[inline(never)]
fn visit_in_company(call: &mut Call) -> Visitor {
    HAS_SECOND.fetch_or(call.thread != 0, Relaxed);
    let mut tracer = crate::enter(call);
    tracer.check_level(call);
    let buffers = tracer.buffers_of(call);
    let frees = matches!(call.spec.model, Model::FreeComm | Model::FreeType)
        || call.is(Function::Info_free);
    let freed = (frees && call.args[0] != 0).then(|| abi().handle_at(call.args[0], 0));
    let mut visit =
        Visit { call: call.clone(), freed, requests: requests(call), buffers: Some(buffers) };
    tracer.check_company(&visit);
    visit.requests.retain(|it| tracer.is_lone_receive(*it));

    let is_first = !std::mem::replace(&mut tracer.sites.usage(call.site).was_held, true);
    let is_held = is_first && tracer.visits.holds < MOST_HOLDS;
    visit.buffers.take_if(|_| !is_held);
    let digests = Vec::from_iter(visit.buffers.iter().flatten().map(Region::digest));
    tracer.visits.all.push(visit);
    if is_held {
        tracer.visits.holds += 1;
        drop(tracer);
        std::thread::sleep(HOLD);
        crate::lock().release(call, &digests);
    }
    Visitor(call.thread)
}

fn requests(call: &Call) -> Vec<Word> {
    let completes =
        matches!(call.spec.model, Model::Wait(_) | Model::Test(_)) && call.word(Role::Request) != 0;
    let count = if call.has(Role::Count) { call.count(Role::Count).max(0) as usize } else { 1 };
    (0..count.min(MOST_REQUESTS))
        .filter(|_| completes)
        .map(|it| call.handle_at(Role::Request, it))
        .collect()
}

/// The communicator, window or file on which it is a collective call.
fn collective_on(call: &Call) -> Option<Word> {
    match call.spec.model {
        Model::Collective(_)
        | Model::Derive
        | Model::Window(Epoch::Create)
        | Model::File(Filing::Open) => {
            Some(call.handle(Role::Comm)).filter(|&it| it != abi().named("MPI_COMM_SELF"))
        }
        Model::Window(Epoch::Fence) => Some(call.handle(Role::Win)),
        Model::File(Filing::Together) => Some(call.word(Role::File)),
        _ => None,
    }
}

impl Visit {
    fn uses(&self, handle: Word) -> bool {
        let roles = [Role::Comm, Role::SendType, Role::RecvType, Role::Info];
        self.freed == Some(handle)
            || roles.iter().any(|&it| self.call.has(it) && self.call.handle(it) == handle)
    }

    /// Where it reads or writes a request. One thread may cancel what another waits for.
    fn request_variable(&self) -> Option<Word> {
        let is_empty = matches!(self.call.spec.model, Model::Wait(_) | Model::Test(_))
            && self.call.has(Role::Count)
            && self.call.count(Role::Count) == 0;
        Some(self.call.word(Role::Request))
            .filter(|&it| it != 0 && !is_empty && self.call.spec.model != Model::Cancel)
    }
}

impl Tracer {
    fn check_level(&mut self, call: &Call) {
        let (name, is_main) = (call.spec.name, call.thread == 0);
        let (symptom, remedy) = match self.level {
            Level::Single if !is_main || teams::is_inside() => (
                format!(
                    "{name} was called with several threads at work, but MPI was started for a single one."
                ),
                "MPI_Init means MPI_THREAD_SINGLE. Use MPI_Init_thread: with MPI_THREAD_FUNNELED if only the main thread calls MPI, and else with MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE.",
            ),
            Level::Funneled if !is_main => (
                format!(
                    "{name} was called by another thread than the main one, under MPI_THREAD_FUNNELED."
                ),
                "Any thread may run a `single`, a `section` or a `task`. Use `master` or `masked`, with a barrier before and after, or ask for MPI_THREAD_SERIALIZED.",
            ),
            _ if !is_main && call.spec.model == Model::Finalize => (
                "MPI_Finalize was called by another thread than the one that started MPI."
                    .to_owned(),
                "Call it on that thread, once the others are done with MPI.",
            ),
            _ => return,
        };
        self.report("level", fault(THREAD, call.site, symptom, remedy));
    }

    fn check_company(&mut self, visit: &Visit) {
        let mut others = self.visits.all.iter().filter(|it| it.call.thread != visit.call.thread);
        let Some((other, (code, what, remedy))) =
            others.find_map(|it| Some((&it.call, self.clash(visit, it)?)))
        else {
            return;
        };
        // Which of the two comes first is chance.
        let mut sites = [visit.call.site, other.site];
        sites.sort_by_key(|&it| self.sites.name(it));
        let [one, two] = sites.map(|it| self.sites.name(it));
        let calls = if one == two { one.to_owned() } else { format!("{one} and {two}") };
        let clash =
            fault(code, sites[0], format!("Two threads were in {calls} at once, {what}."), remedy);
        self.report(
            "company",
            clash.see("the other thread", Some(sites[1]).filter(|&it| it != sites[0])),
        );
        errors::explained();
    }

    /// The code, the rest of the sentence, and the remedy.
    fn clash(
        &self,
        new: &Visit,
        old: &Visit,
    ) -> Option<(&'static str, &'static str, &'static str)> {
        let (both, is_held) = ([new, old], old.buffers.is_some());
        let is_same = |one: Option<Word>, other| one.is_some() && one == other;
        // Once the library has completed a request, its handle may come again.
        let is_awaited = |it: &Word| {
            old.requests.contains(it) && (is_held || !self.requests.active.contains_key(it))
        };
        let writes = |it: &Region| it.direction == Direction::Receive;
        let meets = |one: &Region| {
            old.buffers
                .iter()
                .flatten()
                .any(|other| (writes(one) || writes(other)) && one.overlaps(other))
        };
        Some(if both.iter().any(|it| it.call.spec.model == Model::Finalize) {
            (
                THREAD,
                "though MPI_Finalize must be the last call of all",
                "Put a barrier before it, or call it after the parallel region.",
            )
        } else if self.level == Level::Serialized {
            (
                THREAD,
                "under MPI_THREAD_SERIALIZED",
                "Put the calls in a `critical` section, or ask for MPI_THREAD_MULTIPLE.",
            )
        } else if is_same(collective_on(&new.call), collective_on(&old.call)) {
            (
                THREAD,
                "on the same communicator",
                "Collectives are matched by their order, so one thread at a time may make them. Leave it to one thread, or give each a communicator from MPI_Comm_dup.",
            )
        } else if is_same(new.request_variable(), old.request_variable())
            || new.requests.iter().any(is_awaited)
        {
            (
                THREAD,
                "with the same request",
                "Give each thread a request of its own, as `private` does.",
            )
        } else if is_held
            && (new.freed.is_some_and(|it| old.uses(it))
                || old.freed.is_some_and(|it| new.uses(it)))
        {
            (
                THREAD,
                "and one frees what the other uses",
                "Free it only after a barrier, or in a task that depends on the other.",
            )
        } else if new.buffers.iter().flatten().any(meets) {
            (IN_USE, "and one receives into the other's buffer", "Give each a buffer of its own.")
        } else {
            return None;
        })
    }

    /// Those that certainly belong to MPI for as long as the call lasts.
    fn buffers_of(&mut self, call: &Call) -> Vec<Region> {
        use Direction::{Receive, Send};
        let rank = self
            .comms
            .get(call.handle(Role::Comm))
            .filter(|it| !it.is_inter())
            .map(|it| it.rank as i32);
        let directions: &[Direction] = match call.spec.model {
            _ if rank.is_none() => &[],
            Model::Transfer(_) => &[Send, Receive],
            Model::Collective(Pattern::Broadcast) if rank == Some(call.int(Role::Root)) => &[Send],
            Model::Collective(Pattern::Broadcast | Pattern::Scatter) => &[Receive],
            Model::Collective(Pattern::Gather | Pattern::Reduce | Pattern::Scan) => &[Send],
            Model::Collective(Pattern::Allreduce | Pattern::Allgather | Pattern::Alltoall) => {
                &[Send, Receive]
            }
            _ => &[],
        };
        let is_used = |it: &&Direction| {
            let roles = it.roles();
            let has_peer = !call.has(roles.peer) || call.int(roles.peer) != abi().proc_null;
            call.has(roles.count)
                && call.word(roles.buffer) != abi().in_place
                && has_peer
                && device::is_host(call.word(roles.buffer))
        };
        directions.iter().filter(is_used).filter_map(|&it| self.region(call, it).ok()).collect()
    }

    fn release(&mut self, call: &Call, digests: &[Option<u64>]) {
        let visit = self.visits.all.iter_mut().rfind(|it| it.call.thread == call.thread);
        let buffers = visit.and_then(|it| it.buffers.take()).unwrap_or_default();
        if let Some((changed, _)) =
            buffers.iter().zip(digests).find(|(it, digest)| it.digest() != **digest)
        {
            let symptom = format!(
                "Another thread changed the {} of {} during the call.",
                changed.direction.buffer_name(call),
                call.spec.name
            );
            let remedy = "Nothing makes the call wait for that thread's work, or that thread for the call. `master` and `nowait` have no barrier: add one, or a `depend` between tasks.";
            self.report("raced", fault(IN_USE, call.site, symptom, remedy));
        }
    }
}
