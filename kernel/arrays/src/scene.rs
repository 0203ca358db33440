//! What stands behind a picture, for a front end to move about in.
//!
//! While the job stands where the picture was taken, any part of the field is read from the ranks,
//! at the fineness asked for. Afterwards only the picture's own bins are given, so that one viewer
//! never mixes two moments.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use haloscope_grids::expression::Expr;
use haloscope_grids::task::{Goal, Outcome, Task};
use haloscope_grids::{Bins, Decomposition, Index, Number, Region};
use haloscope_job::Jobs;
use haloscope_job::debug::Standpoint;
use haloscope_report::Block;
use haloscope_report::pictures::Scale;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::field::Field;
use crate::nodes::{Arrays, Nodes};
use crate::selection::Part;
use crate::sketch::Sketch;

/// Numbers and blocks in all scenes together. Beyond it the oldest are forgotten.
const MOST_KEPT: usize = 4 << 20;
const MOST_SCENES: usize = 200;
/// In one answer, whatever a front end asks for.
const MOST_BINS: u64 = 1 << 20;

#[derive(Deserialize)]
pub struct Question {
    scene: String,
    #[serde(default)]
    frame: usize,
    /// The place, in the scene's list, of a block to show alone and with its ghosts.
    block: Option<usize>,
    #[serde(flatten)]
    wanted: Wanted,
}

#[derive(Deserialize)]
#[serde(tag = "wanted", rename_all = "lowercase")]
enum Wanted {
    Outline,
    /// With at most `most` bins along each axis.
    Tile {
        region: Region,
        most: Index,
    },
    Cell {
        cell: Index,
    },
}

/// Fields, and arrays of bytes that go with them.
pub type Answer = (Value, Vec<Vec<u8>>);

struct Tile {
    region: Region,
    /// Cells per bin.
    bin: Index,
    /// One for each bin of a plane; the least and the greatest for each bin of a line.
    values: Vec<f64>,
    /// For each bin, whether any rank has cells there.
    is_filled: Vec<bool>,
}

pub struct Scene {
    name: String,
    part: Part,
    /// The first frame's, for what all have in common.
    style: Value,
    scale: Scale,
    is_line: bool,
    frames: Vec<(String, Tile)>,
    /// `None` for an animation.
    standpoint: Option<Standpoint>,
}

/// Clones share them.
#[derive(Clone, Default)]
pub struct Scenes(Rc<RefCell<VecDeque<Scene>>>);

/// The least and the greatest of the values that have a place on a scale.
pub fn ends(values: impl Iterator<Item = f64>, scale: Scale) -> Option<(f64, f64)> {
    let placed = values.filter(|&it| it.is_finite() && (it > 0.0 || scale != Scale::Log));
    placed.map(|it| (it, it)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

impl Tile {
    fn of(bins: &Bins, is_line: bool) -> Tile {
        let shown = bins.values();
        let values = match is_line {
            true => bins
                .envelope()
                .into_iter()
                .flat_map(|it| <[f64; 2]>::from(it.unwrap_or_default()))
                .collect(),
            false => shown.iter().map(|it| it.unwrap_or_default()).collect(),
        };
        let is_filled = shown.iter().map(Option::is_some).collect();
        Tile { region: bins.whole, bin: bins.size, values, is_filled }
    }

    fn answer(&self, is_live: bool) -> Answer {
        let values = self.values.iter().flat_map(|it| it.to_le_bytes()).collect();
        let is_filled = self.is_filled.iter().map(|&it| it.into()).collect();
        (json!({"region": self.region, "bin": self.bin, "live": is_live}), vec![values, is_filled])
    }

    /// A cell's value, if it has a bin to itself.
    fn exact(&self, cell: Index) -> Option<f64> {
        let at =
            (self.bin == [1; 3] && self.region.contains(cell)).then(|| self.region.offset(cell))?;
        self.is_filled[at].then(|| self.values[at * self.values.len() / self.is_filled.len()])
    }
}

impl Scene {
    /// `range` is that of the colours. There is at least one sketch.
    pub fn new(
        part: Part,
        sketches: &[&Sketch],
        range: Option<(f64, f64)>,
        standpoint: Option<Standpoint>,
    ) -> Scene {
        let Sketch { axes, names, scale, marks, .. } = sketches[0];
        let is_line = axes.len() == 1;
        let marks = marks.iter().map(|(kind, cell, _)| json!({"name": kind.name(), "cell": cell}));
        let style = json!({
            "axes": axes, "names": names, "scale": scale, "range": range,
            "marks": marks.collect::<Value>(),
        });
        let frames = sketches.iter().map(|it| (it.title.clone(), Tile::of(&it.bins, is_line)));
        // A saved notebook outlives its kernel, and must not meet another's scene under its name.
        let name = format!("{:016x}", RandomState::new().hash_one(()));
        Scene { name, part, style, scale: *scale, is_line, frames: frames.collect(), standpoint }
    }

    fn size(&self) -> usize {
        let field = &self.part.field;
        self.frames.iter().map(|it| it.1.values.len()).sum::<usize>() + 64 * field.grid.blocks.len()
    }

    fn outline(&self, is_live: bool) -> Value {
        let Part { field, expr, ghosts, shift, .. } = &self.part;
        let blocks = field.grid.blocks.iter().map(
            |block| json!({"rank": block.rank, "owned": block.owned(), "held": held(field, block)}),
        );
        let frames =
            self.frames.iter().map(|(title, it)| json!({"title": title, "region": it.region}));
        // As JSON it takes tens of kilobytes, and so is not kept.
        let mut style = self.style.clone();
        style["palette"] = json!(self.scale.palette());
        json!({
            "style": style, "array": expr.to_string(), "dims": field.grid.dims,
            "domain": field.grid.domain, "shift": shift, "blocks": blocks.collect::<Value>(),
            "block": ghosts.then_some(0), "frames": frames.collect::<Value>(), "live": is_live,
        })
    }

    fn work(
        &self,
        nodes: &mut Nodes,
        block: Option<usize>,
        region: Region,
        goal: Goal,
    ) -> Result<Outcome> {
        let Field { grid, .. } = &self.part.field;
        let task = Task { expr: self.part.expr.clone(), region, ghosts: block.is_some(), goal };
        let alone = block
            .and_then(|at| Decomposition::new(grid.dims, grid.periodic, vec![grid.blocks[at]]));
        nodes.work(alone.as_ref().unwrap_or(grid), task)
    }

    fn cell(&self, question: &Question, cell: Index, nodes: Option<&mut Nodes>) -> Result<Value> {
        let Part { field, expr, .. } = &self.part;
        let chosen = question.block.map(|at| &field.grid.blocks[at]);
        let holder = chosen
            .map_or(field.grid.owner(cell), |it| held(field, it).contains(cell).then_some(it));
        let Some(holder) = holder else { return Ok(Value::Null) };
        let is_live = nodes.is_some();
        let value = match nodes {
            Some(nodes) => {
                let read = self.work(nodes, question.block, Region::cell(cell), Goal::Values)?;
                read.patches.iter().find_map(|it| it.get(cell))
            }
            None => self.frames[question.frame].1.exact(cell).map(Number::Double),
        };
        let element = Some(field.element(holder.id(), cell)).filter(|it| !it.is_empty());
        let has_history = is_live && matches!(expr, Expr::Operand(_));
        let subject = element.clone().unwrap_or_else(|| expr.to_string());
        Ok(json!({
            "value": value.map(|it| it.to_string()), "rank": holder.rank, "element": element,
            "ghost": !holder.owned().contains(cell), "live": is_live,
            "why": has_history.then(|| format!("%why --ranks {} {subject}", holder.rank)),
        }))
    }

    fn answer(&self, question: &Question, nodes: Option<&mut Nodes>) -> Result<Answer> {
        let field = &self.part.field;
        let nodes = nodes.filter(|it| self.standpoint == Some(it.job.standpoint()));
        let (_, kept) = self.frames.get(question.frame).context("there is no such frame")?;
        let block =
            question.block.map(|at| field.grid.blocks.get(at).context("there is no such block"));
        let whole = block.transpose()?.map_or(field.grid.domain, |it| held(field, it));
        Ok(match (&question.wanted, nodes) {
            (Wanted::Outline, nodes) => (self.outline(nodes.is_some()), Vec::new()),
            (Wanted::Cell { cell }, nodes) => (self.cell(question, *cell, nodes)?, Vec::new()),
            (Wanted::Tile { .. }, None) => kept.answer(false),
            (Wanted::Tile { region, most }, Some(nodes)) => {
                let region = region.intersect(&whole);
                ensure!(!region.is_empty(), "there are no cells there");
                let size = std::array::from_fn(|axis| {
                    Bins::size_for(&region, most[axis].clamp(1, 1 << 16))[axis]
                });
                let count =
                    (0..3).map(|axis| (region.size()[axis] as u64).div_ceil(size[axis] as u64));
                ensure!(count.product::<u64>() <= MOST_BINS, "that is more than a screen can show");
                let bins = self.work(nodes, question.block, region, Goal::Bins(size))?.bins;
                Tile::of(&bins.context("the nodes sent no picture")?, self.is_line).answer(true)
            }
        })
    }
}

/// The cells of a block, ghosts included, that its array has elements for.
fn held(field: &Field, block: &haloscope_grids::Block) -> Region {
    field
        .fits
        .get(&block.id())
        .map_or(block.owned(), |(_, fit)| block.held().intersect(&fit.stored))
}

impl Scenes {
    /// Returns `still` as the picture of that scene.
    pub fn keep(&self, scene: Scene, still: Block) -> Block {
        let (scenes, name) = (&mut *self.0.borrow_mut(), scene.name.clone());
        let mut size = scene.size() + scenes.iter().map(Scene::size).sum::<usize>();
        while (size > MOST_KEPT || scenes.len() >= MOST_SCENES)
            && let Some(oldest) = scenes.pop_front()
        {
            size -= oldest.size();
        }
        scenes.push_back(scene);
        Block::Scene(name, still.into())
    }

    pub fn answer(&self, question: &Question, arrays: &Arrays, jobs: &mut Jobs) -> Result<Answer> {
        let scenes = self.0.borrow();
        let scene = scenes.iter().find(|it| it.name == question.scene);
        let scene = scene.context("this kernel no longer has that view; run the cell again")?;
        scene.answer(question, jobs.open().map(|job| arrays.nodes(job)).as_mut())
    }
}
