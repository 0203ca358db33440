//! Watchpoints, one of gdb's for each rank.

use haloscope_base::{Language, Rank, RankSet};
use haloscope_gpu_abi::ARENA;
use haloscope_inspection::Breakpoint;

use crate::breakpoints::Entry;
use crate::error::unless_refused;
use crate::mi::{Field, quote};
use crate::{Debugger, Error, Result};

/// What the processor's four debug registers cover. Beyond that gdb would single-step the rank.
const MOST_BYTES: u64 = 32;
/// How far above the stack pointer an address is taken to be on the stack.
const STACK_REACH: u64 = 8 << 20;
/// A leaf function keeps its variables below the stack pointer.
const RED_ZONE: u64 = 128;

impl Debugger {
    pub(crate) fn watch(
        &mut self,
        watchpoint: &Breakpoint,
        ranks: &RankSet,
        expression: &str,
    ) -> Result<()> {
        for rank in ranks.iter() {
            if self.selected_frame(rank)?.language() == Language::Python {
                let why = "Python's values cannot be watched; use %break with a condition";
                return Err(Error::Refused(why.into()));
            }
            if self.kernel_focus(rank)?.is_some() {
                let why = "a real GPU's kernels cannot be watched; use %break with a condition";
                return Err(Error::Refused(why.into()));
            }
            let language = self.selected_frame(rank)?.language();
            let place = self.fixed_place(rank, expression, language)?;
            let watches_device = place.as_ref().is_some_and(|(.., at)| ARENA.contains(at));
            let command = match place {
                Some((language, place, _)) => {
                    format!("-break-watch --language {language} {}", quote(&place))
                }
                None => {
                    // gdb drops it without a word if it ever fails to unwind to its frame.
                    self.read_symbols(rank, |_| true)?;
                    format!("-break-watch {}", self.argument(rank, expression)?)
                }
            };
            let made = self.mi_in_frame(rank, &command)?;
            let number = made["wpt"]["number"].number().unwrap_or_default();
            let entry = Entry { watches_device, ..Entry::new(watchpoint.id, rank.into()) };
            self.breakpoints.entries.insert(number, entry);
            self.announce(rank)?;
            let kind = self.gdb.run(&format!("-break-info {number}"))?;
            if kind["BreakpointTable"]["body"][0]["type"] == "watchpoint" {
                return Err(Error::Refused(format!(
                    "the processor cannot watch `{expression}`; watch one variable or element"
                )));
            }
            if let Some(condition) = &watchpoint.condition {
                let condition = self.argument(rank, condition)?;
                self.mi_in_frame(rank, &format!("-break-condition {number} {condition}"))?;
            }
        }
        Ok(())
    }

    /// The memory that an expression names now, as a language, an expression in it and an address.
    ///
    /// Whoever watches `u[i]` wants to know who writes that cell, long after `u` and `i` have
    /// changed or gone. Only a variable on the stack is left to gdb, which knows when it dies.
    fn fixed_place(
        &mut self,
        rank: Rank,
        expression: &str,
        language: Language,
    ) -> Result<Option<(&'static str, String, u64)>> {
        let type_name = self.variable(rank, expression)?.type_name;
        let (address, syntax, type_name) = match language {
            Language::Fortran => {
                (format!("loc({expression})"), "c", crate::fortran::c_type(&type_name))
            }
            Language::Rust => (format!("&({expression}) as usize"), "rust", None),
            Language::C => (format!("(unsigned long)&({expression})"), "c", Some(&*type_name)),
            Language::Cpp | Language::Python => {
                (format!("(unsigned long)&({expression})"), "c++", Some(&*type_name))
            }
        };
        let mut number = |text: &str| -> Result<Option<u64>> {
            Ok(unless_refused(self.evaluate(rank, text))?.and_then(|value| value.parse().ok()))
        };
        // In Fortran `sizeof` fails on an element of a large array, which its type shows to be small.
        let is_scalar = language == Language::Fortran && type_name.is_some();
        if !is_scalar
            && number(&format!("sizeof({expression})"))?.is_none_or(|size| size > MOST_BYTES)
        {
            return Err(Error::Refused(format!(
                "`{expression}` is larger than the {MOST_BYTES} bytes that the processor can \
                 watch; watch one element or member"
            )));
        }
        let type_name = type_name
            .map(|name| name.trim_end_matches('&'))
            .filter(|it| !it.contains(['[', '(', '{']));
        let (Some(address), Some(type_name)) = (number(&address)?, type_name) else {
            return Ok(None);
        };
        let sp = self.mi(rank, "-data-evaluate-expression --frame 0 --language c $sp")?["value"]
            .address();
        let on_stack = sp.is_some_and(|sp| (sp - RED_ZONE..sp + STACK_REACH).contains(&address));
        Ok((!on_stack).then(|| (syntax, format!("*({type_name} *){address:#x}"), address)))
    }
}
