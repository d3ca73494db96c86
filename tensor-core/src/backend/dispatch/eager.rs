//! Eager calls: the device's kernel if it has one, else the op's decomposition, else the host's kernel.

use smallvec::smallvec;

use super::{
    check_single, concat, fills, find_kernel, has_strings, launch, map_dtype, output_order, upload, view, write,
};
use crate::backend::memory::Memory;
use crate::decompose::{decompose, in_f32};
use crate::error::{bail, ensure};
use crate::host::{self, HostKernel};
use crate::op::Op;
use crate::ops::Outputs;
use crate::tensor::construct::byte_count;
use crate::{DType, Device, Dim, Layout, Result, Tensor, Value};

/// The one device, other than the host, that the tensors are on.
#[inline]
pub(crate) fn common_device<'a>(inputs: &[&'a Tensor]) -> Result<&'a Device> {
    static HOST: Device = Device::host();
    let mut devices = inputs.iter().map(|input| input.device()).filter(|device| !device.is_host());
    let first = devices.next().unwrap_or(&HOST);
    match devices.find(|device| *device != first) {
        Some(other) => bail!(Device, "the operands are on two devices, {first:?} and {other:?}: move them to one"),
        None => Ok(first),
    }
}

/// The kernel for a plain call, where nothing has to be moved or treated specially.
#[inline]
fn direct_kernel(op: &Op, inputs: &[&Tensor], device: &Device) -> Result<Option<std::sync::Arc<dyn super::Kernel>>> {
    let is_plain = op.takes_kernel()
        && !matches!(op, Op::Scatter { .. })
        && !has_strings(inputs)
        && inputs.iter().all(|input| super::is_within_reach(input, device));
    if is_plain { find_kernel(device, op, inputs) } else { Ok(None) }
}

#[inline]
fn output_layout(op: &Op, kernel: &dyn super::Kernel, inputs: &[&Tensor], shape: &[usize]) -> Result<Layout> {
    Ok(match output_order(op, kernel, inputs, shape)? {
        Some(order) => Layout::ordered(shape, order.into_iter()),
        None => Layout::contiguous(shape),
    })
}

/// Runs a checked op into a new tensor.
#[inline(always)]
fn run_fresh(
    op: &Op,
    kernel: &dyn super::Kernel,
    inputs: &[&Tensor],
    (dtype, layout): (DType, Layout),
    device: &Device,
) -> Result<Tensor> {
    let buffer = device.allocate(byte_count(dtype, layout.shape())?)?.into();
    let mut output = Tensor { buffer, layout, dtype, device: device.clone(), is_new_view: false.into() };
    if !output.is_empty() {
        kernel.run(op, inputs, std::slice::from_mut(&mut output))?;
    }
    Ok(output)
}

/// Runs an op that has one output.
#[inline]
pub(crate) fn eager_single(op: &Op, inputs: &[&Tensor]) -> Result<Tensor> {
    let device = common_device(inputs)?;
    if let (Op::View(_), [x]) = (op, inputs) {
        return view(op, x, &mut Memory::new(device));
    }
    if let Op::Map(program) = op
        && let Some(widest) = super::widest(inputs).filter(|widest| widest.layout.is_contiguous())
    {
        // The commonest call of all, whose output is laid out like one of its inputs.
        let dtype = map_dtype(program, inputs)?;
        if let Some(kernel) = direct_kernel(op, inputs, device)?
            && kernel.order(op, inputs, widest.shape()).is_none()
        {
            return run_fresh(op, &*kernel, inputs, (dtype, Layout::contiguous(widest.shape())), device);
        }
    }
    if op.takes_kernel() {
        // This comes first, as a backend may rely on the ranks being right when it chooses a kernel.
        let (dtype, shape) = check_single(op, inputs)?;
        if let Some(kernel) = direct_kernel(op, inputs, device)? {
            return run_fresh(op, &*kernel, inputs, (dtype, output_layout(op, &*kernel, inputs, &shape)?), device);
        }
    }
    crate::ops::only(op, eager(op, inputs)?)
}

/// Runs any op that needs no compiler.
pub(crate) fn eager(op: &Op, inputs: &[&Tensor]) -> Result<Outputs<Tensor>> {
    let device = common_device(inputs)?;
    let memory = &mut Memory::new(device);
    match op {
        Op::Constant(constant) => return Ok(smallvec![constant.load()?]),
        Op::Custom(custom) => {
            let values = inputs.iter().map(|input| input.to(&Device::host()).map(Value::from));
            let outputs = custom.run(values.collect::<Result<_>>()?)?;
            return outputs.into_iter().map(|output| output.into_tensor()?.to(device)).collect();
        }
        _ => super::check(op, inputs)?,
    };
    match op {
        Op::Values { .. } | Op::Iota(_) => Ok(smallvec![generate(op)?]),
        Op::Identity => Ok(smallvec![inputs[0].clone()]),
        Op::View(_) => Ok(smallvec![view(op, inputs[0], memory)?]),
        _ if has_strings(inputs) => host::with_strings(op, inputs),
        Op::Concat { .. } => Ok(smallvec![concat(op, inputs[0].clone(), &inputs[1..], false, memory)?]),
        _ => {
            let uploaded = upload(inputs, device)?;
            let uploaded: Option<Vec<&Tensor>> = uploaded.as_ref().map(|tensors| tensors.iter().collect());
            let inputs = uploaded.as_deref().unwrap_or(inputs);
            if let Some(kernel) = find_kernel(device, op, inputs)? {
                return launch(op, &*kernel, inputs, memory);
            }
            if let Some(outputs) = in_f32(op, inputs, device.backend())? {
                return Ok(outputs);
            }
            if let Some(outputs) = decompose(op, inputs)? {
                return Ok(outputs);
            }
            let host = Device::host();
            device.backend().fell_back(op);
            let inputs = inputs.iter().map(|input| input.to(&host)).collect::<Result<Vec<_>>>()?;
            let outputs = launch(op, &HostKernel, &inputs.iter().collect::<Vec<_>>(), &mut Memory::new(&host))?;
            outputs.iter().map(|output| output.to(device)).collect()
        }
    }
}

/// Makes the host tensor of an [`Op::Values`] or [`Op::Iota`].
pub(crate) fn generate(op: &Op) -> Result<Tensor> {
    match op {
        Op::Values { dtype, shape, values } => {
            let values = values.iter().map(Dim::get).collect::<Result<smallvec::SmallVec<[i64; 8]>>>()?;
            Tensor::from_scalars(values, *dtype, shape)
        }
        Op::Iota(len) => Tensor::from_scalars(0..len.get()?, DType::I64, &[len.size()?]),
        _ => bail!(Argument, "{} needs inputs", op.name()),
    }
}

/// Runs an op into the caller's tensor.
pub(crate) fn eager_into(op: &Op, inputs: &[&Tensor], out: &mut Tensor) -> Result<()> {
    let (dtype, shape) = check_single(op, inputs)?;
    let fits = out.dtype() == dtype && out.shape() == shape.as_slice();
    ensure!(fits, Shape, "the result is {dtype}{shape:?}, but the output is {}{:?}", out.dtype(), out.shape());
    let device = common_device(inputs)?;
    if out.is_exclusive() && super::is_within_reach(out, device) && !has_strings(inputs) {
        if let Op::Map(_) = op {
            let mut whole = out.layout.clone();
            return map_into(op, inputs, out, &mut whole);
        }
        if let Some(kernel) = direct_kernel(op, inputs, device)?.filter(|_| !out.is_empty()) {
            // Nothing else sees this buffer, so it can be laid out afresh as the kernel likes.
            out.layout = output_layout(op, &*kernel, inputs, &shape)?;
            out.device = device.clone();
            return kernel.run(op, inputs, std::slice::from_mut(out));
        }
    }
    *out = eager_single(op, inputs)?;
    Ok(())
}

/// Runs a scatter on `data`, in place if it can be.
pub(crate) fn scatter_into(op: &Op, data: &mut Tensor, [indices, updates]: [&Tensor; 2]) -> Result<()> {
    super::check(op, &[data, indices, updates])?;
    let is_own = data.is_exclusive() && data.layout == Layout::contiguous(data.shape()) && !data.is_empty();
    if is_own && !updates.is_empty() && common_device(&[data, indices, updates])? == data.device() {
        let (indices, updates) = (indices.to(data.device())?, updates.to(data.device())?);
        let placeholder = updates.with_layout(Layout::contiguous(&[]).broadcast(data.shape()));
        let inputs = [&placeholder, &indices, &updates];
        if let Some(kernel) = find_kernel(data.device(), op, &inputs)? {
            return kernel.run(op, &inputs, std::slice::from_mut(data));
        }
    }
    *data = eager_single(op, &[data, indices, updates])?;
    Ok(())
}

/// Runs a map into the part `region` of `target`, which is exclusive.
pub(crate) fn map_into(op: &Op, inputs: &[&Tensor], target: &mut Tensor, region: &mut Layout) -> Result<()> {
    let Op::Map(program) = op else { bail!(Argument, "{} cannot write in place", op.name()) };
    let dtype = map_dtype(program, inputs)?;
    let reads_other_type = |instr: &crate::op::Instr| matches!(instr, crate::op::Instr::Previous(own) if *own != dtype);
    let fits = dtype == target.dtype && !program.instrs().iter().any(reads_other_type) && !has_strings(inputs);
    ensure!(fits, DType, "cannot write {dtype} to a tensor of {}", target.dtype);
    for input in inputs {
        ensure!(
            fills(input.shape(), region.shape()),
            Shape,
            "cannot write {:?} to {:?}",
            input.shape(),
            region.shape()
        );
    }
    let device = common_device(inputs)?;
    if target.device.is_host() && !device.is_host() && device.backend().uses_host_memory() {
        target.device = device.clone();
    }
    write(op, inputs, target, region)
}
