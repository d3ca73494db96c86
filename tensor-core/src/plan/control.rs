//! Steps that run other plans, or a caller's code.

use std::sync::{Arc, Mutex, PoisonError};

use super::{Plan, StepProfile};
use crate::backend::BoxFuture;
use crate::error::{bail, ensure};
use crate::op::{CustomOp, DeferredOp, Op, Shared};
use crate::prelude::*;
use crate::{Compiler, Graph, Result, Type, Value};

pub(super) enum Control {
    /// A branch is compiled when it is first taken, so one that never is costs no time or memory, and cannot fail.
    If(Shared<[Graph; 2]>, [Mutex<Option<Arc<Plan>>>; 2]),
    Loop {
        body: Plan,
        carried: usize,
        scanned: Vec<Type>,
    },
    Custom(Shared<dyn CustomOp>),
    Deferred(Shared<dyn DeferredOp>),
}

impl Control {
    pub fn compile(op: &Op, compiler: &Compiler) -> Result<Self> {
        Ok(match op {
            Op::If(branches) => Self::If(branches.clone(), Default::default()),
            Op::Loop(repeated) => Self::Loop {
                body: compiler.compile(&repeated.body)?,
                carried: repeated.carried,
                scanned: repeated.body.outputs()[1 + repeated.carried..]
                    .iter()
                    .map(|out| out.ty().loosened())
                    .collect(),
            },
            Op::Custom(op) => Self::Custom(op.clone()),
            Op::Deferred(op) => Self::Deferred(op.clone()),
            other => bail!(Argument, "{} cannot be a step of a plan", other.name()),
        })
    }

    /// Runs the step. The steps of the plans inside it are added to `profile`.
    pub fn run<'a>(
        &'a self,
        mut inputs: Vec<Value>,
        compiler: &'a Compiler,
        profile: Option<&'a mut Vec<StepProfile>>,
    ) -> BoxFuture<'a, Result<Vec<Value>>> {
        Box::pin(async move {
            match self {
                Self::If(branches, plans) => {
                    let index = usize::from(!read::<bool>(&inputs.remove(0)).await?);
                    compiled(&plans[index], &branches[index], compiler)?.execute(inputs, profile).await
                }
                Self::Loop { body, carried, scanned } => repeat(body, *carried, scanned, inputs, profile).await,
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
                    op.plan(&inputs, compiler)?.execute(inputs, profile).await
                }
            }
        })
    }
}

/// The plan in `slot`, compiled first if need be. An error is not kept, since it may be one run's deadline.
fn compiled(slot: &Mutex<Option<Arc<Plan>>>, graph: &Graph, compiler: &Compiler) -> Result<Arc<Plan>> {
    let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
    match &*slot {
        Some(plan) => Ok(plan.clone()),
        None => Ok(slot.insert(Arc::new(compiler.compile(graph)?)).clone()),
    }
}

async fn read<T: crate::Element>(value: &Value) -> Result<T> {
    value.as_tensor()?.to_host().await?.item()
}

async fn repeat(
    body: &Plan,
    carried: usize,
    scanned: &[Type],
    mut inputs: Vec<Value>,
    mut profile: Option<&mut Vec<StepProfile>>,
) -> Result<Vec<Value>> {
    let fixed = inputs.split_off(2 + carried);
    let mut state = inputs.split_off(2);
    let (max_trips, mut proceed) = (read::<i64>(&inputs[0]).await?, read::<bool>(&inputs[1]).await?);
    let mut collected: Vec<Vec<Tensor>> = vec![Vec::new(); scanned.len()];
    let (mut iteration, yes) = (0, Tensor::scalar(true));
    while proceed && iteration < max_trips {
        let counters = [Tensor::scalar(iteration).into(), yes.clone().into()];
        let inputs = counters.into_iter().chain(state).chain(fixed.iter().cloned()).collect();
        state = body.execute(inputs, profile.as_deref_mut()).await?;
        for (items, item) in collected.iter_mut().zip(state.drain(1 + carried..)) {
            items.push(item.into_tensor()?);
        }
        crate::limits::check_room(collected.iter().map(|items| size_of_val(items.as_slice()) as u64).sum())?;
        proceed = read(&state.remove(0)).await?;
        iteration += 1;
    }
    for (items, ty) in collected.iter().zip(scanned) {
        state.push(if items.is_empty() { empty_stack(ty)? } else { Tensor::stack(items, 0)? }.into());
    }
    Ok(state)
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
