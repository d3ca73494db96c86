//! Compiling shaders, and keeping them.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tensor_core::{Error, Result};

use super::{Context, lock};
use crate::shader::Recipe;

/// Whether each storage binding is written. They follow the parameters, which are binding 0.
pub(crate) type Signature = SmallVec<[bool; 16]>;

pub(crate) struct Pipeline {
    pub compiled: wgpu::ComputePipeline,
    pub layout: Arc<Layout>,
}

/// Shaders with one signature share this, and so their bind groups.
pub(crate) struct Layout {
    pub id: usize,
    pub group: wgpu::BindGroupLayout,
    pipeline: wgpu::PipelineLayout,
}

#[derive(Default)]
pub(crate) struct Pipelines {
    pub generated: Mutex<FxHashMap<Recipe, Arc<Pipeline>>>,
    layouts: Mutex<FxHashMap<Signature, Arc<Layout>>>,
}

/// The compiler's errors, with their lines. A browser gives them only later, on its console.
fn messages(_module: &wgpu::ShaderModule) -> String {
    #[cfg(target_arch = "wasm32")]
    return String::new();
    #[cfg(not(target_arch = "wasm32"))]
    pollster::block_on(_module.get_compilation_info()).messages.into_iter().map(|entry| entry.message).collect()
}

impl Context {
    /// The pipeline of one of this crate's shaders.
    pub fn pipeline(&self, recipe: &Recipe) -> Result<Arc<Pipeline>> {
        if let Some(pipeline) = lock(&self.pipelines.generated).get(recipe) {
            return Ok(pipeline.clone());
        }
        let source = recipe.source();
        #[cfg(test)]
        let source = self.options.rewrite.iter().fold(source, |source, rewrite| rewrite(source));
        let pipeline = self.compile(recipe.template.name, &source, recipe.signature(), true)?;
        lock(&self.pipelines.generated).insert(recipe.clone(), pipeline.clone());
        Ok(pipeline)
    }

    /// Compiles the entry point `main`. A shader that `is_ours` goes without the checks that guard against bad code.
    pub fn compile(&self, name: &str, source: &str, signature: Signature, is_ours: bool) -> Result<Arc<Pipeline>> {
        self.driver.check()?;
        let device = &self.driver.device;
        let mut details = String::new();
        let compiled = self.driver.attempt(|| {
            let layout = self.layout(signature);
            let descriptor =
                wgpu::ShaderModuleDescriptor { label: Some(name), source: wgpu::ShaderSource::Wgsl(source.into()) };
            // SAFETY: our kernels index only within the views that core has checked, test indices that come from data,
            // divide only by what is not zero, and have loops that end. Any other shader keeps every check.
            let module =
                unsafe { device.create_shader_module_trusted(descriptor, wgpu::ShaderRuntimeChecks::all(!is_ours)) };
            details = messages(&module);
            let create = |cache: Option<&wgpu::PipelineCache>| {
                device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                    label: Some(name),
                    layout: Some(&layout.pipeline),
                    module: &module,
                    entry_point: Some("main"),
                    compilation_options: wgpu::PipelineCompilationOptions {
                        constants: &[],
                        zero_initialize_workgroup_memory: !is_ours,
                    },
                    cache,
                })
            };
            #[cfg(not(target_arch = "wasm32"))]
            let (compiled, was_cached) = self.disk.through_cache(device, (source, is_ours), create);
            #[cfg(target_arch = "wasm32")]
            let (compiled, was_cached) = (create(None), false);
            self.stats().shaders_from_disk += u64::from(was_cached);
            Pipeline { compiled, layout }
        });
        self.stats().shaders += 1;
        compiled.map(Arc::new).map_err(|cause| {
            let cause = if details.is_empty() { cause.to_string() } else { details };
            Error::Device(format!("cannot compile the shader {name}: {}", cause.trim()))
        })
    }

    fn layout(&self, signature: Signature) -> Arc<Layout> {
        let (device, mut layouts) = (&self.driver.device, lock(&self.pipelines.layouts));
        let id = layouts.len();
        let make = |signature: &Signature| {
            let storage =
                signature.iter().map(|&is_written| wgpu::BufferBindingType::Storage { read_only: !is_written });
            let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: binding == 0, min_binding_size: None },
                count: None,
            };
            let entries: Vec<_> =
                (0..).zip([wgpu::BufferBindingType::Uniform].into_iter().chain(storage)).map(entry).collect();
            let group =
                device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
            let descriptor =
                wgpu::PipelineLayoutDescriptor { label: None, bind_group_layouts: &[Some(&group)], immediate_size: 0 };
            Arc::new(Layout { id, pipeline: device.create_pipeline_layout(&descriptor), group })
        };
        layouts.entry(signature).or_insert_with_key(make).clone()
    }
}
