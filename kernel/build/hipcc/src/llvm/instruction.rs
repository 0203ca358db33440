//! Instructions and basic blocks.

use super::{Block, Kind, Op, Type, Value, api};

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
        self.op() == Op::Alloca
            && self.operand(0).as_int() == Some(1)
            && self.users().iter().all(plain)
    }

    /// Whether it is an operator, a cast, a comparison, a choice or the sum of an address.
    pub fn is_arithmetic(self) -> bool {
        matches!(api::GetInstructionOpcode(self), 8..=25 | 29..=43 | 46 | 66)
    }

    /// Whether it divides by an integer that is not a constant.
    pub fn may_trap(self) -> bool {
        matches!(api::GetInstructionOpcode(self), 14 | 15 | 17 | 18)
            && self.operand(1).as_int().is_none()
    }

    pub fn indexed_type(self) -> Type {
        assert!(self.op() == Op::Address);
        // SAFETY: it is of that kind.
        unsafe { api::GetGEPSourceElementType(self) }
    }

    fn is_access(self) -> bool {
        matches!(self.op(), Op::Load | Op::Store | Op::AtomicUpdate | Op::CompareExchange)
    }

    pub fn is_volatile(self) -> bool {
        assert!(self.is_access());
        // SAFETY: it is of that kind.
        unsafe { api::GetVolatile(self) != 0 }
    }

    pub fn is_atomic(self) -> bool {
        assert!(self.is_access());
        // SAFETY: it is of that kind.
        unsafe { api::GetOrdering(self) != 0 }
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
        assert!(matches!(self.op(), Op::Add | Op::Sub | Op::Mul));
        // SAFETY: it is of that kind.
        unsafe { api::GetNSW(self) != 0 }
    }

    pub fn set_metadata(self, kind: &str, node: Value) {
        // SAFETY: the length is the name's.
        api::SetMetadata(self, unsafe { api::GetMDKindID(kind.as_ptr(), kind.len() as u32) }, node);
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
        // SAFETY: it has that successor.
        (0..api::GetNumSuccessors(terminator))
            .map(|i| unsafe { api::GetSuccessor(terminator, i) })
            .collect()
    }

    pub fn predecessors(self) -> Vec<Block> {
        api::BasicBlockAsValue(self).users().into_iter().map(Value::block).collect()
    }

    /// Adds an empty block before this one, and sends there every branch to this one.
    pub fn prepend(self) -> Block {
        let new = api::InsertBasicBlock(self, c"");
        for from in self.predecessors() {
            for (index, _) in from.successors().iter().enumerate().filter(|(_, to)| **to == self) {
                // SAFETY: it has that successor.
                unsafe { api::SetSuccessor(from.terminator(), index as u32, new) };
            }
        }
        new
    }
}
