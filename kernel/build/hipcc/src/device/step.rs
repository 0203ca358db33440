//! A kernel as a function of its thread's indices, and the loop that calls it for a row of threads.

use std::mem::offset_of;

use haloscope_gpu_abi::code::{Row, position};

use super::Program;
use crate::llvm::{Builder, Compare, Kind, Linkage, Op, Type, Value};

/// The parameters that follow the kernel's own.
#[derive(Clone, Copy)]
pub struct Extra {
    /// In the order of `INDICES`.
    pub indices: [[Value; 3]; 4],
    /// A constant at each call, so that inlining keeps only one part of the function.
    pub mode: Value,
    /// The thread's linear index in its block.
    pub thread: Value,
    pub lanes: Value,
    pub frame: Value,
    /// The variables that are kept once for the whole row.
    pub steady: Value,
}

impl Extra {
    fn to_vec(self) -> Vec<Value> {
        let rest = [self.mode, self.thread, self.lanes, self.frame, self.steady];
        [self.indices.as_flattened(), &rest].concat()
    }
}

/// The function returns the thread's next position.
pub struct Step {
    pub function: Value,
    pub extra: Extra,
    /// Each of the kernel's parameters, and the structure that it points to if it is a copy.
    pub parameters: Vec<(Value, Option<Type>)>,
}

pub fn argument_address(builder: &Builder, arguments: Value, index: usize) -> Value {
    builder.load(Type::pointer(), builder.offset(arguments, index * size_of::<usize>()))
}

pub fn position_constant(position: i16) -> Value {
    Value::int(32, position as u64)
}

impl Step {
    /// With parameters like these, and no body.
    fn declare(program: &Program, own: Vec<(Value, Option<Type>)>) -> Step {
        let (int, own_types) = (Type::int(32), own.iter().map(|it| it.0.type_of()));
        let types: Vec<_> = own_types.chain([int; 14]).chain([Type::pointer(); 3]).collect();
        let function = program.module.add_function("__haloscope_step", int, &types);
        function.add_attribute("nounwind");
        let all = function.parameters();
        let parameters = own.iter().zip(&all).map(|(old, &new)| (new, old.1)).collect();
        let rest = &all[own.len()..];
        let indices = std::array::from_fn(|i| std::array::from_fn(|axis| rest[3 * i + axis]));
        let &[.., mode, thread, lanes, frame, steady] = rest else { unreachable!() };
        Step { function, extra: Extra { indices, mode, thread, lanes, frame, steady }, parameters }
    }

    /// Once every value that leaves its block lives in a variable.
    pub fn twin(&self, program: &Program) -> Step {
        let twin = Step::declare(program, self.parameters.clone());
        twin.function.copy_blocks_from(self.function);
        twin
    }

    /// Takes the kernel's body, and erases the kernel.
    pub fn from_kernel(program: &Program, kernel: Value) -> Step {
        let own = kernel.parameters();
        let step = Step::declare(program, own.iter().map(|it| (*it, it.by_value_type())).collect());
        let function = step.function;
        function.take_blocks_from(kernel);
        own.iter().zip(&step.parameters).for_each(|(old, new)| old.replace_with(new.0));
        kernel.erase();
        step.localise_indices(program);
        for exit in function.instructions().into_iter().filter(|i| i.op() == Op::Return) {
            Builder::before(exit).give_back(position_constant(position::FINISHED));
            exit.erase();
        }
        step
    }

    pub fn variables(&self) -> Vec<Value> {
        self.function.instructions().into_iter().filter(|i| i.op() == Op::Alloca).collect()
    }

    /// Whether the address lies in a structure that was passed by value.
    pub fn is_argument(&self, address: Value) -> bool {
        if address.op() == Op::Address {
            return self.is_argument(address.operand(0));
        }
        self.parameters.iter().any(|&(p, copied)| p == address && copied.is_some())
    }

    /// Whether an instruction's result depends on its operands alone, and is all that it does.
    pub fn is_pure(&self, instruction: Value) -> bool {
        // Of the intrinsics, these touch no memory.
        let is_maths = |callee: Value| {
            callee.name().starts_with("llvm.") && callee.has_attribute("speculatable")
        };
        match instruction.op() {
            Op::Load => self.is_argument(instruction.operand(0)),
            Op::Call => instruction.callee().is_some_and(is_maths),
            _ => instruction.is_arithmetic(),
        }
    }

    /// Replaces `threadIdx` and the like by local copies, which the optimiser dissolves.
    fn localise_indices(&self, program: &Program) {
        let instructions = self.function.instructions();
        let builder = Builder::before(instructions[0]);
        let copies = self.extra.indices.map(|axes| {
            let copy = builder.alloca(Type::int(32).array(3));
            for (axis, value) in axes.into_iter().enumerate() {
                builder.store(value, builder.offset(copy, 4 * axis));
            }
            copy
        });
        let pairs: Vec<_> = program.indices.into_iter().zip(copies).collect();
        for instruction in instructions {
            for (index, operand) in instruction.operands().into_iter().enumerate() {
                if let Some(local) = rebased(&builder, operand, &pairs) {
                    instruction.set_operand(index, local);
                }
            }
        }
    }

    /// Starts the function that the runtime calls for a row. `hints` names its loops' metadata.
    pub fn begin_entry(&self, program: &Program, name: &str, hints: &str) -> Entry {
        let (module, int) = (&program.module, Type::int(32));
        self.function.add_attribute("alwaysinline");
        let function = module.add_function(name, Type::void(), &[Type::pointer(); 4]);
        function.add_unwind_table();
        (1..4).for_each(|index| function.add_parameter_attribute(index, "noalias"));
        let &[packed, row, lanes, frame] = &function.parameters()[..] else { unreachable!() };
        let builder = Builder::at_end(function.append_block());
        let unpack = |(index, &(parameter, copied)): (usize, &(Value, Option<Type>))| {
            let address = argument_address(&builder, packed, index);
            let Some(of) = copied else { return builder.load(parameter.type_of(), address) };
            let copy = builder.alloca(of);
            copy.set_alignment(64);
            builder.copy(copy, address, module.size_of(of));
            copy
        };
        let arguments = self.parameters.iter().enumerate().map(unpack).collect();
        let field = |offset| builder.load(int, builder.offset(row, offset));
        let index = |i, axis| field(offset_of!(Row, indices) + 4 * (3 * i + axis));
        let indices = std::array::from_fn(|i| std::array::from_fn(|axis| index(i, axis)));
        let (mode, thread) = (field(offset_of!(Row, position)), field(offset_of!(Row, base)));
        // An array on the stack would be shared by the iterations of a vectorised loop.
        let independent = self.variables().into_iter().all(Value::is_plain_variable);
        Entry {
            end: field(offset_of!(Row, end)),
            counter: builder.alloca(int),
            parallel: independent.then(|| module.metadata_pair(hints)),
            row: Extra { indices, mode, thread, lanes, frame, steady: Type::pointer().zero() },
            step: self.function,
            function,
            builder,
            arguments,
        }
    }
}

/// The same address within the copy, if `pointer` leads into one of the variables.
fn rebased(builder: &Builder, pointer: Value, copies: &[(Value, Value)]) -> Option<Value> {
    if (pointer.kind(), pointer.op()) == (Kind::Expression, Op::Address) {
        let base = rebased(builder, pointer.operand(0), copies)?;
        return Some(builder.address(pointer.indexed_type(), base, &pointer.operands()[1..]));
    }
    copies.iter().find(|(variable, _)| *variable == pointer).map(|(_, copy)| *copy)
}

pub struct Entry {
    pub function: Value,
    pub builder: Builder,
    /// What the runtime passed: the first thread's indices, the position, and the row's base.
    pub row: Extra,
    pub end: Value,
    /// A variable for the running x.
    pub counter: Value,
    step: Value,
    arguments: Vec<Value>,
    parallel: Option<[Value; 2]>,
}

impl Entry {
    /// Runs one thread, whose linear index is `row.thread + x`.
    pub fn call(&self, x: Value, mode: Value) -> Value {
        let mut extra = Extra { mode, thread: self.builder.add(self.row.thread, x), ..self.row };
        extra.indices[0][0] = x;
        self.builder.call(self.step, &[self.arguments.clone(), extra.to_vec()].concat())
    }

    /// Emits a loop over `first..end`. `body` returns the instructions that touch memory.
    pub fn for_each_thread(&self, first: Value, end: Value, body: impl Fn(Value) -> Vec<Value>) {
        let builder = &self.builder;
        let [test, pass, done] = [(); 3].map(|()| builder.new_block());
        // Once x is known not to be negative, a kernel may take it as signed or unsigned.
        let zero = Value::int(32, 0);
        let first = builder.select(builder.compare(Compare::SignedLess, first, zero), zero, first);
        builder.store(first, self.counter);
        builder.jump(test);
        builder.go_to(test);
        let x = builder.load(Type::int(32), self.counter);
        builder.branch(builder.compare(Compare::SignedLess, x, end), pass, done);
        builder.go_to(pass);
        let accesses = body(x);
        builder.store(builder.add(x, Value::int(32, 1)), self.counter);
        let back = builder.jump(test);
        if let Some([looped, group]) = self.parallel {
            back.set_metadata("llvm.loop", looped);
            accesses.iter().for_each(|access| access.set_metadata("llvm.access.group", group));
        }
        builder.go_to(done);
    }

    pub fn finish(self) -> Value {
        self.builder.finish();
        self.step.set_linkage(Linkage::Internal);
        self.function.set_linkage(Linkage::Internal);
        self.function
    }
}
