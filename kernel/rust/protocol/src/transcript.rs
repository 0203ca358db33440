//! Reads what a running cell prints.
//!
//! evcxr mixes its own signals into that output. Left to itself it hangs when one follows an unfinished
//! line, loses step on bytes that are not UTF-8, keeps one display of each type, and does not tell of a
//! panic. So the output is read here first, and evcxr is given the signals alone.

use crate::{Content, Event};

const COMPLETE: &str = "EVCXR_EXECUTION_COMPLETE";
const PANIC: &str = "EVCXR_PANIC_NOTIFICATION";
const EARLY_RETURN: &str = "EVCXR_ERROR_OCCURRED";
const BEGIN: &str = "EVCXR_BEGIN_CONTENT ";
const END: &str = "EVCXR_END_CONTENT";
const EXHIBIT: &str = "HALOSCOPE_EXHIBIT ";
const MARKS: [&str; 8] = [
    COMPLETE,
    PANIC,
    EARLY_RETURN,
    BEGIN,
    END,
    EXHIBIT,
    "EVCXR_VARIABLE_CHANGED_TYPE:",
    "EVCXR_INPUT_REQUEST",
];

#[derive(Debug, PartialEq)]
pub enum Piece {
    /// For the kernel.
    Event(Event),
    /// A line for evcxr.
    Signal(String),
}

#[derive(Default)]
pub struct Transcript {
    /// The unfinished line of each stream.
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    /// Standard error waits for the output that was read with it, which more often came first.
    complaints: String,
    /// The type and text of the display that is being printed.
    open: Option<(String, String)>,
    content: Content,
    /// The line of evcxr's source and the message of the last panic.
    panic: Option<(Option<usize>, Option<String>)>,
    pieces: Vec<Piece>,
}

impl Transcript {
    /// `source` gives a line of the code that evcxr compiled.
    pub fn stdout(&mut self, bytes: &[u8], source: impl Fn(usize) -> Option<String>) {
        for line in whole_lines(&mut self.stdout, bytes).split_inclusive('\n') {
            let start = MARKS.iter().filter_map(|mark| line.find(mark)).min();
            let (text, signal) = line.split_at(start.unwrap_or(line.len()));
            match &mut self.open {
                Some((_, content)) => *content += text,
                None => self.print(text),
            }
            if start.is_some() {
                self.signal(signal.trim_end(), &source);
            }
        }
    }

    pub fn stderr(&mut self, bytes: &[u8]) {
        let text = whole_lines(&mut self.stderr, bytes);
        for line in text.lines() {
            match (line.split_once(" panicked at "), &mut self.panic) {
                (Some((_, place)), _) => {
                    let place = place.strip_prefix("src/lib.rs:").and_then(|at| at.split_once(':'));
                    self.panic = Some((place.and_then(|(line, _)| line.parse().ok()), None));
                }
                (None, Some((_, message @ None))) => *message = Some(line.to_owned()),
                (None, _) => {}
            }
        }
        self.complaints += &text;
    }

    /// Gives up waiting for the ends of lines.
    pub fn flush(&mut self) {
        let rest = String::from_utf8_lossy(&std::mem::take(&mut self.stdout)).into_owned();
        self.print(&rest);
        if !self.stderr.is_empty() {
            self.stderr(b"\n");
        }
        self.complain();
    }

    pub fn take(&mut self) -> Vec<Piece> {
        self.complain();
        std::mem::take(&mut self.pieces)
    }

    fn complain(&mut self) {
        if !self.complaints.is_empty() {
            self.pieces.push(Piece::Event(Event::Stderr(std::mem::take(&mut self.complaints))));
        }
    }

    fn signal(&mut self, signal: &str, source: impl Fn(usize) -> Option<String>) {
        if let Some(mime) = signal.strip_prefix(BEGIN) {
            if self.content.contains_key(mime) {
                self.show(Event::Display);
            }
            self.open = Some((mime.to_owned(), String::new()));
            return;
        }
        if let Some(Ok(exhibit)) = signal.strip_prefix(EXHIBIT).map(serde_json::from_str) {
            self.show(Event::Display);
            return self.pieces.push(Piece::Event(Event::Exhibit(exhibit)));
        }
        // A display that a panic cut short is dropped.
        let open = self.open.take();
        match signal {
            END => {
                let unended = |text: String| text.strip_suffix('\n').unwrap_or(&text).to_owned();
                return self.content.extend(open.map(|(mime, text)| (mime, unended(text))));
            }
            PANIC => {
                let (line, message) = self.panic.take().unwrap_or_default();
                let (message, source) = (message.unwrap_or_default(), line.and_then(source));
                self.pieces.push(Piece::Event(Event::Panicked { message, source }));
            }
            EARLY_RETURN => self.pieces.push(Piece::Event(Event::ReturnedEarly)),
            COMPLETE => {
                self.flush();
                self.show(Event::Result);
            }
            _ => {}
        }
        self.pieces.push(Piece::Signal(signal.to_owned()));
    }

    fn print(&mut self, text: &str) {
        match self.pieces.last_mut() {
            _ if text.is_empty() => {}
            Some(Piece::Event(Event::Stdout(earlier))) => *earlier += text,
            _ => self.pieces.push(Piece::Event(Event::Stdout(text.to_owned()))),
        }
    }

    fn show(&mut self, event: fn(Content) -> Event) {
        if !self.content.is_empty() {
            self.pieces.push(Piece::Event(event(std::mem::take(&mut self.content))));
        }
    }
}

fn whole_lines(unfinished: &mut Vec<u8>, bytes: &[u8]) -> String {
    let rest = bytes.iter().rev().position(|&byte| byte == b'\n');
    unfinished.extend(bytes);
    let whole = rest.map_or(0, |rest| unfinished.len() - rest);
    String::from_utf8_lossy(unfinished.drain(..whole).as_slice()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(stderr: &str, stdout: &[u8], chunk: usize) -> Vec<Piece> {
        let mut transcript = Transcript::default();
        stderr.as_bytes().chunks(chunk).for_each(|bytes| transcript.stderr(bytes));
        for bytes in stdout.chunks(chunk) {
            transcript.stdout(bytes, |line| Some(format!("line {line}")));
        }
        transcript.take()
    }

    fn content<const N: usize>(parts: [(&str, &str); N]) -> Content {
        parts.map(|(mime, text)| (mime.to_owned(), text.to_owned())).into()
    }

    #[test]
    fn the_end_is_seen_behind_any_unfinished_line_however_it_is_cut() {
        let printed = ["é\n".as_bytes(), b"\xff", COMPLETE.as_bytes(), b"\n"].concat();
        for chunk in 1..=printed.len() {
            let text = Piece::Event(Event::Stdout("é\n\u{fffd}".into()));
            assert_eq!(read("", &printed, chunk), [text, Piece::Signal(COMPLETE.into())]);
        }
    }

    #[test]
    fn a_repeated_type_starts_another_display() {
        let block = |mime, text| format!("{BEGIN}{mime}\n{text}\n{END}\n");
        let blocks =
            [block("text/html", "a\n\nb"), block("text/plain", ""), block("text/html", "c")];
        assert_eq!(
            read("", format!("{}{COMPLETE}\n", blocks.concat()).as_bytes(), 7),
            [
                Piece::Event(Event::Display(content([
                    ("text/html", "a\n\nb"),
                    ("text/plain", "")
                ]))),
                Piece::Event(Event::Result(content([("text/html", "c")]))),
                Piece::Signal(COMPLETE.into()),
            ]
        );
    }

    #[test]
    fn a_panic_has_its_message_and_line_and_ends_a_display() {
        let stderr = "\nthread 'main' (7) panicked at src/lib.rs:12:5:\nno cells\nnote: run with\n";
        let pieces =
            read(stderr, format!("{BEGIN}text/html\n<b>{PANIC}\n{COMPLETE}\n").as_bytes(), 999);
        let panicked =
            Event::Panicked { message: "no cells".into(), source: Some("line 12".into()) };
        let signals = [PANIC, COMPLETE].map(|signal| Piece::Signal(signal.into()));
        let [first, last] = signals;
        assert_eq!(
            pieces,
            [Piece::Event(panicked), first, Piece::Event(Event::Stderr(stderr.into())), last]
        );
    }

    #[test]
    fn fuzz_transcripts() {
        let samples = [
            format!("a{BEGIN}text/html\n<b>\n{END}\n{PANIC}\n{COMPLETE}\n"),
            "thread 'main' (7) panicked at src/lib.rs:12:5:\nno cells\nnote: run\n".into(),
        ];
        haloscope_fuzz::text(&samples, |text| {
            read(text, (text.to_owned() + &samples[0]).as_bytes(), 4096)
        });
    }
}
