//! SpMM and SDDMM. A matrix's positions are uploaded once, and kept with it.

use std::ops::Range;

use tensor_core::internal::CsrExt;
use tensor_core::op::{Binary, Csr, Instr, Program, SparseOp};
use tensor_core::{DType, Device, Result, Scalar, Tensor};

use super::map::map;
use super::team::Team;
use crate::runtime::{Context, View};
use crate::shader::{Lanes, Launch, template};

const THREADS: usize = 64;

/// The most terms that one thread adds up, and so the longest that a heavy row can hold up its neighbours.
const PIECE: usize = 64;

/// The other sparse ops decompose into these and gathers.
pub(super) fn handles(op: &SparseOp) -> bool {
    matches!(op, SparseOp::SpMM(_) | SparseOp::Sddmm(_))
}

/// Records an op that [`handles`] accepted. `device` is the one that `context` is behind.
pub(crate) fn run(context: &Context, device: &Device, op: &SparseOp, [a, b]: [&View; 2], out: &View) -> Result<()> {
    match op {
        SparseOp::SpMM(csr) if a.len().min(out.len()) > 0 => multiply(context, device, csr, a, b, out),
        SparseOp::Sddmm(csr) if a.len().min(out.len()) > 0 => sample(context, device, csr, a, b, out),
        _ => map(context, &Program::from([Instr::Const(out.dtype, Scalar::Int(0).cast(out.dtype))]), &[], out),
    }
}

/// Whether WGSL's own vector arithmetic is that of the type's sums.
fn has_vectors(dtype: DType) -> bool {
    matches!(dtype.accumulator(), DType::F32 | DType::I32 | DType::U32)
}

/// `T`, `combine` and `times`, for sums of products of `dtype`.
fn declare_arithmetic(launch: &mut Launch, dtype: DType, lanes: Lanes) {
    let wide = dtype.accumulator();
    launch.alias("T", wide).function("combine", Binary::Add, wide).function("times", Binary::Mul, wide);
    launch.define("LANES", lanes.count()).define("QUADS", lanes == Lanes::Four);
}

/// The column of each entry.
struct Columns(View);

impl Columns {
    fn of(context: &Context, device: &Device, csr: &Csr) -> Result<View> {
        Ok(csr.prepared(device, || View::upload(context, csr.tensors()[1]).map(Self))?.0.clone())
    }
}

/// The row of each entry.
struct Rows(View);

/// One round of sums. Each list of jobs is `[count, 3]`: the first term, the end of the terms, and the row of the sum.
///
/// A row of more than [`PIECE`] terms is cut up, and the sums of its pieces are the terms of the next round. So no
/// update is atomic, and a result is the same in every run.
struct Round {
    finished: Option<View>,
    pieces: Option<View>,
}

struct Rounds(Vec<Round>);

impl Rounds {
    fn new(context: &Context, csr: &Csr) -> Result<Self> {
        let upload = |jobs: Vec<[i32; 3]>| {
            let shape = [jobs.len(), 3];
            (shape[0] > 0).then(|| View::upload(context, &Tensor::from_vec(jobs.into_flattened(), &shape)?)).transpose()
        };
        let (mut rounds, mut rows): (_, Vec<(usize, Range<usize>)>) = (Vec::new(), csr.rows().enumerate().collect());
        while !rows.is_empty() {
            let (mut finished, mut pieces) = (Vec::new(), Vec::new());
            for (row, terms) in std::mem::take(&mut rows) {
                if terms.len() <= PIECE {
                    finished.push([terms.start, terms.end, row].map(|number| number as i32));
                    continue;
                }
                let first = pieces.len();
                for start in terms.clone().step_by(PIECE) {
                    pieces.push([start, terms.end.min(start + PIECE), pieces.len()].map(|number| number as i32));
                }
                rows.push((row, first..pieces.len()));
            }
            rounds.push(Round { finished: upload(finished)?, pieces: upload(pieces)? });
        }
        Ok(Self(rounds))
    }
}

fn multiply(context: &Context, device: &Device, csr: &Csr, values: &View, x: &View, out: &View) -> Result<()> {
    let (rounds, columns) = (csr.prepared(device, || Rounds::new(context, csr))?, Columns::of(context, device, csr)?);
    let (mut terms, mut entries) = (x.clone(), Some([&columns, values]));
    for Round { finished, pieces } in &rounds.0 {
        if let Some(jobs) = finished {
            add_up(context, jobs, entries, &terms, out)?;
        }
        if let Some(jobs) = pieces {
            let sums = View::scratch(context, out.dtype.accumulator(), &[jobs.shape[0], out.shape[1]], None)?;
            add_up(context, jobs, entries.take(), &terms, &sums)?;
            terms = sums;
        }
    }
    Ok(())
}

/// Runs `jobs`, whose terms are rows of `x`: those that the columns of `entries` pick, times their values, or else
/// each in turn.
fn add_up(context: &Context, jobs: &View, entries: Option<[&View; 2]>, x: &View, out: &View) -> Result<()> {
    let (count, n) = (jobs.shape[0], out.shape[1]);
    let shape = [out.shape[0], x.shape[0], entries.map_or(1, |[columns, _]| columns.len()), n];
    let mut launch = Launch::new(context, template!("spmm"), &shape);
    let [row, source, entry, col] =
        [("row", 0), ("source", 1), ("entry", 2), ("col", 3)].map(|(name, axis)| launch.space(name, [axis]));
    let lanes = Lanes::four_if(n >= 4 && has_vectors(out.dtype));
    if let Some([columns, values]) = entries {
        launch.read("columns", &columns.placed(&shape, [2]), &[entry], Lanes::One)?;
        launch.read("weights", &values.placed(&shape, [2]), &[entry], Lanes::One)?.define("WEIGHTED", true);
    }
    launch.read("jobs", jobs, &[], Lanes::One)?.read("x", &x.placed(&shape, [1, 3]), &[source, col], lanes)?;
    declare_arithmetic(launch.write(&out.placed(&shape, [0, 3]), &[row, col], lanes)?, out.dtype, lanes);
    let across = n.div_ceil(lanes.count());
    launch.parameter("count", count).parameter("across", across).run((count * across).div_ceil(THREADS), THREADS, PIECE)
}

fn sample(context: &Context, device: &Device, csr: &Csr, a: &View, b: &View, out: &View) -> Result<()> {
    let rows = csr.prepared(device, || View::upload(context, &csr.entry_rows()?).map(Rows))?;
    let (columns, n) = (Columns::of(context, device, csr)?, a.shape[1]);
    let shape = [csr.height(), csr.width(), csr.len(), n];
    let mut launch = Launch::new(context, template!("sddmm"), &shape);
    let [row, source, entry, col] =
        [("row", 0), ("source", 1), ("entry", 2), ("col", 3)].map(|(name, axis)| launch.space(name, [axis]));
    let lanes = Lanes::four_if(n.is_multiple_of(4) && has_vectors(out.dtype));
    launch.read("rows", &rows.0.placed(&shape, [2]), &[entry], Lanes::One)?;
    launch.read("columns", &columns.placed(&shape, [2]), &[entry], Lanes::One)?;
    launch.read("left", &a.placed(&shape, [0, 3]), &[row, col], lanes)?;
    launch.read("right", &b.placed(&shape, [1, 3]), &[source, col], lanes)?;
    declare_arithmetic(launch.write(&out.placed(&shape, [2]), &[entry], Lanes::One)?, out.dtype, lanes);
    let steps = n / lanes.count();
    Team::new(csr.len(), steps, true).run(context, &mut launch, csr.len(), steps)
}
