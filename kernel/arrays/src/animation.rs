//! A view at each pass of a line.

use anyhow::Result;
use haloscope_grids::Region;
use haloscope_grids::expression::Expr;
use haloscope_host::files;
use haloscope_report::pictures::animate;
use haloscope_report::{Block, Report, counted};

use crate::checks::{Check, Flow};
use crate::nodes::Nodes;
use crate::selection::Part;
use crate::sketch::Sketch;
use crate::view::View;

/// At this many, every other frame is dropped, so that a notebook stays small however long the run.
const MOST_FRAMES: usize = 64;
const FRAMES_PER_SECOND: u16 = 6;
/// Frames have half the bins of a still picture along each axis.
const COARSENESS: i64 = 2;

pub struct Animation {
    view: View,
    expr: Expr,
    /// With the line or plane that every frame shows.
    part: Option<(Part, Region)>,
    /// Each with the ends of its finite values.
    frames: Vec<(Sketch, [Option<f64>; 2])>,
    /// One in this many of the passes offered is kept.
    stride: u64,
    offered: u64,
}

impl Animation {
    pub fn new(view: View, expr: Expr) -> Animation {
        Animation { view, expr, part: None, frames: Vec::new(), stride: 1, offered: 0 }
    }

    pub fn boxed(self) -> Box<dyn Check> {
        Box::new(self)
    }
}

impl Check for Animation {
    fn magic(&self) -> &'static str {
        "view"
    }

    fn subject(&self) -> String {
        format!("the animation of `{}`", self.expr)
    }

    fn fresh(&self) -> Option<Box<dyn Check>> {
        Some(Animation::new(self.view.clone(), self.expr.clone()).boxed())
    }

    fn pass(&mut self, nodes: &mut Nodes, pass: u64) -> Result<Flow> {
        self.offered += 1;
        if !(self.offered - 1).is_multiple_of(self.stride) {
            return Ok(Flow::Go);
        }
        let (part, region) = match &mut self.part {
            Some(known) => known,
            unknown => {
                let part = self.view.selection.of(nodes, self.expr.clone())?;
                let region =
                    self.view.survey(nodes, &part, part.region, COARSENESS)?.sketch.bins.whole;
                unknown.insert((part, region))
            }
        };
        let mut found = self.view.survey(nodes, part, *region, COARSENESS)?;
        found.sketch.title += &format!(", pass {pass}");
        found.sketch.marks.clear();
        let ends = [found.summary.min, found.summary.max].map(|spot| spot.map(|spot| spot.value));
        self.frames.push((found.sketch, ends));
        if self.frames.len() == MOST_FRAMES {
            self.frames = std::mem::take(&mut self.frames).into_iter().step_by(2).collect();
            self.stride *= 2;
        }
        Ok(Flow::Go)
    }

    fn report(&mut self) -> Result<Report> {
        // One scale for all frames, or growth and decay would not show.
        let ends = self.frames.iter().flat_map(|(_, ends)| ends.iter().flatten().copied());
        let shown = self.frames.iter().flat_map(|(frame, _)| frame.bins.values()).flatten();
        let all =
            ends.chain(shown).filter(|&value| value.is_finite() && (value > 0.0 || !self.view.log));
        let ends = all.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let range = self.view.range.or(ends).or(Some((1.0, 1.0)));
        let draw = |(frame, _): &(Sketch, _)| Sketch { range, ..frame.clone() }.draw();
        let pictures = self.frames.iter().map(draw).collect::<Result<Vec<_>>>()?;
        let bytes = animate(&pictures, FRAMES_PER_SECOND)?;
        if let Some(path) = &self.view.save {
            files::write(path, &bytes)?;
        }
        let description = format!("animation: {}, {}", self.expr, counted(pictures.len(), "frame"));
        let image =
            Block::Image { mime: "image/png", bytes, width: pictures[0].width(), description };
        let mut report = Report::default().block(image).field("frames", pictures.len());
        report.blocks.extend(self.part.iter().flat_map(|(part, _)| part.field.note_blocks()));
        Ok(report)
    }
}
