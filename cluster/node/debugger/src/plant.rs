//! Putting breakpoints into gdb.
//!
//! One gdb breakpoint has a location in each rank. gdb 13 reads a condition only in the symbols of
//! its current inferior, so a conditional breakpoint is planted once for each rank.

use std::collections::BTreeSet;

use haloscope_base::{Language, Rank, RankSet};
use haloscope_inspection::{
    Action, Breakpoint, BreakpointId, LAUNCH_STUB, Placement, Reason, Site,
};
use serde_json::Value;

use crate::breakpoints::{Entry, Number, PYTHON_STOP, START};
use crate::command::{language_option, location_of};
use crate::error::unless_refused;
use crate::fortran::spelled;
use crate::goal::Goal;
use crate::mi::{Field, quote};
use crate::{Debugger, Error, Result};

/// One location of one of gdb's breakpoints.
pub(crate) struct Spot {
    number: String,
    pub rank: Option<Rank>,
    pub address: u64,
    /// `None` where the condition makes no sense, which gdb does not let us change.
    pub enabled: Option<bool>,
    pub placement: Placement,
    /// A kernel's launch stub shares its first line, and C's `main` its name with Rust's.
    pub is_twin: bool,
}

impl Debugger {
    /// Plants a breakpoint in stopped ranks, and tells where it went.
    pub fn plant(&mut self, breakpoint: &Breakpoint) -> Result<Vec<Placement>> {
        if breakpoint.id < PYTHON_STOP {
            self.rest_checkpoints()?;
        }
        let ranks = self.live_ranks().iter().filter(|&rank| breakpoint.covers(rank)).collect();
        let in_python = self.plant_in_python(breakpoint, &ranks).transpose();
        let placed = match &breakpoint.site {
            _ if let Some(placed) = in_python => placed,
            Site::Change(expression) => {
                self.watch(breakpoint, &ranks, expression).map(|()| Vec::new())
            }
            Site::Line { file, line } => self.mode.insert(
                self,
                breakpoint,
                ranks,
                &format!("--source {} --line {line}", quote(file)),
            ),
            Site::LoopEnd { file, lines } => {
                self.insert_at_loop_end(breakpoint, &ranks, file, lines)
            }
            Site::Function(name) => {
                self.mode.insert(self, breakpoint, ranks, &format!("--function {}", quote(name)))
            }
        };
        match placed {
            Ok(_) => drop(self.breakpoints.planted.insert(breakpoint.id, breakpoint.clone())),
            Err(_) => self.remove(breakpoint.id)?,
        }
        placed
    }

    pub fn remove(&mut self, id: BreakpointId) -> Result<()> {
        self.stop_counting(id)?;
        self.remove_sieves(|its, _| its == id)?;
        if self.breakpoints.planted.remove(&id).is_some() && id < PYTHON_STOP {
            self.remove_from_python(id)?;
        }
        self.breakpoints.hits.retain(|&(of, _), _| of != id);
        let gone: Vec<_> = self.breakpoints.entries.extract_if(|_, entry| entry.id == id).collect();
        for (number, _) in gone {
            unless_refused(self.gdb.run(&format!("-break-delete {number}")))?;
        }
        self.live_ranks().iter().try_for_each(|rank| self.announce(rank))
    }

    /// Runs a rank that has not yet begun on to the start of its main program.
    pub fn run_to_main(&mut self, rank: Rank) -> Result<()> {
        if self.is_python(rank) {
            return self.pursue(
                rank,
                Goal::Python { untold: Some(crate::python::TO_START), arrival: Reason::Start },
            );
        }
        if !self.breakpoints.planted.contains_key(&START) {
            let main = self.main_function()?;
            self.plant_internal(START, &main, None)?;
        }
        self.pursue(rank, Goal::Run)
    }

    /// In Fortran and Rust, `main` is the compiler's.
    fn main_function(&mut self) -> Result<String> {
        // A search among the functions misses it where the debug information gives it another name.
        for fortran in ["MAIN__", "_QQmain"] {
            let found =
                self.gdb.run(&format!("-interpreter-exec console \"info address {fortran}\""));
            if unless_refused(found)?.is_some() {
                return Ok(fortran.into());
            }
        }
        let found = self.gdb.run("-symbol-info-functions --name ^[[:alnum:]_]*::main")?;
        let files = found["symbols"]["debug"].items().iter();
        let in_rust =
            files.filter(|file| Language::of_file(file["filename"].text()) == Language::Rust);
        let mut names =
            in_rust.flat_map(|file| file["symbols"].items()).map(|it| it["name"].text());
        Ok(names.find(|name| name.ends_with("::main")).unwrap_or("main").to_owned())
    }

    pub(crate) fn plant_internal(
        &mut self,
        id: BreakpointId,
        function: &str,
        ranks: Option<RankSet>,
    ) -> Result<()> {
        if !self.breakpoints.planted.contains_key(&id) {
            self.plant(&Breakpoint {
                ranks,
                ..Breakpoint::new(id, Site::Function(function.into()), Action::Stop)
            })?;
        }
        Ok(())
    }

    /// Turns an internal breakpoint on or off for one rank.
    pub(crate) fn arm(&mut self, id: BreakpointId, rank: Rank, armed: bool) -> Result<()> {
        let mut entries = self.breakpoints.entries.iter_mut();
        let Some((&number, entry)) = entries.find(|(_, entry)| entry.id == id) else {
            return Ok(());
        };
        let changed = if armed { entry.ranks.insert(rank) } else { entry.ranks.remove(rank) };
        if changed { self.switch_spots(number) } else { Ok(()) }
    }

    /// Lets a rank pass the breakpoints in its GPU kernels at full speed, or no longer.
    pub(crate) fn mute(&mut self, rank: Rank, muted: bool) -> Result<()> {
        if std::mem::replace(&mut self.inferior(rank)?.muted, muted) == muted {
            return Ok(());
        }
        let in_kernels =
            self.breakpoints.entries.iter().filter(|(_, it)| it.on_device.contains_key(&rank));
        for number in in_kernels.map(|(&number, _)| number).collect::<Vec<_>>() {
            self.switch_spots(number)?;
        }
        self.announce(rank)
    }

    pub(crate) fn set_condition(
        &mut self,
        rank: Rank,
        number: Number,
        condition: &str,
    ) -> Result<()> {
        let context = self.inferior(rank)?.context();
        let condition = if condition.is_empty() { String::new() } else { quote(condition) };
        let command = format!("-break-condition {context} {number} {condition}");
        match self.gdb.run(&command) {
            Err(Error::Refused(cause)) => {
                Err(Error::Refused(format!("the condition does not fit there: {cause}")))
            }
            other => other.map(drop),
        }
    }

    pub(crate) fn insert_shared(
        &mut self,
        breakpoint: &Breakpoint,
        ranks: RankSet,
        place: &str,
    ) -> Result<Vec<Placement>> {
        let shared = self.insert_for(breakpoint.id, ranks.clone(), place)?;
        let mut spots = self.spots(shared)?;
        spots.retain(|spot| !spot.is_twin && spot.rank.is_some_and(|rank| ranks.contains(rank)));
        let mut entry = Entry::new(breakpoint.id, ranks);
        for spot in &spots {
            if let Some(rank) = spot.rank
                && self.is_device_code(rank, spot.address)?
            {
                entry.on_device.entry(rank).or_default().push(spot.address);
            }
        }
        for rank in entry.ranks.clone().iter().filter(|_| crate::sieve::is_worth_it(breakpoint)) {
            let mut own = spots.iter().filter(|it| it.rank == Some(rank));
            if self.clock(rank)?.is_some_and(|clock| own.all(|it| clock.is_tick(it.address))) {
                entry.sifted.insert(rank);
            }
        }
        let placements: BTreeSet<Placement> =
            spots.into_iter().map(|spot| spot.placement).collect();
        let source = placements.iter().find_map(|placement| placement.location.as_ref());
        let language = source.map_or(Language::C, |place| Language::of_file(&place.file));
        let function = placements.first().map_or("", |placement| &placement.function);
        let condition =
            breakpoint.condition.as_deref().map(|text| spelled(text, language, function));
        let by_wavefront =
            matches!(breakpoint.action, Action::Stop | Action::Note) && !entry.on_device.is_empty();

        if condition.is_none() && !by_wavefront {
            self.breakpoints.entries.insert(shared, entry.clone());
            self.switch_spots(shared)?;
        } else {
            self.remove(breakpoint.id)?;
            // gdb reads the condition again with each new library, in the breakpoint's own language.
            let place = format!("{} {place}", language_option(language));
            for rank in entry.ranks.iter() {
                let number = self.insert_for(breakpoint.id, rank.into(), &place)?;
                let on_device = entry.on_device.get(&rank).map(|it| (rank, it.clone()));
                self.breakpoints
                    .entries
                    .entry(number)
                    .and_modify(|it| it.on_device.extend(on_device));
                let runtime = self.runtime(rank)?.filter(|_| by_wavefront);
                let first = runtime.map(|it| it.first_lane_condition(language));
                let whole = match (first.clone(), &condition) {
                    (Some(first), Some(own)) if language == Language::Fortran => {
                        format!("{first} .and. ({own})")
                    }
                    (Some(first), Some(own)) => format!("{first} && ({own})"),
                    (first, own) => first.or(own.clone()).unwrap_or_default(),
                };
                self.set_condition(rank, number, &whole)?;
                // gdb has switched off each location that the condition does not fit.
                let fits = |it: &Spot| it.rank != Some(rank) || it.is_twin || it.enabled.is_some();
                if entry.sifted.contains(rank) && self.spots(number)?.iter().all(fits) {
                    self.set_condition(rank, number, &first.unwrap_or_default())?;
                    self.breakpoints.entries.entry(number).and_modify(|it| {
                        (it.sifted, it.condition) = (rank.into(), breakpoint.condition.clone());
                        it.gdbs_condition = Some(whole);
                    });
                }
                self.switch_spots(number)?;
            }
        }
        entry.on_device.keys().try_for_each(|&rank| self.announce(rank))?;
        Ok(placements.into_iter().collect())
    }

    /// Looks in the libraries too, if the place is not in the user's code.
    pub(crate) fn insert_for(
        &mut self,
        id: BreakpointId,
        ranks: RankSet,
        place: &str,
    ) -> Result<Number> {
        let command = format!("-break-insert {place}");
        let mut made = self.gdb.run(&command);
        if matches!(&made, Err(Error::Refused(cause)) if cause.starts_with("Function")) {
            for rank in self.live_ranks().iter() {
                self.read_symbols(rank, |_| true)?;
            }
            made = self.gdb.run(&command);
        }
        let made = made.map_err(|error| match error {
            Error::Refused(cause) => with_remedy(&cause),
            other => other,
        })?;
        let number = made["bkpt"]["number"].number().unwrap_or_default();
        self.breakpoints.entries.insert(number, Entry::new(id, ranks));
        Ok(number)
    }

    /// Enables a breakpoint in its own ranks alone. gdb renumbers locations as it reads libraries.
    pub(crate) fn switch_spots(&mut self, number: Number) -> Result<()> {
        let Some(entry) = self.breakpoints.entries.get(&number).cloned() else { return Ok(()) };
        let is_armed = |rank: Rank| {
            let is_muted = self.inferiors[&rank].muted && entry.on_device.contains_key(&rank);
            entry.ranks.contains(rank) && !is_muted
        };
        let armed: RankSet = self.live_ranks().iter().filter(|&rank| is_armed(rank)).collect();
        for spot in self.spots(number)? {
            let is_gdbs = |rank| !self.sieves.has(rank, spot.address, Some(number));
            let wanted =
                !spot.is_twin && spot.rank.is_some_and(|it| armed.contains(it) && is_gdbs(it));
            if spot.enabled == Some(!wanted) {
                let verb = if wanted { "enable" } else { "disable" };
                self.gdb.run(&format!("-break-{verb} {}", spot.number))?;
            }
        }
        Ok(())
    }

    pub(crate) fn spots(&mut self, number: Number) -> Result<Vec<Spot>> {
        let info = self.gdb.run(&format!("-break-info {number}"))?;
        let whole = &info["BreakpointTable"]["body"][0];
        let spots = match whole["locations"].items() {
            [] => std::slice::from_ref(whole),
            several => several,
        };
        let has_source = spots.iter().any(|spot| location_of(spot).is_some());
        let spot = |fields: &Value| {
            let function =
                crate::stack::readable(fields["func"].as_str().unwrap_or(fields["at"].text()));
            let (location, group) = (location_of(fields), fields["thread-groups"][0].text());
            Spot {
                number: fields["number"].text().to_owned(),
                rank: self
                    .inferiors
                    .iter()
                    .find(|(_, it)| it.group == group)
                    .map(|(&rank, _)| rank),
                address: fields["addr"].address().unwrap_or_default(),
                enabled: ["n", "y"]
                    .iter()
                    .position(|&flag| fields["enabled"] == flag)
                    .map(|at| at == 1),
                is_twin: function.contains(LAUNCH_STUB) || (has_source && location.is_none()),
                placement: Placement { function, location },
            }
        };
        Ok(spots.iter().map(spot).collect())
    }

    pub(crate) fn announce(&mut self, rank: Rank) -> Result<()> {
        let muted = self.inferior(rank)?.muted;
        let entries = self.breakpoints.entries.values().filter(|_| !muted);
        let addresses: Vec<u64> =
            entries.filter_map(|it| it.on_device.get(&rank)).flatten().copied().collect();
        let mut entries = self.breakpoints.entries.values();
        let is_watched = entries.any(|it| it.watches_device && it.ranks.contains(rank));
        self.runtime(rank)?.map_or(Ok(()), |runtime| runtime.announce(&addresses, is_watched))
    }
}

fn with_remedy(cause: &str) -> Error {
    let remedy = match cause.split(' ').take(2).collect::<Vec<_>>()[..] {
        ["No", "symbol"] => return Error::NoDebugInfo,
        ["No", "source"] => "Check the name, and that the file was built with -g, as %build does.",
        ["No", "line" | "compiled"] => "Choose a line that has code; %list shows the file.",
        _ => "Check the name, or give FILE:LINE.",
    };
    Error::Refused(format!("{cause} {remedy}"))
}
