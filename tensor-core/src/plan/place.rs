//! Where each value of a graph lies in memory, decided for the whole graph at once.
//!
//! - A part of a concatenation is computed in its place in the result.
//! - A map overwrites an input that nothing reads afterwards.
//! - A kernel that can, and a reshape that has to copy, lay their output out as its readers wish.
//! - Where a kernel still wants another layout than it is given, the copy is a step of its own (see `build`).
//!
//! The pass walks from the last op to the first, so that all of a value's readers are known when its op is reached.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::choose::{Choice, origin};
use super::{Action, InPlace, Part, Wish};
use crate::backend::{Backend, Operand, has_kernel};
use crate::key::Key;
use crate::op::{Instr, Op, Program, View};
use crate::{Dim, Expr, Graph, Result};

/// What is decided for the output of one op.
#[derive(Default)]
pub(super) struct Placement {
    pub part: Option<Part<Dim>>,
    pub in_place: Option<InPlace>,
    pub wish: Option<Wish>,
}

/// What is known of a value from the ops that come later.
#[derive(Default)]
struct Readers {
    /// Whether it, or a view of it, leaves the run or reaches code other than the backend's kernels.
    escapes: bool,
    /// The distinct layouts that are wished for.
    wishes: Vec<Wish>,
    /// Its place in a concatenation.
    part: Option<Part<Dim>>,
}

struct Placer<'a> {
    backend: &'a dyn Backend,
    /// Has an entry for each value that a later op or the graph's caller reads.
    readers: FxHashMap<Key, Readers>,
    /// The position of the op that gives each value with a single output.
    producers: FxHashMap<Key, usize>,
    choices: &'a [Choice],
    wholes: usize,
}

/// A placement for each choice, and the number of wholes that their parts lie in.
pub(super) fn place(graph: &Graph, choices: &[Choice], backend: &dyn Backend) -> Result<(Vec<Placement>, usize)> {
    let single = choices.iter().enumerate().filter(|(_, choice)| choice.node.types.len() == 1);
    let producers = single.map(|(position, choice)| (choice.node.key.output(0), position)).collect();
    let mut placer = Placer { backend, readers: FxHashMap::default(), producers, choices, wholes: 0 };
    graph.outputs().iter().for_each(|output| placer.note(output, true, Some(Wish::RowMajor)));

    let mut placements = Vec::new();
    for choice in choices.iter().rev() {
        placements.push(placer.place(choice)?);
        graph.measured(&choice.node).iter().for_each(|(_, source, _)| placer.note(source, false, None));
    }
    placements.reverse();
    Ok((placements, placer.wholes))
}

impl Placer<'_> {
    fn note(&mut self, read: &Expr, escapes: bool, wish: Option<Wish>) {
        let readers = self.readers.entry(origin(read).key()).or_default();
        readers.escapes |= escapes;
        readers.wishes.extend(wish.filter(|wish| !readers.wishes.contains(wish)));
    }

    fn place(&mut self, choice: &Choice) -> Result<Placement> {
        let node = &choice.node;
        let own = self.readers.remove(&node.key.output(0)).unwrap_or_default();
        let wish = if let [only] = own.wishes[..] { Some(only) } else { None };
        let mut placement = Placement { part: own.part.filter(|_| !own.escapes), in_place: None, wish };
        match (&choice.action, &node.op) {
            (Action::Kernel(_), op) => {
                if let (Op::Map(program), None) = (op, &placement.part) {
                    placement.in_place = self.in_place(choice, program)?;
                }
                let mut wishes: Vec<_> = choice.reads_along.iter().map(|axis| axis.map(Wish::Along)).collect();
                // Padding lays its output out like its input, which may as well be made to suit its readers.
                if let (Op::Pad(_), Some(Wish::Along(_)), [first @ None, ..]) = (op, wish, &mut wishes[..]) {
                    *first = wish;
                }
                node.inputs.iter().zip(wishes).for_each(|(input, wish)| self.note(input, false, wish));
            }
            (Action::View, Op::View(view)) => {
                let through = match (view, wish) {
                    (View::Permute(axes), Some(Wish::Along(axis))) => Some(Wish::Along(axes[axis])),
                    (View::Permute(axes), Some(Wish::RowMajor)) => {
                        axes.last().filter(|&&last| last + 1 != axes.len()).map(|&last| Wish::Along(last))
                    }
                    (View::Slice { .. }, Some(Wish::Along(_))) => wish,
                    _ => None,
                };
                self.note(&node.inputs[0], own.escapes, through);
            }
            (&Action::Concat { axis, extends_input }, _) => {
                if !extends_input {
                    placement.part = self.place_parts(choice, axis, placement.part.take())?;
                }
                // The kernels that compute the parts choose the whole's order, so only a kernel's wish is worth a map's care.
                let wish = wish.filter(|wish| placement.part.is_some() && *wish != Wish::RowMajor);
                node.inputs.iter().for_each(|input| self.note(input, false, wish));
            }
            _ => node.inputs.iter().for_each(|input| self.note(input, true, None)),
        }
        Ok(placement)
    }

    /// Gives a place in a concatenation to each of its inputs that can be computed there, and has none in a later one.
    /// `own` is the concatenation's place in a larger one. Returns the place that it is to fill.
    fn place_parts(&mut self, concat: &Choice, axis: usize, own: Option<Part<Dim>>) -> Result<Option<Part<Dim>>> {
        let ty = concat.node.types[0].as_tensor()?;
        if !self.backend.shares_buffers() || !has_kernel(self.backend, &Op::Map(Program::copy()), [ty])? {
            return Ok(None);
        }
        let start = smallvec![Dim::from(0); ty.shape.len()];
        let region =
            own.clone().unwrap_or(Part { whole: self.wholes, whole_shape: ty.shape.clone(), start, is_whole: true });
        let (mut next, mut has_parts) = (Part { is_whole: false, ..region.clone() }, false);
        for input in &concat.node.inputs {
            if self.can_be_part(origin(input)) {
                let part = &mut self.readers.entry(origin(input).key()).or_default().part;
                has_parts |= part.is_none();
                part.get_or_insert_with(|| next.clone());
            }
            next.start[axis] = &next.start[axis] + &input.ty().as_tensor()?.shape[axis];
        }
        self.wholes += usize::from(has_parts && own.is_none());
        Ok(if has_parts { Some(region) } else { own })
    }

    fn can_be_part(&self, value: &Expr) -> bool {
        self.producers.get(&value.key()).is_some_and(|&position| match self.choices[position].action {
            Action::Kernel(_) => !matches!(value.op(), Op::Scatter { .. }),
            Action::Concat { extends_input, .. } => !extends_input,
            _ => false,
        })
    }

    /// The form of a map that overwrites an input of its own type and shape, if it is the last to read one.
    fn in_place(&self, map: &Choice, program: &Program) -> Result<Option<InPlace>> {
        let inputs = &map.node.inputs;
        let can_go = |input: &Expr| {
            let is_read_once = inputs.iter().filter(|other| origin(other).is(origin(input))).count() == 1;
            let is_last_read = !self.readers.contains_key(&origin(input).key());
            !input.is_constant() && is_read_once && is_last_read && *input.ty() == map.node.types[0]
        };
        // It saves trips to a processor's cache, which a device with its own memory would not notice.
        let is_worth_it = self.backend.uses_host_memory() && self.backend.shares_buffers();
        let Some(input) = inputs.iter().position(can_go).filter(|_| is_worth_it) else {
            return Ok(None);
        };
        let dtype = map.node.types[0].as_tensor()?.dtype;
        let renumbered = program.instrs().iter().map(|&instr| match instr {
            Instr::Input(index) if index == input => Instr::Previous(dtype),
            Instr::Input(index) if index > input => Instr::Input(index - 1),
            other => other,
        });
        let op = Op::Map(renumbered.collect());
        let mut others =
            inputs.iter().map(|other| other.ty().as_tensor().map(Operand::from)).collect::<Result<Vec<_>>>()?;
        others.remove(input);
        Ok(self.backend.kernel(&op, &others)?.map(|kernel| InPlace { input, op, kernel }))
    }
}
