//! Checks a run's inputs against what the model declares, and works out which plan serves them.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};

use tensor_core::internal::DimExt;
use tensor_core::{DType, Dim, Expr, TensorType, Type, Value};

use crate::error::{bail, ensure};
use crate::ir::GraphDef;
use crate::{Result, Size, ValueInfo, ValueType};

/// A model's inputs: those without an initialiser, then those with one.
pub(super) struct Signature {
    inputs: Vec<ValueInfo>,
    required: usize,
    positions: HashMap<String, usize>,
    /// Pairs of `(input, axis)` whose sizes have the same declared name.
    namesakes: Vec<[(usize, usize); 2]>,
    /// For each input, the [`Form::Tensor`] bits of the axes that have ever been empty. They are never cleared, so
    /// a cache that starts empty keeps its plan as it grows.
    ever_empty: Vec<AtomicU64>,
}

/// All that a plan assumes of a run's inputs, beyond what the model declares.
#[derive(Clone, PartialEq)]
pub(super) struct Binding {
    forms: Vec<Form>,
    /// Whether axes with the same declared name have the same size.
    pub shares_names: bool,
}

#[derive(Clone, PartialEq)]
enum Form {
    Absent,
    /// The element type, the rank, and a [`bit`] for each axis that may be empty. A plan knows the others are not.
    Tensor(DType, usize, u64),
    Container(Type),
}

fn bit(axis: usize) -> u64 {
    1 << axis.min(63)
}

fn declared_shape(input: &ValueInfo) -> &[Size] {
    match &input.ty {
        ValueType::Tensor { shape: Some(shape), .. } => shape,
        _ => &[],
    }
}

fn declared_form(input: &ValueInfo, empty_axes: u64) -> Option<Form> {
    match &input.ty {
        ValueType::Tensor { dtype, shape } => Some(Form::Tensor((*dtype)?, shape.as_ref()?.len(), empty_axes)),
        ValueType::Sequence(_) => Some(Form::Container(Type::Sequence(Box::new(Type::Unknown)))),
        ValueType::Optional(_) => Some(Form::Container(Type::Optional(Box::new(Type::Unknown)))),
        ValueType::Map(..) => Some(Form::Container(Type::Map)),
        ValueType::Unknown => None,
    }
}

/// A value's type, with that of the first item for a container.
fn describe(value: &Value) -> String {
    match value {
        Value::Sequence(items) if !items.is_empty() => format!("sequence<{}>", describe(&items[0])),
        Value::Optional(Some(inner)) => format!("optional<{}>", describe(inner)),
        other => other.ty().to_string(),
    }
}

impl Signature {
    pub fn of(graph: &GraphDef) -> Result<Self> {
        let defaults: HashSet<&String> = graph.initializers.iter().map(|(name, _)| name).collect();
        let mut inputs = graph.inputs.clone();
        inputs.sort_by_key(|input| defaults.contains(&input.name));
        let (mut positions, mut first_uses, mut namesakes) = (HashMap::new(), HashMap::new(), Vec::new());
        for (position, input) in inputs.iter().enumerate() {
            let is_new = positions.insert(input.name.clone(), position).is_none();
            ensure!(is_new, Format, "the model has two inputs named {:?}", input.name);
            for (axis, size) in declared_shape(input).iter().enumerate() {
                if let Size::Named(name) = size {
                    namesakes.extend(first_uses.insert(name, (position, axis)).map(|last| [last, (position, axis)]));
                }
            }
        }
        let required = inputs.partition_point(|input| !defaults.contains(&input.name));
        let ever_empty = inputs.iter().map(|_| AtomicU64::new(0)).collect();
        Ok(Self { inputs, required, positions, namesakes, ever_empty })
    }

    pub fn required(&self) -> &[ValueInfo] {
        &self.inputs[..self.required]
    }

    pub fn overridable(&self) -> &[ValueInfo] {
        &self.inputs[self.required..]
    }

    /// An empty place for each input.
    pub fn slots(&self) -> Vec<Option<Value>> {
        self.inputs.iter().map(|_| None).collect()
    }

    pub fn place(&self, slots: &mut [Option<Value>], name: &str, value: Value) -> Result<()> {
        let Some(&position) = self.positions.get(name) else {
            let expected: Vec<String> = self.required().iter().map(ValueInfo::to_string).collect();
            bail!(Argument, "the model has no input named {name:?}; it takes {}", expected.join("; "));
        };
        let ty = &self.inputs[position].ty;
        let value = ty.wrap(value);
        if !ty.admits(&value) {
            let text = format!("input {name:?} must be {ty}, but is {}", describe(&value));
            match (ty, &value) {
                (ValueType::Tensor { dtype, .. }, Value::Tensor(got)) if *dtype == Some(got.dtype()) => {
                    bail!(Shape, "{text}")
                }
                (ValueType::Tensor { dtype: Some(dtype), .. }, Value::Tensor(_)) => {
                    bail!(DType, "{text}: cast it to {dtype}")
                }
                _ => bail!(DType, "{text}"),
            }
        }
        ensure!(slots[position].replace(value).is_none(), Argument, "input {name:?} is given twice");
        Ok(())
    }

    /// The binding for a run, and its plan's inputs. An optional input that is left out is empty.
    pub fn bind(&self, mut slots: Vec<Option<Value>>) -> (Binding, Vec<Value>) {
        for (slot, input) in slots.iter_mut().zip(self.required()) {
            if matches!(input.ty, ValueType::Optional(_)) {
                slot.get_or_insert(Value::Optional(None));
            }
        }
        let size = |(input, axis): (usize, usize)| Some(slots[input].as_ref()?.as_tensor().ok()?.shape()[axis]);
        let agree = |&[a, b]: &[(usize, usize); 2]| size(a) == size(b);
        let form = |(slot, ever_empty): (&Option<Value>, &AtomicU64)| match slot {
            None => Form::Absent,
            Some(Value::Tensor(tensor)) => {
                let empty =
                    (0..tensor.rank()).filter(|&axis| tensor.shape()[axis] == 0).fold(0, |bits, axis| bits | bit(axis));
                Form::Tensor(tensor.dtype(), tensor.rank(), ever_empty.fetch_or(empty, Ordering::Relaxed) | empty)
            }
            Some(container) => Form::Container(container.ty()),
        };
        let binding = Binding {
            forms: slots.iter().zip(&self.ever_empty).map(form).collect(),
            shares_names: self.namesakes.iter().all(agree),
        };
        // Unlike `flatten`, this reuses the list's memory.
        #[expect(clippy::filter_map_identity)]
        (binding, slots.into_iter().filter_map(|slot| slot).collect())
    }

    /// The binding of an ordinary run, if the declarations are enough to tell it.
    pub fn as_declared(&self, may_be_empty: bool) -> Option<Binding> {
        let mut forms: Vec<Form> = self
            .required()
            .iter()
            .map(|input| declared_form(input, if may_be_empty { u64::MAX } else { 0 }))
            .collect::<Option<_>>()?;
        forms.resize(self.inputs.len(), Form::Absent);
        Some(Binding { forms, shares_names: true })
    }

    /// An expression for each required input, of whatever type is declared.
    pub fn declared_inputs(&self) -> Vec<(&str, Expr)> {
        let forms = self
            .required()
            .iter()
            .map(|input| declared_form(input, u64::MAX).unwrap_or(Form::Container(Type::Unknown)));
        self.inputs(&Binding { forms: forms.collect(), shares_names: true }, true)
    }

    /// An expression for each input that is present.
    pub fn inputs(&self, binding: &Binding, shares_names: bool) -> Vec<(&str, Expr)> {
        let mut symbols: HashMap<&str, Dim> = HashMap::new();
        let mut inputs = Vec::new();
        for (input, form) in self.inputs.iter().zip(&binding.forms) {
            let mut size = |axis: usize, empty_axes: u64| {
                let symbol = if empty_axes & bit(axis) == 0 { Dim::positive_symbol } else { Dim::symbol };
                match declared_shape(input).get(axis) {
                    Some(Size::Fixed(size)) => size.into(),
                    Some(Size::Named(name)) if shares_names => {
                        symbols.entry(name).or_insert_with(|| symbol(name)).clone()
                    }
                    Some(Size::Named(name)) => symbol(name),
                    _ => symbol("?"),
                }
            };
            let ty = match form {
                Form::Absent => continue,
                &Form::Tensor(dtype, rank, empty) => {
                    TensorType::new(dtype, (0..rank).map(|axis| size(axis, empty))).into()
                }
                Form::Container(ty) => ty.clone(),
            };
            inputs.push((input.name.as_str(), Expr::input(ty)));
        }
        inputs
    }
}
