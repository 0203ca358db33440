//! The compiler's checks of subscripts and of overflow. It makes them end the program; here each
//! becomes a report, after which the program goes on as it would have without the check.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use haloscope_trail::site::Kind;
use iced_x86::{FlowControl, Mnemonic, Register};

use crate::code::{self, Edits, Site, Sites};
use crate::function::{FLAGS, Function, Op};
use crate::listing::{Listing, labels_in};
use crate::{SIGNED_MARK, Unit, repeats};

/// In the messages of `-fcheck=bounds`. Other errors of gfortran's end a program with or without it.
const REPORTED: [&str; 4] = ["Index '", "bound mismatch", "out of bounds", "extent"];
const PASSED_OVER: [&str; 4] =
    ["string length", "haracter lengths", "CHARACTER lengths", "Zero stride"];
/// Where the numbers of a message are passed.
const NUMBERS: [Register; 4] = [Register::RDX, Register::RCX, Register::R8, Register::R9];

pub struct Guard {
    /// A conditional branch, or a store to [`SIGNED_MARK`].
    pub at: usize,
    pub fails: Fails,
    pub report: Option<Report>,
    /// Its comparison has just been made, and can go.
    pub is_repeat: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fails {
    Jumping,
    Falling,
    Flagging,
}

pub enum Report {
    Overflow,
    /// With the instructions that set the message's arguments.
    Bounds(std::ops::Range<usize>),
}

/// Also takes the code that ends the program out of `function`.
pub fn find(function: &mut Function, listing: &Listing, unit: Unit) -> Result<Vec<Guard>> {
    let mut guards = Vec::new();
    let before = function.predecessors();
    let mut dropped = BTreeSet::new();
    for (index, op) in function.ops.iter().enumerate() {
        if unit.is_device && op.text.operands.contains(SIGNED_MARK) {
            let report = has_set_overflow(&function.ops[..=index]).then_some(Report::Overflow);
            guards.push(Guard { at: index, fails: Fails::Flagging, report, is_repeat: false });
        }
        let ops = &function.ops;
        let tests_overflow = |&it: &usize| ["jo", "jno"].contains(&ops[it].text.mnemonic);
        let is_trap = match op.instruction.mnemonic() {
            Mnemonic::Ud1 => true,
            Mnemonic::Ud2 => before[index].iter().any(tests_overflow),
            _ => {
                op.is_call()
                    && op.callee().is_some_and(|it| it.starts_with("_gfortran_runtime_error"))
            }
        };
        if !unit.has_guards || !is_trap {
            continue;
        }
        let doomed = doomed(ops, &before, index);
        let start = (0..=index)
            .rev()
            .find(|&it| before[it] != [it.wrapping_sub(1)] || !doomed.contains(&(it - 1)));
        let start = start.unwrap_or(0);
        let message = if op.is_call() { message(&ops[start..index], listing) } else { "" };
        let is_among = |words: &[&str]| words.iter().any(|word| message.contains(word));
        if op.is_call() && !is_among(&REPORTED) && !is_among(&PASSED_OVER) {
            continue;
        }
        // Where a check cannot pass, the compiler has dropped the code that follows it.
        let numbers = Vec::from_iter(
            NUMBERS
                .iter()
                .take(message.matches("%ld").count())
                .map(|&it| constant(&ops[start..index], it)),
        );
        let is_certain = !numbers.is_empty() && numbers.iter().all(Option::is_some);
        let is_idle = |&it: &usize| match op.is_call() {
            _ if it == index || ops[it].instruction.is_jmp_short_or_near() => true,
            true => {
                !ops[it].is_call()
                    && (!ops[it].writes_memory
                        || ops[it].instruction.memory_base() == Register::RBP)
            }
            false => false,
        };
        ensure!(
            !is_certain && !doomed.contains(&0) && doomed.iter().all(is_idle),
            "a check of it always fails"
        );
        let is_reported = function.frame.is_some()
            && function.text.is_users
            && ops[start..index]
                .iter()
                .all(|op| !op.writes_memory && op.registers.iter().all(|it| it.0 != Register::RSP))
            && (!op.is_call()
                || is_among(&REPORTED) && !is_assumed_size(function, message, &numbers));
        for &entry in &doomed {
            for &at in before[entry].iter().filter(|it| !doomed.contains(it)) {
                let is_branch =
                    ops[at].instruction.flow_control() == FlowControl::ConditionalBranch;
                ensure!(is_branch && ops[at].next.len() == 2, "a check of it is no plain branch");
                let fails = if ops[at].next[0] == entry { Fails::Jumping } else { Fails::Falling };
                let report = match op.is_call() {
                    true => (entry == start).then_some(Report::Bounds(start..index + 1)),
                    false => {
                        (!unit.is_fortran || !makes_address(ops, at)).then_some(Report::Overflow)
                    }
                };
                guards.push(Guard {
                    at,
                    fails,
                    report: report.filter(|_| is_reported),
                    is_repeat: false,
                });
            }
        }
        dropped.extend(doomed);
    }
    for guard in &guards {
        let op = &mut function.ops[guard.at];
        op.next.retain(|next| !dropped.contains(next));
        ensure!(op.next.len() == 1, "a check of it fails both ways");
    }
    dropped.into_iter().for_each(|index| function.ops[index].is_dropped = true);
    let is_bound = |it: &&Guard| matches!(it.report, Some(Report::Bounds(_)));
    let repeats =
        repeats::find(function, &guards.iter().filter(is_bound).map(|it| it.at).collect());
    for guard in guards.iter_mut().filter(|it| repeats.contains(&it.at)) {
        (guard.report, guard.is_repeat) = (None, function.live_after(guard.at) & FLAGS == 0);
    }
    Ok(guards)
}

/// Rewrites a guard so that it is passed without a jump, and comes back from a failure.
pub fn divert(
    guard: &Guard,
    function: &Function,
    listing: &Listing,
    sites: &mut Sites,
    edits: &mut Edits,
) {
    let op = &function.ops[guard.at];
    let condition = &op.text.mnemonic[1..];
    let (fails, onward) = match guard.fails {
        Fails::Flagging => ("o".to_owned(), None),
        Fails::Jumping => (condition.to_owned(), None),
        Fails::Falling => {
            let next =
                (guard.at + 1..).find(|&it| function.ops.get(it).is_none_or(|op| !op.is_dropped));
            let opposite =
                condition.strip_prefix('n').map_or(format!("n{condition}"), str::to_owned);
            (opposite, (next != Some(op.next[0])).then(|| format!("jmp {}\n", op.text.operands)))
        }
    };
    let onward = onward.unwrap_or_default();
    if guard.is_repeat {
        edits.replace(function.ops[guard.at - 1].text.last, String::new());
    }
    let Some(report) =
        guard.report.as_ref().filter(|_| function.frame.is_some() && function.text.is_users)
    else {
        return edits.replace(op.text.last, onward);
    };
    let (kind, arguments, has_place) = match report {
        Report::Overflow => (Kind::Overflow, &[][..], false),
        Report::Bounds(range) => {
            let (call, arguments) =
                function.ops[range.clone()].split_last().expect("it ends with the call");
            (Kind::Bounds, arguments, call.text.operands.contains("_at"))
        }
    };
    let place = edits.label();
    let site = sites.add(kind, &place, Site { size: has_place.into(), ..Site::default() });
    let written =
        arguments.iter().flat_map(|op| &op.registers).filter(|it| it.2 && it.0.is_gpr64());
    let written = BTreeSet::from_iter(written.map(|it| code::name(it.0)));
    let mut text: String = written.iter().map(|it| format!("pushq {it}\n")).collect();
    text.extend(arguments.iter().flat_map(|op| [listing.lines[op.text.last], "\n"]));
    text += &code::hook(&site);
    text.extend(written.iter().rev().map(|it| format!("popq {it}\n")));
    edits.source = (op.text.source.0.into(), op.text.source.1.into());
    let aside = edits.aside(&fails, &code::saving(function.live_after(guard.at), &text)).concat();
    edits.replace(op.text.last, format!("{place}:\n{aside}{onward}"));
}

/// The instructions from which every way leads to `trap`.
fn doomed(ops: &[Op], before: &[Vec<usize>], trap: usize) -> BTreeSet<usize> {
    let (mut all, mut open) = (BTreeSet::from([trap]), vec![trap]);
    while let Some(index) = open.pop() {
        for &earlier in &before[index] {
            if ops[earlier].next.iter().all(|it| all.contains(it)) && all.insert(earlier) {
                open.push(earlier);
            }
        }
    }
    all
}

fn message<'a>(ops: &[Op], listing: &Listing<'a>) -> &'a str {
    let labels = ops.iter().flat_map(|op| labels_in(op.text.operands));
    let strings = labels.flat_map(|label| listing.data(label, &[".string"])).map(|(_, text)| text);
    let is_place = |text: &&str| ["\"At line", "\"In file"].iter().any(|it| text.starts_with(it));
    strings.filter(|it| !is_place(it)).max_by_key(|it| it.len()).unwrap_or_default()
}

/// What these instructions leave in `register`, if it is a number in the code.
fn constant(ops: &[Op], register: Register) -> Option<u64> {
    let last = ops
        .iter()
        .rfind(|op| op.registers.iter().any(|&(it, _, writes)| it == register && writes))?;
    last.instruction.try_immediate(1).ok().filter(|_| last.instruction.mnemonic() == Mnemonic::Mov)
}

/// Old code declares `a(1)` where it means `a(*)`.
fn is_assumed_size(function: &Function, message: &str, numbers: &[Option<u64>]) -> bool {
    let mut locals = function.frame.iter().flat_map(|frame| &frame.locals);
    message.contains("Index '")
        && !message.contains("below lower")
        && numbers.iter().skip(1).all(|&bound| bound == Some(1))
        && !locals.any(|it| !it.is_parameter && message.contains(&format!("'{}'", it.name)))
}

/// Whether the branch at `at` guards gfortran's own sum of subscripts, which have been checked.
fn makes_address(ops: &[Op], at: usize) -> bool {
    let mut holders = Vec::from_iter(ops[at - 1].register(0).filter(|it| it.is_gpr64()));
    for op in ops[at + 1..].iter().take(32).take_while(|op| !op.is_call()) {
        if (op.reads_memory || op.writes_memory) && holders.contains(&op.instruction.memory_index())
        {
            return true;
        }
        let is_fed = op.registers.iter().any(|(it, reads, _)| *reads && holders.contains(it));
        if is_fed && op.writes_memory {
            break;
        }
        for &(register, ..) in op.registers.iter().filter(|it| it.2) {
            holders.retain(|&it| it != register);
            holders.extend(is_fed.then_some(register));
        }
    }
    false
}

/// Whether the flags are still those of the operation whose result the last of `ops` stores.
fn has_set_overflow(ops: &[Op]) -> bool {
    let Some((mark, earlier)) = ops.split_last() else { return false };
    let mut earlier = earlier
        .iter()
        .rev()
        .skip_while(|op| op.writes_memory && op.instruction.mnemonic() == Mnemonic::Mov);
    earlier.next().is_some_and(|op| {
        use Mnemonic::{Add, Dec, Imul, Inc, Neg, Sub};
        matches!(op.instruction.mnemonic(), Add | Sub | Imul | Inc | Dec | Neg)
            && op.register(0).is_some()
            && op.register(0) == mark.register(1)
    })
}

/// A main program tells libgfortran to check bounds too, and that cannot go on after an error.
pub fn spare_the_library(listing: &Listing, edits: &mut Edits) {
    const BOUNDS_CHECK: usize = 5;
    let calls = listing.functions.iter().flat_map(|it| &it.statements);
    if calls.into_iter().any(|it| it.operands.starts_with("_gfortran_set_options")) {
        for label in listing.labels().filter(|it| it.starts_with("options.")) {
            let options = listing.data(label, &[".long"]);
            let is_theirs = options.len() == 7 && label.matches('.').count() == 2;
            if is_theirs && options[BOUNDS_CHECK].1 == "1" {
                edits.replace(options[BOUNDS_CHECK].0, "\t.long 0\n".into());
            }
        }
    }
}
