//! `value.nan`: a NaN or an infinity that was made from finite values reaches the output.
//!
//! Such a value's record is not clean, so each use of it comes here, and the result inherits its origin.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::moment::Tick;
use haloscope_base::{Rank, Severity};
use haloscope_gpu_abi::debug::{self, Launch, State};
use haloscope_runtime::reports::{self, Finding, Key, draft};
use haloscope_trail::record::{CLEAN, Extra, Record, WIDE, is_nan, is_non_finite, place};
use haloscope_trail::site::{FLOAT, Kind, PRIVATE, Site};
use haloscope_trail::table::{Node, UNSEEN, What};
use haloscope_trail::{Memory, source_at};

use crate::memory::{self, Own, text, value};
use crate::operands::Operands;
use crate::{blocks, clock, locked, paths, sought};

const CODE: &str = "value.nan";
/// How many of one line's are told apart. Later ones share an origin that names only the line.
const MOST_EACH: usize = 256;

thread_local!(static OPERANDS: Operands = Operands::default());

struct Origin {
    is_nan: bool,
    /// Where and when, as the end of a sentence.
    circumstances: String,
    details: Vec<(&'static str, serde_json::Value)>,
    has_left: bool,
    moment: Option<(Rank, Tick)>,
}

static ORIGINS: Mutex<BTreeMap<u32, Origin>> = Mutex::new(BTreeMap::new());
static COUNTS: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());

pub fn used(site: &'static Site, address: u64, frame: u64) {
    let record = memory::record(address);
    let size = if record.has(WIDE) { 8 } else { 4 };
    if !site.has(PRIVATE) && !is_non_finite(value(address & !3, size), size) {
        memory::word(place(address)).fetch_or(CLEAN, Relaxed);
    } else if site.has(FLOAT) {
        let is_intact = site.has(PRIVATE) || source_at(&Own, address).is_some();
        let root = if is_intact { paths::node(record.path()).root } else { UNSEEN };
        OPERANDS.with(|it| it.note(site, frame, root));
    }
}

/// Whether this thread's arithmetic has ever made one. If not, an operand had it unseen.
fn has_raised(is_nan: bool) -> bool {
    let mut status = 0u32;
    // SAFETY: it only stores the register.
    unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut status) };
    let (invalid, by_zero, overflow) = (1, 4, 8);
    status & if is_nan { invalid } else { by_zero | overflow } != 0
}

/// A value that is about to be stored is not finite.
pub fn stored(site: &'static Site, address: u64, bits: u64, frame: u64) {
    let size = u64::from(site.size);
    // Origins are numbered as they arise.
    let inherited = OPERANDS.with(|it| it.take(site, frame)).min_by_key(|&it| (it == UNSEEN, it));
    let is_made = site.kind == Kind::Computed && has_raised(is_nan(bits, size));
    let (width, now) = (if size == 8 { WIDE } else { 0 }, sought::clock(site.pc(), Some(bits)));
    let path = match inherited {
        // An integer that has the bits of one.
        None if site.kind != Kind::Computed && !site.has(FLOAT) => {
            let path = Record(site.tag.load(Relaxed)).path();
            return memory::set(
                address,
                Record::new(CLEAN | width, path, now, bits),
                Extra::new(0, 0),
            );
        }
        None if is_made => made(site, address, is_nan(bits, size)),
        root => paths::after(root.unwrap_or(UNSEEN), What::Spread, site.pc(), site.has(PRIVATE)),
    };
    memory::set(address, Record::new(width, path, now, bits), Extra::new(0, 0));
}

fn running_kernel() -> Option<Launch> {
    let name = std::ffi::CString::new(debug::STATE_SYMBOL).ok()?;
    // SAFETY: the virtual GPU exports its state under this name, all of it plain numbers.
    let state = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).cast::<State>().as_ref() };
    state.map(|it| it.launch).filter(|it| it.name != 0)
}

fn made(site: &Site, address: u64, is_nan: bool) -> u32 {
    let mut node = Node::new(What::Made, site.pc());
    (node.clock, node.is_passing) = (clock::now() as u32, site.has(PRIVATE).into());
    let count = *locked(&COUNTS).entry(node.pc).and_modify(|it| *it += 1).or_default();
    let mut origin = Origin {
        is_nan,
        circumstances: String::new(),
        details: Vec::new(),
        has_left: false,
        moment: haloscope_runtime::moment(),
    };
    if count >= MOST_EACH {
        (node.clock, node.detail) = (0, is_nan.into());
        let path = paths::find(node);
        locked(&ORIGINS).entry(path).or_insert(origin);
        return path;
    }
    let mut parts = Vec::new();
    if let Some((_, pass)) = Own.pass(clock::now()) {
        parts.push(format!("in pass {pass} of the outermost loop"));
        origin.details.push(("pass", pass.into()));
    }
    if let Some(Launch { serial, name, grid, block, current_block, current_thread, .. }) =
        running_kernel()
    {
        let split = |index: u64, [x, y, _]: [u32; 3]| {
            let (x, y) = (u64::from(x), u64::from(y));
            [index % x, index / x % y, index / x / y]
        };
        let written = |[x, y, z]: [u64; 3], extent: [u32; 3]| match extent {
            [_, 1, 1] => x.to_string(),
            [_, _, 1] => format!("({x}, {y})"),
            _ => format!("({x}, {y}, {z})"),
        };
        let (outer, inner) = (split(current_block, grid), split(current_thread.into(), block));
        let name = text(name).to_string_lossy();
        parts.push(format!(
            "in thread {} of block {} of `{name}`, which was launch {serial}",
            written(inner, block),
            written(outer, grid)
        ));
        origin.details.extend([
            ("block", outer.into()),
            ("thread", inner.into()),
            ("launch", serial.into()),
            ("kernel", name.into()),
        ]);
    } else if let Some(block) = blocks::around(address) {
        let index = (address - block.start) / u64::from(site.size);
        parts.push(format!("for element {index} (counted from 0) of its allocation"));
        origin.details.push(("index", index.into()));
    }
    origin.circumstances = parts.iter().map(|part| format!(", {part}")).collect();
    let path = paths::add(node);
    locked(&ORIGINS).insert(path, origin);
    path
}

/// With no word yet of where it went.
fn finding(path: u32, origin: &Origin) -> Finding {
    let (what, causes) = match origin.is_nan {
        true => {
            ("A NaN", "0/0, the root or logarithm of a negative number, or infinities that cancel")
        }
        false => (
            "An infinity",
            "a division by zero, the logarithm of zero, or a result too large for its type",
        ),
    };
    let node = paths::node(path);
    let symptom = format!("{what} was made from finite values{}.", origin.circumstances);
    let diagnosis =
        format!("That takes {causes}. Stop on this line, and `%why` follows its operands back.");
    let pass = Own.pass(node.clock.into()).map(|(pc, _)| crate::place(pc));
    let finding = draft(symptom, diagnosis).at(crate::place(node.pc)).see("the loop", pass);
    let finding = Finding { moment: origin.moment, ..finding };
    origin.details.iter().fold(finding, |finding, (name, value)| finding.with(name, value.clone()))
}

/// The call at `pc` prints or writes a value that is not finite.
pub fn reaches_output(record: Record, is_nan: bool, pc: u64) {
    if record.has(CLEAN) {
        return;
    }
    let root = paths::node(record.path()).root;
    let origins = locked(&ORIGINS);
    // A timing or a limit may well be infinite.
    let severity = if is_nan { Severity::Error } else { Severity::Warning };
    let (path, origin, severity, link) = match (origins.get(&root), origins.first_key_value()) {
        (Some(origin), _) => (root, origin, severity, "It reached the output."),
        _ if matches!(paths::node(root).what(), What::Received | What::Reduced) => {
            let place = crate::place(pc);
            return reports::suspect(Key::new(CODE, pc), || Finding {
                severity,
                ..draft("", "").at(place).with(haloscope_base::ARRIVED, true)
            });
        }
        (None, Some((&path, first))) if root == UNSEEN => (
            path,
            first,
            Severity::Warning,
            "It is this rank's first, and may be the source of one in the output whose trail was lost.",
        ),
        _ => return,
    };
    reports::report(Key::new(CODE, paths::node(path).pc), severity, || {
        let mut finding = finding(path, origin).see("written out here", crate::place(pc));
        finding.symptom += &format!(" {link}");
        finding
    });
}

/// It goes to another rank, where it may reach the output.
pub fn leaves(record: Record) {
    let root = paths::node(record.path()).root;
    if let Some(origin) = locked(&ORIGINS).get_mut(&root).filter(|it| !it.has_left) {
        origin.has_left = true;
        let node = paths::node(root);
        reports::suspect(Key::new(CODE, node.pc), || finding(root, origin));
    }
}
