//! Turns what only this node can make sense of, addresses, into lines and findings.

use std::collections::HashMap;

use haloscope_analysis::{Location, Rank};
use haloscope_declarations::Declarations;
use haloscope_mpi_analysis::News;
use haloscope_mpi_record::{Record, SiteId, Update};
use haloscope_record::Address;

use super::fortran;
use crate::symbols::Symbols;

/// How far before a call the code of the statement before it is looked for, in bytes.
const LONGEST_CALL: u64 = 512;

#[derive(Default)]
pub struct Places {
    declarations: Declarations,
    /// The ranks of a node mostly share their stacks.
    lines: HashMap<(String, Vec<Address>), Option<Location>>,
    calls: HashMap<(Rank, SiteId), String>,
}

impl Places {
    pub fn news(&mut self, rank: Rank, update: Update, symbols: &mut Symbols) -> News {
        let Update { mut records, standing, .. } = update;
        let mut places = Vec::new();
        records.retain_mut(|record| match record {
            Record::Site { id, call, stack } => {
                let line = self.lines.entry((call.clone(), std::mem::take(stack)));
                let line = line.or_insert_with_key(|(call, stack)| line_of(call, stack, symbols));
                places.extend(line.clone().map(|line| (*id, line)));
                self.calls.insert((rank, *id), call.clone());
                true
            }
            Record::Buffer(buffer) => {
                let call = self.calls.get(&(rank, buffer.site));
                let fault = call.and_then(|call| self.declarations.check(buffer, call));
                fault.map(|fault| *record = Record::Fault(fault)).is_some()
            }
            _ => true,
        });
        News { rank, records, places, standing }
    }
}

fn line_of(call: &str, stack: &[Address], symbols: &mut Symbols) -> Option<Location> {
    let mut line_at = |address: &Address| symbols.user_line(std::slice::from_ref(address));
    let (address, place) = stack.iter().find_map(|address| Some((address, line_at(address)?)))?;
    let source = fortran::is_source(&place.file).then(|| std::fs::read(&place.file).ok());
    let Some(source) = source.flatten() else { return Some(place) };
    let before = || {
        let earlier = (address.offset.saturating_sub(LONGEST_CALL)..address.offset).rev();
        let mut lines = earlier.map_while(|offset| line_at(&Address { offset, ..address.clone() }));
        lines.find(|other| *other != place).map(|other| other.line)
    };
    let line = fortran::line_of_call(&String::from_utf8_lossy(&source), call, place.line, before);
    Some(Location { line, ..place })
}
