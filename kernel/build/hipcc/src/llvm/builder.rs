//! Adding instructions.

use std::cell::Cell;
use std::ffi::CStr;

use super::api::{self, Argument, Handle};
use super::{Block, Op, Type, Value};

const UNNAMED: &CStr = c"";

#[derive(Clone, Copy)]
pub enum Compare {
    Equal = 32,
    SignedLess = 40,
}

/// With the instruction that it stands before, or the block at whose end it is.
pub struct Builder(Handle, Cell<Value>);

impl Argument for &Builder {
    type Raw = Handle;

    fn raw(self) -> Handle {
        self.1.get().raw();
        self.0
    }
}

impl Builder {
    /// What it adds belongs to the source line of `instruction`.
    pub fn before(instruction: Value) -> Builder {
        // SAFETY: the builder is new, and a location belongs to the context.
        unsafe {
            let builder = Builder(api::CreateBuilder(), instruction.into());
            api::PositionBuilderBefore(builder.0, instruction);
            api::SetCurrentDebugLocation2(builder.0, api::InstructionGetDebugLoc(instruction));
            builder
        }
    }

    /// What it adds is in the scope of `instruction` but on no line, so that a breakpoint on that
    /// line comes after it.
    pub fn before_line_of(instruction: Value) -> Builder {
        // SAFETY: the location is not null, and it and its scope belong to the context.
        unsafe {
            let builder = Builder::before(instruction);
            let at = api::InstructionGetDebugLoc(instruction);
            if !at.is_null() {
                let (scope, inlined) =
                    (api::DILocationGetScope(at), api::DILocationGetInlinedAt(at));
                let context = api::GetGlobalContext();
                let lineless = api::DIBuilderCreateDebugLocation(context, 0, 0, scope, inlined);
                api::SetCurrentDebugLocation2(builder.0, lineless);
            }
            builder
        }
    }

    pub fn at_end(block: Block) -> Builder {
        let builder = Builder(api::CreateBuilder(), Value::NULL.into());
        builder.go_to(block);
        builder
    }

    pub fn go_to(&self, block: Block) {
        self.1.set(api::BasicBlockAsValue(block));
        // SAFETY: the builder lives until it is dropped.
        unsafe { api::PositionBuilderAtEnd(self.0, block) };
    }

    /// Moves on, and stays on the same source line.
    pub fn go_before(&self, instruction: Value) {
        // SAFETY: the builder lives until it is dropped, and a location belongs to the context.
        unsafe {
            self.1.set(instruction);
            let line = api::GetCurrentDebugLocation2(self.0);
            api::PositionBuilderBefore(self.0, instruction);
            api::SetCurrentDebugLocation2(self.0, line);
        }
    }

    pub fn new_block(&self) -> Block {
        api::GetInsertBlock(self).function().append_block()
    }

    /// Moves an instruction here.
    pub fn adopt(&self, instruction: Value) {
        api::InstructionRemoveFromParent(instruction);
        api::InsertIntoBuilder(self, instruction);
    }

    /// Adds a copy of an instruction, with other operands.
    pub fn repeat(&self, instruction: Value, operands: &[Value]) -> Value {
        let copy = api::InstructionClone(instruction);
        operands.iter().enumerate().for_each(|(index, &value)| copy.set_operand(index, value));
        api::InsertIntoBuilder(self, copy);
        copy
    }

    pub fn alloca(&self, of: Type) -> Value {
        api::BuildAlloca(self, of, UNNAMED)
    }

    pub fn load(&self, of: Type, address: Value) -> Value {
        api::BuildLoad2(self, of, address, UNNAMED)
    }

    pub fn store(&self, value: Value, address: Value) -> Value {
        api::BuildStore(self, value, address)
    }

    pub fn copy(&self, to: Value, from: Value, bytes: u64) {
        api::BuildMemCpy(self, to, 1, from, 1, Value::int(64, bytes));
    }

    pub fn address(&self, of: Type, base: Value, indices: &[Value]) -> Value {
        let indices = Vec::from_iter(indices.iter().map(|it| it.raw()));
        // SAFETY: they are all alive, and as many.
        unsafe {
            api::BuildInBoundsGEP2(
                self,
                of,
                base,
                indices.as_ptr().cast(),
                indices.len() as u32,
                UNNAMED,
            )
        }
    }

    pub fn offset(&self, base: Value, bytes: usize) -> Value {
        self.address(Type::int(8), base, &[Value::int(64, bytes as u64)])
    }

    pub fn call(&self, function: Value, arguments: &[Value]) -> Value {
        // SAFETY: the arguments are alive and as many as it takes, and each list has the room that LLVM asks for.
        unsafe {
            let arguments = Vec::from_iter(arguments.iter().map(|it| it.raw()));
            assert_eq!(arguments.len(), function.parameters().len());
            let (of, count) = (function.value_type(), arguments.len() as u32);
            let call =
                api::BuildCall2(self, of, function, arguments.as_ptr().cast(), count, UNNAMED);
            // A parameter's attributes decide how it is passed, so the call must repeat them.
            for index in 1..=count {
                let length = api::GetAttributeCountAtIndex(function, index) as usize;
                let mut attributes = vec![std::ptr::null_mut(); length];
                api::GetAttributesAtIndex(function, index, attributes.as_mut_ptr());
                attributes
                    .into_iter()
                    .for_each(|each| api::AddCallSiteAttribute(call, index, each));
            }
            call
        }
    }

    /// A sum that must not overflow as a signed number.
    pub fn add(&self, left: Value, right: Value) -> Value {
        api::BuildNSWAdd(self, left, right, UNNAMED)
    }

    pub fn not(&self, value: Value) -> Value {
        api::BuildNot(self, value, UNNAMED)
    }

    pub fn compare(&self, how: Compare, left: Value, right: Value) -> Value {
        api::BuildICmp(self, how as i32, left, right, UNNAMED)
    }

    pub fn select(&self, condition: Value, yes: Value, no: Value) -> Value {
        api::BuildSelect(self, condition, yes, no, UNNAMED)
    }

    pub fn cast(&self, op: Op, value: Value, to: Type) -> Value {
        api::BuildCast(self, op as i32, value, to, UNNAMED)
    }

    /// Truncates an integer, or extends it with zeros.
    pub fn resize(&self, value: Value, to: Type) -> Value {
        api::BuildIntCast2(self, value, to, 0, UNNAMED)
    }

    pub fn jump(&self, to: Block) -> Value {
        api::BuildBr(self, to)
    }

    pub fn branch(&self, condition: Value, yes: Block, no: Block) {
        api::BuildCondBr(self, condition, yes, no);
    }

    pub fn switch(&self, value: Value, otherwise: Block, cases: &[(Value, Block)]) {
        let switch = api::BuildSwitch(self, value, otherwise, cases.len() as u32);
        cases.iter().for_each(|&(case, to)| api::AddCase(switch, case, to));
    }

    pub fn give_back(&self, value: Value) {
        api::BuildRet(self, value);
    }

    pub fn finish(&self) {
        api::BuildRetVoid(self);
    }
}

impl Drop for Builder {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        unsafe { api::DisposeBuilder(self.0) };
    }
}
