//! Fourier transforms, and the memory that they take.
#![cfg(feature = "signal")]

use tensor_core::Limits;
use tensor_core::prelude::*;
use tensor_onnx::{Model, ModelFile, Options};

use crate::build::*;

#[test]
fn each_frame_of_each_row_is_windowed_and_transformed() {
    // A frame (a, b) under the window (1, 2) gives a + 2b and a - 2b.
    let stft =
        single("STFT", 17).input(counting(&[2, 5, 1])).input(Tensor::scalar(2i64)).input(floats(&[2], &[1.0, 2.0]));
    let spectra = [2.0, -2.0, 8.0, -4.0, 17.0, -7.0, 23.0, -9.0].map(|real| [real, 0.0]);
    stft.gives(&[floats(&[2, 2, 2, 2], spectra.as_flattened())]);
}

#[test]
fn a_long_signal_takes_little_more_memory_than_its_spectra() {
    let graph = Graph::new("", "y").input("x", DType::F32, "1 n 1").constant("step", Tensor::scalar(16i64));
    let graph = graph.constant("length", Tensor::scalar(64i64)).op("STFT", "x step _ length", "y");
    // The result has 1.1 MB.
    let options = Options::default().limits(Limits::default().memory(2 << 20));
    let model = Model::new(&ModelFile::from(graph.proto(17)), &tensor_cpu::device(), &options).unwrap();
    let y = run(&model, &[("x", &Tensor::ones(&[1, 65_536, 1], DType::F32).unwrap())]).unwrap().remove(0);
    assert_eq!(y.shape(), [1, 4093, 33, 2]);
    let last = y.select(1, -1).unwrap().narrow(1, 0, 2).unwrap();
    assert_close(&last, &floats(&[1, 2, 2], &[64.0, 0.0, 0.0, 0.0]));
}
