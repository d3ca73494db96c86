//! The steps that never wait: kernels, views and concatenations, each written to the home that the plan gave it.

use std::slice::from_mut;
use std::sync::Arc;

use super::binding::{Launch, State, Target};
use super::run::{Frame, take_input, tensors};
use super::{Action, Home, Part, Step, Wish};
use crate::backend::Kernel;
use crate::backend::dispatch::{self, Outline};
use crate::backend::memory::Memory;
use crate::dim::Register;
use crate::op::Op;
use crate::ops::Outputs;
use crate::tensor::layout::Shape;
use crate::{DType, Layout, Result, Tensor};

/// A generated tensor of more elements than this is made afresh by each run, so that it does not hold on to its memory.
const MAX_KEPT_ELEMENTS: usize = 1 << 16;

impl Frame {
    /// Runs the `index`th step, whose action is not one that may wait.
    #[inline]
    pub(super) fn immediate(&mut self, index: usize, step: &Step, memory: &mut Memory) -> Result<()> {
        let output = match &step.action {
            Action::Kernel(kernel) if matches!(step.op, Op::Scatter { .. }) => {
                self.scatter(index, step, &**kernel, memory)?
            }
            Action::Kernel(kernel) => return self.launch(index, step, kernel, memory),
            Action::View => self.view(index, step, memory)?,
            &Action::Concat { axis, extends_input } => self.concat(index, step, axis, extends_input, memory)?,
            &Action::Arrange(axis) => match take_input(&mut self.slots, step, 0).into_tensor()? {
                x if x.layout.strides[axis] == 1 || x.shape()[axis] <= 1 => x,
                x => dispatch::copy_along(&x, axis, memory).inspect(|_| memory.recycle(x))?,
            },
            Action::Generate => self.generate(index, step, memory)?,
            Action::Fail(error) => return Err(error.clone()),
            Action::Measure(_) | Action::Fallback | Action::Sizing | Action::Control(..) => {
                unreachable!("these may wait")
            }
        };
        self.slots[step.outputs.start] = Some(output.into());
        Ok(())
    }

    fn launch(&mut self, index: usize, step: &Step, kernel: &Arc<dyn Kernel>, memory: &mut Memory) -> Result<()> {
        let inputs = tensors(&self.slots, &step.inputs)?;
        let (op, state) = self.bindings[index].refresh(step, &self.registers, &inputs);
        if let State::Unbound = state {
            let mut outlines = dispatch::outlines(op, &**kernel, &inputs)?;
            if let (Some(wish), [only]) = (step.wish, &mut outlines[..])
                && let Some(wished) = wish.outline(only.dtype, &only.layout)
                && (matches!(op, Op::Map(_)) || wish == Wish::RowMajor && kernel.writes(op, &inputs, &wished.layout))
            {
                *only = wished;
            }
            *state = State::Kernel(Box::new(Launch { outlines, bound: None }));
        }
        let State::Kernel(launch) = state else { unreachable!("a step always keeps the same kind of state") };

        let outline = &launch.outlines[0];
        match &step.home {
            Home::Input(in_place) if is_free(inputs[in_place.input], &outline.layout) => {
                drop(inputs);
                let mut output = take_input(&mut self.slots, step, in_place.input).into_tensor()?;
                let (before, after) = (&step.inputs[..in_place.input], &step.inputs[in_place.input + 1..]);
                let others = tensors(&self.slots, before.iter().chain(after))?;
                let target = Target::Input(output.layout.strides.clone());
                launch.run(target, &in_place.kernel, &in_place.op, &others, from_mut(&mut output))?;
                drop(others);
                self.slots[step.outputs.start] = Some(output.into());
                return Ok(());
            }
            Home::Part(part) => {
                let region = part.region(&mut self.wholes, &self.registers, outline, memory);
                let fits = |region: &Tensor| matches!(op, Op::Map(_)) || kernel.writes(op, &inputs, &region.layout);
                let target = |region: &Tensor| Target::Region(region.layout.strides.clone());
                let is_bound_to =
                    |region: &Tensor| launch.bound.as_ref().is_some_and(|(old, _)| *old == target(region));
                if let Some(mut output) = region.filter(|region| is_bound_to(region) || fits(region)) {
                    launch.run(target(&output), kernel, op, &inputs, from_mut(&mut output))?;
                    drop(inputs);
                    self.slots[step.outputs.start] = Some(output.into());
                    return Ok(());
                }
            }
            Home::Input(_) | Home::Own => {}
        }
        let mut outputs = Outputs::new();
        for outline in &launch.outlines {
            outputs.push(memory.allocate_as(outline.dtype, outline.layout.clone())?);
        }
        launch.run(Target::Outlined, kernel, op, &inputs, &mut outputs)?;
        drop(inputs);
        step.outputs.clone().zip(outputs).for_each(|(slot, output)| self.slots[slot] = Some(output.into()));
        Ok(())
    }

    fn scatter(&mut self, index: usize, step: &Step, kernel: &dyn Kernel, memory: &mut Memory) -> Result<Tensor> {
        let mut data = take_input(&mut self.slots, step, 0).into_tensor()?;
        let rest = tensors(&self.slots, &step.inputs[1..])?;
        let (op, state) = self.bindings[index].refresh(step, &self.registers, &[&data, rest[0], rest[1]]);
        if let State::Unbound = state {
            *state = State::Shaped(Box::new(dispatch::check_single(op, &[&data, rest[0], rest[1]])?.1));
        }
        dispatch::scatter(op, kernel, &mut data, [rest[0], rest[1]], memory)?;
        Ok(data)
    }

    fn view(&mut self, index: usize, step: &Step, memory: &mut Memory) -> Result<Tensor> {
        let mut x = take_input(&mut self.slots, step, 0).into_tensor()?;
        let (op, state) = self.bindings[index].refresh(step, &self.registers, &[&x]);
        if let State::Unbound = state {
            let from_zero = |layout: Layout| Layout { offset: layout.offset.wrapping_sub(x.layout.offset), ..layout };
            *state = State::View(dispatch::view_layout(op, &x)?.map(from_zero).map(Box::new));
        }
        let State::View(Some(layout)) = state else {
            let along = if let Some(Wish::Along(axis)) = step.wish { Some(axis) } else { None };
            return dispatch::view(op, &x, along, memory).inspect(|_| memory.recycle(x));
        };
        x.layout = Layout { offset: layout.offset.wrapping_add(x.layout.offset), ..Layout::clone(layout) };
        Ok(x)
    }

    fn concat(
        &mut self,
        index: usize,
        step: &Step,
        axis: usize,
        extends_input: bool,
        memory: &mut Memory,
    ) -> Result<Tensor> {
        let parts = tensors(&self.slots, &step.inputs)?;
        let (op, state) = self.bindings[index].refresh(step, &self.registers, &parts);
        if let State::Unbound = state {
            *state = State::Shaped(Box::new(dispatch::check_single(op, &parts)?.1));
        }
        let State::Shaped(shape) = state else { unreachable!("a step always keeps the same kind of state") };
        if extends_input {
            drop(parts);
            let first = take_input(&mut self.slots, step, 0).into_tensor()?;
            return dispatch::extend(axis, first, &tensors(&self.slots, &step.inputs[1..])?, shape, memory);
        }
        let Home::Part(part) = &step.home else { return dispatch::concat(axis, &parts, shape, memory) };
        let order = parts.iter().max_by_key(|part| part.len()).map(|largest| largest.layout.order());
        let region =
            part.region(&mut self.wholes, &self.registers, &Outline::new(parts[0].dtype, shape, order), memory);
        if part.is_whole {
            self.wholes[part.whole] = None;
        }
        let Some(mut joined) = region else { return dispatch::concat(axis, &parts, shape, memory) };
        dispatch::fill_region(&mut joined, axis, 0, &parts, memory)?;
        Ok(joined)
    }

    fn generate(&mut self, index: usize, step: &Step, memory: &mut Memory) -> Result<Tensor> {
        let (op, state) = self.bindings[index].refresh(step, &self.registers, &[]);
        if let State::Generated(value) = state {
            return Ok(Tensor::clone(value));
        }
        dispatch::check(op, &[])?;
        let value = dispatch::generate(op)?.to(&memory.device)?;
        if value.len() <= MAX_KEPT_ELEMENTS {
            *state = State::Generated(Box::new(value.clone()));
        }
        Ok(value)
    }
}

/// Whether an input that dies at this step can become an output with this layout.
#[inline]
fn is_free(input: &Tensor, output: &Layout) -> bool {
    Arc::strong_count(&input.buffer) == 1 && input.buffer.is_reusable() && input.layout.is_like(output)
}

impl Launch {
    /// Runs `kernel`, bound first if it last wrote to another target.
    #[inline]
    fn run(
        &mut self,
        target: Target,
        kernel: &Arc<dyn Kernel>,
        op: &Op,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
    ) -> Result<()> {
        if outputs.iter().all(Tensor::is_empty) {
            return Ok(());
        }
        let (_, bound) = match &mut self.bound {
            Some(known) if known.0 == target => known,
            stale => {
                stale.insert((target, kernel.clone().bind(op, inputs, outputs)?.unwrap_or_else(|| kernel.clone())))
            }
        };
        dispatch::run(&**bound, op, inputs, outputs)
    }
}

impl Wish {
    /// An output as it is wished for, unless `layout` is so already.
    fn outline(self, dtype: DType, layout: &Layout) -> Option<Outline> {
        let (shape, strides) = (layout.shape(), layout.strides());
        let order = match self {
            Self::Along(axis) if strides[axis] == 1 || shape[axis] <= 1 => return None,
            Self::Along(axis) => Some(dispatch::innermost(axis, shape.len())),
            Self::RowMajor if layout.is_contiguous() => return None,
            Self::RowMajor => None,
        };
        Some(Outline::new(dtype, shape, order))
    }
}

impl Part<Register> {
    /// The part of the whole that holds a tensor like `outline`. The first to ask allocates the whole, in its own order.
    ///
    /// The sizes come from the graph's symbolic shapes, which nothing has checked yet. So this gives `None` unless they
    /// make a box within the whole, and leaves any error to the concatenation.
    fn region(
        &self,
        wholes: &mut [Option<Tensor>],
        registers: &[i64],
        outline: &Outline,
        memory: &mut Memory,
    ) -> Option<Tensor> {
        let sizes =
            |list: &[Register]| list.iter().map(|&at| usize::try_from(registers[at]).ok()).collect::<Option<Shape>>();
        let (start, shape) = (sizes(&self.start)?, outline.layout.shape());
        let whole = match &mut wholes[self.whole] {
            Some(whole) => whole,
            empty => empty.insert(allocate(&sizes(&self.whole_shape)?, outline, memory)?),
        };
        let mut layout = whole.layout.clone();
        for (axis, (&start, &len)) in start.iter().zip(shape).enumerate() {
            (start.checked_add(len)? <= whole.shape()[axis]).then_some(())?;
            layout = layout.sliced(axis, start, len, 1);
        }
        (whole.dtype == outline.dtype && layout.shape() == shape).then(|| whole.with_layout(layout))
    }
}

/// A whole in the order of its `first` part, if it is in memory that kernels can share.
fn allocate(shape: &[usize], first: &Outline, memory: &mut Memory) -> Option<Tensor> {
    (shape.len() == first.layout.shape().len()).then_some(())?;
    let whole = memory.allocate(first.dtype, shape, first.order.as_deref()).ok()?;
    (whole.buffer.block().is_some() || whole.buffer.is_foreign()).then_some(whole)
}
