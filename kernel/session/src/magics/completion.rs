//! What Tab offers among a magic's arguments.

use std::path::Path;

use clap::{Arg, Command, ValueHint};
use haloscope_base::Language;
use haloscope_inspection::start_of_operand;
use haloscope_toolchain::Gpu;
use haloscope_toolchain::mpi::Flavour;

use super::Definition;
use super::debug::variable_names;
use crate::session::Session;

/// The end of `word` that is to be replaced, and what could replace it.
type Offer<'a> = (&'a str, Vec<String>);

/// `line` ends in `word`.
pub fn arguments<'a>(
    session: &mut Session,
    definition: &Definition,
    line: &str,
    word: &'a str,
) -> Offer<'a> {
    let mut top = definition.command();
    top.build();
    let command =
        line.split_whitespace().skip(1).find_map(|word| top.find_subcommand(word)).unwrap_or(&top);
    let before = Vec::from_iter(line[..line.len() - word.len()].split_whitespace());
    let (named, value) = match word.split_once('=') {
        Some((name, value)) if name.starts_with("--") => (name, value),
        _ => (before.last().copied().unwrap_or_default(), word),
    };
    if let Some(option) = option_with_value(command, named) {
        return option_values(session, definition, option, value);
    }
    if word.starts_with('-') {
        let options = command.get_arguments().filter(|argument| !argument.is_hide_set());
        return (word, options.filter_map(|it| Some(format!("--{}", it.get_long()?))).collect());
    }
    if command.has_subcommands() {
        return (word, command.get_subcommands().map(|sub| sub.get_name().to_owned()).collect());
    }
    let takes = |name: &str| command.get_positionals().any(|it| value_name(it).starts_with(name));
    let has_place = (1..before.len()).any(|at| {
        !before[at].starts_with('-') && option_with_value(command, before[at - 1]).is_none()
    });
    if (takes("PLACE") || takes("FILE:LINE")) && !has_place {
        let functions = session.jobs.last().map(|job| job.names().functions.clone());
        let mut found = places(session, word);
        let file = word.rfind(':').map(|at| &word[..=at]);
        if file.is_some() || takes("PLACE") {
            found.extend(
                functions.into_iter().flatten().map(|it| file.unwrap_or_default().to_owned() + &it),
            );
        }
        return (word, found);
    }
    let mut matches = (definition.completions)(session);
    let is_whole = word.contains('/') || matches.iter().any(|it| it.starts_with(word));
    if definition.takes_expression && !is_whole {
        return in_expression(session, word, matches);
    }
    if command.get_positionals().any(|it| it.get_value_hint() == ValueHint::AnyPath) {
        matches.extend(files(session, word));
    }
    (word, matches)
}

fn option_with_value<'a>(command: &'a Command, typed: &str) -> Option<&'a Arg> {
    command.get_arguments().filter(|it| it.get_action().takes_values()).find(|option| {
        let longs = option.get_long_and_visible_aliases().into_iter().flatten();
        let mut names =
            longs.map(|it| format!("--{it}")).chain(option.get_short().map(|it| format!("-{it}")));
        names.any(|name| name == typed)
    })
}

fn value_name(argument: &Arg) -> &str {
    argument.get_value_names().and_then(<[_]>::first).map_or("", |name| name)
}

fn option_values<'a>(
    session: &mut Session,
    definition: &Definition,
    option: &Arg,
    word: &'a str,
) -> Offer<'a> {
    let listed =
        Vec::from_iter(option.get_possible_values().iter().map(|it| it.get_name().to_owned()));
    let item = word.rsplit(',').next().unwrap_or_default();
    let words = |words: &[&str]| (item, words.iter().map(|&it| it.to_owned()).collect());
    match (option.get_long().unwrap_or_default(), value_name(option)) {
        _ if !listed.is_empty() => (word, listed),
        _ if option.get_value_hint() == ValueHint::AnyPath => (word, files(session, word)),
        (_, "FILE:LINE") => (word, places(session, word)),
        (_, "AXES") => words(&haloscope_grids::AXES),
        (_, "AXIS=INDEX" | "RULES") => words(&["x=", "y=", "z="]),
        ("mpi", _) => words(&Flavour::ALL.map(Flavour::name)),
        ("gpu", _) => words(&Gpu::ALL.map(Gpu::name)),
        (_, "DEVICE") => words(&["cpu", "gpu", "host"]),
        (_, "NX,NY,NZ" | "X,Y,Z" | "ARRAYS") | ("ghost", _) => {
            let names = variable_names(session);
            in_expression(session, word, names)
        }
        (_, "MODULE") => {
            let modules = session.jobs.last().into_iter().flat_map(|job| job.names().modules());
            (word, modules.map(str::to_owned).collect())
        }
        ("ranks", "R" | "RANKS") => {
            let size = session.jobs.current().map_or(0, |job| job.ranks.len());
            (item, (0..size).map(|rank| rank.to_string()).collect())
        }
        ("site" | "finding", _) => (word, (definition.completions)(session)),
        _ => (word, Vec::new()),
    }
}

/// A member, or one of `variables`, at the end of a longer expression.
fn in_expression<'a>(session: &mut Session, word: &'a str, variables: Vec<String>) -> Offer<'a> {
    let (start, name) = word.split_at(word.trim_end_matches(is_in_name).len());
    let Some(whole) = [".", "->", "%"].iter().find_map(|mark| start.strip_suffix(mark)) else {
        return (name, variables);
    };
    let members = session.job().and_then(|job| job.member_names(&whole[start_of_operand(whole)..]));
    (name, members.unwrap_or_default())
}

/// Sources, each ready for its line: the last program's, and those that lie here.
fn places(session: &mut Session, word: &str) -> Vec<String> {
    let mut found = files(session, word);
    found.retain(|it| it.ends_with('/') || Language::of(it).is_some() || it.ends_with(".py"));
    let built = session.jobs.last().into_iter().flat_map(|job| &job.names().files);
    found.extend(built.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned())));
    found.into_iter().map(|it| if it.ends_with('/') { it } else { it + ":" }).collect()
}

pub fn files(session: &Session, word: &str) -> Vec<String> {
    let (folder, stem) = word.split_at(word.rfind('/').map_or(0, |at| at + 1));
    let entries = std::fs::read_dir(session.host.path(Path::new(&folder.replace("\\ ", " "))));
    let names = entries.into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry
            .file_name()
            .into_string()
            .ok()
            .filter(|name| stem.starts_with('.') || !name.starts_with('.'))?;
        Some(format!(
            "{folder}{}{}",
            name.replace(' ', "\\ "),
            if entry.path().is_dir() { "/" } else { "" }
        ))
    });
    names.collect()
}

pub fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
