//! Writes a field to a file, a slab at a time.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use haloscope_grids::{Patch, with_element};
use haloscope_host::files;
use npyz::WriterBuilder;

use crate::nodes::Nodes;
use crate::selection::Part;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Npy,
    Csv,
    Png,
}

impl Format {
    pub fn of(path: &Path) -> Result<Format> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => Ok(Format::Npy),
            Some("csv") => Ok(Format::Csv),
            Some("png") => Ok(Format::Png),
            _ => bail!("--save writes .npy, .csv or .png, and {} is none of them", path.display()),
        }
    }
}

/// Writes the values as `.npy`, or else as `.csv`. A failure leaves an old file as it was.
pub fn values(nodes: &mut Nodes, part: &Part, path: &Path, format: Format) -> Result<()> {
    files::write_with(path, |file| {
        let mut file = BufWriter::with_capacity(1 << 18, file);
        let slabs = part.slabs().map(|slab| part.values(nodes, slab));
        match format {
            Format::Npy => npy(&mut file, &part.shape(), slabs)?,
            _ => csv(&mut file, &part.shape(), slabs)?,
        }
        Ok(file.flush()?)
    })
}

fn npy(
    file: impl Write,
    shape: &[usize],
    mut slabs: impl Iterator<Item = Result<Patch>>,
) -> Result<()> {
    let first = slabs.next().context("there are no cells")??;
    let shape: Vec<u64> = shape.iter().map(|&length| length as u64).collect();
    with_element!(first.element, T => {
        let options = npyz::WriteOptions::<T>::new().default_dtype().shape(&shape);
        let mut writer = options.writer(file).begin_nd()?;
        for slab in [Ok(first)].into_iter().chain(slabs) {
            writer.extend(slab?.bytes.as_chunks().0.iter().map(|&raw| T::from_ne_bytes(raw)))?;
        }
        Ok(writer.finish()?)
    })
}

/// One line for each row along the fastest axis; a 1-D field is one column.
fn csv(
    mut file: impl Write,
    shape: &[usize],
    slabs: impl Iterator<Item = Result<Patch>>,
) -> Result<()> {
    let width = if let [_, .., width] = shape { *width } else { 1 };
    let mut separators = (1..=width).map(|column| if column < width { ',' } else { '\n' }).cycle();
    for slab in slabs {
        for (number, separator) in slab?.numbers().zip(&mut separators) {
            write!(file, "{number}{separator}")?;
        }
    }
    Ok(())
}
