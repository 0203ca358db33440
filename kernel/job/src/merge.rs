//! Turns the ranks' output into one stream of lines, in which what several ranks say appears once.
//!
//! Each rank's lines keep their order. A line waits a moment for its twins from slower ranks.

use std::collections::{HashMap, VecDeque};
use std::io::{BufWriter, Seek, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use haloscope_base::{Rank, RankSet, Stream};
use haloscope_report::Output;
use tempfile::SpooledTempFile;

const WAIT_FOR_TWINS: Duration = Duration::from_millis(300);
/// A line without its end, such as a prompt, is shown after this long.
const WAIT_FOR_NEWLINE: Duration = Duration::from_secs(1);
const LONGEST_LINE: usize = 64 << 10;
const MOST_BYTES_WAITING: usize = 256 << 10;

/// Beyond this, what is remembered goes to a nameless file.
const BYTES_IN_MEMORY: usize = 1 << 20;
const BYTES_REMEMBERED: usize = 256 << 20;

type Line = (Stream, String);

pub struct Merger {
    /// Standard output without the ranks, and its length. `None` once some of it is lost.
    printed: Option<(BufWriter<SpooledTempFile>, usize)>,
    queues: Vec<VecDeque<(Instant, Line)>>,
    /// How often each line occurs in the queues.
    counts: HashMap<Line, usize>,
    bytes_waiting: usize,
    unfinished: HashMap<(Rank, Stream), (Instant, Vec<u8>)>,
}

impl Merger {
    pub fn new(ranks: u32) -> Merger {
        Merger {
            printed: Some((BufWriter::new(SpooledTempFile::new(BYTES_IN_MEMORY)), 0)),
            queues: vec![VecDeque::new(); ranks as usize],
            counts: HashMap::new(),
            bytes_waiting: 0,
            unfinished: HashMap::new(),
        }
    }

    pub fn push(&mut self, rank: Rank, stream: Stream, bytes: &[u8], output: &Output) {
        let now = Instant::now();
        let (_, mut pending) = self.unfinished.remove(&(rank, stream)).unwrap_or((now, Vec::new()));
        pending.extend(bytes);
        let whole = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let whole = if pending.len() - whole > LONGEST_LINE { pending.len() } else { whole };
        if whole < pending.len() {
            self.unfinished.insert((rank, stream), (now, pending.split_off(whole)));
        }
        self.queue(rank, stream, &pending, now);
        // Past the cell's limit nobody is watching, and holding lines back only costs time.
        self.show(output, |merger, _| {
            !output.has_room() || merger.bytes_waiting > MOST_BYTES_WAITING
        });
    }

    /// Shows the lines that all ranks have printed or that have waited long enough.
    pub fn show_ripe(&mut self, output: &Output) {
        self.finish_lines(WAIT_FOR_NEWLINE);
        self.show(output, |_, oldest| oldest.elapsed() >= WAIT_FOR_TWINS);
    }

    pub fn show_all(&mut self, output: &Output) {
        self.finish_lines(Duration::ZERO);
        self.show(output, |_, _| true);
    }

    fn finish_lines(&mut self, quiet_for: Duration) {
        let stale: Vec<_> =
            self.unfinished.extract_if(|_, (since, _)| since.elapsed() >= quiet_for).collect();
        for ((rank, stream), (since, bytes)) in stale {
            self.queue(rank, stream, &bytes, since);
        }
    }

    fn queue(&mut self, rank: Rank, stream: Stream, bytes: &[u8], at: Instant) {
        let Some(queue) = self.queues.get_mut(rank as usize) else { return };
        for text in String::from_utf8_lossy(bytes).lines() {
            // A terminal would show only what follows the last carriage return.
            let line = (
                stream,
                text.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default().to_owned(),
            );
            self.bytes_waiting += line.1.len() + 1;
            *self.counts.entry(line.clone()).or_default() += 1;
            queue.push_back((at, line));
        }
    }

    /// `is_due` is given the arrival of the oldest waiting line.
    fn show(&mut self, output: &Output, is_due: impl Fn(&Merger, Instant) -> bool) {
        while let Some((line, ranks)) = self.next(&is_due) {
            for rank in ranks.iter() {
                self.queues[rank as usize].pop_front();
            }
            self.bytes_waiting -= ranks.len() * (line.1.len() + 1);
            output.write(line.0, &format!("[{ranks}] {}\n", line.1));
            if line.0 == Stream::Stdout {
                self.remember(&line.1);
            }
            if let Some(count) = self.counts.remove(&line).filter(|&count| count > ranks.len()) {
                self.counts.insert(line, count - ranks.len());
            }
        }
    }

    fn remember(&mut self, line: &str) {
        self.printed.take_if(|(file, length)| {
            *length += line.len() + 1;
            *length > BYTES_REMEMBERED || writeln!(file, "{line}").is_err()
        });
    }

    /// All of standard output, a merged line once.
    pub fn printed(&mut self) -> Result<String> {
        let (file, _) = self.printed.as_mut().with_context(|| {
            format!(
                "the job's output was not kept whole: the limit is {} MiB, in a temporary file. Have the program write a file, and name that.",
                BYTES_REMEMBERED >> 20
            )
        })?;
        file.rewind()?;
        // Which leaves it at its end again.
        Ok(std::io::read_to_string(file.get_mut())?)
    }

    /// The line to show next, with the ranks whose next line it is.
    fn next(&self, is_due: impl Fn(&Merger, Instant) -> bool) -> Option<(Line, RankSet)> {
        let mut heads: HashMap<&Line, (Instant, RankSet)> = HashMap::new();
        for (rank, (at, line)) in
            (0..).zip(&self.queues).filter_map(|(rank, queue)| Some((rank, queue.front()?)))
        {
            let (earliest, ranks) = heads.entry(line).or_insert((*at, RankSet::default()));
            *earliest = (*earliest).min(*at);
            ranks.insert(rank);
        }
        let oldest = heads.values().map(|(at, _)| *at).min()?;
        // A line that is still to come on another rank lets that rank catch up first.
        let order = |(line, (at, ranks)): &(&Line, (Instant, RankSet))| {
            (self.counts[*line] > ranks.len(), *at, ranks.first())
        };
        let (line, (_, ranks)) = heads.into_iter().min_by_key(order)?;
        (ranks.len() == self.queues.len() || is_due(self, oldest)).then(|| (line.clone(), ranks))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use super::*;
    use haloscope_report::Publication;

    fn merged(ranks: u32, writes: &[(Rank, &[u8])]) -> String {
        let text = Rc::new(RefCell::new(String::new()));
        let sink = text.clone();
        let frontend = move |publication| {
            if let Publication::Text(_, part) = publication {
                *sink.borrow_mut() += &part;
            }
        };
        let output = Output::new(Box::new(frontend), Default::default());
        output.begin_cell("/".as_ref());
        let mut merger = Merger::new(ranks);
        writes.iter().for_each(|(rank, bytes)| merger.push(*rank, Stream::Stdout, bytes, &output));
        merger.show_all(&output);
        output.settle();
        text.take()
    }

    #[test]
    fn twins_meet_even_behind_lines_of_their_own() {
        let writes: [(Rank, &[u8]); 3] =
            [(1, b"hi\ndone\n"), (0, b"banner\nhi\nzero\ndone\n"), (2, b"hi\ndone")];
        assert_eq!(merged(3, &writes), "[0] banner\n[0-2] hi\n[0] zero\n[0-2] done\n");
    }

    #[test]
    fn a_rank_repeating_itself_is_not_merged_with_itself() {
        assert_eq!(merged(2, &[(0, b"a\na\n"), (1, b"a\n")]), "[0-1] a\n[0] a\n");
    }

    #[test]
    fn a_character_split_between_writes_is_whole_again() {
        assert_eq!(merged(1, &[(0, b"caf\xc3"), (0, b"\xa9 \xff\r\n")]), "[0] café \u{fffd}\n");
    }
}
