//! Turns what only this node can make sense of, addresses, into lines and findings.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use haloscope_base::{Address, Location, Rank, counted};
use haloscope_binary::Lines;
use haloscope_fortran::Outline;
use haloscope_mpi_analysis::News;
use haloscope_mpi_record::{FREED_HERE, Fault, IN_USE, Record, SiteId, Update};

use super::declarations::Declarations;

/// How far before a call the code of the statement before it is looked for, in bytes.
const LONGEST_CALL: u64 = 512;

#[derive(Default)]
pub struct Places {
    declarations: Declarations,
    /// The ranks of a node mostly share their stacks.
    lines: HashMap<(String, Vec<Address>), Option<Line>>,
    calls: HashMap<(Rank, SiteId), (String, Option<Line>)>,
}

#[derive(Clone)]
struct Line {
    place: Location,
    /// As the debug information has it.
    reported: u32,
    /// Of the whole statement.
    lines: RangeInclusive<u32>,
    /// The call is given a section of a Fortran array that has gaps.
    has_section: bool,
    /// How many arguments a Fortran statement gives it, if not through `mpi_f08`.
    arguments: Option<usize>,
}

impl Places {
    pub fn news(&mut self, rank: Rank, update: Update, symbols: &mut Lines) -> News {
        let Update { mut records, standing, .. } = update;
        let (mut places, mut faults) = (Vec::new(), Vec::new());
        records.retain_mut(|record| match record {
            Record::Site { id, call, stack, parameters, .. } => {
                let line = self.lines.entry((call.clone(), std::mem::take(stack)));
                let line = line.or_insert_with_key(|(call, stack)| line_of(call, stack, symbols));
                places.extend(line.clone().map(|line| (*id, line.place)));
                faults.extend(
                    line.as_ref()
                        .and_then(|it| lacks_ierror(call, (*parameters).into(), it))
                        .map(|it| it.at(*id)),
                );
                self.calls.insert((rank, *id), (call.clone(), line.clone()));
                true
            }
            Record::Buffer(buffer) => {
                let call = self.calls.get(&(rank, buffer.site));
                let fault = call.and_then(|(call, _)| self.declarations.check(buffer, call));
                fault.map(|fault| *record = Record::Fault(Box::new(fault))).is_some()
            }
            Record::Fault(fault) if fault.code == IN_USE => {
                self.blame_temporary(rank, fault);
                true
            }
            _ => true,
        });
        records.extend(faults.into_iter().map(|it| Record::Fault(Box::new(it))));
        News { rank, records, places, standing }
    }

    /// A buffer that its own statement frees, or that stands for a section, is the compiler's.
    fn blame_temporary(&self, rank: Rank, fault: &mut Fault) -> Option<()> {
        let site = |id: SiteId| {
            let (call, line) = self.calls.get(&(rank, id))?;
            Some((id, call, line.as_ref()?))
        };
        let own = site(fault.location?)?;
        let other = fault.related.first().and_then(|it| site(it.location));
        let is_freed = fault.related.iter().any(|it| it.label == FREED_HERE);
        let is_in_statement = |(.., free): (SiteId, &String, &Line)| {
            let (call, line) = (own.2, free.reported);
            free.place.file == call.place.file
                && !call.place.file.ends_with(".c")
                && (line == call.reported || call.lines.contains(&line))
        };
        let goes_on = |call: &str| call.starts_with("MPI_I") || call.ends_with("_init");
        let mut with_section =
            other.into_iter().chain([own]).filter(|it| it.2.has_section && goes_on(it.1));
        let freed_at_once = (is_freed && other.is_some_and(is_in_statement)).then_some(own);
        let (site, call, _) = freed_at_once.or_else(|| with_section.next())?;
        let symptom = format!(
            "{call} is given a temporary copy, which is gone before the call is completed."
        );
        *fault = Fault::error("mpi.temporary", symptom).because("The compiler copies an array section that has gaps, or the value of an expression, and drops the copy when the call returns. So what is received never reaches the array, and what is sent may be anything. Pack into an array that outlives the request, or pass the first element with a datatype.").at(site);
        Some(())
    }
}

/// `parameters` are those of the C function.
fn lacks_ierror(call: &str, parameters: usize, line: &Line) -> Option<Fault> {
    // Fortran's has no `argc` and `argv`.
    let due = 1 + parameters.checked_sub(if call.starts_with("MPI_Init") { 2 } else { 0 })?;
    let given = line.arguments.filter(|&it| it < due)?;
    let symptom = format!(
        "{call} is called with {}, and in Fortran takes {due}.",
        counted(given, "argument")
    );
    let diagnosis = "The last is the integer `ierror`. Without it MPI writes its result to wherever a leftover address leads. With `use mpi_f08` the compiler checks such calls.";
    Some(Fault::error("mpi.invalid-argument", symptom).because(diagnosis))
}

fn line_of(call: &str, stack: &[Address], symbols: &mut Lines) -> Option<Line> {
    let mut line_at = |address: &Address| symbols.user_line(std::slice::from_ref(address));
    let (address, place) = stack.iter().find_map(|address| Some((address, line_at(address)?)))?;
    let reported = place.line;
    let Some(source) = Outline::read(&place.file) else {
        return Some(Line {
            place,
            reported,
            lines: reported..=reported,
            has_section: false,
            arguments: None,
        });
    };
    let before = || {
        let earlier = (address.offset.saturating_sub(LONGEST_CALL)..address.offset).rev();
        let mut lines = earlier.map_while(|offset| line_at(&Address { offset, ..address.clone() }));
        lines.find(|other| *other != place).map(|other| other.line)
    };
    let lines = source.lines_of_call(call, reported, before);
    let has_section = source.passes_section(call, *lines.start());
    // Only there is `ierror` optional.
    let is_f08 = stack.iter().any(|it| it.module.to_string_lossy().contains("f08"))
        || source.modules("use").iter().any(|it| it == "mpi_f08");
    let arguments = source.arguments(call, *lines.start()).filter(|_| !is_f08);
    Some(Line {
        place: Location { line: *lines.start(), ..place },
        reported,
        lines,
        has_section,
        arguments,
    })
}
