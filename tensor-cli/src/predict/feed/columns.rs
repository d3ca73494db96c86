//! Which columns of a table feed each input of a model, and in what shape.

use anyhow::{Context, Result, bail, ensure};
use tensor_core::{DType, Tensor};
use tensor_onnx::{Model, ModelFile, Size, ValueInfo};

use super::categories::Categories;
use super::values::{Reader, Values};
use super::{Batch, Chunk};
use crate::predict::cell::Cell;
use crate::predict::names::{Names, listed};
use crate::predict::numbers::Decimal;
use crate::terminal::report;

/// An input, and the columns that feed it.
struct Binding {
    input: ValueInfo,
    dtype: DType,
    columns: Vec<String>,
    categories: Categories,
}

pub struct Columns(Vec<Binding>);

/// The sizes of one row of an input, with `None` for each that is open.
fn row_sizes(input: &ValueInfo) -> Vec<Option<usize>> {
    input.shape().map_or(vec![None], |shape| shape.iter().skip(1).map(Size::fixed).collect())
}

/// The number of values in one row of an input, if it is fixed.
fn fixed_width(input: &ValueInfo) -> Option<usize> {
    row_sizes(input).into_iter().try_fold(1, |width: usize, size| width.checked_mul(size?))
}

/// Whether a model has one input, with several values in a row.
fn is_matrix(model: &Model) -> bool {
    matches!(model.inputs(), [input] if fixed_width(input) != Some(1))
}

/// The columns of a model's only input, when nothing names them: all that are not kept or, if those are too few, all.
fn all_columns(input: &ValueInfo, names: &Names, keep: &[String]) -> Result<Vec<String>> {
    let kept = keep.iter().map(|name| names.place(name)).collect::<Result<Vec<_>>>()?;
    let named = |leaves_out: &[usize]| {
        let others =
            names.all.iter().enumerate().filter(|(place, name)| !name.is_empty() && !leaves_out.contains(place));
        Vec::from_iter(others.map(|(_, name)| name.clone()))
    };
    let (others, all) = (named(&kept), named(&[]));
    let fits = |columns: &[String]| fixed_width(input).map_or(!columns.is_empty(), |width| width == columns.len());
    let columns = match () {
        () if fits(&others) => others,
        () if fits(&all) => all,
        () => bail!(
            "the input {input} takes {} values, and the table has {} columns: {}. Name its columns with --input {}=A,B,C",
            fixed_width(input).unwrap_or(1),
            all.len(),
            listed(&all),
            input.name
        ),
    };
    report(format_args!("note: the input {:?} takes, in this order, the columns {}", input.name, listed(&columns)));
    Ok(columns)
}

impl Columns {
    /// The names that a table is likely to have.
    pub fn expected(model: &Model, chosen: &[(String, Vec<String>)]) -> Vec<String> {
        let own = |input: &ValueInfo| if is_matrix(model) { Vec::new() } else { vec![input.name.clone()] };
        let of = |input: &ValueInfo| chosen_for(input, chosen).unwrap_or_else(|| own(input));
        model.inputs().iter().flat_map(of).collect()
    }

    /// Gives each input the columns that are `chosen` for it, or else that of its name, or else as [`all_columns`] says.
    pub fn bind(
        model: &Model,
        file: &ModelFile,
        chosen: &[(String, Vec<String>)],
        names: &Names,
        keep: &[String],
    ) -> Result<Self> {
        let inputs = Vec::from_iter(model.inputs().iter().map(|input| input.name.clone()));
        ensure!(!inputs.is_empty(), "the model has no input");
        for (name, _) in chosen {
            ensure!(inputs.contains(name), "the model has no input {name:?}, only {}", listed(&inputs));
        }
        let bind = |input: &ValueInfo| {
            let dtype = input.dtype().filter(|dtype| dtype.is_real() || *dtype == DType::String);
            let dtype = dtype.with_context(|| format!("a table cannot feed the input {input}"))?;
            // A matrix named `X` is not fed by a column `x` that is one of its features.
            let has_features =
                is_matrix(model) && fixed_width(input).is_some_and(|width| names.all.len() >= width + keep.len());
            let has_own = !has_features && names.find(&input.name)?.is_some();
            let columns = match chosen_for(input, chosen) {
                Some(columns) => columns,
                None if has_own => vec![input.name.clone()],
                None if inputs.len() == 1 => all_columns(input, names, keep)?,
                None => bail!(
                    "there is no column for the input {0:?}, only {1}. Name one with --input {0}=COLUMN",
                    input.name,
                    listed(&names.all)
                ),
            };
            let categories =
                if dtype == DType::String { Categories::of(file, &input.name) } else { Categories::default() };
            Ok(Binding { input: input.clone(), dtype, columns, categories })
        };
        model.inputs().iter().map(bind).collect::<Result<_>>().map(Self)
    }

    /// The columns of the inputs whose types are wanted, in the order in which [`Columns::fill`] takes their cells.
    pub fn names(&self, is_wanted: impl Fn(DType) -> bool) -> Vec<String> {
        self.0.iter().filter(|binding| is_wanted(binding.dtype)).flat_map(|binding| binding.columns.clone()).collect()
    }

    /// About how many values a row has.
    pub fn width(&self) -> usize {
        let widths = self.0.iter().map(|binding| fixed_width(&binding.input).unwrap_or(binding.columns.len()));
        widths.fold(0, usize::saturating_add)
    }

    /// Makes batches of the cells that follow each row's `kept` ones. A row with a bad cell gets a fault instead.
    pub fn fill(&self, chunk: &mut Chunk, kept: usize, decimal: Decimal) -> Result<()> {
        let mut reader = Reader { decimal, warnings: &mut chunk.warnings };
        let empty = || Vec::from_iter(self.0.iter().map(|binding| Values::new(binding.dtype)));
        let (mut own, mut gathered, mut rows) = (empty(), empty(), Vec::new());
        for (place, row) in chunk.rows.iter_mut().enumerate().filter(|(_, row)| row.fault.is_none()) {
            if let Err(fault) = self.read_row(&mut row.cells[kept..], &mut own, &mut reader) {
                row.fault = Some(fault);
                continue;
            }
            // Lists of another length start another batch.
            if own.iter().zip(&gathered).any(|(own, all)| own.len() * rows.len() != all.len()) {
                chunk.batches.push(self.batch(std::mem::take(&mut rows), std::mem::replace(&mut gathered, empty()))?);
            }
            gathered.iter_mut().zip(&mut own).for_each(|(all, own)| all.append(own));
            rows.push(place);
        }
        if !rows.is_empty() {
            chunk.batches.push(self.batch(rows, gathered)?);
        }
        Ok(())
    }

    fn read_row(&self, cells: &mut [Cell], values: &mut [Values], reader: &mut Reader) -> Result<(), String> {
        let mut cells = cells.iter_mut().map(std::mem::take);
        for (binding, values) in self.0.iter().zip(values) {
            values.clear();
            for (column, cell) in binding.columns.iter().zip(&mut cells) {
                let outcome = reader.read(cell, column, &binding.categories, values);
                outcome.map_err(|cause| format!("column {column:?}: {cause}"))?;
            }
            if binding.open_size(values.len()).is_none() {
                let (columns, input) = (listed(&binding.columns), &binding.input);
                return Err(format!("the {} values in {columns} do not fill a row of the input {input}", values.len()));
            }
        }
        Ok(())
    }

    fn batch(&self, rows: Vec<usize>, values: Vec<Values>) -> Result<Batch> {
        let input = |(binding, values): (&Binding, Values)| {
            Ok((binding.input.name.clone(), binding.tensor(values, rows.len())?))
        };
        Ok(Batch { inputs: self.0.iter().zip(values).map(input).collect::<Result<_>>()?, rows, lengths: Vec::new() })
    }
}

fn chosen_for(input: &ValueInfo, chosen: &[(String, Vec<String>)]) -> Option<Vec<String>> {
    let columns = chosen.iter().filter(|(name, _)| *name == input.name).flat_map(|(_, columns)| columns.clone());
    Some(Vec::from_iter(columns)).filter(|columns| !columns.is_empty())
}

impl Binding {
    /// The size of a row's last open axis, if `count` values fill it. Any other open axis has size 1.
    fn open_size(&self, count: usize) -> Option<usize> {
        let Some(shape) = self.input.shape() else { return Some(count) };
        let sizes = || shape.iter().skip(1).map(Size::fixed);
        let fixed = sizes().flatten().fold(1, usize::saturating_mul);
        let fits = if sizes().any(|size| size.is_none()) { count.is_multiple_of(fixed) } else { count == fixed };
        count.checked_div(fixed).filter(|_| fits)
    }

    fn tensor(&self, values: Values, rows: usize) -> Result<Tensor> {
        let mut sizes = row_sizes(&self.input);
        if let Some(open) = sizes.iter_mut().rfind(|size| size.is_none()) {
            *open = self.open_size(values.len() / rows);
        }
        values.into_tensor(&Vec::from_iter([rows].into_iter().chain(sizes.into_iter().map(|size| size.unwrap_or(1)))))
    }
}
