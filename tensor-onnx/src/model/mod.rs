//! A model that is ready to run.

mod inputs;
mod options;
mod outputs;
mod session;
mod training;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use tensor_core::{Compiler, Constant, Device, Expr, Graph, Limits, Plan, StepProfile, Value, limits};

use inputs::{Binding, Signature};
pub use options::Options;
pub use outputs::Outputs;
pub use session::{Session, State};

use crate::error::{bail, ensure};
use crate::ir::{GraphDef, prepare};
use crate::lower::{PlanCache, Scope};
use crate::{ModelFile, Result, ValueInfo, ValueType};

/// An ONNX model, compiled for a device. One model serves any number of threads and input sizes.
pub struct Model {
    graph: Arc<GraphDef>,
    signature: Signature,
    outputs: Arc<[ValueInfo]>,
    metadata: HashMap<String, String>,
    compiler: Compiler,
    plans: PlanCache<Variant>,
    limits: Limits,
}

/// What sets one plan of a model apart from another.
#[derive(Clone, PartialEq)]
struct Variant {
    binding: Binding,
    /// The values to compute, if not the model's outputs.
    outputs: Option<Arc<[ValueInfo]>>,
}

/// A run that has been checked and is about to start.
struct Call {
    plan: Arc<Plan>,
    inputs: Vec<Value>,
    outputs: Arc<[ValueInfo]>,
}

impl Model {
    /// Opens and compiles a model; see [`ModelFile::open`].
    pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        Self::new(&ModelFile::open(path)?, device, &Options::default())
    }

    /// Compiles a model that is in memory; see [`ModelFile::from_bytes`].
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static, device: &Device) -> Result<Self> {
        Self::new(&ModelFile::from_bytes(bytes)?, device, &Options::default())
    }

    /// Compiles a parsed model. If it uses unsupported operators, one error names them all.
    pub fn new(file: &ModelFile, device: &Device, options: &Options) -> Result<Self> {
        tensor_core::internal::span!(INFO, "load", device = device.name());
        options.limits.enforce(|| Self::compile(file, device, options))
    }

    fn compile(file: &ModelFile, device: &Device, options: &Options) -> Result<Self> {
        let graph = Arc::new(prepare(file, &options.operators)?);
        let model = Self {
            signature: Signature::of(&graph)?,
            outputs: graph.outputs.as_slice().into(),
            metadata: file
                .outline()
                .metadata_props
                .iter()
                .map(|entry| (entry.key().into(), entry.value().into()))
                .collect(),
            compiler: Compiler::new(device).optimise(options.optimise).keep_f32(graph.unrounded(&options.kept_in_f32)?),
            plans: PlanCache::new(),
            limits: options.limits.clone(),
            graph,
        };
        if options.precompile {
            model.precompile()?;
        }
        Ok(model)
    }

    fn precompile(&self) -> Result<()> {
        let compile = |may_be_empty| match self.signature.as_declared(may_be_empty) {
            Some(binding) => self.plan(&Variant { binding, outputs: None }).map(drop),
            None => Ok(()),
        };
        // A graph may fit only inputs that are empty.
        compile(false).or_else(|_| compile(true))
    }

    /// The model with the same packed weights on another device, which differs from its own only in its threads.
    #[doc(hidden)]
    pub fn for_device(&self, device: &Device) -> Result<Self> {
        let model = Self {
            graph: self.graph.clone(),
            signature: Signature::of(&self.graph)?,
            outputs: self.outputs.clone(),
            metadata: self.metadata.clone(),
            compiler: self.compiler.for_device(device),
            plans: PlanCache::new(),
            limits: self.limits.clone(),
        };
        model.limits.enforce(|| model.precompile())?;
        Ok(model)
    }

    /// The inputs that have no initialiser, in the model's order.
    pub fn inputs(&self) -> &[ValueInfo] {
        self.signature.required()
    }

    /// The inputs that have an initialiser, which a run may override.
    pub fn overridable_inputs(&self) -> &[ValueInfo] {
        self.signature.overridable()
    }

    /// The outputs, in the model's order.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.outputs
    }

    /// The main graph's initialisers, by name.
    pub fn initializers(&self) -> &[(String, Constant)] {
        &self.graph.initializers
    }

    /// The model's own key-value notes.
    pub fn metadata(&self) -> &HashMap<String, String> {
        &self.metadata
    }

    /// Computes the outputs from named inputs.
    ///
    /// Inputs are taken by value: hand back a key/value cache without keeping a clone, and it grows in place.
    /// A [`Session`] does that for you.
    pub fn run(&self, inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>) -> Result<Outputs> {
        self.limits.enforce(|| {
            let call = self.call(inputs, None)?;
            Ok(Outputs::new(call.outputs, call.plan.run(call.inputs)?))
        })
    }

    /// As [`Model::run`], without blocking the thread while a device works.
    pub async fn run_async(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
    ) -> Result<Outputs> {
        let run = async {
            let call = self.call(inputs, None)?;
            Ok(Outputs::new(call.outputs, call.plan.run_async(call.inputs).await?))
        };
        self.limits.enforce_async(run).await
    }

    /// Computes any named values of the main graph, outputs or not. Inputs that they do not need may be left out.
    pub fn run_for(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
        values: &[impl AsRef<str>],
    ) -> Result<Outputs> {
        let describe = |name: &str| match self.outputs.iter().find(|output| output.name == name) {
            Some(output) => output.clone(),
            None => ValueInfo { name: name.into(), ty: ValueType::Unknown },
        };
        self.limits.enforce(|| {
            let call = self.call(inputs, Some(values.iter().map(|name| describe(name.as_ref())).collect()))?;
            Ok(Outputs::new(call.outputs, call.plan.run(call.inputs)?))
        })
    }

    /// As [`Model::run`], and also gives the time that each step of the plan took.
    pub fn profile(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
    ) -> Result<(Outputs, Vec<StepProfile>)> {
        self.limits.enforce(|| {
            let call = self.call(inputs, None)?;
            let (values, steps) = call.plan.profile(call.inputs)?;
            Ok((Outputs::new(call.outputs, values), steps))
        })
    }

    /// The model as a core graph, not yet optimised, to differentiate or to build on.
    ///
    /// It takes [`Model::inputs`] and then the initialisers named in `parameters`, and gives the named `outputs`,
    /// which may be any values of the main graph. Input axes that share a declared name must be equal.
    pub fn graph(&self, parameters: &[&str], outputs: &[&str]) -> Result<Graph> {
        self.limits.enforce(|| self.lower(self.inputs_with(parameters)?, outputs, false))
    }

    /// Stand-ins for [`Model::inputs`], and then for the initialisers named in `parameters`.
    fn inputs_with<'a>(&'a self, parameters: &[&'a str]) -> Result<Vec<(&'a str, Expr)>> {
        let mut inputs = self.signature.declared_inputs();
        for &name in parameters {
            let Some((_, constant)) = self.initializers().iter().find(|(known, _)| known == name) else {
                bail!(Argument, "the model has no initialiser named {name:?}");
            };
            inputs.push((name, Expr::input(constant.ty().clone())));
        }
        Ok(inputs)
    }

    /// The device that runs the model.
    pub fn device(&self) -> &Device {
        self.compiler.device()
    }

    /// The compiler that makes the model's plans.
    pub fn compiler(&self) -> &Compiler {
        &self.compiler
    }

    fn call(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
        outputs: Option<Arc<[ValueInfo]>>,
    ) -> Result<Call> {
        let mut slots = self.signature.slots();
        for (name, value) in inputs {
            self.signature.place(&mut slots, name.as_ref(), value.into())?;
        }
        let (binding, inputs) = self.signature.bind(slots);
        let variant = Variant { binding, outputs };
        Ok(Call {
            plan: self.plan(&variant)?,
            inputs,
            outputs: variant.outputs.unwrap_or_else(|| self.outputs.clone()),
        })
    }

    fn plan(&self, variant: &Variant) -> Result<Arc<Plan>> {
        self.plans.get_or_compile(variant, || {
            let outputs: Vec<&str> =
                variant.outputs.as_ref().unwrap_or(&self.outputs).iter().map(|info| &*info.name).collect();
            let lower =
                |shares_names| self.lower(self.signature.inputs(&variant.binding, shares_names), &outputs, false);
            // A shared name is only a hint, and the graph itself may contradict it.
            self.compiler.compile(&lower(variant.binding.shares_names).or_else(|_| lower(false))?)
        })
    }

    fn lower(&self, inputs: Vec<(&str, Expr)>, outputs: &[&str], is_evaluating: bool) -> Result<Graph> {
        let (nodes, mut needed) = self.graph.needed(outputs);
        let mut scope = Scope::new(&self.graph, 0);
        scope.is_evaluating = is_evaluating;
        for (name, input) in &inputs {
            if let Ok(ty) = input.ty().as_tensor() {
                limits::check_tensor(ty).map_err(|error| error.at(format!("input {name:?}")))?;
            }
            needed.remove(name);
            scope.define(name, input.clone());
        }
        let missing = self.inputs().iter().filter(|input| needed.contains(input.name.as_str()));
        let missing: Vec<String> = missing.map(ValueInfo::to_string).collect();
        ensure!(missing.is_empty(), Argument, "missing inputs: {}", missing.join("; "));
        let outputs = scope.lower(&nodes, outputs)?;
        Graph::new(inputs.into_iter().map(|(_, input)| input).collect(), outputs)
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Model").field("inputs", &self.inputs()).field("outputs", &self.outputs).finish_non_exhaustive()
    }
}
