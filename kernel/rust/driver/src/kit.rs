//! The crates and functions that a Rust cell has at hand.
//!
//! They are loaded by the first cell that names one, so other cells never wait for them.

use std::sync::LazyLock;

use anyhow::Result;
use haloscope_host::files;
use haloscope_report::{Block, Report};
use haloscope_rust_protocol::{Exhibit, KIT};
use regex_lite::Regex;

use crate::worker::Worker;

/// evcxr lists it among its items for as long as the kit is loaded.
const MARKER: &str = "haloscope_prelude";

pub fn is_used_by(code: &str) -> bool {
    static NAMES: LazyLock<Regex> = LazyLock::new(|| {
        let names = r"(ndarray|plotters|serde_json|haloscope|last_report|Array[0-6D]?)\b";
        Regex::new(&format!(r"\b({names}|(view|figure|arr[0-3]) *\(|array *!)"))
            .expect("the pattern is valid")
    });
    NAMES.is_match(code)
}

/// The code that loads it, unless that has been done.
pub fn loader(worker: &Worker) -> Result<Option<String>> {
    if worker.reply.items.contains(MARKER) {
        return Ok(None);
    }
    let folder = worker.workplace.slot.join("kit");
    for (name, text) in KIT {
        // Cargo goes by the time of a file.
        if files::read_text(&folder.join(name)).ok().as_deref() != Some(text) {
            files::write(&folder.join(name), text)?;
        }
    }
    // The kit's manifest settles the features, and the versions within these ranges.
    let code = format!(
        ":dep haloscope = {{ path = {:?} }}\n\
         :dep ndarray = \"0.17\"\n\
         :dep plotters = {{ version = \"0.3\", default-features = false }}\n\
         :dep serde_json = \"1\"\n\
         use haloscope::prelude as {MARKER};\n\
         use {MARKER}::*;\n\
         use ndarray::prelude::*;",
        folder.to_string_lossy()
    );
    Ok(Some(code))
}

pub fn leave_report(worker: &Worker, report: &serde_json::Value) -> Result<()> {
    if !worker.reply.items.contains(MARKER) {
        return Ok(());
    }
    let file = worker.workplace.exchange().join("report.json");
    files::write_scratch(&file, report.to_string())
}

pub fn report(exhibit: &Exhibit) -> Result<Report> {
    let (Exhibit::Array { file, .. } | Exhibit::Figure { file, .. }) = exhibit;
    let bytes = std::fs::read(file)?;
    std::fs::remove_file(file)?;
    match exhibit {
        Exhibit::Array { shape, title, log, .. } => {
            let values: Vec<_> =
                bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect();
            haloscope_arrays::picture(title, shape, &values, *log)
        }
        &Exhibit::Figure { width, .. } => {
            let description = "A figure drawn with plotters".into();
            Ok(Report::default().block(Block::Image {
                mime: "image/png",
                bytes,
                width,
                description,
            }))
        }
    }
}
