//! The finding for a stack that has run out.

use std::path::Path;

use haloscope_base::{Finding, Location, sized};
use haloscope_binary::variables::Module;
use haloscope_inspection::Frame;

/// A stack this deep is taken for runaway recursion.
pub const RUNAWAY_DEPTH: usize = 120;
const MIB: u64 = 1 << 20;

/// `needed` is how far the stack would have reached.
pub fn finding(limit: u64, needed: u64, is_main: bool, stack: &[Frame], program: &Path) -> Finding {
    // The arguments and the environment take a little of the main thread's.
    let limit = if limit > MIB { limit.next_multiple_of(MIB / 4) } else { limit };
    let whose = if is_main { "The stack" } else { "A thread's stack" };
    let remedy =
        format!("launch with `--stack {}M`", (2 * needed).div_ceil(MIB).next_power_of_two());
    let finding = |symptom: String, diagnosis: String, place: Option<Location>| {
        let finding = Finding::error("crash.stack-overflow", format!("{whose} ran out: {symptom}"));
        finding.because(diagnosis).at(place).with("signal", "SIGSEGV").with("limit", limit)
    };
    let mut own = stack.iter().filter(|it| it.is_user());
    let place = own.clone().next().and_then(|it| it.location.clone());
    let limit = sized(limit);
    if stack.len() >= RUNAWAY_DEPTH {
        let diagnosis =
            format!("Check what is to end the recursion. If it is meant to go so deep, {remedy}.");
        return finding(format!("a recursion has used all of its {limit}."), diagnosis, place);
    }
    let module = Module::load(program);
    // The call that found no room may be only the first after the array was made.
    let array = own.find_map(|frame| {
        let (place, name) =
            (frame.location.as_ref()?, frame.function.split([' ', '<', '(']).next()?);
        let array = module.as_ref()?.largest_array(name.rsplit("::").next()?, place.line)?;
        array.bytes.is_none_or(|it| it > needed / 8).then_some((array, place))
    });
    let need = sized(needed);
    let diagnosis = format!("Allocate large arrays on the heap, or {remedy}.");
    match array {
        Some((array, used)) => {
            let size = array.bytes.map_or(String::new(), |it| format!(" of {}", sized(it)));
            let symptom = format!(
                "with the local array `{}`{size} it needs {need}, and its limit is {limit}.",
                array.name
            );
            let declared = Location { line: array.line, ..used.clone() };
            let elsewhere = place.filter(|it| *it != declared);
            finding(symptom, diagnosis, Some(declared))
                .see("it ran out here", elsewhere)
                .with("array", array.name)
        }
        None => finding(
            format!(
                "this function's local arrays and temporaries need at least {need}, and its limit is {limit}."
            ),
            diagnosis,
            place,
        ),
    }
}
