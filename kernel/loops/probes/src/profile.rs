//! Shares sampled time out among loops.

use std::collections::{BTreeSet, HashMap};

use haloscope_scoping::program::{Function, Loop, Program};

use crate::Spot;
use crate::records::Sample;

pub struct Timed<'a> {
    pub function: &'a Function,
    pub code: &'a Loop,
    /// How many loops of its function are around it.
    pub depth: usize,
    /// CPU seconds by rank, with the loops inside it and all that it calls.
    pub total: Vec<f64>,
    /// Summed over ranks: in no other loop, and not in MPI.
    pub own: f64,
    /// Summed over ranks: in MPI calls, and in no other loop.
    pub in_mpi: f64,
}

impl Timed<'_> {
    pub fn holds(&self, program: &Program, spot: &Spot) -> bool {
        (self.code.line.number..=self.code.last_line).contains(&spot.line)
            && program.files[self.code.line.file] == spot.file
    }
}

/// Each nest is an outermost loop followed by those inside it. The one with the most time of its
/// own comes first, so that a loop over time steps does not hide the loops that do the work.
pub fn nests<'a>(program: &'a Program, samples: &[Sample], ranks: usize) -> Vec<Vec<Timed<'a>>> {
    let mut all: Vec<Timed> = Vec::new();
    // The instances of a template have the same loops.
    let mut seen = BTreeSet::new();
    for function in &program.functions {
        let loops = haloscope_scoping::loops(&function.body);
        let mut depths = vec![0; loops.len()];
        for (at, code) in loops.iter().enumerate() {
            let inside = haloscope_scoping::loops(&code.body).len();
            depths[at + 1..=at + inside].iter_mut().for_each(|depth| *depth += 1);
            // `do { … } while (0)` in a macro does not repeat.
            let is_macro = code.counter.is_none()
                && code.anchors.is_none()
                && code.last_line == code.line.number
                && inside == 0;
            if !is_macro && seen.insert((code.line, at)) {
                all.push(Timed {
                    function,
                    code,
                    depth: depths[at],
                    total: vec![0.0; ranks],
                    own: 0.0,
                    in_mpi: 0.0,
                });
            }
        }
    }
    let mut holders: HashMap<(&std::path::Path, u32), Vec<usize>> = HashMap::new();
    for sample in samples.iter().filter(|sample| (sample.rank as usize) < ranks) {
        let mut open = Vec::new();
        for spot in &sample.stack {
            let find = || (0..all.len()).rev().filter(|&at| all[at].holds(program, spot)).collect();
            open.extend_from_slice(holders.entry((&spot.file, spot.line)).or_insert_with(find));
        }
        if let Some(&innermost) = open.first() {
            let innermost: &mut Timed = &mut all[innermost];
            *if sample.is_in_mpi { &mut innermost.in_mpi } else { &mut innermost.own } +=
                sample.seconds;
        }
        open.into_iter()
            .collect::<BTreeSet<usize>>()
            .into_iter()
            .for_each(|at| all[at].total[sample.rank as usize] += sample.seconds);
    }
    let mut nests: Vec<Vec<Timed>> = Vec::new();
    for timed in all {
        match nests.last_mut().filter(|_| timed.depth > 0) {
            Some(nest) => nest.push(timed),
            None => nests.push(vec![timed]),
        }
    }
    let own = |nest: &[Timed]| nest.iter().map(|timed| timed.own).sum::<f64>();
    nests.sort_by(|a, b| own(b).total_cmp(&own(a)));
    nests
}
