//! Finding equal elements, and places in sorted ones.

use crate::error::{bail, ensure};
use crate::op::hosted::HostFunction;
use crate::op::shapes::{agree, exactly};
use crate::prelude::*;
use crate::{Dim, Result, TensorType, limits};

/// For each number, an integer that orders as it does. The two zeros are equal, as are all NaNs, which come last.
pub fn ordinals(x: &Tensor) -> Result<Vec<u64>> {
    const MIDDLE: u64 = 1 << 63;
    let wide = if x.dtype().is_float() { DType::F64 } else { x.dtype().total() };
    let mut bits = x.cast(wide)?.bitcast(DType::U64)?.to_vec::<u64>()?;
    for cell in &mut bits {
        // A float is a sign and a magnitude, whose bits grow with it.
        let magnitude = *cell & !MIDDLE;
        *cell = match wide {
            DType::F64 if magnitude > f64::INFINITY.to_bits() => u64::MAX,
            DType::F64 if *cell >= MIDDLE => MIDDLE - magnitude,
            DType::U64 => *cell,
            _ => *cell ^ MIDDLE,
        };
    }
    Ok(bits)
}

/// As [`ordinals`], for strings too: theirs are their places in sorted order.
fn keys(x: &Tensor) -> Result<Vec<u64>> {
    if x.dtype() != DType::String {
        return ordinals(x);
    }
    let strings = x.to_strings()?;
    let mut sorted = strings.clone();
    sorted.sort_unstable();
    Ok(strings.iter().map(|text| sorted.partition_point(|other| other < text) as u64).collect())
}

/// Groups the equal slices along the first axis. In sorted order it gives where each group first occurs, then which
/// group each slice is in, and then the size of each group.
pub(crate) struct Groups;

impl HostFunction for Groups {
    fn name(&self) -> &str {
        "Unique"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly("Unique", inputs)?;
        ensure!(x.dtype.is_real() || x.dtype == DType::String, DType, "the elements of {x} have no order");
        let lens = [Dim::unknown(), x.shape[0].clone(), Dim::unknown()];
        Ok(lens.into_iter().map(|len| TensorType::new(DType::I64, [len])).collect())
    }

    fn compute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (keys, len) = (keys(&inputs[0])?, inputs[0].shape()[0]);
        let mut inverse = Tensor::zeros(&[len], DType::I64)?;
        limits::check_room(4 * size_of::<i64>() as u64 * len as u64)?;
        let width = keys.len() / len.max(1);
        // An entry holds its slice's first key, so that most comparisons read nothing else.
        let rest = |at: usize| &keys[at * width..][width.min(1)..width];
        let compare = |a: &(u64, usize), b: &(u64, usize)| a.0.cmp(&b.0).then_with(|| rest(a.1).cmp(rest(b.1)));
        let mut entries = Vec::from_iter((0..len).map(|at| (keys.get(at * width).copied().unwrap_or(0), at)));
        entries.sort_unstable_by(compare);

        let (mut firsts, mut counts, groups) = (Vec::new(), Vec::new(), inverse.raw_mut::<i64>()?.0);
        for (group, number) in entries.chunk_by(|a, b| compare(a, b).is_eq()).zip(0..) {
            group.iter().for_each(|&(_, at)| groups[at] = number);
            firsts.extend(group.iter().map(|&(_, at)| at as i64).min());
            counts.push(group.len() as i64);
        }
        Ok(vec![Tensor::vector(firsts), inverse, Tensor::vector(counts)])
    }
}

/// `(sorted, values)` give the place of each value in its row of `sorted`, or in the only row.
pub(crate) struct Places {
    /// Whether a value goes after the elements that equal it.
    pub is_right: bool,
}

impl HostFunction for Places {
    fn name(&self) -> &str {
        "SearchSorted"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [sorted, values] = exactly("SearchSorted", inputs)?;
        let are_numbers = sorted.dtype == values.dtype && sorted.dtype.is_real();
        ensure!(are_numbers, DType, "cannot search {sorted} for {values}: they need one real type");
        let Some((_, batch)) = sorted.shape.split_last() else { bail!(Shape, "{sorted} has no axis to search") };
        let fits = batch.is_empty() || values.shape.split_last().is_some_and(|(_, own)| agree(own, batch));
        ensure!(fits, Shape, "cannot search {sorted} for {values}: all axes but the last must agree");
        Ok(vec![TensorType::new(DType::I64, &values.shape)])
    }

    fn compute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let [sorted, values] = exactly("SearchSorted", inputs)?;
        let mut places = Tensor::zeros(values.shape(), DType::I64)?;
        if !sorted.is_empty() && !values.is_empty() {
            let len = sorted.shape()[sorted.rank() - 1];
            let per_row = values.len() / (sorted.len() / len);
            let (sorted, values) = (ordinals(sorted)?, ordinals(values)?);
            for (at, (place, &value)) in places.as_mut_slice::<i64>()?.iter_mut().zip(&values).enumerate() {
                let row = &sorted[at / per_row * len..][..len];
                *place = row.partition_point(|&other| (other < value) | (self.is_right & (other == value))) as i64;
            }
        }
        Ok(vec![places])
    }
}
