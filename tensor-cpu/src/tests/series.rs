//! Choosing, sorting and recurrent layers. The kit has their smaller cases, and those of padding and resizing.

use tensor_core::kit::Kit;
use tensor_core::op::Op;

use super::*;

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn the_top_elements_match_the_host(len in prop_oneof![0..9usize, 250..1500usize], largest: bool, seed: u64) {
        use DType::*;
        let mut random = Random::new(seed);
        let (dtype, axis) = (random.pick(&[F32, F32, F64, F16, I64, I32, U8, I8, U64]), random.below(2));
        let (edges, count) = (random.edges(dtype)?.to_scalars()?, [random.below(9).min(len), random.below(len + 1)]);
        let (count, mut rising) = (random.pick(&count), 0);
        let value = |random: &mut Random| {
            rising += 1;
            if random.one_in(8) { random.pick(&edges) } else { Scalar::Int(rising / 7 % 120) }
        };
        let x = random.tensor_of(&[[len, 2], [2, len]][axis], dtype, value)?;
        check_eager(std::slice::from_ref(&x), 0.0, |x| Ok(x[0].topk(count, axis, largest)?.0))?;
        check_eager(std::slice::from_ref(&x), 0.0, |x| Ok(x[0].topk(count, axis, largest)?.1))?;
        check_eager(std::slice::from_ref(&x), 0.0, |x| x[0].argsort(axis, largest))?;
        if len > 0 {
            check_eager(&[x], 0.0, |x| Tensor::apply(Op::ArgReduce { axis, max: largest, last: seed % 2 == 0 }, &[&x[0]]))?;
        }
    }
}

#[test]
fn top_k_is_one_step_with_two_outputs() -> Result<()> {
    let x = Expr::input(TensorType::new(DType::F32, [4]));
    let (values, indices) = x.topk(2, 0, true)?;
    let plan = Compiler::new(&DEVICES[0].1[0]).compile(&Graph::new(vec![x], vec![values, indices])?)?;
    let (outputs, steps) = plan.profile(vec![Tensor::vector([1.0f32, 4.0, 2.0, 4.0]).into()])?;
    assert_eq!(Vec::from_iter(steps.iter().map(|step| (step.op.as_str(), step.on_host))), [("TopK", false)]);
    assert_eq!(outputs[0].as_tensor()?.to_vec::<f32>()?, [4.0, 4.0]);
    assert_eq!(outputs[1].as_tensor()?.to_vec::<i64>()?, [1, 3]);
    Ok(())
}

#[test]
fn the_largest_of_many_bytes_needs_no_wider_copy() -> Result<()> {
    let x = Tensor::zeros(&[1 << 20], DType::U8)?.pad([(0, 1)], 7)?.to(&DEVICES[0].1[0])?;
    let limits = tensor_core::Limits::default().tensor_bytes(2 << 20);
    assert_eq!(limits.enforce(|| x.argmax(0, false))?.item::<i64>()?, 1 << 20);
    Ok(())
}

#[test]
fn every_instruction_set_passes_the_kits_cases() {
    for (seed, device) in (0..).zip(DEVICES.iter().flat_map(|(_, devices)| devices)) {
        for family in ["pad", "resample", "recurrent", "attention_with"] {
            assert_eq!(Kit::default().seed(seed).filter(family).run(device), [""; 0]);
        }
    }
}
