//! Eager calls: the device's kernel if it has one, else the op's decomposition, else a kernel in host memory.

use smallvec::{SmallVec, smallvec};

use super::write::write;
use super::{
    Outline, check, check_single, concat, fills, find_kernel, has_strings, is_within_reach, run, scatter, upload, view,
};
use crate::backend::Kernel;
use crate::backend::memory::Memory;
use crate::composite::{decompose, in_f32};
use crate::error::{bail, ensure};
use crate::host::{self, HostKernel};
use crate::op::Op;
use crate::ops::{Inputs, Outputs, only};
use crate::tensor::layout::Shape;
use crate::{DType, Device, Dim, Layout, Result, Tensor, Value};

/// The device that computes on these tensors.
#[inline]
pub(crate) fn common_device<'a>(inputs: &[&'a Tensor]) -> Result<&'a Device> {
    static UNPLACED: Device = Device::UNPLACED;
    inputs.iter().map(|input| input.device()).try_fold(&UNPLACED, |so_far, next| match so_far.join(next) {
        Some(device) => Ok(device),
        None => bail!(Device, "the operands are on two devices, {so_far:?} and {next:?}: move them to one"),
    })
}

/// Runs an op that has one output.
#[inline]
pub(crate) fn eager_single(op: &Op, inputs: &[&Tensor]) -> Result<Tensor> {
    only(op, eager(op, inputs)?)
}

/// Runs any op that needs no compiler.
pub(crate) fn eager(op: &Op, inputs: &[&Tensor]) -> Result<Outputs<Tensor>> {
    let device = common_device(inputs)?;
    match (op, inputs) {
        (Op::Constant(constant), _) => return Ok(smallvec![constant.load()?]),
        (Op::View(_), [x]) => return Ok(smallvec![view(op, x, None, &mut Memory::new(device))?]),
        (Op::Custom(custom), _) => {
            let host = if device.uses_host_memory() { device.clone() } else { Device::UNPLACED };
            let values = inputs.iter().map(|input| input.to(&host).map(Value::from));
            let outputs = custom.run(values.collect::<Result<_>>()?)?;
            return outputs.into_iter().map(|output| output.into_tensor()?.to(device)).collect();
        }
        _ => {}
    }
    let checked = check(op, inputs)?;
    match op {
        Op::Values { .. } | Op::Iota(_) => Ok(smallvec![generate(op)?]),
        Op::Identity => Ok(smallvec![inputs[0].clone()]),
        _ if has_strings(inputs) => host::with_strings(op, inputs),
        Op::Concat { axis } => Ok(smallvec![concat(*axis, inputs, &checked[0].1, &mut Memory::new(device))?]),
        _ => match upload(inputs, device)? {
            Some(uploaded) => compute(op, &uploaded.iter().collect::<Inputs<_>>(), &checked, device),
            None => compute(op, inputs, &checked, device),
        },
    }
}

/// Runs an op that takes a kernel, on inputs within the device's reach, to give the `checked` outputs.
#[inline]
fn compute(op: &Op, inputs: &[&Tensor], checked: &[(DType, Shape)], device: &Device) -> Result<Outputs<Tensor>> {
    if let Some(kernel) = find_kernel(device, op, inputs)? {
        return launch(op, &*kernel, inputs, checked, device);
    }
    if let Some(outputs) = in_f32(op, inputs, device.backend())? {
        return Ok(outputs);
    }
    if let Some(outputs) = decompose(op, inputs)? {
        return Ok(outputs);
    }
    device.backend().fell_back(op);
    crate::trace::fell_back!(op, device);
    let helper = device.backend().helper();
    ensure!(helper.uses_host_memory(), Device, "the helper of {device:?} does not compute in host memory");
    let inputs = inputs.iter().map(|input| input.to(&helper)).collect::<Result<SmallVec<[Tensor; 4]>>>()?;
    let inputs: Inputs<Tensor> = inputs.iter().collect();
    let kernel = find_kernel(&helper, op, &inputs)?;
    let outputs = launch(op, kernel.as_deref().unwrap_or(&HostKernel), &inputs, checked, &helper)?;
    outputs.iter().map(|output| output.to(device)).collect()
}

/// Runs a kernel into new tensors.
#[inline]
fn launch(
    op: &Op,
    kernel: &dyn Kernel,
    inputs: &[&Tensor],
    checked: &[(DType, Shape)],
    device: &Device,
) -> Result<Outputs<Tensor>> {
    let (mut outputs, mut memory) = (Outputs::new(), Memory::new(device));
    if let (Op::Scatter { .. }, &[data, indices, updates]) = (op, inputs) {
        outputs.push(data.clone());
        scatter(op, kernel, &mut outputs[0], [indices, updates], &mut memory)?;
        return Ok(outputs);
    }
    for output in checked {
        let Outline { dtype, layout, .. } = Outline::of(op, kernel, inputs, output)?;
        outputs.push(memory.allocate_as(dtype, layout)?);
    }
    run(kernel, op, inputs, &mut outputs)?;
    Ok(outputs)
}

/// Makes the host tensor of an [`Op::Values`] or [`Op::Iota`].
pub(crate) fn generate(op: &Op) -> Result<Tensor> {
    match op {
        Op::Values { dtype, shape, values } => {
            let values = values.iter().map(Dim::get).collect::<Result<SmallVec<[i64; 8]>>>()?;
            Tensor::from_scalars(values, *dtype, shape)
        }
        Op::Iota(len) => Tensor::filled_by(DType::I64, &[len.size()?], |bytes| {
            (0i64..).zip(bytes.as_chunks_mut().0).for_each(|(index, bytes)| *bytes = index.to_ne_bytes());
        }),
        _ => bail!(Argument, "{} needs inputs", op.name()),
    }
}

/// Runs an op into the caller's tensor.
pub(crate) fn eager_into(op: &Op, inputs: &[&Tensor], out: &mut Tensor) -> Result<()> {
    let checked @ (dtype, shape) = &check_single(op, inputs)?;
    let fits = out.dtype() == *dtype && out.shape() == shape.as_slice();
    ensure!(fits, Shape, "the result is {dtype}{shape:?}, but the output is {}{:?}", out.dtype(), out.shape());
    let device = common_device(inputs)?;
    if out.is_exclusive() && is_within_reach(out, device) && !has_strings(inputs) {
        if let Op::Map(_) = op {
            let mut whole = out.layout.clone();
            return map_into(op, inputs, out, &mut whole);
        }
        let is_plain = op.takes_kernel()
            && !matches!(op, Op::Scatter { .. })
            && inputs.iter().all(|input| is_within_reach(input, device));
        if is_plain && let Some(kernel) = find_kernel(device, op, inputs)? {
            // Nothing else sees this buffer, so it can be laid out afresh as the kernel likes.
            out.layout = Outline::of(op, &*kernel, inputs, checked)?.layout;
            out.device = device.clone();
            return run(&*kernel, op, inputs, std::slice::from_mut(out));
        }
    }
    *out = eager_single(op, inputs)?;
    Ok(())
}

/// Runs a scatter on `data`, in place if it can be.
pub(crate) fn scatter_into(op: &Op, data: &mut Tensor, [indices, updates]: [&Tensor; 2]) -> Result<()> {
    check(op, &[data, indices, updates])?;
    let device = data.device().clone();
    if *common_device(&[data, indices, updates])? == device && data.dtype != DType::String {
        let (indices, updates) = (indices.to(&device)?, updates.to(&device)?);
        if let Some(kernel) = find_kernel(&device, op, &[data, &indices, &updates])? {
            return scatter(op, &*kernel, data, [&indices, &updates], &mut Memory::new(&device));
        }
    }
    *data = eager_single(op, &[data, indices, updates])?;
    Ok(())
}

/// Runs a map, which may read what it replaces, into the part `region` of `target`, which is exclusive.
pub(crate) fn map_into(op: &Op, inputs: &[&Tensor], target: &mut Tensor, region: &mut Layout) -> Result<()> {
    let Op::Map(program) = op else { bail!(Argument, "{} cannot write in place", op.name()) };
    let dtype = program.result(&inputs.iter().map(|input| input.dtype()).collect::<SmallVec<[DType; 8]>>())?;
    ensure!(
        dtype == target.dtype && !has_strings(inputs),
        DType,
        "cannot write {dtype} to a tensor of {}",
        target.dtype
    );
    for input in inputs {
        let (from, to) = (input.shape(), region.shape());
        ensure!(fills(from, to), Shape, "cannot write {from:?} to {to:?}");
    }
    let device = common_device(inputs)?;
    if target.device.is_host() && !device.is_host() && device.backend().uses_host_memory() {
        target.device = device.clone();
    }
    write(op, inputs, target, region)
}
