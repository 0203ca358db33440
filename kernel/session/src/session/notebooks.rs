//! Runs whole notebooks, without Jupyter.

use anyhow::{Result, bail};
use haloscope_base::Stream;
use haloscope_report::Publication;
use serde_json::{Value, json};

use super::Session;
use crate::export::{Replay, Tolerance, Verdict};
use crate::notebook::{Notebook, has_tag, joined, outputs};

impl Session {
    /// Runs the code cells in order and stores their outputs, until one fails that is not tagged
    /// `raises-exception`.
    pub fn run_notebook(&mut self, notebook: &mut Notebook, keep_going: bool) -> Result<()> {
        let cells = notebook.0["cells"].as_array_mut().into_iter().flatten();
        let mut failure = None;
        for (count, cell) in (1..).zip(
            cells.filter(|cell| cell["cell_type"] == "code" && !has_tag(cell, "skip-execution")),
        ) {
            (cell["outputs"], cell["execution_count"]) = (json!([]), Value::Null);
            if failure.is_some() {
                continue;
            }
            let outcome = self.run_cell(&joined(&cell["source"]));
            (cell["outputs"], cell["execution_count"]) =
                (outputs(self.output.recorded(), count, &outcome).into(), count.into());
            let expected = has_tag(cell, "raises-exception");
            failure = match outcome {
                _ if self.output.check_interrupt().is_err() => {
                    Some(format!("interrupted in cell {count}"))
                }
                Err(error) if expected || keep_going => {
                    self.output.publish(Publication::Text(
                        Stream::Stderr,
                        format!("Error: {}\n", error.message),
                    ));
                    None
                }
                Err(error) => Some(format!("cell {count} failed: {}", error.message)),
                _ => None,
            };
        }
        failure.map_or(Ok(()), |failure| bail!(failure))
    }

    /// Replays an export. The session must be new, and in an empty folder.
    pub fn verify(
        &mut self,
        export: &Notebook,
        tolerance: &Tolerance,
        with_site: bool,
    ) -> Result<Verdict> {
        let mut replay = Replay::of(export, with_site)?;
        self.host.confined_to = Some(self.host.directory.clone());
        for (number, cell) in replay.cells() {
            let outcome = self.run_cell(&joined(&cell["source"]));
            self.output.check_interrupt()?;
            replay.record(
                number,
                cell,
                outputs(self.output.recorded(), number, &outcome),
                &self.host,
            );
        }
        let hosts = self.hosts()?;
        Ok(replay.verdict(tolerance, &self.host, hosts))
    }
}
