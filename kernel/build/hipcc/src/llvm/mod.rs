//! A small layer over LLVM's C interface.
//!
//! Handles belong to LLVM's global context. They are valid while their [`Module`] lives and until
//! a pass or an `erase` removes what they name.

mod api;
mod builder;
mod global;
mod instruction;
mod value;

use std::ffi::{CStr, CString};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};

pub use builder::{Builder, Compare};
pub use value::{Block, Kind, Linkage, Location, Op, Type, Value};

use api::{Handle, Text};

/// The sole use of LLVM's global context.
pub struct Session(#[expect(dead_code, reason = "held as a lock")] MutexGuard<'static, ()>);

impl Session {
    pub fn open(library: &Path) -> Result<Session> {
        static CONTEXT: Mutex<()> = Mutex::new(());
        let guard = CONTEXT.lock().unwrap_or_else(PoisonError::into_inner);
        api::load(library)?;
        Ok(Session(guard))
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

fn owned(text: Text) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: LLVM's names and messages end with a NUL.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

impl Module {
    /// Reads textual IR as code for this machine. `cpu` names the instruction set to optimise for;
    /// without one, code is generated as at `-O0`.
    pub fn parse(session: Session, ir: &str, cpu: Option<&str>) -> Result<Module> {
        let text = api::CreateMemoryBufferWithMemoryRangeCopy(ir.as_ptr(), ir.len(), c"".as_ptr());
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
        api::SetTarget(handle, triple);
        api::SetModuleDataLayout(handle, api::CreateTargetDataLayout(machine));
        Ok(Module { handle, machine, _session: session })
    }

    /// Runs a pipeline in the syntax of `opt -passes`.
    pub fn run(&self, passes: &str) -> Result<()> {
        self.verify()?;
        let options = api::CreatePassBuilderOptions();
        api::PassBuilderOptionsSetSLPVectorization(options, 1);
        let error = api::RunPasses(self.handle, c_string(passes).as_ptr(), self.machine, options);
        if !error.is_null() {
            bail!("{}", owned(api::GetErrorMessage(error)));
        }
        Ok(())
    }

    /// LLVM's passes may crash or miscompile on IR that breaks its rules.
    fn verify(&self) -> Result<()> {
        const RETURN_STATUS: i32 = 2;
        let mut error = null();
        if api::VerifyModule(self.handle, RETURN_STATUS, &mut error) != 0 {
            bail!("{}", owned(error));
        }
        Ok(())
    }

    pub fn object_file(&self) -> Result<Vec<u8>> {
        const OBJECT: i32 = 1;
        self.verify()?;
        let (mut error, mut buffer) = (null(), null_mut());
        let (machine, module) = (self.machine, self.handle);
        if api::TargetMachineEmitToMemoryBuffer(machine, module, OBJECT, &mut error, &mut buffer)
            != 0
        {
            bail!("{}", owned(error));
        }
        let (start, length) = (api::GetBufferStart(buffer), api::GetBufferSize(buffer));
        // SAFETY: these are the bounds of a buffer that is never freed.
        Ok(unsafe { std::slice::from_raw_parts(start, length) }.to_vec())
    }

    pub fn strip_debug_information(&self) {
        api::StripModuleDebugInfo(self.handle);
    }

    pub fn functions(&self) -> Vec<Value> {
        Value::chain(api::GetFirstFunction(self.handle), api::GetNextFunction)
    }

    pub fn definitions(&self) -> Vec<Value> {
        self.functions().into_iter().filter(|function| !function.is_declaration()).collect()
    }

    pub fn globals(&self) -> Vec<Value> {
        Value::chain(api::GetFirstGlobal(self.handle), api::GetNextGlobal)
    }

    pub fn global(&self, name: &str) -> Option<Value> {
        api::GetNamedGlobal(self.handle, c_string(name).as_ptr()).some()
    }

    pub fn function(&self, name: &str) -> Option<Value> {
        api::GetNamedFunction(self.handle, c_string(name).as_ptr()).some()
    }

    /// Adds a function with no body, under another name if that one is taken.
    pub fn add_function(&self, name: &str, result: Type, parameters: &[Type]) -> Value {
        let of = api::FunctionType(result, parameters.as_ptr(), parameters.len() as u32, 0);
        api::AddFunction(self.handle, c_string(name).as_ptr(), of)
    }

    /// Replaces a declaration by a plain one, which a shared library may define.
    pub fn redeclare(&self, old: Value) -> Value {
        let (name, new) =
            (old.name(), api::AddFunction(self.handle, c"".as_ptr(), old.value_type()));
        old.replace_with(new);
        old.erase();
        new.set_name(&name);
        new
    }

    pub fn add_global(&self, name: &str, linkage: Linkage, value: Value) -> Value {
        let global = api::AddGlobal(self.handle, value.type_of(), c_string(name).as_ptr());
        global.set_initializer(value);
        global.set_linkage(linkage);
        global
    }

    /// The address of a symbol that the linker may define.
    pub fn weak_symbol(&self, name: &str) -> Value {
        let global = api::AddGlobal(self.handle, Type::int(8), c_string(name).as_ptr());
        global.set_linkage(Linkage::MaybeAbsent);
        global
    }

    /// The two nodes of `!name = !{a, b}`, which must be there.
    pub fn metadata_pair(&self, name: &str) -> [Value; 2] {
        let mut nodes = [Value::NULL; 2];
        api::GetNamedMetadataOperands(self.handle, c_string(name).as_ptr(), nodes.as_mut_ptr());
        nodes
    }

    /// The distance between two values of the type in an array.
    pub fn size_of(&self, of: Type) -> u64 {
        api::ABISizeOfType(api::GetModuleDataLayout(self.handle), of)
    }

    /// The bytes that a load or store of the type touches.
    pub fn stored_size_of(&self, of: Type) -> u64 {
        api::StoreSizeOfType(api::GetModuleDataLayout(self.handle), of)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        api::DisposeModule(self.handle);
    }
}
