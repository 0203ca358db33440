use anyhow::{Context, Result, ensure};
use haloscope_arrays::Selection;
use haloscope_report::{Report, Tone};

use crate::magics::{Magic, debug};
use crate::session::Session;
use crate::syntax::Role;

const KEYWORDS: &str = "_ Self abstract as async await become box break const continue crate do dyn else \
    enum extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref \
    return self static struct super trait true try type typeof unsafe unsized use virtual where while yield";

/// Copy an array of the stopped job into a variable of the Rust cells
///
/// `%pull density` stitches the owned cells of all ranks into an `ndarray` array, indexed `[[y, x]]` from 0.
/// With `--ranks 2` it is that rank's block. A scalar becomes a `Vec` with one value for each rank.
/// `%pull density * volume as mass` names the variable.
#[derive(clap::Parser)]
#[command(name = "pull")]
pub struct Pull {
    /// An array, a scalar or arithmetic on them, and then `as NAME` if you like
    #[arg(value_name = "ARRAY")]
    expression: String,
    #[command(flatten)]
    selection: Selection,
}

impl Magic for Pull {
    const TAKES_EXPRESSION: bool = true;

    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let (expression, name) = split_name(&self.expression)?;
        let dense = session
            .arrays
            .read(&mut session.jobs, |nodes| self.selection.fetch(nodes, expression))?;
        let (element, shape) = (dense.patch.element, &dense.shape);
        let values = format!("haloscope::pulled::<{element}, _>({shape:?})");
        let (kind, values) = match dense.is_scalar {
            true => (format!("Vec<{element}>"), values + ".to_vec()"),
            false => (format!("ndarray::Array{}<{element}>", shape.len()), values),
        };
        let (cells, setting) = session.for_rust();
        cells.define(
            &format!("let mut {name}: {kind} = {values};"),
            &dense.patch.bytes,
            &setting,
        )?;

        let layout = match shape.len() {
            _ if dense.is_scalar => "one value for each rank, in their order".to_owned(),
            axes => {
                format!("shape {shape:?}, indexed `[[{}]]`", ["z", "y", "x"][3 - axes..].join(", "))
            }
        };
        Ok(Report::titled(Tone::Good, format!("Pulled `{name}: {kind}`: {layout}."))
            .field("name", name)
            .field("type", kind)
            .field("shape", shape))
    }

    fn completions(session: &mut Session) -> Vec<String> {
        debug::variable_names(session)
    }
}

/// The expression, and the variable's name, which by default is the array's or its last field's.
fn split_name(text: &str) -> Result<(&str, &str)> {
    let is_word = |word: &str| {
        word.starts_with(|first: char| !first.is_numeric())
            && word.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
    };
    let named = text.trim_end().rsplit_once(char::is_whitespace).and_then(|(before, name)| {
        let expression = before.trim_end().strip_suffix("as")?.strip_suffix(char::is_whitespace)?;
        Some((expression.trim(), Some(name)))
    });
    let (expression, name) = named.unwrap_or((text, None));
    let path = expression
        .split(['.', '%'])
        .flat_map(|part| part.split("->"))
        .flat_map(|part| part.split("::"));
    let path: Vec<_> = path.collect();
    let name = name.or(path.last().copied().filter(|_| path.iter().all(|part| is_word(part))));
    let name = name.with_context(|| format!("name the variable: %pull {expression} as NAME"))?;
    ensure!(
        is_word(name) && !KEYWORDS.split(' ').any(|keyword| keyword == name),
        "`{name}` is not a name in Rust. Choose another: %pull {expression} as NAME"
    );
    Ok((expression, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_given_or_else_the_last_field() {
        assert_eq!(split_name("a * b  as\tmass ").unwrap(), ("a * b", "mass"));
        for path in ["gas", "tile%gas", "tile->field.gas", "state::gas"] {
            assert_eq!(split_name(path).unwrap(), (path, "gas"));
        }
        for wrong in ["a + b.c", "u[0]", "mesh.type", "u as 2d", "u as"] {
            assert!(split_name(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn fuzz_names() {
        let samples = ["grid->u[3].rho as density", "m::q(:,1)%e"];
        haloscope_fuzz::text(&samples, |text| split_name(text).is_ok());
    }
}
