//! Types, values and basic blocks.

use std::ptr::null_mut;

use super::api::{self, Handle};
use super::{living, owned};

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type(Handle);

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub(super) Handle);

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block(pub(super) Handle);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Parameter,
    Function,
    Variable,
    Expression,
    InlineAssembly,
    Instruction,
    Constant,
}

/// The operations that we tell apart, with LLVM's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Other = 0,
    Return = 1,
    Branch = 2,
    Add = 8,
    Sub = 10,
    Mul = 12,
    And = 23,
    Or = 24,
    Alloca = 26,
    Load = 27,
    Store = 28,
    Address = 29,
    Truncate = 30,
    ZeroExtend = 31,
    SignExtend = 32,
    PointerToInt = 39,
    BitCast = 41,
    Compare = 42,
    Phi = 44,
    Call = 45,
    Select = 46,
    Fence = 55,
    CompareExchange = 56,
    AtomicUpdate = 57,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    External = 0,
    Weak = 5,
    Internal = 8,
    Private = 9,
    MaybeAbsent = 12,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl Type {
    pub fn void() -> Type {
        api::VoidType()
    }

    pub fn int(bits: u32) -> Type {
        api::IntType(bits)
    }

    pub fn pointer() -> Type {
        // SAFETY: the context is never freed.
        unsafe { api::PointerTypeInContext(api::GetGlobalContext(), 0) }
    }

    pub fn array(self, count: u64) -> Type {
        api::ArrayType2(self, count)
    }

    pub fn zero(self) -> Value {
        api::ConstNull(self)
    }

    pub fn int_bits(self) -> Option<u32> {
        // SAFETY: kind 8 is that of integers.
        (api::GetTypeKind(self) == 8).then(|| unsafe { api::GetIntTypeWidth(self) })
    }

    /// Of a vector.
    pub fn lanes(self) -> Option<u32> {
        // SAFETY: kind 13 is that of vectors.
        (api::GetTypeKind(self) == 13).then(|| unsafe { api::GetVectorSize(self) })
    }

    /// The width of `half`, `float` or `double`.
    pub fn float_bits(self) -> Option<u32> {
        let kind = api::GetTypeKind(self);
        (1..=3).contains(&kind).then(|| 8 << kind)
    }
}

/// Constants.
impl Value {
    pub fn int(bits: u32, value: u64) -> Value {
        api::ConstInt(Type::int(bits), value, 0)
    }

    pub fn record(fields: &[Value]) -> Value {
        assert!(fields.iter().all(|&it| api::IsAConstant(it).some().is_some()));
        // SAFETY: they are all living constants, and as many.
        unsafe { api::ConstStruct(fields.as_ptr(), fields.len() as u32, 0) }
    }

    pub fn c_text(text: &str) -> Value {
        // SAFETY: the length is the text's.
        unsafe { api::ConstString(text.as_ptr(), text.len() as u32, 0) }
    }

    pub fn as_int(self) -> Option<i64> {
        (api::GetValueKind(self) == 18).then(|| api::ConstIntGetSExtValue(self))
    }
}

/// Any value.
impl Value {
    pub(super) const NULL: Value = Value(null_mut());

    pub(super) fn some(self) -> Option<Value> {
        (self != Value::NULL).then_some(self)
    }

    pub(super) fn chain(first: Value, next: fn(Value) -> Value) -> Vec<Value> {
        std::iter::successors(first.some(), |&value| next(value).some()).collect()
    }

    pub fn kind(self) -> Kind {
        match api::GetValueKind(self) {
            0 => Kind::Parameter,
            5 => Kind::Function,
            8 => Kind::Variable,
            10 => Kind::Expression,
            23 => Kind::InlineAssembly,
            24 => Kind::Instruction,
            _ => Kind::Constant,
        }
    }

    /// The operation of an instruction or a constant expression.
    pub fn op(self) -> Op {
        use Op::*;
        #[rustfmt::skip]
        const KNOWN: [Op; 23] = [
            Return, Branch, Add, Sub, Mul, And, Or, Alloca, Load, Store, Address, Truncate,
            ZeroExtend, SignExtend, PointerToInt, BitCast, Compare, Phi, Call, Select, Fence,
            CompareExchange, AtomicUpdate,
        ];
        let number = match self.kind() {
            Kind::Instruction => api::GetInstructionOpcode(self),
            Kind::Expression => api::GetConstOpcode(self),
            _ => return Other,
        };
        KNOWN.into_iter().find(|&op| op as i32 == number).unwrap_or(Other)
    }

    pub fn type_of(self) -> Type {
        api::TypeOf(self)
    }

    pub fn name(self) -> String {
        // SAFETY: a name ends with a NUL.
        unsafe { owned(api::GetValueName2(self, &mut 0)) }
    }

    pub fn set_name(self, name: &str) {
        // SAFETY: the length is the text's.
        unsafe { api::SetValueName2(self, name.as_ptr(), name.len()) };
    }

    pub fn users(self) -> Vec<Value> {
        // SAFETY: the list is not changed while it is walked.
        unsafe {
            let some = |handle: Handle| (!handle.is_null()).then_some(handle);
            let uses =
                std::iter::successors(some(api::GetFirstUse(self)), |&u| some(api::GetNextUse(u)));
            uses.map(|it| api::GetUser(it)).collect()
        }
    }

    pub fn replace_with(self, new: Value) {
        let remade = self.constants_of();
        // SAFETY: the constants that LLVM makes anew for it are forgotten.
        unsafe { api::ReplaceAllUsesWith(self, new) };
        living::forget(remade);
    }

    /// The constants that are made from it, at any remove.
    fn constants_of(self) -> Vec<Value> {
        let users = self
            .users()
            .into_iter()
            .filter(|it| matches!(it.kind(), Kind::Constant | Kind::Expression));
        users.flat_map(|it| it.constants_of().into_iter().chain([it])).collect()
    }

    pub fn operand(self, index: usize) -> Value {
        assert!(index < api::GetNumOperands(self) as usize);
        // SAFETY: it has that operand.
        unsafe { api::GetOperand(self, index as u32) }
    }

    pub fn operands(self) -> Vec<Value> {
        (0..api::GetNumOperands(self)).map(|index| self.operand(index as usize)).collect()
    }

    pub fn set_operand(self, index: usize, value: Value) {
        assert!(index < api::GetNumOperands(self) as usize);
        // SAFETY: it has that operand.
        unsafe { api::SetOperand(self, index as u32, value) };
    }

    fn is_aligned(self) -> bool {
        self.kind() == Kind::Variable
            || matches!(
                self.op(),
                Op::Alloca | Op::Load | Op::Store | Op::AtomicUpdate | Op::CompareExchange
            )
    }

    pub fn alignment(self) -> u32 {
        assert!(self.is_aligned());
        // SAFETY: it has an alignment.
        unsafe { api::GetAlignment(self) }
    }

    pub fn set_alignment(self, bytes: u32) {
        assert!(self.is_aligned());
        // SAFETY: it has an alignment.
        unsafe { api::SetAlignment(self, bytes) };
    }

    /// The source line of an instruction, function or variable; 0 if it has none.
    pub fn line(self) -> u32 {
        api::GetDebugLocLine(self)
    }

    pub fn location(self) -> Option<Location> {
        let line = Some(self.line()).filter(|&line| line != 0)?;
        let column =
            if self.kind() == Kind::Instruction { api::GetDebugLocColumn(self) } else { 1 };
        let mut length = 0;
        // SAFETY: LLVM gives the text together with its length.
        let file = unsafe { counted(api::GetDebugLocFilename(self, &mut length), length) };
        Some(Location { file, line, column })
    }

    pub fn erase(self) {
        let mut gone = [vec![self], self.constants_of()].concat();
        let users = Vec::from_iter(gone.iter().flat_map(|it| it.users()));
        if self.kind() == Kind::Function {
            let blocks = self.blocks().into_iter().map(api::BasicBlockAsValue);
            gone.extend(blocks.chain(self.parameters()).chain(self.instructions()));
        }
        assert!(users.iter().all(|user| gone.contains(user)), "`{}` is still in use", self.name());
        // SAFETY: nothing that stays uses it, and all that goes with it is forgotten.
        unsafe {
            match self.kind() {
                Kind::Function => api::DeleteFunction(self),
                Kind::Variable => api::DeleteGlobal(self),
                _ => api::InstructionEraseFromParent(self),
            }
        }
        living::forget(gone);
    }
}

/// # Safety
/// `text` has that length.
pub(super) unsafe fn counted(text: api::Text, length: u32) -> String {
    if length == 0 {
        return String::new();
    }
    // SAFETY: the caller vouches for it.
    let bytes = unsafe { std::slice::from_raw_parts(text.cast(), length as usize) };
    String::from_utf8_lossy(bytes).into_owned()
}

impl Block {
    pub(super) fn some(self) -> Option<Block> {
        (!self.0.is_null()).then_some(self)
    }
}
