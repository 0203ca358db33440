//! From a cell's text to its statements.

mod nearest;
pub mod pasted;
pub mod words;

use anyhow::{Result, bail, ensure};

pub use nearest::nearest;

/// Linux passes no longer argument or variable to a program.
const LONGEST_MAGIC: usize = 128_000;

#[derive(Debug, PartialEq, Eq)]
pub enum Cell {
    Statements(Vec<Statement>),
    Rust,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Statement {
    Magic(Call),
    Shell(String),
    /// `%name?`
    Help(String),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Call {
    pub name: String,
    /// The rest of the line, as typed.
    pub arguments: String,
    /// Present for a cell magic.
    pub body: Option<String>,
}

/// What a statement does to the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It leaves every rank where it is.
    Looks,
    /// It says where the job is to stop.
    Prepares,
    Moves,
    Other,
}

impl Role {
    pub fn looks_unless(does_more: bool) -> Role {
        if does_more { Role::Other } else { Role::Looks }
    }
}

/// `%help` and its topic, for a cell in which a newcomer has asked without the `%`.
pub fn plea(code: &str) -> Option<String> {
    let text = code.trim().to_lowercase().replace(['(', ')'], " ");
    match Vec::from_iter(text.split_whitespace())[..] {
        ["help" | "help?"] => Some("%help".into()),
        ["help", topic] if topic.chars().all(|it| it.is_alphabetic() || it == '%') => {
            Some(format!("%help {topic}"))
        }
        _ => None,
    }
}

impl Cell {
    pub fn parse(code: &str) -> Result<Cell> {
        let mut rest = code;
        let mut statements = Vec::new();
        while !rest.is_empty() {
            let line = take_line(&mut rest);
            let line = line.trim_matches(pasted::is_blank);
            if line.is_empty() || is_comment(line) {
                continue;
            }
            statements.push(if let Some(command) = line.strip_prefix('!') {
                Statement::Shell(pasted::with_hyphens(&pasted::as_typed(command), |_| None)?)
            } else if let Some(name) = asks_for_help(line) {
                Statement::Help(name.to_owned())
            } else if let Some(call) = line.strip_prefix("%%") {
                if !statements.is_empty() {
                    bail!("`{line}` must be the first line of its cell");
                }
                Statement::Magic(Call::new(call, Some(std::mem::take(&mut rest).replace("\r\n", "\n")))?)
            } else if let Some(call) = line.strip_prefix('%') {
                Statement::Magic(Call::new(call, None)?)
            } else if statements.is_empty() {
                return Ok(Cell::Rust);
            } else {
                bail!("`{line}` is not a %magic, a !command or a # comment. Rust needs a cell of its own.");
            });
        }
        Ok(Cell::Statements(statements))
    }
}

impl Call {
    pub fn marked_name(&self) -> String {
        format!("{}{}", if self.body.is_some() { "%%" } else { "%" }, self.name)
    }

    fn new(line: &str, body: Option<String>) -> Result<Call> {
        ensure!(
            line.len() <= LONGEST_MAGIC,
            "a magic's line has {} bytes, and the limit is {LONGEST_MAGIC}",
            line.len()
        );
        let line = pasted::as_typed(line);
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
        Ok(Call { name: name.to_owned(), arguments: arguments.trim().to_owned(), body })
    }
}

/// One line, joined with the next while it ends in a backslash.
fn take_line(rest: &mut &str) -> String {
    let mut joined = String::new();
    loop {
        let line;
        (line, *rest) = rest.split_once('\n').unwrap_or((rest, ""));
        match line.trim_end().strip_suffix('\\') {
            Some(start) if !rest.is_empty() && !is_comment(line.trim()) => joined += start,
            _ => return joined + line,
        }
    }
}

/// A Rust attribute starts with `#` too.
fn is_comment(line: &str) -> bool {
    line.starts_with('#') && !line.starts_with("#[") && !line.starts_with("#![")
}

fn asks_for_help(line: &str) -> Option<&str> {
    let asked = line.starts_with(['%', '?']) && (line.starts_with('?') || line.ends_with('?'));
    let name = line.trim_matches('?');
    (asked && !name.contains(char::is_whitespace)).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn magic(name: &str, arguments: &str, body: Option<&str>) -> Statement {
        Statement::Magic(Call {
            name: name.into(),
            arguments: arguments.into(),
            body: body.map(Into::into),
        })
    }

    #[test]
    fn lines_run_in_order_without_their_comments() {
        let cell = Cell::parse("# first\r\n%build a.c \\\r\n b.c\r\n\r\n  !ls\r\n%run?").unwrap();
        let expected = vec![
            magic("build", "a.c  b.c", None),
            Statement::Shell("ls".into()),
            Statement::Help("%run".into()),
        ];
        assert_eq!(cell, Cell::Statements(expected));
    }

    #[test]
    fn a_cell_magic_takes_the_rest_untouched() {
        let cell = Cell::parse("\n%%writefile\u{a0}a.c\n#if 1 \\\n%x\n").unwrap();
        assert_eq!(cell, Cell::Statements(vec![magic("writefile", "a.c", Some("#if 1 \\\n%x\n"))]));
    }

    #[test]
    fn anything_else_is_rust_unless_it_follows_a_magic() {
        assert_eq!(Cell::parse("#[derive(Debug)]\nstruct A;").unwrap(), Cell::Rust);
        assert_eq!(Cell::parse("let a = 7\n% 2;").unwrap(), Cell::Rust);
        assert!(Cell::parse("%pwd\nlet a = 1;").is_err());
    }
}
