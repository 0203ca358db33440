//! From the instructions that have a part in a difference to the lines to change, the likeliest first.

use haloscope_base::{Finding, Location};
use haloscope_flows::{Aspect, Cause, Fault, Role, Sites, Suspect};

use crate::source::{Definitions, Sources};

const MOST_NAMED: usize = 5;
/// How much of a line's weight goes to one that sets its variables, to its loops, and to its caller.
const SETS: f64 = 0.68;
const CONTROLS: f64 = 0.45;
const LOOPS: f64 = 0.58;
const CALLS: f64 = 0.74;
const FAINTEST: f64 = 0.3;

pub struct Place {
    pub line: Location,
    label: String,
    weight: f64,
}

struct Ranking<'a> {
    places: Vec<Place>,
    sources: &'a mut Sources,
    /// A loop that has no say in which cells a line runs for.
    innocent: Option<Location>,
}

impl<'a> Ranking<'a> {
    fn new(sources: &'a mut Sources) -> Self {
        Ranking { places: Vec::new(), sources, innocent: None }
    }

    fn add(&mut self, line: Location, label: String, weight: f64) {
        match self.places.iter_mut().find(|it| it.line == line) {
            Some(known) if known.weight < weight => *known = Place { line, label, weight },
            Some(_) => {}
            None => self.places.push(Place { line, label, weight }),
        }
    }

    /// `text` is what matters of the line, if not all of it. `caller` gives its function's arguments.
    fn add_definitions(
        &mut self,
        place: &Location,
        text: Option<&str>,
        caller: Option<&Location>,
        weight: f64,
    ) {
        if weight < FAINTEST {
            return;
        }
        let file = self.sources.file(place);
        let Definitions { lines, parameters } =
            file.definitions(place.line, text.unwrap_or(&file.statement(place.line)));
        for (line, name, prior) in lines {
            let (defined, weight) = (Location { line, ..place.clone() }, weight * SETS * prior);
            let is_new = self.places.iter().all(|it| it.line != defined || it.weight < weight);
            self.add(defined.clone(), format!("`{name}` is set here"), weight);
            if is_new {
                let is_here = file.function(line) == file.function(place.line);
                self.add_definitions(&defined, None, caller.filter(|_| is_here), weight);
                // What fills a buffer may not have run at all.
                let is_element = file.statement(line).split('=').next().is_some_and(|it| {
                    it.trim_end().ends_with([')', ']']) && !it.trim_start().starts_with("if")
                });
                self.add_controls(
                    &defined,
                    caller.filter(|_| is_here),
                    weight * if is_element { 0.97 } else { CONTROLS },
                );
            }
        }
        let Some(caller) = caller else { return };
        let arguments = self.sources.file(caller).arguments(caller.line).0;
        for argument in parameters.iter().filter_map(|&it| arguments.get(it)) {
            let is_name = argument.chars().all(|it| it.is_alphanumeric() || "_.%".contains(it))
                && !argument.starts_with(|it: char| it.is_ascii_digit());
            self.add(
                caller.clone(),
                "called here".into(),
                weight * if is_name { CALLS * SETS } else { CALLS },
            );
            self.add_definitions(caller, Some(argument), None, weight);
        }
    }

    /// A call of MPI's, with its weight in all and through this caller.
    fn add_call(
        &mut self,
        mut place: Location,
        caller: Option<Location>,
        role: Role,
        [weight, share]: [f64; 2],
        aspect: Aspect,
    ) {
        let file = self.sources.file(&place);
        place.line = *file.extent(place.line).start();
        self.add(place.clone(), label(role).into(), weight);
        let (statement, arguments) = (file.statement(place.line), file.arguments(place.line).0);
        // One function may send to every side.
        if let Some(caller) =
            caller.clone().filter(|_| file.definitions(place.line, &statement).parameters.len() > 2)
        {
            self.add(caller, "called here".into(), 0.95 * share);
        }
        let second_half = if role == Role::Receives && arguments.len() > 10 { 5 } else { 0 };
        for (nth, argument) in arguments.iter().skip(second_half).take(4).enumerate() {
            let part = match (aspect, nth) {
                (Aspect::Peer, 3) | (Aspect::Buffer, 0) => 1.6,
                (Aspect::Bounds, 1 | 2) | (Aspect::Any, 0 | 2) => 1.0,
                _ => 0.7,
            };
            self.add_definitions(&place, Some(argument), caller.as_ref(), share * part);
        }
    }

    /// The other lines that set the variable which this one does.
    fn add_resets(&mut self, place: &Location, weight: f64) {
        if let Some((line, name)) = self.sources.file(place).resets(place.line) {
            self.add(
                Location { line, ..place.clone() },
                format!("`{name}` is also set here"),
                0.97 * weight,
            );
        }
        self.add_controls(place, None, weight * CONTROLS);
    }

    fn add_controls(&mut self, place: &Location, caller: Option<&Location>, mut weight: f64) {
        for (line, is_loop) in self.sources.file(place).controls(place.line).into_iter().take(3) {
            let control = Location { line, ..place.clone() };
            if self.innocent.as_ref() == Some(&control) {
                break;
            }
            self.add(
                control.clone(),
                if is_loop { "its loop" } else { "its condition" }.into(),
                weight,
            );
            self.add_definitions(&control, None, caller, weight * if is_loop { 0.8 } else { 1.33 });
            weight *= if is_loop { 0.93 } else { 0.75 };
        }
    }

    fn add_grid(&mut self, launch: &Location, weight: f64) {
        if let Some(grid) = self.sources.file(launch).arguments(launch.line).1 {
            self.add(launch.clone(), "launched here".into(), weight * 0.9);
            self.add_definitions(launch, Some(&grid), None, weight / SETS);
        }
    }

    /// `in_bounds` says that it is likelier to run for the wrong cells.
    fn add_causes(
        &mut self,
        place: &Location,
        caller: Option<&Location>,
        weight: f64,
        in_bounds: bool,
    ) {
        self.add_definitions(place, None, caller, weight * if in_bounds { 0.8 } else { 1.0 });
        self.add_controls(place, caller, weight * if in_bounds { 1.05 } else { LOOPS });
        caller
            .into_iter()
            .for_each(|it| self.add_grid(it, weight * if in_bounds { 1.1 } else { 0.3 }));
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
    let mut ranking = Ranking::new(sources);
    ranking.innocent =
        ranking.sources.line(sites, cause.clock).filter(|_| cause.fault.is_in_halo());
    for &Suspect { site, caller, role, weight: share, aspect } in &cause.suspects {
        // Voters may have met one instruction through several calls.
        let weight = cause
            .suspects
            .iter()
            .filter(|it| it.site == site)
            .map(|it| it.weight)
            .sum::<f64>()
            .min(1.1);
        let (own, caller) =
            (ranking.sources.line(sites, site), ranking.sources.line(sites, caller));
        let Some(place) = own.clone().or(caller.clone()) else { continue };
        let caller = caller.filter(|it| own.is_some() && *it != place);
        match role {
            Role::Sends | Role::Receives | Role::Reduces => {
                ranking.add_call(place, caller, role, [weight, share], aspect)
            }
            Role::Owns | Role::Uses => {
                ranking.add(place.clone(), label(role).into(), weight);
                if cause.fault == Fault::Misread && role == Role::Uses {
                    ranking.add_causes(&place, caller.as_ref(), weight, false);
                }
            }
            _ if matches!(cause.fault, Fault::Leftover | Fault::Running) => {
                ranking.add(place.clone(), label(role).into(), weight);
                ranking.add_resets(&place, weight);
            }
            _ => {
                ranking.add(
                    place.clone(),
                    label(role).into(),
                    weight * if aspect == Aspect::Bounds { 0.96 } else { 1.0 },
                );
                ranking.add_causes(&place, caller.as_ref(), weight, aspect == Aspect::Bounds);
            }
        }
    }
    ranking.finish()
}

/// Adds the evidence of `%halo`, which does not depend on the values.
pub fn weigh_in(
    mut places: Vec<Place>,
    border: &Finding,
    is_sure: bool,
    sources: &mut Sources,
) -> Vec<Place> {
    let mut ranking = Ranking::new(sources);
    let related = border.related.iter().map(|it| (it.location.clone(), it.label.clone()));
    let named = border
        .location
        .clone()
        .map(|it| (it, "its ranks disagree on the border here".to_owned()))
        .into_iter()
        .chain(related);
    for ((line, label), weight) in named.zip([1.0, 0.7, 0.6]) {
        ranking.add(line.clone(), label, weight);
        ranking.add_causes(&line, None, weight, false);
    }
    places.iter_mut().for_each(|it| it.weight *= if is_sure { 1.0 } else { 0.55 });
    for place in ranking.places {
        match places.iter_mut().find(|it| it.line == place.line) {
            Some(known) => known.weight += 0.8 * place.weight,
            None => places.push(Place { weight: 0.8 * place.weight, ..place }),
        }
    }
    Ranking { places, ..Ranking::new(sources) }.finish()
}

pub fn placed(finding: Finding, places: Vec<Place>) -> Finding {
    let mut places = places.into_iter();
    let finding = finding.at(places.next().map(|it| it.line));
    places.fold(finding, |finding, it| finding.see(it.label, it.line))
}

/// Adds to a check's finding the lines that its own depends on.
pub fn widen(mut finding: Finding, choices: &[Finding], sources: &mut Sources) -> Finding {
    let Some(place) = finding.location.clone() else { return finding };
    let mut ranking = Ranking::new(sources);
    for (nth, related) in std::mem::take(&mut finding.related).into_iter().enumerate() {
        let is_background = related.label.starts_with("allocated")
            || related.label.starts_with("written out")
            || related.label == "the loop";
        if !is_background {
            ranking.add_definitions(&related.location, None, None, 0.9);
        }
        ranking.add(
            related.location,
            related.label,
            if is_background {
                0.45
            } else if finding.code == "mpi.deadlock" {
                1.0 - 0.02 * nth as f64
            } else {
                0.93 - 0.15 * nth as f64
            },
        );
    }
    match ["gpu.short-launch", "gpu.launch-failed"].contains(&&*finding.code) {
        true => ranking.add_grid(&place, 1.0),
        false => ranking.add_causes(&place, None, 1.0, false),
    }
    // Once a wildcard has taken another's message, any call may be the one to fail.
    let wildcards = choices.iter().filter(|it| {
        finding.code.starts_with("mpi.") && it.symptom.to_lowercase().contains("recv")
    });
    wildcards.filter_map(|it| it.location.clone()).for_each(|it| {
        ranking.add(it, "this wildcard may have taken another's message".into(), 1.0)
    });
    let others = ranking.finish().into_iter().filter(|it| it.line != place);
    others.fold(finding, |finding, it| finding.see(it.label, it.line))
}
