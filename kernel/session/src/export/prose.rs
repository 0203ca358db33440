//! The text between the cells of the user's notebook, as it was last saved.

use haloscope_host::Host;

use crate::notebook::{Notebook, joined};

#[derive(Default)]
pub struct Prose {
    /// Each code cell, with the text that leads up to it.
    cells: Vec<(String, Vec<String>)>,
    /// How many of them the export has passed.
    passed: usize,
}

impl Prose {
    /// Where there is no notebook to read, as in a console, there is none.
    pub fn of(host: &Host) -> Prose {
        let notebook = host.notebook().and_then(|path| Notebook::read(&path).ok());
        // An export's own heading and set-up are written afresh.
        let notebook = notebook.filter(|it| it.0["metadata"]["haloscope"].is_null());
        let (mut prose, mut texts) = (Prose::default(), Vec::new());
        for cell in notebook.iter().flat_map(Notebook::cells) {
            let source = joined(&cell["source"]);
            match cell["cell_type"].as_str() {
                Some("markdown") => texts.push(source),
                Some("code") => prose.cells.push((source, std::mem::take(&mut texts))),
                _ => {}
            }
        }
        prose
    }

    /// What belongs before the cell that ran next. One that runs again has had its text.
    pub fn before(&mut self, code: &str) -> Vec<String> {
        let is_it = |cell: &(String, _)| !code.is_empty() && cell.0.trim() == code.trim();
        let (behind, ahead) = self.cells.split_at(self.passed);
        let place = ahead.iter().position(is_it).filter(|&at| at == 0 || !behind.iter().any(is_it));
        let reached = &ahead[..place.map_or(0, |at| at + 1)];
        self.passed += reached.len();
        reached.iter().flat_map(|(_, texts)| texts.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_that_runs_again_brings_no_later_text_forward() {
        let cell = |code: &str, text: &str| (code.to_owned(), vec![text.to_owned()]);
        let cells = ["%run", "%check", "%stacks", "%run"].into_iter().zip(["a", "b", "c", "d"]);
        let mut prose = Prose { cells: cells.map(|it| cell(it.0, it.1)).collect(), passed: 0 };
        let ran = ["%run", "%run", "%hint", "%stacks", "%run"];
        assert_eq!(ran.map(|code| prose.before(code).concat()), ["a", "", "", "bc", "d"]);
    }
}
