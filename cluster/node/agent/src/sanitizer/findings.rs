//! compute-sanitizer's reports as the findings that the virtual GPU's checkers give.

use std::collections::{BTreeMap, BTreeSet};

use haloscope_base::{Finding, Location, Severity};

use super::log::{Frame, KILLED, Reader, Record, address, count, indices};
use crate::logs::find;

/// An access further than this from any allocation has nothing to do with the nearest.
const FAR: i64 = 64 << 20;
const OTHER_ACCESS: &str = "the other access";

/// One finding for each mistake: the sanitizer reports every thread that makes it.
#[derive(Debug, Default)]
pub struct Findings {
    reader: Reader,
    /// The first of each, and how many there were.
    seen: BTreeMap<String, (Finding, u64)>,
}

impl Findings {
    /// Takes whole lines of the log. Returns what is new or has a new count, with its key.
    pub fn take(&mut self, lines: &str) -> Vec<(String, Finding)> {
        let mut changed = BTreeSet::new();
        for finding in self.reader.take(lines).iter().filter_map(finding) {
            let key = key(&finding);
            self.seen.entry(key.clone()).or_insert((finding, 0)).1 += 1;
            changed.insert(key);
        }
        let counted = |key: String| {
            let (finding, count) = self.seen[&key].clone();
            (key, finding.with("count", count).with("checker", "compute-sanitizer"))
        };
        changed.into_iter().map(counted).collect()
    }
}

/// The same for every thread that makes one mistake.
fn key(finding: &Finding) -> String {
    let Finding { code, severity, location, related, details, symptom, .. } = finding;
    // Either side of a race may come first.
    let other = related.iter().filter(|it| it.label == OTHER_ACCESS).map(|it| &it.location);
    let places = BTreeSet::from_iter(location.iter().chain(other));
    let subject = details.get("kernel").or(details.get("call")).and_then(|name| name.as_str());
    format!("sanitizer {code} {severity:?} {places:?} {}", subject.unwrap_or(symptom))
}

fn finding(record: &Record) -> Option<Finding> {
    let headline = record.headline.as_str();
    if headline.contains("hazard detected") {
        race(record)
    } else if let Some(thread) = Thread::of(record) {
        Some(in_kernel(record, &thread))
    } else if headline.starts_with("Host API memory access error") {
        unwritten_copy(record)
    } else if headline.starts_with("Program hit") {
        refused_call(record)
    } else {
        trouble(headline)
    }
}

/// The thread that a report is about.
struct Thread {
    kernel: String,
    block: [u64; 3],
    index: [u64; 3],
    location: Option<Location>,
    launch: Option<Location>,
}

impl Thread {
    fn of(record: &Record) -> Option<Thread> {
        let by = record.body.lines().find(|line| line.starts_with("by thread"))?;
        Thread::new(record, record.device_frames(), indices("block", by)?, indices("thread", by)?)
    }

    fn new(
        record: &Record,
        device: Vec<Frame>,
        block: [u64; 3],
        index: [u64; 3],
    ) -> Option<Thread> {
        let mut host = record.host_frames();
        // The device's stack may end short of the kernel. nvcc's stub on the host has its mangled name.
        let is_stub = |frame: &Frame| frame.function.contains("__device_stub");
        let mangled = host.iter().find_map(|frame| frame.function.strip_prefix("__device_stub_"));
        let named = mangled.map(|name| Frame::parse(&addr2line::demangle_auto(name.into(), None)));
        let kernel = named.as_ref().or(device.last())?.function.clone();
        host.drain(..host.iter().rposition(is_stub).map_or(0, |last| last + 1));
        let stem = |name: &str| name.split('<').next().map(str::to_owned);
        let mut callers = host.into_iter().filter(|frame| stem(&frame.function) != stem(&kernel));
        let launch = callers.find_map(|frame| frame.location);
        let location = device.into_iter().find_map(|frame| frame.location);
        Some(Thread { kernel, block, index, location, launch })
    }

    /// `deed` finishes a sentence about the thread.
    fn finding(&self, code: &str, deed: &str, other: Option<Location>) -> Finding {
        let Thread { kernel, block, index, location, launch } = self;
        let who = format!("In `{kernel}`, thread {} of block {}", spoken(index), spoken(block));
        Finding::error(code, format!("{who} {deed}."))
            .at(location.clone().or(launch.clone()))
            .see(OTHER_ACCESS, other)
            .see("launched here", launch.clone().filter(|_| location.is_some()))
            .with("kernel", kernel.as_str())
            .with("block", block.to_vec())
            .with("thread", index.to_vec())
    }
}

fn spoken(index: &[u64; 3]) -> String {
    match index {
        [x, 0, 0] => x.to_string(),
        [x, y, 0] => format!("({x}, {y})"),
        [x, y, z] => format!("({x}, {y}, {z})"),
    }
}

fn in_kernel(record: &Record, thread: &Thread) -> Finding {
    let headline = record.headline.trim_end_matches('.');
    let access = find!(r"^(\w+) (?:__)?([a-z]+)(?:__)? (?:memory )?(\w+) of size (\d+)", headline);
    let Some(access) = access else {
        return match headline.strip_prefix("Barrier error detected. ") {
            Some(kind) => thread
                .finding("gpu.barrier-divergence", &format!("is at a barrier that cannot work ({})", kind.to_lowercase()), None)
                .because("Every thread of the block must reach a `__syncthreads`, and the lanes that reach a `__syncwarp` must be those of its mask."),
            None => thread.finding("gpu.fault", &format!("was stopped by the device ({})", headline.to_lowercase()), None),
        };
    };
    let verb = match &access[3] {
        "read" => "reads",
        "write" => "writes",
        _ => "updates",
    };
    let bytes = count(&access[4]);
    let deed = format!(
        "{verb} {bytes} byte{} of {} memory",
        if bytes == 1 { "" } else { "s" },
        &access[2]
    );
    let finding = if &access[1] == "Uninitialized" {
        thread
            .finding("gpu.uninitialized", &format!("{deed} that nothing wrote"), None)
            .because("Check the bounds of what should fill it. Copying the padding of a structure is reported too.")
    } else if record.body.contains("is misaligned") {
        thread
            .finding(
                "gpu.fault",
                &format!("{deed} at an address that is no multiple of {bytes}"),
                None,
            )
            .because(
                "The device needs each value aligned to its size. Look for a cast of a pointer.",
            )
    } else {
        out_of_bounds(record, thread, &deed, bytes)
    };
    finding.with("bytes", bytes)
}

fn out_of_bounds(record: &Record, thread: &Thread, deed: &str, bytes: u64) -> Finding {
    let at = find!(r"(?:Access to|Access at|Address) 0x(\w+)", &record.body);
    let nearest = find!(r"nearest allocation at 0x(\w+) of size (.+) bytes", &record.body);
    let nearest =
        at.zip(nearest).map(|(at, it)| (address(&at[1]) - address(&it[1]), count(&it[2])));
    let finding =
        |place: &str| thread.finding("gpu.out-of-bounds", &format!("{deed} {place}"), None);
    let ended = "The kernel was ended there, so later results are wrong.";
    match nearest {
        Some((offset, size)) if (-FAR..size as i64 + FAR).contains(&offset) => {
            finding(&format!("at offset {offset} of an allocation of {size} bytes"))
                .because(format!(
                    "Check the guard on the index, and that sizes are in bytes. {ended}"
                ))
                .with("offset", offset)
                .with("index", offset.div_euclid(bytes.max(1) as i64))
                .with("size", size)
        }
        Some(_) => finding("far from any allocation").because(format!(
            "The pointer may be the host's, or to memory that has been freed. {ended}"
        )),
        None => finding("out of bounds").because(format!(
            "Check the guard on the index, and that a launch gives shared memory in bytes. {ended}"
        )),
    }
}

/// The earlier access comes first.
fn race(record: &Record) -> Option<Finding> {
    let mut accesses = record.body.lines().filter_map(|line| {
        let access = find!(r"^(\w+) Thread \(.*?\) at (.*)", line)?;
        Some((access[1].to_lowercase(), indices("thread", line)?, Frame::parse(&access[2])))
    });
    let ((other_verb, other, other_frame), (verb, index, frame)) =
        (accesses.next()?, accesses.next()?);
    let block = indices("block", &record.headline)?;
    let frames = [frame].into_iter().chain(record.device_frames()).collect();
    let thread = Thread::new(record, frames, block, index)?;
    let deed = format!(
        "{verb}s shared memory that thread {} {other_verb}s, and nothing orders them",
        spoken(&other)
    );
    let finding = (thread.finding("gpu.race", &deed, other_frame.location))
        .with("other_block", block.to_vec())
        .with("other_thread", other.to_vec());
    Some(match record.headline.starts_with("Warning") {
        true => Finding { severity: Severity::Warning, ..finding }
            .because("They are lanes of one warp, which need not keep in step. Use `__syncwarp` or an atomic."),
        false => finding.because("Put `__syncthreads` between the two, or use an atomic."),
    })
}

fn on_host(code: &str, symptom: String, call: &str, record: &Record) -> Finding {
    let location = record.host_frames().into_iter().find_map(|frame| frame.location);
    Finding::error(code, symptom).at(location).with("call", call)
}

fn unwritten_copy(record: &Record) -> Option<Finding> {
    let copy = find!(r"access to 0x(\w+) of size (.+) bytes", &record.headline)?;
    let gap = find!(r"Uninitialized access \w+ 0x(\w+) on access by (\w+)", &record.body)?;
    let (offset, bytes) = (address(&gap[1]) - address(&copy[1]), count(&copy[2]));
    let symptom = format!(
        "A copy of {bytes} bytes takes memory that nothing wrote, from about byte {offset}."
    );
    let finding = on_host("gpu.uninitialized", symptom, &gap[2], record).because(
        "Check the grid and the bounds of what should fill it. Copied padding is reported too.",
    );
    Some(finding.with("offset", offset).with("bytes", bytes))
}

/// Programs may probe with other calls, and failed launches are reported from inside the rank.
fn refused_call(record: &Record) -> Option<Finding> {
    let call = find!(
        r"hit cudaErrorInvalidValue .* call to (cuda(Free|Memcpy|Memset)\w*)",
        &record.headline
    )?;
    let (code, diagnosis) = match &call[2] {
        "Free" => (
            "gpu.use-after-free",
            "The pointer has been freed already, or is not the start of such an allocation.",
        ),
        _ => (
            "gpu.out-of-bounds",
            "It does not fit in its allocation, or has a bad pointer. Check the size in bytes, and the direction.",
        ),
    };
    let symptom = format!("`{}` failed with an invalid argument.", &call[1]);
    Some(on_host(code, symptom, &call[1], record).because(diagnosis))
}

/// A run that the sanitizer could not check must not look clean.
fn trouble(headline: &str) -> Option<Finding> {
    let shown = find!(r"(\d+) hazards displayed \((\d+) errors?, (\d+) warn", headline);
    if headline.contains("not printed")
        || shown.is_some_and(|it| count(&it[1]) < count(&it[2]) + count(&it[3]))
    {
        let symptom = "compute-sanitizer found more than it printed, so counts are too low, and later mistakes are missing.";
        return Some(
            Finding::warning("gpu.unchecked", symptom).because("Mend the first, and run again."),
        );
    }
    let complaint = find!(r"^(?:Internal Sanitizer \w+|Error|Fatal|Warning): (.*)", headline)?;
    let symptom = format!("compute-sanitizer may not have checked this run: {}", &complaint[1]);
    (!headline.contains(KILLED)).then(|| Finding::warning("gpu.unchecked", symptom))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_logs() {
        let samples = [
            include_str!(
                "../../../../../tests/gpu/programs/captured/memcheck-before_the_start.log"
            ),
            include_str!("../../../../../tests/gpu/programs/captured/memcheck-freed_twice.log"),
            include_str!("../../../../../tests/gpu/programs/captured/memcheck-misaligned.log"),
            include_str!(
                "../../../../../tests/gpu/programs/captured/initcheck-grid_rounded_down.log"
            ),
            include_str!(
                "../../../../../tests/gpu/programs/captured/racecheck-missing_barrier.log"
            ),
        ];
        haloscope_fuzz::text(&samples, |text| Findings::default().take(text));
    }
}
