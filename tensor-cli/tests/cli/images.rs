//! Images given to inputs of a narrow type, or to models that describe their pixels.

use tensor_core::io;
use tensor_core::prelude::*;
use tensor_onnx::proto::Message;
use tensor_onnx::toolkit;

use crate::{Folder, Outcome};

/// Gives one pixel, with red at 255, green at 0 and blue at 51, to a model that returns its input.
fn feed(ty: &str, metadata: &str, flags: &str) -> (Folder, Outcome) {
    let folder = Folder::new();
    io::save_image(folder.path("x.png"), &Tensor::from_slice(&[255u8, 0, 51], &[1, 1, 3]).unwrap()).unwrap();
    let header = format!(r#"<ir_version: 10, opset_import: ["" : 18], metadata_props: [{metadata}]>"#);
    folder.write(
        "m.onnx",
        toolkit::parse(format!("{header} g ({ty} x) => (y) {{ y = Identity (x) }}")).unwrap().encode_to_vec(),
    );
    let outcome = folder.run(&format!("run m.onnx --input x=x.png --outputs out{flags}"));
    (folder, outcome)
}

#[track_caller]
fn assert_fed(ty: &str, metadata: &str, flags: &str, expected: &[f32]) {
    let (folder, outcome) = feed(ty, metadata, flags);
    outcome.succeeds();
    let got = folder.read_tensor("out/output_0.pb").cast(DType::F32).unwrap().to_vec::<f32>().unwrap();
    assert!(got.len() == expected.len() && got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{got:?}");
}

#[test]
fn signed_bytes_take_the_whole_range_and_nothing_saturates() {
    assert_fed("int8[1, 3, 1, 1]", "", "", &[127.0, -128.0, -77.0]);
    assert_fed("int8[1, 3, 1, 1]", "", " --mean 128", &[127.0, -128.0, -77.0]);
    feed("int8[1, 3, 1, 1]", "", " --mean 100").1.fails(1, "from -100 to 155, which i8 cannot hold");
    feed("uint8[1, 3, 1, 1]", "", " --mean 1").1.fails(1, "which u8 cannot hold");
}

#[test]
fn a_model_chooses_the_order_and_the_range_of_its_pixels() {
    let tiny_yolo = r#""Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255""#;
    assert_fed("float[1, 3, 1, 1]", tiny_yolo, "", &[51.0, 0.0, 255.0]);
    assert_fed("float[1, 3, 1, 1]", tiny_yolo, " --mean 0.5,0,0", &[0.2, 0.0, 0.5]);
    assert_fed("float[1, 1, 1, 3]", r#""image.nominalpixelrange": "normalized_1_1""#, "", &[1.0, -1.0, -0.6]);
    assert_fed("uint8[1, 1, 1, 4]", r#""Image.BitmapPixelFormat": "Bgra8""#, "", &[51.0, 0.0, 255.0, 255.0]);
    assert_fed("uint8[1, 3, 1, 1]", r#""Image.NominalPixelRange": "NominalRange_16_235""#, "", &[235.0, 16.0, 60.0]);
    feed("float[1, 3, 1, 1]", r#""Image.BitmapPixelFormat": "Yuv""#, "").1.fails(1, r#"is "Yuv", not one of"#);
}
