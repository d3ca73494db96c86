//! Describing one dispatch, and recording it.
//!
//! A launch has a shape, and every operand is a view of that shape. The kernel groups the axes into *spaces*, such as a
//! product's rows, and its template walks each space with one index. How an index becomes an offset is generated for
//! each operand, and costs a division only where that operand's strides break the run.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use tensor_core::op::{Axes, Binary, Instr};
use tensor_core::{DType, Error, Result, Scalar};

use super::bundle::{self, Bundle};
use super::draft::{Draft, most_groups, work};
use super::formula::{Formula, Steps};
use super::operand::{Access, Address, Memory, Name, Operand, Term};
use super::recipe::{Item, Slot};
use super::template::Template;
use crate::kernels::map;
use crate::runtime::{Binding, Block, Context, MAILBOX_GROUPS, MAX_PARAMETER_BYTES, Shape, Slab, Taint, View};

/// The most elements in a space or an operand, which leaves room in a `u32` for a thread to step past the end.
const MAX_ELEMENTS: usize = i32::MAX as usize;

/// The alignment that every adapter accepts for the start of a binding.
const BINDING_ALIGNMENT: u64 = 256;

/// Mesa's software driver silently ends a thread's loops after this many turns in all.
const SOFTWARE_TURNS: usize = 65_535;

/// Room for the turns that kernels leave out of their counts, such as those in which a team joins its results.
const UNCOUNTED_TURNS: usize = 512;

/// How many elements a load or a store handles, along the last of an operand's spaces.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lanes {
    One,
    /// Four from a multiple of four, as one vector where the layout allows.
    Four,
}

impl Lanes {
    pub fn four_if(condition: bool) -> Self {
        if condition { Self::Four } else { Self::One }
    }

    pub fn count(self) -> usize {
        if self == Self::Four { 4 } else { 1 }
    }
}

/// A group of axes, walked by one index.
#[derive(Clone, Copy)]
pub(crate) struct Space(u8);

struct Walk {
    /// The axes of more than one element, innermost first.
    axes: Axes,
    len: usize,
    /// The parameters that indices are divided by. Operands share them, so that compilers share the divisions.
    divisors: SmallVec<[(usize, Slot); 4]>,
}

/// A coordinate that moves with the axes like an offset, and is inside its tensor while below `limit`.
#[derive(Clone)]
pub(crate) struct Guard {
    pub strides: SmallVec<[isize; 6]>,
    pub start: isize,
    pub limit: usize,
}

impl Guard {
    /// Whether the coordinate is out of range anywhere in `shape`.
    pub fn can_fail(&self, shape: &[usize]) -> bool {
        let spans = || self.strides.iter().zip(shape).map(|(stride, &size)| stride * (size as isize - 1));
        self.start + spans().map(|span| span.min(0)).sum::<isize>() < 0
            || self.start + spans().map(|span| span.max(0)).sum::<isize>() >= self.limit as isize
    }
}

/// The bytes that one binding may cover.
pub(super) fn whole_binding(context: &Context) -> u64 {
    context.abilities.limits.max_storage_buffer_binding_size.min(1 << 31) / BINDING_ALIGNMENT * BINDING_ALIGNMENT
}

/// The bytes of its buffer that a shader must see of `view`.
fn window(view: &View) -> Range<u64> {
    let (extent, size) = (view.extent(), view.dtype.size() as u64);
    let start = extent.start as u64 * size / BINDING_ALIGNMENT * BINDING_ALIGNMENT;
    start..(extent.end as u64 * size).next_multiple_of(16).max(start + 16)
}

/// The bindings that one dispatch needs to reach all of `views`, if it can. One that is larger than a binding takes several.
fn pages<'a>(context: &Context, views: impl IntoIterator<Item = &'a View>) -> Option<usize> {
    views.into_iter().try_fold(0, |pages, view| {
        let (bytes, is_small) = (window(view), view.footprint().max(view.extent().len()) <= MAX_ELEMENTS);
        is_small.then(|| pages + (bytes.end - bytes.start).div_ceil(whole_binding(context)) as usize)
    })
}

/// Whether one dispatch can reach all of `views`.
pub(crate) fn fits<'a>(context: &Context, views: impl IntoIterator<Item = &'a View> + Clone) -> bool {
    views.clone().into_iter().all(|view| view.len() <= MAX_ELEMENTS)
        && pages(context, views).is_some_and(|pages| pages <= context.abilities.bindings())
}

/// Whether one dispatch can reach all of `views`, and [join its parts](Launch::join_parts) too.
pub(crate) fn fits_with_mailbox<'a>(context: &Context, views: impl IntoIterator<Item = &'a View>) -> bool {
    pages(context, views).is_some_and(|pages| pages < context.abilities.bindings())
}

pub(crate) struct Launch<'a> {
    context: &'a Context,
    shape: Shape,
    draft: Draft,
    walks: SmallVec<[Walk; 6]>,
    written: SmallVec<[Arc<Slab>; 1]>,
    taint: Taint,
    bytes: usize,
    is_too_large: bool,
    is_joined: bool,
}

impl<'a> Launch<'a> {
    /// A dispatch of `template` over `shape`.
    pub fn new(context: &'a Context, template: &'static Template, shape: &[usize]) -> Self {
        Self {
            context,
            shape: shape.into(),
            draft: Draft::new(template),
            walks: SmallVec::new(),
            written: SmallVec::new(),
            taint: Taint::default(),
            bytes: 0,
            is_too_large: false,
            is_joined: false,
        }
    }

    fn word(&mut self, value: usize) -> Slot {
        self.draft.word(value)
    }

    fn bits(&mut self, dtype: DType, bits: u64) -> Slot {
        let slot = self.word(bits as u32 as usize);
        self.draft.words.extend((dtype.size() == 8).then_some((bits >> 32) as u32));
        slot
    }

    fn push(&mut self, item: Item) -> &mut Self {
        self.draft.recipe.items.push(item);
        self
    }

    /// `const NAME`, which directives see too. Each value makes another shader.
    pub fn define(&mut self, name: &'static str, value: impl Into<usize>) -> &mut Self {
        self.push(Item::Define(name, value.into()))
    }

    /// `alias Name`, the type that holds an element of `dtype`.
    pub fn alias(&mut self, name: &'static str, dtype: DType) -> &mut Self {
        self.push(Item::Alias(name, dtype))
    }

    /// `p.name`, a `u32` that wraps.
    pub fn parameter(&mut self, name: &'static str, value: usize) -> &mut Self {
        let slot = self.word(value);
        self.push(Item::Parameter(name, slot))
    }

    /// `fn name() -> vec3u`, of up to three parameters and then `filler`.
    pub fn triple(&mut self, name: &'static str, values: impl IntoIterator<Item = usize>, filler: usize) -> &mut Self {
        let slot = self.draft.words.len() as Slot;
        self.draft.words.extend(values.into_iter().chain([filler; 3]).take(3).map(|value| value as u32));
        self.push(Item::Triple(name, slot))
    }

    /// `fn name()`, a parameter of any type.
    pub fn constant(&mut self, name: &'static str, dtype: DType, value: impl Into<Scalar>) -> &mut Self {
        let slot = self.bits(dtype, value.into().to_bits(dtype));
        self.push(Item::Constant(name, dtype, slot))
    }

    /// `fn name(a, b)`, which is `op` as the CPU computes it.
    pub fn function(&mut self, name: &'static str, op: Binary, dtype: DType) -> &mut Self {
        self.push(Item::Function(name, op, dtype))
    }

    /// A space of `axes`, outermost first, with `p.name_len` indices.
    pub fn space(&mut self, name: &'static str, axes: impl IntoIterator<Item = usize>) -> Space {
        let mut axes: Axes = axes.into_iter().filter(|&axis| self.shape[axis] != 1).collect();
        axes.reverse();
        let len = axes.iter().fold(1usize, |len, &axis| len.saturating_mul(self.shape[axis]));
        self.is_too_large |= len > MAX_ELEMENTS;
        let slot = self.word(len);
        self.push(Item::Space(name, slot));
        self.walks.push(Walk { axes, len, divisors: SmallVec::new() });
        Space(self.walks.len() as u8 - 1)
    }

    pub fn len(&self, space: Space) -> usize {
        self.walks[usize::from(space.0)].len
    }

    /// The offset of index `i` is the sum of `i / divisor * factor` over these pairs.
    fn terms(&self, strides: &[isize], space: Space) -> SmallVec<[(usize, isize); 4]> {
        let walk = &self.walks[usize::from(space.0)];
        let (mut terms, mut divisor, mut run) = (SmallVec::new(), 1usize, 0isize);
        for &axis in walk.axes.iter().filter(|_| walk.len > 0) {
            terms.extend((strides[axis] != run).then(|| (divisor, strides[axis].wrapping_sub(run))));
            divisor = divisor.saturating_mul(self.shape[axis]);
            run = strides[axis].wrapping_mul(self.shape[axis] as isize);
        }
        terms
    }

    fn address(&mut self, strides: &[isize], start: usize, spaces: &[Space]) -> Address {
        let mut address = Address { start: self.word(start), terms: SmallVec::new() };
        for &space in spaces {
            for (divisor, factor) in self.terms(strides, space) {
                let walk = usize::from(space.0);
                let known =
                    self.walks[walk].divisors.iter().find(|(known, _)| *known == divisor).map(|(_, slot)| *slot);
                let slot = known.or_else(|| (divisor != 1).then(|| self.word(divisor)));
                self.walks[walk].divisors.extend(slot.filter(|_| known.is_none()).map(|slot| (divisor, slot)));
                let factor = (divisor != 1 || factor != 1).then(|| self.word(factor as usize));
                address.terms.push(Term { space: space.0, divisor: slot, factor });
            }
        }
        address
    }

    /// Whether each four indices of `space` share their offset by `strides`.
    pub fn is_level(&self, strides: &[isize], space: Space) -> bool {
        self.terms(strides, space).iter().all(|(divisor, _)| divisor % 4 == 0)
    }

    /// How [`Lanes::Four`] would reach `view`. With no spaces, the kernel sees to it that its vectors are aligned.
    pub fn access(&self, view: &View, spaces: &[Space]) -> Access {
        let Some((&last, outer)) = spaces.split_last() else { return Access::Vector };
        let is_aligned = |&(_, factor): &(usize, isize)| factor % 4 == 0;
        match &self.terms(&view.strides, last)[..] {
            _ if self.is_level(&view.strides, last) => Access::Splat,
            [(1, 1), rest @ ..]
                if view.dtype.size() <= 4
                    && (self.len(last) | view.offset).is_multiple_of(4)
                    && rest.iter().all(|term| term.0 % 4 == 0 && is_aligned(term))
                    && outer.iter().all(|&space| self.terms(&view.strides, space).iter().all(is_aligned)) =>
            {
                Access::Vector
            }
            _ => Access::Apart,
        }
    }

    fn access_by(&self, view: &View, spaces: &[Space], lanes: Lanes) -> Access {
        if lanes == Lanes::One { Access::Single } else { self.access(view, spaces) }
    }

    /// Binds the part of its buffer that `view` needs, and gives the position at which that part starts.
    fn bind(&mut self, view: &View) -> Result<(Memory, usize)> {
        let (block, mut bytes, page) = (self.context.resident(&view.slab)?, window(view), whole_binding(self.context));
        let size = block.size / 4 * 4;
        // A whole buffer has the same bind group whatever is in it.
        bytes = if size <= page { 0..size } else { bytes.start..bytes.end.min(size) };
        let count = (bytes.end - bytes.start).div_ceil(page);
        let starts = (0..count).map(|index| bytes.start + index * page);
        self.draft.bindings.extend(starts.map(|offset| Binding {
            block: block.clone(),
            offset,
            size: page.min(bytes.end - offset),
        }));
        self.is_too_large |= view.extent().len() > MAX_ELEMENTS;
        self.bytes += view.footprint() * view.dtype.size();
        self.taint = self.taint.join(self.context.faults.settled(view.slab.taint()));
        Ok((Memory::Pages(count as usize, page), (bytes.start / view.dtype.size() as u64) as usize))
    }

    fn operand(&mut self, name: Name, view: &View, spaces: &[Space], access: Access, role: Role) -> Result<&mut Self> {
        let (dtype, extent) = (view.dtype, view.extent());
        let is_number = role == Role::Read && access != Access::Vector && extent.len() == 1 && dtype.size() <= 8;
        let (memory, base) = match is_number.then(|| view.slab.mirror()).flatten() {
            Some(bytes) => {
                let element = bytes[extent.start * dtype.size()..][..dtype.size()].iter().rev();
                (Memory::Inline(self.bits(dtype, element.fold(0, |bits, &byte| bits << 8 | u64::from(byte)))), 0)
            }
            None => self.bind(view)?,
        };
        let is_written = role != Role::Read;
        let is_atomic = role == Role::Contended || (is_written && dtype.size() < 4 && access != Access::Vector);
        self.written.extend(is_written.then(|| view.slab.clone()));
        let address = self.address(&view.strides, view.offset.wrapping_sub(base), spaces);
        let spaces = spaces.iter().map(|space| space.0).collect();
        Ok(self.push(Item::Operand(Operand { name, dtype, access, memory, is_written, is_atomic, spaces, address })))
    }

    /// The functions that read `view`; the `operand` module lists them.
    pub fn read(&mut self, name: &'static str, view: &View, spaces: &[Space], lanes: Lanes) -> Result<&mut Self> {
        self.operand(Name(name, None), view, spaces, self.access_by(view, spaces, lanes), Role::Read)
    }

    /// The functions that write and read the output, `y`.
    pub fn write(&mut self, view: &View, spaces: &[Space], lanes: Lanes) -> Result<&mut Self> {
        self.write_as("y", view, spaces, lanes)
    }

    /// The same for a further output.
    pub fn write_as(&mut self, name: &'static str, view: &View, spaces: &[Space], lanes: Lanes) -> Result<&mut Self> {
        let access = Some(self.access_by(view, spaces, lanes)).filter(|&access| access != Access::Splat);
        self.operand(Name(name, None), view, spaces, access.unwrap_or(Access::Apart), Role::Written)
    }

    /// As [`Launch::write`], for 32-bit elements that several threads update through `y_swap`.
    pub fn contend(&mut self, view: &View, spaces: &[Space]) -> Result<&mut Self> {
        self.operand(Name("y", None), view, spaces, Access::Single, Role::Contended)
    }

    /// `fn name(index in each space.., own value?)`.
    pub fn formula(
        &mut self,
        name: &'static str,
        formula: &Formula,
        spaces: &[Space],
        lanes: Lanes,
    ) -> Result<&mut Self> {
        for (index, view) in (0..).zip(&formula.operands) {
            self.operand(Name(name, Some(index)), view, spaces, self.access_by(view, spaces, lanes), Role::Read)?;
        }
        let steps = formula.program.instrs().iter().zip(formula.types()?).map(|(&instr, dtype)| match instr {
            Instr::Const(_, value) => {
                (Instr::Const(dtype, Scalar::Int(self.bits(dtype, value.to_bits(dtype)).into())), dtype)
            }
            other => (other, dtype),
        });
        let steps = Steps {
            name,
            instrs: steps.collect(),
            own: formula.own,
            spaces: spaces.len(),
            is_quad: lanes == Lanes::Four,
        };
        Ok(self.push(Item::Formula(steps)))
    }

    /// Up to three coordinates as a `vec3u`: `place_start()`, `place_SPACE(i)` and `is_inside(place)`.
    pub fn guards(&mut self, guards: &[Guard], spaces: &[Space]) -> &mut Self {
        let describe =
            |guard: &Guard| (self.address(&guard.strides, guard.start as usize, spaces), self.word(guard.limit));
        let guards = guards.iter().map(describe).collect();
        self.push(Item::Guards(guards))
    }

    fn table(&mut self, name: &'static str, block: &Block) -> &mut Self {
        self.draft.bindings.push(Binding::whole(block.clone()));
        self.push(Item::Table(name))
    }

    /// The table of `faults`, and this dispatch's `p.ticket` and `p.caller` for it.
    pub fn check_indices(&mut self) -> &mut Self {
        self.draft.ticket = Some(self.draft.words.len());
        let table = &self.context.faults.table;
        self.parameter("ticket", 0).parameter("caller", 0).table("faults", table)
    }

    /// `p.part_len` and, if there are several `parts` to a job, `JOINED` and all that `parts.wgsl` needs. There may then
    /// be up to [`MAILBOX_GROUPS`] workgroups.
    pub fn join_parts(&mut self, parts: usize) -> &mut Self {
        self.parameter("part_len", parts).use_mailbox(parts > 1)
    }

    /// The same for a kernel whose parts are a space.
    pub fn use_mailbox(&mut self, is_joined: bool) -> &mut Self {
        self.is_joined = is_joined;
        let mailbox = &self.context.mailbox;
        if is_joined { self.define("JOINED", true).table("mailbox", mailbox) } else { self }
    }

    /// Records `groups` workgroups of `threads`, each of which goes round its loops about `turns` times in all.
    pub fn run(&mut self, groups: usize, threads: usize, turns: usize) -> Result<()> {
        self.define("THREADS", threads).check_limits(groups, turns)?;
        let work = work(threads, turns);
        // Another thread's dispatch must not come between those that share the mailbox.
        let most = if self.is_joined { MAILBOX_GROUPS } else { most_groups(&self.context.abilities, work) };
        for first in (0..groups).step_by(most) {
            let dispatch = self.draft.dispatch(self.context, first..groups.min(first + most), work)?;
            self.taint = self.taint.join(self.context.dispatch(dispatch)?);
        }
        self.note_writes();
        Ok(())
    }

    /// As [`Launch::run`], for a map of so many `threads` in all, whose dispatch later copies may share. They may call
    /// its formula for the `known` positions of `out`.
    pub fn run_map(mut self, threads: usize, out: &View, known: Range<usize>) -> Result<()> {
        let groups = threads.div_ceil(map::THREADS);
        if !bundle::fits(&self.context.abilities, threads) {
            return self.run(groups, map::THREADS, 0);
        }
        self.define("THREADS", map::THREADS).check_limits(groups, 0)?;
        let result = (self.context.resident(&out.slab)?, known);
        self.note_writes();
        self.context.open_bundle(Bundle::of_map(self.draft, threads, result))
    }

    fn note_writes(&self) {
        self.written.iter().for_each(|slab| slab.note_write(self.taint));
        self.context.stats().bytes_processed += self.bytes as u64;
    }

    fn check_limits(&self, groups: usize, turns: usize) -> Result<()> {
        let abilities = &self.context.abilities;
        let limit = if self.is_too_large || groups > MAX_ELEMENTS {
            format!("{MAX_ELEMENTS} elements")
        } else if self.draft.bindings.len() > abilities.bindings() {
            format!("{} bindings of {} bytes", abilities.bindings(), abilities.limits.max_storage_buffer_binding_size)
        } else if !self.draft.has_room(abilities, 0, 0) {
            format!("{MAX_PARAMETER_BYTES} bytes of parameters")
        } else if abilities.is_software && turns >= SOFTWARE_TURNS - UNCOUNTED_TURNS {
            format!("{SOFTWARE_TURNS} turns of a loop on a software driver")
        } else {
            return Ok(());
        };
        let name = self.draft.recipe.template.name;
        Err(Error::Unsupported(format!("the GPU's {name} kernel over {:?} passes the limit of {limit}", self.shape)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Read,
    Written,
    Contended,
}
