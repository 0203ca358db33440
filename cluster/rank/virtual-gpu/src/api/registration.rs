//! What constructors call as the program loads: first the device code's, then clang's for the host.

use std::ffi::c_char;

use haloscope_gpu_abi::code::{Module, VERSION};

use super::with;
use crate::modules::{MANAGED_SUFFIX, text, variable};

/// How clang wraps a code object. Ours is the id of a module.
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    binary: *const [u8; 32],
}

/// `None` for code that our compiler did not build, whose launches then fail.
type Handle = Option<&'static Module>;

#[unsafe(no_mangle)]
extern "C" fn __haloscope_register(module: &'static Module) {
    if module.version != VERSION {
        return eprintln!(
            "haloscope: this program is for another version of the virtual GPU; build it again"
        );
    }
    with(|runtime| {
        runtime.modules.add(module);
        runtime.memory.add_variables(module);
    });
}

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterFatBinary(wrapper: &Wrapper) -> Handle {
    // SAFETY: an id has this length, and a real code object is longer.
    let id = unsafe { &*wrapper.binary };
    with(|runtime| runtime.modules.with_id(id))
}

#[unsafe(no_mangle)]
extern "C" fn __hipUnregisterFatBinary(_module: Handle) {}

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterFunction(module: Handle, handle: usize, name: *const c_char) {
    if let Some(module) = module {
        with(|runtime| runtime.modules.add_kernel(module, handle, text(name)));
    }
}

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterVar(module: Handle, handle: usize, name: *const c_char) {
    if let Some(variable) = module.and_then(|module| variable(module, text(name))) {
        with(|runtime| runtime.modules.symbols.insert(handle, variable));
    }
}

/// Both sides reach a `__managed__` variable through a pointer. Both get the device's storage.
#[unsafe(no_mangle)]
extern "C" fn __hipRegisterManagedVar(
    module: Handle,
    host_pointer: &mut *mut u8,
    _initial: usize,
    name: *const c_char,
) {
    let name = text(name).trim_end_matches(MANAGED_SUFFIX);
    let find = |suffix| variable(module?, &format!("{name}{suffix}"));
    if let (Some(device_pointer), Some(storage)) = (find(""), find(MANAGED_SUFFIX)) {
        *host_pointer = storage.address;
        // SAFETY: that variable is a pointer, and no kernel is running yet.
        unsafe { device_pointer.address.cast::<*mut u8>().write(storage.address) };
        with(|runtime| {
            runtime.modules.symbols.insert(storage.address as usize, storage);
            runtime.memory.variables.share(storage.address as usize);
            runtime.memory.variables.share(device_pointer.address as usize);
        });
    }
}
