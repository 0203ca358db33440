//! Reads what cargo says: rustc's messages as JSON, and its own as text.

use std::path::{Path, PathBuf};

use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel, DiagnosticSpan};
use cargo_metadata::{CompilerMessage, Message};
use haloscope_base::{Finding, Location};

use crate::diagnostics;

/// What a failed build script or download says, and what to do about it.
const REMEDIES: [(&str, &str); 4] = [
    (
        "Unable to find libclang",
        "The mpi crate needs libclang. Install it (`sudo apt install libclang1-19`), or set LIBCLANG_PATH.",
    ),
    (
        "failed to find an MPI library",
        "The mpi crate needs mpicc. Install MPI (`sudo apt install libopenmpi-dev`), or load its module.",
    ),
    ("hip/hip_runtime_api.h", "hip-sys finds no HIP. Load ROCm's module, or set HIP_PATH."),
    (
        "failed to download",
        "Without a network, run `cargo fetch` for these crates on a machine that has one and shares this home folder.",
    ),
];

#[derive(Default)]
pub struct Messages {
    pub programs: Vec<PathBuf>,
    pub findings: Vec<Finding>,
    /// As cargo would have printed it in a terminal.
    pub log: String,
}

pub fn read(stdout: &str, stderr: &str, folder: &Path) -> Messages {
    let mut messages = Messages::default();
    for message in Message::parse_stream(stdout.as_bytes()).flatten() {
        match message {
            Message::CompilerArtifact(made) => {
                messages.programs.extend(made.executable.map(PathBuf::from))
            }
            Message::CompilerMessage(CompilerMessage { message, .. }) => {
                messages.log += message.rendered.as_deref().unwrap_or_default();
                messages.findings.extend(finding(&message, folder));
            }
            _ => {}
        }
    }
    messages.log += stderr;
    // Cargo indents what a build script's compilers printed.
    let lines: Vec<_> = stderr.lines().map(str::trim_start).collect();
    messages.findings.extend(diagnostics::parse(&lines.join("\n"), folder));
    if !messages.findings.iter().any(Finding::is_error) {
        messages.findings.extend(own_error(&lines, folder));
    }
    messages
}

fn finding(message: &Diagnostic, folder: &Path) -> Option<Finding> {
    let make = match message.level {
        DiagnosticLevel::Error => Finding::error,
        DiagnosticLevel::Warning => Finding::warning,
        _ => return None,
    };
    let (primary, others): (Vec<_>, Vec<_>) =
        message.spans.iter().partition(|span| span.is_primary);
    let mut said = vec![message.message.as_str()];
    said.extend(primary.first().and_then(|span| span.label.as_deref()));
    let notes = message.children.iter().flat_map(|child| child.message.lines());
    said.extend(notes.filter_map(|note| note.find("undefined ").map(|start| &note[start..])));

    let help =
        message.children.iter().filter(|child| child.level == DiagnosticLevel::Help).map(|child| {
            match child
                .spans
                .first()
                .and_then(|span| span.suggested_replacement.as_deref())
                .map(str::trim)
            {
                None | Some("") => format!("Help: {}.", child.message),
                Some(code) => format!("Help: {}: `{code}`.", child.message),
            }
        });
    let mut finding = make(haloscope_base::DIAGNOSTIC, said.join(": "))
        .because(help.collect::<Vec<_>>().join(" "));
    if let Some((place, column)) = primary.first().and_then(|span| locate(span, folder)) {
        finding = finding.at(place).with("column", column);
    }
    for span in others {
        finding = finding.see(
            span.label.clone().unwrap_or_default(),
            locate(span, folder).map(|(place, _)| place),
        );
    }
    Some(finding)
}

/// A fault inside a macro is placed where the macro is used.
fn locate(span: &DiagnosticSpan, folder: &Path) -> Option<(Location, usize)> {
    match &span.expansion {
        Some(expansion) => locate(&expansion.span, folder),
        None => Some((place(&span.file_name, span.line_start as u32, folder)?, span.column_start)),
    }
}

/// Names are relative to the workspace's root, which may be above `folder`.
fn place(name: &str, line: u32, folder: &Path) -> Option<Location> {
    let file = folder.ancestors().map(|root| root.join(name)).find(|file| file.exists())?;
    Some(Location { file: file.display().to_string(), line })
}

/// A fault in a manifest, a download or a build script.
fn own_error(lines: &[&str], folder: &Path) -> Option<Finding> {
    let lines = &lines[lines.iter().position(|line| line.starts_with("error: "))?..];
    let mut said = vec![&lines[0]["error: ".len()..]];
    let after = |is_lead: fn(&str) -> bool| lines.windows(2).rfind(|pair| is_lead(pair[0]));
    let cause = after(|line| line.contains(" panicked at ")).or(after(|line| line == "Caused by:"));
    said.extend(cause.map(|pair| pair[1]));
    let location = lines.iter().find_map(|line| {
        let mut parts = line.strip_prefix("--> ")?.split(':');
        place(parts.next()?, parts.next()?.parse().ok()?, folder)
    });
    let remedy = REMEDIES.iter().find(|(sign, _)| lines.iter().any(|line| line.contains(sign)));
    let remedy = remedy.map_or("", |(_, remedy)| remedy);
    Some(Finding::error(haloscope_base::DIAGNOSTIC, said.join(": ")).at(location).because(remedy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_script_that_lacks_libclang_gets_the_remedy() {
        let stderr = "error: failed to run custom build command for `mpi-sys v0.2.4`\n\nCaused by:\n  \
                      process didn't exit successfully\n  --- stderr\n  thread 'main' panicked at lib.rs:6:2:\n  \
                      Unable to find libclang: \"none\"\n";
        let [finding] = &read("", stderr, Path::new("/w")).findings[..] else { panic!() };
        assert!(finding.symptom.ends_with("v0.2.4`: Unable to find libclang: \"none\""));
        assert!(finding.diagnosis.contains("apt install libclang"));
    }

    #[test]
    fn fuzz_cargos_messages() {
        let samples = [
            r#"{"reason":"compiler-message","message":{"level":"error","message":"m","code":{"code":"E1"},"children":[{"level":"help","message":"h","spans":[]}],"spans":[{"is_primary":true,"file_name":"a.rs","line_start":2,"column_start":3,"label":"l"}]}}"#,
            "error: bad key\n --> Cargo.toml:3:1\n\nCaused by:\n  thread 'main' panicked at a.rs:6:2:\n  why\n",
        ];
        haloscope_fuzz::text(&samples, |text| read(text, text, Path::new("/w")));
    }
}
