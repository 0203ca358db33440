//! Makes a breakpoint's sieve at its first hit, when gdb can say whether each part is right.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use bytemuck::Zeroable;
use haloscope_base::maps::{InFile, mappings};
use haloscope_base::{Language, Rank};
use haloscope_binary::places::{Number, Place};
use haloscope_binary::variables::Module;
use haloscope_inspection::{Action, Breakpoint, Reading, shorten_floats};
use haloscope_trail::sieve::{MOST_LOGGED, MOST_STEPS, Sieve, Step, evaluate};
use serde_json::Value;

use super::compile::{Witness, compile};
use crate::Debugger;
use crate::breakpoints::FALSE;
use crate::clock::Clock;
use crate::command::ThreadId;
use crate::fortran::spelled;
use crate::mi::Field;

thread_local! {
    /// By file. The ranks of a node share theirs.
    static MODULES: RefCell<HashMap<String, Option<Rc<Module>>>> = RefCell::default();
}

pub struct Hit<'a> {
    pub rank: Rank,
    pub thread: ThreadId,
    pub frame: &'a Value,
    pub clock: &'a Clock,
}

pub struct Standing<'a, 'm> {
    debugger: &'a mut Debugger,
    hit: &'a Hit<'a>,
    module: &'m Module,
    bias: u64,
    frame_pointer: u64,
    addresses: HashMap<String, Option<u64>>,
}

impl Standing<'_, '_> {
    pub fn read(&mut self, text: &str) -> Option<String> {
        let Hit { rank, thread, frame, .. } = *self.hit;
        match self.debugger.read_in(rank, thread, frame, text).ok()? {
            Reading::Value(value) => Some(value),
            Reading::Unreadable(_) => None,
        }
    }
}

impl<'m> Witness<'m> for Standing<'_, 'm> {
    fn candidates(&self, name: &str) -> Vec<Place<'m>> {
        self.module.places(self.hit.frame["addr"].address().unwrap_or_default(), self.bias, name)
    }

    fn run(&self, code: &[Step]) -> Option<u64> {
        evaluate(code, self.frame_pointer, &mut |address, size| self.hit.clock.load(address, size))
    }

    fn address(&mut self, expression: &str) -> Option<u64> {
        if !self.addresses.contains_key(expression) {
            let said = self.read(&format!("&({expression})")).unwrap_or_default();
            let digits = said.split_whitespace().find_map(|word| word.strip_prefix("0x"));
            self.addresses
                .insert(expression.into(), digits.and_then(|it| u64::from_str_radix(it, 16).ok()));
        }
        self.addresses[expression]
    }

    fn constant(&mut self, name: &str) -> Option<i64> {
        // A real number may be written as a whole one, but then has a half.
        let whole = self.read(&format!("{name} + 0"))?.parse().ok()?;
        (self.read(&format!("({name} * 0 + 1) / 2"))? == "0").then_some(whole)
    }
}

/// As gdb writes it.
pub fn written(bits: u64, number: Number) -> String {
    let (real, is_single) = (f64::from_bits(bits), number == Number::Single);
    match number {
        Number::Whole { is_signed: true, .. } => (bits as i64).to_string(),
        Number::Whole { .. } => bits.to_string(),
        Number::Pointer => format!("{bits:#x}"),
        _ if real.is_nan() => {
            let payload = (bits & ((1 << 52) - 1)) >> if is_single { 29 } else { 0 };
            format!("{}nan({payload:#x})", if real.is_sign_negative() { "-" } else { "" })
        }
        _ => {
            let mut text = [0u8; 32];
            let digits: libc::c_int = if is_single { 9 } else { 17 };
            // SAFETY: the format fits its arguments, and the length is the buffer's.
            let length = unsafe {
                libc::snprintf(text.as_mut_ptr().cast(), text.len(), c"%.*g".as_ptr(), digits, real)
            };
            shorten_floats(&String::from_utf8_lossy(&text[..length as usize]))
        }
    }
}

impl Debugger {
    pub(super) fn with_witness<T>(
        &mut self,
        hit: &Hit,
        work: impl FnOnce(&mut Standing, Language) -> Option<T>,
    ) -> Option<T> {
        let pc = hit.frame["addr"].address()?;
        let InFile { file, offset } = InFile::of(pc, &mappings(self.pid(hit.rank)?))?;
        let load = |file: &String| Module::load(Path::new(file)).map(Rc::new);
        let module =
            MODULES.with_borrow_mut(|all| all.entry(file).or_insert_with_key(load).clone())?;
        let bias = if module.has_code(pc) { 0 } else { pc - offset };
        let frame_pointer = self.register_of(hit.thread, "$rbp")?;
        let mut standing = Standing {
            debugger: self,
            hit,
            module: &module,
            bias,
            frame_pointer,
            addresses: HashMap::new(),
        };
        work(&mut standing, Language::of_file(hit.frame["file"].text()))
    }
}

impl Standing<'_, '_> {
    /// With the types of what it can log, which is nothing unless it is all that the breakpoint traces.
    pub fn sieve(
        &mut self,
        breakpoint: &Breakpoint,
        language: Language,
    ) -> Option<(Box<Sieve>, Vec<Number>)> {
        let term = |text: &str, standing: &mut Standing| {
            let text = spelled(text, language, standing.hit.frame["func"].text());
            compile(&text, language == Language::Fortran, standing)
        };

        let mut pieces = vec![Vec::new()];
        if let Some(condition) = &breakpoint.condition {
            pieces[0] = term(condition, self)?.truth().code;
            let holds = !FALSE.contains(&&*self.read(condition)?);
            (self.run(&pieces[0])? == u64::from(holds)).then_some(())?;
        }
        let traced = if let Action::Trace(all) = &breakpoint.action { &all[..] } else { &[] };
        let logged = traced.iter().map(|text| {
            // A pointer is written with what it points to.
            let term = term(text, self).filter(|it| it.number != Number::Pointer)?;
            (written(self.run(&term.code)?, term.number) == self.read(text)?).then_some(term)
        });
        let logged = logged
            .collect::<Option<Vec<_>>>()
            .filter(|all| all.len() <= MOST_LOGGED)
            .unwrap_or_default();
        pieces.extend(logged.iter().map(|term| term.code.clone()));

        let (mut sieve, steps) = (Box::new(Sieve::zeroed()), pieces.concat());
        (steps.len() <= MOST_STEPS).then(|| sieve.steps[..steps.len()].copy_from_slice(&steps))?;
        let mut end = 0;
        for (piece, its_end) in pieces.iter().zip(&mut sieve.ends) {
            end += piece.len() as u64;
            *its_end = end;
        }
        Some((sieve, logged.iter().map(|term| term.number).collect()))
    }
}
