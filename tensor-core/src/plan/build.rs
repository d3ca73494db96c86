//! Turning a finished graph into steps: kernels are chosen, constants folded and packed, and lifetimes found.

use std::sync::{Arc, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::control::Control;
use super::placement::size_arithmetic;
use super::{Action, Input, Plan, Slot, Source, Step};
use crate::backend::{ConstantOperand, Operand};
use crate::dim::{Calculator, Probe};
use crate::error::bail;
use crate::graph::node::Node;
use crate::key::Key;
use crate::op::Op;
use crate::{Compiler, DType, Dim, Error, Expr, Graph, Layout, Result, Tensor, Value};

struct Builder<'a> {
    compiler: &'a Compiler,
    graph: &'a Graph,
    steps: Vec<Step>,
    slots: FxHashMap<Key, Slot>,
    slot_count: usize,
    calculator: Calculator,
    sizing: FxHashSet<Key>,
}

impl Plan {
    pub(crate) fn build(graph: &Graph, compiler: &Compiler) -> Result<Self> {
        let slots = graph.inputs().iter().enumerate().map(|(slot, input)| (input.key(), slot)).collect();
        let slot_count = graph.inputs().len();
        let sizing = match compiler.device().backend().uses_host_memory() {
            true => FxHashSet::default(),
            false => size_arithmetic(graph),
        };
        let mut builder = Builder {
            compiler,
            graph,
            steps: Vec::new(),
            slots,
            slot_count,
            calculator: Calculator::default(),
            sizing,
        };
        let mut inputs: Vec<Input> = graph.inputs().iter().map(|input| builder.input(input)).collect();
        for node in graph.nodes().iter().filter(|node| !node.is_constant) {
            crate::limits::check()?;
            builder.node(node).map_err(|error| node.blame(error))?;
        }
        let outputs = graph.outputs().iter().map(|output| builder.source(output)).collect::<Result<Vec<_>>>()?;
        // Folding passes over errors, so a plan made past the deadline may hold one that later runs would not meet.
        crate::limits::check()?;
        let Builder { mut steps, slot_count, calculator, .. } = builder;

        let mut is_needed = vec![false; slot_count];
        let mut mark = |source: &Source| match *source {
            Source::Slot(slot) => !std::mem::replace(&mut is_needed[slot], true),
            Source::Constant(_) => false,
        };
        let mut outputs: Vec<(Source, bool)> =
            outputs.into_iter().rev().map(|source| (source.clone(), mark(&source))).collect();
        outputs.reverse();
        find_lifetimes(&mut steps, &mut is_needed, inputs.len());
        inputs.iter_mut().zip(is_needed).for_each(|(input, is_used)| input.is_used = is_used);
        let (compiler, registers) = (compiler.clone(), calculator.initial);
        Ok(Self { compiler, inputs, steps, outputs, slots: slot_count, registers, workspaces: Mutex::default() })
    }
}

/// Fills in when each slot dies and which outlive the run. `is_needed` comes in marking the outputs.
fn find_lifetimes(steps: &mut [Step], is_needed: &mut [bool], input_count: usize) {
    let mut lasts = is_needed.to_vec();
    // A cache that has only been reshaped may still grow in place.
    let mut is_input = Vec::from_iter((0..lasts.len()).map(|slot| slot < input_count));
    for step in steps.iter() {
        if let (Op::View(crate::op::View::Reshape(_)), Some(&Source::Slot(slot))) = (&step.op, step.inputs.first()) {
            is_input[step.outputs.start] = is_input[slot];
        }
    }
    for step in steps.iter_mut().rev() {
        step.lasting = lasts[step.outputs.clone()].contains(&true);
        match (&mut step.action, step.inputs.first()) {
            (Action::View, Some(&Source::Slot(slot))) => lasts[slot] |= step.lasting,
            (Action::Concat { reserve }, Some(&Source::Slot(slot))) => *reserve = step.lasting && is_input[slot],
            _ => {}
        }
        let read = step.inputs.iter().filter_map(|source| match source {
            Source::Slot(slot) => Some(*slot),
            Source::Constant(_) => None,
        });
        step.frees =
            read.chain(step.outputs.clone()).filter(|&slot| !std::mem::replace(&mut is_needed[slot], true)).collect();
    }
}

impl Builder<'_> {
    fn input(&mut self, input: &Expr) -> Input {
        let shape = input.ty().as_tensor().map_or(&[] as &[Dim], |ty| &ty.shape);
        let symbols = shape.iter().enumerate().filter_map(|(axis, size)| {
            let (register, is_first) = self.calculator.bind(size.as_symbol()?);
            Some((axis, register, is_first))
        });
        Input { ty: input.ty().clone(), symbols: symbols.collect(), is_used: true }
    }

    fn constant<'a>(&'a self, expr: &'a Expr) -> Option<ConstantOperand<'a>> {
        expr.is_constant().then(|| ConstantOperand { expr, cache: &self.compiler.constants })
    }

    fn source(&self, expr: &Expr) -> Result<Source> {
        if let Some(constant) = self.constant(expr) {
            let resident = |tensor: &Tensor| Ok(Value::from(tensor.to(self.compiler.device())?));
            return Ok(Source::Constant(constant.cached("resident", 0, resident)?));
        }
        Ok(Source::Slot(self.slots[&expr.key()]))
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        match &node.op {
            Op::Input if self.slots.contains_key(&node.key) => return Ok(()),
            Op::Input => bail!(Argument, "the graph reads a {} that is not one of its inputs", node.types[0]),
            Op::Identity => {
                self.slots.insert(node.key, self.slots[&node.inputs[0].key()]);
                return Ok(());
            }
            _ => {}
        }
        self.measure(node)?;
        let parameters =
            node.op.symbolic_dims().iter().map(|dim| self.calculator.register(dim)).collect::<Result<_>>()?;
        let (action, inputs) = match self.action(node) {
            Err(error) if matches!(error.root(), Error::Index(_) | Error::Shape(_)) => {
                (Action::Fail(error), smallvec![])
            }
            other => other?,
        };
        let outputs = self.slot_count..self.slot_count + node.types.len();
        self.slot_count = outputs.end;
        self.slots.extend(outputs.clone().enumerate().map(|(index, slot)| (node.key.output(index), slot)));

        // The registers stand in for the symbols, which would keep the whole graph alive.
        let mut op = node.op.clone();
        let stand_in = Dim::unknown();
        op.visit_dims(&mut |dim| {
            if dim.known().is_none() {
                dim.clone_from(&stand_in);
            }
        });
        let formulas = std::mem::take(&mut self.calculator.pending);
        self.steps.push(Step { inputs, outputs, formulas, parameters, ..Step::new(op, action, node) });
        Ok(())
    }

    /// Adds the steps that read the symbols which `node` is the first to need.
    fn measure(&mut self, node: &Node) -> Result<()> {
        let mut by_source: Vec<(Expr, Vec<(Probe, usize)>)> = Vec::new();
        for (symbol, source, probe) in self.graph.measured(node) {
            let (register, true) = self.calculator.bind(&symbol) else { continue };
            match by_source.iter_mut().find(|(known, _)| known.is(&source)) {
                Some((_, probes)) => probes.push((probe, register)),
                None => by_source.push((source, vec![(probe, register)])),
            }
        }
        for (source, probes) in by_source {
            let inputs = smallvec![self.source(&source)?];
            self.steps.push(Step { inputs, ..Step::new(Op::Identity, Action::Measure(probes), node) });
        }
        Ok(())
    }

    fn action(&self, node: &Node) -> Result<(Action, SmallVec<[Source; 4]>)> {
        let has_strings =
            node.inputs.iter().any(|input| input.ty().as_tensor().is_ok_and(|ty| ty.dtype == DType::String));
        let action = match &node.op {
            Op::Invalid(error) => return Err(Error::clone(error)),
            Op::View(_) => Action::View,
            Op::Values { .. } | Op::Iota(_) => Action::Generate,
            _ if self.sizing.contains(&node.key) => Action::Sizing,
            Op::Concat { .. } => Action::Concat { reserve: false },
            op if !op.takes_kernel() => {
                let types = node.types.iter().map(crate::Type::loosened).collect();
                Action::Control(Box::new(Control::compile(op, self.compiler)?), types)
            }
            _ if has_strings => Action::Fallback,
            op => {
                let operand =
                    |input| Ok(Operand::from(Expr::ty(input).as_tensor()?).with_constant(self.constant(input)));
                let operands = node.inputs.iter().map(operand).collect::<Result<Vec<_>>>()?;
                self.compiler.device().backend().kernel(op, &operands)?.map_or(Action::Fallback, Action::Kernel)
            }
        };
        let source = |(index, input): (usize, &Expr)| match &action {
            Action::Kernel(kernel) if input.is_constant() && kernel.absorbs(index) => self.placeholder(input),
            _ => self.source(input),
        };
        let inputs = node.inputs.iter().enumerate().map(source).collect::<Result<_>>()?;
        Ok((action, inputs))
    }

    /// A tensor with the type and shape of `expr` and the memory of one element.
    fn placeholder(&self, expr: &Expr) -> Result<Source> {
        let ty = expr.ty().as_tensor()?;
        let shape = ty.shape.iter().map(Dim::size).collect::<Result<Vec<_>>>()?;
        let element = Tensor::filled_by(ty.dtype, &[], |bytes| bytes.fill(0))?.to(self.compiler.device())?;
        Ok(Source::Constant(Arc::new(element.with_layout(Layout::contiguous(&[]).broadcast(&shape)).into())))
    }
}

impl Step {
    fn new(op: Op, action: Action, node: &Node) -> Self {
        Self {
            op,
            action,
            inputs: smallvec![],
            outputs: 0..0,
            formulas: Vec::new(),
            parameters: Vec::new(),
            frees: smallvec![],
            lasting: false,
            label: node.label.clone(),
        }
    }
}
