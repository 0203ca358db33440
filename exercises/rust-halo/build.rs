//! Compiles the kernels with hipcc, and links them in.

use std::env;
use std::process::Command;

fn main() {
    let object = env::var("OUT_DIR").unwrap() + "/kernels.o";
    let optimise = format!("-O{}", env::var("OPT_LEVEL").unwrap());
    let status = Command::new("hipcc")
        .args(["-c", "-g", "-fPIC", &optimise, "src/kernels.hip", "-o", &object])
        .status()
        .expect("cannot run hipcc");
    assert!(status.success(), "src/kernels.hip does not compile");

    println!("cargo::rerun-if-changed=src/kernels.hip");
    for argument in [&object, "-lamdhip64", "-lstdc++"] {
        println!("cargo::rustc-link-arg={argument}");
    }
}
