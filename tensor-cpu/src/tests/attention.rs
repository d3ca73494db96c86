//! Attention.

use tensor_core::op::Attention;

use super::*;

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn attention_matches_the_host(
        (items, heads, group) in (1..3usize, 1..3usize, 1..3usize), queries in size(70), keys in size(40),
        (depth, width) in (1..20usize, 1..20usize), (causal, zero_masked_rows, masked) in any::<(bool, bool, bool)>(),
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        let mut inputs = vec![
            random.tensor(&[items, heads * group, queries, depth], DType::F32)?,
            random.tensor(&[items, heads, keys, depth], DType::F32)?,
            random.tensor(&[items, heads, keys, width], DType::F32)?,
        ];
        if masked {
            let shape = [items, heads * group, queries, keys].map(|size| random.pick(&[1, size, size]));
            let hidden = f64::NEG_INFINITY;
            let values =
                random.pick(&[[0.0, 1.5, -2.0, hidden], [hidden, hidden, hidden, 0.0], [0.0, 0.0, f32::MIN.into(), 0.0]]);
            inputs.push(random.tensor_of(&shape, DType::F32, |random| Scalar::Float(random.pick(&values)))?);
        }
        let attention = Attention { scale: 1.5, causal, zero_masked_rows };
        check_eager(&inputs, 1e-5, |x| x[0].attention(&x[1], &x[2], x.get(3), attention))?;
    }
}

#[test]
fn a_key_that_a_graph_hides_may_be_nan() -> Result<()> {
    for queries in [1, 20] {
        let mut random = Random::new(0);
        let (q, v) = (random.tensor(&[1, 2, queries, 4], DType::F32)?, random.tensor(&[1, 2, 6, 4], DType::F32)?);
        let keys = random.tensor(&[1, 2, 5, 4], DType::F32)?.pad([(0, 1), (0, 0)], f64::NAN)?.lazy();
        let is_seen = Tensor::vector([true, true, true, true, true, false]).lazy();
        let attend = |q: &Expr| is_seen.where_(q.matmul(&keys.t()?), f64::NEG_INFINITY)?.softmax(-1)?.matmul(&v.lazy());
        assert!(!attend(&q.lazy())?.is_nan()?.any(.., false)?.value()?.item::<bool>()?);
        assert!(check_compiled(&q, 1e-5, attend)?.contains(&"Attention".into()));
    }
    Ok(())
}
