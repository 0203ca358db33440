//! A view at each pass of a line.

use anyhow::{Context, Result};
use haloscope_grids::Region;
use haloscope_grids::expression::Expr;
use haloscope_host::files;
use haloscope_report::pictures::{Scale, animate};
use haloscope_report::{Block, Report, counted};

use crate::checks::{Check, Flow};
use crate::nodes::Nodes;
use crate::scene::{Scene, Scenes, ends};
use crate::selection::Part;
use crate::sketch::Sketch;
use crate::survey::Survey;
use crate::view::View;

/// At this many, every other frame is dropped, so that a notebook stays small however long the run.
const MOST_FRAMES: usize = 64;
const FRAMES_PER_SECOND: u16 = 6;
/// Frames have half the bins of a still picture along each axis.
const COARSENESS: i64 = 2;

pub struct Animation {
    view: View,
    expr: Expr,
    scenes: Scenes,
    /// With the line or plane that every frame shows.
    part: Option<(Part, Region)>,
    frames: Vec<Survey>,
    /// One in this many of the passes offered is kept.
    stride: u64,
    offered: u64,
}

impl Animation {
    pub fn new(view: View, expr: Expr, scenes: Scenes) -> Animation {
        Animation { view, expr, scenes, part: None, frames: Vec::new(), stride: 1, offered: 0 }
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
        Some(Animation::new(self.view.clone(), self.expr.clone(), self.scenes.clone()).boxed())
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
        self.frames.push(found);
        if self.frames.len() == MOST_FRAMES {
            self.frames = std::mem::take(&mut self.frames).into_iter().step_by(2).collect();
            self.stride *= 2;
        }
        Ok(Flow::Go)
    }

    fn report(&mut self) -> Result<Report> {
        // One scale for all frames, or growth and decay would not show.
        let scale = if self.view.log { Scale::Log } else { Scale::Linear };
        let ends = ends(self.frames.iter().flat_map(Survey::values), scale);
        let range = self.view.range.or(ends).or(Some((1.0, 1.0)));
        let sketches = Vec::from_iter(self.frames.iter().map(|frame| &frame.sketch));
        let draw = |&frame: &&Sketch| Sketch { range, ..frame.clone() }.draw();
        let pictures = sketches.iter().map(draw).collect::<Result<Vec<_>>>()?;
        let bytes = animate(&pictures, FRAMES_PER_SECOND)?;
        if let Some(path) = &self.view.save {
            files::write(path, &bytes)?;
        }
        let description = format!("animation: {}, {}", self.expr, counted(pictures.len(), "frame"));
        let image =
            Block::Image { mime: "image/png", bytes, width: pictures[0].width(), description };
        let (part, _) = self.part.as_ref().context("an animation needs a frame")?;
        let image = self.scenes.keep(Scene::new(part.clone(), &sketches, range, None), image);
        let mut report = Report::default().block(image).field("frames", pictures.len());
        report.blocks.extend(part.field.note_blocks());
        Ok(report)
    }
}
