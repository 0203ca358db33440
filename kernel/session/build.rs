//! The labs are embedded, so a new file among them must cause a rebuild.

fn main() {
    println!("cargo::rerun-if-changed=../../exercises");
    println!("cargo::rerun-if-changed=../../notebooks");
}
