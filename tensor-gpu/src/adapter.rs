//! Finding an adapter, opening it, and what kernels may use of it.

use tensor_core::{Error, Result};
use wgpu::{CooperativeScalarType, Features};

use crate::Options;

/// The optional features that kernels use. Each has a fallback.
const NATIVE_FEATURES: Features = Features::SHADER_F16
    .union(Features::SHADER_F64)
    .union(Features::SHADER_INT64)
    .union(Features::SUBGROUP)
    .union(Features::EXPERIMENTAL_COOPERATIVE_MATRIX)
    .union(Features::TIMESTAMP_QUERY)
    .union(Features::PIPELINE_CACHE);

/// Windows resets a device after 2 s of one submission, which may have twice the budget. These are about a quarter of a
/// second's work at 100 GFLOPS, as on a weak integrated GPU, and at 1 TFLOPS, as on a weak discrete one.
const BUDGET: u64 = 1 << 28;
const DISCRETE_BUDGET: u64 = 1 << 31;

/// What kernels may use of a device.
#[derive(Clone, Debug)]
pub(crate) struct Abilities {
    pub f16: bool,
    pub f64: bool,
    pub subgroups: bool,
    /// The threads that a subgroup is likely to have. A driver may choose another number for each shader.
    pub subgroup_size: usize,
    /// Whether WGSL has the dot product of four bytes.
    pub packed_dot: bool,
    /// The side of the cooperative matrices that sum `f16` products in `f32`.
    pub matrix_f16: Option<usize>,
    /// The same for `f32` products.
    pub matrix_f32: Option<usize>,
    pub is_software: bool,
    /// Whether running out of memory is reported only after the call has returned.
    pub refuses_late: bool,
    /// The work at which a batch is submitted and a grid is cut, in turns of one thread's loop. A turn is a load or two
    /// and up to some hundred multiplications.
    pub budget: u64,
    pub limits: wgpu::Limits,
}

impl Abilities {
    pub fn of(device: &wgpu::Device, matrices: &[wgpu::CooperativeMatrixProperties], portable: bool) -> Self {
        let features = if portable { Features::empty() } else { device.features() };
        let abilities = Self::new(&device.adapter_info(), features, device.limits(), matrices);
        Self { packed_dot: !portable && has_packed_dot(), ..abilities }
    }

    pub fn new(
        info: &wgpu::AdapterInfo,
        features: Features,
        limits: wgpu::Limits,
        matrices: &[wgpu::CooperativeMatrixProperties],
    ) -> Self {
        let has = |feature| features.contains(feature);
        // Browsers spell these extensions in ways that naga does not accept, so they go without.
        let has_subgroups = has(Features::SUBGROUP) && cfg!(not(target_arch = "wasm32"));
        let has_matrices = has(Features::EXPERIMENTAL_COOPERATIVE_MATRIX)
            && has_subgroups
            && limits.max_compute_workgroup_storage_size >= 24 << 10;
        let matrix = |operands| {
            let fitting = matrices.iter().filter(|matrix| {
                (matrix.ab_type, matrix.cr_type) == (operands, CooperativeScalarType::F32)
                    && [matrix.n_size, matrix.k_size] == [matrix.m_size; 2]
            });
            fitting.map(|matrix| matrix.m_size as usize).filter(|side| has_matrices && matches!(side, 8 | 16)).max()
        };
        Self {
            f16: has(Features::SHADER_F16),
            // HLSL rounds the operands of most functions to single precision.
            f64: has(Features::SHADER_F64 | Features::SHADER_INT64) && info.backend != wgpu::Backend::Dx12,
            subgroups: has_subgroups,
            // wgpu says 4 to 64 of every Metal device, and Apple's have 32.
            subgroup_size: if info.backend == wgpu::Backend::Metal {
                32
            } else {
                info.subgroup_max_size.clamp(8, 64) as usize
            },
            packed_dot: false,
            matrix_f16: matrix(CooperativeScalarType::F16).filter(|_| has(Features::SHADER_F16)),
            matrix_f32: matrix(CooperativeScalarType::F32),
            is_software: info.device_type == wgpu::DeviceType::Cpu,
            refuses_late: cfg!(target_arch = "wasm32"),
            budget: if info.device_type == wgpu::DeviceType::DiscreteGpu { DISCRETE_BUDGET } else { BUDGET },
            limits,
        }
    }

    /// The storage buffers that one shader may bind.
    pub fn bindings(&self) -> usize {
        self.limits.max_storage_buffers_per_shader_stage as usize
    }
}

/// naga has `dot4I8Packed` for every API, and a browser says whether it has.
fn has_packed_dot() -> bool {
    cfg!(not(target_arch = "wasm32"))
        || instance().wgsl_language_features().contains(wgpu::WgslLanguageFeatures::Packed4x8IntegerDotProduct)
}

fn instance() -> wgpu::Instance {
    // Without this, a debug build would validate and label every call in the driver.
    let flags = wgpu::InstanceFlags::empty().with_env();
    wgpu::Instance::new(wgpu::InstanceDescriptor {
        flags,
        ..wgpu::InstanceDescriptor::new_without_display_handle_from_env()
    })
}

/// This machine's adapters, the best first: discrete, then integrated, then software. Within a kind, those with subgroups
/// and `f16` come first, which on DX12 need the DXC compiler.
#[cfg(not(target_arch = "wasm32"))]
pub fn adapters() -> Vec<wgpu::Adapter> {
    let mut adapters = pollster::block_on(instance().enumerate_adapters(wgpu::Backends::all()));
    adapters.sort_by_key(|adapter| rank(adapter.get_info().device_type, adapter.features()));
    adapters
}

/// Lower is better.
#[cfg(not(target_arch = "wasm32"))]
pub(crate) fn rank(kind: wgpu::DeviceType, features: Features) -> impl Ord {
    use wgpu::DeviceType::{Cpu, DiscreteGpu, IntegratedGpu, Other, VirtualGpu};
    let place = [DiscreteGpu, IntegratedGpu, VirtualGpu, Other, Cpu].iter().position(|&other| other == kind);
    (place, !features.contains(Features::SUBGROUP), !features.contains(Features::SHADER_F16))
}

#[cfg(not(target_arch = "wasm32"))]
pub(crate) async fn choose(options: &Options) -> Result<wgpu::Adapter> {
    let mut adapters = adapters();
    let names: Vec<String> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
    let wanted = options.adapter.as_deref().unwrap_or("0");
    let by_name = || names.iter().position(|name| name.to_lowercase().contains(&wanted.to_lowercase()));
    match wanted.parse().ok().filter(|&position| position < names.len().max(10)).or_else(by_name) {
        _ if names.is_empty() => {
            Err(Error::Device("no GPU adapter was found: install a Vulkan, Metal or DX12 driver".into()))
        }
        Some(position) if position < names.len() => Ok(adapters.swap_remove(position)),
        _ => Err(Error::Device(format!("no GPU adapter matches {wanted:?} among {names:?}"))),
    }
}

#[cfg(target_arch = "wasm32")]
pub(crate) async fn choose(_: &Options) -> Result<wgpu::Adapter> {
    let request =
        wgpu::RequestAdapterOptions { power_preference: wgpu::PowerPreference::HighPerformance, ..Default::default() };
    instance()
        .request_adapter(&request)
        .await
        .map_err(|cause| Error::Device(format!("no GPU adapter was found: {cause}")))
}

/// Opens `adapter` with all that kernels can use of it.
pub(crate) async fn open(adapter: &wgpu::Adapter, options: &Options) -> Result<(wgpu::Device, wgpu::Queue)> {
    let descriptor = wgpu::DeviceDescriptor {
        label: Some("tensor"),
        required_features: if options.portable { Features::empty() } else { adapter.features() & NATIVE_FEATURES },
        required_limits: if options.portable { wgpu::Limits::default() } else { adapter.limits() },
        // SAFETY: this unlocks only cooperative matrices, which kernels use in the shapes that the adapter lists.
        experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
        ..Default::default()
    };
    let opened = adapter.request_device(&descriptor).await;
    opened.map_err(|cause| Error::Device(format!("cannot open {}: {cause}", adapter.get_info().name)))
}
