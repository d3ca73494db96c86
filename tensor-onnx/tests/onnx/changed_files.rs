//! A model's weights are read from its files as they are needed, and never from a later version of them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tensor_core::Limits;
use tensor_core::prelude::*;
use tensor_onnx::proto::*;
use tensor_onnx::{Model, ModelFile, Options, Result};

use crate::build::*;

const SIDE: usize = 64;

fn filled(name: &str, value: f64) -> TensorProto {
    TensorProto::from_tensor(name, &Tensor::full(&[SIDE, SIDE], value, DType::F32).unwrap()).unwrap()
}

/// `y = x a + b[0]`, whose elements are `65 * value` for ones.
fn affine(value: f64) -> ModelFile {
    let graph = Graph::new("", "y").input("x", DType::F32, "n 64").input("row", DType::I64, "1");
    let mut graph = graph.op("MatMul", "x a", "product").op("Gather", "b row", "bias").op("Add", "product bias", "y");
    graph.0.initializer.extend([filled("a", value), filled("b", value)]);
    graph.proto(13).into()
}

fn result(model: &Model, rows: usize) -> Result<Vec<f32>> {
    run(model, &[("x", &Tensor::ones(&[rows, SIDE], DType::F32)?), ("row", &ints(&[0]))])?[0].to_vec()
}

fn compiled(file: &ModelFile) -> Result<Model> {
    Model::new(file, &tensor_cpu::device(), &Options::default())
}

/// Saves the model with its weights inside or outside, and gives its path and that of its weights.
fn saved(file: &ModelFile, folder: &Path, is_split: bool) -> [PathBuf; 2] {
    fs::create_dir_all(folder).unwrap();
    let path = folder.join("m.onnx");
    if is_split { file.save_with_external_data(&path, "m.data") } else { file.save(&path) }.unwrap();
    [path, folder.join(if is_split { "m.data" } else { "m.onnx" })]
}

/// Calls `test` with the paths of an old model and its weights, and with the path of new weights.
fn with_two_versions(test: impl Fn(&Path, &Path, &Path)) {
    for is_split in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let [model, weights] = saved(&affine(1.0), folder.path(), is_split);
        // Timestamps may be coarse, and a deployed model is older than a tick.
        File::options().write(true).open(&weights).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        test(&model, &weights, &saved(&affine(4.0), &folder.path().join("new"), is_split)[1]);
    }
}

#[test]
fn a_compiled_model_keeps_its_weights_when_its_file_is_overwritten() {
    with_two_versions(|model, weights, new| {
        let model = Model::load(model, &tensor_cpu::device()).unwrap();
        fs::copy(new, weights).unwrap();
        assert_eq!(result(&model, 1).unwrap(), [65.0; SIDE]);
        fs::write(weights, []).unwrap();
        assert_eq!(result(&model, 2).unwrap(), [65.0; 2 * SIDE]);
        // An empty input takes a plan of its own.
        assert_eq!(result(&model, 0).unwrap(), [0.0; 0]);
    });
}

#[test]
fn a_read_that_finds_the_file_changed_is_an_error() {
    with_two_versions(|model, weights, new| {
        let file = ModelFile::open(model).unwrap();
        fs::copy(new, weights).unwrap();
        assert_fails(compiled(&file), "has changed since it was opened");
        assert_fails(file.save(model.with_file_name("copy.onnx")), "has changed since it was opened");
        assert!(file.proto().graph.as_ref().unwrap().initializer[0].to_tensor().is_err());
        fs::write(weights, []).unwrap();
        assert_fails(compiled(&file), "has changed since it was opened");
    });
}

#[test]
#[cfg(unix)]
fn a_change_is_noticed_although_the_length_and_the_time_are_kept() {
    use std::os::unix::fs::MetadataExt;
    with_two_versions(|model, weights, new| {
        let changed_at = || weights.metadata().map(|file| (file.ctime(), file.ctime_nsec())).unwrap();
        let (file, before) = (ModelFile::open(model).unwrap(), changed_at());
        while changed_at() == before {
            fs::copy(new, weights).unwrap();
            File::options().write(true).open(weights).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        assert_fails(compiled(&file), "has changed since it was opened");
    });
}

#[test]
#[cfg(unix)]
fn an_open_model_outlives_its_name() {
    use std::os::unix::fs::PermissionsExt;
    let changes: [fn(&Path, &Path) -> std::io::Result<()>; 5] = [
        |weights, new| fs::rename(new, weights),
        |weights, _| fs::remove_file(weights),
        |weights, new| fs::rename(weights, new),
        |weights, _| fs::hard_link(weights, weights.with_file_name("backup")),
        |weights, _| fs::set_permissions(weights, fs::Permissions::from_mode(0o400)),
    ];
    for change in changes {
        with_two_versions(|model, weights, new| {
            let file = ModelFile::open(model).unwrap();
            change(weights, new).unwrap();
            assert_eq!(result(&compiled(&file).unwrap(), 1).unwrap(), [65.0; SIDE]);
        });
    }
}

/// It gives large tensors from each kind of field and each place in a model, with the values 1 to 6.
fn scattered() -> ModelProto {
    let typed =
        |name: &str, data_type: i32| TensorProto { data_type: Some(data_type), raw_data: None, ..filled(name, 0.0) };
    let holding = |tensor: TensorProto| AttributeProto { t: Some(Box::new(tensor)), ..Default::default() };
    let branch = |value: f64| {
        let mut graph = Graph::new("", "picked").op("Identity", "inner", "picked");
        graph.0.initializer.push(filled("inner", value));
        AttributeProto { g: Some(Box::new(graph.0)), ..Default::default() }
    };
    let mut graph = Graph::new("", "floats doubles bytes longs attribute chosen")
        .constant("yes", Tensor::scalar(true))
        .node(node("Constant", "", "attribute").attr("value", holding(filled("", 5.0))))
        .node(node("If", "yes", "chosen").attr("then_branch", branch(6.0)).attr("else_branch", branch(0.0)));
    let count = 3 * SIDE * SIDE;
    let long = |tensor: TensorProto| TensorProto { dims: vec![count as i64], ..tensor };
    graph.0.initializer.extend([
        TensorProto { float_data: vec![1.0; SIDE * SIDE], ..typed("floats", 1) },
        TensorProto { double_data: vec![2.0; SIDE * SIDE], data_location: Some(0), ..typed("doubles", 11) },
        TensorProto { int32_data: vec![3; count], ..long(typed("bytes", 3)) },
        TensorProto { int64_data: vec![4; count], ..long(typed("longs", 7)) },
    ]);
    graph.proto(13)
}

#[test]
fn weights_in_any_field_and_place_stay_in_the_file_until_they_are_needed() {
    let (folder, model) = (tempfile::tempdir().unwrap(), scattered());
    let [path, copy] = ["m.onnx", "copy.onnx"].map(|name| folder.path().join(name));
    fs::write(&path, model.encode_to_vec()).unwrap();
    let file = ModelFile::open(&path).unwrap();
    assert!(file.outline().encoded_len() < 1000);
    file.save_with_external_data(&copy, "copy.data").unwrap();
    for file in [&file, &ModelFile::open(&copy).unwrap(), &ModelFile::from_bytes(model.encode_to_vec()).unwrap()] {
        let outputs = run(&compiled(file).unwrap(), &[]).unwrap();
        assert_eq!(outputs.len(), 6);
        for (output, value) in outputs.iter().zip(1..) {
            assert!(output.cast(DType::I32).unwrap().to_vec::<i32>().unwrap().iter().all(|&found| found == value));
        }
    }
    file.save(&copy).unwrap();
    assert!(fs::read(&copy).unwrap() == model.encode_to_vec() && *file.proto() == model);
}

#[test]
fn elements_that_come_in_several_pieces_are_joined() {
    let piece =
        |value: f32| TensorProto { float_data: vec![value; SIDE * SIDE / 2], ..Default::default() }.encode_to_vec();
    let tensor = [TensorProto { raw_data: None, ..filled("w", 0.0) }.encode_to_vec(), piece(1.0), piece(2.0)].concat();
    let field = |key: u8, contents: Vec<u8>| {
        let mut bytes = vec![key];
        prost::encode_length_delimiter(contents.len(), &mut bytes).unwrap();
        [bytes, contents].concat()
    };
    // Field 7 of a model is its graph, and field 5 of that an initialiser.
    let bytes = [Graph::new("", "w").proto(13).encode_to_vec(), field(7 << 3 | 2, field(5 << 3 | 2, tensor))].concat();
    let values = run(&Model::from_bytes(bytes, &Device::host()).unwrap(), &[]).unwrap()[0].to_vec::<f32>().unwrap();
    assert_eq!(values, [[1.0; SIDE * SIDE / 2], [2.0; SIDE * SIDE / 2]].concat());
}

#[test]
fn a_model_with_large_tensors_that_is_cut_off_says_so() {
    let bytes = ModelProto { ir_version: Some(8), ..scattered() }.encode_to_vec();
    for len in (3..bytes.len() - 10).step_by(997) {
        assert_fails(ModelFile::from_bytes(bytes[..len].to_vec()), "cut off");
    }
}

#[test]
fn only_the_rows_in_use_of_a_large_external_table_are_read() {
    let (folder, rows, width) = (tempfile::tempdir().unwrap(), 1 << 16, 64);
    let table = Tensor::arange(0.0f32, rows as f32, 1.0).unwrap().to_vec::<f32>().unwrap();
    let table = table.iter().map(|row| row.to_le_bytes().repeat(width)).collect::<Vec<_>>().concat();
    let table = Tensor::from_bytes(&table, DType::F32, &[rows, width]).unwrap();
    let graph =
        Graph::new("", "y").input("ids", DType::I64, "n").constant("table", table).op("Gather", "table ids", "y");
    let [path, data] = saved(&graph.proto(13).into(), folder.path(), true);

    let options = Options::default().limits(Limits::default().memory(1 << 20));
    let model = Model::new(&ModelFile::open(path).unwrap(), &tensor_cpu::device(), &options).unwrap();
    let pick = |ids: &[i64]| run(&model, &[("ids", &ints(ids))])?[0].to_vec::<f32>();
    assert_eq!(pick(&[7, -1, 7]).unwrap(), [[7.0; 64], [65535.0; 64], [7.0; 64]].concat());
    assert_eq!(pick(&[]).unwrap(), [0.0; 0]);
    assert_fails(pick(&[65536]), "index 65536 is out of range");
    fs::write(data, []).unwrap();
    assert_eq!(pick(&[7]).unwrap(), [7.0; 64]);
    assert_fails(pick(&[8]), "has changed since it was opened");
}

#[test]
fn a_model_may_have_more_data_files_than_it_keeps_open() {
    let (folder, names) = (tempfile::tempdir().unwrap(), Vec::from_iter((0..100).map(|index| format!("w{index:02}"))));
    let mut graph = Graph::new("", "y").op("Sum", &names.join(" "), "y");
    for name in &names {
        let mut tensor = filled(name, 1.0);
        fs::write(folder.path().join(name), tensor.raw_data.take().unwrap()).unwrap();
        tensor.external_data.push(StringStringEntryProto { key: Some("location".into()), value: Some(name.clone()) });
        graph.0.initializer.push(TensorProto { data_location: Some(1), ..tensor });
    }
    fs::write(folder.path().join("m.onnx"), graph.proto(13).encode_to_vec()).unwrap();
    let file = ModelFile::open(folder.path().join("m.onnx")).unwrap();
    assert_eq!(run(&compiled(&file).unwrap(), &[]).unwrap()[0].to_vec::<f32>().unwrap(), [100.0; SIDE * SIDE]);
    fs::rename(folder.path().join("w00"), folder.path().join("w99")).unwrap();
    assert_fails(compiled(&file), "has changed since it was opened");
}

#[test]
fn a_convolution_that_meets_a_nan_never_takes_new_weights() {
    const CHANNELS: usize = 32;
    let sum_of_windows = |weight: f64| -> ModelFile {
        let filters = Tensor::full(&[CHANNELS, CHANNELS, 3, 3], weight, DType::F32).unwrap();
        let mut graph = Graph::new("", "y").input("x", DType::F32, "1 32 18 18").op("Conv", "x w", "y");
        graph.0.initializer.push(TensorProto::from_tensor("w", &filters).unwrap());
        graph.proto(13).into()
    };
    let mut pixels = vec![1.0f32; CHANNELS * 18 * 18];
    pixels[0] = f32::NAN;
    let x = Tensor::from_vec(pixels, &[1, CHANNELS, 18, 18]).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let [path, _] = saved(&sum_of_windows(1.0), folder.path(), false);
    File::options().write(true).open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let [early, late] = [(); 2].map(|()| Model::load(&path, &tensor_cpu::device()).unwrap());
    let check = |outputs: Vec<Tensor>| {
        let y = outputs[0].to_vec::<f32>().unwrap();
        assert!(y[0].is_nan() && (y[1] - 288.0).abs() < 1e-2, "{:?}", &y[..2]);
    };
    check(run(&early, &[("x", &x)]).unwrap());
    fs::copy(&saved(&sum_of_windows(4.0), &folder.path().join("new"), false)[0], &path).unwrap();
    check(run(&early, &[("x", &x)]).unwrap());
    assert_fails(run(&late, &[("x", &x)]), "has changed since it was opened");
}
