//! What a magic is, and how its arguments reach it.

use anyhow::{Result, anyhow};
use clap::error::ErrorKind;
use clap::{ArgMatches, Command};
use haloscope_host::Host;
use haloscope_report::Report;

use crate::session::Session;
use crate::syntax::{Call, Role, pasted, words};

/// A `%name` line. The clap command's name is the magic's, and its doc comment is its help.
pub trait Magic: clap::Parser {
    /// Whatever is not an option reaches the one positional argument as typed, quotes and all.
    const TAKES_EXPRESSION: bool = false;

    fn run(self, session: &mut Session) -> Result<Report>;

    fn role(&self) -> Role {
        Role::Other
    }

    /// Words for Tab to offer beside the options. Files are offered for arguments that are paths.
    fn completions(_session: &mut Session) -> Vec<String> {
        Vec::new()
    }

    /// What Shift-Tab shows for a word among the arguments, in place of the help.
    fn inspect(_word: &str, _session: &mut Session) -> Option<Report> {
        None
    }
}

/// A cell that starts with `%%name`.
pub trait CellMagic: clap::Parser {
    fn run(self, body: &str, session: &mut Session) -> Result<Report>;

    fn role(self, _body: &str, _host: &Host) -> Role {
        Role::Other
    }
}

pub struct Definition {
    /// With its `%` or `%%`.
    pub name: String,
    pub completions: fn(&mut Session) -> Vec<String>,
    pub inspect: fn(&str, &mut Session) -> Option<Report>,
    pub takes_expression: bool,
    command: fn() -> Command,
    role: fn(&ArgMatches, &str, &Host) -> Result<Role>,
    run: fn(&ArgMatches, &str, &mut Session) -> Result<Report>,
}

impl Definition {
    pub fn line<M: Magic>() -> Definition {
        Definition {
            name: format!("%{}", M::command().get_name()),
            completions: M::completions,
            inspect: M::inspect,
            takes_expression: M::TAKES_EXPRESSION,
            command: M::command,
            role: |matches, _, _| Ok(M::from_arg_matches(matches)?.role()),
            run: |matches, _, session| M::from_arg_matches(matches)?.run(session),
        }
    }

    pub fn cell<M: CellMagic>() -> Definition {
        Definition {
            name: format!("%%{}", M::command().get_name()),
            completions: |_| Vec::new(),
            inspect: |_, _| None,
            takes_expression: false,
            command: M::command,
            role: |matches, body, host| Ok(M::from_arg_matches(matches)?.role(body, host)),
            run: |matches, body, session| M::from_arg_matches(matches)?.run(body, session),
        }
    }

    pub fn command(&self) -> Command {
        (self.command)().bin_name(&self.name).no_binary_name(true).disable_help_subcommand(true)
    }

    pub(super) fn words(&self, arguments: &str, host: &Host) -> Result<Vec<String>> {
        if self.takes_expression {
            return words::split_around_expression(arguments, &self.command(), host);
        }
        // A cell magic passes options on to the line magic of its name.
        let namesakes = super::all().filter(|other| self.name.ends_with(&other.name));
        let commands: Vec<_> = namesakes.map(Definition::command).collect();
        let hyphens =
            |name: &str| commands.iter().any(|it| words::has_option(it, name)).then_some(2);
        words::split(&pasted::with_hyphens(arguments, hyphens)?, host)
    }

    pub fn role(&self, call: &Call, host: &Host) -> Result<Role> {
        let matches = self.command().try_get_matches_from(self.words(&call.arguments, host)?)?;
        (self.role)(&matches, call.body.as_deref().unwrap_or_default(), host)
    }

    pub fn run(&self, call: &Call, session: &mut Session) -> Result<Report> {
        let words = self.words(&call.arguments, &session.host)?;
        match self.command().try_get_matches_from(words) {
            Ok(matches) => (self.run)(&matches, call.body.as_deref().unwrap_or_default(), session),
            Err(error) if error.kind() == ErrorKind::DisplayHelp => {
                super::help::describe(&self.name)
            }
            Err(error) => {
                let text = error.to_string().replace(
                    "For more information, try '--help'.",
                    &format!("{}? says more.", self.name),
                );
                Err(anyhow!("{}", text.trim_start_matches("error: ").trim_end()))
            }
        }
    }
}
