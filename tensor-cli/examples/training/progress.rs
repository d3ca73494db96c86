//! The progress bar and the loss plot of the training examples.

use std::path::Path;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use plotters::prelude::*;

pub fn bar(label: String, steps: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len} {msg} ({eta} left)")?;
    Ok(ProgressBar::new(steps as u64).with_style(style).with_prefix(label))
}

/// Writes an SVG of the loss at each step, with its moving average.
pub fn plot(path: &Path, losses: &[f32]) -> Result<()> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (720, 400)).into_drawing_area();
        area.fill(&WHITE)?;
        let top = losses.iter().copied().filter(|loss| loss.is_finite()).fold(0.1, f32::max);
        let mut chart = ChartBuilder::on(&area)
            .margin(16)
            .x_label_area_size(40)
            .y_label_area_size(50)
            .build_cartesian_2d(0..losses.len().max(1), 0.0..top)?;
        chart.configure_mesh().light_line_style(TRANSPARENT).x_desc("step").y_desc("loss").draw()?;
        chart.draw_series(LineSeries::new(losses.iter().copied().enumerate(), BLUE.mix(0.25)))?;
        let window = losses.len() / 50 + 1;
        let mean = |(first, run): (usize, &[f32])| (first + window / 2, run.iter().sum::<f32>() / window as f32);
        chart.draw_series(LineSeries::new(losses.windows(window).enumerate().map(mean), BLUE.stroke_width(2)))?;
        area.present()?;
    }
    Ok(tensor_core::internal::write_file(path, svg.as_bytes())?)
}
