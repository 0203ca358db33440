//! Keeps a second run from printing again what the first has printed, and compares the two.

use std::collections::HashMap;
use std::hash::Hasher;

use haloscope_base::{Rank, Stream};
use rustc_hash::FxHasher;

/// Over all ranks. Later lines are only counted.
const MOST_COMPARED: usize = 1 << 22;
const LONGEST_COMPARED: usize = 4096;

#[derive(Default)]
pub(crate) struct Shown {
    streams: HashMap<(Rank, Stream), Lines>,
    compared: usize,
    /// The first line of each rank that has come out otherwise.
    pub differences: Vec<(Rank, String)>,
}

#[derive(Default)]
struct Lines {
    digests: Vec<u64>,
    /// Each as whole lines, and the bytes of the next.
    shown: (usize, usize),
    now: (usize, usize),
    /// The start of the line that is being written.
    line: Vec<u8>,
}

/// Addresses and the process's number differ between runs that are alike.
fn digest(line: &[u8], pid: &[u8]) -> u64 {
    let mut hasher = FxHasher::default();
    let words = line.split_inclusive(|it| !it.is_ascii_alphanumeric());
    let is_passing = |word: &[u8]| {
        word.starts_with(b"0x") || word.strip_prefix(pid).is_some_and(|it| it.len() == 1)
    };
    words.filter(|it| !is_passing(it)).for_each(|word| hasher.write(word));
    hasher.finish()
}

impl Shown {
    /// What is new among these bytes.
    pub fn sift(&mut self, rank: Rank, pid: u32, stream: Stream, bytes: &[u8]) -> Vec<u8> {
        let (lines, pid) = (self.streams.entry((rank, stream)).or_default(), pid.to_string());
        let mut new = Vec::new();
        for part in bytes.split_inclusive(|&it| it == b'\n') {
            let ((number, column), shown) = (lines.now, lines.shown);
            let known = if number < shown.0 { part.len() } else { shown.1.saturating_sub(column) };
            new.extend(&part[known.min(part.len())..]);
            lines.line.extend(&part[..part.len().min(LONGEST_COMPARED - lines.line.len())]);
            lines.now =
                if part.ends_with(b"\n") { (number + 1, 0) } else { (number, column + part.len()) };
            lines.shown = shown.max(lines.now);
            if lines.now.1 > 0 {
                continue;
            }
            // Libraries write their own numbers to standard error.
            let is_compared = stream == Stream::Stdout
                && (number < lines.digests.len() || self.compared < MOST_COMPARED);
            if let Some(digest) = is_compared.then(|| digest(&lines.line, pid.as_bytes())) {
                if lines.digests.get(number).is_some_and(|&it| it != digest) {
                    self.differences
                        .push((rank, String::from_utf8_lossy(&lines.line).trim().to_owned()));
                    new.extend(&lines.line);
                    lines.shown = lines.now;
                    lines.digests.truncate(number);
                }
                if number == lines.digests.len() {
                    lines.digests.push(digest);
                    self.compared += 1;
                }
            }
            lines.line.clear();
        }
        new
    }

    pub fn rewind(&mut self) {
        self.streams.values_mut().for_each(|it| (it.now, it.line) = Default::default());
    }

    /// Whatever comes from here on is new.
    pub fn cut(&mut self) {
        for lines in self.streams.values_mut() {
            lines.shown = lines.now;
            lines.digests.truncate(lines.now.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sift(shown: &mut Shown, pid: u32, text: &str) -> String {
        String::from_utf8(shown.sift(0, pid, Stream::Stdout, text.as_bytes())).unwrap()
    }

    #[test]
    fn only_what_is_new_is_shown_however_it_is_cut() {
        let mut shown = Shown::default();
        assert_eq!(sift(&mut shown, 7, "pid 7 at 0x55aa\ntwo\nthr"), "pid 7 at 0x55aa\ntwo\nthr");
        shown.rewind();
        assert_eq!(sift(&mut shown, 88, "pid 88 at 0x7fbb0\nt"), "");
        assert_eq!(sift(&mut shown, 88, "wo\nthree\nfour\n"), "ee\nfour\n");
        assert!(shown.differences.is_empty());
    }

    #[test]
    fn a_line_that_differs_is_shown_with_all_after_it() {
        let mut shown = Shown::default();
        sift(&mut shown, 7, "a\nsum 1\nb\n");
        shown.rewind();
        assert_eq!(sift(&mut shown, 7, "a\nsum 2\nb\n"), "sum 2\nb\n");
        assert_eq!(shown.differences, [(0, "sum 2".to_owned())]);
    }
}
