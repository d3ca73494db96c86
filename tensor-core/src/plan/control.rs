//! Steps that run other plans, or a caller's code.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::Plan;
use super::binding::State;
use super::run::{Context, Frame};
use crate::backend::BoxFuture;
use crate::backend::memory::Memory;
use crate::error::{bail, ensure};
use crate::op::{CustomOp, DeferredOp, Op, Shared};
use crate::prelude::*;
use crate::{Compiler, Graph, Result, Type, Value};

/// The plans whose frames a step keeps: both branches, or a deferred op's latest two.
const KEPT_FRAMES: usize = 2;

pub(super) enum Control {
    /// A branch is compiled when it is first taken, so one that never is costs no time or memory, and cannot fail.
    If(Shared<[Graph; 2]>, [Branch; 2]),
    Loop(Body),
    Custom(Shared<dyn CustomOp>),
    Deferred(Shared<dyn DeferredOp>),
}

#[derive(Default)]
pub(super) struct Branch {
    plan: OnceLock<Arc<Plan>>,
    /// Held while it is compiled, so that two threads do not both pack its weights.
    compiling: Mutex<()>,
}

/// One turn of a loop; [`Loop`](crate::op::Loop) has the order of its inputs and outputs.
pub(super) struct Body {
    plan: Arc<Plan>,
    carried: usize,
    scanned: Vec<Type>,
}

impl Control {
    pub fn compile(op: &Op, compiler: &Compiler) -> Result<Self> {
        Ok(match op {
            Op::If(branches) => Self::If(branches.clone(), Default::default()),
            Op::Loop(repeated) => {
                let passed = 1 + repeated.carried;
                Self::Loop(Body {
                    plan: Arc::new(compiler.compile_passing(&repeated.body, passed)?),
                    carried: repeated.carried,
                    scanned: repeated.body.outputs()[passed..].iter().map(|out| out.ty().loosened()).collect(),
                })
            }
            Op::Custom(op) => Self::Custom(op.clone()),
            Op::Deferred(op) => Self::Deferred(op.clone()),
            other => bail!(Argument, "{} cannot be a step of a plan", other.name()),
        })
    }

    /// Runs the step, which keeps the frames of its plans in `state`.
    pub fn run<'a>(
        &'a self,
        mut inputs: Vec<Value>,
        compiler: &'a Compiler,
        state: &'a mut State,
        context: &'a mut Context<'_>,
    ) -> BoxFuture<'a, Result<Vec<Value>>> {
        Box::pin(async move {
            match self {
                Self::If(graphs, branches) => {
                    let taken = usize::from(!read::<bool>(&inputs.remove(0)).await?);
                    let plan = branches[taken].compiled(&graphs[taken], compiler)?;
                    frame(state, plan).call(plan, inputs, context).await
                }
                Self::Loop(body) => body.repeat(inputs, frame(state, &body.plan), context).await,
                Self::Custom(op) => {
                    for (_, input) in inputs.iter_mut().enumerate().filter(|(index, _)| op.reads(*index)) {
                        input.bring_to_host().await?;
                    }
                    op.run(inputs)
                }
                Self::Deferred(op) => {
                    for (_, input) in inputs.iter_mut().enumerate().filter(|(index, input)| op.reads(*index, input)) {
                        input.bring_to_host().await?;
                    }
                    let plan = op.plan(&inputs, compiler)?;
                    // Its kernels are handed this run's memory.
                    ensure!(
                        plan.compiler.device() == compiler.device(),
                        Device,
                        "{} gave a plan for another device",
                        op.name()
                    );
                    frame(state, &plan).call(&plan, inputs, context).await
                }
            }
        })
    }
}

/// The frame that a step keeps for `plan`.
fn frame<'a>(state: &'a mut State, plan: &Arc<Plan>) -> &'a mut Frame {
    if let State::Unbound = state {
        *state = State::Nested(Vec::new());
    }
    let State::Nested(frames) = state else { unreachable!("a step always keeps the same kind of state") };
    let position = frames.iter().position(|(known, _)| Arc::ptr_eq(known, plan)).unwrap_or_else(|| {
        frames.truncate(KEPT_FRAMES - 1);
        frames.insert(0, (plan.clone(), Frame::new(plan)));
        0
    });
    &mut frames[position].1
}

impl Branch {
    /// The plan, compiled first if need be. An error is not kept, since it may be one run's deadline.
    fn compiled(&self, graph: &Graph, compiler: &Compiler) -> Result<&Arc<Plan>> {
        if let Some(plan) = self.plan.get() {
            return Ok(plan);
        }
        let _turn = self.compiling.lock().unwrap_or_else(PoisonError::into_inner);
        match self.plan.get() {
            Some(plan) => Ok(plan),
            None => compiler.compile(graph).map(|plan| self.plan.get_or_init(|| Arc::new(plan))),
        }
    }
}

/// The one element of a tensor.
async fn read<T: crate::Element>(value: &Value) -> Result<T> {
    let tensor = value.as_tensor()?;
    if tensor.buffer.is_foreign() { tensor.to_host().await?.item() } else { tensor.item() }
}

/// The number of a turn, as a tensor.
fn counter(turn: i64, memory: &mut Memory) -> Result<Tensor> {
    if !memory.device.uses_host_memory() {
        return Ok(Tensor::scalar(turn));
    }
    memory.lasting = false;
    let mut counter = memory.allocate(DType::I64, &[], None)?;
    counter.raw_mut()?.0[0] = turn;
    Ok(counter)
}

impl Body {
    /// Runs every turn in one frame, so that only the first binds anything.
    async fn repeat(&self, mut inputs: Vec<Value>, frame: &mut Frame, context: &mut Context<'_>) -> Result<Vec<Value>> {
        /// The body's inputs before the carried values.
        const COUNTER: usize = 0;
        const CONDITION: usize = 1;
        const FIRST_CARRIED: usize = 2;

        let plan = &*self.plan;
        let fixed = inputs.split_off(FIRST_CARRIED + self.carried);
        let mut state = inputs.split_off(FIRST_CARRIED);
        let (max_turns, mut proceed) = (read::<i64>(&inputs[0]).await?, read::<bool>(&inputs[1]).await?);
        let mut collected: Vec<Vec<Tensor>> = vec![Vec::new(); self.scanned.len()];
        let yes = Value::from(Tensor::scalar(true).to(plan.compiler.device())?);
        // Scanned items pile up, so they must not take spare buffers that are larger than they are.
        let context =
            &mut Context { memory: context.memory, outputs_last: true, profile: context.profile.as_deref_mut() };

        let mut turn = 0;
        while proceed && turn < max_turns {
            if plan.inputs[COUNTER].is_used {
                frame.receive(plan, COUNTER, counter(turn, context.memory)?.into())?;
            }
            if plan.inputs[CONDITION].is_used {
                frame.receive(plan, CONDITION, yes.clone())?;
            }
            let values = state.drain(..).chain(fixed.iter().cloned());
            (FIRST_CARRIED..).zip(values).try_for_each(|(slot, value)| frame.receive(plan, slot, value))?;
            frame.walk(plan, context).await?;

            let mut outputs = frame.outputs(plan);
            let condition = outputs.next().unwrap_or_else(|| yes.clone());
            state.extend(outputs.by_ref().take(self.carried));
            for (items, item) in collected.iter_mut().zip(outputs) {
                items.push(item.into_tensor()?);
                crate::limits::check_room(size_of_val(items.as_slice()) as u64)?;
            }
            proceed = read(&condition).await?;
            context.memory.recycle(condition.into_tensor()?);
            turn += 1;
        }
        for (items, ty) in collected.iter().zip(&self.scanned) {
            state.push(if items.is_empty() { empty_stack(ty)? } else { Tensor::stack(items, 0)? }.into());
        }
        Ok(state)
    }
}

/// No items of type `ty`, stacked. Sizes that no iteration has shown count as 0.
fn empty_stack(ty: &Type) -> Result<Tensor> {
    ensure!(ty.as_tensor().is_ok(), Shape, "the loop ran no iteration, so the type of its scanned output is unknown");
    let ty = ty.as_tensor()?;
    let shape: Vec<usize> = [0].into_iter().chain(ty.shape.iter().map(|size| size.size().unwrap_or(0))).collect();
    match ty.dtype {
        DType::String => Tensor::from_strings(Vec::new(), &shape),
        dtype => Tensor::from_bytes(&[], dtype, &shape),
    }
}
