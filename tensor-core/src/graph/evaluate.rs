//! Computing expressions that have no inputs: constants, and lazy tensors.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Constant, Expr, Graph, Node, last_uses, post_order};
use crate::backend::dispatch;
use crate::compiler::passes::fuse_maps;
use crate::error::ensure;
use crate::key::Key;
use crate::op::{Op, View};
use crate::ops::Ops;
use crate::{Compiler, Device, Error, Result, Tensor, Value};

/// Constants up to this many elements are remembered. Larger ones are weights, and must be able to leave memory.
const REMEMBERED: usize = 64;

/// What a node cuts from the first axis of a constant that lies in a file, such as one expert's weights.
fn stored_part(node: &Node) -> Option<Constant> {
    let Op::View(View::Slice { axis: 0, start, len, step }) = &node.op else { return None };
    let Op::Constant(whole) = node.inputs[0].op() else { return None };
    whole.stored_part(start.size().ok().filter(|_| *step == 1)?, len.size().ok()?)
}

impl Expr {
    /// The value of a constant, or [`Error::Unresolved`].
    pub fn value(&self) -> Result<Tensor> {
        self.evaluate_constant(&Device::UNPLACED)
    }

    /// Runs the ops of a constant one by one on `device`.
    pub(crate) fn evaluate_constant(&self, device: &Device) -> Result<Tensor> {
        if !self.checked()?.is_constant() {
            return Err(Error::Unresolved("the value of an operand".into()));
        }
        let needs = |node: &Node| match node.value.get().is_some() || stored_part(node).is_some() {
            true => smallvec![],
            false => node.inputs.clone(),
        };
        let order = post_order(std::slice::from_ref(self), needs);
        let last_use = last_uses(&order, |node| node.inputs.clone());
        let mut values: FxHashMap<Key, Tensor> = FxHashMap::default();
        for (position, node) in order.iter().enumerate() {
            crate::limits::check()?;
            let outputs = match (node.value.get(), stored_part(node)) {
                (Some(value), _) => smallvec![value.clone()],
                (None, Some(part)) => smallvec![part.load()?],
                (None, None) => {
                    let inputs: SmallVec<[&Tensor; 4]> =
                        node.inputs.iter().map(|input| &values[&input.key()]).collect();
                    dispatch::eager(&node.op, &inputs).map_err(|error| node.blame(error))?
                }
            };
            if let [small] = outputs.as_slice()
                && small.len() <= REMEMBERED
                && small.buffer().capacity() <= REMEMBERED * size_of::<u128>()
            {
                node.value.get_or_init(|| small.clone());
            }
            for input in node.inputs.iter().filter(|input| last_use[&input.key()] == position) {
                values.remove(&input.key());
            }
            for (index, output) in outputs.into_iter().enumerate() {
                values.insert(node.key.output(index), output.to(device)?);
            }
        }
        Ok(values[&self.key()].clone())
    }

    /// Computes an expression built from [`Tensor::lazy`], on the device of its tensors. Element-wise steps run as
    /// one pass with no temporaries.
    pub fn eval(&self) -> Result<Tensor> {
        match self.single_pass()? {
            Some((op, inputs)) => dispatch::eager_single(&op, &inputs.iter().collect::<SmallVec<[_; 8]>>()),
            None => self.compile_and_run(),
        }
    }

    /// As [`Expr::eval`], into `out`, which must have the result's type and shape.
    pub fn eval_into(&self, out: &mut Tensor) -> Result<()> {
        out.check_write_is_seen()?;
        match self.single_pass()? {
            Some((op, inputs)) => dispatch::eager_into(&op, &inputs.iter().collect::<SmallVec<[_; 8]>>(), out),
            None => dispatch::eager_into(&Op::Map(crate::op::Program::copy()), &[&self.compile_and_run()?], out),
        }
    }

    /// The expression as one map over tensors and views of them, if it is that simple.
    fn single_pass(&self) -> Result<Option<(Op, Vec<Tensor>)>> {
        let Some((program, leaves)) = fuse_maps::whole_tree(self.checked()?) else { return Ok(None) };
        let inputs: Option<Result<Vec<Tensor>>> = leaves.iter().map(Self::view_of_tensor).collect();
        Ok(inputs.transpose()?.map(|inputs| (Op::Map(program), inputs)))
    }

    fn view_of_tensor(&self) -> Option<Result<Tensor>> {
        match (self.op(), self.inputs()) {
            (Op::Constant(_) | Op::Values { .. }, _) => Some(dispatch::eager_single(self.op(), &[])),
            (Op::View(_), [inner]) if inner.inputs().is_empty() => {
                Some(inner.view_of_tensor()?.and_then(|tensor| dispatch::eager_single(self.op(), &[&tensor])))
            }
            _ => None,
        }
    }

    /// Compiles the expression with its tensors as inputs, so that none is folded or packed for a single use.
    fn compile_and_run(&self) -> Result<Tensor> {
        let (mut inputs, mut tensors) = (Vec::new(), Vec::new());
        let graph = Graph::new(Vec::new(), vec![self.clone()])?.rewrite(|expr, _| {
            ensure!(
                !matches!(expr.op(), Op::Input),
                Argument,
                "an expression with inputs must be compiled, not evaluated"
            );
            let Op::Constant(constant) = expr.op() else { return Ok(None) };
            let tensor = constant.load()?;
            if tensor.len() == 1 && tensor.device().is_host() {
                return Ok(None);
            }
            inputs.push(Self::input(expr.tensor_type()?));
            tensors.push(tensor);
            Ok(inputs.last().cloned())
        })?;
        let plan = Compiler::new(dispatch::common_device(&tensors.iter().collect::<Vec<_>>())?)
            .compile(&Graph { inputs, ..graph })?;
        plan.run(tensors.into_iter().map(Value::from).collect())?.swap_remove(0).into_tensor()
    }
}
