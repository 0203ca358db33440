//! Notebook files: reading and writing them.

mod page;

use std::path::Path;

use anyhow::{Context, Result, bail};
use haloscope_base::Stream;
use haloscope_host::files;
use haloscope_host::process::Interrupted;
use haloscope_report::Publication;
use serde_json::{Value, json};

pub const KERNEL_NAME: &str = "haloscope";
pub const DISPLAY_NAME: &str = "Haloscope";

pub fn language_info() -> Value {
    json!({
        "name": "rust", "version": "", "mimetype": "text/rust", "file_extension": ".rs",
        // Most cells are magics, which a shell's highlighting suits better than Rust's.
        "codemirror_mode": "shell", "pygments_lexer": "text",
    })
}

/// Kept as JSON, so that what other tools stored in it is written back whole.
pub struct Notebook(pub Value);

/// Why a cell's status is `error`.
#[derive(Clone, Debug)]
pub struct CellError {
    pub name: &'static str,
    pub message: String,
}

impl From<anyhow::Error> for CellError {
    fn from(error: anyhow::Error) -> CellError {
        match error.is::<Interrupted>() {
            true => CellError { name: "Interrupted", message: "the cell was interrupted".into() },
            false => CellError { name: "Error", message: format!("{error:#}") },
        }
    }
}

/// A cell's publications as a notebook stores them.
pub fn outputs(
    publications: Vec<Publication>,
    count: usize,
    outcome: &Result<(), CellError>,
) -> Vec<Value> {
    let outputs =
        publications.into_iter().filter_map(|publication| output_fields(publication, count));
    let error = outcome.as_ref().err().map(|error| ("error", error_fields(error)));
    let typed = |(kind, mut fields): (&str, Value)| {
        fields["output_type"] = kind.into();
        fields
    };
    outputs.chain(error).map(typed).collect()
}

pub fn has_tag(cell: &Value, tag: &str) -> bool {
    cell["metadata"]["tags"].as_array().is_some_and(|tags| tags.iter().any(|found| found == tag))
}

/// An output's type and fields, which notebooks and messages share. Progress is not an output.
pub fn output_fields(publication: Publication, count: usize) -> Option<(&'static str, Value)> {
    Some(match publication {
        Publication::Text(stream, text) => (
            "stream",
            json!({"name": if stream == Stream::Stdout { "stdout" } else { "stderr" }, "text": text}),
        ),
        Publication::Display(data) => ("display_data", json!({"data": data, "metadata": {}})),
        Publication::Result(data) => {
            ("execute_result", json!({"data": data, "metadata": {}, "execution_count": count}))
        }
        Publication::Progress(_) => return None,
    })
}

pub fn error_fields(error: &CellError) -> Value {
    let traceback: Vec<_> =
        format!("{}: {}", error.name, error.message).lines().map(str::to_owned).collect();
    json!({"ename": error.name, "evalue": error.message, "traceback": traceback})
}

/// Notebooks store text as one string or as a list of lines.
pub fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        text => text.as_str().unwrap_or_default().to_owned(),
    }
}

impl Notebook {
    pub fn read(path: &Path) -> Result<Notebook> {
        let json: Value = files::exact_text(&haloscope_host::text::read(path, path)?)
            .and_then(|text| Ok(serde_json::from_str(&text)?))
            .with_context(|| format!("{} is not a notebook", path.display()))?;
        let whole =
            json["cells"].as_array().is_some_and(|cells| cells.iter().all(Value::is_object));
        if json["nbformat"] != 4 || !whole {
            bail!(
                "{} is not a notebook of format 4. Open it in JupyterLab and save it.",
                path.display()
            );
        }
        Ok(Notebook(json))
    }

    /// Writes a notebook or a page, by the file's ending.
    pub fn write(&self, path: &Path) -> Result<()> {
        files::write(path, self.render(path)?)
    }

    pub fn render(&self, path: &Path) -> Result<String> {
        let title = path.file_stem().unwrap_or_default().to_string_lossy();
        Ok(match is_page(path)? {
            true => page::render(self, &title),
            false => serde_json::to_string_pretty(&self.0)? + "\n",
        })
    }

    pub fn cells(&self) -> impl Iterator<Item = &Value> {
        self.0["cells"].as_array().into_iter().flatten()
    }
}

/// Whether one notebook or page has all the cells of another, in their order. The title does not count.
pub fn holds_all(text: &str, other: &str) -> bool {
    let sources = |text: &str| match serde_json::from_str(text) {
        Ok(json) => Notebook(json).cells().skip(1).map(|cell| joined(&cell["source"])).collect(),
        Err(_) => page::inputs(text),
    };
    let mut own = sources(text).into_iter();
    sources(other).iter().all(|source| own.any(|it| it == *source))
}

pub fn is_page(path: &Path) -> Result<bool> {
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "html" | "htm" => Ok(true),
        "ipynb" => Ok(false),
        _ => bail!("{} must end in .ipynb or .html", path.display()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_notebooks_as_pages() {
        let samples = [
            r##"{"cells": [{"cell_type": "markdown", "source": ["# a\n", "[b](c) <i>"]}, {"cell_type": "code", "source": "%pwd", "outputs": [{"output_type": "stream", "text": "d"}, {"output_type": "error", "traceback": ["e"]}, {"output_type": "display_data", "data": {"text/html": "<b>"}}]}]}"##,
        ];
        haloscope_fuzz::text(&samples, |text| {
            serde_json::from_str(text).map(|json| page::render(&Notebook(json), "a"))
        });
    }
}
