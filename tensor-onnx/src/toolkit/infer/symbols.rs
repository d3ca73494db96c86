//! Translation between a model's named sizes and core's symbolic ones.

use std::collections::{HashMap, HashSet};

use tensor_core::{Dim, Expr, TensorType, Type};

use super::Fact;
use super::types::{ANONYMOUS, map_shape, merge};
use crate::{Size, ValueType};

/// A longer formula says less to a reader than an arbitrary name does.
const MAX_FORMULA: usize = 80;

/// One name for each symbolic size.
#[derive(Default)]
pub(super) struct Symbols {
    /// With the order in which each was first seen.
    dims: HashMap<String, (Dim, usize)>,
    names: HashMap<Dim, String>,
    /// The names that the model declares anywhere.
    pub reserved: HashSet<String>,
    anonymous: usize,
}

impl Symbols {
    fn register(&mut self, name: &str, dim: &Dim) {
        self.dims.insert(name.into(), (dim.clone(), self.dims.len()));
        self.names.insert(dim.clone(), name.into());
    }

    fn dim(&mut self, size: &Size) -> Dim {
        match size {
            Size::Fixed(size) => size.into(),
            Size::Named(name) => self.dims.get(name).map(|(dim, _)| dim.clone()).unwrap_or_else(|| {
                let dim = Dim::symbol(if name.starts_with(ANONYMOUS) { "?" } else { name });
                self.register(name, &dim);
                dim
            }),
            Size::Unknown => Dim::symbol("?"),
        }
    }

    pub fn size(&mut self, dim: &Dim) -> Size {
        if let Some(known) = dim.known() {
            return usize::try_from(known).map_or(Size::Unknown, Size::Fixed);
        }
        if let Some(name) = self.names.get(dim) {
            return Size::Named(name.clone());
        }
        let mut name = dim.to_string();
        let is_clash = |name: &String| name.starts_with(ANONYMOUS) && self.reserved.contains(name);
        while name.contains('?') || name.len() > MAX_FORMULA || self.dims.contains_key(&name) || is_clash(&name) {
            name = format!("{ANONYMOUS}{}", self.anonymous);
            self.anonymous += 1;
        }
        self.register(&name, dim);
        Size::Named(name)
    }

    /// A moment to pass to [`Symbols::forget_since`].
    pub fn mark(&self) -> usize {
        self.dims.len()
    }

    /// The type without the names that are newer than `mark`, which may stand for another size on each iteration.
    pub fn forget_since(&self, mark: usize, ty: &ValueType) -> ValueType {
        let size = |size: &Size| match size {
            Size::Named(name) if self.dims.get(name).is_none_or(|(_, order)| *order >= mark) => Size::Unknown,
            _ => size.clone(),
        };
        map_shape(ty, &mut |shape| Some(shape.iter().map(size).collect()))
    }

    fn core_type(&mut self, ty: &ValueType) -> Type {
        match ty {
            ValueType::Tensor { dtype: Some(dtype), shape: Some(shape) } => {
                TensorType::new(*dtype, shape.iter().map(|size| self.dim(size))).into()
            }
            ValueType::Sequence(item) => Type::Sequence(self.core_type(item).into()),
            ValueType::Optional(item) => Type::Optional(self.core_type(item).into()),
            ValueType::Map(..) => Type::Map,
            _ => Type::Unknown,
        }
    }

    /// The fact of a value that lowering has described.
    pub fn computed(&mut self, expr: Expr) -> Fact {
        let ty = match expr.ty() {
            Type::Tensor(ty) => ValueType::tensor(ty.dtype, ty.shape.iter().map(|dim| self.size(dim))),
            other => contained(other),
        };
        Fact { ty, expr }
    }

    /// The fact of a value of which only the type is known.
    pub fn typed(&mut self, ty: &ValueType) -> Fact {
        let expr = Expr::input(self.core_type(ty));
        match expr.ty() {
            Type::Tensor(_) => self.computed(expr),
            _ => Fact { ty: ty.clone(), expr },
        }
    }

    /// The fact with whatever `more` adds to it, or `None` if they conflict.
    pub fn refined(&mut self, fact: &Fact, more: &ValueType) -> Option<Fact> {
        let ty = merge(&fact.ty, more)?;
        Some(if ty == fact.ty { fact.clone() } else { self.typed(&ty) })
    }
}

/// The sizes in a container get no names, since they may differ from item to item.
fn contained(ty: &Type) -> ValueType {
    match ty {
        Type::Tensor(ty) => {
            ValueType::tensor(ty.dtype, ty.shape.iter().map(|dim| dim.size().map_or(Size::Unknown, Size::Fixed)))
        }
        Type::Sequence(item) => ValueType::Sequence(contained(item).into()),
        Type::Optional(item) => ValueType::Optional(contained(item).into()),
        Type::Map => ValueType::Map(None, ValueType::Unknown.into()),
        _ => ValueType::Unknown,
    }
}
