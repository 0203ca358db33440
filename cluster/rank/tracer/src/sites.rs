//! Where calls come from.
//!
//! The user's line may be some frames up, past a Fortran binding or a Rust crate, and unwinding
//! costs more than a message. So a stack is unwound once, and known again by its return addresses
//! still lying in the same places.

use haloscope_mpi_record::{Record, SiteId, Writer};
use haloscope_runtime::{Frame, Stack, locate, walk};
use rustc_hash::FxHashMap;

use crate::call::Call;
use crate::express::Express;
use crate::library::{peek, symbol_in};
use crate::table::SPECS;

const DEPTH: usize = 12;
/// Bounds the sites of a recursive program. Later ones keep only their innermost frames.
const MOST_SITES: usize = 1 << 14;
const MOST_REMEMBERED: usize = 1 << 14;
/// How far below a frame's top its return address is looked for, in words.
const RETURN_SEARCH: usize = 512;

/// Function, return address and stack pointer.
type Key = (usize, usize, usize);

#[derive(Default)]
pub struct Sites {
    seen: FxHashMap<Key, Vec<Sighting>>,
    /// The last two that were found, which spare a loop of sends and receives the search.
    recent: [(Key, Sighting); 2],
    sightings: usize,
    ids: FxHashMap<(usize, Vec<usize>), SiteId>,
    usage: Vec<Usage>,
    latest: SiteId,
}

#[derive(Clone, Copy, Default)]
struct Sighting {
    site: SiteId,
    /// Where each outer return address lay, and its value. The rest are zeros.
    returns: [(usize, usize); DEPTH - 1],
}

impl Sighting {
    /// In order from the inside, so each word that is read lies in a frame known to be live.
    #[inline]
    fn holds(&self) -> bool {
        self.returns.iter().take_while(|it| it.0 != 0).all(|&(at, to)| peek::<usize>(at, 0) == to)
    }
}

/// What is kept about a site's earlier calls.
#[derive(Default)]
pub struct Usage {
    pub name: &'static str,
    /// The call in the user's code, if that has history.
    pub pc: u64,
    pub cost: u64,
    pub skipped: u32,
    /// The furthest that its send and its receive buffer have reached.
    pub reach: [u64; 2],
    pub buffers_recorded: u32,
    pub express: Option<Express>,
    pub was_held: bool,
}

impl Sites {
    #[inline]
    pub fn find(&mut self, call: &Call, record: &mut Writer) -> SiteId {
        // Every call from Python has the same return addresses, and differs in its line.
        let key = (call.function(), call.caller ^ call.script, call.stack);
        self.latest = match self.recent.iter().find(|(known, seen)| *known == key && seen.holds()) {
            Some((_, seen)) => seen.site,
            None => self.search(key, call, record),
        };
        self.latest
    }

    #[inline(never)]
    fn search(&mut self, key: Key, call: &Call, record: &mut Writer) -> SiteId {
        let known = self.seen.get(&key).and_then(|seen| seen.iter().find(|it| it.holds()));
        let seen = known.copied().unwrap_or_else(|| self.learn(key, call, record));
        self.recent = [(key, seen), self.recent[0]];
        seen.site
    }

    #[cold]
    fn learn(&mut self, key: Key, call: &Call, record: &mut Writer) -> Sighting {
        let frames = frames(call, if self.ids.len() < MOST_SITES { DEPTH } else { 2 });
        let stack = frames
            .iter()
            .map(|frame| frame.return_address)
            .chain((call.script != 0).then_some(call.script))
            .collect();
        let site = self.identify(call.function(), call.spec.name, stack, record);

        let returns = frames.windows(2).filter_map(|pair| {
            let places = (pair[0].stack_pointer..pair[1].stack_pointer).step_by(size_of::<usize>());
            let to = pair[1].return_address;
            Some((places.rev().take(RETURN_SEARCH).find(|&at| peek::<usize>(at, 0) == to)?, to))
        });
        if self.sightings == MOST_REMEMBERED {
            self.seen.clear();
            self.sightings = 0;
        }
        self.sightings += 1;
        let mut seen = Sighting { site, ..Sighting::default() };
        seen.returns.iter_mut().zip(returns).for_each(|(place, found)| *place = found);
        self.seen.entry(key).or_default().push(seen);
        seen
    }

    /// The place of the `free` that the calling thread is in.
    pub fn of_free(&mut self, record: &mut Writer) -> SiteId {
        self.identify(usize::MAX, "free", Stack::innermost(DEPTH).0.to_vec(), record)
    }

    /// The place of an instruction of the program's.
    pub fn of_access(&mut self, pc: u64, is_store: bool, record: &mut Writer) -> SiteId {
        let name = if is_store { "a store" } else { "a load" };
        self.identify(usize::MAX - 1 - usize::from(is_store), name, vec![pc as usize + 1], record)
    }

    fn identify(
        &mut self,
        function: usize,
        name: &'static str,
        stack: Vec<usize>,
        record: &mut Writer,
    ) -> SiteId {
        *self.ids.entry((function, stack)).or_insert_with_key(|(_, stack)| {
            self.usage.push(Usage {
                name,
                pc: haloscope_runtime::own_call(stack),
                ..Usage::default()
            });
            let id = self.usage.len() as SiteId;
            let stack = locate(stack);
            let parameters = SPECS.get(function).map_or(0, |it| it.arity as u8);
            record.record(&Record::Site {
                id,
                call: name.to_owned(),
                stack,
                parameters,
                is_unwinding: is_unwinding(),
            });
            id
        })
    }

    pub fn latest(&self) -> SiteId {
        self.latest
    }

    #[inline]
    pub fn usage(&mut self, site: SiteId) -> &mut Usage {
        &mut self.usage[site as usize - 1]
    }

    /// The function that is called there.
    pub fn name(&self, site: SiteId) -> &'static str {
        self.usage[site as usize - 1].name
    }
}

/// Whether a C++ exception is on its way to a handler. If so, the freezer tells where it was thrown.
fn is_unwinding() -> bool {
    type Functions = (Option<extern "C" fn() -> i32>, Option<extern "C" fn()>);
    static FUNCTIONS: std::sync::LazyLock<Functions> = std::sync::LazyLock::new(|| {
        let find = |name| symbol_in(libc::RTLD_DEFAULT, name).unwrap_or(0);
        // SAFETY: each is null, or has its type.
        unsafe {
            (
                std::mem::transmute::<usize, Option<extern "C" fn() -> i32>>(find(
                    "_ZSt19uncaught_exceptionsv",
                )),
                std::mem::transmute::<usize, Option<extern "C" fn()>>(find(
                    "haloscope_tell_of_exception",
                )),
            )
        }
    });
    let (in_flight, tell) = *FUNCTIONS;
    in_flight.is_some_and(|it| it() > 0) && tell.map(|it| it()).is_some()
}

/// The stack from the call's caller outwards.
pub fn frames(call: &Call, depth: usize) -> Vec<Frame> {
    let mut frames = vec![Frame { return_address: call.caller, stack_pointer: call.stack }];
    walk(&mut |frame| {
        frames.extend((frame.stack_pointer > call.stack).then_some(frame));
        frames.len() < depth
    });
    frames
}
