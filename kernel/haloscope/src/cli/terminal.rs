//! Shows publications on a terminal, or in a CI job's log.

use std::io::{IsTerminal, Write, stderr, stdout};

use haloscope_base::Stream;
use haloscope_report::Publication;

/// Unlike `println!`, this survives a reader such as `head` that has left.
pub fn say(text: &str) {
    let _ = writeln!(stdout(), "{text}");
}

pub fn show(publication: Publication) {
    let _ = match publication {
        Publication::Text(Stream::Stdout, text) => {
            write!(stdout(), "{text}").and_then(|()| stdout().flush())
        }
        Publication::Text(Stream::Stderr, text) => write!(stderr(), "{text}"),
        Publication::Display(bundle) | Publication::Result(bundle) => {
            writeln!(
                stdout(),
                "{}",
                bundle.get("text/plain").and_then(|text| text.as_str()).unwrap_or_default()
            )
        }
        // The cursor goes back, so that whatever comes next writes over the line.
        Publication::Progress(line) if stderr().is_terminal() => {
            write!(stderr(), "\x1b[K{:.79}\r", line.unwrap_or_default())
        }
        Publication::Progress(_) => Ok(()),
    };
}
