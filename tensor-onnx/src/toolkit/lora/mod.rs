//! Low-rank adaptation: a frozen layer `y = x W` gains a small trained branch, `y = x W + scale * x Aᵀ Bᵀ`.

mod caches;
mod layers;
mod splice;

use std::collections::BTreeMap;
use std::path::Path;

use tensor_core::internal::{Weight, write_file};
use tensor_core::io::{Safetensors, save_safetensors};
use tensor_core::prelude::*;
use tensor_core::{Generator, TrainableGraph};

use self::layers::Layer;
use super::walk::main_graph;
use crate::error::{bail, ensure};
use crate::{Error, Model, ModelFile, Options, Result};

type State = BTreeMap<String, Tensor>;

/// The size and the strength of a [`Lora`]'s adapters. The defaults are PEFT's.
#[derive(Clone, Debug)]
pub struct LoraOptions {
    rank: usize,
    alpha: f64,
    seed: u64,
}

impl Default for LoraOptions {
    fn default() -> Self {
        Self { rank: 8, alpha: 8.0, seed: 0 }
    }
}

impl LoraOptions {
    /// Sets the features that each adapter narrows its input to; 8 by default.
    pub fn rank(self, rank: usize) -> Self {
        Self { rank, ..self }
    }

    /// An adapter's output is multiplied by `alpha / rank`; it is 8 by default.
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// Sets the seed of the adapters' first values.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    fn scale(&self) -> f64 {
        self.alpha / self.rank as f64
    }
}

/// A model with LoRA adapters on some of its layers. Only those are trained, and all else keeps the type that it is stored in.
///
/// ```
/// use tensor_onnx::toolkit::{Lora, LoraOptions};
/// use tensor_onnx::{ModelFile, Result};
///
/// fn adapt() -> Result<tensor_core::TrainableGraph> {
///     let lora = Lora::new(&ModelFile::open("model.onnx")?, &["q_proj", "v_proj"], &LoraOptions::default())?;
///     lora.trainable(&["logits"])
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Lora {
    file: ModelFile,
    layers: Vec<Layer>,
    options: LoraOptions,
    /// The model with its adapters at their first values, and without its caches.
    to_train: ModelFile,
}

impl Lora {
    /// Adapts the products and convolutions that `patterns` choose, whose weights may be of any float type or in blocks of
    /// 2 to 8 bits. A pattern is the end of a layer's name, such as `q_proj`, or matches the whole name of the layer, its
    /// node or its weights, with `*` standing for any text. It is an error if one chooses nothing.
    pub fn new(file: &ModelFile, patterns: &[&str], options: &LoraOptions) -> Result<Self> {
        ensure!(options.rank > 0, Argument, "the rank of an adapter must be at least 1");
        ensure!(options.alpha.is_finite(), Argument, "alpha must be a number, but is {}", options.alpha);
        let layers = layers::chosen(file, patterns)?;
        let (mut generator, mut first) = (Generator::new(options.seed), State::new());
        for layer in &layers {
            let [(a, a_shape), (b, b_shape)] = layer.parameters(options.rank);
            // As in PEFT: A starts as a dense layer's weights do, and B at zero, so that the model starts unchanged.
            let bound = (a_shape[1..].iter().product::<usize>().max(1) as f64).sqrt().recip();
            first.insert(a, generator.uniform(&a_shape, -bound, bound, DType::F32)?);
            first.insert(b, Tensor::zeros(&b_shape, DType::F32)?);
        }
        let mut to_train = file.clone();
        splice::add_branches(&mut to_train, &Vec::from_iter(&layers), &first, options.scale())?;
        caches::remove(&mut to_train)?;
        Ok(Self { file: file.clone(), layers, options: options.clone(), to_train })
    }

    /// The names of the inputs that [`Lora::trainable`] takes, in order: the model's, without a decoder's cache of past tokens.
    pub fn inputs(&self) -> Vec<String> {
        let Ok(graph) = main_graph(&self.to_train) else { return Vec::new() };
        let is_stored = |name: &str| super::walk::stored_names(graph).any(|stored| stored == name);
        graph.input.iter().map(|input| input.name()).filter(|name| !is_stored(name)).map(String::from).collect()
    }

    /// The names of the model's outputs, without those of that cache.
    pub fn outputs(&self) -> Vec<String> {
        main_graph(&self.to_train).iter().flat_map(|graph| &graph.output).map(|output| output.name().into()).collect()
    }

    /// The graph to train, which gives `outputs`. Its weights are the adapters alone, under PEFT's names.
    pub fn trainable(&self, outputs: &[&str]) -> Result<TrainableGraph> {
        let model = Model::new(&self.to_train, &Device::default(), &Options::default().precompile(false))?;
        let names = self.shapes();
        let adapters = model.initializers().iter().filter(|(name, _)| names.contains_key(name));
        let weight = |(name, constant): &(String, tensor_core::Constant)| {
            Ok(Weight { name: name.clone(), value: constant.load()?, is_trained: true, is_statistic: false })
        };
        model.with_weights(adapters.map(weight).collect::<Result<_>>()?, outputs, outputs)
    }

    /// Writes the adapters of a module's `state` into `folder` as PEFT does: `adapter_model.safetensors`, which
    /// `checkpoint::load_weights` reads too, and `adapter_config.json`.
    pub fn save_adapter(&self, folder: impl AsRef<Path>, state: &State) -> Result<()> {
        let (folder, tensors) = (folder.as_ref(), self.adapters(state)?);
        let config = serde_json::json!({
            "peft_type": "LORA",
            "r": self.options.rank,
            "lora_alpha": self.options.alpha,
            "target_modules": std::collections::BTreeSet::from_iter(self.layers.iter().map(|layer| &layer.name)),
        });
        std::fs::create_dir_all(folder).map_err(|cause| Error::io(folder, cause))?;
        save_safetensors(folder.join("adapter_model.safetensors"), &Safetensors { tensors, ..Safetensors::default() })?;
        write_file(folder.join("adapter_config.json"), format!("{config:#}\n").as_bytes())
    }

    /// The original model with the adapters of `state` added to its weights.
    ///
    /// Where those are quantised, which would round the change away, or are read by other nodes too, the adapter stays as a
    /// few ordinary nodes beside its layer.
    pub fn merged(&self, state: &State) -> Result<ModelFile> {
        let (mut file, state, scale) = (self.file.clone(), self.adapters(state)?, self.options.scale());
        let (merged, apart): (Vec<&Layer>, Vec<&Layer>) =
            self.layers.iter().partition(|layer| layer.own_weights.is_some());
        merged.into_iter().try_for_each(|layer| splice::merge(&mut file, layer, &state, scale))?;
        splice::add_branches(&mut file, &apart, &state, scale)?;
        Ok(file)
    }

    fn shapes(&self) -> BTreeMap<String, Vec<usize>> {
        self.layers.iter().flat_map(|layer| layer.parameters(self.options.rank)).collect()
    }

    /// The adapters among a module's `state`, as `f32` in host memory.
    fn adapters(&self, state: &State) -> Result<State> {
        let checked = |(name, shape): (String, Vec<usize>)| {
            let Some(tensor) = state.get(&name) else { bail!(Argument, "the state has no {name:?}") };
            ensure!(tensor.shape() == shape, Shape, "{name:?} should be {shape:?}, but is {:?}", tensor.shape());
            Ok((name, tensor.to(&Device::default())?.cast(DType::F32)?))
        };
        self.shapes().into_iter().map(checked).collect()
    }
}
