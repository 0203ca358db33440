//! A small layer over LLVM's C interface.
//!
//! Handles belong to LLVM's global context. Each call checks that those it is given still exist and
//! are of the class that it needs, since LLVM's own assertions are compiled out.

mod api;
mod builder;
mod global;
mod instruction;
mod living;
mod value;

use std::ffi::{CStr, CString};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};

pub use builder::{Builder, Compare};
pub use value::{Block, Kind, Linkage, Location, Op, Type, Value};

use api::{Argument, Handle, Text};

/// The sole use of LLVM's global context.
pub struct Session(#[expect(dead_code, reason = "held as a lock")] MutexGuard<'static, ()>);

impl Session {
    pub fn open(library: &Path) -> Result<Session> {
        static CONTEXT: Mutex<()> = Mutex::new(());
        let guard = CONTEXT.lock().unwrap_or_else(PoisonError::into_inner);
        api::load(library)?;
        living::reset(true);
        Ok(Session(guard))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        living::reset(false);
    }
}

impl Argument for &Module {
    type Raw = Handle;

    fn raw(self) -> Handle {
        self.handle
    }
}

pub struct Module {
    handle: Handle,
    machine: Handle,
    _session: Session,
}

fn c_string(text: &str) -> CString {
    CString::new(text).expect("names hold no NUL")
}

/// # Safety
/// `text` is null, or ends with a NUL, as all of LLVM's names and messages do.
unsafe fn owned(text: Text) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

impl Module {
    /// Reads textual IR as code for this machine. `cpu` names the instruction set to optimise for;
    /// without one, code is generated as at `-O0`.
    pub fn parse(session: Session, ir: &str, cpu: Option<&str>) -> Result<Module> {
        // SAFETY: each pointer is to a local that outlives the call, or has just come from LLVM.
        unsafe {
            let text = api::CreateMemoryBufferWithMemoryRangeCopy(ir.as_ptr(), ir.len(), c"");
            let (mut handle, mut target, mut error) = (null_mut(), null_mut(), null());
            let triple = api::GetDefaultTargetTriple();
            if api::ParseIRInContext(api::GetGlobalContext(), text, &mut handle, &mut error) != 0
                || api::GetTargetFromTriple(triple, &mut target, &mut error) != 0
            {
                bail!("{}", owned(error));
            }
            const POSITION_INDEPENDENT: i32 = 2;
            let (name, level) = cpu.map_or((c_string(""), 0), |cpu| (c_string(cpu), 2));
            let (name, features) = (name.as_ptr(), c"".as_ptr());
            let machine = api::CreateTargetMachine(
                target,
                triple,
                name,
                features,
                level,
                POSITION_INDEPENDENT,
                0,
            );
            let module = Module { handle, machine, _session: session };
            api::SetTarget(&module, triple);
            api::SetModuleDataLayout(&module, api::CreateTargetDataLayout(machine));
            Ok(module)
        }
    }

    /// Runs a pipeline in the syntax of `opt -passes`.
    pub fn run(&self, passes: &str) -> Result<()> {
        // SAFETY: the machine is the module's own, and the values that passes delete are forgotten.
        unsafe {
            self.verify()?;
            let options = api::CreatePassBuilderOptions();
            api::PassBuilderOptionsSetSLPVectorization(options, 1);
            let error = api::RunPasses(self, &c_string(passes), self.machine, options);
            living::reset(true);
            if !error.is_null() {
                bail!("{}", owned(api::GetErrorMessage(error)));
            }
            // Whatever is met here has survived.
            for function in self.functions() {
                function.parameters();
                function.instructions().into_iter().for_each(|it| drop(it.operands()));
            }
            self.globals();
            Ok(())
        }
    }

    /// LLVM's passes may crash or miscompile on IR that breaks its rules.
    fn verify(&self) -> Result<()> {
        // SAFETY: it leaves a message in `error` if it fails.
        unsafe {
            const RETURN_STATUS: i32 = 2;
            let mut error = null();
            if api::VerifyModule(self, RETURN_STATUS, &mut error) != 0 {
                bail!("{}", owned(error));
            }
            Ok(())
        }
    }

    /// An object file, or its assembly.
    pub fn code(&self, as_text: bool) -> Result<Vec<u8>> {
        // SAFETY: the machine is the module's own, and the buffer is never freed.
        unsafe {
            self.verify()?;
            let (mut error, mut buffer) = (null(), null_mut());
            let (machine, module) = (self.machine, self);
            if api::TargetMachineEmitToMemoryBuffer(
                machine,
                module,
                (!as_text).into(),
                &mut error,
                &mut buffer,
            ) != 0
            {
                bail!("{}", owned(error));
            }
            let (start, length) = (api::GetBufferStart(buffer), api::GetBufferSize(buffer));
            Ok(std::slice::from_raw_parts(start, length).to_vec())
        }
    }

    pub fn strip_debug_information(&self) {
        api::StripModuleDebugInfo(self);
    }

    pub fn functions(&self) -> Vec<Value> {
        Value::chain(api::GetFirstFunction(self), api::GetNextFunction)
    }

    pub fn definitions(&self) -> Vec<Value> {
        self.functions().into_iter().filter(|function| !function.is_declaration()).collect()
    }

    pub fn globals(&self) -> Vec<Value> {
        Value::chain(api::GetFirstGlobal(self), api::GetNextGlobal)
    }

    pub fn global(&self, name: &str) -> Option<Value> {
        api::GetNamedGlobal(self, &c_string(name)).some()
    }

    pub fn function(&self, name: &str) -> Option<Value> {
        api::GetNamedFunction(self, &c_string(name)).some()
    }

    /// Adds a function with no body, under another name if that one is taken.
    pub fn add_function(&self, name: &str, result: Type, parameters: &[Type]) -> Value {
        // SAFETY: the length is the slice's.
        let of =
            unsafe { api::FunctionType(result, parameters.as_ptr(), parameters.len() as u32, 0) };
        api::AddFunction(self, &c_string(name), of)
    }

    /// Replaces a declaration by a plain one, which a shared library may define.
    pub fn redeclare(&self, old: Value) -> Value {
        let (name, new) = (old.name(), api::AddFunction(self, c"", old.value_type()));
        old.replace_with(new);
        old.erase();
        new.set_name(&name);
        new
    }

    pub fn add_global(&self, name: &str, linkage: Linkage, value: Value) -> Value {
        let global = api::AddGlobal(self, value.type_of(), &c_string(name));
        global.set_initializer(value);
        global.set_linkage(linkage);
        global
    }

    /// The address of a symbol that the linker may define.
    pub fn weak_symbol(&self, name: &str) -> Value {
        let global = api::AddGlobal(self, Type::int(8), &c_string(name));
        global.set_linkage(Linkage::MaybeAbsent);
        global
    }

    /// The two nodes of `!name = !{a, b}`, which must be there.
    pub fn metadata_pair(&self, name: &str) -> [Value; 2] {
        let mut nodes = [Value::NULL; 2];
        assert_eq!(api::GetNamedMetadataNumOperands(self, &c_string(name)), 2);
        // SAFETY: there is room for as many.
        unsafe { api::GetNamedMetadataOperands(self, &c_string(name), nodes.as_mut_ptr()) };
        nodes.map(living::noted)
    }

    /// The distance between two values of the type in an array.
    pub fn size_of(&self, of: Type) -> u64 {
        // SAFETY: the layout lives as long as the module.
        unsafe { api::ABISizeOfType(api::GetModuleDataLayout(self), of) }
    }

    /// The bytes that a load or store of the type touches.
    pub fn stored_size_of(&self, of: Type) -> u64 {
        // SAFETY: the layout lives as long as the module.
        unsafe { api::StoreSizeOfType(api::GetModuleDataLayout(self), of) }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the session ends next, and with it all values.
        unsafe { api::DisposeModule(self.handle) };
    }
}
