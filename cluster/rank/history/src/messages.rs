//! What the tracer and the virtual GPU tell of messages and copies.

use std::hash::Hasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_runtime::marks::mixed;
use haloscope_trail::Head;
use haloscope_trail::journal::{Entry, extend};
use haloscope_trail::record::{
    CHECK_SHIFT, CLEAN, CLOCKS, Extra, REMOTE, Record, TICKETS, UPPER, WIDE, is_non_finite,
};
use haloscope_trail::service::{Message, Piece, Service, Use};
use haloscope_trail::site::JUDGED;
use haloscope_trail::table::{Node, What};
use haloscope_trail::transcript::Kind;
use twox_hash::XxHash64;

use crate::inside::alone;
use crate::memory::{self, Own, value};
use crate::unset::{self, Here};
use crate::{
    blocks, calls, clock, copies, devices, frames, ghosts, guards, journal, lines, modules,
    non_finite, paths, sought, transcript,
};

/// The rest of a message that is more scattered than this has no trail.
const MOST_RUNS: usize = 1 << 16;

#[unsafe(export_name = "haloscope_history_service")]
static SERVICE: Service = Service {
    is_kept,
    watch: devices::watch,
    on_device: devices::allocated,
    freed: devices::freed,
    is_unset: devices::is_unset,
    writer: devices::writer,
    follow_messages,
    sent,
    received,
    dealt,
    contributed,
    reduced,
    escaped,
    guard: guards::guard,
    lift: guards::lift,
    block,
    own_call,
    moved,
    tick: lines::tick,
    digest,
    fork: clock::fork,
    join: lines::join,
    resume: lines::resume,
    aims_at: lines::aims_at,
};

static DIGEST: AtomicU64 = AtomicU64::new(0);

extern "C" fn digest() -> u64 {
    DIGEST.load(Relaxed)
}

/// Only what this rank has stored counts. The rest of a buffer may differ from run to run.
fn add_to_digest(record: Record) {
    if record.0 & (CLEAN | UPPER | REMOTE) == CLEAN && record.0 >> CHECK_SHIFT != 0 {
        DIGEST.store(mixed(digest(), record.0 >> CHECK_SHIFT), Relaxed);
    }
}

extern "C" fn is_kept() -> bool {
    modules::exist()
}

extern "C" fn follow_messages() -> bool {
    calls::HAS_TRACER.store(modules::exist(), Relaxed);
    modules::exist()
}

/// # Safety
/// The message's pieces are as many as it says.
unsafe fn pieces(message: &Message) -> &[Piece] {
    // SAFETY: the caller vouches for it.
    unsafe { std::slice::from_raw_parts(message.pieces, message.count) }
}

/// Its content is part of the ticket, so two sides that count differently find no match.
fn first_ticket(message: &Message, pieces: &[Piece]) -> u64 {
    let mut hasher = XxHash64::with_seed(message.identity);
    for piece in pieces {
        // SAFETY: pieces are readable.
        hasher.write(unsafe {
            std::slice::from_raw_parts(memory::open(piece.address) as _, piece.bytes as usize)
        });
    }
    hasher.finish() % TICKETS
}

/// Each piece with how many bytes of the message come before it.
fn placed(pieces: &[Piece]) -> impl Iterator<Item = (u64, &Piece)> {
    pieces
        .iter()
        .scan(0, |before, piece| Some((std::mem::replace(before, *before + piece.bytes), piece)))
}

/// The address and size of each of its values, which are never less than a word.
fn values(piece: &Piece) -> impl Iterator<Item = (u64, u64)> + use<> {
    let size = if piece.element >= 8 && piece.bytes.is_multiple_of(8) { 8 } else { 4 };
    let (start, count) =
        (piece.address, if piece.address.is_multiple_of(4) { piece.bytes / size } else { 0 });
    (0..count).map(move |index| (start + index * size, size))
}

/// The address, size and ticket of each value that may be a float.
fn ticketed(pieces: &[Piece], first: u64) -> impl Iterator<Item = [u64; 3]> {
    let each = placed(pieces).filter(|(_, it)| it.is_float || it.element == 1);
    each.flat_map(move |(before, piece)| {
        values(piece).map(move |(at, size)| {
            [at, size, (first + (before + at - piece.address) / 4) % TICKETS]
        })
    })
}

fn floats(pieces: &[Piece]) -> impl Iterator<Item = (u64, u64)> {
    pieces.iter().filter(|it| it.is_float).flat_map(values)
}

unsafe extern "C" fn sent(message: &Message) {
    // SAFETY: the caller vouches for it.
    let pieces = unsafe { pieces(message) };
    alone(|| {
        devices::passes(pieces, message.pc, Use::Sent);
        let mut runs = Vec::new();
        for (before, piece) in placed(pieces).filter(|it| it.0 % 4 == 0) {
            for (at, size) in values(piece) {
                let record = memory::record(at);
                add_to_digest(record);
                if ghosts::is_followed(record) {
                    ghosts::leaves(at);
                } else if record.0 != 0 && !record.has(CLEAN) {
                    non_finite::leaves(record);
                }
                if runs.len() < MOST_RUNS {
                    extend(
                        &mut runs,
                        (before + at - piece.address) / 4,
                        size / 4,
                        Head::at(&Own, at),
                    );
                }
            }
        }
        let words = pieces.iter().map(|it| it.bytes).sum::<u64>() / 4;
        let (ticket, pc, clock) = (first_ticket(message, pieces), message.pc, clock::now());
        transcript::message(
            Kind::Sent,
            pc,
            ticketed(pieces, ticket).chain(pieces.is_empty().then_some([0; 3])),
        );
        if words > 0 {
            let peer = message.peer.into();
            journal::keep(Entry { ticket, words, pc, clock, peer, ..Entry::default() }, runs);
        }
    });
}

/// `stamp` is given the number of a value's first word in the message. Finite floats, and bytes that
/// may be such, get the path `followed` if there is one.
fn fill(
    pieces: &[Piece],
    path: u32,
    followed: Option<u32>,
    flags: u64,
    stamp: impl Fn(u64) -> u64,
) {
    let pc = paths::node(path).pc;
    for (before, piece) in placed(pieces) {
        let mut done = 0;
        for (at, size) in values(piece).filter(|_| before % 4 == 0) {
            let (bits, stamp) = (value(at, size), stamp((before + done) / 4));
            let (clean, path) = match followed.filter(|_| piece.is_float || piece.element == 1) {
                _ if piece.is_float && is_non_finite(bits, size) => (0, path),
                Some(followed) => (0, followed),
                None => (CLEAN, path),
            };
            let record =
                Record::new(flags | clean | if size == 8 { WIDE } else { 0 }, path, stamp, bits);
            ghosts::set(at, record, Extra::new(0, stamp / CLOCKS), Here::OUTSIDE);
            done += size;
        }
        copies::partial(piece.address + done, piece.bytes - done, pc);
    }
}

fn take_in(message: &Message, pieces: &[Piece], may_be_halo: bool) {
    alone(|| {
        devices::passes(pieces, message.pc, Use::Received);
        let path = |mark: u64| {
            let mut node = Node::new(What::Received, message.pc);
            node.detail = u64::from(message.peer) | mark;
            paths::find(node)
        };
        let words = pieces.iter().map(|it| it.bytes).sum::<u64>() / 4;
        let is_followed = may_be_halo && ghosts::admit(message.pc, message.peer, words);
        let (first, followed) =
            (first_ticket(message, pieces), is_followed.then(|| path(ghosts::FOLLOWED)));
        fill(pieces, path(0), followed, REMOTE, |word| (first + word) % TICKETS);
        transcript::message(Kind::Received, message.pc, ticketed(pieces, first));
    });
}

unsafe extern "C" fn received(message: &Message) {
    // SAFETY: the caller vouches for it.
    take_in(message, unsafe { pieces(message) }, true);
}

unsafe extern "C" fn dealt(message: &Message) {
    // SAFETY: the caller vouches for it.
    take_in(message, unsafe { pieces(message) }, false);
}

unsafe extern "C" fn contributed(message: &Message) {
    // SAFETY: the caller vouches for it.
    let pieces = unsafe { pieces(message) };
    alone(|| {
        devices::passes(pieces, message.pc, Use::Sent);
        pieces.iter().flat_map(values).for_each(|it| add_to_digest(memory::record(it.0)));
        transcript::given(message.pc, floats(pieces));
        let doubtful = pieces.iter().flat_map(values).filter(|it| !memory::record(it.0).has(CLEAN));
        for (at, size) in doubtful {
            let is_whole = size == 4 || unset::source(at + 4, Here::OUTSIDE).is_some();
            match unset::source(at, Here::OUTSIDE).filter(|_| is_whole).map(|it| it.record) {
                Some(record) if unset::is_unset(record) => {
                    unset::accuse(record, at, size, "", Here { pc: message.pc, frame: 0 })
                }
                Some(record) => non_finite::leaves(record),
                None => {}
            }
        }
    });
}

unsafe extern "C" fn reduced(message: &Message) {
    // SAFETY: the caller vouches for it.
    let pieces = unsafe { pieces(message) };
    alone(|| {
        devices::passes(pieces, message.pc, Use::Received);
        transcript::reduced(message.pc, floats(pieces));
        let now = sought::clock(message.pc, None);
        fill(pieces, paths::of(What::Reduced, message.pc), None, 0, |_| now)
    });
}

extern "C" fn escaped(address: u64) {
    alone(|| unset::escape(address, Here::OUTSIDE));
}

extern "C" fn block(address: u64, extent: &mut [u64; 2]) {
    alone(|| *extent = blocks::around(address).map_or([0; 2], |it| [it.start, it.end]));
}

unsafe extern "C" fn own_call(returns: *const usize, count: usize) -> u64 {
    // SAFETY: the caller vouches for it.
    let calls =
        unsafe { std::slice::from_raw_parts(returns, count) }.iter().map(|&it| it as u64 - 1);
    calls
        .into_iter()
        .find(|&pc| frames::function_at(pc).is_some_and(|it| it[0].has(JUDGED)))
        .unwrap_or(0)
}

unsafe extern "C" fn moved(to: u64, from: u64, bytes: u64, pc: u64) {
    if modules::exist() {
        alone(|| match from {
            0 => copies::filled(to, bytes, What::Assigned, pc),
            _ => copies::moved(to, from, bytes, Here { pc, frame: 0 }),
        });
    }
}
