//! A function's instructions: what each touches, where control goes, and which registers are free.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result};
use haloscope_binary::frames::Frame;
use iced_x86::{
    Decoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register, RflagsBits,
};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use crate::listing::{FunctionText, Listing, PROBE, Statement, labels_in};

/// What inserted code uses, and must save where the program still needs it.
pub const R10: u8 = 1;
pub const R11: u8 = 2;
const CARRY: u8 = 8;
pub const FLAGS: u8 = 4 | CARRY;
const STATUS: u32 =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::CF | RflagsBits::PF;

/// By first line: the instruction's address, and what it is.
pub type Decoded = HashMap<usize, (u64, Instruction)>;

pub fn decode(object: &Path) -> Option<Decoded> {
    let each = haloscope_binary::at_symbols(object, |name, address, bytes| {
        let line = name.strip_prefix(PROBE)?.parse().ok()?;
        Some((line, (address, Decoder::new(64, bytes, 0).decode())))
    });
    Some(each?.into_iter().collect())
}

pub struct Op<'a> {
    pub text: Statement<'a>,
    pub instruction: Instruction,
    /// Whole registers, each with whether it is read and whether it is written.
    pub registers: Vec<(Register, bool, bool)>,
    pub reads_memory: bool,
    pub writes_memory: bool,
    pub next: Vec<usize>,
    /// Before it.
    pub live: u8,
    /// Only a guard that has failed led here.
    pub is_dropped: bool,
}

impl Op<'_> {
    pub fn is_inline_assembly(&self) -> bool {
        self.text.mnemonic.is_empty()
    }

    pub fn is_call(&self) -> bool {
        self.instruction.mnemonic() == Mnemonic::Call
    }

    /// `None` for a call through a pointer.
    pub fn callee(&self) -> Option<&str> {
        let target = self.text.operands.trim_matches('"');
        let is_direct = !target.starts_with('*') || target.contains("@GOTPCREL");
        is_direct.then(|| target.trim_start_matches('*').split(['@', '"']).next())?
    }

    pub fn register(&self, operand: u32) -> Option<Register> {
        let is_one = operand < self.instruction.op_count()
            && self.instruction.op_kind(operand) == OpKind::Register;
        is_one.then(|| self.instruction.op_register(operand))
    }

    pub fn memory_size(&self) -> u8 {
        self.instruction.memory_size().size().min(255) as u8
    }
}

pub struct Function<'a> {
    pub text: &'a FunctionText<'a>,
    pub ops: Vec<Op<'a>>,
    /// `None` if it cannot have history.
    pub frame: Option<Frame>,
    /// The first instruction after the frame is made.
    pub body: usize,
}

impl<'a> Function<'a> {
    pub fn new(
        text: &'a FunctionText<'a>,
        listing: &Listing,
        decoded: &Decoded,
        frames: &mut HashMap<u64, Frame>,
    ) -> Result<Function<'a>> {
        let mut factory = InstructionInfoFactory::new();
        let read = |statement: &Statement<'a>| {
            let found = decoded.get(&statement.first).context("an instruction has no label")?;
            Ok(op(*statement, found.1, &mut factory))
        };
        let ops = text.statements.iter().map(read).collect::<Result<Vec<_>>>()?;
        let skipped = usize::from(ops[0].instruction.mnemonic() == Mnemonic::Endbr64);
        let has_frame = matches!(&ops[skipped..], [push, set, _, ..]
            if push.instruction.mnemonic() == Mnemonic::Push
                && [push.register(0), set.register(0)] == [Some(Register::RBP); 2]);
        // The library's hooks keep only the sixteen registers of SSE.
        let is_wide = |op: &Op| {
            ["%ymm", "%zmm"].iter().any(|it| op.text.operands.contains(it))
                || op.registers.iter().any(|(it, ..)| it.is_k() || it.is_zmm() && it.number() >= 16)
        };
        let frame = frames.remove(&decoded[&text.statements[0].first].0);
        let frame = frame.filter(|_| has_frame && !ops.iter().any(is_wide));
        let makes_room = |op: &&Op| {
            op.register(0) == Some(Register::RSP) && op.instruction.try_immediate(1).is_ok()
        };
        // Pushes that follow the room are arguments.
        let rest = ops.get(skipped + 2..).unwrap_or_default();
        let saves =
            rest.iter().take_while(|op| op.instruction.mnemonic() == Mnemonic::Push).count();
        let body = skipped + 2 + saves + rest.iter().skip(saves).take(1).filter(makes_room).count();
        let mut function = Function { text, ops, frame, body };
        let leaves = function.link(listing);
        function.find_live(&leaves);
        Ok(function)
    }

    /// Returns the instructions that go somewhere unknown.
    fn link(&mut self, listing: &Listing) -> BTreeSet<usize> {
        let (count, labels) = (self.ops.len(), &self.text.labels);
        let target = |label: &str| labels.get(label).copied().filter(|&it| it < count);
        let mut leaves = BTreeSet::new();
        for index in 0..count {
            let op = &self.ops[index];
            let onward = Some(index + 1).filter(|&it| it < count);
            let mut jumps = Vec::from_iter(target(op.text.operands));
            let goes_on = match op.instruction.flow_control() {
                FlowControl::IndirectBranch => {
                    let recent = self.ops[index.saturating_sub(12)..=index].iter().rev();
                    let tables = recent.flat_map(|op| labels_in(op.text.operands));
                    let mut tables = tables.map(|table| listing.data(table, &[".long", ".quad"]));
                    let cases = tables.find(|it| !it.is_empty()).unwrap_or_default();
                    jumps.extend(cases.iter().filter_map(|case| target(labels_in(case.1).next()?)));
                    false
                }
                FlowControl::UnconditionalBranch => false,
                FlowControl::ConditionalBranch => true,
                flow => {
                    let ends = matches!(flow, FlowControl::Return | FlowControl::Exception)
                        || op.is_call() && op.callee().is_some_and(crate::calls::never_returns);
                    self.ops[index].next = Vec::from_iter(onward.filter(|_| !ends));
                    continue;
                }
            };
            leaves.extend(jumps.is_empty().then_some(index));
            jumps.extend(onward.filter(|_| goes_on));
            self.ops[index].next = jumps;
        }
        leaves
    }

    fn find_live(&mut self, leaves: &BTreeSet<usize>) {
        let bit = |register| match register {
            Register::R10 => R10,
            Register::R11 => R11,
            _ => 0,
        };
        let effect = |(index, op): (usize, &Op)| {
            if op.is_inline_assembly() || leaves.contains(&index) {
                return (R10 | R11 | FLAGS, 0);
            }
            let (mut used, mut killed) = (0, 0);
            for &(register, reads, _) in &op.registers {
                *(if reads { &mut used } else { &mut killed }) |= bit(register);
            }
            // `inc` leaves the carry alone, which must not keep the others alive.
            for (bit, flags) in
                [(CARRY, RflagsBits::CF), (FLAGS & !CARRY, STATUS & !RflagsBits::CF)]
            {
                used |= if op.instruction.rflags_read() & flags != 0 { bit } else { 0 };
                killed |= if op.instruction.rflags_modified() & flags == flags { bit } else { 0 };
            }
            if op.is_call() {
                // A nested procedure gets its host's frame in r10.
                let recent = &self.ops[index.saturating_sub(16)..index];
                let is_nested = op.callee().is_some_and(|name| name.contains('.'))
                    || recent.iter().any(|it| it.register(0) == Some(Register::R10));
                (used, killed) = (used | if is_nested { R10 } else { 0 }, R10 | R11 | FLAGS);
            }
            (used, killed)
        };
        let effects = Vec::from_iter(self.ops.iter().enumerate().map(effect));
        let mut is_changed = true;
        while std::mem::take(&mut is_changed) {
            for (index, (used, killed)) in effects.iter().enumerate().rev() {
                let live = used | self.live_after(index) & !killed;
                is_changed |= std::mem::replace(&mut self.ops[index].live, live) != live;
            }
        }
    }

    pub fn live_after(&self, index: usize) -> u8 {
        self.ops[index].next.iter().fold(0, |live, &next| live | self.ops[next].live)
    }

    pub fn predecessors(&self) -> Vec<Vec<usize>> {
        let mut all = vec![Vec::new(); self.ops.len()];
        for (index, op) in self.ops.iter().enumerate().filter(|(_, op)| !op.is_dropped) {
            op.next.iter().for_each(|&next| all[next].push(index));
        }
        all
    }

    /// Where each pass of an outermost loop begins, and where such loops are left.
    pub fn outer_loops(&self) -> [BTreeSet<usize>; 2] {
        let edges = (0u32..).zip(&self.ops).filter(|(_, op)| !op.is_dropped);
        let edges = edges.flat_map(|(from, op)| op.next.iter().map(move |&to| (from, to as u32)));
        let before = self.predecessors();
        let (mut heads, mut exits) = (BTreeSet::new(), BTreeSet::new());
        for part in kosaraju_scc(&DiGraph::<(), ()>::from_edges(edges)) {
            let inside = BTreeSet::from_iter(part.iter().map(|node| node.index()));
            let is_outside = |index: &usize| !inside.contains(index);
            if inside.len() > 1 {
                heads.extend(inside.iter().find(|&&it| before[it].iter().any(is_outside)));
                exits.extend(
                    inside.iter().flat_map(|&it| &self.ops[it].next).copied().filter(is_outside),
                );
            }
        }
        let exits = &exits - &heads;
        [heads, exits]
    }
}

fn op<'a>(
    text: Statement<'a>,
    decoded: Instruction,
    factory: &mut InstructionInfoFactory,
) -> Op<'a> {
    let nothing = || Decoder::new(64, &[0x90], 0).decode();
    let instruction = if text.mnemonic.is_empty() { nothing() } else { decoded };
    let info = factory.info(&instruction);
    let reads =
        |access| !matches!(access, OpAccess::Write | OpAccess::None | OpAccess::NoMemAccess);
    let writes = |access| {
        use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
        matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
    };
    let registers = info.used_registers().iter().map(|it| {
        let is_part = it.register().is_gpr8() || it.register().is_gpr16();
        let whole = it.register().full_register();
        // A write to part of r10 or r11 keeps the rest.
        let keeps = is_part && matches!(whole, Register::R10 | Register::R11);
        (whole, reads(it.access()) || keeps, writes(it.access()))
    });
    let memory = (0..instruction.op_count()).find(|&it| instruction.op_kind(it) == OpKind::Memory);
    let access = memory.map_or(OpAccess::None, |operand| info.op_access(operand));
    Op {
        text,
        instruction,
        registers: registers.collect(),
        reads_memory: reads(access),
        writes_memory: writes(access),
        next: Vec::new(),
        live: 0,
        is_dropped: false,
    }
}
