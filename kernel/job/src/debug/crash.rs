//! From a frozen rank to a finding.

use std::path::Path;

use anyhow::Result;
use haloscope_base::crash::{Cause, Crash, EXIT};
use haloscope_base::{Finding, RankSet};
use haloscope_host::process::Interrupted;
use haloscope_inspection::{Frame, Origin, Place};
use haloscope_report::{Block, Report, Tone};
use nix::sys::signal::Signal;

use super::{overflow, stacks, subject};
use crate::Job;
use crate::summary::signal_name;

/// Nothing is mapped below this, so a fault there is an offset from a null pointer.
const NULL_REACH: u64 = 64 << 10;
/// Where malloc keeps the size of a block that has pages of its own.
const SIZE_IN_PAGE: u64 = 8;
const PAGE: u64 = 4096;
pub const UNCAUGHT: &str = "A C++ exception was thrown here, and nothing caught it.";
const TRY_MEMORY: &str = "`%run --memory` finds bad uses of the heap where they happen.";

pub fn exit_code(crash: &Crash) -> i32 {
    match crash.cause {
        Cause::Signal { number, .. } => 128 + number,
        Cause::MpiAbort { code } | Cause::FortranError { code } | Cause::Exit { code } => code,
        Cause::Exception => 1,
        Cause::StackOverflow { .. } => 128 + Signal::SIGSEGV as i32,
    }
}

pub fn report(job: &mut Job) -> Result<Report> {
    let crashed: RankSet = job.debug.crashes.keys().copied().collect();
    let has_left = job
        .debug
        .crashes
        .values()
        .all(|it| matches!(it.cause, Cause::Exit { .. } | Cause::Exception));
    let what = if has_left { "left early" } else { "crashed" };
    let headline =
        format!("{} {what}. The job is frozen, and open to inspection.", subject(&crashed));
    let mut report = Report::titled(Tone::Bad, headline);
    let places = match job.places(&crashed) {
        Ok(places) => {
            let (tree, groups) = stacks::merged(&places, true, &job.plan.host);
            let stacks = Block::Spoiler { name: "Stacks", blocks: vec![tree] };
            report = report.block(stacks).field("groups", groups);
            places
        }
        Err(error) if error.is::<Interrupted>() => return Err(error),
        Err(error) => {
            report = report.block(Block::Text(format!("The place is not known: {error}")));
            Default::default()
        }
    };
    let (crashes, program) = (job.debug.crashes.iter(), job.plan.launch.subject());
    Ok(report.findings(
        crashes.map(|(&rank, crash)| finding(crash, places.get(&rank), program).on(rank)),
    ))
}

fn finding(crash: &Crash, place: Option<&Place>, program: &Path) -> Finding {
    let stack = place.map_or(&[][..], |place| &place.stack);
    let own = stack.iter().find(|frame| frame.origin != Origin::Library);
    let folded = place.map(Place::folded).unwrap_or_default();
    let call = folded
        .first()
        .map(|(_, frame)| frame)
        .filter(|it| own.is_some() && it.origin == Origin::Library);
    let call = call.map(|frame| frame.function.as_str());

    let (name, symptom, diagnosis) = match crash.cause {
        Cause::StackOverflow { limit, needed, is_main } => {
            return overflow::finding(limit, needed, is_main, stack, program);
        }
        Cause::Exit { code } => {
            let symptom = format!(
                "The program left by `{}`, with code {code}, while other ranks went on.",
                crash.message
            );
            let diagnosis = "They would wait for it in vain. Let all ranks agree to leave and call MPI_Finalize, or call MPI_Abort. `%locals` may show why it left.";
            let place = own.and_then(|frame| frame.location.clone());
            return Finding::error(EXIT, symptom)
                .because(diagnosis)
                .at(place)
                .with("exit_code", code);
        }
        Cause::Exception => {
            let symptom = format!("Nothing caught the exception `{}`.", crash.message);
            let diagnosis = "It ends this rank alone, and any others would wait for it in vain. `%locals` and `%print` show the frames as they were when it was raised.";
            let place = own.and_then(|frame| frame.location.clone());
            return Finding::error(EXIT, symptom).because(diagnosis).at(place).with("exit_code", 1);
        }
        Cause::MpiAbort { code } => (
            "MPI_Abort".to_owned(),
            format!("The program called MPI_Abort with code {code}."),
            "It gave up of its own accord; its last output may say why.".to_owned(),
        ),
        Cause::FortranError { .. } => (
            "Fortran runtime error".to_owned(),
            "The Fortran runtime met an error, which it has printed above.".to_owned(),
            String::new(),
        ),
        Cause::Signal { number, code, address } => {
            let (name, said) = (signal_name(number), &crash.message);
            let inside = call.filter(|_| number != Signal::SIGABRT as i32);
            let inside = inside.map(|call| format!(" inside `{call}`")).unwrap_or_default();
            let said = if said.is_empty() { ".".to_owned() } else { format!(": `{said}`") };
            let symptom = format!("The program got {name}{inside}{said}");
            (name, symptom, diagnose(number, code, address, &crash.message, stack))
        }
    };
    let thread = place.and_then(|place| place.gpu.as_ref());
    let thread = thread.map(|gpu| format!(" It was running the GPU kernel `{}`.", gpu.kernel));
    let symptom = symptom + &thread.unwrap_or_default();
    let finding = match is_double_free(crash, stack) {
        // The C library's wording depends on the state of each rank's heap, and is in the output.
        true => Finding::error(
            "heap.double-free",
            format!("The program got {name} on a double free."),
        )
        .because(
            "This block of memory had already been freed. `%run --memory` also shows where it was \
             allocated and first freed.",
        ),
        false => Finding::error("crash.signal", symptom).because(diagnosis),
    };
    let finding = match own {
        Some(frame) if frame.origin == Origin::Bare => {
            let diagnosis = format!(
                "{} It was in `{}`; build with -g to see the line.",
                finding.diagnosis, frame.function
            );
            finding.because(diagnosis.trim())
        }
        _ => finding,
    };
    finding.at(own.and_then(|frame| frame.location.clone())).with("signal", name)
}

fn is_double_free(crash: &Crash, stack: &[Frame]) -> bool {
    match crash.cause {
        // A large block goes back to the system, so the second `free` cannot even read its size.
        Cause::Signal { number, address, .. } if number == Signal::SIGSEGV as i32 => {
            let is_free =
                |frame: &Frame| ["free", "cfree", "__libc_free"].contains(&frame.function.as_str());
            address % PAGE == SIZE_IN_PAGE && address > NULL_REACH && stack.iter().any(is_free)
        }
        // With "(out)", glibc has seen a damaged size, not a free block.
        _ => crash.message.contains("double free") && !crash.message.contains("(out)"),
    }
}

fn diagnose(number: i32, code: i32, address: u64, message: &str, stack: &[Frame]) -> String {
    const INTEGER_DIVISION: i32 = 1;
    let has_frame = |name: &str| stack.iter().any(|frame| frame.function.contains(name));
    match Signal::try_from(number) {
        Ok(Signal::SIGABRT) if message.contains("Assertion") => "An assertion failed.".into(),
        Ok(Signal::SIGABRT) if message.contains("stack smashing") => {
            "Something wrote past the end of a local array of this function.".into()
        }
        Ok(Signal::SIGABRT) if !message.is_empty() => {
            format!(
                "The C library found its memory damaged or misused, perhaps long before this line. {TRY_MEMORY}"
            )
        }
        Ok(Signal::SIGABRT) if has_frame("__cxa_throw") => UNCAUGHT.into(),
        Ok(Signal::SIGABRT) => "It aborted itself; its last output may say why.".into(),
        _ if code <= 0 => "The signal was sent to it, and did not come from a fault.".into(),
        // A kernel's thread has a stack of its own, whose end is not known.
        Ok(Signal::SIGSEGV) if stack.len() >= overflow::RUNAWAY_DEPTH => {
            "The stack overflowed, in a recursion that goes too deep.".into()
        }
        Ok(Signal::SIGSEGV) if address < NULL_REACH => {
            "It used a null pointer, or an array that was never allocated.".into()
        }
        Ok(Signal::SIGSEGV | Signal::SIGBUS) => format!(
            "It touched memory that is not its own, through an index far out of range or a dangling pointer. {TRY_MEMORY}"
        ),
        Ok(Signal::SIGFPE) if code == INTEGER_DIVISION => "It divided an integer by zero.".into(),
        Ok(Signal::SIGFPE) => {
            "A floating-point operation was invalid, overflowed or divided by zero, with traps on."
                .into()
        }
        Ok(Signal::SIGILL) => "It ran into a trap that the compiler put there, as after a missing \
            `return`, or it was built for another processor."
            .into(),
        _ => String::new(),
    }
}
