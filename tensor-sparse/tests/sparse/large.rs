//! Shapes that have no dense form, and matrices large enough to be cut up for threads. The reference is a map.

use std::collections::BTreeMap;

use tensor_autograd::prelude::*;
use tensor_core::Result;
use tensor_sparse::SparseTensor;

use crate::harness::*;
use crate::refusal;

type Entries = BTreeMap<Vec<i64>, f64>;

const VAST: usize = 1 << 40;
const LAST: i64 = VAST as i64 - 1;

fn summed(entries: impl IntoIterator<Item = (Vec<i64>, f64)>) -> Entries {
    let mut sums = Entries::new();
    entries.into_iter().for_each(|(index, value)| *sums.entry(index).or_default() += value);
    sums
}

fn build(entries: &[(Vec<i64>, f64)], shape: &[usize], device: &Device) -> Result<SparseTensor> {
    let indices =
        Tensor::from_vec(entries.iter().flat_map(|entry| entry.0.clone()).collect(), &[entries.len(), shape.len()])?;
    let values = Tensor::from_scalars(entries.iter().map(|entry| entry.1), DType::F32, &[entries.len()])?;
    SparseTensor::from_coo(&indices, &values.to(device)?, shape)
}

#[track_caller]
fn holds(x: Result<SparseTensor>, expected: impl IntoIterator<Item = (impl Into<Vec<i64>>, f64)>) {
    let x = x.unwrap();
    let (indices, values): (Vec<Vec<i64>>, Vec<f64>) =
        expected.into_iter().map(|(index, value)| (index.into(), value)).unzip();
    assert!(x.indices().unwrap().to_vec::<i64>().unwrap() == indices.concat(), "{x:?} has other indices");
    assert!(numbers(x.values()).unwrap() == values, "{x:?} has other values");
}

#[test]
fn shapes_past_two_to_the_64_work() -> Result<()> {
    for device in &*DEVICES {
        let entries =
            [(vec![LAST, 5, LAST], 1.0), (vec![LAST, 5, 2], 2.0), (vec![0, 2, 5], 3.0), (vec![LAST, 5, LAST], 4.0)];
        let x = build(&entries, &[VAST; 3], device)?;
        holds(Ok(x.clone()), [([0, 2, 5], 3.0), ([LAST, 5, 2], 2.0), ([LAST, 5, LAST], 5.0)]);
        let y = x.transpose(1, 2)?;
        holds(x.sub(&y)?.narrow(0, 0, 7), [([0, 2, 5], 3.0), ([0, 5, 2], -3.0)]);
        holds(x.mul(&x.slice(1, 0, 1, 1)?.add(&x.index_select(1, &Tensor::vector([2]))?)?), [([0, 2, 5], 9.0)]);
        holds(x.sum([1, 2], false), [([0], 3.0), ([LAST], 7.0)]);
        holds(x.neg()?.max(.., false), [([], 0.0)]);
        holds(x.mean(.., false), [([], 10.0 / 2f64.powi(120))]);
        assert!((x.logsumexp(.., false)?.item::<f32>()? - 120.0 * 2f32.ln()).abs() < 1e-4);
        holds(x.sparse_matmul(&y), [([0, 2, 2], 9.0), ([LAST, 5, 5], 29.0)]);
        let square = x.reshape(&[1 << 60, 1 << 60])?;
        let expected =
            [([0, (2 << 40) + 5], 3.0), ([LAST << 20, (5 << 40) + 2], 2.0), ([LAST << 20, (6 << 40) - 1], 5.0)];
        holds(Ok(square.clone()), expected);
        holds(square.reshape(&[VAST; 3]), summed(entries));
        holds(square.sparse_matmul(&square.t()?), [([0, 0], 9.0), ([LAST << 20; 2], 29.0)]);
        holds(
            SparseTensor::concat(&[&x, &x], 0)?.slice(0, -1, 0, -LAST - 1)?.sum([1, 2], false),
            [([0], 7.0), ([1], 7.0)],
        );
        assert!(refusal(x.to_dense()).contains("too many elements"));
        assert!(refusal(square.repeat(&[8, 1])).contains("limit"));
    }
    Ok(())
}

/// Small whole numbers in a band, spread evenly, or crowded into a few rows.
fn triplets(draw: &mut Draw, size: usize, len: usize, kind: usize) -> Vec<(Vec<i64>, f64)> {
    let shift = draw.below(4);
    let entry = |at: usize| {
        let (row, column) = match kind {
            0 => (at % size, (at % size + at / size + shift) % size),
            1 => (draw.below(size), draw.below(size)),
            _ => (size / (1 + draw.below(size)) - 1, draw.below(size)),
        };
        (vec![row as i64, column as i64], 1.0 + draw.below(3) as f64)
    };
    (0..len).map(entry).collect()
}

#[test]
fn work_that_is_cut_up_gives_the_same_entries() -> Result<()> {
    const SIZE: usize = 12_000;
    let draw = &mut Draw::new(1, &DEVICES[1], DType::F32);
    for kind in 0..3 {
        let (first, second) = (triplets(draw, SIZE, 70_000, kind), triplets(draw, SIZE, 24_000, kind));
        let (expected, sum) = (summed(first.clone()), summed([first.clone(), second.clone()].concat()));
        let mut rows = vec![0.0; SIZE];
        first.iter().for_each(|(index, value)| rows[index[0] as usize] += value * (index[1] % 7) as f64);
        let x = Tensor::from_scalars((0..SIZE).map(|at| at % 7), DType::F32, &[SIZE, 1])?.repeat([1, 3])?;
        for device in &DEVICES[1..] {
            let (a, b) = (build(&first, &[SIZE; 2], device)?, build(&second, &[SIZE; 2], device)?);
            holds(Ok(a.clone()), expected.clone());
            holds(a.add(&b), sum.clone());
            assert!(numbers(&a.matmul(&x)?.select(1, 2)?)? == rows && numbers(&a.matmul(&x.select(1, 0)?)?)? == rows);
            let dots = expected.keys().map(|index| (index.clone(), (index[0] % 7 * (index[1] % 7) * 3) as f64));
            holds(a.sampled_matmul(&x.to(device)?, &x.t()?), dots);
        }
    }
    Ok(())
}

#[test]
fn a_product_of_millions_of_terms_matches_the_dense_one() -> Result<()> {
    const SIZE: usize = 700;
    let draw = &mut Draw::new(2, &DEVICES[1], DType::F32);
    for (kind, len) in [(0, 8 * SIZE), (1, 60 * SIZE), (2, 30 * SIZE)] {
        let (first, second) = (triplets(draw, SIZE, len, kind), triplets(draw, SIZE, len, kind.min(1)));
        let (a, b) = (build(&first, &[SIZE; 2], &DEVICES[1])?, build(&second, &[SIZE; 2], &DEVICES[1])?);
        let (found, expected) = (a.sparse_matmul(&b)?, a.matmul(&b.to_dense()?)?.to_vec::<f32>()?);
        let entries = (0..).zip(expected).filter(|entry| entry.1 != 0.0);
        holds(Ok(found), entries.map(|(at, value)| ([at / SIZE as i64, at % SIZE as i64], value.into())));
    }
    Ok(())
}

/// Stretches of rows, each the one before moved along, that now and then break off. Some are runs of columns.
fn stencil(draw: &mut Draw, size: usize) -> Vec<(Vec<i64>, f64)> {
    let (mut entries, mut columns, mut step) = (Vec::new(), Vec::new(), 0);
    for row in 0..size as i64 {
        if draw.below(50) == 0 {
            let (first, gap) = (draw.below(size), draw.pick(&[1, 1, 3]));
            columns = (0..draw.pick(&[0, 1, 3, 9, 20, 64, 70])).map(|at| (first + at * gap) as i64).collect();
            step = draw.pick(&[1, 1, 1, 0, 2, -1]);
        }
        columns.iter_mut().for_each(|column| *column = (*column + step).rem_euclid(size as i64));
        entries.extend(columns.iter().map(|&column| (vec![row, column], 1.0 + draw.below(3) as f64)));
    }
    entries
}

#[test]
fn regular_rows_give_the_same_entries_as_any_others() -> Result<()> {
    const SIZE: usize = 300;
    for seed in 0..6 {
        let draw = &mut Draw::new(seed, &DEVICES[1], DType::F32);
        let (first, second) = (stencil(draw, SIZE), stencil(draw, SIZE));
        let moved = first.iter().map(|(at, value)| (vec![at[0], (at[1] + 2) % SIZE as i64], *value)).collect();
        let a = build(&first, &[SIZE; 2], &DEVICES[1])?;
        let few = first.iter().step_by(11).cloned().chain(triplets(draw, SIZE, SIZE, 1)).collect();
        for other in [second, moved, few] {
            let b = build(&other, &[SIZE; 2], &DEVICES[1])?;
            let sum = summed([first.clone(), other].concat());
            holds(a.add(&b), sum.clone());
            holds(b.add(&a), sum);
            let expected = (0..).zip(a.to_dense()?.matmul(&b.to_dense()?)?.to_vec::<f32>()?);
            let entries = expected.filter(|entry| entry.1 != 0.0);
            holds(a.sparse_matmul(&b), entries.map(|(at, value)| ([at / SIZE as i64, at % SIZE as i64], value.into())));
        }
    }
    Ok(())
}

#[test]
fn rows_of_any_two_lengths_add_up() -> Result<()> {
    const SHAPE: [usize; 2] = [900, 700];
    let draw = &mut Draw::new(3, &DEVICES[1], DType::F32);
    for lengths in [&[0, 1, 2, 5, 60, 127, 128, 600][..], &[0, 0, 0, 0, 0, 1], &[0, 1, 126, 127]] {
        let [first, second] = [1.0, 2.0].map(|value| {
            let mut entries = Vec::new();
            for row in 0..SHAPE[0] {
                let (start, len) = (draw.below(100), draw.pick(lengths));
                entries.extend((start..start + len).map(|column| (vec![row as i64, column as i64], value)));
            }
            entries
        });
        let (a, b) = (build(&first, &SHAPE, &DEVICES[1])?, build(&second, &SHAPE, &DEVICES[1])?);
        holds(a.add(&b), summed([first, second].concat()));
    }
    Ok(())
}

/// A dense form of this matrix, or of its gradient, would take 160 GB.
#[test]
fn gradients_stay_sparse_and_can_be_differentiated_again() -> Result<()> {
    const SIZE: usize = 200_000;
    for device in &DEVICES[1..] {
        let values = Var::parameter(Tensor::vector([2.0f32, 3.0]).to(device)?);
        let a = SparseTensor::from_triplets(&Tensor::vector([0, 9]), &Tensor::vector([7, 0]), &values, [SIZE; 2])?;
        let x = Var::parameter(Tensor::full(&[SIZE], 5, DType::F32)?.to(device)?);
        // The loss is 2 x[7] + 3 x[0] + 3 * 2 x[7].
        let loss = a.add(&a.sparse_matmul(&a)?)?.matmul(&x)?.sum(.., false)?;
        let first = loss.backward_with(tensor_autograd::Backward::default().differentiable())?;
        assert_eq!(first.get(&values).unwrap().to_vec::<f32>()?, [20.0, 15.0]);
        assert_eq!(first.get(&x).unwrap().to_vec::<f32>()?[..8], [3.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 8.0]);
        let second = first.var(&x).unwrap().sum(.., false)?.backward()?;
        assert_eq!(second.get(&values).unwrap().to_vec::<f32>()?, [4.0, 3.0]);
    }
    Ok(())
}
