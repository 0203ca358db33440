//! The calls at which a thread may give way to others, and their positions in source order.

use haloscope_base::whose::is_user_source;
use haloscope_gpu_abi::code::position::{IN_LIBRARY, LOCAL_BITS};

use super::Program;
use super::calls::Calls;
use crate::llvm::{Builder, Module, Op, Type, Value};

/// A function of the runtime whose first argument is its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hook {
    /// `__syncthreads`. It takes a predicate, and returns for how many threads that held.
    Barrier,
    /// A shuffle or vote. It takes a value and a source lane.
    Exchange,
    /// Waits for the lanes of the wavefront that are behind.
    Meet,
    /// The same, if its pointer leads to shared memory.
    MeetIfShared,
    /// The same, under a debugger.
    Line,
    /// Under a debugger, keeps the thread's frame until its block ends.
    Closing,
    /// These two surround a call to a function that has hooks.
    Enter,
    Leave,
}

const NAMES: [(Hook, &str); 8] = [
    (Hook::Barrier, "__haloscope_barrier"),
    (Hook::Exchange, "__haloscope_exchange"),
    (Hook::Meet, "__haloscope_meet"),
    (Hook::MeetIfShared, "__haloscope_meet_if_shared"),
    (Hook::Line, "__haloscope_line"),
    (Hook::Closing, "__haloscope_closing"),
    (Hook::Enter, "__haloscope_enter"),
    (Hook::Leave, "__haloscope_leave"),
];

impl Hook {
    pub fn of(instruction: Value) -> Option<Hook> {
        let name = instruction.callee_name()?;
        NAMES.iter().find(|(_, known)| *known == name).map(|(hook, _)| *hook)
    }

    pub fn insert(self, module: &Module, builder: &Builder, pointer: Option<Value>) {
        let (_, name) = NAMES[self as usize];
        let arguments: Vec<_> = [Value::int(32, 0)].into_iter().chain(pointer).collect();
        builder.call(runtime_function(module, name, Type::void(), &arguments), &arguments);
    }
}

pub fn runtime_function(module: &Module, name: &str, result: Type, arguments: &[Value]) -> Value {
    module.function(name).unwrap_or_else(|| {
        let parameters: Vec<_> = arguments.iter().map(|argument| argument.type_of()).collect();
        let function = module.add_function(name, result, &parameters);
        function.add_attribute("nounwind");
        function
    })
}

pub fn is_librarys(function: Value) -> bool {
    function.location().is_none_or(|at| !is_user_source(at.file))
}

/// The position of a function's start.
pub fn origin_of(function: Value) -> u32 {
    if is_librarys(function) { IN_LIBRARY } else { 0 }
}

/// Adds a hook before each line of the user's code, and one at the end of each kernel.
pub fn add_lines(program: &Program) {
    for function in program.module.definitions() {
        let has_lines = !is_librarys(function);
        let blocks = function.blocks();
        for (index, block) in blocks.iter().enumerate() {
            let mut line = 0;
            for instruction in block.instructions() {
                let (op, here) = (instruction.op(), instruction.line());
                let loops = instruction == block.terminator()
                    && block.successors().iter().any(|to| blocks[..=index].contains(to));
                // A lane that went round at once would pass those still in the loop's body.
                let starts_line = here != 0 && here != line && !matches!(op, Op::Phi | Op::Alloca);
                if loops && program.kernels.contains(&function)
                    || has_lines && (loops || starts_line)
                {
                    line = here;
                    Hook::Line.insert(&program.module, &Builder::before_line_of(instruction), None);
                }
                if op == Op::Return && program.kernels.contains(&function) {
                    Hook::Closing.insert(&program.module, &Builder::before(instruction), None);
                }
            }
        }
    }
}

/// Surrounds the calls that lead to hooks, and gives every hook its position.
pub fn number(program: &Program, calls: &Calls) {
    for (index, function) in program.module.definitions().into_iter().enumerate() {
        for call in function.instructions() {
            let behind = calls.behind(program, call);
            if behind.is_some_and(|reach| reach.foreign || !reach.hooks.is_empty()) {
                Hook::Enter.insert(&program.module, &Builder::before(call), None);
                let after = Builder::before(call);
                after.go_before(call.next());
                Hook::Leave.insert(&program.module, &after, None);
            }
        }
        let hooks = function.instructions().into_iter().filter(|&call| Hook::of(call).is_some());
        for (count, call) in (1..).zip(hooks) {
            let position = (index as u64) << LOCAL_BITS | u64::min(count, (1 << LOCAL_BITS) - 1);
            call.set_operand(0, Value::int(32, position | u64::from(origin_of(function))));
            // Otherwise the optimiser may join the calls of two branches into one.
            let hook = call.callee().expect("a hook is a call");
            ["convergent", "nomerge"].into_iter().for_each(|name| hook.add_attribute(name));
        }
    }
}
