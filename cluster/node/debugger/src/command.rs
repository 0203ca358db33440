//! The options of MI commands, and what gdb's answers have in common.

use haloscope_base::{Language, Location};
use serde_json::Value;

use crate::mi::Field;

/// gdb's number for a thread, unique over all ranks.
pub(crate) type ThreadId = u32;

pub(crate) fn with_options(command: &str, options: &str) -> String {
    let (operation, arguments) = command.split_once(' ').unwrap_or((command, ""));
    format!("{operation} {options} {arguments}")
}

pub fn language_option(language: Language) -> &'static str {
    match language {
        Language::C => "--language c",
        Language::Cpp => "--language c++",
        Language::Fortran => "--language fortran",
        Language::Rust => "--language rust",
        Language::Python => "",
    }
}

/// A command without its `--frame`, and the level that this gave.
pub(crate) fn split_level(command: &str) -> (String, usize) {
    let options = command.find('"').map_or(command, |quoted| &command[..quoted]);
    let Some(at) = options.find(" --frame ") else { return (command.to_owned(), 0) };
    let after = &command[at + " --frame ".len()..];
    let (level, rest) = after.split_once(' ').unwrap_or((after, ""));
    (format!("{} {rest}", &command[..at]), level.parse().unwrap_or(0))
}

/// The source line of one of gdb's frames or breakpoints.
pub(crate) fn location_of(fields: &Value) -> Option<Location> {
    let file = fields["fullname"].as_str().or(fields["file"].as_str())?;
    Some(Location { file: file.to_owned(), line: fields["line"].number()? })
}

/// A type without cuda-gdb's address spaces, as in `@generic float * @parameter`.
pub(crate) fn plain_type(name: &str) -> String {
    if !name.contains('@') {
        return name.to_owned();
    }
    name.split(' ').filter(|word| !word.starts_with('@')).collect::<Vec<_>>().join(" ")
}
