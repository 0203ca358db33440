//! The functions of LLVM's C interface that we use, loaded from the library that clang runs on.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use libloading::Library;

use super::{Block, Builder, Module, Type, Value, living};

pub type Handle = *mut c_void;
pub type Text = *const c_char;
type Bool = c_int;

static API: OnceLock<Api> = OnceLock::new();

/// What a wrapper takes, and what LLVM gets for it once it has been checked.
pub trait Argument {
    type Raw;

    fn raw(self) -> Self::Raw;
}

macro_rules! as_they_are {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            type Raw = Self;

            fn raw(self) -> Self {
                self
            }
        }
    )*};
}

as_they_are!(i32, u32, u64, usize, Type);

impl<T> Argument for *const T {
    type Raw = Self;

    fn raw(self) -> Self {
        self
    }
}

impl<T> Argument for *mut T {
    type Raw = Self;

    fn raw(self) -> Self {
        self
    }
}

impl Argument for &CStr {
    type Raw = Text;

    fn raw(self) -> Text {
        self.as_ptr()
    }
}

/// The first list is safe: its values must be alive, and of the class that follows `as`. The second
/// gets the same checks, and has pointers, indices or deletions that the caller must answer for.
macro_rules! functions {
    (safe { $($safe:tt)* } unsafe { $($raw:tt)* }) => {
        functions!(@bind $($safe)* $($raw)*);
        functions!(@wrap [] $($safe)*);
        functions!(@wrap [unsafe] $($raw)*);
    };
    (@bind $($name:ident($($argument:ident: $type:ty $(as $class:ident)?),*) $(-> $result:ty)?;)*) => {
        struct Api {
            $($name: unsafe extern "C" fn($(<$type as Argument>::Raw),*) $(-> $result)?,)*
        }

        impl Api {
            fn bind(library: &'static Library) -> Result<Api> {
                // SAFETY: the signatures below are those of LLVM 19's C interface.
                Ok(unsafe { Api { $($name: symbol(library, stringify!($name))?,)* } })
            }
        }
    };
    (@wrap $safety:tt $($name:ident $arguments:tt $(-> $result:ty)?;)*) => {
        $(functions!(@one $safety $name $arguments $(-> $result)?);)*
    };
    (@one [$($safety:tt)?] $name:ident($($argument:ident: $type:ty $(as $class:ident)?),*) $(-> $result:ty)?) => {
        pub $($safety)? fn $name($($argument: $type),*) $(-> $result)? {
            $($(assert!($class($argument).some().is_some(), "{} of the wrong value", stringify!($name));)?)*
            let function = API.get().filter(|_| living::is_open()).expect("a session is open").$name;
            // SAFETY: this thread has the session, and the arguments are checked or vouched for.
            living::noted(unsafe { function($($argument.raw()),*) })
        }
    };
}

/// # Safety
/// `T` must be the type of a pointer to that function.
unsafe fn symbol<T: Copy>(library: &'static Library, name: &str) -> Result<T> {
    // SAFETY: the caller vouches for the type, and the library is never unloaded.
    Ok(*unsafe { library.get::<T>(format!("LLVM{name}").as_bytes()) }?)
}

/// Loads the library, with the code generator for this machine.
pub fn load(path: &Path) -> Result<()> {
    if API.get().is_some() {
        return Ok(());
    }
    // SAFETY: LLVM's initialisers only register its options.
    let library = unsafe { Library::new(path) }
        .context("cannot load LLVM 19's shared library, which comes with clang-19")?;
    let library = Box::leak(Box::new(library));
    for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter"] {
        // SAFETY: each of these takes and returns nothing.
        unsafe { symbol::<extern "C" fn()>(library, &format!("InitializeX86{part}"))?() };
    }
    let api = Api::bind(library)?;
    API.get_or_init(|| api);
    Ok(())
}

functions! { safe {
    GetGlobalContext() -> Handle;
    StripModuleDebugInfo(module: &Module) -> Bool;
    GetDefaultTargetTriple() -> Text;
    GetModuleDataLayout(module: &Module) -> Handle;
    CreatePassBuilderOptions() -> Handle;
    GetFirstFunction(module: &Module) -> Value;
    GetNextFunction(function: Value as IsAFunction) -> Value;
    GetNamedFunction(module: &Module, name: &CStr) -> Value;
    AddFunction(module: &Module, name: &CStr, of: Type) -> Value;
    GetFirstGlobal(module: &Module) -> Value;
    GetNextGlobal(global: Value as IsAGlobalVariable) -> Value;
    GetNamedGlobal(module: &Module, name: &CStr) -> Value;
    AddGlobal(module: &Module, of: Type, name: &CStr) -> Value;
    GetNamedMetadataNumOperands(module: &Module, name: &CStr) -> c_uint;
    VoidType() -> Type;
    IntType(bits: c_uint) -> Type;
    ArrayType2(element: Type, count: u64) -> Type;
    GetTypeKind(of: Type) -> c_int;
    ConstInt(of: Type, value: u64, signed: Bool) -> Value;
    ConstNull(of: Type) -> Value;
    ConstIntGetSExtValue(constant: Value as IsAConstantInt) -> i64;
    TypeOf(value: Value) -> Type;
    GetValueKind(value: Value) -> c_int;
    GetFirstUse(value: Value) -> Handle;
    GetNumOperands(user: Value as IsAUser) -> c_int;
    IsDeclaration(global: Value as IsAGlobalValue) -> Bool;
    GlobalGetValueType(global: Value as IsAGlobalValue) -> Type;
    GetLinkage(global: Value as IsAGlobalValue) -> c_int;
    SetLinkage(global: Value as IsAGlobalValue, linkage: c_int);
    SetVisibility(global: Value as IsAGlobalValue, visibility: c_int);
    SetSection(global: Value as IsAGlobalObject, section: &CStr);
    GetInitializer(global: Value as IsAGlobalVariable) -> Value;
    SetInitializer(global: Value as IsAGlobalVariable, value: Value as IsAConstant);
    IsGlobalConstant(global: Value as IsAGlobalVariable) -> Bool;
    IsExternallyInitialized(global: Value as IsAGlobalVariable) -> Bool;
    SetThreadLocal(global: Value as IsAGlobalVariable, on: Bool);
    CountParams(function: Value as IsAFunction) -> c_uint;
    GetParamParent(parameter: Value as IsAArgument) -> Value;
    GetFunctionCallConv(function: Value as IsAFunction) -> c_uint;
    SetFunctionCallConv(function: Value as IsAFunction, convention: c_uint);
    GetEnumAttributeAtIndex(
        function: Value as IsAFunction, index: c_uint, kind: c_uint
    ) -> Handle;
    RemoveEnumAttributeAtIndex(function: Value as IsAFunction, index: c_uint, kind: c_uint);
    GetAttributeCountAtIndex(function: Value as IsAFunction, index: c_uint) -> c_uint;
    GetFirstBasicBlock(function: Value as IsAFunction) -> Block;
    GetNextBasicBlock(block: Block) -> Block;
    GetBasicBlockParent(block: Block) -> Value;
    GetBasicBlockTerminator(block: Block) -> Value;
    BasicBlockAsValue(block: Block) -> Value;
    AppendBasicBlock(function: Value as IsAFunction, name: &CStr) -> Block;
    InsertBasicBlock(before: Block, name: &CStr) -> Block;
    RemoveBasicBlockFromParent(block: Block);
    AppendExistingBasicBlock(function: Value as IsAFunction, block: Block);
    GetNumSuccessors(terminator: Value as IsATerminatorInst) -> c_uint;
    GetFirstInstruction(block: Block) -> Value;
    GetNextInstruction(instruction: Value as IsAInstruction) -> Value;
    GetInstructionParent(instruction: Value as IsAInstruction) -> Block;
    GetInstructionOpcode(instruction: Value as IsAInstruction) -> c_int;
    GetConstOpcode(expression: Value as IsAConstantExpr) -> c_int;
    InstructionClone(instruction: Value as IsAInstruction) -> Value;
    InstructionRemoveFromParent(instruction: Value as IsAInstruction);
    GetCalledValue(call: Value as IsACallInst) -> Value;
    GetAllocatedType(alloca: Value as IsAAllocaInst) -> Type;
    GetAtomicRMWBinOp(update: Value as IsAAtomicRMWInst) -> c_int;
    GetICmpPredicate(comparison: Value) -> c_int;
    SetMetadata(instruction: Value as IsAInstruction, kind: c_uint, node: Value);
    GetDebugLocLine(value: Value) -> c_uint;
    GetDebugLocColumn(value: Value) -> c_uint;
    InstructionGetDebugLoc(instruction: Value as IsAInstruction) -> Handle;
    CreateBuilder() -> Handle;
    GetInsertBlock(builder: &Builder) -> Block;
    InsertIntoBuilder(builder: &Builder, instruction: Value as IsAInstruction);
    BuildAlloca(builder: &Builder, of: Type, name: &CStr) -> Value;
    BuildLoad2(builder: &Builder, of: Type, address: Value, name: &CStr) -> Value;
    BuildStore(builder: &Builder, value: Value, address: Value) -> Value;
    BuildMemCpy(
        builder: &Builder, to: Value, to_align: c_uint, from: Value, from_align: c_uint, bytes: Value
    ) -> Value;
    BuildNSWAdd(builder: &Builder, left: Value, right: Value, name: &CStr) -> Value;
    BuildNot(builder: &Builder, value: Value, name: &CStr) -> Value;
    BuildICmp(
        builder: &Builder, predicate: c_int, left: Value, right: Value, name: &CStr
    ) -> Value;
    BuildSelect(builder: &Builder, condition: Value, yes: Value, no: Value, name: &CStr) -> Value;
    BuildCast(builder: &Builder, opcode: c_int, value: Value, to: Type, name: &CStr) -> Value;
    BuildIntCast2(builder: &Builder, value: Value, to: Type, signed: Bool, name: &CStr) -> Value;
    BuildBr(builder: &Builder, to: Block) -> Value;
    BuildCondBr(builder: &Builder, condition: Value, yes: Block, no: Block) -> Value;
    BuildSwitch(builder: &Builder, value: Value, otherwise: Block, cases: c_uint) -> Value;
    AddCase(switch: Value as IsASwitchInst, value: Value, to: Block);
    BuildRet(builder: &Builder, value: Value) -> Value;
    BuildRetVoid(builder: &Builder) -> Value;
    IsAAllocaInst(value: Value) -> Value;
    IsAArgument(value: Value) -> Value;
    IsAAtomicRMWInst(value: Value) -> Value;
    IsACallInst(value: Value) -> Value;
    IsAConstant(value: Value) -> Value;
    IsAConstantExpr(value: Value) -> Value;
    IsAConstantInt(value: Value) -> Value;
    IsAFunction(value: Value) -> Value;
    IsAGlobalObject(value: Value) -> Value;
    IsAGlobalValue(value: Value) -> Value;
    IsAGlobalVariable(value: Value) -> Value;
    IsAInstruction(value: Value) -> Value;
    IsASwitchInst(value: Value) -> Value;
    IsATerminatorInst(value: Value) -> Value;
    IsAUser(value: Value) -> Value;
} unsafe {
    CreateMemoryBufferWithMemoryRangeCopy(data: *const u8, length: usize, name: &CStr) -> Handle;
    ParseIRInContext(
        context: Handle, text: Handle, module: *mut Handle, error: *mut Text
    ) -> Bool;
    DisposeModule(module: Handle);
    VerifyModule(module: &Module, action: c_int, error: *mut Text) -> Bool;
    SetTarget(module: &Module, triple: Text);
    GetTargetFromTriple(triple: Text, target: *mut Handle, error: *mut Text) -> Bool;
    CreateTargetMachine(
        target: Handle, triple: Text, cpu: Text, features: Text, level: c_int, relocation: c_int, model: c_int
    ) -> Handle;
    CreateTargetDataLayout(machine: Handle) -> Handle;
    SetModuleDataLayout(module: &Module, layout: Handle);
    ABISizeOfType(layout: Handle, of: Type) -> u64;
    StoreSizeOfType(layout: Handle, of: Type) -> u64;
    PassBuilderOptionsSetSLPVectorization(options: Handle, on: Bool);
    RunPasses(module: &Module, passes: &CStr, machine: Handle, options: Handle) -> Handle;
    GetErrorMessage(error: Handle) -> Text;
    TargetMachineEmitToMemoryBuffer(
        machine: Handle, module: &Module, kind: c_int, error: *mut Text, buffer: *mut Handle
    ) -> Bool;
    GetBufferStart(buffer: Handle) -> *const u8;
    GetBufferSize(buffer: Handle) -> usize;
    DeleteFunction(function: Value as IsAFunction);
    DeleteGlobal(global: Value as IsAGlobalVariable);
    GetNamedMetadataOperands(module: &Module, name: &CStr, nodes: *mut Value);
    PointerTypeInContext(context: Handle, space: c_uint) -> Type;
    FunctionType(result: Type, parameters: *const Type, count: c_uint, variadic: Bool) -> Type;
    GetIntTypeWidth(of: Type) -> c_uint;
    GetVectorSize(of: Type) -> c_uint;
    ConstStruct(fields: *const Value, count: c_uint, packed: Bool) -> Value;
    ConstString(text: *const u8, length: c_uint, bare: Bool) -> Value;
    GetValueName2(value: Value, length: *mut usize) -> Text;
    SetValueName2(value: Value, name: *const u8, length: usize);
    ReplaceAllUsesWith(old: Value, new: Value);
    GetNextUse(previous: Handle) -> Handle;
    GetUser(of: Handle) -> Value;
    GetOperand(user: Value as IsAUser, index: c_uint) -> Value;
    SetOperand(user: Value as IsAUser, index: c_uint, value: Value);
    GetAlignment(value: Value) -> c_uint;
    SetAlignment(value: Value, bytes: c_uint);
    SetComdat(global: Value as IsAGlobalObject, comdat: Handle);
    GlobalCopyAllMetadata(global: Value as IsAGlobalObject, count: *mut usize) -> Handle;
    ValueMetadataEntriesGetKind(entries: Handle, index: c_uint) -> c_uint;
    ValueMetadataEntriesGetMetadata(entries: Handle, index: c_uint) -> Handle;
    GlobalSetMetadata(global: Value as IsAGlobalObject, kind: c_uint, node: Handle);
    GetParam(function: Value as IsAFunction, index: c_uint) -> Value;
    GetEnumAttributeKindForName(name: *const u8, length: usize) -> c_uint;
    CreateEnumAttribute(context: Handle, kind: c_uint, value: u64) -> Handle;
    AddAttributeAtIndex(function: Value as IsAFunction, index: c_uint, attribute: Handle);
    GetStringAttributeAtIndex(
        function: Value as IsAFunction, index: c_uint, key: *const u8, n: c_uint
    ) -> Handle;
    GetStringAttributeValue(attribute: Handle, length: *mut c_uint) -> Text;
    GetAttributesAtIndex(function: Value as IsAFunction, index: c_uint, attributes: *mut Handle);
    AddCallSiteAttribute(call: Value as IsACallInst, index: c_uint, attribute: Handle);
    GetTypeAttributeValue(attribute: Handle) -> Type;
    GetSuccessor(terminator: Value as IsATerminatorInst, index: c_uint) -> Block;
    SetSuccessor(terminator: Value as IsATerminatorInst, index: c_uint, block: Block);
    InstructionEraseFromParent(instruction: Value as IsAInstruction);
    GetGEPSourceElementType(address: Value) -> Type;
    GetVolatile(access: Value) -> Bool;
    GetOrdering(access: Value) -> c_int;
    GetNSW(arithmetic: Value) -> Bool;
    GetMDKindID(name: *const u8, length: c_uint) -> c_uint;
    GetDebugLocFilename(value: Value, length: *mut c_uint) -> Text;
    DILocationGetScope(location: Handle) -> Handle;
    DILocationGetInlinedAt(location: Handle) -> Handle;
    DIBuilderCreateDebugLocation(
        context: Handle, line: c_uint, column: c_uint, scope: Handle, inlined_at: Handle
    ) -> Handle;
    DisposeBuilder(builder: Handle);
    PositionBuilderBefore(builder: Handle, instruction: Value as IsAInstruction);
    PositionBuilderAtEnd(builder: Handle, block: Block);
    SetCurrentDebugLocation2(builder: Handle, location: Handle);
    GetCurrentDebugLocation2(builder: Handle) -> Handle;
    BuildInBoundsGEP2(
        builder: &Builder, of: Type, base: Value, indices: *const Value, count: c_uint, name: &CStr
    ) -> Value;
    BuildCall2(
        builder: &Builder, of: Type, callee: Value, arguments: *const Value, count: c_uint, name: &CStr
    ) -> Value;
}}
