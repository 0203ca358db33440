//! The picture of the cell that is wrong.

use anyhow::Result;
use haloscope_arrays::image;
use haloscope_flows::{Cause, Patch};
use haloscope_report::Block;
use haloscope_report::pictures::{HeatMap, LinePlot, Mark, MarkKind, Plane, Scale, Series};

pub fn draw(patch: &Patch, cause: &Cause, element: Option<&str>) -> Result<Block> {
    let rank = cause.moment.map_or(0, |it| it.rank);
    let title = format!("Around {} on rank {rank}", element.unwrap_or("the cell"));
    let mark = |at| Mark { kind: MarkKind::Alarm("the first wrong value"), at };
    let names = ["cells from it, along a row".to_owned(), "rows from it".to_owned()];
    let picture = match patch.cells[1] == (0..1) {
        true => {
            let points = patch.cells[0]
                .clone()
                .zip(&patch.values)
                .filter_map(|(at, value)| Some((at as f64, (*value)?)));
            let series = vec![Series { name: String::new(), points: points.collect() }];
            let marks = Vec::from_iter(cause.clash.map(|it| mark((0.0, it.wrong))));
            LinePlot {
                title: title.clone(),
                names: ["cells from it".into(), String::new()],
                series,
                marks,
                ..LinePlot::default()
            }
            .draw()?
        }
        false => HeatMap {
            title: title.clone(),
            plane: Plane { names, cells: patch.cells.clone() },
            bin: [1, 1],
            values: patch.values.clone(),
            scale: Scale::Linear,
            range: None,
            outlines: Vec::new(),
            marks: vec![mark((0.0, 0.0))],
        }
        .draw()?,
    };
    image(&picture, format!("picture: {title}"))
}
