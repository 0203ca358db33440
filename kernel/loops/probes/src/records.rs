//! Reads what the probes of each rank have left.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use haloscope_base::Address;
use haloscope_binary::Symbols;
use haloscope_loop_syntax::resolve;

use crate::Spot;
use crate::commands::Copies;

/// Names the folder for the records.
pub const FOLDER_VARIABLE: &str = "HALOSCOPE_LOOP_RECORDS";
/// Names the program that the sampler is to time.
pub const PROGRAM_VARIABLE: &str = "HALOSCOPE_LOOP_PROGRAM";

/// The records of one kind, by rank.
pub fn of_kind(folder: &Path, kind: &str) -> Result<BTreeMap<u32, Vec<u8>>> {
    let mut found = BTreeMap::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let rank = stem.trim_start_matches(|c: char| !c.is_ascii_digit()).parse();
        if let (Ok(rank), true) = (rank, path.extension().is_some_and(|ending| ending == kind)) {
            found.insert(rank, std::fs::read(&path)?);
        }
    }
    Ok(found)
}

/// From a program's addresses to its lines.
pub struct Lines {
    program: PathBuf,
    reader: haloscope_binary::Lines,
    copies: Copies,
    known: HashMap<u64, Vec<Spot>>,
}

impl Lines {
    pub fn of(program: &Path, copies: Copies) -> Result<Lines> {
        Symbols::of(program)
            .ok_or_else(|| anyhow!("cannot read {} as a compiled program", program.display()))?;
        Ok(Lines {
            program: program.into(),
            reader: Default::default(),
            copies,
            known: HashMap::new(),
        })
    }

    /// Innermost first: there are several where calls were inlined.
    pub fn at(&mut self, address: u64) -> &[Spot] {
        self.known.entry(address).or_insert_with(|| {
            let places = self.reader.at(&Address { module: self.program.clone(), offset: address });
            let original = |file: &str| self.copies.original(&resolve(Path::new("/"), file));
            places
                .iter()
                .map(|place| Spot { file: original(&place.file), line: place.line })
                .collect()
        })
    }
}

pub struct Sample {
    pub rank: u32,
    pub seconds: f64,
    pub is_in_mpi: bool,
    /// Innermost first.
    pub stack: Vec<Spot>,
}

pub fn samples(folder: &Path, lines: &mut Lines) -> Result<Vec<Sample>> {
    let mut found = Vec::new();
    for (rank, bytes) in of_kind(folder, "samples")? {
        let words: Vec<_> =
            bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
        let mut rest = &words[..];
        while let [nanoseconds, in_mpi, count, after @ ..] = rest
            && let Some((addresses, after)) = after.split_at_checked(*count as usize)
        {
            let stack = addresses.iter().flat_map(|&address| lines.at(address).to_vec()).collect();
            found.push(Sample {
                rank,
                seconds: *nanoseconds as f64 * 1e-9,
                is_in_mpi: *in_mpi != 0,
                stack,
            });
            rest = after;
        }
    }
    Ok(found)
}

/// Over all ranks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Count {
    pub calls: u64,
    pub trips: u64,
    /// Of one call.
    pub least: u64,
    pub most: u64,
}

/// By the loops' numbers. A loop that never ran has none.
pub fn counts(folder: &Path) -> Result<HashMap<usize, Count>> {
    let mut found = HashMap::new();
    for record in of_kind(folder, "counts")?.values() {
        for line in String::from_utf8_lossy(record).lines() {
            let [number, calls, trips, least, most] = numbers(line)[..] else { continue };
            let sum = found.entry(number as usize).or_insert(Count { least, ..Count::default() });
            *sum = Count {
                calls: sum.calls.saturating_add(calls),
                trips: sum.trips.saturating_add(trips),
                least: sum.least.min(least),
                most: sum.most.max(most),
            };
        }
    }
    Ok(found)
}

fn numbers(line: &str) -> Vec<u64> {
    line.split(' ').filter_map(|word| word.parse().ok()).collect()
}

/// Two iterations touched the same memory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Race {
    /// The earlier access and the later: where, if that is known, and whether it writes.
    pub sides: [(Option<Spot>, bool); 2],
}

#[derive(Debug, Default)]
pub struct Trace {
    /// Each with the ranks that had it.
    pub races: BTreeMap<Race, Vec<u32>>,
    pub calls: u64,
    /// Iterations that had an earlier one to be compared with.
    pub compared: u64,
    pub ranks_finished: u32,
    /// Why the tracer gave up, if it did.
    pub failure: Option<String>,
}

/// `files` are the user's, to which accesses inside a library's inline code are put down.
pub fn trace(folder: &Path, lines: &mut Lines, files: &[PathBuf]) -> Result<Trace> {
    let mut trace = Trace::default();
    for (rank, record) in of_kind(folder, "trace")? {
        for line in String::from_utf8_lossy(&record).lines() {
            match (line.split_once(' ').unwrap_or_default(), &numbers(line)[..]) {
                (("race", _), &[first, wrote, second, writes]) => {
                    let is_users =
                        |spot: &&Spot| files.contains(&spot.file) && !spot.file.starts_with("/usr");
                    let sides = [(first, wrote), (second, writes)].map(|(address, writes)| {
                        (lines.at(address).iter().find(is_users).cloned(), writes != 0)
                    });
                    trace.races.entry(Race { sides }).or_default().push(rank);
                }
                (("done", _), &[calls, compared]) => {
                    trace.calls = trace.calls.saturating_add(calls);
                    trace.compared = trace.compared.saturating_add(compared);
                    trace.ranks_finished += 1;
                }
                (("failed", why), _) => trace.failure = Some(why.to_owned()),
                _ => {}
            }
        }
    }
    Ok(trace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_records() {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, sample) =
            (scratch.path(), [1000, 0, 2, 16, 32].map(u64::to_ne_bytes).concat());
        let mut lines = Lines::of(Path::new("/bin/true"), Copies::default()).unwrap();
        let samples = [
            &b"0 2 30 10 20\n0 1 5 5 5\n"[..],
            b"race 16 1 32 0\ndone 2 30\ndone 1 1\nfailed why\n",
            &sample,
            b"done 18446744073709551615 1\ndone 1 1\nrace 18446744073709551615 1 32 0\n",
        ];
        haloscope_fuzz::bytes(&samples, |bytes| {
            for kind in ["counts", "trace", "samples"] {
                std::fs::write(folder.join("rank0").with_extension(kind), bytes).unwrap();
            }
            (
                counts(folder).unwrap(),
                trace(folder, &mut lines, &[]).unwrap(),
                super::samples(folder, &mut lines).unwrap(),
            )
        });
    }
}
