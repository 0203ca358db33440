//! From grids and bins to pictures.

use std::ops::Range;

use anyhow::Result;
use haloscope_grids::{AXES, Bins, Decomposition, Index, Region};
use haloscope_report::Block;
use haloscope_report::pictures::{
    HeatMap, Layout, LinePlot, Mark, MarkKind, Outline, Picture, Plane, Scale, Series,
};

/// A 3-D grid is drawn in at most this many cuts.
const MOST_CUTS: usize = 4;

pub fn image(picture: &Picture, description: impl Into<String>) -> Result<Block> {
    let (bytes, width) = (picture.png()?, picture.width());
    Ok(Block::Image { mime: "image/png", bytes, width, description: description.into() })
}

/// A line or a plane of a field, ready to draw.
#[derive(Clone)]
pub struct Sketch {
    pub title: String,
    /// One cell thick, except along `axes`.
    pub bins: Bins,
    /// One axis, or two.
    pub axes: Vec<usize>,
    pub names: [&'static str; 3],
    /// What to add to a global index for the one that is shown.
    pub shift: Index,
    pub outlines: Vec<(Region, String)>,
    /// With the value there.
    pub marks: Vec<(MarkKind, Index, f64)>,
    pub scale: Scale,
    pub range: Option<(f64, f64)>,
}

impl Sketch {
    pub fn new(title: String, bins: Bins, axes: Vec<usize>) -> Sketch {
        let (outlines, marks, scale) = Default::default();
        Sketch {
            title,
            bins,
            axes,
            names: AXES,
            shift: [0; 3],
            outlines,
            marks,
            scale,
            range: None,
        }
    }

    /// Outlines the blocks that the sketch cuts through.
    pub fn outline_blocks(&mut self, grid: &Decomposition) {
        let outline =
            |block: &haloscope_grids::Block| (block.owned(), format!("rank {}", block.rank));
        self.outlines = grid.blocks.iter().map(outline).collect();
    }

    fn cells(&self, region: &Region, nth: usize) -> Range<i64> {
        region.shifted(self.shift).along(self.axes[nth])
    }

    fn at(&self, cell: Index, nth: usize) -> f64 {
        (cell[self.axes[nth]] + self.shift[self.axes[nth]]) as f64
    }

    pub fn draw(&self) -> Result<Picture> {
        let whole = &self.bins.whole;
        let cut = self.outlines.iter().map(|(region, label)| (region.intersect(whole), label));
        let outlines = cut.filter(|(region, _)| !region.is_empty());
        let marks = self.marks.iter().filter(|(_, cell, _)| whole.contains(*cell));
        let name = |nth: usize| self.names[self.axes[nth]].to_owned();
        if self.axes.len() == 1 {
            let cells = self.cells(whole, 0);
            let ends = outlines
                .map(|(region, _)| self.cells(&region, 0))
                .flat_map(|one| [one.start, one.end]);
            let inner = ends.filter(|&end| end > cells.start && end < cells.end);
            let plot = LinePlot {
                title: self.title.clone(),
                names: [name(0), String::new()],
                series: vec![Series { name: String::new(), points: self.points() }],
                log: self.scale == Scale::Log,
                range: self.range,
                borders: inner.map(|end| end as f64 - 0.5).collect(),
                marks: marks
                    .map(|&(kind, cell, value)| Mark { kind, at: (self.at(cell, 0), value) })
                    .collect(),
            };
            return plot.draw();
        }
        let both = |region: &Region| [0, 1].map(|nth| self.cells(region, nth));
        let map = HeatMap {
            title: self.title.clone(),
            plane: Plane { names: [name(0), name(1)], cells: both(whole) },
            bin: [0, 1].map(|nth| self.bins.size[self.axes[nth]]),
            values: self.bins.values(),
            scale: self.scale,
            range: self.range,
            outlines: outlines
                .map(|(region, label)| Outline { cells: both(&region), label: label.clone() })
                .collect(),
            marks: marks
                .map(|&(kind, cell, _)| Mark { kind, at: (self.at(cell, 0), self.at(cell, 1)) })
                .collect(),
        };
        map.draw()
    }

    /// A line through both extremes of each bin, so that no spike is lost.
    fn points(&self) -> Vec<(f64, f64)> {
        let width = self.bins.size[self.axes[0]];
        let starts = self.cells(&self.bins.whole, 0).step_by(width as usize);
        let mut points = Vec::new();
        for (start, ends) in starts.zip(self.bins.envelope()) {
            let x = (start + width / 2) as f64;
            points.extend(ends.into_iter().flat_map(|(low, high)| [(x, low), (x, high)]));
        }
        points.dedup();
        points
    }
}

/// Pictures of the blocks within `frame`, with each group of `faults` picked out.
pub fn layout(
    title: &str,
    grid: &Decomposition,
    frame: Region,
    faults: &[Vec<Region>],
    fault_name: &'static str,
) -> Result<Vec<Block>> {
    // A cut through each layer of blocks, or through each fault.
    let mut cuts: Vec<i64> = match faults {
        [] => grid.blocks.iter().map(|block| block.origin[2]).collect(),
        _ => faults
            .iter()
            .flat_map(|group| group.get(group.len() / 2))
            .map(|cells| cells.start[2])
            .collect(),
    };
    cuts.sort_unstable();
    cuts.dedup();
    let draw = |&z: &i64| {
        let flat = |region: &Region, z| {
            region.along(2).contains(&z).then(|| [region.along(0), region.along(1)])
        };
        // A ghost plane beyond the domain is drawn over the blocks next to it.
        let inside = z.clamp(grid.domain.start[2], grid.domain.end[2] - 1);
        let outline = |block: &haloscope_grids::Block| {
            Some(Outline {
                cells: flat(&block.owned(), inside)?,
                label: format!("rank {}", block.rank),
            })
        };
        let groups = faults
            .iter()
            .map(|group| group.iter().filter_map(|cells| flat(cells, z)).collect::<Vec<_>>());
        let title =
            if grid.dims == 3 { format!("{title}, cut at z = {z}") } else { title.to_owned() };
        let up = if grid.dims > 1 { "y" } else { "" };
        let picture = Layout {
            title: title.clone(),
            plane: Plane {
                names: ["x".into(), up.into()],
                cells: [frame.along(0), frame.along(1)],
            },
            blocks: grid.blocks.iter().filter_map(outline).collect(),
            faults: groups.filter(|group| !group.is_empty()).collect(),
            fault_name,
        };
        image(&picture.draw()?, format!("picture: {title}"))
    };
    cuts.iter().take(MOST_CUTS).map(draw).collect()
}
