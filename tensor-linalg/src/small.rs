//! Gaussian elimination of small matrices, on which faer's blocked code spends most of its time setting up.
//!
//! A matrix is a slice that holds it column by column.

use crate::batch::Real;

/// Up to this side, these loops were measured to be quicker than faer.
pub(crate) const MAX_SIZE: usize = 32;
/// faer substitutes several right-hand sides at once, which pays when there are more than a few.
pub(crate) const MAX_COLUMNS: usize = 4;

fn subtract<T: Real>(target: &mut [T], source: &[T], factor: T) {
    target.iter_mut().zip(source).for_each(|(target, &source)| *target -= source * factor);
}

/// Replaces a matrix by its LU factors, with each column's largest element as its pivot. It notes where each row came
/// `from` and went `to`, and gives the number of swaps.
pub(crate) fn factor<T: Real>(matrix: &mut [T], from: &mut [usize], to: &mut [usize]) -> usize {
    let (size, mut swaps) = (from.len(), 0);
    from.iter_mut().zip(0..).for_each(|(origin, row)| *origin = row);
    for step in 0..size {
        let magnitudes = matrix[step * size..][step..size].iter().map(|&element| f64::abs(element.into()));
        let (_, best) =
            magnitudes.zip(step..).fold((0.0, step), |best, next| if next.0 > best.0 { next } else { best });
        if best != step {
            matrix.chunks_exact_mut(size).for_each(|column| column.swap(step, best));
            from.swap(step, best);
            swaps += 1;
        }
        let (column, later) = matrix[step * size..].split_at_mut(size);
        let (pivot, multipliers) = (column[step], &mut column[step + 1..]);
        multipliers.iter_mut().for_each(|element| *element /= pivot);
        for other in later.chunks_exact_mut(size) {
            let factor = other[step];
            subtract(&mut other[step + 1..], multipliers, factor);
        }
    }
    from.iter().zip(0..).for_each(|(&origin, row)| to[origin] = row);
    swaps
}

/// Solves with the lower triangle of such factors, and then with the upper, in place.
pub(crate) fn substitute<T: Real>(triangles: &[T], x: &mut [T]) {
    let columns = triangles.chunks_exact(x.len()).enumerate();
    for (step, column) in columns.clone() {
        let known = x[step];
        subtract(&mut x[step + 1..], &column[step + 1..], known);
    }
    for (step, column) in columns.rev() {
        let known = x[step] / column[step];
        x[step] = known;
        subtract(&mut x[..step], column, known);
    }
}
