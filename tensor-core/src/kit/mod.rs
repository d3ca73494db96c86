//! A test of any backend against [`Host`](crate::backend::Host), behind the `kit` feature.
//!
//! It runs every op on odd sizes, empty shapes, all element types, and views that are permuted, stepped, flipped or
//! broadcast. Each case runs eagerly, and all but single scalar functions also as a compiled plan with constant operands.
//!
//! ```no_run
//! # let device = tensor_core::Device::host();
//! tensor_core::kit::check(&device);
//! ```

mod composites;
pub(crate) mod draw;
mod primitives;
mod series;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::draw::Draw;
use crate::op::Op;
use crate::prelude::*;
use crate::{Compiler, Error, Graph, Result, Scalar, TensorType};

/// Tests `device` with the default [`Kit`].
///
/// # Panics
/// If any case fails, with a line on each.
#[track_caller]
pub fn check(device: &Device) {
    let failures = Kit::default().run(device);
    assert!(failures.is_empty(), "{} cases fail on {device:?}:\n{}", failures.len(), failures.join("\n"));
}

/// A choice of cases. The same choice always gives the same cases.
#[derive(Clone, Debug, Default)]
pub struct Kit {
    seed: u64,
    filter: String,
}

impl Kit {
    /// Draws other shapes, layouts and values.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Keeps only the families whose names contain `filter`. A failure starts with its family's name, such as `conv`.
    pub fn filter(self, filter: &str) -> Self {
        Self { filter: filter.into(), ..self }
    }

    /// Runs the cases, and describes each that fails: its op, its operands, and the first wrong element.
    pub fn run(&self, device: &Device) -> Vec<String> {
        self.run_while(device, || true)
    }

    /// As [`Kit::run`], for as long as `goes_on`, which is asked before each case. The families take turns, so a run that is
    /// cut short has tried them all alike.
    pub fn run_while(&self, device: &Device, mut goes_on: impl FnMut() -> bool) -> Vec<String> {
        let mut failures = Vec::new();
        let rounds = 0..self.families().map(|&(_, count, _)| count).max().unwrap_or(0);
        let turns = rounds.flat_map(|index| self.families().map(move |family| (family, index)));
        for (&(name, _, make), index) in turns.filter(|((_, count, _), index)| index < count).take_while(|_| goes_on())
        {
            let case = make(&mut Draw::new((self.seed, name, index)), index).expect("the kit's cases are valid");
            let outcome = catch_unwind(AssertUnwindSafe(|| case.check(device)));
            if let Err(error) = outcome.unwrap_or_else(|_| Err(Error::Device("the backend panicked".into()))) {
                failures.push(format!("{name} {index}, seed {}: {error}\n    {case}", self.seed));
            }
        }
        failures
    }

    /// How many cases a whole run has.
    pub fn case_count(&self) -> usize {
        self.families().map(|&(_, count, _)| count).sum()
    }

    fn families(&self) -> impl Iterator<Item = &'static Family> {
        let all = primitives::FAMILIES.iter().chain(composites::FAMILIES).chain(series::FAMILIES);
        all.filter(|(name, ..)| name.contains(&self.filter))
    }
}

/// A name, a number of cases, and what makes the case of each index.
type Family = (&'static str, usize, fn(&mut Draw, usize) -> Result<Case>);

struct Case {
    op: Op,
    inputs: Vec<Tensor>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Each element stands alone, so its error is measured against its own size.
    Elementwise,
    /// Elements are sums, so errors are measured against the largest.
    Summed,
    /// A map whose result is written into a view of input 0.
    InPlace,
    /// The op, or reading its result, must give an [`Error::Index`].
    BadIndex,
}

impl Case {
    fn new(op: Op, inputs: impl Into<Vec<Tensor>>) -> Result<Self> {
        Ok(Self { op, inputs: inputs.into(), kind: Kind::Summed })
    }

    fn kind(self, kind: Kind) -> Result<Self> {
        Ok(Self { kind, ..self })
    }

    fn check(&self, device: &Device) -> Result<()> {
        if self.kind == Kind::BadIndex {
            return match self.eager(device) {
                Err(error) if matches!(error.root(), Error::Index(_)) => Ok(()),
                other => Err(Error::Device(format!("expected an index error, but got {other:?}"))),
            };
        }
        let expected = self.eager(&Device::host())?;
        let compare =
            |got: Vec<Tensor>| got.iter().zip(&expected).try_for_each(|(got, expected)| self.compare(got, expected));
        self.eager(device).and_then(compare).map_err(|error| error.at("eager"))?;
        if self.kind == Kind::Summed {
            self.planned(device).and_then(compare).map_err(|error| error.at("planned"))?;
        }
        Ok(())
    }

    fn eager(&self, device: &Device) -> Result<Vec<Tensor>> {
        let inputs = self.inputs.iter().map(|input| input.to(device)).collect::<Result<Vec<_>>>()?;
        let operands: Vec<&Tensor> = inputs.iter().collect();
        let results = match &self.op {
            Op::Map(program) if self.kind == Kind::InPlace => {
                let mut target = inputs[0].clone();
                target.view_mut()?.slice(-1, 1, i64::MAX, 2)?.map_assign(program.clone(), &operands[1..])?;
                vec![target]
            }
            op => Tensor::apply_many(op.clone(), &operands)?.into_vec(),
        };
        results.iter().map(|result| result.to(&Device::host())).collect()
    }

    /// Runs the op with every operand but the first as a constant. The second run meets used buffers and bound kernels.
    fn planned(&self, device: &Device) -> Result<Vec<Tensor>> {
        let input = Expr::input(TensorType::from(&self.inputs[0]));
        let constants: Vec<Expr> = self.inputs[1..].iter().map(Tensor::lazy).collect();
        let outputs = Expr::apply_many(self.op.clone(), &[&input].into_iter().chain(&constants).collect::<Vec<_>>())?;
        let plan = Compiler::new(device).compile(&Graph::new(vec![input], outputs.into_vec())?)?;
        plan.run(vec![self.inputs[0].clone().into()])?;
        let results = plan.run(vec![self.inputs[0].clone().into()])?;
        results.into_iter().map(|result| result.into_tensor()?.to(&Device::host())).collect()
    }

    fn compare(&self, got: &Tensor, expected: &Tensor) -> Result<()> {
        let (ty, wanted) = (TensorType::from(got), TensorType::from(expected));
        crate::error::ensure!(ty == wanted, Shape, "got {ty}, expected {wanted}");
        if !ty.dtype.is_real() {
            crate::error::ensure!(got.to_bytes()? == expected.to_bytes()?, Device, "the bytes differ");
            return Ok(());
        }
        let (values, wanted) = (got.to_scalars()?, expected.to_scalars()?);
        let sizes = wanted.iter().map(|value| value.to_f64().abs()).filter(|size| size.is_finite());
        let floor = if self.kind == Kind::Elementwise { 0.05 } else { sizes.fold(1.0, f64::max) };
        let agree = |got: Scalar, wanted: Scalar| match (got, wanted) {
            (Scalar::Float(got), Scalar::Float(wanted)) if wanted.is_finite() => {
                (got - wanted).abs() <= tolerance(ty.dtype) * wanted.abs().max(floor)
            }
            (Scalar::Float(got), Scalar::Float(wanted)) if wanted.is_nan() => got.is_nan(),
            _ => got == wanted,
        };
        let mut wrong = (0..values.len()).filter(|&at| !agree(values[at], wanted[at]));
        let Some(first) = wrong.next() else { return Ok(()) };
        let index = got.layout().unravel(first)?;
        let operand = |input: &Tensor| Ok(input.broadcast_to(got.shape())?.to_scalars()?[first].to_string());
        let from = match self.kind {
            Kind::Elementwise => self.inputs.iter().map(operand).collect::<Result<Vec<_>>>()?.join(", "),
            _ => String::new(),
        };
        let from = if from.is_empty() { from } else { format!(", from {from}") };
        let (count, total, got, wanted) = (wrong.count() + 1, values.len(), values[first], wanted[first]);
        crate::error::bail!(Device, "{count} of {total} elements differ; {index:?} is {got}, expected {wanted}{from}")
    }
}

/// The relative error allowed: some tens of units in the last place for wide floats, and a few for narrow ones.
fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e-12,
        DType::F32 => 2e-5,
        DType::F16 => 4e-3,
        DType::BF16 => 3e-2,
        _ => 0.0,
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.op)?;
        self.inputs.iter().try_for_each(|input| {
            let layout = input.layout();
            write!(f, "\n    {} with strides {:?} from {}", TensorType::from(input), layout.strides(), layout.offset())
        })
    }
}
