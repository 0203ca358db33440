//! The surface that every picture is drawn on, and its encoding.

use std::sync::Once;

use anyhow::{Context, Result, ensure};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::{Axis, Spacing};
use super::colours::{INK, RULING};

pub(crate) type Area<'a> = DrawingArea<BitMapBackend<'a>, Shift>;
pub(crate) type Chart<'c, 'a> = ChartContext<'c, BitMapBackend<'a>, Cartesian2d<Axis, Axis>>;

const FONT: &str = "sans-serif";
pub(crate) const TITLE_HEIGHT: u32 = 34;
pub(crate) const X_LABEL_HEIGHT: u32 = 42;
/// Room for the name of the vertical axis.
pub(crate) const Y_NAME_WIDTH: u32 = 30;

pub struct Picture {
    width: u32,
    height: u32,
    rgb: Vec<u8>,
}

impl Picture {
    pub(crate) fn draw(
        (width, height): (u32, u32),
        paint: impl FnOnce(&Area) -> Result<()>,
    ) -> Result<Picture> {
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            let font = dejavu::sans::regular();
            let registered = plotters::style::register_font(FONT, FontStyle::Normal, font);
            assert!(registered.is_ok(), "the embedded font is valid");
        });
        let mut rgb = vec![255; width as usize * height as usize * 3];
        paint(&BitMapBackend::with_buffer(&mut rgb, (width, height)).into_drawing_area())?;
        Ok(Picture { width, height, rgb })
    }

    pub fn width(&self) -> u32 {
        self.width
    }

    pub fn png(&self) -> Result<Vec<u8>> {
        encode(std::slice::from_ref(self), None)
    }

    #[cfg(test)]
    pub(crate) fn count(&self, RGBColor(r, g, b): RGBColor) -> usize {
        self.rgb.chunks(3).filter(|pixel| *pixel == [r, g, b]).count()
    }
}

/// An animated PNG that loops. A viewer that cannot animate shows the first frame.
pub fn animate(frames: &[Picture], frames_per_second: u16) -> Result<Vec<u8>> {
    encode(frames, Some(frames_per_second))
}

fn encode(frames: &[Picture], frames_per_second: Option<u16>) -> Result<Vec<u8>> {
    let Picture { width, height, .. } = *frames.first().context("an animation needs a frame")?;
    ensure!(
        frames.iter().all(|frame| (frame.width, frame.height) == (width, height)),
        "the frames of an animation must have one size"
    );
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_deflate_compression(png::DeflateCompression::Level(2));
    encoder.set_filter(png::Filter::Up);
    if let Some(rate) = frames_per_second {
        encoder.set_animated(frames.len() as u32, 0)?;
        encoder.set_frame_delay(1, rate)?;
    }
    let mut writer = encoder.write_header()?;
    for frame in frames {
        writer.write_image_data(&frame.rgb)?;
    }
    writer.finish()?;
    Ok(bytes)
}

pub(crate) fn text(size: u32, across: HPos) -> TextStyle<'static> {
    (FONT, size).into_font().color(&INK).pos(Pos::new(across, VPos::Center))
}

pub(crate) fn label_font() -> TextStyle<'static> {
    (FONT, 15).into_font().color(&INK)
}

/// Writes `title` across the top of `area`, cut to fit, and returns the rest of the area.
pub(crate) fn titled<'a>(area: &Area<'a>, title: &str) -> Result<Area<'a>> {
    let room = (area.dim_in_pixel().0 as usize).saturating_sub(20) / 8;
    let mut shown: String = title.chars().take(room).collect();
    if shown.len() < title.len() {
        shown.push('…');
    }
    area.draw_text(&shown, &text(16, HPos::Left), (12, TITLE_HEIGHT as i32 / 2))?;
    Ok(area.margin(TITLE_HEIGHT, 0, 0, 0))
}

/// Two labelled axes that fill `area`, with `left` pixels for the vertical one.
pub(crate) fn chart<'c, 'a>(
    area: &'c Area<'a>,
    (x, y): (Axis, Axis),
    [x_name, y_name]: [&str; 2],
    left: u32,
) -> Result<Chart<'c, 'a>> {
    let mut chart = ChartBuilder::on(area)
        .x_label_area_size(X_LABEL_HEIGHT)
        .margin_left(8)
        .y_label_area_size(left - 8)
        .build_cartesian_2d(x, y)?;
    let (width, height) = chart.plotting_area().dim_in_pixel();
    // A row of cells has no second index to label.
    let is_row = y.spacing == Spacing::Whole && y_name.is_empty();
    chart
        .configure_mesh()
        .x_labels((width / (x.label_width() + 24)).clamp(2, 12) as usize)
        .y_labels(if is_row { 0 } else { (height / 28).clamp(3, 8) as usize })
        .x_desc(x_name)
        .y_desc(y_name)
        .label_style(label_font())
        .axis_style(INK)
        .bold_line_style(RULING)
        .draw()?;
    Ok(chart)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_animation_holds_every_frame() {
        let frames = [RED, BLUE, GREEN]
            .map(|colour| Picture::draw((4, 3), |area| Ok(area.fill(&colour)?)).unwrap());
        let bytes = animate(&frames, 5).unwrap();
        let mut reader = png::Decoder::new(std::io::Cursor::new(bytes)).read_info().unwrap();
        assert_eq!(reader.info().animation_control.unwrap().num_frames, 3);
        for frame in &frames {
            let mut rgb = vec![0; frame.rgb.len()];
            reader.next_frame(&mut rgb).unwrap();
            assert_eq!(rgb, frame.rgb);
        }
    }
}
