//! Builds the library that is preloaded into gdb, which the crate embeds.

use std::env::var;
use std::process::Command;

const SOURCE: &str = "preload/registers.rs";
const PORTABLE: &str = "HALOSCOPE_PYTHON";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args([SOURCE, "--edition=2024", "--crate-type=cdylib", "-O", "-Cstrip=symbols"]);
    rustc.args(["--target", &var("TARGET")?, "--out-dir", &var("OUT_DIR")?]);
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    // A portable build must hold nothing that needs a newer glibc, or gdb would not start.
    println!("cargo::rerun-if-env-changed={PORTABLE}");
    rustc.args(var(PORTABLE).map(|_| "-Clinker=../../../setup/portable-cc"));
    if rustc.status()?.success() { Ok(()) } else { Err(format!("cannot build {SOURCE}").into()) }
}
