//! `tensor devices --test`: the backend kit and a few timed workloads on one adapter.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tensor_core::kit::Kit;
use tensor_core::op::{Attention, BlockFormat, Conv, Op};
use tensor_core::prelude::*;
use tensor_core::{Compiler, Generator, Graph, TensorType};
use tensor_gpu::Gpu;
use tensor_gpu::wgpu::{Backend, DeviceType, Features};

use crate::backend::GpuArgs;

/// How long each workload is timed for.
const TIMING: Duration = Duration::from_millis(200);

/// The failures that are shown in full.
const SHOWN: usize = 10;

/// The most that a workload may differ from the CPU's result, as a part of its largest element; and the same with `--f16`.
const TOLERANCES: [f32; 2] = [1e-4, 5e-3];

/// One op, whose inputs after the first are constants.
struct Workload {
    name: String,
    op: Op,
    inputs: Vec<Tensor>,
    /// Its floating-point operations, unless it is bound by reading its inputs.
    flops: Option<usize>,
}

/// With products of about `n` by `n`.
fn workloads(n: usize) -> Result<Vec<Workload>> {
    let mut random = Generator::new(0);
    let mut floats = |shapes: &[&[usize]]| -> tensor_core::Result<Vec<Tensor>> {
        shapes.iter().map(|shape| random.uniform(shape, -1.0, 1.0, DType::F32)).collect()
    };
    let workload = |name, op, inputs, flops| Workload { name, op, inputs, flops };
    let (wide, side, keys) = (2 * n, n / 16, 2 * n);
    let mut blocks = floats(&[&[1, wide], &[wide, wide / 32, 16], &[wide, wide / 32]])?;
    blocks[1] = blocks[1].abs()?.mul(255)?.cast(DType::U8)?;
    let four_bits = Op::BlockMatMul(BlockFormat { bits: 4, block: 32, int8_activations: false });
    let (attention, heads, cache) = (Op::Attention(Attention::new(0.125)), [1, 8, n / 2, 64], [1, 8, keys, 64]);
    Ok(vec![
        workload(format!("product, {n} x {n} x {n}"), Op::MatMul, floats(&[&[n, n], &[n, n]])?, Some(2 * n * n * n)),
        workload(format!("vector by {wide} x {wide}"), Op::MatMul, floats(&[&[1, wide], &[wide, wide]])?, None),
        workload(format!("vector by {wide} x {wide}, 4 bits"), four_bits, blocks, None),
        workload(
            format!("3 x 3 convolution, 64 x {side} x {side}"),
            Op::Conv(Conv::new(2).padding(1)),
            floats(&[&[1, 64, side, side], &[64, 64, 3, 3]])?,
            Some(2 * 9 * 64 * 64 * side * side),
        ),
        workload(
            format!("attention, {} tokens", n / 2),
            attention.clone(),
            floats(&[&heads[..]; 3])?,
            Some(8 * 64 * n * n),
        ),
        workload(format!("decoding, {keys} keys"), attention, floats(&[&[1, 32, 1, 64], &cache, &cache])?, None),
        workload(format!("softmax, {n} x {n}"), Op::Softmax { axis: 1, log: false }, floats(&[&[n, n]])?, None),
    ])
}

impl Workload {
    /// Checks it against `cpu`, and describes its speed.
    fn measure(&self, gpu: &Device, cpu: &Device, tolerance: f32) -> Result<String> {
        let (x, constants) =
            (Expr::input(TensorType::from(&self.inputs[0])), self.inputs[1..].iter().map(Tensor::lazy));
        let operands = Vec::from_iter([x.clone()].into_iter().chain(constants));
        let graph = Graph::new(vec![x], vec![Expr::apply(self.op.clone(), &Vec::from_iter(&operands))?])?;
        let prepared = |device: &Device| {
            let (plan, x) = (Compiler::new(device).compile(&graph)?, self.inputs[0].to(device)?);
            anyhow::Ok(move || plan.run(vec![x.clone().into()])?.remove(0).into_tensor())
        };
        let (run, expected) = (prepared(gpu)?, prepared(cpu)?()?);
        let largest = |x: Tensor| x.abs()?.max(.., false)?.item::<f32>();
        let error = largest(run()?.to(cpu)?.sub(&expected)?)? / largest(expected)?;
        ensure!(error <= tolerance, "it differs from the CPU's result by {error:.1e}");

        // Runs are queued, so that the wait for one element of the last is a small part of their time.
        let mut runs = 1;
        let seconds = loop {
            let start = Instant::now();
            let last = (1..runs).try_fold(run()?, |_, _| run())?;
            (0..last.rank()).try_fold(last, |last, axis| last.narrow(axis, 0, 1))?.to_vec::<f32>()?;
            if start.elapsed() >= TIMING {
                break start.elapsed().as_secs_f64() / f64::from(runs);
            }
            runs *= 2;
        };
        let bytes: usize = self.inputs.iter().map(|input| input.len() * input.dtype().size()).sum();
        let (amount, unit) = self.flops.map_or((bytes, "GB/s read"), |flops| (flops, "GFLOPS"));
        Ok(format!("{:9.3} ms {:10.2} {unit}", seconds * 1e3, amount as f64 / seconds / 1e9))
    }
}

fn describe(gpu: &Gpu, args: &GpuArgs, out: &mut dyn Write) -> Result<()> {
    let device = gpu.wgpu_device();
    let (info, limits, features) = (device.adapter_info(), device.limits(), device.features());
    let (system, processor) = (std::env::consts::OS, std::env::consts::ARCH);
    let flags =
        [(args.f16, " --f16"), (args.portable, " --portable")].map(|(is_on, flag)| if is_on { flag } else { "" });
    writeln!(out, "\ntensor {}{} on {system}, {processor}", env!("CARGO_PKG_VERSION"), flags.concat())?;
    writeln!(out, "adapter   {} ({:04x}:{:04x}), {:?}", info.name, info.vendor, info.device, info.backend)?;
    let names = Vec::from_iter(features.iter_names().map(|(name, _)| name.to_lowercase()));
    writeln!(out, "features  {}", names.join(", "))?;
    writeln!(
        out,
        "limits    subgroups of {} to {}, {} bindings of {} MB, {} kB for a workgroup",
        info.subgroup_min_size,
        info.subgroup_max_size,
        limits.max_storage_buffers_per_shader_stage,
        limits.max_storage_buffer_binding_size >> 20,
        limits.max_compute_workgroup_storage_size >> 10,
    )?;
    if info.backend == Backend::Dx12 && !args.portable && !features.contains(Features::SUBGROUP) {
        writeln!(
            out,
            "note      DX12 has f16 and subgroups only with dxcompiler.dll beside this program or on the PATH"
        )?;
    }
    Ok(())
}

/// Prints the report, and says whether all passed. The kit stops after so many `seconds`.
pub fn run(args: &GpuArgs, seconds: u16, out: &mut dyn Write) -> Result<bool> {
    let cpu = tensor_cpu::Options::default().open()?;
    let device = crate::gpu::open(args, &cpu)?;
    let gpu = Gpu::of(&device).context("the device is not a GPU")?;
    describe(&gpu, args, out)?;

    // The kit's tolerances are those of `f32`.
    let exact = crate::gpu::open(&GpuArgs { adapter: args.adapter.clone(), f16: false, ..*args }, &cpu)?;
    let (deadline, mut count) = (Instant::now() + Duration::from_secs(seconds.into()), 0);
    let (kit, goes_on) = (Kit::default(), || (count == 0 || Instant::now() < deadline).then(|| count += 1).is_some());
    let failures = kit.run_while(&exact, goes_on);
    let (failed, late) = (failures.len(), kit.case_count() - count);
    writeln!(out, "kit       {} passed, {failed} failed, {late} left out for lack of time", count - failed)?;
    failures.iter().take(SHOWN).try_for_each(|failure| writeln!(out, "{failure}"))?;

    let is_software = gpu.wgpu_device().adapter_info().device_type == DeviceType::Cpu;
    let mut has_passed = failures.is_empty();
    for workload in workloads(if is_software { 128 } else { 2048 })? {
        let outcome = workload.measure(&device, &cpu, TOLERANCES[usize::from(args.f16)]);
        has_passed &= outcome.is_ok();
        writeln!(out, "{:36}{}", workload.name, outcome.unwrap_or_else(|error| format!("FAILED: {error:#}")))?;
    }
    writeln!(out, "{}", if has_passed { "passed" } else { "FAILED" })?;
    Ok(has_passed)
}
