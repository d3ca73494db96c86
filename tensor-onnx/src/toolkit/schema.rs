//! What the specification says of each operator version, read from the table that `cargo xtask schemas` generates.
//!
//! Each line of the table starts with its kind:
//!
//! - `domain NAME|LATEST_OPSET`
//! - `ir VERSION`: the first IR version to go with each opset of the default domain, in order.
//! - `set PATTERN=ELEMENT,.. ..`: types, such as `seq(tensor(_))=float,int64`. Sets are numbered from 0.
//! - `op DOMAIN|NAME|SINCE|MIN_INPUTS MIN_OUTPUTS|INPUTS|OUTPUTS|ATTRIBUTES|deprecated`. An input or output is
//!   `NAME:KIND:VARIABLE:SET`, of the kind `1`, `?` or `*`. An attribute is `NAME:TYPE:`, then `!` if it is required
//!   or `=DEFAULT`.

use std::collections::HashMap;
use std::sync::LazyLock;

use tensor_core::DType;

use crate::ValueType;
use crate::data::{dtype_named, name_of};
use crate::ir::canonical;
use crate::proto::attribute_proto::AttributeType;
use crate::proto::{AttributeProto, NodeProto};

#[derive(Default)]
struct Table {
    latest: HashMap<&'static str, i64>,
    ir_versions: Vec<i64>,
    /// Oldest first.
    schemas: HashMap<(&'static str, &'static str), Vec<Schema>>,
}

/// One version of an operator.
pub(super) struct Schema {
    pub since: i64,
    pub is_deprecated: bool,
    pub inputs: Parameters,
    pub outputs: Parameters,
    pub attributes: Vec<AttributeSchema>,
}

pub(super) struct Parameters {
    pub min: usize,
    list: Vec<Parameter>,
}

pub(super) struct Parameter {
    pub name: &'static str,
    kind: &'static str,
    /// Parameters with one variable have one type. It is empty for a parameter that stands alone.
    pub variable: &'static str,
    types: &'static str,
}

pub(super) struct AttributeSchema {
    pub name: &'static str,
    pub kind: AttributeType,
    default: &'static str,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| read(include_str!("schemas.txt")).expect("the table is generated"));

fn fields<const N: usize>(text: &str, separator: char) -> Option<[&str; N]> {
    text.split(separator).collect::<Vec<_>>().try_into().ok()
}

fn read(text: &'static str) -> Option<Table> {
    let (mut table, mut sets) = (Table::default(), Vec::new());
    for line in text.lines() {
        match line.split_once(' ')? {
            ("domain", rest) => {
                let [name, latest] = fields(rest, '|')?;
                table.latest.insert(name, latest.parse().ok()?);
            }
            ("ir", version) => table.ir_versions.push(version.parse().ok()?),
            ("set", types) => sets.push(types),
            ("op", rest) => {
                let [domain, name, since, least, inputs, outputs, attributes, flag] = fields(rest, '|')?;
                let parameter = |text| {
                    let [name, kind, variable, set] = fields(text, ':')?;
                    Some(Parameter { name, kind, variable, types: sets.get(set.parse::<usize>().ok()?)? })
                };
                let parameters = |min: &str, list: &'static str| {
                    let list = list.split_whitespace().map(parameter).collect::<Option<_>>()?;
                    Some(Parameters { min: min.parse().ok()?, list })
                };
                let attribute = |text| {
                    let [name, kind, default] = fields(text, ':')?;
                    Some(AttributeSchema { name, kind: kind.parse::<i32>().ok()?.try_into().ok()?, default })
                };
                let [min_inputs, min_outputs] = fields(least, ' ')?;
                table.schemas.entry((domain, name)).or_default().push(Schema {
                    since: since.parse().ok()?,
                    is_deprecated: !flag.is_empty(),
                    inputs: parameters(min_inputs, inputs)?,
                    outputs: parameters(min_outputs, outputs)?,
                    attributes: attributes.split_whitespace().map(attribute).collect::<Option<_>>()?,
                });
            }
            _ => {}
        }
    }
    Some(table)
}

/// Every version of a node's operator, oldest first.
pub(super) fn history(node: &NodeProto) -> &[Schema] {
    let schemas: &HashMap<(&str, &str), _> = &TABLE.schemas;
    schemas.get(&(canonical(node.domain()), node.op_type())).map_or(&[], Vec::as_slice)
}

/// The version of a node's operator that an opset has.
pub(super) fn find(node: &NodeProto, opset: i64) -> Option<&Schema> {
    history(node).iter().rfind(|schema| schema.since <= opset)
}

/// The newest opset of a domain that the specification defines.
pub(super) fn latest_opset(domain: &str) -> Option<i64> {
    TABLE.latest.get(canonical(domain)).copied()
}

/// The first IR version that was released with an opset of the default domain.
pub(super) fn ir_version_of_opset(opset: i64) -> i64 {
    TABLE.ir_versions[opset.clamp(1, TABLE.ir_versions.len() as i64) as usize - 1]
}

/// The IR version that added an element type.
pub(super) fn ir_version_of_type(dtype: DType) -> i64 {
    match dtype {
        DType::BF16 => 4,
        DType::F8E4M3FN | DType::F8E4M3FNUZ | DType::F8E5M2 | DType::F8E5M2FNUZ => 9,
        DType::U4 | DType::I4 => 10,
        DType::F4E2M1 => 11,
        DType::F8E8M0 => 12,
        DType::U2 | DType::I2 => 13,
        DType::F6E2M3 | DType::F6E3M2 => 14,
        _ => 1,
    }
}

/// The word for a type in the textual syntax and in errors, such as `sparse_tensor`.
pub(super) fn attribute_type_name(kind: AttributeType) -> String {
    kind.as_str_name().to_ascii_lowercase()
}

/// The type that has this word.
pub(super) fn attribute_type_named(word: &str) -> Option<AttributeType> {
    let kind = AttributeType::from_str_name(&word.to_ascii_uppercase())?;
    (kind != AttributeType::Undefined && attribute_type_name(kind) == word).then_some(kind)
}

/// The types of the fields that hold something.
pub(super) fn filled_fields(a: &AttributeProto) -> Vec<AttributeType> {
    let fields = [
        (AttributeType::Float, a.f.is_some()),
        (AttributeType::Int, a.i.is_some()),
        (AttributeType::String, a.s.is_some()),
        (AttributeType::Tensor, a.t.is_some()),
        (AttributeType::Graph, a.g.is_some()),
        (AttributeType::Floats, !a.floats.is_empty()),
        (AttributeType::Ints, !a.ints.is_empty()),
        (AttributeType::Strings, !a.strings.is_empty()),
        (AttributeType::Tensors, !a.tensors.is_empty()),
        (AttributeType::Graphs, !a.graphs.is_empty()),
        (AttributeType::SparseTensor, a.sparse_tensor.is_some()),
        (AttributeType::SparseTensors, !a.sparse_tensors.is_empty()),
        (AttributeType::TypeProto, a.tp.is_some()),
        (AttributeType::TypeProtos, !a.type_protos.is_empty()),
    ];
    fields.into_iter().filter_map(|(kind, is_filled)| is_filled.then_some(kind)).collect()
}

/// A type as a pattern and its innermost element, if all of that is known.
pub(super) fn spell(ty: &ValueType) -> Option<(String, DType)> {
    let around =
        |open: &str, inner: &ValueType| spell(inner).map(|(pattern, dtype)| (format!("{open}{pattern})"), dtype));
    match ty {
        ValueType::Tensor { dtype, .. } => Some(("tensor(_)".into(), (*dtype)?)),
        ValueType::Sequence(item) => around("seq(", item),
        ValueType::Optional(item) => around("optional(", item),
        ValueType::Map(key, item) => around(&format!("map({},", name_of((*key)?)), item),
        ValueType::Unknown => None,
    }
}

impl Schema {
    pub fn attribute(&self, name: &str) -> Option<&AttributeSchema> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }
}

impl Parameters {
    /// `None` if there is no limit.
    pub fn max(&self) -> Option<usize> {
        self.list.last().is_none_or(|last| last.kind != "*").then_some(self.list.len())
    }

    pub fn get(&self, index: usize) -> Option<&Parameter> {
        self.list.get(index).or(self.list.last().filter(|last| last.kind == "*"))
    }
}

impl Parameter {
    pub fn is_required(&self) -> bool {
        self.kind == "1"
    }

    /// False only if enough is known of the type to rule it out.
    pub fn admits(&self, ty: &ValueType) -> bool {
        let Some((pattern, dtype)) = spell(ty) else { return true };
        let (mut groups, name) = (self.types.split(' ').filter_map(|group| group.split_once('=')), name_of(dtype));
        groups.any(|(known, elements)| known == pattern && elements.split(',').any(|element| element == name))
    }

    /// The element type, if the parameter is a tensor that can have only one.
    pub fn only_dtype(&self) -> Option<DType> {
        dtype_named(self.types.strip_prefix("tensor(_)=")?).ok()
    }
}

impl AttributeSchema {
    pub fn is_required(&self) -> bool {
        self.default == "!"
    }

    /// What leaving the attribute out means, if that is a number or a string.
    pub fn default(&self) -> Option<AttributeProto> {
        let text = self.default.strip_prefix('=')?;
        Some(match self.kind {
            AttributeType::Int => AttributeProto::new(self.name, text.parse::<i64>().ok()?),
            AttributeType::Float => AttributeProto::new(self.name, text.parse::<f32>().ok()?),
            _ => AttributeProto::new(self.name, text),
        })
    }
}
