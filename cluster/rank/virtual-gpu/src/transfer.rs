//! Copies and fills: their checks, and their place in a stream.

use crate::Runtime;
use crate::check::{self, Span};
use crate::error::{Code, Result};
use crate::graphs::Work;
use crate::memory::{Kind, RegionRef};
use crate::rows::{Rows, Source, Transfer};
use crate::streams::Late;

#[derive(Clone, Copy)]
pub enum When {
    /// In this stream, and the call returns when it is done with the host's memory.
    Now(usize),
    InStream(usize),
}

impl Runtime {
    /// The part of a region that one side covers; `None` for the host's ordinary memory.
    fn span(
        &mut self,
        call: &str,
        rows: Rows,
        of: &Transfer,
        writes: bool,
    ) -> Result<Option<Span>> {
        Code::INVALID_VALUE.unless(rows.start != 0)?;
        Code::INVALID_PITCH.unless(of.width <= rows.pitch)?;
        let Some(region) = self.memory.around(rows.start) else { return Ok(None) };
        let offset = rows.start.wrapping_sub(region.base);
        let span = Span { region, offset, pitch: rows.pitch, width: of.width, height: of.height };
        if !region.holds(rows.start, span.extent()) {
            check::bounds::in_call(self, call, &span, writes);
            return Err(Code::INVALID_VALUE);
        }
        Ok(Some(span))
    }

    pub fn transfer(&mut self, call: &'static str, mut transfer: Transfer, when: When) -> Result {
        let (When::Now(handle) | When::InStream(handle)) = when;
        let stream = self.stream(handle)?;
        if matches!(when, When::Now(_)) {
            self.graphs.forbid_in_capture(handle)?;
        } else if self.graphs.capture(handle, || Work::Transfer(call, transfer)) {
            return Ok(());
        }
        if transfer.width == 0 || transfer.height == 0 {
            return Ok(());
        }
        let to = self.span(call, transfer.to, &transfer, true)?;
        let from = match transfer.from {
            Source::Rows(rows) => Some(self.span(call, rows, &transfer, false)?),
            Source::Pattern(..) => None,
        };
        Code::INVALID_VALUE
            .unless(to.is_some() || from.is_some() || self.node().reaches_pageable())?;

        if to.iter().chain(&from.flatten()).any(|span| span.region.kind == Kind::Variable) {
            self.bring_variables(stream);
        }
        let trace = self.trace();
        let pc = haloscope_runtime::own_call(&trace.0);
        let (ticket, clock) = self.issue(stream, call, trace);
        if self.is_checking() {
            check::transfer(self, to.as_ref(), from.flatten().as_ref());
        }
        if crate::run::is_watched() {
            self.memory.drop_guards();
        }
        let reach = |rows: &mut Rows, span: Option<Span>| {
            rows.start += span.filter(|_| self.memory.guarded).map_or(0, |span| span.region.alias);
        };
        reach(&mut transfer.to, to);
        if let Source::Rows(rows) = &mut transfer.from {
            reach(rows, from.flatten());
        }
        self.streams.put_off(stream, ticket, Late::Transfer(transfer, pc));

        // As in ROCm and CUDA, a copy to or from memory that is not pinned is never asynchronous, and
        // work that stays on one device always is.
        let device = |span: Option<Span>| {
            span.filter(|it| it.region.kind == Kind::Device).map(|it| it.region.device)
        };
        let stays_on_device =
            device(to).is_some() && from.is_none_or(|it| device(it) == device(to));
        let is_plain_call = matches!(when, When::Now(_));
        if is_plain_call && !stays_on_device || to.is_none() || matches!(from, Some(None)) {
            self.wait_for(&clock);
        } else {
            // A debugger should find there what the line has put there.
            if is_plain_call {
                self.streams.land(&clock);
            }
            for (span, writes) in [(to, true), (from.flatten(), false)] {
                span.inspect(|span| {
                    self.memory.watch(span.region, span.range(), writes, stream, ticket)
                });
            }
        }
        Ok(())
    }

    /// CUDA, unlike ROCm, holds a copy to its stated direction.
    pub fn check_direction(&self, to: usize, from: usize, kind: u32) -> Result {
        Code::INVALID_DIRECTION.unless(kind <= 4)?;
        let known = |at| self.memory.around(at).is_some_and(|r: RegionRef| r.kind != Kind::Literal);
        let (to_device, from_device) = (matches!(kind, 1 | 3), matches!(kind, 2 | 3));
        let holds = (!to_device || known(to)) && (!from_device || known(from));
        Code::INVALID_VALUE.unless(holds || !self.modules.only_cuda())
    }
}
