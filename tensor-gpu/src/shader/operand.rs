//! The functions through which a shader reads and writes one tensor.
//!
//! For an operand `x` over the spaces `row` and `col`, they are:
//!
//! - `x_row(i)` and `x_col(i)`, the offset of an index, and `x_start(row)`, where a run along the last space begins;
//! - `x_load(start, col)` and `x_store(start, col, value)`, of one element or four;
//! - `x_get(at)`, `x_put(at, value)` and `x_swap(at, old, new)` by position, or `x_get4(at)` for [`Access::Vector`].
//!
//! Positions are `u32` and wrap, so a negative stride needs no care.

use smallvec::SmallVec;
use tensor_core::DType;

use super::expression::{decode, encode, from_slot, quad, register};
use super::recipe::Slot;

/// A name, and a number if it is one of several.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Name(pub &'static str, pub Option<u8>);

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)?;
        self.1.map_or(Ok(()), |number| write!(f, "{number}"))
    }
}

/// A part of an offset: an index of a space, divided by one parameter and multiplied by another. `None` stands for 1.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Term {
    pub space: u8,
    pub divisor: Option<Slot>,
    pub factor: Option<Slot>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub start: Slot,
    pub terms: SmallVec<[Term; 4]>,
}

impl Address {
    /// The offset of the index `i` of a space.
    pub fn offset(&self, space: usize) -> String {
        let by = |sign: &str, slot: Option<Slot>| slot.map_or(String::new(), |slot| format!(" {sign} p.w{slot}"));
        let terms = self.terms.iter().filter(|term| usize::from(term.space) == space);
        let terms: Vec<String> =
            terms.map(|term| format!("i{}{}", by("/", term.divisor), by("*", term.factor))).collect();
        if terms.is_empty() { "0u".into() } else { terms.join(" + ") }
    }
}

/// How a load or a store meets memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    /// One element.
    Single,
    /// Four that lie together, aligned.
    Vector,
    /// Four that are the same one.
    Splat,
    /// Four that lie anywhere. Past the end of the space, a load repeats the last and a store does nothing.
    Apart,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Memory {
    /// Bindings that follow each other in one buffer, and the bytes of each.
    Pages(usize, u64),
    /// One element, among the parameters.
    Inline(Slot),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Operand {
    pub name: Name,
    pub dtype: DType,
    pub access: Access,
    pub memory: Memory,
    pub is_written: bool,
    pub is_atomic: bool,
    pub spaces: SmallVec<[u8; 8]>,
    pub address: Address,
}

impl Operand {
    pub fn pages(&self) -> usize {
        if let Memory::Pages(count, _) = self.memory { count } else { 0 }
    }

    pub fn source(&self, spaces: &[&str], binding: usize) -> String {
        let memory = match self.memory {
            Memory::Pages(..) => self.bindings(binding) + &self.by_position(),
            Memory::Inline(slot) => {
                let (name, ty, value) = (self.name, register(self.dtype), from_slot(self.dtype, slot));
                format!("fn {name}_get(at: u32) -> {ty} {{ return {value}; }}\n")
            }
        };
        memory + &self.by_index(spaces)
    }

    /// The bytes and the type of what the buffer is an array of.
    fn cell(&self) -> (u64, &'static str) {
        match self.dtype.size() * if self.access == Access::Vector { 4 } else { 1 } {
            16 => (16, "vec4u"),
            8 => (8, "vec2u"),
            _ => (4, "u32"),
        }
    }

    fn bindings(&self, first: usize) -> String {
        let (name, mode) = (self.name, if self.is_written { "read_write" } else { "read" });
        let cell = if self.is_atomic { "atomic<u32>" } else { self.cell().1 };
        let declare =
            |page| format!("@group(0) @binding({}) var<storage, {mode}> {name}_{page}: array<{cell}>;\n", first + page);
        (0..self.pages()).map(declare).collect()
    }

    /// `statement`, in which `@` stands for the cell at `i`, on whichever page that lies.
    fn on_cell(&self, statement: &str) -> String {
        let Memory::Pages(count @ 2.., bytes) = self.memory else {
            return statement.replace('@', &format!("{}_0[i]", self.name));
        };
        let cells = bytes / self.cell().0;
        let case = |page| {
            let label = if page == 0 { "default".into() } else { format!("case {page}u") };
            format!("{label} {{ {} }} ", statement.replace('@', &format!("{}_{page}[i % {cells}u]", self.name)))
        };
        format!("switch i / {cells}u {{ {}}}", (0..count).map(case).collect::<String>())
    }

    fn by_position(&self) -> String {
        let (name, dtype, cell) = (self.name, self.dtype, self.cell().1);
        let (ty, bits) = (register(dtype), 8 * dtype.size());
        let fetch = self.on_cell(if self.is_atomic { "return atomicLoad(&@);" } else { "return @;" });
        let text = format!("fn {name}_cell(i: u32) -> {cell} {{ {fetch} }}\n");
        if self.access == Access::Vector {
            let parts = match bits {
                32 => ["c.x", "c.y", "c.z", "c.w"],
                16 => ["c.x", "(c.x >> 16u)", "c.y", "(c.y >> 16u)"],
                _ => ["c", "(c >> 8u)", "(c >> 16u)", "(c >> 24u)"],
            };
            let (quad, values) = (quad(dtype), parts.map(|part| decode(dtype, part)).join(", "));
            let [x, y, z, w] = ["v.x", "v.y", "v.z", "v.w"].map(|value| encode(dtype, value));
            let store = self.on_cell(&match bits {
                32 => format!("@ = vec4u({x}, {y}, {z}, {w});"),
                16 => format!("@ = vec2u({x} | ({y} << 16u), {z} | ({w} << 16u));"),
                _ => format!("@ = {x} | ({y} << 8u) | ({z} << 16u) | ({w} << 24u);"),
            });
            return format!(
                "{text}fn {name}_get4(at: u32) -> {quad} {{ let c = {name}_cell(at / 4u); return {quad}({values}); }}\n\
                 fn {name}_put4(at: u32, v: {quad}) {{ let i = at / 4u; {store} }}\n"
            );
        }
        let new = encode(dtype, "v");
        let (place, shifted, store) = if bits < 32 {
            // Other threads write the rest of the word.
            let store = format!("atomicAnd(&@, ~({}u << shift)); atomicOr(&@, {new} << shift);", (1 << bits) - 1);
            (format!("let i = at / {0}u; let shift = at % {0}u * {bits}u;", 32 / bits), " >> shift", store)
        } else {
            (
                "let i = at;".into(),
                "",
                if self.is_atomic { format!("atomicStore(&@, {new});") } else { format!("@ = {new};") },
            )
        };
        let swap = format!("return atomicCompareExchangeWeak(&@, {}, {new}).exchanged;", encode(dtype, "old"));
        let (value, store, swap) = (decode(dtype, "c"), self.on_cell(&store), self.on_cell(&swap));
        format!(
            "{text}fn {name}_get(at: u32) -> {ty} {{ {place} let c = {name}_cell(i){shifted}; return {value}; }}\n\
             fn {name}_put(at: u32, v: {ty}) {{ {place} {store} }}\n\
             fn {name}_swap(i: u32, old: {ty}, v: {ty}) -> bool {{ {swap} }}\n"
        )
    }

    fn by_index(&self, spaces: &[&str]) -> String {
        let (name, mut text) = (self.name, String::new());
        let own: Vec<&str> = self.spaces.iter().map(|&space| spaces[usize::from(space)]).collect();
        for (&space, label) in self.spaces.iter().zip(&own) {
            text += &format!("fn {name}_{label}(i: u32) -> u32 {{ return {}; }}\n", self.address.offset(space.into()));
        }
        let outer = own.iter().take(own.len().saturating_sub(1)).enumerate();
        let (arguments, offsets): (String, String) =
            outer.map(|(at, label)| (format!("i{at}: u32, "), format!(" + {name}_{label}(i{at})"))).unzip();
        text += &format!("fn {name}_start({arguments}) -> u32 {{ return p.w{}{offsets}; }}\n", self.address.start);

        let Some(last) = own.last() else { return text };
        let (at, quad) = (|index: &str| format!("start + {name}_{last}({index})"), quad(self.dtype));
        let (ty, first) = (if self.access == Access::Single { register(self.dtype) } else { &quad }, at("i"));
        let (load, store) = match self.access {
            Access::Single => (format!("return {name}_get({first});"), format!("{name}_put({first}, v);")),
            Access::Vector => (format!("return {name}_get4({first});"), format!("{name}_put4({first}, v);")),
            Access::Splat => (format!("let v = {name}_get({first}); return {quad}(v, v, v, v);"), String::new()),
            Access::Apart => {
                let get = |lane| format!("{name}_get({})", at(&format!("min(i + {lane}u, p.{last}_len - 1u)")));
                let put = |lane| {
                    format!(
                        "if i + {lane}u < p.{last}_len {{ {name}_put({}, v[{lane}]); }} ",
                        at(&format!("i + {lane}u"))
                    )
                };
                (format!("return {quad}({});", [0, 1, 2, 3].map(get).join(", ")), [0, 1, 2, 3].map(put).concat())
            }
        };
        format!(
            "{text}fn {name}_load(start: u32, i: u32) -> {ty} {{ {load} }}\n\
             fn {name}_store(start: u32, i: u32, v: {ty}) {{ {store} }}\n"
        )
    }
}
