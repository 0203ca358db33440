use anyhow::Result;
use clap::{Arg, Command};
use haloscope_report::{Block, Entry, Report, Table, Tone};

use super::{Definition, GROUPS, Magic};
use crate::session::Session;
use crate::syntax::Role;

/// List the magics, or explain one
///
/// `%name?` and Shift-Tab do the same.
#[derive(clap::Parser)]
#[command(name = "help")]
pub struct Help {
    /// A magic's name, with or without its `%`
    magic: Option<String>,
}

impl Magic for Help {
    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, _: &mut Session) -> Result<Report> {
        describe(&self.magic.unwrap_or_default())
    }

    fn completions(_: &mut Session) -> Vec<String> {
        super::all().map(|definition| definition.name.trim_start_matches('%').to_owned()).collect()
    }
}

/// The help for one magic in all its forms, or with no name the list of all.
pub fn describe(name: &str) -> Result<Report> {
    let bare = name.trim_start_matches('%');
    if bare.is_empty() {
        return Ok(overview());
    }
    let forms: Vec<_> =
        super::all().filter(|definition| definition.name.trim_start_matches('%') == bare).collect();
    if forms.is_empty() {
        super::find(&format!("%{bare}"))?;
    }
    Ok(forms
        .into_iter()
        .fold(Report::default(), |report, form| report.block(Block::Markdown(page(form))))
        .field("magic", bare))
}

fn overview() -> Report {
    let mut table = Table::default();
    for (group, definitions) in GROUPS.iter() {
        for (index, definition) in definitions.iter().enumerate() {
            let about =
                definition.command().get_about().map(ToString::to_string).unwrap_or_default();
            table.row([
                if index == 0 { *group } else { "" }.into(),
                Entry::code(&definition.name),
                about.replace('`', "").into(),
            ]);
        }
    }
    Report::titled(Tone::Plain, "A cell holds `%magic` and `!shell` lines, or one `%%magic` with its body. `%name?` explains one.")
        .block(table)
        .field("magics", super::all().map(|definition| &definition.name).collect::<Vec<_>>())
}

/// The reference page of the manual.
pub fn reference() -> String {
    let mut text = String::from(
        "# Magics\n\nMade from the magics' definitions by `make docs`. [Cells](cells.md) has the rules that they share.\n",
    );
    for (group, definitions) in GROUPS.iter() {
        text += &format!("\n## {group}\n");
        text.extend(
            definitions
                .iter()
                .map(|definition| format!("\n### `{}`\n\n{}", definition.name, page(definition))),
        );
    }
    text
}

fn page(definition: &Definition) -> String {
    let mut command = definition.command().disable_help_flag(true);
    command.build();
    section(&mut command)
}

fn section(command: &mut Command) -> String {
    let about = command
        .get_long_about()
        .or(command.get_about())
        .map(ToString::to_string)
        .unwrap_or_default();
    let usage = command.render_usage().to_string();
    let usage: Vec<_> = usage.trim_start_matches("Usage:").lines().map(str::trim).collect();
    let about = if about.contains('\n') { about } else { about + "." };
    let mut text = format!(
        "```\n{}\n```\n\n{}\n",
        usage.join("\n"),
        about.replacen("\n\n", ". ", 1).replacen(".. ", ". ", 1)
    );
    let arguments: String = command
        .get_arguments()
        .filter(|argument| !argument.is_hide_set() && argument.get_id() != "help")
        .map(item)
        .collect();
    if !arguments.is_empty() {
        text += &format!("\n{arguments}");
    }
    command.get_subcommands_mut().fold(text, |text, subcommand| text + "\n" + &section(subcommand))
}

fn item(argument: &Arg) -> String {
    let short = argument
        .get_short()
        .filter(|_| argument.get_long().is_some())
        .map(|short| format!("-{short}, "));
    let mut text = format!(
        "- `{}{argument}`: {}",
        short.unwrap_or_default(),
        argument.get_long_help().or(argument.get_help()).unwrap_or_default()
    );
    if argument.get_action().takes_values() {
        let choices: Vec<_> = argument
            .get_possible_values()
            .iter()
            .map(|value| value.get_name().to_owned())
            .collect();
        if !choices.is_empty() {
            text += &format!(" (`{}`)", choices.join("`, `"));
        }
        text.extend(
            argument
                .get_default_values()
                .iter()
                .map(|value| format!("; by default `{}`", value.display())),
        );
    }
    text.replace("\n\n", ". ") + "\n"
}
