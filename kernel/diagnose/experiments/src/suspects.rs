//! From the instructions that have a part in a difference to the lines to change, the likeliest first.

use haloscope_base::{Finding, Location};
use haloscope_flows::{Cause, Fault, Role, Sites, Suspect};

use crate::source::Sources;

const MOST_NAMED: usize = 5;
/// How much of a line's weight goes to one that sets its variables, to its loops, and to its caller.
const SETS: f64 = 0.68;
const CONTROLS: f64 = 0.52;
const CALLS: f64 = 0.66;

pub struct Place {
    pub line: Location,
    label: String,
    weight: f64,
}

struct Ranking<'a> {
    places: Vec<Place>,
    sources: &'a mut Sources,
}

impl Ranking<'_> {
    fn add(&mut self, line: Location, label: String, weight: f64) {
        match self.places.iter_mut().find(|it| it.line == line) {
            Some(known) if known.weight < weight => *known = Place { line, label, weight },
            Some(_) => {}
            None => self.places.push(Place { line, label, weight }),
        }
    }

    /// Returns whether the line has variables that its caller gives it.
    fn add_definitions(&mut self, place: &Location, weight: f64, depth: usize) -> bool {
        let (definitions, mut has_others) = self.sources.file(place).definitions(place.line);
        for (line, name, nearness) in definitions.into_iter().filter(|_| depth > 0) {
            let place = Location { line, ..place.clone() };
            self.add(place.clone(), format!("`{name}` is set here"), weight * SETS * nearness);
            has_others |= self.add_definitions(&place, weight * SETS * nearness, depth - 1);
        }
        has_others
    }

    /// `in_bounds` says that it is likelier to run for the wrong cells.
    fn add_causes(
        &mut self,
        place: &Location,
        caller: Option<Location>,
        weight: f64,
        in_bounds: bool,
    ) {
        let mut has_others =
            self.add_definitions(place, weight * if in_bounds { 0.8 } else { 1.0 }, 3);
        let mut share = if in_bounds { 1.05 } else { CONTROLS };
        for (line, is_loop) in self.sources.file(place).controls(place.line).into_iter().take(3) {
            let control = Location { line, ..place.clone() };
            self.add(
                control.clone(),
                if is_loop { "its loop" } else { "its condition" }.into(),
                weight * share,
            );
            has_others |= self.add_definitions(&control, weight * share, 2);
            share *= 0.85;
        }
        if let Some(caller) = caller.filter(|it| it != place) {
            let statement = self.sources.file(&caller).statement(caller.line);
            let is_launch = statement.contains("<<<") || statement.contains("LaunchKernel");
            let share = if is_launch && in_bounds {
                0.95
            } else if has_others {
                CALLS
            } else {
                0.3
            };
            self.add(
                caller.clone(),
                if is_launch { "launched here" } else { "called here" }.into(),
                weight * share,
            );
            self.add_definitions(
                &caller,
                weight * share * if is_launch && in_bounds { 1.3 } else { 1.0 },
                2,
            );
        }
    }

    fn finish(mut self) -> Vec<Place> {
        self.places.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        self.places.truncate(MOST_NAMED);
        self.places
    }
}

fn label(role: Role) -> &'static str {
    match role {
        Role::Uses => "used here",
        Role::Computes => "computed here",
        Role::Owns => "its owner computes it here",
        Role::Packs => "packed here",
        Role::Sends => "sent here",
        Role::Receives => "received here",
        Role::Unpacks => "unpacked here",
        Role::Stores => "stored here",
        Role::Reduces => "reduced here",
    }
}

pub fn ranked(cause: &Cause, sites: &Sites, sources: &mut Sources) -> Vec<Place> {
    let mut ranking = Ranking { places: Vec::new(), sources };
    for &Suspect { site, caller, role, weight, in_bounds } in &cause.suspects {
        let (own, caller) =
            (ranking.sources.line(sites, site), ranking.sources.line(sites, caller));
        let Some(mut place) = own.clone().or(caller.clone()) else { continue };
        let is_call = matches!(role, Role::Sends | Role::Receives | Role::Reduces);
        if is_call {
            place.line = *ranking.sources.file(&place).extent(place.line).start();
        }
        let in_bounds = in_bounds && !is_call && role != Role::Uses;
        ranking.add(place.clone(), label(role).into(), weight * if in_bounds { 0.9 } else { 1.0 });
        if role != Role::Owns
            && (role != Role::Uses || matches!(cause.fault, Fault::Leftover | Fault::Misread))
        {
            ranking.add_causes(&place, caller.filter(|_| own.is_some()), weight, in_bounds);
        }
    }
    ranking.finish()
}

pub fn placed(finding: Finding, places: Vec<Place>) -> Finding {
    let mut places = places.into_iter();
    let finding = finding.at(places.next().map(|it| it.line));
    places.fold(finding, |finding, it| finding.see(it.label, it.line))
}

/// Adds to a check's finding the lines that its own depends on.
pub fn widen(mut finding: Finding, sources: &mut Sources) -> Finding {
    let Some(place) = finding.location.clone() else { return finding };
    let mut ranking = Ranking { places: Vec::new(), sources };
    for (nth, related) in std::mem::take(&mut finding.related).into_iter().enumerate() {
        let is_background = related.label.starts_with("allocated")
            || related.label.starts_with("written out")
            || related.label == "the loop";
        ranking.add(
            related.location,
            related.label,
            if is_background { 0.45 } else { 0.9 - 0.15 * nth as f64 },
        );
    }
    ranking.add_causes(&place, None, 1.0, false);
    let others = ranking.finish().into_iter().filter(|it| it.line != place);
    others.fold(finding, |finding, it| finding.see(it.label, it.line))
}
