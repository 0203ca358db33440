//! The functions of LLVM's C interface that we use, loaded from the library that clang runs on.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use libloading::Library;

use super::{Block, Type, Value};

pub type Handle = *mut c_void;
pub type Text = *const c_char;
type Bool = c_int;

static API: OnceLock<Api> = OnceLock::new();

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        struct Api {
            $($name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        impl Api {
            fn bind(library: &'static Library) -> Result<Api> {
                // SAFETY: the signatures below are those of LLVM 19's C interface.
                Ok(unsafe { Api { $($name: symbol(library, stringify!($name))?,)* } })
            }
        }

        $(pub fn $name($($argument: $type),*) $(-> $result)? {
            let function = API.get().expect("a session loads LLVM").$name;
            // SAFETY: only the parent module calls this, in a session, with handles from LLVM.
            unsafe { function($($argument),*) }
        })*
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
    let target = if cfg!(target_arch = "aarch64") { "AArch64" } else { "X86" };
    for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter"] {
        // SAFETY: each of these takes and returns nothing.
        unsafe { symbol::<extern "C" fn()>(library, &format!("Initialize{target}{part}"))?() };
    }
    let api = Api::bind(library)?;
    API.get_or_init(|| api);
    Ok(())
}

functions! {
    GetGlobalContext() -> Handle;
    CreateMemoryBufferWithMemoryRangeCopy(data: *const u8, length: usize, name: Text) -> Handle;
    ParseIRInContext(context: Handle, text: Handle, module: *mut Handle, error: *mut Text) -> Bool;
    DisposeModule(module: Handle);
    VerifyModule(module: Handle, action: c_int, error: *mut Text) -> Bool;
    StripModuleDebugInfo(module: Handle) -> Bool;
    SetTarget(module: Handle, triple: Text);
    GetDefaultTargetTriple() -> Text;
    GetTargetFromTriple(triple: Text, target: *mut Handle, error: *mut Text) -> Bool;
    CreateTargetMachine(
        target: Handle, triple: Text, cpu: Text, features: Text,
        level: c_int, relocation: c_int, model: c_int
    ) -> Handle;
    CreateTargetDataLayout(machine: Handle) -> Handle;
    SetModuleDataLayout(module: Handle, layout: Handle);
    GetModuleDataLayout(module: Handle) -> Handle;
    ABISizeOfType(layout: Handle, of: Type) -> u64;
    StoreSizeOfType(layout: Handle, of: Type) -> u64;
    CreatePassBuilderOptions() -> Handle;
    PassBuilderOptionsSetSLPVectorization(options: Handle, on: Bool);
    RunPasses(module: Handle, passes: Text, machine: Handle, options: Handle) -> Handle;
    GetErrorMessage(error: Handle) -> Text;
    TargetMachineEmitToMemoryBuffer(
        machine: Handle, module: Handle, kind: c_int, error: *mut Text, buffer: *mut Handle
    ) -> Bool;
    GetBufferStart(buffer: Handle) -> *const u8;
    GetBufferSize(buffer: Handle) -> usize;

    GetFirstFunction(module: Handle) -> Value;
    GetNextFunction(function: Value) -> Value;
    GetNamedFunction(module: Handle, name: Text) -> Value;
    AddFunction(module: Handle, name: Text, of: Type) -> Value;
    DeleteFunction(function: Value);
    GetFirstGlobal(module: Handle) -> Value;
    GetNextGlobal(global: Value) -> Value;
    GetNamedGlobal(module: Handle, name: Text) -> Value;
    AddGlobal(module: Handle, of: Type, name: Text) -> Value;
    DeleteGlobal(global: Value);
    GetNamedMetadataOperands(module: Handle, name: Text, nodes: *mut Value);

    VoidType() -> Type;
    IntType(bits: c_uint) -> Type;
    PointerTypeInContext(context: Handle, space: c_uint) -> Type;
    ArrayType2(element: Type, count: u64) -> Type;
    FunctionType(result: Type, parameters: *const Type, count: c_uint, variadic: Bool) -> Type;
    GetTypeKind(of: Type) -> c_int;
    GetIntTypeWidth(of: Type) -> c_uint;
    ConstInt(of: Type, value: u64, signed: Bool) -> Value;
    ConstNull(of: Type) -> Value;
    ConstStruct(fields: *const Value, count: c_uint, packed: Bool) -> Value;
    ConstString(text: *const u8, length: c_uint, bare: Bool) -> Value;
    ConstIntGetSExtValue(constant: Value) -> i64;

    TypeOf(value: Value) -> Type;
    GetValueKind(value: Value) -> c_int;
    GetValueName2(value: Value, length: *mut usize) -> Text;
    SetValueName2(value: Value, name: *const u8, length: usize);
    ReplaceAllUsesWith(old: Value, new: Value);
    GetFirstUse(value: Value) -> Handle;
    GetNextUse(previous: Handle) -> Handle;
    GetUser(of: Handle) -> Value;
    GetNumOperands(user: Value) -> c_int;
    GetOperand(user: Value, index: c_uint) -> Value;
    SetOperand(user: Value, index: c_uint, value: Value);
    GetAlignment(value: Value) -> c_uint;
    SetAlignment(value: Value, bytes: c_uint);

    IsDeclaration(global: Value) -> Bool;
    GlobalGetValueType(global: Value) -> Type;
    GetLinkage(global: Value) -> c_int;
    SetLinkage(global: Value, linkage: c_int);
    SetVisibility(global: Value, visibility: c_int);
    SetComdat(global: Value, comdat: Handle);
    SetSection(global: Value, section: Text);
    GetInitializer(global: Value) -> Value;
    SetInitializer(global: Value, value: Value);
    IsGlobalConstant(global: Value) -> Bool;
    IsExternallyInitialized(global: Value) -> Bool;
    SetThreadLocal(global: Value, on: Bool);
    GlobalCopyAllMetadata(global: Value, count: *mut usize) -> Handle;
    ValueMetadataEntriesGetKind(entries: Handle, index: c_uint) -> c_uint;
    ValueMetadataEntriesGetMetadata(entries: Handle, index: c_uint) -> Handle;
    GlobalSetMetadata(global: Value, kind: c_uint, node: Handle);

    CountParams(function: Value) -> c_uint;
    GetParam(function: Value, index: c_uint) -> Value;
    GetParamParent(parameter: Value) -> Value;
    GetFunctionCallConv(function: Value) -> c_uint;
    SetFunctionCallConv(function: Value, convention: c_uint);
    GetEnumAttributeKindForName(name: *const u8, length: usize) -> c_uint;
    CreateEnumAttribute(context: Handle, kind: c_uint, value: u64) -> Handle;
    AddAttributeAtIndex(function: Value, index: c_uint, attribute: Handle);
    GetEnumAttributeAtIndex(function: Value, index: c_uint, kind: c_uint) -> Handle;
    GetStringAttributeAtIndex(function: Value, index: c_uint, key: *const u8, n: c_uint) -> Handle;
    GetStringAttributeValue(attribute: Handle, length: *mut c_uint) -> Text;
    GetAttributeCountAtIndex(function: Value, index: c_uint) -> c_uint;
    GetAttributesAtIndex(function: Value, index: c_uint, attributes: *mut Handle);
    AddCallSiteAttribute(call: Value, index: c_uint, attribute: Handle);
    GetTypeAttributeValue(attribute: Handle) -> Type;

    GetFirstBasicBlock(function: Value) -> Block;
    GetNextBasicBlock(block: Block) -> Block;
    GetBasicBlockParent(block: Block) -> Value;
    GetBasicBlockTerminator(block: Block) -> Value;
    BasicBlockAsValue(block: Block) -> Value;
    AppendBasicBlock(function: Value, name: Text) -> Block;
    InsertBasicBlock(before: Block, name: Text) -> Block;
    RemoveBasicBlockFromParent(block: Block);
    AppendExistingBasicBlock(function: Value, block: Block);
    GetNumSuccessors(terminator: Value) -> c_uint;
    GetSuccessor(terminator: Value, index: c_uint) -> Block;
    SetSuccessor(terminator: Value, index: c_uint, block: Block);

    GetFirstInstruction(block: Block) -> Value;
    GetNextInstruction(instruction: Value) -> Value;
    GetInstructionParent(instruction: Value) -> Block;
    GetInstructionOpcode(instruction: Value) -> c_int;
    GetConstOpcode(expression: Value) -> c_int;
    InstructionEraseFromParent(instruction: Value);
    InstructionClone(instruction: Value) -> Value;
    InstructionRemoveFromParent(instruction: Value);
    GetCalledValue(call: Value) -> Value;
    GetAllocatedType(alloca: Value) -> Type;
    GetGEPSourceElementType(address: Value) -> Type;
    GetVolatile(access: Value) -> Bool;
    GetOrdering(access: Value) -> c_int;
    GetAtomicRMWBinOp(update: Value) -> c_int;
    GetICmpPredicate(comparison: Value) -> c_int;
    GetNSW(arithmetic: Value) -> Bool;
    GetMDKindID(name: *const u8, length: c_uint) -> c_uint;
    SetMetadata(instruction: Value, kind: c_uint, node: Value);

    GetDebugLocFilename(value: Value, length: *mut c_uint) -> Text;
    GetDebugLocLine(value: Value) -> c_uint;
    GetDebugLocColumn(value: Value) -> c_uint;
    InstructionGetDebugLoc(instruction: Value) -> Handle;
    DILocationGetScope(location: Handle) -> Handle;
    DILocationGetInlinedAt(location: Handle) -> Handle;
    DIBuilderCreateDebugLocation(
        context: Handle, line: c_uint, column: c_uint, scope: Handle, inlined_at: Handle
    ) -> Handle;

    CreateBuilder() -> Handle;
    DisposeBuilder(builder: Handle);
    PositionBuilderBefore(builder: Handle, instruction: Value);
    PositionBuilderAtEnd(builder: Handle, block: Block);
    GetInsertBlock(builder: Handle) -> Block;
    SetCurrentDebugLocation2(builder: Handle, location: Handle);
    GetCurrentDebugLocation2(builder: Handle) -> Handle;
    InsertIntoBuilder(builder: Handle, instruction: Value);
    BuildAlloca(builder: Handle, of: Type, name: Text) -> Value;
    BuildLoad2(builder: Handle, of: Type, address: Value, name: Text) -> Value;
    BuildStore(builder: Handle, value: Value, address: Value) -> Value;
    BuildMemCpy(
        builder: Handle, to: Value, to_align: c_uint, from: Value, from_align: c_uint, bytes: Value
    ) -> Value;
    BuildInBoundsGEP2(
        builder: Handle, of: Type, base: Value, indices: *const Value, count: c_uint, name: Text
    ) -> Value;
    BuildCall2(
        builder: Handle, of: Type, callee: Value, arguments: *const Value, count: c_uint, name: Text
    ) -> Value;
    BuildNSWAdd(builder: Handle, left: Value, right: Value, name: Text) -> Value;
    BuildNot(builder: Handle, value: Value, name: Text) -> Value;
    BuildICmp(builder: Handle, predicate: c_int, left: Value, right: Value, name: Text) -> Value;
    BuildSelect(builder: Handle, condition: Value, yes: Value, no: Value, name: Text) -> Value;
    BuildCast(builder: Handle, opcode: c_int, value: Value, to: Type, name: Text) -> Value;
    BuildIntCast2(builder: Handle, value: Value, to: Type, signed: Bool, name: Text) -> Value;
    BuildBr(builder: Handle, to: Block) -> Value;
    BuildCondBr(builder: Handle, condition: Value, yes: Block, no: Block) -> Value;
    BuildSwitch(builder: Handle, value: Value, otherwise: Block, cases: c_uint) -> Value;
    AddCase(switch: Value, value: Value, to: Block);
    BuildRet(builder: Handle, value: Value) -> Value;
    BuildRetVoid(builder: Handle) -> Value;
}
