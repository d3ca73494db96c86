//! Matrix products, eager and with packed weights and epilogues.

use super::*;

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn products_of_any_views_match_the_host(
        batch in prop::collection::vec(size(3), 0..3), m in size(30), k in size(70), n in size(80), dtype in float(),
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        let dtype = [DType::F64, DType::I64, DType::I32].get(random.below(12)).copied().unwrap_or(dtype);
        let shapes =
            [[random.broadcastable(&batch), vec![m, k]].concat(), [random.broadcastable(&batch), vec![k, n]].concat()];
        let inputs = [random.tensor(&shapes[0], dtype)?, random.tensor(&shapes[1], dtype)?];
        check_eager(&inputs, tolerance(dtype), |x| x[0].matmul(&x[1]))?;
    }

    #[test]
    fn small_products_match_the_host(m in size(17), k in size(17), n in size(17), seed: u64) {
        let mut random = Random::new(seed);
        let inputs = [random.tensor(&[m, k], DType::F32)?, random.tensor(&[k, n], DType::F32)?];
        check_eager(&inputs, tolerance(DType::F32), |x| x[0].matmul(&x[1]))?;
    }

    #[test]
    fn packed_products_with_epilogues_match_the_host(
        batch in prop::collection::vec(size(3), 0..2), m in size(20), k in size(70), n in size(90), dtype in float(),
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        let shape = [random.broadcastable(&batch), vec![k, n]].concat();
        let (x, w) = (random.tensor(&[batch, vec![m, k]].concat(), dtype)?, random.tensor(&shape, dtype)?);
        check_compiled(&x, 4.0 * tolerance(dtype), |input| epilogue(input.matmul(&w.lazy())?, x.rank() - 1, seed))?;
    }
}

#[test]
fn one_row_streams_wide_packed_weights() -> Result<()> {
    let mut random = Random::new(0);
    for dtype in [DType::F32, DType::F16, DType::BF16] {
        let (x, w, bias) =
            (random.tensor(&[1, 21], dtype)?, random.tensor(&[21, 603], dtype)?, random.tensor(&[603], dtype)?);
        let ops = check_compiled(&x, 2.0 * tolerance(dtype), |x| x.matmul(&w.lazy())?.add(bias.lazy())?.relu())?;
        assert!(ops.iter().any(|name| name == "MatMul+Map"), "{ops:?}");
    }
    Ok(())
}

#[test]
fn an_empty_inner_axis_gives_zeros() -> Result<()> {
    for (dtype, rows) in [(DType::F32, 2), (DType::F32, 300), (DType::F16, 9)] {
        let (a, b) = (Tensor::zeros(&[rows, 0], dtype)?, Tensor::zeros(&[0, 5], dtype)?);
        check(&Tensor::zeros(&[rows, 5], dtype)?, 0.0, |device| a.to(device)?.matmul(&b))?;
    }
    Ok(())
}

#[test]
fn many_rows_are_cut_into_blocks() -> Result<()> {
    let mut random = Random::new(0);
    [DType::F32, DType::F64].into_iter().try_for_each(|dtype| {
        let inputs = [random.tensor(&[301, 9], dtype)?, random.tensor(&[9, 35], dtype)?];
        check_eager(&inputs, 1e-5, |x| x[0].matmul(&x[1]))
    })
}

#[test]
fn an_epilogue_may_change_the_type_and_keeps_nan() -> Result<()> {
    let x = Tensor::from_slice(&[1.0, 2.0, f32::NAN, 0.0, -3.0, 50.0], &[3, 2])?;
    let w = Tensor::from_fn(&[2, 19], |index| (index[0] * 3 + index[1]) as f32)?;
    check_compiled(&x, 0.0, |x| x.matmul(&w.lazy())?.relu())?;
    check_compiled(&x, 0.0, |x| x.matmul(&w.lazy())?.relu()?.cast(DType::U8)).map(drop)
}
