//! Ordinary mistakes name their cause, unusual forms of an input give the plain form's result, and limits are kept.

use std::fs;

use tensor_core::io;
use tensor_core::prelude::*;
use tensor_onnx::proto::{Message, TensorProto};
use tensor_onnx::{Model, toolkit};

use crate::{Folder, model};

const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a21\nsize 12345\n";
const PAGE: &str = "\n<!DOCTYPE html>\n<html lang=\"en\"><body>Sign in</body></html>";

fn parsed(text: &str) -> Vec<u8> {
    toolkit::parse(format!(r#"<ir_version: 10, opset_import: ["" : 18]> {text}"#)).unwrap().encode_to_vec()
}

#[test]
fn what_is_given_in_a_files_place_is_named() {
    let folder = Folder::new();
    folder.write("m.onnx", model("Identity", &[("x", "1 3 2 2")], Vec::new()));
    for (contents, cause) in [(POINTER, "Git LFS pointer"), (PAGE, "HTML page"), ("", "is empty")] {
        ["wrong.onnx", "wrong.npy", "wrong.png"].iter().for_each(|name| folder.write(name, contents));
        for command in
            ["run wrong.onnx", "check wrong.onnx", "run m.onnx --input x=wrong.npy", "run m.onnx --input x=wrong.png"]
        {
            folder.run(command).fails(1, cause);
        }
    }
    folder.write("torch.onnx", b"PK\x03\x04 and so on");
    folder.run("info torch.onnx").fails(1, "zip archive");
}

#[test]
fn a_model_cut_off_anywhere_says_so() {
    let weights = ["0.5"; 100].join(",");
    let bytes = parsed(&format!("g (float[100] x) => (y) <float[100] w = {{{weights}}}> {{ y = Add (x, w) }}"));
    for len in 0..bytes.len() {
        let error = Model::from_bytes(bytes[..len].to_vec(), &Device::host()).unwrap_err().to_string();
        assert!(error.contains("cut off"), "at {len} bytes: {error}");
    }
}

#[test]
fn a_weights_file_that_is_missing_or_wrong_is_named() {
    let folder = Folder::new();
    let weights = TensorProto::from_tensor("w", &Tensor::ones(&[1000], DType::F32).unwrap()).unwrap();
    folder.write("whole.onnx", model("Relu", &[], vec![weights]));
    folder.run("convert whole.onnx -o m.onnx --external-data=w.bin").succeeds();
    for (contents, cause) in [(POINTER, "\"w.bin\": this is a Git LFS pointer"), ("1234", "cut off")] {
        folder.write("w.bin", contents);
        folder.run("run m.onnx").fails(1, cause);
    }
    fs::remove_file(folder.path("w.bin")).unwrap();
    let outcome = folder.run("run m.onnx");
    assert!(outcome.stderr.contains("w.bin"), "{}", outcome.stderr);
    outcome.fails(1, "cannot open the model's weights file");
}

#[test]
fn an_array_of_numpys_default_type_is_told_what_to_become() {
    let folder = Folder::new();
    folder.write("m.onnx", parsed("g (float[n] x, int64[n] ids) => (y) { y = Gather (x, ids) }"));
    for dtype in [DType::F32, DType::F64, DType::I32, DType::I64] {
        io::save_npy(folder.path(&format!("{dtype}.npy")), &Tensor::zeros(&[2], dtype).unwrap()).unwrap();
    }
    let run = |x: &str, ids: &str| folder.run(&format!("run m.onnx --input x={x}.npy --input ids={ids}.npy"));
    run("f32", "i64").succeeds();
    run("f64", "i64").fails(1, "input \"x\" must be f32[n], but is f64[2]: cast it to f32");
    run("f32", "i32").fails(1, "input \"ids\" must be i64[n], but is i32[2]: cast it to i64");
}

/// What a model that gives back its input makes of a file.
fn seen(folder: &Folder, shape: &str, file: &str) -> Vec<f32> {
    folder.write("m.onnx", model("Identity", &[("x", shape)], Vec::new()));
    folder.run(&format!("run m.onnx --input x={file} --outputs out")).succeeds();
    folder.read_tensor("out/output_0.pb").to_vec().unwrap()
}

#[test]
fn an_array_may_have_either_element_order_and_byte_order() {
    let folder = Folder::new();
    for (fortran, stored) in [("False", [1f32, 2., 3., 4., 5., 6.]), ("True", [1., 4., 2., 5., 3., 6.])] {
        for (order, encode) in [('<', f32::to_le_bytes as fn(f32) -> [u8; 4]), ('>', f32::to_be_bytes)] {
            let header = format!("{{'descr': '{order}f4', 'fortran_order': {fortran}, 'shape': (2, 3), }}\n");
            let data = stored.map(encode).concat();
            folder.write(
                "x.npy",
                [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &data].concat(),
            );
            assert_eq!(seen(&folder, "2 3", "x.npy"), [1., 2., 3., 4., 5., 6.]);
        }
    }
}

#[test]
fn an_image_may_be_grey_or_have_alpha_or_16_bits() {
    let (folder, levels) = (Folder::new(), [0u16, 51, 102, 153, 204, 255]);
    for (dtype, scale) in [(DType::U8, 1), (DType::U16, 257)] {
        for channels in 1..=4 {
            let pixel = |level: u16| {
                (0..channels).map(move |at| if channels % 2 == 0 && at + 1 == channels { 255 } else { level })
            };
            let values = levels.into_iter().flat_map(pixel).map(|value| value * scale);
            io::save_image(folder.path("x.png"), &Tensor::from_scalars(values, dtype, &[2, 3, channels]).unwrap())
                .unwrap();
            let got = seen(&folder, "1 3 2 3", "x.png");
            let expected = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0].repeat(3);
            assert!(got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{dtype} x {channels}: {got:?}");
        }
    }
}

#[test]
fn a_photo_is_turned_upright() {
    let folder = Folder::new();
    let pixels = Tensor::from_scalars((0..72).map(|at| at * 3), DType::U8, &[4, 6, 3]).unwrap();
    io::save_image(folder.path("stored.jpg"), &pixels).unwrap();
    let (jpeg, stored) =
        (fs::read(folder.path("stored.jpg")).unwrap(), io::load_image(folder.path("stored.jpg")).unwrap());
    // EXIF's orientation 6 asks for a quarter turn clockwise, and 3 for a half turn.
    for (orientation, upright) in [(6, stored.transpose(0, 1).unwrap().flip(1)), (3, stored.flip([0, 1]))] {
        let entry = [0x01, 0x12, 0, 3, 0, 0, 0, 1, 0, orientation, 0, 0];
        let segment = [&b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01"[..], &entry, &[0; 4]].concat();
        folder.write("photo.jpg", [&jpeg[..2], &segment, &jpeg[2..]].concat());
        io::save_image(folder.path("upright.png"), &upright.unwrap()).unwrap();
        assert_eq!(seen(&folder, "1 3 h w", "photo.jpg"), seen(&folder, "1 3 h w", "upright.png"));
    }
}

#[test]
fn limits_are_options_of_every_command() {
    let folder = Folder::new();
    let square = |size| {
        format!("g () => (y) <int64[2] s = {{{size}, {size}}}> {{ x = ConstantOfShape (s)  y = MatMul (x, x) }}")
    };
    folder.write("small.onnx", parsed(&square(20)));
    folder.run("run small.onnx --max-memory 1MiB --timeout 600").succeeds();
    folder.run("run small.onnx --max-memory 1kB").fails(1, "memory budget of 1000");
    folder.run("run small.onnx --max-step-work 7999").fails(1, "8000 multiply-adds");
    folder.run("simplify small.onnx -o out.onnx --max-tensor-bytes 1KiB").fails(1, "limit of 1024");
    folder.run("--max-rank 1 shapes small.onnx -o out.onnx").fails(1, "rank 2");
    folder.run("run small.onnx --max-memory lots").fails(2, "lots");

    let body = r#"y = Loop ("", "", x) <body = b (i, c, v) => (c, w) { w = Neg (v) }>"#;
    folder.write("endless.onnx", parsed(&format!("g () => (y) <float x = {{1}}> {{ {body} }}")));
    folder.run("run endless.onnx --max-nesting 0").fails(1, "nest over the limit of 0");
    folder.run("run endless.onnx --timeout 0.1").fails(1, "the time limit of 100ms has passed");
    // This is one step that would take many minutes.
    folder.write("slow.onnx", parsed(&square(3000)));
    folder.run("run slow.onnx --backend host --timeout 0.1").fails(1, "the time limit of 100ms has passed");
}

#[test]
fn a_misspelt_instruction_set_is_an_error() {
    let folder = Folder::new();
    folder.write("m.onnx", model("Relu", &[("x", "2")], Vec::new()));
    folder.run_with("bench m.onnx --runs 1", &[("TENSOR_CPU_ISA", "avx-2")]).fails(1, "\"avx-2\" in TENSOR_CPU_ISA");
    folder.run_with("bench m.onnx --runs 1", &[("TENSOR_CPU_ISA", "AVX2")]).succeeds();
}

#[test]
fn a_benchmark_lays_out_an_output_that_is_only_a_view() {
    let folder = Folder::new();
    folder.write("m.onnx", parsed("g (float[1] x) => (y) <int64[1] n = {1000000}> { y = Expand (x, n) }"));
    folder.run("bench m.onnx --runs 1 --max-memory 5MB").succeeds();
    folder.run("bench m.onnx --runs 1 --max-memory 3MB").fails(1, "memory");
}
