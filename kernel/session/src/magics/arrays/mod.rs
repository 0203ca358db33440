//! The magics that look at arrays.

mod diagnose;
mod diverge;
mod grid;
mod halo;
mod invariant;
mod lines;
mod view;

use super::Definition;

pub fn definitions() -> Vec<Definition> {
    vec![
        Definition::line::<diagnose::Diagnose>(),
        Definition::line::<grid::Grid>(),
        Definition::line::<view::View>(),
        Definition::cell::<view::Views>(),
        Definition::line::<halo::Halo>(),
        Definition::cell::<halo::Halos>(),
        Definition::line::<invariant::Invariant>(),
        Definition::cell::<invariant::Invariants>(),
        Definition::line::<diverge::Diverge>(),
    ]
}
