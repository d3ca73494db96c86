//! Joins connected maps into one, so that their intermediates never reach memory.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::epilogues::takes_epilogue;
use crate::key::Key;
use crate::op::{Instr, Op, Program, Reg};
use crate::ops::Ops;
use crate::{DType, Expr, Graph, Result};

/// A vector interpreter keeps a block of each register in L1, and this many still fit.
const MAX_INSTRS: usize = 64;

/// WebGPU guarantees eight storage buffers to a shader, and the output takes one.
const MAX_INPUTS: usize = 7;

/// Who reads a value.
#[derive(Clone, Copy, PartialEq)]
enum Readers {
    /// Only the maps of this group.
    Group(usize),
    Various,
}

/// Maps that will run as one.
struct Group<'a> {
    root: &'a Expr,
    instrs: usize,
    inputs: SmallVec<[Key; 8]>,
    /// The product or convolution that the group may become the epilogue of.
    anchor: Option<Key>,
}

pub(crate) fn run(graph: &Graph) -> Result<Graph> {
    let absorbed = absorbed_maps(graph);
    let mut absorbed_now = FxHashSet::default();
    graph.rewrite_nodes(&mut |old, outputs, _| {
        let [expr] = outputs else { return Ok(None) };
        let is_inner = |input: &Expr| absorbed_now.contains(&input.key());
        if absorbed.contains(&old.key) {
            absorbed_now.insert(expr.key());
        } else if matches!(expr.op(), Op::Map(_))
            && let Some((program, inputs)) = flatten(expr, &is_inner)
        {
            return Ok(Some(smallvec![Expr::apply(Op::Map(program), &inputs.iter().collect::<Vec<_>>())?]));
        }
        Ok(None)
    })
}

/// The maps that join the one group of maps that reads them.
fn absorbed_maps(graph: &Graph) -> FxHashSet<Key> {
    let ops = graph.ops();
    let anchors = anchors(&ops);
    let mut readers: FxHashMap<Key, Readers> =
        graph.outputs().iter().map(|out| (out.key(), Readers::Various)).collect();
    let (mut groups, mut absorbed) = (Vec::<Group>::new(), FxHashSet::default());
    for expr in ops.iter().rev() {
        let mut reader = Readers::Various;
        if let Op::Map(program) = expr.op() {
            let (instrs, anchor) = (program.instrs().len(), anchors.get(&expr.key()).copied());
            let joins = |group: &Group| {
                let new_inputs = expr.inputs().iter().filter(|input| !group.inputs.contains(&input.key())).count();
                expr.is_constant() == group.root.is_constant()
                    && !is_broadcast(expr, group.root)
                    && group.instrs + instrs <= MAX_INSTRS
                    && group.inputs.len() - 1 + new_inputs <= MAX_INPUTS
                    && group.anchor.zip(anchor).is_none_or(|(theirs, ours)| theirs == ours)
            };
            let index = match readers.get(&expr.key()) {
                Some(&Readers::Group(index)) if joins(&groups[index]) => {
                    absorbed.insert(expr.key());
                    index
                }
                _ => {
                    groups.push(Group { root: expr, instrs: 0, inputs: SmallVec::new(), anchor: None });
                    groups.len() - 1
                }
            };
            let group = &mut groups[index];
            group.instrs += instrs;
            group.anchor = group.anchor.or(anchor);
            group.inputs.retain(|key| *key != expr.key());
            for input in expr.inputs() {
                if !group.inputs.contains(&input.key()) {
                    group.inputs.push(input.key());
                }
            }
            reader = Readers::Group(index);
        }
        for input in graph.needs(&expr.node) {
            let known = readers.entry(input.key()).or_insert(reader);
            if *known != reader {
                *known = Readers::Various;
            }
        }
    }
    absorbed
}

/// For each map, the op whose result it continues alone. A group takes one such op, and the others keep their own
/// epilogues. A quantised value is the cheapest place to part, so nothing is passed on through one.
fn anchors(ops: &[Expr]) -> FxHashMap<Key, Key> {
    let mut uses: FxHashMap<Key, usize> = FxHashMap::default();
    ops.iter().flat_map(Expr::inputs).for_each(|input| *uses.entry(input.key()).or_default() += 1);
    let mut anchors = FxHashMap::default();
    for expr in ops.iter().filter(|expr| matches!(expr.op(), Op::Map(_))) {
        let anchor = expr.inputs().iter().filter(|input| uses[&input.key()] == 1).find_map(|input| {
            let is_quantised = matches!(input.element_type(), Ok(DType::U8 | DType::I8));
            let inherited = anchors.get(&input.key()).copied().filter(|_| !is_quantised);
            if takes_epilogue(input) { Some(input.key()) } else { inherited }
        });
        anchors.extend(anchor.map(|anchor| (expr.key(), anchor)));
    }
    anchors
}

/// Whether `reader` would compute `expr` again and again for the same element.
fn is_broadcast(expr: &Expr, reader: &Expr) -> bool {
    let mut own = expr.shape().iter().rev();
    reader.shape().iter().rev().any(|size| own.next().is_none_or(|own| *own == 1) && *size != 1)
}

/// A lazy expression as one program and its inputs, if it is a map of a size that fits one.
pub(crate) fn whole_tree(root: &Expr) -> Option<(Program, Vec<Expr>)> {
    let is_map = |expr: &Expr| matches!(expr.op(), Op::Map(_));
    let is_inner = |expr: &Expr| is_map(expr) && !is_broadcast(expr, root);
    is_map(root).then(|| flatten(root, &is_inner))?.filter(|(_, inputs)| inputs.len() <= MAX_INPUTS)
}

/// The program of `root` with the maps that `is_inner` picks written into it. `None` if it is too long.
fn flatten(root: &Expr, is_inner: &dyn Fn(&Expr) -> bool) -> Option<(Program, Vec<Expr>)> {
    let mut flattener = Flattener { program: Program::default(), inputs: Vec::new(), done: SmallVec::new(), is_inner };
    let result = flattener.emit(root, 0)?;
    (result + 1 == flattener.program.instrs().len()).then_some((flattener.program, flattener.inputs))
}

struct Flattener<'a> {
    program: Program,
    inputs: Vec<Expr>,
    done: SmallVec<[(Key, Reg); 16]>,
    is_inner: &'a dyn Fn(&Expr) -> bool,
}

impl Flattener<'_> {
    fn emit(&mut self, expr: &Expr, depth: usize) -> Option<Reg> {
        if let Some(&(_, register)) = self.done.iter().find(|(key, _)| *key == expr.key()) {
            return Some(register);
        }
        if depth.max(self.program.instrs().len()) > MAX_INSTRS {
            return None;
        }
        let register = match expr.op() {
            Op::Map(program) if depth == 0 || (self.is_inner)(expr) => {
                let operands: SmallVec<[Reg; 4]> =
                    expr.inputs().iter().map(|input| self.emit(input, depth + 1)).collect::<Option<_>>()?;
                let mut registers: SmallVec<[Reg; 8]> = SmallVec::new();
                for &instr in program.instrs() {
                    registers.push(match instr {
                        Instr::Input(index) => operands[index],
                        other => self.program.push(other.renamed(|register| registers[register])),
                    });
                }
                registers.pop()?
            }
            _ => {
                self.inputs.push(expr.clone());
                self.program.push(Instr::Input(self.inputs.len() - 1))
            }
        };
        self.done.push((expr.key(), register));
        Some(register)
    }
}
