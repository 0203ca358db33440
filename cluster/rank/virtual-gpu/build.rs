fn main() {
    // Programs link it under many names, and a debugger must know it by one.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libamdhip64.so");
}
