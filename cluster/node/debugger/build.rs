//! Builds the library that is preloaded into gdb, which the crate embeds.

use std::env::var;
use std::process::Command;

const SOURCE: &str = "preload/registers.rs";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args([SOURCE, "--edition=2024", "--crate-type=cdylib", "-O", "-Cstrip=symbols"]);
    rustc.args(["--target", &var("TARGET")?, "--out-dir", &var("OUT_DIR")?]);
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if rustc.status()?.success() { Ok(()) } else { Err(format!("cannot build {SOURCE}").into()) }
}
