//! Outer layers and corners that an exchange leaves out on every side, as correct programs do
//! where their stencil does not reach that far.

use std::collections::HashSet;

use haloscope_base::Finding;

use super::diagnose::Case;
use super::{Cause, Edges, Ghost, Options, Side, ghosts};
use crate::region::{minus, plus};
use crate::{Block, Decomposition};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Omitted {
    /// How many layers are exchanged, if that is not all.
    pub beyond: Option<i64>,
    pub corners: bool,
}

/// Some ghosts of one side, of which it is asked whether they are exchanged.
struct Strip<'a> {
    block: &'a Block,
    side: Side,
    all: Vec<Ghost>,
    wrong: Vec<Ghost>,
    /// Nothing nearer to the owned cells is wrong, which would explain these too.
    is_inside_right: bool,
}

struct Survey<'a> {
    grid: &'a Decomposition,
    edges: &'a Edges,
    earlier: &'a [Edges],
    options: &'a Options,
}

pub fn find(grid: &Decomposition, edges: &Edges, earlier: &[Edges], options: &Options) -> Omitted {
    let survey = Survey { grid, edges, earlier, options };
    let widest = grid.blocks.iter().flat_map(|block| block.ghost).max().unwrap_or(0);
    let all = options.depth.map_or(widest, |depth| depth.min(widest));
    let (faces, corners): (Vec<_>, Vec<_>) =
        Side::all(grid.dims).into_iter().partition(|side| side.normal().is_some());
    // A layer that is flat everywhere shows nothing, and may lie between two that do.
    let mut depth = all;
    for layer in (2..=all).rev() {
        match survey.is_left_out(&faces, layer - 1, layer) {
            Some(true) => depth = layer - 1,
            Some(false) => break,
            None => {}
        }
    }
    let corners = options.corners && survey.is_left_out(&corners, 0, depth) == Some(true);
    Omitted { beyond: (depth < all).then_some(depth), corners }
}

impl Survey<'_> {
    fn strip<'a>(&self, block: &'a Block, side: Side, inner: i64, outer: i64) -> Strip<'a> {
        let within =
            |depth: i64| Block { ghost: block.ghost.map(|it| it.min(depth)), ..*block }.held();
        let region = side.of(&block.owned(), &within(outer));
        let mut sent = ghosts(self.grid, self.edges, &self.options.boundaries, block, region);
        // A wall's rule may fill more layers than the exchange does.
        sent.retain(|ghost| !ghost.physical);
        let is_wrong = |ghost: &&Ghost| !ghost.actual.near(ghost.expected, self.options.tolerance);
        let (inside, all): (Vec<_>, Vec<_>) =
            sent.into_iter().partition(|ghost| within(inner).contains(ghost.cell));
        let wrong = all.iter().filter(is_wrong).copied().collect();
        Strip { block, side, all, wrong, is_inside_right: !inside.iter().any(|it| is_wrong(&it)) }
    }

    /// Of the ghosts on `sides` from beyond layer `inner` to layer `outer`. `None` if nothing shows.
    fn is_left_out(&self, sides: &[Side], inner: i64, outer: i64) -> Option<bool> {
        let on_each = |block| sides.iter().map(move |&side| self.strip(block, side, inner, outer));
        let mut strips: Vec<_> = self.grid.blocks.iter().flat_map(on_each).collect();
        strips.retain(|strip| strip.is_inside_right && !self.is_passed_on(strip));
        let left: Vec<_> = strips.iter().flat_map(|it| &it.wrong).map(|it| it.actual).collect();
        // Where a field is flat or has not changed, a ghost is right with no exchange.
        let has_arrived = |strip: &Strip| {
            let own = strip.block.id();
            let is_telling = |ghost: &Ghost| {
                let inward = self.edges.get(own, minus(ghost.cell, strip.side.0));
                let before = self.earlier.first().and_then(|edges| edges.get(own, ghost.cell));
                ![inward, before].contains(&Some(ghost.actual)) && !left.contains(&ghost.actual)
            };
            strip.all.iter().any(is_telling)
        };
        let (right, wrong): (Vec<_>, Vec<_>) = strips.iter().partition(|it| it.wrong.is_empty());
        let is_exchanged = right.into_iter().any(has_arrived)
            || (!wrong.is_empty() && wrong.into_iter().all(|strip| self.is_misplaced(strip)));
        if is_exchanged { Some(false) } else { (!left.is_empty()).then_some(true) }
    }

    /// Whether a corner is a faithful copy of a ghost that is wrong in a neighbour's face.
    fn is_passed_on(&self, strip: &Strip) -> bool {
        let Some(first) = strip.wrong.first().filter(|_| strip.side.normal().is_none()) else {
            return false;
        };
        Side::faces(self.grid.dims).any(|(axis, face)| {
            let leads_there = face.0[axis] == strip.side.0[axis];
            let shift = minus(self.grid.wrap(first.cell), first.cell);
            let there =
                plus(first.cell, std::array::from_fn(|a| if a == axis { shift[a] } else { 0 }));
            let mut holders = self.grid.neighbours(strip.block, face).into_iter();
            leads_there && holders.any(|it| self.edges.get(it.id(), there) == Some(first.actual))
        })
    }

    fn is_misplaced(&self, Strip { block, side, all, wrong, .. }: &Strip) -> bool {
        let Survey { grid, edges, earlier, .. } = *self;
        let causes = Case { grid, edges, earlier, block, side: *side, all, wrong }.causes();
        let is_old =
            |cause: &Cause| matches!(cause, Cause::NeverWritten(_) | Cause::PreviousPass(_));
        // A few values that repeat, as where a wave has not come yet, are found anywhere by chance.
        let values: HashSet<_> = wrong.iter().map(|it| it.actual.to_f64().to_bits()).collect();
        2 * values.len() > wrong.len() && !causes.is_empty() && !causes.iter().any(is_old)
    }
}

impl Omitted {
    /// `options`, narrowed to what is exchanged.
    pub fn narrow(self, options: &Options) -> Options {
        let (depth, corners) = (self.beyond.or(options.depth), options.corners && !self.corners);
        Options { depth, corners, ..*options }
    }

    pub fn finding(self, array: &str) -> Option<Finding> {
        let layers = self.beyond.map(|depth| match depth {
            1 => ("the ghost layers beyond the first".to_owned(), "--depth 1".to_owned()),
            _ => (format!("the ghost layers beyond the first {depth}"), format!("--depth {depth}")),
        });
        let corners = self.corners.then(|| ("the corners".to_owned(), "--no-corners".to_owned()));
        let (parts, options): (Vec<_>, Vec<_>) = layers.into_iter().chain(corners).unzip();
        let symptom =
            format!("On every side, the exchange of {array} leaves out {}.", parts.join(" and "));
        let diagnosis = format!(
            "They hold other values than their owners, and were not compared. That is right if no stencil reads them before the next exchange; `{}` then says so.",
            options.join(" ")
        );
        let finding = Finding::warning("halo.not-exchanged", symptom).because(diagnosis);
        let finding =
            finding.with("array", array).with("depth", self.beyond).with("corners", self.corners);
        (!parts.is_empty()).then_some(finding)
    }
}
