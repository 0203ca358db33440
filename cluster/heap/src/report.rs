//! What is found, as observations for the agent. Repeats at one place are counted.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;

use haloscope_record::{Address, Event, Observation, Severity, Site, emit};

use crate::blocks::Block;

/// Enough to get from our own frames, through the C++ library's templates, to the user's line.
const FRAMES: usize = 24;

/// Return addresses, innermost first, then zeroes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stack([usize; FRAMES]);

/// A finding's code, and where it happened.
type Place = (&'static str, Stack);

static SEEN: Mutex<BTreeMap<Place, (u64, Observation)>> = Mutex::new(BTreeMap::new());

impl Stack {
    pub fn here() -> Stack {
        let mut frames = [0; FRAMES];
        // SAFETY: the length given is the buffer's.
        unsafe { libc::backtrace(frames.as_mut_ptr().cast(), FRAMES as c_int) };
        Stack(frames)
    }

    /// From a signal handler. `pc` is no return address, and must not be taken for the line before.
    pub fn interrupted_at(pc: usize) -> Stack {
        Stack(Stack::here().0.map(|frame| frame + usize::from(frame == pc)))
    }

    fn site(&self, label: &str) -> Site {
        Site {
            label: label.into(),
            stack: self.0.iter().filter_map(|&frame| Address::of_call(frame)).collect(),
        }
    }
}

fn observation(code: &str, symptom: String, diagnosis: &str, sites: Vec<Site>) -> Observation {
    let (key, details) = (String::new(), serde_json::Map::new());
    Observation {
        key,
        code: code.into(),
        severity: Severity::Error,
        symptom,
        diagnosis: diagnosis.into(),
        sites,
        details,
    }
}

/// `stack` is where it happened, and `block` what it happened to.
fn tell(
    code: &'static str,
    stack: &Stack,
    block: Option<&Block>,
    symptom: String,
    diagnosis: &str,
) {
    let Ok(mut seen) = SEEN.lock() else { return };
    let number = seen.len();
    let (count, _) = seen.entry((code, stack.clone())).or_insert_with(|| {
        let freed = block
            .and_then(|block| block.freed.as_ref())
            .map(|freed| freed.site("first freed here"));
        let allocated = block
            .filter(|block| block.allocated != *stack)
            .map(|block| block.allocated.site("allocated here"));
        let mut found = observation(
            code,
            symptom,
            diagnosis,
            [Some(stack.site("here")), freed, allocated].into_iter().flatten().collect(),
        );
        found.key = format!("heap-{}-{number}", std::process::id());
        found.details.extend(block.map(|block| ("bytes".into(), block.size.into())));
        emit(&Event::Observation(found.clone()));
        (0, found)
    });
    *count += 1;
}

pub fn final_counts() {
    let repeated = SEEN
        .lock()
        .map(|seen| seen.values().filter(|(count, _)| *count > 1).cloned().collect::<Vec<_>>());
    for (count, mut found) in repeated.unwrap_or_default() {
        found.details.insert("count".into(), count.into());
        emit(&Event::Observation(found));
    }
}

fn bytes(count: usize) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}

fn beside(block: &Block, offset: isize) -> String {
    let size = bytes(block.size);
    match usize::try_from(offset).map(|offset| offset.saturating_sub(block.size)) {
        Ok(0) => format!("just past the end of a block of {size}"),
        Ok(past) => format!("{} past the end of a block of {size}", bytes(past)),
        Err(_) => format!("{} before the start of a block of {size}", bytes(offset.unsigned_abs())),
    }
}

pub fn access(block: &Block, address: usize, is_write: Option<bool>, stack: &Stack) {
    let what = is_write.map_or("An access", |is_write| if is_write { "A write" } else { "A read" });
    if block.freed.is_some() {
        let symptom = format!("{what} in a block of {} that has been freed.", bytes(block.size));
        tell(
            "heap.use-after-free",
            stack,
            Some(block),
            symptom,
            "A pointer to the block outlived it. Free it later, or stop using that pointer.",
        );
    } else {
        let symptom =
            format!("{what} {}.", beside(block, address.wrapping_sub(block.start) as isize));
        tell(
            "heap.overflow",
            stack,
            Some(block),
            symptom,
            "Compare the index, or the length copied, with the size that was allocated.",
        );
    }
}

/// A write beside a block that no guard page caught, noticed when it was freed or at the end.
pub fn damage(block: &Block, offset: isize, freed: Option<&Stack>) {
    let symptom = format!("Something wrote {}.", beside(block, offset));
    let diagnosis = format!(
        "The write lies too close to the block to be caught as it happened; the line shown is where the block is {}. Look at the loops and copies that fill it.",
        if freed.is_some() { "freed" } else { "allocated" }
    );
    tell("heap.overflow", freed.unwrap_or(&block.allocated), Some(block), symptom, &diagnosis);
}

/// No `block` is known once it has left the quarantine.
pub fn double_free(block: Option<&Block>, stack: &Stack) {
    let size = block.map(|block| format!(" of {}", bytes(block.size))).unwrap_or_default();
    let diagnosis = "Two places take themselves for its owner. Free it in one of them only. The second free was ignored.";
    tell("heap.double-free", stack, block, format!("A block{size} was freed twice."), diagnosis);
}

pub fn invalid_free(block: &Block, address: usize, stack: &Stack) {
    let symptom = format!(
        "A pointer at offset {} of a block of {} was freed.",
        address.wrapping_sub(block.start) as isize,
        bytes(block.size)
    );
    tell(
        "heap.invalid-free",
        stack,
        Some(block),
        symptom,
        "Only the pointer that the allocation returned can be freed. The free was ignored.",
    );
}

pub fn leaks(blocks: &[Block]) {
    let mut by_place: BTreeMap<&Stack, (usize, usize)> = BTreeMap::new();
    for block in blocks {
        let (count, size) = by_place.entry(&block.allocated).or_default();
        (*count, *size) = (*count + 1, *size + block.size);
    }
    for (number, (stack, (count, size))) in by_place.into_iter().enumerate() {
        let symptom = format!(
            "{} in {count} block{} allocated here were never freed.",
            bytes(size),
            if count == 1 { "" } else { "s" }
        );
        let mut found = observation(
            "heap.leak",
            symptom,
            "When the program ended, nothing pointed to them any more.",
            vec![stack.site("here")],
        );
        (found.key, found.severity) =
            (format!("heap-leak-{}-{number}", std::process::id()), Severity::Warning);
        found.details.extend([("bytes".into(), size.into()), ("blocks".into(), count.into())]);
        emit(&Event::Observation(found));
    }
}

pub fn unchecked(why: &str) {
    let found = observation("heap.unchecked", why.into(), "", Vec::new());
    emit(&Event::Observation(Observation {
        key: "heap-unchecked".into(),
        severity: Severity::Warning,
        ..found
    }));
}
