//! Executable statements, and the calls at which a thread gives way to others.
//!
//! The virtual GPU runs the lanes at the lowest position first. Positions rise through a procedure,
//! and a kernel's lie above those of all that it calls, so lanes that have parted come together.

use haloscope_gpu_abi::code::position::LOCAL_BITS;

use super::{Loop, Translator};
use crate::symbols::Role;
use crate::syntax::{Argument, Bracket, Expression, Kind, Part, Statement, Term};

const KERNEL_NUMBER: u32 = 0x7000;
const LAST_POSITION: u32 = (1 << LOCAL_BITS) - 1;

impl Translator {
    pub(super) fn executable(&mut self, statement: &Statement) {
        let loops = &self.unit().loops;
        let ended = match statement.kind {
            Kind::EndDo => loops.len().min(1),
            _ => loops
                .iter()
                .rev()
                .take_while(|it| it.last_label.is_some() && it.last_label == statement.label)
                .count(),
        };
        if self.role() != Role::Host || self.in_kernel_loop() || Self::host_needs_change(statement)
        {
            self.changed(statement, ended > 0);
        } else {
            self.keep(statement);
        }
        let is_kernel = std::mem::take(&mut self.after_directive);
        let unit = self.unit();
        unit.loops.truncate(unit.loops.len() - ended);
        match statement.kind {
            Kind::Do { last_label } => {
                unit.loops.push(Loop { last_label, earlier_meetings: unit.meetings, is_kernel });
            }
            Kind::Masked => unit.masks += 1,
            Kind::EndMasked => unit.masks = unit.masks.saturating_sub(1),
            _ => {}
        }
    }

    fn changed(&mut self, statement: &Statement, ends_loop: bool) {
        let label = statement.label.map(|label| format!("{label} ")).unwrap_or_default();
        if matches!(statement.kind, Kind::Clause | Kind::EndMasked) || self.unit().masks > 0 {
            let terms = self.operands(statement);
            return self.write(format!("{label}{}{terms}", statement.construct));
        }
        if !matches!(statement.kind, Kind::EndDo) {
            if !label.is_empty() && !ends_loop {
                self.write(format!("{label}continue"));
            }
            self.line_hook();
            self.action(statement);
        }
        if ends_loop {
            // A lane that went round at once would pass those still in the loop's body.
            self.line_hook();
            let unit = self.unit();
            if unit.loops.last().is_some_and(|it| it.earlier_meetings < unit.meetings) {
                self.meet();
            }
            match statement.kind {
                Kind::EndDo => self.keep(statement),
                _ => self.write(format!("{label}continue")),
            }
        }
    }

    fn action(&mut self, statement: &Statement) {
        let on_device = self.role() != Role::Host || self.in_kernel_loop();
        match &statement.kind {
            Kind::If { condition, action } => {
                let condition = match on_device {
                    true => self.read(statement, condition),
                    false => condition.clone(),
                };
                self.write(format!("if ({condition}) then"));
                self.action(action);
                self.write("end if");
            }
            Kind::Launch(_) if on_device => {
                self.refuse(
                    "launching a kernel from device code is not supported on the virtual GPU",
                );
            }
            Kind::Launch(launch) => self.launch(launch),
            _ if !on_device => self.host_action(statement),
            Kind::Assignment { target, value } => self.assignment(statement, target, value),
            _ => self.device_action(statement),
        }
    }

    fn device_action(&mut self, statement: &Statement) {
        let called = statement.terms.0.get(1).and_then(Term::part);
        let builtin =
            called.filter(|it| statement.keyword() == "call" && self.find(&it.name).is_none());
        let arguments = builtin.map_or(&[][..], Part::list);
        match (statement.keyword(), builtin.map_or("", |part| &part.name)) {
            (_, "syncthreads") => self.barrier(arguments.first()),
            // The copy is over at once, so there is nothing to wait for.
            (_, "pipelinememcpyasync") if arguments.len() == 2 => {
                let (target, value) = (arguments[0].value.clone(), arguments[1].value.clone());
                let copy =
                    Statement { kind: Kind::Assignment { target, value }, ..statement.clone() };
                self.action(&copy);
            }
            (_, "pipelinecommit" | "pipelinewaitprior") => self.write("continue"),
            (_, "syncwarp") => self.meet(),
            // Threads take turns, so memory is always in order.
            (_, "threadfence" | "threadfence_block" | "threadfence_system") => {
                self.write("continue")
            }
            ("return", _) => {
                self.closing();
                self.write("return");
            }
            ("allocate" | "deallocate", _) => self.write(&statement.text),
            ("print" | "write", _) => self.output(statement),
            (keyword, _) => {
                self.unit().calls_procedures |= keyword == "call";
                self.prepare(statement, &Self::without_keyword(statement));
                let terms = self.operands(statement);
                self.write(format!("{}{terms}", statement.construct));
            }
        }
    }

    fn barrier(&mut self, group: Option<&Argument>) {
        if let Some(Argument { value, .. }) = group {
            self.write(format!("if (.not. haloscope_spans_block({value})) then"));
            self.meet();
            self.write("else");
        }
        let position = self.meeting_place("syncthreads");
        self.write(format!("call haloscope_barrier({position}, 0_4)"));
        if group.is_some() {
            self.write("end if");
        }
    }

    /// Its first word could be mistaken for a variable of that name.
    fn without_keyword(statement: &Statement) -> Expression {
        let mut terms = statement.terms.0.clone();
        if let Some(first) = terms[0].part().filter(|_| Self::starts_with_keyword(statement)) {
            let lists = first.lists.iter().map(|list| Term::Group(Bracket::Round, list.clone()));
            let lists: Vec<_> = lists.collect();
            terms.splice(..1, lists);
        }
        Expression(terms)
    }

    fn starts_with_keyword(statement: &Statement) -> bool {
        let terms = &statement.terms.0;
        terms[0].part().is_some() && !terms.get(1).is_some_and(|it| it.is("=") || it.is("=>"))
    }

    fn operands(&mut self, statement: &Statement) -> String {
        let keyword =
            if Self::starts_with_keyword(statement) { statement.terms.name() } else { "" };
        format!("{keyword} {}", self.rewritten(&Self::without_keyword(statement)))
    }

    /// Writes what must come before `read` is evaluated.
    fn prepare(&mut self, statement: &Statement, read: &Expression) {
        self.check_host_data(read);
        if self.uses_shared(read) {
            self.meet();
            self.note_shared_reads(statement, read);
        }
    }

    fn read(&mut self, statement: &Statement, read: &Expression) -> Expression {
        self.prepare(statement, read);
        self.rewritten(read)
    }

    fn assignment(&mut self, statement: &Statement, target: &Expression, value: &Expression) {
        self.check_host_data(target);
        let mut stored = self.read(statement, value).to_string();
        // On hardware, all lanes of a warp load before any of them stores.
        let in_two_steps = self.uses_shared(target) && self.uses_shared(value);
        if in_two_steps {
            self.write(format!("associate (haloscope_value => ({stored}))"));
            stored = "haloscope_value".into();
        }
        if self.uses_shared(target) {
            self.meet();
        }
        let Some((element, conditions)) = target.as_reference().map(|it| self.reference(it)) else {
            return self.write(&statement.text);
        };
        // A store out of bounds is reported and left out.
        if conditions.is_empty() || self.has_effects(target) {
            self.write(format!("{element} = {stored}"));
        } else {
            self.write(format!("if ({}) {element} = {stored}", conditions.join(" .and. ")));
        }
        self.note_shared(target, true);
        if in_two_steps {
            self.write("end associate");
        }
    }

    /// A thread must not give way while it holds the unit, so calls are made beforehand.
    fn output(&mut self, statement: &Statement) {
        let operands = Self::without_keyword(statement);
        self.prepare(statement, &operands);
        let (mut terms, mut early) = (Vec::new(), Vec::new());
        for term in operands.0 {
            let alone = Expression(vec![term]);
            let is_call = alone.as_reference().is_some() && self.has_effects(&alone);
            let text = self.rewritten(&alone).to_string();
            if is_call {
                terms.push(format!("haloscope_item{}", early.len()));
                early.push(format!("haloscope_item{} => ({text})", early.len()));
            } else {
                terms.push(text);
            }
        }
        let output = format!("{} {}", statement.keyword(), terms.join(" "));
        if early.is_empty() {
            return self.write(output);
        }
        self.write(format!("associate ({})", early.join(", ")));
        self.write(output);
        self.write("end associate");
    }

    fn position(&mut self, local: u32) -> String {
        let scope = self.unit().scope as u32;
        let number =
            if self.role() == Role::Kernel { KERNEL_NUMBER } else { scope % KERNEL_NUMBER };
        format!("{}_4", number << LOCAL_BITS | local.min(LAST_POSITION))
    }

    fn next_position(&mut self) -> String {
        self.unit().position += 1;
        let local = self.unit().position;
        self.position(local)
    }

    pub(super) fn meeting_place(&mut self, name: &str) -> String {
        if matches!(self.role(), Role::Host | Role::Both) {
            self.refuse(format!("`{name}` can be used only in a kernel or device procedure"));
        }
        self.unit().meetings += 1;
        self.next_position()
    }

    /// Waits for the lanes of the warp that are behind.
    fn meet(&mut self) {
        let position = self.meeting_place("syncwarp");
        self.write(format!("call haloscope_meet({position})"));
    }

    /// Under a debugger, the threads of a block take turns at each of these.
    pub(super) fn line_hook(&mut self) {
        if self.settings.checked && self.role() != Role::Host {
            let position = self.next_position();
            self.out.hidden(format!("call haloscope_line({position})"));
        }
    }

    /// Under a debugger, a thread keeps its frame until its block ends.
    pub(super) fn closing(&mut self) {
        if self.settings.checked && self.role() == Role::Kernel {
            let position = self.position(LAST_POSITION);
            self.write(format!("call haloscope_closing({position})"));
        }
    }
}
