//! Views against plain index arithmetic, and the value semantics of writes.

use proptest::prelude::*;
use tensor_core::Result;
use tensor_core::prelude::*;

use crate::{assert_fails, seeded};

fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_vec((0..shape.iter().product::<usize>() as i32).collect(), shape).unwrap()
}

/// Python's `range(size)[start:end:step]`.
fn python_slice(size: i64, start: i64, end: i64, step: i64) -> Vec<i32> {
    let wrap = |index: i64| if index < 0 { index + size } else { index };
    let (start, end) = (wrap(start), wrap(end));
    let all = (0..size).map(|index| index as i32);
    if step > 0 {
        all.filter(|&i| i64::from(i) >= start && i64::from(i) < end).step_by(step as usize).collect()
    } else {
        all.rev().filter(|&i| i64::from(i) <= start && i64::from(i) > end).step_by(-step as usize).collect()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn slices_follow_python(size in 0..6i64, start in -8..8i64, end in -8..8i64, step in -3..4i64) {
        prop_assume!(step != 0);
        let x = counting(&[size as usize]);
        let slice = x.slice(0, start, end, step).unwrap();
        prop_assert!(slice.shares_memory(&x));
        prop_assert_eq!(slice.to_vec::<i32>().unwrap(), python_slice(size, start, end, step));
    }

    #[test]
    fn a_reshape_of_any_view_keeps_row_major_order(
        sizes in prop::array::uniform4(0..4usize),
        axes in Just([0, 1, 2, 3]).prop_shuffle(),
        regrouped in Just([0usize, 1, 2, 3]).prop_shuffle(),
        step in prop::sample::select(vec![1, 2, -1]),
    ) {
        let (start, end) = if step > 0 { (0, i64::MAX) } else { (-1, i64::MIN) };
        let view = counting(&sizes).slice(1, start, end, step).unwrap().permute(axes).unwrap();
        let [a, b, c, d] = regrouped.map(|axis| view.shape()[axis]);
        let reshaped = view.reshape([a * b, 1, c, d]).unwrap();
        for ordinal in 0..view.len() {
            let at = |x: &Tensor| x.get::<i32>(&x.layout().unravel(ordinal).unwrap()).unwrap();
            prop_assert_eq!(at(&reshaped), at(&view));
        }
    }
}

#[test]
fn a_reshape_copies_only_when_strides_cannot_express_it() -> Result<()> {
    let x = counting(&[2, 3, 4]);
    let channels_last = x.permute([2, 0, 1])?;
    assert!(channels_last.reshape([2, 2, 6])?.shares_memory(&x));
    assert!(x.flip(..)?.reshape([24])?.shares_memory(&x));
    assert!(x.broadcast_to([5, 2, 3, 4])?.reshape([5, 24])?.shares_memory(&x));
    assert!(!channels_last.reshape([24])?.shares_memory(&x));
    Ok(())
}

#[test]
fn indices_and_ordinals_convert_within_bounds() -> Result<()> {
    let x = counting(&[2, 3, 4]).t()?;
    assert_eq!(x.layout().ravel(&[1, 2, 0])?, 18);
    assert_eq!(x.layout().unravel(18)?, [1, 2, 0]);
    assert_eq!(x.layout().position(&[1, 2, 0])?, 14);
    assert_fails(x.layout().unravel(24), "out of range");
    assert_fails(x.layout().ravel(&[1, 2]), "out of range");
    Ok(())
}

#[test]
fn a_write_is_not_seen_through_other_views() -> Result<()> {
    let x = counting(&[3]);
    let mut repeated = x.broadcast_to([2, 3])?.clone();
    repeated.set(&[0, 0], 7)?;
    assert_eq!(repeated.to_vec::<i32>()?, [7, 1, 2, 0, 1, 2]);
    let mut y = x.clone();
    y.add_assign(x.flip(0))?;
    assert_eq!((x.to_vec::<i32>()?, y.to_vec::<i32>()?), (vec![0, 1, 2], vec![2, 2, 2]));
    assert_fails(y.add_assign(&repeated), "cannot write [2, 3] to [3]");
    Ok(())
}

#[test]
fn a_bitcast_regroups_bytes() -> Result<()> {
    let bytes = Tensor::vector([9u8, 1, 0, 2, 0]);
    assert_eq!(bytes.narrow(0, 1, 4)?.bitcast(DType::U16)?.to_vec::<u16>()?, [1, 2]);
    assert_fails(bytes.bitcast(DType::U16), "whole number");
    Ok(())
}
