//! Finds the objects in a picture, and draws a box around each.
//!
//! ```text
//! cargo run --release --example detect -- MODEL.onnx PICTURE.jpg BOXES.png [LABELS.txt]
//! ```
//!
//! The model is a YOLO of version 8 or later, whose one output is `[1, 4 + classes, anchors]`, or a DETR, with the
//! outputs `logits` and `pred_boxes`. It takes 640 by 640 pixels. The labels are a name for each class, one to a line.

use std::process::ExitCode;

use tensor_core::io::{load_image, save_image};
use tensor_core::ops::Resize;
use tensor_core::prelude::*;
use tensor_onnx::{Error, Model, Result};

const SIDE: usize = 640;
const MIN_SCORE: f64 = 0.5;
const MAX_OVERLAP: f64 = 0.45;
const COLOURS: [[u8; 3]; 5] = [[230, 25, 75], [60, 180, 75], [255, 225, 25], [0, 130, 200], [240, 50, 230]];

/// The picture as `[height, width, 3]` bytes, whatever its channels and depth.
fn as_rgb(picture: &Tensor) -> Result<Tensor> {
    let colours = if picture.shape()[2] < 3 {
        picture.at(idx![..., ..1])?.repeat([1, 1, 3])
    } else {
        picture.at(idx![..., ..3])
    }?;
    let white = if picture.dtype().is_float() { 1.0 } else { picture.dtype().limits().1.to_f64() };
    colours.cast(DType::F32)?.mul(255.0 / white)?.round()?.cast(DType::U8)
}

/// `[1, 3, SIDE, SIDE]` floats from 0 to 1: the picture in its own proportions, with grey below it or to its right.
/// Also gives the factor by which it grew.
fn letterbox(picture: &Tensor) -> Result<(Tensor, f64)> {
    let (height, width) = (picture.shape()[0], picture.shape()[1]);
    let scale = SIDE as f64 / height.max(width) as f64;
    let [rows, columns] = [height, width].map(|size| ((size as f64 * scale).round() as usize).max(1));
    let small = picture.permute([2, 0, 1])?.resize([rows, columns], Resize::LINEAR)?;
    let square = small.pad([(0, SIDE - rows), (0, SIDE - columns)], 114)?;
    Ok((square.cast(DType::F32)?.div(255)?.unsqueeze(0)?, scale))
}

/// The candidates: `[n, 4]` centres and sizes in the input's pixels, and `[n, classes]` scores.
fn candidates(model: &Model, pixels: Tensor) -> Result<(Tensor, Tensor)> {
    let input = &model.inputs()[0].name;
    if let [only] = model.outputs() {
        let rows = model.run([(input, pixels)])?.tensor(&only.name)?.at(idx![0])?.t()?;
        return Ok((rows.at(idx![.., ..4])?, rows.at(idx![.., 4..])?));
    }
    // DETR takes ImageNet's normalisation, gives boxes as shares of the input, and has a last class for "nothing".
    let per_channel = |values: [f32; 3]| Tensor::from_slice(&values, &[3, 1, 1]);
    let pixels = pixels.sub(per_channel([0.485, 0.456, 0.406]))?.div(per_channel([0.229, 0.224, 0.225]))?;
    let outputs = model.run([(input, pixels)])?;
    let scores = outputs.tensor("logits")?.softmax(-1)?.at(idx![0, .., ..-1])?;
    Ok((outputs.tensor("pred_boxes")?.at(idx![0])?.mul(SIDE)?, scores))
}

/// The corners, scores and classes of the likely candidates, less those that overlap a better one.
fn detections(candidates: &Tensor, scores: &Tensor) -> Result<[Tensor; 3]> {
    let is_likely = scores.max(1, false)?.gt(MIN_SCORE)?;
    let (scores, classes) = scores.at(idx![&is_likely])?.max_with_indices(1, false)?;
    let (centres, halves) = (candidates.at(idx![&is_likely, ..2])?, candidates.at(idx![&is_likely, 2..])?.div(2)?);
    let boxes = Tensor::concat(&[centres.sub(&halves)?, centres.add(&halves)?], 1)?;
    let staying = boxes.nms(&scores, Some(&classes), MAX_OVERLAP)?;
    Ok([boxes.at(idx![&staying])?, scores.at(idx![&staying])?, classes.at(idx![&staying])?])
}

fn draw(picture: &mut Tensor, [left, top, right, bottom]: [i64; 4], colour: [u8; 3]) -> Result<()> {
    let (colour, line) = (Tensor::vector(colour), 1 + picture.shape()[1] as i64 / 300);
    picture.assign_at(idx![top..top + line, left..right], &colour)?;
    picture.assign_at(idx![(bottom - line).max(0)..bottom, left..right], &colour)?;
    picture.assign_at(idx![top..bottom, left..left + line], &colour)?;
    picture.assign_at(idx![top..bottom, (right - line).max(0)..right], &colour)
}

fn detect(model: &str, source: &str, target: &str, labels: Option<&String>) -> Result<()> {
    let read = |path: &String| std::fs::read_to_string(path).map_err(|cause| Error::io(path, cause));
    let labels = labels.map(read).transpose()?.unwrap_or_default();
    let model = Model::load(model, &tensor_cpu::device())?;
    let mut picture = as_rgb(&load_image(source)?)?;

    let (pixels, scale) = letterbox(&picture)?;
    let (candidates, scores) = candidates(&model, pixels)?;
    let [boxes, scores, classes] = detections(&candidates, &scores)?;

    let (height, width) = (picture.shape()[0] as i64, picture.shape()[1] as i64);
    let boxes =
        boxes.div(scale)?.round()?.cast(DType::I64)?.clamp(0, Tensor::vector([width, height, width, height]))?;
    for (index, &corners) in boxes.to_vec::<i64>()?.as_chunks::<4>().0.iter().enumerate() {
        let (score, class) = (scores.get::<f32>(&[index])?, classes.get::<i64>(&[index])? as usize);
        let name = labels.lines().nth(class).map_or_else(|| format!("class {class}"), String::from);
        println!("{name}: {score:.2} at {corners:?}");
        draw(&mut picture, corners, COLOURS[class % COLOURS.len()])?;
    }
    save_image(target, &picture)
}

fn main() -> ExitCode {
    let outcome = match &Vec::from_iter(std::env::args())[1..] {
        [model, source, target, labels @ ..] if labels.len() <= 1 => detect(model, source, target, labels.first()),
        _ => Err(Error::Argument("expected MODEL.onnx PICTURE OUTPUT.png [LABELS.txt]".into())),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

#[test]
fn of_two_boxes_on_one_object_the_better_is_drawn() -> Result<()> {
    let candidates = Tensor::from_vec(vec![4f32, 4., 4., 4., 4., 3., 4., 4., 1., 1., 2., 2.], &[3, 4])?;
    let scores = Tensor::from_vec(vec![0.1f32, 0.6, 0.0, 0.9, 0.3, 0.2], &[3, 2])?;
    let [boxes, _, classes] = detections(&candidates, &scores)?;
    assert_eq!((boxes.to_vec::<f32>()?, classes.to_vec::<i64>()?), (vec![2., 1., 6., 5.], vec![1]));

    let mut picture = as_rgb(&Tensor::zeros(&[6, 8, 1], DType::U16)?)?;
    draw(&mut picture, [2, 1, 6, 5], [1, 0, 0])?;
    assert_eq!(picture.at(idx![..., 0])?.sum(1, false)?.to_vec::<u64>()?, [0, 4, 2, 2, 4, 0]);
    assert_eq!(letterbox(&picture)?.0.at(idx![0, 0, 479..481, 0])?.to_vec::<f32>()?, [0.0, 114.0 / 255.0]);
    Ok(())
}
