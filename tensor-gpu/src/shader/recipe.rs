//! All that decides a shader's source, and writing that source.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;
use tensor_core::DType;
use tensor_core::op::Binary;

use super::bundle::Copies;
use super::expression::{binary, from_slot, register};
use super::formula::Steps;
use super::operand::{Address, Operand};
use super::template::{Template, expand, reachable};
use crate::runtime::Signature;

/// The entry point, and the functions that any shader may call.
pub(crate) const LIBRARY: [&str; 7] = [
    include_str!("library/entry.wgsl"),
    include_str!("library/team.wgsl"),
    include_str!("library/parts.wgsl"),
    include_str!("library/float.wgsl"),
    include_str!("library/functions.wgsl"),
    include_str!("library/integer.wgsl"),
    include_str!("library/double.wgsl"),
];

/// The place of a word among the parameters. A shader reads it as `p.w3`, unless it has a name.
pub(super) type Slot = u16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Item {
    Define(&'static str, usize),
    Alias(&'static str, DType),
    Parameter(&'static str, Slot),
    Space(&'static str, Slot),
    Constant(&'static str, DType, Slot),
    Triple(&'static str, Slot),
    Function(&'static str, Binary, DType),
    Operand(Operand),
    /// Coordinates, each with the slot of its limit.
    Guards(Vec<(Address, Slot)>),
    Formula(Steps),
    /// One of the context's own buffers, as atomics.
    Table(&'static str),
    Copies(Copies),
}

#[derive(Clone)]
pub(crate) struct Recipe {
    pub template: &'static Template,
    pub(super) items: Vec<Item>,
    pub(super) words: usize,
}

impl PartialEq for Recipe {
    fn eq(&self, other: &Self) -> bool {
        (self.template.name, &self.items) == (other.template.name, &other.items)
    }
}

impl Eq for Recipe {}

impl Hash for Recipe {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.template.name, &self.items).hash(state);
    }
}

impl Recipe {
    pub fn signature(&self) -> Signature {
        let mut signature = Signature::new();
        for item in &self.items {
            match item {
                Item::Operand(operand) => signature.extend(std::iter::repeat_n(operand.is_written, operand.pages())),
                Item::Table(_) => signature.push(true),
                Item::Copies(copies) => signature.extend_from_slice(&copies.are_written),
                _ => {}
            }
        }
        signature
    }

    pub fn source(&self) -> String {
        let defined = |wanted: &str| {
            self.items.iter().find_map(|item| match item {
                Item::Define(name, value) if *name == wanted => Some(*value),
                _ => None,
            })
        };
        let mut text = expand(&[self.template.files, &LIBRARY].concat().concat(), &|name| defined(name).unwrap_or(0));
        let mut fields: Vec<String> = (0..self.words).map(|slot| format!("w{slot}")).collect();
        let (mut spaces, mut binding) = (SmallVec::<[&str; 8]>::new(), 1);
        for item in &self.items {
            text += &match item {
                Item::Define(name, value) => format!("const {name} = {value}u;\n"),
                Item::Alias(name, dtype) => format!("alias {name} = {};\n", register(*dtype)),
                Item::Parameter(name, slot) => {
                    fields[usize::from(*slot)] = (*name).into();
                    continue;
                }
                Item::Space(name, slot) => {
                    fields[usize::from(*slot)] = format!("{name}_len");
                    spaces.push(name);
                    continue;
                }
                Item::Constant(name, dtype, slot) => {
                    format!("fn {name}() -> {} {{ return {}; }}\n", register(*dtype), from_slot(*dtype, *slot))
                }
                Item::Triple(name, at) => {
                    format!("fn {name}() -> vec3u {{ return vec3u(p.w{at}, p.w{}, p.w{}); }}\n", at + 1, at + 2)
                }
                Item::Function(name, op, dtype) => {
                    let (ty, value) = (register(*dtype), binary(*op, *dtype, "a", "b"));
                    let result = if op.is_comparison() { "bool" } else { ty };
                    format!("fn {name}(a: {ty}, b: {ty}) -> {result} {{ return {value}; }}\n")
                }
                Item::Operand(operand) => {
                    binding += operand.pages();
                    operand.source(&spaces, binding - operand.pages())
                }
                Item::Guards(guards) => guards_source(guards, &spaces),
                Item::Formula(steps) => steps.source(),
                Item::Table(name) => {
                    binding += 1;
                    format!(
                        "@group(0) @binding({}) var<storage, read_write> {name}: array<atomic<u32>>;\n",
                        binding - 1
                    )
                }
                // They come last.
                Item::Copies(copies) => copies.source(binding),
            };
        }
        reachable(&format!("{text}struct Parameters {{ {}: u32 }}\n", fields.join(": u32, ")))
    }
}

fn guards_source(guards: &[(Address, Slot)], spaces: &[&str]) -> String {
    let vector = |absent: &str, part: &dyn Fn(&(Address, Slot)) -> String| {
        let parts = [0, 1, 2].map(|axis| guards.get(axis).map_or(absent.into(), part));
        format!("vec3u({})", parts.join(", "))
    };
    let start = vector("0u", &|(address, _)| format!("p.w{}", address.start));
    let limits = vector("1u", &|(_, limit)| format!("p.w{limit}"));
    let mut text = format!(
        "fn place_start() -> vec3u {{ return {start}; }}\n\
         fn is_inside(place: vec3u) -> bool {{ return all(place < {limits}); }}\n"
    );
    for (space, name) in spaces.iter().enumerate() {
        let offsets = vector("0u", &|(address, _)| address.offset(space));
        text += &format!("fn place_{name}(i: u32) -> vec3u {{ return {offsets}; }}\n");
    }
    text
}
