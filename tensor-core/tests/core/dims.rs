//! Symbolic integers against the same arithmetic on numbers.

use proptest::prelude::*;
use tensor_core::Dim;
use tensor_core::internal::DimExt;
use tensor_core::prelude::*;

use crate::{compile, input, run, seeded};

/// Applies each `(op, a, b)` to earlier results, of which the first are `seeds` and a few constants.
fn calculate(seeds: [Dim; 2], steps: &[(u8, usize, usize)]) -> Vec<Dim> {
    let mut values: Vec<Dim> = seeds.into_iter().chain([-2, 0, 1, 3].map(Dim::from)).collect();
    for &(op, a, b) in steps {
        let (a, b) = (&values[a % values.len()], &values[b % values.len()]);
        values.push(match op {
            0 => a + b,
            1 => a - b,
            2 => a * b.clamp(-9, 9),
            3 => a.min(b),
            4 => a.max(b),
            5 => a.div_floor(b.max(1)),
            6 => a.div_ceil(b.min(-1)),
            7 => a.is_equal(b),
            _ => a.is_less(b).select(a, 4),
        });
    }
    values
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn simplification_is_exact(
        sizes in prop::array::uniform2(0..7usize),
        steps in prop::collection::vec((0..9u8, 0..99usize, 0..99usize), 1..12),
    ) {
        let x = input(DType::U8, &["a", "b"]);
        let symbolic = calculate([x.dim(0).unwrap(), x.dim(1).unwrap()], &steps);
        let expected: Vec<i64> = calculate(sizes.map(Dim::from), &steps).iter().flat_map(Dim::known).collect();
        for (dim, value) in symbolic.iter().zip(&expected) {
            prop_assert!((dim.range().0..=dim.range().1).contains(value), "{dim} is {value}");
        }
        let plan = compile(&Device::host(), &[&x], &[&Expr::from_dims(symbolic).unwrap()]);
        let found = run(&plan, [Tensor::zeros(&sizes, DType::U8).unwrap()]).unwrap();
        prop_assert_eq!(found[0].to_vec::<i64>().unwrap(), expected);
    }
}

#[test]
fn usual_shape_arithmetic_cancels() {
    let (batch, length) = (Dim::symbol("batch"), Dim::symbol("length"));
    assert_eq!((&batch * &length * 768).div_floor(&length * &batch * 64), 12);
    assert_eq!((&length * 4 + 3).div_floor(2), &length * 2 + 1);
    assert_eq!(length.broadcast(&length.min(512)), Some(length.clone()));
    assert_eq!(length.is_equal(-1), 0);
    assert_eq!((length * 2 - 1).to_string(), "2*length - 1");
}
