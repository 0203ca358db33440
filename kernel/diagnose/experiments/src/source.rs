//! What a line owes to others, from the text alone: its loops and conditions, and what sets its variables.
//!
//! It only ranks suspects, so a guess that is wrong costs a place in a list.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::LazyLock;

use haloscope_base::{Language, Location};
use haloscope_binary::Lines;
use haloscope_flows::{SiteId, Sites};
use haloscope_host::{Host, files};
use regex_lite::Regex;

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is valid")
}

static NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b([A-Za-z_]\w*)\s*([(\[]|\.\w|->|%[A-Za-z])?"));
static NOT_CODE: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [r#"(?s)/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*""#, r#"![^\n]*|"[^"\n]*"|'[^'\n]*'"#].map(pattern)
});
static CONTROL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[\s}]*(?:\w+\s*:\s*)?(?:else\s*)?(for|do|while|if)\b"));
/// Words that name nothing which the decomposition bears on.
static IDLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?i:mpi_\w*|hip\w+|cuda\w+|threadIdx|blockIdx|blockDim|gridDim|[xyz]|i?err\w*|comm\w*|status\w*|req\w*|int|long|double|float|const|auto|size_t|unsigned|static|return|call|then|if|else|for|do|while|real|integer|kind|dp|and|or|not)$",
    )
});

pub struct Sources {
    host: Host,
    lines: Lines,
    files: HashMap<String, Rc<File>>,
}

/// Without its comments and strings. Fortran is in lower case.
pub struct File {
    lines: Vec<String>,
    is_fortran: bool,
}

pub struct Definitions {
    /// Each with its variable, and with how likely it is to hold a mistake that shows here alone.
    pub lines: Vec<(u32, String, f64)>,
    /// The places of those that are the function's parameters.
    pub parameters: Vec<usize>,
}

fn prior(statement: &str, nearness: f64) -> f64 {
    match statement.to_lowercase() {
        text if text.contains("mpi_type_") => 1.35,
        text if text.contains("threadidx") => 0.6,
        text if text.contains("offset") || text.contains("rank") || text.contains("coords") => {
            nearness.max(0.95)
        }
        _ => nearness,
    }
}

impl Sources {
    pub fn new(host: &Host) -> Sources {
        Sources { host: host.clone(), lines: Lines::default(), files: HashMap::new() }
    }

    /// `None` outside the user's code.
    pub fn line(&mut self, sites: &Sites, site: SiteId) -> Option<Location> {
        self.lines.user_line(std::slice::from_ref(sites.address(site)?)).filter(|it| it.line != 0)
    }

    pub fn file(&mut self, place: &Location) -> Rc<File> {
        let read = |name: &String| {
            Rc::new(File::new(name, &files::read_text(&self.host.path(name)).unwrap_or_default()))
        };
        self.files.entry(place.file.clone()).or_insert_with_key(read).clone()
    }
}

impl File {
    fn new(name: &str, text: &str) -> File {
        let is_fortran = Language::of_file(name) == Language::Fortran;
        let code = NOT_CODE[usize::from(is_fortran)]
            .replace_all(text, |it: &regex_lite::Captures| {
                "\n".repeat(it[0].matches('\n').count())
            });
        let line = |it: &str| {
            if is_fortran { it.trim_end().to_lowercase() } else { it.trim_end().to_owned() }
        };
        File { lines: code.lines().map(line).collect(), is_fortran }
    }

    fn at(&self, line: u32) -> &str {
        self.lines.get(line.wrapping_sub(1) as usize).map_or("", String::as_str)
    }

    fn goes_on(&self, line: u32) -> bool {
        let text = self.at(line);
        match self.is_fortran {
            true => text.ends_with('&'),
            false => {
                let is_head =
                    CONTROL.is_match(text) && text.ends_with(')') || text.ends_with("else");
                let is_directive = text.trim_start().starts_with('#');
                !(text.is_empty()
                    || text.ends_with([';', '{', '}', ':'])
                    || is_directive
                    || is_head)
            }
        }
    }

    pub fn extent(&self, line: u32) -> RangeInclusive<u32> {
        let first = (1..=line).rev().find(|&it| !self.goes_on(it - 1)).unwrap_or(line);
        first..=(line..).find(|&it| !self.goes_on(it)).unwrap_or(line)
    }

    pub fn statement(&self, line: u32) -> String {
        Vec::from_iter(self.extent(line).map(|it| self.at(it).trim().trim_matches('&'))).join(" ")
    }

    /// The lines above that are ever less indented, up to the head of the function.
    fn around(&self, line: u32) -> impl Iterator<Item = u32> {
        let indent = |it: u32| {
            self.at(it)
                .chars()
                .take_while(|it| it.is_whitespace())
                .map(|it| if it == '\t' { 8 } else { 1 })
                .sum::<usize>()
        };
        let is_code = |&it: &u32| {
            !matches!(self.at(it).trim(), "" | "{")
                && !self.at(it).trim_start().starts_with('#')
                && !self.goes_on(it - 1)
        };
        let first = *self.extent(line).start();
        let mut depth = indent(first);
        (1..first)
            .rev()
            .filter(is_code)
            .filter(move |&it| indent(it) < depth && (depth = indent(it), true).1)
    }

    /// The line at which the function around a line begins.
    pub fn function(&self, line: u32) -> u32 {
        let is_head =
            |&it: &u32| !CONTROL.is_match(self.at(it)) && self.statement(it).contains('(');
        self.around(line).find(is_head).or(self.around(line).last()).unwrap_or(1)
    }

    /// The loops and conditions that decide whether a line is run, the innermost first. Each has whether it is a loop.
    pub fn controls(&self, line: u32) -> Vec<(u32, bool)> {
        let kind = |it: u32| Some((it, &CONTROL.captures(self.at(it))?[1] != "if"));
        let mut all = Vec::from_iter(self.around(line).filter_map(kind));
        // A kernel begins by sending the threads away that have no cell.
        let start = self.function(line);
        let leaves = |&it: &u32| {
            self.at(it).trim_start().starts_with("if")
                && (it..it + 2).any(|it| {
                    ["return;", "continue;", "cycle"].iter().any(|end| self.at(it).ends_with(end))
                })
        };
        all.extend((start..line).rev().filter(leaves).take(1).map(|it| (it, false)));
        all
    }

    /// The scalars that a statement, or a part of one, reads.
    fn variables(&self, statement: &str) -> Vec<String> {
        let is_call = statement.to_lowercase().contains("mpi_");
        let scalars = NAME.captures_iter(statement).filter(|it| {
            it.get(2).is_none_or(|next| is_call && (self.is_fortran || next.as_str() != "("))
        });
        let mut names = Vec::from_iter(
            scalars.map(|it| it[1].to_owned()).filter(|it| it == "x" || !IDLE.is_match(it)),
        );
        let members = pattern(r"(?:\.|->|%)([A-Za-z_]\w*)\b\s*([(\[.%]|->)?");
        names.extend(
            members
                .captures_iter(statement)
                .filter(|it| it.get(2).is_none() && !IDLE.is_match(&it[1]))
                .map(|it| it[1].to_owned()),
        );
        names.sort();
        names.dedup();
        names
    }

    /// The arguments of the last call in a statement, and for a launch its grid.
    pub fn arguments(&self, line: u32) -> (Vec<String>, Option<String>) {
        let statement = self.statement(line);
        let (mut depth, mut all) = (0, Vec::new());
        let end = statement.rfind(')').unwrap_or(0);
        let mut last = end;
        for (at, it) in statement[..end].char_indices().rev() {
            depth += i32::from(")]}".contains(it)) - i32::from("([{".contains(it));
            if depth < 0 || depth == 0 && it == ',' {
                all.insert(0, statement[at + 1..last].trim().to_owned());
                last = at;
            }
            if depth < 0 {
                break;
            }
        }
        let chevrons = statement
            .split_once("<<<")
            .and_then(|it| it.1.split([',', '>']).next())
            .map(str::to_owned);
        match statement.contains("LaunchKernelGGL") && all.len() >= 5 {
            true => (all.split_off(5), Some(all.swap_remove(1))),
            false => (all, chevrons),
        }
    }

    /// What sets the variables in `text`, which is at `line`.
    pub fn definitions(&self, line: u32, text: &str) -> Definitions {
        let (first, mut all, mut parameters) = (*self.extent(line).start(), Vec::new(), Vec::new());
        let start = self.function(line);
        let header = self.arguments(start).0;
        for name in self.variables(text) {
            let word = pattern(&format!(r"\b{name}\b"));
            let sets = pattern(&format!(
                r"\b{name}\s*(\[[^\]]*\]|\([^()]*\))?\s*[-+*]?=[^=>]|\bdim3\b.*\b{name}\(|(?i:mpi_(type_[^cf]|type_c[or][ne]|cart_shift|cart_coords|cart_rank))\w*\s*\(.*[&, ]{name}\b[^,]*(,\s*&?\w+\s*)?(,\s*\w+\s*)?\)\s*;?$"
            ));
            let is_one = |&it: &u32| {
                !self.goes_on(it - 1)
                    && word.is_match(&self.statement(it))
                    && sets.is_match(&self.statement(it))
            };
            let own = (start..first).rev().find(is_one);
            let parameter =
                header.iter().position(|it| word.is_match(it)).filter(|_| own.is_none());
            parameters.extend(parameter);
            if parameter.is_some()
                || own.is_some_and(|it| self.controls(line).contains(&(it, true)))
            {
                continue;
            }
            let mentions = self.lines.iter().filter(|it| word.is_match(it)).count();
            let others = (1..start)
                .rev()
                .chain(*self.extent(line).end() + 1..=self.lines.len() as u32)
                .filter(|it| is_one(it) && !self.at(*it).trim_start().starts_with("for"));
            let nearness = if own.is_some_and(|it| first - it < 12) {
                1.0
            } else {
                1.0 / (1.0 + 0.04 * mentions as f64)
            };
            // A value that is set under a condition has another beside it.
            let second = own
                .filter(|&it| {
                    self.controls(it).first().is_some_and(|it| !it.1)
                        || CONTROL.is_match(self.at(it))
                })
                .and_then(|it| (start..it).rev().find(is_one));
            let lines =
                own.into_iter().chain(second).chain(others.take(if own.is_some() { 0 } else { 2 }));
            all.extend(lines.map(|it| (it, name.clone(), prior(&self.statement(it), nearness))));
        }
        Definitions { lines: all, parameters }
    }

    /// The nearest line before this one that sets the same variable, with its name.
    pub fn resets(&self, line: u32) -> Option<(u32, String)> {
        let name =
            pattern(r"(\w+)\s*[-+*]?=[^=][^=]*$").captures(&self.statement(line))?[1].to_owned();
        let sets = pattern(&format!(r"\b{name}\s*=[^=]"));
        Some((
            (self.function(line)..*self.extent(line).start())
                .rfind(|&it| sets.is_match(self.at(it)))?,
            name,
        ))
    }

    /// The elements and the variables that a statement reads, as it spells them.
    pub fn operands(&self, line: u32) -> Vec<String> {
        let (statement, mut all) = (self.statement(line), Vec::new());
        let (open, close) = if self.is_fortran { ('(', ')') } else { ('[', ']') };
        let assigned = statement.find('=').filter(|&it| {
            !statement[..it].ends_with(['+', '-', '*', '/']) && !CONTROL.is_match(&statement)
        });
        for name in pattern(r"[A-Za-z_]\w*(?:(?:\.|->|%)[A-Za-z_]\w*)*")
            .find_iter(&statement)
            .filter(|it| assigned.is_none_or(|at| it.start() > at))
        {
            let (mut depth, rest) = (0, &statement[name.end()..]);
            let inside = |&(_, it): &(usize, char)| {
                depth += i32::from(it == open) - i32::from(it == close);
                depth > 0 || it == close && depth == 0
            };
            let length = rest.char_indices().take_while(inside).last().map_or(0, |it| it.0 + 1);
            let text = &statement[name.start()..name.end() + length];
            // The debugger must not call or change anything.
            let is_inert = !["++", "--", "="].iter().any(|it| text.contains(it))
                && (self.is_fortran || !text.contains('(') || !pattern(r"\w\s*\(").is_match(text));
            all.extend(
                (is_inert && (self.is_fortran || !rest.starts_with('(')))
                    .then(|| text.to_owned())
                    .filter(|it| !IDLE.is_match(it)),
            );
        }
        all.sort();
        all.dedup();
        all
    }

    /// The variables that get the rank, and those that get the number of ranks.
    pub fn ranks_and_sizes(&self) -> [Vec<String>; 2] {
        ["rank", "size"].map(|call| {
            let call =
                pattern(&format!(r"(?i:mpi_comm_{call})\s*\([^,]*,\s*&?(?:\w+(?:\.|->|%))*(\w+)"));
            self.lines.iter().filter_map(|it| Some(call.captures(it)?[1].to_owned())).collect()
        })
    }
}
