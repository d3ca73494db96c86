//! The lazy tensor: one output of a node in a graph.

use std::sync::Arc;

use smallvec::smallvec;

use super::node::{self, Node};
use super::symbolic;
use crate::dim::Probe;
use crate::error::ensure;
use crate::key::Key;
use crate::op::infer::infer;
use crate::op::{Op, Shared};
use crate::ops::{Ops, Outputs};
use crate::{Constant, DType, Dim, Dims, Error, Result, Tensor, TensorType, Type};

/// A value that is described but not yet computed. It has the same methods as a [`Tensor`], and its sizes may be
/// symbolic.
///
/// Start from [`Tensor::lazy`] and finish with [`Expr::eval`], or start from [`Expr::input`] and compile a
/// [`Graph`](crate::Graph). Arithmetic on small integer tensors is done while building, on [`Dim`]s, so shape
/// computations leave no work for a device.
#[derive(Clone)]
pub struct Expr {
    pub(crate) node: Arc<Node>,
    pub(crate) index: usize,
}

/// What tells one computation from another; see [`Expr::id`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExprId(Key);

impl Expr {
    /// An input of a graph. A size that is a bare [`Dim::symbol`] takes its value from the tensor given.
    pub fn input(ty: impl Into<Type>) -> Self {
        Self::leaf(Op::Input, ty.into())
    }

    pub(crate) fn leaf(op: Op, ty: Type) -> Self {
        Self { node: Node::new(op, smallvec![], smallvec![ty]), index: 0 }
    }

    /// Names the nodes that `build` makes on this thread, for profiles and for errors at run time.
    pub fn labelled<R>(label: impl Into<Arc<str>>, build: impl FnOnce() -> R) -> R {
        node::labelled(Some(label.into()), build)
    }

    /// What is known of the value.
    pub fn ty(&self) -> &Type {
        &self.node.types[self.index]
    }

    /// The op that computes it.
    pub fn op(&self) -> &Op {
        &self.node.op
    }

    /// The inputs of that op.
    pub fn inputs(&self) -> &[Self] {
        &self.node.inputs
    }

    /// The name given by [`Expr::labelled`].
    pub fn label(&self) -> Option<&str> {
        self.node.label.as_deref()
    }

    /// Whether it has the same value on every run, so that [`Expr::value`] can give it.
    pub fn is_constant(&self) -> bool {
        self.node.is_constant
    }

    /// Whether the two are the same computation.
    pub fn is(&self, other: &Self) -> bool {
        self.node.key == other.node.key && self.index == other.index
    }

    /// A hashable value that is equal exactly when [`Expr::is`] holds.
    pub fn id(&self) -> ExprId {
        ExprId(self.key())
    }

    /// The expression, or the error that an arithmetic operator met while building it.
    pub fn checked(&self) -> Result<&Self> {
        match self.op() {
            Op::Invalid(error) => Err(Error::clone(error)),
            _ => Ok(self),
        }
    }

    /// The elements of an integer or bool tensor of known shape, in row-major order, to use as sizes or offsets.
    /// Those that depend on data are read back to the host when the graph runs.
    pub fn to_dims(&self) -> Result<Dims> {
        let ty = self.tensor_type()?;
        ensure!(ty.dtype.is_integer() || ty.dtype == DType::Bool, DType, "expected integers, but got {ty}");
        if let Op::Values { values, .. } = self.op() {
            return Ok(values.clone());
        }
        let count = Dim::product(&ty.shape).size()?;
        if self.is_constant() {
            ensure!(count <= symbolic::MAX_MEASURED, Shape, "{count} elements are too many to be sizes");
            return self.value()?.to_dims();
        }
        ensure!(count <= symbolic::MAX_MEASURED, Unresolved, "each of {count} elements");
        Ok((0..count).map(|position| Dim::measured(self, Probe::Element(position))).collect())
    }

    /// The shape as an `i64` vector.
    pub(crate) fn shape_tensor(&self) -> Result<Self> {
        Self::from_dims(self.dims()?.iter().map(|size| size.max(0)))
    }

    pub(crate) fn key(&self) -> Key {
        self.node.key.output(self.index)
    }

    /// Applies an op whose output types are not inferred. The sizes in them that are not known are measured on
    /// each run.
    pub(crate) fn opaque(op: Op, inputs: &[Self], types: impl IntoIterator<Item = Type>) -> Result<Vec<Self>> {
        let inputs = inputs.iter().map(|input| input.checked().cloned()).collect::<Result<_>>()?;
        let outputs = Node::new(op, inputs, types.into_iter().collect()).outputs();
        let is_new =
            |size: &Dim| size.as_symbol().is_some_and(|symbol| symbol.name.is_none() && symbol.source.is_none());
        Ok(outputs.into_iter().map(|output| output.measuring(is_new)).collect())
    }

    /// The same value, with the sizes that `is_wanted` picks replaced by symbols read from its shape.
    fn measuring(self, is_wanted: impl Fn(&Dim) -> bool) -> Self {
        let Type::Tensor(ty) = self.ty() else { return self };
        if !ty.shape.iter().any(&is_wanted) {
            return self;
        }
        let size = |(axis, size): (usize, &Dim)| match is_wanted(size) {
            true => Dim::measured(&self, Probe::Size(axis)),
            false => size.clone(),
        };
        let ty = TensorType::new(ty.dtype, ty.shape.iter().enumerate().map(size));
        Self { node: Node::new(Op::Identity, smallvec![self], smallvec![ty.into()]), index: 0 }
    }
}

impl Ops for Expr {
    fn apply_many(op: Op, inputs: &[&Self]) -> Result<Outputs<Self>> {
        if let Op::Constant(constant) = op {
            return Ok(smallvec![constant.into()]);
        }
        crate::limits::check()?;
        let types = inputs.iter().map(|input| input.tensor_type()).collect::<Result<Vec<_>>>()?;
        if let Op::Custom(custom) = &op
            && let Some(function) = custom.as_function()
        {
            let types = function.infer(&types)?.into_iter().map(Type::from).collect();
            let inputs = Vec::from_iter(inputs.iter().copied().cloned());
            return Self::custom_shared(custom.clone(), &inputs, types).map(Outputs::from_vec);
        }
        let types = infer(&op, &types)?;
        if let [only] = types.as_slice()
            && let Some(folded) = symbolic::fold(&op, inputs, only)
        {
            return Ok(smallvec![folded]);
        }
        let node =
            Node::new(op, inputs.iter().copied().cloned().collect(), types.into_iter().map(Type::from).collect());
        Ok(node
            .outputs()
            .into_iter()
            .map(|output| output.measuring(|size| size.depth() > symbolic::MAX_DEPTH))
            .collect())
    }

    fn apply_loop(repeated: crate::op::Loop, inputs: &[&Self]) -> Result<Vec<Self>> {
        Self::repeat_with_constants(repeated, inputs)
    }

    fn lift(tensor: Tensor) -> Self {
        tensor.into()
    }

    fn to_dims(&self) -> Result<Dims> {
        self.to_dims()
    }

    fn tensor_type(&self) -> Result<TensorType> {
        self.checked()?.ty().as_tensor().cloned()
    }

    fn element_type(&self) -> Result<DType> {
        Ok(self.checked()?.ty().as_tensor()?.dtype)
    }

    fn ndim(&self) -> Result<usize> {
        Ok(self.checked()?.ty().as_tensor()?.shape.len())
    }
}

impl From<Constant> for Expr {
    fn from(constant: Constant) -> Self {
        let ty = constant.ty().clone().into();
        symbolic::small_constant(&constant).unwrap_or_else(|| Self::leaf(Op::Constant(constant), ty))
    }
}

impl From<Tensor> for Expr {
    fn from(tensor: Tensor) -> Self {
        Constant::from(tensor).into()
    }
}

/// Keeps an error in the expression, to surface when it is used.
impl From<Result<Self>> for Expr {
    fn from(result: Result<Self>) -> Self {
        result.unwrap_or_else(|error| Self::leaf(Op::Invalid(Shared::new(Arc::new(error))), Type::Unknown))
    }
}

impl std::fmt::Debug for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Expr({}: {})", self.op().name(), self.ty())
    }
}
