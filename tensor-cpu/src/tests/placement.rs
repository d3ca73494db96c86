//! Kernels that write into a concatenation or over their input, and that are bound once for many runs.

use tensor_core::Dim;
use tensor_core::op::{Conv, Pool};

use super::*;

/// One of many kinds of kernel that keep the shape of images with `channels`.
fn producer(x: &Expr, channels: usize, random: &mut Random) -> Result<Expr> {
    let kind = random.below(11);
    let mut constant = |shape: &[usize], dtype| random.tensor(shape, dtype).map(|tensor| tensor.lazy());
    let (pointwise, depthwise) = ([channels, channels, 1, 1], Conv::new(2).padding(1).groups(channels));
    match kind {
        0 => x.conv(&constant(&[channels, channels, 3, 3], DType::F32)?, None, &Conv::new(2).padding(1))?.gelu(),
        1 => x.conv(&constant(&[channels, 1, 3, 3], DType::F32)?, None, &depthwise),
        2 => {
            let wide = x.conv(&constant(&[channels, 1, 3, 3], DType::F32)?, None, &depthwise)?.relu()?;
            wide.conv(&constant(&pointwise, DType::F32)?, None, &Conv::new(2))?.add(x)
        }
        3 => x.move_axis(1, -1)?.matmul(&constant(&[channels, channels], DType::F32)?)?.move_axis(-1, 1),
        4 => x.pool(&Pool::max(&[3, 3]).stride(1).padding(1)),
        5 => x.softmax(1),
        6 => x.cumsum(2),
        7 => x.index_select(1, &Expr::iota(channels)?.flip(0)?),
        8 => x.narrow(3, 1, x.dim(3)? - 1)?.pad([(1, 0)], 0.5),
        9 => {
            let (codes, zero) = (x.gt(0)?.cast(DType::U8)?, Expr::from(Tensor::scalar(0u8)));
            let op = tensor_core::op::Op::IntConv(Conv::new(2));
            Expr::apply(op, &[&codes, &constant(&pointwise, DType::I8)?, &zero, &constant(&[1], DType::I8)?])?
                .cast(DType::F32)?
                .mul(0.01)
        }
        _ => x.sin(),
    }
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn parts_of_a_concatenation_are_right_at_each_new_size(channels in 1..11usize, seed: u64) {
        let mut random = Random::new(seed);
        let sizes = [Dim::symbol("n"), channels.into(), Dim::symbol("h"), 5.into()];
        let x = Expr::input(TensorType::new(DType::F32, sizes));
        let parts = (0..4).map(|_| producer(&x, channels, &mut random)).collect::<Result<Vec<_>>>()?;
        // A part that is read again, and a concatenation within another.
        let (axis, again) = (random.below(4), producer(&parts[0], channels, &mut random)?);
        let inner = Expr::concat(&[&parts[0], &again, &parts[1]], axis)?;
        let joined = Expr::concat(&[&parts[2], &inner, &x, &parts[3]], axis)?;
        let graph = Graph::new(vec![x], vec![joined.tanh()?.flip(0)?.add(joined.max(2, true))?])?;

        let shapes = [[2, channels, 3, 5], [1, channels, 4, 5]];
        let inputs = [0, 0, 1, 0].map(|index| random.tensor(&shapes[index], DType::F32).unwrap());
        let run = |compiler: Compiler| {
            let plan = compiler.compile(&graph)?;
            let run = |x: &Tensor| plan.run(vec![x.clone().into()])?.remove(0).into_tensor()?.reshape([-1]);
            Tensor::concat(&inputs.iter().map(run).collect::<Result<Vec<_>>>()?, 0)
        };
        check(&run(Compiler::new(&Device::host()).optimise(false))?, 1e-4, |device| run(Compiler::new(device)))?;
    }
}

/// The steps of a run of `y` on ones.
fn steps(x: Expr, y: Expr) -> Result<Vec<String>> {
    let shape = x.dims()?.iter().map(Dim::size).collect::<Result<Vec<_>>>()?;
    let plan = Compiler::new(&DEVICES[0].1[0]).compile(&Graph::new(vec![x], vec![y])?)?;
    Ok(plan.profile(vec![Tensor::ones(&shape, DType::F32)?.into()])?.1.into_iter().map(|step| step.op).collect())
}

#[test]
fn a_concatenation_of_two_convolutions_makes_no_copy_and_each_other_copy_is_a_step() -> Result<()> {
    let (x, mut random) = (Expr::input(TensorType::new(DType::F32, [2, 9, 6, 6])), Random::new(0));
    let mut conv =
        |outputs: usize| x.conv(&random.tensor(&[outputs, 9, 1, 1], DType::F32)?.lazy(), None, &Conv::new(2));
    let (a, b) = (conv(17)?.relu()?, conv(19)?);
    // The input is turned channels-last once, for both.
    assert_eq!(steps(x.clone(), Expr::concat(&[&a, &b], 1)?)?, ["Copy", "Conv+Map", "Conv", "Concat"]);
    assert_eq!(steps(x.clone(), Expr::concat(&[&b, &x], 1)?)?, ["Copy", "Conv", "Concat+Copy"]);
    Ok(())
}
