//! Turns the device code of one source file into an object file for the host.
//!
//! A checked build keeps the code as clang wrote it, and adds calls into the runtime. A release
//! build inlines everything, and turns each kernel into loops over its threads.

mod arguments;
mod calls;
mod copies;
mod descriptor;
mod graph;
mod hooks;
mod instrument;
mod libraries;
mod lockstep;
mod masks;
mod nests;
mod origin;
mod overflow;
mod recompute;
mod refuse;
mod regions;
mod resume;
mod retarget;
mod rows;
mod spread;
mod step;
mod symbols;

use std::collections::HashSet;

use anyhow::{Context, Result};
use haloscope_gpu_abi::code::Style;
use haloscope_gpu_abi::debug::{FUNCTION_SECTION, KERNEL_SECTION, MAX_THREADS};

pub use refuse::Refusals;

use crate::llvm::{Builder, Compare, Linkage, Module, Op, Session, Type, Value};
use calls::Calls;
use step::Step;

pub struct Settings<'a> {
    /// Ties the device code to its host code.
    pub id: &'a str,
    /// Named where a refusal has no line.
    pub source: &'a str,
    pub targets: &'a [String],
    pub wavefront: u32,
    pub checked: bool,
    /// Asks for assembly, to which history will be added.
    pub history: bool,
    pub cuda: bool,
    /// Whether device code may be linked with other files' (`-fgpu-rdc`).
    pub relocatable: bool,
}

/// The module, with what its IR no longer says.
struct Program<'a> {
    module: Module,
    settings: &'a Settings<'a>,
    kernels: Vec<Value>,
    /// The `__shared__` variables. All dynamic ones have become one.
    shared: Vec<Value>,
    dynamic_shared: Value,
    /// `threadIdx` and the like.
    indices: [Value; 4],
}

/// A kernel as the runtime will see it.
struct Compiled {
    name: String,
    style: Style,
    run: Value,
    entry: Option<Value>,
    shared_bytes: u64,
    max_threads: u64,
    frame_bytes: u64,
    parameter_bits: Vec<Option<u32>>,
    parameter_bytes: Vec<u64>,
}

/// The instruction set of release builds. Not the exact processor: other nodes run them too.
pub fn instruction_set() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    return if is_x86_feature_detected!("avx2") { "x86-64-v3" } else { "x86-64" };
    #[cfg(not(target_arch = "x86_64"))]
    "generic"
}

/// The error is a [`Refusals`] if the code uses what the virtual GPU lacks.
pub fn compile(session: Session, ir: &str, settings: &Settings) -> Result<Vec<u8>> {
    let retargeted = retarget::retarget(ir);
    let cpu = (!settings.checked).then(instruction_set);
    let module = Module::parse(session, &retargeted.ir, cpu)
        .context("the virtual GPU cannot translate this device code")?;
    drop_casts(&module);
    drop_hints(&module);
    let kernels = symbols::claim(&module, settings.relocatable);
    match settings.checked {
        true => libraries::flatten(&module)?,
        false => module.run("always-inline,globaldce")?,
    }
    refuse::check(&module, &retargeted.shared, settings)?;
    if !settings.checked {
        inline_everything(&module, &kernels)?;
    }
    let (program, variables) = symbols::lay_out(module, settings, kernels, &retargeted.shared);

    let calls = Calls::of(&program);
    refuse::check_shared_memory(&program, &calls)?;
    lockstep::add_meetings(&program, &calls);
    let calls = Calls::of(&program);
    let mut kernels: Vec<_> = program.kernels.iter().map(|&k| plan(&program, &calls, k)).collect();
    if settings.checked {
        hooks::add_lines(&program);
    }
    hooks::number(&program, &Calls::of(&program));
    if settings.checked {
        instrument::add_checks(&program);
        program.kernels.iter().copied().for_each(arguments::use_in_place);
        for function in program.module.definitions() {
            let is_kernel = program.kernels.contains(&function);
            function.set_section(if is_kernel { KERNEL_SECTION } else { FUNCTION_SECTION });
        }
    }
    if settings.history {
        overflow::mark(&program.module);
        program.module.definitions().into_iter().for_each(|it| it.add_attribute("noredzone"));
    }
    add_entries(&program, &mut kernels)?;
    descriptor::add(&program, &kernels, &variables);
    symbols::import_the_rest(&program.module);
    if !settings.checked {
        program.module.run("default<O3>")?;
        masks::skip_empty_stores(&program.module);
    }
    program.module.code(settings.history)
}

/// Casts between address spaces have become casts that do nothing, and hide where pointers lead.
fn drop_casts(module: &Module) {
    for cast in module.definitions().into_iter().flat_map(Value::instructions) {
        if cast.op() == Op::BitCast && cast.operand(0).type_of() == cast.type_of() {
            cast.replace_with(cast.operand(0));
            cast.erase();
        }
    }
}

/// These only steer the hardware's scheduler.
fn drop_hints(module: &Module) {
    let hints = ["s.sleep", "s.setprio", "sched.barrier"];
    let used = hints.iter().filter_map(|name| module.function(&format!("llvm.amdgcn.{name}")));
    used.flat_map(Value::users).for_each(Value::erase);
}

/// Leaves the blocks in source order, which the numbering of meetings needs.
fn inline_everything(module: &Module, kernels: &[Value]) -> Result<()> {
    module.strip_debug_information();
    for function in module.definitions() {
        if !kernels.contains(&function) && !function.has_attribute("noinline") {
            function.add_attribute("alwaysinline");
        }
    }
    // Each round may turn a call through a pointer into a direct one.
    module.run(&["always-inline,function(sroa<preserve-cfg>),globaldce"; 3].join(","))
}

/// Decides how a kernel will run. Its `run` is filled in later.
fn plan(program: &Program, calls: &Calls, kernel: Value) -> Compiled {
    let reach = calls.reach(kernel);
    let self_contained = !program.settings.checked && calls.is_self_contained(kernel);
    let style = match (self_contained, reach.cooperates()) {
        (true, true) if regions::can_split(kernel) => Style::Regions,
        (true, false) if reach.shared.is_empty() => Style::Rows,
        (true, false) => Style::Regions,
        (false, false) => Style::Threads,
        (_, true) => Style::Fibers,
    };
    let bounds = kernel.text_attribute("amdgpu-flat-work-group-size");
    let most = bounds.and_then(|bounds| bounds.rsplit(',').next()?.parse().ok());
    let bytes_of = |it: &Value| program.module.size_of(it.by_value_type().unwrap_or(it.type_of()));
    Compiled {
        name: kernel.name(),
        style,
        run: kernel,
        entry: program.settings.checked.then_some(kernel),
        shared_bytes: program.static_bytes(&reach.shared),
        max_threads: most.unwrap_or(MAX_THREADS as u64),
        frame_bytes: 0,
        parameter_bits: kernel.parameters().iter().map(|p| p.type_of().int_bits()).collect(),
        parameter_bytes: kernel.parameters().iter().map(bytes_of).collect(),
    }
}

/// Gives each kernel the function that the runtime calls.
fn add_entries(program: &Program, kernels: &mut [Compiled]) -> Result<()> {
    let mut steps = Vec::new();
    for kernel in kernels {
        if matches!(kernel.style, Style::Threads | Style::Fibers) {
            kernel.run = thread_entry(&program.module, kernel.run);
        } else {
            steps.push((Step::from_kernel(program, kernel.run), kernel));
        }
    }
    if steps.is_empty() {
        return Ok(());
    }
    const TIDY: &str = "sroa,early-cse,simplifycfg,early-cse";
    program.module.run(&format!("function({TIDY},loop-simplify)"))?;
    let cuts: Vec<_> = steps.iter().map(|(step, _)| regions::split(step)).collect();
    program.module.run("function(reg2mem)")?;
    let mut in_rows = Vec::new();
    for ((step, kernel), cuts) in steps.into_iter().zip(cuts) {
        let nests = nests::find(&step, &cuts.iter().map(|cut| cut.after).collect::<Vec<_>>());
        if kernel.style == Style::Rows && nests.is_empty() {
            in_rows.push((step, kernel));
        } else {
            let twin = (kernel.style == Style::Rows).then(|| step.twin(program));
            let regions = regions::make_resumable(program, &step, cuts, &nests);
            (kernel.style, kernel.frame_bytes) = (Style::Regions, regions.frame_bytes);
            kernel.run = resume::entry(program, &step, &regions, &kernel.name);
            in_rows.extend(twin.map(|it| (it, kernel)));
        }
    }
    program.module.run(&format!("function({TIDY})"))?;
    for (step, kernel) in in_rows {
        let (style, rows) = rows::entry(program, &step, &kernel.name);
        (kernel.style, kernel.run) = match (kernel.style, style) {
            (Style::Rows, _) => (style, rows),
            (_, Style::Rows) => (Style::RowsOrRegions, either(&program.module, rows, kernel.run)),
            _ => (Style::LongRowsOrRegions, either(&program.module, rows, kernel.run)),
        };
    }
    Ok(())
}

/// Runs `rows` if it is given no lanes, and else `regions`.
fn either(module: &Module, rows: Value, regions: Value) -> Value {
    let entry = module.add_function("__haloscope_either", Type::void(), &[Type::pointer(); 4]);
    entry.set_linkage(Linkage::Internal);
    entry.add_unwind_table();
    let (builder, parameters) = (Builder::at_end(entry.append_block()), entry.parameters());
    let ways = [rows, regions].map(|it| (it, builder.new_block()));
    let has_none = builder.compare(Compare::Equal, parameters[2], Type::pointer().zero());
    builder.branch(has_none, ways[0].1, ways[1].1);
    for (function, block) in ways {
        function.add_attribute("noinline");
        builder.go_to(block);
        builder.call(function, &parameters);
        builder.finish();
    }
    entry
}

/// Unpacks the arguments, and runs one thread.
fn thread_entry(module: &Module, kernel: Value) -> Value {
    kernel.set_linkage(Linkage::Internal);
    let entry = module.add_function("__haloscope_thread", Type::void(), &[Type::pointer()]);
    entry.set_linkage(Linkage::Internal);
    entry.add_unwind_table();
    let builder = Builder::at_end(entry.append_block());
    let unpack = |(index, parameter): (usize, &Value)| {
        let address = step::argument_address(&builder, entry.parameters()[0], index);
        match parameter.by_value_type() {
            Some(_) => address,
            None => builder.load(parameter.type_of(), address),
        }
    };
    let arguments: Vec<_> = kernel.parameters().iter().enumerate().map(unpack).collect();
    builder.call(kernel, &arguments);
    builder.finish();
    entry
}

impl Program<'_> {
    fn static_bytes(&self, shared: &HashSet<Value>) -> u64 {
        let fixed = shared.iter().filter(|&&variable| variable != self.dynamic_shared);
        fixed.map(|&variable| symbols::size_without_red_zone(self, variable)).sum()
    }
}
