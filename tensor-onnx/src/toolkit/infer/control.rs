//! The types that flow into and out of subgraphs.

use tensor_core::DType;

use super::types::{dtype, item, join, map_shape, merge, shape, shapeless};
use super::{Analyser, Fact, Kind, Outcome, Site};
use crate::proto::{GraphProto, NodeProto, ValueInfoProto};
use crate::toolkit::walk::{attribute, int_or, standard_op, subgraphs};
use crate::{Size, ValueInfo, ValueType};

/// A body is walked again each time that a carried type widens, so nested loops multiply the work. Inside this many
/// loops, carried values are taken to have any shape, which needs one walk.
const MAX_EXACT_LOOPS: usize = 3;

/// Likewise after this many walks.
const MAX_WALKS: usize = 4;

/// The subgraph in an attribute, and its position among the node's.
fn subgraph<'a>(node: &'a NodeProto, name: &str) -> Option<(usize, &'a GraphProto)> {
    let wanted = attribute(node, name)?.g.as_deref()?;
    subgraphs(node).enumerate().find(|(_, graph)| std::ptr::eq(*graph, wanted))
}

pub(super) fn position(axis: i64, rank: usize) -> Option<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&axis| axis < rank)
}

pub(super) fn with_axis(ty: &ValueType, axis: i64, size: &Size) -> ValueType {
    map_shape(ty, &mut |shape| {
        let (before, after) = shape.split_at(position(axis, shape.len() + 1)?);
        Some([before, std::slice::from_ref(size), after].concat())
    })
}

pub(super) fn without_axis(ty: &ValueType, axis: i64) -> (ValueType, Size) {
    let mut size = Size::Unknown;
    let rest = map_shape(ty, &mut |shape| {
        let mut shape = shape.to_vec();
        size = shape.remove(position(axis, shape.len())?);
        Some(shape)
    });
    (rest, size)
}

impl Analyser<'_> {
    pub(super) fn control(&mut self, node: &NodeProto, opset: i64, inputs: &[Option<Fact>], site: Site) -> Outcome {
        let types: Vec<ValueType> =
            inputs.iter().map(|input| input.as_ref().map_or(ValueType::Unknown, |fact| fact.ty.clone())).collect();
        let known = match (standard_op(node), subgraph(node, "body")) {
            ("If", _) => self.branches(node, inputs.first().and_then(Option::as_ref), site),
            ("Loop", Some(body)) => {
                self.expect_declared(body.1.input.iter().zip(&types).skip(1).take(1), site);
                Some(self.repeat(body, types.get(2..).unwrap_or_default(), site))
            }
            ("Scan", Some(body)) => self.scan(node, opset, body, &types, site),
            ("SequenceMap", Some(body)) => {
                let items =
                    types.iter().map(|ty| if matches!(ty, ValueType::Sequence(_)) { item(ty) } else { ty.clone() });
                let (outputs, facts) = self.iterate(body.1, &items.collect::<Vec<_>>(), 0..0, 0, site);
                let outputs = outputs.into_iter().map(|ty| self.symbols.typed(&ValueType::Sequence(ty.into())));
                Some((outputs.collect(), vec![(body.0, facts)]))
            }
            _ if (node.domain(), node.op_type()) == ("ai.onnx.preview", "FlexAttention") => {
                self.attention(node, &types, site)
            }
            _ => None,
        };
        let Some((outputs, inner)) = known else {
            return (Vec::new(), subgraphs(node).map(|graph| self.graph(graph, &[], site).0).enumerate().collect());
        };
        if outputs.len() != node.output.len() {
            let message = format!("it has {} outputs, but its subgraph gives {}", node.output.len(), outputs.len());
            self.fault(Kind::Invalid, site.place, message);
        }
        (outputs, inner)
    }

    fn expect_inputs(&mut self, graph: &GraphProto, count: usize, site: Site) {
        // Early models list a graph's initialisers among its inputs.
        let is_stored = |name: &str| graph.initializer.iter().any(|tensor| tensor.name() == name);
        if !graph.input.get(count..).is_some_and(|rest| rest.iter().all(|input| is_stored(input.name()))) {
            let message = format!("its subgraph takes {} inputs, but is given {count}", graph.input.len());
            self.fault(Kind::Invalid, site.place, message);
        }
    }

    fn expect_declared<'t>(&mut self, given: impl Iterator<Item = (&'t ValueInfoProto, &'t ValueType)>, site: Site) {
        for (input, ty) in given.map(|(input, ty)| (ValueInfo::from(input), ty)) {
            // A conflict of element types is found when the subgraph is walked.
            if merge(&input.ty, ty).is_none() && merge(&shapeless(&input.ty), ty).is_some() {
                self.fault(Kind::Misdeclared, site.place, format!("its subgraph takes {input}, but is given {ty}"));
            }
        }
    }

    /// FlexAttention, each of whose subgraphs maps the scores to others of the same shape.
    fn attention(&mut self, node: &NodeProto, types: &[ValueType], site: Site) -> Option<Outcome> {
        let [queries, keys, values] = types else { return None };
        let ([batch, heads, length, _], [_, _, seen, _], [.., depth]) = (shape(queries)?, shape(keys)?, shape(values)?)
        else {
            return None;
        };
        let ty = |dtype, last: &Size| ValueType::Tensor {
            dtype,
            shape: Some([batch, heads, length, last].map(Size::clone).into()),
        };
        let mut inner = Vec::new();
        for (position, graph) in subgraphs(node).enumerate() {
            let scores = ty(None, seen);
            self.expect_inputs(graph, 1, site);
            self.expect_declared(graph.input.iter().zip([&scores]), site);
            let scores = self.symbols.typed(&scores);
            inner.push((position, self.graph(graph, &[scores], site).0));
        }
        Some((vec![self.symbols.typed(&ty(dtype(queries), depth))], inner))
    }

    fn branches(&mut self, node: &NodeProto, condition: Option<&Fact>, site: Site) -> Option<Outcome> {
        let taken = condition.and_then(Fact::truth).map(|truth| usize::from(!truth));
        let [yes, no] = [subgraph(node, "then_branch")?, subgraph(node, "else_branch")?].map(|(position, graph)| {
            self.expect_inputs(graph, 0, site);
            let before = self.faults.len();
            let (facts, outputs) = self.graph(graph, &[], site);
            ((position, facts), outputs, self.faults.split_off(before))
        });
        // A branch that cannot run on these shapes is a fault only if a run has to take it.
        let fails = [&yes.2, &no.2].map(|faults| faults.iter().any(|(kind, _)| *kind == Kind::Failing));
        for (index, faults) in [yes.2, no.2].into_iter().enumerate() {
            let is_avoidable = taken.map_or(!fails[1 - index], |taken| taken != index);
            self.faults.extend(faults.into_iter().filter(|(kind, _)| *kind != Kind::Failing || !is_avoidable));
        }
        if yes.1.len() != no.1.len() {
            self.fault(
                Kind::Invalid,
                site.place,
                format!("its branches give {} and {} outputs", yes.1.len(), no.1.len()),
            );
        }
        let either = |(a, b): (&Fact, &Fact)| match (join(&a.ty, &b.ty), taken) {
            (Some(_), Some(index)) => [a, b][index].clone(),
            (Some(ty), None) => self.symbols.typed(&ty),
            (None, _) => {
                self.fault(Kind::Invalid, site.place, format!("one branch gives {}, and the other {}", a.ty, b.ty));
                self.unknown()
            }
        };
        Some((yes.1.iter().zip(&no.1).map(either).collect(), vec![yes.0, no.0]))
    }

    /// The types of a body's outputs, which hold on every iteration. The `carried` inputs are fed from the outputs
    /// that start at `first`, and those are widened to cover a loop that never runs.
    fn iterate(
        &mut self,
        body: &GraphProto,
        inputs: &[ValueType],
        carried: std::ops::Range<usize>,
        first: usize,
        site: Site,
    ) -> (Vec<ValueType>, super::Facts) {
        self.expect_inputs(body, inputs.len(), site);
        let (mut inputs, mark, before) = (inputs.to_vec(), self.symbols.mark(), self.faults.len());
        let mut walks = if site.loops < MAX_EXACT_LOOPS { 0 } else { MAX_WALKS };
        loop {
            if walks == MAX_WALKS {
                inputs[carried.clone()].iter_mut().for_each(|ty| *ty = shapeless(ty));
            }
            self.faults.truncate(before);
            let given: Vec<Fact> = inputs.iter().map(|ty| self.symbols.typed(ty)).collect();
            let (facts, outputs) = self.graph(body, &given, Site { loops: site.loops + 1, ..site });
            let mut outputs: Vec<ValueType> =
                outputs.iter().map(|fact| self.symbols.forget_since(mark, &fact.ty)).collect();
            let mut is_stable = true;
            for (old, new) in inputs[carried.clone()].iter_mut().zip(outputs.iter_mut().skip(first)) {
                match join(old, new) {
                    Some(widened) => {
                        is_stable &= widened == *old;
                        (*old, *new) = (widened.clone(), widened);
                    }
                    // A body may hand on the contents of an optional.
                    None if matches!(old, ValueType::Optional(_)) => *new = shapeless(new),
                    None => self.fault(Kind::Invalid, site.place, format!("a carried {old} becomes {new}")),
                }
            }
            if is_stable || walks == MAX_WALKS {
                return (outputs, facts);
            }
            walks += 1;
        }
    }

    fn repeat(&mut self, (position, body): (usize, &GraphProto), carried: &[ValueType], site: Site) -> Outcome {
        // Some bodies declare the iteration number and the condition as vectors of one.
        let counter = |index: usize, dtype: DType| {
            let rank = body.input.get(index).and_then(|input| shape(&ValueInfo::from(input).ty).map(<[_]>::len));
            ValueType::tensor(dtype, vec![Size::Fixed(1); rank.unwrap_or(0)])
        };
        let inputs = [&[counter(0, DType::I64), counter(1, DType::Bool)], carried].concat();
        let (outputs, facts) = self.iterate(body, &inputs, 2..inputs.len(), 1, site);
        if let Some(condition) = outputs.first().filter(|ty| dtype(ty).is_some_and(|dtype| dtype != DType::Bool)) {
            self.fault(Kind::Invalid, site.place, format!("the body's condition is {condition}, not bool"));
        }
        let output = |(index, ty): (usize, &ValueType)| match index < carried.len() {
            true => self.symbols.typed(ty),
            false => self.symbols.typed(&with_axis(ty, 0, &Size::Unknown)),
        };
        (outputs.iter().skip(1).enumerate().map(output).collect(), vec![(position, facts)])
    }

    fn scan(
        &mut self,
        node: &NodeProto,
        opset: i64,
        body: (usize, &GraphProto),
        types: &[ValueType],
        site: Site,
    ) -> Option<Outcome> {
        // In opset 8 the lengths come first, and every operand has a batch axis in front.
        let (mut types, mut batch) = (types.get(usize::from(opset < 9)..)?.to_vec(), None);
        if opset < 9 {
            types.iter_mut().for_each(|ty| (*ty, *batch.insert(Size::Unknown)) = without_axis(ty, 0));
        }
        let count = int_or(node, "num_scan_inputs", 0);
        let Some(states) =
            usize::try_from(count).ok().filter(|&count| count > 0).and_then(|count| types.len().checked_sub(count))
        else {
            self.fault(Kind::Invalid, site.place, format!("cannot scan {count} of {} inputs", types.len()));
            return None;
        };
        let axis = |name: &str, index: usize| {
            attribute(node, name).and_then(|list| list.ints.get(index).copied()).unwrap_or(0)
        };
        let mut length = Size::Unknown;
        for (index, ty) in types[states..].iter_mut().enumerate() {
            let axis = axis("scan_input_axes", index);
            let (slice, size) = without_axis(ty, axis);
            match (&length, size) {
                _ if shape(ty).is_some() && shape(&slice).is_none() => {
                    self.fault(Kind::Failing, site.place, format!("{ty} has no axis {axis} to scan"))
                }
                (Size::Fixed(a), Size::Fixed(b)) if *a != b => {
                    self.fault(Kind::Failing, site.place, format!("the scanned lengths {a} and {b} differ"))
                }
                (Size::Fixed(_), _) | (_, Size::Unknown) => {}
                (_, size) => length = size,
            }
            *ty = slice;
        }
        self.expect_declared(body.1.input.iter().zip(&types), site);
        let (outputs, facts) = self.iterate(body.1, &types, 0..states, 0, site);
        let output = |(index, ty): (usize, ValueType)| {
            let ty = index
                .checked_sub(states)
                .map_or(ty.clone(), |index| with_axis(&ty, axis("scan_output_axes", index), &length));
            self.symbols.typed(&batch.as_ref().map_or(ty.clone(), |batch| with_axis(&ty, 0, batch)))
        };
        Some((outputs.into_iter().enumerate().map(output).collect(), vec![(body.0, facts)]))
    }
}

impl Fact {
    /// The value of a condition that is the same on every run.
    pub(in crate::toolkit) fn truth(&self) -> Option<bool> {
        self.expr.value().and_then(|value| value.item()).ok()
    }
}
