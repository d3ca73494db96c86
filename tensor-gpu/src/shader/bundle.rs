//! Small copies that follow each other, and the map before them, as one dispatch.
//!
//! A concatenation is a copy for each part, and each decoder layer rotates its keys and appends them and its values to
//! two caches. Such steps cost less than their launches do. A copy joins the steps before it if it touches nothing that
//! they do. It may also read the map's result, which it then computes for itself.

use std::ops::Range;

use smallvec::SmallVec;
use tensor_core::Result;

use super::draft::{Draft, most_groups, work};
use super::launch::whole_binding;
use super::recipe::{Item, Slot};
use crate::adapter::Abilities;
use crate::kernels::map::{TEMPLATE, THREADS};
use crate::runtime::{Binding, Block, Context, Dispatch, Shape, View};

/// A large GPU copies this many words in about the time of a launch. A larger copy is worth a shader of its own.
const SMALL: usize = 1 << 20;

/// The most copies in a bundle. Each number of them is another shader.
const MAX_COPIES: usize = 8;

/// The axes that the shader walks.
const AXES: usize = 4;

/// A copy's parameters: its length and the sizes of its inner axes, then the offset and the strides of each side.
const WORDS: usize = AXES + 2 * (1 + AXES);

/// The elements of a buffer that a copy reads or writes.
#[derive(Clone)]
struct Region {
    block: Block,
    offset: usize,
    shape: Shape,
    strides: SmallVec<[isize; 6]>,
}

impl Region {
    fn of(context: &Context, view: &View) -> Result<Option<Self>> {
        let (block, View { shape, strides, offset, .. }) = (context.resident(&view.slab)?, view.clone());
        // Only an id tells one buffer from another.
        let is_usable = block.id.is_some() && block.size <= whole_binding(context);
        Ok(is_usable.then_some(Self { block, offset, shape, strides }))
    }

    /// This region and `next` as one, if `next` carries on from it along an axis, and no two of their elements meet.
    fn followed_by(&self, next: &Self) -> Option<Self> {
        let carries_on = |&axis: &usize| {
            let end = self.offset.wrapping_add_signed(self.shape[axis] as isize * self.strides[axis]);
            end == next.offset
                && (0..self.shape.len()).all(|other| other == axis || self.shape[other] == next.shape[other])
        };
        let axis = (0..self.shape.len()).filter(|_| self.strides == next.strides).find(carries_on)?;
        let mut both = self.clone();
        both.shape[axis] += next.shape[axis];
        // No two elements meet if each axis steps over all that the axes with smaller steps span.
        let moving = || (0..both.shape.len()).filter(|&axis| both.shape[axis] > 1);
        let step = |axis: usize| both.strides[axis].unsigned_abs();
        let span_within = |axis: usize| {
            let inner = moving().filter(|&other| other != axis && step(other) <= step(axis));
            inner.map(|other| step(other) * (both.shape[other] - 1)).sum::<usize>()
        };
        moving().all(|axis| step(axis) > span_within(axis)).then(|| both.clone())
    }
}

/// A copy of 32-bit elements.
pub(crate) struct Transfer {
    source: Region,
    target: Region,
    /// The positions that it reads.
    extent: Range<usize>,
    /// The size of each axis and its strides in the source and the target, innermost first.
    axes: SmallVec<[[usize; 3]; AXES]>,
    len: usize,
}

impl Transfer {
    /// Records the copy of `source` to `target`, which have one shape and type, unless no bundle could take it.
    pub fn record(context: &Context, source: &View, target: &View) -> Result<bool> {
        let mut axes = SmallVec::<[[usize; 3]; AXES]>::new();
        for axis in target.order().into_iter().rev().filter(|&axis| target.shape[axis] > 1) {
            let [from, to] = [source, target].map(|view| view.strides[axis] as usize);
            match axes.last_mut() {
                Some([size, a, b]) if [a.wrapping_mul(*size), b.wrapping_mul(*size)] == [from, to] => {
                    *size *= target.shape[axis];
                }
                _ => axes.push([target.shape[axis], from, to]),
            }
        }
        let (len, extent) = (target.len(), source.extent());
        // A map takes a lone number that the host has as a parameter, with no upload.
        let is_number = extent.len() == 1 && source.slab.mirror().is_some();
        if target.dtype.size() != 4 || len > SMALL || axes.len() > AXES || is_number || !fits(&context.abilities, len) {
            return Ok(false);
        }
        let (Some(from), Some(to)) = (Region::of(context, source)?, Region::of(context, target)?) else {
            return Ok(false);
        };
        context.join_bundle(Self { source: from, target: to, extent, axes, len })?;
        let [read, kept] = [source, target].map(|view| context.faults.settled(view.slab.taint()));
        target.slab.note_write(read.join(kept));
        context.stats().bytes_processed += 4 * (source.footprint() + len) as u64;
        Ok(true)
    }
}

/// Whether a map of so many threads is one dispatch.
pub(super) fn fits(abilities: &Abilities, threads: usize) -> bool {
    threads.div_ceil(THREADS) <= most_groups(abilities, work(THREADS, 0))
}

/// What decides the code of a bundle's copies.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Copies {
    /// Whether each of their buffers is written.
    pub are_written: SmallVec<[bool; 8]>,
    /// For each copy: its parameters, the buffer that it reads unless it reads the map's result, and the one it writes.
    routes: SmallVec<[(Slot, Option<u8>, u8); MAX_COPIES]>,
}

impl Copies {
    /// The buffers from binding `first`, and the functions that `map.wgsl` calls.
    pub fn source(&self, first: usize) -> String {
        let (mut text, mut locate, mut fetch, mut put) = (String::new(), String::new(), String::new(), String::new());
        for (buffer, &is_written) in self.are_written.iter().enumerate() {
            let (binding, mode) = (first + buffer, if is_written { "read_write" } else { "read" });
            text += &format!("@group(0) @binding({binding}) var<storage, {mode}> copied{buffer}: array<u32>;\n");
        }
        for (copy, &(len, source, target)) in self.routes.iter().enumerate() {
            let four = |at: Slot| format!("vec4u(p.w{at}, p.w{}, p.w{}, p.w{})", at + 1, at + 2, at + 3);
            let [from, to] = [len + 4, len + 9].map(|offset| format!("p.w{offset} + dot(at, {})", four(offset + 1)));
            locate += &format!(
                "    if i < p.w{len} {{ let at = coordinates(i, {}.yzw); return Move({copy}u, {from}, {to}); }}\n    \
                 i -= p.w{len};\n",
                four(len)
            );
            fetch.extend(
                source.map(|buffer| format!("    if m.copy == {copy}u {{ return copied{buffer}[m.read]; }}\n")),
            );
            put += &format!("    if m.copy == {copy}u {{ copied{target}[m.written] = bits; }}\n");
        }
        format!(
            "{text}fn locate(job: u32) -> Move {{\n    var i = job;\n{locate}    return NO_MOVE;\n}}\n\
             fn fetch(m: Move) -> u32 {{\n{fetch}    return 0u;\n}}\n\
             fn put(m: Move, bits: u32) {{\n{put}}}\n"
        )
    }
}

pub(crate) struct Bundle {
    /// The map, if there is one, and the parameters of the copies.
    draft: Draft,
    threads: usize,
    /// The buffer that the map writes, and the positions in it that its formula gives, if a copy may call that.
    result: Option<(Block, Range<usize>)>,
    copies: Copies,
    /// For each buffer of the copies, all that they write of it, or a part that they read.
    regions: Vec<Region>,
}

impl Bundle {
    pub fn empty() -> Self {
        let mut draft = Draft::new(TEMPLATE);
        draft.recipe.items.push(Item::Define("THREADS", THREADS));
        Self { draft, threads: 0, result: None, copies: Copies::default(), regions: Vec::new() }
    }

    pub(super) fn of_map(draft: Draft, threads: usize, result: (Block, Range<usize>)) -> Self {
        Self { draft, threads, result: Some(result), copies: Copies::default(), regions: Vec::new() }
    }

    fn buffer_of(&self, region: &Region) -> Option<usize> {
        self.regions.iter().position(|known| known.block.id == region.block.id)
    }

    /// What a copy can compute of the map's result, if that is where `source` lies.
    fn result_in(&self, source: &Region) -> Option<&Range<usize>> {
        self.result.as_ref().filter(|(block, _)| block.id == source.block.id).map(|(_, positions)| positions)
    }

    /// Whether `copy` gives the same beside the steps that are here as it would after them.
    pub fn admits(&self, copy: &Transfer, abilities: &Abilities) -> bool {
        let (result, source, target) =
            (self.result_in(&copy.source), self.buffer_of(&copy.source), self.buffer_of(&copy.target));
        let can_read = match result {
            Some(positions) => positions.start <= copy.extent.start && copy.extent.end <= positions.end,
            None => source.is_none_or(|buffer| !self.copies.are_written[buffer]),
        };
        let can_write = match target {
            Some(buffer) => self.copies.are_written[buffer] && self.regions[buffer].followed_by(&copy.target).is_some(),
            None => self.draft.bindings.iter().all(|binding| binding.block.id != copy.target.block.id),
        };
        let buffers =
            self.regions.len() + usize::from(result.is_none() && source.is_none()) + usize::from(target.is_none());
        let has_room = self.copies.routes.len() < MAX_COPIES && self.draft.has_room(abilities, buffers, WORDS);
        can_read && can_write && has_room && fits(abilities, self.threads + copy.len)
    }

    /// Adds a copy that it [admits](Bundle::admits), as an empty bundle does any.
    pub fn add(&mut self, Transfer { source, target, mut axes, len, .. }: Transfer) {
        axes.resize(AXES, [1, 0, 0]);
        let result = self.result_in(&source).map(|positions| positions.start);
        let slot = self.draft.word(len);
        let words = &mut self.draft.words;
        words.extend(axes[..AXES - 1].iter().map(|[size, ..]| *size as u32));
        for (side, offset) in [(1, source.offset - result.unwrap_or(0)), (2, target.offset)] {
            words.push(offset as u32);
            words.extend(axes.iter().map(|axis| axis[side] as u32));
        }
        let route = (slot, result.is_none().then(|| self.include(source, false)), self.include(target, true));
        self.copies.routes.push(route);
        self.threads += len;
    }

    /// The number of the buffer that `region` is in.
    fn include(&mut self, region: Region, is_written: bool) -> u8 {
        let Some(buffer) = self.buffer_of(&region) else {
            self.regions.push(region);
            self.copies.are_written.push(is_written);
            return self.regions.len() as u8 - 1;
        };
        if let Some(both) = self.regions[buffer].followed_by(&region) {
            self.regions[buffer] = both;
        }
        buffer as u8
    }

    pub fn into_dispatch(self, context: &Context) -> Result<Dispatch> {
        let Self { mut draft, threads, result, copies, regions } = self;
        if !regions.is_empty() {
            let computed = copies.routes.iter().rev().fold(0, |mask, route| mask << 1 | usize::from(route.1.is_none()));
            let modes = [("COPIES", 1), ("COPIES_ALONE", result.is_none().into()), ("COMPUTED", computed)];
            draft.recipe.items.extend(modes.map(|(name, value)| Item::Define(name, value)));
            draft.recipe.items.push(Item::Copies(copies));
            draft.bindings.extend(regions.into_iter().map(|region| Binding::whole(region.block)));
        }
        draft.dispatch(context, 0..threads.div_ceil(THREADS), work(THREADS, 0))
    }
}
