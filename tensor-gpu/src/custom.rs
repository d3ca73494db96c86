//! Users' own WGSL kernels.

use std::sync::Arc;

use tensor_core::{DType, Error, Result, Tensor};

use crate::Gpu;
use crate::kernels::map::dense_copy;
use crate::runtime::{Binding, Dispatch, MAX_PARAMETER_BYTES, Pipeline, Taint, View};

/// A guess at the work of one of a user's workgroups: 256 threads that each take 64 turns.
const GROUP_WORK: u64 = 256 * 64;

/// A WGSL kernel of your own, from some tensors to one. It is recorded among the other ops, with no wait.
///
/// Its entry point is `main`. In group 0, binding 0 is a uniform with the parameters, the inputs follow as read-only
/// storage, and then comes the output. Each tensor is row-major from the start of its binding, which is its size rounded
/// up to four bytes. The output starts with arbitrary contents.
///
/// ```
/// use tensor_core::prelude::*;
/// use tensor_gpu::{Gpu, Options, Shader};
///
/// let source = "
///     @group(0) @binding(0) var<uniform> factor: f32;
///     @group(0) @binding(1) var<storage> x: array<f32>;
///     @group(0) @binding(2) var<storage, read_write> y: array<f32>;
///
///     @compute @workgroup_size(64)
///     fn main(@builtin(global_invocation_id) id: vec3u) {
///         if id.x < arrayLength(&y) { y[id.x] = x[id.x] * factor; }
///     }";
/// let scale = Shader::new(&Gpu::open(&Options::default())?, source, 1)?;
/// let y = scale.run(&[&Tensor::vector([1.0f32, 2.0])], &[3f32.to_bits()], DType::F32, &[2], [1, 1, 1])?;
/// assert_eq!(y.to_vec::<f32>()?, [3.0, 6.0]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Shader {
    gpu: Gpu,
    pipeline: Arc<Pipeline>,
    inputs: usize,
}

impl Shader {
    /// Compiles a kernel that takes `inputs` tensors. An error quotes the faulty line.
    pub fn new(gpu: &Gpu, source: &str, inputs: usize) -> Result<Self> {
        let most = gpu.context.abilities.bindings() - 1;
        if inputs > most {
            return Err(Error::Argument(format!("a shader on this GPU takes at most {most} inputs, not {inputs}")));
        }
        let signature = (0..=inputs).map(|index| index == inputs).collect();
        Ok(Self { gpu: gpu.clone(), pipeline: gpu.context.compile("of your own", source, signature, false)?, inputs })
    }

    /// Launches `workgroups`, and gives the output, of `dtype` and `shape`. `parameters` are the words of the uniform,
    /// at most 512.
    pub fn run(
        &self,
        inputs: &[&Tensor],
        parameters: &[u32],
        dtype: DType,
        shape: &[usize],
        workgroups: [u32; 3],
    ) -> Result<Tensor> {
        let (context, device) = (&*self.gpu.context, self.gpu.device());
        let most = context.abilities.limits.max_compute_workgroups_per_dimension;
        let refuse = |cause: String| Err(Error::Argument(cause));
        if inputs.len() != self.inputs {
            return refuse(format!("the shader takes {} inputs, but got {}", self.inputs, inputs.len()));
        } else if size_of_val(parameters) > MAX_PARAMETER_BYTES {
            return refuse(format!(
                "{} words of parameters are over the limit of {}",
                parameters.len(),
                MAX_PARAMETER_BYTES / 4
            ));
        } else if workgroups.iter().any(|&count| count > most) {
            return refuse(format!("{workgroups:?} workgroups are over the GPU's limit of {most} on each axis"));
        }
        let bytes = shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size));
        let output = Tensor::from_buffer(device.allocate(bytes)?, dtype, shape, device)?;
        let mut views = Vec::new();
        for tensor in inputs.iter().copied().chain([&output]) {
            let view = View::of(&tensor.to(device)?)?;
            let is_plain = view.offset == 0 && view.merged_stride(0..view.rank()) == Some(1);
            views.push(if is_plain { view } else { dense_copy(context, &view, view.dtype, None)? });
        }
        let bind = |view: &View| {
            let size = (view.len() * view.dtype.size()).max(1).next_multiple_of(4) as u64;
            Ok(Binding { block: context.resident(&view.slab)?, offset: 0, size })
        };
        let bindings = views.iter().map(bind).collect::<Result<_>>()?;
        if !output.is_empty() {
            let work = workgroups.iter().fold(GROUP_WORK, |work, &count| work.saturating_mul(count.into()));
            let (pipeline, parameters) = (self.pipeline.clone(), parameters.into());
            context.dispatch(Dispatch { pipeline, bindings, parameters, ticket: None, grid: workgroups, work })?;
        }
        let taints = views.iter().map(|view| context.faults.settled(view.slab.taint()));
        views[self.inputs].slab.note_write(taints.fold(Taint::default(), Taint::join));
        Ok(output)
    }
}

impl std::fmt::Debug for Shader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Shader({} inputs on {:?})", self.inputs, self.gpu)
    }
}
