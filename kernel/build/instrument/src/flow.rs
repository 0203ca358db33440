//! Follows values through registers, to tell a copy from a computation, and a load that is used
//! from one that is only passed on.

use std::collections::{BTreeMap, BTreeSet};

use haloscope_binary::frames::Shape;
use haloscope_trail::site::Effect;
use iced_x86::{Mnemonic, Register};

use crate::calls;
use crate::function::{Function, Op};
use crate::slots::{Place, Slots};

const XMM: usize = 16;
/// The integer arguments' registers, by their numbers.
const ARGUMENTS: [usize; 6] = [7, 6, 2, 1, 8, 9];
const MOST_PUSHED: u32 = 16;
const KEPT_BY_CALLS: [usize; 7] = [3, 4, 5, 12, 13, 14, 15];
/// They write part of a register, so what was in it is no operand.
const MERGING: [&str; 4] = ["cvt", "sqrt", "round", "set"];
/// They rearrange or mask bits, as the copy of a structure or the store of a bit-field does.
#[rustfmt::skip]
const SHUFFLING: [&str; 17] = [
    "mov", "cmov", "xchg", "push", "pop", "unpck", "punpck", "shuf", "pshuf", "pinsr", "pextr",
    "insertps", "extractps", "f", "sto", "lod", "leave",
];
const MASKING: [&str; 9] = ["and", "or", "xor", "not", "shl", "shr", "sal", "sar", "bt"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Other,
    /// A constant of this size.
    Given(u8),
    Integer,
    /// `first` is the first load that went into it.
    Float {
        size: u8,
        first: usize,
    },
    /// By a condition, among loads from `first` on.
    Chosen {
        size: u8,
        first: usize,
    },
    /// By this load, or as the result of this call, whose size is not known.
    Loaded {
        at: usize,
        size: u8,
    },
    FloatArgument(u8),
    IntegerArgument,
}

impl Value {
    fn meet(self, other: Value) -> Value {
        use Value::{Chosen, Float, Given, Integer};
        let chosen = |value| match value {
            Value::Loaded { at, size: size @ (4 | 8) } => Chosen { size, first: at },
            other => other,
        };
        match (chosen(self), chosen(other)) {
            _ if self == other => self,
            (Float { size, first }, Float { first: also, .. } | Chosen { first: also, .. })
            | (Chosen { first: also, .. }, Float { size, first }) => {
                Float { size, first: first.min(also) }
            }
            (Chosen { size, first }, Chosen { first: also, .. }) => {
                Chosen { size, first: first.min(also) }
            }
            (made @ (Float { .. } | Chosen { .. } | Integer), Given(_))
            | (Given(_), made @ (Float { .. } | Chosen { .. } | Integer)) => made,
            _ => Value::Other,
        }
    }
}

/// What is to be recorded and checked, by instruction.
#[derive(Default)]
pub struct Flow {
    /// The loads whose values are used, each with its size if it is used as a float.
    pub used: BTreeMap<usize, Option<u8>>,
    /// The loads among which a condition chooses. What becomes of them is not known.
    pub chosen: BTreeSet<usize>,
    /// The loads of private locals that are certainly set and finite.
    pub certain: BTreeSet<usize>,
    pub stored: BTreeMap<usize, Value>,
    /// A call's floating-point arguments, and where it may have others, as its site says that.
    pub passed: BTreeMap<usize, (Vec<Value>, u32)>,
    /// Those of the arguments that are also used otherwise, and may be none, by call and slot.
    pub kept: BTreeSet<(usize, u8)>,
    /// What is in rax and xmm0 when the frame is left.
    pub returned: BTreeMap<usize, [Value; 2]>,
}

#[derive(Clone, Default, PartialEq)]
struct State {
    registers: [Value; 32],
    spills: BTreeMap<i64, Value>,
    /// The private locals that may be unset, or not finite.
    doubtful: BTreeSet<i64>,
    /// The registers that were written since the last call, and those not read since.
    written: u32,
    unread: u32,
    /// How many words may have been put on the stack since.
    pushed: u32,
}

fn number(register: Register) -> Option<usize> {
    let whole = register.full_register();
    match whole {
        _ if whole.is_gpr64() => Some(whole.number()),
        _ => (whole.is_zmm() && whole.number() < 16).then(|| XMM + whole.number()),
    }
}

pub fn follow(function: &Function, slots: &Slots) -> Flow {
    let before = function.predecessors();
    let is_start = |index: usize| {
        before[index] != [index.wrapping_sub(1)] || function.ops[index - 1].next.len() > 1
    };
    let mut entry = State::default();
    ARGUMENTS.iter().for_each(|&it| entry.registers[it] = Value::IntegerArgument);
    (0..8).for_each(|it| entry.registers[XMM + it] = Value::FloatArgument(it as u8));
    let unset =
        slots.distinct.iter().filter(|(local, is_private)| *is_private && !local.is_parameter);
    entry.doubtful = unset.map(|(local, _)| local.offset).collect();
    // Handlers of exceptions have no way in that we know of.
    let orphans =
        (1..function.ops.len()).filter(|&it| before[it].is_empty() && !function.ops[it].is_dropped);
    let mut states: BTreeMap<usize, State> = orphans.map(|it| (it, State::default())).collect();
    states.insert(0, entry);
    let run = |start: usize, mut state: State, flow: &mut Flow| {
        let mut index = start;
        loop {
            state.pushed *= u32::from(index > function.body);
            Step { index, op: &function.ops[index], slots, state: &mut state, flow }.take();
            match function.ops[index].next[..] {
                // The way on from a guard is all that is left of its branch.
                [next] if !is_start(next) || before[next] == [index] && next > index => {
                    index = next
                }
                _ => return (state, &function.ops[index].next),
            }
        }
    };
    let mut open: BTreeSet<usize> = states.keys().copied().collect();
    while let Some(start) = open.pop_first() {
        let (state, next) = run(start, states[&start].clone(), &mut Flow::default());
        for &next in next {
            let merged =
                states.get(&next).map_or_else(|| state.clone(), |known| known.meet(&state));
            if states.get(&next) != Some(&merged) {
                states.insert(next, merged);
                open.insert(next);
            }
        }
    }
    let mut flow = Flow::default();
    for (&start, state) in &states {
        let (state, next) = run(start, state.clone(), &mut flow);
        for merged in next.iter().map(|it| &states[it]) {
            let unread = (0..32).filter(|it| state.unread >> it & 1 == 1);
            let held = unread.map(|it| (state.registers[it], Some(&merged.registers[it])));
            let spilled = state.spills.iter().map(|(at, &value)| (value, merged.spills.get(at)));
            flow.chosen.extend(held.chain(spilled).filter_map(|pair| match pair {
                (Value::Loaded { at, .. }, Some(Value::Float { .. } | Value::Chosen { .. })) => {
                    Some(at)
                }
                _ => None,
            }));
        }
    }
    flow
}

impl State {
    fn meet(&self, other: &State) -> State {
        let both = |(&at, value): (&i64, &Value)| Some((at, value.meet(*other.spills.get(&at)?)));
        State {
            registers: std::array::from_fn(|it| self.registers[it].meet(other.registers[it])),
            spills: self.spills.iter().filter_map(both).filter(|it| it.1 != Value::Other).collect(),
            doubtful: &self.doubtful | &other.doubtful,
            written: self.written | other.written,
            unread: self.unread & other.unread,
            pushed: self.pushed.max(other.pushed),
        }
    }
}

/// Whether it moves one whole value, unchanged.
pub fn is_move(op: &Op) -> bool {
    let name = op.text.mnemonic.trim_start_matches('v');
    let is_plain = matches!(
        name,
        "movq"
            | "movd"
            | "movss"
            | "movsd"
            | "movaps"
            | "movapd"
            | "movups"
            | "movupd"
            | "movdqa"
            | "movdqu"
    );
    !op.instruction.is_string_instruction()
        && (is_plain || matches!(op.instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Movzx))
}

struct Step<'a> {
    index: usize,
    op: &'a Op<'a>,
    slots: &'a Slots<'a>,
    state: &'a mut State,
    flow: &'a mut Flow,
}

impl Step<'_> {
    fn take(mut self) {
        let op = self.op;
        let leaves = op.instruction.mnemonic() == Mnemonic::Leave
            || op.instruction.mnemonic() == Mnemonic::Pop && op.register(0) == Some(Register::RBP);
        if leaves {
            self.flow.returned.insert(self.index, [0, XMM].map(|it| self.state.registers[it]));
        }
        if op.is_inline_assembly() {
            *self.state = State { written: u32::MAX, ..State::default() };
            return;
        }
        if op.text.operands.contains(crate::SIGNED_MARK) {
            return;
        }
        if op.reads_memory || op.writes_memory {
            for register in [op.instruction.memory_base(), op.instruction.memory_index()] {
                self.uses(self.value(register), None);
            }
        }
        // gcc pushes arguments, and clang stores them.
        let is_outgoing = op.writes_memory && op.instruction.memory_base() == Register::RSP
            || op.register(1) == Some(Register::RSP) && op.register(0) != Some(Register::RBP);
        let is_push = op.instruction.mnemonic() == Mnemonic::Push;
        self.state.pushed = if is_outgoing {
            MOST_PUSHED
        } else {
            MOST_PUSHED.min(self.state.pushed + u32::from(is_push))
        };
        match op.is_call() {
            true => self.call(),
            false if is_move(op) => self.copy(),
            false => self.compute(),
        }
    }

    fn value(&self, register: Register) -> Value {
        number(register).map_or(Value::Other, |it| self.state.registers[it])
    }

    fn read(&mut self, register: Register) -> Value {
        self.state.unread &= !number(register).map_or(0, |it| 1 << it);
        self.value(register)
    }

    fn set(&mut self, register: Register, value: Value) {
        if let Some(it) = number(register) {
            self.state.registers[it] = value;
            self.state.written |= 1 << it;
            self.state.unread |= 1 << it;
        }
    }

    fn uses(&mut self, value: Value, float: Option<u8>) {
        if let Value::Loaded { at, .. } = value {
            let known = self.flow.used.entry(at).or_default();
            *known = known.or(float);
        }
    }

    fn load(&mut self) -> Value {
        let size = self.op.memory_size();
        match self.slots.place(self.op) {
            Place::Ignored => Value::Other,
            Place::Constant => Value::Given(size),
            Place::Spill(at) => self.state.spills.get(&at).copied().unwrap_or_default(),
            place => {
                if matches!(place, Place::Private(it) if !self.state.doubtful.contains(&it.offset))
                {
                    self.flow.certain.insert(self.index);
                }
                Value::Loaded { at: self.index, size }
            }
        }
    }

    fn store(&mut self, mut value: Value) {
        match self.slots.place(self.op) {
            Place::Ignored | Place::Constant => return,
            Place::Spill(at) => {
                let end = at + i64::from(self.op.memory_size().max(1));
                let covered = Vec::from_iter(self.state.spills.range(at..end).map(|it| *it.0));
                covered.iter().for_each(|it| _ = self.state.spills.remove(it));
                self.state.spills.extend((value != Value::Other).then_some((at, value)));
                return;
            }
            Place::Private(local) => {
                value = if local.shape == Shape::Address { Value::Other } else { value };
                let is_sure = match value {
                    Value::Given(_) => true,
                    Value::Loaded { .. } => false,
                    _ => local.shape != Shape::Float,
                };
                match is_sure {
                    true => self.state.doubtful.remove(&local.offset),
                    false => self.state.doubtful.insert(local.offset),
                };
            }
            Place::Memory => {}
        }
        self.flow.stored.insert(self.index, value);
    }

    fn copy(&mut self) {
        let op = self.op;
        let is_spill = op.writes_memory && matches!(self.slots.place(op), Place::Spill(_));
        let value = match op.register(op.instruction.op_count() - 1) {
            Some(register) if is_spill => self.value(register),
            Some(register) => self.read(register),
            None if op.reads_memory => self.load(),
            None => Value::Given(0),
        };
        match op.register(0) {
            Some(register) => self.set(register, value),
            None => self.store(value),
        }
    }

    fn compute(&mut self) {
        let op = self.op;
        let name = op.text.mnemonic.trim_start_matches('v');
        let is_one_of = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        let is_vector = op.registers.iter().any(|it| it.0.is_zmm());
        let is_widening = matches!(op.instruction.mnemonic(), Mnemonic::Movsxd | Mnemonic::Movsx);
        let is_fused = is_vector && name.starts_with('f');
        let is_use = is_widening
            || is_fused
            || !is_one_of(&SHUFFLING) && (is_vector || !is_one_of(&MASKING));
        // In a conversion the operand's type comes first.
        let size =
            |kind: Option<usize>| kind.map(|at| if name[at..].starts_with("ss") { 4 } else { 8 });
        let is_conversion = name.starts_with("cvt");
        let (from, to) = name.split_once('2').filter(|_| is_conversion).unwrap_or((name, name));
        let kind = |part: &str, start: usize| {
            ["ss", "sd"]
                .iter()
                .find(|it| part.trim_end_matches(['l', 'q']).ends_with(**it))
                .map(|_| start + part.trim_end_matches(['l', 'q']).len() - 2)
        };
        let [operand, result] = [kind(from, 0), kind(to, name.len() - to.len())].map(size);

        let mut operands = Vec::from_iter(op.reads_memory.then(|| self.load()));
        let last = op.register(op.instruction.op_count().saturating_sub(1));
        for &(register, reads, _) in &op.registers {
            if reads
                && (!is_one_of(&MERGING) || last.map(Register::full_register) == Some(register))
            {
                operands.push(self.read(register));
            }
        }
        let value = self.combine(&operands, is_use, operand, result, is_vector);
        for &(register, _, writes) in &op.registers {
            if writes {
                let is_integer = register.is_gpr64() && matches!(value, Value::Float { .. });
                self.set(register, if is_integer { Value::Integer } else { value });
            }
        }
        if op.writes_memory {
            self.store(if is_use && !is_vector { Value::Integer } else { Value::Other });
        }
    }

    /// `operand` and `result` are the sizes of floats, where the instruction's name gives them.
    fn combine(
        &mut self,
        operands: &[Value],
        is_use: bool,
        operand: Option<u8>,
        result: Option<u8>,
        is_vector: bool,
    ) -> Value {
        let (mut first, mut size) = (self.index, result);
        // A change of sign works on a whole register, but only one value is in it.
        let is_packed = is_vector && operand.or(result).is_none();
        for &value in operands.iter().filter(|_| is_use) {
            let own = match value {
                Value::Loaded { at, size } => {
                    first = first.min(at);
                    Some(size)
                }
                Value::Float { size, first: earlier } | Value::Chosen { size, first: earlier } => {
                    first = first.min(earlier);
                    Some(size)
                }
                _ => None,
            };
            let own = own.filter(|it| is_packed && [4, 8].contains(it));
            size = size.or(own);
            if !is_packed || own.is_some() {
                self.uses(value, operand.or(own));
            }
        }
        match size {
            _ if operands.is_empty() && is_vector => Value::Given(0),
            Some(size) if is_use => Value::Float { size, first },
            _ if is_vector => Value::Other,
            _ if is_use || MASKING.iter().any(|it| self.op.text.mnemonic.starts_with(it)) => {
                Value::Integer
            }
            _ => Value::Other,
        }
    }

    fn call(&mut self) {
        let name = self.op.callee().unwrap_or_default();
        let (effect, size) = calls::effect(name);
        let State { registers, written, unread, .. } = *self.state;
        let count = 8 - ((unread >> XMM) as u8).leading_zeros() as usize;
        let floats =
            registers[XMM..XMM + count.max((effect == Effect::PrintStream).into())].to_vec();
        let given = ARGUMENTS.iter().enumerate().map(|(place, it)| (written >> it & 1) << place);
        let given = given.sum::<u32>() | std::mem::take(&mut self.state.pushed) << 8;
        let mut results = [Value::Loaded { at: self.index, size: 0 }; 2];
        if let Some(size) = calls::mathematics(name) {
            let operands = &registers[XMM..XMM + count.max(1)];
            results = [Value::Other, self.combine(operands, true, Some(size), Some(size), true)];
        } else if effect == Effect::None {
            results = [Value::Other; 2];
        } else {
            if effect == Effect::Print {
                let integers = ARGUMENTS.iter().filter(|&it| unread >> it & 1 == 1);
                integers.for_each(|&it| self.uses(registers[it], None));
            }
            let sized = |value| match value {
                Value::Loaded { at, size: 0 } if effect.is_output() => {
                    Value::Loaded { at, size: if size == 4 { 4 } else { 8 } }
                }
                other => other,
            };
            let is_spilled = |value: &Value| self.state.spills.values().any(|it| it == value);
            let kept = (0u8..)
                .zip(&floats)
                .filter(|(slot, value)| is_spilled(value) || unread >> XMM >> slot & 1 == 0);
            self.flow.kept.extend(kept.map(|(slot, _)| (self.index, slot)));
            self.flow.passed.insert(self.index, (floats.into_iter().map(sized).collect(), given));
            if !matches!(effect, Effect::Unknown | Effect::Mpi) {
                results = [Value::Integer, Value::Other];
            }
        }
        for index in (0..32).filter(|it| !KEPT_BY_CALLS.contains(it)) {
            self.state.registers[index] = Value::Other;
        }
        [self.state.registers[0], self.state.registers[XMM]] = results;
        (self.state.written, self.state.unread) = (0, 0);
    }
}
