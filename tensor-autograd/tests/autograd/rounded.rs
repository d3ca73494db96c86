//! Training on a device that rounds its products to `bf16`.

use tensor_autograd::optim::{Adam, Optimizer};
use tensor_autograd::{Result, loss, module, nn, prelude::*};
use tensor_cpu::{Options, Precision};

struct Net {
    hidden: nn::Linear,
    output: nn::Linear,
}
module!(Net { hidden, output });

fn losses(precision: Precision) -> Result<Vec<f32>> {
    tensor_autograd::manual_seed(0);
    let device = Options::default().threads(1).precision(precision).open()?;
    let mut net = Net { hidden: nn::Linear::new(40, 48)?, output: nn::Linear::new(48, 40)? };
    net.move_to(&device)?;
    let x = Var::from(Tensor::from_fn(&[33, 40], |at| ((at[0] * at[1]) as f32).sin())?.to(&device)?);
    let mut adam = Optimizer::new(Adam::new(1e-2));
    let mut step = |_| {
        let loss = loss::mse(&net.output.forward(&net.hidden.forward(&x)?.tanh()?)?, &x)?;
        adam.step(&mut net, &loss.backward()?)?;
        loss.item()
    };
    (0..20).map(&mut step).collect()
}

#[test]
fn losses_in_bf16_follow_those_in_f32() -> Result<()> {
    let (full, rounded) = (losses(Precision::F32)?, losses(Precision::Bf16)?);
    assert!(full[19] < full[0] / 2.0, "{full:?}");
    assert!(full.iter().zip(&rounded).all(|(full, rounded)| (rounded / full - 1.0).abs() < 0.02), "{rounded:?}");
    Ok(())
}
