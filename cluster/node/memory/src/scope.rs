//! Finds the frame and the language in which a name means something.

use anyhow::{Context, Result, anyhow, bail};
use haloscope_base::{Language, Rank};
use haloscope_debugger::mi::{Field, quote};
use haloscope_debugger::{Debugger, Error};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scope {
    level: usize,
    pub language: Language,
}

/// The debugger, turned to one frame of one rank.
pub struct Gdb<'a> {
    pub debugger: &'a mut Debugger,
    pub rank: Rank,
    pub scope: Scope,
}

impl Gdb<'_> {
    fn language(&self) -> &'static str {
        match self.scope.language {
            Language::C => "c",
            Language::Cpp => "c++",
            Language::Fortran => "fortran",
            Language::Rust => "rust",
        }
    }

    pub fn function(&mut self) -> Result<String> {
        Ok(self.debugger.stack(self.rank)?.swap_remove(self.scope.level).function)
    }

    /// An MI command in this scope.
    pub fn command(&self, operation: &str, expression: &str) -> (Rank, String) {
        let (operation, arguments) = operation.split_once(' ').unwrap_or((operation, ""));
        let options = format!("--frame {} --language {}", self.scope.level, self.language());
        (self.rank, format!("{operation} {options} {arguments} {}", quote(expression)))
    }

    pub fn value(&mut self, expression: &str) -> Result<String> {
        let (rank, command) = self.command("-data-evaluate-expression", expression);
        Ok(self.debugger.mi(rank, &command)?["value"].text().to_owned())
    }

    pub fn number(&mut self, expression: &str) -> Result<f64> {
        let text = self.value(expression)?;
        number(&text).with_context(|| format!("its value is {text}, which is not a number"))
    }

    pub fn integer(&mut self, expression: &str) -> Result<i64> {
        let text = self.value(expression)?;
        let whole =
            text.parse().ok().or(number(&text).filter(|n| n.fract() == 0.0).map(|n| n as i64));
        whole.with_context(|| format!("{expression} is {text}, which is not a whole number"))
    }

    /// The type of an expression, with every alias resolved.
    pub fn type_of(&mut self, expression: &str) -> Result<String> {
        let text =
            self.debugger.type_in(self.rank, self.scope.level, self.language(), expression)?;
        let (_, name) = text.split_once("type = ").with_context(|| text.clone())?;
        // Such as `y0` or `index`, where the program's own is out of scope.
        if name.contains("<unknown return type>") || name.contains("no debug info>") {
            bail!(Error::Refused(format!(
                "No symbol \"{expression}\" with debug information here."
            )));
        }
        Ok(name.trim().to_owned())
    }
}

/// A value as gdb writes it: `97 'a'`, `@0x7ffc: 3`, `-nan(0x8000)`, `.TRUE.`
fn number(text: &str) -> Option<f64> {
    let text = text
        .strip_prefix('@')
        .and_then(|text| text.split_once(": "))
        .map_or(text, |(_, value)| value);
    match text.split([' ', '(']).next()? {
        "true" | ".TRUE." => Some(1.0),
        "false" | ".FALSE." => Some(0.0),
        word => word.parse().ok(),
    }
}

/// Tries the selected frame, then its callers, then the globals of the other languages: a Fortran
/// driver keeps its arrays in C++ as often as not.
pub fn search<T>(
    debugger: &mut Debugger,
    rank: Rank,
    mut attempt: impl FnMut(&mut Gdb) -> Result<T>,
) -> Result<(Scope, T)> {
    let selected = debugger.selected_level(rank)?;
    let stack = debugger.stack(rank)?;
    let frames = stack.iter().enumerate().skip(selected).filter(|(_, frame)| frame.is_user());
    let mut scopes: Vec<_> =
        frames.map(|(level, frame)| Scope { level, language: frame.language() }).collect();
    let Some(&innermost) = scopes.first() else { bail!(Error::NoDebugInfo) };
    let others =
        [Language::Cpp, Language::Fortran].into_iter().filter(|&other| other != innermost.language);
    scopes.extend(others.map(|language| Scope { language, ..innermost }));
    let mut refusals = Vec::new();
    for scope in scopes {
        let error = match attempt(&mut Gdb { debugger, rank, scope }) {
            Ok(found) => return Ok((scope, found)),
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(Error::Refused(why)) => refusals.push(why.clone()),
            _ => return Err(error),
        }
    }
    let telling = |why: &&String| !why.starts_with("No symbol") && !why.contains("syntax error");
    let why = refusals.iter().find(telling).unwrap_or(&refusals[0]);
    Err(anyhow!("{} It was looked for in {} and its callers.", why, stack[innermost.level]))
}

pub fn integer(debugger: &mut Debugger, rank: Rank, expression: &str) -> Result<i64> {
    if let Ok(literal) = expression.parse() {
        return Ok(literal);
    }
    let found = search(debugger, rank, |gdb| match gdb.scope.language {
        Language::Fortran => {
            let expression = crate::fortran::spelled(gdb, expression)?;
            gdb.integer(&expression)
        }
        _ => gdb.integer(expression),
    });
    Ok(found.with_context(|| format!("`{expression}`"))?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_gdb_writes_them() {
        for (text, value) in [("97 'a'", 97.0), ("@0x7ffc: -2.5", -2.5), (".TRUE.", 1.0)] {
            assert_eq!(number(text), Some(value));
        }
        assert!(number("-nan(0x8000000000000)").unwrap().is_nan());
        assert_eq!(number("<optimized out>"), None);
    }
}
