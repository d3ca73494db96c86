//! The [`Backend`]: core's calls, turned into the runtime's and the kernels'.

use std::ops::Range;
use std::sync::Arc;

use tensor_core::backend::{Backend, BoxFuture, Buffer, Kernel, Operand};
use tensor_core::op::{Axes, Op};
use tensor_core::{Device, Graph, Layout, Result, Tensor};

use crate::kernels::{self, product, sparse};
use crate::runtime::{Context, Slab, View};

pub(crate) struct GpuBackend(pub Arc<Context>);

impl Backend for GpuBackend {
    fn name(&self) -> &str {
        "gpu"
    }

    fn kernel(&self, op: &Op, operands: &[Operand]) -> Result<Option<Arc<dyn Kernel>>> {
        if !kernels::has_kernel(&self.0.abilities, op, operands) {
            return Ok(None);
        }
        let weights = product::pack(&self.0, op, operands)?;
        Ok(Some(Arc::new(GpuKernel { context: self.0.clone(), weights })))
    }

    fn rewrite(&self, graph: Graph) -> Result<Graph> {
        crate::rewrite::rewrite(&graph, &self.0.abilities)
    }

    fn uses_host_memory(&self) -> bool {
        false
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Ok(Buffer::foreign(self.0.slab(bytes)?, bytes))
    }

    fn write(&self, buffer: &mut Buffer, bytes: &[u8]) -> Result<()> {
        self.0.write(Slab::of(buffer)?, bytes)
    }

    fn read<'a>(&'a self, buffer: &'a Buffer, range: Range<usize>) -> BoxFuture<'a, Result<Vec<u8>>> {
        let started = Slab::of(buffer).and_then(|slab| self.0.start_read(slab, range));
        Box::pin(async move { self.0.finish_read(started?).await })
    }

    fn discard(&self, buffer: &Buffer) {
        if let Ok(slab) = Slab::of(buffer) {
            slab.discard();
        }
    }

    fn flush(&self) -> Result<()> {
        self.0.flush()
    }

    fn helper(&self) -> Device {
        self.0.options.helper.clone()
    }

    fn fell_back(&self, _: &Op) {
        self.0.stats().host_ops += 1;
    }

    #[cfg(not(target_arch = "wasm32"))]
    fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Option<std::time::Duration>> {
        self.0.time(work).map(|timing| Some(timing.device.unwrap_or(timing.host)))
    }
}

struct GpuKernel {
    context: Arc<Context>,
    /// A constant that a product reads best in another form, and which input it is.
    weights: Option<(usize, Arc<View>)>,
}

impl Kernel for GpuKernel {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let mut inputs = inputs.iter().map(|input| View::of(input)).collect::<Result<Vec<_>>>()?;
        if let Some((place, weights)) = &self.weights {
            inputs[*place] = View::clone(weights);
        }
        let results = outputs.iter().map(View::of).collect::<Result<Vec<_>>>()?;
        // Only these two keep any of what their output holds.
        if !matches!(op, Op::Map(_) | Op::Scatter { .. }) {
            results.iter().for_each(|result| result.slab.discard());
        }
        match (op, &inputs[..], &results[..]) {
            (Op::Sparse(op), [a, b], [out]) => sparse::run(&self.context, outputs[0].device(), op, [a, b], out),
            _ => kernels::run_many(&self.context, op, &inputs, &results),
        }
    }

    fn order(&self, op: &Op, inputs: &[&Tensor], shape: &[usize]) -> Option<Axes> {
        kernels::order(op, inputs, shape.len())
    }

    fn writes(&self, op: &Op, _: &[&Tensor], _: &Layout) -> bool {
        matches!(op, Op::Scatter { combine: None, .. })
    }

    fn absorbs(&self, input: usize) -> bool {
        self.weights.as_ref().is_some_and(|(place, _)| *place == input)
    }
}
