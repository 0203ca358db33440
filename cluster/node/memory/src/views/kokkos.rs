//! Kokkos's Views, and `mdspan`, on which those since 4.7 are built.

use anyhow::{Context, Result, bail};

use super::{Axis, Strided, packed};
use crate::scope::{Gdb, Leaves};

/// The arguments of the first template of this name, where they are numbers.
fn arguments(heading: &str, name: &str) -> Option<Vec<i64>> {
    let list = heading.split_once(name)?.1.split('>').next()?;
    let number = |it: &str| it.trim().trim_end_matches(['u', 'U', 'l', 'L']).parse::<u64>().ok();
    Some(list.split(',').filter_map(number).map(|it| it as i64).collect())
}

fn laid(extents: &[i64], is_right: bool, pitch: Option<i64>) -> Vec<Axis> {
    let (mut extents, pitch) = (extents.to_vec(), pitch.filter(|&it| it > 0));
    is_right.then(|| extents.reverse());
    let mut axes = packed(&extents, pitch);
    is_right.then(|| axes.reverse());
    axes
}

fn with_strides(extents: &[i64], strides: impl Iterator<Item = i64>) -> Vec<Axis> {
    extents.iter().zip(strides).map(|(&extent, stride)| Axis { lower: 0, extent, stride }).collect()
}

/// Every implementation names its members differently, and keeps them in one order: the extents that
/// are not constants, and then any strides.
pub fn mapped(gdb: &mut Gdb, head: &str, leaves: &Leaves) -> Result<Strided> {
    let heading = gdb.heading(head)?;
    let stored = leaves.0.iter().filter(|it| it.path.ends_with(']'));
    let (pitch, others): (Vec<_>, Vec<_>) =
        stored.partition(|it| it.path.contains("padded_stride"));
    let mut numbers = others.into_iter().map(|it| it.value);
    let known = arguments(&heading, "extents<").context("its extents cannot be read")?;
    let extents = Vec::from_iter(
        known.into_iter().map(|it| if it < 0 { numbers.next().unwrap_or(0) } else { it }),
    );
    let layouts = ["layout_left", "layout_right", "layout_stride"];
    let axes = match layouts.into_iter().filter_map(|it| Some((heading.find(it)?, it))).min() {
        Some((_, "layout_stride")) => with_strides(&extents, numbers),
        Some((_, layout)) => {
            let is_right = layout == "layout_right";
            let fastest = if is_right { extents.last() } else { extents.first() };
            let padding = arguments(&heading, "_padded<")
                .and_then(|it| it.first().copied())
                .filter(|&it| it > 0);
            let rounded =
                padding.zip(fastest).map(|(step, extent)| (extent + step - 1) / step * step);
            laid(&extents, is_right, pitch.first().map(|it| it.value).or(rounded))
        }
        None => bail!("its layout is not left, right or strided"),
    };
    // A View's count of references comes first.
    let data =
        leaves.0.iter().rfind(|it| it.is_pointer).context("it has no pointer to its elements")?;
    Ok(Strided {
        pointer: format!("({head}){}", data.path),
        first: data.value as u64,
        axes,
        notation: None,
    })
}

pub fn legacy(gdb: &mut Gdb, head: &str, leaves: &Leaves) -> Result<Strided> {
    let offset = gdb.heading(&format!("({head}).m_map.m_impl_offset"))?;
    let extent = |(axis, known)| {
        if known > 0 { Ok(known) } else { leaves.number(&format!(".m_dim.N{axis}")) }
    };
    let known = arguments(&offset, "ViewDimension<").context("its extents cannot be read")?;
    let extents = known.into_iter().enumerate().map(extent).collect::<Result<Vec<_>>>()?;
    let stride = leaves.number(".m_impl_offset.m_stride").ok();
    let axes = if offset.contains("LayoutStride") {
        with_strides(
            &extents,
            (0..).map_while(|it| leaves.number(&format!(".m_stride.S{it}")).ok()),
        )
    } else if offset.contains("LayoutRight") {
        // Here it is the slowest axis that has the padding.
        let mut axes = laid(&extents, true, None);
        axes.iter_mut().zip(stride).for_each(|(axis, stride)| axis.stride = stride);
        axes
    } else {
        laid(&extents, false, stride)
    };
    leaves.strided(head, ".m_impl_handle", axes, None)
}
