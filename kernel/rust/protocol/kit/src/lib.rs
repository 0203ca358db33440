//! What a Rust cell has at hand. Data passes to and from the kernel in files.

use std::error::Error;
use std::path::PathBuf;
use std::time::SystemTime;

use ndarray::{Array, AsArray, Dimension, IntoDimension};
use plotters::coord::Shift;
use plotters::prelude::*;
use serde_json::{Value, json};

pub mod prelude {
    pub use crate::{figure, last_report, view};
}

/// The JSON of the last magic's report.
pub fn last_report() -> Value {
    let text = std::fs::read(exchange().join("report.json")).expect("the kernel writes the report");
    serde_json::from_slice(&text).expect("a report is JSON")
}

/// Shows an array, slice or `Vec` as `%view` does. The last axis runs across.
pub fn view<'a, A: Number + 'a, D: Dimension>(array: impl AsArray<'a, A, D>) -> View {
    let array = array.into();
    let bytes: Vec<u8> = array.iter().flat_map(|value| value.as_f64().to_ne_bytes()).collect();
    let file = fresh_file("f64");
    std::fs::write(&file, bytes).expect("cannot pass the array to the kernel");
    View(json!({"file": file, "shape": array.shape(), "title": "array", "log": false}))
}

/// Is shown at the end of its statement.
pub struct View(Value);

impl View {
    pub fn title(mut self, title: impl ToString) -> View {
        self.0["title"] = title.to_string().into();
        self
    }

    /// On a logarithmic scale.
    pub fn log(mut self) -> View {
        self.0["log"] = true.into();
        self
    }

    pub fn evcxr_display(&self) {}
}

impl Drop for View {
    fn drop(&mut self) {
        exhibit(json!({"array": self.0}));
    }
}

/// Shows what `draw` draws with plotters on a white area of `size` pixels.
#[track_caller]
pub fn figure(
    size: (u32, u32),
    draw: impl FnOnce(DrawingArea<BitMapBackend, Shift>) -> Result<(), Box<dyn Error>>,
) -> Figure {
    let file = fresh_file("png");
    let root = BitMapBackend::new(&file, size).into_drawing_area();
    let drawn = || -> Result<(), Box<dyn Error>> {
        root.fill(&WHITE)?;
        draw(root.clone())?;
        Ok(root.present()?)
    };
    if let Err(error) = drawn() {
        panic!("cannot draw the figure: {error}");
    }
    // It writes the file again when it is dropped.
    drop(root);
    exhibit(json!({"figure": {"file": file, "width": size.0}}));
    Figure
}

/// Has been shown.
pub struct Figure;

impl Figure {
    pub fn evcxr_display(&self) {}
}

/// The values that `%pull` has left for this cell.
#[doc(hidden)]
pub fn pulled<A: Number, D: Dimension>(shape: impl IntoDimension<Dim = D>) -> Array<A, D> {
    let bytes = std::fs::read(exchange().join("pulled")).expect("the kernel writes the values");
    let values = bytes.chunks_exact(size_of::<A>()).map(A::from_bytes).collect();
    Array::from_shape_vec(shape.into_dimension(), values).expect("the values fill the shape")
}

pub trait Number: Copy {
    fn as_f64(self) -> f64;
    fn from_bytes(bytes: &[u8]) -> Self;
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Number for $number {
            fn as_f64(self) -> f64 {
                self as f64
            }

            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_ne_bytes(bytes.try_into().expect("the bytes of one number"))
            }
        }
    )*};
}

numbers!(f32 f64 i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

impl Number for bool {
    fn as_f64(self) -> f64 {
        self.into()
    }

    fn from_bytes(bytes: &[u8]) -> bool {
        bytes != [0]
    }
}

fn exchange() -> PathBuf {
    std::env::var_os("HALOSCOPE_EXCHANGE").expect("this runs in a Rust cell").into()
}

fn fresh_file(ending: &str) -> PathBuf {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    exchange().join(format!("{}.{ending}", now.as_nanos()))
}

fn exhibit(description: Value) {
    println!("HALOSCOPE_EXHIBIT {description}");
}

/// Each cell is a library with its own copy of plotters, so each registers fonts as it is loaded.
#[used]
#[unsafe(link_section = ".init_array")]
static REGISTER_FONTS: extern "C" fn() = {
    extern "C" fn register() {
        for family in ["sans-serif", "serif", "monospace", "Arial"] {
            let font = dejavu::sans::regular();
            let _ = plotters::style::register_font(family, FontStyle::Normal, font);
        }
    }
    register
};
