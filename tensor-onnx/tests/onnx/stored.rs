//! The ways in which a model stores tensors: typed fields, raw bytes, sparse form and external files.

use std::fs;
use std::path::Path;

use tensor_core::prelude::*;
use tensor_onnx::proto::*;
use tensor_onnx::{Model, ModelFile, Options, Result};

use crate::build::*;

fn numbers(dtype: DType, values: &[f64]) -> Tensor {
    Tensor::from_scalars(values.iter().copied(), dtype, &[values.len()]).unwrap()
}

/// The message for `like`, without its data.
fn hollow(name: &str, like: &Tensor) -> TensorProto {
    TensorProto { raw_data: None, ..TensorProto::from_tensor(name, like).unwrap() }
}

#[test]
fn int32_data_holds_bit_patterns_and_packed_bytes() {
    let cases: [(DType, &[i32], &[f64]); 9] = [
        (DType::F16, &[0x3e00, 0xc000], &[1.5, -2.0]),
        (DType::BF16, &[0x3fc0, 0xc000], &[1.5, -2.0]),
        (DType::F8E4M3FN, &[0x3c, 0xc0], &[1.5, -2.0]),
        (DType::F6E2M3, &[0b00_1100, 0b11_0000], &[1.5, -2.0]),
        (DType::I8, &[-128, 127], &[-128.0, 127.0]),
        (DType::U16, &[65535], &[65535.0]),
        (DType::Bool, &[1, 0], &[1.0, 0.0]),
        (DType::I4, &[0xf7, 0x08], &[7.0, -1.0, -8.0]),
        (DType::U2, &[0b11_01_10], &[2.0, 1.0, 3.0]),
    ];
    for (dtype, stored, values) in cases {
        let expected = numbers(dtype, values);
        assert_close(
            &TensorProto { int32_data: stored.into(), ..hollow("", &expected) }.to_tensor().unwrap(),
            &expected,
        );
    }
    let wide = numbers(DType::U32, &[4e9, 1.0]);
    assert_close(&TensorProto { uint64_data: vec![4_000_000_000, 1], ..hollow("", &wide) }.to_tensor().unwrap(), &wide);
}

#[test]
fn data_that_does_not_fill_its_shape_is_refused() {
    let with = |dims: &[i64]| {
        TensorProto { dims: dims.into(), ..TensorProto::from_tensor("w", &counting(&[2])).unwrap() }.to_tensor()
    };
    assert_fails(with(&[3]), "tensor \"w\": f32[3] needs 12 bytes of data, but has 8");
    assert_fails(with(&[-2]), "not a valid shape");
    assert_fails(with(&[1 << 40, 1 << 40]), "not a valid shape");
}

#[test]
fn sparse_tensors_take_positions_or_coordinates() {
    let sparse = |values: Tensor, indices: Tensor| SparseTensorProto {
        values: TensorProto::from_tensor("w", &values).ok(),
        indices: TensorProto::from_tensor("", &indices).ok(),
        dims: vec![2, 2],
    };
    let constant = |values, indices| single("Constant", 13).attr("sparse_value", sparse(values, indices));
    constant(ints(&[5, 6]), ints(&[1, 2])).gives(&[tensor(&[2, 2], &[0i64, 5, 6, 0])]);
    constant(strings(&[1], &["a"]), tensor(&[1, 2], &[1i64, 0])).gives(&[strings(&[2, 2], &["", "", "a", ""])]);
    constant(ints(&[]), ints(&[])).gives(&[tensor(&[2, 2], &[0i64; 4])]);
    assert_fails(constant(ints(&[5]), tensor(&[1, 2], &[0i64, 2])).run(1), "[0, 2] lies outside the shape [2, 2]");
    assert_fails(constant(ints(&[5]), ints(&[0, 1])).run(1), "2 indices for the values i64[1]");

    let mut graph = Graph::new("", "y").op("Neg", "w", "y");
    graph.0.sparse_initializer.push(sparse(floats(&[1], &[2.0]), ints(&[3])));
    assert_close(&run(&graph.model(13).unwrap(), &[]).unwrap()[0], &floats(&[2, 2], &[0.0, 0.0, 0.0, -2.0]));
}

/// Two floats, stored elsewhere.
fn external(name: &str, entries: &[(&str, &str)]) -> TensorProto {
    let entry =
        |&(key, value): &(&str, &str)| StringStringEntryProto { key: Some(key.into()), value: Some(value.into()) };
    TensorProto {
        data_location: Some(1),
        external_data: entries.iter().map(entry).collect(),
        ..hollow(name, &counting(&[2]))
    }
}

fn holding(tensor: TensorProto) -> Vec<u8> {
    let mut graph = Graph::new("", tensor.name());
    graph.0.initializer.push(tensor);
    graph.proto(13).encode_to_vec()
}

fn load_and_run(path: &Path) -> Result<Vec<Tensor>> {
    run(&Model::load(path, &Device::host())?, &[])
}

#[test]
fn external_tensors_come_from_their_own_files_and_offsets() {
    let (whole, shifted) =
        (counting(&[2]).to_bytes().unwrap(), [&[9; 3], &counting(&[4]).to_bytes().unwrap()[..]].concat());
    let attribute = AttributeProto { t: Some(Box::new(external("", &[("location", "whole")]))), ..Default::default() };
    let mut graph = Graph::new("", "late inline").node(node("Constant", "", "inline").attr("value", attribute));
    graph.0.initializer.push(external("late", &[("location", "data/shifted.bin"), ("offset", "11"), ("length", "8")]));
    let (bytes, folder) = (graph.proto(13).encode_to_vec(), tempfile::tempdir().unwrap());
    fs::create_dir(folder.path().join("data")).unwrap();
    for (name, contents) in [("model.onnx", &bytes), ("whole", &whole), ("data/shifted.bin", &shifted)] {
        fs::write(folder.path().join(name), contents).unwrap();
    }

    let file = ModelFile::from_bytes(bytes).unwrap();
    assert_eq!(file.external_files(), ["data/shifted.bin", "whole"]);
    assert_fails(Model::new(&file, &Device::host(), &Options::default()), "\"data/shifted.bin\"");
    let file = file.with_external_data("whole", whole).with_external_data("data/shifted.bin", shifted);
    let from_buffers = run(&Model::new(&file, &Device::host(), &Options::default()).unwrap(), &[]);
    for outputs in [from_buffers.unwrap(), load_and_run(&folder.path().join("model.onnx")).unwrap()] {
        assert_close(&outputs[0], &floats(&[2], &[2.0, 3.0]));
        assert_close(&outputs[1], &counting(&[2]));
    }
}

#[test]
fn external_data_must_lie_in_the_models_folder_and_in_its_file() {
    let outer = tempfile::tempdir().unwrap();
    let (folder, private) = (outer.path().join("model"), outer.path().join("private"));
    fs::create_dir(&folder).unwrap();
    fs::write(&private, [0; 8]).unwrap();
    fs::write(folder.join("short"), [0; 8]).unwrap();
    let load = |entries: &[(&str, &str)]| {
        fs::write(folder.join("model.onnx"), holding(external("w", entries))).unwrap();
        load_and_run(&folder.join("model.onnx"))
    };
    assert_fails(load(&[("location", "../private")]), "outside the model's folder");
    assert_fails(load(&[("location", private.to_str().unwrap())]), "outside the model's folder");
    assert_close(&load(&[("location", "short"), ("length", "0")]).unwrap()[0], &floats(&[2], &[0.0, 0.0]));
    assert_fails(load(&[("location", "absent")]), "absent");
    assert_fails(load(&[("location", "short"), ("offset", "4")]), "has 8 bytes, too few for 8 at 4");
    assert_fails(load(&[("location", "short"), ("offset", "-1")]), "not a byte count");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&private, folder.join("link")).unwrap();
        assert_fails(load(&[("location", "link")]), "outside the model's folder");
    }
}

#[test]
#[cfg(unix)]
fn a_download_caches_links_are_followed() {
    let cache = tempfile::tempdir().unwrap();
    let (blobs, snapshot) = (cache.path().join("blobs"), cache.path().join("snapshot"));
    [&blobs, &snapshot].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let files = [
        ("1", "model.onnx", holding(external("w", &[("location", "w.bin")]))),
        ("2", "w.bin", counting(&[2]).to_bytes().unwrap()),
    ];
    for (blob, name, contents) in files {
        fs::write(blobs.join(blob), contents).unwrap();
        std::os::unix::fs::symlink(blobs.join(blob), snapshot.join(name)).unwrap();
    }
    assert_close(&load_and_run(&snapshot.join("model.onnx")).unwrap()[0], &counting(&[2]));
}

#[test]
fn a_damaged_file_gives_an_error_or_a_model_but_no_panic() {
    let graph = Graph::new("", "y")
        .input("x", DType::F32, "1 1 4")
        .constant("w", counting(&[2, 1, 2]))
        .constant("shape", ints(&[-1, 2]));
    let graph =
        graph.node(node("Conv", "x w", "z").attr("pads", [1, 0]).attr("strides", [2])).op("Reshape", "z shape", "y");
    let (bytes, x) = (graph.proto(13).encode_to_vec(), counting(&[1, 1, 4]));
    let works =
        |bytes: Vec<u8>| Model::from_bytes(bytes, &Device::host()).and_then(|model| run(&model, &[("x", &x)])).is_ok();
    assert!(works(bytes.clone()));
    let mut refused = 0;
    for (position, byte) in (0..bytes.len()).flat_map(|position| [0, 1, 0x7f, 0xff].map(|byte| (position, byte))) {
        let mut damaged = bytes.clone();
        damaged[position] = byte;
        refused += usize::from(!works(damaged));
    }
    assert!(refused > bytes.len());
}
