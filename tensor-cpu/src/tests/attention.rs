//! Attention.

use tensor_core::op::{Attention, Op, Scoring};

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

    #[test]
    fn windows_lengths_and_narrow_caches_match_the_host(
        (items, heads, group) in (1..3usize, 1..3usize, 1..4usize), queries in prop_oneof![1..9usize, 9..40usize],
        keys in size(90), (depth, width) in (1..40usize, 1..140usize), (causal, has_lengths) in any::<(bool, bool)>(),
        window in prop::option::of(0..50usize), seed: u64,
    ) {
        let mut random = Random::new(seed);
        let stored = random.pick(&[DType::F32, DType::F16, DType::BF16]);
        let mut inputs = vec![
            random.tensor(&[items, heads * group, queries, depth], DType::F32)?,
            random.tensor(&[items, heads, keys, depth], stored)?,
            random.tensor(&[items, heads, keys, width], stored)?,
        ];
        if has_lengths {
            let length = |random: &mut Random| Scalar::Int(random.below(keys + 4) as i64 - 1);
            inputs.push(random.tensor_of(&[items], DType::I64, length)?);
        }
        let scoring = Scoring { has_lengths, window, ..Scoring::default() };
        let op = Op::AttentionWith(Attention { scale: 0.3, causal, zero_masked_rows: true }, scoring);
        check_eager(&inputs, 1e-5, |x| Tensor::apply(op.clone(), &x.iter().collect::<Vec<_>>()))?;
    }
}

#[test]
fn guessed_queries_have_the_bits_of_single_ones() -> Result<()> {
    let (mut random, cpu) = (Random::new(0), crate::device());
    let q = random.tensor(&[1, 4, 7, 24], DType::F32)?.to(&cpu)?;
    let (k, v) =
        (random.tensor(&[1, 2, 99, 24], DType::F32)?.to(&cpu)?, random.tensor(&[1, 2, 99, 24], DType::F32)?.to(&cpu)?);
    let causal = Attention::new(0.2).causal(true);
    let together = q.attention(&k, &v, None, causal)?;
    for query in 0..7 {
        let (k, v) = (k.narrow(2, 0, 93 + query)?, v.narrow(2, 0, 93 + query)?);
        let alone = q.narrow(2, query, 1)?.attention(&k, &v, None, causal)?;
        assert_eq!(alone.to_vec::<f32>()?, together.narrow(2, query, 1)?.to_vec::<f32>()?);
    }
    Ok(())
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
