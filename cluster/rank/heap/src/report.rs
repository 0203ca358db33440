//! What is found, in words.

use std::collections::BTreeMap;

use haloscope_base::{Severity, counted};
use haloscope_runtime::Stack;
use haloscope_runtime::reports::{Key, draft, report};

use crate::blocks::Block;

/// `stack` is where it happened, and `block` what it happened to.
fn tell(
    code: &'static str,
    stack: &Stack,
    block: Option<&Block>,
    symptom: String,
    diagnosis: &str,
) {
    report(Key::new(code, stack), Severity::Error, || {
        let found = draft(symptom, diagnosis).at(stack.site());
        let Some(block) = block else { return found };
        (found.see("first freed here", block.freed.as_ref().map(Stack::site)))
            .see("allocated here", (block.allocated != *stack).then(|| block.allocated.site()))
            .with("bytes", block.size)
    });
}

fn bytes(count: usize) -> String {
    counted(count, "byte")
}

fn beside(block: &Block, offset: isize) -> String {
    let size = bytes(block.size);
    match usize::try_from(offset).map(|offset| offset.saturating_sub(block.size)) {
        Ok(0) => format!("just past the end of a block of {size}"),
        Ok(past) => format!("{} past the end of a block of {size}", bytes(past)),
        Err(_) => format!("{} before the start of a block of {size}", bytes(offset.unsigned_abs())),
    }
}

pub fn access(block: &Block, address: usize, is_write: bool, stack: &Stack) {
    let what = if is_write { "A write" } else { "A read" };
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
    for (stack, (count, size)) in by_place {
        let symptom = format!(
            "{} in {} allocated here were never freed.",
            bytes(size),
            counted(count, "block")
        );
        let found = draft(symptom, "When the program ended, nothing pointed to them any more.");
        report(Key::new("heap.leak", stack), Severity::Warning, || {
            found.at(stack.site()).with("bytes", size).with("blocks", count)
        });
    }
}

pub fn unchecked(why: &str) {
    report(Key::new("heap.unchecked", why), Severity::Warning, || draft(why, ""));
}
