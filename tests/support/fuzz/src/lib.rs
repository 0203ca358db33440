//! Feeds damaged samples to a parser, which must not panic, hang, or exhaust its stack or memory.
//!
//! Only the first of these can be caught within a process, so the test starts itself again as a
//! child, under caps. The child names each case before it runs it. Cases are seeded by their number.

mod damage;

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::panic::Location;
use std::process::{Command, Output};

/// Raises the number of cases for each parser.
const CASES_VARIABLE: &str = "HALOSCOPE_FUZZ_CASES";
const USUAL_CASES: u64 = 300;
/// Tells a child its first case.
const CHILD_VARIABLE: &str = "HALOSCOPE_FUZZ_FROM";
/// Processor time for one case, so that a busy machine fails nothing.
const SECONDS: libc::time_t = 5;
const MEMORY: libc::rlim_t = 1 << 30;
const MOST_FAILURES: usize = 12;
const MARK: &str = "fuzzing case ";

/// As [`bytes`], decoded as the product decodes its files.
#[track_caller]
pub fn text<T>(samples: &[impl AsRef<[u8]>], mut parse: impl FnMut(&str) -> T) {
    bytes(samples, |input| parse(&String::from_utf8_lossy(input)));
}

/// Gives `parse` each sample, and then damaged ones. A test calls this once, as its last step.
#[track_caller]
pub fn bytes<T>(samples: &[impl AsRef<[u8]>], mut parse: impl FnMut(&[u8]) -> T) {
    let samples: Vec<&[u8]> = samples.iter().map(AsRef::as_ref).collect();
    let number = |name| std::env::var(name).ok().map(|text| text.parse().expect("it is a number"));
    let cases = number(CASES_VARIABLE).unwrap_or(USUAL_CASES);
    let Some(first) = number(CHILD_VARIABLE) else {
        let failures = supervise(&samples, cases);
        return assert!(failures.is_empty(), "at {}:\n{failures}", Location::caller());
    };
    for case in first..cases {
        let input = damage::case(&samples, case);
        writeln!(std::io::stdout(), "\n{MARK}{case}").expect("the parent is listening");
        set_caps();
        parse(&input);
    }
}

fn set_caps() {
    let [it_interval, it_value] = [0, SECONDS].map(|tv_sec| libc::timeval { tv_sec, tv_usec: 0 });
    let timer = libc::itimerval { it_interval, it_value };
    let [memory, core] = [MEMORY, 0].map(|most| libc::rlimit { rlim_cur: most, rlim_max: most });
    // SAFETY: each call only reads the structure that it is given.
    let failed = unsafe {
        libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut())
            | libc::setrlimit(libc::RLIMIT_DATA, &memory)
            | libc::setrlimit(libc::RLIMIT_CORE, &core)
    };
    assert_eq!(failed, 0, "cannot cap the test: {}", std::io::Error::last_os_error());
}

/// Carries on behind each case that fails, and describes the shortest input for each cause.
fn supervise(samples: &[&[u8]], cases: u64) -> String {
    let test = std::thread::current().name().expect("a test names its thread").to_owned();
    let mut shortest = BTreeMap::<String, Vec<u8>>::new();
    let mut first = 0;
    for _ in 0..MOST_FAILURES {
        let mut child = Command::new(std::env::current_exe().expect("the test is a file"));
        child.args([&test, "--exact", "--nocapture"]).env(CHILD_VARIABLE, first.to_string());
        let output = child.env("RUST_BACKTRACE", "0").output().expect("the test starts");
        let said = String::from_utf8_lossy(&output.stdout);
        let last = said.lines().rev().find_map(|line| line.strip_prefix(MARK)?.parse().ok());
        let last = last.unwrap_or_else(|| panic!("{test} ran no case: {output:?}"));
        if !output.status.success() {
            let input = damage::case(samples, last);
            let known = shortest.entry(cause(&output)).or_insert_with(|| input.clone());
            *known = std::cmp::min_by_key(std::mem::take(known), input, Vec::len);
        }
        first = last + 1;
        if first == cases {
            break;
        }
    }
    let describe = |(index, (cause, input)): (usize, (String, Vec<u8>))| {
        let file = std::env::temp_dir().join(format!("{}-{index}", test.replace("::", "-")));
        std::fs::write(&file, &input).expect("the input can be saved");
        let start = input[..input.len().min(300)].escape_ascii();
        format!("{cause}\n  on {} bytes, saved as {}: {start}\n", input.len(), file.display())
    };
    shortest.into_iter().enumerate().map(describe).collect()
}

fn cause(output: &Output) -> String {
    let said = String::from_utf8_lossy(&output.stderr);
    match (output.status.signal(), said.split_once("panicked at ")) {
        (Some(libc::SIGPROF), _) => format!("it takes more than {SECONDS} s"),
        (_, Some((_, rest))) => format!("it panics at {}", rest.lines().next().unwrap_or_default()),
        _ if said.contains("overflowed its stack") => "it overflows its stack".into(),
        _ if said.contains("memory allocation") => "it runs out of memory".into(),
        _ => format!("it ends with {}: {said}", output.status),
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    /// Runs `fault` in the child, and in the parent requires the failure to be told as `words`.
    fn is_noticed<T>(words: &str, fault: fn() -> T) {
        let child = std::env::var(super::CHILD_VARIABLE).ok();
        // Only in the first child, as a hang is slow.
        let parse = |text: &str| (text.contains("fails") && child == Some("0".into())).then(fault);
        let run = || super::text(&["another", "the very sample that fails"], parse);
        if child.is_some() {
            return run();
        }
        let said = std::panic::catch_unwind(run).unwrap_err().downcast::<String>().unwrap();
        assert!(said.contains(words) && said.contains("the very sample"), "{said}");
    }

    #[test]
    fn a_panic_is_noticed() {
        is_noticed("panics at", || black_box(u8::MAX).checked_add(1).unwrap());
    }

    #[test]
    fn endless_recursion_is_noticed() {
        fn deeper() -> u8 {
            if black_box(true) { black_box(deeper()) } else { 0 }
        }
        is_noticed("overflows its stack", deeper);
    }

    #[test]
    fn a_huge_allocation_is_noticed() {
        is_noticed("out of memory", || black_box(vec![0u8; 2 << 30]));
    }

    #[test]
    fn a_hang_is_noticed() {
        is_noticed("takes more than", || while black_box(true) {});
    }
}
