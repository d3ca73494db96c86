//! Turning a graph's choices and placements into steps over slots and registers, and finding when each value dies.

use std::sync::Mutex;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::choose::{Choice, choose, origin, resident};
use super::place::{Placement, place};
use super::{Action, Home, Input, Part, Plan, Slot, Source, Step};
use crate::dim::{Calculator, Probe, Register};
use crate::error::bail;
use crate::graph::node::Node;
use crate::key::Key;
use crate::op::Op;
use crate::{Compiler, Dim, Expr, Graph, Result};

struct Builder<'a> {
    compiler: &'a Compiler,
    graph: &'a Graph,
    steps: Vec<Step>,
    slots: FxHashMap<Key, Slot>,
    slot_count: usize,
    /// For a slot and an axis, the slot that has its value laid out along that axis.
    arranged: FxHashMap<(Slot, usize), Slot>,
    calculator: Calculator,
}

impl Plan {
    /// The first `passed` outputs only pass to the plan's next run, and so may take spare buffers.
    pub(crate) fn build(graph: &Graph, compiler: &Compiler, passed: usize) -> Result<Self> {
        let choices = choose(graph, compiler)?;
        let (placements, wholes) = place(graph, &choices, compiler.device().backend())?;
        let mut builder = Builder {
            compiler,
            graph,
            steps: Vec::new(),
            slots: graph.inputs().iter().enumerate().map(|(slot, input)| (input.key(), slot)).collect(),
            slot_count: graph.inputs().len(),
            arranged: FxHashMap::default(),
            calculator: Calculator::default(),
        };
        let mut inputs: Vec<Input> = graph.inputs().iter().map(|input| builder.input(input)).collect();
        for (choice, placement) in choices.into_iter().zip(placements) {
            let node = choice.node.clone();
            builder.step(choice, placement).map_err(|error| node.blame(error))?;
        }
        let outputs = graph.outputs().iter().map(|output| builder.source(output)).collect::<Result<Vec<_>>>()?;
        // Folding passes over errors, so a plan made past the deadline may hold one that later runs would not meet.
        crate::limits::check()?;

        let Builder { mut steps, slot_count: slots, calculator, .. } = builder;
        find_lasting(&mut steps, &outputs[passed..], slots, wholes);
        let mut is_needed = vec![false; slots];
        let mut is_last_use =
            |source: &Source| source.slot().is_some_and(|slot| !std::mem::replace(&mut is_needed[slot], true));
        let mut outputs: Vec<(Source, bool)> =
            outputs.iter().rev().map(|source| (source.clone(), is_last_use(source))).collect();
        outputs.reverse();
        find_deaths(&mut steps, &mut is_needed);
        inputs.iter_mut().zip(is_needed).for_each(|(input, is_used)| input.is_used = is_used);
        let (compiler, registers) = (compiler.clone(), calculator.initial);
        Ok(Self { compiler, inputs, steps, outputs, slots, wholes, registers, workspaces: Mutex::default() })
    }
}

impl Source {
    pub(super) fn slot(&self) -> Option<Slot> {
        if let Self::Slot(slot) = *self { Some(slot) } else { None }
    }
}

/// Marks the steps whose memory holds one of the `kept` outputs.
fn find_lasting(steps: &mut [Step], kept: &[Source], slots: usize, wholes: usize) {
    let (mut slot_lasts, mut whole_lasts) = (vec![false; slots], vec![false; wholes]);
    kept.iter().filter_map(Source::slot).for_each(|slot| slot_lasts[slot] = true);
    for step in steps.iter_mut().rev() {
        step.lasting = slot_lasts[step.outputs.clone()].contains(&true);
        match &step.home {
            Home::Part(part) if part.is_whole => whole_lasts[part.whole] = step.lasting,
            Home::Part(part) => step.lasting = whole_lasts[part.whole],
            // An input's buffer may be far larger than the output, and the next run would miss it.
            Home::Input(_) if step.lasting => step.home = Home::Own,
            Home::Input(_) | Home::Own => {}
        }
        if let (Action::View, Some(slot)) = (&step.action, step.inputs.first().and_then(Source::slot)) {
            slot_lasts[slot] |= step.lasting;
        }
    }
}

/// Fills in when each slot dies. `is_needed` comes in marking the outputs, and ends marking all that is read.
fn find_deaths(steps: &mut [Step], is_needed: &mut [bool]) {
    for step in steps.iter_mut().rev() {
        let used = step.inputs.iter().filter_map(Source::slot).chain(step.outputs.clone());
        step.frees = used.filter(|&slot| !std::mem::replace(&mut is_needed[slot], true)).collect();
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

    fn slot(&self, expr: &Expr) -> Result<Slot> {
        match self.slots.get(&origin(expr).key()) {
            Some(&slot) => Ok(slot),
            None => bail!(Argument, "the graph reads a {} that is not one of its inputs", expr.ty()),
        }
    }

    fn source(&self, expr: &Expr) -> Result<Source> {
        if expr.is_constant() {
            resident(expr, self.compiler).map(Source::Constant)
        } else {
            self.slot(expr).map(Source::Slot)
        }
    }

    fn new_slots(&mut self, count: usize) -> std::ops::Range<Slot> {
        self.slot_count += count;
        self.slot_count - count..self.slot_count
    }

    fn step(&mut self, choice: Choice, placement: Placement) -> Result<()> {
        let Choice { node, action, constants, reads_along } = choice;
        self.measure(&node)?;
        let mut inputs = SmallVec::new();
        for ((input, constant), axis) in node.inputs.iter().zip(constants).zip(reads_along) {
            inputs.push(match (constant, axis) {
                (Some(constant), _) => Source::Constant(constant),
                (None, Some(axis)) => Source::Slot(self.arrange(self.slot(input)?, axis, &node)),
                (None, None) => Source::Slot(self.slot(input)?),
            });
        }
        let outputs = self.new_slots(node.types.len());
        self.slots.extend(outputs.clone().enumerate().map(|(index, slot)| (node.key.output(index), slot)));

        let parameters = self.registers(&node.op.symbolic_dims())?.into_vec();
        // A part whose place rests on sizes that a later step measures has to lie on its own.
        let part = placement.part.and_then(|part| self.locate(&part).ok()).map(Box::new).map(Home::Part);
        let home = part.or(placement.in_place.map(Box::new).map(Home::Input)).unwrap_or(Home::Own);
        let formulas = std::mem::take(&mut self.calculator.pending);

        // The registers stand in for the symbols, which would keep the whole graph alive.
        let (mut op, stand_in) = (node.op.clone(), Dim::unknown());
        op.visit_dims(&mut |dim| {
            if dim.known().is_none() {
                dim.clone_from(&stand_in);
            }
        });
        let wish = placement.wish;
        self.steps.push(Step { inputs, outputs, home, wish, formulas, parameters, ..Step::new(op, action, &node) });
        Ok(())
    }

    fn registers(&mut self, dims: &[Dim]) -> Result<SmallVec<[Register; 5]>> {
        dims.iter().map(|dim| self.calculator.register(dim)).collect()
    }

    fn locate(&mut self, part: &Part<Dim>) -> Result<Part<Register>> {
        let (whole_shape, start) = (self.registers(&part.whole_shape)?, self.registers(&part.start)?);
        Ok(Part { whole: part.whole, whole_shape, start, is_whole: part.is_whole })
    }

    /// The slot with the value of `slot` laid out along `axis`. The first `reader` that wants it adds the step.
    fn arrange(&mut self, slot: Slot, axis: usize, reader: &Node) -> Slot {
        if let Some(&arranged) = self.arranged.get(&(slot, axis)) {
            return arranged;
        }
        let (inputs, outputs) = (smallvec![Source::Slot(slot)], self.new_slots(1));
        self.arranged.insert((slot, axis), outputs.start);
        self.steps.push(Step { inputs, outputs, ..Step::new(Op::Identity, Action::Arrange(axis), reader) });
        self.slot_count - 1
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
}

impl Step {
    fn new(op: Op, action: Action, node: &Node) -> Self {
        Self {
            op,
            action,
            inputs: smallvec![],
            outputs: 0..0,
            home: Home::Own,
            wish: None,
            formulas: Vec::new(),
            parameters: Vec::new(),
            frees: smallvec![],
            lasting: false,
            label: node.label.clone(),
        }
    }
}
