//! Types, values and basic blocks.

use std::ptr::null_mut;

use super::api::{self, Handle};
use super::{c_string, owned};

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type(Handle);

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(Handle);

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block(Handle);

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

/// The index of a function's own attributes.
const FUNCTION: u32 = u32::MAX;

fn attribute_kind(name: &str) -> u32 {
    api::GetEnumAttributeKindForName(name.as_ptr(), name.len())
}

impl Type {
    pub fn void() -> Type {
        api::VoidType()
    }

    pub fn int(bits: u32) -> Type {
        api::IntType(bits)
    }

    pub fn pointer() -> Type {
        api::PointerTypeInContext(api::GetGlobalContext(), 0)
    }

    pub fn array(self, count: u64) -> Type {
        api::ArrayType2(self, count)
    }

    pub fn zero(self) -> Value {
        api::ConstNull(self)
    }

    pub fn int_bits(self) -> Option<u32> {
        (api::GetTypeKind(self) == 8).then(|| api::GetIntTypeWidth(self))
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
        api::ConstStruct(fields.as_ptr(), fields.len() as u32, 0)
    }

    pub fn c_text(text: &str) -> Value {
        api::ConstString(text.as_ptr(), text.len() as u32, 0)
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
        const KNOWN: [Op; 22] = [
            Return, Branch, Add, Sub, Mul, And, Or, Alloca, Load, Store, Address, ZeroExtend,
            SignExtend, PointerToInt, BitCast, Compare, Phi, Call, Select, Fence, CompareExchange,
            AtomicUpdate,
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
        owned(api::GetValueName2(self, &mut 0))
    }

    pub fn set_name(self, name: &str) {
        api::SetValueName2(self, name.as_ptr(), name.len());
    }

    pub fn users(self) -> Vec<Value> {
        let some = |handle: Handle| (!handle.is_null()).then_some(handle);
        let uses =
            std::iter::successors(some(api::GetFirstUse(self)), |&u| some(api::GetNextUse(u)));
        uses.map(api::GetUser).collect()
    }

    pub fn replace_with(self, new: Value) {
        api::ReplaceAllUsesWith(self, new);
    }

    pub fn operand(self, index: usize) -> Value {
        api::GetOperand(self, index as u32)
    }

    pub fn operands(self) -> Vec<Value> {
        (0..api::GetNumOperands(self)).map(|index| self.operand(index as usize)).collect()
    }

    pub fn set_operand(self, index: usize, value: Value) {
        api::SetOperand(self, index as u32, value);
    }

    pub fn alignment(self) -> u32 {
        api::GetAlignment(self)
    }

    pub fn set_alignment(self, bytes: u32) {
        api::SetAlignment(self, bytes);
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
        let file = counted(api::GetDebugLocFilename(self, &mut length), length);
        Some(Location { file, line, column })
    }

    pub fn erase(self) {
        match self.kind() {
            Kind::Function => api::DeleteFunction(self),
            Kind::Variable => api::DeleteGlobal(self),
            _ => api::InstructionEraseFromParent(self),
        }
    }
}

fn counted(text: api::Text, length: u32) -> String {
    if length == 0 {
        return String::new();
    }
    // SAFETY: LLVM gave this pointer together with this length.
    let bytes = unsafe { std::slice::from_raw_parts(text.cast(), length as usize) };
    String::from_utf8_lossy(bytes).into_owned()
}

/// Functions and global variables.
impl Value {
    pub fn is_declaration(self) -> bool {
        api::IsDeclaration(self) != 0
    }

    pub fn value_type(self) -> Type {
        api::GlobalGetValueType(self)
    }

    pub fn has_linkage(self, linkage: Linkage) -> bool {
        api::GetLinkage(self) == linkage as i32
    }

    /// Also takes it out of its COMDAT group, and hides it from other shared objects.
    pub fn set_linkage(self, linkage: Linkage) {
        let hidden = matches!(linkage, Linkage::External | Linkage::Weak | Linkage::MaybeAbsent);
        api::SetComdat(self, null_mut());
        api::SetLinkage(self, linkage as i32);
        api::SetVisibility(self, hidden.into());
    }

    pub fn set_section(self, section: &str) {
        api::SetSection(self, c_string(section).as_ptr());
    }

    pub fn initializer(self) -> Option<Value> {
        api::GetInitializer(self).some()
    }

    pub fn set_initializer(self, value: Value) {
        api::SetInitializer(self, value);
    }

    pub fn is_literal(self) -> bool {
        api::IsGlobalConstant(self) != 0 && api::IsExternallyInitialized(self) == 0
    }

    pub fn make_thread_local(self) {
        api::SetThreadLocal(self, 1);
    }

    pub fn copy_metadata_from(self, other: Value) {
        let mut count = 0;
        let entries = api::GlobalCopyAllMetadata(other, &mut count);
        for index in 0..count as u32 {
            let kind = api::ValueMetadataEntriesGetKind(entries, index);
            api::GlobalSetMetadata(
                self,
                kind,
                api::ValueMetadataEntriesGetMetadata(entries, index),
            );
        }
    }

    pub fn parameters(self) -> Vec<Value> {
        (0..api::CountParams(self)).map(|index| api::GetParam(self, index)).collect()
    }

    /// A parameter's function and index.
    pub fn place(self) -> (Value, usize) {
        let function = api::GetParamParent(self);
        (function, function.parameters().iter().take_while(|&&other| other != self).count())
    }

    /// The type of a parameter that points to a copy of a structure.
    pub fn by_value_type(self) -> Option<Type> {
        let (function, index) = self.place();
        let attribute =
            api::GetEnumAttributeAtIndex(function, index as u32 + 1, attribute_kind("byval"));
        (!attribute.is_null()).then(|| api::GetTypeAttributeValue(attribute))
    }

    pub fn calling_convention(self) -> u32 {
        api::GetFunctionCallConv(self)
    }

    pub fn use_c_convention(self) {
        api::SetFunctionCallConv(self, 0);
    }

    pub fn has_attribute(self, name: &str) -> bool {
        !api::GetEnumAttributeAtIndex(self, FUNCTION, attribute_kind(name)).is_null()
    }

    pub fn add_attribute(self, name: &str) {
        self.add_attribute_at(FUNCTION, name, 0);
    }

    /// Lets a debugger unwind from any instruction.
    pub fn add_unwind_table(self) {
        self.add_attribute_at(FUNCTION, "uwtable", 2);
    }

    pub fn add_parameter_attribute(self, index: usize, name: &str) {
        self.add_attribute_at(index as u32 + 1, name, 0);
    }

    fn add_attribute_at(self, index: u32, name: &str, value: u64) {
        let kind = attribute_kind(name);
        let attribute = api::CreateEnumAttribute(api::GetGlobalContext(), kind, value);
        api::AddAttributeAtIndex(self, index, attribute);
    }

    pub fn text_attribute(self, key: &str) -> Option<String> {
        let found = api::GetStringAttributeAtIndex(self, FUNCTION, key.as_ptr(), key.len() as u32);
        let mut length = 0;
        (!found.is_null())
            .then(|| counted(api::GetStringAttributeValue(found, &mut length), length))
    }

    /// In the order of layout, which clang's unoptimised code shares with the source.
    pub fn blocks(self) -> Vec<Block> {
        let some = |block: Block| (!block.0.is_null()).then_some(block);
        let first = some(api::GetFirstBasicBlock(self));
        std::iter::successors(first, |&block| some(api::GetNextBasicBlock(block))).collect()
    }

    pub fn instructions(self) -> Vec<Value> {
        self.blocks().into_iter().flat_map(Block::instructions).collect()
    }

    pub fn append_block(self) -> Block {
        api::AppendBasicBlock(self, c"".as_ptr())
    }

    pub fn take_blocks_from(self, other: Value) {
        for block in other.blocks() {
            api::RemoveBasicBlockFromParent(block);
            api::AppendExistingBasicBlock(self, block);
        }
    }
}

/// Instructions.
impl Value {
    pub fn block(self) -> Block {
        api::GetInstructionParent(self)
    }

    pub fn next(self) -> Value {
        api::GetNextInstruction(self).some().expect("only a terminator is last")
    }

    /// What a call calls: a function, a pointer or inline assembly.
    pub fn callee(self) -> Option<Value> {
        (self.op() == Op::Call).then(|| api::GetCalledValue(self))
    }

    pub fn callee_name(self) -> Option<String> {
        self.callee().filter(|callee| callee.kind() == Kind::Function).map(Value::name)
    }

    pub fn allocated_type(self) -> Type {
        api::GetAllocatedType(self)
    }

    /// Whether an `alloca` is a scalar variable: one that is only loaded and stored.
    pub fn is_plain_variable(self) -> bool {
        let plain = |user: &Value| match user.op() {
            Op::Load => true,
            Op::Store => user.operand(0) != self,
            _ => false,
        };
        self.op() == Op::Alloca && self.users().iter().all(plain)
    }

    pub fn indexed_type(self) -> Type {
        api::GetGEPSourceElementType(self)
    }

    pub fn is_volatile(self) -> bool {
        api::GetVolatile(self) != 0
    }

    pub fn is_atomic(self) -> bool {
        api::GetOrdering(self) != 0
    }

    pub fn only_exchanges(self) -> bool {
        api::GetAtomicRMWBinOp(self) == 0
    }

    pub fn updates_extremum(self) -> bool {
        matches!(api::GetAtomicRMWBinOp(self), 7..=10 | 13 | 14)
    }

    /// For `<`, `<=`, `>` and `>=`, whether the comparison is signed.
    pub fn ordering_is_signed(self) -> Option<bool> {
        let predicate = api::GetICmpPredicate(self);
        (predicate >= 34).then_some(predicate >= 38)
    }

    pub fn never_overflows(self) -> bool {
        api::GetNSW(self) != 0
    }

    pub fn set_metadata(self, kind: &str, node: Value) {
        api::SetMetadata(self, api::GetMDKindID(kind.as_ptr(), kind.len() as u32), node);
    }
}

impl Block {
    pub fn function(self) -> Value {
        api::GetBasicBlockParent(self)
    }

    pub fn instructions(self) -> Vec<Value> {
        Value::chain(api::GetFirstInstruction(self), api::GetNextInstruction)
    }

    pub fn terminator(self) -> Value {
        api::GetBasicBlockTerminator(self)
    }

    pub fn successors(self) -> Vec<Block> {
        let terminator = self.terminator();
        (0..api::GetNumSuccessors(terminator)).map(|i| api::GetSuccessor(terminator, i)).collect()
    }

    pub fn predecessors(self) -> Vec<Block> {
        api::BasicBlockAsValue(self).users().into_iter().map(Value::block).collect()
    }

    /// Adds an empty block before this one, and sends there every branch to this one.
    pub fn prepend(self) -> Block {
        let new = api::InsertBasicBlock(self, c"".as_ptr());
        for from in self.predecessors() {
            for (index, _) in from.successors().iter().enumerate().filter(|(_, to)| **to == self) {
                api::SetSuccessor(from.terminator(), index as u32, new);
            }
        }
        new
    }
}
