//! Plain numbers in, PNG out.
//!
//! Every picture is an opaque white card, so it reads the same on a light and a dark page. Colours
//! are safe for colour-blind readers, and whatever is marked also differs in shape.

mod axis;
mod canvas;
mod colours;
mod heat_map;
mod layout;
mod lines;
mod marks;
mod ranks;
mod waits;

pub use axis::short_number;
pub use canvas::{Picture, animate};
pub use colours::Scale;
pub use heat_map::HeatMap;
pub use layout::{Layout, Outline, Plane};
pub use lines::{LinePlot, Series, stack};
pub use marks::{Mark, MarkKind};
pub use ranks::rank_matrix;
pub use waits::{WaitGraph, Waiter};
