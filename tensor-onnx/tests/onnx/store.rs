//! With a store, a model gives the bits that it gives without one, whatever has become of the store's files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tensor_core::Generator;
use tensor_core::prelude::*;
use tensor_onnx::{Model, ModelFile, Options};

use crate::build::*;

/// A model with each kind of prepared weights, all large enough to be stored, and its inputs.
fn mixture(seed: u64) -> (ModelFile, Vec<(&'static str, Tensor)>) {
    let mut generator = Generator::new(seed);
    let mut codes = |shape: &[usize], dtype| generator.integers(shape, 0, 127, dtype).unwrap();
    let mut weights = Vec::from([
        ("bytes", codes(&[256, 256], DType::I8)),
        ("byte_filter", codes(&[64, 64, 3, 3], DType::I8)),
        ("nibbles", codes(&[256, 8, 16], DType::U8)),
    ]);
    let mut inputs = Vec::from([
        ("u", codes(&[3, 256], DType::U8)),
        ("byte_image", codes(&[1, 64, 5, 5], DType::U8)),
        ("ids", codes(&[4], DType::I64)),
    ]);
    let mut normal = |shape: &[usize]| generator.normal(shape, 0.0, 0.1, DType::F32).unwrap();
    weights.extend([("matrix", normal(&[256, 100])), ("table", normal(&[100, 128])), ("scales", normal(&[2048]))]);
    weights.extend([("filter", normal(&[32, 32, 3, 3])), ("w", normal(&[1, 256, 256])), ("r", normal(&[1, 256, 64]))]);
    inputs.extend([("x", normal(&[3, 256])), ("image", normal(&[1, 32, 24, 24])), ("steps", normal(&[2, 1, 256]))]);
    let blocks = node("com.microsoft.MatMulNBits", "x nibbles scales", "c").attr("K", 256).attr("N", 256);
    let mut graph = Graph::new("", "a b c d e f g h i")
        .op("MatMul", "x matrix", "a")
        .op("MatMulInteger", "u bytes", "b")
        .node(blocks.attr("block_size", 32))
        .op("Conv", "image filter", "d")
        .op("ConvTranspose", "image filter", "e")
        .op("ConvInteger", "byte_image byte_filter", "f")
        .node(node("LSTM", "steps w r", "g").attr("hidden_size", 64))
        .op("Transpose", "table", "turned")
        .op("Gather", "turned ids", "h")
        .node(node("Conv", "image filter", "i").attr("strides", [2, 2]));
    for (name, input) in &inputs {
        let shape = Vec::from_iter(input.shape().iter().map(usize::to_string));
        graph = graph.input(name, input.dtype(), &shape.join(" "));
    }
    let mut proto = weights.into_iter().fold(graph, |graph, (name, value)| graph.constant(name, value)).proto(17);
    proto.opset_import.iter_mut().filter(|set| !set.domain().is_empty()).for_each(|set| set.version = Some(1));
    (proto.into(), inputs)
}

struct Setting {
    folder: tempfile::TempDir,
    inputs: Vec<(&'static str, Tensor)>,
}

impl Setting {
    fn new() -> Self {
        let setting = Self { folder: tempfile::tempdir().unwrap(), inputs: mixture(0).1 };
        setting.save(0, "m.onnx");
        setting
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes the model in place, and waits until a store takes its version for final.
    fn save(&self, seed: u64, name: &str) {
        mixture(seed).0.save(self.path("draft.onnx")).unwrap();
        fs::write(self.path(name), fs::read(self.path("draft.onnx")).unwrap()).unwrap();
        while !tensor_core::internal::FileVersion::of(&self.path(name).metadata().unwrap()).is_settled() {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn with_store(&self) -> tensor_cpu::Options {
        tensor_cpu::Options::default().store(self.path("store"))
    }

    fn load(&self, name: &str, options: &tensor_cpu::Options) -> Model {
        Model::new(&ModelFile::open(self.path(name)).unwrap(), &options.open().unwrap(), &Options::default()).unwrap()
    }

    fn results(&self, model: &Model) -> Vec<Vec<u8>> {
        let inputs = Vec::from_iter(self.inputs.iter().map(|(name, input)| (*name, input)));
        run(model, &inputs).unwrap().iter().map(|output| output.to_bytes().unwrap()).collect()
    }

    #[track_caller]
    fn check(&self, name: &str, options: &tensor_cpu::Options) {
        let plain = self.load(name, &tensor_cpu::Options::default());
        assert!(self.results(&self.load(name, options)) == self.results(&plain));
    }

    /// Each entry, with the time at which it was written.
    fn entries(&self) -> BTreeMap<PathBuf, SystemTime> {
        let files = files(&self.path("store")).filter(|path| path.extension().is_some_and(|end| end == "weights"));
        files.map(|path| (path.clone(), path.metadata().unwrap().modified().unwrap())).collect()
    }
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().path())
}

fn rewrite(path: &Path, change: impl Fn(&mut Vec<u8>)) {
    let (mut bytes, before) = (fs::read(path).unwrap(), path.metadata().unwrap());
    change(&mut bytes);
    fs::remove_file(path).unwrap();
    fs::write(path, bytes).unwrap();
    File::options().write(true).open(path).unwrap().set_modified(before.modified().unwrap()).unwrap();
    fs::set_permissions(path, before.permissions()).unwrap();
}

#[test]
fn every_kind_of_weights_is_stored_once_and_found_by_its_contents() {
    let setting = Setting::new();
    setting.check("m.onnx", &setting.with_store());
    let entries = setting.entries();
    // One for each node that reads weights, and the LSTM has two. Some convolutions have a second form.
    assert!(entries.len() >= 10, "{entries:?}");
    setting.save(0, "copy.onnx");
    setting.check("m.onnx", &setting.with_store().threads(1));
    setting.check("copy.onnx", &setting.with_store().threads(3));
    assert_eq!(setting.entries(), entries);
}

#[test]
fn other_weights_or_instructions_get_entries_of_their_own() {
    let setting = Setting::new();
    let (old, before) = (setting.load("m.onnx", &setting.with_store()), setting.entries().len());
    let results = setting.results(&old);
    setting.save(1, "m.onnx");
    setting.check("m.onnx", &setting.with_store());
    assert_eq!(setting.entries().len(), 2 * before);
    assert!(setting.results(&old) == results);

    let portable = setting.load("m.onnx", &tensor_cpu::Options::default().instruction_set("portable"));
    let stored = setting.load("m.onnx", &setting.with_store().instruction_set("portable"));
    assert!(setting.results(&stored) == setting.results(&portable));
}

#[test]
fn a_model_in_memory_is_stored_too() {
    let setting = Setting::new();
    let load = |device| Model::from_bytes(fs::read(setting.path("m.onnx")).unwrap(), &device).unwrap();
    let expected = setting.results(&load(tensor_cpu::device()));
    assert!(setting.results(&load(setting.with_store().open().unwrap())) == expected);
    let entries = setting.entries();
    assert!(setting.results(&load(setting.with_store().open().unwrap())) == expected);
    assert!(!entries.is_empty() && setting.entries() == entries);
}

#[test]
fn damaged_files_are_replaced() {
    let setting = Setting::new();
    setting.check("m.onnx", &setting.with_store());
    let whole = BTreeMap::from_iter(setting.entries().into_keys().map(|path| (path.clone(), fs::read(path).unwrap())));
    let other = whole.values().next().unwrap();
    type Damage<'a> = &'a dyn Fn(&mut Vec<u8>);
    let damages: [Damage; 4] = [
        &|bytes| bytes.truncate(bytes.len() / 2),
        &|bytes| bytes.clear(),
        &|bytes| bytes.iter_mut().step_by(20_000).for_each(|byte| *byte ^= 0x40),
        &|bytes| bytes.clone_from(other),
    ];
    for damage in damages {
        files(&setting.path("store")).for_each(|path| rewrite(&path, damage));
        setting.check("m.onnx", &setting.with_store());
        assert!(whole.iter().all(|(path, bytes)| fs::read(path).unwrap() == *bytes));
    }
}

#[test]
fn the_limit_holds_and_spares_what_is_in_use_or_not_the_stores() {
    let setting = Setting::new();
    let size = || files(&setting.path("store")).map(|path| path.metadata().unwrap().len()).sum::<u64>();
    setting.check("m.onnx", &setting.with_store());
    let (one_model, first) = (size(), setting.entries());
    fs::write(setting.path("store/notes.weights"), "mine").unwrap();
    let options = setting.with_store().store_limit(one_model * 5 / 2);
    for (seed, name) in [(1, "second.onnx"), (2, "third.onnx")] {
        setting.save(seed, name);
        setting.check("m.onnx", &options);
        setting.check(name, &options);
    }
    assert!(size() <= one_model * 5 / 2);
    assert!(first.iter().all(|(path, time)| setting.entries()[path] == *time), "the second was used longest ago");
    assert_eq!(fs::read(setting.path("store/notes.weights")).unwrap(), b"mine");

    fs::remove_dir_all(setting.path("store")).unwrap();
    let small = setting.with_store().store_limit(one_model / 2);
    setting.check("m.onnx", &small);
    let part = setting.entries();
    setting.check("m.onnx", &small);
    assert!(size() <= one_model / 2 && !part.is_empty() && setting.entries() == part);
}

#[test]
fn a_store_that_vanishes_does_no_harm_and_one_that_cannot_be_made_is_an_error() {
    let setting = Setting::new();
    let (device, file) = (setting.with_store().open().unwrap(), ModelFile::open(setting.path("m.onnx")).unwrap());
    let mapped = Model::new(&file, &device, &Options::default()).unwrap();
    let expected = setting.results(&mapped);
    fs::remove_dir_all(setting.path("store")).unwrap();
    assert!(setting.results(&mapped) == expected);
    assert!(setting.results(&Model::new(&file, &device, &Options::default()).unwrap()) == expected);
    assert_fails(tensor_cpu::Options::default().store(setting.path("m.onnx")).open(), "cannot open the store");
}
