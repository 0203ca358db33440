//! Arrays that are spread over the ranks: finding, reading, checking and drawing them.

mod animation;
pub mod checks;
pub mod declaration;
pub mod diverge;
mod exchanges;
pub mod field;
pub mod grid;
mod habit;
pub mod halo;
mod history;
mod inferred;
pub mod log;
mod nodes;
mod record;
pub mod rules;
mod save;
mod scene;
mod scout;
mod selection;
mod sketch;
mod store;
mod survey;
mod traffic;
pub mod view;
mod why;

pub use animation::Animation;
pub use nodes::Arrays;
pub use scene::{Answer, Question, Scenes};
pub use selection::Selection;
pub use sketch::image;
pub use store::go_to_store;
pub use survey::picture;
pub use traffic::disputed_borders;
pub use why::{elements_holding, why};
