//! The scaffold of a lab is embedded, so a new file in it must cause a rebuild.

fn main() {
    println!("cargo::rerun-if-changed=scaffold");
}
