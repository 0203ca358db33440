use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use haloscope_host::secrets::is_secret;
use haloscope_report::{Block, Report};

use super::Magic;
use crate::session::Session;

/// Show or set the environment of builds, programs and shell lines
///
/// `%env NAME=value` sets a variable, `%env NAME` shows it, and `%env` shows all. Notebooks get passed
/// around, so the full list hides values that look like secrets.
#[derive(clap::Parser)]
#[command(name = "env")]
pub struct Env {
    /// Remove the variables named
    #[arg(long, short, requires = "words")]
    unset: bool,
    /// `NAME`, `NAME=value` or `NAME value`
    #[arg(value_name = "NAME[=VALUE]", allow_hyphen_values = true, trailing_var_arg = true)]
    words: Vec<String>,
}

impl Magic for Env {
    fn run(self, session: &mut Session) -> Result<Report> {
        let environment = &mut session.host.environment;
        let hidden = |name: &str, value: &str| {
            (name.to_owned(), if is_secret(name) { "(hidden)" } else { value }.to_owned())
        };
        let shown: BTreeMap<_, _> = match self.words.as_slice() {
            names if self.unset => {
                environment.retain(|name, _| !names.contains(name));
                return Ok(Report::default());
            }
            [] => environment.iter().map(|(name, value)| hidden(name, value)).collect(),
            [name] if !name.contains('=') => {
                let value = environment.get(name).with_context(|| format!("{name} is not set"))?;
                [(name.clone(), value.clone())].into()
            }
            words => {
                let settings = settings(words)?;
                environment.extend(settings.clone());
                settings.iter().map(|(name, value)| hidden(name, value)).collect()
            }
        };
        let lines = shown.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        Ok(Report::default().block(Block::Code(lines)).field("variables", shown))
    }

    fn completions(session: &mut Session) -> Vec<String> {
        session.host.environment.keys().cloned().collect()
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Several `NAME=value`, or as in IPython one name whose value is the rest of the line.
fn settings(words: &[String]) -> Result<Vec<(String, String)>> {
    let pair = |word: &String| {
        word.split_once('=')
            .filter(|(name, _)| is_name(name))
            .map(|(name, value)| (name.into(), value.into()))
    };
    ensure!(
        !words.iter().any(|word| word.contains('\0')),
        "a variable cannot hold a NUL character"
    );
    if let Some(pairs) = words.iter().map(pair).collect() {
        return Ok(pairs);
    }
    let line = words.join(" ");
    let (name, value) = line.split_once(['=', ' ']).unwrap_or((&line, ""));
    ensure!(is_name(name), "`{name}` is not a variable's name. Write %env NAME=value.");
    Ok(vec![(name.to_owned(), value.trim_start_matches("= ").to_owned())])
}
