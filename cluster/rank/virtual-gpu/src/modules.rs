//! The program's device code, and the host's handles for its kernels and variables.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::AtomicU64;

use cpp_demangle::{DemangleOptions, Symbol};
use haloscope_gpu_abi::code::{self, Module, Variable};

/// clang names a `__managed__` variable's storage with this, and a pointer to it without.
pub const MANAGED_SUFFIX: &str = ".managed";

thread_local! {
    /// What a library calls the kernels that it is launching.
    pub static LABEL: Cell<Option<&'static str>> = const { Cell::new(None) };
}

pub struct Kernel {
    pub code: &'static code::Kernel,
    pub module: &'static Module,
    pub name: String,
    /// The same, for a debugger.
    pub c_name: CString,
    /// How long a million threads took last time, in nanoseconds.
    pub cost: AtomicU64,
}

#[derive(Default)]
pub struct Modules {
    all: Vec<&'static Module>,
    /// Whether any is for HIP, for CUDA, a release build and a checked build.
    hip: bool,
    cuda: bool,
    pub any_release: bool,
    any_checked: bool,
    kernels: HashMap<usize, &'static Kernel>,
    labels: HashMap<String, &'static str>,
    /// From the host's stand-in for a variable to the device's own.
    pub symbols: HashMap<usize, &'static Variable>,
}

/// A string in a module's tables.
pub fn text(pointer: *const c_char) -> &'static str {
    // SAFETY: the compiler wrote the tables, whose strings end with a NUL and stay loaded.
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap_or_default()
}

pub fn variables(module: &'static Module) -> &'static [Variable] {
    // SAFETY: the compiler wrote the table and its length.
    unsafe { std::slice::from_raw_parts(module.variables, module.variable_count) }
}

pub fn variable(module: &'static Module, name: &str) -> Option<&'static Variable> {
    variables(module).iter().find(|variable| text(variable.name) == name)
}

/// The name as the source has it, without parameters.
pub fn readable(mangled: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    let symbol = mangled.starts_with("_Z").then(|| Symbol::new(mangled).ok()).flatten();
    let name = symbol.and_then(|symbol| symbol.demangle(&options).ok());
    haloscope_base::brief(name.as_deref().unwrap_or(mangled))
}

impl Kernel {
    /// For the launch that is being made.
    pub fn called(&'static self) -> &'static str {
        LABEL.get().unwrap_or(&self.name)
    }
}

impl Modules {
    pub fn add(&mut self, module: &'static Module) {
        *(if module.cuda == 1 { &mut self.cuda } else { &mut self.hip }) = true;
        *(if module.checked == 1 { &mut self.any_checked } else { &mut self.any_release }) = true;
        self.all.push(module);
        IS_CUDA.store(self.only_cuda(), std::sync::atomic::Ordering::Relaxed);
    }

    pub fn with_id(&self, id: &[u8]) -> Option<&'static Module> {
        self.all.iter().rev().copied().find(|module| id.starts_with(text(module.id).as_bytes()))
    }

    /// A kernel that the user gave no label has the name of its functor's type.
    pub fn label(&mut self, label: String) -> &'static str {
        self.labels.entry(label).or_insert_with_key(|label| haloscope_base::brief(label).leak())
    }

    pub fn only_cuda(&self) -> bool {
        self.cuda && !self.hip
    }

    pub fn only_release(&self) -> bool {
        self.any_release && !self.any_checked
    }

    pub fn add_kernel(&mut self, module: &'static Module, handle: usize, mangled: &str) {
        // SAFETY: the compiler wrote the table and its length.
        let table = unsafe { std::slice::from_raw_parts(module.kernels, module.kernel_count) };
        if let Some(code) = table.iter().find(|kernel| text(kernel.name) == mangled) {
            let name = readable(mangled);
            let c_name = CString::new(name.clone()).expect("it came from a C string");
            let kernel = Kernel { code, module, name, c_name, cost: AtomicU64::new(u64::MAX) };
            self.kernels.insert(handle, Box::leak(Box::new(kernel)));
        }
    }

    pub fn kernel(&self, handle: usize) -> Option<&'static Kernel> {
        self.kernels.get(&handle).copied()
    }
}

/// Whether the program has CUDA sources and no HIP.
pub static IS_CUDA: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
