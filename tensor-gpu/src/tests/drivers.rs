//! What real drivers do and software ones do not, simulated.

use std::time::Duration;

use tensor_core::prelude::*;
use tensor_core::{Error, Result};
use wgpu::{CooperativeScalarType, DeviceType, Features};

use super::{Case, agree, altered, noise, open, options, products};
use crate::adapter::{Abilities, rank};
use crate::runtime::lock;
use crate::runtime::timing::{Timing, quickest};
use crate::{Gpu, Options};

#[test]
fn long_work_is_cut_into_short_submissions() -> Result<()> {
    let gpu = altered(products::forced(options(), 0), |abilities| Abilities { budget: 1 << 12, ..abilities });
    let cases: &[Case] = &[
        ("product", |device| noise(&[300, 64], device)?.matmul(&noise(&[64, 200], device)?)),
        ("map", |device| noise(&[301, 101], device)?.neg()),
        ("copy", |device| noise(&[301, 101], device)?.t()?.contiguous()),
    ];
    for case in cases {
        let before = gpu.stats();
        agree(&[*case], std::slice::from_ref(&gpu), 1e-6);
        let cost = gpu.stats() - before;
        assert!(cost.dispatches >= 6 && cost.submissions >= cost.dispatches - 1, "{}: {cost:?}", case.0);
    }

    // Dispatches that are each within the budget add up to it too.
    let (x, before) = (noise(&[4096], gpu.device())?, gpu.stats());
    (0..16).try_fold(x, |x, _| x.neg())?;
    assert_eq!(((gpu.stats() - before).dispatches, (gpu.stats() - before).submissions), (16, 4));
    Ok(())
}

#[test]
fn the_default_device_is_replaced_once_it_is_lost() -> Result<()> {
    let negate = |device: &Device| Tensor::vector([1f32, 2.0]).to(device)?.neg()?.to_vec::<f32>();
    let first = crate::device()?;
    assert_eq!(crate::device()?, first);
    Gpu::of(&first).unwrap().wgpu_device().destroy();
    assert!(negate(&first).is_err());
    assert_eq!(negate(&crate::device()?)?, [-1.0, -2.0]);
    Ok(())
}

/// Has the driver refuse those of the next buffers that are `true`.
fn refuse(gpu: &Gpu, answers: &[bool]) {
    lock(&gpu.context.driver.refusals).extend(answers);
}

fn like_a_browser() -> Gpu {
    altered(options(), |abilities| Abilities { refuses_late: true, ..abilities })
}

#[test]
fn a_buffer_that_is_refused_late_is_asked_for_again_after_freeing_memory() -> Result<()> {
    let gpu = like_a_browser();
    let created_by_filling = || {
        let before = gpu.stats();
        Tensor::scalar(1f32).to(gpu.device())?.broadcast_to([1 << 18])?.neg()?.narrow(0, 0, 1)?.to_vec::<f32>()?;
        Ok::<_, Error>((gpu.stats() - before).buffers_created)
    };
    assert_eq!([created_by_filling()?, created_by_filling()?], [1, 0]);

    // The upload's buffer, the result's, and the one that it is read through.
    refuse(&gpu, &[true; 3]);
    let x = Tensor::arange(0f32, 20_000.0, 1.0)?;
    let y = x.to(gpu.device())?.neg()?;
    gpu.context.flush()?;
    assert_eq!(y.to_vec::<f32>()?, x.neg()?.to_vec::<f32>()?);
    assert!(lock(&gpu.context.driver.refusals).is_empty());
    assert_eq!(created_by_filling()?, 1, "the idle buffer should have been freed");
    Ok(())
}

#[test]
fn a_late_refusal_that_cannot_be_mended_is_an_error() -> Result<()> {
    let gpu = like_a_browser();
    refuse(&gpu, &[true; 8]);
    let error = noise(&[9], gpu.device())?.neg()?.to_vec::<f32>().unwrap_err();
    assert!(error.to_string().contains("ran out of memory"), "{error}");
    Ok(())
}

#[test]
fn an_upload_with_no_memory_to_pass_through_leaves_the_device_usable() -> Result<()> {
    let (gpu, x) = (open(options()), Tensor::arange(0f32, 20_001.0, 1.0)?);
    // The tensor gets its buffer, and the staging buffer is refused both times.
    refuse(&gpu, &[false, true, true]);
    let error = x.to(gpu.device()).unwrap_err();
    assert!(matches!(error.root(), Error::OutOfMemory { .. }), "{error}");
    refuse(&gpu, &[false, true]);
    assert_eq!(x.to(gpu.device())?.to_vec::<f32>()?, x.to_vec::<f32>()?);
    Ok(())
}

#[test]
fn timestamps_that_cannot_be_true_are_not_believed() -> Result<()> {
    let faults: [fn([u64; 2]) -> [u64; 2]; 4] =
        [|_| [0, 0], |[_, end]| [0, end], |[start, _]| [start, 0], |[start, _]| [start, u64::MAX]];
    for fault in faults {
        let gpu = open(Options { stamps: Some(fault), ..options() });
        let x = noise(&[64], gpu.device())?;
        let timing = gpu.context.time(&mut || x.neg().map(drop))?;
        assert!(timing.device.is_none() && !timing.host.is_zero());
    }
    Ok(())
}

#[test]
fn tuning_is_not_won_by_a_missing_or_stray_timestamp() {
    let trials = |host: u64, stamps: [Option<u64>; 3]| {
        let timing =
            |stamp: Option<u64>| Timing { device: stamp.map(Duration::from_micros), host: Duration::from_micros(host) };
        Vec::from(stamps.map(timing))
    };
    let quick = trials(60, [Some(10); 3]);
    assert_eq!(quickest(&[trials(90, [None; 3]), quick.clone()]), 1);
    assert_eq!(quickest(&[trials(90, [Some(40), Some(1), Some(40)]), quick.clone()]), 1);
    assert_eq!(quickest(&[quick.clone(), trials(55, [Some(5), None, Some(5)])]), 1);
    assert_eq!(quickest(&[trials(50, [Some(20); 3]), quick]), 1);
}

/// Fast maths lets a compiler put anything in the place of an infinity that a kernel makes.
fn without_infinities(source: String) -> String {
    assert!(!source.contains("float_of(INFINITE)") && !source.contains("float_of(0x7f"), "{source}");
    source.replace("return float_of(p.infinity);", "return -1000.0;")
}

#[test]
fn softmax_and_attention_compute_on_no_infinity_of_their_own() {
    let gpu = open(Options { rewrite: Some(without_infinities), ..options() });
    let cases: &[Case] = &[
        ("softmax", |device| noise(&[3, 7], device)?.softmax(1)),
        ("decoding", |device| super::decoding::attend([2, 1, 2, 9], true, device)),
        ("tiles", |device| super::decoding::attend([2, 1, 9, 9], true, device)),
    ];
    agree(cases, &[gpu], 2e-6);
}

#[test]
fn square_roots_are_exact_where_the_drivers_are_not() -> Result<()> {
    let faults: [fn(String) -> String; 2] = [
        |source| source.replace("= sqrt(x)", "= float_of(bitcast<u32>(sqrt(x)) - 3u)"),
        |source| source.replace("= sqrt(x)", "= float_of(bitcast<u32>(sqrt(x)) + 3u)"),
    ];
    let roots = Vec::from_iter((1..=4096).map(|root| root as f32).chain([0.0, 0.375, 2f32.powi(-60), 2f32.powi(60)]));
    for fault in faults {
        let gpu = open(Options { rewrite: Some(fault), ..options() });
        let squares = Tensor::vector(roots.iter().map(|root| root * root).collect::<Vec<_>>()).to(gpu.device())?;
        assert_eq!(squares.sqrt()?.to_vec::<f32>()?, roots);
        assert!(lock(&gpu.context.pipelines.generated).keys().all(|recipe| fault(recipe.source()) != recipe.source()));
    }
    Ok(())
}

#[test]
fn matrix_units_are_used_whatever_the_range_of_subgroup_sizes() {
    let features = Features::SUBGROUP | Features::SHADER_F16 | Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
    let limits = wgpu::Limits { max_compute_workgroup_storage_size: 32 << 10, ..Default::default() };
    // As wgpu describes Apple's GPUs, and AMD's RDNA 3.
    for (backend, [least, most], side) in [(wgpu::Backend::Metal, [4, 64], 8), (wgpu::Backend::Vulkan, [32, 64], 16)] {
        let info = wgpu::AdapterInfo::new(DeviceType::IntegratedGpu, backend);
        let info = wgpu::AdapterInfo { subgroup_min_size: least, subgroup_max_size: most, ..info };
        let matrix = wgpu::CooperativeMatrixProperties {
            m_size: side,
            n_size: side,
            k_size: side,
            ab_type: CooperativeScalarType::F16,
            cr_type: CooperativeScalarType::F32,
            saturating_accumulation: false,
        };
        assert_eq!(Abilities::new(&info, features, limits.clone(), &[matrix]).matrix_f16, Some(side as usize));
    }
}

/// Plain WGSL for subgroups of `SIZE` threads and their 8 by 8 matrices.
fn with_matrices_emulated<const SIZE: usize>(source: String) -> String {
    let is_kept = |line: &&str| {
        !["wgpu_cooperative_matrix", "@builtin(subgroup", "@builtin(num_sub"].iter().any(|word| line.contains(word))
    };
    let mut source = Vec::from_iter(source.lines().filter(is_kept)).join("\n");
    let (own, count) = (format!("subgroup = thread / {SIZE}u;"), format!("= THREADS / {SIZE}u;"));
    for (old, new) in [
        ("subgroup = own;", &*own),
        ("= count;", &*count),
        ("= lane;", &*format!("= thread % {SIZE}u;")),
        ("coop_mat8x8<Stored, A>", "vec2u"),
        ("coop_mat8x8<Stored, B>", "vec3u"),
        ("coop_mat8x8<f32, C>", &*format!("array<f32, {}>", 64 / SIZE)),
        ("coopLoadT<LeftMatrix>(&left[", "vec2u(("),
        ("coopLoadT<RightMatrix>(&right[", "vec3u(1u, ("),
        ("&results[", "("),
        ("], 16u)", "), 16u)"),
        ("], 64u)", "), 64u)"),
    ] {
        source = source.replace(old, new);
    }
    // A loaded operand is only its place. The threads of a subgroup share out the 64 sums.
    source
        + &format!(
            "fn coopMultiplyAdd(a: vec2u, b: vec3u, old: Sums) -> Sums {{
                var sums = old;
                for (var i = subgroup_lane; i < 64u; i += {SIZE}u) {{
                    for (var k = 0u; k < 8u; k++) {{
                        sums[i / {SIZE}u] += left[a.x + i / 8u * a.y + k] * right[b.y + k * b.z + i % 8u];
                    }}
                }}
                return sums;
            }}
            fn coopStoreT(all: Sums, at: u32, stride: u32) {{
                var sums = all;
                for (var i = subgroup_lane; i < 64u; i += {SIZE}u) {{
                    results[at + i / 8u * stride + i % 8u] = sums[i / {SIZE}u];
                }}
            }}"
        )
}

#[test]
fn the_matrix_kernel_serves_subgroups_of_another_size_than_it_expects() {
    let sizes: [fn(String) -> String; 2] = [with_matrices_emulated::<16>, with_matrices_emulated::<64>];
    let gpus = sizes.map(|emulate| {
        let options = Options { rewrite: Some(emulate), ..products::forced(options(), 0) };
        altered(options, |abilities| Abilities { matrix_f32: Some(8), subgroup_size: 32, ..abilities })
    });
    agree(&products::TILED[..1], &gpus, 1e-6);
    assert!(lock(&gpus[0].context.pipelines.generated).keys().all(|recipe| recipe.template.name == "matrices"));
}

#[test]
fn an_api_with_subgroups_and_f16_is_preferred_to_one_without() {
    let (with_fxc, full) = (Features::empty(), Features::SUBGROUP | Features::SHADER_F16);
    assert!(rank(DeviceType::DiscreteGpu, full) < rank(DeviceType::DiscreteGpu, with_fxc));
    assert!(rank(DeviceType::DiscreteGpu, with_fxc) < rank(DeviceType::IntegratedGpu, full));
}
