//! What host code does with the device: launches, kernel loops and allocation.

use super::Translator;
use crate::symbols::{Procedure, Role, Space};
use crate::syntax::{Argument, Bracket, Expression, Kind, Launch, Reference, Statement, Term};

pub const FORM: &str =
    "a launch is written `call kernel<<<grid, block[, bytes[, stream]]>>>(arguments)`";
const LOOP_FORM: &str = "the only directive is `!$cuf kernel do[(n)] [<<<grid, block>>>]`";

fn is_cuda_option(argument: &Argument) -> bool {
    matches!(argument.keyword.as_deref(), Some("pinned" | "stream"))
}

impl Translator {
    pub(super) fn host_needs_change(statement: &Statement) -> bool {
        match &statement.kind {
            Kind::If { action, .. } => Self::host_needs_change(action),
            _ if ["allocate", "deallocate"].contains(&statement.keyword()) => {
                statement.terms.0[0].part().is_some_and(|it| it.list().iter().any(is_cuda_option))
            }
            _ => statement
                .terms
                .walk()
                .iter()
                .any(|it| matches!(it, Term::Group(Bracket::Chevrons, _))),
        }
    }

    /// A statement that [`Self::host_needs_change`], other than a well-formed launch.
    pub(super) fn host_action(&mut self, statement: &Statement) {
        let Some(mut call) =
            statement.terms.0[0].part().cloned().filter(|it| it.name.ends_with("allocate"))
        else {
            return self.refuse(FORM);
        };
        let options: Vec<_> = call.lists[0].extract_if(.., |it| is_cuda_option(it)).collect();
        self.write(call);
        for pinned in options.iter().filter(|it| it.keyword.as_deref() == Some("pinned")) {
            self.write(format!("{} = .true.", pinned.value));
        }
    }

    /// The call itself reaches the kernel's stub, which repeats it for every thread.
    pub(super) fn launch(&mut self, launch: &Launch) {
        let Launch { kernel, configuration, arguments } = launch;
        let procedure = self.find(kernel).and_then(|symbol| symbol.procedure.clone());
        if procedure.as_ref().is_some_and(|it| it.role.is_some_and(|role| role != Role::Kernel)) {
            return self
                .refuse(format!("`{kernel}` is not a kernel: it lacks `attributes(global)`"));
        }
        let given = |index: usize, keyword: &str| {
            let by_place = configuration.get(index).filter(|it| it.keyword.is_none());
            let by_name = configuration.iter().find(|it| it.keyword.as_deref() == Some(keyword));
            by_place.or(by_name).map(|argument| argument.value.to_string())
        };
        let (Some(grid), Some(block), ..=4) = (given(0, ""), given(1, ""), configuration.len())
        else {
            return self.refuse(FORM);
        };
        let spans_grid = procedure.as_ref().is_some_and(|it| it.spans_grid);
        if block == "*" || (grid == "*" && !spans_grid) {
            return self.refuse("`*` between chevrons is only for `!$cuf kernel do`, and for the grid of a `grid_global` kernel");
        }
        // It stands for as many blocks as the device runs at once.
        let grid = if grid == "*" { "1".into() } else { grid };
        let [bytes, stream] =
            [given(2, "bytes"), given(3, "stream")].map(|it| it.unwrap_or("0".into()));
        self.write(format!(
            "call haloscope_configure(haloscope_extent({grid}), haloscope_extent({block}), haloscope_int({bytes}, 8), haloscope_int({stream}, 8))"
        ));
        for (index, argument) in arguments.iter().enumerate() {
            self.check_argument(kernel, procedure.as_ref(), index, argument);
            if let Some(reference) = argument.value.as_reference().filter(|_| self.settings.checked)
            {
                self.announce_array(reference);
            }
        }
        self.write(format!("call {kernel} {}", Term::Group(Bracket::Round, arguments.clone())));
        self.write("call haloscope_launched()");
    }

    fn check_argument(
        &mut self,
        kernel: &str,
        procedure: Option<&Procedure>,
        index: usize,
        argument: &Argument,
    ) {
        let dummies = procedure.map_or(&[][..], |procedure| &procedure.dummies);
        let dummy = match &argument.keyword {
            Some(keyword) => dummies.iter().find(|(name, _)| name == keyword),
            None => dummies.get(index),
        };
        let is_hosts = match (argument.value.as_reference(), dummy) {
            (_, Some((_, true))) => false,
            // With no interface to go by, a scalar may be meant as a value.
            (Some(reference), _) => {
                self.is_host_data(reference) && (dummy.is_some() || self.is_array_valued(reference))
            }
            (None, dummy) => dummy.is_some() && !self.settings.unified,
        };
        if is_hosts {
            let value = argument.value.to_string();
            self.host_access(&format!("The kernel `{kernel}` is given a reference to `{value}`"));
        }
    }

    /// Lets the kernel's subscripts be checked against the whole array that an argument is part of.
    fn announce_array(&mut self, reference: &Reference) {
        let symbols = self.scopes.follow(self.scope, reference);
        let Some((last, outer)) = symbols.split_last() else { return };
        let is_whole = symbols.len() == reference.0.len() && outer.iter().all(|it| it.rank == 0);
        let is_data = last.space != Space::Unknown && !last.is_parameter;
        if is_whole && is_data && last.rank > 0 && !last.assumed_size && !symbols[0].is_optional {
            let names: Vec<_> = reference.0.iter().map(|part| part.name.as_str()).collect();
            let array = names.join("%");
            self.write(format!(
                "if (haloscope_is_contiguous({array})) call haloscope_array(haloscope_loc({array}), haloscope_sizeof({array}), '{array}', {}_4)",
                array.len()
            ));
        }
    }

    /// The loops then run in order on the host's thread, checked as device code.
    pub(super) fn directive(&mut self, statement: &Statement, later: &[Statement]) {
        let Some(depth) = loop_depth(&statement.terms) else { return self.refuse(LOOP_FORM) };
        let code = later.iter().filter(|statement| !matches!(statement.kind, Kind::Verbatim));
        let loops = code.take_while(|statement| matches!(statement.kind, Kind::Do { .. })).count();
        if self.role() != Role::Host || self.in_kernel_loop() {
            self.refuse("`!$cuf kernel do` cannot be used inside device code");
        } else if loops < depth {
            self.refuse(format!(
                "`!$cuf kernel do({depth})` must be followed by a tight nest of as many `do` loops"
            ));
        }
        self.write("call haloscope_kernel_loop()");
        self.after_directive = true;
    }
}

fn loop_depth(directive: &Expression) -> Option<usize> {
    let [kernel, loops, rest @ ..] = &directive.0[..] else { return None };
    let is_clause = |term: &Term| {
        matches!(term, Term::Group(Bracket::Chevrons, _))
            || ["reduce", "reduction"].contains(&term.name())
            || term.is(",")
    };
    (kernel.name() == "kernel" && loops.name() == "do" && rest.iter().all(is_clause))
        .then_some(())?;
    match loops.part()?.list() {
        [] => Some(1),
        [depth] => depth.value.to_string().parse().ok().filter(|&depth| depth > 0),
        _ => None,
    }
}
