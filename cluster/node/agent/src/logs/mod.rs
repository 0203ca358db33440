//! Reads what other tools write among a rank's output: sanitizers, and the runtime of SYCL.

mod compiled;
mod races;
mod sycl;

use haloscope_base::{Event, Fact, Finding, Stream, offload};
use haloscope_wire::Logs;

const LONGEST_LINE: usize = 64 << 10;

/// The groups of a pattern's first match in some text.
macro_rules! find {
    ($pattern:literal, $text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($pattern).expect("it is valid"));
        PATTERN.captures($text)
    }};
}
pub(crate) use find;

/// One for each rank.
#[derive(Default)]
pub struct Listener {
    expected: Logs,
    /// By stream.
    unfinished: [Vec<u8>; 2],
    compiled: compiled::Reports,
    races: races::Races,
    trace: sycl::Trace,
    findings: Vec<Finding>,
    facts: Vec<offload::Fact>,
}

impl Listener {
    pub fn new(expected: Logs) -> Listener {
        Listener { expected, ..Listener::default() }
    }

    /// Gives what the user is to see of these bytes, and of those that were held back.
    pub fn take(&mut self, stream: Stream, bytes: Vec<u8>) -> Vec<u8> {
        if stream == Stream::Stdout && !self.expected.sycl {
            return bytes;
        }
        let unfinished = &mut self.unfinished[stream as usize];
        unfinished.extend(&bytes);
        let whole = unfinished.iter().rposition(|&byte| byte == b'\n').map(|last| last + 1);
        let overlong = (unfinished.len() > LONGEST_LINE).then_some(unfinished.len());
        let text: Vec<_> = unfinished.drain(..whole.or(overlong).unwrap_or(0)).collect();
        let text = String::from_utf8_lossy(&text);
        let own: String = text.split_inclusive('\n').map(|line| self.line(stream, line)).collect();
        if self.sifts(stream) { own.into_bytes() } else { bytes }
    }

    /// The start of a line that was held back, in case a tool had written it.
    pub fn flush(&mut self, stream: Stream) -> Vec<u8> {
        match self.sifts(stream) {
            true => std::mem::take(&mut self.unfinished[stream as usize]),
            false => Vec::new(),
        }
    }

    /// What it has heard since the last call.
    pub fn events(&mut self) -> impl Iterator<Item = Event<haloscope_base::Location>> {
        let findings = self.findings.drain(..).map(|it| Event::Finding {
            key: format!("{} {:?} {:?} {}", it.code, it.location, it.related, it.symptom),
            finding: Some(Box::new(it)),
        });
        findings.chain(self.facts.drain(..).map(|fact| Event::Fact(Fact::Offload(fact))))
    }

    fn sifts(&self, stream: Stream) -> bool {
        self.expected.sycl_trace || (self.expected.races && stream == Stream::Stderr)
    }

    /// Gives the part that the program itself wrote.
    fn line<'a>(&mut self, stream: Stream, mut line: &'a str) -> &'a str {
        if self.expected.sycl {
            self.facts.extend(sycl::refusal(line));
        }
        if self.expected.sycl_trace {
            let (own, call) = self.trace.take(line);
            self.facts.extend(call.map(offload::Fact::Called));
            line = own;
        }
        if stream == Stream::Stderr {
            self.findings.extend(self.compiled.take(line.trim_end_matches('\n')));
            if self.expected.races && self.races.take(line, &mut self.findings) {
                return "";
            }
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RACE: &str = "WARNING: ThreadSanitizer: data race\n  Write of size 4 at 0x1\n    #0 f /a.c:4:1 (a)\n\n  Previous read of size 4 at 0x1\n    #0 f /a.c:3 (a)\nSUMMARY: ThreadSanitizer\n";

    fn listener() -> Listener {
        Listener::new(Logs { races: true, sycl: true, sycl_trace: true })
    }

    #[test]
    fn a_report_leaves_the_output_however_it_is_cut() {
        let mut listener = listener();
        let text = format!("before\n{RACE}after");
        let pieces = text.as_bytes().chunks(7);
        let mut shown =
            Vec::from_iter(pieces.flat_map(|it| listener.take(Stream::Stderr, it.into())));
        shown.extend(listener.flush(Stream::Stderr));
        assert_eq!(shown, b"before\nafter");
        let [race] = &listener.findings[..] else { panic!("{:?}", listener.findings) };
        assert_eq!(race.location.as_ref().unwrap().line, 3);
    }

    #[test]
    fn fuzz_logs() {
        let samples = [
            RACE,
            "==1==ERROR: AddressSanitizer: x\nREAD of size 4\n    #0 0x1 in f(int) /a b.c:3:1\n\nSUMMARY: A bad-free\n",
            "==1==ERROR: LeakSanitizer\n\nDirect leak of 4 byte(s) in 1 object(s)\nSUMMARY: \na.c:1:2: runtime error: x\n",
            "out   <--- urUSMDeviceAlloc(.size = 64) -> UR_RESULT_ERROR_UNKNOWN;\nSYCL_UR_TRACE: Selected device\nSYCL_UR_TRACE:   device: cpu\n<LOADER>[INFO]: loaded adapter 0x1 (a.so)\n",
        ];
        haloscope_fuzz::text(&samples, |text| listener().take(Stream::Stderr, text.into()));
    }
}
