//! From a graph to a plan: the passes, in order.

pub(crate) mod passes;

use std::collections::HashSet;
use std::sync::Arc;

use passes::{as_written, epilogues, fuse_maps, keep_f32, lower, narrow, recognise, reorder, simplify, tables};

use crate::backend::ConstantCache;
use crate::{Device, Graph, Plan, Result};

/// Compiles graphs for one device. Its plans, and those of its clones, share their packed constants.
///
/// ```
/// use tensor_core::{Compiler, Dim, Graph, TensorType, prelude::*};
///
/// let x = Expr::input(TensorType::new(DType::F32, [Dim::symbol("rows"), 2.into()]));
/// let graph = Graph::new(vec![x.clone()], vec![x.square()?.sum(1, false)?.sqrt()?])?;
/// let plan = Compiler::new(&Device::host()).compile(&graph)?;
///
/// let outputs = plan.run(vec![Tensor::from_slice(&[3.0f32, 4.0], &[1, 2])?.into()])?;
/// assert_eq!(outputs[0].as_tensor()?.to_vec::<f32>()?, [5.0]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Compiler {
    device: Device,
    optimise: bool,
    /// The labels of the products whose operands are not to be rounded.
    kept_in_f32: Arc<HashSet<Arc<str>>>,
    pub(crate) constants: Arc<ConstantCache>,
}

impl Compiler {
    /// An optimising compiler for `device`.
    pub fn new(device: &Device) -> Self {
        let folding = if device.backend().uses_host_memory() { device.clone() } else { device.backend().helper() };
        Self {
            device: device.clone(),
            optimise: true,
            kept_in_f32: Arc::default(),
            constants: Arc::new(ConstantCache::new(folding)),
        }
    }

    /// Sets whether to simplify and fuse. Without, each op runs as it was written, though constants are still computed once.
    pub fn optimise(self, optimise: bool) -> Self {
        Self { optimise, ..self }
    }

    /// Keeps the operands of the products with these [labels](crate::Expr::labelled) whole, on a device that rounds others.
    #[doc(hidden)]
    pub fn keep_f32(self, labels: impl IntoIterator<Item = impl Into<Arc<str>>>) -> Self {
        Self { kept_in_f32: Arc::new(labels.into_iter().map(Into::into).collect()), ..self }
    }

    /// A compiler that shares this one's packed constants, for another device of the same backend and settings.
    #[doc(hidden)]
    pub fn for_device(&self, device: &Device) -> Self {
        Self { device: device.clone(), ..self.clone() }
    }

    /// The device that plans run on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Compiles `graph`, for inputs of any sizes that its types allow.
    pub fn compile(&self, graph: &Graph) -> Result<Plan> {
        self.compile_passing(graph, 0)
    }

    /// As [`Compiler::compile`], for a graph whose first `passed` outputs only pass to its next run, as in a loop.
    pub(crate) fn compile_passing(&self, graph: &Graph, passed: usize) -> Result<Plan> {
        crate::trace::span!(INFO, "compile", device = self.device.name(), optimise = self.optimise);
        let plan = Plan::build(&self.transform(graph)?, self, passed);
        self.constants.forget_unused();
        // What held the weights on their way to being packed is of no use to a run.
        if self.constants.take_was_loaded() {
            crate::storage::allocator().trim();
        }
        plan
    }

    /// The graph with composites recognised and maps fused, but nothing decomposed: the form in which to run it op by
    /// op with [`Graph::apply`], as training does.
    pub(crate) fn condense(&self, graph: &Graph) -> Result<Graph> {
        recognise::run(&simplify::run(graph)?, self.device.backend())?.fused()
    }

    /// The graph that a plan would run, after all the passes.
    pub fn transform(&self, graph: &Graph) -> Result<Graph> {
        let backend = self.device.backend();
        if !self.optimise {
            return keep_f32::run(as_written::run(&lower::run(graph, backend)?, backend)?, &self.kept_in_f32, backend);
        }
        let graph = narrow::run(&reorder::run(&recognise::run(&simplify::run(graph)?, backend)?)?)?;
        let graph = tables::run(simplify::run(&lower::run(&graph, backend)?)?, backend)?;
        let graph = epilogues::run(&fuse_maps::run(&graph)?, backend)?;
        backend.rewrite(keep_f32::run(graph, &self.kept_in_f32, backend)?)
    }
}

impl std::fmt::Debug for Compiler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Compiler({:?})", self.device)
    }
}
